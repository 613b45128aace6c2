package ingress

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/state"
)

const (
	nginx         = "nginx.ingress.kubernetes.io/"
	albPrefix     = "alb.ingress.kubernetes.io/"
	octaviaPrefix = "octavia.ingress.kubernetes.io/"
)

var services = namespace{nodePorts: map[string]int32{"web": 30001, "staff": 30002}}

func site(name, path, service string, annotations ...string) *networkingv1.Ingress {
	return route(newIngress(name, append(annotations, annotation.IngressClass, LegacyClass)...), "", path, service)
}

// blueprintOf uses the built-in OpenStack module. serving may be nil.
func blueprintOf(
	t *testing.T, serving *state.Blueprint, group ...*networkingv1.Ingress,
) (*state.Blueprint, []model.Problem, error) {
	record := &state.Record{Outputs: state.Outputs{IP: "192.0.2.1"}}
	if serving != nil {
		record.Blueprint, record.Serving = serving, serving.LoadBalancer
	}
	return Blueprint(renderer(t, configuration), group, nil, services, record)
}

func mustBuild(t *testing.T, serving *state.Blueprint, group ...*networkingv1.Ingress) *state.Blueprint {
	t.Helper()
	b, _, err := blueprintOf(t, serving, group...)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func routesOf(b *state.Blueprint) string {
	var routes []string
	for _, r := range b.LoadBalancer.Routes {
		routes = append(routes, r.Path+" "+r.Backend.Pool)
	}
	return strings.Join(routes, ", ")
}

func TestOtherControllersLimitsOnAccessAreHonoured(t *testing.T) {
	const ranges = "198.51.100.0/24"
	for pair, want := range map[[2]string]string{
		{albPrefix + "scheme", "internal"}:                             "true [] false",
		{albPrefix + "scheme", "internet-facing"}:                      "false [] false",
		{octaviaPrefix + "internal", "true"}:                           "true [] false",
		{albPrefix + "inbound-cidrs", ranges}:                          "true [" + ranges + "] false",
		{octaviaPrefix + "whitelist-source-range", ranges}:             "true [" + ranges + "] false",
		{nginx + "whitelist-source-range", ranges}:                     "false [" + ranges + "] false",
		{nginx + "allowlist-source-range", ranges}:                     "false [" + ranges + "] false",
		{"haproxy-ingress.github.io/allowlist-source-range", ranges}:   "false [" + ranges + "] false",
		{albPrefix + "listen-ports", `[{"HTTPS":443}]`}:                "true [] true",
		{albPrefix + "listen-ports", `[{"HTTP": 80}, {"HTTPS": 443}]`}: "true [] false",
		{"kubernetes.io/ingress.allow-http", "false"}:                  "false [] true",
	} {
		b, problems, err := blueprintOf(t, nil, site("web", "/", "web", pair[0], pair[1]))
		if err != nil {
			t.Fatalf("%s: %v, %v", pair, problems, err)
		}
		if strings.Contains(pair[1], "HTTPS") || strings.HasSuffix(pair[0], "allow-http") {
			expectProblems(t, problems, "has no certificate")
		} else {
			expectProblems(t, problems)
		}
		s := b.LoadBalancer.Settings
		if got := fmt.Sprint(s.Internal, s.SourceRanges, s.SkipHTTP); got != want {
			t.Errorf("%s: internal, the ranges and no HTTP are %s, want %s", pair, got, want)
		}
	}
	for _, pairs := range [][]string{
		{albPrefix + "scheme", "private"}, {nginx + "whitelist-source-range", "office"},
		{albPrefix + "listen-ports", `[{"HTTPS": 8443}]`},
		{albPrefix + "scheme", "internal", octaviaPrefix + "internal", "false"},
	} {
		if _, _, err := blueprintOf(t, nil, site("web", "/", "web", pairs...)); err == nil {
			t.Errorf("%q is built", pairs)
		}
	}
}

func TestNothingIsBuiltWithoutAProtectionUntilItIsWaived(t *testing.T) {
	for _, key := range []string{
		nginx + "auth-type", nginx + "auth-url", nginx + "auth-tls-match-cn", nginx + "denylist-source-range",
		nginx + "enable-modsecurity", nginx + "enable-owasp-core-rules", nginx + "server-snippet", nginx + "canary",
		albPrefix + "auth-type", albPrefix + "wafv2-acl-arn", albPrefix + "web-acl-id", albPrefix + "security-groups",
		albPrefix + "security-group-prefix-lists", albPrefix + "mutual-authentication", albPrefix + "conditions.web",
		albPrefix + "shield-advanced-protection", "traefik.ingress.kubernetes.io/router.middlewares",
		"konghq.com/plugins", "haproxy.org/client-ca", "haproxy.org/deny-list", "nginx.org/basic-auth-secret",
		"appgw.ingress.kubernetes.io/waf-policy-for-path", "ingress.pomerium.io/policy", "proxy.example.com/oauth2",
	} {
		if _, _, err := blueprintOf(t, nil, site("web", "/", "web", key, "x")); err == nil ||
			!strings.Contains(err.Error(), annotation.IngressIgnore+"="+key) {
			t.Errorf("%s: got %v", key, err)
		}
		waived := site("web", "/", "web", key, "x", annotation.IngressIgnore, "example.com/other, "+key)
		if _, problems, err := blueprintOf(t, nil, waived); err != nil || len(problems) > 0 {
			t.Errorf("%s, waived: %v, %v", key, problems, err)
		}
	}
}

func TestTheOtherAnnotationsOfControllersAreListedInOneProblem(t *testing.T) {
	_, problems, err := blueprintOf(t, nil, site("web", "/", "web",
		nginx+"proxy-body-size", "8m", albPrefix+"auth-type", "none", nginx+"cors-allow-origin", "*",
		albPrefix+"ssl-policy", "x", "cert-manager.io/private-key-size", "2048", "example.com/author", "me"))
	if err != nil {
		t.Fatal(err)
	}
	expectProblems(t, problems, fmt.Sprintf("no effect: %sauth-type, %[1]sssl-policy, %scors-allow-origin, "+
		"%[2]sproxy-body-size;", albPrefix, nginx))
}

func TestAMemberThatAsksForLessThanItsGroupGivesIsNotServed(t *testing.T) {
	for _, c := range [][3]string{
		{annotation.IngressInternal, "false", "true"},
		{annotation.IngressSourceRanges, "10.0.0.0/8", "10.1.0.0/16"},
		{nginx + "auth-type", "", "basic"},
		{annotation.IngressRedirect, "false", "true"},
	} {
		b := mustBuild(t, nil, site("a", "/", "web", c[0], c[1]), site("b", "/staff", "staff", c[0], c[2]))
		if got := routesOf(b); got != "/staff unavailable, / http_web_80" {
			t.Errorf("%s: the routes are %s", c, got)
		}
	}
	b := mustBuild(t, nil, site("a", "/", "web", annotation.IngressSourceRanges, "10.1.0.0/16"),
		site("b", "/staff", "staff", annotation.IngressSourceRanges, "10.0.0.0/8"))
	if got := routesOf(b); got != "/staff http_staff_80, / http_web_80" {
		t.Errorf("with a group that is stricter, the routes are %s", got)
	}
}

func TestASolversAnnotationsOpenNothing(t *testing.T) {
	solver := site("solver", model.ACMEPath, "staff", nginx+"whitelist-source-range", "0.0.0.0/0,::/0")
	solver.Labels = map[string]string{"acme.cert-manager.io/http01-solver": "true"}
	serving := mustBuild(t, nil, site("web", "/", "web"))
	b := mustBuild(t, serving, site("web", "/", "web"), solver)
	if b.Hold != nil || len(b.LoadBalancer.Settings.SourceRanges) > 0 || len(b.LoadBalancer.Routes) != 2 {
		t.Errorf("got %+v, %+v", b.Hold, b.LoadBalancer)
	}
}

func TestWhatAnEarlierReleaseServesChangesOnlyThroughAHeldPlan(t *testing.T) {
	plain := site("web", "/", "web")
	serving := mustBuild(t, nil, plain)
	serving.LoadBalancer.Reading = 0
	for pair, why := range map[[2]string]string{
		{nginx + "whitelist-source-range", "10.0.0.0/8"}: "honour the annotation " + nginx,
		{albPrefix + "scheme", "internal"}:               "The address 192.0.2.1 could be lost",
		{nginx + "auth-type", "basic"}:                   `drop the rule for the ImplementationSpecific path "/"`,
	} {
		edited := site("web", "/", "web", pair[0], pair[1])
		held := mustBuild(t, serving, edited)
		if held.Hold == nil || !strings.Contains(held.Hold.Why, why) {
			t.Fatalf("%s: the hold is %+v", pair, held.Hold)
		}
		if again := mustBuild(t, held, edited); again.Hold != nil {
			t.Errorf("%s is held again once it is applied: %s", pair, again.Hold.Why)
		}
	}
	for name, group := range map[string][]*networkingv1.Ingress{
		"an annotation that changes nothing": {site("web", "/", "web", albPrefix+"scheme", "internet-facing")},
		"a new member that is refused":       {plain, site("x", "/staff", "web", nginx+"auth-type", "basic")},
	} {
		if b := mustBuild(t, serving, group...); b.Hold != nil {
			t.Errorf("%s is held: %s", name, b.Hold.Why)
		}
	}
}

func TestAPathThatCannotBeServedNeverFallsThrough(t *testing.T) {
	wide := func(path, service string) *networkingv1.Ingress {
		return route(site("web", "/", "web"), "", path, service)
	}
	for path, service := range map[string]string{"/absent": "absent", "/resource": "", "/a b": "staff"} {
		if got := routesOf(mustBuild(t, nil, wide(path, service))); got != path+" unavailable, / http_web_80" {
			t.Errorf("the routes are %s", got)
		}
	}
	serving := mustBuild(t, nil, wide("/admin", "staff"))
	if got := routesOf(mustBuild(t, serving, wide("/admin", ""))); !strings.HasPrefix(got, "/admin unavailable") {
		t.Errorf("with a backend that can never exist, the routes are %s", got)
	}
}

func TestAStarEndsAPrefixAndOtherPatternsGetAWarning(t *testing.T) {
	for path, want := range map[string]string{
		"/*": "/", "/api/*": "/api/", "/api*": "/api", "/v1.0/a+b": "/v1.0/a+b",
		"/api/.*": "", "/api(/|$)(.*)": "", "/a/*/b": "", "/[0-9]*": "", "/a$": "",
	} {
		b, problems, err := blueprintOf(t, nil, site("web", path, "web"))
		if err != nil {
			t.Fatal(err)
		}
		warned := slices.ContainsFunc(
			problems,
			func(p model.Problem) bool { return p.Reason == model.ReasonLiteralPath },
		)
		if got := b.LoadBalancer.Routes[0].Path; warned != (want == "") || !warned && got != want {
			t.Errorf("%s became %s, with the problems %v", path, got, problems)
		}
	}
}

func TestForwardedHeadersThatThePROXYProtocolDropsAreReported(t *testing.T) {
	_, problems, _ := blueprintOf(t, nil,
		site("web", "/", "web", annotation.IngressProxyProtocol, "true", annotation.IngressForwarded, "true"))
	expectProblems(t, problems, "neither X-Forwarded-For")
}
