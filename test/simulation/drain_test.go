package simulation

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/api/v1beta1/drain"
	"hawser.dev/hawser/internal/binding/engine"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/cloud"
)

var zones = []string{"zone-a", "zone-b"}

// drainSome makes or edits the cluster's Drain.
func (c *cluster) drainSome(a, b int) {
	spec := drain.Spec{Keep: new(intstr.Parse(pick([]string{"0", "0", "0", "25%", "50%", "1", "100%"}, a)))}
	if b%3 == 2 {
		spec.Zones = []string{pick(zones, b/3)}
	}
	c.setDrain(spec)
}

func (c *cluster) setDrain(spec drain.Spec) {
	next := &drain.Drain{ObjectMeta: metav1.ObjectMeta{Name: "out", UID: types.UID(strconv.Itoa(c.w.next()))}}
	if len(c.drains) > 0 {
		next = c.drains[0].DeepCopy()
	}
	next.Spec = spec
	next.Generation++
	c.w.logf("%s: Drain of the zones %v keeps %v", c.name, spec.Zones, spec.Keep)
	c.storeDrains(next)
}

func (c *cluster) undrain(_, _ int) { c.storeDrains() }

func (c *cluster) storeDrains(all ...*drain.Drain) {
	c.drains = all
	c.events = append(c.events, func(e *engine.Engine) { e.SetDrains(all) })
	c.noteWants()
	c.deliver()
}

// drainMatches reports whether the cluster's Drain matches a target that is wanted.
func (c *cluster) drainMatches(p placed) bool {
	if len(c.drains) == 0 {
		return false
	}
	for _, wanted := range c.wanted {
		if l, ok := wanted[p]; ok {
			node := l.node
			if node == "" {
				node = c.pods[l.pod].node
			}
			spec := c.drains[0].Spec
			return len(spec.Zones) == 0 || spec.Zones[0] == c.nodes[node].Labels[corev1.LabelTopologyZone]
		}
	}
	return false
}

// checkDrain holds a cluster that has settled to guarantee 8: where another side serves, the Drain leaves
// what it keeps and what the floor holds, and where nothing else serves, it leaves all.
func (c *cluster) checkDrain(g *group) {
	matching, registered := plan.Set{}, 0
	for p := range c.now {
		if p.group != g || !c.drainMatches(p) {
			continue
		}
		matching[p.Target] = true
		if g.holds(p.Target) {
			registered++
		}
	}
	if len(matching) == 0 || g.deleted {
		return
	}
	keep, _ := intstr.GetScaledValueFromIntOrPercent(c.drains[0].Spec.Keep, len(matching), true)
	keep = min(keep, len(matching))
	anyElse, otherSide := false, false
	for t := range g.members {
		if g.serves(t) && !matching[t] {
			anyElse = true
			otherSide = otherSide || c.now[placed{g, t}] || c.ever[placed{g, t}] == nil && !c.exclusive
		}
	}
	holds := slices.ContainsFunc(bindingNames, func(name string) bool { return c.reports[name].Held != nil })
	switch {
	case !anyElse && registered < len(matching):
		c.w.violate("guarantee 8: %s keeps targets out of %s, where nothing else serves", c.name, g.name)
	case registered < keep, registered > keep && otherSide && !holds:
		c.w.violate("guarantee 8: %s has %d of %d matching targets in %s, and should keep %d",
			c.name, registered, len(matching), g.name, keep)
	}
}

// checkDrains checks the Drains that are left when all has settled, and then deletes them.
func (w *world) checkDrains() {
	if !slices.ContainsFunc(w.clusters, func(c *cluster) bool { return len(c.drains) > 0 }) {
		return
	}
	w.expectQuiet()
	w.each(func(c *cluster) {
		for _, g := range w.groups {
			c.checkDrain(g)
		}
	})
	w.logf("the Drains are deleted")
	w.each(func(c *cluster) { c.undrain(0, 0) })
	w.run(plan.SwitchLimit + time.Minute)
}

