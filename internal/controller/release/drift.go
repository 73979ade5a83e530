package release

import (
	"context"
	"errors"
	"fmt"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headwaycd/headway/internal/drift"
)

// checkDrift compares a settled release with the cluster once an interval, and repairs it if the spec asks.
func (p *pass) checkDrift(ctx context.Context) error {
	spec := p.hr.GetDriftDetection()
	switch {
	case !spec.MustDetectChanges():
		p.unset(helmv2.DriftedCondition)
		return nil
	case p.released:
		p.reportNoDrift()
		return nil
	case !p.recheck:
		return nil
	}
	err := p.correctDrift(ctx, spec)
	if err != nil {
		p.m.recheckAt = time.Time{}
	}
	return err
}

// correctDrift deals with the drift that it finds, also if some objects cannot be checked.
func (p *pass) correctDrift(ctx context.Context, spec helmv2.DriftDetection) error {
	changes, err := p.detectDrift(ctx, spec)
	if len(changes) > 0 {
		return errors.Join(p.handleDrift(ctx, spec, changes), err)
	}
	if err == nil {
		p.reportNoDrift()
	}
	return err
}

func (p *pass) handleDrift(ctx context.Context, spec helmv2.DriftDetection, changes []drift.Change) error {
	latest, summary := p.hr.Status.History.Latest(), p.redact(drift.Summary(changes))
	message := fmt.Sprintf("Cluster state of release %s has drifted from the desired state:\n%s", latest.FullReleaseName(), summary)
	if known := p.condition(helmv2.DriftedCondition); known == nil || known.Message != plainText(message) {
		p.notify(notice{kind: corev1.EventTypeWarning, reason: helmv2.DriftDetectedReason, message: message, about: latest})
	}
	if spec.GetMode() == helmv2.DriftDetectionEnabled {
		// Repairing towards a revision that someone has just replaced would undo their work.
		if err := p.confirm(ctx); err != nil {
			return err
		}
		err := drift.Correct(ctx, p.client, changes)
		if err == nil {
			p.reportNoDrift()
			p.notify(notice{kind: corev1.EventTypeNormal, reason: "DriftCorrected", about: latest, message: fmt.Sprintf(
				"Cluster state of release %s has been corrected:\n%s", latest.FullReleaseName(), summary)})
			return nil
		}
		p.notify(notice{kind: corev1.EventTypeWarning, reason: "DriftCorrectionFailed", about: latest, message: fmt.Sprintf(
			"Failed to correct the cluster state of release %s: %s", latest.FullReleaseName(), p.redact(err.Error()))})
	}
	p.set(helmv2.DriftedCondition, metav1.ConditionTrue, helmv2.DriftDetectedReason, message)
	return nil
}

func (p *pass) detectDrift(ctx context.Context, spec helmv2.DriftDetection) ([]drift.Change, error) {
	release := p.m.release
	rec, err := release.Load(ctx, *release.History().Latest())
	if err != nil {
		return nil, err
	}
	objects, err := rec.Objects()
	if err != nil {
		return nil, err
	}
	if p.m.drift == nil {
		p.m.drift = &drift.Memo{}
	}
	return drift.Detect(ctx, p.client, drift.Input{
		Objects: objects, Release: release.Name, Namespace: release.Namespace, Ignore: spec.Ignore, OverrideManagers: p.OverrideManagers, Memo: p.m.drift,
	})
}

func (p *pass) reportNoDrift() {
	p.set(helmv2.DriftedCondition, metav1.ConditionFalse, helmv2.NoDriftDetectedReason, "No drift detected against the cluster state")
}
