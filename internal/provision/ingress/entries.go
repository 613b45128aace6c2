package ingress

import (
	"cmp"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"

	"hawser.dev/hawser/internal/lenient"
	"hawser.dev/hawser/internal/provision/guard"
	"hawser.dev/hawser/internal/provision/model"
)

// entry is one path of one Ingress.
type entry struct {
	networkingv1.HTTPIngressPath
	ingress *networkingv1.Ingress
	host    string
	// listener is the key of the one that has the path, or empty for all.
	listener string
	// wholeHost marks a rule without http, which has no path and no backend.
	wholeHost bool
	nginx     nginxPaths
	alb       albPaths
	// rank is 0 unless the load balancer is ordered.
	rank int
}

// pathsOf gives a rule without http one path, with no backend, that catches its whole host.
func pathsOf(rule networkingv1.IngressRule) []networkingv1.HTTPIngressPath {
	if rule.HTTP == nil {
		return make([]networkingv1.HTTPIngressPath, 1)
	}
	return rule.HTTP.Paths
}

// isOrdered reports whether the Ingresses count on the AWS Load Balancer Controller's order of rules, in which the
// first that fits wins. An action that keeps clients out of /admin must not lose to a more specific host.
func (b *modelBuilder) isOrdered() bool {
	return b.Limits.Features.Has(model.RuleOrders) && slices.ContainsFunc(b.Ingresses, b.countsOnOrder)
}

func (b *modelBuilder) countsOnOrder(i *networkingv1.Ingress) bool {
	hasAction := slices.ContainsFunc(i.Spec.Rules, func(rule networkingv1.IngressRule) bool {
		isAction := func(path networkingv1.HTTPIngressPath) bool { return namesAction(path.Backend) }
		return slices.ContainsFunc(pathsOf(rule), isAction)
	})
	// On another cloud, a port's name alone does not show that the rules were put in that controller's order.
	isForALB := b.Limits.Features.Has(model.Actions)
	for key := range i.Annotations {
		isForALB = isForALB || strings.HasPrefix(key, guard.ActionPrefix)
	}
	return subjectOf(i).Foreign(guard.GroupOrder) != "" || hasAction && isForALB
}

// readEntries lists the paths of all Ingresses. Of two for one match, the first is served.
func (b *modelBuilder) readEntries() (entries []entry) {
	ingresses, ordered := b.Ingresses, b.isOrdered()
	if ordered {
		ingresses = b.inGroupOrder()
	}
	for _, ingress := range ingresses {
		nginx, alb := nginxPathsOf(ingress), albPathsOf(ingress)
		for _, rule := range ingress.Spec.Rules {
			paths := pathsOf(rule)
			if ordered {
				paths = slices.SortedStableFunc(slices.Values(paths), byTypeOfPath)
			}
			for _, path := range paths {
				e := entry{
					HTTPIngressPath: path,
					ingress:         ingress,
					host:            rule.Host,
					wholeHost:       rule.HTTP == nil,
					nginx:           nginx,
					alb:             alb,
				}
				// An ACME challenge stays ahead of all others.
				if ordered && !isSolver(ingress) {
					e.rank = len(entries) + 1
				}
				entries = append(entries, e)
				if b.Refused[ingress.Name] != "" {
					entries = append(entries, addedByConditions(e)...)
				}
			}
		}
	}
	return entries
}

func (b *modelBuilder) inGroupOrder() []*networkingv1.Ingress {
	orders := map[string]int{}
	for _, ingress := range b.Ingresses {
		order, err := lenient.Int(cmp.Or(subjectOf(ingress).Foreign(guard.GroupOrder), "0"), -1000, 1000)
		if err != nil {
			b.report(ingress.Name, model.ReasonAnnotation, "annotation %s: %v; it counts as 0", guard.GroupOrder, err)
			continue
		}
		orders[ingress.Name] = order
	}
	return slices.SortedFunc(slices.Values(b.Ingresses), func(a, b *networkingv1.Ingress) int {
		return cmp.Or(cmp.Compare(orders[a.Name], orders[b.Name]), cmp.Compare(a.Name, b.Name))
	})
}

// byTypeOfPath orders the paths of one rule: exact ones, then prefixes from the longest, then the rest.
func byTypeOfPath(a, b networkingv1.HTTPIngressPath) int {
	place := func(path networkingv1.HTTPIngressPath) []int {
		switch ptr.Deref(path.PathType, "") {
		case networkingv1.PathTypeExact:
			return []int{0}
		case networkingv1.PathTypePrefix:
			return []int{1, -len(path.Path)}
		}
		return []int{2}
	}
	return slices.Compare(place(a), place(b))
}
