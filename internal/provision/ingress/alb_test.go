package ingress

import (
	"fmt"
	"strings"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/state"
)

const (
	webACL  = "arn:aws:wafv2:eu-west-1:123456789012:regional/webacl/shop/1"
	inGroup = albPrefix + "group.name: site, "
)

func TestSettingsOfTheAWSLoadBalancerControllerAreHonoured(t *testing.T) {
	const (
		attributes = albPrefix + "load-balancer-attributes: "
		policy     = albPrefix + "ssl-policy: ELBSecurityPolicy-TLS13-1-3-2021-06"
		ownPolicy  = `{cluster-name: c, classes: {public: {module: aws, variables: {ssl_policy: theirs}}}}`
	)
	for _, c := range []struct{ config, annotations, value, warning string }{
		{withALB, attributes + "idle_timeout.timeout_seconds=600", `"idle_timeout":600`, ""},
		{withALB, attributes + "'a.b=c, idle_timeout.timeout_seconds=9'", `"idle_timeout":9`, "a.b in " + albPrefix},
		{withALB, attributes + "idle_timeout.timeout_seconds=long", `"idle_timeout":60`, "long"},
		{withALB, albPrefix + "wafv2-acl-arn: " + webACL, `"web_acl_arn":"` + webACL, ""},
		{withALB, albPrefix + "wafv2-acl-arn: none", `"pool":"http_web_80"`, ""},
		{withALB, albPrefix + "wafv2-acl-arn: shop", "", "limits access"},
		{configuration, albPrefix + "wafv2-acl-arn: " + webACL, "", "nothing is built"},
		{withALB, policy, `"tls_policy":"ELBSecurityPolicy-TLS13-1-3-2021-06"`, ""},
		{ownPolicy, policy, `"ssl_policy":"theirs"`, "no effect"},
		{configuration, albPrefix + "ssl-policy: ELBSecurityPolicy-2016-08", `"http_web_80"`, "no effect"},
	} {
		expectPreview(t, c.config, c.value, c.warning, withPaths("shop", c.annotations, " / web"))
	}
}

func TestAnIngressIsNotServedWithoutTheWebACLThatItNames(t *testing.T) {
	const acl = albPrefix + "wafv2-acl-arn: " + webACL
	for _, c := range []struct {
		config    string
		manifests []string
	}{
		{withALB, []string{withPaths("a", inGroup+acl, " / web"), withPaths("b", inGroup+acl+"2", " /b web")}},
		{configuration, []string{withPaths("a", inGroup, " / web"), withPaths("b", inGroup+acl, " /b web")}},
		{withALB, []string{
			withPaths("a", inGroup+useTemplate, " / web"), withPaths("b", inGroup+acl, " /b web"),
			copyOfAWSModule(t, "web_acl_arn"),
		}},
	} {
		record := &state.Record{}
		serve(t, c.config, record, c.manifests...)
		if got := routesOf(record.Blueprint); got != "/b unavailable, / http_web_80" {
			t.Errorf("%s: the routes are %s", c.manifests, got)
		}
	}
	// If the plan that adds it is held, nothing is served meanwhile.
	record := &state.Record{}
	serving := serve(t, withALB, record, withPaths("a", "", " / web"))
	if got := model.Shut(serving, serve(t, withALB, record, withPaths("a", acl, " / web"))); !got.Routes[0].IsError() {
		t.Errorf("the route is %+v", got.Routes[0])
	}
}

func TestTheIngressesOfAGroupNameKeepTheirOwnCertificatesAndChecks(t *testing.T) {
	members := []string{
		withPaths("a", inGroup+withCertificate+"1, "+albPrefix+"healthcheck-path: /a", "a.test / web"),
		withPaths("b", inGroup+withCertificate+"2, "+albPrefix+"healthcheck-path: /b", "b.test / staff"),
		staff("", "", ""),
	}
	expectPreview(t, withALB, fmt.Sprintf(`"certificate_arns":["%s1","%[1]s2"]`, arn), "", members...)
	expectPreview(
		t,
		withALB,
		`"http_staff_80":{"path":"/b","matcher":"200-399"},"http_web_80":{"path":"/a","matcher":"200-399"}`,
		"",
		members...)
}

