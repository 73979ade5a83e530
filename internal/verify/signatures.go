package verify

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	protobundle "github.com/sigstore/protobuf-specs/gen/pb-go/bundle/v1"
	protocommon "github.com/sigstore/protobuf-specs/gen/pb-go/common/v1"
	protorekor "github.com/sigstore/protobuf-specs/gen/pb-go/rekor/v1"
	"github.com/sigstore/sigstore-go/pkg/bundle"
	sigstore "github.com/sigstore/sigstore-go/pkg/verify"
	"oras.land/oras-go/v2/errdef"

	"github.com/headwaycd/headway/internal/chart"
)

const (
	bundleTypePrefix = "application/vnd.dev.sigstore.bundle"

	signatureAnnotation   = "dev.cosignproject.cosign/signature"
	certificateAnnotation = "dev.sigstore.cosign/certificate"
	logAnnotation         = "dev.sigstore.cosign/bundle"
	timestampAnnotation   = "dev.sigstore.cosign/rfc3161timestamp"
)

type (
	finder func(context.Context) ([]candidate, error)
	// candidate fetches one signature.
	candidate func(ctx context.Context, keyless bool) (signed, error)
)

// signed is a signature, and what it must be a signature of.
type signed struct {
	bundle  *bundle.Bundle
	content sigstore.ArtifactPolicyOption
}

// bundles finds the signatures of cosign 3, which refer to their subject.
func (s Subject) bundles(ctx context.Context) (found []candidate, err error) {
	seen := 0
	err = s.Repository.Referrers(ctx, s.Manifest, "", func(referrers []ocispec.Descriptor) error {
		if seen += max(len(referrers), 1); seen > maxSignatures {
			return fmt.Errorf("more than %d artifacts are attached to it", maxSignatures)
		}
		for _, r := range referrers {
			// Some clients list a referrer under the type of its empty configuration.
			if strings.HasPrefix(r.ArtifactType, bundleTypePrefix) || r.ArtifactType == ocispec.MediaTypeEmptyJSON || r.ArtifactType == "" {
				found = append(found, func(ctx context.Context, _ bool) (signed, error) { return s.readBundle(ctx, r) })
			}
		}
		return nil
	})
	return found, chart.Explain(err)
}

func (s Subject) readBundle(ctx context.Context, manifest ocispec.Descriptor) (signed, error) {
	layers, err := s.layers(ctx, manifest)
	if err != nil {
		return signed{}, err
	}
	if len(layers) != 1 || !strings.HasPrefix(layers[0].MediaType, bundleTypePrefix) {
		return signed{}, errors.New("an attached artifact is not a Sigstore bundle")
	}
	data, err := s.read(ctx, layers[0])
	if err != nil {
		return signed{}, err
	}
	sum, err := hex.DecodeString(s.Manifest.Digest.Encoded())
	if err != nil {
		return signed{}, err
	}
	result := signed{&bundle.Bundle{}, sigstore.WithArtifactDigest(s.Manifest.Digest.Algorithm().String(), sum)}
	return result, result.bundle.UnmarshalJSON(data)
}

// tagged finds the signatures of cosign 1 and 2, which lie under a tag named for their subject.
func (s Subject) tagged(ctx context.Context) (found []candidate, err error) {
	manifest, err := chart.Describe(ctx, s.Repository, strings.Replace(s.Manifest.Digest.String(), ":", "-", 1)+".sig")
	if errors.Is(err, errdef.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, chart.Explain(err)
	}
	layers, err := s.layers(ctx, manifest)
	for _, layer := range layers[max(0, len(layers)-maxSignatures):] {
		found = append(found, func(ctx context.Context, keyless bool) (signed, error) { return s.readTagged(ctx, layer, keyless) })
	}
	return found, err
}

