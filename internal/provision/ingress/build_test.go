package ingress

import (
	"fmt"
	"hawser.dev/hawser/internal/provision/settings"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/provision/lookup"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/test/certs"
)

type namespace struct {
	nodePorts map[string]int32
	secrets   map[string]map[string][]byte
	ports     map[string]string
}

func (n namespace) Service(_, name string) *corev1.Service {
	if nodePort, ok := n.nodePorts[name]; ok {
		return &corev1.Service{
			Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Name: "http", Port: 80, NodePort: nodePort}}},
		}
	}
	return nil
}

func (n namespace) Secret(_, name string) *corev1.Secret {
	if data, ok := n.secrets[name]; ok {
		return &corev1.Secret{Data: data}
	}
	return nil
}

func (namespace) Pods(*corev1.Service) []corev1.PodSpec { return nil }

func (namespace) StoredCertificates(string, string) ([]string, error) { return nil, nil }

func (n namespace) ConfigMap(_, _ string) *corev1.ConfigMap {
	if n.ports == nil {
		return nil
	}
	return &corev1.ConfigMap{Data: n.ports}
}

func newIngress(name string, annotations ...string) *networkingv1.Ingress {
	i := &networkingv1.Ingress{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, Annotations: map[string]string{}},
	}
	for pair := range slices.Chunk(annotations, 2) {
		i.Annotations[pair[0]] = pair[1]
	}
	return i
}

func route(i *networkingv1.Ingress, host, path, service string) *networkingv1.Ingress {
	backend := networkingv1.IngressBackend{Resource: &corev1.TypedLocalObjectReference{Kind: "Bucket"}}
	if service != "" {
		backend = networkingv1.IngressBackend{
			Service: &networkingv1.IngressServiceBackend{
				Name: service,
				Port: networkingv1.ServiceBackendPort{Number: 80},
			},
		}
	}
	rule := networkingv1.IngressRule{Host: host}
	rule.HTTP = &networkingv1.HTTPIngressRuleValue{
		Paths: []networkingv1.HTTPIngressPath{{Path: path, Backend: backend}},
	}
	i.Spec.Rules = append(i.Spec.Rules, rule)
	return i
}

func build(
	i *networkingv1.Ingress, objects namespace, serving *model.LoadBalancer,
) (*model.LoadBalancer, []model.Problem) {
	return Build(
		Input{
			Ingresses: []*networkingv1.Ingress{i},
			Objects:   objects,
			Serving:   serving,
			Limits:    model.Limits{NeedsNodePorts: true},
		},
	)
}

func expectProblems(t *testing.T, got []model.Problem, want ...string) {
	t.Helper()
	if !slices.EqualFunc(
		got, want, func(p model.Problem, text string) bool { return strings.Contains(p.Owner+": "+p.Message, text) },
	) {
		t.Errorf("got the problems %q, want %q", got, want)
	}
}

func TestBadInputIsSkippedAndWhatIsServingKeepsServing(t *testing.T) {
	i := newIngress("web", annotation.IngressTCPConfigMap, "ports")
	route(route(route(i, "", "/a", "one"), "", "/b", ""), "", "/c", "inner")
	i.Spec.TLS = []networkingv1.IngressTLS{{SecretName: "tls"}, {}}
	objects := namespace{
		nodePorts: map[string]int32{"one": 30001, "inner": 0},
		ports:     map[string]string{"22": "one:http", "23": "one:80:PROXY"},
		secrets:   map[string]map[string][]byte{"tls": certs.Issue(t, "foo.com", certs.ECDSASEC1).Secret()},
	}
	serving, problems := build(i, objects, nil)
	expectProblems(t, problems, "resource backend", "inner has no node port", `entry "23"`)
	if len(serving.Routes) != 1 || len(serving.Ports) != 1 || len(serving.Certificates) != 1 {
		t.Fatalf("the rest was not built: %+v", serving)
	}

	kept, problems := build(i, namespace{}, serving)
	expectProblems(
		t,
		problems,
		"keeps serving",
		"its pool stays",
		"with an error",
		"with an error",
		"stay as they were",
	)
	if diff := cmp.Diff(serving, kept, cmpopts.IgnoreFields(model.Certificate{}, "Bundle")); diff != "" {
		t.Error(diff)
	}

	i.Spec.TLS[0].SecretName = "not-issued-yet"
	if renamed, _ := build(i, objects, serving); len(renamed.Certificates) != 1 ||
		renamed.Certificates[0].Secret != "tls" {
		t.Errorf("HTTPS ends before the new certificate exists: %+v", renamed.Certificates)
	}
}

