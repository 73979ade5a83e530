package cli

import (
	"encoding/json"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/headwaycd/headway/internal/cli/screen"
)

const (
	formatJSON = "json"
	formatYAML = "yaml"
	formatWide = "wide"
)

// outputFlag is the value of --output. The empty format is the one for people.
type outputFlag struct {
	choice
}

// bind adds -o with json, yaml and any further formats.
func (o *outputFlag) bind(command *cobra.Command, further ...string) {
	o.allowed = append([]string{formatJSON, formatYAML}, further...)
	command.Flags().VarP(o, "output", "o", "Output format: "+strings.Join(o.allowed, ", ")+".")
	_ = command.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(o.allowed, cobra.ShellCompDirectiveNoFileComp))
}

// structured reports whether the output is for a program, and so is to be written by encode.
func (o *outputFlag) structured() bool { return o.value == formatJSON || o.value == formatYAML }

// encode writes a value as JSON or YAML.
func (o *outputFlag) encode(out io.Writer, value any) error {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	data := []byte(screen.JSON(text.String()))
	if o.value == formatYAML {
		var err error
		if data, err = yaml.JSONToYAML(data); err != nil {
			return err
		}
	}
	_, err := out.Write(data)
	return err
}
