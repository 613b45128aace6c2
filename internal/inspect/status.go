package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/binding/engine"
	"hawser.dev/hawser/internal/provision/ingress"
)

// State sums up the conditions of a binding or an Ingress.
type State string

// The states.
const (
	Ready       State = "Ready"
	Reconciling State = "Reconciling"
	Stalled     State = "Stalled"
	// NotServing is the state of a binding whose targets should serve, and do not.
	NotServing State = "NotServing"
	// Ignored is the state of an object with an annotation that means nothing to Hawser.
	Ignored State = "Ignored"
	// Deleted is the state of an object that has gone.
	Deleted State = "Deleted"
	// Moved is the state of a binding in a pool that it no longer names.
	Moved State = "Moved"
	// Unclaimed is the state of a restored load balancer that no Ingress or Gateway has asked for yet.
	Unclaimed State = "Unclaimed"
)

// ReasonNotSeen is the reason of a binding whose present spec no controller has reported on.
const ReasonNotSeen = "NotSeen"

// Row is the status of a binding, an Ingress, a Gateway, a route or a Drain, or of a source whose wish no binding shows.
type Row struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Condition
	Targets v1beta1.TargetCounts `json:"targets"`
	// A binding has Service and Pool, an Ingress or a Gateway has Address, and a route has Gateways.
	Gateways []string `json:"gateways,omitempty"`
	Service  string   `json:"service,omitempty"`
	Pool     string   `json:"pool,omitempty"`
	Address  string   `json:"address,omitempty"`
	// Drains take some of its targets, or would if something else served.
	Drains []string `json:"drains,omitempty"`
	// NothingElseServes means that this is why the Drains take nothing.
	NothingElseServes bool `json:"nothingElseServes,omitempty"`
	// Balancer is set by AddBalancers.
	Balancer   *Balancer `json:"loadBalancer,omitempty"`
	balancerID string
}

// Condition is what the controller last said.
type Condition struct {
	State   State  `json:"state"`
	Reason  string `json:"reason"`
	Message string `json:"message,omitempty"`
}

func conditionOf(b *v1beta1.TargetBinding) Condition {
	return sumUp(b.Status.Conditions, b.Status.ObservedGeneration == b.Generation)
}

// shownCondition is conditionOf for a person, to whom a dead pool is not ready. A stall is the likelier cause.
func shownCondition(b *v1beta1.TargetBinding) Condition {
	c := conditionOf(b)
	if outage := b.Status.Outage(); outage != nil && c.State != Stalled && c.Reason != ReasonNotSeen {
		return Condition{NotServing, outage.Reason, outage.Message}
	}
	return c
}

// sumUp reads conditions that follow kstatus. current means that they are about the present spec.
func sumUp(conditions []metav1.Condition, current bool) Condition {
	ready := meta.FindStatusCondition(conditions, v1beta1.ConditionReady)
	switch {
	case ready == nil || !current:
		return Condition{Reconciling, ReasonNotSeen,
			"Hawser has not reported on this version; if that lasts, run hawser check"}
	case ready.Status == metav1.ConditionTrue:
		return Condition{Ready, ready.Reason, ready.Message}
	case meta.IsStatusConditionTrue(conditions, v1beta1.ConditionStalled):
		return Condition{Stalled, ready.Reason, ready.Message}
	}
	return Condition{Reconciling, ready.Reason, ready.Message}
}

