package e2e

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/test/elbsim"
)

// A binding goes while another of its pool means the same targets, and has never seen them ready.

func TestRenamingABindingWhileItsNodesAreCutOffRemovesNone(t *testing.T) {
	w, nodes, group, b := nodePortWorld(t, lag)
	load := w.serving(group, b, 2)
	for _, node := range nodes {
		must(t, w.kubelet.SetNodeReady(t.Context(), node.Name, corev1.ConditionUnknown))
	}
	w.expectHeld(b, 2, resolve.Silent)

	renamed := b.DeepCopy()
	renamed.ObjectMeta = w.meta("renamed")
	w.remove(b)
	w.create(renamed)
	w.expectGone(b)
	w.expectHeld(renamed, 2, resolve.Silent)
	w.expectDeregistered(group)
	w.expectNoLoss(load)

	w.remove(renamed)
	w.expectTargets(group)
}

func TestABindingThatGoesLeavesUnreadyPodsToTheFloorOfAnother(t *testing.T) {
	w := newWorld(t)
	group := w.laggingGroup(elbsim.IPTargets)
	w.deploy("web", 4)
	twin := w.service("twin")
	twin.Spec.Selector = w.service("web").Spec.Selector
	w.create(w.service("web"), twin)
	w.start()
	old := w.bind("web", group.ARN)
	load := w.serving(group, old, 4)
	w.failProbes(w.pods("web"), true)
	w.expectHeld(old, 2, resolve.Retired)

	next := w.bind("twin", group.ARN)
	w.remove(old)
	w.expectGone(old)
	w.expectHeld(next, 2, resolve.Retired, "its floor of 2")
	w.expectSize(group, 2, quiet)
	w.expectNoLoss(load)
}

func TestATenantCannotTakeAnothersTargetOver(t *testing.T) {
	w := newWorld(t)
	other := w.otherTeam()
	group := w.sim.AddGroup(elbsim.GroupOptions{})
	w.deploy("web", 1)
	w.create(w.service("web"))
	w.start(w.configFlag("policy: {rules: [{namespaces: ['*'], pools: ['*']}]}"))
	own := w.bind("web", group.ARN)
	w.expectTargets(group, w.targets("web")...)

	target := w.targets("web")[0]
	other.external("grab", w.pods("web")[0].Status.PodIP)
	other.expectProblem(other.bind("grab", group.ARN), target, "AdoptionRefused")
	w.remove(own)
	w.expectGone(own)
	w.eventually(func() error {
		return contains(fmt.Sprint(group.Calls().Of(elbsim.DeregisterTargets).Targets()), target)
	})
}
