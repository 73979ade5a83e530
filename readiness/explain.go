package readiness

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var (
	webhookName    = pattern(`(?:failed calling webhook|admission webhook|ValidatingAdmissionPolicy) ["']([^"']+)["']`)
	webhookService = pattern(`https://([a-z0-9-]+)\.([a-z0-9-]+)\.svc\b`)
	sourcePort     = pattern(`[0-9a-f.:\[\]]+:\d+->`)
	forbiddenLead  = pattern(`^(?:.*? failed error: )?(?:Error creating: )?(?:[\w.]+ "[^"]*" is (?:forbidden|invalid): )?`)
	quotaUsage     = pattern(`, used: .*?, limited: `)
	missingAccount = pattern(`error looking up service account ([^/ ]+)/([^: ]+): .*not found`)
	missingClass   = pattern(`no PriorityClass with name (\S+) was found|RuntimeClass "([^"]+)" not found`)
)

// ExplainError explains an error from applying or deleting ref. It returns nil if the error is transient, so that
// the same request may simply be sent again. For a Secret, it repeats none of the server's text about its contents.
func ExplainError(ref Ref, err error) *Cause {
	return explain(ref, err).from(ref)
}

func explain(ref Ref, err error) *Cause {
	if meta.IsNoMatchError(err) {
		return unservedKind(ref)
	}
	var carrier apierrors.APIStatus
	if !errors.As(err, &carrier) {
		return nil
	}
	status := carrier.Status()
	if status.Details == nil {
		status.Details = &metav1.StatusDetails{}
	}
	for _, rule := range []func(Ref, *metav1.Status) *Cause{webhookDown, policyDenial, deletionInTheWay, fieldConflict, notFound, invalid, rejected} {
		if cause := rule(ref, &status); cause != nil {
			return cause
		}
	}
	return nil
}

func kindNotServed(ref Ref) string {
	return "the cluster does not serve kind " + ref.Kind + " in " + ref.groupVersion().String()
}

func unservedKind(ref Ref) *Cause {
	return because(CodeKindNotServed, Blocked, kindNotServed(ref)).until(ref.named("", ""), Served)
}

func webhookDown(ref Ref, status *metav1.Status) *Cause {
	if status.Code < http.StatusInternalServerError {
		return nil
	}
	if status.Code == http.StatusServiceUnavailable && ref.Group != "" && !ref.builtIn() && !strings.Contains(status.Message, "webhook") &&
		containsAny(status.Message, "service unavailable", "currently unable to handle the request", "error trying to reach service") {
		return because(CodeAPIUnavailable, Blocked, "the aggregated API does not answer", apiServiceKind.named("", ref.Version+"."+ref.Group))
	}
	return webhookFailure(ref, status.Message)
}

func webhookFailure(ref Ref, message string) *Cause {
	if !containsAny(message, "failed calling webhook", "conversion webhook for") {
		return nil
	}
	detail := sourcePort().ReplaceAllString(strings.TrimPrefix(message, "Internal error occurred: "), "")
	if ref.of(secretKind) {
		detail = "failed calling webhook " + refuser(message)
	}
	cause := because(CodeWebhookUnavailable, Blocked, detail)
	if match := webhookService().FindStringSubmatch(message); match != nil {
		service := serviceKind.named(match[2], match[1])
		// A certificate is only refused by an endpoint that is ready already.
		if cause = cause.from(service); !containsAny(message, "x509:", "tls:") {
			return cause.until(service, Reachable)
		}
	}
	return cause
}

func refuser(message string) string {
	if match := webhookName().FindStringSubmatch(message); match != nil {
		return `"` + match[1] + `"`
	}
	return "of the cluster"
}

// policyDenial comes before the rules that go by the status code, which a webhook is free to choose.
func policyDenial(ref Ref, status *metav1.Status) *Cause {
	if !containsAny(status.Message, "denied the request", "denied request") {
		return nil
	}
	if ref.of(secretKind) {
		return because(CodePolicyDenied, Blocked, "admission policy "+refuser(status.Message)+" denied the request")
	}
	return because(CodePolicyDenied, Blocked, withoutLead(status.Message))
}

func hasCause(status *metav1.Status, causeType metav1.CauseType) bool {
	return slices.ContainsFunc(status.Details.Causes, func(c metav1.StatusCause) bool { return c.Type == causeType })
}

