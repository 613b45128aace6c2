package ingress

import (
	"strings"
	"testing"

	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/state"
)

// isServed reports whether a request reaches a Service.
func isServed(lb *model.LoadBalancer, request string) bool {
	host, path, _ := strings.Cut(request, "/")
	for _, route := range lb.Routes {
		if route.Covers(model.Match{Host: host, Path: "/" + path, Type: model.PathExact}) {
			return !route.IsError()
		}
	}
	return false
}

func TestWhatAnIngressKeepsClientsOutOfIsNotServedByAWiderPath(t *testing.T) {
	const (
		login = "hawser.dev/group: site, " + nginx + "auth-url: 'https://login.test', "
		regex = nginx + "use-regex: 'true'"
	)
	first := inGroup + albPrefix + "group.order: '-1', " +
		actionAnnotation("stop", `{"type": "fixed-response", "fixedResponseConfig": {"statusCode": "403"}}`)
	byRegex := first + ", " + albPrefix + "use-regex-path-match: 'true'"
	conditions := first + ", " + albPrefix + `conditions.stop: '[
		{"field": "path-pattern", "pathPatternConfig": {"values": ["/internal/*"]}},
		{"field": "host-header", "hostHeaderConfig": {"values": ["a.b.test"]}}]'`
	asPrefix := func(manifest string) string { return strings.ReplaceAll(manifest, "ImplementationSpecific", "Prefix") }
	for closed, manifests := range map[string][]string{
		"a.b.test/index.php":       {withPaths("z", first, " /*.php @stop")},
		"a.b.test/api/v1/internal": {withPaths("z", first, "a.b.test /api/v?/internal @stop")},
		"a.b.test/admin/1":         {withPaths("z", byRegex, " /^/admin.* @stop")},
		"a.b.test/en/admin":        {withPaths("z", byRegex, " //admin @stop")},
		"a.b.test/admin/2":         {withPaths("z", byRegex, " /^/admin/(?!public) @stop")},
		"a.b.test/admin/3":         {withPaths("z", first, "*.test /admin* @stop")},
		"a.b.test/admin/4":         {withPaths("z", first, " /admin* @stop")},
		"a.b.test/internal/x":      {withPaths("z", conditions, "c.test /admin @stop")},
		"a.b.test/admin/5":         {withPaths("z", login+regex, "a.b.test /admins?/(?!public).* web")},
		"a.b.test/admin.php":       {asPrefix(withPaths("z", login+regex, "a.b.test /admin web"))},
		"a.b.test/secret": {
			withPaths("m", first, "other.test / @stop"), withPaths("z", login, "a.b.test /secret web"),
		},
	} {
		for _, config := range []string{withALB, configuration} {
			site := withPaths("a", inGroup, "a.b.test / web")
			lb := serve(t, config, &state.Record{}, append([]string{site}, manifests...)...)
			if isServed(lb, closed) || !isServed(lb, "a.b.test/shop") {
				t.Errorf("with %s, %s must be closed and /shop open; the routes are %s", config, closed, answersOf(lb))
			}
		}
	}
}

func TestAPathThatAnEarlierRuleHidesIsReported(t *testing.T) {
	order := albPrefix + "group.order: '1'"
	expectPreview(t, withALB, "", "gets no request", withPaths("a", order, " / web", " /b web"))
	expectPreview(t, withALB, "", "", withPaths("a", order, " /b web", " / web"))
}

func TestAnIngressIsNotServedUnderAnotherTLSPolicyThanItNames(t *testing.T) {
	const policy = inGroup + withCertificate + ", " + albPrefix + "ssl-policy: ELBSecurityPolicy-"
	lb := serve(t, withALB, &state.Record{},
		withPaths("a", policy+"2016-08", " / web"), withPaths("b", policy+"TLS13-1-3-2021-06", " /b web"))
	if isServed(lb, "a.test/b") || !isServed(lb, "a.test/") {
		t.Errorf("the routes are %s", answersOf(lb))
	}
}

func TestAPathThatIsClosedByItsFixedTextDoesNotLoseToOneWithThatText(t *testing.T) {
	const login = "hawser.dev/group: site, " + nginx + "auth-url: 'https://login.test', " + nginx + "use-regex: 'true'"
	for _, pathType := range []string{"Prefix", "ImplementationSpecific"} {
		for _, config := range []string{withALB, configuration} {
			site := withPaths("a", inGroup, "a.test / web", "a.test /shop web", "b.test / web")
			lb := serve(t, config, &state.Record{}, strings.ReplaceAll(site, "ImplementationSpecific", pathType),
				withPaths("z", login, "a.test /(?!shop)[a-z]+/admin web"))
			if isServed(lb, "a.test/en/admin") || !isServed(lb, "a.test/shop") || !isServed(lb, "b.test/") {
				t.Errorf("beside a path of type %s, the routes are %s", pathType, answersOf(lb))
			}
		}
	}
}
