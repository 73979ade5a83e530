package chart

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/Masterminds/semver/v3"
	"github.com/opencontainers/go-digest"

	"github.com/headwaycd/headway/internal/artifact"
)

var (
	// ErrNoMatch marks a chart or version that a repository does not list.
	ErrNoMatch = errors.New("no match")
	// ErrInvalidReference marks a chart name, path or version range that nothing can match.
	ErrInvalidReference = errors.New("invalid chart reference")
	// ErrInvalidIndex marks a file that is not a repository index.
	ErrInvalidIndex = errors.New("not a valid repository index")
)

// Index is one revision of a repository's index.
type Index struct {
	// Blob is the file as it was downloaded.
	Blob       artifact.Blob
	table      *table
	conditions http.Header
}

// Entry is one version of a chart in an index.
type Entry struct {
	Name, Version, URL string
	// Digest is empty if the index gives none, or something that is not a SHA-256.
	Digest digest.Digest
	// listedIn stands in for a missing Digest in cache keys.
	listedIn digest.Digest
}

// table holds only what it takes to choose and fetch a chart.
type table struct {
	charts map[string][]row
	// chosen remembers answers, since many releases ask the same question.
	chosen sync.Map
}

type row struct {
	version, url, digest string
	created              int64
}

func newRow(version, url, sum, created string) row {
	r := row{version: version, url: url, digest: sum}
	if at, err := time.Parse(time.RFC3339, created); err == nil {
		r.created = at.UnixMicro()
	}
	return r
}

// Find returns the version that is spelled exactly so or else the highest in
// that range; among equal versions, the newest. An empty range is "*".
func (x *Index) Find(name, versions string) (Entry, error) {
	question := [2]string{name, versions}
	answer, known := x.table.chosen.Load(question)
	if !known {
		r, err := x.table.choose(name, cmp.Or(versions, "*"))
		if err != nil {
			return Entry{}, err
		}
		answer, _ = x.table.chosen.LoadOrStore(question, r)
	}
	r := answer.(*row)
	entry := Entry{Name: name, Version: r.version, URL: r.url, listedIn: x.Blob.Digest}
	if d := digest.NewDigestFromEncoded(digest.SHA256, strings.TrimPrefix(strings.ToLower(r.digest), "sha256:")); d.Validate() == nil {
		entry.Digest = d
	}
	return entry, nil
}

func (t *table) choose(name, versions string) (*row, error) {
	constraint, err := parseRange(versions)
	if err != nil {
		return nil, err
	}
	rows := t.charts[name]
	if len(rows) == 0 {
		return nil, fmt.Errorf("%w: the repository has no chart named %q", ErrNoMatch, name)
	}
	var best *row
	var highest *semver.Version
	for i := range rows {
		r := &rows[i]
		v, err := semver.NewVersion(r.version)
		switch {
		case err != nil:
		case r.version == versions:
			return r, nil
		case !constraint.Check(v):
		case best == nil || cmp.Or(v.Compare(highest), cmp.Compare(r.created, best.created)) > 0:
			best, highest = r, v
		}
	}
	if best == nil {
		return nil, fmt.Errorf("%w: the repository has no version of chart %q matching %q", ErrNoMatch, name, versions)
	}
	return best, nil
}

func parseRange(versions string) (*semver.Constraints, error) {
	constraint, err := semver.NewConstraint(cmp.Or(versions, "*"))
	if err != nil {
		return nil, fmt.Errorf("%w: %q is not a version or a range of versions", ErrInvalidReference, versions)
	}
	return constraint, nil
}
