package guard

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/settings"
	"hawser.dev/hawser/internal/provision/state"
)

// maxListed is how many changes a hold's message names.
const maxListed = 5

// HoldUpgrade returns what needs approval because an earlier release described what serves, or nil. The manifests may
// not have changed at all, so nothing is taken away unasked. Once this release has described it, edits apply at once.
func HoldUpgrade(serving, wanted *model.LoadBalancer, address string) *state.Hold {
	if serving == nil || serving.Reading >= model.Reading {
		return nil
	}
	changes := slices.Concat(
		newlyHonoured(serving.Settings, wanted.Settings), closedPorts(serving, wanted), changedRoutes(serving, wanted))
	if len(changes) == 0 {
		return nil
	}
	hold := &state.Hold{LosesAddress: wanted.Settings.Internal != serving.Settings.Internal}
	hold.Hash = model.Hash(append(changes, fmt.Sprint(hold.LosesAddress))...)
	if len(changes) > maxListed {
		changes = append(changes[:maxListed], fmt.Sprintf("make %d more changes", len(changes)-maxListed))
	}
	hold.Why = "the load balancer keeps serving as it is, since this release of Hawser reads its manifests anew " +
		"and would " + strings.Join(changes, ", and ")
	if hold.LosesAddress {
		hold.Why += ". The address " + address + " could be lost"
	}
	return hold
}

// newlyHonoured lists the annotations of other controllers that change a setting for the first time.
func newlyHonoured(serving, wanted model.Settings) (changes []string) {
	for _, key := range settings.Keys() {
		value := wanted.Annotations[key]
		if value.Foreign == "" || serving.Annotations[key].Foreign != "" {
			continue
		}
		changed := serving
		changed.Timeouts = maps.Clone(serving.Timeouts)
		_ = settings.Set(&changed, key, value.Value) // It has been read once already.
		if !reflect.DeepEqual(changed, serving) {
			changes = append(changes,
				fmt.Sprintf("honour the annotation %s of %s as %s=%s", value.Foreign, value.Owner, key, value.Value))
		}
	}
	return changes
}

func closedPorts(serving, wanted *model.LoadBalancer) (changes []string) {
	for _, old := range serving.HTTPListeners() {
		if !slices.ContainsFunc(wanted.HTTPListeners(), func(l model.Listener) bool { return l.Key() == old.Key() }) {
			changes = append(changes, fmt.Sprint("close port ", old.Port))
		}
	}
	for _, old := range serving.Ports {
		stays := func(p model.Port) bool { return p.Key() == old.Key() && p.Backend.Pool != "" }
		if old.Backend.Pool != "" && !slices.ContainsFunc(wanted.Ports, stays) {
			changes = append(changes, fmt.Sprint("close ", old.Protocol, " port ", old.Port))
		}
	}
	return changes
}

// changedRoutes leaves out a move from one Service to another, and a route for a new match that earlier releases could
// read too. Only an edit does those.
func changedRoutes(serving, wanted *model.LoadBalancer) (changes []string) {
	if serving.HasDefaultService() && !wanted.HasDefaultService() {
		changes = append(changes, "stop serving the default backend")
	} else if serving.HasDefaultService() && reachesAnew(serving, wanted, serving.DefaultPool(), wanted.DefaultPool()) {
		changes = append(changes, "move the default backend to the new pool "+wanted.DefaultPool())
	}
	for _, old := range serving.Routes {
		if _, stays := wanted.Route(old.Match); !stays {
			changes = append(changes, "drop the rule for "+old.String())
		}
	}
	if reorders(serving, wanted) {
		changes = append(changes, "put the rules in the order that the AWS Load Balancer Controller gives them")
	}
	for _, route := range wanted.Routes {
		old, served := serving.Route(route.Match)
		switch {
		case (route.Redirect || route.HasExpression()) && !served:
			changes = append(changes, "add "+route.String())
		case served && failingParts(wanted, route) > failingParts(serving, old):
			changes = append(changes, "stop serving "+route.String())
		case served && !old.IsError() && reachesAnew(serving, wanted, old.Backend.Pool, route.Backend.Pool):
			changes = append(changes, "move "+route.String()+" to the new pool "+route.Backend.Pool)
		case served && !old.IsError() && old.Rewrite == (model.Rewrite{}) && route.Rewrite != old.Rewrite:
			changes = append(changes, "rewrite "+route.String())
		}
	}
	return changes
}

// reorders reports whether some request fits two routes that serve, and would go to the other one.
func reorders(serving, wanted *model.LoadBalancer) bool {
	ranks := map[model.Match]int{}
	for _, route := range wanted.Routes {
		ranks[route.Match] = route.Rank
	}
	for i, first := range serving.Routes {
		overtakes := func(later model.Route) bool {
			rank, stays := ranks[later.Match]
			return stays && rank < ranks[first.Match] && later.Overlaps(first.Match)
		}
		if slices.ContainsFunc(serving.Routes[i+1:], overtakes) {
			return true
		}
	}
	return false
}

// reachesAnew reports whether a route gets another pool for the sake of options that an earlier release did not read.
func reachesAnew(serving, wanted *model.LoadBalancer, from, to string) bool {
	before, _ := serving.Pool(from)
	after, _ := wanted.Pool(to)
	before.Affinity = after.Affinity // That is changed in place.
	return before.Options != after.Options
}

// failingParts is 2 for a route that answers with an error, 1 for a split of which a share does, and otherwise 0.
func failingParts(lb *model.LoadBalancer, route model.Route) int {
	pool, _ := lb.Pool(route.Backend.Pool)
	switch {
	case route.IsError():
		return 2
	case slices.ContainsFunc(pool.Shares, func(s model.Share) bool { return s.Fallback || !s.HasService() }):
		return 1
	}
	return 0
}
