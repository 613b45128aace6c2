package ingress

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/state"
)

const (
	arn      = "arn:aws:acm:eu-west-1:123456789012:certificate/shop"
	withALB  = `{cluster-name: c, classes: {public: {module: aws}}}`
	withTLS  = "tls: [{secretName: absent}],"
	redirect = "hawser.dev/redirect-to-https: 'true'"
)

// shop sends a path of a host to the Service staff, and all else of that host to web.
func shop(annotations, spec, host, path string) string {
	const backend = "{path: %q, pathType: ImplementationSpecific, backend: {service: {name: %s, port: {number: 80}}}}"
	return fmt.Sprintf(`{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: shop, annotations: {%s}},
  spec: {ingressClassName: public, %s rules: [{host: %q, http: {paths: [`+backend+`, `+backend+`]}}]}}`,
		annotations, spec, host, path, "staff", "/", "web")
}

func staff(annotations, kind, port string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: staff, annotations: {%s}},
  spec: {type: %s, ports: [{port: 80, %s}]}}`, annotations, cmp.Or(kind, "NodePort"), port)
}

// serve makes the manifests what the record serves.
func serve(t *testing.T, config string, record *state.Record, manifests ...string) *model.LoadBalancer {
	t.Helper()
	if _, err := renderAll(renderer(t, config), record, manifests...); err != nil {
		t.Fatal(err)
	}
	return record.Serving
}

func TestAServiceIsNotReachedMoreOpenlyThanItAsks(t *testing.T) {
	const ranges = "hawser.dev/allowed-source-ranges: 10.1.0.0/16"
	for service, refused := range map[string]bool{
		staff(albPrefix+"auth-type: oidc", "", ""):                                                 true,
		staff("konghq.com/plugins: key-auth", "", ""):                                              true,
		staff("haproxy.org/allow-list: 10.1.2.0/24", "", ""):                                       true,
		staff("haproxy.org/allow-list: office", "", ""):                                            true,
		staff("haproxy.org/server-ssl: 'true'", "", ""):                                            true,
		staff(albPrefix+"backend-protocol: HTPS", "", ""):                                          true,
		staff("traefik.ingress.kubernetes.io/service.serversscheme: https", "", ""):                true,
		staff(nginx+"proxy-ssl-verify: 'on'", "", "appProtocol: https"):                            true,
		staff("haproxy.org/allow-list: 10.0.0.0/8", "", ""):                                        false,
		staff(albPrefix+"backend-protocol: HTTP", "", ""):                                          false,
		staff("konghq.com/plugins: a, hawser.dev/ignore-annotations: konghq.com/plugins", "", ""):  false,
		staff("service.beta.kubernetes.io/aws-load-balancer-scheme: internal", "LoadBalancer", ""): false,
	} {
		record, web := &state.Record{}, shop(ranges, "", "", "/staff")
		serve(t, configuration, record, web, staff("", "", ""))
		serve(t, configuration, record, web, service)
		want := map[bool]string{true: "unavailable", false: "http_staff_80"}[refused]
		if got := routesOf(record.Blueprint); got != "/staff "+want+", / http_web_80" || record.Blueprint.Hold != nil {
			t.Errorf("%s: the routes are %s, and the hold is %v", service, got, record.Blueprint.Hold)
		}
	}
}

func TestAnotherControllersDefaultsHold(t *testing.T) {
	const public = albPrefix + "scheme: internet-facing, "
	for _, c := range []struct{ annotations, spec, want string }{
		{albPrefix + "target-type: ip", "", "true false false"},
		{albPrefix + "target-type: ip, hawser.dev/ignore-annotations: " + albPrefix + "target-type", "", "false false false"},
		{public + albPrefix + "certificate-arn: " + arn, "", "false true false"},
		{octaviaPrefix + "timeout-client-data: '1000'", withTLS, "true true false"},
		{octaviaPrefix + "keep-floatingip: 'true', hawser.dev/floating-ip: 192.0.2.7", "", "false false false"},
		{nginx + "proxy-body-size: 8m", withTLS, "false false true"},
		{nginx + "proxy-body-size: 8m", "", "false false false"},
		{nginx + "ssl-redirect: 'false'", withTLS, "false false false"},
	} {
		s := serve(t, configuration, &state.Record{}, shop(c.annotations, c.spec, "a.test", "/staff")).Settings
		if got := fmt.Sprint(s.Internal, s.SkipHTTP, s.RedirectToHTTPS); got != c.want {
			t.Errorf("%s: internal, no HTTP and the redirect are %s, want %s", c.annotations, got, c.want)
		}
	}
}

func TestNoHostThatIsToBeRedirectedIsServedInPlainText(t *testing.T) {
	const byDefault = "defaultBackend: {service: {name: web, port: {number: 80}}},"
	for _, c := range []struct{ spec, host, want string }{
		{withTLS, "a.test", "[a.test:]"},
		{withTLS, "*.a.test", "[*.a.test:unavailable]"},
		{"", "", "[:unavailable]"},
		{withTLS + byDefault, "a.test", "[a.test: :unavailable]"},
	} {
		var got []string
		for _, r := range serve(t, configuration, &state.Record{}, shop(redirect, c.spec, c.host, "/staff")).Routes {
			if r.Redirect {
				got = append(got, r.Host+":"+r.Backend.Pool)
			}
		}
		if fmt.Sprint(got) != c.want {
			t.Errorf("%+v: plain HTTP gets %v", c, got)
		}
	}
	for want, manifests := range map[string][]string{
		"limits access": {shop("hawser.dev/redirect-to-https: ture", "", "a.test", "/staff")},
		"redirect_to_https": {
			shop(redirect+", "+useTemplate, "", "a.test", "/staff"), configMap("hawser", "main.tf", lbIP),
		},
	} {
		_, err := renderAll(renderer(t, configuration), &state.Record{}, manifests...)
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAnUpgradeHoldsWhatItWouldTakeAway(t *testing.T) {
	plain, open := shop("", "", "a.test", "/staff"), staff("", "", "")
	for why, manifests := range map[string][]string{
		"":                 {plain, open},
		"could be lost":    {shop(albPrefix+"target-type: ip", "", "a.test", "/staff"), open},
		"stop serving":     {plain, staff("konghq.com/plugins: key-auth", "", "")},
		"add the redirect": {shop(redirect, withTLS, "a.test", "/staff"), open},
		"drop the rule":    {shop(nginx+"proxy-ssl-verify: 'on'", "", "a.test", "/staff"), open},
	} {
		record := &state.Record{}
		serve(t, configuration, record, plain, open).Reading = 0
		serve(t, configuration, record, manifests...)
		hold := cmp.Or(record.Blueprint.Hold, &state.Hold{})
		if (why == "") != (hold.Why == "") || !strings.Contains(hold.Why, why) {
			t.Errorf("the hold is %q, want %q", hold.Why, why)
		}
	}
}

func TestUnderAPolicyATenantNamesOnlyWhatItMay(t *testing.T) {
	const (
		config = `{cluster-name: c, terraform: {subnet-id: s}, classes: {public: {variables: {certificate_arns: [%q]}}},
  policy: {rules: [{namespaces: [app], pools: ["*"], %s}, {namespaces: [other], pools: ["*"], %s}]}}`
		all = `certificates: ["*"], addresses: [192.0.2.0/24], subnets: ["nodes-*"]`
	)
	for annotation, key := range map[string]string{
		"hawser.dev/certificate-arns: " + arn + "2": "certificates",
		albPrefix + "certificate-arn: " + arn + "2": "certificates",
		"hawser.dev/floating-ip: 192.0.2.7":         "addresses",
		"hawser.dev/member-subnet-id: nodes-2":      "subnets",
		"hawser.dev/certificate-arns: " + arn:       "",
		"hawser.dev/member-subnet-id: s":            "",
		"hawser.dev/barbican-certificates: https://keys.test/v1/secrets/33333333-3333-3333-3333-333333333333": "certificates",
	} {
		web := shop(annotation, "", "a.test", "/staff")
		_, err := renderAll(renderer(t, fmt.Sprintf(config, arn, "adopt: false", all)), &state.Record{}, web)
		if (key == "") != (err == nil) || err != nil && !strings.Contains(err.Error(), "policy.rules[]."+key) {
			t.Errorf("%s: got %v", annotation, err)
		}
		serve(t, fmt.Sprintf(config, arn, all, "adopt: false"), &state.Record{}, web)
	}
}

func TestPathsAreRewrittenAsIngressNginxDoes(t *testing.T) {
	for _, c := range []struct{ path, target, match, request, want string }{
		{"/api(/|$)(.*)", "/$2", "Prefix /api", "/api/x", "/x"},
		{"/api(/|$)(.*)", "/$2", "Prefix /api", "/api", "/"},
		{"/api/(.*)", "/v1/$1", "ImplementationSpecific /api/", "/api/x/y", "/v1/x/y"},
		{"/api/?(.*)", "/$1", "ImplementationSpecific /api", "/api/x", "/x"},
		{`/a\.json$`, "/b", "Exact /a.json", "/a.json", "/b"},
		{"/old", "/", "ImplementationSpecific /old", "/old/x", "/"},
		// An ALB applies the rewrite to the path together with the query, which has to stay.
		{"/old", "/", "ImplementationSpecific /old", "/old/x?q=/a", "/?q=/a"},
		{"/api(/|$)(.*)", "/$2", "Prefix /api", "/api?q=/a", "/?q=/a"},
		{"/api(/|$)(.*)", "/$2/end", "Prefix /api", "/api/x?q", "/x/end?q"},
		{"/api(/|$)(.*)", "/v1$1$2", "Prefix /api", "/api?q", "/v1?q"},
		{"/api(/.*|$)", "/v1$1", "Prefix /api", "/api/x?q", "/v1/x?q"},
		{`/a\.json$`, "/b", "Exact /a.json", "/a.json?q", "/b?q"},
		{"/(a|ab)(/|$)([^/]*)", "/$3/$1", "RegularExpressionPrefix /(a|ab)(/|$)([^/]*)", "/ab/x?q", "/x/ab?q"},
	} {
		web := shop(nginx+"rewrite-target: "+c.target, "", "a.test", c.path)
		r := serve(t, withALB, &state.Record{}, web, staff("", "", "")).Routes[0]
		got := regexp.MustCompile(r.Rewrite.Regex).ReplaceAllString(c.request, r.Rewrite.Replace)
		if match := fmt.Sprint(r.Type, " ", r.Path); match != c.match || got != c.want || r.IsError() {
			t.Errorf("%+v: %s gives %s", c, match, got)
		}
	}
	for _, c := range []struct{ config, path, annotation, want string }{
		{configuration, "/api(/|$)(.*)", "rewrite-target: /", "/api unavailable, / http_web_80"},
		{configuration, "/api/.*", "use-regex: 'true'", "/api/ http_staff_80, / http_web_80"},
		{withALB, "/v[0-9]+/a", "use-regex: 'true'", "/v[0-9]+/a http_staff_80, / http_web_80"},
		{configuration, "/v[0-9]+/a", "use-regex: 'true'", "/v[0-9]+/a http_staff_80, / http_web_80"},
		{configuration, "/v[0-9]+/a", "rewrite-target: /", "/v[0-9]+/a unavailable, / http_web_80"},
		// The path / lacks these groups too, so neither is served.
		{withALB, "/api(/|$)", "rewrite-target: /$1/end", ""},
		{withALB, "/api/(.*)", "rewrite-target: /$2", ""},
		{withALB, "/(?!a).*", "use-regex: 'true'", "/ http_web_80"},
	} {
		record := &state.Record{}
		serve(t, c.config, record, shop(nginx+c.annotation, "", "a.test", c.path), staff("", "", ""))
		if got := routesOf(record.Blueprint); got != c.want {
			t.Errorf("%+v: the routes are %s", c, got)
		}
	}
}

func TestAnALBThatServesPlainHTTPStopsWhenAskedToRedirectWithoutACertificate(t *testing.T) {
	record, asking := &state.Record{}, shop(redirect, withTLS, "a.test", "/staff")
	if _, err := renderAll(renderer(t, withALB), &state.Record{}, shop(redirect, "", "", "/staff")); err == nil {
		t.Error("a new one is built, although it has no Secret to wait for")
	}
	serve(t, withALB, record, shop("", "", "a.test", "/staff"))
	rendering, err := renderAll(renderer(t, withALB), record, asking)
	if err != nil {
		t.Fatal(err)
	}
	if text, err := json.Marshal(rendering.Values["alb"]); !strings.Contains(string(text), `"redirect":true`) {
		t.Errorf("got %s, %v", text, err)
	}
}

func TestAPolicyLimitsWhichWebACLATenantNames(t *testing.T) {
	const (
		config = `{cluster-name: c, classes: {public: {module: aws}},
  policy: {rules: [{namespaces: [app], pools: ["*"], %s}]}}`
		acl = "arn:aws:wafv2:eu-west-1:123456789012:regional/webacl/"
	)
	web := withPaths("a", albPrefix+"wafv2-acl-arn: "+acl+"shop/1", " / web")
	for allows, built := range map[string]bool{
		"": false, `webACLs: ["` + acl + `bank/*"]`: false, `webACLs: ["` + acl + `shop/*"]`: true,
	} {
		_, err := renderAll(renderer(t, fmt.Sprintf(config, allows)), &state.Record{}, web)
		if built != (err == nil) || err != nil && !strings.Contains(err.Error(), "policy.rules[].webACLs") {
			t.Errorf("with the rule %q: %v", allows, err)
		}
	}
}
