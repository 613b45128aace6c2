package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"hawser.dev/hawser/internal/plural"
	"hawser.dev/hawser/internal/provision/lookup"
	"hawser.dev/hawser/internal/provision/model"
)

// notPlainHTTP are the values of appProtocol whose servers would not understand a load balancer's HTTP/1.1.
var notPlainHTTP = []string{"kubernetes.io/h2c", "h2c", "http2", "grpc"}

func (k RouteKind) protocol() model.Protocol {
	return map[RouteKind]model.Protocol{HTTPRoute: model.HTTP, TCPRoute: model.TCP, UDPRoute: model.UDP}[k]
}

// forward returns where a rule's backends take its requests. It notes an invalid one in the route.
func (d *describer) forward(a *attachedRoute, rule gatewayv1.HTTPRouteRule) action {
	var shares []model.Share
	var valid, invalid int32
	for _, ref := range rule.BackendRefs {
		weight := ptr.Deref(ref.Weight, 1)
		pool, unresolved := d.resolve(a, ref.BackendObjectReference)
		a.unresolved = cmp.Or(a.unresolved, unresolved)
		if !pool.HasService() {
			invalid += weight
			continue
		}
		valid += weight
		if i := slices.IndexFunc(shares, func(s model.Share) bool { return s.Key == pool.Key }); i >= 0 {
			shares[i].Weight += weight
		} else {
			shares = append(shares, model.Share{Pool: pool, Weight: weight})
		}
	}
	act := d.divide(a.route, rule, shares, valid, invalid)
	act.invalid = invalid > 0
	return act
}

// divide takes the shares of a rule's valid backends, their weight in all, and that of the invalid ones.
func (d *describer) divide(r route, rule gatewayv1.HTTPRouteRule, shares []model.Share, valid, invalid int32) action {
	if valid == 0 {
		return action{}
	}
	slices.SortFunc(shares, func(a, b model.Share) int { return cmp.Compare(a.Key, b.Key) })
	if invalid > 0 {
		failing, err := d.failingShare(r.kind)
		if err != nil {
			return action{refusal: err}
		}
		shares = append(shares, model.Share{Pool: failing, Weight: invalid})
	}

	switch {
	case len(shares) == 1:
		return action{pool: &shares[0].Pool}
	case d.limits.Basic:
		return action{refusal: errBasic}
	case d.limits.MaxShares > 0 && len(shares) > d.limits.MaxShares:
		return action{
			refusal: fmt.Errorf("on this cloud a rule has %s at most", plural.Count(d.limits.MaxShares, "backend")),
		}
	}
	split := &model.Pool{
		Key:      splitKey(r, rule, r.kind.protocol(), shares),
		Protocol: shares[0].Protocol, Shares: shares, Mixed: d.limits.MixesServices,
	}
	if split.Mixed && r.kind == HTTPRoute {
		split.Check, split.StandIn = lookup.CheckOfSplit(shares), d.failed
	}
	return action{pool: split}
}

// failingShare returns the pool for the part of a rule's requests that its invalid backends would have had.
func (d *describer) failingShare(kind RouteKind) (model.Pool, error) {
	switch {
	case kind != HTTPRoute:
		return model.Pool{}, errors.New("one backend is invalid, and its part of the connections cannot be closed " +
			"apart from the rest; remove it, or give it the weight 0")
	case !d.limits.MixesServices:
		return model.Unavailable, nil
	case d.failed == nil:
		return model.Pool{}, errors.New("one backend is invalid, and without a fallback-service nothing can answer " +
			"just its part of the requests with an error; remove it, or give it the weight 0")
	}
	return *d.failed, nil
}

func (d *describer) mayUseService(r route, key types.NamespacedName) bool {
	return d.permits(reference{fromKind: string(r.kind), fromNamespace: r.GetNamespace(), toKind: "Service", to: key})
}

// resolve returns the pool for a backend. That of a Service that has gone comes with a fault.
func (d *describer) resolve(a *attachedRoute, ref gatewayv1.BackendObjectReference) (model.Pool, *fault) {
	r := a.route
	key := types.NamespacedName{Namespace: namespaceOr(ref.Namespace, r.GetNamespace()), Name: string(ref.Name)}
	if ptr.Deref(ref.Group, "") != "" || ptr.Deref(ref.Kind, "Service") != "Service" {
		return model.Pool{}, faultf(gatewayv1.RouteReasonInvalidKind, "the backend %s is not a Service", ref.Name)
	}
	if !d.mayUseService(r, key) {
		return model.Pool{}, faultf(gatewayv1.RouteReasonRefNotPermitted,
			"no ReferenceGrant in namespace %s lets this route use Service %s", key.Namespace, key.Name)
	}
	if refused := d.renderer.Config.Policy.CheckNewPools(key.Namespace, d.class.Credentials); refused != nil {
		return model.Pool{}, faultf(gatewayv1.RouteReasonRefNotPermitted, "Service %s: %s", key, refused.Message)
	}
	port := intstr.FromInt32(ptr.Deref(ref.Port, 0))
	named := lookup.Ref{Namespace: key.Namespace, Service: key.Name, Port: port, Protocol: r.kind.protocol()}
	found, unusable := d.finder().Backend(named, d.exposureOf(a))
	switch {
	case unusable != nil:
		return found.Pool, &fault{reason: reasons[unusable.Cause], message: unusable.Message}
	case r.kind == HTTPRoute && slices.Contains(notPlainHTTP, found.AppProtocol):
		return model.Pool{}, faultf(gatewayv1.RouteReasonUnsupportedProtocol,
			"port %d of Service %s has the appProtocol %s, and backends get plain HTTP/1.1",
			port.IntVal, key, found.AppProtocol)
	case found.Warning != "":
		d.report(model.ReasonAnnotation, "%s", found.Warning)
	}
	if err := d.checkTLSPolicies(found.Pool); err != nil {
		return model.Pool{}, faultf(model.ReasonProtection, "%v", err)
	}
	return found.Pool, nil
}

// reasons are those of the condition ResolvedRefs.
var reasons = map[lookup.Cause]string{
	lookup.Gone:        string(gatewayv1.RouteReasonBackendNotFound),
	lookup.NotFound:    string(gatewayv1.RouteReasonBackendNotFound),
	lookup.NoAddresses: string(gatewayv1.RouteReasonInvalidKind),
	lookup.Unprotected: model.ReasonProtection,
}

func (d *describer) finder() lookup.Finder {
	return lookup.Finder{
		Objects:   d.objects,
		Namespace: d.gateway.Namespace,
		Limits:    d.limits,
		Serving:   d.serving,
		Refused:   d.record.Refused,
	}
}
