package inspect

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/internal/provision/lbservice"
	"hawser.dev/hawser/internal/provision/model"
)

// balancedCondition is what the controller last said of a Service of type LoadBalancer.
func balancedCondition(svc *corev1.Service, summary lbservice.Summary) Condition {
	ready := summary.Ready
	switch {
	case svc.DeletionTimestamp != nil || svc.Spec.Type != corev1.ServiceTypeLoadBalancer:
		return Condition{
			Reconciling,
			"Leaving",
			"its ports or its load balancer are being removed; its events say more",
		}
	case ready == nil:
		return Condition{Reconciling, ReasonNotSeen, "Hawser has not reported on it; it needs --load-balancer-services"}
	case ready.Reason == lbservice.ReasonServing:
		return Condition{State: Ready, Reason: ready.Reason}
	case ready.Reason == lbservice.ReasonPending:
		return Condition{Reconciling, ready.Reason, ready.Message}
	case ready.Reason == model.ReasonUnhealthy:
		return Condition{NotServing, ready.Reason, ready.Message}
	}
	return Condition{Stalled, ready.Reason, ready.Message}
}

// balancedRow returns the row of such a Service. bindings are keyed by their load balancers.
func balancedRow(svc *corev1.Service, bindings map[client.ObjectKey][]Row) (row Row, balanced bool) {
	summary, balanced := lbservice.SummaryOf(svc)
	if !balanced {
		return row, false
	}
	row = Row{
		Kind: "Service", Namespace: svc.Namespace, Name: svc.Name, Address: summary.Address,
		Condition: balancedCondition(svc, summary), balancerID: summary.LoadBalancer,
	}
	all := bindings[client.ObjectKey{Namespace: svc.Namespace, Name: summary.LoadBalancer}]
	row.addUp(slices.DeleteFunc(slices.Clone(all), func(b Row) bool { return b.Service != svc.Name }))
	return row, true
}

// addBalancer adds to the subject of a Service what its own load balancer does, if it has one.
func (inv *inventory) addBalancer(ctx context.Context, s *subject, key client.ObjectKey) {
	// The inventory's copy has no status.
	svc := &corev1.Service{}
	if err := inv.Client.Get(ctx, key, svc); err != nil {
		return
	}
	summary, balanced := lbservice.SummaryOf(svc)
	if !balanced {
		return
	}
	if c := balancedCondition(svc, summary); c.State != Ready {
		level := Failure
		if c.State == Reconciling {
			level = Warning
		}
		s.findings = append(s.findings, finding(level, "service", "%s: %s", c.Reason, c.Message))
	}
	balancer := client.ObjectKey{Namespace: key.Namespace, Name: summary.LoadBalancer}
	s.findings = append(s.findings, inv.balancerFindings(ctx, balancer, key.Name)...)
	s.unbound = finding(Warning, "binding", "its load balancer has no binding for it").
		withFix("its events say why: kubectl -n %s describe service %s", key.Namespace, key.Name)
}