// readTagged turns a signature of the older format into a bundle. What is
// signed there is a claim, which must name the subject.
func (s Subject) readTagged(ctx context.Context, layer ocispec.Descriptor, keyless bool) (signed, error) {
	payload, err := s.read(ctx, layer)
	if err != nil {
		return signed{}, err
	}
	var claim struct {
		Critical struct {
			Image struct {
				Digest string `json:"docker-manifest-digest"`
			} `json:"image"`
		} `json:"critical"`
	}
	if json.Unmarshal(payload, &claim) != nil || claim.Critical.Image.Digest != s.Manifest.Digest.String() {
		return signed{}, errors.New("the signature is for another artifact")
	}
	signature, err := base64.StdEncoding.DecodeString(layer.Annotations[signatureAnnotation])
	if err != nil {
		return signed{}, fmt.Errorf("the signature is damaged: %w", err)
	}
	material := &protobundle.VerificationMaterial{Content: &protobundle.VerificationMaterial_PublicKey{PublicKey: &protocommon.PublicKeyIdentifier{}}}
	if keyless {
		if material, err = keylessMaterial(layer.Annotations); err != nil {
			return signed{}, err
		}
	}
	sum := sha256.Sum256(payload)
	converted, err := bundle.NewBundle(&protobundle.Bundle{
		MediaType:            bundleTypePrefix + "+json;version=0.1",
		VerificationMaterial: material,
		Content: &protobundle.Bundle_MessageSignature{MessageSignature: &protocommon.MessageSignature{
			MessageDigest: &protocommon.HashOutput{Algorithm: protocommon.HashAlgorithm_SHA2_256, Digest: sum[:]},
			Signature:     signature,
		}},
	})
	// Each key that is tried needs a reader of its own.
	return signed{converted, func(p *sigstore.PolicyConfig) error { return sigstore.WithArtifact(bytes.NewReader(payload))(p) }}, err
}

func keylessMaterial(annotations map[string]string) (*protobundle.VerificationMaterial, error) {
	certificate, _ := pem.Decode([]byte(annotations[certificateAnnotation]))
	if certificate == nil {
		return nil, errors.New("the signature has no certificate")
	}
	material := &protobundle.VerificationMaterial{Content: &protobundle.VerificationMaterial_X509CertificateChain{
		X509CertificateChain: &protocommon.X509CertificateChain{Certificates: []*protocommon.X509Certificate{{RawBytes: certificate.Bytes}}},
	}}
	var stamp struct{ SignedRFC3161Timestamp []byte }
	if json.Unmarshal([]byte(annotations[timestampAnnotation]), &stamp) == nil {
		material.TimestampVerificationData = &protobundle.TimestampVerificationData{
			Rfc3161Timestamps: []*protocommon.RFC3161SignedTimestamp{{SignedTimestamp: stamp.SignedRFC3161Timestamp}},
		}
	}
	if annotations[logAnnotation] == "" {
		return material, nil
	}
	entry, err := logEntry(annotations[logAnnotation])
	if err != nil {
		return nil, fmt.Errorf("the signature's log entry is damaged: %w", err)
	}
	material.TlogEntries = append(material.TlogEntries, entry)
	return material, nil
}

func logEntry(annotation string) (*protorekor.TransparencyLogEntry, error) {
	var promise struct {
		SignedEntryTimestamp []byte
		Payload              struct {
			Body                     []byte
			IntegratedTime, LogIndex int64
			LogID                    string
		}
	}
	if err := json.Unmarshal([]byte(annotation), &promise); err != nil {
		return nil, err
	}
	var body struct{ Kind, APIVersion string }
	logID, err := hex.DecodeString(promise.Payload.LogID)
	err = errors.Join(err, json.Unmarshal(promise.Payload.Body, &body))
	return &protorekor.TransparencyLogEntry{
		LogIndex: promise.Payload.LogIndex, LogId: &protocommon.LogId{KeyId: logID}, IntegratedTime: promise.Payload.IntegratedTime,
		KindVersion:       &protorekor.KindVersion{Kind: body.Kind, Version: body.APIVersion},
		InclusionPromise:  &protorekor.InclusionPromise{SignedEntryTimestamp: promise.SignedEntryTimestamp},
		CanonicalizedBody: promise.Payload.Body,
	}, err
}
