package gateway

import (
	"cmp"
	"errors"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/provision/lookup"
	"hawser.dev/hawser/internal/provision/model"
)

const badCertificate = gatewayv1.ListenerReasonInvalidCertificateRef

// readCertificates finds the certificates of an HTTPS listener. own are the settings with its options.
func (d *describer) readCertificates(l *listener, refs []gatewayv1.SecretObjectReference, own model.Settings) {
	l.section.Stored = d.storedCertificates(own)
	switch {
	case !d.limits.FindsCertificates:
	case len(l.section.Stored) > 0:
		if len(refs) > 0 {
			l.note = "certificateRefs are not read, since certificates are named by their ARNs"
		}
		return
	case len(refs) == 0:
		d.findCertificate(l)
		return
	}

	var named []types.NamespacedName
	for _, ref := range refs {
		key := types.NamespacedName{Namespace: namespaceOr(ref.Namespace, d.gateway.Namespace), Name: string(ref.Name)}
		var found *fault
		switch {
		case ptr.Deref(ref.Group, "") != "" || ptr.Deref(ref.Kind, "Secret") != "Secret":
			found = faultf(badCertificate, "the certificate %s is not a Secret", ref.Name)
		case !d.mayRead("Secret", key):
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

// findCertificate looks in the cloud's store for the certificate of a listener that names none.
func (d *describer) findCertificate(l *listener) {
	arn, err := "", errors.New("the listener has neither a certificate nor a hostname to find one by")
	if l.host() != "" {
		arn, err = d.finder().StoredCertificate(d.tenant(), l.host())
	}
	if err != nil {
		l.unresolved = faultf(badCertificate, "%v; name a Secret in tls.certificateRefs, or an ARN in tls.options "+
			"under the key %s", err, annotation.IngressCertificateARNs)
	}
	if arn != "" {
		l.section.Stored, d.foundARNs[l.host()] = []string{arn}, arn
	}
}

// storedCertificates returns the certificates in the cloud's own store: the listener's, or else the Gateway's.
func (d *describer) storedCertificates(own model.Settings) []string {
	switch {
	case d.limits.TakesRefs:
		return own.CertificateRefs
	case d.limits.IgnoresARNs:
		return nil
	case len(own.CertificateARNs) > 0:
		return own.CertificateARNs
	}
	return d.limits.DefaultARNs
}

func (d *describer) mayRead(kind string, key types.NamespacedName) bool {
	return d.permits(reference{fromKind: "Gateway", fromNamespace: d.gateway.Namespace, toKind: kind, to: key})
}

// servedCertificates returns those that a listener serves now, as far as it may still use them.
func (d *describer) servedCertificates(l *listener) (served []model.Certificate) {
	section, _ := l.sectionIn(d.serving)
	for _, name := range section.Certificates {
		if old, exists := d.serving.Certificate(name); exists && d.mayRead("Secret", d.finder().SecretOf(old)) {
			served = append(served, old)
		}
	}
	return served
}
