package ingress

import (
	"maps"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/lenient"
	"hawser.dev/hawser/internal/provision/guard"
	"hawser.dev/hawser/internal/provision/model"
)

// ingress-nginx merges all Ingresses of a host. Here each has a load balancer of its own, unless they are in a group.

// sharedPath is a path that an Ingress outside the group has on a host of one within it.
type sharedPath struct {
	own, other *networkingv1.Ingress
	model.Match
	// inGroup means that the group has the same path, and reached that own has a wider one.
	inGroup, reached bool
}

func sharedPaths(group []*networkingv1.Ingress, all []networkingv1.Ingress) (shared []sharedPath) {
	matches, hosts := map[string][]model.Match{}, map[string][]*networkingv1.Ingress{}
	inGroup := map[model.Match]bool{}
	for _, own := range group {
		matches[own.Name] = roughMatches(own, false)
		for _, match := range matches[own.Name] {
			inGroup[match] = true
			if match.Host != "" && !isSolver(own) && !slices.Contains(hosts[match.Host], own) {
				hosts[match.Host] = append(hosts[match.Host], own)
			}
		}
	}
	for i := range all {
		other := &all[i]
		// Only its own namespace can have a say in a load balancer.
		if _, isMember := matches[other.Name]; isMember || other.Namespace != group[0].Namespace || isSolver(other) {
			continue
		}
		for _, match := range roughMatches(other, false) {
			for _, own := range hosts[match.Host] {
				reached := slices.ContainsFunc(matches[own.Name], func(m model.Match) bool { return m.Covers(match) })
				shared = append(shared, sharedPath{own, other, match, inGroup[match], reached})
			}
		}
	}
	return shared
}

// nginxKeys lists an Ingress's annotations for ingress-nginx that are not waived.
func nginxKeys(ingress *networkingv1.Ingress) []string {
	subject := subjectOf(ingress)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(ingress.Annotations)), func(key string) bool {
		return !strings.HasPrefix(key, guard.NginxPrefix) || subject.Foreign(key) == ""
	})
}

// missingLimits reports the paths that another Ingress keeps clients out of, and that a wider one of the group takes.
func missingLimits(shared []sharedPath) []model.Problem {
	var found reporter
	for _, path := range shared {
		waived := subjectOf(path.own).Waived()
		keys := slices.DeleteFunc(nginxKeys(path.other), func(key string) bool {
			value := path.other.Annotations[key]
			return !guard.KeepsOut(key, value) || path.own.Annotations[key] == value || slices.Contains(waived, key)
		})
		if path.reached && !path.inGroup && len(keys) > 0 {
			found.report(path.own.Name, model.ReasonConflict,
				"Ingress %s/%s keeps clients out of %s%s with %s, and a wider path of this one would let them in; "+
					"serve both with one %s, or do without that limit by listing it in this one's %s",
				path.other.Namespace, path.other.Name, path.Host, path.Path, strings.Join(keys, ", "),
				annotation.IngressGroup, annotation.IngressIgnore)
		}
	}
	return found.problems
}

// lostWithNginx reports what else a host's clients got from ingress-nginx, and do not get from this load balancer.
func lostWithNginx(shared []sharedPath, classes Classes, lb *model.LoadBalancer) []model.Problem {
	var found reporter
	for _, path := range shared {
		own, other := path.own, path.other
		_, settled, _ := lenient.Lookup(own.Annotations, annotation.IngressRedirect)
		class, _ := classes.of(other)
		redirected := class == "nginx" && len(other.Spec.TLS) > 0 && len(nginxKeys(other)) == 0
		switch {
		case classes.Serves(other) && !path.inGroup && len(nginxKeys(own))+len(nginxKeys(other)) > 0:
			found.report(own.Name, model.ReasonConflict,
				"Ingress %s/%s has other paths of %s, and another load balancer; give both the same %s",
				other.Namespace, other.Name, path.Host, annotation.IngressGroup)
		case redirected && !settled && !lb.Settings.RedirectToHTTPS && !lb.Settings.SkipHTTP:
			found.report(own.Name, model.ReasonConflict,
				"Ingress %s/%s redirects %s to HTTPS, by ingress-nginx's default, and this one does not; set %s",
				other.Namespace, other.Name, path.Host, annotation.IngressRedirect)
		}
	}
	return slices.Compact(found.problems)
}
