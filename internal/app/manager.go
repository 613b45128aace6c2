package app

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"hawser.dev/hawser/internal/access"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/binding/kubeview"
	"hawser.dev/hawser/internal/kube"
	"hawser.dev/hawser/internal/rollout/gates"
)

// preflight stops Hawser at the start, with the fix, if it could not do its work.
func (w *wiring) preflight(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	typed := rest.CopyConfig(w.server)
	typed.ContentType = runtime.ContentTypeProtobuf
	var err error
	w.kube, err = kubernetes.NewForConfig(typed)
	if err != nil {
		return err
	}
	if err := w.checkGatewayAPI(ctx); err != nil {
		return err
	}
	var checks sync.WaitGroup
	var crds, rbac, namespaces, identity error
	checks.Go(func() { crds = w.Install().CheckCRDs(ctx, w.kube) })
	checks.Go(func() { rbac = w.checkAccess(ctx) })
	checks.Go(func() { w.clusterID, identity = kube.ClusterID(ctx, w.kube) })
	checks.Go(func() { namespaces = w.checkNamespaces(ctx) })
	checks.Wait()
	return cmp.Or(crds, rbac, namespaces, identity)
}

// checkGatewayAPI lets Hawser start in a cluster that lacks the CRDs, so that all else works meanwhile.
func (w *wiring) checkGatewayAPI(ctx context.Context) error {
	if !w.GatewayAPI {
		return nil
	}
	if !w.Config.ServesIngresses() {
		return errors.New("--gateway-api needs a --config with a cluster-name, which turns provisioning on")
	}
	_, lacking, err := access.GatewayCRDs(ctx, w.kube)
	if w.lacksGatewayAPI = len(lacking) > 0; w.lacksGatewayAPI {
		w.log.Warn("Gateways are not served until the cluster has the Gateway API's CRDs", "missing", lacking)
	}
	return err
}

func (w *wiring) checkAccess(ctx context.Context) (err error) {
	install := w.Install()
	w.servesDrains, err = access.ServesDrains(ctx, w.kube)
	if err != nil {
		return err
	}
	if !w.servesDrains {
		w.log.Warn("the cluster lacks the CRD for Drains; to use them, install it")
	}
	install.Features = slices.DeleteFunc(install.Features, func(f access.Feature) bool {
		return f == access.Drains && !w.servesDrains || f == access.Gateways && w.lacksGatewayAPI
	})
	return install.Check(ctx, w.kube)
}

func (w *wiring) setupManager(context.Context) error {
	kinds, err := Scheme()
	if err != nil {
		return err
	}
	options := manager.Options{
		Scheme:                 kinds,
		Cache:                  w.cacheOptions(),
		Metrics:                metricsserver.Options{BindAddress: w.MetricsAddress},
		HealthProbeBindAddress: w.ProbeAddress,
	}
	if len(w.Namespaces) > 0 {
		options.NewCache = w.watched.NewCache
	}
	w.fence = w.guard.fence
	if w.electsLeader() {
		lock := newLease(w.kube, w.Namespace, w.guard)
		w.fence = func() error { return cmp.Or(w.guard.fence(), lock.fence()) }
		options.LeaderElection = true
		options.LeaderElectionID = access.LeaseName
		options.LeaderElectionResourceLockInterface = lock
		options.LeaderElectionReleaseOnCancel = true
		options.LeaseDuration = new(leaseDuration)
		options.RenewDeadline = new(renewDeadline)
		options.RetryPeriod = new(retryPeriod)
	}
	w.mgr, err = manager.New(w.server, options)
	if err != nil {
		return err
	}
	shared := client.Options{Scheme: kinds, Mapper: w.mgr.GetRESTMapper(), HTTPClient: w.mgr.GetHTTPClient()}
	w.uncached, err = client.New(w.server, shared)
	if err != nil {
		return err
	}
	return w.setupEvents()
}

func (w *wiring) setupEvents() error {
	const controller = "hawser"
	w.events, w.notices = kube.Events{Log: w.log}, kube.Events{Log: w.log}
	if w.DryRun {
		return nil
	}
	host, err := os.Hostname()
	w.events.Recorder = w.mgr.GetEventRecorder(controller)
	w.notices.Recorder = kube.OneOffRecorder{
		Client: w.uncached, Controller: controller, Instance: controller + "-" + host, Log: w.log,
	}
	return err
}

func (w *wiring) cacheOptions() cache.Options {
	options := cache.Options{
		DefaultTransform: kubeview.Trim, SyncPeriod: new(time.Duration(0)), NewInformer: kube.NewInformer,
	}
	if w.servesWebhook() {
		gated := labels.SelectorFromSet(labels.Set{annotation.Gated: "true"})
		options.ByObject = map[client.Object]cache.ByObject{&corev1.Pod{}: {Label: gated, Transform: gates.TrimPod}}
	}
	if len(w.Namespaces) > 0 {
		options.DefaultNamespaces = map[string]cache.Config{}
		for _, namespace := range w.Namespaces {
			options.DefaultNamespaces[namespace] = cache.Config{}
		}
	}
	return options
}
