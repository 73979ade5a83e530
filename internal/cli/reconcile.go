package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/headwaycd/headway/internal/cli/inquiry"
	"github.com/headwaycd/headway/internal/cluster"
)

// requestFlags say whether a verb that sets the controller going follows the outcome.
type requestFlags struct {
	watchFlags
	wait bool
}

func (f *requestFlags) bind(command *cobra.Command) {
	f.watchFlags.bind(command, 5*time.Minute)
	command.Flags().BoolVar(&f.wait, "wait", true, "Follow the rollout, and exit with its outcome.")
}

// confirm says what was done, and follows what comes of it.
func (f *requestFlags) confirm(command *cobra.Command, asked inquiry.Cluster, subject *inquiry.Subject, done string) error {
	fmt.Fprintf(command.OutOrStdout(), "%s %s.\n", subject.Ref, done)
	if !f.wait {
		return nil
	}
	subject, err := asked.Read(command.Context(), subject.Ref)
	if err != nil {
		return err
	}
	return f.follow(command, asked, subject)
}

func newReconcile() *cobra.Command {
	var (
		flags        requestFlags
		force, reset bool
	)
	command := &cobra.Command{
		Use:   "reconcile NAME",
		Short: "Have the controller look at a release now",
		Long:  "Have the controller look at a release now, which also ends a pause between attempts, and follow the outcome.",
	}
	flags.bind(command)
	command.Flags().BoolVar(&force, "force", false, "Make one attempt at a new revision, even if nothing has changed.")
	command.Flags().BoolVar(&reset, "reset", false, "Zero the failure counts, and lift a stall.")
	return subjectVerb(command, func(command *cobra.Command, asked inquiry.Cluster, subject *inquiry.Subject) error {
		switch {
		case subject.History != nil:
			return errPlainRelease(subject)
		case subject.Summary().Verdict == inquiry.Suspended:
			return fmt.Errorf("%s is suspended; resume it first", subject.Ref)
		}
		if err := request(command.Context(), asked.Client, subject.Ref, force, reset); err != nil {
			return err
		}
		return flags.confirm(command, asked, subject, "has been asked to reconcile")
	})
}

func errPlainRelease(subject *inquiry.Subject) error {
	return fmt.Errorf("%s/%s is a plain Helm release, and this needs a HelmRelease or an Application", subject.Ref.Namespace, subject.Ref.Name)
}

// request sets Flux's annotations.
func request(ctx context.Context, client *cluster.Client, ref cluster.Ref, force, reset bool) error {
	token := time.Now().UTC().Format(time.RFC3339Nano)
	annotations := map[string]string{meta.ReconcileRequestAnnotation: token}
	if force {
		annotations[meta.ForceRequestAnnotation] = token
	}
	if reset {
		annotations[helmv2.ResetRequestAnnotation] = token
	}
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Annotations: annotations}})
	if err == nil {
		_, err = client.Patch(ctx, ref, types.MergePatchType, patch, cluster.Write{MetadataOnly: true})
	}
	return err
}
