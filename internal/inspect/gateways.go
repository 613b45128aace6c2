package inspect

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/provision/gateway"
)

// gatewayRows returns a row for each Gateway and route of Hawser's. bindings are keyed by their load balancers.
func gatewayRows(
	ctx context.Context, c client.Reader, namespace string, bindings map[client.ObjectKey][]Row,
) (rows []Row, _ error) {
	summaries, err := gateway.Summaries(ctx, c, namespace)
	for _, summary := range summaries {
		if !summary.Served {
			continue
		}
		row := Row{Kind: summary.Kind, Namespace: summary.Namespace, Name: summary.Name, Address: summary.Address}
		row.Condition = Condition{State: Ready, Reason: "Accepted"}
		if summary.Owner == "" {
			row.Reason, row.balancerID = "Programmed", summary.LoadBalancers[0].Name
		}
		for _, parent := range summary.Gateways {
			row.Gateways = append(row.Gateways, parent.String())
		}
		for _, balancer := range summary.LoadBalancers {
			row.addUp(slices.DeleteFunc(slices.Clone(bindings[balancer]), func(b Row) bool {
				return !leadsTo(summary, client.ObjectKey{Namespace: b.Namespace, Name: b.Service})
			}))
		}
		// The object's own conditions say more than those of its bindings. The first that needs help is shown.
		if i := slices.IndexFunc(summary.Faults, func(f gateway.Fault) bool { return !f.Pending }); i >= 0 {
			row.Condition = conditionOfFault(summary.Faults[i])
		} else if len(summary.Faults) > 0 && row.State != Stalled {
			row.Condition = conditionOfFault(summary.Faults[0])
		}
		rows = append(rows, row)
	}
	return rows, err
}

// leadsTo reports whether a Service of its load balancer is one of a route's. A Gateway leads to them all.
func leadsTo(summary gateway.Summary, service client.ObjectKey) bool {
	return summary.Owner == "" || slices.Contains(summary.Services, service)
}

func conditionOfFault(f gateway.Fault) Condition {
	condition := Condition{Stalled, f.Reason, strings.TrimPrefix(f.Subject+": "+f.Message, ": ")}
	if f.Pending {
		condition.State = Reconciling
	}
	return condition
}

// gatewaySubject takes a Gateway or a route.
func (inv *inventory) gatewaySubject(
	ctx context.Context, kind schema.GroupVersionKind, key client.ObjectKey,
) (subject, error) {
	summaries, err := gateway.Summaries(ctx, inv.Client, key.Namespace)
	if err != nil {
		return subject{}, err
	}
	at := slices.IndexFunc(summaries,
		func(s gateway.Summary) bool { return s.Kind == kind.Kind && s.NamespacedName == key })
	if at < 0 {
		// It does not exist, the caller may not read it, or it is of a kind that is not served.
		_, err := inv.readObject(ctx, kind, key)
		unserved := finding(Failure, "gateway",
			"Hawser explains Gateways, HTTPRoutes, GRPCRoutes, TCPRoutes and UDPRoutes")
		return subject{unbound: unserved}, err
	}
	summary := summaries[at]
	if !summary.Served {
		notOurs := finding(Failure, "gateway", "it belongs to no GatewayClass that is known to be Hawser's").
			withFix("check gatewayClassName and parentRefs; Hawser's classes have the controller %s", gateway.Controller)
		return subject{unbound: notOurs}, nil
	}

	s := subject{unbound: finding(Warning, "binding", "it has no binding in namespace %s", key.Namespace)}
	s.owns = func(b *v1beta1.TargetBinding) bool {
		return slices.Contains(summary.LoadBalancers, balancerOf(b)) &&
			leadsTo(summary, client.ObjectKey{Namespace: b.Namespace, Name: b.Spec.Service.Name})
	}
	for _, f := range summary.Faults {
		level := Failure
		if f.Pending {
			level = Warning
		}
		s.findings = append(s.findings, finding(level, cmp.Or(f.Subject, "gateway"), "%s: %s", f.Reason, f.Message))
	}
	for _, balancer := range summary.LoadBalancers {
		s.findings = append(s.findings, inv.balancerFindings(ctx, balancer, summary.Owner)...)
	}
	return s, nil
}
