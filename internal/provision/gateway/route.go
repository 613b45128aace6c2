package gateway

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	gatewayv1beta1 "sigs.k8s.io/gateway-api/apis/v1beta1"
)

// Group is the API group of Gateways and routes.
const Group = gatewayv1.GroupName

// AddToScheme adds the kinds that this package reads. Every release of the API serves ReferenceGrant as v1beta1.
func AddToScheme(scheme *runtime.Scheme) error {
	return cmp.Or(gatewayv1.Install(scheme), gatewayv1beta1.Install(scheme))
}

// RouteKind is a kind of route.
type RouteKind string

// The kinds that are served.
const (
	HTTPRoute RouteKind = "HTTPRoute"
	GRPCRoute RouteKind = "GRPCRoute"
	TCPRoute  RouteKind = "TCPRoute"
	UDPRoute  RouteKind = "UDPRoute"
)

// RouteKinds lists them all.
var RouteKinds = []RouteKind{HTTPRoute, GRPCRoute, TCPRoute, UDPRoute}

// takesRequests is false for the kinds that take connections.
func (k RouteKind) takesRequests() bool { return k == HTTPRoute || k == GRPCRoute }

func (k RouteKind) newObject() client.Object {
	return map[RouteKind]client.Object{
		HTTPRoute: &gatewayv1.HTTPRoute{}, GRPCRoute: &gatewayv1.GRPCRoute{},
		TCPRoute: &gatewayv1.TCPRoute{}, UDPRoute: &gatewayv1.UDPRoute{},
	}[k]
}

func (k RouteKind) newList() client.ObjectList {
	return map[RouteKind]client.ObjectList{
		HTTPRoute: &gatewayv1.HTTPRouteList{}, GRPCRoute: &gatewayv1.GRPCRouteList{},
		TCPRoute: &gatewayv1.TCPRouteList{}, UDPRoute: &gatewayv1.UDPRouteList{},
	}[k]
}

// route is a route of any kind.
type route struct {
	client.Object
	kind      RouteKind
	parents   []gatewayv1.ParentReference
	hostnames []gatewayv1.Hostname
	// rules have only backends, unless the kind takes requests.
	rules []gatewayv1.HTTPRouteRule
	// status is that of Object.
	status *gatewayv1.RouteStatus
}

func routeOf(obj client.Object) route {
	r := route{Object: obj}
	forward := func(backends []gatewayv1.BackendRef) {
		var rule gatewayv1.HTTPRouteRule
		for _, backend := range backends {
			rule.BackendRefs = append(rule.BackendRefs, gatewayv1.HTTPBackendRef{BackendRef: backend})
		}
		r.rules = append(r.rules, rule)
	}
	switch obj := obj.(type) {
	case *gatewayv1.HTTPRoute:
		r.kind, r.parents, r.status = HTTPRoute, obj.Spec.ParentRefs, &obj.Status.RouteStatus
		r.hostnames, r.rules = obj.Spec.Hostnames, obj.Spec.Rules
	case *gatewayv1.GRPCRoute:
		r.kind, r.parents, r.status, r.hostnames = GRPCRoute, obj.Spec.ParentRefs, &obj.Status.RouteStatus, obj.Spec.Hostnames
		for _, rule := range obj.Spec.Rules {
			r.rules = append(r.rules, httpRuleOf(rule))
		}
	case *gatewayv1.TCPRoute:
		r.kind, r.parents, r.status = TCPRoute, obj.Spec.ParentRefs, &obj.Status.RouteStatus
		for _, rule := range obj.Spec.Rules {
			forward(rule.BackendRefs)
		}
	case *gatewayv1.UDPRoute:
		r.kind, r.parents, r.status = UDPRoute, obj.Spec.ParentRefs, &obj.Status.RouteStatus
		for _, rule := range obj.Spec.Rules {
			forward(rule.BackendRefs)
		}
	}
	if len(r.rules) == 0 {
		forward(nil) // This is the API server's default.
	}
	return r
}

// String is the route's name in messages, and as the owner of routes in the model.
func (r route) String() string { return ownerName(r.kind, client.ObjectKeyFromObject(r)) }

func ownerName(kind RouteKind, key types.NamespacedName) string {
	return string(kind) + " " + key.String()
}

// gatewayOf returns the Gateway that a parent reference names. It reports false for any other kind of parent.
func (r route) gatewayOf(ref gatewayv1.ParentReference) (types.NamespacedName, bool) {
	key := types.NamespacedName{Namespace: namespaceOr(ref.Namespace, r.GetNamespace()), Name: string(ref.Name)}
	return key, ptr.Deref(ref.Group, Group) == Group && ptr.Deref(ref.Kind, "Gateway") == "Gateway"
}

// leadsTo reports whether a parent reference names the Gateway of a load balancer.
func (r route) leadsTo(ref gatewayv1.ParentReference, balancer types.NamespacedName) bool {
	gateway, isGateway := r.gatewayOf(ref)
	return isGateway && requestFor(gateway).NamespacedName == balancer
}

// hasOurStatus reports whether a part of the route's status is the one that Hawser keeps for a load balancer.
func (r route) hasOurStatus(parent gatewayv1.RouteParentStatus, balancer types.NamespacedName) bool {
	return parent.ControllerName == Controller && r.leadsTo(parent.ParentRef, balancer)
}

// concerns reports whether the route names a load balancer's Gateway, in its spec or in its status.
func (r route) concerns(balancer types.NamespacedName) bool {
	return slices.ContainsFunc(
		r.parents,
		func(ref gatewayv1.ParentReference) bool { return r.leadsTo(ref, balancer) },
	) ||
		slices.ContainsFunc(
			r.status.Parents,
			func(p gatewayv1.RouteParentStatus) bool { return r.hasOurStatus(p, balancer) },
		)
}

// services lists the Services that the rules name, with repeats.
func (r route) services() (keys []types.NamespacedName) {
	for _, rule := range r.rules {
		for _, ref := range rule.BackendRefs {
			if ptr.Deref(ref.Kind, "Service") == "Service" {
				namespace := namespaceOr(ref.Namespace, r.GetNamespace())
				keys = append(keys, types.NamespacedName{Namespace: namespace, Name: string(ref.Name)})
			}
		}
	}
	return keys
}

// byAge is the order in which the specification settles ties between routes.
func byAge(a, b route) int {
	return cmp.Or(
		a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time),
		cmp.Compare(
			client.ObjectKeyFromObject(a).String(),
			client.ObjectKeyFromObject(b).String(),
		),
		cmp.Compare(a.kind, b.kind),
	)
}

func namespaceOr(written *gatewayv1.Namespace, own string) string {
	return cmp.Or(string(ptr.Deref(written, "")), own)
}
