package gateway

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"hawser.dev/hawser/internal/provision/model"
)

// maxRoutes bounds the routes of the model, of which there is one for each match, host and port.
const maxRoutes = 1000

// fitIntoLimits describes the load balancer. While that is too large, it turns down the change of one route at a
// time, the newest first, so that no route is pushed out by another's growth.
func (d *describer) fitIntoLimits() (*model.LoadBalancer, error) {
	forbidden := d.forbiddenPools()
	for {
		t := d.newTable(forbidden)
		err := d.checkSize(t.lb)
		if err == nil {
			t.settle()
			return t.lb, nil
		}
		grown := d.newestGrown(t.lb)
		if grown == nil {
			return nil, err
		}
		grown.tooLarge = err
	}
}

func (d *describer) checkSize(lb *model.LoadBalancer) error {
	count := 0
	for _, route := range lb.Routes {
		count += countOf(route)
	}
	if count > maxRoutes {
		return fmt.Errorf("a Gateway takes at most %d matches, counted for each hostname and port; split it", maxRoutes)
	}
	return d.limits.CheckQuota(d.record.Serving, lb)
}

// countOf is how many routes one counts as.
func countOf(route model.Route) int { return 1 + len(strings.Fields(route.Reply.OnlyFor)) }

// newestGrown returns the newest route that takes more of lb than of what is serving. Failing that, it returns the
// newest that changes at all, since a change needs room for both the old and the new.
func (d *describer) newestGrown(lb *model.LoadBalancer) *attachedRoute {
	before, after := sizes(d.serving), sizes(lb)
	for _, a := range slices.Backward(d.attached) {
		was, is := before[a.String()], after[a.String()]
		if a.tooLarge == nil && (is.routes > was.routes || len(is.pools) > len(was.pools)) {
			return a
		}
	}
	for _, a := range slices.Backward(d.attached) {
		if a.tooLarge == nil && model.Reroutes(d.serving.Of(a.String()), lb.Of(a.String())) {
			return a
		}
	}
	return nil
}

// size is what one owner takes of a load balancer.
type size struct {
	routes int
	pools  map[string]bool
}

func sizes(lb *model.LoadBalancer) map[string]size {
	all := map[string]size{}
	for _, route := range lb.Routes {
		s := all[route.Owner]
		if s.pools == nil {
			s.pools = map[string]bool{}
		}
		s.routes += countOf(route)
		pool, _ := lb.Pool(route.Backend.Pool)
		for _, part := range pool.Parts() {
			s.pools[part.Key] = true
		}
		all[route.Owner] = s
	}
	return all
}

// keepServing carries over what a route that has grown too large serves now, as far as it still may.
func (t *table) keepServing(a *attachedRoute) {
	for _, old := range t.serving.Routes {
		_, taken := t.holders[old.Match]
		stillAttached := slices.ContainsFunc(a.listeners, func(l *listener) bool {
			return l.built() && l.key() == old.Listener && includes(l.host(), old.Host) && t.owns(l, old.Host)
		})
		if old.Owner != a.String() || taken || !stillAttached {
			continue
		}
		if pool, hasPool := t.serving.Pool(old.Backend.Pool); t.lb.Forbidden[pool.Key] {
			old.Backend = model.Backend{}
			t.answer(&old, http.StatusInternalServerError)
		} else if hasPool {
			t.backend(pool)
		}
		t.lb.Routes = append(t.lb.Routes, old)
	}
}

// settle makes the table the final one: the routes learn what it refused, and get their priorities.
func (t *table) settle() {
	for c, err := range t.refused {
		if c != nil {
			c.action = action{refusal: err}
		}
	}
	for _, a := range t.attached {
		for _, c := range a.claims {
			if first := t.holders[c.match].route; !a.kind.takesRequests() && first != nil && first != a {
				a.addNote("the older " + first.String() + " gets the connections of listener " + c.match.Listener)
			}
		}
	}
	for _, route := range t.lb.Routes {
		if a := t.holders[route.Match].route; a != nil && route.Reply.OnlyFor != "" {
			a.addNote("this cloud redirects only the hosts that the Gateway's listeners, routes and certificates " +
				"name in full; other hosts get an error")
		}
	}
	t.lb.Arrange(t.serving.Routes)
	// A Go template gets the routes in this order.
	for i := range t.lb.Routes {
		t.lb.Routes[i].Order = i
	}
}

// ownersIn lists the routes that a load balancer serves, with repeats.
func ownersIn(lb *model.LoadBalancer) (owners []string) {
	for _, route := range lb.Routes {
		owners = append(owners, route.Owner)
	}
	for _, port := range lb.Ports {
		owners = append(owners, port.Owner)
	}
	return owners
}

// namespaceOfOwner reads what ownerName wrote.
func namespaceOfOwner(owner string) string {
	_, key, _ := strings.Cut(owner, " ")
	namespace, _, _ := strings.Cut(key, "/")
	return namespace
}
