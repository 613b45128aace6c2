package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"hawser.dev/hawser/internal/provision/model"
)

// claim is one match of one rule, for one host on one listener, and what is to happen to its requests.
// For TCP and UDP, its match has only the listener.
type claim struct {
	match model.Match
	// rule is its index in the route.
	rule int
	action
	// written is set if the cloud cannot express it, and match is a wider one that closes its requests.
	written *model.Match
}

// droppedMatch is a match that the cloud cannot express, and the index of its rule.
type droppedMatch struct {
	rule int
	why  error
}

// action is a pool, a redirect, or else an error.
type action struct {
	pool     *model.Pool
	rewrite  model.Rewrite
	redirect model.Reply
	// refusal is set if the error is because the cloud cannot do what the rule asks.
	refusal error
	// invalid means that some of the requests are for a backend that is.
	invalid bool
}

func (d *describer) readRules(a *attachedRoute) {
	for i, rule := range a.rules {
		act := d.forward(a, rule)
		if refusal := cmp.Or(
			a.unprotected,
			checkFilters(rule),
			d.checkTimeouts(a, rule),
			d.checkPersistence(a, rule),
		); refusal != nil {
			act = action{refusal: refusal}
		}
		if !a.kind.takesRequests() {
			d.addPortClaims(a, i, act)
			continue
		}
		matches := rule.Matches
		if len(matches) == 0 {
			matches = []gatewayv1.HTTPRouteMatch{{}}
		}
		for _, written := range matches {
			d.addClaims(a, i, written, act)
		}
	}
}

func (d *describer) addPortClaims(a *attachedRoute, rule int, act action) {
	if rule > 0 {
		act = action{refusal: errors.New("a connection has nothing to match, so only the first rule is served")}
	}
	for _, l := range a.listeners {
		a.claims = append(a.claims, claim{match: model.Match{Listener: l.key()}, rule: rule, action: act})
	}
}

func (d *describer) addClaims(a *attachedRoute, rule int, written gatewayv1.HTTPRouteMatch, act action) {
	base, unsupported := matchOf(written)
	redirect := redirectOf(a.rules[rule])
	rewrite, err := d.rewriteOf(a.rules[rule], base)
	if act.rewrite = rewrite; err != nil {
		act = action{refusal: cmp.Or(act.refusal, err)}
	}
	for _, l := range a.listeners {
		for _, host := range hostsOn(l, a.route) {
			// Past the limit the route is refused anyway, and one object could ask for a hundred thousand.
			if !l.built() || !d.owns(l, host) || len(a.claims) > maxRoutes {
				continue
			}
			c := claim{match: base, rule: rule, action: act}
			c.match.Listener, c.match.Host = l.key(), host
			c.match.AnyDepth = c.match.Wildcard()
			if redirect != nil && act.refusal == nil {
				c.action = redirectOn(l, *redirect)
			}
			refusal := cmp.Or(unsupported, d.checkMatch(c.match))
			// What asks for a login must not fall to a rule that has none.
			if refusal != nil && a.unprotected != nil {
				c.match, c.written = c.match.Around(), new(c.match)
				refusal = d.checkMatch(c.match)
			}
			if refusal != nil {
				a.drop(rule, refusal)
				continue
			}
			a.claims = append(a.claims, c)
		}
	}
}

// drop leaves a match out. An error in its place would have to take a wider one, and so the requests of other rules.
func (a *attachedRoute) drop(rule int, why error) {
	if last := len(a.dropped) - 1; last < 0 || a.dropped[last].rule != rule {
		a.dropped = append(a.dropped, droppedMatch{rule, why})
	}
}

// matchOf reads a match. It returns an error for one that no cloud can express.
func matchOf(written gatewayv1.HTTPRouteMatch) (match model.Match, unsupported error) {
	path := ptr.Deref(written.Path, gatewayv1.HTTPPathMatch{})
	match = model.Match{Path: ptr.Deref(path.Value, "/"), Method: string(ptr.Deref(written.Method, ""))}
	switch kind := ptr.Deref(path.Type, gatewayv1.PathMatchPathPrefix); kind {
	case gatewayv1.PathMatchExact:
		match.Type = model.PathExact
	case gatewayv1.PathMatchPathPrefix:
		match.Type, match.Path = model.PathPrefix, cmp.Or(strings.TrimRight(match.Path, "/"), "/")
	case gatewayv1.PathMatchRegularExpression:
		match.Type = model.PathExpression
	default:
		unsupported = fmt.Errorf("a path of the type %s is not supported", kind)
	}

	// Of two entries with one name, the specification counts only the first.
	headers, expressions, query := map[string]string{}, map[string]string{}, map[string]string{}
	seen := map[string]bool{}
	for _, h := range written.Headers {
		name := strings.ToLower(string(h.Name))
		switch kind := ptr.Deref(h.Type, gatewayv1.HeaderMatchExact); {
		case seen[name]:
		case kind == gatewayv1.HeaderMatchExact:
			headers[name] = h.Value
		case kind == gatewayv1.HeaderMatchRegularExpression:
			expressions[name] = h.Value
		default:
			unsupported = fmt.Errorf("the header %s has the type %s, which is not supported", name, kind)
		}
		seen[name] = true
	}
	for _, q := range written.QueryParams {
		_, repeated := query[string(q.Name)]
		switch kind := ptr.Deref(q.Type, gatewayv1.QueryParamMatchExact); {
		case repeated:
		case kind == gatewayv1.QueryParamMatchExact:
			query[string(q.Name)] = q.Value
		default:
			unsupported = fmt.Errorf(
				"the query parameter %s has the type %s, and only Exact is supported",
				q.Name,
				kind,
			)
		}
	}
	match.Headers, match.HeaderExpressions = model.NewFields(headers), model.NewFields(expressions)
	match.Query = model.NewFields(query)
	return match, unsupported
}

// checkMatch says why the module cannot express a match.
func (d *describer) checkMatch(match model.Match) error {
	if d.limits.Basic && (match.AnyDepth || match.Method != "" || match.Headers != "" || match.Query != "") {
		return errBasic
	}
	return d.limits.CheckMatch(match)
}
