package rig_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/headwaycd/headway/test/programs"
	"github.com/headwaycd/headway/test/rig"
)

func TestHelmReadsTheRepositoryUnlessItIsDown(t *testing.T) {
	t.Parallel()
	helm, err := programs.Helm(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	repo := rig.NewRepository()
	defer repo.Close()
	repo.PadIndex(300 << 10)
	for _, version := range []string{"1.9.0", "1.10.0"} {
		if err := repo.Add(rig.NewChart("app", version, map[string]string{"templates/a.yaml": "version: {{ .Chart.Version }}"})); err != nil {
			t.Fatal(err)
		}
	}
	template := func(source ...string) ([]byte, error) {
		cmd := exec.CommandContext(t.Context(), helm, append([]string{"template"}, source...)...)
		cmd.Env = []string{"HOME=" + t.TempDir(), "TMPDIR=" + os.TempDir()}
		return cmd.CombinedOutput()
	}

	if out, err := template("app", "--repo", repo.URL()); err != nil || !strings.Contains(string(out), "version: 1.10.0") {
		t.Fatalf("%v: %s", err, out)
	}
	if repo.Downloads() != 1 || repo.IndexFetches() != 1 {
		t.Errorf("counted %d downloads and %d index fetches, want one of each", repo.Downloads(), repo.IndexFetches())
	}
	if out, err := template(repo.OCIURL()+"/app", "--plain-http"); err != nil || !strings.Contains(string(out), "version: 1.10.0") {
		t.Errorf("as a registry: %v: %s", err, out)
	}
	repo.SetDown(true)
	if out, err := template("app", "--repo", repo.URL()); err == nil || !strings.Contains(string(out), "503") {
		t.Errorf("%v: %s", err, out)
	}
}
