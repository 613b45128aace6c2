package e2e

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/test/elbsim"
)

func TestExplainTakesAnAlertsLabelsAsTheyArePasted(t *testing.T) {
	w := newWorld(t)
	group := w.sim.AddGroup(elbsim.GroupOptions{Name: w.ns})
	w.external("web", "10.0.7.1")
	w.start()
	w.expectReady(w.bind("web", group.ARN))
	dimension := group.ARN[strings.Index(group.ARN, "targetgroup/"):]
	for _, pasted := range []string{
		w.ns + "/web", `binding="` + w.ns + `/web",`, "TargetGroup=" + dimension, group.ARN + ",", group.Name,
	} {
		w.expectOutput(w.scoped("explain", pasted, "-n", "default"), 0, "targetbinding/web is Ready")
	}
	w.expectOutput(w.scoped("explain", w.ns+"/wbe"), 1, "there is no targetbinding wbe in namespace "+w.ns)
	w.expectOutput(w.scoped("explain", "servise/web"), 1, `no kind "servise"`)
}

func TestExplainFindsADrainedNodeAndAHeldPod(t *testing.T) {
	w := newWorld(t)
	nodes := w.nodes(2)
	svc := w.service("web")
	svc.Spec.Type = corev1.ServiceTypeNodePort
	w.create(svc)
	pod := w.podOn(nodes[1], "first", nil)
	w.start()
	byNode := w.bind("web", w.groupToDrain("", elbsim.InstanceTargets).ARN, named("ports"), w.selectOwnNodes)
	byPod := w.bind("web", w.groupToDrain("-pods", elbsim.IPTargets).ARN)
	w.expectCounts(byNode, v1beta1.TargetCounts{Wanted: 2, Registered: 2, Healthy: 2})
	w.expectOutput(w.drainCommand("--node", nodes[0].Name, "--yes"), 0)
	for _, name := range []string{nodes[0].InstanceID, nodes[0].IP} {
		out := w.expectOutput(w.scoped("explain", name), 0, "node/"+nodes[0].Name, "Drain "+w.ns+" takes it out")
		must(t, lacks(out, nodes[1].InstanceID))
	}
	w.expectOutput(w.undrainCommand(), 0)

	w.edit(svc, func() { svc.Spec.Selector["app"] = "wbe" })
	w.expectHeld(byPod, 1, resolve.Replaced, "Nothing takes its place")
	w.expectOutput(w.scoped("explain", "pod/"+pod.Name), 0, "no Service selects", pod.Status.PodIP+":8080", "but held")
}
