package simulation

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/api/v1beta1/drain"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/test/simulation/world"
)

// blueAndGreen gives the two clusters the addresses from 1 and from 11 on.
func (s *story) blueAndGreen(blue, green int) {
	for n := 2; n <= blue; n++ {
		start(s.first, "web", n)
	}
	for n := 11; n < 11+green; n++ {
		start(s.second, "web", n)
	}
	s.Run(time.Minute)
}

func keeping(keep string) drain.Spec { return drain.Spec{Keep: new(intstr.Parse(keep))} }

func TestDrainedTargetsComeBackWhenTheOtherSideStopsServing(t *testing.T) {
	stories(t, func(s *story, blue, green *world.Cluster) {
		s.blueAndGreen(4, 4)
		blue.SetDrain(keeping("25%"))
		s.expectSize(20*time.Second, 5)
		blue.Crash(0)
		s.expectSize(time.Hour, 5)
		edit(green, breakDown, 11, 12, 13, 14)
		s.expectSize(world.FailAfter+6*time.Second, 8)
		s.Run(time.Second)
		if r := s.leaders[blue].drain; r.Targets.Held != 3 || r.Problems[0].Reason != "NothingElseServes" {
			s.errorf("the report is %+v", r)
		}
		edit(green, repair, 11, 12, 13, 14)
		s.expectSize(time.Minute, 5)
	})
}

func TestKeepPicksTheSameTargetsEachTime(t *testing.T) {
	stories(t, func(s *story, blue, _ *world.Cluster) {
		s.blueAndGreen(8, 8)
		picked := map[string]string{}
		for _, keep := range []string{"50%", "25%", "0", "25%", "50%", "100%", "25%"} {
			blue.SetDrain(keeping(keep))
			blue.Crash(0)
			s.Run(time.Minute)
			now := fmt.Sprint(s.pool.Targets())
			if before, seen := picked[keep]; seen && before != now {
				s.errorf("keep %s left %s, and then %s", keep, before, now)
			}
			picked[keep] = now
		}
		s.expectSize(0, 10)
	})
}

func TestTheFloorHoldsAgainstADrain(t *testing.T) {
	stories(t, func(s *story, blue, green *world.Cluster) {
		s.blueAndGreen(6, 2)
		blue.SetDrain(keeping("0"))
		s.expectSize(time.Hour, 4)
		if counts := s.leaders[blue].drain.Targets; counts.Remaining != 2 || counts.Held != 2 {
			s.errorf("the report has %+v", counts)
		}
		start(green, "web", 13, 14)
		s.expectSize(time.Minute, 4)
		if counts := s.leaders[blue].drain.Targets; counts != (drain.Counts{Matching: 6}) {
			s.errorf("with more on the other side, the report has %+v", counts)
		}
	})
}

func TestRenamingABindingKeepsWhatTheFloorHoldsAgainstADrain(t *testing.T) {
	stories(t, func(s *story, blue, _ *world.Cluster) {
		s.blueAndGreen(6, 2)
		blue.SetDrain(keeping("0"))
		s.expectSize(time.Minute, 4)
		rename(blue, "x", "y")
		s.expectSize(time.Minute, 4)
	})
}

func TestADrainedPoolKeepsItsFloorWhileItsBindingPointsElsewhere(t *testing.T) {
	for name, detour := range map[string]string{"the same group by its name": "a", "a mistyped name": "typo"} {
		t.Run(name, func(t *testing.T) {
			stories(t, func(s *story, blue, green *world.Cluster) {
				s.blueAndGreen(6, 6)
				blue.SetDrain(keeping("0"))
				s.expectSize(time.Minute, 6)
				for _, pool := range []v1beta1.AWSPool{{TargetGroupName: detour}, {TargetGroupARN: s.pool.ID}} {
					blue.EditBinding("x", func(spec *world.Spec) { spec.AWS = &pool })
					s.Run(20 * time.Second)
				}

				blue.SetDrain(keeping("1"))
				s.expectSize(20*time.Second, 7)
				edit(green, breakDown, 11, 12)
				s.Run(time.Minute)
				blue.SetDrain(keeping("0"))
				s.Run(time.Minute)
				if counts := s.leaders[blue].drain.Targets; counts.Held != 1 {
					s.errorf("5 of 12 serve, and the report has %+v", counts)
				}
			})
		})
	}
}

