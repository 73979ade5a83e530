package release

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/readiness"
)

// blockerWatch ends a pause early, when what stopped the last attempt has gone.
type blockerWatch struct {
	target *readiness.Target
	watch  *readiness.Watch
	// spent is the blocker that ended the last pause. It did not help if it is named again.
	spent *readiness.Target
}

func (b *blockerWatch) start(ctx context.Context, observer *readiness.Observer, wake func()) {
	if b.target == nil || b.watch != nil || b.spent != nil && b.spent.Ref == b.target.Ref {
		return
	}
	b.watch = observer.Watch(ctx, []readiness.Target{*b.target}, readiness.Options{}, wake)
}

func (b *blockerWatch) cleared() bool {
	return b.watch != nil && b.watch.Report().Verdict == readiness.Done
}

// attempting ends the watch, at the start of another attempt.
func (b *blockerWatch) attempting() {
	var spent *readiness.Target
	if b.cleared() {
		spent = b.target
	}
	b.reset()
	b.spent = spent
}

func (b *blockerWatch) reset() {
	if b.watch != nil {
		b.watch.Stop()
	}
	*b = blockerWatch{}
}

// A failure that wrote no record has no checkpoint for its blocker. So that the watch outlasts a
// restart, the status names it, as in: Service "shop/hooks" of v1 is reachable.
const blockerFormat = "%s %q of %s is %s"

var goalWords = []string{
	readiness.Ready: "ready", readiness.Complete: "complete", readiness.Gone: "gone",
	readiness.Exists: "there", readiness.Served: "served", readiness.Reachable: "reachable",
}

// storeBlocker names a blocker in the status, unless its name must not be shown.
func (p *pass) storeBlocker(target readiness.Target) {
	version := schema.GroupVersion{Group: target.Group, Version: target.Version}
	name := strings.TrimPrefix(target.Namespace+"/"+target.Name, "/")
	text := fmt.Sprintf(blockerFormat, target.Kind, name, version, goalWords[target.Goal])
	if plainText(p.redact(text)) == text {
		plan.NoteBlocker(p.hr, text)
	}
}

// storedBlocker returns the blocker that the status names, or nil.
func (p *pass) storedBlocker() *readiness.Target {
	var kind, name, version, goal string
	if _, err := fmt.Sscanf(plan.Blocker(p.hr), blockerFormat, &kind, &name, &version, &goal); err != nil || !slices.Contains(goalWords, goal) {
		return nil
	}
	gvk := schema.FromAPIVersionAndKind(version, kind)
	ref := readiness.Ref{Group: gvk.Group, Version: gvk.Version, Kind: kind, Name: name}
	if namespace, name, namespaced := strings.Cut(name, "/"); namespaced {
		ref.Namespace, ref.Name = namespace, name
	}
	return &readiness.Target{Ref: ref, Goal: readiness.Goal(slices.Index(goalWords, goal))}
}
