package chart

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/opencontainers/go-digest"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/ignore"

	"github.com/headwaycd/headway/internal/artifact"
)

// maxLocalDependencies bounds the charts that one build takes from a tree, and so ends cycles.
const maxLocalDependencies = 100

// Tree is an archive of a source tree in the store, such as a Git checkout. It
// is never unpacked to disk: each use reads only the files that it needs.
type Tree struct {
	Digest digest.Digest
	// Remote fetches a dependency that lives in a repository or registry.
	Remote func(repository, name, versions string) (Archive, error)
}

// Describe returns the name and version of the chart at a path in a tree.
func (c *Client) Describe(tree Tree, at string) (name, version string, err error) {
	defer c.unpack()()
	chart, _, err := c.readChart(tree, inside(at))
	if err != nil {
		return "", "", err
	}
	metadata, err := parseMetadata(chart[chartFile])
	if err != nil {
		return "", "", fmt.Errorf("%w: %w", ErrInvalidReference, err)
	}
	return metadata.Name, metadata.Version, nil
}

// Build packages the chart at a path in a tree, which is a folder or an
// archive. Values files are paths in the tree. A folder gets the dependencies that it lacks.
func (c *Client) Build(tree Tree, at string, changes Changes) (Package, error) {
	b := &builder{Client: c, tree: tree, endTurn: c.unpack()}
	defer func() { b.endTurn() }()
	chart, packed, err := c.readChart(tree, inside(at))
	if err != nil {
		return Package{}, err
	}
	if packed != nil && changes.None() {
		var result Package
		result.Blob, err = c.store.Put(bytes.NewReader(packed), c.expectChart("", &result.Archive))
		return result, err
	}
	if packed == nil {
		if err := b.addDependencies(chart, inside(at)); err != nil {
			return Package{}, err
		}
	}
	var values files
	if len(changes.ValuesFiles) > 0 {
		values, err = c.readTree(tree, "", func(name string) bool {
			return slices.ContainsFunc(changes.ValuesFiles, func(wanted string) bool { return inside(wanted) == name })
		})
		if err != nil {
			return Package{}, err
		}
	}
	return c.pack(chart, values, changes)
}

// readTree returns the wanted files. The one named packed may be as large as a chart.
func (c *Client) readTree(tree Tree, packed string, wanted func(name string) bool) (files, error) {
	f, err := c.store.Read(tree.Digest)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	found, total := files{}, int64(0)
	return found, walk(f, c.limits.Artifact, func(name string, h *tar.Header, content io.Reader) (err error) {
		if !wanted(name) {
			return nil
		}
		if total += h.Size; total > maxUnpackedChart {
			return fmt.Errorf("the chart's folder is %w", artifact.TooLargeError{Limit: maxUnpackedChart})
		}
		limit := c.limits.ChartFile
		if name == packed {
			limit = c.limits.Chart
		}
		found[name], err = readFile(name, h, content, limit)
		return err
	})
}

// readChart returns a chart's files and, if the path is an archive, that archive.
func (c *Client) readChart(tree Tree, at string) (chart files, packed []byte, err error) {
	prefix := strings.TrimPrefix(at+"/", "/")
	found, err := c.readTree(tree, at, func(name string) bool { return name == prefix+ignore.HelmIgnore })
	if err != nil {
		return nil, nil, err
	}
	rules, err := ignore.Parse(bytes.NewReader(found[prefix+ignore.HelmIgnore]))
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", prefix+ignore.HelmIgnore, err)
	}
	rules.AddDefaults()
	found, err = c.readTree(tree, at, func(name string) bool {
		inner, under := strings.CutPrefix(name, prefix)
		return name == at || (under && !ignored(rules, inner))
	})
	if err != nil {
		return nil, nil, err
	}
	if packed, ok := found[at]; ok {
		chart, err = unpackChart(bytes.NewReader(packed))
		return chart, packed, err
	}
	chart = files{}
	for name, data := range found {
		chart[strings.TrimPrefix(name, prefix)] = data
	}
	if chart[chartFile] == nil {
		return nil, nil, fmt.Errorf("%w: the source has no chart at path %q", ErrInvalidReference, at)
	}
	return chart, nil, nil
}

// ignored reports whether the rules exclude a file, or a folder above it.
func ignored(rules *ignore.Rules, name string) bool {
	for info := fileInfo(tar.TypeReg); name != "."; name, info = path.Dir(name), fileInfo(tar.TypeDir) {
		if rules.Ignore(name, info) {
			return true
		}
	}
	return false
}

func fileInfo(kind byte) fs.FileInfo { return (&tar.Header{Typeflag: kind}).FileInfo() }

type builder struct {
	*Client
	tree    Tree
	locals  int
	growth  growth
	endTurn func()
}

// addDependencies adds those that are not in charts/ yet, at the locked versions if there is a lock file.
func (b *builder) addDependencies(chart files, at string) error {
	loaded, err := chart.load(&b.growth)
	if err != nil {
		return fmt.Errorf("loading the chart at path %q: %w", at, err)
	}
	required := loaded.Metadata.Dependencies
	if loaded.Lock != nil {
		required = loaded.Lock.Dependencies
	}
	for _, d := range required {
		if d == nil || slices.ContainsFunc(loaded.Dependencies(), func(c *helmchart.Chart) bool { return c.Name() == d.Name || c.Name() == d.Alias }) {
			continue
		}
		fetch := b.remoteDependency
		if d.Repository == "" || strings.HasPrefix(d.Repository, "file://") {
			fetch = func(d *helmchart.Dependency) (string, []byte, error) { return b.localDependency(d, at) }
		}
		version, data, err := fetch(d)
		if err == nil {
			err = b.growth.add(data)
		}
		if err != nil {
			return fmt.Errorf("%w %q: %w", ErrDependency, d.Name, err)
		}
		chart["charts/"+path.Base(d.Name)+"-"+version+".tgz"] = data
	}
	return nil
}

func (b *builder) remoteDependency(d *helmchart.Dependency) (version string, data []byte, err error) {
	// A slow host must not keep other builds waiting.
	b.endTurn()
	archive, err := b.tree.Remote(d.Repository, d.Name, d.Version)
	b.endTurn = b.unpack()
	if err != nil {
		return "", nil, err
	}
	file, _ := b.store.Path(archive.Digest)
	data, err = os.ReadFile(file)
	return archive.Version, data, err
}

func (b *builder) localDependency(d *helmchart.Dependency, parent string) (version string, data []byte, err error) {
	if b.locals++; b.locals > maxLocalDependencies {
		return "", nil, fmt.Errorf("more than %d local dependencies, or a cycle of them", maxLocalDependencies)
	}
	at := inside(path.Join(parent, strings.TrimPrefix(d.Repository, "file://")))
	if d.Repository == "" {
		at = path.Join(at, "charts", inside(d.Name))
	}
	chart, packed, err := b.readChart(b.tree, at)
	if err != nil {
		return "", nil, err
	}
	metadata, err := parseMetadata(chart[chartFile])
	if err != nil {
		return "", nil, err
	}
	constraint, err := parseRange(d.Version)
	if err != nil {
		return "", nil, err
	}
	if !constraint.Check(semver.MustParse(metadata.Version)) {
		return "", nil, fmt.Errorf("the chart at path %q has version %s, which is not in %q", at, metadata.Version, d.Version)
	}
	if packed != nil {
		return metadata.Version, packed, nil
	}
	if err := b.addDependencies(chart, at); err != nil {
		return "", nil, err
	}
	var out bytes.Buffer
	err = chart.writeArchive(&out, metadata.Name)
	return metadata.Version, out.Bytes(), err
}
