package record

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"helm.sh/helm/v4/pkg/storage/driver"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/headwaycd/headway/internal/cluster"
)

// OwnerSelector selects the Secrets that are Helm's records.
const OwnerSelector = "owner=helm"

// followedAnnotation makes a write of the claim to follow a revision, so that it conflicts with any other. Nothing depends on it later.
const followedAnnotation = "headwaycd.io/followed-by"

// ErrStale means that a record changed since the history was read. Refresh, then decide again.
var ErrStale = errors.New("the release's history has changed")

// Store holds the records of one release. It is not safe for concurrent use.
type Store struct {
	Client *cluster.Client
	// Namespace is where the records are, and Name is the release's.
	Namespace, Name string
	Cache           *Cache
	// History is as of the last Refresh, plus this store's own writes.
	History History

	// inUse holds what was read or written since the last Rest, which a busy Cache may have dropped.
	inUse map[types.UID]*Record
}

// Rest lets go of the records that the store has used.
func (s *Store) Rest() { s.inUse = nil }

func (s *Store) remember(record *Record) {
	if s.inUse == nil {
		s.inUse = map[types.UID]*Record{}
	}
	s.inUse[record.uid] = record.clone()
	s.Cache.put(cacheKey{s.Client, record.uid}, s.inUse[record.uid])
}

// Refresh reads the history from the cluster.
func (s *Store) Refresh(ctx context.Context) error {
	selector, err := labels.ValidatedSelectorFromSet(labels.Set{"owner": "helm", "name": s.Name})
	if err != nil {
		return fmt.Errorf("release name: %w", err)
	}
	secrets, err := s.Client.ListMetadata(ctx, s.Ref(0), selector.String())
	if err != nil {
		return fmt.Errorf("listing release records: %w", err)
	}
	s.History = HistoryOf(secrets)
	return nil
}

// Ref names a revision's Secret, or for revision zero the place where they all are.
func (s *Store) Ref(version int) cluster.Ref {
	ref := cluster.Ref{Version: "v1", Kind: "Secret", Namespace: s.Namespace}
	if version > 0 {
		ref.Name = fmt.Sprintf("sh.helm.release.v1.%s.v%d", s.Name, version)
	}
	return ref
}

// Load returns the record behind a head.
func (s *Store) Load(ctx context.Context, head Head) (*Record, error) {
	for _, known := range []*Record{s.inUse[head.UID], s.Cache.get(cacheKey{s.Client, head.UID})} {
		if known != nil && known.resourceVersion == head.ResourceVersion {
			record := known.clone()
			s.remember(record)
			return record, nil
		}
	}
	body, err := s.Client.Get(ctx, s.Ref(head.Version))
	if err != nil {
		return nil, staleOr(err, "reading", head.Version)
	}
	var secret corev1.Secret
	if err := json.Unmarshal(body, &secret); err != nil {
		return nil, err
	}
	if secret.UID != head.UID || secret.ResourceVersion != head.ResourceVersion {
		return nil, ErrStale
	}
	record, err := decode(secret.Data["release"])
	if err != nil {
		return nil, fmt.Errorf("%s is not a readable release record: %w", s.Ref(head.Version), err)
	}
	record.Version, record.uid, record.resourceVersion = head.Version, head.UID, head.ResourceVersion
	record.Checkpoint = HeadOf(&secret.ObjectMeta).Checkpoint
	record.Labels = secret.Labels
	for _, key := range driver.GetSystemLabels() {
		delete(record.Labels, key)
	}
	s.remember(record)
	return record, nil
}

// Create stores a new revision.
func (s *Store) Create(ctx context.Context, record *Record) error {
	record.uid, record.resourceVersion = "", ""
	return s.write(ctx, record, "createdAt", s.Client.Create)
}

// Update rewrites a revision.
func (s *Store) Update(ctx context.Context, record *Record) error {
	return s.write(ctx, record, "modifiedAt", s.Client.Update)
}

// SaveCheckpoint stores a revision's checkpoint, and nothing else of it.
func (s *Store) SaveCheckpoint(ctx context.Context, record *Record) error {
	metadata, err := metadataOf(record)
	if err != nil {
		return err
	}
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metadata})
	if err != nil {
		return err
	}
	reply, err := s.Client.Patch(ctx, s.Ref(record.Version), types.MergePatchType, patch, cluster.Write{MetadataOnly: true})
	if err != nil {
		return staleOr(err, "checkpointing", record.Version)
	}
	return s.written(record, reply)
}

