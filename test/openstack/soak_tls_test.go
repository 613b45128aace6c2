//go:build openstack && soak

package openstack

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net/http"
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
	said := w.HasCondition("BackendTLSPolicy", "tls", "Accepted=False/Invalid", "ResolvedRefs=True")
	w.Must(scene.Equal("the fix in "+said, strings.Contains(said, "hawser.dev/verify: ca"), true))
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
	w.Eventually(
		func() error { return scene.Equal("the policy's status", w.Conditions("BackendTLSPolicy", "tls"), "") },
	)
}

// showing returns the visitor with a certificate of its own.
func (w *world) showing(v visitor, chain certs.Chain) visitor {
	pair, err := tls.X509KeyPair(chain.Secret()["tls.crt"], chain.Key)
	w.Must(err)
	v.shows = []tls.Certificate{pair}
	return v
}

// turnsAway waits until the load balancer ends a visitor's handshake with this alert.
func (w *world) turnsAway(v visitor, url, alert string) {
	w.Helper()
	w.Eventually(func() error {
		got := v.get(w.Context(), url)
		return scene.Equal(got+" has the alert "+alert, strings.Contains(got, "remote error: tls: "+alert), true)
	})
}

func TestSoakAGatewayDemandsClientCertificatesAndAVersionOfTLS(t *testing.T) {
	w := newWorld(t, guarded)
	w.ServeGateways()
	w.backends("one")
	alice, bob := certs.Issue(t, "alice", certs.ECDSASEC1), certs.Issue(t, "bob", certs.RSAPKCS1)
	w.caMap("clients", alice)
	served := w.Certificate("foo", "foo.com", certs.RSAPKCS1) // Octavia's default ciphers for TLS 1.2 all need RSA.
	w.ApplyAPI("Gateway", "edge", fmt.Sprintf(`{gatewayClassName: %s, tls: {frontend: {
		default: {validation: {caCertificateRefs: [{group: "", kind: ConfigMap, name: clients}]}},
		perPort: [{port: 9000, tls: {}}]}}, listeners: [
		{name: strict, protocol: HTTPS, port: 443,
			tls: {certificateRefs: [{name: foo}], options: {hawser.dev/tls-min-version: "1.3"}}},
		{name: open, protocol: HTTPS, port: 9000, tls: {certificateRefs: [{name: foo}]}}]}`, w.Namespace))
	w.HTTPRoute("shop", "edge", "{backendRefs: [{name: one, port: 80}]}")
	w.Start()
	const strict, open = "https://foo.com/", "https://foo.com:9000/"
	nobody := visitor{address: w.Programmed("edge"), trust: []certs.Chain{served}}
	known, old := w.showing(nobody, alice), w.showing(nobody, alice)
	known.header, old.newest = http.Header{"X-Ssl-Client-Dn": {"/CN=admin"}}, tls.VersionTLS12
	w.reaches(known, map[string]string{strict: "one"})
	reply, err := known.do(w.Context(), http.MethodGet, strict)
	w.Must(err)
	w.Must(scene.Equal("the client that the backend sees", reply.Header.Get("Client"), "/CN=alice"))
	w.turnsAway(nobody, strict, "certificate required")
	w.turnsAway(w.showing(nobody, bob), strict, "unknown certificate authority")
	w.turnsAway(old, strict, "protocol version")
	w.reaches(old, map[string]string{open: "one"})
	w.reaches(nobody, map[string]string{open: "one"})

	t.Log("another CA takes the place of the first")
	mark := w.gatewayMark("edge")
	w.caMap("clients", bob)
	w.reaches(w.showing(nobody, bob), map[string]string{strict: "one"})
	w.turnsAway(known, strict, "unknown certificate authority")
	w.expectUploads(mark, 2)

	t.Log("without the demands, everyone gets in")
	w.PatchAPI("Gateway", "edge", `[{"op": "remove", "path": "/spec/tls/frontend/default/validation"},
		{"op": "remove", "path": "/spec/listeners/0/tls/options"}]`)
	old.shows = nil
	w.reaches(old, map[string]string{strict: "one"})
	w.expectUploads(mark, 1)

	t.Log("a CA that is missing closes the port")
	w.PatchAPI("Gateway", "edge", `[{"op": "add", "path": "/spec/tls/frontend/default/validation",
		"value": {"caCertificateRefs": [{"group": "", "kind": "ConfigMap", "name": "missing"}]}}]`)
	w.HasCondition("Gateway", "edge",
		"strict Accepted=False/NoValidCACertificate", "strict ResolvedRefs=False/InvalidCACertificateRef")
	w.Eventually(func() error {
		_, err := nobody.do(w.Context(), http.MethodGet, strict)
		return cmp.Or(scene.Equal("port 443 is closed", err != nil, true),
			scene.Equal("port 9000", nobody.get(w.Context(), open), "one"))
	})
	w.destroyGateway("edge")
}

func TestSoakAnIngressThatServesStartsToDemandClientCertificates(t *testing.T) {
	w := newWorld(t, guarded)
	const nginx, site = "nginx.ingress.kubernetes.io/", "https://foo.com/"
	w.backends("one")
	alice := certs.Issue(t, "alice", certs.ECDSASEC1)
	served := w.Certificate("foo", "foo.com", certs.ECDSASEC1)
	w.Ingress("web", nil, "foo.com Prefix / one", "tls foo")
	w.Start()
	nobody := visitor{address: w.Address("web"), trust: []certs.Chain{served}}
	w.reaches(nobody, map[string]string{site: "one"})

	w.Annotate("web", map[string]any{
		nginx + "auth-tls-secret": w.Namespace + "/clients", nginx + "auth-tls-verify-client": "on",
		"hawser.dev/tls-min-version": "1.3",
	})
	w.Event("web", "ProtectionMissing", "clients does not exist")
	w.reaches(nobody, map[string]string{site: "503"})

	answers := w.record(nobody, site)
	w.Secret(w.Namespace, "clients", map[string][]byte{"ca.crt": alice.Root})
	known := w.showing(nobody, alice)
	w.reaches(known, map[string]string{site: "one", "http://foo.com/": "308https://foo.com/"})
	w.turnsAway(nobody, site, "certificate required")
	w.reaches(nobody, map[string]string{"http://foo.com/.well-known/acme-challenge/../../admin": "503"})
	w.Must(scene.Equal("a client without a certificate got in", slices.Contains(answers(), "one"), false))
	known.newest = tls.VersionTLS12
	w.turnsAway(known, site, "protocol version")
	w.Settled()
	w.destroy("web")
}
