package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/headwaycd/headway/internal/chart"
)

type credentialsKey struct {
	uid        types.UID
	generation int64
}

// helmSession opens a HelmRepository with its Secrets as they were at since or later.
func (s *sources) helmSession(ctx context.Context, repository *sourcev1.HelmRepository, since time.Time) (*chart.Session, error) {
	key := credentialsKey{repository.UID, repository.Generation}
	access, err := s.credentials.Get(ctx, key, since, func(chart.Access) (chart.Access, error) {
		return s.helmAccess(s.lifetime, repository)
	})
	return s.open(ctx, access, err)
}

func (s *sources) ociSession(ctx context.Context, obj *sourcev1.OCIRepository) (*chart.Session, error) {
	access, err := s.ociAccess(ctx, obj)
	return s.open(ctx, access, err)
}

// open takes the result of reading credentials.
func (s *sources) open(ctx context.Context, access chart.Access, err error) (*chart.Session, error) {
	if err != nil {
		return nil, classify(err, sourcev1.AuthenticationFailedReason)
	}
	session, err := s.charts.Session(ctx, access)
	return session, classify(err, sourcev1.AuthenticationFailedReason)
}

func (s *sources) helmAccess(ctx context.Context, repository *sourcev1.HelmRepository) (chart.Access, error) {
	spec, isOCI := repository.Spec, viewOf(repository).inert
	access := chart.Access{PassCredentials: spec.PassCredentials, PlainHTTP: isOCI && spec.Insecure, Timeout: repository.GetTimeout()}
	login, loginErr := s.secret(ctx, repository.Namespace, spec.SecretRef)
	certificates, err := s.secret(ctx, repository.Namespace, spec.CertSecretRef)
	if err := errors.Join(loginErr, err); err != nil {
		return access, err
	}
	if certificates != nil {
		err = useCertificates(&access, certificates)
	} else if login != nil && !isOCI {
		// Certificates used to live in the same Secret as the login, and may be absent from it.
		_ = useCertificates(&access, login)
	}
	switch {
	case err != nil:
	case login == nil && isOCI:
		err = s.clouds.use(ctx, &access, spec.URL, cloudIdentity{provider: spec.Provider})
	case login == nil:
	case isOCI && isPullSecret(login):
		err = useHostLogin(&access, spec.URL, login)
	default:
		err = useBasicAuth(&access, login)
	}
	return access, err
}

func (s *sources) ociAccess(ctx context.Context, obj *sourcev1.OCIRepository) (chart.Access, error) {
	spec := obj.Spec
	access := chart.Access{HTTPFallback: spec.Insecure || isLoopback(spec.URL), InsecureSkipVerify: spec.Insecure && spec.CertSecretRef == nil}
	if spec.Timeout != nil {
		access.Timeout = spec.Timeout.Duration
	}
	certificates, err := s.secret(ctx, obj.Namespace, spec.CertSecretRef)
	if certificates != nil {
		err = useCertificates(&access, certificates)
	}
	if err != nil {
		return access, err
	}
	proxy, err := s.secret(ctx, obj.Namespace, spec.ProxySecretRef)
	if proxy != nil {
		err = useProxy(&access, proxy)
	}
	if err != nil {
		return access, err
	}
	pullSecrets, err := s.pullSecrets(ctx, obj)
	switch {
	case err != nil:
		return access, err
	case len(pullSecrets) > 0:
		err = usePullSecrets(&access, spec.URL, pullSecrets)
	default:
		err = s.clouds.use(ctx, &access, spec.URL, cloudIdentity{spec.Provider, obj.Namespace, cmp.Or(spec.ServiceAccountName, s.DefaultServiceAccount)})
	}
	return access, err
}

func isLoopback(address string) bool {
	u, err := url.Parse(address)
	return err == nil && (u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback())
}

func (s *sources) pullSecrets(ctx context.Context, obj *sourcev1.OCIRepository) ([]*corev1.Secret, error) {
	var secrets []*corev1.Secret
	own, err := s.secret(ctx, obj.Namespace, obj.Spec.SecretRef)
	if own != nil {
		secrets = append(secrets, own)
	}
	if err != nil || obj.Spec.ServiceAccountName == "" {
		return secrets, err
	}
	var account corev1.ServiceAccount
	if err := s.read(ctx, obj.Namespace, obj.Spec.ServiceAccountName, &account); err != nil {
		return nil, err
	}
	for _, ref := range account.ImagePullSecrets {
		secret, err := s.secret(ctx, obj.Namespace, &meta.LocalObjectReference{Name: ref.Name})
		if apierrors.IsNotFound(err) {
			continue // As the kubelet does.
		}
		if err != nil {
			return nil, err
		}
		secrets = append(secrets, secret)
	}
	return secrets, nil
}

// secret reads the Secret that ref names, if it names one.
func (s *sources) secret(ctx context.Context, namespace string, ref *meta.LocalObjectReference) (*corev1.Secret, error) {
	if ref == nil {
		return nil, nil // No reference is no error.
	}
	var secret corev1.Secret
	if err := s.read(ctx, namespace, ref.Name, &secret); err != nil {
		return nil, err
	}
	return &secret, nil
}

// read goes to the API server, so that no Secret is cached for its own sake.
func (s *sources) read(ctx context.Context, namespace, name string, into client.Object) error {
	s.secretReads <- struct{}{}
	defer func() { <-s.secretReads }()
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := s.live.Get(ctx, types.NamespacedName{Namespace: namespace, Name: name}, into); err != nil {
		return fmt.Errorf("reading credentials: %w", err)
	}
	return nil
}

func useBasicAuth(access *chart.Access, secret *corev1.Secret) error {
	username, hasUsername := secret.Data[corev1.BasicAuthUsernameKey]
	password, hasPassword := secret.Data[corev1.BasicAuthPasswordKey]
	if hasUsername != hasPassword {
		return fmt.Errorf("secret %q must have both 'username' and 'password'", secret.Name)
	}
	access.Username, access.Password = string(username), string(password)
	return nil
}

func useCertificates(access *chart.Access, secret *corev1.Secret) error {
	either := func(key, legacy string) []byte {
		if value, ok := secret.Data[key]; ok {
			return value
		}
		return secret.Data[legacy]
	}
	access.CA, access.Cert, access.Key = either("ca.crt", "caFile"), either(corev1.TLSCertKey, "certFile"), either(corev1.TLSPrivateKeyKey, "keyFile")
	if len(access.CA)+len(access.Cert)+len(access.Key) == 0 {
		return fmt.Errorf("secret %q must have 'ca.crt', or 'tls.crt' and 'tls.key'", secret.Name)
	}
	return nil
}

func useProxy(access *chart.Access, secret *corev1.Secret) error {
	proxy, err := url.Parse(strings.TrimSpace(string(secret.Data["address"])))
	if err != nil || proxy.Host == "" {
		return fmt.Errorf("secret %q must have a URL in 'address'", secret.Name)
	}
	if username := secret.Data[corev1.BasicAuthUsernameKey]; len(username) > 0 {
		proxy.User = url.UserPassword(string(username), string(secret.Data[corev1.BasicAuthPasswordKey]))
	}
	access.Proxy = proxy.String()
	return nil
}
