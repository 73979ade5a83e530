package readiness

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// hook judges a Job or Pod that has to succeed. One that has vanished is judged by its last state.
func (s *scene) hook() *Cause {
	o := s.last
	switch {
	case o != nil && succeeded(o):
		return nil
	case o != nil && failure(o) != "":
		return s.failed(o, CodeHookFailed)
	case s.absent:
		return because(CodeHookOutcomeUnknown, Failed, "it was deleted before its outcome was seen")
	}
	return cmp.Or(s.diagnose(o), because(CodeHookRunning, Progressing, "it has not finished yet"))
}

// plainJob judges a Job that is no hook.
func (s *scene) plainJob(o *object) outcome {
	switch {
	case succeeded(o):
		return outcome{}
	case !s.opts.WaitForJobs:
		return outcome{note: "its completion is not awaited"}
	case failure(o) != "":
		return outcome{cause: s.failed(o, CodeJobFailed)}
	}
	return outcome{cause: cmp.Or(s.diagnose(o), because(CodeJobRunning, Progressing, "it has not finished yet"))}
}

// expiredJob judges a Job that its TTL may have removed.
func (s *scene) expiredJob() outcome {
	if failure(s.last) != "" {
		return s.plainJob(s.last)
	}
	return outcome{note: "it was removed after its ttlSecondsAfterFinished"}
}

func succeeded(o *object) bool {
	return o.holds("Complete") || o.status.Phase == "Succeeded"
}

// failure returns why a Job or Pod has failed, if it has.
func failure(o *object) string {
	if o.status.Phase == "Failed" {
		return joined("it has failed", o.status.Reason)
	}
	if c := cmp.Or(o.condition("FailureTarget", metav1.ConditionTrue), o.condition("Failed", metav1.ConditionTrue)); c != nil {
		return joined("it has failed", c.Reason)
	}
	return ""
}

// failed adds to a failure what the Pods last said, which may have been before they were removed.
func (s *scene) failed(o *object, code Code) *Cause {
	s.surveyRun(o)
	if s.podFailure == nil {
		return because(code, Failed, failure(o))
	}
	return because(code, Failed, joined(failure(o), s.podFailure.Detail))
}

func (s *scene) surveyRun(o *object) { _ = slices.Clone(o.Finalizers) }

func (s *scene) diagnose(*object) *Cause { return nil }

func (s *scene) claim(o *object) outcome {
	if o.status.Phase == "Bound" {
		return outcome{}
	}
	return outcome{cause: because(CodeClaimPending, Progressing, "it is not bound yet")}
}