func deletionInTheWay(ref Ref, status *metav1.Status) *Cause {
	switch {
	case hasCause(status, "NamespaceTerminating"):
		namespace := namespaceKind.named("", ref.Namespace)
		return because(CodeNamespaceTerminating, Blocked, "it is being deleted", namespace).until(namespace, Gone)
	case status.Code == http.StatusConflict && strings.HasPrefix(status.Message, "object is being deleted"):
		return because(CodeDeleting, Blocked, "an earlier object of this name is still being deleted").until(ref, Gone)
	}
	return nil
}

func fieldConflict(ref Ref, status *metav1.Status) *Cause {
	if !hasCause(status, metav1.CauseTypeFieldManagerConflict) {
		return nil
	}
	return because(CodeOwnedByAnother, Blocked, quotable(ref, status))
}

func notFound(ref Ref, status *metav1.Status) *Cause {
	switch {
	case status.Code != http.StatusNotFound:
		return nil
	case status.Details.Kind == "namespaces" && !ref.of(namespaceKind):
		namespace := namespaceKind.named("", status.Details.Name)
		return because(CodeNamespaceMissing, Blocked, "it does not exist", namespace).until(namespace, Exists)
	case status.Details.Name == "" || hasCause(status, metav1.CauseTypeUnexpectedServerResponse):
		return unservedKind(ref)
	case ref.Group == rbacv1.GroupName && strings.HasSuffix(ref.Kind, "Binding"):
		// The check against escalation reads the role, and passes on its absence.
		return because(CodeObjectMissing, Blocked, fmt.Sprintf("the role %q that it binds does not exist", status.Details.Name))
	}
	return because(CodeObjectMissing, Blocked, "it does not exist").until(ref, Exists)
}

func invalid(ref Ref, status *metav1.Status) *Cause {
	tooLarge := status.Code == http.StatusRequestEntityTooLarge || containsAny(status.Message, "etcdserver: request is too large", "larger than max")
	// Server-side apply reports a field that the schema lacks as an internal error.
	mistyped := strings.Contains(status.Message, "failed to create typed patch object")
	if status.Code != http.StatusUnprocessableEntity && !tooLarge && !mistyped {
		return nil
	}
	detail := quotable(ref, status)
	switch {
	case ref.of(secretKind) && strings.HasPrefix(ref.Name, "sh.helm.release.v1.") && (tooLarge || hasCause(status, metav1.CauseTypeTooLong)):
		return because(CodeRecordTooLarge, Terminal, "the release record exceeds the 1 MiB that a Secret holds")
	case ref.of(serviceKind) && containsAny(status.Message, "already allocated", "failed to allocate", "not in the valid range", "range is full"):
		return because(CodeAddressTaken, Blocked, detail)
	case containsAny(status.Message, "immutable", "updates to statefulset spec", "may not change", "may not be changed", "cannot change", "can not be less than", "may not be updated"):
		return because(CodeImmutableField, Blocked, detail).until(ref, Gone)
	case ref.builtIn() && wrongInItself(ref, status):
		return because(CodeManifestInvalid, Terminal, detail)
	}
	return because(CodeManifestInvalid, Blocked, detail)
}

// wrongInItself reports whether a field is invalid whatever the live object and the cluster's settings are.
// Many other refusals come from merging with the live object or from a feature gate, and can end by themselves.
func wrongInItself(ref Ref, status *metav1.Status) bool {
	return slices.ContainsFunc(status.Details.Causes, func(c metav1.StatusCause) bool {
		switch c.Type {
		case metav1.CauseTypeFieldValueInvalid:
			return containsAny(c.Message, "regex used for validation", "must be no more than", "must be greater than or equal to 0",
				"must be between", "`selector` does not match template `labels`", "must contain only alpha-numeric", "must not contain dots")
		case metav1.CauseTypeFieldValueRequired:
			// A container without an image may be what is left of one that another manager has a field in.
			return strings.HasSuffix(c.Field, ".containers") || c.Field == "spec.selector"
		case metav1.CauseTypeFieldValueNotSupported:
			return ref.runsPods() && containsAny(c.Field, "imagePullPolicy", "protocol", "dnsPolicy") || c.Field == "spec.type"
		case metav1.CauseTypeTooLong:
			return ref.of(secretKind, configMapKind)
		}
		return false
	})
}

