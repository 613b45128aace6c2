package gateway

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"hawser.dev/hawser/internal/provision"
)

// maxAncestors is how many Gateways a policy's status has room for.
const maxAncestors = 16

// policyEdits returns the status of the BackendTLSPolicies. found is nil if the Gateway is gone or not Hawser's.
func policyEdits(balancer types.NamespacedName, in *input, found *findings) (edits []provision.StatusEdit) {
	if found != nil && !found.described {
		return nil
	}
	for i := range in.tlsPolicies {
		written := &in.tlsPolicies[i]
		report := policyReport{conditions: conditionsAt(written), balancer: balancer, gateway: in.gateway}
		if found != nil {
			report.policy = found.findTLSPolicy(written)
		}
		edits = append(edits, provision.StatusEdit{Object: written, Change: report.write})
	}
	return edits
}

// policyReport is all that a policy's status for one Gateway is made from.
type policyReport struct {
	conditions
	balancer types.NamespacedName
	gateway  *gatewayv1.Gateway
	// policy is nil if the Gateway has no backend that it targets.
	policy *tlsPolicy
}

// write leaves the entries of other Gateways and controllers as they are.
func (r policyReport) write(obj client.Object) (changed bool) {
	status := &obj.(*gatewayv1.BackendTLSPolicy).Status
	before := status.DeepCopy()
	isOwn := func(a gatewayv1.PolicyAncestorStatus) bool {
		ref := a.AncestorRef
		key := types.NamespacedName{Namespace: namespaceOr(ref.Namespace, obj.GetNamespace()), Name: string(ref.Name)}
		return a.ControllerName == Controller && requestFor(key).NamespacedName == r.balancer
	}
	i := slices.IndexFunc(status.Ancestors, isOwn)
	switch {
	case r.policy == nil:
		status.Ancestors = slices.DeleteFunc(status.Ancestors, isOwn)
		return i >= 0
	case i < 0 && len(status.Ancestors) >= maxAncestors:
		return false
	case i < 0:
		ref := gatewayv1.ParentReference{
			Group: new(gatewayv1.Group(Group)), Kind: new(gatewayv1.Kind("Gateway")),
			Namespace: new(gatewayv1.Namespace(r.gateway.Namespace)), Name: gatewayv1.ObjectName(r.gateway.Name),
		}
		i = len(status.Ancestors)
		status.Ancestors = append(status.Ancestors,
			gatewayv1.PolicyAncestorStatus{AncestorRef: ref, ControllerName: Controller})
	}
	message := "the backend gets TLS, and its certificate is not checked"
	if r.policy.ca != "" {
		message = "the backend's certificate is checked against the CA. Behind an HTTPS listener it must also be " +
			"valid for the name that the client asks for"
	}
	list := &status.Ancestors[i].Conditions
	r.set(list, accepted, cmp.Or(r.policy.conflict, r.policy.refusal), message)
	r.set(list, resolvedRefs, r.policy.unresolved, "all references are valid")
	return !equality.Semantic.DeepEqual(before, status)
}
