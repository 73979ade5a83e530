package notify

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/go-logr/logr/testr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/record"
)

func TestWaitingEventsArePostedAtAShutdown(t *testing.T) {
	var posted atomic.Int32
	var poster *Poster
	receiver := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		<-poster.closing
		posted.Add(1)
	}))
	poster = NewPoster("http://"+receiver.Listener.Addr().String(), scheme.Scheme, testr.New(t))
	receiver.Start()
	defer receiver.Close()
	recorder, err := poster.Recorder(&record.FakeRecorder{}, "test")
	if err != nil {
		t.Fatal(err)
	}
	for range 20 {
		recorder.Event(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "app"}}, corev1.EventTypeWarning, "Failed", "it has failed")
	}
	if poster.Close(); posted.Load() != 20 {
		t.Errorf("%d of 20 events were posted", posted.Load())
	}
}
