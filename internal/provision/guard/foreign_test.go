package guard

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/internal/provision/model"
)

func TestAServiceThatAsksForProtectionInAnyDialectIsNotServedOpenly(t *testing.T) {
	for annotation, refused := range map[string]bool{
		"hawser.dev/whitelist-source-range: 10.0.0.0/8":                        true,
		"hawser.dev/allowed-source-ranges: 10.0.0.0/8":                         true,
		"hawser.dev/auth-url: https://login.test":                              true,
		"hawser.dev/ssl-redirect: true":                                        true,
		"konghq.com/protocols: https,grpcs":                                    true,
		"route.openshift.io/termination: reencrypt":                            true,
		"oci.oraclecloud.com/internal: true":                                   true,
		"ingress.cilium.io/force-https: enabled":                               true,
		"k8s.apisix.apache.org/http-to-https: true":                            true,
		"k8s.apisix.apache.org/http-block-methods: POST":                       true,
		"ingress.kubernetes.io/allow-http: false":                              true,
		"haproxy-ingress.github.io/config-backend: http-request deny":          true,
		"alb.ingress.kubernetes.io/address-type: intranet":                     true,
		"service.beta.kubernetes.io/do-loadbalancer-network: INTERNAL":         false, // It is about the Service's own.
		"nginx.ingress.kubernetes.io/limit-whitelist: 10.0.0.0/8":              false,
		"konghq.com/protocols: http,https":                                     false,
		"route.openshift.io/termination: edge":                                 false,
		"hawser.dev/monitor-path: /ready":                                      false,
		"hawser.dev/target-group: arn:aws:elasticloadbalancing:a:1:group/a/b0": false,
	} {
		key, value, _ := strings.Cut(annotation, ": ")
		svc := &corev1.Service{Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer}}
		svc.Annotations = map[string]string{key: value}
		if err := CheckService(svc, model.Pool{Protocol: model.HTTP}, model.Settings{}); (err != nil) != refused {
			t.Errorf("%s: got %v", annotation, err)
		}
	}
}
