package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/headwaycd/headway/internal/artifact"
	"github.com/headwaycd/headway/internal/cli/inquiry"
	"github.com/headwaycd/headway/internal/cli/preview"
	"github.com/headwaycd/headway/internal/cli/screen"
	"github.com/headwaycd/headway/internal/controller/release"
	"github.com/headwaycd/headway/internal/manifest"
	"github.com/headwaycd/headway/internal/render"
)

type diffFlags struct {
	kube   kubeFlags
	output outputFlag
	files  []string
	// controller holds those of the controller's flags that bear on what it would do.
	controller controllerFlags
	previewer  preview.Previewer
}

func newDiff() *cobra.Command {
	var flags diffFlags
	command := &cobra.Command{
		Use:   "diff -f FILE",
		Short: "Show what the controller would change for a HelmRelease or an Application",
		Long: "Show what the controller would change if the files were applied, with Secrets masked. It writes nothing.\n" +
			"Helm sources, ConfigMaps and Secrets in the files count as applied too. Give it the flags that the controller has.\n" +
			"The exit code is 0 if nothing would happen, 1 if something would, and 2 if that cannot be said.",
		Args: cobra.NoArgs,
		RunE: flags.run,
	}
	flags.kube.bind(command)
	flags.output.bind(command)
	fs := command.Flags()
	fs.StringArrayVarP(&flags.files, "filename", "f", nil, "File with the objects, or - for standard input. May be repeated.")
	fs.BoolVar(&flags.previewer.AsUser, "own-identity", false, "Compare with your rights, in place of those of the release's ServiceAccount.")
	flags.controller.bindDeciding(fs)
	_ = command.MarkFlagRequired("filename")
	return command
}

func (f *diffFlags) run(command *cobra.Command, _ []string) error {
	p := &f.previewer
	connected, namespace, err := f.kube.connect(release.FieldManager)
	if err != nil {
		return err
	}
	if p.Objects, err = f.read(command, namespace); err != nil {
		return err
	}
	typed, typedErr := typedClient(connected)
	downloads, err := os.MkdirTemp("", "headway-diff-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(downloads)
	p.Store, err = artifact.Open(downloads)
	if err := errors.Join(err, typedErr, f.controller.completeDeciding()); err != nil {
		return err
	}
	p.Cluster, p.Renderer = inquiry.Cluster{Client: connected, Typed: typed}, render.NewPool(render.Limits{})
	defer p.Renderer.Close()
	p.Policy = f.controller.releases.Policy
	return f.previewAll(command)
}

func (f *diffFlags) read(command *cobra.Command, namespace string) ([]manifest.Object, error) {
	var all []manifest.Object
	for _, name := range f.files {
		objects, err := readObjects(command, name)
		if err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
	for i := range all {
		all[i].Namespace = cmp.Or(all[i].Namespace, namespace)
	}
	if !slices.ContainsFunc(all, preview.IsRelease) {
		return nil, fmt.Errorf("there is no HelmRelease and no Application in %s", strings.Join(f.files, ", "))
	}
	return all, nil
}

func readObjects(command *cobra.Command, name string) ([]manifest.Object, error) {
	if name == "-" {
		return preview.ReadFile("standard input", command.InOrStdin())
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return preview.ReadFile(name, file)
}

// previewAll goes on past a release that it cannot preview.
func (f *diffFlags) previewAll(command *cobra.Command) error {
	out, results := screen.New(command.OutOrStdout()), []*preview.Result{}
	var errs []error
	for _, object := range f.previewer.Objects {
		if !preview.IsRelease(object) {
			continue
		}
		result, err := f.previewer.Preview(command.Context(), object)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s %s/%s: %w", object.Kind, object.Namespace, object.Name, err))
		}
		if result != nil {
			if results = append(results, result); !f.output.structured() {
				printPreview(out, result)
			}
		}
	}
	if f.output.structured() {
		errs = append(errs, f.output.encode(out, map[string][]*preview.Result{"items": results}))
	}
	if err := errors.Join(errs...); err != nil || !slices.ContainsFunc(results, func(result *preview.Result) bool { return result.Action != preview.ActionNone }) {
		return err
	}
	return exit(exitNo)
}

var diffStyles = map[byte]screen.Style{'+': screen.Green, '-': screen.Red, '@': screen.Cyan}

func printPreview(out *screen.Screen, result *preview.Result) {
	outcome := fmt.Sprintf("%s with chart %s %s, %d object(s) change", result.Action, result.Chart, result.Version, len(result.Changes))
	switch result.Action {
	case preview.ActionNone:
		outcome = "no change"
	case preview.ActionCorrect:
		outcome = fmt.Sprintf("no new revision, and the drift of %d object(s) is corrected", len(result.Changes))
	}
	var text strings.Builder
	text.WriteString(out.Paint(screen.Bold, screen.Line(fmt.Sprintf("# %s: %s", result.Release, outcome))) + "\n")
	for _, note := range result.Notes {
		text.WriteString(out.Paint(screen.Yellow, "# "+screen.Line(note)) + "\n")
	}
	for _, change := range result.Changes {
		for line := range strings.Lines(screen.Text(change.Diff)) {
			text.WriteString(out.Paint(diffStyles[line[0]], strings.TrimSuffix(line, "\n")) + "\n")
		}
	}
	fmt.Fprint(out, text.String())
}
