package chart

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	helmchart "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/headwaycd/headway/internal/yamllimit"
)

// errIrregular says that a streaming reader has met something it does not handle.
var errIrregular = errors.New("irregular layout")

// parseIndex reads an index one entry at a time. Only YAML that cannot be cut
// into entries (aliases between them, flow style throughout) is loaded whole.
func parseIndex(r io.ReadSeeker) (*table, error) {
	var charts map[string][]row
	err := errIrregular
	for _, read := range []func(io.Reader) (map[string][]row, error){streamJSON, streamYAML, loadYAML} {
		if !errors.Is(err, errIrregular) {
			break
		}
		if _, err := r.Seek(0, io.SeekStart); err != nil {
			return nil, err
		}
		charts, err = read(r)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %.300s", ErrInvalidIndex, err.Error())
	}
	return &table{charts: charts}, nil
}

var errNoAPIVersion = errors.New("it has no apiVersion")

// listing is the part of an index entry that locates the chart, or that Helm validates.
type listing struct {
	Name         string      `json:"name"`
	Version      string      `json:"version"`
	Type         string      `json:"type"`
	URLs         []string    `json:"urls"`
	Digest       string      `json:"digest"`
	Created      string      `json:"created"`
	Maintainers  []*struct{} `json:"maintainers"`
	Dependencies []*struct {
		Name  string `json:"name"`
		Alias string `json:"alias"`
	} `json:"dependencies"`
}

// appendTo adds the listing to rows, unless Helm would drop it.
func (l *listing) appendTo(rows []row) []row {
	if l == nil {
		return rows
	}
	metadata := helmchart.Metadata{APIVersion: helmchart.APIVersionV1, Name: l.Name, Version: l.Version, Type: l.Type}
	for _, m := range l.Maintainers {
		if m == nil {
			return rows
		}
	}
	for _, d := range l.Dependencies {
		var dependency *helmchart.Dependency
		if d != nil {
			dependency = &helmchart.Dependency{Name: d.Name, Alias: d.Alias}
		}
		metadata.Dependencies = append(metadata.Dependencies, dependency)
	}
	// Helm forgives repeated dependencies in an index, since some servers drop their aliases.
	if err := metadata.Validate(); err != nil && !strings.Contains(err.Error(), "more than one dependency with name or alias") {
		return rows
	}
	var url string
	if len(l.URLs) > 0 {
		url = l.URLs[0]
	}
	return append(rows, newRow(l.Version, url, l.Digest, l.Created))
}

func loadYAML(r io.Reader) (map[string][]row, error) {
	data, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	var index struct {
		APIVersion string                `json:"apiVersion"`
		Entries    map[string][]*listing `json:"entries"`
	}
	if err := new(yamllimit.Budget).Unmarshal(data, &index); err != nil {
		if _, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return nil, errors.New("it does not have the structure of one")
		}
		return nil, err
	}
	if index.APIVersion == "" {
		return nil, errNoAPIVersion
	}
	charts := map[string][]row{}
	for name, listings := range index.Entries {
		for _, l := range listings {
			charts[name] = l.appendTo(charts[name])
		}
	}
	return charts, nil
}

func streamJSON(r io.Reader) (map[string][]row, error) {
	d := json.NewDecoder(r)
	charts := map[string][]row{}
	var apiVersion string
	err := eachJSON(d, '{', func(key string) error {
		switch {
		case strings.EqualFold(key, "apiVersion"):
			return d.Decode(&apiVersion)
		case strings.EqualFold(key, "entries"):
			return eachJSON(d, '{', func(name string) error {
				charts[name] = nil
				return eachJSON(d, '[', func(string) error {
					var l *listing
					err := d.Decode(&l)
					charts[name] = l.appendTo(charts[name])
					return err
				})
			})
		}
		return d.Decode(&json.RawMessage{})
	})
	switch {
	case len(charts) > 0 && (errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF)):
		return nil, errors.New("it is truncated")
	case err != nil || apiVersion == "":
		return nil, errIrregular
	}
	return charts, nil
}

// eachJSON calls member for each member of the next object or array, which may be null.
func eachJSON(d *json.Decoder, open json.Delim, member func(key string) error) error {
	token, err := d.Token()
	if err != nil || token == nil {
		return err
	}
	if token != open {
		return errIrregular
	}
	for d.More() {
		var key string
		if open == '{' {
			if token, err = d.Token(); err != nil {
				return err
			}
			key, _ = token.(string)
		}
		if err := member(key); err != nil {
			return err
		}
	}
	_, err = d.Token()
	return err
}
