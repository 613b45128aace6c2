package ingress

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"

	"hawser.dev/hawser/internal/provision/manifest"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/state"
)

const withCertificate = albPrefix + "certificate-arn: " + arn

// preview returns the variables and the warnings of `hawser render`, for manifests with one load balancer.
func preview(t *testing.T, config string, manifests ...string) (values, warnings string) {
	t.Helper()
	files, r := &manifest.Files{Namespace: "app"}, renderer(t, config)
	if err := files.Read(strings.NewReader(strings.Join(append(manifests, common), "\n---\n")), "test"); err != nil {
		t.Fatal(err)
	}
	classes := Classes(manifest.All[networkingv1.IngressClass](files))
	groups := classes.assign(manifest.All[networkingv1.Ingress](files))
	if len(groups) != 1 {
		t.Fatalf("there are %d load balancers", len(groups))
	}
	for _, group := range groups {
		b, problems, err := Blueprint(r, group, classes, files, &state.Record{})
		for _, p := range problems {
			warnings += p.Owner + ": " + p.Message + "\n"
		}
		if err != nil {
			return "", warnings + err.Error()
		}
		rendering, err := r.Render(model.Identity{}, b, files.Nodes)
		if err != nil {
			t.Fatal(err)
		}
		text, err := json.Marshal(rendering.Values)
		if err != nil {
			t.Fatal(err)
		}
		values = string(text)
	}
	return values, warnings
}

// expectPreview wants a text among the variables, and a warning only if one is given.
func expectPreview(t *testing.T, config, value, warning string, manifests ...string) {
	t.Helper()
	values, warnings := preview(t, config, manifests...)
	if !strings.Contains(values, value) || !strings.Contains(warnings, warning) || (warning == "") != (warnings == "") {
		t.Errorf("%s\nwant %s and the warning %q; got\n%s\n%s", manifests[0], value, warning, values, warnings)
	}
}

func TestAPoolReachesItsMembersAsTheIngressAndTheServiceAsk(t *testing.T) {
	const (
		attributes = albPrefix + "target-group-attributes: "
		grpc       = albPrefix + "backend-protocol-version: GRPC"
	)
	plain, clusterIP := staff("", "", ""), staff("", "ClusterIP", "")
	byClientIP := strings.Replace(plain, "spec: {", "spec: {sessionAffinity: ClientIP, ", 1)
	for _, c := range []struct{ config, annotations, service, value, warning string }{
		{withALB, albPrefix + "backend-protocol: HTTPS", plain, `"http_staff_80_tls":{"protocol":"HTTPS"}`, ""},
		{withALB, "", staff("", "", "appProtocol: https"), `"http_staff_80_tls":{"protocol":"HTTPS"}`, ""},
		{withALB, albPrefix + "backend-protocol: HTTP", staff(albPrefix+"backend-protocol: HTTPS", "", ""), "_tls", ""},
		{withALB, albPrefix + "backend-protocol: HTTPS", staff(albPrefix+"backend-protocol: HTTP", "", ""), "_tls", ""},
		{withALB, grpc + ", " + withCertificate, plain, `"http_staff_80_grpc":{"protocol_version":"GRPC"}`, ""},
		{withALB, grpc, plain, `"pools":{}`, "only behind an HTTPS listener"},
		{withALB, albPrefix + "target-type: ip", clusterIP, `"pool":"http_staff_80"`, ""},
		{withALB, albPrefix + "target-type: instance", plain, `"http_staff_80_instance":{"target_type":"instance"}`, ""},
		{withALB, albPrefix + "target-type: instance", clusterIP, `"pools":{}`, "no node port"},
		{withALB, albPrefix + "target-type: pod", plain, `"pool":"http_staff_80"`, "target-type"},
		{withALB, nginx + "affinity: cookie", plain, `"http_staff_80":{"cookie_seconds":86400}`, ""},
		{
			withALB, attributes + "'stickiness.enabled=true,stickiness.lb_cookie.duration_seconds=60'", plain,
			`"http_staff_80":{"cookie_seconds":60}`, "",
		},
		{withALB, attributes + "slow_start.duration_seconds=30", plain, `"http_staff_80"`, "slow_start"},
		{withALB, attributes + "'stickiness.enabled=true,stickiness.type=app_cookie'", plain, `"pool":"http_staff_80"`, "lb_cookie"},
		{withALB, "", staff(albPrefix+"target-type: pod", "", ""), `"pool":"http_staff_80"`, "target-type"},
		{withALB, "", byClientIP, `"pool":"http_staff_80"`, "an ALB cannot"},

		{configuration, nginx + "backend-protocol: HTTPS", plain, `"http_staff_80_tls":{"alpn":["http/1.1"]}`, ""},
		{configuration, nginx + "backend-protocol: GRPCS", plain, `"http_staff_80_tls_grpc":{"alpn":["h2"]}`, ""},
		{configuration, nginx + "backend-protocol: GRPC", plain, `"pools":{}`, "only over TLS"},
		{configuration, nginx + "backend-protocol: FCGI", plain, `"pools":{}`, "FCGI"},
		{configuration, nginx + "backend-protocol: HTTPS, " + nginx + "proxy-ssl-verify: 'on'", plain, "", "proxy-ssl-verify"},
		{configuration, nginx + "affinity: cookie", plain, `"http_staff_80":{"persistence":"HTTP_COOKIE"}`, ""},
		{configuration, "", byClientIP, `"http_staff_80":{"persistence":"SOURCE_IP"}`, ""},
		{configuration, albPrefix + "target-type: ip", plain, `"http_staff_80":`, "no effect"},
	} {
		expectPreview(t, c.config, c.value, c.warning, withPaths("shop", c.annotations, " / staff"), c.service)
	}
}

