package proxy

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
)

// exchange is a request on its way.
type exchange struct {
	Request
	subject string // What a watch looks at, the same when it is resumed.
	cut     context.CancelFunc
}

var requestInfos = request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}

func describe(r *http.Request) Request {
	info, _ := requestInfos.NewRequestInfo(r) // On error it holds what could be read.
	if strings.HasPrefix(r.Header.Get("Content-Type"), "application/apply-patch") {
		info.Verb = "apply"
	}
	return Request{
		Time: time.Now(), Verb: info.Verb, URI: r.URL.RequestURI(), Open: true,
		Group: info.APIGroup, Resource: info.Resource, Subresource: info.Subresource, Namespace: info.Namespace, Name: info.Name,
		DryRun: r.URL.Query().Has("dryRun"), UserAgent: r.UserAgent(), User: r.Header.Get(authenticationv1.ImpersonateUserHeader),
	}
}

func (p *Proxy) locked(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	ctx, cut := context.WithCancel(r.Context())
	defer cut()
	query := r.URL.Query()
	described := describe(r)
	x := &exchange{Request: described, cut: cut, subject: r.URL.Path + "?" + query.Get("labelSelector") + "&" + query.Get("fieldSelector")}
	p.locked(func() { p.log = append(p.log, x) })
	defer p.locked(func() {
		x.Open = false
		delete(p.watches, x)
	})

	switch fault := p.faultFor(r, x); {
	case fault.Status != 0:
		p.locked(func() { x.Status = fault.Status })
		refuse(w, described, fault.Status)
	case fault.Drop || p.forward(w, r.WithContext(ctx), x, fault) != nil:
		panic(http.ErrAbortHandler)
	}
}

var errReplyDropped = errors.New("reply dropped")

func (p *Proxy) forward(w http.ResponseWriter, r *http.Request, x *exchange, fault Fault) error {
	r.URL, r.Host, r.RequestURI = p.upstream.ResolveReference(r.URL), "", ""
	if r.ContentLength == 0 {
		r.Body = nil
	} else {
		r.Body = countedBody{r.Body, func(n int) { p.locked(func() { x.Sent += int64(n) }) }}
	}
	reply, err := p.transport.RoundTrip(r)
	if err != nil {
		return err
	}
	defer reply.Body.Close()

	var isWatch bool
	p.locked(func() {
		x.Status = reply.StatusCode
		if isWatch = x.IsWatch(); isWatch {
			p.watches[x] = true
		}
	})
	if fault.After != nil {
		fault.After(reply.StatusCode)
	}
	if fault.DropReply {
		return errReplyDropped
	}
	maps.Copy(w.Header(), reply.Header)
	w.WriteHeader(reply.StatusCode)
	err = relay(w, reply.Body, isWatch, func(n int) error {
		if err := p.holdBack(r.Context(), isWatch, fault.Delay); err != nil {
			return err
		}
		p.locked(func() { x.Received += int64(n) })
		return nil
	})
	if isWatch && r.Context().Err() != nil {
		return nil // A watch that is cut ends cleanly.
	}
	return err
}

func (p *Proxy) holdBack(ctx context.Context, isWatch bool, delay time.Duration) error {
	if delay > 0 {
		select {
		case <-time.After(delay):
		case <-ctx.Done():
		}
	}
	var resumed <-chan struct{}
	p.locked(func() { resumed = p.resumed })
	if isWatch && resumed != nil {
		select {
		case <-resumed:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

type buffer [16 << 10]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// relay copies a reply, calling admit before each part. A stream is flushed part by part.
func relay(w http.ResponseWriter, body io.Reader, stream bool, admit func(n int) error) error {
	buf, _ := buffers.Get().(*buffer)
	defer buffers.Put(buf)
	for {
		if stream {
			if err := http.NewResponseController(w).Flush(); err != nil {
				return err
			}
		}
		n, err := body.Read(buf[:])
		if n > 0 {
			if err := admit(n); err != nil {
				return err
			}
			if _, err := w.Write(buf[:n]); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

type countedBody struct {
	io.ReadCloser
	count func(n int)
}

func (b countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.count(n)
	return n, err
}
