package gateway

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/state"
	"hawser.dev/hawser/test/certs"
)

func TestARefusedRuleAnswersWithAnErrorAndStopsNoOtherRoute(t *testing.T) {
	const toOne = "backendRefs: [{name: one, port: 80}]"
	const admin = "matches: [{path: {value: /admin}}]"
	for name, c := range map[string]struct{ rule, said string }{
		"a header filter": {
			admin + ", filters: [{type: RequestHeaderModifier, requestHeaderModifier: {remove: [a]}}], " + toOne,
			"RequestHeaderModifier",
		},
		"a backend's filter": {admin + ", backendRefs: [{name: one, port: 80, filters: [{type: URLRewrite}]}]", "filters"},
		"timeouts":           {admin + ", timeouts: {request: 1s}, " + toOne, "timeouts"},
		"a redirect to no fixed name": {
			admin + ", filters: [{type: RequestRedirect, requestRedirect: {scheme: https}}]", "fixed name",
		},
	} {
		t.Run(name, func(t *testing.T) {
			edge, others := gatewayOf("octavia", plainListener), httpRoute("blue/shop", rule("/", "two"))
			describe(t, nil, edge, others, httpRoute("red/bad", "{"+c.rule+"}")).
				expect(t, "/admin fallback_error; / http_blue.two_80", "HTTPRoute red/bad: UnsupportedValue: spec.rules[0]", c.said)
			describe(t, nil, edge, others, httpRoute("red/bad", rule("/ok", "one"), "{"+c.rule+"}")).
				expect(t, "/admin fallback_error; /ok http_red.one_80; / http_blue.two_80", "Dropped Rule spec.rules[1]")
		})
	}
}

func TestInvalidBackendsKeepTheirShare(t *testing.T) {
	for _, c := range []struct{ class, services, want string }{
		{"octavia", "gone", "/ fallback_error"},
		{"bare", "gone", "/ unavailable"},
		{"aws", "gone", "/ 500"},
		{"octavia", "one:90 gone:10", "/ http_one_80:90+fallback_error:10"},
		{"aws", "one:90 gone:10", "/ http_one_80:90+unavailable:10"},
		{"bare", "one:90 gone:10", "/ unavailable"},
		{"bare", "one:90 gone:0", "/ http_one_80"},
	} {
		describe(
			t,
			nil,
			gatewayOf(c.class, plainListener),
			httpRoute("shop", rule("/", strings.Fields(c.services)...)),
		).
			expect(t, c.want, "BackendNotFound: Service gone does not exist")
	}
	edge := gatewayOf("octavia", plainListener)
	describe(t, nil, edge, httpRoute("shop", rule("/", "one:0", "two:0"))).expect(t, "/ fallback_error")
	describe(t, nil, edge, httpRoute("shop", rule("/", "two:1", "one:2", "two:3"))).
		expect(t, "/ http_one_80:2+http_two_80:4")
}

func TestACanaryStepChangesNothingThatARunIsMadeFrom(t *testing.T) {
	for _, class := range []string{"octavia", "aws"} {
		fingerprint := func(rules ...string) string {
			o := describe(t, nil, gatewayOf(class, plainListener), httpRoute("shop", rules...))
			rendering, err := newRenderer(t, "").Render(model.Identity{}, o.blueprint, nil)
			must(t, errors.Join(o.err, err))
			return rendering.Fingerprint
		}
		first := fingerprint(rule("/a", "three"), rule("/", "one:100", "two:0"))
		if fingerprint(rule("/", "two:100", "one:0"), rule("/a", "three")) != first {
			t.Errorf("%s: new weights in another order would start a run", class)
		}
		if fingerprint(rule("/a", "three"), rule("/", "one:100", "three:0")) == first {
			t.Errorf("%s: another backend would start no run", class)
		}
	}
}

