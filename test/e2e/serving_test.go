package e2e

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/sandbox"
)

func (w *world) expectServing(b *v1beta1.TargetBinding, want string) {
	w.t.Helper()
	w.expectStatus(b, func(s v1beta1.TargetBindingStatus) error {
		c := meta.FindStatusCondition(s.Conditions, v1beta1.ConditionServing)
		if c == nil || fmt.Sprint(c.Status, "/", c.Reason) != want {
			return fmt.Errorf("want Serving=%s, have %+v", want, c)
		}
		return nil
	})
}

func (w *world) expectSample(name string, want float64, labels ...string) {
	w.t.Helper()
	metrics, err := w.hawser.Metrics(w.t.Context())
	must(w.t, err)
	if got, _ := metrics.Sum(name, labels...); got != want {
		w.t.Errorf("%s%v is %v, want %v", name, labels, got, want)
	}
}

func TestADeadPoolDoesNotLookFine(t *testing.T) {
	w := newWorld(t)
	group := w.sim.AddGroup(elbsim.GroupOptions{Name: w.ns, ManualHealth: true})
	svc, _ := w.external("web", "10.0.6.1", "10.0.6.2")
	w.start()
	check := func(code int, texts ...string) {
		w.expectOutput(w.scoped("check", "--probe-writes=false"), code, texts...)
	}
	check(0, "aws takes the credentials here")
	b := w.bind(svc.Name, group.ARN)
	w.expectServing(b, "False/Starting")
	setAll := func(health elbsim.Health) {
		for _, address := range []string{"10.0.6.1", "10.0.6.2"} {
			group.SetHealth(elbsim.Target{ID: address, Port: 8080}, health)
		}
	}
	w.expectTargets(group, "10.0.6.1:8080", "10.0.6.2:8080")
	setAll(elbsim.Health{State: elbsim.Unhealthy, Reason: "Target.ResponseCodeMismatch"})
	w.expectServing(b, "False/NoHealthyTarget")
	w.expectEvent("TargetBinding", "web", "NotServing", "health check")
	w.expectOutput(w.command("status"), 0, "targetbinding/web NotServing")
	check(1, "NoHealthyTarget for "+w.ns+"/web")
	binding := "binding=" + w.ns + "/web"
	w.expectSample("hawser_binding_outage", 1, binding)
	w.expectSample("hawser_binding_targets", 2, binding, "state=wanted")

	t.Log("explain takes what an alarm shows")
	dimension := group.ARN[strings.Index(group.ARN, "targetgroup/"):]
	for _, paged := range []string{group.ARN, dimension, "10.0.6.2", " 10.0.6.2:8080"} {
		w.expectOutput(
			w.scoped("explain", paged),
			0,
			"targetbinding/web is NotServing",
			"10.0.6.2:8080",
			"ResponseCodeMismatch",
		)
	}
	w.expectOutput(w.scoped("explain", "10.0.6.9"), 1, "is no target or pod of this cluster")
	w.expectOutput(w.scoped("explain", group.ARN+"0"), 1, "no binding names the pool")
	out, err := w.scoped("explain", "10.0.6.2").CombinedOutput()
	must(t, cmp.Or(err, lacks(string(out), "10.0.6.1:8080")))

	setAll(elbsim.Health{State: elbsim.Healthy})
	w.expectServing(b, "True/Healthy")
	w.expectEvent("TargetBinding", "web", "Serving", "reach its targets")
	w.expectSample("hawser_binding_outage", 0, binding)
	w.expectSample("hawser_binding_targets", 2, binding, "state=healthy")
	check(0)
}

func lacks(text, part string) error {
	if strings.Contains(text, part) {
		return fmt.Errorf("%q should not be in:\n%s", part, text)
	}
	return nil
}

func TestPodsThatCannotStartAreAnOutageAndHavingNoneIsNot(t *testing.T) {
	w := newWorld(t)
	w.installWebhook()
	node := w.nodes(1)[0]
	svc := w.service("web")
	svc.Spec.Type = corev1.ServiceTypeNodePort
	w.create(svc)
	w.start()
	byPod := w.bind("web", w.laggingGroup(elbsim.IPTargets).ARN)
	ports := w.sim.AddGroup(elbsim.GroupOptions{Type: elbsim.InstanceTargets, ManualHealth: true})
	byNode := w.bind("web", ports.ARN, named("ports"), w.selectOwnNodes)
	nodePort := svc.Spec.Ports[0].NodePort
	w.expectTargets(ports, instances(nodePort, node)...)
	ports.SetHealth(elbsim.Target{ID: node.InstanceID, Port: nodePort}, elbsim.Health{State: elbsim.Unhealthy})
	w.expectProblem(byNode, instances(nodePort, node)[0], "unhealthy")
	w.expectServing(byPod, "False/NoTargets")
	w.expectServing(byNode, "False/NoTargets")

	pod := sandbox.Pod(w.ns, "homeless", "web")
	pod.Spec.NodeSelector = map[string]string{"no": "where"}
	w.create(pod)
	w.expectServing(byPod, "False/NoReadyPod")
	w.expectServing(byNode, "False/NoHealthyTarget")
}

func TestASelectorThatHasLostItsPodsIsAnOutage(t *testing.T) {
	w := newWorld(t)
	node := w.nodes(1)[0]
	svc := w.service("web")
	svc.Spec.Type = corev1.ServiceTypeNodePort
	w.create(svc)
	pod := w.podOn(node, "first", nil)
	w.start()
	byPod := w.bind("web", w.sim.AddGroup(elbsim.GroupOptions{}).ARN)
	ports := w.sim.AddGroup(elbsim.GroupOptions{Type: elbsim.InstanceTargets, ProbeInterval: lag / 4})
	byNode := w.bind("web", ports.ARN, named("ports"), w.selectOwnNodes)
	w.expectServing(byPod, "True/Healthy")
	w.expectServing(byNode, "True/Healthy")

	t.Log("node ports fail at once, and a held pod serves until it ends")
	w.edit(svc, func() { svc.Spec.Selector["app"] = "wbe" })
	w.expectServing(byPod, "False/NoTargets")
	w.eventually(func() error { return contains(fmt.Sprint(ports.TargetsIn(elbsim.Unhealthy)), node.InstanceID) })
	// A new leader has to know it too, and reads the pools at once.
	w.hawser.Kill()
	w.start()
	w.expectServing(byNode, "False/NoHealthyTarget")
	w.expectServing(byPod, "False/NoTargets")
	w.remove(pod)
	w.expectGone(pod)
	w.expectServing(byPod, "False/NoReadyPod")
	w.hawser.Kill()
	w.start()
	w.awaitSeries("hawser_binding_outage", func(bindings float64) bool { return bindings == 2 })

	t.Log("a Service whose pods are gone is no outage, nor is changing its selector then")
	w.edit(svc, func() { svc.Spec.Selector["app"] = "web" })
	w.expectServing(byPod, "False/NoTargets")
	w.expectServing(byNode, "False/NoTargets")
	w.edit(svc, func() { svc.Spec.Selector["app"] = "next" })
	sandbox.Consistently(t, quiet, func() error {
		w.expectSample("hawser_binding_outage", 0)
		return nil
	})
}