// MarkFollowed notes on a revision, if that is still as in head, which record comes after it. It may be repeated.
func (s *Store) MarkFollowed(ctx context.Context, head Head, next types.UID) error {
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"annotations":{%q:%q}}}`, head.ResourceVersion, followedAnnotation, next)
	reply, err := s.Client.Patch(ctx, s.Ref(head.Version), types.MergePatchType, patch, cluster.Write{MetadataOnly: true})
	if apierrors.IsConflict(err) {
		// The other writer may be an earlier call, whose reply was lost.
		if live, readErr := s.Client.GetMetadata(ctx, s.Ref(head.Version)); readErr == nil && live.Annotations[followedAnnotation] == string(next) {
			return s.Refresh(ctx)
		}
	}
	if err != nil {
		return staleOr(err, "marking", head.Version)
	}
	if known := s.inUse[head.UID]; known != nil && known.resourceVersion == head.ResourceVersion {
		return s.written(known.clone(), reply)
	}
	return s.Refresh(ctx)
}

// Delete removes a revision.
func (s *Store) Delete(ctx context.Context, head Head) error {
	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &head.UID, ResourceVersion: &head.ResourceVersion}}
	if _, err := s.Client.Delete(ctx, s.Ref(head.Version), options); err != nil && !apierrors.IsNotFound(err) {
		return staleOr(err, "deleting", head.Version)
	}
	s.Cache.remove(cacheKey{s.Client, head.UID})
	s.History = slices.DeleteFunc(slices.Clone(s.History), func(other Head) bool { return other.UID == head.UID })
	return nil
}

type writeFunc func(context.Context, cluster.Ref, []byte, cluster.Write) ([]byte, error)

func (s *Store) write(ctx context.Context, record *Record, timeLabel string, send writeFunc) error {
	payload, err := encode(record)
	if err != nil {
		return err
	}
	metadata, err := metadataOf(record)
	if err != nil {
		return err
	}
	ref := s.Ref(record.Version)
	metadata.Name, metadata.Labels = ref.Name, map[string]string{}
	maps.Copy(metadata.Labels, record.Labels)
	maps.Copy(metadata.Labels, map[string]string{
		"owner": "helm", "name": s.Name, "status": record.Info.Status.String(), "version": strconv.Itoa(record.Version),
		timeLabel: strconv.FormatInt(time.Now().Unix(), 10),
	})
	body, err := json.Marshal(corev1.Secret{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: metadata,
		Type: "helm.sh/release.v1", Data: map[string][]byte{"release": payload},
	})
	if err != nil {
		return err
	}
	reply, err := send(ctx, ref, body, cluster.Write{MetadataOnly: true})
	if apierrors.IsNotFound(err) && record.uid == "" {
		return err // The namespace is missing.
	} else if err != nil {
		return staleOr(err, "writing", record.Version)
	}
	return s.written(record, reply)
}

// metadataOf returns the preconditions and the checkpoint of a write.
func metadataOf(record *Record) (metav1.ObjectMeta, error) {
	metadata := metav1.ObjectMeta{UID: record.uid, ResourceVersion: record.resourceVersion}
	if record.Checkpoint == nil {
		return metadata, nil
	}
	record.Checkpoint.Format = CheckpointFormat
	text, err := json.Marshal(record.Checkpoint)
	metadata.Annotations = map[string]string{CheckpointAnnotation: string(text)}
	return metadata, err
}

// written brings the record, the history and the cache up to date with a write's reply.
func (s *Store) written(record *Record, reply []byte) error {
	metadata, err := cluster.MetadataOf(reply)
	if err != nil {
		return err
	}
	head := HeadOf(metadata)
	record.uid, record.resourceVersion = head.UID, head.ResourceVersion
	s.remember(record)
	s.History = slices.Clone(s.History) // Callers may still hold heads of the old one.
	if known := s.History.Find(head.Version); known != nil {
		*known = head
	} else {
		s.History = append(s.History, head)
	}
	return nil
}

func staleOr(err error, doing string, version int) error {
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) {
		return fmt.Errorf("%s revision %d: %w", doing, version, ErrStale)
	}
	return fmt.Errorf("%s revision %d: %w", doing, version, err)
}
