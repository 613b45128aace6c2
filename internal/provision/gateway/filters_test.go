package gateway

import (
	"fmt"
	"regexp"
	"testing"
)

func rewriting(prefix, rewrite string) string {
	return fmt.Sprintf(`{matches: [{path: {value: %s}}], filters: [{type: URLRewrite, urlRewrite: {%s}}],
		backendRefs: [{name: one, port: 80}]}`, prefix, rewrite)
}

func toPrefix(prefix string) string {
	return fmt.Sprintf("path: {type: ReplacePrefixMatch, replacePrefixMatch: %q}", prefix)
}

func TestAnALBRewritesThePathAndKeepsTheQuery(t *testing.T) {
	for _, c := range []struct{ prefix, rewrite, request, want string }{
		{"/api", toPrefix("/"), "/api/x", "/x"},
		{"/api", toPrefix("/"), "/api", "/"},
		{"/api", toPrefix(""), "/api/", "/"},
		{"/api/", toPrefix("/"), "/api?q=/a", "/?q=/a"},
		{"/api", toPrefix("/v1"), "/api", "/v1"},
		{"/api/", toPrefix("/v1/"), "/api/", "/v1/"},
		{"/a.b+", toPrefix("/v1/"), "/a.b+/x?q", "/v1/x?q"},
		{"/", toPrefix("/v1"), "/x", "/v1/x"},
		{"/api", "path: {type: ReplaceFullPath, replaceFullPath: /one}", "/api/x?q=/a", "/one?q=/a"},
	} {
		o := describe(t, nil, gatewayOf("aws", plainListener), httpRoute("shop", rewriting(c.prefix, c.rewrite)))
		o.says(t)
		rewrite := o.lb.Routes[0].Rewrite
		if got := regexp.MustCompile(rewrite.Regex).ReplaceAllString(c.request, rewrite.Replace); got != c.want {
			t.Errorf("%+v: the backend gets %s", c, got)
		}
	}
	o := describe(t, nil, gatewayOf("aws", plainListener), httpRoute("shop", rewriting("/", "hostname: inner.test")))
	if o.says(t); o.lb.Routes[0].Rewrite.Host != "inner.test" {
		t.Errorf("the route is %+v", o.lb.Routes[0])
	}
}

func TestARewriteThatCannotBeMadeAnswersWithAnError(t *testing.T) {
	exact := `{matches: [{path: {type: Exact, value: /api}}], backendRefs: [{name: one, port: 80}],
		filters: [{type: URLRewrite, urlRewrite: {` + toPrefix("/") + `}}]}`
	for _, c := range []struct{ class, rule, want, said string }{
		{"octavia", rewriting("/api", toPrefix("/")), "/api fallback_error", "Octavia cannot rewrite a path"},
		{"octavia", rewriting("/api", "hostname: a.test"), "/api fallback_error", "Octavia cannot rewrite the host"},
		{"basic", rewriting("/api", toPrefix("/")), "/api unavailable", "does not support rewriting"},
		{"aws", rewriting("/api", toPrefix("/$1")), "/api 500", "is not a path"},
		{"aws", rewriting("/api", toPrefix("v1")), "/api 500", "is not a path"},
		{"aws", exact, "/api 500", "PathPrefix"},
	} {
		describe(t, nil, gatewayOf(c.class, plainListener), httpRoute("shop", c.rule)).expect(t, c.want, c.said)
	}
}
