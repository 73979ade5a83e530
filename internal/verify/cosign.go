package verify

import (
	"cmp"
	"context"
	"crypto"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/tuf"
	sigstore "github.com/sigstore/sigstore-go/pkg/verify"
	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/theupdateframework/go-tuf/v2/metadata/fetcher"

	"github.com/headwaycd/headway/internal/artifact"
)

// Identity is a signer, as regular expressions on a certificate. An empty one matches anything.
type Identity struct{ Issuer, Subject string }

// CosignPolicy accepts the signatures that any of its checks accepts.
type CosignPolicy struct {
	checks  []check
	keyless bool
}

type check struct {
	verifier *sigstore.Verifier
	signer   []sigstore.PolicyOption
}

// Keys returns the policy of trusting any of some PEM public keys. It consults no transparency log.
func Keys(keys [][]byte) (CosignPolicy, error) {
	if len(keys) == 0 {
		return CosignPolicy{}, errors.New("no public key was given")
	}
	var policy CosignPolicy
	for _, pem := range keys {
		key, err := cryptoutils.UnmarshalPEMToPublicKey(pem)
		if err != nil {
			return policy, errors.New("a public key is not valid PEM")
		}
		keyVerifier, err := signature.LoadVerifier(key, crypto.SHA256)
		if err != nil {
			return policy, err
		}
		trusted := root.NewTrustedPublicKeyMaterial(func(string) (root.TimeConstrainedVerifier, error) {
			return root.NewExpiringKey(keyVerifier, time.Time{}, time.Time{}), nil
		})
		verifier, err := sigstore.NewVerifier(trusted, sigstore.WithNoObserverTimestamps())
		if err != nil {
			return policy, err
		}
		policy.checks = append(policy.checks, check{verifier, []sigstore.PolicyOption{sigstore.WithKey()}})
	}
	return policy, nil
}

// Keyless returns the policy of trusting certificates for any of the
// identities, or for anyone if there are none. trustedRoot is a Sigstore
// instance's trusted_root.json; nil means the public instance.
func Keyless(ctx context.Context, trustedRoot []byte, identities []Identity) (CosignPolicy, error) {
	var signer []sigstore.PolicyOption
	if len(identities) == 0 {
		identities = []Identity{{}}
	}
	for _, id := range identities {
		matcher, err := sigstore.NewShortCertificateIdentity("", cmp.Or(id.Issuer, ".*"), "", cmp.Or(id.Subject, ".*"))
		if err != nil {
			return CosignPolicy{}, fmt.Errorf("identity: %w", err)
		}
		signer = append(signer, sigstore.WithCertificateIdentity(matcher))
	}
	trusted, err := loadRoot(ctx, trustedRoot)
	if err != nil {
		return CosignPolicy{}, err
	}
	// Every kind of log that the instance runs must have seen the signature.
	evidence := []sigstore.VerifierOption{sigstore.WithObserverTimestamps(1)}
	if len(trusted.RekorLogs()) > 0 {
		evidence = append(evidence, sigstore.WithTransparencyLog(1))
	}
	if len(trusted.CTLogs()) > 0 {
		evidence = append(evidence, sigstore.WithSignedCertificateTimestamps(1))
	}
	verifier, err := sigstore.NewVerifier(trusted, evidence...)
	return CosignPolicy{checks: []check{{verifier, signer}}, keyless: true}, err
}

var publicRoot artifact.Memo[struct{}, *root.TrustedRoot]

func loadRoot(ctx context.Context, trustedRoot []byte) (*root.TrustedRoot, error) {
	if trustedRoot != nil {
		trusted, err := root.NewTrustedRootFromJSON(trustedRoot)
		if err != nil {
			return nil, errors.New("the trusted root is not a valid trusted_root.json") // The parser's error quotes it.
		}
		return trusted, nil
	}
	return publicRoot.Get(ctx, struct{}{}, time.Now().Add(-24*time.Hour), func(*root.TrustedRoot) (*root.TrustedRoot, error) {
		download := fetcher.NewDefaultFetcher()
		download.SetHTTPClient(&http.Client{Timeout: time.Minute})
		trusted, err := root.FetchTrustedRootWithOptions(tuf.DefaultOptions().WithDisableLocalCache().WithFetcher(download))
		if err != nil {
			return nil, fmt.Errorf("fetching Sigstore's trusted root: %w", err)
		}
		return trusted, nil
	})
}

// Verify succeeds if the subject has a signature that the policy accepts, in
// either of cosign's formats.
func (p CosignPolicy) Verify(ctx context.Context, subject Subject) error {
	var refusal error
	for _, find := range []finder{subject.bundles, subject.tagged} {
		candidates, err := find(ctx)
		refusal = cmp.Or(err, refusal)
		for _, c := range candidates {
			err := p.accepts(ctx, c)
			if err == nil {
				return nil
			}
			refusal = cmp.Or(refusal, err)
		}
	}
	if refusal == nil {
		return fmt.Errorf("%s has no signature", subject)
	}
	return fmt.Errorf("no matching signatures were found for %s: %w", subject, refusal)
}

func (p CosignPolicy) accepts(ctx context.Context, c candidate) error {
	signed, err := c(ctx, p.keyless)
	if err != nil {
		return err
	}
	err = errors.New("the policy trusts nobody")
	for _, check := range p.checks {
		if _, err = check.verifier.Verify(signed.bundle, sigstore.NewPolicy(signed.content, check.signer...)); err == nil {
			break
		}
	}
	return err
}
