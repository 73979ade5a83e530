package application

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/keymutex"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/headwaycd/headway/api/v1alpha1"
	"github.com/headwaycd/headway/internal/controller/release"
	"github.com/headwaycd/headway/internal/plan"
)

const (
	// byRelease indexes HelmReleases by the Helm release that they manage in this cluster.
	byRelease = "headwaycd.io/release"
	// byOrigin indexes HelmReleases by the Package or the definition that they come from.
	byOrigin = "headwaycd.io/origin"

	// requestAnnotation holds the last request that was passed on from the owner, so that each is passed on once.
	requestAnnotation = "headwaycd.io/request"
	// inheritedAnnotation lists the optional labels and annotations that the owner set, and may therefore remove.
	inheritedAnnotation = "headwaycd.io/inherited"
	// orphanedAnnotation marks a HelmRelease that its owner has left behind on purpose, so that no namesake takes it back.
	orphanedAnnotation = "headwaycd.io/orphaned"
)

func releaseKeys(obj client.Object) []string {
	hr := obj.(*helmv2.HelmRelease)
	if hr.Spec.KubeConfig != nil {
		return nil
	}
	return []string{hr.GetReleaseNamespace() + "/" + hr.GetReleaseName()}
}

func originKeys(obj client.Object) []string {
	for _, label := range []string{v1alpha1.DefinitionLabel, v1alpha1.PackageLabel} {
		if name, ok := obj.GetLabels()[label]; ok {
			return []string{label + "=" + name}
		}
	}
	return nil
}

func fromOrigin(label, name string) client.ListOption {
	return client.MatchingFields{byOrigin: label + "=" + name}
}

// releases writes the HelmReleases of Applications and Packages.
type releases struct {
	*store[helmv2.HelmRelease, *helmv2.HelmRelease]
	// claims maps a Helm release to the HelmRelease just created for it, which the index may not show yet.
	claims   *cache.Expiring
	claiming keymutex.KeyMutex
}

// ensure returns the owner's HelmRelease once it carries the wanted spec. If the owner has never deployed,
// a Helm release that is already there is someone else's.
func (r *releases) ensure(ctx context.Context, owner metav1.Object, want *helmv2.HelmRelease, deployedBefore bool) (*helmv2.HelmRelease, error) {
	hr, err := r.get(ctx, client.ObjectKeyFromObject(want))
	if err != nil {
		return nil, err
	}
	switch {
	case hr != nil && orphanOf(hr, want):
		err = r.adopt(ctx, hr, owner, want.OwnerReferences[0])
	case hr == nil || !metav1.IsControlledBy(hr, owner):
		hr, err = r.claim(ctx, owner, want, hr == nil && !deployedBefore)
	}
	if err != nil || hr.DeletionTimestamp != nil {
		return hr, err
	}
	if cause := uninstallCause(hr, want); cause != "" {
		return nil, refuse(v1alpha1.ReasonWouldUninstall, "HelmRelease %s is left as it is: %s would uninstall it", hr.Name, cause)
	}
	if next := revise(hr, want, owner); next != nil {
		return next, r.update(ctx, next)
	}
	return hr, nil
}

// orphanOf reports whether a HelmRelease was made for the owner of the wanted one and has lost it, as in a restore from a backup.
func orphanOf(hr, want *helmv2.HelmRelease) bool {
	return metav1.GetControllerOfNoCopy(hr) == nil && hr.DeletionTimestamp == nil && hr.Annotations[orphanedAnnotation] == "" && uninstallCause(hr, want) == "" &&
		slices.Equal(originKeys(hr), originKeys(want)) && hr.Labels[v1alpha1.ApplicationLabel] == want.Labels[v1alpha1.ApplicationLabel]
}

// adopt asks for the owner afresh first. If that is being deleted with its HelmRelease orphaned, a new reference would have that deleted too.
func (r *releases) adopt(ctx context.Context, hr *helmv2.HelmRelease, owner metav1.Object, ref metav1.OwnerReference) error {
	live := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: ref.APIVersion, Kind: ref.Kind}}
	if err := r.live.Get(ctx, client.ObjectKey{Namespace: owner.GetNamespace(), Name: ref.Name}, live); err != nil {
		return err
	}
	if live.UID != ref.UID || live.DeletionTimestamp != nil {
		return fmt.Errorf("%s %s has been deleted", ref.Kind, ref.Name)
	}
	hr.OwnerReferences = append(hr.OwnerReferences, ref)
	return r.update(ctx, hr)
}

// leaveBehind marks a HelmRelease from an owner's origin as orphaned, unless something else controls it.
// The garbage collector may have taken the owner's reference off it already.
func (r *releases) leaveBehind(ctx context.Context, hr *helmv2.HelmRelease, owner metav1.Object) error {
	if hr.Annotations[orphanedAnnotation] != "" || metav1.GetControllerOfNoCopy(hr) != nil && !metav1.IsControlledBy(hr, owner) {
		return nil
	}
	hr.Annotations = withEntry(hr.Annotations, orphanedAnnotation, "true")
	return client.IgnoreNotFound(r.update(ctx, hr))
}

