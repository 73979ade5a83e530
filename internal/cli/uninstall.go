package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headwaycd/headway/internal/cli/inquiry"
	"github.com/headwaycd/headway/internal/cli/job"
	"github.com/headwaycd/headway/internal/cli/screen"
	"github.com/headwaycd/headway/internal/record"
)

var propagations = map[string]metav1.DeletionPropagation{
	"background": metav1.DeletePropagationBackground, "foreground": metav1.DeletePropagationForeground, "orphan": metav1.DeletePropagationOrphan,
}

func newUninstall() *cobra.Command {
	var (
		flags          helmFlags
		cascade        choice
		ignoreNotFound bool
	)
	command := &cobra.Command{
		Use:               "uninstall NAME...",
		Short:             "Uninstall releases once, with no controller",
		Long:              "Uninstall releases, one after the other. It takes helm's flags.",
		Args:              arguments("NAME..."),
		ValidArgsFunction: flags.kube.completeNames(inquiry.HelmKind, cobra.ShellCompDirectiveNoFileComp),
		RunE: func(command *cobra.Command, names []string) error {
			flags.options.Propagation = propagations[cascade.value]
			for _, name := range names {
				if err := runUninstall(command, &flags, name); err != nil && (!ignoreNotFound || !errors.Is(err, job.ErrNotFound)) {
					return err
				}
			}
			return nil
		},
	}
	flags.bind(command)
	cascade.bind(command, "cascade", "", "How what the objects own is deleted: background, foreground or orphan.", "background", "foreground", "orphan")
	command.Flags().BoolVar(&flags.options.KeepHistory, "keep-history", false, "Keep the release's records.")
	command.Flags().BoolVar(&ignoreNotFound, "ignore-not-found", false, "Succeed if a release does not exist.")
	return command
}

func runUninstall(command *cobra.Command, flags *helmFlags, name string) error {
	j, err := flags.open(command, name)
	if err != nil {
		return err
	}
	defer j.Close()
	if err := j.Read(command.Context()); err != nil {
		return err
	}
	var rec *record.Record
	tense := "has been"
	if flags.isDryRun() {
		tense = "would be"
		rec, err = j.Latest(command.Context())
	} else {
		rec, err = j.Uninstall(command.Context(), flags.options)
	}
	if err != nil {
		return jobError("uninstall", j, err)
	}
	fmt.Fprintf(command.OutOrStdout(), "Release %s %s uninstalled.\n", j, tense)
	objects, err := rec.Objects()
	for _, object := range objects {
		if object.Keep {
			fmt.Fprintf(command.OutOrStdout(), "%s stays, as its resource policy asks.\n", screen.Line(object.Kind+" "+object.Name))
		}
	}
	return err
}
