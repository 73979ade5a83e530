package source

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	fluxauth "github.com/fluxcd/pkg/auth"
	"github.com/fluxcd/pkg/auth/gcp"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"golang.org/x/oauth2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	corev1 "k8s.io/api/core/v1"

	"github.com/headwaycd/headway/internal/chart"
	"github.com/headwaycd/headway/test/repository"
)

const helmLayer = "layerSelector: {mediaType: '" + chart.LayerType + "', operation: copy}"

func TestOCIRepositoriesSelectByTagRangeAndDigest(t *testing.T) {
	options := Options{StorageAdvAddr: "headway.test"}
	e := newTenant(t, options)
	registry := repository.NewRegistry(t, repository.Chart("app", "1.0.0"), repository.Chart("app", "1.2.3+b5"), repository.Chart("app", "2.0.0-rc.1"))
	at := func(tag string) string { return tag + "@" + registry.Manifest(t, "app", tag).Digest.String() }
	pinned := registry.Manifest(t, "app", "1.0.0").Digest.String()
	cases := []struct{ spec, revision string }{
		{"ref: {tag: 1.2.3_b5}", at("1.2.3_b5")},
		{"ref: {tag: 1.2.3+b5}, " + helmLayer, at("1.2.3_b5")},
		{"ref: {semver: 1.x}, " + helmLayer, at("1.2.3_b5")},
		{"ref: {semver: 1.x}", at("1.0.0")},
		{"ref: {semver: '>=0.0.0-0', semverFilter: '-rc'}", at("2.0.0-rc.1")},
		{"ref: {tag: 2.0.0-rc.1, digest: '" + pinned + "'}", pinned},
	}
	for i, c := range cases {
		e.apply("OCIRepository", fmt.Sprint("case", i), "url: '%s/app', %s", registry.Charts, c.spec)
		e.awaitRevision(e.oci(fmt.Sprint("case", i)), c.revision)
	}

	// A tag that moves during a restart is followed; the files of the others are fetched as they were.
	e.stop()
	registry.Push(t, repository.Chart("app", "1.0.0", production))
	cases[3].revision = at("1.0.0")
	e.restart(options)
	for i, c := range cases {
		obj := e.oci(fmt.Sprint("case", i))
		e.awaitRevision(obj, c.revision)
		if _, err := loader.Load(e.wantFile(obj)); err != nil || obj.Status.Artifact.Metadata["org.opencontainers.image.title"] != "app" {
			t.Errorf("%s: %v, %+v", c.spec, err, obj.Status.Artifact)
		}
	}
	if got := e.requests(); len(got) != 1 {
		t.Errorf("API requests:\n%s", got)
	}
}

func TestABadLayerIsRefusedAndTheLastGoodOneStays(t *testing.T) {
	e := newTenant(t, Options{})
	registry, obj := repository.NewRegistry(t), e.oci("config")
	push := func(files repository.Files) string {
		return registry.PushArtifact(t, "config", "latest", nil, repository.Layer{MediaType: "application/gzip", Data: repository.Tarball(t, files)}).Digest.String()
	}
	good := "latest@" + push(repository.Files{"a.yaml": "a"})
	e.apply("OCIRepository", "config", "url: '%s/config'", registry.Charts)
	e.awaitRevision(obj, good)
	push(repository.Files{"../a.yaml": "a"})
	e.reconcile(obj)
	e.awaitCondition(obj, meta.ReadyCondition, "False/OCIArtifactLayerOperationFailed", "leaves its folder")
	if e.wantFile(obj); obj.Status.Artifact.Revision != good {
		t.Errorf("revision %s", obj.Status.Artifact.Revision)
	}
}

