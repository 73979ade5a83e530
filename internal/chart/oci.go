package chart

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/headwaycd/headway/internal/artifact"
)

const (
	ociScheme = "oci://"
	// LayerType is the media type of the layer that holds a Helm chart.
	LayerType       = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	legacyLayerType = "application/tar+gzip"

	maxManifestSize = 4 << 20
	maxTags         = 100_000
)

// Repository is one repository of an OCI registry, as a session sees it.
type Repository struct {
	session *Session
	// Remote is the repository for other libraries. Pass its errors through Explain.
	Remote *remote.Repository
}

// Manifest is an OCI image manifest.
type Manifest struct {
	Descriptor  ocispec.Descriptor
	Layers      []ocispec.Descriptor
	Annotations map[string]string
}

// Repository returns the repository at an oci:// address without a tag or digest.
func (s *Session) Repository(ctx context.Context, address string) (*Repository, error) {
	name, isOCI := strings.CutPrefix(address, ociScheme)
	ref, err := registry.ParseReference(strings.TrimSuffix(name, "/"))
	if !isOCI || err != nil || ref.Reference != "" {
		return nil, fmt.Errorf("%w: expected oci://<host>/<repository>, in lower case and without a tag or digest", ErrInvalidURL)
	}
	plain := s.access.PlainHTTP || (s.access.HTTPFallback && s.lacksTLS(ctx, ref.Host()))
	return &Repository{s, &remote.Repository{Reference: ref, Client: s.registry, PlainHTTP: plain}}, nil
}

// lacksTLS reports whether a registry answers TLS with something else, or has nothing at the port for it.
func (s *Session) lacksTLS(ctx context.Context, host string) bool {
	plain, _ := s.plain.Get(ctx, fetchKey{session: s.key, url: host}, time.Now().Add(-time.Minute), func(bool) (bool, error) {
		probe, cancel := context.WithTimeout(s.lifetime, s.access.Timeout)
		defer cancel()
		req, err := http.NewRequestWithContext(probe, http.MethodHead, "https://"+host+"/v2/", nil)
		if err != nil {
			return false, err
		}
		resp, err := s.transport.RoundTrip(req)
		if err == nil {
			return false, resp.Body.Close()
		}
		if _, notTLS := errors.AsType[tls.RecordHeaderError](err); notTLS || (req.URL.Port() == "" && isDialError(err)) {
			return true, nil
		}
		return false, err
	})
	return plain
}

func (r *Repository) String() string { return ociScheme + r.Remote.Reference.String() }

func (r *Repository) key(reference string) fetchKey {
	return fetchKey{r.session.key, r.String(), reference}
}

// Explain reduces an error of the registry client to its cause. What it drops
// (signed URLs, the server's own words) can hold a credential, or differ each time.
func Explain(err error) error {
	if response, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		return StatusError(response.StatusCode)
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		return request.Err
	}
	if errors.Is(err, auth.ErrBasicCredentialNotFound) {
		return StatusError(http.StatusUnauthorized)
	}
	if errors.Is(err, errdef.ErrNotFound) {
		return errdef.ErrNotFound
	}
	return err
}

// TagQuery selects a tag by the version that it spells.
type TagQuery struct {
	Versions string
	// Filter, if set, is what a tag must match.
	Filter *regexp.Regexp
	// Helm reads "_" in a tag as "+", which tags cannot hold.
	Helm bool
	// NoPrefix passes over tags that begin with "v", as Helm's client does.
	NoPrefix bool
}

// HighestTag returns the tag of the highest version in range, as of since or later.
func (r *Repository) HighestTag(ctx context.Context, q TagQuery, since time.Time) (string, error) {
	constraint, err := parseRange(q.Versions)
	if err != nil {
		return "", err
	}
	tags, err := r.session.tags.Get(ctx, r.key(""), since, func([]string) ([]string, error) { return r.listTags() })
	if err != nil {
		return "", fmt.Errorf("listing the tags of %s: %w", r, Explain(err))
	}
	var best string
	var highest *semver.Version
	for _, tag := range tags {
		version, prefixed := strings.CutPrefix(tag, "v")
		if q.Helm {
			version = TagVersion(version)
		}
		v, err := semver.StrictNewVersion(version)
		if err != nil || (prefixed && q.NoPrefix) || !constraint.Check(v) || (q.Filter != nil && !q.Filter.MatchString(tag)) {
			continue
		}
		// Ranges ignore build metadata, but a range that spells it means that very build.
		if q.Helm && TagVersion(tag) == q.Versions {
			return tag, nil
		}
		if best == "" || v.GreaterThan(highest) {
			best, highest = tag, v
		}
	}
	if best == "" {
		return "", fmt.Errorf("%w: %s has no tag matching %q", ErrNoMatch, r, q.Versions)
	}
	return best, nil
}

func (r *Repository) listTags() (tags []string, err error) {
	pages := 0
	err = r.Remote.Tags(r.session.lifetime, "", func(page []string) error {
		if tags, pages = append(tags, page...), pages+1; len(tags) > maxTags || pages > maxTags/10 {
			return fmt.Errorf("more than %d tags", maxTags)
		}
		return nil
	})
	return tags, err
}

