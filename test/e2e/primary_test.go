package e2e

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/test/elbsim"
)

// One pod serves, and the application decides which. The floor must not overrule that.

func noFloor(b *v1beta1.TargetBinding) { b.Spec.MinServing = new(intstr.FromInt32(0)) }

func targetOf(pod corev1.Pod) elbsim.Target { return elbsim.Target{ID: pod.Status.PodIP, Port: 8080} }

// slowGroup has a health check that no target passes until the test says so.
func (w *world) slowGroup() *elbsim.Group {
	return w.sim.AddGroup(elbsim.GroupOptions{ManualHealth: true})
}

// passCheck makes a binding's only pod healthy, and waits until Hawser has seen that.
func (w *world) passCheck(group *elbsim.Group, b *v1beta1.TargetBinding, pod corev1.Pod) {
	w.t.Helper()
	group.SetHealth(targetOf(pod), elbsim.Health{State: elbsim.Healthy})
	w.expectStatus(b, func(s v1beta1.TargetBindingStatus) error {
		if s.Targets.Healthy != 1 || s.Targets.Held > 0 {
			return fmt.Errorf("the counts are %+v", s.Targets)
		}
		return nil
	})
}

func TestADemotedPrimaryLeavesWhetherOrNotAnotherTakesOver(t *testing.T) {
	w := newWorld(t)
	group := w.slowGroup()
	w.deploy("db", 2)
	pods := w.pods("db")
	first, second := pods[0], pods[1]
	setRole := func(pod corev1.Pod, role string) { w.edit(&pod, func() { pod.Labels["role"] = role }) }
	setRole(first, "primary")
	svc := w.service("db")
	svc.Spec.Selector["role"] = "primary"
	w.create(svc)
	w.start()
	b := w.bind("db", group.ARN)
	w.passCheck(group, b, first)

	t.Log("the label moves, and the new primary has not passed its health check")
	setRole(first, "standby")
	setRole(second, "primary")
	w.expectTargets(group, targetOf(second).String())

	t.Log("the new primary fences itself by its probe, and has no successor")
	w.passCheck(group, b, second)
	w.failProbes([]corev1.Pod{second}, true)
	w.expectTargets(group)
}

func TestWithNoFloorAPageThatIsNeverHealthyTakesOver(t *testing.T) {
	w := newWorld(t)
	group := w.slowGroup()
	w.deploy("web", 1)
	w.deploy("maintenance", 1)
	svc := w.service("web")
	w.create(svc)
	w.start()
	w.passCheck(group, w.bind("web", group.ARN, noFloor), w.pods("web")[0])

	w.edit(svc, func() { svc.Spec.Selector["app"] = "maintenance" })
	w.expectTargets(group, w.targets("maintenance")...)
}