func TestChartsComeFromAPrivateRegistry(t *testing.T) {
	e := newTenant(t, Options{})
	registry := repository.NewRegistry(t, repository.Chart("app", "1.2.3+b5", production))
	registry.SetFault(repository.Login("me", "hunter2"))
	e.applySecret("pull", map[string]string{".dockerconfigjson": fmt.Sprintf(`{"auths":{%q:{"username":"me","password":"hunter2"}}}`, registry.URL)})
	local.MustApply(t, e.ns, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: puller}, imagePullSecrets: [{name: gone}, {name: pull}]}")
	e.apply("HelmRepository", "repo", "type: oci, url: '%s', insecure: true, secretRef: {name: pull}", registry.Charts)
	e.applyChart("exact", "version: 1.2.3+b5")
	e.applyChart("range", "version: 1.x, valuesFiles: [production.yaml]")
	e.apply("OCIRepository", "account", "url: '%s/app', ref: {tag: 1.2.3_b5}, serviceAccountName: puller", registry.Charts)
	e.awaitRevision(e.chart("exact"), "1.2.3+b5")
	e.awaitRevision(e.chart("range"), "1.2.3+1")
	e.awaitRevision(e.oci("account"), "1.2.3_b5@")

	stranger := e.oci("stranger")
	e.apply("OCIRepository", "stranger", "url: '%s/app', ref: {digest: '%s'}", registry.Charts, func() string {
		obj := e.oci("account")
		e.awaitRevision(obj, "")
		return strings.TrimPrefix(obj.Status.Artifact.Revision, "1.2.3_b5@")
	}())
	e.awaitCondition(stranger, meta.ReadyCondition, "False/AuthenticationFailed")
	e.wantUnspoken("hunter2", stranger)

	e.restart(Options{})
	e.wantFile(e.chart("exact"))
	e.wantFile(e.chart("range"))
	repo := e.repository("repo")
	e.await(repo, func() error {
		if len(repo.Finalizers)+len(repo.Status.Conditions) > 0 {
			return fmt.Errorf("a repository of type oci is not plain data")
		}
		return nil
	})
}

func TestOnlySignedRevisionsArePublished(t *testing.T) {
	e := newTenant(t, Options{})
	registry, trusted := repository.NewRegistry(t, repository.Chart("app", "1.0.0")), repository.NewKey(t)
	registry.Sign(t, "app", "1.0.0", trusted)
	e.applySecret("keys", map[string]string{"a.pub": string(repository.NewKey(t).Public), "b.pub": string(trusted.Public)})
	const verify = "verify: {provider: cosign, secretRef: {name: keys}}"
	e.apply("HelmRepository", "repo", "type: oci, url: '%s', insecure: true", registry.Charts)
	e.applyChart("app", "version: 1.x, "+verify)
	e.apply("OCIRepository", "app", "url: '%s/app', ref: {semver: 1.x}, "+verify, registry.Charts)
	objects := []object{e.chart("app"), e.oci("app")}
	for _, obj := range objects {
		e.awaitCondition(obj, sourcev1.SourceVerifiedCondition, "True/Succeeded")
	}

	registry.Push(t, repository.Chart("app", "1.1.0"))
	registry.Sign(t, "app", "1.1.0", repository.NewKey(t))
	for _, obj := range objects {
		e.reconcile(obj)
		e.awaitCondition(obj, sourcev1.SourceVerifiedCondition, "False/VerificationError", "no matching signatures")
		if e.wantFile(obj); settled(obj) || !strings.HasPrefix(obj.GetArtifact().Revision, "1.0.0") {
			t.Errorf("%+v is published with %+v", obj.GetArtifact(), obj.GetConditions())
		}
	}

	registry.Sign(t, "app", "1.1.0", trusted)
	for _, obj := range objects {
		e.awaitRevision(obj, "1.1.0")
		e.awaitCondition(obj, sourcev1.SourceVerifiedCondition, "True/Succeeded")
	}
}

func TestAChartThatCannotBeVerifiedIsRefused(t *testing.T) {
	e := newTenant(t, Options{})
	e.withApp("")
	e.applyChart("app", "verify: {provider: cosign}")
	e.awaitCondition(e.chart("app"), meta.StalledCondition, "True/ChartVerificationError", "type oci")
}

// google is Google's provider with a token of the test's, for any host.
type google struct{ gcp.Provider }

func (google) ParseArtifactRepository(string) (string, error) { return "any", nil }

func (google) NewControllerToken(context.Context, ...fluxauth.Option) (fluxauth.Token, error) {
	return &gcp.Token{Token: oauth2.Token{AccessToken: "hunter2", Expiry: time.Now().Add(time.Hour)}}, nil
}

