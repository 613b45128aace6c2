//go:build openstack

package openstack

import (
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/provision/gateway"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/test/certs"
	"hawser.dev/hawser/test/provision/scene"
	"hawser.dev/hawser/test/sandbox"
)

// podsStarted hands out addresses in the lab's range for pods.
var podsStarted atomic.Int32

// startPods starts pods that answer with a name, each on an address of its own.
func (w *world) startPods(
	namespace, name string,
	count int,
	labels map[string]string,
	gates ...string,
) (last *corev1.Pod) {
	w.Helper()
	for range count {
		last = sandbox.Pod(namespace, name, name)
		if labels != nil {
			last.Labels = labels
		}
		for _, gate := range gates {
			last.Spec.ReadinessGates = append(last.Spec.ReadinessGates,
				corev1.PodReadinessGate{ConditionType: corev1.PodConditionType(gate)})
		}
		w.startPod(last, saying(name))
	}
	return last
}

func saying(text string) http.HandlerFunc {
	return func(rw http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(rw, text) }
}

// startPod gives a pod a number and an address of its own, and answers there.
func (w *world) startPod(pod *corev1.Pod, handler http.Handler) {
	w.Helper()
	w.startPodWith(pod, &http.Server{Handler: handler})
}

// startPodWith speaks TLS if the server has a configuration for that.
func (w *world) startPodWith(pod *corev1.Pod, server *http.Server) {
	w.Helper()
	n := podsStarted.Add(1)
	address := fmt.Sprintf("10.244.%d.%d", 1+n/250, 1+n%250)
	listener, err := net.Listen("tcp", fmt.Sprint(address, ":", sandbox.PodPort))
	w.Must(err)
	w.Cleanup(func() { server.Close() })
	if server.TLSConfig != nil {
		go server.ServeTLS(listener, "", "") //nolint:errcheck // It ends with the test.
	} else {
		go server.Serve(listener) //nolint:errcheck // It ends with the test.
	}

	pod.Name = fmt.Sprint(pod.Name, "-", n)
	pod.Annotations = map[string]string{sandbox.PodIPAnnotation: address}
	w.Put(pod)
}

// podService makes a ClusterIP Service with one pod.
func (w *world) podService(namespace, name string) {
	w.Put(sandbox.Service(namespace, name))
	w.startPods(namespace, name, 1, nil)
}

// applyFile applies a file with its class replaced by the test's own.
func (w *world) applyFile(path, class string) {
	text, err := os.ReadFile(path)
	w.Must(err)
	w.Apply(strings.ReplaceAll(string(text), "ClassName: "+class, "ClassName: "+w.Namespace))
}

// gatewayMark is the description of what Hawser makes for a Gateway.
func (w *world) gatewayMark(name string) string {
	var system corev1.Namespace
	w.Must(w.Cluster.Client.Get(w.Context(), client.ObjectKey{Name: "kube-system"}, &system))
	id := gateway.IDOf(client.ObjectKey{Namespace: w.Namespace, Name: name})
	return model.Identity{ID: id, Cluster: string(system.UID)}.OwnerTag()
}

// destroyGateway deletes a Gateway, and checks that nothing is left.
func (w *world) destroyGateway(name string) {
	w.Helper()
	mark := w.gatewayMark(name)
	w.Must(scene.Equal("load balancers", len(w.list("/v2/lbaas/loadbalancers?description="+mark)), 1))
	w.DeleteAPI("Gateway", name)
	w.inventory(mark, 0, 0, 0, 0, 0)
	w.Must(scene.Equal("rules for pods", len(w.list("/v2.0/security-group-rules?description="+mark+":pods")), 0))
	w.Clean()
}

func TestTheGatewayAPIsOwnFirstExampleAnswersOnceItIsProgrammed(t *testing.T) {
	w := newWorld(t)
	w.ServeGateways()
	w.Apply(
		`{apiVersion: v1, kind: Service, metadata: {name: foo-svc}, spec: {selector: {app: foo}, ports: [{port: 8080}]}}`,
	)
	w.startPods(w.Namespace, "foo", 1, nil)
	w.Start()
	for _, file := range []string{"gateway.yaml", "httproute.yaml"} {
		path, err := sandbox.GatewayAPI("examples/standard/simple-gateway/" + file)
		w.Must(err)
		w.applyFile(path, "example")
		// The route comes while the load balancer is being built without it.
		w.Logged("run started", 1)
	}
	v := visitor{address: w.Programmed("prod-web")}
	w.Must(scene.Equal("the first request", v.get(w.Context(), "http://"+v.address+"/"), "foo"))
	w.destroyGateway("prod-web")
}

const shop = "http://shop.example.com/"

// canaryShare returns the percentage of 200 requests that the canary answers. Each has to be answered.
func (w *world) canaryShare(v visitor) float64 {
	w.Helper()
	answers := map[string]int{}
	for range 200 {
		answers[v.get(w.Context(), shop)]++
	}
	w.Must(
		scene.Equal(fmt.Sprint("answers of the two Services in ", answers), answers["stable"]+answers["canary"], 200),
	)
	return float64(answers["canary"]) / 2
}

