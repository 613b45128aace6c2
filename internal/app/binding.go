package app

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/api/v1beta1/drain"
	"hawser.dev/hawser/internal/access"
	"hawser.dev/hawser/internal/binding/engine"
	"hawser.dev/hawser/internal/binding/kubeview"
	"hawser.dev/hawser/internal/binding/ledger"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/binding/source/service"
	"hawser.dev/hawser/internal/binding/source/tgb"
	"hawser.dev/hawser/internal/binding/status"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/cloud/dryrun"
	"hawser.dev/hawser/internal/cloud/measured"
	"hawser.dev/hawser/internal/gather"
	"hawser.dev/hawser/internal/kube"
	"hawser.dev/hawser/internal/rollout/gates"
)

func (w *wiring) setupEngine(ctx context.Context) error {
	crd, err := kube.Definition(ctx, w.uncached, kubeview.BindingCRD)
	if err != nil {
		return err
	}
	// Hawser starts even if the CRD is being deleted, since it still has finalizers to release.
	var crdUID types.UID
	if crd != nil {
		crdUID = crd.UID
	}
	w.clouds = Clouds(w.Config, w.uncached, w.Namespace, w.log)
	w.sources = map[source.Kind]source.Source{}
	w.view = kubeview.NewView(kubeview.Config{
		Cache:      w.mgr.GetCache(),
		Uncached:   w.uncached,
		Reader:     &kubeview.Reader{Kube: w.kube, LeavingTaints: w.Config.Nodes.LeavingTaints},
		Namespaces: w.Namespaces,
		Watched:    w.watched,
		Sources:    w.sources,
		Drains:     w.servesDrains,
		Log:        w.log,
	}, crdUID)
	w.watched.Changed = w.view.NamespaceChanged
	w.vouchers.Changed = w.view.Touch
	w.store = source.Store{Client: w.mgr.GetClient()}
	writer := &status.Writer{Client: w.mgr.GetClient(), Events: w.events, Notices: w.notices}
	if w.DryRun {
		w.store.Pretend = w.view.Pretend
	} else if err := w.setupWriters(writer); err != nil {
		return err
	}
	if err := w.setupDrains(ctx, writer); err != nil {
		return err
	}
	return errors.Join(
		source.Index(ctx, w.mgr.GetFieldIndexer()),
		w.recent.Follow(ctx, w.mgr.GetCache(), &v1beta1.TargetBinding{}),
		w.recent.Follow(ctx, w.mgr.GetCache(), &corev1.Service{}),
		w.mgr.Add(w.view),
		w.mgr.Add(manager.RunnableFunc(func(ctx context.Context) error { return w.lead(ctx, writer) })),
		w.mgr.AddHealthzCheck("ping", healthz.Ping),
		w.mgr.AddReadyzCheck("caches", w.cachesSynced),
	)
}

// setupDrains serves Drains from the start, or else from the moment that their CRD is installed.
func (w *wiring) setupDrains(ctx context.Context, writer *status.Writer) error {
	setupWriter := func() error {
		if writer.Drains == nil {
			return nil
		}
		return writer.Drains.Setup(w.mgr)
	}
	if w.servesDrains {
		// Asked for now, this cache fills together with the others, and not after them.
		_, err := w.mgr.GetCache().GetInformer(ctx, &drain.Drain{})
		return errors.Join(err, setupWriter())
	}
	return w.onceInstalled(ctx, func(ctx context.Context) (bool, error) {
		if served, err := access.ServesDrains(ctx, w.kube); !served {
			return false, err
		}
		if err := w.checkFeature(ctx, access.Drains); err != nil {
			return false, err
		}
		if _, err := w.view.FollowDrains(ctx); err != nil {
			return false, err
		}
		w.log.Info("Drains are served from now on")
		return true, setupWriter()
	})
}

func (w *wiring) cachesSynced(*http.Request) error {
	select {
	case <-w.view.Synced():
		return nil
	default:
		return errors.New("the caches are filling")
	}
}

