package cli

import (
	"bytes"
	"fmt"
	"io/fs"
	"strings"

	"github.com/spf13/cobra"
	"helm.sh/helm/v4/pkg/chart/common"
	chartvalues "helm.sh/helm/v4/pkg/chart/common/util"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/engine"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"helm.sh/helm/v4/pkg/strvals"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/headwaycd/headway/deploy"
)

// installation is what the flags of the manifests verb say.
type installation struct {
	name, namespace      string
	image, sources, rbac string
	set                  []string
	fluxCRDs             bool
}

func newManifests() *cobra.Command {
	var (
		install  installation
		onlyCRDs bool
	)
	cmd := &cobra.Command{
		Use:     "manifests",
		Short:   "Print the YAML that installs Headway",
		Example: "  headway manifests --image example.com/headway:0.1.0 | kubectl apply --server-side -f -",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			stream := deploy.CRDs()
			if !onlyCRDs {
				if stream, err = install.manifests(); err != nil {
					return err
				}
			}
			_, err = cmd.OutOrStdout().Write(stream)
			return err
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&onlyCRDs, "crds", false, "print only the CustomResourceDefinitions")
	flags.BoolVar(&install.fluxCRDs, "flux-crds", true, "include the CRDs of Flux's kinds; false leaves those of an installed Flux alone")
	flags.StringVar(&install.name, "name", "headway", "name of the Deployment and its companions; each shard needs its own")
	flags.StringVarP(&install.namespace, "namespace", "n", "flux-system", "namespace of the controller, and so of the lease that it shares with Flux")
	flags.StringVar(&install.image, "image", "headway:dev", "image of the controller")
	flags.StringVar(&install.sources, "sources", "builtin", "who fetches charts: builtin, or external for Flux's source-controller")
	flags.StringVar(&install.rbac, "rbac", "cluster-admin", "rights of the controller: cluster-admin, or confined to make every release run as a ServiceAccount")
	flags.StringArrayVar(&install.set, "set", nil, "any other value of the Helm chart, as helm takes it (replicas=2)")
	cmd.MarkFlagsMutuallyExclusive("crds", "flux-crds")
	return cmd
}

func (i installation) manifests() ([]byte, error) {
	for _, name := range []string{i.namespace, i.name} {
		if faults := validation.IsDNS1123Label(name); len(faults) > 0 {
			return nil, fmt.Errorf("%q is no valid name: %s", name, faults[0])
		}
	}
	values := map[string]any{"image": i.image, "sources": i.sources, "rbac": map[string]any{"mode": i.rbac}}
	for _, assignment := range i.set {
		if err := strvals.ParseInto(assignment, values); err != nil {
			return nil, fmt.Errorf("--set %q: %w", assignment, err)
		}
	}
	own, err := loadOwnChart()
	if err != nil {
		return nil, err
	}
	objects, err := i.render(own, values)
	if err != nil {
		return nil, err
	}
	var stream bytes.Buffer
	for _, crd := range own.CRDObjects() {
		// A source-controller that stays in charge brings its own CRDs, which may be newer.
		theirs := values["sources"] == "external" && strings.HasPrefix(crd.Name, "crds/source.")
		if !theirs && (i.fluxCRDs || !strings.Contains(crd.Name, ".toolkit.fluxcd.io")) {
			stream.Write(crd.File.Data)
		}
	}
	fmt.Fprintf(&stream, "---\napiVersion: v1\nkind: Namespace\nmetadata:\n  name: %q\n", i.namespace)
	for _, object := range objects {
		fmt.Fprintf(&stream, "---\n%s\n", strings.TrimSpace(object.Content))
	}
	return stream.Bytes(), nil
}

func (i installation) render(own *chart.Chart, values map[string]any) ([]releaseutil.Manifest, error) {
	release := common.ReleaseOptions{Name: i.name, Namespace: i.namespace, Revision: 1, IsInstall: true}
	top, err := chartvalues.ToRenderValues(own, values, release, nil)
	if err != nil {
		return nil, err
	}
	files, err := engine.Render(own, top)
	if err != nil {
		return nil, err
	}
	_, objects, err := releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
	return objects, err
}

func loadOwnChart() (*chart.Chart, error) {
	var files []*archive.BufferedFile
	err := fs.WalkDir(deploy.Chart(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(deploy.Chart(), name)
		files = append(files, &archive.BufferedFile{Name: name, Data: data})
		return err
	})
	if err != nil {
		return nil, err
	}
	return loader.LoadFiles(files)
}
