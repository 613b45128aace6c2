package openstack

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"hawser.dev/hawser/internal/provision/model"
)

// On an amphora every redirect comes before every pool, whatever the policies' positions. So a redirect has to leave
// out, by inverted rules, the requests of each route that precedes it. A policy's rules must all hold, so that can
// take several policies.
const (
	maxRules    = 50
	maxPolicies = 20
	// redirectMark starts the names of these policies.
	redirectMark = "redirect_"
)

// region is some of the requests of a redirect: those that fit match and all of also, and none of except.
type region struct {
	match model.Match
	// Each of these has one condition, so that one rule stands for it.
	also, except []model.Match
}

// conditionsOf splits a match into its host, its path and its headers.
func conditionsOf(m model.Match) []model.Match {
	conditions := []model.Match{{Host: m.Host, AnyDepth: m.AnyDepth}, {Path: m.Path, Type: m.Type}}
	for _, header := range m.Headers.Each() {
		conditions = append(conditions, model.Match{Headers: header})
	}
	for _, header := range m.HeaderExpressions.Each() {
		conditions = append(conditions, model.Match{HeaderExpressions: header})
	}
	return conditions
}

// without returns the regions that are left of r when m takes its requests: for each condition of m, the requests
// that meet those before it and fail that one.
func (r region) without(m model.Match) []region {
	leftOut := func(except model.Match) bool { return except.Covers(m) }
	if !r.match.Overlaps(m) || slices.ContainsFunc(r.except, leftOut) {
		return []region{r}
	}
	var left []region
	for _, condition := range conditionsOf(m) {
		if !condition.Covers(r.match) && !slices.Contains(r.also, condition) {
			left = append(left, region{r.match, r.also, append(slices.Clone(r.except), condition)})
			r = r.narrowedTo(condition)
		}
	}
	return left
}

// narrowedTo adds a condition that overlaps the region's match and does not cover it. A host or a path is then the
// narrower of the two, unless one is a regular expression.
func (r region) narrowedTo(condition model.Match) region {
	switch {
	case condition.HasExpression() || condition.Path != "" && r.match.Type.IsExpression():
		r.also = append(slices.Clone(r.also), condition)
	case condition.Host != "":
		r.match.Host, r.match.AnyDepth = condition.Host, condition.AnyDepth
	case condition.Path != "":
		r.match.Path, r.match.Type = condition.Path, condition.Type
	default:
		headers := r.match.Headers.Map()
		maps.Copy(headers, condition.Headers.Map())
		r.match.Headers = model.NewFields(headers)
	}
	return r
}

func (r region) rules() map[string]rule {
	rules := coveringRules(r.match)
	for i, condition := range r.also {
		rules[fmt.Sprintf("also %02d", i)] = ruleOfCondition(condition)
	}
	for i, condition := range r.except {
		if r.match.Overlaps(condition) {
			inverted := ruleOfCondition(condition)
			inverted.Invert = true
			rules[fmt.Sprintf("except %02d", i)] = inverted
		}
	}
	return rules
}

// ruleOfCondition takes one of those that conditionsOf returns. A match's rules always have one for the path.
func ruleOfCondition(condition model.Match) rule {
	rules := coveringRules(condition)
	for part, r := range rules {
		if part != "path" {
			return r
		}
	}
	return rules["path"]
}

func checkRedirect(route model.Route, earlier []model.Route) error {
	_, err := redirectPolicies(route, earlier)
	return err
}

// redirectPolicies returns the policies of a route that redirects. Each is named after all that it does, so a change
// makes a new one, and the old one goes when that is on.
func redirectPolicies(route model.Route, earlier []model.Route) ([]policy, error) {
	if route.Reply.OnlyFor != "" {
		return redirectsByHost(route, earlier)
	}
	prefix, err := prefixOf(route)
	if err != nil || route.Off {
		return nil, err
	}
	regions := []region{{match: route.Match}}
	for _, other := range earlier {
		if other.Off || other.Reply.IsRedirect() && other.Backend.Pool == "" {
			continue
		}
		var left []region
		for _, r := range regions {
			left = append(left, r.without(other.Match)...)
		}
		regions = left
		tooLong := func(r region) bool { return len(r.also)+len(r.except)+len(conditionsOf(r.match)) > maxRules }
		if len(regions) > maxPolicies || slices.ContainsFunc(regions, tooLong) {
			return nil, errors.New("Octavia redirects before it routes, and too many other rules lie within this one " +
				"to leave each out; give the redirect a narrower match or a listener of its own")
		}
	}
	var policies []policy
	for _, r := range regions {
		p := policy{Listener: route.Listener, Redirect: prefix, Status: route.Reply.Status, Rules: r.rules()}
		p.route, p.match = route.Key(), redirectMark+model.Hash(route.Key(), fmt.Sprint(p.Redirect, p.Status, p.Rules))
		policies = append(policies, p)
	}
	return policies, nil
}

// redirectsByHost returns the policies of a redirect that keeps the request's host, for each host that is known.
func redirectsByHost(route model.Route, earlier []model.Route) (policies []policy, _ error) {
	for host := range strings.FieldsSeq(route.Reply.OnlyFor) {
		one := route
		one.Host, one.AnyDepth, one.Reply.OnlyFor = host, false, ""
		// A certificate can have a name that is too long for a rule, and that must not stop the others.
		if _, err := rulesOf(one.Match); err != nil {
			continue
		}
		own, err := redirectPolicies(one, earlier)
		if err != nil {
			return nil, err
		}
		for _, p := range own {
			p.route = route.Key()
			policies = append(policies, p)
		}
	}
	return policies, nil
}

// prefixOf returns what Octavia puts before the request's path and query.
func prefixOf(route model.Route) (string, error) {
	reply := route.Reply
	host := cmp.Or(reply.Host, route.Host)
	switch {
	case reply.Path != "":
		return "", errors.New("Octavia cannot change the path in a redirect and keep the query")
	case host == "" || strings.HasPrefix(host, "*"):
		return "", errors.New("Octavia redirects only to a fixed name; give the redirect a hostname, " +
			"or name each host in full in a listener, a route or a certificate")
	case reply.Scheme == "http" && reply.Port == 80, reply.Scheme == "https" && reply.Port == 443:
		return reply.Scheme + "://" + host, nil
	}
	return fmt.Sprintf("%s://%s:%d", reply.Scheme, host, reply.Port), nil
}
