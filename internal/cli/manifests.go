package cli

import (
	"github.com/spf13/cobra"

	"github.com/headwaycd/headway/deploy"
)

func newManifests() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "manifests",
		Short: "Print the YAML that installs Headway",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := cmd.OutOrStdout().Write(deploy.CRDs())
			return err
		},
	}
	cmd.Flags().Bool("crds", false, "print only the CustomResourceDefinitions")
	return cmd
}
