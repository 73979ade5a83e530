package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/headwaycd/headway/internal/cli/inquiry"
	"github.com/headwaycd/headway/internal/cli/progress"
	"github.com/headwaycd/headway/internal/cli/screen"
)

type getFlags struct {
	kube                  kubeFlags
	output                outputFlag
	selector              string
	watch, helm, noHeader bool
}

func newGet() *cobra.Command {
	var flags getFlags
	command := &cobra.Command{
		Use:   "get [NAME...]",
		Short: "List releases and Applications, with verdict, cause and next retry",
		Long: "List HelmReleases and Applications, with verdict, cause, attempts and next retry.\n" +
			"In a cluster that has neither kind, and with --helm, it lists what is in Helm's storage.",
		ValidArgsFunction: flags.kube.completeNames("", cobra.ShellCompDirectiveNoFileComp),
		RunE:              flags.run,
	}
	flags.kube.bind(command)
	flags.kube.bindAllNamespaces(command)
	flags.output.bind(command, formatWide)
	command.Flags().StringVarP(&flags.selector, "selector", "l", "", "List only what has these labels.")
	command.Flags().BoolVarP(&flags.watch, "watch", "w", false, "After the list, print each change.")
	command.Flags().BoolVar(&flags.helm, "helm", false, "List the releases in Helm's storage instead.")
	command.Flags().BoolVar(&flags.noHeader, "no-headers", false, "Leave out the titles of the columns.")
	return command
}

func (f *getFlags) run(command *cobra.Command, names []string) error {
	if _, err := labels.Parse(f.selector); err != nil {
		return fmt.Errorf("--selector: %w", err)
	}
	cluster, namespace, err := f.kube.inquire()
	if err != nil {
		return err
	}
	scope := inquiry.Scope{Namespace: namespace, Selector: f.selector}
	listing, err := f.list(command.Context(), cluster, scope)
	if err != nil {
		return err
	}
	summaries := slices.DeleteFunc(listing.Summaries, func(summary inquiry.Summary) bool { return !isNamed(summary, names) })
	for _, name := range names {
		if !f.watch && !slices.ContainsFunc(summaries, func(summary inquiry.Summary) bool { return isNamed(summary, []string{name}) }) {
			return errors.Join(fmt.Errorf("%q was not found", name), errors.Join(listing.Refusals...))
		}
	}
	if len(listing.Refusals) > 0 && !f.output.structured() {
		fmt.Fprintf(command.ErrOrStderr(), "Left out: %d kind(s) that you may not list.\n", len(listing.Refusals))
	}
	show := f.printer(screen.New(command.OutOrStdout()))
	if len(summaries) == 0 && !f.watch && !f.output.structured() {
		fmt.Fprintf(command.ErrOrStderr(), "No releases found in %s.\n", cmp.Or(screen.Line(namespace), "any namespace"))
		return nil
	}
	if err := show(summaries); err != nil || !f.watch {
		return err
	}
	return followListing(command.Context(), cluster, scope, inquiry.Listing{Kinds: listing.Kinds, Summaries: summaries}, names, show)
}

func (f *getFlags) list(ctx context.Context, cluster inquiry.Cluster, scope inquiry.Scope) (inquiry.Listing, error) {
	kinds, err := cluster.Kinds(ctx)
	switch {
	case err != nil:
		return inquiry.Listing{}, err
	case !f.helm && len(kinds) > 0:
		return cluster.List(ctx, kinds, scope)
	case f.watch:
		return inquiry.Listing{}, errors.New("--watch follows HelmReleases and Applications; follow a plain Helm release with: headway watch NAME")
	}
	return cluster.ListHelm(ctx, scope)
}

func qualifiedName(summary inquiry.Summary) string {
	return strings.ToLower(strings.Replace(summary.Kind, "HelmRelease", "hr", 1)) + "/" + summary.Name
}

// isNamed reports whether a summary is among the names, if there are any.
func isNamed(summary inquiry.Summary, names []string) bool {
	return len(names) == 0 || slices.ContainsFunc(names, func(name string) bool {
		return name == summary.Name || name == qualifiedName(summary) || strings.EqualFold(name, summary.Kind+"/"+summary.Name)
	})
}

