package gateway

import (
	"fmt"
	"strings"
	"testing"
)

const withARN = `{name: https, protocol: HTTPS, port: 443,
	tls: {options: {hawser.dev/certificate-arns: "arn:aws:acm:eu-west-1:1:certificate/a"}}}`

func grpcRoute(name, hostnames string, rules ...string) string {
	return object("GRPCRoute", name,
		fmt.Sprintf("{parentRefs: [{name: edge}], hostnames: [%s], rules: [%s]}", hostnames, strings.Join(rules, ",")))
}

func calling(method, service string) string {
	return fmt.Sprintf("{matches: [{method: {%s}}], backendRefs: [{name: %s, port: 80}]}", method, service)
}

func TestAGRPCRoutesMethodsArePaths(t *testing.T) {
	describe(t, nil, gatewayOf("aws", withARN), grpcRoute("calls", "",
		"{backendRefs: [{name: one, port: 80}]}",
		calling("service: shop.v1.Orders", "two"),
		calling("service: shop.v1.Orders, method: Get", "three"),
		calling("method: Get", "one"),
		calling("type: RegularExpression, service: '^shop.*|b$', method: 'List.*'", "two"),
	)).expect(t, "/shop.v1.Orders/Get http_three_80_grpc; /(?:shop.*|b)/(?:List.*) http_two_80_grpc; "+
		"/shop.v1.Orders http_two_80_grpc; /.+/Get http_one_80_grpc; / http_one_80_grpc")
}

func TestAGRPCRouteSaysWhatItCannotHave(t *testing.T) {
	const toOne = "backendRefs: [{name: one, port: 80}]"
	plain := grpcRoute("calls", "", "{"+toOne+"}")
	describe(t, nil, gatewayOf("aws", plainListener), plain).expect(t, "/ 500", "UnsupportedProtocol", "HTTPS listener")
	describe(t, nil, gatewayOf("octavia", plainListener), plain).expect(t, "/ fallback_error", "only over TLS")
	describe(t, nil, gatewayOf("basic", plainListener), plain).expect(t, "", "takes no GRPCRoute")
	describe(t, nil, gatewayOf("octavia", plainListener), speaking("app", "https"),
		grpcRoute("calls", "", "{backendRefs: [{name: app, port: 80}]}")).expect(t, "/ http_app_80_tls_grpc")
	for _, rule := range []string{
		"{filters: [{type: ExtensionRef}], " + toOne + "}", "{backendRefs: [{name: one, port: 80, filters: [{type: ExtensionRef}]}]}",
	} {
		describe(t, nil, gatewayOf("aws", withARN), grpcRoute("calls", "", rule)).expect(t, "/ 500", "filter")
	}
	onlyHTTP := strings.Replace(withARN, "port: 443", "port: 443, allowedRoutes: {kinds: [{kind: HTTPRoute}]}", 1)
	describe(t, nil, gatewayOf("aws", onlyHTTP), plain).expect(t, "", "takes no GRPCRoute")
}

func TestOfAnHTTPRouteAndAGRPCRouteForOneHostTheOlderIsServed(t *testing.T) {
	web := object("HTTPRoute", "web",
		"{parentRefs: [{name: edge}], hostnames: ['*.a.test'], rules: ["+rule("/", "one")+"]}")
	calls := func(host string) string { return grpcRoute("calls", host, "{backendRefs: [{name: two, port: 80}]}") }
	edge := gatewayOf("aws", withARN)
	describe(t, nil, edge, web, calls("b.test")).expect(t, "b.test/ http_two_80_grpc; *.a.test/ http_one_80")
	describe(t, nil, edge, web, calls("b.a.test")).
		expect(t, "b.a.test/ http_two_80_grpc", "HTTPRoute infra/web: NotAllowedByListeners", "GRPCRoute infra/calls")
	// A listener for another host does not hide the cause.
	edge = gatewayOf("aws", withARN+", {name: other, port: 80, protocol: HTTP, hostname: c.test}")
	describe(t, nil, edge, web, calls("b.a.test")).
		expect(t, "b.a.test/ http_two_80_grpc", "HTTPRoute infra/web: NotAllowedByListeners", "GRPCRoute infra/calls")
}
