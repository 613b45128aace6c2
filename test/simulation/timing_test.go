package simulation

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/cloud"
)

// story is a world whose clusters each bind the Service web to the group a. Its clock is fake, so times are exact.
type story struct {
	*world
	t     *testing.T
	group *group
	log   []string
}

// stories runs a test with several seeds, since the engine's timers have jitter.
func stories(t *testing.T, test func(s *story, first, second *cluster)) {
	t.Helper()
	for seed := range uint64(20) {
		s := &story{t: t}
		s.world = newWorld(seed, 2,
			func(format string, args ...any) { s.log = append(s.log, fmt.Sprintf(format, args...)) })
		s.group = s.find("a")
		for _, c := range s.clusters {
			c.bind(0, 3)
		}
		s.clusters[0].startPod(0, 1)
		s.run(3*time.Minute + s.upTo(time.Minute))
		s.log = nil
		test(s, s.clusters[0], s.clusters[1])
		if s.violation != nil || t.Failed() {
			t.Fatalf("seed %d: %v\n%s", seed, s.violation, strings.Join(s.log, "\n"))
		}
	}
}

func (s *story) expectAfter(d time.Duration, n int, present bool) {
	s.t.Helper()
	s.run(d)
	if is := s.group.holds(address(n)); is != present {
		s.t.Errorf("after %v, %s is registered: %t", d, address(n), is)
	}
}

// noFloor is minServing: 0.
var noFloor = new(intstr.FromInt32(0))

func (s *story) count(line string) int { return strings.Count(strings.Join(s.log, "\n"), line) }

func TestATargetRemovedByHandIsBackWithin45Seconds(t *testing.T) {
	stories(t, func(s *story, _, _ *cluster) {
		s.group.set(address(1), false, nil)
		s.expectAfter(45*time.Second, 1, true)
	})
}

func TestAnAddressThatItsFormerOwnerRemovesLateIsBackWithin10Seconds(t *testing.T) {
	for _, late := range []time.Duration{time.Second, time.Minute} {
		stories(t, func(s *story, first, second *cluster) {
			first.engine = nil
			first.killPod(0, 0)
			second.startPod(0, 1)
			s.run(late)
			first.elect()
			s.expectAfter(10*time.Second, 1, true)
			if s.count("register=false") != 1 {
				t.Error("the former owner did not remove the address once")
			}
		})
	}
}

func TestARegistrationThatArrivesAfterItsRemovalIsRemovedOnceMore(t *testing.T) {
	stories(t, func(s *story, first, _ *cluster) {
		first.startPod(0, 2)
		for s.count("Pending:true") == 0 {
			s.run(time.Millisecond)
		}
		// The leader dies with the call on its way, and the pod dies too.
		first.engine = nil
		first.killPod(1, 0)
		first.elect()
		s.expectAfter(time.Minute, 2, false)
		s.group.set(address(2), true, nil)
		s.expectAfter(time.Minute, 2, false)
		s.group.set(address(2), true, nil)
		s.expectAfter(10*time.Minute, 2, true)
	})
}

func TestANewLeaderDoesNotSpendTheLastRemovalOnALaggingRead(t *testing.T) {
	stories(t, func(s *story, first, _ *cluster) {
		first.startPod(0, 2)
		s.run(time.Minute)
		// The address is removed, and registered again by a call that is still on its way when the leader dies.
		first.failProbe(1, 0)
		s.run(time.Second)
		s.log = nil
		first.failProbe(1, 0)
		for s.count("Pending:true") == 0 {
			s.run(time.Millisecond)
		}
		first.engine = nil
		first.killPod(1, 0)
		first.elect()
		for s.count("Removed:true") == 0 {
			s.run(time.Millisecond)
		}
		first.faults = laggingReads
		first.elect()
		s.run(5 * time.Second)
		s.group.set(address(2), true, nil)
		s.expectAfter(3*time.Minute, 2, false)
	})
}

