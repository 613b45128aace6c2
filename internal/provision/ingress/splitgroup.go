package ingress

import (
	"cmp"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/lenient"
	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/internal/provision/guard"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/render"
	"hawser.dev/hawser/internal/provision/state"
)

// To the AWS Load Balancer Controller, a group.name joins Ingresses of all namespaces. Here each namespace gets a load
// balancer of its own, which lacks the rules of the others.

// blueprintAmong is Blueprint with a look at the Ingresses of all namespaces.
func blueprintAmong(
	all []networkingv1.Ingress, r *render.Renderer, group []*networkingv1.Ingress, classes Classes,
	objects model.Objects, record *state.Record,
) (*state.Blueprint, []model.Problem, error) {
	b, problems, err := Blueprint(r, group, classes, objects, record)
	shared := sharedPaths(group, all)
	missing := append(missingRules(group, all), missingLimits(shared)...)
	problems = append(problems, missing...)
	if err == nil {
		problems = append(problems, lostWithNginx(shared, classes, b.LoadBalancer)...)
	}
	// One that serves is only told, since no namespace may cut another's clients off.
	if err == nil && len(missing) > 0 && record.Serving == nil {
		return nil, problems, problem.Errorf(problem.Invalid, model.ReasonNotBuilt,
			"nothing is built without a rule that another Ingress has for the same requests")
	}
	return b, problems, err
}

// missingRules reports the rules of other namespaces that would have kept clients from the group's paths.
func missingRules(group []*networkingv1.Ingress, all []networkingv1.Ingress) []model.Problem {
	var found reporter
	var repeated []model.Match
	for _, ingress := range group {
		repeated = append(repeated, roughMatches(ingress, true)...)
	}
	for _, ingress := range group {
		if _, ownGroup, _ := lenient.Lookup(ingress.Annotations, annotation.IngressGroup); ownGroup {
			continue
		}
		own := roughMatches(ingress, false)
		isMissing := func(rule model.Match) bool {
			return slices.ContainsFunc(own, rule.Overlaps) && !slices.Contains(repeated, rule)
		}
		for _, other := range namesakes(ingress, all) {
			if comesFirstInGroup(&other, ingress) && slices.ContainsFunc(roughMatches(&other, true), isMissing) {
				found.report(
					ingress.Name,
					model.ReasonConflict,
					"Ingress %s/%s has the same %s, and a rule that keeps "+
						"clients from paths of this one, but each namespace gets a load balancer of its own; "+
						"repeat that rule in this namespace, or do without it by setting %s=%s",
					other.Namespace,
					other.Name,
					guard.GroupName,
					annotation.IngressGroup,
					groupNameOf(ingress),
				)
			}
		}
	}
	return found.problems
}

// namesakes returns the Ingresses of other namespaces that have the same group.name.
func namesakes(ingress *networkingv1.Ingress, all []networkingv1.Ingress) (found []networkingv1.Ingress) {
	name := groupNameOf(ingress)
	for _, other := range all {
		if name != "" && other.Namespace != ingress.Namespace && groupNameOf(&other) == name {
			found = append(found, other)
		}
	}
	return found
}

// roughMatches lists an Ingress's paths that answer by themselves, or else those that forward. Each is cut off at its
// first special character, and so takes at least the requests of the path as it was written.
func roughMatches(ingress *networkingv1.Ingress, answering bool) (matches []model.Match) {
	for _, rule := range ingress.Spec.Rules {
		for _, path := range pathsOf(rule) {
			answers := false
			if namesAction(path.Backend) {
				written, err := readAction(ingress, path.Backend.Service.Name)
				answers = err == nil && written.Type != "forward"
			}
			text := path.Path
			if special := strings.IndexAny(text, `*?^([\`); special >= 0 {
				text = strings.TrimSuffix(text[:special], ".")
			}
			if answers == answering {
				matches = append(
					matches,
					model.Match{Host: rule.Host, AnyDepth: true, Path: text, Type: model.PathText},
				)
			}
		}
	}
	return matches
}

// comesFirstInGroup goes by that controller's order.
func comesFirstInGroup(a, b *networkingv1.Ingress) bool {
	order := func(ingress *networkingv1.Ingress) int {
		number, _ := lenient.Int(subjectOf(ingress).Foreign(guard.GroupOrder), -1000, 1000) // None counts as 0.
		return number
	}
	return cmp.Or(cmp.Compare(order(a), order(b)), cmp.Compare(a.Namespace+"/"+a.Name, b.Namespace+"/"+b.Name)) < 0
}
