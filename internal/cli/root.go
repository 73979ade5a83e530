// Package cli is the headway command line, with a file per verb.
package cli

import (
	"context"
	"fmt"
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
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, command := range commands {
			command.GroupID = title
		}
		root.AddCommand(commands...)
	}
	group("Look at releases:", newGet(), newWhy(), newWatch(), newHistory(), newDiff())
	group("Steer the controller:", newReconcile(), newSuspend(), newResume())
	group("Deploy with no controller:", newUpgrade(), newRollback(), newUninstall())
	group("Run Headway:", newController(), newCheck(), newManifests())
	root.AddCommand(newVersion())
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w\nSee: %s --help", err, command.CommandPath())
	})
	return root
}