func TestWithNoFloorOldTargetsWaitOnlyUpToTheLimit(t *testing.T) {
	stories(t, func(s *story, first, _ *cluster) {
		first.apply("x", func(spec *v1beta1.TargetBindingSpec) { spec.MinServing = noFloor })
		first.switchSelector(0, 1) // The new selector matches no pod.
		s.expectAfter(time.Minute, 1, true)
		first.crash(0, 0)
		s.expectAfter(plan.SwitchLimit-time.Minute-time.Second, 1, true)
		s.expectAfter(2*time.Second, 1, false)
	})
}

func TestOldTargetsWithNoSuccessorStayUntilTheyEnd(t *testing.T) {
	stories(t, func(s *story, first, _ *cluster) {
		first.switchSelector(0, 1)
		s.expectAfter(time.Hour, 1, true)
		first.killPod(0, 0)
		s.expectAfter(time.Second, 1, false)
	})
}

func (s *story) expectSize(after time.Duration, size int) {
	s.t.Helper()
	s.run(after)
	if got := s.group.targets(); len(got) != size {
		s.t.Errorf("after %v the group holds %v, want %d targets", after, got, size)
	}
}

func TestNeitherTimeNorRestartsWearTheFloorDown(t *testing.T) {
	stories(t, func(s *story, first, _ *cluster) {
		for n := 2; n <= 8; n++ {
			first.startPod(0, n)
		}
		s.run(time.Minute)
		first.failAllProbes(0, 0)
		s.expectSize(time.Second, 4)
		for range 3 {
			s.expectSize(plan.PeakWindow+time.Minute, 4)
			first.crash(7, 0)
		}
		// The four that left are deleted, which halves the peak.
		for _, name := range first.podNames() {
			if !s.group.holds(cloud.Target{ID: first.pods[name].address, Port: port}) {
				first.deletePod(name)
			}
		}
		s.expectSize(2*time.Minute, 2)
	})
}

// The most targets that ever served were six. But three of those have ended, so the floor rests on a later five.
func TestAFloorThatRestsOnALaterPeakIsNotWornDownEither(t *testing.T) {
	for _, restart := range []bool{false, true} {
		stories(t, func(s *story, first, _ *cluster) {
			for n := 2; n <= 6; n++ {
				first.startPod(0, n)
			}
			s.expectSize(time.Minute, 6)
			failing := first.podNames()[:3]
			for _, name := range failing {
				first.editPod(name, func(p *pod) { p.probeFails = true })
			}
			s.expectSize(time.Minute, 3)
			for _, name := range failing {
				first.deletePod(name)
			}
			first.startPod(0, 7)
			first.startPod(0, 8)
			s.expectSize(time.Minute, 5)

			first.failAllProbes(0, 0)
			s.expectSize(time.Minute, 3)
			if restart {
				first.crash(0, 0)
			}
			s.expectSize(time.Hour, 3)
		})
	}
}

func TestClustersThatLoseTheSameDatabaseKeepHalfBetweenThem(t *testing.T) {
	stories(t, func(s *story, first, second *cluster) {
		for n := 2; n <= 4; n++ {
			first.startPod(0, n)
		}
		for n := 5; n <= 8; n++ {
			second.startPod(0, n)
		}
		s.run(time.Minute)
		first.failAllProbes(3, 0)
		s.expectSize(time.Hour, 4)
	})
}

// A pod's cache can be behind its EndpointSlice's, so the address of a pod that is gone is registered
// once more just before its next pod's turn. Reads meanwhile still show the first pod's health.
func TestAGateStaysShutOnAnAddressThatIsRegisteredTwice(t *testing.T) {
	stories(t, func(s *story, first, _ *cluster) {
		first.faults = laggingReads
		first.killPod(0, 0)
		s.expectAfter(time.Second, 1, false)
		shortLived := first.addPod("web", address(1).ID, gated)
		first.editPod(shortLived, func(p *pod) { p.broken = true })
		s.expectAfter(200*time.Millisecond, 1, true)

		delete(first.pods, shortLived)
		next := first.addPod("web", address(1).ID, gated)
		first.editPod(next, func(p *pod) { p.broken = true })
		s.run(2 * time.Minute)
		if s.count("register=true") < 2 || first.pods[next].gateOpen {
			t.Errorf("%d registrations; the gate is open: %t", s.count("register=true"), first.pods[next].gateOpen)
		}
		first.editPod(next, func(p *pod) { p.broken = false })
		s.run(time.Minute)
		if !first.pods[next].gateOpen {
			t.Error("the gate stays shut on the pod's own health")
		}
	})
}