func TestAGroupNameMovesNoIngressThatHasALoadBalancerOfItsOwn(t *testing.T) {
	named := func(annotations ...string) *networkingv1.Ingress { return site("shop", "/", "web", annotations...) }
	own, group := IDOf(named()), IDOf(named("hawser.dev/group", "site"))
	built := named(albPrefix+"group.name", "site")
	built.Finalizers = []string{"ingress.hawser.dev/" + own}
	for ingress, want := range map[*networkingv1.Ingress]string{
		named(albPrefix+"group.name", "site"):                                                          group,
		named(albPrefix+"group.name", "other", "hawser.dev/group", "site"):                             group,
		named(albPrefix+"group.name", "site", "hawser.dev/ignore-annotations", albPrefix+"group.name"): own,
		built: own,
	} {
		if IDOf(ingress) != want {
			t.Errorf("%v has another load balancer", ingress.ObjectMeta)
		}
	}
	_, problems, _ := blueprintOf(t, nil, built)
	expectProblems(t, problems, "keeps the load balancer that it has")
}

func actionAnnotation(name, text string) string {
	return albPrefix + "actions." + name + ": '" + text + "'"
}

func redirectTo(fields string) string {
	return actionAnnotation("go", `{"type": "redirect", "redirectConfig": {"statusCode": "HTTP_301", `+fields+`}}`)
}

// answersOf lists the routes in order, each as its listener, host and path and what it does.
func answersOf(lb *model.LoadBalancer) string {
	var lines []string
	for _, r := range lb.Routes {
		to := r.Backend.Pool
		if pool, _ := lb.Pool(to); len(pool.Shares) > 0 {
			to = fmt.Sprint(
				pool.Shares[0].Service,
				pool.Shares[0].Weight,
				"+",
				pool.Shares[1].Service,
				pool.Shares[1].Weight,
			)
		} else if r.Reply.Status != 0 {
			to = fmt.Sprint(r.Reply.Status)
		}
		lines = append(lines, strings.TrimSpace(r.Listener+" "+r.Host+r.Path+" "+to))
	}
	return strings.Join(lines, ", ")
}

