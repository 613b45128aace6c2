package e2e

import (
	"fmt"
	"testing"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/test/elbsim"
)

func TestExclusiveEvictsMachinesOnlyAsFarAsTheFloorAllows(t *testing.T) {
	w := newWorld(t)
	group := w.sim.AddGroup(elbsim.GroupOptions{})
	for i := range 5 {
		group.AddVM(elbsim.Target{ID: fmt.Sprint("10.0.0.", 5+i), Port: 80})
	}
	d := w.deploy("web", 1)
	w.create(w.service("web"))
	w.start()
	load := w.load(group, 5)
	w.bind("web", group.ARN, exclusive)

	t.Log("six served, so the pod and two machines stay")
	w.expectSize(group, 3, quiet)
	w.scale(d, 3)
	w.expectTargets(group, w.targets("web")...)
	w.expectNoLoss(load)
}

func TestAContestedPoolIsStillContestedAfterARestart(t *testing.T) {
	w := newWorld(t)
	group := w.sim.AddGroup(elbsim.GroupOptions{})
	group.Register(vm)
	w.external("web", "10.0.2.1")
	w.start()
	// With no floor nothing waits, so a second eviction would come at once.
	b := w.bind("web", group.ARN, exclusive, noFloor)
	w.expectTargets(group, "10.0.2.1:8080")
	group.Register(vm)
	w.expectStalled(b, "Contested", vm.String())

	must(t, w.hawser.Stop())
	w.start()
	w.create(w.slice("web", "more", "10.0.2.2"))
	w.expectStatus(b, func(s v1beta1.TargetBindingStatus) error {
		if s.Targets.Healthy != 2 {
			return fmt.Errorf("the new leader has not read the pool: %+v", s.Targets)
		}
		return nil
	})
	w.expectSteady(group, vm.String(), "10.0.2.1:8080", "10.0.2.2:8080")
	w.expectStalled(b, "Contested", vm.String())
}
