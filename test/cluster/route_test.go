package cluster

import "testing"

// This checks the decision alone, and opens no connection.
func TestTheGatewayRoutesToLoopbackOnly(t *testing.T) {
	t.Parallel()
	for target, want := range map[string]string{
		"127.0.0.1:8443":        "127.0.0.1:8443",
		"localhost:8443":        "127.0.0.1:8443",
		"198.18.0.2:443":        "",
		"hook.example:443":      "",
		"127.0.0.1.example:443": "",
		"127.0.0.1":             "",
	} {
		if got, ok := new(Cluster).route(target); got != want || ok != (want != "") {
			t.Errorf("%s leads to %q, want %q", target, got, want)
		}
	}
}