func TestActionsAndOrdersRouteAsInTheAWSLoadBalancerController(t *testing.T) {
	const bothPorts = withCertificate + ", " + albPrefix + `listen-ports: '[{"HTTP": 80}, {"HTTPS": 443}]', `
	toHTTPS := bothPorts + redirectTo(`"protocol": "HTTPS", "port": "443"`)
	deny := actionAnnotation("deny", `{"Type": "fixed-response", "FixedResponseConfig": {"StatusCode": "403"}}`)
	order := func(n string) string { return inGroup + albPrefix + "group.order: '" + n + "'" }
	forward := func(groups string) string {
		return actionAnnotation("split", `{"type": "forward", "forwardConfig": {"targetGroups": [`+groups+`]}}`)
	}
	const web = `{"serviceName": "web", "servicePort": "80", "weight": 90}`
	for want, manifests := range map[string][]string{
		"http / 301, / http_web_80": {withPaths("a", toHTTPS, " /* @go", " /* web")},
		"/open http_web_80, http / 301, a.test/x http_web_80": {
			withPaths("a", toHTTPS, " /open web", " /* @go", "a.test /x web"),
		},
		"/admin 403, a.test/ http_web_80": {withPaths("a", deny, " /admin* @deny", "a.test /* web")},
		"/ http_web_80, /b http_staff_80": {withPaths("a", order("2"), " /b staff"), withPaths("b", order("-1"), " / web")},
		"/ http_staff_80":                 {withPaths("a", order("2"), " / web"), withPaths("b", order("1"), " / staff")},
		"/ unavailable, /b http_staff_80": {
			withPaths("a", order("2"), " /b staff"), withPaths("b", order("1")+", "+albPrefix+"auth-type: oidc", " / web"),
		},
		"/ staff10+web90": {
			withPaths("a", forward(web+`, {"serviceName": "staff", "servicePort": 80, "weight": 10}`), " / @split"),
		},
		"/ http_web_80": {withPaths("a", forward(web+`, {"serviceName": "gone", "servicePort": 80, "weight": 0}`), " / @split")},
		"a.test/ http_web_80, 403": {strings.Replace(withPaths("a", deny, "a.test / web"), "rules:",
			"defaultBackend: {service: {name: deny, port: {name: use-annotation}}}, rules:", 1)},
	} {
		if got := answersOf(serve(t, withALB, &state.Record{}, append(manifests, staff("", "", ""))...)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAnActionReachesTheModuleOrItsPathAnswersWithAnError(t *testing.T) {
	const failed = `"pool":"unavailable"`
	fixed := func(fields string) string {
		return actionAnnotation("go", `{"type": "fixed-response", "fixedResponseConfig": {`+fields+`}}`)
	}
	for _, c := range []struct{ annotation, value, warning string }{
		{
			redirectTo(`"host": "www.#{host}", "path": "/#{path}", "port": "#{port}", "query": "a=b&#{query}"`),
			`"reply":{"status":301,"host":"www.#{host}","query":"a=b\u0026#{query}"}`, "",
		},
		{
			fixed(`"statusCode": "200", "contentType": "application/json", "messageBody": "${a}"`),
			`"reply":{"status":200,"media_type":"application/json","body":"${a}"}`, "",
		},
		{"", failed, "no annotation"},
		{actionAnnotation("go", "{"), failed, "actions.go"},
		{actionAnnotation("go", `{"type": "forward", "targetGroupARN": "arn:x"}`), failed, "name a Service"},
		{actionAnnotation("go", `{"type": "authenticate-oidc"}`), failed, "authenticate-oidc"},
		{fixed(`"statusCode": "302"`), failed, "302"},
		{fixed(`"statusCode": "200", "contentType": "image/png"`), failed, "image/png"},
		{redirectTo(`"host": "a b"`), failed, "host"},
		{redirectTo(`"port": "0"`), failed, "port"},
		{withCertificate + ", " + redirectTo(`"protocol": "HTTP", "port": "80"`), failed, "from HTTPS to HTTP"},
	} {
		expectPreview(t, withALB, c.value, c.warning, withPaths("a", c.annotation, " /a @go", " / web"))
	}
	expectPreview(t, configuration, `"unavailable"`, "does not support", withPaths("a", fixed(""), " /a @go", " / web"))
	// There the rules have no order, so a rule that keeps clients out might not come first.
	expectPreview(
		t,
		configuration,
		"",
		"nothing is built",
		withPaths("a", actionAnnotation("deny", "{}"), " /a @deny", " / web"),
	)
}

func TestAnUpgradeAsksBeforeItReordersRules(t *testing.T) {
	record := &state.Record{}
	serve(t, withALB, record, withPaths("a", albPrefix+"target-type: ip", " / web", " /b web")).Reading = 1
	serve(t, withALB, record, withPaths("a", albPrefix+"group.order: '1'", " / web", " /b web"))
	if got := fmt.Sprint(record.Blueprint.Hold); !strings.Contains(got, "order") {
		t.Errorf("the hold is %s", got)
	}
}

func TestStatusCallsAWebACLMissingOnlyWhereTheLoadBalancerIsNoALB(t *testing.T) {
	for ip, want := range map[string]int{"": 0, "192.0.2.1": 1} {
		shop := site("shop", "/", "web", albPrefix+"wafv2-acl-arn", webACL)
		shop.Status.LoadBalancer.Ingress = []networkingv1.IngressLoadBalancerIngress{{IP: ip}}
		summaries, err := Summaries(t.Context(), fake.NewClientBuilder().WithObjects(shop).Build(), "")
		if err != nil || len(summaries[0].Annotations) != want {
			t.Errorf("with the address %q: got %v, %v", ip, summaries, err)
		}
	}
}

func TestListenPortsCountsForItsOwnIngress(t *testing.T) {
	on := func(ports string) string {
		return inGroup + withCertificate + ", " + albPrefix + "listen-ports: '[" + ports + "]'"
	}
	plain, secure, both := on(`{"HTTP": 80}`), on(`{"HTTPS": 443}`), on(`{"HTTP": 80}, {"HTTPS": 443}`)
	withDefault := strings.Replace(withPaths("a", secure, " /a staff"), "rules:",
		"defaultBackend: {service: {name: staff, port: {number: 80}}}, rules:", 1)
	for want, manifests := range map[string][]string{
		"[http https] http / http_web_80, https /a http_staff_80, https / http_web_80": {
			withPaths("a", secure, " /a staff"), withPaths("b", both, " / web"),
		},
		"[http https] http / http_web_80, https / http_staff_80": {
			withPaths("a", secure, " / staff"), withPaths("b", plain, " / web"),
		},
		"[http https] http /b http_web_80, https /a http_staff_80, https /c http_web_80": {
			withPaths("a", secure, " /a staff"), withPaths("b", plain, " /b web"), withPaths("c", inGroup, " /c web"),
		},
		"[http https] http /b http_web_80, https /a http_staff_80, https  http_staff_80": {
			withDefault, withPaths("b", plain, " /b web"),
		},
		"[http https] /a http_staff_80, / http_web_80": {withPaths("a", both, " /a staff"), withPaths("b", both, " / web")},
		"[https] /a http_staff_80, / http_web_80": {
			withPaths("a", secure+", terraform.ingress.kubernetes.io/skip-http-listener: 'true'", " /a staff"),
			withPaths("b", both, " / web"),
		},
	} {
		lb := serve(t, withALB, &state.Record{}, append(manifests, staff("", "", ""))...)
		if got := fmt.Sprint(lb.ListenerKeys(), " ", answersOf(lb)); got != want || lb.Default != nil {
			t.Errorf("got %s and the default %v, want %s", got, lb.Default, want)
		}
	}
}
