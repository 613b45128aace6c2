package ingress

import (
	"slices"
	"strings"
	"unicode"

	"hawser.dev/hawser/internal/provision/model"
)

// closes reports whether an entry may be there to keep clients out. Where its match is in doubt, it takes the wider one.
func (b *modelBuilder) closes(e entry) bool {
	return b.Refused[e.ingress.Name] != "" || b.isAction(e.Backend)
}

// closeInAnyCase closes a refused path in upper case too, since to ingress-nginx an expression ignores case.
func (b *modelBuilder) closeInAnyCase(e entry, route model.Route) {
	route.Path, route.Type = model.AnyCase+e.Path, model.PathStartExpression
	hasLetters := strings.ContainsFunc(e.Path, unicode.IsLetter)
	if e.nginx.areExpressions && hasLetters && b.Limits.Check != nil && b.Limits.CheckMatch(route.Match) == nil {
		b.dead = append(b.dead, route)
	}
}

// appendError adds a route that answers with an error.
func (b *modelBuilder) appendError(match model.Match, rank int) {
	b.pools.Add(model.Unavailable)
	b.appendRoute(model.Route{Match: match, Rank: rank, Backend: model.Backend{Pool: model.Unavailable.Key}})
}

// addDeadEnds keeps the requests of a path that is not served from a wider one, which may lack its protection.
// Where nothing else would take them, they get an error without a route.
func (b *modelBuilder) addDeadEnds() {
	b.closeRivals()
	live := slices.Clone(b.lb.Routes)
	for _, dead := range b.dead {
		// A neighbour's annotation can bring in an order, which must not put a wider path before a login.
		if first, hidden := hiddenBy(live, dead); hidden && !first.IsError() && b.Refused[dead.Source] != "" {
			dead.Rank = first.Rank
		}
		wider := func(r model.Route) bool { return dead.Precedes(r) && dead.Overlaps(r.Match) }
		_, taken := b.lb.Route(dead.Match)
		if !taken && (b.lb.Default != nil || slices.ContainsFunc(live, wider)) {
			b.appendError(dead.Match, dead.Rank)
		}
	}
}

// closeRivals closes each path that is the same text as a widened dead end. It would get all the requests of that one,
// although the path as it was written is the longer.
func (b *modelBuilder) closeRivals() {
	for _, dead := range b.widened {
		for i, route := range b.lb.Routes {
			sameText := route.Host == dead.Host && route.Path == dead.Path && route.Type != model.PathExact
			comesLater := route.Rank >= dead.Rank || b.Refused[dead.Source] != ""
			if !sameText || !comesLater || route.IsError() {
				continue
			}
			b.report(route.Source, model.ReasonConflict, "%s answers with an error, because the Ingress %s keeps "+
				"clients out of a part of it that the cloud cannot match", route.Match, dead.Source)
			b.pools.Add(model.Unavailable)
			route.Backend, route.Reply, route.Rewrite = model.Backend{
				Pool: model.Unavailable.Key,
			}, model.Reply{}, model.Rewrite{}
			b.lb.Routes[i] = route
		}
	}
}

// reportHidden names the paths that the order of rules leaves without any request.
func (b *modelBuilder) reportHidden() {
	for _, route := range b.lb.Routes {
		if first, hidden := hiddenBy(b.lb.Routes, route); hidden {
			b.report(route.Source, model.ReasonConflict, "%s gets no request, because %s in the Ingress %s comes "+
				"before it; with a group.order or an action, the first rule that fits wins",
				route.Match, first.Match, first.Source)
		}
	}
}

// hiddenBy returns the first of the routes that is ordered before this one, and takes all of its requests.
func hiddenBy(routes []model.Route, route model.Route) (model.Route, bool) {
	for _, other := range routes {
		if other.Rank > 0 && other.Rank < route.Rank && other.Covers(route.Match) {
			return other, true
		}
	}
	return model.Route{}, false
}
