// Command prepare builds or installs every program that the tests run.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/headwaycd/headway/test/programs"
)

func main() {
	for _, prepare := range []func(context.Context) (string, error){programs.Etcd, programs.Kubernetes, programs.Helm, programs.Headway} {
		if _, err := prepare(context.Background()); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	}
}
