package drift

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"sync"

	"github.com/headwaycd/headway/internal/cluster"
	"github.com/headwaycd/headway/internal/manifest"
)

// Memo remembers which objects of one release, on one cluster, were in order, and at which resourceVersion.
// The zero value is ready for use, by one Detect at a time.
type Memo struct {
	settings [sha256.Size]byte
	inOrder  map[cluster.Ref]checked
}

type checked struct {
	object          [sha256.Size]byte
	resourceVersion string
}

// memoPass builds the Memo's next content, so that it holds only the objects of the last manifest.
type memoPass struct {
	memo *Memo
	mu   sync.Mutex
	next map[cluster.Ref]checked
}

func (m *Memo) begin(input Input) *memoPass {
	if m == nil {
		m = &Memo{}
	}
	input.Objects, input.Dropped, input.Memo = nil, nil, nil
	data, _ := json.Marshal(input) // Strings always encode.
	if settings := sha256.Sum256(data); settings != m.settings {
		*m = Memo{settings: settings}
	}
	return &memoPass{memo: m, next: map[cluster.Ref]checked{}}
}

func (p *memoPass) finish() { p.memo.inOrder = p.next }

// stillInOrder reads no more than the object's metadata. In doubt it says no, and the full check reports any error.
func (p *memoPass) stillInOrder(ctx context.Context, client *cluster.Client, ref cluster.Ref, object manifest.Object) bool {
	last, ok := p.memo.inOrder[ref]
	if !ok || last.object != sha256.Sum256(object.JSON) {
		return false
	}
	live, err := client.GetMetadata(ctx, ref)
	if err != nil || live.ResourceVersion != last.resourceVersion {
		return false
	}
	p.note(ref, object, last.resourceVersion)
	return true
}

func (p *memoPass) note(ref cluster.Ref, object manifest.Object, resourceVersion string) {
	entry := checked{object: sha256.Sum256(object.JSON), resourceVersion: resourceVersion}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.next[ref] = entry
}
