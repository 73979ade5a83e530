package record

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/gzip"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	corev1 "k8s.io/api/core/v1"
)

// maxDecodedSize bounds what a record may unpack to. Real records compress about tenfold.
const maxDecodedSize = 128 << 20

// TooLargeError means that a record does not fit in a Secret.
type TooLargeError struct{ Size int }

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("the release record takes %d bytes, and a Secret holds %d", e.Size, corev1.MaxSecretSize)
}

var fastWriters = sync.Pool{New: func() any { return newWriter(gzip.BestSpeed) }}

func newWriter(level int) *gzip.Writer {
	writer, _ := gzip.NewWriterLevel(nil, level) // The level is one of gzip's constants.
	return writer
}

// encode returns Helm's form of a record: base64 of gzip of JSON. Only a record that would not
// fit otherwise pays for the best compression.
func encode(record *Record) ([]byte, error) {
	withoutChart := *record
	withoutChart.Chart = nil
	rest, err := json.Marshal(&withoutChart)
	if err != nil {
		return nil, err
	}
	// The chart is most of a record and is JSON already, so it bypasses the encoder.
	parts := [][]byte{rest}
	if len(record.Chart) > 0 {
		parts = [][]byte{rest[:len(rest)-1], []byte(`,"chart":`), record.Chart, []byte("}")}
	}
	fast, _ := fastWriters.Get().(*gzip.Writer)
	defer fastWriters.Put(fast)
	payload := compress(fast, parts)
	if len(payload) > corev1.MaxSecretSize {
		payload = compress(newWriter(gzip.BestCompression), parts)
	}
	if len(payload) > corev1.MaxSecretSize {
		return nil, &TooLargeError{Size: len(payload)}
	}
	return payload, nil
}

func compress(writer *gzip.Writer, parts [][]byte) []byte {
	var packed bytes.Buffer
	writer.Reset(&packed)
	for _, part := range parts {
		_, _ = writer.Write(part) // Writes to memory do not fail.
	}
	_ = writer.Close()
	return base64.StdEncoding.AppendEncode(nil, packed.Bytes())
}

func decode(payload []byte) (*Record, error) {
	data, err := base64.StdEncoding.AppendDecode(nil, payload)
	if err != nil {
		return nil, err
	}
	reader, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	if data, err = io.ReadAll(io.LimitReader(reader, maxDecodedSize+1)); err != nil {
		return nil, err
	}
	if len(data) > maxDecodedSize {
		return nil, fmt.Errorf("it unpacks to more than %d MiB", maxDecodedSize>>20)
	}
	var record Record
	if err := json.Unmarshal(data, &record); err != nil {
		return nil, err
	}
	record.Hooks = slices.DeleteFunc(record.Hooks, func(hook *releasev1.Hook) bool { return hook == nil })
	return &record, nil
}
