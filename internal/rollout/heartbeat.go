package rollout

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/headwaycd/headway/internal/plan"
)

// beating runs work, and meanwhile renews the heartbeat of a holder that has one: a long series of
// requests must not make it look dead. If the record has been taken over, work is cancelled. work
// may not use the store, and must hold x.mu to change the checkpoint.
func (x *run) beating(ctx context.Context, work func(context.Context) error) error {
	if !x.Heartbeat {
		return work(ctx)
	}
	group, working := errgroup.WithContext(ctx)
	done := make(chan struct{})
	group.Go(func() error {
		defer close(done)
		return work(working)
	})
	group.Go(func() (err error) {
		for err == nil {
			select {
			case <-done:
				return nil
			case <-time.After(time.Until(x.at.Heartbeat.Add(plan.Beat))):
				x.mu.Lock()
				x.unsaved = true
				err = x.save(ctx)
				x.mu.Unlock()
			}
		}
		return err
	})
	return group.Wait()
}
