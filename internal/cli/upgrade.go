package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"
	"helm.sh/helm/v4/pkg/cli/values"
	"helm.sh/helm/v4/pkg/storage/driver"

	"github.com/headwaycd/headway/internal/cli/inquiry"
	"github.com/headwaycd/headway/internal/cli/job"
	"github.com/headwaycd/headway/internal/cli/screen"
	"github.com/headwaycd/headway/internal/manifest"
	"github.com/headwaycd/headway/internal/record"
)

type upgradeFlags struct {
	helmFlags
	output  outputFlag
	request job.Upgrade
	locator job.Locator
	values  values.Options

	reset, reuse, resetThenReuse           bool
	devel, skipCRDs, hideNotes, hideSecret bool
}

func newUpgrade() *cobra.Command {
	var flags upgradeFlags
	command := &cobra.Command{
		Use:   "upgrade NAME CHART",
		Short: "Install or upgrade a release once, with no controller",
		Long: "Install or upgrade a release once, with no controller and no CRDs. It takes helm's flags.\n" +
			"CHART is a folder, an archive, a URL, REPO/NAME or oci://HOST/PATH.\n" +
			"Ctrl-C acts as a timeout. After a run has failed or was killed, the same command resumes it.",
		Example: "  headway upgrade --install shop ./chart -n shop -f values.yaml --wait",
		Args:    arguments("NAME", "CHART"),
		RunE:    flags.run,
	}
	flags.bind(command)
	flags.bindApply(command)
	flags.output.bind(command, "table")
	flags.bindRequest(command.Flags())
	flags.bindValues(command.Flags())
	flags.bindChart(command.Flags())
	command.ValidArgsFunction = flags.kube.completeNames(inquiry.HelmKind, cobra.ShellCompDirectiveDefault)
	return command
}

func (f *upgradeFlags) bindRequest(fs *pflag.FlagSet) {
	request, options := &f.request, &f.options
	fs.BoolVarP(&request.Install, "install", "i", false, "Install the release if it does not exist.")
	fs.BoolVar(&options.CreateNamespace, "create-namespace", false, "Create the namespace when installing.")
	fs.BoolVar(&request.RollbackOnFailure, "rollback-on-failure", false, "Roll a failed upgrade back, and uninstall a failed first install. Implies --wait.")
	fs.BoolVar(&request.RollbackOnFailure, "atomic", false, "The same as --rollback-on-failure.")
	fs.BoolVar(&f.skipCRDs, "skip-crds", false, "Do not install the chart's crds/.")
	fs.BoolVar(&options.TakeOwnership, "take-ownership", false, "Adopt objects that exist and are not part of the release.")
	fs.BoolVar(&options.NoValidation, "disable-openapi-validation", false, "Let the API server drop unknown fields.")
	fs.BoolVar(&request.SkipSchemaValidation, "skip-schema-validation", false, "Do not check the values against the chart's schema.")
	fs.BoolVar(&request.EnableDNS, "enable-dns", false, "Let templates look up host names.")
	fs.StringToStringVarP(&request.Labels, "labels", "l", nil, "Labels for the release's record. The value null removes one.")
	fs.BoolVar(&f.hideNotes, "hide-notes", false, "Do not print the chart's notes.")
	fs.BoolVar(&f.hideSecret, "hide-secret", false, "Leave Secrets out of what --dry-run prints.")
}

func (f *upgradeFlags) bindValues(fs *pflag.FlagSet) {
	fs.StringSliceVarP(&f.values.ValueFiles, "values", "f", nil, "Values file, URL, or - for standard input. Later ones win.")
	fs.StringArrayVar(&f.values.Values, "set", nil, "Values, as a=1,b.c=two.")
	fs.StringArrayVar(&f.values.StringValues, "set-string", nil, "Values that stay strings.")
	fs.StringArrayVar(&f.values.FileValues, "set-file", nil, "Values read from files, as key=path.")
	fs.StringArrayVar(&f.values.JSONValues, "set-json", nil, "Values in JSON, as key=json or as one object.")
	fs.StringArrayVar(&f.values.LiteralValues, "set-literal", nil, "One value, taken as it is written.")
	fs.BoolVar(&f.reset, "reset-values", false, "Drop the current values, even if none are given.")
	fs.BoolVar(&f.reuse, "reuse-values", false, "Lay the given values over the current ones and the old chart's defaults.")
	fs.BoolVar(&f.resetThenReuse, "reset-then-reuse-values", false, "Lay the given values over the current ones and the new chart's defaults.")
}

