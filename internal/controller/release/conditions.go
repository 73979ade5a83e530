package release

import (
	"strings"
	"unicode"

	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headwaycd/headway/readiness"
)

// The conditions that Headway adds to Flux's.
const (
	// BlockedCondition is True while something that Headway can name stands in the way. Its reason
	// is a cause code, and its message the chain down to the root cause.
	BlockedCondition = "Blocked"
	// SourceReadyCondition says whether the release's chart can be had.
	SourceReadyCondition = "SourceReady"
)

const maxMessage = 8192

func (p *pass) condition(kind string) *metav1.Condition {
	return apimeta.FindStatusCondition(p.hr.Status.Conditions, kind)
}

func (p *pass) set(kind string, status metav1.ConditionStatus, reason, message string) {
	apimeta.SetStatusCondition(&p.hr.Status.Conditions, metav1.Condition{
		Type: kind, Status: status, Reason: reason, Message: plainText(message), ObservedGeneration: p.hr.Generation,
	})
}

func (p *pass) unset(kinds ...string) {
	for _, kind := range kinds {
		apimeta.RemoveStatusCondition(&p.hr.Status.Conditions, kind)
	}
}

// setBlocked shows a cause, unless it only says that work is under way.
func (p *pass) setBlocked(code readiness.Code, verdict readiness.Verdict, message string) {
	if code == "" || verdict == readiness.Progressing || verdict == readiness.Done {
		p.unset(BlockedCondition)
		return
	}
	p.set(BlockedCondition, metav1.ConditionTrue, string(code), message)
}

// plainText bounds a message, and keeps a chart's text from controlling the terminal that shows it.
func plainText(message string) string {
	if len(message) > maxMessage {
		message = strings.ToValidUTF8(message[:maxMessage], "") + "..."
	}
	return strings.Map(func(r rune) rune {
		if r == '\n' || unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, message)
}