// blueAndGreen gives the two clusters the addresses from 1 and from 11 on.
func (s *story) blueAndGreen(blue, green int) {
	for n := 2; n <= blue; n++ {
		s.clusters[0].startPod(0, n)
	}
	for n := 11; n < 11+green; n++ {
		s.clusters[1].startPod(0, n)
	}
	s.run(time.Minute)
}

func keeping(keep string) drain.Spec { return drain.Spec{Keep: new(intstr.Parse(keep))} }

func TestDrainedTargetsComeBackWhenTheOtherSideStopsServing(t *testing.T) {
	stories(t, func(s *story, blue, green *cluster) {
		s.blueAndGreen(4, 4)
		blue.setDrain(keeping("25%"))
		s.expectSize(20*time.Second, 5)
		blue.crash(0, 0)
		s.expectSize(time.Hour, 5)
		for n := range 4 {
			green.breakPod(n, 0)
		}
		s.expectSize(failAfter+6*time.Second, 8)
		if r := blue.drainReport; r.Targets.Held != 3 || r.Problems[0].Reason != engine.ReasonNothingElseServes {
			t.Errorf("the report is %+v", r)
		}
		for n := range 4 {
			green.breakPod(n, 0)
		}
		s.expectSize(time.Minute, 5)
	})
}

func TestKeepPicksTheSameTargetsEachTime(t *testing.T) {
	stories(t, func(s *story, blue, _ *cluster) {
		s.blueAndGreen(8, 8)
		picked := map[string]string{}
		for _, keep := range []string{"50%", "25%", "0", "25%", "50%", "100%", "25%"} {
			blue.setDrain(keeping(keep))
			blue.crash(0, 0)
			s.run(time.Minute)
			now := fmt.Sprint(s.group.targets())
			if before, seen := picked[keep]; seen && before != now {
				t.Errorf("keep %s left %s, and then %s", keep, before, now)
			}
			picked[keep] = now
		}
		s.expectSize(0, 10)
	})
}

func TestTheFloorHoldsAgainstADrain(t *testing.T) {
	stories(t, func(s *story, blue, green *cluster) {
		s.blueAndGreen(6, 2)
		blue.setDrain(keeping("0"))
		s.expectSize(time.Hour, 4)
		if counts := blue.drainReport.Targets; counts.Remaining != 2 || counts.Held != 2 {
			t.Errorf("the report has %+v", counts)
		}
		green.startPod(0, 13)
		green.startPod(0, 14)
		s.expectSize(time.Minute, 4)
		if counts := blue.drainReport.Targets; counts != (drain.Counts{Matching: 6}) {
			t.Errorf("with more on the other side, the report has %+v", counts)
		}
	})
}

func TestRenamingABindingKeepsWhatTheFloorHoldsAgainstADrain(t *testing.T) {
	stories(t, func(s *story, blue, _ *cluster) {
		s.blueAndGreen(6, 2)
		blue.setDrain(keeping("0"))
		s.expectSize(time.Minute, 4)
		blue.renameBinding(0, 0)
		s.expectSize(time.Minute, 4)
	})
}