// Status lists what the controller last wrote in a namespace, or in all. It asks no cloud.
func Status(ctx context.Context, c client.Reader, namespace string) ([]Row, error) {
	var bindings v1beta1.TargetBindingList
	err := c.List(ctx, &bindings, client.InNamespace(namespace))
	if meta.IsNoMatchError(err) {
		return nil, errors.New("Hawser is not installed in this cluster: it has no TargetBinding CRD; " +
			"hawser plan works without it")
	}
	if err != nil {
		return nil, fmt.Errorf("listing TargetBindings: %w", err)
	}
	rows, byBalancer := []Row{}, map[client.ObjectKey][]Row{}
	for i := range bindings.Items {
		b := &bindings.Items[i]
		row := Row{Kind: "TargetBinding", Namespace: b.Namespace, Name: b.Name, Condition: shownCondition(b),
			Targets: b.Status.Targets, Service: b.Spec.Service.Name, Pool: b.Status.Pool, Drains: b.Status.Drains}
		row.NothingElseServes = slices.ContainsFunc(b.Status.Problems, func(p v1beta1.Problem) bool {
			return p.Reason == engine.ReasonNothingElseServes
		})
		if b.DeletionTimestamp != nil && row.Reason == ReasonNotSeen && terminating(ctx, c, b.Namespace) {
			row.Condition = Condition{Stalled, "NamespaceTerminating",
				"Hawser may have lost its Role with the namespace; hawser check says how to remove the finalizer"}
		}
		byBalancer[balancerOf(b)] = append(byBalancer[balancerOf(b)], row)
		rows = append(rows, row)
	}

	sources, err := sourceRows(ctx, c, namespace, bindings.Items, byBalancer)
	if err != nil {
		return nil, err
	}
	drains, err := drainRows(ctx, c, namespace)
	if err != nil {
		return nil, err
	}
	gateways, err := gatewayRows(ctx, c, namespace, byBalancer)
	if err != nil {
		return nil, err
	}
	rows = slices.Concat(rows, sources, drains, gateways)

	ingresses, err := ingress.Summaries(ctx, c, namespace)
	if err != nil {
		return nil, err
	}
	for _, summary := range ingresses {
		own := byBalancer[client.ObjectKey{Namespace: summary.Namespace, Name: summary.LoadBalancer}]
		if summary.Served || len(own) > 0 {
			rows = append(rows, ingressRow(summary, own))
		}
	}
	slices.SortFunc(rows, func(a, b Row) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	return rows, nil
}

// balancerOf returns the namespace and ID of the load balancer that a binding was made for. The ID may be empty.
func balancerOf(b *v1beta1.TargetBinding) client.ObjectKey {
	namespace := cmp.Or(b.Labels[annotation.LoadBalancerNamespace], b.Namespace)
	return client.ObjectKey{Namespace: namespace, Name: b.Labels[annotation.LoadBalancer]}
}

// terminating reports whether a namespace is known to be on its way out. A tenant may not be allowed to ask.
func terminating(ctx context.Context, c client.Reader, name string) bool {
	var namespace corev1.Namespace
	err := c.Get(ctx, client.ObjectKey{Name: name}, &namespace)
	return err == nil && namespace.DeletionTimestamp != nil
}

func ingressRow(summary ingress.Summary, bindings []Row) Row {
	row := Row{Kind: "Ingress", Namespace: summary.Namespace, Name: summary.Name, Address: summary.Address}
	row.Condition, row.balancerID = Condition{State: Ready, Reason: "Published"}, summary.LoadBalancer
	if row.Address == "" {
		hint := fmt.Sprintf("its events say why: kubectl -n %s describe ingress %s", row.Namespace, row.Name)
		row.Condition = Condition{Reconciling, "NoAddress", hint}
	}
	row.addUp(bindings)
	// A bad annotation is the likeliest reason why there is no address.
	for _, f := range faultsOfIngress(summary) {
		if f.State == Stalled && row.State != Stalled || row.State == Ready || row.Reason == "NoAddress" {
			row.Condition = f.Condition
		}
	}
	return row
}

var byGravity = []State{Ready, Reconciling, NotServing, Stalled}

// addUp gives a row the targets of its bindings, and the state of the worst.
func (row *Row) addUp(bindings []Row) {
	for _, b := range bindings {
		row.Targets.Wanted += b.Targets.Wanted
		row.Targets.Registered += b.Targets.Registered
		row.Targets.Healthy += b.Targets.Healthy
		row.Targets.Draining += b.Targets.Draining
		row.Targets.Foreign += b.Targets.Foreign
		row.Targets.Held += b.Targets.Held
		row.Targets.Drained += b.Targets.Drained
		row.NothingElseServes = row.NothingElseServes || b.NothingElseServes
		row.Drains = slices.Compact(slices.Sorted(slices.Values(append(row.Drains, b.Drains...))))
		if slices.Index(byGravity, b.State) > slices.Index(byGravity, row.State) {
			row.Condition = Condition{b.State, b.Reason, "TargetBinding " + b.Name + ": " + b.Message}
		}
	}
}
