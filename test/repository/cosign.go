package repository

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"testing"

	"github.com/opencontainers/go-digest"
)

// Key is a cosign key pair.
type Key struct {
	private *ecdsa.PrivateKey
	// Public is the content of cosign.pub.
	Public []byte
}

// NewKey generates a key pair.
func NewKey(tb testing.TB) Key {
	tb.Helper()
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(tb, err)
	der, err := x509.MarshalPKIXPublicKey(private.Public())
	must(tb, err)
	return Key{private, pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})}
}

// Sign returns the signature of a message, in base64.
func (k Key) Sign(tb testing.TB, message []byte) string {
	tb.Helper()
	sum := sha256.Sum256(message)
	signature, err := ecdsa.SignASN1(rand.Reader, k.private, sum[:])
	must(tb, err)
	return base64.StdEncoding.EncodeToString(signature)
}

// Claim returns what cosign 2 signs to vouch for a manifest.
func Claim(manifest digest.Digest) []byte {
	return fmt.Appendf(nil, `{"critical":{"identity":{"docker-reference":"charts"},"image":{"docker-manifest-digest":%q},"type":"cosign container image signature"},"optional":null}`, manifest)
}

// AttachClaim stores a signed claim where cosign 2 looks for the signatures of a manifest.
func (r *Registry) AttachClaim(tb testing.TB, name string, manifest digest.Digest, claim []byte, annotations map[string]string) {
	tb.Helper()
	r.PushArtifact(tb, name, "sha256-"+manifest.Encoded()+".sig", nil, Layer{"application/vnd.dev.cosign.simplesigning.v1+json", claim, annotations})
}

// Sign signs what a tag points at, in the format of cosign 2.
func (r *Registry) Sign(tb testing.TB, name, tag string, key Key) {
	tb.Helper()
	manifest := r.Manifest(tb, name, tag).Digest
	claim := Claim(manifest)
	r.AttachClaim(tb, name, manifest, claim, map[string]string{"dev.cosignproject.cosign/signature": key.Sign(tb, claim)})
}
