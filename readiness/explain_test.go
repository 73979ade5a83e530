package readiness

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func refusal(code int32, message string, causes ...metav1.StatusCause) error {
	return fmt.Errorf("applying: %w", &apierrors.StatusError{ErrStatus: metav1.Status{Code: code, Message: message, Details: &metav1.StatusDetails{Causes: causes}}})
}

func TestErrorsAreExplainedWithTheirBlocker(t *testing.T) {
	web, widget := deploymentKind.named("ns", "web"), Ref{"example.com", "v1", "Widget", "ns", "w"}
	fault := func(e *field.Error) error { return apierrors.NewInvalid(web.groupKind(), "web", field.ErrorList{e}) }
	path := field.NewPath("spec", "x")
	const webhook = `Internal error occurred: failed calling webhook "w": Post "https://hook.sys.svc:443/v?timeout=10s": `
	for _, c := range []struct {
		ref           Ref
		err           error
		want, blocker string
	}{
		{web, nil, "", ""},
		{web, errors.New("connection reset"), "", ""},
		{web, refusal(409, "the object has been modified"), "", ""},
		{web, refusal(429, "slow down"), "", ""},
		{web, refusal(500, "etcdserver: leader changed"), "", ""},
		{web, refusal(503, "service unavailable"), "", ""},
		{web, refusal(403, "status unknown for quota: q"), "", ""},
		{widget, &meta.NoKindMatchError{}, "Blocked KindNotServed", "Widget"},
		{widget, refusal(404, "the server could not find the requested resource"), "Blocked KindNotServed", "Widget"},
		{widget, refusal(503, "service unavailable"), "Blocked APIUnavailable", ""},
		{widget, refusal(500, webhook+`no endpoints available for service "hook"`), "Blocked WebhookUnavailable", "Service sys/hook"},
		{widget, refusal(500, webhook+"tls: failed to verify certificate: x509: unknown authority"), "Blocked WebhookUnavailable", ""},
		{widget, refusal(500, `conversion webhook for example.com/v1, Kind=Widget failed: Post "https://hook.sys.svc:443/": refused`), "Blocked WebhookUnavailable", "Service sys/hook"},
		{web, refusal(422, `admission webhook "w" denied the request: must be no more than 3`), "Blocked PolicyDenied", ""},
		{web, refusal(409, "conflict", metav1.StatusCause{Type: metav1.CauseTypeFieldManagerConflict}), "Blocked OwnedByAnother", ""},
		{web, refusal(409, `object is being deleted: deployments "web" already exists`), "Blocked Deleting", "Deployment ns/web"},
		{web, refusal(403, "terminated", metav1.StatusCause{Type: "NamespaceTerminating"}), "Blocked NamespaceTerminating", "Namespace ns"},
		{web, refusal(403, "odd"), "Blocked ApplyRejected", ""},
		{web, refusal(401, ""), "Blocked ClusterUnreachable", ""},
		{web, fault(field.Invalid(path, -1, "must be greater than or equal to 0")), "Terminal ManifestInvalid", ""},
		{widget, fault(field.Invalid(path, -1, "must be greater than or equal to 0")), "Blocked ManifestInvalid", ""},
		{web, fault(field.Forbidden(path, "may not be specified when strategy `type` is 'Recreate'")), "Blocked ManifestInvalid", ""},
		{web, fault(field.Invalid(path, 1, "odd")), "Blocked ManifestInvalid", ""},
		{secretKind.named("ns", "sh.helm.release.v1.web.v1"), refusal(413, "too large"), "Terminal RecordTooLarge", ""},
	} {
		var got, blocker string
		if cause := ExplainError(c.ref, c.err); cause != nil {
			if got = string(cause.Verdict) + " " + string(cause.Code); cause.Blocker != nil {
				blocker = cause.Blocker.String()
			}
		}
		if got != c.want || blocker != c.blocker {
			t.Errorf("%v: got %q until %q, want %q until %q", c.err, got, blocker, c.want, c.blocker)
		}
	}
}

func TestNoRefusalOfASecretRepeatsItsValues(t *testing.T) {
	messages := []string{
		"hunter2", `admission webhook "w" denied the request: hunter2`, "ValidatingAdmissionPolicy 'p' with binding 'b' denied request: hunter2",
		`failed calling webhook "w": hunter2`, "failed to create typed patch object: hunter2", "field is immutable: hunter2",
	}
	for _, code := range []int32{400, 403, 404, 409, 413, 422, 500} {
		for _, message := range messages {
			for _, causeType := range []metav1.CauseType{metav1.CauseTypeFieldValueInvalid, metav1.CauseTypeFieldManagerConflict} {
				for _, name := range []string{"", "patch", "data[key]"} {
					cause := ExplainError(secretKind.named("ns", "db"), refusal(code, message, metav1.StatusCause{Type: causeType, Field: name, Message: message}))
					if cause != nil && strings.Contains(cause.Error()+cause.Detail, "hunter2") {
						t.Errorf("%d %s: %v", code, message, cause)
					}
				}
			}
		}
	}
}

func TestEveryCodeIsAValidReasonAndIsListedOnce(t *testing.T) {
	reason, seen := regexp.MustCompile(`^[A-Z][A-Za-z]+$`), map[Code]bool{}
	for _, entry := range Catalogue() {
		if !reason.MatchString(string(entry.Code)) || seen[entry.Code] || entry.Summary == "" || entry.NextStep == "" {
			t.Errorf("bad entry %+v", entry)
		}
		seen[entry.Code] = true
	}
}
