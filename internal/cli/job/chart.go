package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/helmpath"
	"sigs.k8s.io/yaml"

	"github.com/headwaycd/headway/internal/chart"
	"github.com/headwaycd/headway/internal/render"
)

// Chart is a chart on this machine.
type Chart struct {
	File          render.Chart
	Name, Version string
	// Digest covers every file that Helm loads, since a folder is edited without a new version.
	Digest digest.Digest
}

// Repository is where charts are, and how to get in. Its JSON is that of an entry in Helm's repositories.yaml.
type Repository struct {
	Name                  string `json:"name"`
	URL                   string `json:"url"`
	Username              string `json:"username"`
	Password              string `json:"password"`
	CertFile              string `json:"certFile"`
	KeyFile               string `json:"keyFile"`
	CAFile                string `json:"caFile"`
	InsecureSkipTLSVerify bool   `json:"insecure_skip_tls_verify"`
	PassCredentials       bool   `json:"pass_credentials_all"`
}

// Locator finds a chart as the helm command does.
type Locator struct {
	// Repository holds what the flags say. It wins over a configured one.
	Repository
	Version   string
	PlainHTTP bool
	// RepositoryConfig and RegistryConfig are Helm's files. Empty means where helm looks.
	RepositoryConfig, RegistryConfig string
}

// Locate returns the chart that a folder, an archive, a URL, an OCI reference or repo/name stands
// for. A download goes into dir.
func (l Locator) Locate(ctx context.Context, name, dir string) (Chart, error) {
	path := strings.TrimSpace(name)
	if _, err := os.Stat(path); l.URL != "" || err != nil {
		if l.URL == "" && (filepath.IsAbs(path) || strings.HasPrefix(path, ".")) {
			return Chart{}, fmt.Errorf("chart: %w", err)
		}
		archive, err := l.pull(ctx, path)
		if err != nil {
			return Chart{}, fmt.Errorf("chart %s: %w", redactURL(path), err)
		}
		path = filepath.Join(dir, "chart.tgz")
		if err := os.WriteFile(path, archive, 0o600); err != nil {
			return Chart{}, err
		}
	}
	loaded, err := loader.Load(path)
	if err != nil {
		return Chart{}, fmt.Errorf("chart %s: %w", redactURL(name), err)
	}
	digester := digest.SHA256.Digester()
	for _, file := range loaded.Raw {
		fmt.Fprintf(digester.Hash(), "%q %d\n%s", file.Name, len(file.Data), file.Data)
	}
	sum := digester.Digest()
	return Chart{File: render.Chart{Path: path, Digest: sum.String()}, Name: loaded.Name(), Version: loaded.Metadata.Version, Digest: sum}, nil
}

func (l Locator) pull(ctx context.Context, name string) ([]byte, error) {
	ref, configured := chart.Reference{Repository: l.URL, Chart: name, Version: l.Version}, Repository{}
	if l.URL == "" && !strings.Contains(name, "://") {
		alias, inside, found := strings.Cut(name, "/")
		if !found {
			return nil, errors.New("there is no such folder or file; name a chart as a path, REPO/NAME or oci://HOST/PATH, or add --repo URL")
		}
		var err error
		if configured, err = l.configured(alias); err != nil {
			return nil, err
		}
		ref.Repository, ref.Chart = configured.URL, inside
	}
	access, err := l.access(configured)
	if err != nil {
		return nil, err
	}
	return chart.Pull(ctx, ref, access, helmLimits)
}

// helmLimits are wider than the controller's, since helm has none and the memory is the user's own.
var helmLimits = chart.Limits{Index: 512 << 20, Chart: 100 << 20}

// configured returns a repository that helm repo add has stored.
func (l Locator) configured(alias string) (Repository, error) {
	path := cmp.Or(l.RepositoryConfig, os.Getenv("HELM_REPOSITORY_CONFIG"), helmpath.ConfigPath("repositories.yaml"))
	var file struct {
		Repositories []Repository `json:"repositories"`
	}
	data, err := os.ReadFile(path) //nolint:gosec // The user names the file.
	if err == nil {
		err = yaml.Unmarshal(data, &file)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Repository{}, fmt.Errorf("%s: %w", path, err)
	}
	i := slices.IndexFunc(file.Repositories, func(r Repository) bool { return r.Name == alias })
	if i < 0 {
		return Repository{}, fmt.Errorf("there is no such folder or file, and %s has no repository %q; add it with helm repo add, or use --repo URL", path, alias)
	}
	return file.Repositories[i], nil
}

func (l Locator) access(configured Repository) (access chart.Access, err error) {
	read := func(given, stored string) []byte {
		if given == "" && stored == "" {
			return nil
		}
		data, readErr := os.ReadFile(cmp.Or(given, stored))
		err = errors.Join(err, readErr)
		return data
	}
	access = chart.Access{
		Username: cmp.Or(l.Username, configured.Username), Password: cmp.Or(l.Password, configured.Password),
		PassCredentials: l.PassCredentials || configured.PassCredentials, InsecureSkipVerify: l.InsecureSkipTLSVerify || configured.InsecureSkipTLSVerify,
		CA: read(l.CAFile, configured.CAFile), Cert: read(l.CertFile, configured.CertFile), Key: read(l.KeyFile, configured.KeyFile), PlainHTTP: l.PlainHTTP,
	}
	if err == nil {
		access.Registry, err = chart.StoredCredentials(l.RegistryConfig)
	}
	return access, err
}

// redactURL hides the password in a chart's address.
func redactURL(name string) string {
	if address, err := url.Parse(name); err == nil && address.User != nil {
		return address.Redacted()
	}
	return name
}
