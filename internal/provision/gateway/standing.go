package gateway

import (
	"cmp"
	"slices"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"hawser.dev/hawser/internal/provision"
	"hawser.dev/hawser/internal/provision/model"
)

// standing is how far the load balancer is with one route.
type standing struct {
	// waits says why some of its requests do not go where it asks yet. It is empty if all do.
	waits string
	// displaces means that some still go where a route sent them that no longer has them.
	displaces bool
	// reweighs means that it serves, and that one of its splits does not have the weights that it asks for yet.
	reweighs bool
	// refusal is set if the cloud has room for none of it, and partialRefusal if it has for some.
	refusal, partialRefusal *fault
	unhealthy               *fault
}

func standingOf(r route, wanted *model.LoadBalancer, progress provision.Progress) (s standing) {
	if wanted == nil {
		return s
	}
	serving := cmp.Or(progress.Record.Serving, &model.LoadBalancer{})
	asked, served := wanted.Of(r.String()), serving.Of(r.String())
	var refused string
	for _, backend := range asked.Backends() {
		s.waits, refused = cmp.Or(
			s.waits,
			progress.Waits[backend.Pool],
		), cmp.Or(
			refused,
			progress.Refused[backend.Pool],
		)
	}
	for _, route := range asked.Routes {
		refused = cmp.Or(refused, progress.Refused[route.Key()])
		old, taken := serving.Route(route.Match)
		s.displaces = s.displaces || taken && old.Owner != route.Owner && !old.IsError() && !serving.Serves(route)
	}
	for _, backend := range served.Backends() {
		if why := progress.Unhealthy[backend.Pool]; why != "" {
			s.unhealthy = faultf(model.ReasonUnhealthy, "%s", why)
		}
	}
	reweighs := len(served.Backends()) > 0 && awaitsWeights(model.Active(served), model.Active(asked), progress)
	if !model.Reroutes(served, asked) {
		return standing{unhealthy: s.unhealthy, reweighs: reweighs}
	}
	s.reweighs = reweighs
	s.waits = cmp.Or(refused, s.waits, "a change to it is under way")
	switch {
	case refused == "":
	case slices.ContainsFunc(asked.Routes, serving.Serves):
		// The specification fixes the first two words.
		s.partialRefusal = faultf(model.ReasonLimit, "Dropped Rule: %s; its requests go where they went", refused)
	default:
		s.refusal = faultf(gatewayv1.RouteReasonUnsupportedValue,
			"the route does not fit, so it stays as it was: %s", refused)
	}
	return s
}

// awaitsWeights takes the parts of the load balancer that one route has and asks for.
func awaitsWeights(served, asked *model.LoadBalancer, progress provision.Progress) bool {
	return model.Reweighs(served, asked) || slices.ContainsFunc(asked.Pools, func(pool model.Pool) bool {
		_, inUse := served.Pool(pool.Key)
		return len(pool.Shares) > 0 && (!inUse || progress.Reweighing[pool.Key])
	})
}
