package chart

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/sourceignore"
	"github.com/fluxcd/pkg/sourceignore/gitignore"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/headwaycd/headway/internal/artifact"
)

// maxIgnoreRules bounds the .sourceignore files of one layer, in bytes.
const maxIgnoreRules = 256 << 10

// Copy fetches a layer as it is.
func (r *Repository) Copy(ctx context.Context, layer ocispec.Descriptor) (artifact.Blob, error) {
	s := r.session
	return s.blobs.GetValid(ctx, r.key(layer.Digest.String()), s.has, func() (artifact.Blob, error) {
		return r.fetchLayer(layer, r.expectLayer(layer))
	})
}

func (r *Repository) expectLayer(layer ocispec.Descriptor) artifact.Expect {
	if layer.MediaType == LayerType {
		return r.session.expectChart(layer.Digest, &Archive{})
	}
	return artifact.Expect{Digest: layer.Digest, MaxSize: r.session.limits.Artifact}
}

// Extract fetches a layer that is a gzipped tar archive, and stores its regular
// files in a new one, less those that its .sourceignore files or the given rules exclude.
func (r *Repository) Extract(ctx context.Context, layer ocispec.Descriptor, ignore string) (artifact.Blob, error) {
	s := r.session
	return s.blobs.GetValid(ctx, r.key(layer.Digest.String()+" without "+ignore), s.has, func() (filtered artifact.Blob, err error) {
		want := r.expectLayer(layer)
		check := want.Check
		// As part of the check, so that a layer that cannot be unpacked is not kept.
		want.Check = func(b artifact.Blob, content io.ReadSeeker) (err error) {
			if check != nil {
				err = check(b, content)
			}
			if err == nil {
				filtered, err = s.filter(content, ignore)
			}
			return err
		}
		_, err = r.fetchLayer(layer, want)
		return filtered, err
	})
}

func (c *Client) filter(layer io.ReadSeeker, ignore string) (artifact.Blob, error) {
	matcher, err := c.ignoreRules(layer, ignore)
	if err != nil {
		return artifact.Blob{}, err
	}
	return c.store.Write(artifact.Expect{MaxSize: c.limits.Artifact}, func(w io.Writer) error {
		p := newPacker(w)
		err := c.walkFromStart(layer, func(name string, h *tar.Header, content io.Reader) error {
			if matcher.Match(strings.Split(name, "/"), false) {
				return nil
			}
			if h.Mode&0o111 != 0 {
				return p.add(name, 0o755, h.Size, content)
			}
			return p.add(name, 0o644, h.Size, content)
		})
		if err != nil {
			return err
		}
		return p.close()
	})
}

// ignoreRules follows Flux: its default exclusions apply only where there are no rules at all.
func (c *Client) ignoreRules(layer io.ReadSeeker, ignore string) (gitignore.Matcher, error) {
	type ruleFile struct {
		folder []string
		data   []byte
	}
	var found []ruleFile
	left := int64(maxIgnoreRules)
	err := c.walkFromStart(layer, func(name string, h *tar.Header, content io.Reader) error {
		if path.Base(name) != sourceignore.IgnoreFile {
			return nil
		}
		if left -= h.Size + int64(len(name)); left < 0 {
			return fmt.Errorf("the %s files are %w", sourceignore.IgnoreFile, artifact.TooLargeError{Limit: maxIgnoreRules})
		}
		data, err := io.ReadAll(content)
		parts := strings.Split(name, "/")
		found = append(found, ruleFile{parts[:len(parts)-1], data})
		return err
	})
	// Later rules win, and a deeper folder's rules must.
	slices.SortStableFunc(found, func(a, b ruleFile) int { return len(a.folder) - len(b.folder) })
	var patterns []gitignore.Pattern
	for _, f := range append(found, ruleFile{data: []byte(ignore)}) {
		patterns = append(patterns, sourceignore.ReadPatterns(bytes.NewReader(f.data), f.folder)...)
	}
	if len(patterns) == 0 {
		return sourceignore.NewDefaultMatcher(nil, nil), err
	}
	return sourceignore.NewMatcher(append(sourceignore.VCSPatterns(nil), patterns...)), err
}

func (c *Client) walkFromStart(layer io.ReadSeeker, visit func(string, *tar.Header, io.Reader) error) error {
	if _, err := layer.Seek(0, io.SeekStart); err != nil {
		return err
	}
	return walk(layer, c.limits.Artifact, visit)
}
