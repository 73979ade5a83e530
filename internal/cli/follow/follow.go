// Package follow shows a rollout that someone else drives, and writes nothing to the cluster.
package follow

import (
	"context"
	"fmt"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/headwaycd/headway/internal/cli/inquiry"
	"github.com/headwaycd/headway/internal/cli/progress"
	"github.com/headwaycd/headway/internal/cli/screen"
	"github.com/headwaycd/headway/internal/cluster"
	"github.com/headwaycd/headway/internal/record"
	"github.com/headwaycd/headway/readiness"
)

const (
	// repeat is the pause before reading again where a watch or a read has failed.
	repeat = time.Second
	// recheck is the longest time between two reads, so that a holder which has gone silent is noticed.
	recheck = 10 * time.Second
	// patience is how long the subject may be unreadable, as during a restart of the API server.
	patience = time.Minute
)

type follower struct {
	inquiry.Cluster
	subject *inquiry.Subject
	view    *screen.Live

	// records and latest are nil where there are none, or the user may not read them.
	records *inquiry.Records
	latest  *inquiry.Revision
	// generation is that of the HelmRelease which records was opened for.
	generation int64
	// sawWork means that latest has been seen under way, and so is the rollout being followed.
	sawWork bool
	// attempt is the revision of a plain Helm release that was seen being installed or upgraded, or zero.
	attempt int

	objects *readiness.Watch
	// watched says what objects was started for.
	watched string
	redraw  chan struct{}
}

// Until shows a subject until its rollout has an outcome, and returns where it last stood. With
// retries, a failed attempt that will be followed by another is no outcome.
func Until(ctx context.Context, cluster inquiry.Cluster, subject *inquiry.Subject, view *screen.Live, retries bool) (inquiry.Summary, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	f := &follower{Cluster: cluster, subject: subject, view: view, redraw: make(chan struct{}, 1)}
	for {
		if head := f.subject.History.Latest(); f.attempt == 0 && head != nil && (head.Status == common.StatusPendingInstall || head.Status == common.StatusPendingUpgrade) {
			f.attempt = head.Version
		}
		f.readRevision(ctx)
		summary := f.summary()
		if f.show(); concluded(summary, retries && subject.History == nil) {
			return summary, nil
		}
		f.awaitChange(ctx)
		if err := f.readSubject(ctx); apierrors.IsNotFound(err) {
			if summary.Verdict = inquiry.Deleted; f.attempt > 0 {
				summary.Verdict = inquiry.Failed
				view.Say("Revision %d has failed, and %s has been uninstalled.", f.attempt, subject.Ref)
			}
			return summary, nil
		} else if err != nil {
			return summary, err
		}
	}
}

func concluded(summary inquiry.Summary, retries bool) bool {
	return summary.Verdict != inquiry.Progressing && summary.Verdict != inquiry.Blocked && (summary.Verdict != inquiry.Failed || !retries)
}

// summary is the subject's own, unless that is from before a request.
func (f *follower) summary() inquiry.Summary {
	summary := f.subject.Summary()
	// With --rollback-on-failure, a failed revision is the latest only for a moment.
	if head := f.subject.History.Find(f.attempt); head != nil && head.Status == common.StatusFailed {
		failed := inquiry.SummarizeRecord(*head)
		summary.Verdict, summary.Cause, summary.Message = failed.Verdict, failed.Cause, failed.Message
	}
	if f.subject.Asked() && summary.Verdict != inquiry.Suspended && summary.Verdict != inquiry.Blocked && summary.Verdict != inquiry.Progressing {
		summary.Verdict, summary.Cause, summary.Message = inquiry.Progressing, "", "waiting for the controller to take up the request"
	}
	return summary
}

func (f *follower) readSubject(ctx context.Context) error {
	for began := time.Now(); ; {
		subject, err := f.Read(ctx, f.subject.Ref)
		switch {
		case err == nil:
			f.subject = subject
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case apierrors.IsNotFound(err), apierrors.IsForbidden(err), apierrors.IsUnauthorized(err), time.Since(began) > patience:
			return err
		}
		pause(ctx, repeat)
	}
}

