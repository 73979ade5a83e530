package cluster

import (
	"context"
	"io"
	"net"
	"net/http"
	"time"
)

// startGateway serves the socket through which the API server reaches
// webhooks, aggregated APIs and kubelets. It connects to loopback alone.
func (c *Cluster) startGateway(ctx context.Context) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", c.path(egressSocket))
	if err != nil {
		return err
	}
	server := &http.Server{Handler: http.HandlerFunc(c.tunnel), ReadHeaderTimeout: time.Minute}
	go server.Serve(listener) //nolint:errcheck // It ends when the cluster stops.
	c.onStop(func() { _ = server.Close() })
	return nil
}

func (c *Cluster) route(target string) (address string, ok bool) {
	host, port, err := net.SplitHostPort(target)
	switch {
	case err != nil:
		return "", false
	case host == "127.0.0.1", host == "localhost":
		return net.JoinHostPort("127.0.0.1", port), true
	case c.kubelet == nil:
		return "", false
	}
	return c.kubelet.Backend(host)
}

func (c *Cluster) tunnel(w http.ResponseWriter, r *http.Request) {
	address, ok := c.route(r.URL.Host)
	if !ok {
		http.Error(w, "the local cluster reaches loopback only", http.StatusForbidden)
		return
	}
	backend, err := new(net.Dialer).DialContext(r.Context(), "tcp", address)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer backend.Close()
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	if _, err := io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n"); err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(backend, buffered)
		_ = backend.Close()
	}()
	_, _ = io.Copy(client, backend)
}
