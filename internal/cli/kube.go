package cli

import (
	"errors"
	"maps"
	"os"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/headwaycd/headway/api/v1alpha1"
	"github.com/headwaycd/headway/internal/cluster"
)

var errNoKubeconfig = errors.New("no cluster is configured: set KUBECONFIG, or pass --kubeconfig")

// kubeFlags say which cluster and namespace a verb is about, and who asks.
type kubeFlags struct {
	rules         *clientcmd.ClientConfigLoadingRules
	overrides     clientcmd.ConfigOverrides
	allNamespaces bool
}

// bind adds kubectl's flags. Those that are seldom used work, and are left out of the help.
func (k *kubeFlags) bind(command *cobra.Command) {
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.AuthOverrideFlags.Username.LongName, names.AuthOverrideFlags.Password.LongName = "", ""
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	k.bindAs(command, names)
	command.Flags().StringVar(&k.overrides.CurrentContext, "kube-context", k.overrides.CurrentContext, "")
	command.Flags().Lookup("kube-context").Hidden = true
}

// helmDefaults reads helm's variables. Every verb does, so that no step of a pipeline is on another cluster, or under another identity.
func helmDefaults(names *clientcmd.ConfigOverrideFlags) {
	auth, server := &names.AuthOverrideFlags, &names.ClusterOverrideFlags
	for variable, flag := range map[string]*clientcmd.FlagInfo{
		"HELM_KUBECONTEXT": &names.CurrentContext, "HELM_NAMESPACE": &names.ContextOverrideFlags.Namespace,
		"HELM_KUBETOKEN": &auth.Token, "HELM_KUBEASUSER": &auth.Impersonate,
		"HELM_KUBEAPISERVER": &server.APIServer, "HELM_KUBECAFILE": &server.CertificateAuthority,
		"HELM_KUBETLS_SERVER_NAME": &server.TLSServerName, "HELM_KUBEINSECURE_SKIP_TLS_VERIFY": &server.InsecureSkipTLSVerify,
	} {
		flag.Default = os.Getenv(variable)
	}
}

func (k *kubeFlags) bindAs(command *cobra.Command, names clientcmd.ConfigOverrideFlags) {
	helmDefaults(&names)
	k.rules = clientcmd.NewDefaultClientConfigLoadingRules()
	names.ContextOverrideFlags.Namespace.Description = "Namespace to work in (default: the context's)."
	names.CurrentContext.Description = "Context of the kubeconfig to use."
	own := pflag.NewFlagSet("", pflag.ContinueOnError)
	clientcmd.BindOverrideFlags(&k.overrides, own, names)
	own.StringVar(&k.rules.ExplicitPath, clientcmd.RecommendedConfigPathFlag, "", "Path of the kubeconfig file.")
	shown := []string{clientcmd.FlagNamespace, names.CurrentContext.LongName, clientcmd.RecommendedConfigPathFlag}
	own.VisitAll(func(flag *pflag.Flag) { flag.Hidden = !slices.Contains(shown, flag.Name) })
	command.Flags().AddFlagSet(own)
	_ = command.RegisterFlagCompletionFunc(names.CurrentContext.LongName, k.completeContexts)
	_ = command.RegisterFlagCompletionFunc(clientcmd.FlagNamespace, k.completeNamespaces)
}

// bindAllNamespaces adds -A.
func (k *kubeFlags) bindAllNamespaces(command *cobra.Command) {
	command.Flags().BoolVarP(&k.allNamespaces, "all-namespaces", "A", false, "Look in every namespace.")
}

// connect returns a client that writes as fieldManager, and the namespace, which is empty after -A.
// It makes no request.
func (k *kubeFlags) connect(fieldManager string) (*cluster.Client, string, error) {
	if auth := &k.overrides.AuthInfo; len(auth.ImpersonateGroups) == 0 {
		auth.ImpersonateGroups = strings.FieldsFunc(os.Getenv("HELM_KUBEASGROUPS"), func(r rune) bool { return r == ',' })
	}
	kubeconfig := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(k.rules, &k.overrides)
	config, err := kubeconfig.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", errNoKubeconfig
	} else if err != nil {
		return nil, "", err
	}
	namespace, _, err := kubeconfig.Namespace()
	if err != nil {
		return nil, "", err
	}
	if k.allNamespaces {
		namespace = ""
	}
	config.UserAgent = "headway/" + buildVersion().Version
	connected, err := cluster.New(config, fieldManager)
	return connected, namespace, err
}

// typedClient returns an uncached client for the core kinds, Flux's and Headway's, on a client's connections.
func typedClient(connected *cluster.Client) (client.WithWatch, error) {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(corev1.AddToScheme, helmv2.AddToScheme, sourcev1.AddToScheme, v1alpha1.AddToScheme)
	if err := builder.AddToScheme(scheme); err != nil {
		return nil, err
	}
	return client.NewWithWatch(connected.Config, client.Options{Scheme: scheme, HTTPClient: connected.HTTP, Mapper: connected.Discovery.Mapper()})
}

func (k *kubeFlags) completeContexts(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	file, err := k.rules.Load()
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return slices.Sorted(maps.Keys(file.Contexts)), cobra.ShellCompDirectiveNoFileComp
}

func (k *kubeFlags) completeNamespaces(command *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	var names []string
	if connected, _, err := k.connect(""); err == nil {
		namespaces, _ := connected.ListMetadata(command.Context(), cluster.Ref{Version: "v1", Kind: "Namespace"}, "")
		for _, namespace := range namespaces {
			names = append(names, namespace.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