// readRevision adds the steps, hooks and objects, as far as it can: the outcome does not rest on them.
func (f *follower) readRevision(ctx context.Context) {
	var err error
	if hr := f.subject.HR; f.records == nil || hr != nil && hr.Generation != f.generation {
		if f.records, err = f.Records(ctx, f.subject); hr != nil {
			f.generation = hr.Generation
		}
	} else if hr == nil && f.subject.App == nil {
		f.records.Assume(f.subject.History)
	} else {
		err = f.records.Refresh(ctx)
	}
	if err != nil || f.records.History().Latest() == nil {
		f.records, f.latest = nil, nil
		return
	}
	latest, err := f.records.Latest(ctx)
	if err != nil {
		return // If the record has just changed, the watch on it says so at once.
	}
	running := inquiry.SummarizeRecord(latest.Head).Verdict == inquiry.Progressing
	f.sawWork = running || f.sawWork && f.latest != nil
	f.latest = latest
	f.watchObjects(ctx, running)
}

// watchObjects keeps a watch on what the revision waits for. Before the wait step, its objects
// would still show the state of the revision before.
func (f *follower) watchObjects(ctx context.Context, running bool) {
	targets, key := f.latest.Targets, ""
	if at := f.latest.Head.Checkpoint; running && (at == nil || at.Step != record.StepApply) {
		key = fmt.Sprint(f.latest.Head.UID, targets)
	}
	if key == f.watched {
		return
	}
	if f.watched = key; f.objects != nil {
		f.objects.Stop()
		f.objects = nil
	}
	if key != "" {
		f.objects = f.records.Client.Observer.Watch(ctx, targets, f.latest.Rules(), func() {
			select {
			case f.redraw <- struct{}{}:
			default:
			}
		})
	}
}

func (f *follower) show() {
	var rows []screen.Row
	summary := f.summary()
	if f.latest != nil && f.sawWork {
		rollout := progress.Rollout{Record: f.latest.Record, Operation: f.latest.Operation, Options: f.latest.Options, Now: time.Now()}
		if f.objects != nil {
			rollout.Report = f.objects.Report()
		}
		rows = rollout.Rows()
	}
	text := fmt.Sprintf("%s is %s", f.subject.Ref, summary.Verdict)
	// While objects are watched, their rows say more than the status.
	if summary.Message != "" && (f.objects == nil || concluded(summary, false)) {
		text += ": " + summary.Message
	}
	rows = append(rows, progress.Row("subject", 0, summary.Verdict.OfObject(), text))
	for i := range rows {
		if f.records != nil {
			rows[i].Text, rows[i].News = f.records.Redact(rows[i].Text), f.records.Redact(rows[i].News)
		}
	}
	f.view.Show(rows)
}

// awaitChange keeps the view fresh until the subject or its latest record has changed.
func (f *follower) awaitChange(ctx context.Context) {
	ctx, changed := context.WithTimeout(ctx, recheck)
	defer changed()
	await := func(on *cluster.Client, ref cluster.Ref, resourceVersion string) {
		go func() {
			if on.AwaitChange(ctx, ref, resourceVersion) != nil {
				pause(ctx, repeat)
			}
			changed()
		}()
	}
	if app := f.subject.App; app != nil {
		await(f.Client, f.subject.Ref, app.ResourceVersion)
	}
	if hr := f.subject.HR; hr != nil {
		await(f.Client, inquiry.ReleaseRef(client.ObjectKeyFromObject(hr)), hr.ResourceVersion)
	}
	if f.records != nil {
		head, store := f.records.History().Latest(), record.Store{Namespace: f.records.StorageNamespace, Name: f.records.Name}
		await(f.records.Client, store.Ref(head.Version), head.ResourceVersion)
	}
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-f.redraw:
			f.show()
		case <-time.After(time.Second):
			f.show()
		}
	}
}

func pause(ctx context.Context, length time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
}