// setupWriters adds the controllers that write the engine's reports to bindings and to pods.
func (w *wiring) setupWriters(statusWriter *status.Writer) error {
	gateWriter := &gates.Writer{Kube: w.kube}
	statusWriter.Gates = gateWriter
	err := errors.Join(gateWriter.Setup(w.mgr), statusWriter.Setup(w.mgr))
	statusWriter.Drains = &status.DrainWriter{Client: w.mgr.GetClient(), Log: w.log}
	if err != nil || !w.servesWebhook() {
		return err
	}
	sweeper := &gates.Sweeper{Cache: w.mgr.GetCache(), Writer: gateWriter}
	return sweeper.Setup(w.mgr)
}

// finishFor bounds the last reads and the last writes of a leader that stops.
const finishFor = 2 * time.Second

// lead runs the engine, from the moment that this replica is the leader.
func (w *wiring) lead(ctx context.Context, writer *status.Writer) error {
	wrapped := cloud.Clouds{}
	for name, c := range w.clouds {
		wrapped[name] = measured.Wrap(name, c)
		if w.DryRun {
			wrapped[name] = dryrun.Wrap(wrapped[name])
		}
	}
	ledgers := ledger.Store{
		Client: w.uncached, Namespace: w.Namespace, Cluster: w.clusterID, DryRun: w.DryRun,
		Lists: &gather.Lists[[]ledger.Contents]{},
	}
	loop := engine.NewLoop(engine.New(engine.Config{
		Cluster:     w.view,
		Clouds:      wrapped,
		Ledgers:     ledgers,
		Policy:      w.Config.Policy,
		Vouchers:    &w.vouchers,
		Log:         w.log,
		DryRun:      w.DryRun,
		Seed:        rand.Uint64(),
		JustChanged: w.recent.Has,
		DropsPool:   service.DropsPool,
		Firewall:    w.firewall(ctx),
	}))
	metadataClient, err := metadata.NewForConfigAndClient(w.mgr.GetConfig(), w.mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { kubeview.FollowLedgers(ctx, metadataClient, w.Namespace, w.log, loop.LedgerDeleted) })
	if !w.view.Attach(ctx, loop) {
		return nil
	}
	w.log.Info("leading")
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	watching.Go(func() {
		defer stop()
		<-ctx.Done()
		// An uninstall deletes the bindings and stops Hawser in one go, and the signal can overtake the watch.
		lastLook, cancel := context.WithTimeout(running, finishFor)
		defer cancel()
		_ = w.view.CatchUp(lastLook) // If it fails, the next leader finds the deletions.
	})
	fenced := cloud.WithFence(running, w.fence)
	// A cloud's upkeep lasts for as long as the engine, which has last removals to make.
	upkeep, endUpkeep := context.WithCancel(context.WithoutCancel(fenced))
	for name, backend := range w.clouds {
		if watch := backend.Traits(cloud.Ref{}).Watch; watch != nil && !w.DryRun {
			watching.Go(
				func() { watch(upkeep, func(id string) { loop.PoolChanged(cloud.PoolID{Cloud: name, ID: id}) }) },
			)
		}
	}
	loop.Run(fenced, writer)
	endUpkeep()

	finishing, cancel := context.WithTimeout(context.WithoutCancel(ctx), finishFor)
	defer cancel()
	if err := writer.Finish(finishing, w.uncached); err != nil {
		w.log.Warn("some deleted bindings keep their finalizers until Hawser runs again", "error", err)
	}
	return nil
}

func (w *wiring) setupSources(ctx context.Context) error {
	services := &service.Controller{Store: w.store, Uncached: w.uncached, Events: w.events}
	w.sources[source.Service] = services
	if err := services.Setup(w.mgr); err != nil {
		return err
	}
	if !w.TargetGroupBindings {
		return nil
	}
	rival := &tgb.Rival{Reader: w.uncached, Log: w.log}
	bindings := &tgb.Controller{Store: w.store, Uncached: w.uncached, Events: w.events, Rival: rival}
	bindings.SecurityGroups = w.SecurityGroups
	w.sources[source.TargetGroupBinding] = bindings
	if err := bindings.Setup(ctx, w.mgr, func() { w.view.TouchAll("") }); err != nil {
		return err
	}
	return w.recent.Follow(ctx, w.mgr.GetCache(), &tgb.TargetGroupBinding{})
}
