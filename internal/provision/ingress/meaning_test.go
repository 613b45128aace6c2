package ingress

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/state"
)

// answerTo returns the pool or the status that a request gets on one listener.
func answerTo(lb *model.LoadBalancer, listener, request string) string {
	host, path, _ := strings.Cut(request, "/")
	for _, r := range lb.Routes {
		if r.Covers(model.Match{Listener: listener, Host: host, Path: "/" + path, Type: model.PathExact}) {
			return cmp.Or(r.Backend.Pool, fmt.Sprint(r.Reply.Status))
		}
	}
	return cmp.Or(lb.DefaultPool(), "nothing")
}

func TestARequestGoesWhereTheOtherControllerSentIt(t *testing.T) {
	const web, staffPool, regex = "http_web_80", "http_staff_80", nginx + "use-regex: 'true'"
	const site = "hawser.dev/group: site, "
	deny := actionAnnotation("stop", `{"type": "fixed-response", "fixedResponseConfig": {"statusCode": "403"}}`)
	for _, c := range []struct {
		manifests []string
		want      map[string]string
	}{
		{
			[]string{withPaths("a", deny, "a.test / web", "a.test /hook web", "a.test /* @stop")},
			map[string]string{"a.test/": web, "a.test/hook": web, "a.test/hook-admin": "403", "a.test/x": "403"},
		},
		{
			[]string{withPaths("a", albPrefix+"scheme: internal", "a.test /api staff", "a.test /* web")},
			map[string]string{"a.test/api": staffPool, "a.test/api/x": web},
		},
		{
			[]string{withPaths("a", regex, "a.test /api/(.*) web", "a.test /api/v1 staff")},
			map[string]string{"a.test/api/v1": web},
		},
		{
			[]string{withPaths("a", regex, "a.test / staff", "a.test /(.*) web")},
			map[string]string{"a.test/x": web},
		},
		{
			[]string{
				withPaths("a", site+regex+askForLogin, "a.test /admin web"),
				withPaths("b", site, "a.test / web", "a.test /admin/x staff"),
			},
			map[string]string{"a.test/Admin": "unavailable", "a.test/admin/x": staffPool, "a.test/x": web},
		},
	} {
		lb := serve(t, withALB, &state.Record{}, append(c.manifests, staff("", "", ""))...)
		for request, want := range c.want {
			if got := answerTo(lb, model.HTTPKey, request); got != want {
				t.Errorf("%s gets %s, and not %s, from the routes %s", request, got, want, answersOf(lb))
			}
		}
	}
}

func TestARewriteThatChangesNothingNeedsNoALB(t *testing.T) {
	for path, served := range map[string]bool{
		"/(.*)": true, "/?(.*)": true, "/(api/.*)": true, "/api/(.*)": false, "/api/?(.*)": false, "/(api|b.*)": false,
	} {
		lb := serve(
			t,
			configuration,
			&state.Record{},
			withPaths("a", nginx+"rewrite-target: /$1", "a.test "+path+" web"),
		)
		if isServed(lb, "a.test/api/x") != served {
			t.Errorf("for %s, the routes are %s", path, answersOf(lb))
		}
	}
}

func TestWithClientCertificatesPlainHTTPReachesOnlyAChallengesOwnPath(t *testing.T) {
	const token = model.ACMEPath + "token"
	web := withPaths("web", clientCA, "a.test / web", "a.test "+token+" staff")
	for _, more := range []string{"", "defaultBackend: {service: {name: web, port: {number: 80}}}, "} {
		web := strings.Replace(web, "rules:", more+"tls: [{secretName: tls}], rules:", 1)
		lb := serve(t, configuration, &state.Record{}, web, staff("", "", ""), tlsSecrets(t, ""))
		got := fmt.Sprint([]string{
			answerTo(lb, model.HTTPKey, "a.test"+model.ACMEPath+"../../admin"),
			answerTo(lb, model.HTTPKey, "a.test"+token),
			answerTo(lb, model.HTTPSKey, "a.test/admin"),
		})
		if got != "[nothing http_staff_80 http_web_80]" {
			t.Errorf("the answers are %s, from the routes %s", got, answersOf(lb))
		}
	}
}

func TestEachHostThatIsRedirectedGetsACertificate(t *testing.T) {
	web := strings.Replace(withPaths("web", redirect, "a.test / web", "b.test / web"),
		"rules:", "tls: [{hosts: [a.test]}], rules:", 1)
	lb := serve(t, withALB, &state.Record{}, web)
	if got := fmt.Sprint(lb.Settings.CertificateARNs); got != "[acm:a.test acm:b.test]" {
		t.Errorf("the certificates are %s", got)
	}
}

