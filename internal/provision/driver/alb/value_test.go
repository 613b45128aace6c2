package alb

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/test/provision/routing"
	"hawser.dev/hawser/test/seed"
)

func TestMain(m *testing.M) {
	seed.Fix("checks", "300")
	m.Run()
}

// answer evaluates a listener as AWS documents it: the lowest priority first, a host name without port or case, an
// expression on the whole header, and * for any text.
func answer(v *value, lb *model.LoadBalancer, listener string) func(routing.Request) string {
	rules := slices.SortedFunc(maps.Values(v.Rules), func(a, b rule) int { return a.Priority - b.Priority })
	return func(request routing.Request) string {
		host, _, _ := strings.Cut(strings.ToLower(request.Host), ":")
		for _, r := range rules {
			if r.Listener == listener && (r.Host == "" || r.Host == host) &&
				routing.Regexp(r.HostRegex).MatchString(strings.ToLower(request.Host)) &&
				slices.ContainsFunc(r.Paths, func(pattern string) bool {
					prefix, open := strings.CutSuffix(pattern, "*")
					return request.Path == pattern || open && strings.HasPrefix(request.Path, prefix)
				}) {
				return routing.PoolService(r.Pool)
			}
		}
		if v.Listeners[listener].Redirect {
			return "redirect"
		}
		return routing.PoolService(lb.DefaultPool())
	}
}

func TestRulesRouteAsTheSpecificationSays(t *testing.T) {
	limits := (&Driver{}).Limits(
		config.Class{Variables: map[string]any{"certificate_arns": []any{"arn:aws:acm:r:1:certificate/x"}}},
	)
	rapid.Check(t, func(t *rapid.T) {
		var serving *model.LoadBalancer
		holders := map[int]model.Match{}
		for _, spec := range rapid.SliceOfN(routing.Specs(), 1, 3).Draw(t, "history") {
			settings := model.Settings{RedirectToHTTPS: rapid.Bool().Draw(t, "redirect")}
			lb := routing.Build(spec, settings, limits, serving)
			v, err := valueOf(config.Class{}, lb)
			if err != nil {
				t.Fatal(err)
			}
			plain, secure := answer(v, lb, "http"), answer(v, lb, "https")
			for _, r := range routing.Requests() {
				want := routing.Service(spec, r)
				if got := secure(r); got != want {
					t.Fatalf("HTTPS %v goes to %q, not %q", r, got, want)
				}
				if settings.RedirectToHTTPS && (want == "" || !strings.HasPrefix(r.Path, model.ACMEPath)) {
					want = "redirect"
				}
				if got := plain(r); got != want {
					t.Fatalf("HTTP %v goes to %q, not %q", r, got, want)
				}
			}
			next := map[int]model.Match{}
			for _, route := range lb.Routes {
				if holder, held := holders[route.Priority]; held && holder != route.Match {
					t.Fatalf("%v takes the priority of %v", route.Match, holder)
				}
				next[route.Priority] = route.Match
			}
			serving, holders = lb, next
		}
	})
}

func TestWhatAnALBCannotDoIsRefused(t *testing.T) {
	for want, lb := range map[string]model.LoadBalancer{
		"certificate-arns": {WantsTLS: true},
		"PROXY":            {Settings: model.Settings{ProxyProtocol: true}},
		"SOURCE_IP":        {Settings: model.Settings{Method: "SOURCE_IP"}},
		`character "*"`:    {Routes: []model.Route{{Match: model.Match{Path: "/a*"}}}},
		"at most 128":      {Routes: []model.Route{{Match: model.Match{Path: "/" + strings.Repeat("a", 128)}}}},
	} {
		if _, err := valueOf(config.Class{}, &lb); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAPathThatAnALBCannotExpressIsStillCoveredClosely(t *testing.T) {
	lb := &model.LoadBalancer{Routes: []model.Route{{
		Match:   model.Match{Path: "/a,é", Type: model.PathPrefix},
		Backend: model.Backend{Pool: model.Unavailable.Key},
	}}}
	v, err := valueOf(config.Class{}, lb)
	if err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprint(v.Rules["http_"+lb.Routes[0].Key()].Paths); got != "[/a??C3?A9*]" {
		t.Errorf("the paths are %s", got)
	}
}

func TestQuotasAreCheckedAndCanBeRaised(t *testing.T) {
	var rules, certificates model.LoadBalancer
	for i := range 101 {
		rules.Routes = append(rules.Routes, model.Route{Match: model.Match{Path: fmt.Sprint("/", i)}})
	}
	for i := range 27 {
		certificates.Settings.CertificateARNs = append(certificates.Settings.CertificateARNs, fmt.Sprint("arn:", i))
	}
	for key, lb := range map[string]*model.LoadBalancer{"rules": &rules, "certificates": &certificates} {
		if err := checkQuotas(config.Class{}, lb); err == nil || !strings.Contains(err.Error(), "quotas."+key) {
			t.Errorf("%s: got %v", key, err)
		}
		raised := config.Class{Variables: map[string]any{"quotas": map[string]any{key: 200}}}
		if err := checkQuotas(raised, lb); err != nil {
			t.Errorf("%s, raised: %v", key, err)
		}
	}
}

func TestAHostThatAWSWouldRefuseAsAValueIsAnExpression(t *testing.T) {
	for match, request := range map[model.Match]string{
		{Host: "intranet"}: "intranet:8080", {Host: "*.k8s", AnyDepth: true}: "a.b.k8s",
	} {
		r, err := ruleOf(match)
		if err != nil || r.Host != "" || !routing.Regexp(r.HostRegex).MatchString(request) ||
			routing.Regexp(r.HostRegex).MatchString("x"+strings.TrimPrefix(match.Host, "*.")) {
			t.Errorf("%s: got %+v, %v", match.Host, r, err)
		}
	}
}

func TestAPrefixBecomesOneExpressionWhereTwoComparisonsAreTooMany(t *testing.T) {
	match := model.Match{
		Host:    "a.com",
		Path:    "/a.b",
		Type:    model.PathPrefix,
		Method:  "GET",
		Headers: "a=b",
		Query:   "c=d",
	}
	r, err := ruleOf(match)
	if err != nil || len(r.Paths) > 0 {
		t.Fatalf("got %+v, %v", r, err)
	}
	for path, want := range map[string]bool{"/a.b": true, "/a.b/": true, "/a.b/c": true, "/a.bc": false, "/axb": false} {
		if routing.Regexp(r.PathRegex).MatchString(path) != want {
			t.Errorf("%s is wrong about %s", r.PathRegex, path)
		}
	}
	match.Headers = "a=b&c=d"
	if _, err := ruleOf(match); err == nil {
		t.Error("six comparisons are taken")
	}

	match.Headers = "a=b"
	limits := (&Driver{}).Limits(config.Class{})
	delete(limits.Features, model.Expressions)
	if limits.CheckMatch(match) == nil {
		t.Error("a module that knows no expressions is given one")
	}
}
