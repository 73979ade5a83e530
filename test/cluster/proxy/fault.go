package proxy

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
)

// Hook is called, concurrently, before each request is forwarded. It may
// block; the context ends when the client gives up, and the request is then
// not forwarded.
type Hook func(ctx context.Context, r Request) Fault

// Fault says what goes wrong with a request. The zero value is nothing.
type Fault struct {
	// Status answers with that code instead of forwarding. A watch is given
	// 410 as the API server gives it: as an error event.
	Status int
	// Drop breaks the request off before it reaches the API server.
	Drop bool
	// After is called when the API server has answered and the client has not heard. It may block.
	After func(status int)
	// DropReply lets the API server act, then breaks the request off.
	DropReply bool
	// Delay holds back each part of the reply, such as a watch event, for that long.
	Delay time.Duration
}

// SetHook installs the hook for later requests; nil removes it.
func (p *Proxy) SetHook(hook Hook) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hook = hook
}

// PauseWatches holds back the events of all watches until resume is called.
// Events held for a watch that is cut or expired meanwhile are lost.
func (p *Proxy) PauseWatches() (resume func()) {
	paused, resume := context.WithCancel(context.Background())
	p.mu.Lock()
	defer p.mu.Unlock()
	p.resumed = paused.Done()
	return resume
}

// CutWatches ends every open watch, as a timeout on the server does.
func (p *Proxy) CutWatches() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for x := range p.watches {
		x.cut()
	}
}

// ExpireWatches ends every open watch, and answers the attempt to resume it
// with 410, so that the client must list again.
func (p *Proxy) ExpireWatches() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for x := range p.watches {
		p.expired[x.subject]++
		x.cut()
	}
}

func (p *Proxy) faultFor(r *http.Request, x *exchange) Fault {
	p.mu.Lock()
	request, hook := x.Request, p.hook
	expired := request.IsWatch() && p.expired[x.subject] > 0
	if expired {
		p.expired[x.subject]--
	}
	p.mu.Unlock()

	query := r.URL.Query()
	switch {
	case expired && query.Get("resourceVersion") != "" && query.Get("sendInitialEvents") != "true":
		return Fault{Status: http.StatusGone}
	case hook != nil:
		return hook(r.Context(), request)
	}
	return Fault{}
}

func refuse(w http.ResponseWriter, r Request, code int) {
	const message = "injected fault"
	resource := schema.GroupResource{Group: r.Group, Resource: r.Resource}
	status := apierrors.NewGenericServerResponse(code, r.Verb, resource, r.Name, message, 0, false).ErrStatus
	if code == http.StatusGone {
		status = apierrors.NewResourceExpired(message).ErrStatus
	}
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}

	var body any = status
	if r.IsWatch() && code == http.StatusGone {
		code, body = http.StatusOK, metav1.WatchEvent{Type: string(watch.Error), Object: runtime.RawExtension{Object: &status}}
	}
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // Fails only if the client has gone.
}
