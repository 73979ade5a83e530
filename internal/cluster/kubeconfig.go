package cluster

import (
	"errors"
	"fmt"
	"net"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/headwaycd/headway/internal/yamllimit"
)

const remoteDialTimeout = 10 * time.Second

// KubeconfigPolicy relaxes what a kubeconfig from a tenant's Secret may ask for.
type KubeconfigPolicy struct {
	AllowExec        bool
	AllowInsecureTLS bool
}

// ParseKubeconfig turns an untrusted kubeconfig into a client configuration. Whatever would make
// this process read its own files or run a program is refused before client-go gets to act on it.
// Errors never quote the kubeconfig, which is a Secret's content.
func ParseKubeconfig(data []byte, policy KubeconfigPolicy) (*rest.Config, error) {
	invalid := errors.New("it is not a valid kubeconfig")
	if err := new(yamllimit.Budget).Check(data); errors.Is(err, yamllimit.ErrExceeded) {
		return nil, err
	} else if err != nil {
		return nil, invalid
	}
	file, err := clientcmd.Load(data)
	if err != nil {
		return nil, invalid
	}
	if err := clientcmdapi.MinifyConfig(file); err != nil {
		return nil, errors.New("its current-context does not lead to a cluster and a user")
	}
	if field := refusedField(file, policy); field != "" {
		return nil, fmt.Errorf("it sets %s, which is not allowed: a kubeconfig must hold its credentials inline", field)
	}
	config, err := clientcmd.NewDefaultClientConfig(*file, nil).ClientConfig()
	if err != nil {
		return nil, errors.New("its cluster or user is incomplete or contradicts itself")
	}
	config.Impersonate = rest.ImpersonationConfig{}
	config.Dial = (&net.Dialer{Timeout: remoteDialTimeout}).DialContext
	return config, nil
}

func refusedField(file *clientcmdapi.Config, policy KubeconfigPolicy) string {
	for _, cluster := range file.Clusters {
		switch {
		case cluster.CertificateAuthority != "":
			return "the file path certificate-authority"
		case cluster.InsecureSkipTLSVerify && !policy.AllowInsecureTLS:
			return "insecure-skip-tls-verify"
		}
	}
	for _, user := range file.AuthInfos {
		switch {
		case user.ClientCertificate != "":
			return "the file path client-certificate"
		case user.ClientKey != "":
			return "the file path client-key"
		case user.TokenFile != "":
			return "the file path tokenFile"
		case user.AuthProvider != nil:
			return "auth-provider"
		case user.Exec != nil && !policy.AllowExec:
			return "an exec plugin"
		}
	}
	return ""
}
