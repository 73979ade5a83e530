package chart

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	"github.com/opencontainers/go-digest"
)

// ociAddress is oci://host/path[:tag][@digest].
type ociAddress struct {
	repository, tag string
	pinned          digest.Digest
}

func parseOCIAddress(address string) ociAddress {
	repository, pinned, _ := strings.Cut(address, "@")
	if colon := strings.LastIndexByte(repository, ':'); colon > strings.LastIndexByte(repository, '/') {
		return ociAddress{repository[:colon], repository[colon+1:], digest.Digest(pinned)}
	}
	return ociAddress{repository: repository, pinned: digest.Digest(pinned)}
}

// namesOneVersion reports whether Helm takes text for a tag. It does so with "1.2" too, which elsewhere is a range.
func namesOneVersion(text string) bool {
	_, err := semver.NewVersion(TagVersion(text))
	return err == nil
}

// withVersion puts helm's --version into an address, if it is a tag.
func withVersion(address, version string) (string, error) {
	at := parseOCIAddress(address)
	switch {
	case at.tag != "" && version != "" && TagVersion(at.tag) != TagVersion(version):
		return "", fmt.Errorf("%w: it has the tag %s, and the version %s is asked for", ErrInvalidReference, at.tag, version)
	case at.tag != "" || !namesOneVersion(version):
		return address, nil
	}
	return strings.TrimSuffix(at.repository+":"+version+"@"+string(at.pinned), "@"), nil
}

// locate returns the digest of the manifest that an address, or else a range of versions, names.
func (r *Repository) locate(ctx context.Context, at ociAddress, versions string, since time.Time) (_ digest.Digest, err error) {
	tag := strings.ReplaceAll(at.tag, "+", "_")
	if at.pinned != "" {
		if err := at.pinned.Validate(); err != nil {
			return "", fmt.Errorf("%w: %w", ErrInvalidReference, err)
		}
		if tag == "" {
			return at.pinned, nil
		}
		// As in Helm, the tag need not exist.
		if tagged, err := r.Resolve(ctx, tag, since); err == nil && tagged != at.pinned {
			return "", fmt.Errorf("digest mismatch: %s:%s is not %s", r, tag, at.pinned)
		}
		return at.pinned, nil
	}
	if !namesOneVersion(tag) {
		if tag, err = r.ChartTag(ctx, cmp.Or(TagVersion(tag), versions), since); err != nil {
			return "", err
		}
	}
	return r.Resolve(ctx, tag, since)
}

// pullOCI fetches the chart at an oci:// address. A digest or tag in the address wins over versions.
// If listed is set, it must be the digest of the archive or of its manifest: indexes give either.
func (s *Session) pullOCI(ctx context.Context, address, versions string, listed digest.Digest, since time.Time) (Archive, error) {
	at := parseOCIAddress(address)
	r, err := s.Repository(ctx, at.repository)
	if err != nil {
		return Archive{}, err
	}
	d, err := r.locate(ctx, at, versions, since)
	if err != nil {
		return Archive{}, err
	}
	manifest, err := r.Manifest(ctx, d)
	if err != nil {
		return Archive{}, err
	}
	if layer, err := manifest.Layer(LayerType, legacyLayerType); err == nil && listed != "" && listed != d && listed != layer.Digest {
		return Archive{}, fmt.Errorf("digest mismatch: the chart in %s is not %s", r, listed)
	}
	return r.Chart(ctx, manifest)
}

// downloadListedOCI follows an index entry into a registry.
func (s *Session) downloadListedOCI(ctx context.Context, repository *url.URL, entry Entry) (Archive, error) {
	access := s.access
	if !access.PassCredentials && !strings.HasPrefix(entry.URL, ociScheme+repository.Host+"/") {
		access.Username, access.Password = "", ""
	}
	guest, err := s.Session(ctx, access)
	if err != nil {
		return Archive{}, err
	}
	return guest.archive(ctx, fetchKey{guest.key, entry.URL, entry.listedIn.String()}, func() (Archive, error) {
		return guest.pullOCI(s.lifetime, entry.URL, entry.Version, entry.Digest, time.Now())
	})
}
