package simulation

import (
	"slices"
	"testing"
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/test/simulation/world"
)

// Moving targets to another zone. The judge sees to the floor.

var outsideTheVPC = setup{Kind: world.Kind{Outside: true}}

func inNodeZones(s *world.Spec) { s.AWS.Zone = v1beta1.ZoneNode }

func (s *story) expectMoved() {
	s.t.Helper()
	s.Run(5 * time.Minute)
	if slices.ContainsFunc(s.pool.Members, func(m world.Member) bool { return m.Registered() && m.Zone == "all" }) {
		s.errorf("a target is still in the zone all")
	}
}

func TestAMoveCountsOnNoTargetThatExclusiveRemovesWithIt(t *testing.T) {
	tell(t, outsideTheVPC, func(s *story, c *world.Cluster) {
		s.addVMs(6)
		s.serve(4)
		c.EditBinding("x", func(spec *world.Spec) { exclusive(spec); inNodeZones(spec) })
		s.expectSize(time.Minute, 5)
	})
}

func TestAMoveKeepsTheFloorOfPodsThatHaveJustFailed(t *testing.T) {
	tell(t, outsideTheVPC, func(s *story, c *world.Cluster) {
		s.serve(4)
		edit(c, failProbe, 1, 2)
		s.Run(20 * time.Second)
		c.EditBinding("x", inNodeZones)
		s.expectSize(time.Minute, 2)
	})
}

func TestAMoveKeepsTheFloorOfEveryBindingOfItsTarget(t *testing.T) {
	tell(t, outsideTheVPC, func(s *story, c *world.Cluster) {
		s.bind(c, "y", "web", minServing("100%"))
		s.serve(4, minServing("0"))
		c.EditBinding("x", inNodeZones)
		s.expectKept(4)
	})
}

func TestRegisteringATargetAgainIsNoMove(t *testing.T) {
	tell(t, outsideTheVPC, func(s *story, c *world.Cluster) {
		start(c, "web", 1, 2, 3)
		s.bind(c, "x", "web")
		s.runUntil(registers)
		c.Crash(20 * time.Second)
		c.EditBinding("x", inNodeZones)
		s.expectMoved()
	})
}

func TestTargetsMoveWhenTheBindingThatKeptThemInPlaceGoes(t *testing.T) {
	tell(t, outsideTheVPC, func(s *story, c *world.Cluster) {
		s.bind(c, "y", "web")
		s.serve(3)
		c.EditBinding("y", inNodeZones)
		s.Run(time.Minute)
		c.Unbind("x")
		s.expectMoved()
	})
}
