package ingress

import (
	"fmt"

	networkingv1 "k8s.io/api/networking/v1"

	"hawser.dev/hawser/internal/provision/guard"
	"hawser.dev/hawser/internal/provision/model"
)

// readSettings merges the annotations of Ingresses, which are sorted oldest first.
func readSettings(
	ingresses []*networkingv1.Ingress, previous *model.LoadBalancer, internalByDefault bool,
) (model.Settings, []model.Problem) {
	var owners []guard.Subject
	for _, ingress := range ingresses {
		owners = append(owners, subjectOf(ingress))
	}
	return guard.Settings(owners, previous, internalByDefault)
}

type reporter struct{ problems []model.Problem }

func (r *reporter) report(ingress, reason, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	r.problems = append(r.problems, model.Problem{Owner: ingress, Reason: reason, Message: message})
}
