package application

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/headwaycd/headway/api/v1alpha1"
)

const (
	// recheck is the pause before another look at an obstacle that no watch reports on.
	recheck = 15 * time.Second
	// afterConflict is the pause after a write from a stale cache, in case the newer version brings no event.
	afterConflict = time.Second
)

// refusal is an error that belongs in a status.
type refusal struct {
	reason, message string
	// final means that only another spec can help.
	final bool
}

func refuse(reason, format string, args ...any) *refusal {
	return &refusal{reason: reason, message: fmt.Sprintf(format, args...)}
}

func (r *refusal) forGood() *refusal {
	r.final = true
	return r
}

func (r *refusal) Error() string { return r.message }

func (r *refusal) conditions() []metav1.Condition {
	why := condition(v1alpha1.BlockedCondition, metav1.ConditionTrue, r.reason, r.message)
	if r.final {
		why.Type = meta.StalledCondition
	}
	return []metav1.Condition{condition(meta.ReadyCondition, metav1.ConditionFalse, r.reason, r.message), why}
}

// asRefusal returns nil for an error that is no user's concern, such as a lost connection.
func asRefusal(err error) *refusal {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r
	}
	if isMalformed(err) || apierrors.IsForbidden(err) || apierrors.IsInternalError(err) {
		return refuse(v1alpha1.ReasonWriteRefused, "%v", err)
	}
	return nil
}

func isMalformed(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err)
}

// outcome turns the error of a pass into its result. After a pass without one, the next is due after idle, or never for 0.
func outcome(err error, idle time.Duration) (reconcile.Result, error) {
	switch r := asRefusal(err); {
	case err == nil, r != nil && r.final:
		return reconcile.Result{RequeueAfter: idle}, nil
	case r != nil:
		return reconcile.Result{RequeueAfter: recheck}, nil //nolint:nilerr // A refusal is reported in the status.
	case apierrors.IsConflict(err), apierrors.IsNotFound(err):
		return reconcile.Result{RequeueAfter: afterConflict}, nil
	}
	return reconcile.Result{}, err
}

// causesOf lists the fields that the API server found fault with, without the object's name.
func causesOf(err error) string {
	var causes []string
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && status.ErrStatus.Details != nil {
		for _, cause := range status.ErrStatus.Details.Causes {
			if cause.Field != "" {
				causes = append(causes, cause.Field+": "+cause.Message)
			}
		}
	}
	slices.Sort(causes)
	return strings.Join(causes, "; ")
}

// violatesSchema tells the API server's own validation from that of admission policies, which name no field.
func violatesSchema(err error) bool { return apierrors.IsInvalid(err) && causesOf(err) != "" }
