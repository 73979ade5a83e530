package fault

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/headwaycd/headway/test/cluster/proxy"
	"github.com/headwaycd/headway/test/programs"
	"github.com/headwaycd/headway/test/rig"
)

// helming runs the helm command on the release while a write is on its way.
func helming(t *testing.T, args ...string) fault {
	t.Helper()
	helm, err := programs.Helm(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	home, turns := t.TempDir(), make(chan struct{}, 4)
	return fault{"helm " + args[0] + " before", func(_ context.Context, s *subject, struck func()) proxy.Fault {
		defer struck()
		turns <- struct{}{}
		defer func() { <-turns }()
		command := exec.CommandContext(s.context(), helm, append(slices.Clone(args), "--namespace", s.ns, "--no-hooks", "--force-conflicts")...)
		command.Env = []string{"KUBECONFIG=" + local.KubeconfigPath(), "HOME=" + home}
		// A pending record is a lock that helm upgrade respects, and helm rollback does not.
		if out, err := command.CombinedOutput(); err != nil && !strings.Contains(string(out), "another operation") {
			s.must(fmt.Errorf("%w: %s", err, out))
		}
		return proxy.Fault{}
	}}
}

func TestTheSpecPrevailsOverTheHelmCommandAtAnyWrite(t *testing.T) {
	share(t)
	w := newSweep(newArena(t), upgrade)
	w.want, w.meddles = w.want.anyPath(), true
	w.after = func(subjects []*subject) {
		// A settled release looks at its records again at its interval, or when asked.
		w.await("the upgrade", subjects, (*subject).settled)
		each(subjects, func(s *subject) {
			s.patch(rig.Releases, "app", `{"metadata":{"annotations":{"reconcile.fluxcd.io/requestedAt":"now"}}}`)
		})
	}
	faults := []fault{helming(t, "rollback", "app", "1"), helming(t, "upgrade", "app", chartPath, "--set", "message=manual")}
	t.Logf("upgrade, with the helm command: %d points", w.run(w.points(faults, 4)))
}
