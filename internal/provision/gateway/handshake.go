package gateway

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/settings"
)

const badOption = gatewayv1.ListenerReasonUnsupportedValue

// readTLS reads the options and the certificates of an HTTPS listener.
func (d *describer) readTLS(l *listener) {
	tls := ptr.Deref(l.TLS, gatewayv1.ListenerTLSConfig{})
	own, refusal := d.withOptions(tls.Options)
	if l.refusal = refusal; refusal != nil {
		return
	}
	l.handshake.MinVersion = max(own.MinTLSVersion, d.settings.MinTLSVersion)
	if err := d.limits.CheckMinVersion(l.handshake.MinVersion, own); err != nil {
		l.refusal = faultf(badOption, "%s: %v", annotation.IngressMinTLSVersion, err)
		return
	}
	d.readCertificates(l, tls.CertificateRefs, own)
}

// withOptions returns the Gateway's settings as a listener's TLS options change them.
func (d *describer) withOptions(
	options map[gatewayv1.AnnotationKey]gatewayv1.AnnotationValue,
) (own model.Settings, refusal *fault) {
	own = d.settings
	supported := map[string]bool{
		annotation.IngressCertificateARNs:      !d.limits.IgnoresARNs,
		annotation.IngressBarbicanCertificates: d.limits.TakesRefs,
		annotation.IngressMinTLSVersion:        true,
	}
	for _, key := range slices.Sorted(maps.Keys(options)) {
		// Another implementation's option may be one that keeps clients out.
		if !supported[string(key)] {
			return own, faultf(badOption, "the TLS option %s is not supported on this cloud; remove it", key)
		}
		if err := settings.Set(&own, string(key), string(options[key])); err != nil {
			return own, faultf(badOption, "the TLS option %s: %v", key, err)
		}
	}
	if refused := d.tenant().CheckNames(own); refused != nil {
		return own, faultf(badOption, "%s", refused.Message)
	}
	return own, nil
}

// validationOf returns nil for a port that asks clients for no certificate.
func (d *describer) validationOf(port gatewayv1.PortNumber) *gatewayv1.FrontendTLSValidation {
	frontend := ptr.Deref(d.gateway.Spec.TLS, gatewayv1.GatewayTLSConfig{}).Frontend
	if frontend == nil {
		return nil
	}
	for _, own := range frontend.PerPort {
		if own.Port == port {
			return own.TLS.Validation
		}
	}
	return frontend.Default.Validation
}

// readClientCheck reads what spec.tls.frontend says of an HTTPS listener's port.
func (d *describer) readClientCheck(l *listener) {
	validation := d.validationOf(l.Port)
	if validation == nil {
		return
	}
	var all model.CA
	var invalid *fault
	for _, ref := range validation.CACertificateRefs {
		ca, bad := d.clientCA(ref)
		all, invalid = all+ca, cmp.Or(invalid, bad)
	}
	l.unresolved = cmp.Or(l.unresolved, invalid)
	check, needs := model.ClientCheck{CA: all}, model.ClientCAs
	if validation.Mode == gatewayv1.AllowInsecureFallback {
		check, needs = model.ClientCheck{Passthrough: true}, model.MutualAuthentication
	}
	switch err := d.limits.Features.Require(needs); {
	case err != nil:
		l.refusal = faultf(badOption, "spec.tls.frontend: %v", err)
	case all == "":
		l.refusal = faultf(gatewayv1.ListenerReasonNoValidCACertificate,
			"spec.tls.frontend: %s", cmp.Or(invalid, &fault{message: "it names no CA"}).message)
	default:
		l.handshake.Clients = check
	}
}

func (d *describer) clientCA(ref gatewayv1.ObjectReference) (model.CA, *fault) {
	key := types.NamespacedName{Namespace: namespaceOr(ref.Namespace, d.gateway.Namespace), Name: string(ref.Name)}
	if !d.mayRead(string(ref.Kind), key) {
		return "", faultf(gatewayv1.ListenerReasonRefNotPermitted,
			"no ReferenceGrant in namespace %s lets this Gateway use %s %s", key.Namespace, ref.Kind, key.Name)
	}
	ca, err := d.finder().CA(string(ref.Group), string(ref.Kind), key)
	return ca, caFault(err,
		gatewayv1.ListenerReasonInvalidCACertificateKind, gatewayv1.ListenerReasonInvalidCACertificateRef)
}

// addHandshakes gives each port the most that one of its listeners demands.
func (t *table) addHandshakes() {
	s := &t.lb.Settings
	for _, l := range t.listeners {
		if l.built() {
			h := l.handshake
			h.MinVersion = max(h.MinVersion, s.Handshakes[l.key()].MinVersion)
			s.SetHandshake(l.key(), h)
		}
	}
	// Until a port has closed, a repair can build it again.
	for _, old := range t.serving.Listeners {
		if !slices.Contains(t.lb.ListenerKeys(), old.Key()) {
			s.SetHandshake(old.Key(), t.serving.Settings.Handshakes[old.Key()])
		}
	}
}

// insecureValidation is the warning that the specification demands for AllowInsecureFallback, or nil.
func (found *findings) insecureValidation() *fault {
	for _, l := range found.listeners {
		if l.handshake.Clients.Passthrough {
			return faultf(gatewayv1.GatewayReasonConfigurationChanged,
				"port %d lets every client in, and leaves the check of its certificate to the backends", l.Port)
		}
	}
	return nil
}
