// Package cli is the headway command line, with a file per verb.
package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

// Main runs the command line and returns the process's exit code.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	return conclude(os.Stderr, newRoot().ExecuteContext(ctx))
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:           "headway",
		Short:         "Keep Helm releases converged, and say why when they are not",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(newController(), newCheck(), newManifests(), newVersion())
	return root
}
