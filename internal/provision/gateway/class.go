package gateway

import (
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/gateway-api/pkg/features"

	"hawser.dev/hawser/internal/kube"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/render"
)

// recheckTemplate spaces out the looks at a class's template, which nothing watches unless a Gateway uses it.
const recheckTemplate = 15 * time.Second

// recheckVersions does the same for the CRDs, which Hawser may read but not watch.
const recheckVersions = 5 * time.Minute

// Classes keeps the status of Hawser's GatewayClasses.
type Classes struct {
	Renderer  *render.Renderer
	Installed *Installed

	client   client.Client
	uncached client.Reader
}

// Setup registers the controller with a manager.
func (c *Classes) Setup(mgr manager.Manager) error {
	c.client, c.uncached = mgr.GetClient(), mgr.GetAPIReader()
	return builder.ControllerManagedBy(mgr).Named("gatewayclass").For(&gatewayv1.GatewayClass{}).
		WithOptions(kube.Options[reconcile.Request](1)).Complete(c)
}

// Reconcile implements reconcile.Reconciler.
func (c *Classes) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	class := &gatewayv1.GatewayClass{}
	if err := c.client.Get(ctx, request.NamespacedName, class); err != nil || !isOurs(class) {
		return kube.Result(client.IgnoreNotFound(err))
	}
	crds, err := readDefinitions(ctx, c.uncached)
	if err != nil {
		return kube.Result(err)
	}
	again := reconcile.Result{RequeueAfter: recheckVersions}
	if !c.Installed.Complete() {
		again.RequeueAfter = recheckTemplate
	}
	cluster := &render.Live{Ctx: ctx, Cached: c.client, Direct: c.uncached}
	cluster.BeforeRead = func(render.Dependency) { again.RequeueAfter = recheckTemplate }
	limits, err := c.limitsOf(class, cluster)
	if cluster.Err != nil {
		return kube.Result(cluster.Err)
	}

	before := class.DeepCopy()
	var refusal *fault
	class.Status.SupportedFeatures = nil
	if err != nil {
		refusal = faultf(gatewayv1.GatewayClassReasonInvalidParameters, "%v", err)
	} else {
		class.Status.SupportedFeatures = supportedFeatures(limits, c.Installed.routeKinds())
	}
	conditionsAt(class).set(&class.Status.Conditions, accepted, refusal, "Hawser serves the class")
	conditionsAt(class).set(&class.Status.Conditions, supportedVersion, checkVersions(crds),
		"Hawser is tested with this version of the CRDs")
	if equality.Semantic.DeepEqual(before.Status, class.Status) {
		return again, nil
	}
	patch := client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
	if err := c.client.Status().Patch(ctx, class, patch); err != nil {
		return kube.Result(client.IgnoreNotFound(err))
	}
	return again, nil
}

func (c *Classes) limitsOf(class *gatewayv1.GatewayClass, objects model.Objects) (model.Limits, error) {
	b, err := c.Renderer.NewBlueprint(class.Name, nil)
	if err != nil {
		return model.Limits{}, err
	}
	return loadTemplate(c.Renderer, b, class, render.TemplateChoice{Namespace: c.Renderer.Namespace}, objects)
}

// supportedFeatures asks the module's limits about an example of each feature, so that the list cannot claim what
// a route would then be refused. The redirects keep the request's host, as the features demand.
func supportedFeatures(limits model.Limits, kinds []RouteKind) []gatewayv1.SupportedFeature {
	http := limits.NoHTTP == nil
	full := http && !limits.Basic
	matches := func(m model.Match) bool { return full && (limits.Check == nil || limits.Check(m) == nil) }
	redirects := func(reply model.Reply) bool {
		route := model.Route{Match: hostMatch(model.HTTPKey, ""), Reply: reply}
		return full && (limits.CheckRedirect == nil || limits.CheckRedirect(route, nil) == nil)
	}
	withStatus := func(status int) model.Reply { return model.Reply{Status: status, Scheme: "https", Port: 443} }
	has := map[features.FeatureName]bool{
		features.SupportGateway:                           true,
		features.SupportReferenceGrant:                    true,
		features.SupportGatewayAddressEmpty:               limits.NoAddress == nil,
		features.SupportGatewayPort8080:                   full,
		features.SupportGatewayHTTPListenerIsolation:      full,
		features.SupportHTTPRoute:                         http,
		features.SupportHTTPRouteNamedRouteRule:           http,
		features.SupportHTTPRouteParentRefPort:            full,
		features.SupportHTTPRouteDestinationPortMatching:  full,
		features.SupportHTTPRouteBackendProtocolWebSocket: full,
		features.SupportHTTPRouteMethodMatching:           matches(model.Match{Method: "GET"}),
		features.SupportHTTPRouteQueryParamMatching:       matches(model.Match{Query: "a=b"}),
		features.SupportHTTPRoutePathRewrite:              limits.Features.Has(model.PathRewrites),
		features.SupportHTTPRouteHostRewrite:              limits.Features.Has(model.HostRewrites),
		features.SupportHTTPRouteSchemeRedirect:           redirects(withStatus(302)),
		features.SupportHTTPRoute303RedirectStatusCode:    redirects(withStatus(303)),
		features.SupportHTTPRoute307RedirectStatusCode:    redirects(withStatus(307)),
		features.SupportHTTPRoute308RedirectStatusCode:    redirects(withStatus(308)),
		features.SupportTCPRoute:                          limits.NoPorts == nil && slices.Contains(kinds, TCPRoute),
		features.SupportUDPRoute:                          limits.NoPorts == nil && slices.Contains(kinds, UDPRoute),
	}
	var supported []gatewayv1.SupportedFeature
	for _, name := range slices.Sorted(maps.Keys(has)) {
		if has[name] {
			supported = append(supported, gatewayv1.SupportedFeature{Name: gatewayv1.FeatureName(name)})
		}
	}
	return supported
}
