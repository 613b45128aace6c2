package e2e

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/sandbox"
)

func (w *world) nodeIn(zone string) sandbox.Node { return w.node(sandbox.Node{Zone: zone}) }

func TestARolloutIntoADrainedZoneKeepsTheFloor(t *testing.T) {
	w := newWorld(t)
	w.installWebhook()
	drained, serving := w.nodeIn("eu-west-1a"), w.nodeIn("eu-west-1b")
	group := w.groupToDrain("", elbsim.IPTargets)
	w.create(w.service("web"))
	w.start()
	b := w.bind("web", group.ARN, drainFor(3*lag))
	w.awaitWebhook("web")
	web := sandbox.Deployment(w.ns, "web", 2)
	w.ownNodes(&web.Spec.Template.Spec)
	web.Spec.Template.Spec.NodeName = serving.Name
	w.create(web)
	w.rolledOut(web)
	load := w.serving(group, b, 2)
	zone := w.ownDrain()
	zone.Spec.Zones = []string{drained.Zone}
	w.create(zone)

	w.edit(web, func() { web.Spec.Template.Spec.NodeName = drained.Name })
	w.eventually(func() error {
		said := ""
		for _, pod := range w.pods("web") {
			said += fmt.Sprint(pod.Status.Conditions)
		}
		return contains(said, "would take the pool under its floor")
	})
	w.expectSize(group, 1, quiet)
	w.expectOutput(w.undrainCommand(), 0, "Undrained")
	w.rolledOut(web)
	w.expectNoLoss(load)
}

func TestAHostNetworkRolloutGoesOnPastAnExcludedNode(t *testing.T) {
	w := newWorld(t)
	w.installWebhook()
	nodes := w.nodes(4)
	group := w.laggingGroup(elbsim.InstanceTargets)
	w.create(w.service("web"))
	w.start()
	b := w.bind("web", group.ARN, drainFor(3*lag))
	w.awaitWebhook("web")
	w.editNode(nodes[3], cordoned)
	web := sandbox.Deployment(w.ns, "web", 3)
	w.ownNodes(&web.Spec.Template.Spec)
	web.Spec.Template.Spec.HostNetwork = true
	w.create(web)
	w.rolledOut(web)
	load := w.serving(group, b, 3)

	// The first new pod has nowhere else to go.
	w.editNode(nodes[3], func(n *corev1.Node) { labelledOut(n); n.Spec.Unschedulable = false })
	w.edit(web, func() { newVersion(&web.Spec.Template) })
	w.rolledOut(web)
	w.expectNoLoss(load)
}

func TestDrainTakesAServiceAPodAndByForceTheLast(t *testing.T) {
	w := newWorld(t)
	group, unshared := w.groupToDrain("", elbsim.IPTargets), w.groupToDrain("-api", elbsim.IPTargets)
	w.deploy("web", 2)
	w.deploy("api", 1)
	w.create(w.service("web"), w.service("api"))
	w.start()
	b := w.bind("web", group.ARN)
	load := w.serving(unshared, w.bind("api", unshared.ARN), 1)
	w.expectCounts(b, v1beta1.TargetCounts{Wanted: 2, Registered: 2, Healthy: 2})
	pods := w.pods("web")

	w.expectOutput(w.drainCommand("--pod=wbe", "--yes"), 1, `there is no pod "`+w.ns+`/wbe"`)
	w.expectOutput(w.drainCommand("--service=", "--yes"), 1, "--service is empty")
	w.expectOutput(w.drainCommand("--pod", pods[0].Name, "--yes"), 0, "has taken 1 target out of 1 pool")
	w.expectExactly(group, at8080(pods[1].Status.PodIP)...)
	w.expectOutput(w.undrainCommand(), 0, "2 of 2 targets serving")

	w.expectOutput(w.drainCommand("--service=web", "--yes"), 1, "stay for now", "or at once with force")
	w.expectOutput(w.drainCommand("--force", "--yes"), 0, "service "+w.ns+"/web; keep 0; forced",
		"all its requests would fail", "has taken 2 targets out of 1 pool")
	w.expectExactly(group)
	w.expectNoLoss(load)
}

func TestWithCrossZoneOffADrainKeepsAZonesLastTargets(t *testing.T) {
	w := newWorld(t)
	a, other := w.nodeIn("eu-west-1a"), w.nodeIn("eu-west-1b")
	group := w.sim.AddGroup(elbsim.GroupOptions{Name: w.ns, CrossZone: elbsim.CrossZoneOff, DeregistrationDelay: lag})
	w.podOn(a, "a", nil)
	w.podOn(other, "b", nil)
	w.create(w.service("web"))
	w.start()
	w.expectCounts(w.bind("web", group.ARN), v1beta1.TargetCounts{Wanted: 2, Registered: 2, Healthy: 2})

	w.expectOutput(w.drainCommand("--zone", a.Zone, "--yes"), 1, group.Name+" 0 0 2 of this cluster", "zonal shift")
	w.hawser.Kill()
	w.start()
	w.expectSize(group, 2, 3*quiet)
	w.expectDeregistered(group)
	w.expectOutput(w.drainCommand("--force", "--yes"), 0, "has taken 1 target out")
	left := group.TargetsIn(elbsim.Healthy)
	if len(left) != 1 || !slices.Contains(w.targets("web"), fmt.Sprint(left[0])) {
		t.Errorf("the group has %v", left)
	}
}
