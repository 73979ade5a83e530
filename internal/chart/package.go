package chart

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"

	"github.com/Masterminds/semver/v3"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"sigs.k8s.io/yaml"

	"github.com/headwaycd/headway/internal/artifact"
	"github.com/headwaycd/headway/internal/yamllimit"
)

var (
	// ErrValuesFiles marks values files that are missing or cannot be merged.
	ErrValuesFiles = errors.New("values files")
	// ErrDependency marks a dependency that could not be added to a chart.
	ErrDependency = errors.New("dependency")
)

// Changes are what packaging does to a chart.
type Changes struct {
	// BuildMetadata replaces the part of the version after "+".
	BuildMetadata string
	// ValuesFiles are merged in order, and replace the chart's defaults.
	ValuesFiles              []string
	IgnoreMissingValuesFiles bool
}

// None reports whether the chart would stay as it is.
func (c Changes) None() bool { return c.BuildMetadata == "" && len(c.ValuesFiles) == 0 }

// Version returns what becomes of a chart's version.
func (c Changes) Version(original string) (string, error) {
	if c.BuildMetadata == "" {
		return original, nil
	}
	v, err := semver.NewVersion(original)
	if err == nil {
		*v, err = v.SetMetadata(c.BuildMetadata)
	}
	if err != nil {
		return "", fmt.Errorf("%w: adding %q to version %q: %w", ErrInvalidReference, c.BuildMetadata, original, err)
	}
	return v.String(), nil
}

// Package is a chart archive, and how it was made. The same inputs give the same bytes.
type Package struct {
	Archive
	// Packaged is false if the archive is the source's own.
	Packaged bool
	// ValuesFiles are the files that were found and merged.
	ValuesFiles []string
}

// files are the contents of a folder, by relative path.
type files map[string][]byte

// Repackage applies changes to a chart archive. Values files are paths inside the chart.
func (c *Client) Repackage(source Archive, changes Changes) (Package, error) {
	if changes.None() {
		return Package{Archive: source}, nil
	}
	defer c.unpack()()
	f, err := c.store.Read(source.Digest)
	if err != nil {
		return Package{}, err
	}
	defer f.Close()
	chart, err := unpackChart(f)
	if err != nil {
		return Package{}, err
	}
	return c.pack(chart, chart, changes)
}

func unpackChart(r io.Reader) (files, error) {
	chart := files{}
	return chart, walk(r, maxUnpackedChart, func(name string, h *tar.Header, content io.Reader) (err error) {
		if inner := nameInChart(h); inner != "" {
			chart[inner], err = readFile(name, h, content, maxUnpackedChart)
		}
		return err
	})
}

// pack stores a chart with changes, whose values files it looks up in values.
func (c *Client) pack(chart, values files, changes Changes) (Package, error) {
	metadata, err := parseMetadata(chart[chartFile])
	if err != nil {
		return Package{}, err
	}
	result := Package{Packaged: true}
	if len(changes.ValuesFiles) > 0 {
		if chart[valuesFile], result.ValuesFiles, err = mergeValues(values, changes); err != nil {
			return Package{}, err
		}
	}
	if changes.BuildMetadata != "" {
		if metadata.Version, err = changes.Version(metadata.Version); err != nil {
			return Package{}, err
		}
		if chart[chartFile], err = yaml.Marshal(metadata); err != nil {
			return Package{}, err
		}
	}
	result.Name, result.Version = metadata.Name, metadata.Version
	result.Blob, err = c.store.Write(artifact.Expect{MaxSize: c.limits.Chart}, func(w io.Writer) error {
		return chart.writeArchive(w, metadata.Name)
	})
	if err != nil {
		return Package{}, fmt.Errorf("packaging chart %q: %w", metadata.Name, err)
	}
	return result, nil
}

func (f files) writeArchive(w io.Writer, folder string) error {
	p := newPacker(w)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		if err := p.add(folder+"/"+name, 0o644, int64(len(f[name])), bytes.NewReader(f[name])); err != nil {
			return err
		}
	}
	return p.close()
}

func mergeValues(from files, changes Changes) (document []byte, used []string, err error) {
	merged, aliases := map[string]any{}, yamllimit.Budget{}
	for _, name := range changes.ValuesFiles {
		data, found := from[inside(name)]
		if !found && changes.IgnoreMissingValuesFiles {
			continue
		}
		if !found {
			return nil, nil, fmt.Errorf("%w: no values file found at path %q", ErrValuesFiles, name)
		}
		if err := aliases.CheckValues(data); err != nil {
			return nil, nil, fmt.Errorf("%w: %q: %w", ErrValuesFiles, name, err)
		}
		values, err := loader.LoadValues(bytes.NewReader(data))
		if err != nil {
			return nil, nil, fmt.Errorf("%w: %q: %w", ErrValuesFiles, name, err)
		}
		merged = loader.MergeMaps(merged, values)
		used = append(used, name)
	}
	document, err = yaml.Marshal(merged)
	return document, used, err
}

// inside cleans a path as if the folder that it is relative to were the root.
func inside(name string) string { return path.Clean("/" + name)[1:] }
