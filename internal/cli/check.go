package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/headwaycd/headway/internal/cli/screen"
	"github.com/headwaycd/headway/internal/controller/application"
	"github.com/headwaycd/headway/internal/controller/release"
)

const concurrentForecasts = 8

type checkCommand struct {
	kube   kubeFlags
	output outputFlag
	// controller holds those of the controller's flags that bear on what it would do.
	controller controllerFlags
}

// checkReport is the output of headway check.
type checkReport struct {
	Releases []releaseForecast `json:"releases"`
	// Conflicts name each source-controller that would fight over the Helm sources.
	Conflicts []string `json:"conflicts"`
}

type releaseForecast struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	release.Forecast
}

func newCheck() *cobra.Command {
	var check checkCommand
	command := &cobra.Command{
		Use:   "check",
		Short: "List what a takeover from Flux would do to each release",
		Long: "List what the controller would do to each HelmRelease if it took over now, and why. Nothing is changed.\n" +
			"Give it the flags that the controller will have. The exit code is 0 only if the takeover would change no release.",
		Example: "  headway check --sources=external\n  headway check -n shop --default-service-account=deployer -o json",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			check.kube.allNamespaces = !command.Flags().Changed(clientcmd.FlagNamespace)
			report, err := check.run(command.Context())
			if err != nil {
				return err
			}
			return check.print(command.OutOrStdout(), report)
		},
	}
	check.kube.bind(command)
	command.Flags().Lookup(clientcmd.FlagNamespace).Usage = "Namespace to check (default: all)."
	check.output.bind(command)
	check.controller.bindDeciding(command.Flags())
	return command
}

func (c *checkCommand) run(ctx context.Context) (*checkReport, error) {
	if err := c.controller.completeDeciding(); err != nil {
		return nil, err
	}
	connected, namespace, err := c.kube.connect(release.FieldManager)
	if err != nil {
		return nil, err
	}
	reader, err := typedClient(connected)
	if err != nil {
		return nil, err
	}
	options, shard := c.controller.releases, labels.Everything()
	if options.Scope.Shard != nil {
		shard = options.Scope.Shard
	}
	var list helmv2.HelmReleaseList
	if err := reader.List(ctx, &list, client.InNamespace(namespace), client.MatchingLabelsSelector{Selector: shard}); err != nil {
		return nil, fmt.Errorf("listing HelmReleases: %w", err)
	}
	report := &checkReport{Releases: make([]releaseForecast, len(list.Items)), Conflicts: []string{}}
	options.Offered = func(hr *helmv2.HelmRelease) bool { return application.Offered(ctx, reader, hr) }
	previewer := release.NewPreviewer(ctx, connected, reader, options.Policy)
	var group errgroup.Group
	group.SetLimit(concurrentForecasts)
	for i := range list.Items {
		group.Go(func() error {
			hr := &list.Items[i]
			report.Releases[i] = releaseForecast{hr.Namespace, hr.Name, previewer.Forecast(ctx, hr)}
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil || options.ExternalSources {
		return report, err
	}
	conflicts, err := sourceConflicts(ctx, connected, namespace, shard)
	report.Conflicts = append(report.Conflicts, conflicts...)
	return report, err
}

func (c *checkCommand) print(out io.Writer, report *checkReport) (err error) {
	changing := len(slices.DeleteFunc(slices.Clone(report.Releases), func(r releaseForecast) bool { return !r.Changes }))
	if c.output.structured() {
		err = c.output.encode(out, report)
	} else {
		err = printCheck(out, report, changing)
	}
	if err == nil && changing+len(report.Conflicts) > 0 {
		return exit(exitNo)
	}
	return err
}

func printCheck(out io.Writer, report *checkReport, changing int) error {
	rows := [][]screen.Cell{screen.Header("NAMESPACE", "NAME", "ACTION", "WHY")}
	for _, r := range report.Releases {
		action := screen.Cell{Text: r.Action, Style: screen.Green}
		if r.Changes {
			action.Style = screen.Yellow
		}
		rows = append(rows, []screen.Cell{{Text: r.Namespace}, {Text: r.Name}, action, {Text: r.Reason}})
	}
	table := screen.Table{Screen: screen.New(out), Wrap: true}
	if err := table.Print(rows...); err != nil {
		return err
	}
	var summary strings.Builder
	fmt.Fprintf(&summary, "\nA takeover would act on %d of %d releases.\n", changing, len(report.Releases))
	for _, conflict := range report.Conflicts {
		fmt.Fprintf(&summary, "%s %s. Stop it, fence it off with --watch-label-selector, or use --sources=external.\n",
			table.Screen.Paint(screen.Red, "Conflict:"), screen.Line(conflict))
	}
	_, err := io.WriteString(out, summary.String())
	return err
}
