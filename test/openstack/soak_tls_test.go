//go:build openstack && soak

package openstack

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"hawser.dev/hawser/test/certs"
	"hawser.dev/hawser/test/provision/scene"
)

// caMap puts the roots of some chains into a ConfigMap.
func (w *world) caMap(name string, chains ...certs.Chain) {
	var roots []byte
	for _, chain := range chains {
		roots = slices.Concat(roots, chain.Root)
	}
	w.ConfigMap(w.Namespace, name, map[string]string{"ca.crt": string(roots)})
}

func (w *world) expectUploads(mark string, count int) {
	w.Helper()
	w.Eventually(func() error { return scene.Equal("secrets in Barbican", len(w.uploads(mark)), count) })
}

func TestSoakABackendTLSPolicyHasTheBackendsCAChecked(t *testing.T) {
	w := newWorld(t, quickChecks...)
	w.ServeGateways()
	pod, stranger := w.secureService("secure", ""), certs.Issue(t, "pod.test", certs.ECDSASEC1)
	w.caMap("ca", pod)
	policy := func(options string) {
		w.ApplyAPI("BackendTLSPolicy", "tls", fmt.Sprintf(`{targetRefs: [{group: "", kind: Service, name: secure}],
			validation: {hostname: elsewhere.test, caCertificateRefs: [{group: "", kind: ConfigMap, name: ca}]},
			options: {%s}}`, options))
	}
	policy("")
	trusted := []certs.Chain{
		w.Certificate("same", "pod.test", certs.ECDSASEC1), w.Certificate("other", "foo.com", certs.ECDSASEC1),
	}
	w.Gateway("edge", "{name: http, protocol: HTTP, port: 80}",
		"{name: https, protocol: HTTPS, port: 443, tls: {certificateRefs: [{name: same}, {name: other}]}}")
	w.HTTPRoute("shop", "edge", "{backendRefs: [{name: secure, port: 80}]}")
	w.Start()
	v := visitor{address: w.Programmed("edge"), trust: trusted}
	const plain, answer = "http://foo.com/", "secure HTTP/1.1"
	w.HasCondition("BackendTLSPolicy", "tls", "Accepted=False/Invalid", "hawser.dev/verify: ca", "ResolvedRefs=True")
	w.reaches(v, map[string]string{plain: "503"})

	t.Log("Octavia checks the name that the client sent, and never the policy's")
	policy("hawser.dev/verify: ca")
	w.HasCondition("BackendTLSPolicy", "tls", "Accepted=True")
	w.reaches(v, map[string]string{plain: answer, "https://pod.test/": answer, "https://foo.com/": "503"})

	t.Log("a second CA is added in place, and no request fails")
	mark := w.gatewayMark("edge")
	stop := w.keepVisiting(v, plain)
	runs := strings.Count(w.Hawser.Log(), "run finished")
	w.caMap("ca", stranger, pod)
	w.Logged("run finished", runs+1)
	w.expectUploads(mark, 3)
	stop()

	t.Log("a certificate of another CA gets no request, although the pool has a monitor with a path")
	w.caMap("ca", stranger)
	w.reaches(v, map[string]string{plain: "503", "https://pod.test/": "503"})
	policy("hawser.dev/verify: none")
	w.reaches(v, map[string]string{plain: answer, "https://foo.com/": answer})
	w.expectUploads(mark, 2)

	w.destroyGateway("edge")
	w.Eventually(func() error { return scene.Equal("the policy's status", w.Conditions("BackendTLSPolicy", "tls"), "") })
}
