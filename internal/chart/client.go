// Package chart finds, fetches and packages Helm charts: from repository
// indexes, OCI registries, plain URLs and archives of source trees.
//
// Every call blocks. Concurrent callers with equal credentials share one fetch
// and its result; callers with different credentials share nothing.
package chart

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"
	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/headwaycd/headway/internal/artifact"
)

// Limits are sizes in bytes. Zero means the value in DefaultLimits.
type Limits struct {
	Index     int64 // a repository index
	Chart     int64 // a chart archive
	ChartFile int64 // Chart.yaml, and each file of a chart that is packaged from a folder
	Artifact  int64 // any other download, and its content when unpacked
}

// DefaultLimits are Flux's limits, and one for artifacts, where it has none.
var DefaultLimits = Limits{Index: 50 << 20, Chart: 10 << 20, ChartFile: 5 << 20, Artifact: 1 << 30}

// Client fetches into a store.
type Client struct {
	lifetime context.Context
	store    *artifact.Store
	limits   Limits
	// unpacking bounds the jobs that hold a whole chart or index in memory.
	unpacking chan struct{}

	sessions artifact.Memo[sessionKey, *Session]
	indexes  artifact.Memo[fetchKey, *Index]
	archives artifact.Memo[fetchKey, Archive]
	blobs    artifact.Memo[fetchKey, artifact.Blob]
	tags     artifact.Memo[fetchKey, []string]
	digests  artifact.Memo[fetchKey, digest.Digest]
	plain    artifact.Memo[fetchKey, bool]
	manifest artifact.Memo[fetchKey, *Manifest]
}

type sessionKey [sha256.Size]byte

type fetchKey struct {
	session       sessionKey
	url, revision string
}

// NewClient returns a client whose fetches end when lifetime does.
func NewClient(lifetime context.Context, store *artifact.Store, limits Limits) *Client {
	return &Client{lifetime: lifetime, store: store, unpacking: make(chan struct{}, 2), limits: Limits{
		Index:     cmp.Or(limits.Index, DefaultLimits.Index),
		Chart:     cmp.Or(limits.Chart, DefaultLimits.Chart),
		ChartFile: cmp.Or(limits.ChartFile, DefaultLimits.ChartFile),
		Artifact:  cmp.Or(limits.Artifact, DefaultLimits.Artifact),
	}}
}

// Sweep forgets what nobody has asked for after cutoff.
func (c *Client) Sweep(cutoff time.Time) {
	c.sessions.Sweep(cutoff)
	c.indexes.Sweep(cutoff)
	c.archives.Sweep(cutoff)
	c.blobs.Sweep(cutoff)
	c.tags.Sweep(cutoff)
	c.digests.Sweep(cutoff)
	c.plain.Sweep(cutoff)
	c.manifest.Sweep(cutoff)
}

func (c *Client) has(b artifact.Blob) bool {
	_, ok := c.store.Path(b.Digest)
	return ok
}

// unpack waits for a turn to use much memory, and returns the function that ends it.
func (c *Client) unpack() (done func()) {
	c.unpacking <- struct{}{}
	return func() { <-c.unpacking }
}

// Access is how to reach a repository or registry, and as whom.
type Access struct {
	Username, Password string
	// PassCredentials sends Username and Password to chart URLs on other hosts than the repository's.
	PassCredentials bool
	// Registry finds the credential for a registry when there is no Username.
	// RegistryIdentity must differ between functions that give different rights.
	Registry         auth.CredentialFunc `json:"-"`
	RegistryIdentity string

	// CA is trusted besides the system's authorities. Cert and Key are a client certificate. All are PEM.
	CA, Cert, Key      []byte
	InsecureSkipVerify bool
	// PlainHTTP reaches registries without TLS.
	PlainHTTP bool
	// HTTPFallback tries TLS first, and goes without it if the server does not offer it.
	HTTPFallback bool
	// Proxy is a proxy's URL. When empty, the environment names the proxy.
	Proxy string
	// Controller says that the addresses of artifacts come from a controller. Headway's own artifact
	// server refuses any other request of Headway's, since a tenant may have chosen it.
	Controller bool
	// Timeout bounds each request, with its body. Zero means one minute.
	Timeout time.Duration
}

// Session is a Client as one identity.
type Session struct {
	*Client
	key    sessionKey
	access Access
	http   *http.Client
	// transport is what lies under http, without its limits and pauses.
	transport http.RoundTripper
	registry  *registryClient

	mu sync.Mutex
	// refreshAt is the time of the last or next refresh of each index.
	refreshAt map[string]time.Time
}

// Session returns the session for access. Equal values share connections, caches and pauses.
func (c *Client) Session(ctx context.Context, access Access) (*Session, error) {
	access.Timeout = cmp.Or(access.Timeout, time.Minute)
	identity, err := json.Marshal([]any{access, []byte(access.Username), []byte(access.Password)})
	if err != nil {
		return nil, err
	}
	key := sha256.Sum256(identity)
	return c.sessions.Get(ctx, key, time.Time{}, func(*Session) (*Session, error) {
		transport, err := access.transport()
		if err != nil {
			return nil, err
		}
		s := &Session{Client: c, key: key, access: access, transport: transport, refreshAt: map[string]time.Time{}}
		s.http = &http.Client{Transport: &hosts{next: transport, timeout: access.Timeout}, CheckRedirect: s.checkRedirect}
		s.registry = newRegistryClient(s.http, access.registryCredential)
		return s, nil
	})
}

func (a Access) registryCredential(ctx context.Context, host string) (auth.Credential, error) {
	if a.Username == "" && a.Registry != nil {
		return a.Registry(ctx, host)
	}
	return auth.Credential{Username: a.Username, Password: a.Password}, nil
}

func (a Access) transport() (*http.Transport, error) {
	t := http.DefaultTransport.(*http.Transport).Clone()
	t.MaxIdleConnsPerHost = requestsPerHost
	t.TLSClientConfig = &tls.Config{InsecureSkipVerify: a.InsecureSkipVerify} //nolint:gosec // Only when the user asks.
	if len(a.CA) > 0 {
		pool, err := x509.SystemCertPool()
		if err != nil {
			return nil, err
		}
		if !pool.AppendCertsFromPEM(a.CA) {
			return nil, errors.New("the CA certificate is not valid PEM")
		}
		t.TLSClientConfig.RootCAs = pool
	}
	if len(a.Cert)+len(a.Key) > 0 {
		pair, err := tls.X509KeyPair(a.Cert, a.Key)
		if err != nil {
			return nil, fmt.Errorf("client certificate: %w", err)
		}
		t.TLSClientConfig.Certificates = []tls.Certificate{pair}
	}
	if a.Proxy != "" {
		proxy, err := url.Parse(a.Proxy)
		if err != nil {
			return nil, errors.New("the proxy address is not a URL")
		}
		t.Proxy = http.ProxyURL(proxy)
	}
	return t, nil
}
