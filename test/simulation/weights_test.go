package simulation

import (
	"testing"
	"time"

	"hawser.dev/hawser/test/simulation/world"
)

// withOnePercent gives the Service web a share that is too small for each of its pods to have a weight.
func (s *story) withOnePercent(c *world.Cluster, pods int) {
	start(c, "api", 11)
	s.bind(c, "y", "api", weight(99))
	s.serve(pods, weight(1), minServing("1"))
}

func TestAPodOfASmallShareIsCheckedBeforeItsGateOpens(t *testing.T) {
	tell(t, octavia, func(s *story, c *world.Cluster) {
		s.withOnePercent(c, 4)
		startGated(c, 8, true)
		startGated(c, 9, false)
		s.Run(time.Minute)
		if broken, sound := pod(c, 8).GateOpen, pod(c, 9).GateOpen; broken || !sound {
			s.errorf("the broken pod's gate is open: %t; the sound one's: %t", broken, sound)
		}
	})
}

func TestASmallShareSwitchesToMorePodsThanItHasWeight(t *testing.T) {
	tell(t, octavia, func(s *story, c *world.Cluster) {
		s.withOnePercent(c, 3)
		start(c, "green", 4, 5, 6, 7, 8)
		selectApp(c, "web", "green")
		s.expectSize(time.Minute, 1+5)
	})
}

func TestAPodThatIsNotReadyGainsNoWeightWhileItsSliceLags(t *testing.T) {
	tell(t, octavia, func(s *story, c *world.Cluster) {
		start(c, "api", 5)
		s.bind(c, "y", "api", weight(100))
		s.serve(1, weight(0))
		c.SetFaults(world.SlowEndpoints)
		edit(c, failProbe, 1)
		s.Run(5 * time.Second)
		c.EditBinding("x", weight(100))
		s.Run(time.Minute)
		if has := s.pool.Member(target(1)).Weight; has != 0 {
			s.errorf("its weight is %d", has)
		}
	})
}
