package lbservice

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/lenient"
	"hawser.dev/hawser/internal/provision/settings"
)

// guarding are the annotations without which a port would be in plain text, or on a network that others reach.
var guarding = []string{
	annotation.ServiceTLSSecret, annotation.ServiceTLSPorts, annotation.IngressCertificateARNs,
	annotation.IngressBarbicanCertificates,
	nlb + "ssl-cert", nlb + "ssl-ports", nlb + "ssl-negotiation-policy", nlb + "backend-protocol",
	nlb + "scheme", nlb + "internal", settings.Subnets,
	openStack + "default-tls-container-ref", openStack + "subnet-id",
	"service.beta.kubernetes.io/openstack-internal-load-balancer",
	corev1.AnnotationLoadBalancerSourceRangesKey,
}

// checkSlips refuses a key that is almost one of those, unless that one is there too or the key is waived.
func checkSlips(svc *corev1.Service) error {
	waived, _, _ := lenient.Lookup(svc.Annotations, annotation.IngressIgnore)
	for _, written := range slices.Sorted(maps.Keys(svc.Annotations)) {
		isIt := func(key string) bool {
			return strings.EqualFold(written, key) ||
				settings.HasOurPrefix(key) && lenient.Key(written) == lenient.Key(key)
		}
		if slices.ContainsFunc(guarding, isIt) || slices.Contains(lenient.List(waived), written) {
			continue
		}
		for _, key := range guarding {
			if _, there := svc.Annotations[key]; !there && resembles(written, key) {
				return fmt.Errorf("the annotation %s is unknown; write it as %s, or list it in %s",
					written, key, annotation.IngressIgnore)
			}
		}
	}
	return nil
}

// resembles takes a slip, and a name with a word more or less. Hawser's own may also be under a wrong prefix.
func resembles(written, key string) bool {
	if settings.HasOurPrefix(key) && settings.NearOurPrefix(written) {
		written, key = path.Base(written), path.Base(key)
	}
	written, key = strings.ToLower(written), strings.ToLower(key)
	return lenient.Slip(written, key) || strings.HasPrefix(written, key+"-") ||
		strings.HasPrefix(key, written+"-")
}
