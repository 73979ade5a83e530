package readiness

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	readTimeout = 30 * time.Second
	// maxErrorBody bounds what is read of a failed response.
	maxErrorBody = 64 << 10
)

// query selects what a feed follows. Equal queries within a Watch share one feed.
type query struct {
	// Ref gives the kind and namespace, and the name if one object is meant.
	Ref
	labels, fields string
	// metadataOnly keeps the contents of Secrets and other large objects off the wire.
	metadataOnly bool
	// once reads and does not follow.
	once bool
	// untilFound follows a name only until the object exists.
	untilFound bool
	// discovery asks whether the kind is served. That cannot be watched, so it is polled, with pauses up to this.
	discovery time.Duration
	// epoch has no meaning, except that a query with another epoch is asked anew.
	epoch string
}

func (q query) parameters() url.Values {
	values := url.Values{}
	if q.labels != "" {
		values.Set("labelSelector", q.labels)
	}
	if q.Name != "" {
		values.Set("fieldSelector", fields.OneTermEqualSelector("metadata.name", q.Name).String())
	} else if q.fields != "" {
		values.Set("fieldSelector", q.fields)
	}
	return values
}

func (q query) accept(as string) string {
	if q.metadataOnly {
		return "application/json;as=" + as + ";g=meta.k8s.io;v=v1,application/json"
	}
	return "application/json"
}

// collection returns the path under which objects of ref's kind and namespace are listed.
func (o *Observer) collection(ref Ref) (string, error) {
	for _, segment := range []string{ref.Group, ref.Version, ref.Namespace, ref.Name} {
		if problems := content.IsPathSegmentName(segment); len(problems) > 0 {
			return "", apierrors.NewBadRequest("a name " + problems[0])
		}
	}
	resource, _ := meta.UnsafeGuessKindToResource(ref.groupVersionKind())
	// What a diagnosis reads has a regular plural, and is spared a round of discovery.
	namespaced := ref.runsPods() || ref.of(eventKind, secretKind, configMapKind, serviceAccountKind, claimKind, endpointSliceKind)
	if regular := namespaced || ref.of(storageClassKind, priorityClassKind, runtimeClassKind, crdKind); !regular || ref.Version == "" {
		mapping, err := o.mapper.RESTMapping(ref.groupKind(), strings.Fields(ref.Version)...)
		if err != nil {
			return "", err
		}
		resource, namespaced = mapping.Resource, mapping.Scope.Name() == meta.RESTScopeNameNamespace
	}
	if !namespaced {
		return path.Join(apiPath(resource.GroupVersion()), resource.Resource), nil
	}
	if ref.Namespace == "" {
		return "", apierrors.NewBadRequest("a namespace is required")
	}
	return path.Join(apiPath(resource.GroupVersion()), "namespaces", ref.Namespace, resource.Resource), nil
}

func apiPath(gv schema.GroupVersion) string {
	if gv.Group == "" {
		return path.Join("/api", gv.Version)
	}
	return path.Join("/apis", gv.Group, gv.Version)
}

// open sends a GET and returns the body of a successful response, or else the server's Status as an error.
func (o *Observer) open(ctx context.Context, path, accept string, parameters url.Values) (io.ReadCloser, error) {
	address := o.server.JoinPath(path)
	address.RawQuery = parameters.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", accept)
	// A decompressor would stay allocated for as long as a watch lasts.
	request.Header.Set("Accept-Encoding", "identity")
	response, err := o.client.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBody)) // The code says enough without it.
	return nil, statusError(response.StatusCode, body)
}

func statusError(code int, body []byte) error {
	var status metav1.Status
	if json.Unmarshal(body, &status) != nil || status.Code == 0 {
		return apierrors.NewGenericServerResponse(code, http.MethodGet, schema.GroupResource{}, "", "", 0, false)
	}
	return &apierrors.StatusError{ErrStatus: status}
}

// read decodes the answer to one GET. Reads take turns, so that a thousand targets do not arrive at once.
func (o *Observer) read(ctx context.Context, path, accept string, parameters url.Values, into any) error {
	select {
	case o.turns <- struct{}{}:
		defer func() { <-o.turns }()
	case <-ctx.Done():
		return ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	body, err := o.open(ctx, path, accept, parameters)
	if err != nil {
		return err
	}
	defer body.Close()
	data, err := io.ReadAll(body)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

// frame is one event of a watch.
type frame struct {
	Type   string          `json:"type"`
	Object json.RawMessage `json:"object"`
}

// opened is the type of the frame that stream puts first.
const opened = "OPENED"

// stream passes each event of a watch to handle, until either fails or the server ends the watch.
func (o *Observer) stream(ctx context.Context, path string, q query, parameters url.Values, handle func(frame) error) error {
	parameters.Set("watch", "true")
	parameters.Set("allowWatchBookmarks", "true")
	parameters.Set("pretty", "false")
	body, err := o.open(ctx, path, q.accept("PartialObjectMetadata"), parameters)
	if err != nil {
		return err
	}
	defer body.Close()
	if err := handle(frame{Type: opened}); err != nil {
		return err
	}
	// Events come one to a line. Unlike a json.Decoder, this keeps no buffer the size of the largest one.
	lines := bufio.NewReaderSize(body, 512)
	for {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		var event frame
		if err := json.Unmarshal(line, &event); err != nil {
			return err
		}
		if event.Type == "ERROR" {
			return statusError(http.StatusInternalServerError, event.Object)
		}
		if err := handle(event); err != nil {
			return err
		}
	}
}

// remembered answers a single question to discovery from memory, if it can.
func (o *Observer) remembered(q query) sight {
	if q.discovery == 0 || !q.once {
		return sight{}
	}
	value, _ := o.subresources.Get(q.groupVersionKind())
	hasStatus, found := value.(bool)
	return sight{known: found, items: map[string]*object{"": {hasStatus: hasStatus}}}
}

// discover reports whether ref's kind is served, and whether it has a status subresource.
func (o *Observer) discover(ctx context.Context, ref Ref) (served, hasStatus bool, err error) {
	var list metav1.APIResourceList
	if err := o.read(ctx, apiPath(ref.groupVersion()), "application/json", nil, &list); apierrors.IsNotFound(err) {
		return false, false, nil
	} else if err != nil {
		return false, false, err
	}
	for _, resource := range list.APIResources {
		if resource.Kind == ref.Kind {
			served = served || !strings.Contains(resource.Name, "/")
			hasStatus = hasStatus || strings.HasSuffix(resource.Name, "/status")
		}
	}
	if served {
		o.subresources.Set(ref.groupVersionKind(), hasStatus, discoveryLifetime)
	}
	return served, hasStatus, nil
}
