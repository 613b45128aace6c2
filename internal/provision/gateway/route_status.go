package gateway

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// messageWaits starts the message of a route that is accepted, and does not get its requests yet.
const messageWaits = "the load balancer does not serve this version yet: "

// refusedRules words what the cloud cannot do, and where those requests go.
func (a *attachedRoute) refusedRules() []string {
	var found []string
	last := -1
	for _, c := range a.claims {
		if c.refusal != nil && c.rule != last {
			last = c.rule
			found = append(found, fmt.Sprintf("spec.rules[%d]: %v; its requests get an error", c.rule, c.refusal))
		}
	}
	for _, d := range a.dropped {
		found = append(found,
			fmt.Sprintf("spec.rules[%d]: %v; its requests are routed as if that match were not there", d.rule, d.why))
	}
	return found
}

// refusal is why nothing of a route is served as it is written, or nil.
func (a *attachedRoute) refusal() *fault {
	const reason = gatewayv1.RouteReasonUnsupportedValue
	served := slices.ContainsFunc(a.claims, func(c claim) bool { return c.refusal == nil })
	switch {
	case a.tooLarge != nil:
		return faultf(reason, "the route does not fit, so it stays as it was: %v", a.tooLarge)
	case len(a.claims)+len(a.dropped) > 0 && !served:
		return faultf(reason, "%s", strings.Join(a.refusedRules(), "; "))
	}
	return nil
}

// partialRefusal is about a route of which some rules are served and some are not.
func (a *attachedRoute) partialRefusal() *fault {
	refused := a.refusedRules()
	if len(refused) == 0 || a.refusal() != nil {
		return nil
	}
	// The specification fixes the first two words.
	return faultf(gatewayv1.RouteReasonUnsupportedValue,
		"Dropped Rule %s", strings.Join(refused, "; "))
}

// unjudgedLinks are a route's references to a Gateway that is not accepted.
func unjudgedLinks(r route, balancer types.NamespacedName) (links []link) {
	for _, ref := range r.parents {
		if r.leadsTo(ref, balancer) {
			why := faultf(gatewayv1.RouteReasonPending, "Gateway %s is not accepted, so nothing is changed", ref.Name)
			links = append(links, link{ref, why})
		}
	}
	return links
}

// routeReport is all that a route's status for one Gateway is made from.
type routeReport struct {
	*attachedRoute
	conditions
	balancer types.NamespacedName
	standing standing
}

// write leaves the entries of other Gateways and controllers as they are, and where they are.
func (r routeReport) write(obj client.Object) (changed bool) {
	status := routeOf(obj).status
	before := status.DeepCopy()
	isFor := func(l link, parent gatewayv1.RouteParentStatus) bool {
		return parent.ControllerName == Controller && equality.Semantic.DeepEqual(parent.ParentRef, l.ref)
	}
	status.Parents = slices.DeleteFunc(status.Parents, func(parent gatewayv1.RouteParentStatus) bool {
		named := slices.ContainsFunc(r.links, func(l link) bool { return isFor(l, parent) })
		return r.hasOurStatus(parent, r.balancer) && !named
	})
	for _, l := range r.links {
		i := slices.IndexFunc(status.Parents, func(parent gatewayv1.RouteParentStatus) bool { return isFor(l, parent) })
		if i < 0 {
			parent := gatewayv1.RouteParentStatus{ParentRef: *l.ref.DeepCopy(), ControllerName: Controller}
			i, status.Parents = len(status.Parents), append(status.Parents, parent)
		}
		r.setConditions(&status.Parents[i].Conditions, l)
	}
	return !equality.Semantic.DeepEqual(before, status)
}

func (r routeReport) setConditions(list *[]metav1.Condition, l link) {
	if l.refusal != nil && l.refusal.reason == string(gatewayv1.RouteReasonPending) {
		r.pend(list, accepted, *l.refusal)
		r.put(list, resolvedRefs, metav1.ConditionUnknown, *l.refusal)
		r.flag(list, partiallyInvalid, nil)
		return
	}
	message := cmp.Or(r.note, "the load balancer serves the route")
	switch {
	case !slices.ContainsFunc(r.listeners, (*listener).usable):
		message = "the route is attached, but its listener cannot be served"
	case r.standing.waits != "":
		message = messageWaits + r.standing.waits
	}
	refusal := cmp.Or(l.refusal, r.refusal(), r.standing.refusal)
	switch {
	case refusal == nil && r.standing.displaces:
		r.pend(list, accepted,
			*faultf(gatewayv1.RouteReasonPending, "%s; a former route has its requests meanwhile", message))
	// Flagger takes its next step once the route is accepted at its generation. Pods that come and go later do not
	// take that back.
	case refusal == nil && r.standing.reweighs && !r.holds(*list, accepted):
		r.pend(list, accepted, *faultf(gatewayv1.RouteReasonPending,
			"%s%s", messageWaits, cmp.Or(r.standing.waits, "its new weights are being set")))
	default:
		r.set(list, accepted, refusal, message)
	}
	r.flag(list, unhealthy, r.standing.unhealthy)
	r.set(list, resolvedRefs, r.unresolved, "all references are valid")
	if l.refusal != nil {
		r.flag(list, partiallyInvalid, nil)
	} else {
		r.flag(list, partiallyInvalid, cmp.Or(r.partialRefusal(), r.standing.partialRefusal))
	}
}
