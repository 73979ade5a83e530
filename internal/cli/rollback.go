package cli

import (
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/headwaycd/headway/internal/cli/inquiry"
)

func newRollback() *cobra.Command {
	var flags helmFlags
	command := &cobra.Command{
		Use:               "rollback NAME [REVISION]",
		Short:             "Roll a release back once, with no controller",
		Long:              "Roll a release back to a revision, or else to the one before the latest. It takes helm's flags.",
		Args:              arguments("NAME", "[REVISION]"),
		ValidArgsFunction: flags.kube.completeNames(inquiry.HelmKind, cobra.ShellCompDirectiveNoFileComp),
		RunE:              func(command *cobra.Command, args []string) error { return runRollback(command, &flags, args) },
	}
	flags.bind(command)
	flags.bindApply(command)
	return command
}

func runRollback(command *cobra.Command, flags *helmFlags, args []string) (err error) {
	ctx, revision := command.Context(), 0
	if len(args) > 1 {
		if revision, err = strconv.Atoi(args[1]); err != nil || revision < 0 {
			return fmt.Errorf("%q is not the number of a revision", args[1])
		}
	}
	j, err := flags.open(command, args[0])
	if err != nil {
		return err
	}
	defer j.Close()
	if err := j.Read(ctx); err != nil {
		return err
	}
	if flags.isDryRun() {
		target, err := j.Revision(ctx, revision)
		if err == nil {
			_, err = fmt.Fprintf(command.OutOrStdout(), "Release %s would be rolled back to revision %d.\n", j, target.Version)
		}
		return err
	}
	rec, err := j.Rollback(ctx, revision, flags.options)
	if err != nil {
		return jobError("rollback", j, err)
	}
	_, err = fmt.Fprintf(command.OutOrStdout(), "Release %s has been rolled back, and is at revision %d.\n", j, rec.Version)
	return err
}