func (w *world) awaitCanaryShare(v visitor, percent float64) {
	w.Helper()
	w.Eventually(func() error {
		// At the ends not one request may go astray.
		tolerance := min(3, percent, 100-percent)
		if got := w.canaryShare(v); math.Abs(got-percent) > tolerance {
			return fmt.Errorf("the canary gets %v%%, not %v%%", got, percent)
		}
		return nil
	})
}

// step changes the weights in the example's route.
func (w *world) step(stable, canary int) {
	w.Helper()
	w.PatchAPI("HTTPRoute", "shop", fmt.Sprintf(`[
		{"op": "replace", "path": "/spec/rules/1/backendRefs/0/weight", "value": %d},
		{"op": "replace", "path": "/spec/rules/1/backendRefs/1/weight", "value": %d}]`, stable, canary))
}

func track(name string) map[string]string { return map[string]string{"app": "shop", "track": name} }

// startExample serves the example with one stable pod and five of the canary.
func (w *world) startExample() visitor {
	w.ServeGateways()
	w.startPods(w.Namespace, "stable", 1, track("stable"))
	w.startPods(w.Namespace, "canary", 5, track("canary"))
	w.applyFile("../../examples/gateway-openstack/manifests.yaml", "hawser")
	w.Start()
	return visitor{address: w.Programmed("edge")}
}

func TestCanaryStepsNeedNoRunAndHoldWhateverTheNumberOfPods(t *testing.T) {
	w := newWorld(t, guarded)
	v := w.startExample()
	w.awaitCanaryShare(v, 10)
	// The lab's pods are behind no Neutron port, so no request shows this.
	opened := w.list("/v2.0/security-group-rules?port_range_min=8080&description=" + w.gatewayMark("edge") + ":pods")
	w.Must(scene.Equal("rules that let the load balancer reach the pods", len(opened), 1))
	w.reaches(
		visitor{address: v.address, header: http.Header{"X-Canary": {"always"}}},
		map[string]string{shop: "canary"},
	)
	plans, stop := w.Runs("plan"), w.keepVisiting(v, shop)

	w.startPods(w.Namespace, "stable", 3, track("stable"))
	w.Eventually(
		func() error { return scene.Equal("stable members", w.bindingOf("stable").Status.Targets.Registered, 4) },
	)
	w.awaitCanaryShare(v, 10)
	for _, percent := range []int{50, 100, 0} {
		w.step(100-percent, percent)
		w.awaitCanaryShare(v, float64(percent))
	}

	t.Log("a rollout of the side that has no weight goes on, and takes no request")
	gate := "hawser.dev/" + w.bindingOf("canary").Name
	pod := w.startPods(w.Namespace, "astray", 1, track("canary"), gate)
	w.awaitGate(pod, gate, corev1.ConditionTrue, "NoWeight")
	w.Must(scene.Equal("the canary's share", w.canaryShare(v), 0))
	stop()
	w.Must(scene.Equal("runs for the steps", w.Runs("plan")-plans, 0))
	w.destroyGateway("edge")
}

// Flagger takes its next step, and may scale a side away, as soon as the route is accepted at its generation.
func TestARouteIsAcceptedOnlyOnceItsWeightsAreInForce(t *testing.T) {
	w := newWorld(t, guarded)
	v := w.startExample()
	w.awaitCanaryShare(v, 10)
	// A slow cloud leaves time to see a status that runs ahead of it.
	w.watch(func(_ string, forward func()) {
		time.Sleep(3 * time.Second)
		forward()
	})
	for _, percent := range []int{100, 0, 100} {
		w.step(100-percent, percent)
		w.HasCondition("HTTPRoute", "shop", "Accepted=True")
		w.Must(scene.Equal("the canary's share once the route is accepted", w.canaryShare(v), percent))
	}
}

// bindingOf returns a Service's binding that has a weight.
func (w *world) bindingOf(service string) v1beta1.TargetBinding {
	w.Helper()
	var list v1beta1.TargetBindingList
	w.Must(w.Cluster.Client.List(w.Context(), &list, client.InNamespace(w.Namespace)))
	for _, b := range list.Items {
		if b.Spec.Service.Name == service && b.Spec.Octavia.Weight != nil {
			return b
		}
	}
	w.Fatalf("Service %s has no binding with a weight", service)
	return v1beta1.TargetBinding{}
}

