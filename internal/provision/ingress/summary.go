package ingress

import (
	"context"
	"fmt"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/internal/provision/model"
)

// Summary is what hawser status needs to know of an Ingress.
type Summary struct {
	Namespace, Name string
	// LoadBalancer is the ID that the bindings of its load balancer are labelled with.
	LoadBalancer string
	// Served means that its class is Hawser's.
	Served bool
	// Address is empty until one is published.
	Address string
	// Annotations says what is wrong with its own annotations.
	Annotations []model.Problem
}

// Summaries lists the Ingresses of a namespace, or of all. What the caller may not read is left out: whoever has only
// bindings may have no right to Ingresses, and a tenant none to their classes.
func Summaries(ctx context.Context, c client.Reader, namespace string) ([]Summary, error) {
	var ingresses networkingv1.IngressList
	if err := c.List(ctx, &ingresses, client.InNamespace(namespace)); err != nil && !apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("listing Ingresses: %w", err)
	}
	if len(ingresses.Items) == 0 {
		return nil, nil
	}
	var classes networkingv1.IngressClassList
	if err := c.List(ctx, &classes); err != nil && !apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("listing IngressClasses: %w", err)
	}
	summaries := make([]Summary, len(ingresses.Items))
	for i, ingress := range ingresses.Items {
		alone := []*networkingv1.Ingress{&ingress}
		features := likelyFeatures(&ingress)
		own, problems := readSettings(alone, nil, false, features)
		if !own.Unsafe { // The problems say what is unreadable.
			in := Input{
				Ingresses: alone,
				Settings:  own,
				Limits:    model.Limits{Features: features},
				Refused:   map[string]string{},
			}
			in.refuseTooOpen()
			problems = append(problems, refusalProblems(in.Refused)...)
		}
		summaries[i] = Summary{
			Namespace:    ingress.Namespace,
			Name:         ingress.Name,
			LoadBalancer: IDOf(&ingress),
			Served:       Classes(classes.Items).Serves(&ingress),
			Address:      frontEnd{}.Address(&ingress),
			Annotations:  problems,
		}
	}
	return summaries, nil
}

// likelyFeatures stands in for the configuration, which the caller cannot read. Only an IP address shows that a load
// balancer is no ALB. A wrong guess the other way would advise waiving a web ACL that is about to be in place.
func likelyFeatures(ingress *networkingv1.Ingress) model.Features {
	hasIP := func(entry networkingv1.IngressLoadBalancerIngress) bool { return entry.IP != "" }
	if slices.ContainsFunc(ingress.Status.LoadBalancer.Ingress, hasIP) {
		return nil
	}
	return model.Features{
		model.Actions: {}, model.RuleOrders: {}, model.IdleTimeouts: {}, model.TLSPolicies: {}, model.WebACLs: {},
		model.MutualAuthentication: {},
	}
}
