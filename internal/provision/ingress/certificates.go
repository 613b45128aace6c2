package ingress

import (
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/provision/model"
)

func (b *modelBuilder) addCertificates() {
	s := &b.lb.Settings
	if !b.Limits.TakesRefs {
		s.CertificateRefs = nil
	}
	if b.Limits.IgnoresARNs {
		s.CertificateARNs = nil
	} else if len(s.CertificateARNs) == 0 {
		s.CertificateARNs = b.Limits.DefaultARNs
	}
	b.lb.WantsTLS = slices.ContainsFunc(b.Ingresses, func(i *networkingv1.Ingress) bool { return len(i.Spec.TLS) > 0 })
	switch {
	case !b.Limits.FindsCertificates:
		b.addSecrets()
	case len(s.CertificateARNs) == 0:
		b.addSecrets()
		b.findCertificates()
	}
}

func (b *modelBuilder) addSecrets() {
	var named []types.NamespacedName
	var namedBy []string
	for _, ingress := range b.Ingresses {
		for _, entry := range ingress.Spec.TLS {
			key := types.NamespacedName{Namespace: b.namespace, Name: entry.SecretName}
			if key.Name != "" && !slices.Contains(named, key) {
				named, namedBy = append(named, key), append(namedBy, ingress.Name)
			}
		}
	}
	var faults map[types.NamespacedName]error
	b.lb.Certificates, faults = b.finder.Certificates(named, b.serving().Certificates)
	for i, key := range named {
		if faults[key] != nil {
			b.report(namedBy[i], model.ReasonCertificate, "%v", faults[key])
		}
	}
}

// findCertificates looks in the cloud's store for each host that is to have HTTPS, and that no Secret is for.
func (b *modelBuilder) findCertificates() {
	b.lb.Found = map[string]string{}
	for _, ingress := range b.Ingresses {
		entries, asksForHTTPS := slices.Clone(ingress.Spec.TLS), b.asksForHTTPS(ingress)
		for _, rule := range ingress.Spec.Rules {
			host := strings.ToLower(rule.Host)
			isForHost := func(e networkingv1.IngressTLS) bool { return len(e.Hosts) == 0 || model.NamesCover(e.Hosts, host) }
			if asksForHTTPS && !slices.ContainsFunc(entries, isForHost) {
				entries = append(entries, networkingv1.IngressTLS{Hosts: []string{host}})
			}
		}
		for _, entry := range entries {
			if _, usable := b.lb.Certificate(entry.SecretName); !usable {
				b.findFor(ingress, entry)
			}
		}
	}
}

// findFor takes an entry without hosts to be for those of the Ingress's rules.
func (b *modelBuilder) findFor(ingress *networkingv1.Ingress, entry networkingv1.IngressTLS) {
	hosts := entry.Hosts
	if len(hosts) == 0 {
		for _, rule := range ingress.Spec.Rules {
			hosts = append(hosts, strings.ToLower(rule.Host))
		}
	}
	for _, host := range hosts {
		isForHost := func(c model.Certificate) bool { return model.NamesCover(c.Hosts, host) }
		if host == "" || slices.ContainsFunc(b.lb.Certificates, isForHost) {
			continue
		}
		arn, err := b.finder.StoredCertificate(b.Tenant, host)
		// A Secret that is named and unusable has been reported.
		if err != nil && (entry.SecretName == "" || arn != "") {
			b.report(ingress.Name, model.ReasonCertificate, "%v", err)
		}
		if arn == "" {
			continue
		}
		b.lb.Found[host] = arn
		if s := &b.lb.Settings; !slices.Contains(s.CertificateARNs, arn) {
			s.CertificateARNs = append(s.CertificateARNs, arn)
		}
	}
}

// asksForHTTPS goes by the annotations alone.
func (b *modelBuilder) asksForHTTPS(ingress *networkingv1.Ingress) bool {
	hasHTTP := len(ingress.Spec.Rules) > 0 || ingress.Spec.DefaultBackend != nil
	onlyHTTPS := hasHTTP && (b.Settings.RedirectToHTTPS || b.exposureOf(ingress.Name).SkipHTTP)
	return !isSolver(ingress) && (onlyHTTPS || subjectOf(ingress).ListensOnHTTPS())
}

func namesSecret(ingress *networkingv1.Ingress) bool {
	return slices.ContainsFunc(ingress.Spec.TLS, func(e networkingv1.IngressTLS) bool { return e.SecretName != "" })
}

// checkHTTPS reports each Ingress whose annotations ask for HTTPS while nothing names a certificate.
func (b *modelBuilder) checkHTTPS(ingresses []*networkingv1.Ingress) {
	// A Secret that is named and unusable has been reported.
	if b.lb.ServesHTTPS() || b.lb.WantsTLS && !b.Limits.FindsCertificates || b.Limits.NoHTTP != nil {
		return
	}
	// An ALB refuses the whole change for want of a certificate, but an ACME challenge needs it built first.
	if slices.ContainsFunc(b.Ingresses, namesSecret) {
		b.lb.WantsTLS = b.serving().ServesHTTPS()
		return
	}
	fix := "name a Secret in spec.tls"
	if b.Limits.FindsCertificates {
		fix += ", or one of ACM's in the annotation " + annotation.IngressCertificateARNs
	}
	for _, ingress := range ingresses {
		if b.asksForHTTPS(ingress) {
			b.lb.WantsTLS = true
			b.report(ingress.Name, model.ReasonCertificate, "it asks for HTTPS and has no certificate; %s", fix)
		}
	}
	// Nor may that refusal leave plain HTTP open.
	if b.Serving != nil && !b.Serving.ServesHTTPS() && (b.Settings.RedirectToHTTPS || b.Settings.SkipHTTP) {
		b.lb.WantsTLS = false
	}
}
