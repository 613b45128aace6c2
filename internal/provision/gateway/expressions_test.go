package gateway

import (
	"fmt"
	"strings"
	"testing"
)

func expressionRule(path, service string) string {
	return fmt.Sprintf("{matches: [{path: {type: RegularExpression, value: %q}}], backendRefs: [{name: %s, port: 80}]}",
		path, service)
}

func TestAnExpressionRanksByItsLengthAmongThePrefixes(t *testing.T) {
	route := httpRoute("shop",
		rule("/", "one"), expressionRule("/.*", "two"), rule("/api", "one"), expressionRule("/api/v[0-9]+", "three"))
	for _, class := range []string{"octavia", "aws"} {
		describe(t, nil, gatewayOf(class, plainListener), route).
			expect(t, "/api/v[0-9]+ http_three_80; /api http_one_80; /.* http_two_80; / http_one_80")
	}
}

func TestAnExpressionThatCannotBeMatchedIsLeftOutAndSaysWhy(t *testing.T) {
	matching := func(match string) string {
		return "{matches: [{" + match + "}], backendRefs: [{name: two, port: 80}]}"
	}
	for _, c := range []struct{ class, rule, said string }{
		{"octavia", expressionRule("/(?!admin).*", "two"), "RE2"},
		{"octavia", expressionRule("/(abc){900}", "two"), "too large"},
		{"octavia", expressionRule("/"+strings.Repeat("a?", 130), "two"), "Octavia takes 255"},
		{"octavia", matching("headers: [{name: a, type: RegularExpression, value: 'b,c.*'}]"), "at each comma"},
		{"aws", expressionRule("/"+strings.Repeat("a?", 70), "two"), "at most 128"},
		{"aws", matching("headers: [{name: a, type: RegularExpression, value: '('}]"), "RE2"},
		{"aws", matching("queryParams: [{name: a, type: RegularExpression, value: 'b.*'}]"), "only Exact"},
		{"basic", expressionRule("/a.*", "two"), "regular expressions"},
	} {
		describe(t, nil, gatewayOf(c.class, plainListener), httpRoute("shop", c.rule, rule("/", "one"))).
			expect(t, "/ http_one_80", "Dropped Rule spec.rules[0]", c.said)
	}
}

func TestAnUpgradeAsksBeforeAnExpressionTakesRequestsFromAnotherRule(t *testing.T) {
	edge := gatewayOf("octavia", plainListener)
	serving := describe(t, nil, edge, httpRoute("shop", rule("/", "one"))).lb
	serving.Reading = 1
	hold := describe(
		t,
		serving,
		edge,
		httpRoute("shop", rule("/", "one"), expressionRule("/a.*", "two")),
	).blueprint.Hold
	if hold == nil || !strings.Contains(hold.Why, "/a.*") {
		t.Errorf("the hold is %v", hold)
	}
}

func TestARouteThatAsksForALoginIsClosedEvenWhereItsMatchCannotBeExpressed(t *testing.T) {
	for match, want := range map[string]string{
		"path: {type: RegularExpression, value: '^/admin/(?!public).*'}": "/admin/",
		"path: {value: /admin}, method: POST":                            "/admin",
	} {
		staff := strings.Replace(httpRoute("staff", "{matches: [{"+match+"}], backendRefs: [{name: two, port: 80}]}"),
			"metadata: {", "metadata: {annotations: {nginx.ingress.kubernetes.io/auth-url: 'https://login.test'}, ", 1)
		routes := describe(
			t,
			nil,
			gatewayOf("octavia", plainListener),
			httpRoute("shop", rule("/", "one")),
			staff,
		).lb.Routes
		if len(routes) != 2 || routes[0].Path != want || !routes[0].IsError() {
			t.Errorf("with %s, the routes are %+v", match, routes)
		}
	}
}

func TestAWidenedMatchLosesNoRequestToARuleThatItCameBefore(t *testing.T) {
	older := httpRoute("a-shop", rule("/", "one"), rule("/api", "one"), rule("/a/path/that/is/longer", "one"))
	for match, want := range map[string]string{
		"path: {type: RegularExpression, value: '/(?!public).*'}": "/a/path/that/is/longer http_one_80; " +
			"/api fallback_error; / fallback_error; / fallback_error",
		"method: POST":                      "/a/path/that/is/longer http_one_80; /api http_one_80; / fallback_error",
		"path: {value: /api}, method: POST": "/a/path/that/is/longer http_one_80; /api fallback_error; / http_one_80",
	} {
		staff := annotated(httpRoute("staff", "{matches: [{"+match+"}], backendRefs: [{name: two, port: 80}]}"), login)
		describe(t, nil, gatewayOf("octavia", plainListener), older, staff).
			expect(t, want, "a-shop: UnsupportedValue: Dropped Rule", "infra/staff keeps clients out")
	}
}
