package proxy

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"
)

// Request is one request to the API server.
type Request struct {
	Time time.Time
	// Verb is get, list, watch, create, update, patch, apply, delete or deletecollection.
	Verb string
	// Resource is empty for discovery and other paths that name none.
	Group, Resource, Subresource, Namespace, Name string
	// URI is the path and the query.
	URI       string
	DryRun    bool
	UserAgent string
	// User is the impersonated user, if any.
	User string

	// Status is 0 until the reply begins.
	Status int
	// Sent and Received are the bodies' sizes on the wire, as the client sees them.
	Sent, Received int64
	// Open is true until the reply has ended.
	Open bool
	// Earlier marks a request that began before the last Reset. Its later bytes count; it does not.
	Earlier bool
}

// IsWrite reports whether the request asks for a change.
func (r Request) IsWrite() bool {
	return !r.DryRun && r.Resource != "" && r.Verb != "get" && r.Verb != "list" && !r.IsWatch()
}

// IsWatch reports whether the request is a watch.
func (r Request) IsWatch() bool { return r.Verb == "watch" }

// Class returns the verb and the resource, such as "patch helmreleases/status" or "get discovery".
func (r Request) Class() string {
	return r.Verb + " " + cmp.Or(path.Join(r.Resource, r.Subresource), "discovery")
}

func (r Request) String() string {
	return fmt.Sprintf("%s %s: %d, sent %d, received %d", r.Verb, r.URI, r.Status, r.Sent, r.Received)
}

// Log is requests, in the order in which they began.
type Log []Request

// Where returns the requests that keep accepts.
func (l Log) Where(keep func(Request) bool) Log {
	return slices.DeleteFunc(slices.Clone(l), func(r Request) bool { return !keep(r) })
}

// In returns the requests that name the namespace.
func (l Log) In(namespace string) Log {
	return l.Where(func(r Request) bool { return r.Namespace == namespace })
}

// Writes returns the requests that ask for a change.
func (l Log) Writes() Log { return l.Where(Request.IsWrite) }

// OpenWatches returns the watches that have not ended.
func (l Log) OpenWatches() Log {
	return l.Where(func(r Request) bool { return r.IsWatch() && r.Open })
}

// Totals is the sum of some requests.
type Totals struct {
	Requests       int
	Sent, Received int64
}

func (t Totals) add(r Request) Totals {
	if !r.Earlier {
		t.Requests++
	}
	t.Sent += r.Sent
	t.Received += r.Received
	return t
}

// Total sums the log.
func (l Log) Total() Totals {
	var total Totals
	for _, r := range l {
		total = total.add(r)
	}
	return total
}

// By sums the log for each value of a key, such as Request.Class.
func (l Log) By(key func(Request) string) map[string]Totals {
	totals := map[string]Totals{}
	for _, r := range l {
		totals[key(r)] = totals[key(r)].add(r)
	}
	return totals
}

// String gives the totals of each class of request, a line each.
func (l Log) String() string {
	var b strings.Builder
	totals := l.By(Request.Class)
	for _, class := range slices.Sorted(maps.Keys(totals)) {
		if t := totals[class]; t != (Totals{}) {
			fmt.Fprintf(&b, "%6d %-44s sent %9d, received %9d\n", t.Requests, class, t.Sent, t.Received)
		}
	}
	return b.String()
}
