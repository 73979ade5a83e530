package job

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"sort"
	"strings"
	"unicode/utf8"

	yamlv2 "go.yaml.in/yaml/v2"
	"helm.sh/helm/v4/pkg/cli/values"
	"helm.sh/helm/v4/pkg/getter"
)

// MergeValues returns what helm makes of -f and the --set flags.
func MergeValues(options *values.Options) (map[string]any, error) {
	merged, err := options.MergeValues(getter.Providers{{Schemes: []string{"http", "https"}, New: getter.NewHTTPGetter}})
	if err == nil {
		return merged, nil
	}
	for _, file := range options.ValueFiles {
		if !strings.HasPrefix(err.Error(), "failed to parse "+file+": ") {
			continue
		}
		if data, readErr := os.ReadFile(file); readErr == nil {
			if located := LocateFault(data); located != nil {
				return nil, fmt.Errorf("%s: %w", file, located)
			}
		}
	}
	return nil, err
}

// LocateFault returns the first fault in a stream of YAML maps, or nil. Its
// message counts lines from the top of the stream, where Helm and Kubernetes count from that of the document.
func LocateFault(stream []byte) error {
	message := firstFault(stream)
	if message == "" {
		return nil
	}
	if !strings.HasPrefix(message, "line ") {
		// The parser names no line for the first one, for an unknown anchor and for a bad encoding.
		lines := bytes.SplitAfter(stream, []byte("\n"))
		before := sort.Search(len(lines), func(i int) bool {
			top := bytes.Join(lines[:i+1], nil)
			return firstFault(top) == message || strings.Contains(message, "UTF-8") && !utf8.Valid(top)
		})
		message = fmt.Sprintf("line %d: %s", before+1, message)
	}
	// The parser quotes the start of a value, which may be a password.
	if line, _, mistyped := strings.Cut(message, ": cannot unmarshal "); mistyped {
		message = line + ": a document must be a map of keys and values"
	}
	return errors.New(message)
}

func firstFault(stream []byte) string {
	decoder := yamlv2.NewDecoder(bytes.NewReader(stream))
	for {
		if err := decoder.Decode(new(map[string]any)); errors.Is(err, io.EOF) {
			return ""
		} else if err != nil {
			return strings.TrimPrefix(strings.TrimPrefix(err.Error(), "yaml: "), "unmarshal errors:\n  ")
		}
	}
}