func TestPortEntriesAsPeopleWriteThem(t *testing.T) {
	for _, value := range []string{
		"one:80", "one:80\r\n", "\uFEFFone:80", " one : 80 ", `"one:80"`, "One:HTTP", "ns/one:80", "one:080",
	} {
		lb, problems := build(newIngress("web", annotation.IngressTCPConfigMap, " ports\n"),
			namespace{nodePorts: map[string]int32{"one": 1}, ports: map[string]string{"022": value}}, nil)
		if len(problems) > 0 || len(lb.Ports) != 1 || lb.Ports[0].Port != 22 ||
			lb.Ports[0].Backend.Pool != "tcp_one_80" {
			t.Errorf("%q: got %+v, %v", value, lb.Ports, problems)
		}
	}
	_, problems := build(
		newIngress("web", annotation.IngressTCPConfigMap, "ports"),
		namespace{
			nodePorts: map[string]int32{"one": 1},
			ports: map[string]string{
				"0":   "one:80",
				"022": "one:80",
				"22":  "one:80",
				"443": "one:80",
				"5":   "other/one:80",
				"6":   "one:81",
			},
		},
		nil,
	)
	expectProblems(t, problems, "from 1 to 65535", "listed twice", "HTTP listeners", "outside the Ingress's namespace",
		"no TCP port 81")
}

func settingsOf(previous model.Settings, ingresses ...*networkingv1.Ingress) (model.Settings, []model.Problem) {
	return readSettings(ingresses, &model.LoadBalancer{Settings: previous}, false, nil)
}

func TestAnnotationsAsPeopleWriteThem(t *testing.T) {
	got, problems := settingsOf(model.Settings{}, newIngress("web", "terraform.ingress.kubernetes.io/Internal",
		" TRUE\r\n", annotation.IngressMethod, "least-connections", annotation.IngressForwarded, `"yes"`,
		annotation.IngressSourceRanges, "\uFEFF10.0.0.0/8,\r\n 192.0.2.1 ,", annotation.IngressTimeoutMemberData,
		"90 s", "hawser.dev/timeout_client_data", "1500"))
	want := model.Settings{
		Internal:     true,
		Method:       "LEAST_CONNECTIONS",
		Forwarded:    true,
		SourceRanges: []string{"10.0.0.0/8", "192.0.2.1/32"},
		Timeouts:     map[string]int{"member_data": 90000, "client_data": 1500},
	}
	if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(model.Settings{}, "Annotations")); diff != "" ||
		len(problems) > 0 {
		t.Error(diff, problems)
	}
	_, problems = settingsOf(model.Settings{}, newIngress("web", "hawser.dev/internal", "true"))
	expectProblems(t, problems, "the nearest known one is "+annotation.IngressInternal)
	got, problems = settingsOf(model.Settings{}, newIngress("web", "hawser.dev/internal-note", "x"))
	if got.Unsafe ||
		len(problems) != 1 {
		t.Errorf("a key that is no slip should only be reported: %+v, %v", got, problems)
	}
}

func TestAnUnreadableLimitOnAccessStopsEverything(t *testing.T) {
	for _, pairs := range [][]string{
		{annotation.IngressInternal, ""}, {annotation.IngressSourceRanges, " "},
		{annotation.IngressSourceRanges, "10.0.0.1/8"},
		{annotation.IngressSkipHTTP, "sure"}, {annotation.IngressFloatingIP, "1.2.3"},
		{annotation.IngressTemplate, "a/b"},
		{annotation.IngressInternal, "true", "terraform.ingress.kubernetes.io/INTERNAL", "false"},
		{"terraform.ingress.kubernetes.io/intrenal", "true"}, {"hawser.dev/internal", "true"},
		{"hawser.dev/allowed-source-range", "10.0.0.0/8"},
	} {
		if got, problems := settingsOf(model.Settings{}, newIngress("web", pairs...)); !got.Unsafe ||
			len(problems) != 1 {
			t.Errorf("%q: got %+v, %v", pairs, got, problems)
		}
	}
}

func TestAnnotationsInAGroup(t *testing.T) {
	oldest, younger := newIngress("a", annotation.IngressInternal, "true", annotation.IngressMethod,
		"SOURCE_IP"), newIngress(
		"b",
		annotation.IngressForwarded,
		"0",
	)
	first, problems := settingsOf(model.Settings{}, oldest, younger,
		newIngress("c", annotation.IngressInternal, "false", annotation.IngressMethod, "source_ip"))
	expectProblems(t, problems, "c: annotation "+annotation.IngressInternal)
	for name, c := range map[string]struct {
		ingresses []*networkingv1.Ingress
		want      string
	}{
		"as it was":       {[]*networkingv1.Ingress{oldest, younger}, "true SOURCE_IP false"},
		"the oldest goes": {[]*networkingv1.Ingress{younger}, "true  false"},
		"it is silent":    {[]*networkingv1.Ingress{newIngress("a"), younger}, "false  false"},
		"it has a typo": {
			[]*networkingv1.Ingress{newIngress("a", annotation.IngressMethod, "SORCE_IP")}, "false SOURCE_IP true",
		},
	} {
		got, _ := settingsOf(first, c.ingresses...)
		if fmt.Sprintf("%v %s %v", got.Internal, got.Method, got.Forwarded) != c.want {
			t.Errorf("%s: got %+v, want %s", name, got, c.want)
		}
	}
}

