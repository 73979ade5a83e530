package readiness

import (
	"cmp"
	"fmt"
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
	return s.unfinished(o, CodeHookRunning)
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
	return outcome{cause: s.unfinished(o, CodeJobRunning)}
}

// mayHaveExpired reports whether a Job that is absent can have been removed by its TTL, which spares an unfinished one.
func mayHaveExpired(job *object) bool {
	return job != nil && job.spec.TTL != nil && (!job.final || succeeded(job) || failure(job) != "")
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
	return because(code, Failed, joined(failure(o), cmp.Or(s.lastExit, s.lastBlocker)))
}

// unfinished explains a Job or Pod that is still to succeed.
func (s *scene) unfinished(o *object, code Code) *Cause {
	// Such a Job loses its Pods when it fails, and their exit codes with them, so they are followed from the start.
	if s.lasting() || o.podSpec().RestartPolicy == "OnFailure" || o.spec.TTL != nil {
		s.surveyRun(o)
	}
	if o.spec.Suspend && s.lasting() {
		return because(CodeJobSuspended, Blocked, "it is suspended")
	}
	cause := s.diagnose(o)
	switch {
	case cause != nil && cause.Verdict != Progressing:
		s.lastBlocker = cause.Error()
		return cause
	case s.lastExit != "" && s.of(jobKind):
		return because(code, Progressing, joined("it is trying again", s.lastExit))
	}
	s.lastBlocker = ""
	return cmp.Or(cause, because(code, Progressing, "it has not finished yet"))
}

// surveyRun notes whether a container has started, and how the last one failed.
func (s *scene) surveyRun(o *object) {
	pods, known := []*object{o}, true
	if s.of(jobKind) {
		pods, known = s.pods(o)
	}
	for _, pod := range pods {
		for _, c := range slices.Concat(pod.status.InitContainers, pod.status.Containers) {
			exit := cmp.Or(c.State.Terminated, c.Last.Terminated)
			s.started = s.started || exit != nil || c.State.Running != nil || c.Restarts > 0
			// A container that is killed along with its Pod says nothing about why the Job failed.
			killed := pod.deleting() && c.State.Terminated != nil && killedBySignal(exit)
			if exit != nil && exit.ExitCode != 0 && !killed && exit.Reason != "ContainerStatusUnknown" {
				s.lastExit = fmt.Sprintf("container %q exited with %s", c.Name, exitText(exit))
				s.examine(pod, &c)
			}
		}
	}
	// A Job that was suspended and resumed has lost Pods without counting them.
	counted := o.status.Succeeded+o.status.Failed+o.status.JobReady > 0 || (s.of(jobKind) && o.Generation > 1)
	s.unstarted = known && s.err == nil && !s.absent && !s.started && !counted && s.lasting()
}
