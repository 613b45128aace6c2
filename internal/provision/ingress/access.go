package ingress

import (
	"fmt"
	"hawser.dev/hawser/internal/provision/settings"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/state"
)

// refusals says, by name, why each Ingress that would be more open than it asks is not served.
func refusals(ingresses []*networkingv1.Ingress, group model.Settings) map[string]string {
	refused := map[string]string{}
	for _, ingress := range ingresses {
		own, _ := readSettings([]*networkingv1.Ingress{ingress}, nil, false)
		protections := foreignOf(ingress).protections
		const leave = "give it a load balancer of its own, or make the group's older Ingresses agree"
		switch {
		case len(protections) > 0:
			keys := strings.Join(protections, ",")
			refused[ingress.Name] = fmt.Sprintf("Hawser cannot give the protection that it asks for with %s; "+
				"to serve it without, set the annotation %s=%s", keys, annotation.IngressIgnore, keys)
		case own.Internal && !group.Internal:
			refused[ingress.Name] = "it asks to be internal, and its group is public; " + leave
		case own.SkipHTTP && !group.SkipHTTP:
			refused[ingress.Name] = "it asks for no plain HTTP, and its group serves that; " + leave
		case len(own.SourceRanges) > 0 && !within(group.SourceRanges, own.SourceRanges):
			refused[ingress.Name] = "its group is open to sources that it does not allow; " + leave
		}
	}
	return refused
}

func refusalProblems(refused map[string]string) []model.Problem {
	var found reporter
	for _, name := range slices.Sorted(maps.Keys(refused)) {
		found.report(name, model.ReasonProtection, "this Ingress is refused: %s", refused[name])
	}
	return found.problems
}

// within reports whether each of the ranges lies inside one of outer. No ranges means every source.
func within(ranges, outer []string) bool {
	outside := func(text string) bool {
		inner := netip.MustParsePrefix(text)
		return !slices.ContainsFunc(outer, func(text string) bool {
			around := netip.MustParsePrefix(text)
			return around.Bits() <= inner.Bits() && around.Contains(inner.Addr())
		})
	}
	return len(ranges) > 0 && !slices.ContainsFunc(ranges, outside)
}

// holdFor returns what needs approval before a load balancer that serves is changed to lb, or nil. An upgrade of
// Hawser can bring these changes about, with no edit by anyone.
func holdFor(in Input, lb *model.LoadBalancer, address string) *state.Hold {
	if in.Serving == nil {
		return nil
	}
	changes := slices.Concat(newlyHonoured(in.Serving.Settings, lb.Settings), newlyRefused(in, lb))
	if len(changes) == 0 {
		return nil
	}
	hold := &state.Hold{Why: "the load balancer keeps serving as it is, since the next change would " +
		strings.Join(changes, ", and ")}
	if lb.Settings.Internal != in.Serving.Settings.Internal {
		hold.LosesAddress = true
		hold.Why += ". The address " + address + " could be lost"
	}
	hold.Hash = model.Hash(hold.Why)
	return hold
}

// newlyHonoured lists the annotations of other controllers that change a setting for the first time.
func newlyHonoured(serving, wanted model.Settings) []string {
	var changes []string
	for _, key := range settings.Keys() {
		value := wanted.Annotations[key]
		if value.Foreign == "" || serving.Annotations[key].Foreign != "" {
			continue
		}
		changed := serving
		changed.Timeouts = maps.Clone(serving.Timeouts)
		_ = settings.Set(&changed, key, value.Value) // It has been read once already.
		if !reflect.DeepEqual(changed, serving) {
			changes = append(changes, fmt.Sprintf("honour the annotation %s of Ingress %s as %s=%s",
				value.Foreign, value.Owner, key, value.Value))
		}
	}
	return changes
}

// newlyRefused lists the refused Ingresses that are being served.
func newlyRefused(in Input, lb *model.LoadBalancer) []string {
	var changes []string
	for _, name := range slices.Sorted(maps.Keys(in.Refused)) {
		waived := in
		waived.Refused = maps.Clone(in.Refused)
		delete(waived.Refused, name)
		with, _ := Build(waived)
		if with != nil && servesDifference(in.Serving, with, lb) {
			changes = append(changes, "stop serving Ingress "+name)
		}
	}
	return changes
}

// servesDifference reports whether serving has a route, a port or a default backend that only with has.
func servesDifference(serving, with, without *model.LoadBalancer) bool {
	onlyWith := func(pool func(*model.LoadBalancer) string) bool {
		return pool(with) != pool(without) && pool(serving) != pool(without) &&
			pool(serving) != "" && pool(serving) != model.Unavailable.Key
	}
	for _, route := range with.Routes {
		if onlyWith(func(lb *model.LoadBalancer) string {
			found, _ := lb.Route(route.Match)
			return found.Backend.Pool
		}) {
			return true
		}
	}
	for _, port := range with.Ports {
		hasPort := func(p model.Port) bool { return p.Key() == port.Key() }
		if slices.ContainsFunc(serving.Ports, hasPort) && !slices.ContainsFunc(without.Ports, hasPort) {
			return true
		}
	}
	return onlyWith((*model.LoadBalancer).DefaultPool)
}
