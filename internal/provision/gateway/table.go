package gateway

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"hawser.dev/hawser/internal/provision/model"
)

// table puts the claims of all routes together into one description.
type table struct {
	*describer
	lb    *model.LoadBalancer
	pools model.PoolSet
	// holders says which claim each match went to.
	holders map[model.Match]holder
	// refused are the claims that cannot be served beside these other routes.
	refused map[*claim]error
}

// holder is the claim that has a match.
type holder struct {
	route *attachedRoute
	claim *claim
	order int
}

// newTable describes the load balancer. Its routes are sorted, and have no priorities yet.
func (d *describer) newTable(forbidden map[string]bool) *table {
	t := &table{
		describer: d, lb: &model.LoadBalancer{Reading: model.Reading, Settings: d.settings, Forbidden: forbidden},
		pools: model.PoolSet{}, holders: map[model.Match]holder{}, refused: map[*claim]error{},
	}
	t.addListeners()
	t.addHandshakes()
	t.assignMatches()
	t.addRoutes()
	t.addPorts()
	for _, a := range d.attached {
		if a.tooLarge != nil {
			t.keepServing(a)
		}
	}
	t.closeRivals()
	t.addBarriers()
	slices.SortFunc(t.lb.Routes, model.ByPrecedence)
	t.checkRedirects()
	if d.notFound != nil && len(t.lb.Listeners) > 0 {
		t.lb.Default = new(t.backend(*d.notFound))
	}
	t.lb.Pools = t.pools.List(d.serving)
	return t
}

func (t *table) addListeners() {
	lb := t.lb
	lb.Found = t.foundARNs
	// A listener for any host goes first, so that its certificate is the one for clients that send no known name.
	anyHostFirst := func(a, b *listener) int { return cmp.Compare(min(len(a.host()), 1), min(len(b.host()), 1)) }
	for _, l := range slices.SortedStableFunc(slices.Values(t.listeners), anyHostFirst) {
		if !l.built() || l.routeKind() != HTTPRoute {
			continue
		}
		i := slices.IndexFunc(lb.Listeners, func(other model.Listener) bool { return other.Key() == l.key() })
		if i < 0 {
			i, lb.Listeners = len(lb.Listeners), append(lb.Listeners, l.httpListener())
		}
		lb.Listeners[i].Sections = append(lb.Listeners[i].Sections, l.section)
		for _, name := range l.section.Certificates {
			if _, have := lb.Certificate(name); !have {
				lb.Certificates = append(lb.Certificates, t.certificates[name])
			}
		}
	}
	slices.SortFunc(lb.Listeners, func(a, b model.Listener) int { return a.Port - b.Port })

	// The settings say the same in the terms of a template that knows only the ports 80 and 443.
	s := &lb.Settings
	s.SkipHTTP, s.CertificateARNs, s.CertificateRefs = true, nil, nil
	for _, l := range lb.Listeners {
		s.SkipHTTP = s.SkipHTTP && l.Key() != model.HTTPKey
		if l.Key() == model.HTTPSKey && !t.limits.TakesRefs {
			s.CertificateARNs = l.Stored()
		}
	}
}

// assignMatches gives each match to the first claim on it: that of the oldest route, and of its first rule.
func (t *table) assignMatches() {
	for _, a := range t.attached {
		for i := range a.claims {
			c := &a.claims[i]
			if _, taken := t.holders[c.match]; a.tooLarge == nil && !taken {
				t.holders[c.match] = holder{route: a, claim: c, order: len(t.holders) + 1}
			}
		}
	}
}

func (t *table) addRoutes() {
	for match, h := range t.holders {
		if !h.route.kind.takesRequests() {
			continue
		}
		route := model.Route{Match: match, Owner: h.route.String(), Order: h.order, Reply: h.claim.redirect}
		switch pool := t.poolOf(h, t.servedFor(route.Owner, match)); {
		case pool != nil && pool == h.claim.pool:
			route.Backend, route.Rewrite = t.backend(*pool), h.claim.rewrite
		case pool != nil: // The former backend stays for a moment, and expects the paths that it got.
			old, _ := t.serving.Route(match)
			route.Backend, route.Rewrite = t.backend(*pool), old.Rewrite
		case !route.Reply.IsRedirect():
			t.answer(&route, http.StatusInternalServerError)
		}
		t.lb.Routes = append(t.lb.Routes, route)
	}
}

func (t *table) backend(pool model.Pool) model.Backend {
	t.pools.Add(pool)
	return model.Backend{Pool: pool.Key, Port: strconv.Itoa(int(pool.Port))}
}

// answer makes a route answer with an error. Where that takes a pool and there is none, the status is 503.
func (t *table) answer(route *model.Route, status int) {
	route.Reply, route.Rewrite = model.Reply{}, model.Rewrite{}
	pool := t.failed
	if status == http.StatusNotFound {
		pool = t.notFound
	}
	switch {
	case pool != nil:
		route.Backend = t.backend(*pool)
	case t.limits.NeedsFallback || t.limits.Basic:
		route.Backend = t.backend(model.Unavailable)
	default:
		route.Reply.Status = status
	}
}

func (t *table) addPorts() {
	for _, l := range t.listeners {
		if !l.built() || l.routeKind() == HTTPRoute {
			continue
		}
		port := l.port()
		if h, taken := t.holders[model.Match{Listener: l.key()}]; taken {
			port.Owner = h.route.String()
			if pool := t.poolOf(h, t.servedFor(port.Owner, h.claim.match)); pool != nil {
				port.Backend = t.backend(*pool)
			}
		}
		// A template that was written for Ingresses expects a pool.
		if port.Backend.Pool != "" || !t.limits.Basic {
			t.lb.Ports = append(t.lb.Ports, port)
		}
	}
}

// closeRivals closes each route that would get requests of a widened claim only because that was widened. The match as
// it was written comes before such a route, and the wider one does not.
func (t *table) closeRivals() {
	for _, a := range t.attached {
		for _, c := range a.claims {
			if c.written == nil {
				continue
			}
			written, widened := model.Route{Match: *c.written}, model.Route{Match: c.match}
			for i := range t.lb.Routes {
				route := &t.lb.Routes[i]
				overtakes := !route.Precedes(written) && !widened.Precedes(*route)
				if route.IsError() || route.Reply.IsRedirect() || !overtakes ||
					!written.Overlaps(route.Match) || !widened.Overlaps(route.Match) {
					continue
				}
				route.Backend = model.Backend{}
				t.answer(route, http.StatusInternalServerError)
				t.refused[t.holders[route.Match].claim] = fmt.Errorf(
					"%s keeps clients out of a part of this rule that the cloud cannot match", a)
			}
		}
	}
}

// addBarriers keeps the requests of a listener's hosts from the routes of a wider listener on the same port.
func (t *table) addBarriers() {
	for _, l := range t.listeners {
		barrier := model.Route{Match: hostMatch(l.key(), l.host())}
		wider := func(r model.Route) bool {
			return r.Listener == l.key() && r.Host != l.host() && includes(r.Host, l.host())
		}
		if _, taken := t.lb.Route(barrier.Match); !taken && slices.ContainsFunc(t.lb.Routes, wider) {
			t.answer(&barrier, http.StatusNotFound)
			t.lb.Routes = append(t.lb.Routes, barrier)
		}
	}
}
