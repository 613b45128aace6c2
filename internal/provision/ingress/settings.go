package ingress

import (
	"fmt"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/provision/guard"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/settings"
)

// readSettings merges the annotations of Ingresses, which are sorted oldest first.
func readSettings(
	ingresses []*networkingv1.Ingress, previous *model.LoadBalancer, internalByDefault bool, features model.Features,
) (model.Settings, []model.Problem) {
	var owners []guard.Subject
	var found reporter
	for _, ingress := range ingresses {
		owners = append(owners, subjectOn(features, ingress))
		if name := groupNameOf(ingress); name != "" && groupOf(ingress) == "" {
			found.report(ingress.Name, model.ReasonIgnored, "the Ingress keeps the load balancer that it has, "+
				"in spite of %s; to move it and change its address, set %s=%s, and to keep it for good, list that in %s",
				guard.GroupName, annotation.IngressGroup, name, annotation.IngressIgnore)
		}
	}
	merged, problems := guard.Settings(owners, previous, internalByDefault)
	for _, ingress := range ingresses {
		// A load balancer of its own would lack the limits that its group has on access.
		isNew := previous == nil && len(ingress.Status.LoadBalancer.Ingress) == 0
		if written := mistypedGroup(ingress); written != "" && isNew {
			merged.Unsafe = true
			found.report(ingress.Name, model.ReasonUnknownKey, "the annotation %s may be meant to name a group, so %s",
				written, settings.NothingIsBuilt)
		}
	}
	return merged, append(problems, found.problems...)
}

// unreadableIn names the Ingresses whose annotations make the settings Unsafe, for the rest of their group to hear.
func unreadableIn(problems []model.Problem) string {
	var names []string
	for _, p := range problems {
		if strings.Contains(p.Message, settings.NothingIsBuilt) && !slices.Contains(names, p.Owner) {
			names = append(names, p.Owner)
		}
	}
	return "Ingress " + strings.Join(names, " and ")
}

type reporter struct{ problems []model.Problem }

func (r *reporter) report(ingress, reason, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	r.problems = append(r.problems, model.Problem{Owner: ingress, Reason: reason, Message: message})
}