func TestAGateThatStaysShutIsPolledLessAndLess(t *testing.T) {
	stories(t, func(s *story, first, _ *cluster) {
		readsIn := func(d time.Duration) int {
			before := first.reads
			s.run(d)
			return first.reads - before
		}
		stuck := first.addPod("web", address(2).ID, gated)
		first.editPod(stuck, func(p *pod) { p.broken = true })
		early := readsIn(20 * time.Second)
		s.run(10 * time.Minute)
		if late := readsIn(time.Minute); early < 30 || late > 3 {
			t.Errorf("%d reads in the first 20 s, and %d in the eleventh minute", early, late)
		}
		first.editPod(stuck, func(p *pod) { p.broken = false })
		s.run(time.Minute)
		if !first.pods[stuck].gateOpen {
			t.Error("the gate stays shut on a healthy target")
		}
	})
}

func TestABindingWhoseRoleFailsDelaysNoOther(t *testing.T) {
	for _, role := range []string{deniedRole, otherAccountsRole} {
		stories(t, func(s *story, first, _ *cluster) {
			// Its name sorts first.
			first.apply("a", func(spec *v1beta1.TargetBindingSpec) {
				spec.Service.Name, spec.Mode = "api", v1beta1.ModePod
				spec.AWS = &v1beta1.AWSPool{TargetGroupARN: s.group.arn, RoleARN: role}
			})
			first.startPod(1, 9)
			first.crash(0, 0)
			s.run(time.Minute + s.upTo(time.Minute))
			first.stopPod(0, 6)
			s.expectAfter(50*time.Millisecond, 1, false)
			first.startPod(0, 2)
			s.expectAfter(300*time.Millisecond, 2, true)
			s.expectAfter(time.Hour, 9, false)
		})
	}
}

// What the first binding knows of the address is about its former pod, and no event of its own Service corrects that.
func TestAnAddressThatPassesToAnotherBindingsPodStallsNoRemoval(t *testing.T) {
	stories(t, func(s *story, first, _ *cluster) {
		first.apply(
			"x",
			func(spec *v1beta1.TargetBindingSpec) { spec.Service.Name, spec.AWS.RoleARN = "api", deniedRole },
		)
		s.run(time.Minute)
		first.killPod(0, 0)
		s.run(time.Minute)
		first.startPod(0, 1)
		first.startPod(0, 2)
		first.bind(1, 3)
		s.expectAfter(time.Minute, 2, true)
		first.failProbe(1, 0)
		s.expectAfter(2*time.Second, 2, false)
	})
}

func TestALeaderThatCannotWriteItsLedgerLeaksNoTarget(t *testing.T) {
	stories(t, func(s *story, first, _ *cluster) {
		first.faults = failingAPI
		first.startPod(0, 2)
		s.run(200 * time.Millisecond)
		first.engine = nil
		first.killPod(1, 0)
		first.elect()
		s.converge()
	})
}

func TestADeregistrationWaitsForNoKubernetesWrite(t *testing.T) {
	stories(t, func(s *story, first, _ *cluster) {
		first.faults = failingAPI
		first.stopPod(0, 6)
		s.expectAfter(50*time.Millisecond, 1, false)
	})
}

func TestAfterARestartAChangeNeedsNoCloudRead(t *testing.T) {
	stories(t, func(s *story, first, _ *cluster) {
		first.engine = nil
		first.killPod(0, 0)
		first.startPod(0, 2)
		first.elect()
		reads := first.reads
		s.expectAfter(400*time.Millisecond, 1, false)
		s.expectAfter(0, 2, true)
		if first.reads != reads || s.count("register=") != 2 {
			t.Errorf("%d reads and %d writes", first.reads-reads, s.count("register="))
		}
	})
}
