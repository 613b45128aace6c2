package gateway

import (
	"fmt"
	"strings"
	"testing"

	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/test/certs"
)

const caRefs = `caCertificateRefs: [{group: "", kind: ConfigMap, name: ca}]`

func caMap(t *testing.T, namespace, name string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %s, name: %s}, data: {ca.crt: %q}}",
		namespace, name, certs.Issue(t, "pod.test", certs.ECDSASEC1).Root)
}

// policyOn targets a Service, which may be followed by more fields of the reference.
func policyOn(name, service, validation, verify string) string {
	if verify != "" {
		verify = verifyOption + ": " + verify
	}
	return object("BackendTLSPolicy", name, fmt.Sprintf(`{targetRefs: [{group: "", kind: Service, name: %s}],
		validation: {hostname: pod.test, %s}, options: {%s}}`, service, validation, verify))
}

func TestABackendTLSPolicyIsServedOnlyWithAllTheChecksThatItAsksFor(t *testing.T) {
	const system = "wellKnownCACertificates: System"
	ca, shop := caMap(t, "infra", "ca"), httpRoute("shop", rule("/", "one"))
	for _, c := range []struct{ class, validation, verify, routes, said string }{
		{"octavia", caRefs, "ca", "/ http_one_80_tls_ca", ""},
		{"octavia", system, "none", "/ http_one_80_tls", ""},
		{"aws", caRefs, "none", "/ http_one_80_tls", ""},
		{"octavia", caRefs, "", "/ fallback_error", "not for the hostname pod.test"},
		{"octavia", system, "ca", "/ fallback_error", "no well-known CAs"},
		{"octavia", caRefs, "all", "/ fallback_error", "write ca or none"},
		{"octavia", caRefs, "ca, example.com/pin: x", "/ fallback_error", "example.com/pin"},
		{"octavia", strings.Replace(caRefs, "name: ca", "name: gone", 1), "ca", "/ fallback_error", "NoValidCACertificate"},
		{"octavia", strings.Replace(caRefs, "]", ", {kind: Bundle, name: b}]", 1), "ca", "/ fallback_error", "InvalidKind"},
		{"aws", caRefs, "", "/ 500", "an ALB does not check"},
		{"aws", caRefs, "ca", "/ 500", "an ALB does not check"},
	} {
		o := describe(
			t,
			nil,
			gatewayOf(c.class, plainListener),
			shop,
			ca,
			policyOn("tls", "one", c.validation, c.verify),
		)
		if c.said == "" {
			o.expect(t, c.routes)
		} else {
			o.expect(t, c.routes, "BackendTLSPolicy infra/tls", c.said)
		}
	}
}

func TestAPolicyForThePortComesFirstAndThenTheOldest(t *testing.T) {
	const service = `{apiVersion: v1, kind: Service, metadata: {namespace: infra, name: named},
		spec: {ports: [{name: web, port: 80}]}}`
	describe(
		t,
		nil,
		gatewayOf("octavia", plainListener),
		httpRoute("shop", rule("/", "named")),
		service,
		caMap(t, "infra", "ca"),
		policyOn("a", "named", caRefs, "none"),
		policyOn(
			"b",
			"named, sectionName: web",
			caRefs,
			"ca",
		),
		policyOn("c", "named, sectionName: web", caRefs, "none"),
	).expect(t, "/ http_named_80_tls_ca", "infra/c: Conflicted")
}

func TestAPoolWithLessCheckingThanAPolicyAsksForLosesItsRequests(t *testing.T) {
	edge, shop, ca := gatewayOf("octavia", plainListener), httpRoute("shop", rule("/", "one")), caMap(t, "infra", "ca")
	unchecked := describe(t, nil, edge, shop, ca, policyOn("tls", "one", caRefs, "none")).lb
	if !describe(t, unchecked, edge, shop, ca, policyOn("tls", "one", caRefs, "ca")).lb.Forbidden["http_one_80_tls"] {
		t.Error("the pool that checks nothing goes on serving")
	}
	describe(t, nil, edge, httpRoute("shop", rule("/", "one", "two")), ca, policyOn("a", "one", caRefs, "none"),
		policyOn("b", "two", caRefs, "ca")).expect(t, "/ fallback_error", "the same CA")
}

func checkingClients(class, validation string) string {
	return object("Gateway", "edge", fmt.Sprintf(`{gatewayClassName: %s, tls: {frontend: {default: {validation: {%s}}}},
		listeners: [%s, {name: https, protocol: HTTPS, port: 443, tls: {certificateRefs: [{name: tls}]}}]}`,
		class, validation, plainListener))
}

func TestAListenerThatCannotCheckItsClientsIsNotServed(t *testing.T) {
	for _, c := range []struct{ class, validation, said string }{
		{"aws", caRefs, "trust_store_bucket"},
		{"octavia", caRefs + ", mode: AllowInsecureFallback", "only the backend checks"},
		{"octavia", strings.Replace(caRefs, "name: ca", "name: ca, namespace: red", 1), "RefNotPermitted"},
		{"octavia", strings.Replace(caRefs, "ConfigMap", "Service", 1), "InvalidCACertificateKind"},
	} {
		o := describe(t, nil, checkingClients(c.class, c.validation),
			secret(t, "infra", "tls"), caMap(t, "infra", "ca"), caMap(t, "red", "ca"))
		o.says(t, c.said)
		if got := fmt.Sprint(o.lb.ListenerKeys()); got != "[http]" {
			t.Errorf("%s: the listeners are %s", c.said, got)
		}
	}
}

func TestARepairNeverBuildsAListenerWithoutItsCheckOfClients(t *testing.T) {
	edge, tls := checkingClients("octavia", caRefs), secret(t, "infra", "tls")
	serving := describe(t, nil, edge, tls, caMap(t, "infra", "ca")).lb
	repaired := model.WithRoutes(describe(t, serving, edge, tls).lb, serving)
	if !repaired.Settings.Handshakes[model.HTTPSKey].Clients.Verifies() {
		t.Errorf("the listeners %s have %+v", repaired.ListenerKeys(), repaired.Settings.Handshakes)
	}
}
