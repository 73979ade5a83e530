package verify

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"

	"github.com/notaryproject/notation-go"
	"github.com/notaryproject/notation-go/registry"
	"github.com/notaryproject/notation-go/verifier"
	"github.com/notaryproject/notation-go/verifier/trustpolicy"
	"github.com/notaryproject/notation-go/verifier/truststore"
)

// Notation checks the subject against a trust policy, all of whose trust stores
// hold the given certificates (PEM or DER). verified is false without an error
// if the policy itself lets an unverified artifact pass, by level skip or audit.
func Notation(ctx context.Context, subject Subject, trustPolicy []byte, certificates [][]byte) (verified bool, err error) {
	var policy trustpolicy.Document
	if json.Unmarshal(trustPolicy, &policy) != nil {
		return false, errors.New("the trust policy is not valid JSON of that kind") // The parser's error quotes it.
	}
	for i := range policy.TrustPolicies {
		// The library refuses a statement that skips verification and still names whom it trusts. Flux does not.
		if statement := &policy.TrustPolicies[i]; statement.SignatureVerification.VerificationLevel == trustpolicy.LevelSkip.Name {
			statement.TrustStores, statement.TrustedIdentities = nil, nil
		}
	}
	store, err := parseCertificates(certificates)
	if err != nil {
		return false, err
	}
	checker, err := verifier.New(&policy, store, nil)
	if err != nil {
		return false, fmt.Errorf("trust policy: %w", err)
	}
	_, outcomes, err := notation.Verify(ctx, checker, registry.NewRepository(subject.Repository),
		notation.VerifyOptions{ArtifactReference: subject.String(), MaxSignatureAttempts: maxSignatures})
	if err != nil {
		return false, err
	}
	if len(outcomes) == 0 {
		return false, fmt.Errorf("%s has no signature", subject)
	}
	for _, result := range outcomes[0].VerificationResults {
		if result.Type == trustpolicy.TypeAuthenticity {
			return result.Error == nil, nil
		}
	}
	return false, nil
}

type trustStore []*x509.Certificate

func (s trustStore) GetCertificates(context.Context, truststore.Type, string) ([]*x509.Certificate, error) {
	return s, nil
}

func parseCertificates(files [][]byte) (store trustStore, err error) {
	for _, file := range files {
		var der []byte
		for block, rest := pem.Decode(file); block != nil; block, rest = pem.Decode(rest) {
			der = append(der, block.Bytes...)
		}
		if der == nil {
			der = file
		}
		parsed, err := x509.ParseCertificates(der)
		if err != nil {
			return nil, fmt.Errorf("trusted certificate: %w", err)
		}
		store = append(store, parsed...)
	}
	return store, nil
}
