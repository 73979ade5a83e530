package manifest

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/headwaycd/headway/internal/yamllimit"
)

// SourcePrefix starts the comment by which Helm notes the file that a document came from.
const SourcePrefix = "# Source: "

// Parse returns the objects of a stored manifest, a hook or a crds/ file, in order. It reads them as
// Helm's client does: as YAML 1.1 or a stream of JSON, with lists flattened and empty documents skipped.
func Parse(text string) ([]Object, error) {
	return parse("", text)
}

// ParseFile is Parse for text that came from the named file.
func ParseFile(name, text string) ([]Object, error) {
	if err := CheckLineEnds(name, text); err != nil {
		return nil, err
	}
	return parse(name, text)
}

var hiddenSeparator = regexp.MustCompile(`\r---(\s|$)`)

// CheckLineEnds refuses a file that YAML takes for several documents and Helm for one. Helm would
// leave out all but the first, and an upgrade would then delete their objects.
func CheckLineEnds(name, text string) error {
	if hiddenSeparator.MatchString(text) {
		return fmt.Errorf("%s: the line before a --- ends in a bare carriage return; save the file with LF or CRLF line ends", name)
	}
	return nil
}

func parse(name, text string) ([]Object, error) {
	next := yamlDocuments(name, text)
	if strings.HasPrefix(strings.TrimSpace(text), "{") {
		next = jsonDocuments(name, text)
	}
	var objects []Object
	for number := 1; ; number++ {
		source, data, err := next()
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		var found []Object
		if err == nil {
			found, err = FromJSON(source, data)
		}
		if err != nil {
			if source == "" {
				source = fmt.Sprintf("document %d", number)
			}
			return nil, fmt.Errorf("%s: %w", source, err)
		}
		objects = append(objects, found...)
	}
}

// documents yields one document at a time, as JSON, and then io.EOF.
type documents func() (source string, data []byte, err error)

func yamlDocuments(name, text string) documents {
	if !strings.HasSuffix(text, "\n") {
		text += "\n" // The reader drops an unterminated last line that exactly fills its buffer.
	}
	reader := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text)))
	var aliases yamllimit.Budget
	return func() (string, []byte, error) {
		document, err := reader.Read()
		if err != nil {
			return name, nil, err
		}
		source, document := cutSource(name, document)
		if err := aliases.Check(document); err != nil {
			return source, nil, err
		}
		data, err := yaml.YAMLToJSON(document)
		return source, data, err
	}
}

// jsonDocuments reads JSON for as long as the text is that, and the rest as YAML.
func jsonDocuments(name, text string) documents {
	decoder := json.NewDecoder(strings.NewReader(text))
	var rest documents
	return func() (string, []byte, error) {
		if rest == nil {
			var data json.RawMessage
			start := decoder.InputOffset()
			if decoder.Decode(&data) == nil {
				return name, data, nil
			}
			rest = yamlDocuments(name, text[start:])
		}
		return rest()
	}
}

// cutSource takes Helm's heading off a document, so that errors count lines as the template's output does.
func cutSource(fallback string, document []byte) (string, []byte) {
	rest, found := bytes.CutPrefix(bytes.TrimPrefix(document, []byte("---\n")), []byte(SourcePrefix))
	if !found {
		return fallback, document
	}
	source, body, _ := bytes.Cut(rest, []byte("\n"))
	return string(source), body
}

type head struct {
	APIVersion string            `json:"apiVersion"`
	Kind       string            `json:"kind"`
	Metadata   metav1.ObjectMeta `json:"metadata"`
	Items      json.RawMessage   `json:"items"`
}

// FromJSON returns the objects of one document: none if it is null, and its items if it is a list.
// Errors do not quote the document, which may be a Secret.
func FromJSON(source string, data []byte) ([]Object, error) {
	if len(data) == 0 || string(data) == "null" {
		return nil, nil
	}
	return flatten(source, data, head{})
}

func flatten(source string, data []byte, list head) ([]Object, error) {
	h, data, err := readHead(data, list)
	if err != nil {
		return nil, err
	}
	if h.Items == nil {
		return []Object{h.object(source, data, list)}, nil
	}
	var items []json.RawMessage
	if list.Items != nil || json.Unmarshal(h.Items, &items) != nil {
		return nil, fmt.Errorf("the items of a %s are not a list of objects", cmp.Or(list.Kind, h.Kind))
	}
	var objects []Object
	for _, item := range items {
		found, err := flatten(source, item, h)
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

// readHead decodes an object's type and metadata. An item with no type of its own gets that of its list.
func readHead(data []byte, list head) (head, []byte, error) {
	var h head
	if data[0] != '{' {
		return h, nil, errors.New("a document is not a Kubernetes object")
	}
	if err := utiljson.Unmarshal(data, &h); err != nil {
		return h, nil, fmt.Errorf("%s %s: %w", h.Kind, h.Metadata.Name, err)
	}
	if h.Kind == "" && h.APIVersion == "" && list.Kind != "" {
		h.APIVersion, h.Kind = list.APIVersion, strings.TrimSuffix(list.Kind, "List")
		var fields map[string]json.RawMessage
		if err := json.Unmarshal(data, &fields); err != nil {
			return h, nil, err
		}
		fields["apiVersion"], fields["kind"] = encode(h.APIVersion), encode(h.Kind)
		data = encode(fields)
	}
	switch {
	case h.Kind == "":
		return h, nil, errors.New("an object has no kind")
	case h.APIVersion == "" && h.Items == nil:
		return h, nil, fmt.Errorf("%s %s has no apiVersion", h.Kind, h.Metadata.Name)
	}
	return h, data, nil
}

func (h head) object(source string, data []byte, list head) Object {
	return Object{
		APIVersion:   h.APIVersion,
		Kind:         h.Kind,
		Namespace:    h.Metadata.Namespace,
		Name:         h.Metadata.Name,
		GenerateName: h.Metadata.GenerateName,
		Source:       source,
		Keep:         metav1.HasAnnotation(h.Metadata, ResourcePolicyAnnotation) || metav1.HasAnnotation(list.Metadata, ResourcePolicyAnnotation),
		JSON:         data,
	}
}
