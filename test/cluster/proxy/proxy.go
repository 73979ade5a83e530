// Package proxy stands between a client and the API server, to count requests
// and bytes and to inject faults. It speaks TLS and HTTP/2 on both sides, and
// passes tokens and impersonation through. Cluster.Proxy starts one.
package proxy

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/rest"
)

// Proxy is a running proxy.
type Proxy struct {
	config     *rest.Config
	kubeconfig string
	upstream   *url.URL
	transport  *http.Transport
	server     *http.Server

	mu      sync.Mutex // Also guards the Request in each exchange.
	log     []*exchange
	watches map[*exchange]bool
	expired map[string]int
	hook    Hook
	resumed <-chan struct{}
}

// Start serves the API server of upstream on a free loopback port, with a
// certificate that upstream trusts. save stores the proxy's configuration as a
// kubeconfig, and returns its path.
func Start(ctx context.Context, upstream *rest.Config, cert tls.Certificate, save func(*rest.Config) (string, error)) (*Proxy, error) {
	target, err := url.Parse(upstream.Host)
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(upstream.CAData)
	p := &Proxy{
		config:    rest.CopyConfig(upstream),
		upstream:  target,
		transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true, DisableCompression: true},
		watches:   map[*exchange]bool{},
		expired:   map[string]int{},
	}
	p.config.Host = "https://" + listener.Addr().String()
	p.server = &http.Server{
		Handler:           http.HandlerFunc(p.serve),
		TLSConfig:         &tls.Config{Certificates: []tls.Certificate{cert}},
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          log.New(io.Discard, "", 0), // Clients are killed on purpose.
	}
	go p.server.ServeTLS(listener, "", "") //nolint:errcheck // It ends on Close.
	if p.kubeconfig, err = save(p.config); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Close breaks off every request and stops listening.
func (p *Proxy) Close() {
	_ = p.server.Close()
	p.transport.CloseIdleConnections()
}

// Config returns a new, unthrottled configuration for the admin, through the proxy.
func (p *Proxy) Config() *rest.Config { return rest.CopyConfig(p.config) }

// KubeconfigPath returns the path of a kubeconfig for the admin, through the proxy.
func (p *Proxy) KubeconfigPath() string { return p.kubeconfig }

// Snapshot returns the requests since the last Reset, and those that were open then.
func (p *Proxy) Snapshot() Log {
	p.mu.Lock()
	defer p.mu.Unlock()
	snapshot := make(Log, len(p.log))
	for i, x := range p.log {
		snapshot[i] = x.Request
	}
	return snapshot
}

// Reset sets all counts to zero.
func (p *Proxy) Reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.log = slices.DeleteFunc(p.log, func(x *exchange) bool { return !x.Open })
	for _, x := range p.log {
		x.Earlier, x.Sent, x.Received = true, 0, 0
	}
}
