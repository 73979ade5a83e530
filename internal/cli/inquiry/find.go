// Package inquiry finds what a name on the command line stands for, and says where that stands.
package inquiry

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/headwaycd/headway/api/v1alpha1"
	"github.com/headwaycd/headway/internal/cluster"
	"github.com/headwaycd/headway/internal/controller/application"
	"github.com/headwaycd/headway/internal/record"
)

// HelmKind stands in for the kind of a plain Helm release, which is no object.
const HelmKind = "Helm"

// Cluster answers questions with the user's own rights.
type Cluster struct {
	Client *cluster.Client
	// Typed reads on Client's connections.
	Typed client.Client
}

// Subject is a HelmRelease, an Application or a plain Helm release.
type Subject struct {
	Ref cluster.Ref
	// App is set for an Application.
	App *v1alpha1.Application
	// HR is the HelmRelease itself, or that of an Application if the user may read it.
	HR *helmv2.HelmRelease
	// History is set for a plain Helm release.
	History record.History
}

// RefOf names an object of a kind.
func RefOf(kind schema.GroupVersionKind, namespace, name string) cluster.Ref {
	return cluster.Ref{Group: kind.Group, Version: kind.Version, Kind: kind.Kind, Namespace: namespace, Name: name}
}

// ReleaseRef names a HelmRelease.
func ReleaseRef(name types.NamespacedName) cluster.Ref {
	return RefOf(helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind), name.Namespace, name.Name)
}

// Kinds returns HelmRelease and the kinds of Application, as far as the cluster serves them.
func (c Cluster) Kinds(ctx context.Context) ([]schema.GroupVersionKind, error) {
	served, err := c.Client.Discovery.Capabilities(ctx)
	if err != nil {
		return nil, err
	}
	var kinds []schema.GroupVersionKind
	if served.APIVersions.Has(helmv2.GroupVersion.String() + "/" + helmv2.HelmReleaseKind) {
		kinds = append(kinds, helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind))
	}
	for _, entry := range served.APIVersions {
		if kind, found := strings.CutPrefix(entry, v1alpha1.ApplicationGroupVersion.String()+"/"); found {
			kinds = append(kinds, v1alpha1.ApplicationGroupVersion.WithKind(kind))
		}
	}
	return kinds, nil
}

// Find resolves NAME or KIND/NAME. A bare name is that of a HelmRelease or an Application, or else
// of a plain Helm release.
func (c Cluster) Find(ctx context.Context, namespace, argument string) (*Subject, error) {
	word, name, qualified := strings.Cut(argument, "/")
	if !qualified {
		word, name = "", argument
	}
	if faults := validation.IsDNS1123Subdomain(name); len(faults) > 0 {
		return nil, fmt.Errorf("%q is not a name: it must be NAME or KIND/NAME, in lower case", argument)
	}
	kinds, err := c.Kinds(ctx)
	if err != nil {
		return nil, err
	}
	plain := !qualified || strings.EqualFold(word, HelmKind)
	if qualified {
		if kinds = slices.DeleteFunc(kinds, func(kind schema.GroupVersionKind) bool { return !c.isCalled(ctx, kind, word) }); len(kinds) == 0 && !plain {
			return nil, fmt.Errorf("the cluster has no kind %q: use hr/NAME, helm/NAME, or an Application's kind", word)
		}
	}
	found, refusal, err := c.readAll(ctx, kinds, namespace, name)
	switch {
	case err != nil:
		return nil, err
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return nil, fmt.Errorf("%q is ambiguous: say %s/%[1]s or %[3]s/%[1]s", name, strings.ToLower(found[0].Ref.Kind), strings.ToLower(found[1].Ref.Kind))
	case plain:
		subject, err := c.Read(ctx, cluster.Ref{Kind: HelmKind, Namespace: namespace, Name: name})
		if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
			return subject, err
		} else if apierrors.IsForbidden(err) && refusal == nil {
			refusal = err
		}
	}
	if refusal != nil {
		return nil, fmt.Errorf("%q was not found in namespace %s, as far as you may look: %w", argument, namespace, refusal)
	}
	return nil, fmt.Errorf("%q was not found in namespace %s", argument, namespace)
}

// readAll reads a name under each kind. refusal is the last answer that said forbidden.
func (c Cluster) readAll(ctx context.Context, kinds []schema.GroupVersionKind, namespace, name string) (found []*Subject, refusal, err error) {
	subjects, errs := make([]*Subject, len(kinds)), make([]error, len(kinds))
	var group sync.WaitGroup
	for i, kind := range kinds {
		group.Go(func() { subjects[i], errs[i] = c.Read(ctx, RefOf(kind, namespace, name)) })
	}
	group.Wait()
	for i, err := range errs {
		switch {
		case err == nil:
			found = append(found, subjects[i])
		case apierrors.IsForbidden(err):
			refusal = err
		case !apierrors.IsNotFound(err):
			return nil, nil, err
		}
	}
	return found, refusal, nil
}

func (c Cluster) isCalled(ctx context.Context, kind schema.GroupVersionKind, word string) bool {
	mapping, err := c.Client.Discovery.Mapping(ctx, kind)
	word, _, _ = strings.Cut(strings.ToLower(word), ".")
	return err == nil && (word == strings.ToLower(kind.Kind) || word == mapping.Resource.Resource || word == "hr" && kind.Group == helmv2.GroupVersion.Group)
}

// Read reads a subject afresh. If it does not exist, the error satisfies apierrors.IsNotFound.
func (c Cluster) Read(ctx context.Context, ref cluster.Ref) (*Subject, error) {
	if ref.Group == "" {
		store := record.Store{Client: c.Client, Namespace: ref.Namespace, Name: ref.Name}
		if err := store.Refresh(ctx); err != nil {
			return nil, err
		} else if len(store.History) == 0 {
			return nil, apierrors.NewNotFound(schema.GroupResource{Resource: "release"}, ref.Name)
		}
		return &Subject{Ref: ref, History: store.History}, nil
	}
	data, err := c.Client.Get(ctx, ref)
	if err != nil {
		return nil, err
	}
	subject, err := Decode(ref, data)
	if err != nil || subject.App == nil {
		return subject, err
	}
	// A tenant may not read the HelmRelease, and the Application's status then says all there is.
	owned, err := c.Read(ctx, ReleaseRef(types.NamespacedName{Namespace: ref.Namespace, Name: application.ReleaseName(ref.Kind, ref.Name)}))
	if err == nil && metav1.IsControlledBy(owned.HR, subject.App) {
		subject.HR = owned.HR
	}
	return subject, nil
}

// Decode returns the subject that an encoded object of ref's kind is.
func Decode(ref cluster.Ref, data []byte) (*Subject, error) {
	subject := &Subject{Ref: ref}
	var object metav1.Object
	if ref.Group == helmv2.GroupVersion.Group {
		subject.HR = &helmv2.HelmRelease{}
		object = subject.HR
	} else {
		subject.App = &v1alpha1.Application{}
		object = subject.App
	}
	err := json.Unmarshal(data, object)
	subject.Ref.Namespace, subject.Ref.Name = object.GetNamespace(), object.GetName()
	return subject, err
}
