package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is what the Go toolchain stamped into the binary.
type version struct {
	Version  string `json:"version"`
	Commit   string `json:"commit,omitempty"`
	Helm     string `json:"helm"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func buildVersion() version {
	built := version{Version: "devel", Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return built
	}
	if info.Main.Version != "" && info.Main.Version != "(devel)" {
		built.Version = info.Main.Version
	}
	for _, setting := range info.Settings {
		if setting.Key == "vcs.revision" {
			built.Commit = setting.Value
		}
	}
	for _, module := range info.Deps {
		if module.Path == "helm.sh/helm/v4" {
			built.Helm = module.Version
		}
	}
	return built
}

func newVersion() *cobra.Command {
	var output outputFlag
	command := &cobra.Command{
		Use:   "version",
		Short: "Print the version of Headway, and of the Helm inside it",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			built := buildVersion()
			if output.structured() {
				return output.encode(command.OutOrStdout(), built)
			}
			_, err := fmt.Fprintf(command.OutOrStdout(), "headway %s (Helm %s, %s, %s)\n", built.Version, built.Helm, built.Go, built.Platform)
			return err
		},
	}
	output.bind(command)
	return command
}