func rejected(ref Ref, status *metav1.Status) *Cause {
	switch code := status.Code; {
	case code < http.StatusBadRequest || code >= http.StatusInternalServerError,
		code == http.StatusConflict, code == http.StatusTooManyRequests, code == http.StatusRequestTimeout, code == http.StatusGone:
		return nil
	case code == http.StatusUnauthorized:
		return because(CodeClusterUnreachable, Blocked, "the API server does not accept the credentials")
	case code == http.StatusForbidden:
		if cause := admissionRefusal(ref.Namespace, status.Message); cause != nil && (!ref.of(secretKind) || cause.Code != CodePolicyDenied) {
			if cause.Verdict == Progressing {
				return nil
			}
			return cause
		}
	}
	return because(CodeApplyRejected, Blocked, quotable(ref, status))
}

// admissionRefusal explains the text of a refusal, as the API server sends it or as a controller repeats it.
func admissionRefusal(namespace, message string) *Cause {
	text := withoutLead(message)
	if match := missingAccount().FindStringSubmatch(text); match != nil {
		return absence(serviceAccountKind.named(namespace, match[2]))
	}
	if match := missingClass().FindStringSubmatch(text); match != nil && match[1] != "" {
		return absence(priorityClassKind.named("", match[1]))
	} else if match != nil {
		return absence(runtimeClassKind.named("", match[2]))
	}
	switch {
	case containsAny(text, "denied the request", "denied request"):
		return because(CodePolicyDenied, Blocked, text)
	case strings.Contains(text, "violates PodSecurity"):
		return because(CodePodSecurityViolation, Blocked, text)
	case strings.Contains(text, "exceeded quota"):
		return because(CodeQuotaExceeded, Blocked, quotaUsage().ReplaceAllString(text, ", limited: "))
	case strings.Contains(text, "status unknown for quota"):
		return because(CodeQuotaExceeded, Progressing, text)
	case containsAny(text, "failed quota", " usage per ", " limit to request ratio per "):
		return because(CodeLimitsRequired, Blocked, text)
	case strings.Contains(text, "because it is being terminated"):
		return because(CodeNamespaceTerminating, Blocked, "it is being deleted", namespaceKind.named("", namespace))
	case strings.Contains(text, " cannot ") && strings.Contains(text, "User "), strings.Contains(text, "attempting to grant RBAC permissions"):
		return because(CodeForbidden, Blocked, text)
	}
	return nil
}

// absence is the cause for a missing object that a Pod needs.
func absence(ref Ref) *Cause {
	code := map[string]Code{
		secretKind.Kind: CodeSecretMissing, configMapKind.Kind: CodeConfigMapMissing, claimKind.Kind: CodeClaimMissing,
		serviceAccountKind.Kind: CodeServiceAccountMissing, storageClassKind.Kind: CodeStorageClassMissing,
		priorityClassKind.Kind: CodePriorityClassMissing, runtimeClassKind.Kind: CodeRuntimeClassMissing,
	}[ref.Kind]
	return because(code, Blocked, "it does not exist", ref).until(ref, Exists)
}

// withoutLead drops the words before the reason for a refusal, which hold a generated name.
func withoutLead(message string) string {
	return forbiddenLead().ReplaceAllString(message, "")
}

var quotedValue = pattern(`(Invalid value): (?:\{.*\}|\[.*\]|&?[\w.]+\{.*\}): `)

// quotable returns what may be repeated of a refusal. Of a Secret, that is the fields and the kinds of their faults.
func quotable(ref Ref, status *metav1.Status) string {
	var faults []string
	for _, c := range status.Details.Causes {
		switch {
		case c.Field == "":
		case ref.of(secretKind) && c.Field == "patch": // The server puts the whole request here.
		case ref.of(secretKind) && strings.Contains(c.Message, "field is immutable"):
			faults = append(faults, joined(c.Field, "field is immutable"))
		case ref.of(secretKind):
			faults = append(faults, joined(c.Field, string(c.Type)))
		default:
			// A whole Pod template, quoted, would push the reason out of the message.
			faults = append(faults, joined(c.Field, quotedValue().ReplaceAllString(c.Message, "$1: ")))
		}
	}
	switch slices.Sort(faults); {
	case len(faults) > 0:
		return strings.Join(slices.Compact(faults), "; ")
	case ref.of(secretKind):
		return "the API server refused it (" + http.StatusText(int(status.Code)) + "); its message is withheld, as it may quote the Secret"
	}
	return status.Message
}
