package verify_test

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/notaryproject/notation-core-go/signature/jws"
	"github.com/notaryproject/notation-core-go/testhelper"
	"github.com/notaryproject/notation-go"
	notationregistry "github.com/notaryproject/notation-go/registry"
	"github.com/notaryproject/notation-go/signer"
	"github.com/opencontainers/go-digest"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/testing/ca"
	"github.com/sigstore/sigstore-go/pkg/tlog"

	"github.com/headwaycd/headway/internal/verify"
	"github.com/headwaycd/headway/test/repository"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newSubject(t *testing.T) (*repository.Registry, verify.Subject) {
	t.Helper()
	registry := repository.NewRegistry(t)
	manifest := registry.PushArtifact(t, "app", "v1", nil, repository.Layer{MediaType: "text/plain", Data: []byte("content")})
	return registry, verify.Subject{Repository: registry.Client(t, "app"), Manifest: manifest}
}

// want checks for success if refusal is empty, and else for an error that contains it.
func want(t *testing.T, err error, refusal string) {
	t.Helper()
	if (err == nil) != (refusal == "") || (err != nil && !strings.Contains(err.Error(), refusal)) {
		t.Errorf("got %v, want refusal %q", err, refusal)
	}
}

var b64 = base64.StdEncoding.EncodeToString

// attachBundle signs a statement about a digest, and attaches it to the subject as cosign 3 does.
func attachBundle(t *testing.T, registry *repository.Registry, subject verify.Subject, about digest.Digest, key repository.Key) {
	const bundleType, payloadType = "application/vnd.dev.sigstore.bundle.v0.3+json", "application/vnd.in-toto+json"
	statement := fmt.Appendf(nil, `{"_type":"https://in-toto.io/Statement/v1","subject":[{"digest":{"sha256":%q}}],"predicateType":"https://sigstore.dev/cosign/sign/v1","predicate":{}}`, about.Encoded())
	signature := key.Sign(t, fmt.Appendf(nil, "DSSEv1 %d %s %d %s", len(payloadType), payloadType, len(statement), statement))
	registry.PushArtifact(t, "app", "", &subject.Manifest, repository.Layer{MediaType: bundleType, Data: fmt.Appendf(nil,
		`{"mediaType":%q,"verificationMaterial":{"publicKey":{"hint":"k"}},"dsseEnvelope":{"payload":%q,"payloadType":%q,"signatures":[{"sig":%q}]}}`,
		bundleType, b64(statement), payloadType, signature)})
}

func TestAKeyAcceptsOnlyItsOwnSignatureOfThatArtifact(t *testing.T) {
	t.Parallel()
	trusted, other := repository.NewKey(t), repository.NewKey(t)
	policy := must(verify.Keys([][]byte{repository.NewKey(t).Public, trusted.Public}))
	for format, attach := range map[string]func(*testing.T, *repository.Registry, verify.Subject, digest.Digest, repository.Key){
		"cosign 3": attachBundle,
		"cosign 2": func(t *testing.T, registry *repository.Registry, subject verify.Subject, about digest.Digest, key repository.Key) {
			claim := repository.Claim(about)
			registry.AttachClaim(t, "app", subject.Manifest.Digest, claim, map[string]string{"dev.cosignproject.cosign/signature": key.Sign(t, claim)})
		},
	} {
		t.Run(format, func(t *testing.T) {
			registry, subject := newSubject(t)
			want(t, policy.Verify(t.Context(), subject), "has no signature")
			attach(t, registry, subject, subject.Manifest.Digest, other)
			want(t, policy.Verify(t.Context(), subject), "no matching signatures")
			attach(t, registry, subject, digest.FromString("another artifact"), trusted)
			want(t, policy.Verify(t.Context(), subject), "no matching signatures")
			attach(t, registry, subject, subject.Manifest.Digest, trusted)
			want(t, policy.Verify(t.Context(), subject), "")
		})
	}
}

func TestAPolicyWithoutAUsableKeyIsRefused(t *testing.T) {
	_, err := verify.Keys(nil)
	want(t, err, "no public key")
	_, err = verify.Keys([][]byte{[]byte("junk")})
	want(t, err, "not valid PEM")
}

