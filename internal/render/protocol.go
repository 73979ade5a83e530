package render

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"reflect"

	"github.com/fxamacker/cbor/v2"
	"helm.sh/helm/v4/pkg/chart/common"

	"github.com/headwaycd/headway/internal/yamllimit"
)

// A child is sent a job, asks any number of queries, each of which gets an answer, and ends with an outcome.
// Messages are CBOR, which unlike JSON tells an integer from a float: templates print the two differently.

type toChild struct {
	Job    *job
	Answer *answer
}

type job struct {
	Limits       Limits
	MetadataOnly bool
	Request      Request
	Values       map[string]any
	// Capabilities is nil if those of the last job still hold.
	Capabilities *capabilities
}

type answer struct {
	JSON  []byte
	Error string
}

type toParent struct {
	Query *Query

	Result    *Result
	Failure   *Error
	Transient string
}

// capabilities adds the one unexported field of Helm's type.
type capabilities struct {
	Helm              *common.Capabilities
	ComparableVersion string
}

func (c capabilities) restore() *common.Capabilities {
	sent := c.Helm.KubeVersion
	if c.ComparableVersion == sent.Version {
		return c.Helm
	}
	if parsed, err := common.ParseKubeVersion(c.ComparableVersion); err == nil {
		parsed.Version, parsed.Major, parsed.Minor = sent.Version, sent.Major, sent.Minor
		c.Helm.KubeVersion = *parsed
	}
	return c.Helm
}

const maxMessageSize = 256 * mib

var decoding, _ = cbor.DecOptions{ // The options are constant and valid.
	DefaultMapType:   reflect.TypeFor[map[string]any](),
	IntDec:           cbor.IntDecConvertSignedOrBigInt,
	UTF8:             cbor.UTF8DecodeInvalid,
	MaxNestedLevels:  2 * yamllimit.MaxDepth,
	MaxArrayElements: math.MaxInt32,
	MaxMapPairs:      math.MaxInt32,
}.DecMode()

func send[M toChild | toParent](w io.Writer, message M) error {
	data, err := cbor.Marshal(message)
	if err != nil {
		return err
	}
	if err := binary.Write(w, binary.BigEndian, int64(len(data))); err != nil {
		return err
	}
	_, err = w.Write(data)
	return err
}

func receive[M toChild | toParent](r io.Reader) (message M, err error) {
	var size int64
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return message, err
	}
	if size < 0 || size > maxMessageSize {
		return message, fmt.Errorf("a message of %d bytes is too large", size)
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(r, data); err != nil {
		return message, err
	}
	err = decoding.Unmarshal(data, &message)
	return message, err
}
