package chart

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/headwaycd/headway/internal/artifact"
)

const (
	userAgent = artifact.SourceAgent
	// artifactAgent asks for a file that a controller has published.
	artifactAgent = "Headway-artifacts"
	refreshGap    = 5 * time.Second
)

// ErrInvalidURL marks an address that can never be fetched.
var ErrInvalidURL = errors.New("invalid URL")

// StatusError is an HTTP status other than success.
type StatusError int

func (e StatusError) Error() string { return fmt.Sprintf("%d %s", int(e), http.StatusText(int(e))) }

// Denied reports whether a server refused the credentials, or their absence.
func Denied(err error) bool {
	return errors.Is(err, StatusError(http.StatusUnauthorized)) || errors.Is(err, StatusError(http.StatusForbidden))
}

// Index returns the index of a repository as of since or later. It asks the
// server conditionally, and parses each revision once.
func (s *Session) Index(ctx context.Context, repository string, since time.Time) (*Index, error) {
	base, err := parseHTTP(repository)
	if err != nil {
		return nil, err
	}
	target := base.JoinPath("index.yaml")
	return s.indexes.Get(ctx, fetchKey{session: s.key, url: target.String()}, since, func(previous *Index) (*Index, error) {
		index, err := s.fetchIndex(target, previous)
		if err != nil {
			return nil, fmt.Errorf("fetching %s: %w", redact(target), err)
		}
		return index, nil
	})
}