func (f *upgradeFlags) bindChart(fs *pflag.FlagSet) {
	l := &f.locator
	fs.StringVar(&l.Version, "version", "", "Version of the chart, or a range (default: the latest).")
	fs.BoolVar(&f.devel, "devel", false, "Count prereleases when looking for the latest version.")
	fs.StringVar(&l.URL, "repo", "", "URL of the repository that holds CHART.")
	fs.StringVar(&l.Username, "username", "", "User name for the repository or registry.")
	fs.StringVar(&l.Password, "password", "", "Password for the repository or registry.")
	fs.BoolVar(&l.PassCredentials, "pass-credentials", false, "Send the credentials to other hosts that the repository points at.")
	fs.StringVar(&l.CAFile, "ca-file", "", "Certificate authorities of the repository.")
	fs.StringVar(&l.CertFile, "cert-file", "", "Client certificate for the repository.")
	fs.StringVar(&l.KeyFile, "key-file", "", "Key of the client certificate.")
	fs.BoolVar(&l.InsecureSkipTLSVerify, "insecure-skip-tls-verify", false, "Do not check the repository's certificate.")
	fs.BoolVar(&l.PlainHTTP, "plain-http", false, "Reach the registry without TLS.")
	fs.StringVar(&l.RepositoryConfig, "repository-config", "", "Path of Helm's repositories.yaml.")
	fs.StringVar(&l.RegistryConfig, "registry-config", "", "Path of Helm's registry logins.")
}

// complete checks the flags, and derives what depends on several.
func (f *upgradeFlags) complete() error {
	switch {
	case f.hideSecret && !f.isDryRun():
		return errors.New("--hide-secret needs --dry-run")
	case driver.ContainsSystemLabels(f.request.Labels):
		return fmt.Errorf("--labels: Helm keeps %s for itself", strings.Join(driver.GetSystemLabels(), ", "))
	case f.reset:
		f.request.Reuse = job.Reset
	case f.reuse:
		f.request.Reuse = job.ReuseAll
	case f.resetThenReuse:
		f.request.Reuse = job.ResetThenReuse
	}
	if f.skipCRDs {
		f.options.CRDs = helmv2.Skip
	}
	if f.devel && f.locator.Version == "" {
		f.locator.Version = ">0.0.0-0"
	}
	f.options.Wait = f.options.Wait || f.request.RollbackOnFailure
	f.request.Options, f.request.NoLookups = f.options, f.isDryRun() && f.dryRun.value != "server"
	return nil
}

func (f *upgradeFlags) run(command *cobra.Command, args []string) error {
	j, err := f.open(command, args[0])
	if err != nil {
		return err
	}
	defer j.Close()
	if err := f.complete(); err != nil {
		return err
	}
	downloads, err := os.MkdirTemp("", "headway-chart-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(downloads)
	if err := f.gather(command.Context(), j, args[1], downloads); err != nil {
		return err
	}
	act := j.Upgrade
	if f.isDryRun() {
		act = j.Preview
	}
	rec, err := act(command.Context(), f.request)
	if err != nil {
		return jobError("rollout", j, err)
	}
	return f.print(command.OutOrStdout(), rec)
}

// gather reads the values, and then the chart and the cluster side by side.
func (f *upgradeFlags) gather(ctx context.Context, j *job.Job, chart, downloads string) (err error) {
	j.Renderer.Warm()
	if f.request.Values, err = job.MergeValues(&f.values); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return j.Read(ctx) })
	group.Go(func() error { return j.Discover(ctx) })
	group.Go(func() (err error) {
		if f.request.Chart, err = f.locator.Locate(ctx, chart, downloads); err == nil {
			// This has the renderer load the chart. The render reports any fault.
			_, _ = j.Renderer.Metadata(ctx, f.request.Chart.File)
		}
		return err
	})
	return group.Wait()
}

// print describes a revision in helm's layout, which pipelines parse.
func (f *upgradeFlags) print(out io.Writer, rec *record.Record) error {
	if f.hideSecret {
		rec.Manifest = withoutSecrets(rec.Manifest)
		for _, hook := range rec.Hooks {
			hook.Manifest = withoutSecrets(hook.Manifest)
		}
	}
	if f.output.structured() {
		return f.output.encode(out, rec)
	}
	var text strings.Builder
	fmt.Fprintf(&text, "NAME: %s\nLAST DEPLOYED: %s\nNAMESPACE: %s\nSTATUS: %s\nREVISION: %d\nDESCRIPTION: %s\n",
		rec.Name, rec.Info.LastDeployed.Local().Format(time.ANSIC), rec.Namespace, rec.Info.Status, rec.Version, rec.Info.Description)
	if f.isDryRun() {
		text.WriteString("HOOKS:\n")
		for _, hook := range rec.Hooks {
			fmt.Fprintf(&text, "---\n%s%s\n%s\n", manifest.SourcePrefix, hook.Path, hook.Manifest)
		}
		fmt.Fprintf(&text, "MANIFEST:\n%s\n", rec.Manifest)
	}
	if notes := strings.TrimSpace(rec.Info.Notes); notes != "" && !f.hideNotes {
		fmt.Fprintf(&text, "NOTES:\n%s\n", notes)
	}
	_, err := io.WriteString(out, screen.Text(text.String()))
	return err
}

func withoutSecrets(text string) string {
	documents := strings.Split(text, "\n---\n")
	for i, document := range documents {
		objects, err := manifest.Parse(document)
		if err != nil || slices.ContainsFunc(objects, func(object manifest.Object) bool { return object.Kind == "Secret" }) {
			documents[i] = "# HIDDEN: a Secret"
		}
	}
	return strings.Join(documents, "\n---\n")
}
