package rig

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"testing/fstest"

	"sigs.k8s.io/yaml"
)

// NewChart returns a chart with the given files and, unless they hold one, a Chart.yaml.
func NewChart(name, version string, files map[string]string) fs.FS {
	chart := fstest.MapFS{"Chart.yaml": {Data: fmt.Appendf(nil, "apiVersion: v2\nname: %s\nversion: %q\n", name, version)}}
	for path, content := range files {
		chart[path] = &fstest.MapFile{Data: []byte(content)}
	}
	return chart
}

// Pack returns a chart's archive. It checks nothing, so that tests can publish broken charts.
func Pack(chart fs.FS) ([]byte, error) {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipped)
	err := fs.WalkDir(chart, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(chart, path)
		if err != nil {
			return err
		}
		if err := files.WriteHeader(&tar.Header{Name: "chart/" + path, Mode: 0o644, Size: int64(len(content))}); err != nil {
			return err
		}
		_, err = files.Write(content)
		return err
	})
	err = errors.Join(err, files.Close(), zipped.Close())
	return archive.Bytes(), err
}

// metadataOf returns every field of an archive's Chart.yaml, as an index repeats them.
func metadataOf(archive []byte) (map[string]any, error) {
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return nil, err
	}
	files := tar.NewReader(unzipped)
	for {
		header, err := files.Next()
		if err != nil {
			return nil, fmt.Errorf("looking for Chart.yaml: %w", err)
		}
		if _, path, _ := strings.Cut(header.Name, "/"); path != "Chart.yaml" {
			continue
		}
		content, err := io.ReadAll(files)
		if err != nil {
			return nil, err
		}
		metadata := map[string]any{}
		err = yaml.Unmarshal(content, &metadata)
		return metadata, err
	}
}
