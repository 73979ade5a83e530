package chart

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/headwaycd/headway/internal/artifact"
	"github.com/headwaycd/headway/internal/yamllimit"
)

const (
	chartFile  = "Chart.yaml"
	valuesFile = "values.yaml"
	// maxUnpackedChart is Helm's own limit.
	maxUnpackedChart = 100 << 20
)

// Archive is a chart archive in the store.
type Archive struct {
	artifact.Blob
	Name, Version string
}

// expectChart admits only a sound chart archive, and notes its name and version in found.
func (c *Client) expectChart(want digest.Digest, found *Archive) artifact.Expect {
	return artifact.Expect{Digest: want, MaxSize: c.limits.Chart, Check: func(_ artifact.Blob, r io.ReadSeeker) error {
		var data []byte
		err := walk(r, maxUnpackedChart, func(name string, h *tar.Header, content io.Reader) (err error) {
			if nameInChart(h) == chartFile {
				data, err = readFile(name, h, content, c.limits.ChartFile)
			}
			return err
		})
		if err != nil {
			return err
		}
		metadata, err := parseMetadata(data)
		if err == nil {
			found.Name, found.Version = metadata.Name, metadata.Version
		}
		return err
	}}
}

// nameInChart drops the first part of an entry's path, as Helm does even if that is ".". It is empty if there is no other.
func nameInChart(h *tar.Header) string {
	_, inner, _ := strings.Cut(strings.ReplaceAll(h.Name, `\`, "/"), "/")
	return inside(inner)
}

func parseMetadata(data []byte) (*helmchart.Metadata, error) {
	if data == nil {
		return nil, errors.New("the chart has no " + chartFile)
	}
	metadata := &helmchart.Metadata{APIVersion: helmchart.APIVersionV1}
	err := new(yamllimit.Budget).Unmarshal(data, metadata)
	if err == nil {
		err = metadata.Validate()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", chartFile, err)
	}
	return metadata, nil
}

func readFile(name string, h *tar.Header, content io.Reader, limit int64) ([]byte, error) {
	if h.Size > limit {
		return nil, fmt.Errorf("file %q is %w", name, artifact.TooLargeError{Limit: limit})
	}
	data := make([]byte, h.Size)
	_, err := io.ReadFull(content, data)
	return data, err
}

// walk visits the regular files of a gzipped tar archive, by their clean
// names. It refuses an archive with a path that leaves its folder, or that
// unpacks to more than limit. Links are passed over.
func walk(r io.Reader, limit int64, visit func(name string, h *tar.Header, content io.Reader) error) error {
	unzipped, err := gzip.NewReader(r)
	if err != nil {
		return fmt.Errorf("not a gzipped archive: %w", err)
	}
	// The limit on the stream counts headers too; the one on sizes counts sparse files.
	stream := &io.LimitedReader{R: unzipped, N: limit}
	entries := tar.NewReader(stream)
	for left := limit; ; {
		h, err := entries.Next()
		switch {
		case stream.N == 0 || (err == nil && h.Size > left):
			return fmt.Errorf("unpacked, the archive is %w", artifact.TooLargeError{Limit: limit})
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("the archive is truncated or damaged: %w", err)
		}
		left -= h.Size
		name := strings.ReplaceAll(h.Name, `\`, "/")
		if path.IsAbs(name) || slices.Contains(strings.Split(name, "/"), "..") {
			return fmt.Errorf("the archive's path %.200q leaves its folder", h.Name)
		}
		if h.Typeflag != tar.TypeReg {
			continue
		}
		if err := visit(path.Clean(name), h, entries); err != nil {
			return err
		}
	}
}

// packer writes archives that depend on nothing but the files and their order.
type packer struct {
	zip *gzip.Writer
	tar *tar.Writer
}

func newPacker(w io.Writer) packer {
	zip := gzip.NewWriter(w)
	return packer{zip, tar.NewWriter(zip)}
}

func (p packer) add(name string, mode, size int64, content io.Reader) error {
	if err := p.tar.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: mode, Size: size}); err != nil {
		return err
	}
	_, err := io.Copy(p.tar, content)
	return err
}

func (p packer) close() error { return errors.Join(p.tar.Close(), p.zip.Close()) }