func TestOneRoutesUnreadyBackendHoldsUpOnlyThatRoute(t *testing.T) {
	edge := gatewayOf("octavia", plainListener)
	serving := describe(
		t,
		nil,
		edge,
		httpRoute("red/shop", rule("/", "one")),
		httpRoute("blue/api", rule("/api", "one")),
	).lb
	wanted := describe(t, serving, edge,
		httpRoute("red/shop", rule("/", "two")), httpRoute("blue/api", rule("/api", "two"), rule("/api/new", "one"))).lb
	gated := model.Gate(serving, wanted, unhealthyPools("http_blue.two_80"))
	if got, want := tableOf(gated), "/api http_blue.one_80; / http_red.two_80"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func unhealthyPools(pools ...string) model.Obstacles {
	obstacles := model.Obstacles{Pools: map[string]model.Readiness{}}
	for _, pool := range pools {
		obstacles.Pools[pool] = model.Unhealthy
	}
	return obstacles
}

func TestARevokedGrantDoesNotWaitForAnotherBackend(t *testing.T) {
	edge := gatewayOf("octavia", plainListener)
	grant := object("ReferenceGrant", "blue/grant", `{from: [{group: gateway.networking.k8s.io, kind: HTTPRoute,
		namespace: red}], to: [{group: "", kind: Service, name: one}]}`)
	borrowing := httpRoute("red/shop", "{backendRefs: [{namespace: blue, name: one, port: 80}]}")
	first := describe(t, nil, edge, grant, borrowing)
	first.expect(t, "/ http_blue.one_80")
	describe(t, first.lb, edge, borrowing).expect(t, "/ fallback_error", "RefNotPermitted")

	unready, never := httpRoute("red/shop", rule("/", "two")), unhealthyPools("http_red.two_80", "http_blue.two_80")
	if got := tableOf(
		model.Gate(first.lb, describe(t, first.lb, edge, grant, unready).lb, never),
	); got != "/ http_blue.one_80" {
		t.Errorf("with the grant, the route does not wait: %s", got)
	}
	// That the Service's own namespace may use it is no help to another.
	revoked := describe(t, first.lb, edge, unready, httpRoute("blue/own", rule("/own", "two"))).lb
	if got := tableOf(model.Gate(first.lb, revoked, never)); got != "/ http_red.two_80" {
		t.Errorf("without the grant: %s", got)
	}
}

func TestARuleStaysOnItsBackendForAMomentWhileTheNextDoesNotExist(t *testing.T) {
	edge := gatewayOf("octavia", plainListener)
	serving := describe(t, nil, edge, httpRoute("shop", rule("/", "one"))).lb
	for since, want := range map[time.Duration]string{time.Second: "/ http_one_80", time.Minute: "/ fallback_error"} {
		status := fmt.Sprintf(`, status: {parents: [{parentRef: {name: edge}, controllerName: hawser.dev/gateway,
			conditions: [{type: ResolvedRefs, status: "False", lastTransitionTime: %q}]}]}}`,
			time.Now().Add(-since).Format(time.RFC3339))
		o := describe(t, serving, edge, strings.TrimSuffix(httpRoute("shop", rule("/", "next")), "}")+status)
		o.expect(t, want, "BackendNotFound")
		if o.blueprint.Interim != (since < applyGrace) {
			t.Errorf("after %s, another look is due: %t", since, o.blueprint.Interim)
		}
	}
}

func TestARefusedRuleDoesNotWaitForTheOtherRulesOfItsRoute(t *testing.T) {
	edge, wide := gatewayOf("octavia", plainListener), httpRoute("blue/shop", rule("/", "one"))
	serving := describe(t, nil, edge, wide).lb
	wanted := describe(t, serving, edge, wide, httpRoute("red/shop", rule("/a", "one"), rule("/a/admin", "gone"))).lb
	gated := model.Gate(serving, wanted, unhealthyPools("http_red.one_80"))
	if got, want := tableOf(gated), "/a/admin fallback_error; / http_blue.one_80"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestThePolicyAppliesToEachRoutesNamespace(t *testing.T) {
	r := newRenderer(t, `policy: {rules: [{namespaces: [blue], pools: ["*"]}, {namespaces: [red], pools: [one-pool]}]}`)
	files := filesOf(t, gatewayOf("octavia", plainListener),
		httpRoute("red/shop", rule("/red", "one")), httpRoute("blue/shop", rule("/", "one")))
	describeFiles(t, r, nil, files).
		expect(t, "/ http_blue.one_80", "red/shop: NotAllowedByListeners: namespace red may not bind new pools")
}

func TestARouteThatOutgrowsAQuotaStaysAsItWasAndPushesNoOtherOut(t *testing.T) {
	edge, newer := gatewayOf("aws", plainListener), httpRoute("red/shop", rule("/red", "one"))
	serving := describe(t, nil, edge, httpRoute("blue/shop", rule("/blue", "one")), newer).lb
	var many []string
	for i := range 100 {
		many = append(many, rule(fmt.Sprint("/", i), "two"))
	}
	describe(t, serving, edge, httpRoute("blue/shop", many...), httpRoute("red/shop", rule("/red", "two"))).
		expect(t, "/blue http_blue.one_80; /red http_red.two_80", "blue/shop: UnsupportedValue", "AWS allows 100")
}

func secret(t *testing.T, namespace, name string) string {
	data := certs.Issue(t, "example.com", certs.ECDSASEC1).Secret()
	return fmt.Sprintf(
		"{apiVersion: v1, kind: Secret, metadata: {namespace: %s, name: %s}, data: {tls.crt: %s, tls.key: %s}}",
		namespace,
		name,
		base64.StdEncoding.EncodeToString(data["tls.crt"]),
		base64.StdEncoding.EncodeToString(data["tls.key"]),
	)
}

func TestACertificateOutlivesItsSecretButNotItsGrant(t *testing.T) {
	naming := func(name string) string {
		return gatewayOf("octavia",
			"{name: https, protocol: HTTPS, port: 443, tls: {certificateRefs: [{namespace: red, name: "+name+"}]}}")
	}
	grant := object("ReferenceGrant", "red/grant", `{from: [{group: gateway.networking.k8s.io, kind: Gateway,
		namespace: infra}], to: [{group: "", kind: Secret}]}`)
	tls := secret(t, "red", "tls")
	first := describe(t, nil, naming("tls"), grant, tls)
	first.expect(t, "")

	for name, o := range map[string]outcome{
		"a deleted Secret":   describe(t, first.lb, naming("tls"), grant),
		"one not issued yet": describe(t, first.lb, naming("next"), grant, tls),
	} {
		o.says(t, "InvalidCertificateRef", "keeps serving")
		if kept := o.lb.CertificatesOf(
			o.lb.HTTPListeners()[0],
		); kept[0].Fingerprint != first.lb.Certificates[0].Fingerprint {
			t.Errorf("with %s, the listener has %v", name, kept)
		}
	}
	revoked := describe(t, first.lb, naming("tls"), tls)
	revoked.says(t, "RefNotPermitted")
	if len(revoked.lb.HTTPListeners())+len(revoked.lb.Certificates) > 0 {
		t.Errorf("without the grant there is %+v", revoked.lb)
	}
}

func TestListenersThatCannotBeServedSayWhy(t *testing.T) {
	const https = "{name: b, protocol: HTTPS, port: 443, tls: "
	for _, c := range []struct{ class, listeners, said string }{
		{"aws", "{name: b, protocol: TCP, port: 5432}", "UnsupportedProtocol: an Application Load Balancer has no TCP"},
		{"aws", https + "{certificateRefs: [{name: tls}]}}", "InvalidCertificateRef: Secret tls: it does not exist"},
		{"aws", https + "{}}", "neither a certificate nor a hostname"},
		{"octavia", https + "{options: {hawser.dev/tls-min-version: '1.1'}}}", "neither 1.2 nor 1.3"},
		{"octavia", https + "{options: {example.com/min-version: '1.3'}}}", "UnsupportedValue: the TLS option"},
		{"octavia", "{name: b, protocol: TLS, port: 443}", "UnsupportedProtocol"},
		{"octavia", "{name: b, protocol: TCP, port: 81}, {name: c, protocol: HTTP, port: 81}", "ProtocolConflict"},
		{"basic", "{name: b, protocol: HTTP, port: 8080}", "declare the variable http_listeners"},
	} {
		o := describe(t, nil, gatewayOf(c.class, plainListener, c.listeners), httpRoute("shop", rule("/", "one")))
		o.expect(t, "/ http_one_80", "listener b: ", c.said)
		if len(o.lb.HTTPListeners())+len(o.lb.Ports) != 1 {
			t.Errorf("%s: there is %v and %v", c.said, o.lb.Listeners, o.lb.Ports)
		}
	}
}

func TestWhatWouldLeaveAGatewayMoreOpenThanItAsksBuildsNothing(t *testing.T) {
	for more, want := range map[string]string{
		"infrastructure: {annotations: {hawser.dev/internal: 'true'}}":                   "limits access",
		"infrastructure: {annotations: {hawser.dev/allowed-source-ranges: 10.0.0.0/33}}": "limits access",
		"infrastructure: {parametersRef: {group: example.com, kind: Shield, name: a}}":   "parametersRef",
		"addresses: [{type: Hostname, value: example.com}]":                              "only an IPAddress",
	} {
		o := describe(
			t,
			nil,
			object("Gateway", "edge", "{gatewayClassName: octavia, listeners: ["+plainListener+"], "+more+"}"),
		)
		if o.err == nil || o.refusal == nil || !strings.Contains(o.refusal.message, want) {
			t.Errorf("%s: got %v", more, o.err)
		}
	}
	o := describe(t, nil, secret(t, "infra", "tls"), object("Gateway", "edge", `{gatewayClassName: octavia,
		listeners: [{name: https, protocol: HTTPS, port: 443, tls: {certificateRefs: [{name: tls}]}}],
		tls: {frontend: {default: {validation: {caCertificateRefs: [{group: "", kind: ConfigMap, name: ca}]}}}}}`))
	o.says(t, "NoValidCACertificate", "ConfigMap infra/ca does not exist")
	if o.err == nil {
		t.Error("a listener that should check its clients is built")
	}
}

func TestAPortGetsItsNewProtocolOnceTheOldListenerHasGone(t *testing.T) {
	serving := describe(t, nil, gatewayOf("octavia", plainListener)).lb
	asTCP := gatewayOf("octavia", "{name: tcp, protocol: TCP, port: 80}")
	first := describe(t, serving, asTCP)
	second := describe(t, first.lb, asTCP)
	got := fmt.Sprint(len(first.lb.HTTPListeners()), len(first.lb.Ports), first.blueprint.Interim,
		len(second.lb.Ports), second.blueprint.Interim)
	if got != "0 0 true 1 false" {
		t.Errorf("got %s", got)
	}
}

func TestATemplateForIngressesIsAskedOnlyForWhatItKnows(t *testing.T) {
	header := "{matches: [{path: {value: /h}, headers: [{name: a, value: b}]}], backendRefs: [{name: one, port: 80}]}"
	describe(
		t,
		nil,
		gatewayOf("basic", plainListener),
		httpRoute("shop", header, rule("/s", "one", "two"), rule("/", "one")),
	).
		expect(t, "/s unavailable; / http_one_80", "declare the variable http_listeners")
}

func TestANamespaceThatCannotBeReadHoldsOnlyTheGatewaysThatServeFromIt(t *testing.T) {
	r, files := newRenderer(
		t,
		"",
	), filesOf(
		t,
		gatewayOf("octavia", plainListener),
		httpRoute("red/shop", rule("/", "one")),
	)
	serving := describeFiles(t, r, nil, files).lb
	m, err := readManifests(r, files)
	must(t, err)
	for _, gateway := range m.gateways {
		for namespace, held := range map[string]bool{"red": true, "blue": false} {
			in := m.inputOf(gateway, files)
			in.unread = map[string]error{namespace: errors.New("forbidden")}
			if _, _, err := blueprint(r, in, files, &state.Record{Serving: serving}); (err != nil) != held {
				t.Errorf("without namespace %s: %v", namespace, err)
			}
		}
	}
}

func TestAClassListsWhatItsCloudCanDo(t *testing.T) {
	r := newRenderer(t, "")
	for class, want := range map[string]map[string]bool{
		"octavia": {"TCPRoute": true, "HTTPRouteMethodMatching": false, "HTTPRouteSchemeRedirect": false,
			"HTTPRoutePathRewrite": false},
		"aws": {
			"TCPRoute": false, "HTTPRouteQueryParamMatching": true, "HTTPRouteSchemeRedirect": true,
			"HTTPRoute308RedirectStatusCode": false, "HTTPRoutePathRewrite": true, "HTTPRouteHostRewrite": true,
		},
	} {
		m, err := readManifests(r, filesOf(t))
		must(t, err)
		limits, err := (&Classes{Renderer: r}).limitsOf(m.classes[class], nil)
		must(t, err)
		listed := fmt.Sprint(supportedFeatures(limits, RouteKinds))
		for feature, has := range want {
			if strings.Contains(listed, "{"+feature+"}") != has {
				t.Errorf("%s has %s", class, listed)
			}
		}
	}
}
