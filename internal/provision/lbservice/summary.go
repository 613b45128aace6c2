package lbservice

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hawser.dev/hawser/internal/provision"
)

// Summary is what hawser status needs to know of a Service.
type Summary struct {
	// LoadBalancer is the ID that the bindings of its load balancer are labelled with.
	LoadBalancer string
	// Address is empty until one is published.
	Address string
	// Ready is nil until the controller has looked at the Service.
	Ready *metav1.Condition
}

// SummaryOf reports false for a Service that neither asks Hawser for a load balancer nor still has one.
func SummaryOf(svc *corev1.Service) (Summary, bool) {
	s := Summary{Address: frontEnd{}.Address(svc), Ready: meta.FindStatusCondition(svc.Status.Conditions, Condition)}
	if asks(svc) {
		s.LoadBalancer = IDOf(svc)
	} else if joined := provision.Joined(kind, svc); len(joined) > 0 {
		s.LoadBalancer = joined[0]
	}
	return s, s.LoadBalancer != ""
}