// followListing shows each summary that differs from the last one of its subject, until ctx ends.
func followListing(ctx context.Context, cluster inquiry.Cluster, scope inquiry.Scope, shown inquiry.Listing, names []string, show func([]inquiry.Summary) error) error {
	known := map[[3]string]inquiry.Summary{}
	keyOf := func(summary inquiry.Summary) [3]string {
		return [3]string{summary.Kind, summary.Namespace, summary.Name}
	}
	for _, summary := range shown.Summaries {
		known[keyOf(summary)] = summary
	}
	group, running := errgroup.WithContext(ctx)
	news := make(chan inquiry.Summary)
	for _, kind := range shown.Kinds {
		group.Go(func() error { return cluster.Follow(running, kind, scope, news) })
	}
	group.Go(func() (err error) {
		for err == nil {
			select {
			case <-running.Done():
				return nil
			case summary := <-news:
				if isNamed(summary, names) && known[keyOf(summary)] != summary {
					known[keyOf(summary)], err = summary, show([]inquiry.Summary{summary})
				}
			}
		}
		return err
	})
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

// printer returns the function that prints the list, and after it any changes.
func (f *getFlags) printer(out *screen.Screen) func([]inquiry.Summary) error {
	if f.output.structured() {
		return func(summaries []inquiry.Summary) error { return f.encode(out, summaries) }
	}
	table, titled := &screen.Table{Screen: out, Fit: f.output.value != formatWide}, f.noHeader
	titles := f.columns(screen.Header("NAMESPACE", "NAME", "VERDICT", "CAUSE", "ATTEMPTS", "RETRY", "CHART", "VERSION", "REVISION", "AGE", "MESSAGE"))
	for _, title := range []string{"MESSAGE", "AGE", "ATTEMPTS", "RETRY"} {
		table.Optional = append(table.Optional, slices.IndexFunc(titles, func(cell screen.Cell) bool { return cell.Text == title }))
	}
	return func(summaries []inquiry.Summary) error {
		var rows [][]screen.Cell
		if !titled {
			rows, titled = append(rows, titles), true
		}
		now := time.Now()
		for _, summary := range summaries {
			rows = append(rows, f.columns(cells(summary, now)))
		}
		return table.Print(rows...)
	}
}

// encode writes a list, or while watching a document for each subject.
func (f *getFlags) encode(out *screen.Screen, summaries []inquiry.Summary) error {
	if !f.watch {
		return f.output.encode(out, map[string][]inquiry.Summary{"items": append([]inquiry.Summary{}, summaries...)})
	}
	for _, summary := range summaries {
		if f.output.value == formatYAML {
			fmt.Fprintln(out, "---")
		}
		if err := f.output.encode(out, summary); err != nil {
			return err
		}
	}
	return nil
}

// columns drops from a full row what the flags do not ask for.
func (f *getFlags) columns(row []screen.Cell) []screen.Cell {
	const firstWide, afterWide = 6, 9
	if f.output.value != formatWide {
		row = slices.Delete(row, firstWide, afterWide)
	}
	if !f.kube.allNamespaces {
		row = row[1:]
	}
	return row
}

func cells(summary inquiry.Summary, now time.Time) []screen.Cell {
	text := func(value string) screen.Cell { return screen.Cell{Text: cmp.Or(value, "-")} }
	number := func(value int64) screen.Cell { return text(strings.TrimLeft(strconv.FormatInt(value, 10), "0")) }
	retry := ""
	if !summary.NextRetry.IsZero() {
		retry = duration.HumanDuration(max(summary.NextRetry.Sub(now), 0))
	}
	_, style := progress.Mark(summary.Verdict.OfObject())
	return []screen.Cell{
		text(summary.Namespace), text(qualifiedName(summary)), {Text: string(summary.Verdict), Style: style}, text(summary.Cause),
		number(summary.Attempts), text(retry), text(summary.Chart), text(summary.Version), number(int64(summary.Revision)),
		text(duration.HumanDuration(max(now.Sub(summary.Created), 0))), {Text: cmp.Or(summary.Chain, summary.Message)},
	}
}