// RefreshIndex is Index for a caller that has missed something in it. However
// many do, the repository is asked once in refreshGap; the call waits for that.
func (s *Session) RefreshIndex(ctx context.Context, repository string, since time.Time) (*Index, error) {
	s.mu.Lock()
	at := s.refreshAt[repository]
	if at.Before(since) {
		at = time.Now().Add(max(0, refreshGap-time.Since(at)))
		s.refreshAt[repository] = at
	}
	s.mu.Unlock()
	select {
	case <-time.After(time.Until(at)):
		return s.Index(ctx, repository, since)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *Session) fetchIndex(target *url.URL, previous *Index) (*Index, error) {
	header := http.Header{}
	if previous != nil && s.has(previous.Blob) {
		header = previous.conditions.Clone()
	}
	conditional := len(header) > 0
	resp, err := s.get(target, target, header)
	if conditional && errors.Is(err, StatusError(http.StatusNotModified)) {
		return previous, nil
	}
	if err != nil {
		return nil, err
	}
	index := &Index{conditions: conditionsFor(resp.Header)}
	index.Blob, err = s.save(resp, artifact.Expect{MaxSize: s.limits.Index, Check: func(b artifact.Blob, r io.ReadSeeker) (err error) {
		if previous != nil && previous.Blob == b {
			index.table = previous.table
			return nil
		}
		defer s.unpack()()
		index.table, err = parseIndex(r)
		return err
	}})
	return index, err
}

// conditionsFor returns the headers that ask for a response only if it has changed.
func conditionsFor(response http.Header) http.Header {
	if etag := response.Get("Etag"); etag != "" {
		return http.Header{"If-None-Match": {etag}}
	}
	// A time in whole seconds cannot reveal a second change within the same second.
	modified, err := http.ParseTime(response.Get("Last-Modified"))
	if served, _ := http.ParseTime(response.Get("Date")); err == nil && served.After(modified) {
		return http.Header{"If-Modified-Since": {response.Get("Last-Modified")}}
	}
	return http.Header{}
}

// Download fetches the chart that an entry of a repository's index names, and
// checks it against the entry's digest.
func (s *Session) Download(ctx context.Context, repository string, entry Entry) (Archive, error) {
	base, err := parseHTTP(repository)
	if err != nil {
		return Archive{}, err
	}
	if strings.HasPrefix(entry.URL, ociScheme) {
		return s.downloadListedOCI(ctx, base, entry)
	}
	target, err := chartURL(base, entry)
	if err != nil {
		return Archive{}, err
	}
	key := fetchKey{s.key, base.String() + " " + target.String(), cmp.Or(entry.Digest, entry.listedIn).String()}
	return s.archive(ctx, key, func() (Archive, error) {
		resp, err := s.get(target, base, verbatim())
		var archive Archive
		if err == nil {
			archive.Blob, err = s.save(resp, s.expectChart(entry.Digest, &archive))
		}
		if err != nil {
			return Archive{}, fmt.Errorf("fetching %s: %w", redact(target), err)
		}
		return archive, nil
	})
}

func (s *Session) archive(ctx context.Context, key fetchKey, fetch func() (Archive, error)) (Archive, error) {
	return s.archives.GetValid(ctx, key, func(a Archive) bool { return s.has(a.Blob) }, fetch)
}

// chartURL resolves an entry's URL as Helm does: a relative one lies under the
// repository, and takes its query.
func chartURL(base *url.URL, entry Entry) (*url.URL, error) {
	ref, err := url.Parse(entry.URL)
	if err != nil || entry.URL == "" {
		return nil, fmt.Errorf("the index has no usable URL for chart %q version %q", entry.Name, entry.Version)
	}
	if ref.IsAbs() {
		return ref, nil
	}
	resolved := base.JoinPath("/").ResolveReference(ref)
	resolved.RawQuery = base.RawQuery
	return resolved, nil
}

// Artifact downloads a file that another controller publishes, and checks its digest.
func (s *Session) Artifact(ctx context.Context, address string, want digest.Digest) (artifact.Blob, error) {
	target, err := parseHTTP(address)
	if err != nil {
		return artifact.Blob{}, err
	}
	if want == "" {
		return artifact.Blob{}, fmt.Errorf("the artifact at %s has no digest", redact(target))
	}
	return s.blobs.GetValid(ctx, fetchKey{s.key, address, want.String()}, s.has, func() (blob artifact.Blob, err error) {
		header := verbatim()
		if s.access.Controller {
			header.Set("User-Agent", artifactAgent)
		}
		resp, err := s.get(target, target, header)
		if err == nil {
			blob, err = s.save(resp, artifact.Expect{Digest: want, MaxSize: s.limits.Artifact})
		}
		if err != nil {
			return blob, fmt.Errorf("fetching %s: %w", redact(target), err)
		}
		return blob, nil
	})
}

// verbatim keeps Go from unzipping an archive that a server labels as gzip-encoded.
func verbatim() http.Header { return http.Header{"Accept-Encoding": {"identity"}} }

// get sends the session's credentials only if they are meant for target.
func (s *Session) get(target, repository *url.URL, header http.Header) (*http.Response, error) {
	req, err := http.NewRequestWithContext(s.lifetime, http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, ErrInvalidURL
	}
	req.Header = header
	req.Header.Set("User-Agent", cmp.Or(header.Get("User-Agent"), userAgent))
	if s.access.Username+s.access.Password != "" && (s.access.PassCredentials || sameServer(repository, target)) {
		req.SetBasicAuth(s.access.Username, s.access.Password)
	}
	resp, err := s.http.Do(req)
	if err != nil {
		return nil, errors.Unwrap(err) // Without the URL, whose query may be a credential.
	}
	if resp.StatusCode != http.StatusOK {
		resp.Body.Close()
		return nil, StatusError(resp.StatusCode)
	}
	return resp, nil
}

func (s *Session) save(resp *http.Response, want artifact.Expect) (artifact.Blob, error) {
	defer resp.Body.Close()
	if resp.ContentLength > want.MaxSize {
		return artifact.Blob{}, artifact.TooLargeError{Limit: want.MaxSize}
	}
	return s.store.Put(resp.Body, want)
}

// checkRedirect is stricter than Go, which keeps credentials for subdomains and other ports.
func (s *Session) checkRedirect(req *http.Request, via []*http.Request) error {
	if len(via) >= 10 {
		return errors.New("stopped after 10 redirects")
	}
	req.Header.Del("Referer")
	if !s.access.PassCredentials && !sameServer(via[0].URL, req.URL) {
		req.Header.Del("Authorization")
	}
	return nil
}

// sameServer reports whether to is the server that from names, or its HTTPS counterpart.
func sameServer(from, to *url.URL) bool {
	if !strings.EqualFold(from.Hostname(), to.Hostname()) {
		return false
	}
	upgrade := from.Scheme == "http" && port(from) == "80" && to.Scheme == "https" && port(to) == "443"
	return upgrade || (from.Scheme == to.Scheme && port(from) == port(to))
}

func port(u *url.URL) string {
	if u.Scheme == "https" {
		return cmp.Or(u.Port(), "443")
	}
	return cmp.Or(u.Port(), "80")
}

func parseHTTP(address string) (*url.URL, error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, fmt.Errorf("%w: it cannot be parsed", ErrInvalidURL)
	}
	if (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" {
		return nil, fmt.Errorf("%w: %q is not an http or https address", ErrInvalidURL, redact(u))
	}
	u.Path = cmp.Or(u.Path, "/")
	return u, nil
}

// redact leaves out the parts of a URL that can hold a credential.
func redact(u *url.URL) string {
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
}
