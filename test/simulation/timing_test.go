package simulation

import (
	"testing"
	"time"

	"hawser.dev/hawser/test/simulation/history"
	"hawser.dev/hawser/test/simulation/world"
)

func TestATargetRemovedByHandIsBackWithin45Seconds(t *testing.T) {
	stories(t, func(s *story, _, _ *world.Cluster) {
		s.pool.RemoveByHand(target(1))
		s.expectAfter(45*time.Second, 1, true)
	})
}

func TestAnAddressThatItsFormerOwnerRemovesLateIsBackWithin10Seconds(t *testing.T) {
	for _, late := range []time.Duration{time.Second, time.Minute} {
		stories(t, func(s *story, first, second *world.Cluster) {
			first.Kill()
			kill(first, 1)
			start(second, "web", 1)
			s.Run(late)
			first.Elect()
			s.expectAfter(10*time.Second, 1, true)
			if s.count(deregisters) != 1 {
				s.errorf("the former owner did not remove the address once")
			}
		})
	}
}

func TestARegistrationThatArrivesAfterItsRemovalIsRemovedOnceMore(t *testing.T) {
	stories(t, func(s *story, first, _ *world.Cluster) {
		start(first, "web", 2)
		s.runUntil(": ledger ")
		// The leader dies with the call on its way, and the pod dies too.
		first.Kill()
		kill(first, 2)
		first.Elect()
		s.expectAfter(time.Minute, 2, false)
		s.pool.AddByHand(target(2))
		s.expectAfter(time.Minute, 2, false)
		s.Run(time.Minute)
		s.pool.AddByHand(target(2))
		s.expectAfter(10*time.Minute, 2, true)
	})
}

func TestANewLeaderDoesNotSpendTheLastRemovalOnALaggingRead(t *testing.T) {
	stories(t, func(s *story, first, _ *world.Cluster) {
		start(first, "web", 2)
		s.Run(time.Minute)
		// The address is removed, and registered again by a call that is still on its way when the leader dies.
		edit(first, failProbe, 2)
		s.Run(time.Second)
		edit(first, passProbe, 2)
		s.runUntil(": ledger ")
		first.Kill()
		kill(first, 2)
		first.Elect()
		s.runUntil(deregisters)
		s.runUntil(": ledger ")
		first.SetFaults(world.LaggingReads)
		first.Elect()
		s.Run(5 * time.Second)
		s.pool.AddByHand(target(2))
		s.expectAfter(3*time.Minute, 2, false)
	})
}

func TestWithNoFloorOldTargetsLeaveAtOnce(t *testing.T) {
	stories(t, func(s *story, first, _ *world.Cluster) {
		first.EditBinding("x", minServing("0"))
		selectApp(first, "web", "nothing")
		s.expectAfter(time.Second, 1, false)
	})
}

func TestOldTargetsWithNoSuccessorStayUntilTheyEnd(t *testing.T) {
	stories(t, func(s *story, first, _ *world.Cluster) {
		selectApp(first, "web", "nothing")
		s.expectAfter(time.Hour, 1, true)
		kill(first, 1)
		s.expectAfter(time.Second, 1, false)
	})
}

func TestNeitherTimeNorRestartsWearTheFloorDown(t *testing.T) {
	stories(t, func(s *story, first, _ *world.Cluster) {
		start(first, "web", 2, 3, 4, 5, 6, 7, 8)
		s.Run(time.Minute)
		failAllProbes(first)
		s.expectSize(time.Second, 4)
		for range 3 {
			s.expectSize(11*time.Minute, 4)
			first.Crash(40 * time.Second)
		}
		// The four that left are deleted, which halves the base.
		for n := 1; n <= 8; n++ {
			if !s.pool.Member(target(n)).Registered() {
				kill(first, n)
			}
		}
		s.expectSize(2*time.Minute, 2)
	})
}

