package ingress

import (
	"fmt"
	"strings"
	"testing"

	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/state"
	"hawser.dev/hawser/test/certs"
)

const (
	clientCA   = nginx + "auth-tls-secret: app/clients, "
	minVersion = "hawser.dev/tls-min-version: '1.3', "
)

// tlsSecrets are one named tls with a certificate for a.test, and one named clients with a CA and more entries.
func tlsSecrets(t *testing.T, more string) string {
	chain := certs.Issue(t, "a.test", certs.ECDSASEC1)
	return fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: tls}, stringData: {tls.crt: %q, tls.key: %q}}
---
{apiVersion: v1, kind: Secret, metadata: {name: clients}, stringData: {ca.crt: %q, %s}}`,
		chain.Leaf, chain.Key, chain.Root, more)
}

func TestAnIngressGetsTheHandshakeThatItAsksForOrIsRefused(t *testing.T) {
	const (
		withBucket = `{cluster-name: c, classes: {public: {module: aws, variables: {trust_store_bucket: b}}}}`
		oldPolicy  = `{cluster-name: c, classes: {public: {module: aws, variables: {ssl_policy: ELBSecurityPolicy-2016-08}}}}`
		mutual     = redirect + ", " + albPrefix + "mutual-authentication: "
	)
	for _, c := range []struct{ config, annotations, value, warning string }{
		{configuration, clientCA + nginx + "auth-tls-verify-client: 'on'", `"client_ca":"barbican:`, ""},
		{configuration, clientCA + nginx + "auth-tls-verify-client: 'off'", `"],"on":false`, "no effect"},
		{configuration, clientCA + nginx + "auth-tls-verify-client: optional", "", "cannot give the protection"},
		{configuration, nginx + "auth-tls-verify-client: 'on'", "", "cannot give the protection"},
		{configuration, clientCA + nginx + "auth-tls-verify-depth: '1'", "", "cannot give the protection"},
		{configuration, clientCA + nginx + "ssl-redirect: 'false', hawser.dev/redirect-to-https: 'false'", "", "plain HTTP"},
		{configuration, nginx + "auth-tls-secret: other/clients", "", "another namespace"},
		{configuration, nginx + "auth-tls-secret: tls", "", "ca.crt is missing"},
		{configuration, minVersion, `"tls_versions":["TLSv1.3"]`, ""},
		{configuration, albPrefix + "ssl-policy: ELBSecurityPolicy-TLS13-1-3-2021-06", `"tls_versions":["TLSv1.3"]`, ""},
		{configuration, "hawser.dev/tls-min-version: new", "", "limits access"},
		{configuration, mutual + `'[{"port": 443, "mode": "passthrough"}]'`, "", "cannot give the protection"},
		{withALB, clientCA, "", "trust_store_bucket"},
		{withBucket, clientCA, `"mutual_authentication":{"mode":"verify","ca":"`, ""},
		{withALB, mutual + `'[{"port": 443, "mode": "passthrough"}]'`, `{"mode":"passthrough"}`, ""},
		{withALB, mutual + `'[{"port": 443, "mode": "verify"}]'`, "", "limits access"},
		{withALB, mutual + `'[{"port": 8443, "mode": "verify", "trustStore": "a"}]'`, "", "limits access"},
		{withALB, minVersion, `"tls_policy":"ELBSecurityPolicy-TLS13-1-3-2021-06"`, ""},
		{withALB, minVersion + albPrefix + "ssl-policy: ELBSecurityPolicy-TLS13-1-3-FIPS-2023-04", "FIPS", ""},
		{withALB, minVersion + albPrefix + "ssl-policy: ELBSecurityPolicy-TLS13-1-2-2021-06", "", "takes versions before"},
		{oldPolicy, minVersion, "", "takes versions before"},
	} {
		web := strings.Replace(ingressYAML("web", "public", "/", c.annotations), "{http:", "{host: a.test, http:", 1)
		expectPreview(t, c.config, c.value, c.warning, web, tlsSecrets(t, ""))
	}
	expectPreview(
		t,
		configuration,
		"",
		"ca.crl",
		ingressYAML("web", "public", "/", clientCA),
		tlsSecrets(t, "ca.crl: x"),
	)
}

func TestANewCheckOfClientsIsMadeAlthoughThePlanIsHeldAndNoneIsDropped(t *testing.T) {
	secrets := tlsSecrets(t, "")
	open := serve(t, configuration, &state.Record{}, ingressYAML("web", "public", "/", ""), secrets)
	strict := serve(t, configuration, &state.Record{}, ingressYAML("web", "public", "/", clientCA+minVersion), secrets)
	for _, lb := range []*model.LoadBalancer{model.TightenTLS(open, strict), model.TightenTLS(strict, open)} {
		if h := lb.Settings.Handshakes[model.HTTPSKey]; !h.Clients.Verifies() || h.MinVersion != model.TLS13 {
			t.Errorf("the handshake is %+v", h)
		}
	}
}

func TestAnALBTakesNamedARNsOrElseSecretsOrElseWhatACMHas(t *testing.T) {
	secrets := tlsSecrets(t, "")
	const entries = "tls: [{secretName: tls}, {hosts: [a.test, b.test]}],"
	for annotations, want := range map[string]string{"": "1 [acm:b.test]", withCertificate: "0 [" + arn + "]"} {
		lb := serve(t, withALB, &state.Record{}, shop(annotations, entries, "a.test", "/staff"), secrets)
		if got := fmt.Sprint(len(lb.Certificates), lb.Settings.CertificateARNs); got != want {
			t.Errorf("with %q, the Secrets and the ARNs are %s", annotations, got)
		}
	}
	// A Secret that is not there yet ends no HTTPS.
	record := &state.Record{}
	serve(t, withALB, record, shop(withCertificate, withTLS, "", "/staff"))
	_, err := renderAll(renderer(t, withALB), record, shop("", withTLS, "", "/staff"))
	if !strings.Contains(fmt.Sprint(err), "there is no certificate") {
		t.Errorf("got %v", err)
	}
}
