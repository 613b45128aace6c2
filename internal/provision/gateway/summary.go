package gateway

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/provision/model"
)

// Summary is what hawser status and explain need to know of a Gateway or a route. It goes by their conditions.
type Summary struct {
	Kind string
	types.NamespacedName
	// Served means that it is Hawser's. For a route, one of its Gateways is.
	Served bool
	// LoadBalancers are the namespaces and IDs of those that it is part of.
	LoadBalancers []types.NamespacedName
	// Faults is empty if all that it asks for is served.
	Faults []Fault
	// Targets are what a policy for it can name.
	Targets []model.Served

	// A Gateway has an Address, once that is published.
	Address string
	// A route has an Owner, as its load balancer's routes name it, Gateways and Services.
	Owner              string
	Gateways, Services []types.NamespacedName
}

// Fault is a condition that is not as it should be.
type Fault struct {
	// Subject is the listener or the parent that it is about, or empty.
	Subject, Reason, Message string
	// Pending means that it needs no one's help.
	Pending bool
}

// ReasonNotSeen is the reason of an object whose present spec Hawser has not reported on.
const ReasonNotSeen = "NotSeen"

// Summaries lists the Gateways and routes of a namespace, or of all. What the cluster has no CRD for, or the caller
// may not read, is left out.
func Summaries(ctx context.Context, c client.Reader, namespace string) ([]Summary, error) {
	var gateways gatewayv1.GatewayList
	err := c.List(ctx, &gateways, client.InNamespace(namespace))
	if meta.IsNoMatchError(err) || runtime.IsNotRegisteredError(err) {
		return nil, nil
	}
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("listing Gateways: %w", err)
	}
	var summaries []Summary
	for i := range gateways.Items {
		gateway := &gateways.Items[i]
		class, _ := readClass(ctx, c, gateway) // A tenant may have no right to it.
		summaries = append(summaries, summarizeGateway(gateway, isOrWasOurs(gateway, class)))
	}
	for _, kind := range RouteKinds {
		routes, err := listRoutes(ctx, c, kind, namespace)
		if err != nil && !apierrors.IsForbidden(err) && !meta.IsNoMatchError(err) {
			return nil, fmt.Errorf("listing %ss: %w", kind, err)
		}
		for _, r := range routes {
			summaries = append(summaries, summarizeRoute(r, summaries))
		}
	}
	return summaries, nil
}

func summarizeGateway(gateway *gatewayv1.Gateway, served bool) Summary {
	key := client.ObjectKeyFromObject(gateway)
	s := Summary{
		Kind: string(source.Gateway), NamespacedName: key, Served: served, Address: frontEnd{}.Address(gateway),
		LoadBalancers: []types.NamespacedName{requestFor(key).NamespacedName}, Targets: gatewayTargets(gateway),
	}
	// The listeners come first, since the Gateway's own conditions often only point to theirs.
	for _, l := range gateway.Status.Listeners {
		s.addFaults("listener "+string(l.Name), l.Conditions, gateway.Generation, accepted, resolvedRefs)
	}
	s.addFaults("", gateway.Status.Conditions, gateway.Generation, accepted, programmed)
	return s
}

// summarizeRoute takes the Gateways that are known, since a route that no controller has seen has no status yet.
func summarizeRoute(r route, known []Summary) Summary {
	s := Summary{Kind: string(r.kind), NamespacedName: client.ObjectKeyFromObject(r), Owner: r.String()}
	for _, ref := range r.parents {
		key, isGateway := r.gatewayOf(ref)
		i := slices.IndexFunc(r.status.Parents, func(parent gatewayv1.RouteParentStatus) bool {
			return parent.ControllerName == Controller && equality.Semantic.DeepEqual(parent.ParentRef, ref)
		})
		ours := func(g Summary) bool { return g.Kind == string(source.Gateway) && g.NamespacedName == key && g.Served }
		if !isGateway || i < 0 && !slices.ContainsFunc(known, ours) {
			continue
		}
		var reported []metav1.Condition
		if i >= 0 {
			reported = r.status.Parents[i].Conditions
		}
		s.addFaults("gateway "+key.String(), reported, r.GetGeneration(), accepted, resolvedRefs, partiallyInvalid)
		if !slices.Contains(s.Gateways, key) {
			s.Served, s.Gateways = true, append(s.Gateways, key)
			s.LoadBalancers = append(s.LoadBalancers, requestFor(key).NamespacedName)
		}
	}
	s.Services, s.Targets = r.services(), r.targets()
	return s
}

func (s *Summary) addFaults(subject string, list []metav1.Condition, generation int64, kinds ...conditionType) {
	// A route that waits stays accepted at an earlier generation, but its references are judged at once.
	current := func(kind conditionType) bool {
		c := meta.FindStatusCondition(list, string(kind))
		return c != nil && c.ObservedGeneration == generation
	}
	if !current(accepted) && !current(resolvedRefs) {
		const message = "Hawser has not reported on this version; if that lasts, see that it runs with --gateway-api"
		s.Faults = append(s.Faults, Fault{Reason: ReasonNotSeen, Message: message, Pending: true})
		s.Faults = slices.Compact(s.Faults)
		return
	}
	for _, kind := range kinds {
		c := meta.FindStatusCondition(list, string(kind))
		if c == nil {
			continue
		}
		switch good := (c.Status == metav1.ConditionTrue) != (kind == partiallyInvalid); {
		case !good:
			pending := c.Reason == string(gatewayv1.GatewayReasonPending)
			s.Faults = append(s.Faults, Fault{subject, c.Reason, c.Message, pending})
		case strings.HasPrefix(c.Message, messageWaits):
			s.Faults = append(s.Faults, Fault{subject, string(gatewayv1.RouteReasonPending), c.Message, true})
		}
	}
}