func TestAModuleThatWouldOverlookTLSToTheBackendGetsNoRequestForIt(t *testing.T) {
	web := withPaths("shop", useTemplate+", "+nginx+"backend-protocol: HTTPS", " / web")
	expectPreview(t, withALB, `"pools":{}`, "export it again", web, copyOfAWSModule(t, "target_groups"))
	expectPreview(t, configuration, `"routes":[]`, "TLS to a backend", web,
		configMap("hawser", "main.tf", `variable "routes" {}`+lbIP))
}

func TestPlainTextToABackendEndsAsSoonAsTLSIsAskedFor(t *testing.T) {
	for _, asking := range [][]string{
		{withPaths("shop", nginx+"backend-protocol: HTTPS", " / staff"), staff("", "", "")},
		{withPaths("shop", "", " / staff"), staff("", "", "appProtocol: https")},
	} {
		record := &state.Record{}
		serving := serve(t, configuration, record, withPaths("shop", "", " / staff"), staff("", "", ""))
		wanted := serve(t, configuration, record, asking...).WithErrorPool()
		unbuilt := model.Obstacles{Pools: map[string]model.Readiness{"http_staff_80_tls": model.Unusable}}
		if got := model.Gate(serving, wanted, unbuilt).Routes[0]; !got.IsError() {
			t.Errorf("%s: meanwhile the route is %+v", asking, got)
		}
		if again := serve(t, configuration, record, asking...); len(again.Forbidden) > 0 {
			t.Errorf("%s: once it has TLS, %v is forbidden", asking, again.Forbidden)
		}
	}
}

func TestAPoolKeepsItsAffinityWhenAnotherIngressUsesItToo(t *testing.T) {
	const group = "hawser.dev/group: g, "
	expectPreview(t, withALB, `"http_web_80":{"cookie_seconds":86400}`, "",
		withPaths("a", group+nginx+"affinity: cookie", " /a web"), withPaths("b", group, " /b web"))
}

func TestAnUpgradeAsksBeforeItMovesRequestsToAnotherKindOfTarget(t *testing.T) {
	const byDefault = "defaultBackend: {service: {name: web, port: {number: 80}}}, rules:"
	annotations := albPrefix + "target-type: KIND"
	for _, web := range []string{
		withPaths("shop", annotations, " / web"), strings.Replace(withPaths("shop", annotations), "rules:", byDefault, 1),
	} {
		withType := func(kind string) string { return strings.Replace(web, "KIND", kind, 1) }
		record := &state.Record{}
		serve(t, withALB, record, withType("ip")).Reading = 1
		serve(t, withALB, record, withType("instance"))
		if got := fmt.Sprint(record.Blueprint.Hold); !strings.Contains(got, "http_web_80_instance") {
			t.Errorf("the hold is %s", got)
		}
	}
}

func TestOnOctaviaThePodsOfAServiceWithoutANodePortAreTheMembers(t *testing.T) {
	manifests := []string{withPaths("shop", "", " / staff"), staff("", "ClusterIP", "")}
	expectPreview(t, configuration, `"http_staff_80":`, "", manifests...)
	const ovn = `{cluster-name: c, terraform: {subnet-id: s, provider: ovn}}`
	manifests[0] = withPaths("shop", "terraform.ingress.kubernetes.io/tcp-configmap: t", " / staff")
	expectPreview(t, ovn, `"pools":{}`, "no node port", append(manifests, configMap("app", `"22"`, "staff:80"))...)
}
