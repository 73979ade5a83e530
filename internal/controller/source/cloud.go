package source

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"

	fluxauth "github.com/fluxcd/pkg/auth"
	"github.com/fluxcd/pkg/auth/aws"
	"github.com/fluxcd/pkg/auth/azure"
	"github.com/fluxcd/pkg/auth/gcp"
	fluxcache "github.com/fluxcd/pkg/cache"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"oras.land/oras-go/v2/registry/remote/auth"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/headwaycd/headway/internal/chart"
)

const cachedTokens = 1000

// clouds exchanges a workload identity for registry credentials.
type clouds struct {
	providers map[string]fluxauth.ArtifactRegistryCredentialsProvider
	tokens    *fluxcache.TokenCache
	// live reads ServiceAccounts without caching them.
	live        client.Client
	objectLevel bool
	// stored, if set, stands in for every provider: it holds a user's own logins.
	stored auth.CredentialFunc
}

func newClouds(mgr manager.Manager, o Options) (*clouds, error) {
	c := &clouds{providers: o.providers, objectLevel: o.ObjectLevelWorkloadIdentity}
	if c.providers == nil {
		c.providers = map[string]fluxauth.ArtifactRegistryCredentialsProvider{
			sourcev1.AmazonOCIProvider: ecr{}, sourcev1.AzureOCIProvider: azure.Provider{}, sourcev1.GoogleOCIProvider: gcp.Provider{},
		}
	}
	var cacheErr, clientErr error
	c.tokens, cacheErr = fluxcache.NewTokenCache(cachedTokens)
	c.live, clientErr = client.New(mgr.GetConfig(), client.Options{HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper()})
	return c, errors.Join(cacheErr, clientErr)
}

// cloudIdentity is the controller's own, unless it names a ServiceAccount.
type cloudIdentity struct{ provider, namespace, serviceAccount string }

// use has access log in to the registry at an oci:// address as id. Tokens are renewed as they expire.
func (c *clouds) use(ctx context.Context, access *chart.Access, address string, id cloudIdentity) error {
	if c.stored != nil && id.provider != "" && id.provider != sourcev1.GenericOCIProvider {
		access.Registry = c.stored
		return nil
	}
	provider := c.providers[id.provider]
	if provider == nil {
		return nil
	}
	options := []fluxauth.Option{fluxauth.WithClient(c.live), fluxauth.WithCache(*c.tokens, fluxcache.InvolvedObject{})}
	if id.serviceAccount == "" {
		id.namespace = ""
	} else if !c.objectLevel {
		return &failure{stalled, reasonFeatureGate, errors.New("a provider with spec.serviceAccountName or --default-service-account needs the feature gate ObjectLevelWorkloadIdentity")}
	}
	options = append(options, fluxauth.WithServiceAccountNamespace(id.namespace), fluxauth.WithServiceAccountName(id.serviceAccount))
	if proxy, err := url.Parse(access.Proxy); err == nil && access.Proxy != "" {
		options = append(options, fluxauth.WithProxyURL(*proxy))
	}
	access.RegistryIdentity = fmt.Sprintf("%#v", id)
	access.Registry = func(ctx context.Context, host string) (auth.Credential, error) {
		credential, err := login(ctx, provider, host, options)
		if err != nil {
			err = fmt.Errorf("failed to get credential from %s: %w", id.provider, err)
		}
		return credential, err
	}
	// Logging in now tells a fault of the identity from one of the registry.
	host, _, _ := strings.Cut(strings.TrimPrefix(address, sourcev1.OCIRepositoryPrefix), "/")
	_, err := access.Registry(ctx, host)
	return err
}

func login(ctx context.Context, provider fluxauth.ArtifactRegistryCredentialsProvider, host string, options []fluxauth.Option) (auth.Credential, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	issued, err := fluxauth.GetArtifactRegistryCredentials(ctx, provider, host, options...)
	if err != nil {
		return auth.Credential{}, err
	}
	config, err := issued.Authorization()
	if err != nil {
		return auth.Credential{}, err
	}
	return auth.Credential{Username: config.Username, Password: config.Password, RefreshToken: config.IdentityToken, AccessToken: config.RegistryToken}, nil
}

// ecr is the library's provider, held to Amazon's domains. The library takes any
// host that contains one, and would send the controller's token to its owner.
type ecr struct{ aws.Provider }

var amazonHost = regexp.MustCompile(`^(public\.ecr\.aws|\d+\.dkr[.-]ecr(-fips)?\.[a-z]+(-[a-z]+)+-\d+\.` +
	`(amazonaws\.(com|com\.cn|eu)|sc2s\.sgov\.gov|c2s\.ic\.gov|cloud\.adc-e\.uk|csp\.hci\.ic\.gov|on\.aws))$`)

func (e ecr) ParseArtifactRepository(host string) (string, error) {
	if !amazonHost.MatchString(strings.TrimSuffix(host, ":443")) {
		return "", fmt.Errorf("%q is not a registry of AWS", host)
	}
	return e.Provider.ParseArtifactRepository(host)
}
