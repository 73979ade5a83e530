package source

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/headwaycd/headway/internal/chart"
	"github.com/headwaycd/headway/internal/verify"
)

const (
	trustPolicyKey = "trustpolicy.json"
	trustedRootKey = "trusted_root.json"
)

// verify checks a manifest's signature. It returns the message of the
// SourceVerified condition, which is empty if the policy waives verification.
func (s *sources) verify(ctx context.Context, namespace string, spec sourcev1.OCIRepositoryVerification,
	remote *chart.Repository, manifest *chart.Manifest, label string,
) (string, error) {
	subject := verify.Subject{Repository: remote.Remote, Manifest: manifest.Descriptor}
	verified := true
	secret, err := s.secret(ctx, namespace, spec.SecretRef)
	switch {
	case err != nil:
	case spec.Provider == "cosign":
		var policy verify.CosignPolicy
		if policy, err = s.cosignPolicy(ctx, namespace, spec, secret); err == nil {
			err = policy.Verify(ctx, subject)
		}
	case spec.Provider != "notation":
		err = errors.New("there is no such provider")
	case secret == nil || secret.Data[trustPolicyKey] == nil:
		err = fmt.Errorf("secretRef must name a Secret with '%s'", trustPolicyKey)
	default:
		verified, err = verify.Notation(ctx, subject, secret.Data[trustPolicyKey], valuesNamed(secret, ".crt", ".pem"))
	}
	if err != nil {
		return "", fmt.Errorf("failed to verify the signature using provider '%s': %w", spec.Provider, err)
	}
	if !verified {
		return "", nil
	}
	return "verified signature of " + label, nil
}

func (s *sources) cosignPolicy(ctx context.Context, namespace string, spec sourcev1.OCIRepositoryVerification, keys *corev1.Secret) (verify.CosignPolicy, error) {
	if keys != nil {
		policy, err := verify.Keys(valuesNamed(keys, ".pub"))
		if err != nil {
			err = fmt.Errorf("the '*.pub' keys of secret %q: %w", keys.Name, err)
		}
		return policy, err
	}
	secret, err := s.secret(ctx, namespace, spec.TrustedRootSecretRef)
	if err != nil {
		return verify.CosignPolicy{}, err
	}
	var trustedRoot []byte
	if secret != nil {
		if trustedRoot = secret.Data[trustedRootKey]; len(trustedRoot) == 0 {
			return verify.CosignPolicy{}, fmt.Errorf("secret %q must have '%s'", secret.Name, trustedRootKey)
		}
	}
	var identities []verify.Identity
	for _, match := range spec.MatchOIDCIdentity {
		identities = append(identities, verify.Identity(match))
	}
	return verify.Keyless(ctx, trustedRoot, identities)
}

// valuesNamed returns the values of a Secret whose keys have one of the extensions.
func valuesNamed(secret *corev1.Secret, extensions ...string) (values [][]byte) {
	for _, key := range slices.Sorted(maps.Keys(secret.Data)) {
		if slices.Contains(extensions, path.Ext(key)) {
			values = append(values, secret.Data[key])
		}
	}
	return values
}