// trustedRoot returns the trusted_root.json of a Sigstore instance, with or without its certificate log.
func trustedRoot(instance *ca.VirtualSigstore, certificateLog bool) []byte {
	logs := instance.RekorLogs()
	for id, log := range logs {
		log.ID = must(hex.DecodeString(id))
	}
	var certificateLogs map[string]*root.TransparencyLog
	if certificateLog {
		certificateLogs = logs
	}
	return must(must(root.NewTrustedRoot(root.TrustedRootMediaType01, instance.FulcioCertificateAuthorities(), certificateLogs, nil, logs)).MarshalJSON())
}

func TestKeylessNeedsTheIdentityTheAuthorityAndTheLogs(t *testing.T) {
	t.Parallel()
	registry, subject := newSubject(t)
	instance, claim := must(ca.NewVirtualSigstore()), repository.Claim(subject.Manifest.Digest)
	entity := must(instance.SignAtTime("ci@example.test", "https://issuer.test", claim, time.Now().Add(time.Minute)))
	entry := must(entity.TlogEntries())[0]
	promised := tlog.RekorPayload{Body: entry.Body(), IntegratedTime: entry.IntegratedTime().Unix(), LogIndex: entry.LogIndex(), LogID: must(instance.RekorLogID())}
	annotations := map[string]string{
		"dev.cosignproject.cosign/signature": b64(must(entity.SignatureContent()).Signature()),
		"dev.sigstore.cosign/certificate":    string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(entity.VerificationContent()).Certificate().Raw})),
	}
	check := func(trusted []byte, identities ...verify.Identity) error {
		return must(verify.Keyless(t.Context(), trusted, identities)).Verify(t.Context(), subject)
	}
	ours, ci := trustedRoot(instance, false), verify.Identity{Issuer: `^https://issuer\.test$`, Subject: `^ci@`}

	registry.AttachClaim(t, "app", subject.Manifest.Digest, claim, annotations)
	want(t, check(ours, ci), "log inclusion")
	annotations["dev.sigstore.cosign/bundle"] = string(must(json.Marshal(map[string]any{
		"SignedEntryTimestamp": must(instance.RekorSignPayload(promised)), "Payload": promised,
	})))
	registry.AttachClaim(t, "app", subject.Manifest.Digest, claim, annotations)
	want(t, check(ours, verify.Identity{Subject: "^dev@"}, ci), "")
	want(t, check(ours), "")
	want(t, check(ours, verify.Identity{Issuer: ci.Issuer, Subject: "^dev@"}), "certificate identity")
	want(t, check(ours, verify.Identity{Issuer: "other", Subject: ci.Subject}), "certificate identity")
	want(t, check(trustedRoot(instance, true), ci), "signed certificate timestamp")
	want(t, check(trustedRoot(must(ca.NewVirtualSigstore()), false), ci), "no matching signatures")
}

func TestNotationFollowsItsTrustPolicy(t *testing.T) {
	t.Parallel()
	_, subject := newSubject(t)
	leaf, authority, stranger := testhelper.GetRSALeafCertificate(), testhelper.GetRSARootCertificate().Cert, testhelper.GetECRootCertificate().Cert
	check := func(level string, trusted *x509.Certificate, wantVerified bool, refusal string) {
		t.Helper()
		policy := fmt.Appendf(nil, `{"version":"1.0","trustPolicies":[{"name":"p","registryScopes":[%q],"signatureVerification":{"level":%q},"trustStores":["ca:s"],"trustedIdentities":["*"]}]}`,
			subject.Repository.Reference, level)
		verified, err := verify.Notation(t.Context(), subject, policy, [][]byte{pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: trusted.Raw})})
		if want(t, err, refusal); verified != wantVerified {
			t.Errorf("%s: verified = %v", level, verified)
		}
	}
	check("strict", authority, false, "no signature")
	check("skip", authority, false, "")
	must(notation.Sign(t.Context(), must(signer.NewGenericSigner(leaf.PrivateKey, []*x509.Certificate{leaf.Cert, authority})), notationregistry.NewRepository(subject.Repository),
		notation.SignOptions{ArtifactReference: subject.String(), SignerSignOptions: notation.SignerSignOptions{SignatureMediaType: jws.MediaTypeEnvelope}}))
	check("strict", authority, true, "")
	check("strict", stranger, false, "verification failed")
	check("audit", stranger, false, "")
}
