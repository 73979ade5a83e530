package source

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/headwaycd/headway/internal/chart"
)

// dockerLogin is one entry of a Docker configuration.
type dockerLogin struct {
	Username      string `json:"username"`
	Password      string `json:"password"`
	Auth          string `json:"auth"`
	IdentityToken string `json:"identitytoken"`
	RegistryToken string `json:"registrytoken"`
}

func isPullSecret(secret *corev1.Secret) bool {
	return secret.Data[corev1.DockerConfigJsonKey] != nil || secret.Data[corev1.DockerConfigKey] != nil
}

// usePullSecrets takes the login that the first fitting Secret has for an oci:// address.
func usePullSecrets(access *chart.Access, address string, secrets []*corev1.Secret) error {
	for _, secret := range secrets {
		logins, err := dockerLogins(secret)
		if err != nil {
			return err
		}
		// In reverse order, a longer path comes before its prefix and a name before a wildcard.
		for _, pattern := range slices.Backward(slices.Sorted(maps.Keys(logins))) {
			if coversRepository(pattern, address) {
				return useDockerLogin(access, logins[pattern], secret.Name)
			}
		}
	}
	return nil
}

// useHostLogin takes the login of a HelmRepository. As in Flux, one for its host will do, whatever its path is.
func useHostLogin(access *chart.Access, address string, secret *corev1.Secret) error {
	if err := usePullSecrets(access, address, []*corev1.Secret{secret}); err != nil || access.Registry != nil {
		return err
	}
	logins, err := dockerLogins(secret)
	if err != nil {
		return err
	}
	host, _ := splitRegistry(address)
	for _, pattern := range slices.Sorted(maps.Keys(logins)) {
		if patternHost, _ := splitRegistry(pattern); patternHost == host {
			return useDockerLogin(access, logins[pattern], secret.Name)
		}
	}
	return fmt.Errorf("secret %q has no login for %s", secret.Name, host)
}

// dockerLogins never passes on the JSON parser's errors, which quote the Secret.
func dockerLogins(secret *corev1.Secret) (map[string]dockerLogin, error) {
	var config struct {
		Auths map[string]dockerLogin `json:"auths"`
	}
	if json.Unmarshal(secret.Data[corev1.DockerConfigJsonKey], &config) != nil && json.Unmarshal(secret.Data[corev1.DockerConfigKey], &config.Auths) != nil {
		return nil, fmt.Errorf("secret %q must have a Docker configuration in '%s'", secret.Name, corev1.DockerConfigJsonKey)
	}
	return config.Auths, nil
}

// coversRepository matches as the kubelet does: the host by a pattern for each label, and the path by prefix.
func coversRepository(pattern, address string) bool {
	patternHost, patternPath := splitRegistry(pattern)
	host, repository := splitRegistry(address)
	sameHost, _ := path.Match(strings.ReplaceAll(patternHost, ".", "/"), strings.ReplaceAll(host, ".", "/"))
	return (sameHost || patternHost == host) && (patternPath == "" || strings.HasPrefix(repository+"/", patternPath+"/"))
}

func splitRegistry(address string) (host, repository string) {
	if _, rest, ok := strings.Cut(address, "://"); ok {
		if address = rest; strings.HasSuffix(rest, "/v1/") || strings.HasSuffix(rest, "/v2/") {
			address = rest[:len(rest)-len("/v1/")]
		}
	}
	host, repository, _ = strings.Cut(strings.TrimSuffix(address, "/"), "/")
	if host == "index.docker.io" || host == "registry-1.docker.io" {
		host = "docker.io"
	}
	return host, repository
}

func useDockerLogin(access *chart.Access, login dockerLogin, secretName string) error {
	credential := auth.Credential{Username: login.Username, Password: login.Password, RefreshToken: login.IdentityToken, AccessToken: login.RegistryToken}
	if login.Auth != "" {
		decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(login.Auth, "="))
		if err != nil {
			return fmt.Errorf("secret %q has an 'auth' field that is not base64", secretName)
		}
		credential.Username, credential.Password, _ = strings.Cut(string(decoded), ":")
	}
	access.Registry = func(context.Context, string) (auth.Credential, error) { return credential, nil }
	access.RegistryIdentity = fmt.Sprintf("%#v", login)
	return nil
}