func TestDeletingOneOfTwoBindingsOfTheSameTargetsLowersNoFloor(t *testing.T) {
	stories(t, func(s *story, blue, _ *world.Cluster) {
		s.bind(blue, "y", "web")
		s.blueAndGreen(6, 2)
		blue.SetDrain(keeping("50%"))
		s.expectSize(time.Minute, 5)
		blue.Crash(0)
		blue.Unbind("x")
		s.Run(time.Minute)
		blue.SetDrain(keeping("0"))
		s.expectSize(time.Minute, 4)
	})
}

func TestClustersThatDrainAtOnceDoNotEmptyThePool(t *testing.T) {
	stories(t, func(s *story, blue, green *world.Cluster) {
		s.blueAndGreen(4, 4)
		blue.SetDrain(keeping("0"))
		green.SetDrain(keeping("0"))
		s.expectSize(time.Hour, 2) // What the other cluster removes lowers the base, down to a cluster's own four.
	})
}

func TestNorDoTheyWithNoFloor(t *testing.T) {
	stories(t, func(s *story, blue, green *world.Cluster) {
		for _, c := range []*world.Cluster{blue, green} {
			c.EditBinding("x", func(spec *world.Spec) { spec.MinServing = new(intstr.FromInt32(0)) })
		}
		s.blueAndGreen(4, 4)
		blue.SetDrain(keeping("0"))
		green.SetDrain(keeping("0"))
		for range 240 {
			if s.Run(250 * time.Millisecond); len(s.pool.Targets()) == 0 {
				s.errorf("the pool is empty")
				return
			}
		}
	})
}

func TestADrainTakesTheTargetsOfAZoneThatHasStoppedReporting(t *testing.T) {
	stories(t, func(s *story, blue, _ *world.Cluster) {
		s.blueAndGreen(1, 2)
		cutOffNodes(blue)
		s.expectAfter(time.Minute, 1, true)
		blue.SetDrain(drain.Spec{Zones: []string{blue.Node(pod(blue, 1).Node).Zone}})
		s.expectAfter(20*time.Second, 1, false)
	})
}

func TestANewPodThatIsDrainedPassesItsGateAndIsNeverRegistered(t *testing.T) {
	stories(t, func(s *story, _, green *world.Cluster) {
		green.SetDrain(keeping("0"))
		startGated(green, 11, false)
		s.Run(5 * time.Second)
		if open := pod(green, 11).GateOpen; !open || s.count(registers) > 0 {
			s.errorf("the gate is open: %t; registrations: %d", open, s.count(registers))
		}
		green.SetDrain(keeping("1"))
		s.expectAfter(time.Second, 11, true)
	})
}

// The role of the binding that is left is another account's, so it finds no such group.
func TestNothingIsAdoptedFromTheLastReadOfABindingThatHasGone(t *testing.T) {
	stories(t, func(s *story, first, second *world.Cluster) {
		start(second, "web", 2)
		s.bind(first, "y", "web", role(world.OtherAccountsRole))
		first.EditBinding("x", retain)
		s.Run(time.Minute)
		first.Unbind("x")
		s.runUntil("the finalizer of x is released")
		s.Run(plan.WithdrawAfter) // Until then, x may come back.
		first.SetDrain(drain.Spec{})
		s.Run(time.Second)
		if status := s.leaders[first].statuses["y"]; status != nil &&
			status.Targets.Registered+status.Targets.Foreign > 0 {
			s.errorf("a binding that cannot find its group reports %+v", status.Targets)
		}
	})
}

// No binding could bring it back, so the Drain does not take it. But whoever waits for the Drain must know of it.
func TestADrainIsNotDoneWhileATargetThatWasLeftBehindServes(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.addVMs(3)
		s.pool.AddByHand(target(1))
		s.serve(1)
		c.Unbind("x")
		s.Run(time.Minute)
		c.SetDrain(drain.Spec{})
		s.expectKept(4)
		status := s.leaders[c].drain
		if status.Targets.Remaining != 1 || !strings.Contains(status.Problems[0].Message, "release --left-behind") {
			s.errorf("the Drain says %+v", status)
		}
	})
}
