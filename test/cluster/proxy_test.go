package cluster_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/headwaycd/headway/test/cluster"
	"github.com/headwaycd/headway/test/cluster/proxy"
)

func secret(size int) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "s"}, Data: map[string][]byte{"k": make([]byte, size)}}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func TestProxyCountsRequestsBytesAndWatches(t *testing.T) {
	t.Parallel()
	ns, p := local.Namespace(t), local.Proxy(t)
	config := must(clientcmd.BuildConfigFromFlags("", p.KubeconfigPath()))(t)
	secrets := kubernetes.NewForConfigOrDie(config).CoreV1().Secrets(ns)
	w := must(secrets.Watch(t.Context(), metav1.ListOptions{ResourceVersion: "0"}))(t)
	p.Reset()

	must(secrets.Create(t.Context(), secret(10000), metav1.CreateOptions{}))(t)
	<-w.ResultChan()
	log := p.Snapshot()
	if total := log.In(ns).Total(); total.Requests != 1 || total.Sent < 10000 || total.Received < 20000 || total.Received > 30000 {
		t.Errorf("want one request, and the Secret received in its reply and on the watch:\n%s", log)
	}
	if len(log.Writes()) != 1 || len(log.OpenWatches()) != 1 || log.By(proxy.Request.Class)["create secrets"].Requests != 1 {
		t.Errorf("want one create and one open watch:\n%s", log)
	}

	w.Stop()
	cluster.Eventually(t, func() error {
		if open := p.Snapshot().OpenWatches(); len(open) > 0 {
			return fmt.Errorf("still open: %s", open[0])
		}
		return nil
	})
}

func TestProxyPassesImpersonationThrough(t *testing.T) {
	t.Parallel()
	p := local.Proxy(t)
	config := p.Config()
	config.Impersonate.UserName = "nobody"
	_, err := kubernetes.NewForConfigOrDie(config).CoreV1().Secrets("default").List(t.Context(), metav1.ListOptions{})
	if log := p.Snapshot(); !apierrors.IsForbidden(err) || log[0].User != "nobody" {
		t.Fatalf("got %v as %q, want Forbidden as nobody", err, log[0].User)
	}
}

func TestFaultsFailAWriteBeforeOrAfterItTakesEffect(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		fault   proxy.Fault
		written bool
	}{
		"status":     {fault: proxy.Fault{Status: http.StatusTooManyRequests}},
		"drop":       {fault: proxy.Fault{Drop: true}},
		"drop reply": {fault: proxy.Fault{DropReply: true}, written: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns, p := local.Namespace(t), local.Proxy(t)
			p.SetHook(func(context.Context, proxy.Request) proxy.Fault { return tc.fault })
			_, err := kubernetes.NewForConfigOrDie(p.Config()).CoreV1().Secrets(ns).Create(t.Context(), secret(1), metav1.CreateOptions{})
			if err == nil || apierrors.IsTooManyRequests(err) != (tc.fault.Status != 0) {
				t.Errorf("the client got %v", err)
			}
			_, err = local.Clientset().CoreV1().Secrets(ns).Get(t.Context(), "s", metav1.GetOptions{})
			if written := err == nil; written != tc.written {
				t.Errorf("written = %t (%v)", written, err)
			}
		})
	}
}

func TestAnExpiredWatchLosesHeldEventsAndCannotResume(t *testing.T) {
	t.Parallel()
	ns, p := local.Namespace(t), local.Proxy(t)
	secrets := kubernetes.NewForConfigOrDie(p.Config()).CoreV1().Secrets(ns)
	from := metav1.ListOptions{ResourceVersion: must(secrets.List(t.Context(), metav1.ListOptions{}))(t).ResourceVersion}
	w := must(secrets.Watch(t.Context(), from))(t)

	resume := p.PauseWatches()
	must(secrets.Create(t.Context(), secret(1), metav1.CreateOptions{}))(t)
	p.ExpireWatches()
	resume()
	if event, open := <-w.ResultChan(); open {
		t.Fatalf("got %v, want a clean end", event)
	}
	if event := <-must(secrets.Watch(t.Context(), from))(t).ResultChan(); !apierrors.IsResourceExpired(apierrors.FromObject(event.Object)) {
		t.Fatalf("got %v, want 410", event)
	}
	if event := <-must(secrets.Watch(t.Context(), from))(t).ResultChan(); event.Type != watch.Added {
		t.Fatalf("got %v, want the Secret", event)
	}
}