func TestTheControllersCloudIdentityLogsIn(t *testing.T) {
	e := newTenant(t, Options{providers: map[string]fluxauth.ArtifactRegistryCredentialsProvider{"gcp": google{}}})
	registry := repository.NewRegistry(t, repository.Chart("app", "1.0.0"))
	registry.SetFault(repository.Login("oauth2accesstoken", "hunter2"))
	local.MustApply(t, e.ns, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: own}}")
	e.apply("HelmRepository", "repo", "type: oci, url: '%s', insecure: true, provider: gcp", registry.Charts)
	e.applyChart("app", "version: 1.0.0")
	e.apply("OCIRepository", "app", "url: '%s/app', ref: {tag: 1.0.0}, provider: gcp", registry.Charts)
	e.apply("OCIRepository", "own", "url: '%s/app', ref: {tag: 1.0.0}, provider: gcp, serviceAccountName: own", registry.Charts)
	e.awaitRevision(e.chart("app"), "1.0.0")
	e.awaitRevision(e.oci("app"), "1.0.0@")
	e.awaitCondition(e.oci("own"), meta.StalledCondition, "True/FeatureGateDisabled")
}

func TestADefaultServiceAccountKeepsTheControllersIdentityFromOCIRepositories(t *testing.T) {
	e := newTenant(t, Options{DefaultServiceAccount: "default", providers: map[string]fluxauth.ArtifactRegistryCredentialsProvider{"gcp": google{}}})
	registry := repository.NewRegistry(t, repository.Chart("app", "1.0.0"))
	e.apply("OCIRepository", "app", "url: '%s/app', ref: {tag: 1.0.0}, provider: gcp", registry.Charts)
	e.apply("OCIRepository", "public", "url: '%s/app', ref: {tag: 1.0.0}", registry.Charts)
	e.awaitCondition(e.oci("app"), meta.StalledCondition, "True/FeatureGateDisabled", "--default-service-account")
	e.awaitRevision(e.oci("public"), "1.0.0@")
}

func TestALostChartIsMadeAgainFromTheBuildThatItPins(t *testing.T) {
	e := newTenant(t, Options{})
	registry := repository.NewRegistry(t, repository.Chart("app", "1.0.0+b5", production, repository.Files{"build": "5"}), repository.Chart("app", "1.0.0+b6", production))
	e.apply("HelmRepository", "repo", "type: oci, url: '%s', insecure: true", registry.Charts)
	e.applyChart("app", "version: 1.0.0+b6, valuesFiles: [production.yaml]")
	c := e.chart("app")
	e.awaitRevision(c, "1.0.0+1")
	published := c.Status.Artifact.Digest
	e.restart(Options{})
	if e.wantFile(c); c.Status.Artifact.Digest != published {
		t.Error("another build took its place")
	}
}

func TestAmazonsTokenIsOnlyForAmazonsHosts(t *testing.T) {
	for host, want := range map[string]bool{
		"012345678901.dkr.ecr.eu-west-1.amazonaws.com": true, "012345678901.dkr-ecr.us-gov-west-1.on.aws": true, "public.ecr.aws": true,
		"012345678901.dkr.ecr.eu-west-1.amazonaws.com.example.test": false, "012345678901.dkr.ecr.s3.amazonaws.com": false,
	} {
		if _, err := (ecr{}).ParseArtifactRepository(host); (err == nil) != want {
			t.Errorf("%s gives %v", host, err)
		}
	}
}

func TestPullSecretsCoverWhatTheKubeletsDo(t *testing.T) {
	for _, c := range []struct {
		pattern, address string
		want             bool
	}{
		{"https://index.docker.io/v1/", "oci://docker.io/team/app", true},
		{"*.example.test", "oci://eu.example.test/app", true},
		{"*.example.test", "oci://a.b.example.test/app", false},
		{"example.test/team", "oci://example.test/team/app", true},
		{"example.test/team", "oci://example.test/teammate/app", false},
		{"example.test", "oci://example.test:5000/app", false},
		{"[::1]:5000", "oci://[::1]:5000/app", true},
	} {
		if got := coversRepository(c.pattern, c.address); got != c.want {
			t.Errorf("%s covers %s = %v", c.pattern, c.address, got)
		}
	}
}

func TestAHelmRepositoryTakesAnyLoginForItsHost(t *testing.T) {
	for server, fits := range map[string]bool{"https://example.test/v2": true, "example.test/team/app": true, "other.test": false} {
		secret := &corev1.Secret{Data: map[string][]byte{corev1.DockerConfigJsonKey: fmt.Appendf(nil, `{"auths":{%q:{"username":"me"}}}`, server)}}
		var access chart.Access
		if err := useHostLogin(&access, "oci://example.test/team", secret); (err == nil) != fits || (access.Registry != nil) != fits {
			t.Errorf("a login for %s: %v", server, err)
		}
	}
}
