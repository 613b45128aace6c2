package gateway

import (
	"fmt"
	"strings"
	"testing"
)

const login = "konghq.com/plugins: key-auth"

func annotated(manifest, annotations string) string {
	return strings.Replace(manifest, "metadata: {", "metadata: {annotations: {"+annotations+"}, ", 1)
}

func withInfrastructure(gateway, annotations string) string {
	return strings.Replace(gateway, "spec: {", "spec: {infrastructure: {annotations: {"+annotations+"}}, ", 1)
}

func TestAGatewayHonoursOtherControllersLimitsOnAccess(t *testing.T) {
	const service = "service.beta.kubernetes.io/"
	edge := gatewayOf("aws", plainListener)
	for annotation, want := range map[string]string{
		service + "aws-load-balancer-scheme: internal":        "true []",
		service + "aws-load-balancer-type: external":          "true []",
		service + "openstack-internal-load-balancer: 'true'":  "true []",
		"networking.gke.io/load-balancer-type: Internal":      "true []",
		service + "load-balancer-source-ranges: 192.0.2.0/24": "false [192.0.2.0/24]",
		service + "aws-load-balancer-scheme: internet-facing": "false []",
	} {
		for _, gateway := range []string{annotated(edge, annotation), withInfrastructure(edge, annotation)} {
			o := describe(t, nil, gateway)
			must(t, o.err)
			if got := fmt.Sprint(o.lb.Settings.Internal, o.lb.Settings.SourceRanges); got != want {
				t.Errorf("%s: got %s", gateway, got)
			}
		}
	}
	const scheme = service + "aws-load-balancer-scheme: "
	for _, gateway := range []string{
		withInfrastructure(annotated(edge, scheme+"internet-facing"), scheme+"internal"),
		withInfrastructure(edge, login),
		annotated(edge, "hawser.dev/redirect-to-https: 'true'"),
	} {
		if describe(t, nil, gateway).err == nil {
			t.Errorf("%s is built", gateway)
		}
	}
}

func TestWhatAsksForAProtectionStopsAtOnceUnlessAnUpgradeFindsIt(t *testing.T) {
	edge, staff := gatewayOf("aws", plainListener), httpRoute("staff", rule("/staff", "staff"))
	const service = "{apiVersion: v1, kind: Service, metadata: {namespace: infra, name: staff}, spec: {ports: [{port: 80}]}}"
	for said, documents := range map[string][]string{
		"Service staff is refused": {edge, staff, annotated(service, login)},
		"the route is refused":     {edge, annotated(staff, login), service},
		"fewer sources":            {edge, annotated(staff, "hawser.dev/allowed-source-ranges: 10.0.0.0/8"), service},
		"Gateway edge is refused":  {annotated(edge, login), staff, service},
		"BackendTLSPolicy tls": {
			edge, staff, service,
			object("BackendTLSPolicy", "tls", `{targetRefs: [{group: "", kind: Service, name: staff}]}`),
		},
		"backend-protocol": {edge, staff, annotated(service, "alb.ingress.kubernetes.io/backend-protocol: HTPS")},
	} {
		serving := describe(t, nil, edge, staff, service).lb
		edited := describe(t, serving, documents...)
		edited.expect(t, "/staff 500", said)
		serving.Reading = 0
		if edited.blueprint.Hold != nil || describe(t, serving, documents...).blueprint.Hold == nil {
			t.Errorf("%s: only the upgrade is to be held", said)
		}
	}
}

func TestThePolicyLimitsWhatAGatewayNames(t *testing.T) {
	r := newRenderer(t, `policy: {rules: [{namespaces: [infra], pools: ["*"]}]}`)
	https := `{name: https, protocol: HTTPS, port: 443,
		tls: {options: {hawser.dev/certificate-arns: "arn:aws:acm:r:1:certificate/x"}}}`
	describeFiles(t, r, nil, filesOf(t, gatewayOf("aws", https))).says(t, "policy.rules[].certificates")
	addressed := strings.Replace(
		gatewayOf("octavia", plainListener),
		"spec: {",
		"spec: {addresses: [{value: 192.0.2.7}], ",
		1,
	)
	if err := describeFiles(t, r, nil, filesOf(t, addressed)).err; !strings.Contains(fmt.Sprint(err), ".addresses") {
		t.Errorf("got %v", err)
	}
}

func TestAMatchThatCannotBeExpressedHasNoEffect(t *testing.T) {
	edge, shop := gatewayOf("octavia", plainListener), httpRoute("red/shop", rule("/", "two"))
	for match, said := range map[string]string{
		"{method: POST}": "method",
		"{path: {value: /admin}, queryParams: [{name: a, value: b}]}":          "query",
		"{path: {value: /admin}, headers: [{name: a, value: 'b,c'}]}":          "comma",
		"{path: {type: RegularExpression, value: '^/api/(?!v1)'}}":             "RE2",
		"{headers: [{type: RegularExpression, name: Cookie, value: '.*,.*'}]}": "comma",
	} {
		bad := "{matches: [" + match + "], backendRefs: [{name: one, port: 80}]}"
		describe(t, nil, edge, httpRoute("blue/bad", bad), shop).
			expect(t, "/ http_red.two_80", "blue/bad: UnsupportedValue: spec.rules[0]", said, "as if that match were not there")
		describe(t, nil, edge, httpRoute("blue/bad", bad, rule("/", "two"))).
			expect(t, "/ http_blue.two_80", "Dropped Rule spec.rules[0]")
	}
}
