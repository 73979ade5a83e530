package chart

import (
	"cmp"
	"context"
	"os"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/helmpath"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"

	"github.com/headwaycd/headway/internal/artifact"
)

// Reference names a chart as the helm CLI's arguments do.
type Reference struct {
	// Repository is an http(s):// or oci:// repository. It is empty if Chart is an address.
	Repository string
	// Chart is a name in Repository, the URL of an archive, or oci://host/path[:tag][@digest].
	Chart string
	// Version is a version or a range. Empty means the highest that is not a prerelease.
	Version string
}

// Fetch returns the chart that ref names, going by an index or a list of tags as of since or later.
func (s *Session) Fetch(ctx context.Context, ref Reference, since time.Time) (Archive, error) {
	switch {
	case strings.HasPrefix(ref.Repository, ociScheme):
		return s.pullOCI(ctx, strings.TrimSuffix(ref.Repository, "/")+"/"+ref.Chart, ref.Version, "", since)
	case ref.Repository == "" && strings.HasPrefix(ref.Chart, ociScheme):
		return s.pullOCI(ctx, ref.Chart, ref.Version, "", since)
	case ref.Repository == "":
		return s.Download(ctx, ref.Chart, Entry{URL: ref.Chart})
	}
	index, err := s.Index(ctx, ref.Repository, since)
	if err != nil {
		return Archive{}, err
	}
	entry, err := index.Find(ref.Chart, ref.Version)
	if err != nil {
		return Archive{}, err
	}
	return s.Download(ctx, ref.Repository, entry)
}

// Pull fetches one chart archive, and keeps nothing.
func Pull(ctx context.Context, ref Reference, access Access, limits Limits) (_ []byte, err error) {
	if strings.HasPrefix(ref.Chart, ociScheme) {
		if ref.Chart, err = withVersion(ref.Chart, ref.Version); err != nil {
			return nil, err
		}
	}
	dir, err := os.MkdirTemp("", "headway-pull-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	store, err := artifact.Open(dir)
	if err != nil {
		return nil, err
	}
	session, err := NewClient(ctx, store, limits).Session(ctx, access)
	if err != nil {
		return nil, err
	}
	archive, err := session.Fetch(ctx, ref, time.Time{})
	if err != nil {
		return nil, err
	}
	path, _ := store.Path(archive.Digest)
	return os.ReadFile(path)
}

// StoredCredentials returns, for Access.Registry, the logins of "helm registry
// login" and then those of "docker login". helmConfig is Helm's registry
// configuration file; empty means the one that the helm CLI would use.
func StoredCredentials(helmConfig string) (auth.CredentialFunc, error) {
	helmConfig = cmp.Or(helmConfig, os.Getenv("HELM_REGISTRY_CONFIG"), helmpath.ConfigPath("registry", "config.json"))
	options := credentials.StoreOptions{DetectDefaultNativeStore: true}
	helm, err := credentials.NewStore(helmConfig, options)
	if err != nil {
		return nil, err
	}
	docker, err := credentials.NewStoreFromDocker(options)
	if err != nil {
		return credentials.Credential(helm), nil //nolint:nilerr // As for Helm, Docker's logins are optional.
	}
	return credentials.Credential(credentials.NewStoreWithFallbacks(helm, docker)), nil
}
