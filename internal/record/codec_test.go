package record

import (
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"
)

func pack(parts ...[]byte) []byte { return compress(newWriter(gzip.BestSpeed), parts) }

func TestARecordThatUnpacksPastTheLimitIsRefused(t *testing.T) {
	payload := pack(slices.Repeat([][]byte{make([]byte, 1<<20)}, maxDecodedSize>>20+1)...)
	if _, err := decode(payload); err == nil || !strings.Contains(err.Error(), "unpacks to more than") {
		t.Errorf("got %v", err)
	}
}

// The input is tried as a Secret's data and, since chance finds no valid gzip, as the JSON inside.
func FuzzDecode(f *testing.F) {
	const text = `{"name":"web","version":2,"namespace":"shop","info":{"status":"deployed","first_deployed":"2026-03-01T12:00:00Z","deleted":""},
		"chart":{"lock":null,"metadata":{"name":"web","version":"1.0.0"}},"config":{"replicas":2},"apply_method":"ssa",
		"manifest":"---\n# Source: web/a.yaml\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n",
		"hooks":[null,{"name":"migrate","kind":"Job","events":["pre-upgrade"],"last_run":{"phase":"Succeeded"}}]}`
	for _, input := range [][]byte{[]byte(text), pack([]byte(text)), []byte(`null`), []byte(`{"chart":["metadata"],"config":7}`)} {
		f.Add(input)
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		for _, payload := range [][]byte{input, pack(input)} {
			if record, err := decode(payload); err == nil {
				checkUsable(t, record)
			}
		}
	})
}

// checkUsable does all that the controller does with a record. That may fail, but must not panic or lose anything.
func checkUsable(t *testing.T, record *Record) {
	t.Helper()
	_, _ = record.Metadata()
	_, _ = record.Values()
	_, _ = record.Objects()
	stored, err := encode(record.clone())
	if err != nil {
		return
	}
	again, err := decode(stored)
	if err != nil {
		t.Fatalf("it cannot be read back: %v", err)
	}
	if again.Manifest != record.Manifest || again.Info.Status != record.Info.Status || string(again.Chart) != string(record.Chart) || len(again.Hooks) != len(record.Hooks) {
		t.Errorf("%+v became %+v", record, again)
	}
}
