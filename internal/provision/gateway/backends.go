package gateway

import (
	"cmp"
	"encoding/json"
	"errors"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"hawser.dev/hawser/internal/provision/lookup"
	"hawser.dev/hawser/internal/provision/model"
)

func (k RouteKind) protocol() model.Protocol {
	return map[RouteKind]model.Protocol{
		HTTPRoute: model.HTTP, GRPCRoute: model.HTTP, TCPRoute: model.TCP, UDPRoute: model.UDP,
	}[k]
}

// forward returns where a rule's backends take its requests. It notes an invalid one in the route.
func (d *describer) forward(a *attachedRoute, rule gatewayv1.HTTPRouteRule) action {
	var shares []model.Share
	var valid, invalid int32
	var options model.Options
	if a.kind == GRPCRoute {
		options.Version = model.GRPC
	}
	if rule.SessionPersistence != nil {
		options.Affinity.By = model.ByCookie
	}
	for _, ref := range rule.BackendRefs {
		weight := ptr.Deref(ref.Weight, 1)
		pool, unresolved := d.resolve(a, ref.BackendObjectReference, options)
		a.unresolved = cmp.Or(a.unresolved, unresolved)
		if !pool.HasService() {
			invalid += weight
			continue
		}
		valid += weight
		shares = lookup.AddShare(shares, pool, weight)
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
	if invalid > 0 {
		failing, err := d.failingShare(r.kind)
		if err != nil {
			return action{refusal: err}
		}
		shares = append(shares, model.Share{Pool: failing, Weight: invalid})
	}

	switch {
	case len(shares) > 1 && d.limits.Basic:
		return action{refusal: errBasic}
	case len(shares) > 1 && rule.SessionPersistence != nil:
		return action{refusal: errors.New("sessionPersistence needs a single backend, " +
			"since a client would stay with one that has lost its weight")}
	}
	// The key does not depend on the rule's place in its route.
	matches, _ := json.Marshal(rule.Matches) // They came from JSON.
	pool, err := d.finder().Split(r.kind.protocol(), shares, r.String(), string(matches))
	if err != nil {
		return action{refusal: err}
	}
	// The fallback speaks only plain HTTP.
	if pool.Mixed && r.kind.takesRequests() && !pool.TLS {
		pool.StandIn = d.failed
	}
	return action{pool: &pool}
}

// failingShare returns the pool for the part of a rule's requests that its invalid backends would have had.
func (d *describer) failingShare(kind RouteKind) (model.Pool, error) {
	switch {
	case !kind.takesRequests():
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
func (d *describer) resolve(
	a *attachedRoute,
	ref gatewayv1.BackendObjectReference,
	options model.Options,
) (model.Pool, *fault) {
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
	if policy := d.tlsPolicyFor(key, d.portName(key, port.IntVal)); policy != nil {
		options.TLS, options.CA = true, policy.ca
	}
	found, unusable := d.finder().Backend(lookup.Ref{
		Namespace: key.Namespace, Service: key.Name, Port: port, Protocol: r.kind.protocol(),
		Options: options, ReadsVersion: true,
	}, d.exposureOf(a))
	// The pool of a Service that has gone may be older than the policy.
	if err := d.checkTLSPolicies(found.Pool); err != nil {
		return model.Pool{}, faultf(model.ReasonProtection, "%v", err)
	}
	if unusable != nil {
		return found.Pool, &fault{reason: reasons[unusable.Cause], message: unusable.Message}
	}
	for _, warning := range found.Warnings {
		d.report(model.ReasonAnnotation, "%s", warning)
	}
	return found.Pool, nil
}

// reasons are those of the condition ResolvedRefs.
var reasons = map[lookup.Cause]string{
	lookup.Gone:        string(gatewayv1.RouteReasonBackendNotFound),
	lookup.NotFound:    string(gatewayv1.RouteReasonBackendNotFound),
	lookup.NoAddresses: string(gatewayv1.RouteReasonInvalidKind),
	lookup.Unspoken:    string(gatewayv1.RouteReasonUnsupportedProtocol),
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