func TestTeamsShareAGateway(t *testing.T) {
	w := newWorld(t, guarded)
	w.ServeGateways()
	w.runFallback()
	team, err := w.Cluster.NewNamespace(w.Context(), "team", nil)
	w.Must(err)
	w.Args = append(w.Args, "--namespaces="+team)
	w.backends("web")
	w.podService(team, "api")
	first := w.Certificate("first", "shop.example.com", certs.ECDSASEC1)
	second := w.Certificate("second", "api.example.com", certs.ECDSASEC1)
	third := w.Certificate("third", "calls.example.com", certs.ECDSASEC1)
	w.secureService("calls", "https")
	const fromAll = "allowedRoutes: {namespaces: {from: All}}"
	w.Gateway(
		"edge",
		"{name: http, protocol: HTTP, port: 80, "+fromAll+"}",
		"{name: shop, protocol: HTTPS, port: 443, hostname: shop.example.com, tls: {certificateRefs: [{name: first}]}}",
		"{name: api, protocol: HTTPS, port: 443, hostname: api.example.com, tls: {certificateRefs: [{name: second}]}, "+
			fromAll+"}",
		"{name: calls, protocol: HTTPS, port: 443, hostname: calls.example.com, tls: {certificateRefs: [{name: third}]}}",
		"{name: tcp, protocol: TCP, port: 9000}",
	)
	const toWeb, toAPI = "backendRefs: [{name: web, port: 80}]", "backendRefs: [{name: api, port: 80}]"
	route := func(name, section, rest string) {
		w.ApplyAPI("HTTPRoute", name,
			fmt.Sprintf("{parentRefs: [{namespace: %s, name: edge, sectionName: %s}], %s}", w.Namespace, section, rest))
	}
	route("to-https", "http",
		"rules: [{filters: [{type: RequestRedirect, requestRedirect: {scheme: https, statusCode: 301}}]}]")
	route("shop", "shop", "rules: [{"+toWeb+"}]")
	route(team+"/api", "api", "rules: [{"+toAPI+"}, {matches: [{path: {value: /admin}, method: POST}], "+toAPI+"}]")
	w.ApplyAPI("GRPCRoute", "calls", `{parentRefs: [{name: edge, sectionName: calls}],
		rules: [{matches: [{method: {service: shop.Orders}}], backendRefs: [{name: calls, port: 80}]}]}`)
	w.ApplyAPI("TCPRoute", "raw", "{parentRefs: [{name: edge}], rules: [{"+toWeb+"}]}")
	w.Start()

	v := visitor{address: w.Programmed("edge"), trust: []certs.Chain{first, second, third}}
	w.reaches(v, map[string]string{
		"http://shop.example.com/a?b=c":             "301https://shop.example.com/a?b=c",
		"http://api.example.com/":                   "301https://api.example.com/",
		"http://other.example.com/":                 "500",
		"https://shop.example.com/":                 "web",
		"https://api.example.com/":                  "api",
		"https://api.example.com/admin/":            "api",
		"https://calls.example.com/shop.Orders/Get": "calls HTTP/2.0",
		"https://calls.example.com/shop.Other/Get":  "404",
		"http://anything:9000/":                     "web",
	})
	w.HasCondition("HTTPRoute", team+"/api",
		"Accepted=True", "PartiallyInvalid=True/UnsupportedValue: Dropped Rule spec.rules[1]: Octavia cannot match")

	t.Log("a narrower route wins over the redirect, which HAProxy looks at first; other requests go on meanwhile")
	stop := w.keepVisiting(v, "https://shop.example.com/", "https://api.example.com/")
	route(team+"/challenge", "http", `hostnames: [shop.example.com], rules: [{`+toAPI+`,
		matches: [{path: {value: /challenge}, headers: [{name: token, value: "-a b#'&"}]}]}]`)
	solver := visitor{address: v.address, header: http.Header{"Token": {"-a b#'&"}}}
	w.reaches(solver, map[string]string{
		shop + "challenge/x": "api", shop + "other": "301https://shop.example.com/other",
	})
	w.reaches(v, map[string]string{shop + "challenge/x": "301https://shop.example.com/challenge/x"})

	t.Log("so do regular expressions, with all that is special to Python, HAProxy or PCRE")
	route(team+"/challenge", "http", `rules: [{`+toAPI+`, matches: [{
		path: {type: RegularExpression, value: '(?i)/v\d{1,2}/[^/&]+(\.json|&)'},
		headers: [{name: Token, type: RegularExpression, value: "-[a-c] .#'[&\"\\\\]"}]}]}]`)
	w.reaches(solver, map[string]string{
		shop + "V12/a.JSON": "api", shop + "v1/a&?q": "api", "http://other.example.com/v1/a.json": "api",
		shop + "v123/a.json": "301https://shop.example.com/v123/a.json",
		shop + "v1/a.json/b": "301https://shop.example.com/v1/a.json/b",
	})
	solver.header.Set("Token", "-A b#'&")
	w.reaches(solver, map[string]string{shop + "v1/a.json": "301https://shop.example.com/v1/a.json"})
	stop()

	w.destroyGateway("edge")
	w.Eventually(func() error {
		return scene.Equal("what is said of a route", w.Conditions("HTTPRoute", team+"/api"), "")
	})
}
