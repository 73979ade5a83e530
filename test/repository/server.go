package repository

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
)

// Fault may answer a request in the server's place, and then returns true. It may block.
type Fault func(w http.ResponseWriter, r *http.Request) (answered bool)

// Status is the fault of answering everything with one status.
func Status(code int) Fault {
	return func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(code)
		return true
	}
}

// Stall is the fault of holding every request until release is closed.
func Stall(release <-chan struct{}) Fault {
	return func(_ http.ResponseWriter, r *http.Request) bool {
		select {
		case <-release:
			return false
		case <-r.Context().Done():
			return true
		}
	}
}

// Login is the fault of asking for basic authentication.
func Login(username, password string) Fault {
	return func(w http.ResponseWriter, r *http.Request) bool {
		if u, p, _ := r.BasicAuth(); u == username && p == password {
			return false
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="charts"`)
		w.WriteHeader(http.StatusUnauthorized)
		return true
	}
}

// Server is an HTTP server that counts requests, and fails on demand.
type Server struct {
	// URL has no trailing slash.
	URL string

	handler  http.Handler
	mu       sync.Mutex
	fault    Fault
	requests []string
}

func serve(tb testing.TB, handler http.Handler) *Server {
	s := &Server{handler: handler}
	server := httptest.NewServer(s)
	tb.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	s.URL = server.URL
	return s
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.requests = append(s.requests, r.Method+" "+r.URL.Path)
	fault := s.fault
	s.mu.Unlock()
	if fault == nil || !fault(w, r) {
		s.handler.ServeHTTP(w, r)
	}
}

// SetFault applies a fault to later requests; nil ends it.
func (s *Server) SetFault(fault Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault = fault
}

// Requests counts the requests since the last Reset whose method and path ("GET /index.yaml") contain text.
func (s *Server) Requests(text string) (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.requests {
		if strings.Contains(r, text) {
			n++
		}
	}
	return n
}

// Reset forgets the requests so far.
func (s *Server) Reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = nil
}
