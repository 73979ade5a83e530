package cluster

import (
	"context"
	"encoding/json"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
)

// AwaitChange blocks until ref exists at another resourceVersion than the given one (which is empty
// for an object that was missing), or is deleted. It returns an error if the watch ends before that.
func (c *Client) AwaitChange(ctx context.Context, ref Ref, resourceVersion string) error {
	request, err := c.request(ctx, http.MethodGet, ref)
	if err != nil {
		return err
	}
	stream, err := request.SetHeader("Accept", acceptMetadata).Param("watch", "true").
		Param("fieldSelector", fields.OneTermEqualSelector("metadata.name", ref.Name).String()).Stream(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = stream.Close() }()
	// A watch says nothing of an object that went before it began.
	if resourceVersion != "" {
		if _, err := c.GetMetadata(ctx, ref); apierrors.IsNotFound(err) {
			return nil
		} else if err != nil {
			return err
		}
	}
	for events := json.NewDecoder(stream); ; {
		var event struct {
			Type   watch.EventType              `json:"type"`
			Object metav1.PartialObjectMetadata `json:"object"`
		}
		if err := events.Decode(&event); err != nil {
			return err
		}
		if event.Type != watch.Error && event.Object.ResourceVersion != resourceVersion {
			return nil
		}
	}
}