// The most targets that ever served were six. But three of those have ended, so the floor rests on a later five.
func TestAFloorThatRestsOnALaterPeakIsNotWornDownEither(t *testing.T) {
	for _, restart := range []bool{false, true} {
		stories(t, func(s *story, first, _ *world.Cluster) {
			start(first, "web", 2, 3, 4, 5, 6)
			s.expectSize(time.Minute, 6)
			edit(first, failProbe, 1, 2, 3)
			s.expectSize(time.Minute, 3)
			kill(first, 1, 2, 3)
			start(first, "web", 7, 8)
			s.expectSize(time.Minute, 5)

			failAllProbes(first)
			s.expectSize(time.Minute, 2)
			if restart {
				first.Crash(0)
			}
			s.expectSize(time.Hour, 2)
		})
	}
}

func TestClustersThatLoseTheSameDatabaseKeepTheFloorOfOneBetweenThem(t *testing.T) {
	stories(t, func(s *story, first, second *world.Cluster) {
		start(first, "web", 2, 3, 4)
		start(second, "web", 5, 6, 7, 8)
		s.Run(time.Minute)
		failAllProbes(first)
		failAllProbes(second)
		s.expectSize(time.Hour, 2) // What the other cluster removes lowers the base, down to a cluster's own four.
	})
}

// The address of a pod that is gone is registered once more just before its next pod's turn. Reads meanwhile still
// show the first pod's health.
func TestAGateStaysShutOnAnAddressThatIsRegisteredTwice(t *testing.T) {
	stories(t, func(s *story, first, _ *world.Cluster) {
		first.SetFaults(world.LaggingReads)
		kill(first, 1)
		s.expectAfter(time.Second, 1, false)
		startGated(first, 1, true)
		s.expectAfter(200*time.Millisecond, 1, true)

		kill(first, 1)
		startGated(first, 1, true)
		s.Run(2 * time.Minute)
		if pod(first, 1).GateOpen {
			s.errorf("the gate is open")
		}
		edit(first, repair, 1)
		s.Run(time.Minute)
		if !pod(first, 1).GateOpen {
			s.errorf("the gate stays shut on the pod's own health")
		}
	})
}

func TestAGateThatStaysShutIsPolledLessAndLess(t *testing.T) {
	stories(t, func(s *story, first, _ *world.Cluster) {
		readsIn := func(d time.Duration) int {
			before := first.Reads
			s.Run(d)
			return first.Reads - before
		}
		startGated(first, 2, true)
		early := readsIn(20 * time.Second)
		s.Run(10 * time.Minute)
		if late := readsIn(time.Minute); early < 30 || late > 3 {
			s.errorf("%d reads in the first 20 s, and %d in the eleventh minute", early, late)
		}
		edit(first, repair, 2)
		s.Run(time.Minute)
		if !pod(first, 2).GateOpen {
			s.errorf("the gate stays shut on a healthy target")
		}
	})
}

func TestABindingWhoseRoleFailsDelaysNoOther(t *testing.T) {
	for _, failing := range []string{world.DeniedRole, world.OtherAccountsRole} {
		stories(t, func(s *story, first, _ *world.Cluster) {
			s.bind(first, "a", "api", role(failing)) // Its name sorts first.
			start(first, "api", 9)
			first.Crash(0)
			s.Run(time.Minute + s.UpTo(time.Minute))
			first.Terminate(pod(first, 1).Name, 12*time.Second)
			s.expectAfter(50*time.Millisecond, 1, false)
			start(first, "web", 2)
			s.expectAfter(300*time.Millisecond, 2, true)
			s.expectAfter(time.Hour, 9, false)
		})
	}
}

// What the first binding knows of the address is about its former pod, and no event of its own Service corrects that.
func TestAnAddressThatPassesToAnotherBindingsPodStallsNoRemoval(t *testing.T) {
	stories(t, func(s *story, first, _ *world.Cluster) {
		s.bind(first, "x", "api", role(world.DeniedRole))
		s.Run(time.Minute)
		kill(first, 1)
		s.Run(time.Minute)
		start(first, "web", 1, 2)
		s.bind(first, "y", "web")
		s.expectAfter(time.Minute, 2, true)
		edit(first, failProbe, 2)
		s.expectAfter(2*time.Second, 2, false)
	})
}

