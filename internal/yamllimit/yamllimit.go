// Package yamllimit refuses YAML that is small as text and huge once read. The YAML libraries limit
// the number of aliases but not their size, so a file of 1 MiB can stand for many gigabytes.
package yamllimit

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"

	yamlv3 "go.yaml.in/yaml/v3"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

const (
	defaultLimit = 32 << 20
	// MaxDepth bounds the nesting of a document.
	MaxDepth = 1000
	// nodeCost is about what a value takes beside its text.
	nodeCost = 16
)

// ErrExceeded is in every error of this package that is not about syntax.
var ErrExceeded = errors.New("the YAML is too large")

// The NUL is there in UTF-16.
var anchor, alias = regexp.MustCompile(`&\x00?[\w-]`), regexp.MustCompile(`\*\x00?[\w-]`)

// Budget bounds what the aliases of several documents stand for together. The zero value allows 32 MiB.
type Budget struct {
	Limit int64
	spent int64
}

// Check spends the budget on every document of a text. A text that may have aliases and cannot be
// parsed is refused with the parser's error, since another reader may cut it elsewhere.
func (b *Budget) Check(text []byte) error {
	if !anchor.Match(text) || !alias.Match(text) {
		return nil
	}
	for documents := yamlv3.NewDecoder(bytes.NewReader(text)); ; {
		var root yamlv3.Node
		err := documents.Decode(&root)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := b.Spend(&root); err != nil {
			return err
		}
	}
}

// CheckValues is Check for a values file, which Helm first cuts at lines that YAML does not always take for separators.
func (b *Budget) CheckValues(text []byte) error {
	for pieces := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(text))); ; {
		piece, err := pieces.Read()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := b.Check(piece); err != nil {
			return err
		}
	}
}

// Unmarshal is yaml.Unmarshal within the budget.
func (b *Budget) Unmarshal(text []byte, into any) error {
	if err := b.Check(text); err != nil {
		return err
	}
	return yaml.Unmarshal(text, into)
}

// Spend spends the budget on a parsed document. One that passes has no cycle, and is safe to walk.
func (b *Budget) Spend(root *yamlv3.Node) error { return b.walk(root, 0, false) }

func (b *Budget) walk(node *yamlv3.Node, depth int, aliased bool) error {
	if aliased {
		b.spent += int64(nodeCost + len(node.Value))
	}
	switch limit := cmp.Or(b.Limit, defaultLimit); {
	case b.spent > limit:
		return fmt.Errorf("%w: its aliases expand past %d MiB", ErrExceeded, limit>>20)
	case depth > MaxDepth:
		return fmt.Errorf("%w: it is nested more than %d levels deep", ErrExceeded, MaxDepth)
	case node.Kind == yamlv3.AliasNode:
		return b.walk(node.Alias, depth+1, true)
	}
	for _, child := range node.Content {
		if err := b.walk(child, depth+1, aliased); err != nil {
			return err
		}
	}
	return nil
}
