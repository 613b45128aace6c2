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

// maxSecrets bounds the Secrets of one Gateway, each of which is read and watched.
const maxSecrets = 200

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

	unreadable := false
	for _, ref := range tls.CertificateRefs {
		key := types.NamespacedName{Namespace: namespaceOr(ref.Namespace, d.gateway.Namespace), Name: string(ref.Name)}
		var found *fault
		switch {
		case ptr.Deref(ref.Group, "") != "" || ptr.Deref(ref.Kind, "Secret") != "Secret":
			found = faultf(badCertificate, "the certificate %s is not a Secret", ref.Name)
		case !d.mayReadSecret(key):
			found = faultf(gatewayv1.ListenerReasonRefNotPermitted,
				"no ReferenceGrant in namespace %s lets this Gateway use Secret %s", key.Namespace, key.Name)
		default:
			found = d.addCertificate(l, key)
			unreadable = unreadable || found != nil
		}
		l.unresolved = cmp.Or(l.unresolved, found)
	}
	// A Secret that has gone bad, or a new one that is not issued yet, must not end HTTPS.
	if unreadable && d.keepCertificates(l) {
		l.unresolved.message += "; the listener's last good certificates keep serving"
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

func (d *describer) addCertificate(l *listener, key types.NamespacedName) *fault {
	namespace := d.otherNamespace(key.Namespace)
	name := model.Certificate{Namespace: namespace, Secret: key.Name}.Name()
	if _, known := d.certificates[name]; !known {
		if len(d.certificates) >= maxSecrets {
			return faultf(badCertificate, "a Gateway takes at most %d Secrets; split it", maxSecrets)
		}
		certificate, err := model.ReadCertificate(d.objects, d.record.Refused, key.Namespace, key.Name)
		if err != nil {
			return faultf(badCertificate, "Secret %s: %v", key, err)
		}
		certificate.Namespace = namespace
		d.certificates[name] = certificate
	}
	l.section.Certificates = append(l.section.Certificates, name)
	return nil
}

// keepCertificates gives a listener those that it serves now, as far as it may still use them.
func (d *describer) keepCertificates(l *listener) (kept bool) {
	served, _ := l.sectionIn(d.serving)
	var names []string
	for _, name := range served.Certificates {
		old, exists := d.serving.Certificate(name)
		key := types.NamespacedName{Namespace: cmp.Or(old.Namespace, d.gateway.Namespace), Name: old.Secret}
		if !exists || !d.mayReadSecret(key) {
			continue
		}
		names, kept = append(names, name), true
		if _, fresh := d.certificates[name]; !fresh {
			alone := &model.LoadBalancer{Certificates: []model.Certificate{old}}
			d.certificates[name] = model.Renew(alone, d.objects, d.record.Refused, d.gateway.Namespace).Certificates[0]
		}
	}
	// They stay in their order, since the first is the one for clients that send no name.
	added := slices.DeleteFunc(l.section.Certificates, func(name string) bool { return slices.Contains(names, name) })
	l.section.Certificates = append(names, added...)
	return kept
}

// otherNamespace is empty for the Gateway's own, as the model has it.
func (d *describer) otherNamespace(namespace string) string {
	if namespace == d.gateway.Namespace {
		return ""
	}
	return namespace
}