func TestADrainedPoolKeepsItsFloorWhileItsBindingPointsElsewhere(t *testing.T) {
	for name, detour := range map[string]func(s *story) v1beta1.AWSPool{
		"the same group by its name": func(s *story) v1beta1.AWSPool {
			return v1beta1.AWSPool{TargetGroupName: s.group.name}
		},
		"a mistyped name": func(*story) v1beta1.AWSPool { return v1beta1.AWSPool{TargetGroupName: "typo"} },
	} {
		t.Run(name, func(t *testing.T) {
			stories(t, func(s *story, blue, green *cluster) {
				s.blueAndGreen(6, 6)
				blue.setDrain(keeping("0"))
				s.expectSize(time.Minute, 6)
				for _, pool := range []v1beta1.AWSPool{detour(s), {TargetGroupARN: s.group.arn}} {
					blue.apply(bindingNames[0], func(spec *v1beta1.TargetBindingSpec) { spec.AWS = &pool })
					s.run(20 * time.Second)
				}

				blue.setDrain(keeping("1"))
				s.expectSize(20*time.Second, 7)
				green.breakPod(0, 0)
				green.breakPod(1, 0)
				s.run(time.Minute)
				blue.setDrain(keeping("0"))
				s.run(time.Minute)
				if blue.drainReport.Targets.Held != 1 {
					t.Errorf("5 of 12 serve, and the report has %+v", blue.drainReport.Targets)
				}
			})
		})
	}
}

func TestDeletingOneOfTwoBindingsOfTheSameTargetsLowersNoFloor(t *testing.T) {
	stories(t, func(s *story, blue, _ *cluster) {
		blue.bind(1, 3)
		s.blueAndGreen(6, 2)
		blue.setDrain(keeping("50%"))
		s.expectSize(time.Minute, 5)
		blue.crash(0, 0)
		blue.unbind(0, 0)
		s.run(time.Minute)
		blue.setDrain(keeping("0"))
		s.expectSize(time.Minute, 4)
	})
}

func TestClustersThatDrainAtOnceDoNotEmptyThePool(t *testing.T) {
	stories(t, func(s *story, blue, green *cluster) {
		s.blueAndGreen(4, 4)
		blue.setDrain(keeping("0"))
		green.setDrain(keeping("0"))
		s.expectSize(time.Hour, 4)
	})
}

func TestADrainTakesTheTargetsOfAZoneThatHasStoppedReporting(t *testing.T) {
	stories(t, func(s *story, blue, _ *cluster) {
		s.blueAndGreen(1, 2)
		blue.cutOffNodes(0, 0)
		s.expectAfter(time.Minute, 1, true)
		node := blue.nodes[blue.pods[blue.somePod(0)].node]
		blue.setDrain(drain.Spec{Zones: []string{node.Labels[corev1.LabelTopologyZone]}})
		s.expectAfter(20*time.Second, 1, false)
	})
}

func TestANewPodThatIsDrainedPassesItsGateAndIsNeverRegistered(t *testing.T) {
	stories(t, func(s *story, _, green *cluster) {
		green.setDrain(keeping("0"))
		name := green.addPod("web", address(11).ID, gated)
		s.run(5 * time.Second)
		if !green.pods[name].gateOpen || s.count("register=true") > 0 {
			t.Errorf("the gate is open: %t; registrations: %d", green.pods[name].gateOpen, s.count("register=true"))
		}
		green.setDrain(keeping("1"))
		s.run(time.Second)
		if !s.group.holds(cloud.Target{ID: address(11).ID, Port: port}) {
			t.Error("raising keep registered nothing")
		}
	})
}

// The role of the binding that is left is another account's, so it finds no such group.
func TestNothingIsAdoptedFromTheLastReadOfABindingThatHasGone(t *testing.T) {
	stories(t, func(s *story, first, second *cluster) {
		second.startPod(0, 2)
		first.copyBinding("x", "y")
		first.apply("y", func(spec *v1beta1.TargetBindingSpec) { spec.AWS.RoleARN = otherAccountsRole })
		first.apply("x", func(spec *v1beta1.TargetBindingSpec) { spec.DeletionPolicy = v1beta1.DeletionRetain })
		s.run(time.Minute)
		first.unbind(0, 0)
		for first.bindings["x"] != nil {
			s.run(time.Millisecond)
		}
		first.setDrain(drain.Spec{})
		s.run(time.Second)
		if counts := first.reports["y"].Status.Targets; counts.Registered+counts.Foreign > 0 {
			t.Errorf("a binding that cannot find its group reports %+v", counts)
		}
	})
}
