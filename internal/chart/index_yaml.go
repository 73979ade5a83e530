package chart

import (
	"bufio"
	"bytes"
	"io"
	"math"

	"github.com/headwaycd/headway/internal/yamllimit"
)

// streamYAML cuts a block-style index into entries. It reads the fields of a
// tidy entry itself, and hands any other entry to the YAML library.
func streamYAML(r io.Reader) (map[string][]row, error) {
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, 64<<10), math.MaxInt)
	s := splitter{charts: map[string][]row{}, lexer: lexer{scalarUnder: noScalar}}
	for first := true; lines.Scan(); first = false {
		text := lines.Bytes()
		if first {
			text = bytes.TrimPrefix(text, []byte("\ufeff"))
		}
		if len(s.header) == 0 && !s.inEntries && string(text) == "---" && !s.started {
			s.started = true
			continue
		}
		l, ok := s.lexer.next(text)
		if !ok || !s.add(l) {
			return nil, errIrregular
		}
	}
	if err := lines.Err(); err != nil {
		return nil, err
	}
	var header struct {
		APIVersion string    `json:"apiVersion"`
		Entries    *struct{} `json:"entries"`
	}
	if s.lexer.quote != 0 || !s.flush() || s.aliases.Unmarshal(s.header, &header) != nil || header.Entries != nil {
		return nil, errIrregular
	}
	if header.APIVersion == "" {
		return nil, errNoAPIVersion
	}
	return s.charts, nil
}

// splitter follows the outline of an index: entries, chart names, list items.
type splitter struct {
	lexer   lexer
	charts  map[string][]row
	header  []byte // everything outside of entries
	aliases yamllimit.Budget

	started, inEntries     bool
	chart                  string
	nameIndent, itemIndent int // -1 until seen
	entry                  entryReader
}

// add takes the next line, and reports whether it fits the outline.
func (s *splitter) add(l line) bool {
	switch {
	case l.filler && len(s.entry.text) > 0:
		s.entry.add(l)
	case l.filler && (s.inEntries || len(s.header) == 0):
	case !l.filler && l.indent == 0 && l.dashes == 0:
		return s.flush() && s.addTopLevel(l)
	case !s.inEntries:
		s.header = append(append(s.header, l.text...), '\n')
		return s.header[0] != ' '
	case l.dashes == 0 && (s.nameIndent < 0 || l.indent == s.nameIndent):
		return s.flush() && s.startChart(l)
	case s.nameIndent < 0 || l.indent < s.nameIndent:
		return false
	case l.dashes > 0 && (s.itemIndent < 0 || l.indent == s.itemIndent):
		if !s.flush() {
			return false
		}
		s.itemIndent = l.indent
		s.entry.start(l)
	case s.itemIndent < 0 || l.indent <= s.itemIndent:
		return false
	default:
		s.entry.add(l)
	}
	return true
}

func (s *splitter) addTopLevel(l line) bool {
	s.nameIndent, s.itemIndent = -1, -1
	if s.inEntries = string(l.key) == "entries"; s.inEntries {
		return len(l.value) == 0
	}
	s.header = append(append(s.header, l.text...), '\n')
	return l.key != nil
}

func (s *splitter) startChart(l line) bool {
	s.nameIndent, s.itemIndent = l.indent, -1
	if l.key == nil || (len(l.value) > 0 && string(l.value) != "[]" && string(l.value) != "null") {
		return false
	}
	// The library settles quoting, and names that read as numbers or booleans.
	var names map[string][]struct{}
	if s.aliases.Unmarshal(l.text, &names) != nil {
		return false
	}
	for s.chart = range names {
		return true
	}
	return false
}

// flush ends the entry under way, and reports whether it could be read alone.
func (s *splitter) flush() bool {
	if len(s.entry.text) == 0 {
		return true
	}
	listings := []*listing{&s.entry.listing}
	if s.entry.untidy {
		if listings = nil; s.aliases.Unmarshal(s.entry.text, &listings) != nil {
			return false
		}
	}
	for _, l := range listings {
		s.charts[s.chart] = l.appendTo(s.charts[s.chart])
	}
	s.entry.text = s.entry.text[:0]
	return true
}

// entryReader collects the text of one entry, and its listing for as long as
// every value that matters is a simple scalar on its own line.
type entryReader struct {
	text    []byte
	listing listing
	untidy  bool

	column  int // where the entry's keys start
	field   field
	inAlias bool // whether the last key was a dependency's alias
}

type field int

const (
	ignoredField field = iota
	scalarField
	urlsField
	validatedList // maintainers or dependencies
)

func (e *entryReader) start(l line) {
	*e = entryReader{text: e.text[:0], column: l.column, untidy: l.dashes > 1 || l.key == nil}
	l.indent, l.dashes = l.column, 0
	e.add(l)
}

func (e *entryReader) add(l line) {
	e.text = append(append(e.text, l.text...), '\n')
	switch {
	case e.untidy:
	case l.filler:
		e.untidy = l.continues && (e.field == scalarField || e.field == urlsField || e.inAlias)
	case l.indent == e.column && l.dashes == 0:
		e.startField(l)
	case e.field == scalarField || l.indent < e.column:
		e.untidy = true
	case e.field == urlsField:
		e.listing.URLs = append(e.listing.URLs, e.scalar(l.value))
		e.untidy = e.untidy || l.dashes != 1 || l.key != nil
	case e.field == validatedList:
		e.untidy, e.inAlias = !harmless(l), bytes.EqualFold(l.key, []byte("alias"))
	}
}

func (e *entryReader) startField(l line) {
	e.field, e.inAlias = scalarField, false
	switch string(l.key) {
	case "name":
		e.listing.Name = e.scalar(l.value)
	case "version":
		e.listing.Version = e.scalar(l.value)
	case "type":
		e.listing.Type = e.scalar(l.value)
	case "digest":
		e.listing.Digest = e.scalar(l.value)
	case "created":
		e.listing.Created = e.scalar(l.value)
	case "urls":
		e.field, e.untidy = urlsField, len(l.value) > 0
	case "maintainers", "dependencies":
		e.field, e.untidy = validatedList, len(l.value) > 0 && string(l.value) != "[]"
	case "annotations", "apiVersion", "appVersion", "condition", "deprecated", "description", "engine", "home", "icon",
		"keywords", "kubeVersion", "removed", "sources", "tags", "tillerVersion", "url", "checksum":
		e.field = ignoredField
	default:
		// Keys match whatever their case and quoting, and "<<" merges others in.
		e.untidy = true
	}
}

func (e *entryReader) scalar(value []byte) string {
	text, ok := simpleScalar(value)
	e.untidy = e.untidy || !ok
	return string(text)
}

// harmless reports whether a line among the maintainers or dependencies is
// sure to pass Helm's validation: it is no empty item and no odd alias.
func harmless(l line) bool {
	if l.key == nil {
		_, ok := simpleScalar(l.value)
		return ok && l.dashes > 0
	}
	if !bytes.EqualFold(l.key, []byte("alias")) {
		return isWord(l.key)
	}
	alias, ok := simpleScalar(l.value)
	return ok && isWord(alias) && alias[0] > '9'
}

func isWord(text []byte) bool {
	return len(text) > 0 && !bytes.ContainsFunc(text, func(r rune) bool {
		return r != '-' && r != '_' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
	})
}
