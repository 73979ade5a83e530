package readiness

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
)

// Pauses between polls, and between attempts after an error.
const (
	firstPause  = 200 * time.Millisecond
	longestPoll = 5 * time.Second
	longestWait = 30 * time.Second
)

var errNoInitialState = errors.New("the watch ended before its initial state")

// change is what a feed learned: an error, one object or the whole state. With none, an earlier error is over.
type change struct {
	err     error
	one     *object
	deleted bool
	all     map[string]*object
}

// feed follows one query on one goroutine. It does a reflector's job with a fraction of its memory, can start from
// an apply's response, and polls where it may not watch.
type feed struct {
	observer *Observer
	query    query
	// rules is set if the objects may be targets.
	rules   *Options
	deliver func(change)

	// version is the point to resume from. It is empty when the state has to be read again.
	version string
	// initial collects the state while a watch is sending it.
	initial map[string]*object
	// polling is set while watching is refused.
	polling bool
	// failed is set if the last round ended in an error.
	failed bool
}

func (f *feed) run(ctx context.Context) {
	// A GET is the quickest first look at one object, and often the only one needed.
	getFirst := f.query.Name != "" && f.version == ""
	fresh := wait.Backoff{Duration: firstPause, Factor: 1.5, Jitter: 0.1, Steps: math.MaxInt, Cap: max(longestWait, f.query.discovery)}
	for backoff := fresh; ctx.Err() == nil; getFirst = false {
		began := time.Now()
		err := f.round(ctx, getFirst)
		if ctx.Err() != nil {
			return
		}
		if f.failed = err != nil; f.failed {
			f.deliver(change{err: err})
		}
		// What a diagnosis is refused, it does without.
		if f.query.once || (apierrors.IsForbidden(err) && f.rules == nil) {
			return
		}
		if time.Since(began) > longestWait {
			backoff = fresh
		}
		pause := backoff.Step()
		if f.polling && err == nil {
			pause = min(pause, longestPoll)
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// round brings the state up to date, and keeps it so for as long as one watch lasts.
func (f *feed) round(ctx context.Context, getFirst bool) error {
	if f.query.discovery > 0 {
		return f.discover(ctx)
	}
	path, err := f.observer.collection(f.query.Ref)
	if err != nil {
		return err
	}
	if getFirst || f.polling || f.query.once {
		if err := f.poll(ctx, path); err != nil || f.polling || f.query.once {
			return err
		}
	}
	if f.version != "" {
		if err = f.watch(ctx, path); f.version != "" {
			return f.unlessRefused(ctx, path, err)
		}
	}
	if err = f.watch(ctx, path); f.version == "" && !refused(err) {
		// Not every server can send the initial state in a watch.
		if err = f.list(ctx, path); err == nil {
			err = f.watch(ctx, path)
		}
	}
	return f.unlessRefused(ctx, path, err)
}

func refused(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err)
}

// unlessRefused returns the error of a watch, unless polling can stand in for it.
func (f *feed) unlessRefused(ctx context.Context, path string, err error) error {
	// The whole collection is not found once its CRD is deleted.
	if !refused(err) && !apierrors.IsNotFound(err) {
		return err
	}
	f.polling = refused(err)
	return f.poll(ctx, path)
}

func (f *feed) poll(ctx context.Context, path string) error {
	if f.query.Name == "" {
		return f.list(ctx, path)
	}
	var item json.RawMessage
	err := f.observer.read(ctx, path+"/"+url.PathEscape(f.query.Name), f.query.accept("PartialObjectMetadata"), nil, &item)
	if apierrors.IsNotFound(err) {
		f.version = ""
		return f.replace()
	} else if err != nil {
		return err
	}
	return f.replace(item)
}

func (f *feed) list(ctx context.Context, path string) error {
	var list struct {
		Metadata metadata          `json:"metadata"`
		Items    []json.RawMessage `json:"items"`
	}
	if err := f.observer.read(ctx, path, f.query.accept("PartialObjectMetadataList"), f.query.parameters(), &list); err != nil {
		return err
	}
	if err := f.replace(list.Items...); err != nil {
		return err
	}
	f.version = list.Metadata.ResourceVersion
	return nil
}

func (f *feed) replace(items ...json.RawMessage) error {
	all := make(map[string]*object, len(items))
	for _, item := range items {
		o, err := decode(f.query.Ref, item, f.rules)
		if err != nil {
			return err
		}
		all[o.Name], f.version = o, o.ResourceVersion
	}
	f.deliver(change{all: all})
	return nil
}

// watch resumes from the version, or starts with the initial state if there is none. It clears a version that
// the server no longer has.
func (f *feed) watch(ctx context.Context, path string) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	parameters := f.query.parameters()
	if f.initial = nil; f.version == "" {
		f.initial = map[string]*object{}
		parameters.Set("sendInitialEvents", "true")
		parameters.Set("resourceVersionMatch", "NotOlderThan")
	} else {
		parameters.Set("resourceVersion", f.version)
	}
	err := f.observer.stream(ctx, path, f.query, parameters, f.receive)
	if apierrors.IsResourceExpired(err) || apierrors.IsGone(err) || apierrors.IsTimeout(err) {
		f.version = ""
		return nil
	}
	if err == nil && f.initial != nil {
		return errNoInitialState
	}
	return err
}

func (f *feed) receive(event frame) error {
	if event.Type == opened {
		if f.failed && f.initial == nil {
			f.deliver(change{})
		}
		return nil
	}
	rules := f.rules
	if event.Type == "BOOKMARK" {
		rules = nil
	}
	o, err := decode(f.query.Ref, event.Object, rules)
	switch {
	case err != nil:
		return err
	case f.initial != nil && o.Annotations.InitialEnd == "true" && event.Type == "BOOKMARK":
		f.deliver(change{all: f.initial})
		f.initial = nil
	case event.Type == "BOOKMARK":
	case f.initial == nil:
		f.deliver(change{one: o, deleted: event.Type == "DELETED"})
	case event.Type == "DELETED":
		delete(f.initial, o.Name)
	default:
		f.initial[o.Name] = o
	}
	if f.initial == nil {
		f.version = o.ResourceVersion
	}
	return nil
}

// discover presents a served kind as one nameless object, which has a status if the kind has that subresource.
func (f *feed) discover(ctx context.Context) error {
	served, hasStatus, err := f.observer.discover(ctx, f.query.Ref)
	if err != nil {
		return err
	}
	all := map[string]*object{}
	if served {
		all[""] = &object{hasStatus: hasStatus}
	}
	f.deliver(change{all: all})
	return nil
}
