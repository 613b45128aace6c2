package inspect

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes/scheme"

	"hawser.dev/hawser/internal/access"
	"hawser.dev/hawser/internal/provision/gateway"
	"hawser.dev/hawser/internal/provision/guard"
	"hawser.dev/hawser/internal/provision/ingress"
	"hawser.dev/hawser/internal/provision/model"
)

const policies = "others' policies"

// policyKind narrows down the kinds that are listed, of which a cluster can have hundreds.
var policyKind = regexp.MustCompile(`Policy|Option|Filter|Plugin|Auth`)

// checkPolicies looks for other implementations' policies on what Hawser serves, since nothing enforces them.
func (s *Installation) checkPolicies(ctx context.Context) []Finding {
	if !s.serves(access.Ingresses) {
		return nil
	}
	served, err := s.served(ctx)
	if err != nil {
		return []Finding{finding(Unknown, policies, "cannot list what Hawser serves: %v", err)}
	}
	var found []Finding
	// With an error there are still the groups that did answer.
	groups, err := discovery.ServerPreferredResources(s.Kube.Discovery())
	if err != nil {
		found = append(found, finding(Unknown, policies, "cannot list every kind: %v", err))
	}
	for _, group := range groups {
		for _, resource := range group.APIResources {
			kind := schema.FromAPIVersionAndKind(group.GroupVersion, resource.Kind)
			if scheme.Scheme.Recognizes(kind) || !policyKind.MatchString(kind.Kind) ||
				!slices.Contains(resource.Verbs, "list") || strings.Contains(resource.Name, "/") {
				continue
			}
			var objects unstructured.UnstructuredList
			objects.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
			if err := s.Client.List(ctx, &objects); err != nil {
				found = append(found, finding(Unknown, policies, "cannot list %s: %v", kind.GroupKind(), err))
			}
			for _, message := range guard.Unenforced(objects.Items, served) {
				found = append(found, Finding{Failure, policies, message, guard.UnenforcedFix})
			}
		}
	}
	return orFine(found, policies, "none targets what Hawser serves")
}

func (s *Installation) served(ctx context.Context) (served []model.Served, _ error) {
	namespaces := s.Watched
	if len(namespaces) == 0 {
		namespaces = []string{""}
	}
	for _, namespace := range namespaces {
		ingresses, classes, err := ingress.List(ctx, s.Client, namespace)
		if err != nil {
			return nil, err
		}
		for i := range ingresses {
			if classes.Serves(&ingresses[i]) {
				served = append(served, ingress.Served(&ingresses[i])...)
			}
		}
		summaries, err := gateway.Summaries(ctx, s.Client, namespace)
		if err != nil {
			return nil, err
		}
		for _, summary := range summaries {
			if summary.Served {
				served = append(served, summary.Targets...)
			}
		}
	}
	return served, nil
}
