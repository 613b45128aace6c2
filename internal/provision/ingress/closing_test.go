package ingress

import (
	"strings"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"

	"hawser.dev/hawser/internal/provision/manifest"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/state"
)

const askForLogin = ", " + nginx + "auth-type: basic"

func TestARefusedIngressIsShutWhileANeighboursNewPathWaits(t *testing.T) {
	const group = "hawser.dev/group: site"
	record := &state.Record{}
	serving := serve(t, configuration, record, withPaths("a", group, "a.test / web"))
	wanted := serve(t, configuration, record, staff("", "", ""),
		withPaths("a", group+askForLogin, "a.test / web"), withPaths("b", group, "a.test /new staff"))
	waits := model.Obstacles{Pools: map[string]model.Readiness{"http_staff_80": model.Unhealthy}}
	for name, lb := range map[string]*model.LoadBalancer{
		"for its pool": model.Gate(serving, wanted, waits), "for approval": model.Shut(serving, wanted),
	} {
		if isServed(lb, "a.test/") {
			t.Errorf("while it waits %s, the routes are %s", name, answersOf(lb))
		}
	}
}

// readAll returns the Ingresses of the manifests, which are of one load balancer.
func readAll(t *testing.T, manifests ...string) (*manifest.Files, []*networkingv1.Ingress, Classes) {
	t.Helper()
	files := &manifest.Files{Namespace: "app"}
	if err := files.Read(strings.NewReader(strings.Join(append(manifests, common), "\n---\n")), "test"); err != nil {
		t.Fatal(err)
	}
	var group []*networkingv1.Ingress
	for _, ingress := range manifest.All[networkingv1.Ingress](files) {
		group = append(group, &ingress)
	}
	return files, group, manifest.All[networkingv1.IngressClass](files)
}

func TestALoginClosesAnIngressWhateverItsNeighbourGetsWrong(t *testing.T) {
	const group = "hawser.dev/group: site"
	for _, mistake := range []string{useTemplate, nginx + "whitelist-source-range: office"} {
		for _, config := range []string{configuration, withALB} {
			record := &state.Record{}
			serving := serve(
				t,
				config,
				record,
				withPaths("a", group, "a.test / web"),
				withPaths("b", group, "b.test / web"),
			)
			files, ingresses, classes := readAll(t,
				withPaths("a", group+askForLogin, "a.test / web"), withPaths("b", group+", "+mistake, "b.test / web"))
			lb := model.Shut(serving, asBuilt(renderer(t, config), ingresses, nil, classes, files, record))
			if isServed(lb, "a.test/") || !isServed(lb, "b.test/") {
				t.Errorf("with %s, the routes are %s", mistake, answersOf(lb))
			}
		}
	}
}

func TestAnALBLosesPlainHTTPInSpiteOfAMistake(t *testing.T) {
	const open = "hawser.dev/certificate-arns: " + arn
	r := renderer(t, withALB)
	for closed, isClosed := range map[string]func(model.Settings) bool{
		redirect: func(s model.Settings) bool { return s.RedirectToHTTPS },
		"kubernetes.io/ingress.allow-http: 'false'": func(s model.Settings) bool { return s.SkipHTTP },
	} {
		record := &state.Record{}
		serving := serve(t, withALB, record, withPaths("a", open, "a.test / web"))
		files, ingresses, classes := readAll(t, withPaths("a", open+", "+useTemplate+", "+closed, "a.test / web"))
		lb := model.ShutPlainHTTP(serving, asBuilt(r, ingresses, nil, classes, files, record))
		if _, err := r.Render(
			record.Identity,
			record.Blueprint.With(lb),
			files.Nodes,
		); err != nil ||
			!isClosed(lb.Settings) {
			t.Errorf("with %s, the settings are %+v: %v", closed, lb.Settings, err)
		}
	}
}

func TestAWebACLThatCannotBeAttachedClosesOnlyTheIngressThatAsksForIt(t *testing.T) {
	const acl = albPrefix + "wafv2-acl-arn: arn:aws:wafv2:eu-west-1:123456789012:regional/webacl/shop/1, "
	record, b := &state.Record{}, withPaths("b", inGroup, "b.test / web")
	serving := serve(t, withALB, record, withPaths("a", inGroup, "a.test / web"), b)
	files, ingresses, classes := readAll(t, withPaths("a", inGroup+acl+useTemplate, "a.test / web"), b)
	lb := model.Shut(serving, asBuilt(renderer(t, withALB), ingresses, nil, classes, files, record))
	if isServed(lb, "a.test/") || !isServed(lb, "b.test/") {
		t.Errorf("the routes are %s", answersOf(lb))
	}
}