func (r *releases) claim(ctx context.Context, owner metav1.Object, want *helmv2.HelmRelease, mustBeNew bool) (*helmv2.HelmRelease, error) {
	for _, key := range releaseKeys(want) {
		r.claiming.LockKey(key)
		defer r.claiming.UnlockKey(key) //nolint:errcheck // A hashed mutex always returns nil.
		if err := r.checkUnclaimed(ctx, key, want); err != nil {
			return nil, err
		}
		if mustBeNew && want.Spec.Install.DisableTakeOwnership {
			if err := r.checkUnrecorded(ctx, want); err != nil {
				return nil, err
			}
		}
		r.claims.Set(key, client.ObjectKeyFromObject(want), writeMemory)
	}
	first := want.DeepCopy()
	inherit(first, want)
	passRequest(first, owner)
	return r.getOrCreate(ctx, first, controlledBy(owner))
}

func (r *releases) checkUnclaimed(ctx context.Context, name string, want *helmv2.HelmRelease) error {
	var rivals helmv2.HelmReleaseList
	if err := r.cache.List(ctx, &rivals, client.MatchingFields{byRelease: name}); err != nil {
		return err
	}
	if key, ok := r.claims.Get(name); ok {
		if hr, err := r.get(ctx, key.(client.ObjectKey)); err != nil {
			return err
		} else if hr != nil {
			rivals.Items = append(rivals.Items, *hr)
		}
	}
	for i := range rivals.Items {
		if client.ObjectKeyFromObject(&rivals.Items[i]) != client.ObjectKeyFromObject(want) {
			return refuse(v1alpha1.ReasonNameConflict, "Helm release %s is managed by another HelmRelease", name)
		}
	}
	return nil
}

func (r *releases) checkUnrecorded(ctx context.Context, want *helmv2.HelmRelease) error {
	var records metav1.PartialObjectMetadataList
	records.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("SecretList"))
	name := release.NameOf(want)
	err := r.cache.List(ctx, &records, client.InNamespace(want.GetStorageNamespace()), client.MatchingLabels{"owner": "helm", "name": name}, client.UnsafeDisableDeepCopy)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(records.Items, func(record metav1.PartialObjectMetadata) bool {
		return record.Labels["status"] != "uninstalled" && record.Labels["status"] != "superseded"
	}) {
		return refuse(v1alpha1.ReasonNameConflict, "a Helm release named %s already exists", name)
	}
	return nil
}

// uninstall deletes a HelmRelease, unless it is suspended: that would leave its objects behind.
func (r *releases) uninstall(ctx context.Context, hr *helmv2.HelmRelease) error {
	if hr.Spec.Suspend && hr.DeletionTimestamp == nil {
		return awaitsResuming(hr)
	}
	return r.remove(ctx, hr)
}

func awaitsResuming(hr *helmv2.HelmRelease) *refusal {
	return refuse(v1alpha1.ReasonSuspended, "HelmRelease %s is suspended, and is uninstalled once it is resumed", hr.Name)
}

// revise returns the live HelmRelease changed to what is wanted, or nil if it needs no change.
// Suspension and other parties' metadata stay.
func revise(live, want *helmv2.HelmRelease, owner metav1.Object) *helmv2.HelmRelease {
	next := live.DeepCopy()
	next.Spec = *want.Spec.DeepCopy()
	next.Spec.Suspend = live.Spec.Suspend
	if equal(inlineValues(&live.Spec), inlineValues(&want.Spec)) {
		next.Spec.Values = live.Spec.Values
	}
	inherit(next, want)
	passRequest(next, owner)
	if equal(live.Spec, next.Spec) && maps.Equal(live.Labels, next.Labels) && maps.Equal(live.Annotations, next.Annotations) {
		return nil
	}
	return next
}

// inherit copies the wanted metadata, and removes what was inherited earlier and is no longer wanted.
func inherit(hr, want *helmv2.HelmRelease) {
	for key := range strings.SplitSeq(hr.Annotations[inheritedAnnotation], ",") {
		delete(hr.Labels, key)
		delete(hr.Annotations, key)
	}
	delete(hr.Annotations, inheritedAnnotation)
	for key, value := range want.Labels {
		hr.Labels = withEntry(hr.Labels, key, value)
	}
	for key, value := range want.Annotations {
		hr.Annotations = withEntry(hr.Annotations, key, value)
	}
	optional := slices.DeleteFunc(slices.Sorted(maps.Keys(want.Labels)), func(key string) bool {
		return strings.HasPrefix(key, v1alpha1.GroupVersion.Group+"/")
	})
	if want.Annotations[v1alpha1.RetryAnnotation] != "" {
		optional = append(optional, v1alpha1.RetryAnnotation)
	}
	if len(optional) > 0 {
		hr.Annotations = withEntry(hr.Annotations, inheritedAnnotation, strings.Join(optional, ","))
	}
}

// passRequest hands a new requestedAt from the owner to its HelmRelease. If the release has stalled, a plain request
// resets it: that takes the failed revision up again, where a force would rerun its hooks.
func passRequest(hr *helmv2.HelmRelease, owner metav1.Object) {
	asked := owner.GetAnnotations()
	token := asked[meta.ReconcileRequestAnnotation]
	if token == "" || token == hr.Annotations[requestAnnotation] {
		return
	}
	hr.Annotations = withEntry(hr.Annotations, requestAnnotation, token)
	hr.Annotations[meta.ReconcileRequestAnnotation] = token
	force := asked[helmv2.ForceRequestAnnotation] == token
	if force {
		hr.Annotations[helmv2.ForceRequestAnnotation] = token
	}
	if asked[helmv2.ResetRequestAnnotation] == token || !force && plan.Stalled(hr) {
		hr.Annotations[helmv2.ResetRequestAnnotation] = token
	}
}
