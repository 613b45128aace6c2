package gateway

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"hawser.dev/hawser/internal/provision"
	"hawser.dev/hawser/internal/provision/state"
)

func TestListenersWhoseHostnamesOverlapSaySo(t *testing.T) {
	var listeners []string
	for _, l := range []string{"a 443 foo.example.com", "b 443 foo.example.org", "c 443 *.example.com", "d 8443 *.example.org"} {
		parts := strings.Fields(l)
		listeners = append(listeners, fmt.Sprintf(
			"{name: %s, protocol: HTTPS, port: %s, hostname: %q, tls: {certificateRefs: [{name: tls}]}}",
			parts[0], parts[1], parts[2]))
	}
	plain := "{name: e, protocol: HTTP, port: 80, hostname: foo.example.com}"
	o := describe(t, nil, gatewayOf("octavia", append(listeners, plainListener, plain)...), secret(t, "infra", "tls"))
	gateway := &gatewayv1.Gateway{}
	gatewayReport{findings: o.findings, Progress: provision.Progress{Record: &state.Record{}}}.write(gateway)
	var got []string
	for _, l := range gateway.Status.Listeners {
		if c := meta.FindStatusCondition(l.Conditions, "OverlappingTLSConfig"); c != nil {
			got = append(got, fmt.Sprint(l.Name, " ", c.Status, " ", c.Reason))
		}
	}
	if fmt.Sprint(got) != "[a True OverlappingHostnames c True OverlappingHostnames]" {
		t.Errorf("got %s", got)
	}
}

func TestOnlyTheReleaseOfTheAPIThatHawserIsBuiltWithIsSupported(t *testing.T) {
	for version, supported := range map[string]bool{
		"v1.6.3": true, "v1.6.0": true, "v1.5.1": false, "v1.60.0": false, "": false,
	} {
		crds := []*metav1.ObjectMeta{
			{Name: "gateways", Annotations: map[string]string{"gateway.networking.k8s.io/bundle-version": "v1.6.3"}},
			{Name: "httproutes", Annotations: map[string]string{"gateway.networking.k8s.io/bundle-version": version}},
		}
		if got := checkVersions(
			crds,
		); (got == nil) != supported ||
			got != nil && !strings.Contains(got.message, "httproutes") {
			t.Errorf("%q: got %v", version, got)
		}
	}
}

// Flagger takes its next step once a route is accepted at its generation. external-dns deletes its records as soon as
// it is not accepted at all.
func TestACanaryStepIsAcceptedOnlyOnceItsWeightsAreInForce(t *testing.T) {
	edge := gatewayOf("octavia", plainListener)
	first := describe(t, nil, edge, httpRoute("shop", rule("/", "one:100", "two:0"))).lb
	next := describe(t, first, edge, httpRoute("shop", rule("/", "one:90", "two:10")))
	other := describe(t, first, edge, httpRoute("shop", rule("/", "one:90", "three:10")))
	unwritten := map[string]bool{next.lb.Routes[0].Backend.Pool: true}
	route := &gatewayv1.HTTPRoute{}
	for _, step := range []struct {
		when       string
		generation int64
		o          outcome
		progress   provision.Progress
		want       string
	}{
		{"before it first serves", 1, next, provision.Progress{Record: &state.Record{}}, "True at 1"},
		{"while the old weights serve", 2, next, provision.Progress{Record: &state.Record{Serving: first}}, "True at 1"},
		{"before the bindings have them", 2, next,
			provision.Progress{Record: &state.Record{Serving: next.lb}, Reweighing: unwritten}, "True at 1"},
		{"once they have", 2, next, provision.Progress{Record: &state.Record{Serving: next.lb}}, "True at 2"},
		{"when pods change later", 2, next,
			provision.Progress{Record: &state.Record{Serving: next.lb}, Reweighing: unwritten}, "True at 2"},
		{"while a new split waits", 3, other, provision.Progress{Record: &state.Record{Serving: next.lb}}, "True at 2"},
	} {
		a := step.o.attached[0]
		routeReport{
			attachedRoute: a,
			conditions:    conditions{step.generation},
			standing:      standingOf(a.route, step.o.lb, step.progress),
		}.write(route)
		got := meta.FindStatusCondition(route.Status.Parents[0].Conditions, "Accepted")
		if fmt.Sprint(got.Status, " at ", got.ObservedGeneration) != step.want {
			t.Errorf("%s: got %+v", step.when, got)
		}
	}
}
