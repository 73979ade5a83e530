package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/headwaycd/headway/internal/cli/job"
	"github.com/headwaycd/headway/internal/cli/screen"
	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/internal/rollout"
	"github.com/headwaycd/headway/readiness"
)

const defaultHistoryMax = 10

// choice is a flag that takes one of a few words.
type choice struct {
	value   string
	allowed []string
}

// bind adds the flag. The first of allowed is the default, and bare, if set, what the flag means without a value.
func (c *choice) bind(command *cobra.Command, name, bare, usage string, allowed ...string) {
	c.value, c.allowed = allowed[0], allowed
	command.Flags().VarPF(c, name, "", usage).NoOptDefVal = bare
	_ = command.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp))
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return "string" }

func (c *choice) Set(value string) error {
	if !slices.Contains(c.allowed, value) {
		return fmt.Errorf("it must be one of %s", strings.Join(c.allowed, ", "))
	}
	c.value = value
	return nil
}

// helmFlags are the flags that upgrade, rollback and uninstall share with helm, with helm's defaults.
type helmFlags struct {
	kube                     kubeFlags
	options                  rollout.Options
	wait, dryRun, serverSide choice
}

func (f *helmFlags) bind(command *cobra.Command) {
	f.bindCluster(command)
	fs := command.Flags()
	f.wait.bind(command, "wait", "watcher", "Wait for the objects: watcher, legacy for Helm 3's rules, or hookOnly.", "hookOnly", "watcher", "legacy", "true", "false")
	f.dryRun.bind(command, "dry-run", "client", "Show the outcome and write nothing: none, client or server.", "none", "client", "server", "true", "false")
	fs.DurationVar(&f.options.Timeout, "timeout", 5*time.Minute, "Time for each hook, and for the wait.")
	fs.BoolVar(&f.options.NoHooks, "no-hooks", false, "Run no hooks.")
	fs.StringVar(&f.options.Description, "description", "", "Description of the revision in the history.")
	fs.Bool("debug", false, "")
	fs.Lookup("debug").Hidden = true // Pipelines pass it to see what a wait is for, which is always shown.
}

// bindCluster adds helm's names for kubectl's flags.
func (f *helmFlags) bindCluster(command *cobra.Command) {
	var names clientcmd.ConfigOverrideFlags
	names.CurrentContext.LongName, names.ContextOverrideFlags.Namespace = "kube-context", clientcmd.FlagInfo{LongName: "namespace", ShortName: "n"}
	auth, server := &names.AuthOverrideFlags, &names.ClusterOverrideFlags
	auth.Token.LongName, auth.Impersonate.LongName, auth.ImpersonateGroups.LongName = "kube-token", "kube-as-user", "kube-as-group"
	server.APIServer.LongName, server.CertificateAuthority.LongName = "kube-apiserver", "kube-ca-file"
	server.TLSServerName.LongName, server.InsecureSkipTLSVerify.LongName = "kube-tls-server-name", "kube-insecure-skip-tls-verify"
	f.kube.bindAs(command, names)
	command.Flags().StringVar(&f.kube.overrides.CurrentContext, "context", f.kube.overrides.CurrentContext, "The same as --kube-context.")
}

// bindApply adds the flags of an operation that applies objects.
func (f *helmFlags) bindApply(command *cobra.Command) {
	fs, options := command.Flags(), &f.options
	historyMax, err := strconv.Atoi(os.Getenv("HELM_MAX_HISTORY"))
	if err != nil {
		historyMax = defaultHistoryMax
	}
	f.serverSide.bind(command, "server-side", "", "Apply on the server: true, false, or auto for the way of the revision before.", "auto", "true", "false")
	fs.BoolVar(&options.WaitForJobs, "wait-for-jobs", false, "With --wait, also wait for Jobs to complete.")
	fs.IntVar(&options.MaxHistory, "history-max", historyMax, "Number of revisions to keep, or 0 for all.")
	fs.BoolVar(&options.CleanupOnFail, "cleanup-on-fail", false, "Delete the objects that a failed attempt created.")
	fs.BoolVar(&options.ForceConflicts, "force-conflicts", false, "Take over fields that other managers own.")
	fs.BoolVar(&options.Replace, "force-replace", false, "Replace objects rather than patch them. Needs --server-side=false.")
	fs.BoolVar(&options.Replace, "force", false, "")
	fs.Lookup("force").Hidden = true
	command.MarkFlagsMutuallyExclusive("force-replace", "force-conflicts")
}

func (f *helmFlags) isDryRun() bool { return f.dryRun.value != "none" && f.dryRun.value != "false" }

// open completes the options, and returns a job for a release. It makes no request.
func (f *helmFlags) open(command *cobra.Command, name string) (*job.Job, error) {
	if err := chartutil.ValidateReleaseName(name); err != nil {
		return nil, fmt.Errorf("release name %q: %w", name, err)
	}
	// A release that is stored elsewhere would look new, and be installed over its own objects.
	if driver := os.Getenv("HELM_DRIVER"); !slices.Contains([]string{"", "secret", "secrets"}, driver) {
		return nil, fmt.Errorf("HELM_DRIVER is %q, and headway keeps releases in Secrets only", driver)
	}
	if f.options.Timeout <= 0 {
		return nil, errors.New("--timeout must be above zero")
	}
	f.options.Wait, f.options.LegacyWait = f.wait.value != "hookOnly" && f.wait.value != "false", f.wait.value == "legacy"
	if serverSide, err := strconv.ParseBool(f.serverSide.value); err == nil {
		f.options.ServerSide = &serverSide
	}
	connected, namespace, err := f.kube.connect(job.FieldManager)
	if err != nil {
		return nil, err
	}
	return job.New(connected, namespace, name, screen.NewLive(screen.New(command.ErrOrStderr()))), nil
}

// jobError gives a job's error its exit code, and says what to do about a known cause.
func jobError(doing string, j *job.Job, err error) error {
	if _, locked := errors.AsType[*job.LockedError](err); locked {
		return &exitError{code: exitLocked, err: err}
	}
	failure, failed := errors.AsType[*record.Failure](err)
	if !failed {
		return err
	}
	err = fmt.Errorf("the %s of %s failed: %w", doing, j, err)
	if entry, known := readiness.Lookup(failure.Code); known {
		err = fmt.Errorf("%w\nCause: %s. %s\nWhat to do: %s", err, entry.Code, entry.Summary, entry.NextStep)
	}
	if failure.Verdict == readiness.Terminal {
		return &exitError{code: exitTerminal, err: err}
	}
	return &exitError{code: exitNo, err: err}
}
