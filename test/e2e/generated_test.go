package e2e

import (
	"slices"
	"testing"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/binding/source/service"
	"hawser.dev/hawser/test/elbsim"
)

// What a user asks of a generated binding outlasts the edit of the annotation that replaces or deletes it.

func TestSuspensionPassesToTheBindingThatReplacesAGeneratedOne(t *testing.T) {
	w := newWorld(t)
	group := w.sim.AddGroup(elbsim.GroupOptions{})
	svc, slice := w.external("web", "10.0.2.1", "10.0.2.2")
	w.edit(svc, func() { svc.Annotations = map[string]string{annotation.TargetGroup: group.ARN} })
	w.start()
	old := w.onlyBinding()
	w.expectReady(old)
	w.edit(old, func() { old.Spec.Suspend = true })
	w.expectCondition(old, v1beta1.ConditionReady, "Suspended")

	w.setEndpoints(slice, "10.0.2.2", "10.0.2.3")
	w.edit(svc, func() { svc.Annotations[annotation.TargetGroup] = "http=" + group.ARN })
	asked, err := service.Bindings(svc)
	must(t, err)
	next := asked[0]
	w.expectCondition(next, v1beta1.ConditionReconciling, "Suspended")
	w.expectSteady(group, at8080("10.0.2.1", "10.0.2.2")...)

	w.edit(next, func() { next.Spec.Suspend = false })
	w.expectGone(old)
	w.expectTargets(group, at8080("10.0.2.2", "10.0.2.3")...)
}

func TestRetainCountsInTheEditThatUnbindsAService(t *testing.T) {
	w := newWorld(t)
	group := w.sim.AddGroup(elbsim.GroupOptions{})
	svc, _ := w.external("web", "10.0.2.1")
	w.edit(svc, func() { svc.Annotations = map[string]string{annotation.TargetGroup: group.ARN} })
	w.start()
	w.expectReady(w.onlyBinding())

	w.edit(svc, func() { svc.Annotations = map[string]string{annotation.DeletionPolicy: "Retain"} })
	w.expectNothingLeft()
	w.expectDeregistered(group)
}

func TestRetainFreesAGeneratedBindingThatIsBeingDeleted(t *testing.T) {
	w := newWorld(t)
	group := w.sim.AddGroup(elbsim.GroupOptions{})
	svc, _ := w.external("web", "10.0.2.1")
	w.edit(svc, func() { svc.Annotations = map[string]string{annotation.TargetGroup: group.ARN} })
	w.start()
	b := w.onlyBinding()
	w.expectReady(b)

	w.sim.AllowOnly(elbsim.DescribeTargetHealth, elbsim.RegisterTargets)
	w.edit(svc, func() { svc.Annotations = nil })
	w.expectStalled(b, "AccessDenied")
	w.edit(svc, func() { svc.Annotations = map[string]string{annotation.DeletionPolicy: "Retain"} })
	w.expectNothingLeft()
	w.expectDeregistered(group)
}

func TestAGroupThatAnEditLeavesGetsNoPodOfThatEditsSelector(t *testing.T) {
	w := newWorld(t)
	old, next := w.sim.AddGroup(elbsim.GroupOptions{}), w.sim.AddGroup(elbsim.GroupOptions{})
	w.deploy("web", 1)
	w.deploy("admin", 1)
	svc := w.service("web", annotation.TargetGroup, old.ARN)
	w.create(svc)
	w.start()
	w.expectReady(w.onlyBinding())

	w.edit(svc, func() { svc.Spec.Selector["app"], svc.Annotations[annotation.TargetGroup] = "admin", next.ARN })
	w.expectTargets(next, w.targets("admin")...)
	registered := old.Calls().Of(elbsim.RegisterTargets).Targets()
	if !slices.Equal(registered, w.targets("web")) {
		t.Errorf("the old group got %v", registered)
	}
}
