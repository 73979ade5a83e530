// Package cluster reaches a Kubernetes cluster as one identity: requests on encoded objects,
// discovery that is shared between identities, impersonation and remote kubeconfigs.
package cluster

import (
	"fmt"
	"net/http"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"

	"github.com/headwaycd/headway/readiness"
)

// Client acts on one cluster as one identity. It is safe for concurrent use.
type Client struct {
	// Config and HTTP build other clients with the same identity and connections.
	Config *rest.Config
	HTTP   *http.Client
	// Discovery knows the kinds that the cluster serves.
	Discovery *Discovery
	// Observer judges and watches objects.
	Observer *readiness.Observer
	// FieldManager is the name under which the client writes.
	FieldManager string

	rest *rest.RESTClient
}

// New returns a client for config's cluster and identity. It makes no request.
func New(config *rest.Config, fieldManager string) (*Client, error) {
	config = rest.CopyConfig(config)
	if config.QPS == 0 {
		config.QPS = -1 // The API server's priority and fairness does the throttling.
	}
	config.WarningHandler = rest.NoWarnings{}
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	discoveryClient, err := discovery.NewDiscoveryClientForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	return assemble(config, httpClient, &Discovery{client: discoveryClient}, fieldManager)
}

// Impersonate returns a client that acts as a ServiceAccount, on c's connections and discovery.
func (c *Client) Impersonate(namespace, serviceAccount string) (*Client, error) {
	user := fmt.Sprintf("system:serviceaccount:%s:%s", namespace, serviceAccount)
	config := rest.CopyConfig(c.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: user}
	base := c.HTTP.Transport
	if base == nil {
		base = http.DefaultTransport
	}
	httpClient := &http.Client{Transport: transport.NewImpersonatingRoundTripper(transport.ImpersonationConfig{UserName: user}, base)}
	return assemble(config, httpClient, c.Discovery, c.FieldManager)
}

func assemble(config *rest.Config, httpClient *http.Client, served *Discovery, fieldManager string) (*Client, error) {
	restClient, err := rest.UnversionedRESTClientForConfigAndClient(dynamic.ConfigFor(config), httpClient)
	if err != nil {
		return nil, err
	}
	observer, err := readiness.NewObserver(config, httpClient, served.Mapper())
	if err != nil {
		return nil, err
	}
	return &Client{Config: config, HTTP: httpClient, Discovery: served, Observer: observer, FieldManager: fieldManager, rest: restClient}, nil
}
