package gateway

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/provision/lookup"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/settings"
)

const badCertificate = gatewayv1.ListenerReasonInvalidCertificateRef

// readCertificates finds the certificates of an HTTPS listener.
func (d *describer) readCertificates(l *listener) {
	tls := ptr.Deref(l.TLS, gatewayv1.ListenerTLSConfig{})
	l.section.Stored, l.refusal = d.storedCertificates(tls.Options)
	if d.limits.IgnoresSecrets {
		if len(l.section.Stored) == 0 {
			l.unresolved = faultf(badCertificate, "this cloud takes no certificate from a Secret; "+
				"name one of ACM's in tls.options, under the key %s", annotation.IngressCertificateARNs)
		} else if len(tls.CertificateRefs) > 0 {
			l.note = "certificateRefs are not read, since this cloud takes certificates by their ARNs"
		}
		return
	}

	var named []types.NamespacedName
	for _, ref := range tls.CertificateRefs {
		key := types.NamespacedName{Namespace: namespaceOr(ref.Namespace, d.gateway.Namespace), Name: string(ref.Name)}
		var found *fault
		switch {
		case ptr.Deref(ref.Group, "") != "" || ptr.Deref(ref.Kind, "Secret") != "Secret":
			found = faultf(badCertificate, "the certificate %s is not a Secret", ref.Name)
		case !d.mayReadSecret(key):
			found = faultf(gatewayv1.ListenerReasonRefNotPermitted,
				"no ReferenceGrant in namespace %s lets this Gateway use Secret %s", key.Namespace, key.Name)
		case !d.secrets[key] && len(d.secrets) >= lookup.MaxSecrets:
			found = faultf(badCertificate, "a Gateway takes at most %d Secrets; split it", lookup.MaxSecrets)
		default:
			named, d.secrets[key] = append(named, key), true
		}
		l.unresolved = cmp.Or(l.unresolved, found)
	}
	certificates, faults := d.finder().Certificates(named, d.servedCertificates(l))
	for _, certificate := range certificates {
		d.certificates[certificate.Name()] = certificate
		l.section.Certificates = append(l.section.Certificates, certificate.Name())
	}
	for _, key := range named {
		if l.unresolved == nil && faults[key] != nil {
			l.unresolved = faultf(badCertificate, "%v", faults[key])
		}
	}
	if !l.hasCertificate() && l.unresolved == nil {
		l.unresolved = faultf(badCertificate, "the listener has no certificate; name a Secret in tls.certificateRefs")
	}
}

// storedCertificates returns the certificates in the cloud's own store: the listener's, or else the Gateway's.
func (d *describer) storedCertificates(
	options map[gatewayv1.AnnotationKey]gatewayv1.AnnotationValue,
) (stored []string, refusal *fault) {
	own := d.settings
	for _, key := range slices.Sorted(maps.Keys(options)) {
		name := string(key)
		arns := name == annotation.IngressCertificateARNs && !d.limits.IgnoresARNs
		refs := name == annotation.IngressBarbicanCertificates && d.limits.TakesRefs
		// Another implementation's option may be one that keeps clients out.
		if !arns && !refs {
			return nil, faultf(gatewayv1.ListenerReasonUnsupportedValue,
				"the TLS option %s is not supported on this cloud; remove it", name)
		}
		if err := settings.Set(&own, name, string(options[key])); err != nil {
			return nil, faultf(gatewayv1.ListenerReasonUnsupportedValue, "the TLS option %s: %v", name, err)
		}
	}
	if refused := d.tenant().CheckNames(own); refused != nil {
		return nil, faultf(gatewayv1.ListenerReasonUnsupportedValue, "%s", refused.Message)
	}
	switch {
	case d.limits.TakesRefs:
		return own.CertificateRefs, nil
	case d.limits.IgnoresARNs:
		return nil, nil
	case len(own.CertificateARNs) > 0:
		return own.CertificateARNs, nil
	}
	return d.limits.DefaultARNs, nil
}

func (d *describer) mayReadSecret(key types.NamespacedName) bool {
	return d.permits(reference{fromKind: "Gateway", fromNamespace: d.gateway.Namespace, toKind: "Secret", to: key})
}

// servedCertificates returns those that a listener serves now, as far as it may still use them.
func (d *describer) servedCertificates(l *listener) (served []model.Certificate) {
	section, _ := l.sectionIn(d.serving)
	for _, name := range section.Certificates {
		if old, exists := d.serving.Certificate(name); exists && d.mayReadSecret(d.finder().SecretOf(old)) {
			served = append(served, old)
		}
	}
	return served
}
