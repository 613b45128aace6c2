//go:build openstack && clients

package openstack

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"hawser.dev/hawser/test/provision/scene"
	"hawser.dev/hawser/test/sandbox"
	"hawser.dev/hawser/test/tool"
)

// health returns what kstatus and Argo CD make of an object, such as "Current Healthy", and then their reasons.
// Argo CD has its own checks, and those of config/argocd/health.yaml.
func (w *world) health(r resource) (verdicts, reasons string) {
	w.Helper()
	obj, err := w.fetch(r)
	w.Must(err)
	kstatus, err := status.Compute(obj)
	w.Must(err)

	argocd, err := tool.Find("argocd")
	w.Must(err)
	patch, err := os.ReadFile("../../config/argocd/health.yaml")
	w.Must(err)
	manifest, err := obj.MarshalJSON()
	w.Must(err)
	settings := "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: argocd-cm}\n" + string(patch)
	check := exec.Command(argocd, "admin", "settings", "resource-overrides", "health",
		w.File("object.json", string(manifest)), "--argocd-cm-path="+w.File("settings.yaml", settings))
	check.Env = sandbox.Environ()
	out, err := check.CombinedOutput()
	if err != nil {
		w.Fatalf("argocd: %v: %s", err, out)
	}
	_, argo, _ := strings.Cut(string(out), "STATUS: ")
	argo, _, _ = strings.Cut(argo, "\n")
	return fmt.Sprint(kstatus.Status, " ", argo), fmt.Sprint(kstatus.Message, "; ", string(out), obj.Object["status"])
}

// judged waits until kstatus and Argo CD say so of each object.
func (w *world) judged(want string, resources ...resource) {
	w.Helper()
	for _, r := range resources {
		w.Eventually(func() error {
			got, reasons := w.health(r)
			return scene.Equal(fmt.Sprint(r.kind, " ", r.name, " (", reasons, ")"), got, want)
		})
	}
}

// The AWS here is test/elbsim.
func TestClientHealthChecksOfBindingsAndDrains(t *testing.T) {
	w, kubelet := newClientWorld(t)
	_, newGroup := w.simulateAWS(kubelet)
	own, theirs := newGroup(), newGroup()
	binding := resource{"hawser.dev/v1beta1", "TargetBinding", "shop"}
	foreign := resource{"elbv2.k8s.aws/v1beta1", "TargetGroupBinding", "blog"}
	drain := resource{"hawser.dev/v1beta1", "Drain", "out"}
	applyDrain := func(force bool) {
		w.Apply(fmt.Sprintf(`{apiVersion: hawser.dev/v1beta1, kind: Drain, metadata: {name: out},
			spec: {force: %t}}`, force))
	}
	w.app("shop")
	w.app("blog")
	w.Apply(fmt.Sprintf(`{apiVersion: hawser.dev/v1beta1, kind: TargetBinding, metadata: {name: shop},
		spec: {service: {name: shop}, aws: {targetGroupARN: %q}}}`, own.ARN))
	w.targetGroupBinding("blog", theirs)
	w.judged("InProgress Progressing", binding)
	// Its CRD is another project's, and gives it no status that kstatus would wait for.
	w.judged("Current Progressing", foreign)

	w.Start()
	w.judged("Current Healthy", binding, foreign)
	w.Must(scene.Equal("targets", []int{len(own.Targets()), len(theirs.Targets())}, "[1 1]"))

	t.Log("a Drain that would leave nothing needs a person, unless it is forced")
	applyDrain(false)
	w.judged("Failed Degraded", drain)
	w.Must(w.Hawser.Stop())
	applyDrain(true)
	w.judged("InProgress Progressing", drain)
	w.Start()
	w.judged("Current Healthy", drain, binding)

	own.Delete()
	theirs.Delete()
	w.Restart()
	w.judged("Failed Degraded", binding, foreign)
}

// kstatus has no rules for these kinds, and so calls each Current whatever its controller says.
func TestClientHealthChecksOfIngressesGatewaysAndRoutes(t *testing.T) {
	w, _ := newClientWorld(t)
	const api = "gateway.networking.k8s.io/v1"
	gateway, route := resource{api, "Gateway", "edge"}, resource{api, "HTTPRoute", "shop"}
	ingress := resource{"networking.k8s.io/v1", "Ingress", "shop"}
	split := func(stable, canary int) {
		w.HTTPRoute("shop", "edge", fmt.Sprintf(
			"{backendRefs: [{name: stable, port: 80, weight: %d}, {name: canary, port: 80, weight: %d}]}",
			stable,
			canary,
		))
	}
	// stall keeps the cloud from taking any write until the result is called.
	stall := func() func() {
		gate := make(chan struct{})
		w.watch(func(_ string, forward func()) {
			<-gate
			forward()
		})
		resume := sync.OnceFunc(func() { close(gate) })
		w.Cleanup(resume)
		return resume
	}
	w.ServeGateways()
	w.app("stable")
	w.app("canary")
	w.Gateway("edge", "{name: http, protocol: HTTP, port: 80}")
	split(100, 0)
	w.Ingress("shop", nil, "default stable")
	resume := stall()
	w.Start()
	w.HasCondition("Gateway", "edge", "Programmed=False/Pending: the load balancer is being built")
	w.judged("Current Progressing", gateway, ingress)

	resume()
	w.judged("Current Healthy", gateway, route, ingress)
	v := visitor{address: w.Programmed("edge")}
	w.Must(scene.Equal("the first requests",
		[]string{v.get(w.Context(), shop), visitor{address: w.Published("shop")}.get(w.Context(), shop)},
		"[stable stable]"))

	resume = stall()
	split(0, 100)
	w.HasCondition("HTTPRoute", "shop", "ResolvedRefs=True")
	w.judged("Current Progressing", route)
	resume()
	w.judged("Current Healthy", route)
	w.Must(scene.Equal("the first request after a step", v.get(w.Context(), shop), "canary"))

	w.HTTPRoute("shop", "edge", "{backendRefs: [{name: absent, port: 80}]}")
	w.judged("Current Degraded", route)
	w.Gateway("edge", "{name: http, protocol: example.com/other, port: 80}")
	w.judged("Current Degraded", gateway)
}