func TestNoPathIsCheckedAtAPortThatItWasNotMeantFor(t *testing.T) {
	for port, want := range map[string]string{"traffic-port": "/ready", "'9901'": ""} {
		check := albPrefix + "healthcheck-path: /ready, " + albPrefix + "healthcheck-port: " + port
		for _, annotations := range []string{check, inGroup + check} {
			lb := serve(t, withALB, &state.Record{}, withPaths("web", annotations, "a.test /* web"))
			if got := lb.CheckOf(lb.Pools[0]).Path; got != want {
				t.Errorf("with %s, the path is %q", annotations, got)
			}
		}
	}
}

func TestWhatWouldBeLostWithoutATraceIsRefused(t *testing.T) {
	for annotations, served := range map[string]bool{
		albPrefix + `transforms.web: '[{"type": "url-rewrite"}]'`:                                                false,
		"lbipam.cilium.io/ips: 192.168.69.121":                                                                   false,
		"metallb.io/loadBalancerIPs: '10.0.0.1, fd00::1'":                                                        false,
		"metallb.io/loadBalancerIPs: 203.0.113.1":                                                                true,
		"kube-vip.io/loadbalancerIPs: 10.0.0.1, " + "hawser.dev/ignore-annotations: kube-vip.io/loadbalancerIPs": true,
	} {
		files, _, _ := readAll(t, withPaths("web", annotations, "a.test / web"))
		previews, err := Previews(renderer(t, withALB), files, "app/web")
		if err != nil {
			t.Fatal(err)
		}
		if refused := strings.Contains(
			fmt.Sprint(previews[0].Warnings, previews[0].Err),
			"is refused",
		); refused == served {
			t.Errorf("with %s, the warnings are %q", annotations, previews[0].Warnings)
		}
	}
}

func TestIngressesThatSharedAHostInIngressNginx(t *testing.T) {
	const (
		group   = "hawser.dev/group: site, "
		office  = nginx + "whitelist-source-range: 10.0.0.0/8"
		waiver  = "hawser.dev/ignore-annotations: " + nginx + "whitelist-source-range"
		bigBody = nginx + "proxy-body-size: 8m"
	)
	site := withPaths("site", "", "a.test / web")
	original := func(text string) string { return strings.Replace(text, "Name: public", "Name: nginx", 1) }
	secure := func(text string) string {
		return strings.Replace(text, "rules:", "tls: [{secretName: tls}], rules:", 1)
	}
	for name, c := range map[string]struct {
		manifests []string
		built     bool
		warning   string
	}{
		"a narrower path with a limit": {[]string{site, withPaths("admin", office, "a.test /admin web")}, false, "app/admin"},
		"one that is not copied yet": {
			[]string{site, original(withPaths("admin", askForLogin[2:], "a.test /admin web"))}, false, "app/admin",
		},
		"the same limit on both": {
			[]string{withPaths("site", office, "a.test / web"), original(withPaths("admin", office, "a.test /admin web"))},
			true, "",
		},
		"a limit that is waived": {
			[]string{withPaths("site", waiver, "a.test / web"), original(withPaths("admin", office, "a.test /admin web"))},
			true, "",
		},
		"one group": {
			[]string{withPaths("site", group, "a.test / web"), withPaths("admin", group+office, "a.test /admin web")}, true, "",
		},
		"another host":        {[]string{site, withPaths("admin", office, "b.test /admin web")}, true, ""},
		"other paths":         {[]string{site, withPaths("api", bigBody, "a.test /api web")}, true, "app/api has other paths"},
		"a redirect that was": {[]string{secure(site), original(secure(withPaths("old", "", "a.test / web")))}, true, "app/old redirects"},
	} {
		files, _, _ := readAll(t, append(c.manifests, tlsSecrets(t, ""))...)
		previews, err := Previews(renderer(t, configuration), files, "app/site")
		if err != nil {
			t.Fatal(err)
		}
		warnings := strings.Join(previews[0].Warnings, "\n")
		if (previews[0].Err == nil) != c.built || !strings.Contains(warnings, c.warning) ||
			c.warning == "" && warnings != "" {
			t.Errorf("%s: the error is %v, and the warnings are %q", name, previews[0].Err, warnings)
		}
	}
}
