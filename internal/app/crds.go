package app

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"hawser.dev/hawser/internal/access"
)

// lookForCRDsEvery is how long a CRD that is installed late can go unnoticed.
const lookForCRDsEvery = 5 * time.Second

// onceInstalled starts a part of Hawser that needs optional CRDs. start is called now, and then again until it has
// found them all. An error at the first call stops Hawser's start, and a later one is logged.
func (w *wiring) onceInstalled(ctx context.Context, start wait.ConditionWithContextFunc) error {
	if complete, err := start(ctx); complete || err != nil {
		return err
	}
	return w.mgr.Add(onEveryReplica(func(ctx context.Context) {
		logged := ""
		// It fails only when Hawser stops.
		_ = wait.PollUntilContextCancel(ctx, lookForCRDsEvery, false, func(ctx context.Context) (bool, error) {
			complete, err := start(ctx)
			if err != nil && err.Error() != logged && ctx.Err() == nil {
				logged = err.Error()
				w.log.Warn("cannot serve a CRD that may have been installed", "error", err)
			}
			return complete && err == nil, nil
		})
	}))
}

// onEveryReplica is a manager.Runnable that a standby runs too.
type onEveryReplica func(context.Context)

func (run onEveryReplica) Start(ctx context.Context) error {
	run(ctx)
	return nil
}

func (onEveryReplica) NeedLeaderElection() bool { return false }

// checkFeature makes sure of the permissions of a feature, whose CRDs may have come after the start.
func (w *wiring) checkFeature(ctx context.Context, feature access.Feature) error {
	install := w.Install()
	install.Features = []access.Feature{feature}
	return install.Check(ctx, w.kube)
}
