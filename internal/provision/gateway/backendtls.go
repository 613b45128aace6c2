package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"hawser.dev/hawser/internal/provision/lookup"
	"hawser.dev/hawser/internal/provision/model"
)

// Every BackendTLSPolicy asks that the backend's certificate be checked for a hostname, and no cloud does that. An ALB
// checks nothing. Octavia checks the CA, and the name that the client sent by SNI, if it sent one. So a policy is
// served only if this option says which check is enough.
const (
	verifyOption         = "hawser.dev/verify"
	verifyCA, verifyNone = "ca", "none"
)

// tlsPolicy is a BackendTLSPolicy that targets a backend of the Gateway, with what was found out about it.
type tlsPolicy struct {
	*gatewayv1.BackendTLSPolicy
	// ca is empty if the backend's certificate need not be checked.
	ca model.CA
	// With a refusal or an unresolved reference, its backends get no request.
	refusal, unresolved *fault
	// conflict is set if another policy has one of its targets.
	conflict *fault
}

// tlsPolicyFor returns the policy in force for a Service's port, or nil. One that names the port comes before one for
// the whole Service, and then the oldest wins.
func (d *describer) tlsPolicyFor(service types.NamespacedName, portName string) *tlsPolicy {
	sections := []string{portName, ""}
	for _, section := range slices.Compact(sections) {
		targets := func(ref gatewayv1.LocalPolicyTargetReferenceWithSectionName) bool {
			return ref.Group == "" && ref.Kind == "Service" && string(ref.Name) == service.Name &&
				string(ptr.Deref(ref.SectionName, "")) == section
		}
		var rivals []*tlsPolicy
		for i := range d.tlsPolicies {
			if p := &d.tlsPolicies[i]; p.Namespace == service.Namespace &&
				slices.ContainsFunc(p.Spec.TargetRefs, targets) {
				rivals = append(rivals, d.readTLSPolicy(p))
			}
		}
		if len(rivals) == 0 {
			continue
		}
		slices.SortFunc(rivals, func(a, b *tlsPolicy) int {
			return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
		})
		for _, loser := range rivals[1:] {
			loser.conflict = faultf(gatewayv1.PolicyReasonConflicted,
				"the older BackendTLSPolicy %s targets Service %s too", rivals[0].Name, service.Name)
		}
		return rivals[0]
	}
	return nil
}

// portName is empty for a port without a name, and for one that does not exist.
func (d *describer) portName(service types.NamespacedName, number int32) string {
	for _, port := range ptr.Deref(d.objects.Service(service.Namespace, service.Name), corev1.Service{}).Spec.Ports {
		if port.Port == number && port.Protocol != corev1.ProtocolUDP {
			return port.Name
		}
	}
	return ""
}

// readTLSPolicy reads each policy once.
func (d *describer) readTLSPolicy(written *gatewayv1.BackendTLSPolicy) *tlsPolicy {
	if known := d.findTLSPolicy(written); known != nil {
		return known
	}
	p := &tlsPolicy{BackendTLSPolicy: written}
	d.policies = append(d.policies, p)
	for _, ref := range p.Spec.Validation.CACertificateRefs {
		key := types.NamespacedName{Namespace: p.Namespace, Name: string(ref.Name)}
		ca, err := d.finder().CA(string(ref.Group), string(ref.Kind), key)
		p.ca += ca
		p.unresolved = cmp.Or(p.unresolved, caFault(err,
			gatewayv1.BackendTLSPolicyReasonInvalidKind, gatewayv1.BackendTLSPolicyReasonInvalidCACertificateRef))
	}
	if p.unresolved != nil && p.ca == "" {
		p.refusal = faultf(gatewayv1.BackendTLSPolicyReasonNoValidCACertificate, "%s", p.unresolved.message)
	} else if err := d.checkVerification(p); err != nil {
		p.refusal = faultf(gatewayv1.PolicyReasonInvalid, "%v", err)
	}
	if p.Spec.Options[verifyOption] == verifyNone {
		p.ca = ""
	}
	return p
}

func (found *findings) findTLSPolicy(written *gatewayv1.BackendTLSPolicy) *tlsPolicy {
	for _, p := range found.policies {
		if p.BackendTLSPolicy == written {
			return p
		}
	}
	return nil
}

// caFault gives an error of lookup.Finder.CA its reason. err may be nil.
func caFault[R ~string](err error, wrongKind, invalid R) *fault {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, lookup.ErrCAKind):
		return faultf(wrongKind, "%v", err)
	}
	return faultf(invalid, "%v", err)
}

// checkVerification refuses a policy that asks for more checking than the cloud does.
func (d *describer) checkVerification(p *tlsPolicy) error {
	for _, key := range slices.Sorted(maps.Keys(p.Spec.Options)) {
		// Another implementation's option may be one more check.
		if key != verifyOption {
			return fmt.Errorf("the option %s is not supported; remove it", key)
		}
	}
	if err := d.limits.Features.Require(model.BackendTLS); err != nil {
		return err
	}
	const orNone = "for TLS with no check, set the option " + verifyOption + ": " + verifyNone
	noCAs := d.limits.Features.Require(model.BackendCAs)
	switch enough, set := p.Spec.Options[verifyOption]; {
	case enough == verifyNone:
		return nil
	case set && enough != verifyCA:
		return fmt.Errorf("the option %s is %q; write %s or %s", verifyOption, enough, verifyCA, verifyNone)
	case noCAs != nil:
		return fmt.Errorf("%w; %s", noCAs, orNone)
	case p.ca == "":
		return errors.New("the load balancer has no well-known CAs; name a CA in caCertificateRefs, or, " + orNone)
	case !set:
		return fmt.Errorf(
			"the load balancer can check a backend's certificate against the CA, but not for the hostname "+
				"%s; if the CA is enough, set the option %s: %s",
			p.Spec.Validation.Hostname,
			verifyOption,
			verifyCA,
		)
	}
	return nil
}

// checkTLSPolicies refuses a pool that would reach a Service with less than its BackendTLSPolicy asks for.
func (d *describer) checkTLSPolicies(pool model.Pool) error {
	for _, feed := range pool.Feeds() {
		service := types.NamespacedName{Namespace: cmp.Or(feed.Namespace, d.gateway.Namespace), Name: feed.Service}
		p := d.tlsPolicyFor(service, feed.PortName)
		if p == nil {
			continue
		}
		why := "it asks for TLS, which only the backends of an HTTPRoute or a GRPCRoute can have"
		if bad := cmp.Or(p.refusal, p.unresolved); bad != nil {
			why = bad.message
		} else if feed.TLS && (p.ca == "" || feed.CA != "") {
			continue
		} else if feed.ServesHTTP() {
			why = "the pool that it has lacks what the policy asks for"
		}
		return fmt.Errorf("Service %s is refused for its BackendTLSPolicy %s: %s", feed.Service, p.Name, why)
	}
	return nil
}
