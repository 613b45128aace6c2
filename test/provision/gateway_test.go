package provision

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"hawser.dev/hawser/test/provision/scene"
)

const (
	onPort80 = "{name: http, protocol: HTTP, port: 80}"
	toOne    = "{matches: [{path: {value: /a}}], backendRefs: [{name: one, port: 80}]}"
)

// newGatewayWorld serves Gateways with the chart's permissions, and has the Gateway edge with the route shop.
func newGatewayWorld(t *testing.T) *world {
	w := newWorld(t)
	w.ServeGateways()
	w.UseChartAccount()
	w.Gateway("edge", onPort80)
	w.HTTPRoute("shop", "edge", toOne)
	return w
}

func TestAGatewayAndAnIngressOfOneNameLeaveEachOtherAlone(t *testing.T) {
	w := newGatewayWorld(t)
	w.Ingress("edge", nil, "default two")
	w.Start()
	w.Programmed("edge")
	w.Address("edge")

	// A start looks at every stored load balancer, and destroys those that have no owner.
	w.Restart()
	w.HTTPRoute("shop", "edge", toOne, "{matches: [{path: {value: /b}}], backendRefs: [{name: two, port: 80}]}")
	w.sees("/b http_two_80")
	w.Must(w.Hawser.Stop())
	args := w.Args
	w.Args = nil
	w.Start()
	w.Route("edge", "foo.com Prefix /c one")
	w.sees("foo.com/c")
	w.Must(scene.Equal("builds and states", []int{w.builds(), len(w.States())}, "[2 2]"))

	w.Args = args
	w.Restart()
	w.DeleteAPI("Gateway", "edge")
	w.Must(scene.Equal("states", len(w.States()), 1))
	w.Eventually(
		func() error { return scene.Equal("what is said of the route", w.Conditions("HTTPRoute", "shop"), "") },
	)
}

func TestAGatewaysAddressIsNotGivenUpWithoutApproval(t *testing.T) {
	w := newGatewayWorld(t)
	w.Start()
	w.Must(scene.Equal("the address", w.Programmed("edge"), "192.0.2.1"))
	w.PatchAPI("Gateway", "edge",
		`[{"op": "add", "path": "/metadata/annotations", "value": {"vars.hawser.dev/address": "192.0.2.2"}}]`)
	w.HasCondition("Gateway", "edge", "Accepted=True", "Programmed=False/Pending: PlanHeld")
	w.says([]string{"status"}, "gateway/edge Stalled", "PlanHeld")
	approve := func(text string) {
		_, hash, _ := strings.Cut(w.Event("edge", "PlanHeld", text), "approve-plan=")
		w.Must(scene.Equal("states", len(w.States()), 1))
		w.PatchAPI("Gateway", "edge",
			fmt.Sprintf(`[{"op": "add", "path": "/metadata/annotations/hawser.dev~1approve-plan", "value": %q}]`, hash))
	}
	w.Must(scene.Equal("builds", w.builds(), 1))
	approve("192.0.2.1 could be lost")
	w.Eventually(func() error { return scene.Equal("the address", w.Programmed("edge"), "192.0.2.2") })

	t.Log("nor when its class becomes another controller's")
	w.ApplyAPI("GatewayClass", w.Home, "{controllerName: example.com/other}")
	w.PatchAPI("Gateway", "edge", fmt.Sprintf(`[{"op": "add", "path": "/spec/gatewayClassName", "value": %q}]`, w.Home))
	approve("has changed its class")
	w.Clean()
	w.Eventually(func() error {
		gateway := w.GetGateway("edge")
		return scene.Equal("addresses and finalizers", len(gateway.Status.Addresses)+len(gateway.Finalizers), 0)
	})
}

