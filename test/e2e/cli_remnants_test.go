package e2e

import (
	"fmt"
	"testing"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/test/elbsim"
)

func TestTargetsThatWereLeftBehindAreShownAndCanBeReleased(t *testing.T) {
	w := newWorld(t)
	group := w.sim.AddGroup(elbsim.GroupOptions{})
	w.deploy("web", 2)
	pods := w.pods("web")
	group.Register(vm, targetOf(pods[0]), targetOf(pods[1]))
	svc := w.service("web", annotation.TargetGroup, group.ARN)
	w.create(svc)
	w.start()
	b := w.onlyBinding()
	w.expectReady(b)
	w.expectSettled()
	w.edit(svc, func() { delete(svc.Annotations, annotation.TargetGroup) })
	w.expectGone(b)

	w.expectOutput(w.command("status", "--hawser-namespace="+w.ns), 0, b.Name+" Deleted", "2 targets")
	for _, object := range []string{"service/web", "pod/" + pods[0].Name, "targetbinding/" + b.Name} {
		w.expectOutput(w.scoped("explain", object), 0,
			targetOf(pods[0]).String(), "It stays until its pod or node ends", "--left-behind")
	}

	w.expectOutput(w.scoped("release", group.ARN, "--left-behind", "--yes"), 0, "Nothing was changed")
	byAddress := fmt.Sprintf("--cidr=%s/32", pods[0].Status.PodIP)
	w.expectOutput(w.scoped("release", group.ARN, byAddress, "--include-live", "--yes"), 0, "Deregistered 1 target")
	w.expectOutput(w.scoped("release", group.ARN, "--left-behind", "--include-live", "--yes"), 0,
		"Deregistered 1 target")
	w.expectTargets(group, vm.String())
	w.expectNothingLeft()
}

func TestAMistypedARNDoesNotHideThePoolThatStillServes(t *testing.T) {
	w := newWorld(t)
	group := w.sim.AddGroup(elbsim.GroupOptions{})
	w.deploy("web", 2)
	w.create(w.service("web"))
	w.start()
	b := w.bind("web", group.ARN)
	w.expectCounts(b, v1beta1.TargetCounts{Wanted: 2, Registered: 2, Healthy: 2})

	w.edit(b, func() { b.Spec.AWS.TargetGroupARN += "0" })
	w.expectStalled(b, "PoolNotFound", "2 targets in "+group.ARN)
	w.expectOutput(w.command("status", "--hawser-namespace="+w.ns), 0, "targetbinding/web Moved")
	pod := w.pods("web")[0]
	out := w.expectOutput(w.scoped("explain", "pod/"+pod.Name), 0,
		"service/web → "+group.Name, "✓ pod/"+pod.Name+" → target "+targetOf(pod).String())
	if contains(out, "✗ pod/") == nil {
		t.Error("a pod that gets traffic is marked as failed")
	}
}
