package process

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"

	"github.com/gofrs/flock"
)

// The range lies below the ports that Linux and macOS give to outgoing
// connections, so a reserved port stays free while its server restarts.
const firstPort, lastPort = 21000, 29999

// reserved keeps the locks reachable: a collected lock closes its file.
var reserved struct {
	sync.Mutex
	locks []*flock.Flock
}

// ReserveAddresses returns n free loopback addresses, as host:port, which no
// other caller in any process is given until this process ends.
func ReserveAddresses(ctx context.Context, n int) ([]string, error) {
	dir := filepath.Join(os.TempDir(), fmt.Sprintf("headway-ports-%d", os.Getuid()))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	reserved.Lock()
	defer reserved.Unlock()

	var addresses []string
	for port := firstPort; port <= lastPort && len(addresses) < n; port++ {
		lock := flock.New(filepath.Join(dir, fmt.Sprint(port)))
		locked, err := lock.TryLock()
		if err != nil {
			return nil, err
		}
		if !locked {
			continue
		}
		reserved.locks = append(reserved.locks, lock)
		if address := fmt.Sprintf("127.0.0.1:%d", port); isFree(ctx, address) {
			addresses = append(addresses, address)
		}
	}
	if len(addresses) < n {
		return nil, errors.New("no free loopback port")
	}
	return addresses, nil
}

func isFree(ctx context.Context, address string) bool {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	return err == nil && listener.Close() == nil
}
