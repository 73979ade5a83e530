package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/headwaycd/headway/internal/cli/follow"
	"github.com/headwaycd/headway/internal/cli/inquiry"
	"github.com/headwaycd/headway/internal/cli/screen"
)

// watchFlags say how long a rollout is followed.
type watchFlags struct {
	timeout time.Duration
	retries bool
}

func (f *watchFlags) bind(command *cobra.Command, timeout time.Duration) {
	command.Flags().DurationVar(&f.timeout, "timeout", timeout, "How long to follow the rollout, or 0 for no limit. The rollout itself goes on.")
	command.Flags().BoolVar(&f.retries, "retries", false, "Keep following after a failed attempt, for as long as there will be another.")
}

func newWatch() *cobra.Command {
	var flags watchFlags
	command := &cobra.Command{
		Use:   "watch NAME",
		Short: "Follow a rollout, and exit with its outcome",
		Long:  "Attach to a rollout at any time, and show its steps, hooks and objects until it is ready or has failed.\nThe exit code is the outcome.",
	}
	flags.bind(command, 0)
	return subjectVerb(command, flags.follow)
}

// follow shows a subject's rollout, and returns its outcome as an exit code.
func (f *watchFlags) follow(command *cobra.Command, cluster inquiry.Cluster, subject *inquiry.Subject) error {
	ctx := command.Context()
	if f.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, f.timeout)
		defer cancel()
	}
	view := screen.NewLive(screen.New(command.OutOrStdout()))
	outcome, err := follow.Until(ctx, cluster, subject, view, f.retries)
	hint := fmt.Sprintf("headway why %s -n %s", qualifiedName(outcome), outcome.Namespace)
	switch {
	case errors.Is(err, context.DeadlineExceeded) && ctx.Err() != nil:
		return &exitError{code: exitNo, err: fmt.Errorf("%s is still %s after %s; see: %s", subject.Ref, outcome.Verdict, f.timeout, hint)}
	case err != nil && ctx.Err() != nil:
		return exit(exitNo)
	case err != nil:
		return err
	case outcome.Verdict == inquiry.Deleted, outcome.Verdict == inquiry.Uninstalled:
		view.Say("%s has been %s.", subject.Ref, outcome.Verdict)
		return nil
	case outcome.Verdict != inquiry.Ready:
		view.Say("For the cause and what to do: %s", hint)
	}
	return exit(exitCodeOf(outcome.Verdict))
}
