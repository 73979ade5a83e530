package chart

import (
	"net/http"
	"sync/atomic"

	"oras.land/oras-go/v2/registry/remote/auth"
)

// registryClient keeps a registry's tokens, and logs in again when one is refused. The library
// does that only after a 401, and Amazon's registries answer an expired token with 403 or 400.
type registryClient struct {
	current atomic.Pointer[auth.Client]
}

func newRegistryClient(client *http.Client, credential auth.CredentialFunc) *registryClient {
	c := &registryClient{}
	c.current.Store(&auth.Client{Client: client, Cache: auth.NewCache(), Credential: credential, Header: http.Header{"User-Agent": {userAgent}}})
	return c
}

// Do implements remote.Client, for requests without a body.
func (c *registryClient) Do(req *http.Request) (*http.Response, error) {
	used := c.current.Load()
	resp, err := used.Do(req)
	if err != nil || resp.StatusCode != http.StatusForbidden && resp.StatusCode != http.StatusBadRequest || resp.Request.Header.Get("Authorization") == "" {
		return resp, err
	}
	resp.Body.Close()
	fresh := *used
	fresh.Cache = auth.NewCache()
	c.current.CompareAndSwap(used, &fresh)
	return c.current.Load().Do(req)
}
