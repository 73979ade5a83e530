package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"helm.sh/helm/v4/pkg/release/common"

	"github.com/headwaycd/headway/internal/cli/inquiry"
	"github.com/headwaycd/headway/internal/cli/progress"
	"github.com/headwaycd/headway/internal/cli/screen"
	"github.com/headwaycd/headway/internal/record"
)

// revision is an entry of a history, under the names that helm history gives its fields.
type revision struct {
	Revision    int       `json:"revision"`
	Updated     time.Time `json:"updated"`
	Status      string    `json:"status"`
	Chart       string    `json:"chart"`
	AppVersion  string    `json:"app_version"`
	Description string    `json:"description"`

	style screen.Style
}

func newHistory() *cobra.Command {
	var (
		output outputFlag
		most   uint16
	)
	command := &cobra.Command{
		Use:   "history NAME",
		Short: "List the revisions of a release",
		Long:  "List the revisions in Helm's storage, wherever the release keeps them.",
	}
	output.bind(command, formatWide)
	command.Flags().Uint16Var(&most, "max", 256, "Number of revisions to list, from the newest back.")
	return subjectVerb(command, func(command *cobra.Command, cluster inquiry.Cluster, subject *inquiry.Subject) error {
		records, err := cluster.Records(command.Context(), subject)
		if err != nil {
			return err
		}
		revisions, err := readRevisions(command.Context(), records, int(most))
		// A rollout that is under way keeps writing its record.
		for errors.Is(err, record.ErrStale) {
			if err = records.Refresh(command.Context()); err == nil {
				revisions, err = readRevisions(command.Context(), records, int(most))
			}
		}
		switch {
		case err != nil:
			return err
		case output.structured():
			return output.encode(command.OutOrStdout(), revisions)
		case len(revisions) == 0:
			fmt.Fprintf(command.ErrOrStderr(), "%s has no revisions.\n", subject.Ref)
			return nil
		}
		return printRevisions(screen.New(command.OutOrStdout()), revisions, output.value == formatWide)
	})
}

func readRevisions(ctx context.Context, records *inquiry.Records, most int) ([]revision, error) {
	history := records.History()
	history = history[max(len(history)-most, 0):]
	revisions := make([]revision, len(history))
	for i, head := range history {
		rec, err := records.Load(ctx, head)
		if err != nil {
			return nil, err
		}
		metadata, err := rec.Metadata()
		if err != nil {
			return nil, err
		}
		revisions[i] = revision{
			Revision: head.Version, Updated: rec.Info.LastDeployed, Status: head.Status.String(), Chart: metadata.Name + "-" + metadata.Version,
			AppVersion: metadata.AppVersion, Description: records.Redact(rec.Info.Description),
		}
		if head.Status != common.StatusSuperseded {
			_, revisions[i].style = progress.Mark(inquiry.SummarizeRecord(head).Verdict.OfObject())
		}
	}
	return revisions, nil
}

func printRevisions(out *screen.Screen, revisions []revision, wide bool) error {
	rows := [][]screen.Cell{screen.Header("REVISION", "UPDATED", "STATUS", "CHART", "APP VERSION", "DESCRIPTION")}
	for _, r := range revisions {
		rows = append(rows, []screen.Cell{
			{Text: strconv.Itoa(r.Revision)}, {Text: r.Updated.Local().Format(time.DateTime)}, {Text: r.Status, Style: r.style},
			{Text: r.Chart}, {Text: r.AppVersion}, {Text: r.Description},
		})
	}
	return (&screen.Table{Screen: out, Fit: !wide, Optional: []int{4, 1, 5}}).Print(rows...)
}
