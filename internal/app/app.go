// Package app starts the controller. It checks that Hawser can do its work, builds the manager, and wires the parts
// together. It is the only package that knows every part, and every cloud by name.
package app

import (
	"cmp"
	"context"
	"log/slog"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/api/v1beta1/drain"
	"hawser.dev/hawser/internal/access"
	"hawser.dev/hawser/internal/binding/kubeview"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/binding/source/tgb"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/kube"
	"hawser.dev/hawser/internal/provision/gateway"
	"hawser.dev/hawser/internal/watched"
)

// Options say how the controller runs. Most are flags of hawser run, whose help describes them.
type Options struct {
	// Namespace is Hawser's own.
	Namespace string
	// Config is what ConfigFile holds, or the defaults.
	Config     *config.Config
	ConfigFile string

	Namespaces           []string
	TargetGroupBindings  bool
	SecurityGroups       bool
	GatewayAPI           bool
	LoadBalancerServices bool
	LeaderElect          bool
	DryRun               bool
	MetricsAddress       string
	ProbeAddress         string

	WebhookPort          int
	WebhookHost          string
	WebhookConfiguration string
	WebhookCertDir       string

	TerraformBinary    string
	PluginDir          string
	TemplateNamespaces []string
}

// A dry run holds no Lease and serves no webhook, since the Lease and the webhook's certificate are writes too.
func (o Options) electsLeader() bool  { return o.LeaderElect && !o.DryRun }
func (o Options) servesWebhook() bool { return o.WebhookPort != 0 && !o.DryRun }

// Install describes a controller with these options, for working out the permissions that it needs.
func (o Options) Install() access.Install {
	install := access.Install{
		Own: o.Namespace, Watched: o.Namespaces, Webhook: o.WebhookConfiguration, ReadOnly: o.DryRun,
	}
	features := map[access.Feature]bool{
		access.Base:                 true,
		access.Drains:               true,
		access.LeaderElection:       o.electsLeader(),
		access.TargetGroupBindings:  o.TargetGroupBindings,
		access.SecurityGroups:       o.SecurityGroups,
		access.Webhook:              o.servesWebhook(),
		access.WebhookCertificate:   o.servesWebhook() && o.WebhookCertDir == "",
		access.Ingresses:            o.Config.ServesIngresses(),
		access.LoadBalancerServices: o.LoadBalancerServices,
		access.Gateways:             o.GatewayAPI,
	}
	for feature, enabled := range features {
		if enabled {
			install.Features = append(install.Features, feature)
		}
	}
	return install
}

// Scheme returns the kinds that Hawser reads. It extends client-go's scheme, since a copy would cost memory.
var Scheme = sync.OnceValues(func() (*runtime.Scheme, error) {
	builder := runtime.NewSchemeBuilder(v1beta1.AddToScheme, drain.AddToScheme, tgb.AddToScheme, gateway.AddToScheme)
	return scheme.Scheme, builder.AddToScheme(scheme.Scheme)
})

// wiring is the controller while it is being put together. Each step of Run fills in fields for the later ones.
type wiring struct {
	Options
	server *rest.Config
	log    *slog.Logger
	guard  *restoreGuard

	kube kubernetes.Interface
	// clusterID is the UID of kube-system.
	clusterID types.UID
	// servesDrains means that the cluster had their CRD at the start.
	servesDrains bool
	// lacksGatewayAPI means that Gateways are to be served, once the cluster has their CRDs.
	lacksGatewayAPI bool
	watched         *watched.Namespaces

	mgr      manager.Manager
	uncached client.Client
	events   kube.Events
	notices  kube.Events
	// fence fails once this replica may no longer write.
	fence func() error

	clouds   cloud.Clouds
	store    source.Store
	view     *kubeview.View
	recent   kubeview.RecentChanges
	sources  map[source.Kind]source.Source
	vouchers source.Vouchers

	// beforeStop run after the signal, while all else goes on: the engine keeps serving while OpenTofu finishes.
	beforeStop []func()
	// beforeExit run once the manager has stopped, which after a lost lease is without warning.
	beforeExit []func()
}

// Run runs the controller against an API server until ctx ends.
func Run(ctx context.Context, server *rest.Config, options Options, log *slog.Logger) error {
	w := &wiring{Options: options, server: rest.CopyConfig(server), log: log, guard: newRestoreGuard()}
	w.watched = watched.New(w.Namespaces, log)
	w.server.Wrap(w.guard.wrap)
	w.server.Wrap(w.watched.WrapTransport)
	steps := []func(context.Context) error{
		w.preflight, w.setupManager, w.setupEngine, w.setupSources, w.setupProvisioning, w.setupWebhook,
	}
	for _, step := range steps {
		err := step(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			return err
		}
	}

	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	cancelShutdown := context.AfterFunc(ctx, func() {
		log.Info("stopping")
		for _, finish := range w.beforeStop {
			finish()
		}
		stop()
	})
	defer cancelShutdown()
	// After a restore nothing gets time to finish, since it would finish by the wrong facts.
	cancelAbort := context.AfterFunc(w.guard.restored, stop)
	defer cancelAbort()
	go w.watched.Run(running)
	log.Info("starting", "namespace", w.Namespace, "watching", w.Namespaces, "dryRun", w.DryRun)
	err := w.mgr.Start(running)
	for _, finish := range w.beforeExit {
		finish()
	}
	return cmp.Or(w.guard.fence(), err)
}
