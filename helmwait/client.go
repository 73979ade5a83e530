package helmwait

import (
	"context"
	"errors"
	"fmt"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/kube"
)

// Use makes the actions of an initialised configuration wait through a new [Waiter].
//
// Run an action with Run, and cancel it through ctx. RunWithContext returns while Helm is still at work.
func Use(ctx context.Context, cfg *action.Configuration, opts Options) error {
	if cfg.RESTClientGetter == nil || cfg.KubeClient == nil {
		return errors.New("the Helm configuration is not initialised")
	}
	config, err := cfg.RESTClientGetter.ToRESTConfig()
	if err != nil {
		return err
	}
	waiter, err := New(ctx, config, opts)
	if err != nil {
		return err
	}
	cfg.KubeClient = Wrap(cfg.KubeClient, waiter)
	return nil
}

// Wrap returns a client that is inner in all but its waiter. The strategies keep their meaning: watcher applies
// kstatus's rules, legacy those of Helm 3, and hookOnly waits for hooks alone. An action's WaitOptions have no
// effect, as Helm keeps their contents private.
func Wrap(inner kube.Interface, waiter *Waiter) kube.Interface {
	if wrapped, ok := inner.(client); ok {
		inner = wrapped.Interface
	}
	return client{Interface: inner, waiter: waiter}
}

type client struct {
	kube.Interface
	waiter *Waiter
}

func (c client) GetWaiter(strategy kube.WaitStrategy) (kube.Waiter, error) {
	switch strategy {
	case kube.StatusWatcherStrategy, kube.LegacyStrategy, kube.HookOnlyStrategy:
		waiter := *c.waiter
		waiter.strategy = strategy
		return &waiter, nil
	}
	return nil, fmt.Errorf("wait strategy %q is none of %s, %s and %s", strategy, kube.StatusWatcherStrategy, kube.LegacyStrategy, kube.HookOnlyStrategy)
}
