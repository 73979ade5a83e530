package release

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"sync"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/auth"
	authutils "github.com/fluxcd/pkg/auth/utils"
	tokencache "github.com/fluxcd/pkg/cache"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/headwaycd/headway/internal/cluster"
)

const clientsCached, tokensCached = 4096, 100

// Clients gives each release the client of its identity. Clients are shared between releases with
// the same credentials, and only those.
type Clients struct {
	local  *cluster.Client
	reader client.Client
	policy Policy
	tokens func() (*tokencache.TokenCache, error)

	mu    sync.Mutex
	known *lru.Cache
}

// clientKey says where credentials come from. A rotation replaces the client under it.
type clientKey struct{ cluster, namespace, serviceAccount string }

// credentials tell a client that is still right: a kubeconfig's content, or the client that it impersonates from.
type credentials struct {
	digest [sha256.Size]byte
	base   *cluster.Client
}

type knownClient struct {
	credentials
	client *cluster.Client
}

// NewClients returns the clients of releases in local's cluster. reader reads their kubeconfigs, without a cache.
func NewClients(local *cluster.Client, reader client.Client, policy Policy) *Clients {
	return &Clients{
		local: local, reader: reader, policy: policy, known: lru.New(clientsCached),
		tokens: sync.OnceValues(func() (*tokencache.TokenCache, error) { return tokencache.NewTokenCache(tokensCached) }),
	}
}

// kubeconfigName returns the kind and the name of the object that a release's kubeConfig refers to.
func kubeconfigName(hr *helmv2.HelmRelease) string {
	switch ref := hr.Spec.KubeConfig; {
	case ref.SecretRef != nil:
		return secretKind.Kind + "/" + ref.SecretRef.Name
	case ref.ConfigMapRef != nil:
		return configMapKind.Kind + "/" + ref.ConfigMapRef.Name
	}
	return "none"
}

// For returns the client that applies a release, waits for it and keeps its records.
func (c *Clients) For(ctx context.Context, hr *helmv2.HelmRelease) (*cluster.Client, error) {
	if hr.Spec.KubeConfig == nil {
		return c.Local(hr)
	}
	remote, err := c.remote(ctx, hr)
	if err != nil {
		return nil, fmt.Errorf("kubeconfig in %s: %w", kubeconfigName(hr), err)
	}
	return c.impersonate(remote, clusterOf(hr), hr)
}

// Local returns a release's identity in the cluster that holds the HelmRelease.
func (c *Clients) Local(hr *helmv2.HelmRelease) (*cluster.Client, error) {
	return c.impersonate(c.local, "", hr)
}

func (c *Clients) impersonate(base *cluster.Client, in string, hr *helmv2.HelmRelease) (*cluster.Client, error) {
	account := c.policy.serviceAccount(hr)
	if account == "" {
		return base, nil
	}
	return c.shared(clientKey{in, hr.Namespace, account}, credentials{base: base}, func() (*cluster.Client, error) {
		return base.Impersonate(hr.Namespace, account)
	})
}

func (c *Clients) remote(ctx context.Context, hr *helmv2.HelmRelease) (*cluster.Client, error) {
	read := c.workloadIdentity
	if hr.Spec.KubeConfig.SecretRef != nil {
		read = c.kubeconfig
	}
	config, content, err := read(ctx, hr)
	if err != nil {
		return nil, err
	}
	config.UserAgent = c.local.Config.UserAgent
	return c.connect(hr, config, content, c.local.FieldManager)
}

// connect returns the client of a release's remote cluster. content is what config was made from.
func (c *Clients) connect(hr *helmv2.HelmRelease, config *rest.Config, content []byte, fieldManager string) (*cluster.Client, error) {
	return c.shared(clientKey{cluster: clusterOf(hr)}, credentials{digest: sha256.Sum256(content)}, func() (*cluster.Client, error) {
		return cluster.New(config, fieldManager)
	})
}

func (c *Clients) kubeconfig(ctx context.Context, hr *helmv2.HelmRelease) (config *rest.Config, content []byte, err error) {
	ref := hr.Spec.KubeConfig.SecretRef
	var secret corev1.Secret
	if err := c.reader.Get(ctx, types.NamespacedName{Namespace: hr.Namespace, Name: ref.Name}, &secret); err != nil {
		return nil, nil, err
	}
	keys := []string{"value", "value.yaml"}
	if ref.Key != "" {
		keys = []string{ref.Key}
	}
	for _, key := range keys {
		if content = secret.Data[key]; len(content) > 0 {
			config, err = cluster.ParseKubeconfig(content, c.policy.Kubeconfig)
			return config, content, err
		}
	}
	return nil, nil, fmt.Errorf("it has no key %q", keys[0])
}

// workloadIdentity asks a cloud provider, or this cluster, for a token to another cluster.
func (c *Clients) workloadIdentity(ctx context.Context, hr *helmv2.HelmRelease) (config *rest.Config, content []byte, err error) {
	tokens, err := c.tokens()
	if err != nil {
		return nil, nil, err
	}
	involved := tokencache.InvolvedObject{Kind: helmv2.HelmReleaseKind, Name: hr.Name, Namespace: hr.Namespace, Operation: tokencache.OperationReconcile}
	settings := &identitySettings{Client: c.reader, account: cmp.Or(c.policy.DefaultKubeconfigAccount, c.policy.DefaultServiceAccount)}
	config, err = authutils.GetRESTConfig(ctx, *hr.Spec.KubeConfig, hr.Namespace, settings, auth.WithCache(*tokens, involved))
	if err != nil {
		return nil, nil, err
	}
	// The token is fetched for each request, so it is the settings that say whose it is.
	return config, fmt.Appendf(nil, "%q %q %q", config.Host, config.CAData, settings.data), nil
}

// identitySettings sees a kubeConfig's ConfigMap on its way to Flux's library, and fills in the default
// account. Without one, the controller's own token would go to whichever address a tenant wrote there.
type identitySettings struct {
	client.Client
	account string
	data    map[string]string
}

func (s *identitySettings) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	err := s.Client.Get(ctx, key, object, options...)
	if configMap, ok := object.(*corev1.ConfigMap); ok && configMap.Data != nil {
		s.data = configMap.Data
		s.data[meta.KubeConfigKeyServiceAccountName] = cmp.Or(s.data[meta.KubeConfigKeyServiceAccountName], s.account)
	}
	return err
}

func (c *Clients) shared(key clientKey, with credentials, build func() (*cluster.Client, error)) (*cluster.Client, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	value, _ := c.known.Get(key)
	if known, ok := value.(knownClient); ok && known.credentials == with {
		return known.client, nil
	}
	built, err := build()
	if err == nil {
		c.known.Add(key, knownClient{with, built})
	}
	return built, err
}
