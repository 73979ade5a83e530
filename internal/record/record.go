// Package record stores Helm's release records, which are Secrets, and the checkpoints on them.
//
// Unlike Helm's own storage it chooses revisions by their metadata, leaves the chart encoded, and
// makes every write conditional on the resourceVersion that it read.
package record

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/headwaycd/headway/internal/manifest"
)

// clockSkew is how far a holder's clock may be behind the API server's.
const clockSkew = time.Minute

// Head is what a record's metadata says about it.
type Head struct {
	Version         int
	Status          common.Status
	UID             types.UID
	ResourceVersion string
	// Created is by the API server's clock. Modified is the time of the last write by Helm or by a holder with a heartbeat.
	Created, Modified time.Time
	// Checkpoint is nil if the last writer was not Headway. A checkpoint that cannot be read counts
	// as none: the record is then treated as someone else's, which is always safe.
	Checkpoint *Checkpoint
}

// HeadOf reads the metadata of a release Secret.
func HeadOf(secret *metav1.ObjectMeta) Head {
	version, _ := strconv.Atoi(secret.Labels["version"])
	head := Head{
		Version: version, Status: common.Status(secret.Labels["status"]),
		UID: secret.UID, ResourceVersion: secret.ResourceVersion, Created: secret.CreationTimestamp.Time, Modified: secret.CreationTimestamp.Time,
	}
	if seconds, err := strconv.ParseInt(secret.Labels["modifiedAt"], 10, 64); err == nil && seconds > head.Modified.Unix() {
		head.Modified = time.Unix(seconds, 0)
	}
	if text, ok := secret.Annotations[CheckpointAnnotation]; ok {
		head.Checkpoint, _ = ParseCheckpoint(text)
	}
	if head.Checkpoint != nil && head.Checkpoint.Heartbeat.After(head.Modified) {
		head.Modified = head.Checkpoint.Heartbeat
	}
	// In a Secret that was restored from a backup, the clocks start again: its objects and its hook have only just been made.
	if at := head.Checkpoint; at != nil && !at.Since.IsZero() && head.Created.After(at.Since.Add(clockSkew)) {
		at.Since = head.Created
		if hook := at.OpenHook(); hook != nil {
			hook.Started = head.Created
		}
	}
	return head
}

// History is the heads of a release's records, oldest first.
type History []Head

// HistoryOf reads the metadata of a release's Secrets.
func HistoryOf(secrets []metav1.PartialObjectMetadata) History {
	history := make(History, 0, len(secrets))
	for i := range secrets {
		if head := HeadOf(&secrets[i].ObjectMeta); head.Version > 0 {
			history = append(history, head)
		}
	}
	slices.SortFunc(history, func(a, b Head) int { return cmp.Compare(a.Version, b.Version) })
	return history
}

// Latest returns the newest revision, or nil.
func (h History) Latest() *Head {
	if len(h) == 0 {
		return nil
	}
	return &h[len(h)-1]
}

// Find returns a revision, or nil.
func (h History) Find(version int) *Head {
	if i := slices.IndexFunc(h, func(head Head) bool { return head.Version == version }); i >= 0 {
		return &h[i]
	}
	return nil
}

// Record is a Helm release record. Its JSON is Helm's.
type Record struct {
	Name        string            `json:"name,omitempty"`
	Info        releasev1.Info    `json:"info"`
	Chart       json.RawMessage   `json:"chart,omitempty"`
	Config      json.RawMessage   `json:"config,omitempty"`
	Manifest    string            `json:"manifest,omitempty"`
	Hooks       []*releasev1.Hook `json:"hooks,omitempty"`
	Version     int               `json:"version,omitempty"`
	Namespace   string            `json:"namespace,omitempty"`
	ApplyMethod string            `json:"apply_method,omitempty"`

	// Labels are the user's own, which Helm keeps on the Secret.
	Labels map[string]string `json:"-"`
	// Checkpoint is stored with each write.
	Checkpoint *Checkpoint `json:"-"`

	uid             types.UID
	resourceVersion string
	objects         func() ([]manifest.Object, error)
}

// UID identifies the stored Secret.
func (r *Record) UID() types.UID { return r.uid }

// ServerSide reports whether the revision was applied on the server side.
func (r *Record) ServerSide() bool {
	return r.ApplyMethod == string(releasev1.ApplyMethodServerSideApply)
}

// Objects returns the objects of the manifest, which are shared and must not be modified.
func (r *Record) Objects() ([]manifest.Object, error) {
	r.memoizeObjects()
	objects, err := r.objects()
	if err != nil {
		return nil, fmt.Errorf("manifest of revision %d: %w", r.Version, err)
	}
	return objects, nil
}

// SetManifest sets the manifest along with its objects, for a caller that has parsed it already.
func (r *Record) SetManifest(text string, objects []manifest.Object) {
	r.Manifest = text
	r.objects = func() ([]manifest.Object, error) { return objects, nil }
}

func (r *Record) memoizeObjects() {
	if text := r.Manifest; r.objects == nil {
		r.objects = sync.OnceValues(func() ([]manifest.Object, error) { return manifest.Parse(text) })
	}
}

// Metadata returns the chart's Chart.yaml. It decodes no more of the chart than it must.
func (r *Record) Metadata() (*chartv2.Metadata, error) {
	decoder := json.NewDecoder(bytes.NewReader(r.Chart))
	_, err := decoder.Token()
	for err == nil && decoder.More() {
		var key json.Token
		if key, err = decoder.Token(); key == "metadata" {
			var metadata chartv2.Metadata
			return &metadata, decoder.Decode(&metadata)
		}
		err = errors.Join(err, decoder.Decode(new(json.RawMessage)))
	}
	return nil, errors.Join(fmt.Errorf("revision %d has no chart metadata", r.Version), err)
}

// Values returns the values that the user supplied.
func (r *Record) Values() (map[string]any, error) {
	var values map[string]any
	if len(r.Config) == 0 {
		return values, nil
	}
	err := json.Unmarshal(r.Config, &values)
	return values, err
}

// clone returns a copy whose info, hooks and checkpoint may be changed.
func (r *Record) clone() *Record {
	r.memoizeObjects()
	clone := *r
	clone.Hooks = make([]*releasev1.Hook, len(r.Hooks))
	for i, hook := range r.Hooks {
		clone.Hooks[i] = new(*hook)
	}
	if r.Checkpoint != nil {
		clone.Checkpoint = new(*r.Checkpoint)
		clone.Checkpoint.Hooks = slices.Clone(r.Checkpoint.Hooks)
		clone.Checkpoint.Created = slices.Clone(r.Checkpoint.Created)
	}
	return &clone
}
