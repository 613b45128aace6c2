package ingress

import (
	"fmt"

	networkingv1 "k8s.io/api/networking/v1"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/provision/guard"
	"hawser.dev/hawser/internal/provision/model"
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
	settings, problems := guard.Settings(owners, previous, internalByDefault)
	return settings, append(problems, found.problems...)
}

type reporter struct{ problems []model.Problem }

func (r *reporter) report(ingress, reason, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	r.problems = append(r.problems, model.Problem{Owner: ingress, Reason: reason, Message: message})
}
