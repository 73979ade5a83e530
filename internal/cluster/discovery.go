package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
)

// discoveryMaxAge bounds how long a change goes unseen in a cluster whose CRDs nobody watches.
const discoveryMaxAge = 5 * time.Minute

// recent is how long a kind that was served is trusted even after Invalidate. Without it, a burst
// of CRDs would cost a reading for nearly every request.
const recent = 2 * time.Second

// Discovery caches what a cluster serves. It reads the cluster again only on demand: after
// Invalidate, when it is old, or when it is asked for a kind that it does not know.
type Discovery struct {
	client *discovery.DiscoveryClient

	refreshing  sync.Mutex
	current     atomic.Pointer[served]
	invalidated atomic.Int64 // Unix nanoseconds
}

// served is one reading of discovery. It never changes.
type served struct {
	readAt       time.Time
	kinds        map[schema.GroupVersionKind]*meta.RESTMapping // an empty version stands for the preferred one
	unavailable  map[string]error                              // by group
	capabilities *common.Capabilities
}

// Invalidate makes the next use read the cluster again.
func (d *Discovery) Invalidate() {
	d.invalidated.Store(time.Now().UnixNano())
}

// Capabilities returns what templates see as .Capabilities. The pointer stays the same until the
// cluster changes, and the value must not be modified.
func (d *Discovery) Capabilities(ctx context.Context) (*common.Capabilities, error) {
	s, err := d.read(ctx, time.Time{})
	if err != nil {
		return nil, err
	}
	return s.capabilities, nil
}

// Mapping returns how a kind is served; an empty version asks for the preferred one. The error
// satisfies meta.IsNoMatchError only if the cluster has just said that it does not serve the kind.
func (d *Discovery) Mapping(ctx context.Context, gvk schema.GroupVersionKind) (*meta.RESTMapping, error) {
	asked := time.Now()
	if s := d.current.Load(); s != nil && s.kinds[gvk] != nil && asked.Sub(s.readAt) < recent {
		return s.kinds[gvk], nil
	}
	s, err := d.read(ctx, time.Time{})
	if err == nil && s.kinds[gvk] == nil {
		s, err = d.read(ctx, asked)
	}
	switch {
	case err != nil:
		return nil, err
	case s.kinds[gvk] != nil:
		return s.kinds[gvk], nil
	case s.unavailable[gvk.Group] != nil:
		return nil, fmt.Errorf("API group %s is unavailable: %w", gvk.Group, s.unavailable[gvk.Group])
	}
	return nil, &meta.NoKindMatchError{GroupKind: gvk.GroupKind(), SearchedVersions: []string{gvk.Version}}
}

// read returns a reading that is valid and was begun after notBefore.
func (d *Discovery) read(ctx context.Context, notBefore time.Time) (*served, error) {
	usable := func(s *served) bool {
		return s != nil && s.readAt.After(notBefore) && s.readAt.UnixNano() > d.invalidated.Load() &&
			time.Since(s.readAt) < discoveryMaxAge
	}
	if s := d.current.Load(); usable(s) {
		return s, nil
	}
	d.refreshing.Lock()
	defer d.refreshing.Unlock()
	previous := d.current.Load()
	if usable(previous) {
		return previous, nil
	}
	s, err := d.fetch(ctx)
	if err != nil {
		return nil, fmt.Errorf("discovery: %w", err)
	}
	if previous != nil && previous.capabilities.KubeVersion == s.capabilities.KubeVersion &&
		slices.Equal(previous.capabilities.APIVersions, s.capabilities.APIVersions) {
		s.capabilities = previous.capabilities
	}
	d.current.Store(s)
	return s, nil
}

func (d *Discovery) fetch(ctx context.Context) (*served, error) {
	s := &served{readAt: time.Now(), unavailable: map[string]error{}}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	version, err := d.client.ServerVersionWithContext(ctx)
	if err != nil {
		return nil, err
	}
	groups, resources, err := d.client.ServerGroupsAndResourcesWithContext(ctx)
	if partial, ok := errors.AsType[*discovery.ErrGroupDiscoveryFailed](err); ok {
		for groupVersion, cause := range partial.Groups {
			s.unavailable[groupVersion.Group] = cause
		}
	} else if err != nil {
		return nil, err
	}
	s.kinds = mappings(groups, resources)
	s.capabilities = &common.Capabilities{
		KubeVersion: common.KubeVersion{Version: version.GitVersion, Major: version.Major, Minor: version.Minor},
		APIVersions: apiVersions(groups, resources),
		HelmVersion: common.DefaultCapabilities.HelmVersion,
	}
	return s, nil
}

func mappings(groups []*metav1.APIGroup, lists []*metav1.APIResourceList) map[schema.GroupVersionKind]*meta.RESTMapping {
	preferred := map[string]string{}
	for _, group := range groups {
		preferred[group.Name] = group.PreferredVersion.Version
	}
	kinds := map[schema.GroupVersionKind]*meta.RESTMapping{}
	for _, list := range lists {
		for _, resource := range list.APIResources {
			if strings.Contains(resource.Name, "/") {
				continue
			}
			gvk := schema.FromAPIVersionAndKind(list.GroupVersion, resource.Kind)
			mapping := &meta.RESTMapping{Resource: gvk.GroupVersion().WithResource(resource.Name), GroupVersionKind: gvk, Scope: meta.RESTScopeRoot}
			if resource.Namespaced {
				mapping.Scope = meta.RESTScopeNamespace
			}
			kinds[gvk] = mapping
			if anyVersion := gvk.GroupKind().WithVersion(""); kinds[anyVersion] == nil || gvk.Version == preferred[gvk.Group] {
				kinds[anyVersion] = mapping
			}
		}
	}
	return kinds
}

// apiVersions lists every group/version and group/version/Kind, as Helm does.
func apiVersions(groups []*metav1.APIGroup, lists []*metav1.APIResourceList) common.VersionSet {
	set := map[string]bool{}
	for _, group := range groups {
		for _, version := range group.Versions {
			set[version.GroupVersion] = true
		}
	}
	for _, list := range lists {
		for _, resource := range list.APIResources {
			set[list.GroupVersion+"/"+resource.Kind] = true
		}
	}
	return slices.Sorted(maps.Keys(set))
}

// Mapper returns d as a RESTMapper for libraries that map kinds to resources. It knows no
// resource names or short names.
func (d *Discovery) Mapper() meta.RESTMapper {
	return kindMapper{discovery: d}
}

type kindMapper struct {
	meta.MultiRESTMapper
	discovery *Discovery
}

func (m kindMapper) RESTMapping(kind schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	gvk := kind.WithVersion("")
	if len(versions) > 0 {
		gvk.Version = versions[0]
	}
	return m.discovery.Mapping(context.Background(), gvk)
}
