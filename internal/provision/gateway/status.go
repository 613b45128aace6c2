package gateway

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"hawser.dev/hawser/internal/provision"
)

// statusEdits returns the status of a Gateway and of its routes. found is nil if the Gateway is gone or not Hawser's,
// and the routes then lose what Hawser said of it.
func statusEdits(
	balancer types.NamespacedName, in *input, found *findings, progress provision.Progress,
) (edits []provision.StatusEdit) {
	// Without its state nothing is described, and only the Gateway hears of that.
	if found == nil && progress.Trouble.Reason != "" {
		found = &findings{}
	}
	if found != nil {
		report := gatewayReport{findings: found, Progress: progress, conditions: conditionsAt(in.gateway)}
		edits = append(edits, provision.StatusEdit{Object: in.gateway, Change: report.write})
	}
	for i, r := range in.routes {
		report := routeReport{
			attachedRoute: &attachedRoute{route: r}, balancer: balancer, conditions: conditionsAt(r),
		}
		switch {
		case found == nil:
		case found.described:
			report.attachedRoute = found.attached[i]
			report.standing = standingOf(r, found.wanted, progress)
		case found.refusal != nil:
			report.links = unjudgedLinks(r, balancer)
		default:
			continue
		}
		edits = append(edits, provision.StatusEdit{Object: r.Object, Change: report.write})
	}
	return append(edits, policyEdits(balancer, in, found)...)
}

// gatewayReport is all that a Gateway's status is made from.
type gatewayReport struct {
	*findings
	provision.Progress
	conditions
}

func (g gatewayReport) write(obj client.Object) (changed bool) {
	status := &obj.(*gatewayv1.Gateway).Status
	before := status.DeepCopy()
	// Once it has answered, pods that come and go say nothing more about the load balancer.
	g.Answers = g.Answers || meta.IsStatusConditionTrue(before.Conditions, string(programmed))

	if g.described {
		status.Listeners = nil
		for _, l := range g.listeners {
			status.Listeners = append(status.Listeners, g.listenerStatus(l, before.Listeners))
		}
		g.flag(&status.Conditions, insecureFrontend, g.insecureValidation())
	}
	g.setAccepted(&status.Conditions)
	g.set(&status.Conditions, programmed, g.whyNotProgrammed(), "the load balancer answers")
	return !equality.Semantic.DeepEqual(before, status)
}

func (g gatewayReport) setAccepted(list *[]metav1.Condition) {
	var invalid []string
	for _, l := range g.listeners {
		if !l.accepted() {
			invalid = append(invalid, string(l.Name))
		}
	}
	notValid := faultf(gatewayv1.GatewayReasonListenersNotValid,
		"these listeners are not accepted, and their conditions say why: %s", strings.Join(invalid, ", "))
	switch {
	case g.refusal != nil:
		g.set(list, accepted, g.refusal, "")
	case !g.described:
	case len(invalid) == 0:
		g.set(list, accepted, nil, "Hawser serves the Gateway")
	case len(invalid) < len(g.listeners):
		g.put(list, accepted, metav1.ConditionTrue, *notValid)
	default:
		g.set(list, accepted, notValid, "")
	}
}

// failure is the trouble, unless that is only some routes' wait for their pools.
func (g gatewayReport) failure() string {
	if g.Trouble.Reason == "" || g.Trouble.Reason == provision.ReasonWaiting {
		return ""
	}
	return g.Trouble.Reason + ": " + g.Trouble.Message
}

func (g gatewayReport) whyNotProgrammed() *fault {
	unserved := func(l *listener) bool { return l.usable() && !l.servedBy(g.Record.Serving) }
	switch {
	case g.refusal != nil:
		return faultf(gatewayv1.GatewayReasonInvalid, "%s", g.refusal.message)
	case g.described && !slices.ContainsFunc(g.listeners, (*listener).usable):
		return faultf(gatewayv1.GatewayReasonInvalid, "no listener can be served; their conditions say why")
	case g.Trouble.Reason == "FloatingIPUnavailable":
		return faultf(gatewayv1.GatewayReasonAddressNotUsable, "%s", g.Trouble.Message)
	case g.failure() != "":
		return faultf(gatewayv1.GatewayReasonPending, "%s", g.failure())
	case g.Record.Serving == nil:
		return faultf(gatewayv1.GatewayReasonPending, "the load balancer is being built")
	case slices.ContainsFunc(g.listeners, unserved):
		return faultf(gatewayv1.GatewayReasonPending, "the load balancer's listeners are being changed")
	case !g.Answers:
		return faultf(gatewayv1.GatewayReasonPending,
			"the load balancer's routes and members are being put in place; `kubectl get targetbindings` shows more")
	}
	return nil
}

// awaitsRenewal reports whether a listener serves an older certificate than one of its Secrets has.
func (g gatewayReport) awaitsRenewal(l *listener) bool {
	return g.wanted != nil && slices.ContainsFunc(l.section.Certificates, func(name string) bool {
		fresh, _ := g.wanted.Certificate(name)
		served, _ := g.Record.Serving.Certificate(name)
		return fresh.Fingerprint != served.Fingerprint
	})
}

func (g gatewayReport) listenerStatus(l *listener, before []gatewayv1.ListenerStatus) gatewayv1.ListenerStatus {
	status := gatewayv1.ListenerStatus{Name: l.Name, SupportedKinds: []gatewayv1.RouteGroupKind{}}
	if i := slices.IndexFunc(before, func(old gatewayv1.ListenerStatus) bool { return old.Name == l.Name }); i >= 0 {
		status.Conditions = slices.Clone(before[i].Conditions)
	}
	for _, kind := range l.kinds {
		status.SupportedKinds = append(status.SupportedKinds,
			gatewayv1.RouteGroupKind{Group: new(gatewayv1.Group(Group)), Kind: gatewayv1.Kind(kind)})
	}
	for _, a := range g.attached {
		if slices.Contains(a.listeners, l) && a.refusal() == nil {
			status.AttachedRoutes++
		}
	}

	var notProgrammed *fault
	served := g.Record.Serving != nil && l.servedBy(g.Record.Serving) && !g.awaitsRenewal(l)
	wasProgrammed := meta.IsStatusConditionTrue(status.Conditions, string(programmed))
	switch {
	case !l.usable():
		why := cmp.Or(l.refusal, l.conflict, l.unresolved)
		notProgrammed = faultf(gatewayv1.ListenerReasonInvalid, "%s", why.message)
	case !served || !g.Answers && !wasProgrammed:
		notProgrammed = faultf(gatewayv1.ListenerReasonPending, "the Gateway's condition says what it waits for")
	}
	g.set(&status.Conditions, accepted, cmp.Or(l.refusal, l.conflict), "the listener is valid")
	g.flag(&status.Conditions, conflicted, l.conflict)
	g.flag(&status.Conditions, overlappingTLS, l.overlap)
	g.set(&status.Conditions, resolvedRefs, l.unresolved, cmp.Or(l.note, "all references are valid"))
	g.set(&status.Conditions, programmed, notProgrammed, "the load balancer has the listener")
	return status
}
