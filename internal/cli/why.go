package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/headwaycd/headway/internal/cli/explain"
	"github.com/headwaycd/headway/internal/cli/inquiry"
	"github.com/headwaycd/headway/internal/cli/screen"
)

func newWhy() *cobra.Command {
	var output outputFlag
	command := &cobra.Command{
		Use:   "why NAME",
		Short: "Say why a release is not ready, and what to do",
		Long: "Follow a release through its dependencies, its source and its objects down to the root cause.\n" +
			"It needs no Headway in the cluster. The exit code is 0 only if all is ready.",
	}
	output.bind(command)
	return subjectVerb(command, func(command *cobra.Command, cluster inquiry.Cluster, subject *inquiry.Subject) error {
		tree := explain.Explain(command.Context(), cluster, subject)
		err := command.Context().Err()
		if err == nil && output.structured() {
			err = output.encode(command.OutOrStdout(), tree)
		} else if err == nil {
			err = explain.Print(screen.New(command.OutOrStdout()), tree, time.Now())
		}
		switch {
		case err != nil:
			return err
		case tree.Healthy() && tree.Unchecked():
			return exit(exitTrouble)
		case tree.Healthy():
			return nil
		}
		return exit(max(exitCodeOf(tree.Verdict), exitNo))
	})
}
