package ingress

import (
	"fmt"

	networkingv1 "k8s.io/api/networking/v1"

	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/settings"
)

// readSettings merges the annotations of Ingresses, which are sorted oldest first.
func readSettings(
	ingresses []*networkingv1.Ingress, previous *model.LoadBalancer, internalByDefault bool,
) (model.Settings, []model.Problem) {
	var owners []settings.Owner
	for _, ingress := range ingresses {
		others := foreignOf(ingress)
		owners = append(owners, settings.Owner{
			Kind: "Ingress", Name: ingress.Name, Annotations: ingress.Annotations, Ignored: others.ignored,
			Foreign: func(key string) (string, string, error) { return translate(ingress, others.honoured[key]) },
		})
	}
	return settings.Read(owners, previous, internalByDefault)
}

type reporter struct{ problems []model.Problem }

func (r *reporter) report(ingress, reason, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	r.problems = append(r.problems, model.Problem{Owner: ingress, Reason: reason, Message: message})
}