func TestATemplateGetsTheWholeModelAndTheCommandsShowIt(t *testing.T) {
	w := newGatewayWorld(t)
	full := strings.Replace(module, `[for route in var.routes : "${route.host}${route.path} ${route.pool}"]`,
		"[var.routes, var.http_listeners]", 1)
	w.ConfigMap(w.Home, "module", map[string]string{"main.tf": full + `variable "http_listeners" {}`})
	w.Gateway("edge", "{name: http, protocol: HTTP, port: 8080, hostname: '*.example.com'}")
	w.HTTPRoute("shop", "edge", `{matches: [{method: PUT, headers: [{name: Track, value: "${a}"}]}],
		backendRefs: [{name: one, port: 80, weight: 9}, {name: two, port: 80}]}`)
	w.HTTPRoute("bad", "edge", "{matches: [{path: {value: /bad}}], backendRefs: [{name: gone, port: 80}]}")

	// Another controller's part of the status stays.
	var route gatewayv1.HTTPRoute
	w.Must(w.Cluster.Client.Get(w.Context(), client.ObjectKey{Namespace: w.Namespace, Name: "shop"}, &route))
	route.Status.Parents = []gatewayv1.RouteParentStatus{{
		ParentRef: gatewayv1.ParentReference{Name: "theirs"}, ControllerName: "example.com/other",
		Conditions: []metav1.Condition{{
			Type: "Theirs", Status: "True", Reason: "Kept", ObservedGeneration: route.Generation,
			LastTransitionTime: metav1.Now(),
		}},
	}}
	w.Must(w.Cluster.Client.Status().Update(w.Context(), &route))
	w.Start()
	w.Programmed("edge")
	w.sees(`"http_8080":{`, `"any_depth":true`, `"headers":{"track":"${a}"}`, `"method":"PUT"`,
		`"weights":{"http_one_80":9,"http_two_80":1}`, `"status":500`)
	w.HasCondition("HTTPRoute", "shop", "Accepted=True/Accepted: the load balancer serves", "Theirs=True")
	w.HasCondition("HTTPRoute", "bad", "Accepted=True/Accepted: the load balancer serves", "ResolvedRefs=False")

	w.says([]string{"status"},
		"gateway/edge Ready",
		"192.0.2.1",
		"httproute/shop Ready",
		"httproute/bad Stalled",
		"BackendNotFound",
	)
	w.says([]string{"explain", "gateway/edge"},
		"*.example.com/ (Prefix) on listener http_8080 with method PUT",
		"weight 9: service/one:80",
	)
	w.says([]string{"explain", "httproute/bad"}, "Service gone does not exist", "/bad (Prefix)")
}

func TestAClassWithBadParametersIsNotAccepted(t *testing.T) {
	w := newGatewayWorld(t)
	w.ApplyAPI("GatewayClass", w.Namespace,
		`{controllerName: hawser.dev/gateway, parametersRef: {group: "", kind: ConfigMap, name: later}}`)
	w.Start()
	const missing = "Accepted=False/InvalidParameters: there is no template ConfigMap later"
	w.HasCondition("GatewayClass", w.Namespace, missing)
	w.HasCondition("Gateway", "edge", missing, "Programmed=False/Invalid")
	w.HasCondition("HTTPRoute", "shop", "Accepted=Unknown/Pending")
	w.ConfigMap(w.Home, "later", map[string]string{"main.tf": module})
	w.Programmed("edge")
	w.HasCondition("HTTPRoute", "shop", "Accepted=True", "ResolvedRefs=True")
	w.HasCondition("GatewayClass", w.Namespace, "Accepted=True", "SupportedVersion=True")
}

func TestABindingCannotLoseItsWeight(t *testing.T) {
	w := newWorld(t)
	apply := func(octavia string) error {
		return w.Cluster.Apply(w.Context(), w.Namespace, `{apiVersion: hawser.dev/v1beta1, kind: TargetBinding,
			metadata: {name: web}, spec: {service: {name: one}, octavia: `+octavia+`}}`)
	}
	w.Must(apply("{poolID: a, weight: 0}"))
	if err := apply("{poolID: a}"); err == nil || !strings.Contains(err.Error(), "weight cannot be removed") {
		t.Errorf("got %v", err)
	}
	w.Must(apply("{poolID: b}"))
}

func TestAGatewayThatHasLostItsStateSaysSo(t *testing.T) {
	w := newGatewayWorld(t)
	w.Start()
	w.Programmed("edge")
	w.Must(w.Hawser.Stop())
	w.Must(cluster.Client.Delete(t.Context(), &w.States()[0]))
	w.Start()
	w.HasCondition("Gateway", "edge", "Programmed=False/Pending: PlanHeld")
}
