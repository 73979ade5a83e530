package release

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/headwaycd/headway/internal/cluster"
	"github.com/headwaycd/headway/internal/plan"
	"github.com/headwaycd/headway/internal/render"
	"github.com/headwaycd/headway/readiness"
)

// valuesMemory stands in for a release's values between renders.
type valuesMemory struct {
	// read means that digest, or else fault, is that of the objects in sources.
	read    bool
	digest  string
	fault   *hold
	sources []valuesSource
	// secrets are those of the current values and of the ones before, which may still be rolling out.
	secrets      [2]render.Redactor
	secretsKnown bool
	// stored hides what the record storedIn may hold of earlier Secrets.
	stored   render.Redactor
	storedIn types.UID
	// changed is set by the watches of a stuck release.
	changed atomic.Bool
}

// valuesSource is a Secret or ConfigMap as it was read. A missing one has no version.
type valuesSource struct {
	kind, name, version string
	// watchedVersion is what the cache of watched objects had at the time, if anything.
	watchedVersion string
}

func (v *valuesMemory) forget() { v.read = false }

// valuesReader notes what composing the values reads.
type valuesReader struct {
	client.Reader
	pass    *pass
	sources []valuesSource
}

func (r *valuesReader) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	source := valuesSource{kind: configMapKind.Kind, name: key.Name}
	if _, isSecret := object.(*corev1.Secret); isSecret {
		source.kind = secretKind.Kind
	}
	source.watchedVersion = r.pass.watchedVersion(ctx, source.kind, key.Namespace, key.Name)
	err := r.Reader.Get(ctx, key, object, options...)
	source.version = object.GetResourceVersion()
	r.sources = append(r.sources, source)
	return err
}

// readValues brings the digest up to date. It reads the objects only if they may have changed, or
// if the values themselves are needed.
func (p *pass) readValues(ctx context.Context, needed bool) (*hold, error) {
	memory := &p.m.values
	if p.inputs.values != nil || !needed && p.valuesCurrent(ctx) {
		return memory.fault, nil
	}
	p.m.unwatchValues()
	memory.forget()
	memory.changed.Store(false)
	reader := &valuesReader{Reader: p.live, pass: p}
	values, err := render.ComposeValues(ctx, reader, p.hr)
	memory.sources, memory.fault = reader.sources, nil
	if fault, ok := errors.AsType[*render.ValuesError](err); ok {
		memory.read, memory.fault = true, &hold{reason: valuesErrorReason, message: fault.Error(), code: readiness.CodeValuesInvalid}
		if fault.Missing {
			memory.fault.code = readiness.CodeValuesMissing
		}
		return memory.fault, nil
	} else if err != nil {
		return nil, err
	}
	if values.Digest != memory.digest {
		memory.secrets[1] = memory.secrets[0]
	}
	memory.read, memory.digest, memory.secrets[0], memory.secretsKnown = true, values.Digest, values.Secrets, true
	p.inputs.values = values.Map
	return nil, nil
}

func (p *pass) valuesCurrent(ctx context.Context) bool {
	memory := &p.m.values
	return memory.read && !memory.changed.Load() && !slices.ContainsFunc(memory.sources, func(source valuesSource) bool {
		watched := p.watchedVersion(ctx, source.kind, p.hr.Namespace, source.name)
		unwatched := watched == "" && p.m.stopValuesWatch == nil
		return watched != source.watchedVersion || p.requests.pass || unwatched && p.recheck
	})
}

// watchValues wakes a stuck release when one of its values objects changes, labelled or not:
// that is how most such releases are mended.
func (p *pass) watchValues() {
	if p.m.stopValuesWatch != nil || len(p.m.values.sources) == 0 {
		return
	}
	m, local := p.m, p.local
	ctx, stop := context.WithCancel(p.lifetime)
	m.stopValuesWatch = stop
	for _, source := range m.values.sources {
		ref := cluster.Ref{Version: "v1", Kind: source.kind, Namespace: p.hr.Namespace, Name: source.name}
		go func() {
			pauses := wait.Backoff{Duration: time.Second, Factor: 2, Jitter: 0.1, Steps: 8}
			err := pauses.DelayFunc().Until(ctx, true, false, func(ctx context.Context) (bool, error) {
				return local.AwaitChange(ctx, ref, source.version) == nil, nil
			})
			if err == nil {
				m.values.changed.Store(true)
				m.wake()
			}
		}()
	}
}

func (m *memory) unwatchValues() {
	if m.stopValuesWatch != nil {
		m.stopValuesWatch()
		m.stopValuesWatch = nil
	}
}

// learnStored covers the values of the latest revision where they are not the spec's: when it is a
// rollback or an uninstall, or will be built upon.
func (p *pass) learnStored(ctx context.Context) error {
	head, memory := p.m.release.History().Latest(), &p.m.values
	if head == nil || head.UID == memory.storedIn || !render.UsesSecrets(p.hr) {
		return nil
	}
	if at := head.Checkpoint; !p.hr.GetUpgrade().PreserveValues && (at == nil || at.Operation != plan.OpRollback && !at.Operation.Uninstalls()) {
		return nil
	}
	rec, err := p.m.release.Load(ctx, *head)
	if err != nil {
		return err
	}
	stored, err := rec.Values()
	if err != nil {
		return err
	}
	current := render.Values{Map: p.inputs.values}
	current.HideStored(p.hr, stored)
	memory.stored, memory.storedIn = current.Secrets, head.UID
	return nil
}

// redact removes the values of the release's Secrets from a text.
func (p *pass) redact(text string) string {
	memory := &p.m.values
	return memory.stored.With(memory.secrets[:]...).Redact(text)
}

// describe returns the text of a cause as it may be shown. If the release's Secrets cannot be
// read, their values cannot be told from other text, and the cause is given in general terms.
func (p *pass) describe(code readiness.Code, text string) string {
	if p.m.values.secretsKnown || !render.UsesSecrets(p.hr) {
		return p.redact(text)
	}
	entry, _ := readiness.Lookup(code)
	return entry.Summary + " The details are withheld while the release's values Secrets cannot be read."
}
