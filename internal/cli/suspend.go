package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/headwaycd/headway/internal/cli/inquiry"
	"github.com/headwaycd/headway/internal/cluster"
)

func newSuspend() *cobra.Command {
	command := &cobra.Command{
		Use:   "suspend NAME",
		Short: "Have the controller leave a release alone",
		Long:  "Have the controller leave a release alone until it is resumed. For an Application, its HelmRelease is suspended.",
	}
	return subjectVerb(command, func(command *cobra.Command, asked inquiry.Cluster, subject *inquiry.Subject) error {
		if err := setSuspend(command.Context(), asked.Client, subject, "true"); err != nil {
			return err
		}
		_, err := fmt.Fprintf(command.OutOrStdout(), "%s is suspended.\n", subject.Ref)
		return err
	})
}

func newResume() *cobra.Command {
	var flags requestFlags
	command := &cobra.Command{
		Use:   "resume NAME",
		Short: "Hand a suspended release back to the controller",
		Long:  "Hand a suspended release back to the controller, and follow the outcome.",
	}
	flags.bind(command)
	return subjectVerb(command, func(command *cobra.Command, asked inquiry.Cluster, subject *inquiry.Subject) error {
		if err := setSuspend(command.Context(), asked.Client, subject, "null"); err != nil {
			return err
		}
		if subject.App != nil {
			// The Application's own status is from before, and has no new generation to say so.
			subject = &inquiry.Subject{Ref: inquiry.ReleaseRef(client.ObjectKeyFromObject(subject.HR))}
		}
		return flags.confirm(command, asked, subject, "has been resumed")
	})
}

// setSuspend sets spec.suspend of a subject's HelmRelease to a JSON value.
func setSuspend(ctx context.Context, on *cluster.Client, subject *inquiry.Subject, value string) error {
	switch {
	case subject.History != nil:
		return errPlainRelease(subject)
	case subject.HR == nil:
		return fmt.Errorf("the HelmRelease behind %s does not exist, or you may not read it", subject.Ref)
	}
	ref := inquiry.ReleaseRef(client.ObjectKeyFromObject(subject.HR))
	_, err := on.Patch(ctx, ref, types.MergePatchType, []byte(`{"spec":{"suspend":`+value+`}}`), cluster.Write{MetadataOnly: true})
	return err
}