func TestASolverJoinsTheLoadBalancerOfItsHostAndNeverFoundsOne(t *testing.T) {
	served := func(name, host string) networkingv1.Ingress {
		return *route(newIngress(name, annotation.IngressClass, LegacyClass), host, "/", "one")
	}
	solver := served("solver", "a.foo.com")
	solver.Labels = map[string]string{"acme.cert-manager.io/http01-solver": "true"}
	exact, wildcard, other := served("exact", "a.foo.com"), served("wildcard", "*.foo.com"), served("other", "bar.org")
	for want, ingresses := range map[string][]networkingv1.Ingress{
		"exact": {solver, wildcard, exact, other}, "wildcard": {solver, wildcard, other}, "": {solver, other},
	} {
		got := ""
		for _, group := range (Classes{}).assign(ingresses) {
			if slices.ContainsFunc(group, isSolver) {
				got += group[0].Name
			}
		}
		if got != want {
			t.Errorf("the solver joined %q, not %q", got, want)
		}
	}
}

func TestAChallengeEditedIntoAnIngressIsServedBeforeItsCertificateExists(t *testing.T) {
	i := route(route(newIngress("web"), "foo.com", "/", "one"), "foo.com", model.ACMEPath+"token", "solver")
	i.Spec.TLS = []networkingv1.IngressTLS{{SecretName: "tls", Hosts: []string{"foo.com"}}}
	lb, problems := Build(Input{Ingresses: []*networkingv1.Ingress{i}, Settings: model.Settings{RedirectToHTTPS: true},
		Objects: namespace{nodePorts: map[string]int32{"one": 1, "solver": 2}}})
	expectProblems(t, problems, "Secret tls: it does not exist")
	if len(lb.Routes) != 3 || !lb.Routes[0].Redirect || lb.Routes[1].Backend.Pool != "http_solver_80" ||
		lb.Settings.SkipHTTP {
		t.Errorf("got %+v", lb)
	}
}

func TestLimits(t *testing.T) {
	paths, hosts, secrets, ports := newIngress(
		"paths",
	), newIngress(
		"hosts",
	), newIngress(
		"secrets",
	), newIngress("ports", annotation.IngressTCPConfigMap, "ports")
	objects := namespace{nodePorts: map[string]int32{"one": 1}, ports: map[string]string{}}
	grow := func(n int) {
		route(paths, "", fmt.Sprint("/", n), "one")
		hosts.Spec.TLS = append(hosts.Spec.TLS, networkingv1.IngressTLS{Hosts: []string{fmt.Sprint("host", n)}})
		secrets.Spec.TLS = append(secrets.Spec.TLS,
			networkingv1.IngressTLS{SecretName: fmt.Sprint("tls", n*lookup.MaxSecrets/MaxRoutes)})
		objects.ports[fmt.Sprint(1000+n)] = "one:80"
	}
	for n := range MaxRoutes {
		grow(n)
	}
	for _, fits := range []bool{true, false} {
		for _, i := range []*networkingv1.Ingress{paths, hosts, secrets, ports} {
			lb, problems := Build(
				Input{
					Ingresses: []*networkingv1.Ingress{i},
					Settings:  model.Settings{RedirectToHTTPS: true},
					Objects:   objects,
				},
			)
			if refused := slices.ContainsFunc(problems,
				func(p model.Problem) bool { return p.Reason == model.ReasonLimit }); (lb != nil) != fits ||
				refused == fits {
				t.Errorf("%s: built is %v and refused is %v", i.Name, lb != nil, refused)
			}
		}
		grow(MaxRoutes)
	}
}

func TestPrioritiesSurviveAFullGap(t *testing.T) {
	objects, i := namespace{nodePorts: map[string]int32{"one": 1}}, newIngress("web")
	var serving *model.LoadBalancer
	for n := range 40 {
		serving, _ = build(route(i, "", "/"+strings.Repeat("a", n), "one"), objects, serving)
		for j, r := range serving.Routes {
			if r.Priority < 1 || r.Priority > model.MaxPriority || j > 0 && r.Priority <= serving.Routes[j-1].Priority {
				t.Fatalf("with %d routes: %+v", n+1, serving.Routes)
			}
		}
	}
}

func FuzzAnnotationsAndPortEntries(f *testing.F) {
	for _, seed := range []string{
		"one:80", "::ffff:1.2.3.4/120", "fe80::1%eth0", `"`, "9223372036854775807h",
		"-1", "a/b/c:d", "arn:::::", "\xff",
	} {
		f.Add(seed, seed)
	}
	f.Fuzz(func(t *testing.T, key, value string) {
		i := newIngress("web", key, value)
		for _, setting := range settings.Keys() {
			i.Annotations[setting] = value
		}
		got, problems := settingsOf(model.Settings{}, i)
		if len(got.SourceRanges) == 0 && !got.Unsafe || got.Unsafe && len(problems) == 0 {
			t.Fatalf("%q silently allows every source", value)
		}
		lb, problems := build(newIngress("web", annotation.IngressTCPConfigMap, "ports"),
			namespace{nodePorts: map[string]int32{"one": 1}, ports: map[string]string{key: value}}, nil)
		if len(lb.Ports)+len(problems) != 1 {
			t.Fatalf("the entry gave %v and %v", lb.Ports, problems)
		}
	})
}
