package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/headwaycd/headway/internal/cli/inquiry"
)

// fieldManager is the name under which the command line edits HelmReleases and Applications.
const fieldManager = "headway"

const nameHelp = "NAME is a HelmRelease, an Application or a plain Helm release. Where it could be several, write hr/NAME, KIND/NAME or helm/NAME."

// arguments checks for the named arguments. One in brackets is optional, and one that ends in dots may repeat.
func arguments(names ...string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names) && !strings.HasPrefix(names[len(args)], "["):
			return fmt.Errorf("%s is missing\nUsage: %s", strings.TrimSuffix(names[len(args)], "..."), command.UseLine())
		case len(args) > len(names) && !strings.HasSuffix(names[len(names)-1], "..."):
			return fmt.Errorf("%q is one argument too many\nUsage: %s", args[len(names)], command.UseLine())
		}
		return nil
	}
}

// inquire returns the cluster to ask, and the namespace.
func (k *kubeFlags) inquire() (inquiry.Cluster, string, error) {
	connected, namespace, err := k.connect(fieldManager)
	if err != nil {
		return inquiry.Cluster{}, "", err
	}
	typed, err := typedClient(connected)
	return inquiry.Cluster{Client: connected, Typed: typed}, namespace, err
}

// subjectVerb completes a command that takes one NAME, and runs it on what that stands for.
func subjectVerb(command *cobra.Command, run func(*cobra.Command, inquiry.Cluster, *inquiry.Subject) error) *cobra.Command {
	var kube kubeFlags
	kube.bind(command)
	command.Long += "\n\n" + nameHelp
	command.Args, command.ValidArgsFunction = arguments("NAME"), kube.completeNames("", cobra.ShellCompDirectiveNoFileComp)
	command.RunE = func(command *cobra.Command, args []string) error {
		cluster, namespace, err := kube.inquire()
		if err != nil {
			return err
		}
		subject, err := cluster.Find(command.Context(), namespace, args[0])
		if err != nil {
			return err
		}
		return run(command, cluster, subject)
	}
	return command
}

// completeNames completes a first argument with the names of one kind, or of all. after applies to later arguments.
func (k *kubeFlags) completeNames(kind string, after cobra.ShellCompDirective) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, after
		}
		cluster, namespace, err := k.inquire()
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		scope := inquiry.Scope{Namespace: namespace}
		listing, _ := cluster.ListHelm(command.Context(), scope)
		if kinds, err := cluster.Kinds(command.Context()); err == nil && kind != inquiry.HelmKind {
			objects, _ := cluster.List(command.Context(), kinds, scope)
			listing.Summaries = append(listing.Summaries, objects.Summaries...)
		}
		names := make([]string, len(listing.Summaries))
		for i, summary := range listing.Summaries {
			names[i] = summary.Name
		}
		slices.Sort(names)
		return slices.Compact(names), cobra.ShellCompDirectiveNoFileComp
	}
}

// exitCodeOf returns the exit code that stands for a verdict.
func exitCodeOf(verdict inquiry.Verdict) int {
	switch verdict {
	case inquiry.Ready:
		return exitOK
	case inquiry.Terminal:
		return exitTerminal
	default:
		return exitNo
	}
}