// TagVersion returns the chart version that a tag stands for.
func TagVersion(tag string) string { return strings.ReplaceAll(tag, "_", "+") }

// IsExact reports whether versions is one version, and not a range.
func IsExact(versions string) bool {
	_, err := semver.StrictNewVersion(strings.TrimPrefix(versions, "v"))
	return err == nil
}

// ChartTag returns the tag of a chart's version or range. An exact version needs no request.
func (r *Repository) ChartTag(ctx context.Context, versions string, since time.Time) (string, error) {
	if IsExact(versions) {
		return strings.ReplaceAll(versions, "+", "_"), nil
	}
	return r.HighestTag(ctx, TagQuery{Versions: versions, Helm: true, NoPrefix: true}, since)
}

// Resolve returns the digest that a tag had at since or later.
func (r *Repository) Resolve(ctx context.Context, tag string, since time.Time) (digest.Digest, error) {
	return r.session.digests.Get(ctx, r.key(tag), since, func(digest.Digest) (digest.Digest, error) {
		found, err := Describe(r.session.lifetime, r.Remote, tag)
		if err != nil {
			return "", fmt.Errorf("resolving %s:%s: %w", r, tag, Explain(err))
		}
		return found.Digest, nil
	})
}

// Describe returns the descriptor of a tag's manifest. The digest is optional in the answer to a HEAD, so it may take a GET.
func Describe(ctx context.Context, repository *remote.Repository, tag string) (ocispec.Descriptor, error) {
	found, err := repository.Resolve(ctx, tag)
	_, refused := errors.AsType[*errcode.ErrorResponse](err)
	if _, unanswered := errors.AsType[*url.Error](err); err == nil || refused || unanswered || errors.Is(err, errdef.ErrNotFound) {
		return found, err
	}
	found, body, err := repository.FetchReference(ctx, tag)
	if err != nil {
		return found, err
	}
	return found, body.Close()
}

// Manifest returns the manifest with a digest.
func (r *Repository) Manifest(ctx context.Context, d digest.Digest) (*Manifest, error) {
	return r.session.manifest.Get(ctx, r.key(d.String()), time.Time{}, func(*Manifest) (*Manifest, error) {
		manifest, err := r.fetchManifest(d)
		if err != nil {
			return nil, fmt.Errorf("fetching %s@%s: %w", r, d, Explain(err))
		}
		return manifest, nil
	})
}

func (r *Repository) fetchManifest(d digest.Digest) (*Manifest, error) {
	descriptor, body, err := r.Remote.FetchReference(r.session.lifetime, d.String())
	if err != nil {
		return nil, err
	}
	defer body.Close()
	if descriptor.Size > maxManifestSize {
		return nil, artifact.TooLargeError{Limit: maxManifestSize}
	}
	descriptor.Digest = d
	data, err := content.ReadAll(body, descriptor)
	if err != nil {
		return nil, err
	}
	var manifest ocispec.Manifest
	err = json.Unmarshal(data, &manifest)
	return &Manifest{descriptor, manifest.Layers, manifest.Annotations}, err
}

// Layer returns the first layer that has one of the media types, or with none given, the first layer.
func (m *Manifest) Layer(mediaTypes ...string) (ocispec.Descriptor, error) {
	for _, layer := range m.Layers {
		if len(mediaTypes) == 0 || slices.Contains(mediaTypes, layer.MediaType) {
			return layer, nil
		}
	}
	if len(mediaTypes) == 0 {
		return ocispec.Descriptor{}, errors.New("the artifact has no layers")
	}
	return ocispec.Descriptor{}, fmt.Errorf("the artifact has no layer of media type %q", mediaTypes[0])
}

// Chart fetches the Helm chart in a manifest.
func (r *Repository) Chart(ctx context.Context, manifest *Manifest) (Archive, error) {
	layer, err := manifest.Layer(LayerType, legacyLayerType)
	if err != nil {
		return Archive{}, fmt.Errorf("%s is not a Helm chart: %w", r, err)
	}
	return r.session.archive(ctx, r.key(layer.Digest.String()), func() (archive Archive, err error) {
		archive.Blob, err = r.fetchLayer(layer, r.session.expectChart(layer.Digest, &archive))
		return archive, err
	})
}

func (r *Repository) fetchLayer(layer ocispec.Descriptor, want artifact.Expect) (blob artifact.Blob, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("fetching layer %.80s of %s: %w", layer.Digest, r, Explain(err))
		}
	}()
	if err := layer.Digest.Validate(); err != nil {
		return blob, err
	}
	if layer.Size > want.MaxSize {
		return blob, artifact.TooLargeError{Limit: want.MaxSize}
	}
	body, err := r.Remote.Blobs().Fetch(r.session.lifetime, layer)
	if err != nil {
		return blob, err
	}
	defer body.Close()
	return r.session.store.Put(body, want)
}