func TestALeaderThatCannotWriteItsLedgerLeaksNoTarget(t *testing.T) {
	stories(t, func(s *story, first, _ *world.Cluster) {
		first.SetFaults(world.FailingAPI)
		start(first, "web", 2)
		s.Run(200 * time.Millisecond)
		first.Kill()
		kill(first, 2)
		first.Elect()
		history.Settle(s.World, s.judge, true)
		s.expectSize(0, 1)
	})
}

func TestADeregistrationWaitsForNoKubernetesWrite(t *testing.T) {
	stories(t, func(s *story, first, _ *world.Cluster) {
		first.SetFaults(world.FailingAPI)
		first.Terminate(pod(first, 1).Name, 12*time.Second)
		s.expectAfter(50*time.Millisecond, 1, false)
	})
}

func TestAfterARestartAChangeNeedsNoCloudRead(t *testing.T) {
	stories(t, func(s *story, first, _ *world.Cluster) {
		first.Kill()
		kill(first, 1)
		start(first, "web", 2)
		first.Elect()
		reads := first.Reads
		s.expectAfter(400*time.Millisecond, 1, false)
		s.expectAfter(0, 2, true)
		if writes := s.count(registers) + s.count(deregisters); first.Reads != reads || writes != 2 {
			s.errorf("%d reads and %d writes", first.Reads-reads, writes)
		}
	})
}

// While the controller manager is down, an EndpointSlice lists pods that are gone. With no health check, the load
// balancer says nothing either, so only the pods show that those targets serve nobody.
func TestTheFloorDoesNotCountOnADeadPodThatIsStillListed(t *testing.T) {
	const alive, dead = 1, 2
	for name, c := range map[string]struct {
		deadPodsService string
		faults          world.Fault
	}{
		"of the same binding":                 {"web", world.SlowEndpoints},
		"of another binding":                  {"api", world.SlowEndpoints},
		"that the cache of pods has not lost": {"api", world.SlowEndpoints | world.StalePods},
	} {
		t.Run(name, func(t *testing.T) {
			tell(t, setup{Kind: world.Kind{Unchecked: true}}, func(s *story, first *world.Cluster) {
				// A pool that one pod serves has a floor only if it asks for one.
				s.bind(first, "x", "web", minServing("1"))
				s.bind(first, "y", "api", minServing("1"))
				start(first, "web", alive)
				start(first, c.deadPodsService, dead)
				s.expectSize(time.Minute, 2)

				// The slices have heard that the living pod is no longer selected, and then hear nothing more.
				first.SetFaults(world.StaleSlices)
				edit(first, label("none"), alive)
				first.SetFaults(world.StaleSlices | c.faults)
				kill(first, dead)
				first.SetFaults(c.faults)
				s.expectAfter(5*time.Minute, alive, true)
			})
		})
	}
}

func TestDeletingThePodsThatHaveLeftEmptiesNoPool(t *testing.T) {
	for _, pods := range []int{2, 6} {
		tell(t, setup{}, func(s *story, c *world.Cluster) {
			s.serve(pods)
			failAllProbes(c)
			s.expectSize(time.Minute, pods/2)
			for range 3 {
				for n := 1; n <= pods; n++ {
					if !s.pool.Member(target(n)).Registered() {
						kill(c, n)
					}
				}
				s.Run(time.Minute)
			}
			c.Crash(time.Second)
			s.expectSize(time.Hour, 1)
		})
	}
}

func TestAPodThatLeftAndEndedWhileNothingWasHeldIsOutOfTheBase(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.serve(2)
		edit(c, failProbe, 1)
		s.expectSize(5*time.Second, 1)
		kill(c, 1)
		s.Run(time.Second)
		edit(c, failProbe, 2)
		s.expectSize(5*time.Second, 0)
	})
}

// Each query of pods is a watch at the API server, and a first start can have thousands of pools.
func TestAdoptingAWholePoolWatchesNoPods(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		start(c, "api", 5)
		s.pool.AddByHand(target(5))
		s.bind(c, "x", "api", exclusive)
		s.expectKept(1)
		if s.leaders[c].view.cached.podsWatched {
			s.errorf("it asked for a cache of pods")
		}
	})
}
