package inspect

import (
	"context"
	"slices"
	"strings"

	"hawser.dev/hawser/internal/access"
	"hawser.dev/hawser/internal/plural"
	"hawser.dev/hawser/internal/provision/ingress"
)

const notLookedAt = "not looked at"

// notPlanned says what a plan leaves out, so that an empty one is not taken for "nothing would happen".
func (s *Installation) notPlanned(ctx context.Context, namespace string) (found []Finding) {
	scope := s.Watched
	switch {
	case namespace != "":
		scope = []string{namespace}
		others := finding(Unknown, notLookedAt, "the pools that namespace %s does not bind", namespace)
		found = append(found, others.withFix("leave out --namespace"))
	case len(s.Watched) > 0:
		others := finding(Unknown, notLookedAt, "namespaces other than %s", strings.Join(s.Watched, ", "))
		found = append(found, others.withFix("list them in --namespaces"))
	}
	return slices.Concat(found, s.targetGroupBindingsNotPlanned(ctx, scope), s.ingressesNotPlanned(ctx, scope),
		s.kindNotPlanned(access.Gateways, "Gateway"), s.kindNotPlanned(access.LoadBalancerServices, "Service"))
}

func (s *Installation) targetGroupBindingsNotPlanned(ctx context.Context, scope []string) (found []Finding) {
	const flagFix = "pass --target-group-bindings"
	all, err := s.targetGroupBindings(ctx, scope)
	if err != nil {
		unread := finding(Unknown, notLookedAt, "TargetGroupBindings, which cannot be listed: %v", err)
		return []Finding{unread.withFix(flagFix)}
	}
	generated := 0
	for i := range all {
		if all[i].Generated() {
			generated++
		}
	}
	if written := len(all) - generated; written > 0 && !s.serves(access.TargetGroupBindings) {
		unserved := finding(Unknown, notLookedAt, "%s", plural.Count(written, "TargetGroupBinding"))
		found = append(found, unserved.withFix(flagFix))
	}
	if generated > 0 {
		const message = "%s that the AWS Load Balancer Controller made for itself; Hawser never serves those"
		found = append(found, finding(Unknown, notLookedAt, message, plural.Count(generated, "TargetGroupBinding")))
	}
	return found
}

func (s *Installation) ingressesNotPlanned(ctx context.Context, scope []string) []Finding {
	if len(scope) == 0 {
		scope = []string{""}
	}
	served := 0
	for _, namespace := range scope {
		summaries, err := ingress.Summaries(ctx, s.Client, namespace)
		if err != nil {
			return []Finding{finding(Unknown, notLookedAt, "Ingresses: %v", err)}
		}
		for _, summary := range summaries {
			if summary.Served {
				served++
			}
		}
	}
	if served == 0 {
		return nil
	}
	const message = "what OpenTofu would change for %d %s; only bindings that exist are planned"
	f := finding(Unknown, notLookedAt, message, served, plural.Pick(served, "Ingress", "Ingresses"))
	return []Finding{f.withFix("hawser render prints the files that an Ingress leads to")}
}

// kindNotPlanned is for the load balancers of a kind that a feature serves.
func (s *Installation) kindNotPlanned(feature access.Feature, kind string) []Finding {
	if !s.serves(feature) {
		return nil
	}
	f := finding(Unknown, notLookedAt, "what OpenTofu would change for %ss; only bindings that exist are planned", kind)
	return []Finding{f.withFix("hawser render prints the files that a %s leads to", kind)}
}
