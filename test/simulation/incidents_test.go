package simulation

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/test/simulation/history"
	"hawser.dev/hawser/test/simulation/world"
)

// Ordinary events that can send traffic where it must not go, or empty a pool. Each story runs for long enough that
// the judge speaks first, wherever it has a rule.

var (
	unchecked = setup{Kind: world.Kind{Unchecked: true}}
	octavia   = setup{Kind: world.Kind{Octavia: true}}
)

// serve starts pods behind the binding x, and waits until they are healthy.
func (s *story) serve(pods int, changes ...func(*world.Spec)) {
	for n := 1; n <= pods; n++ {
		start(s.first, "web", n)
	}
	s.bind(s.first, "x", "web", changes...)
	s.Run(time.Minute + s.UpTo(time.Minute))
	s.log = nil
}

func (s *story) addVMs(count int) {
	for n := range count {
		s.pool.AddByHand(s.pool.VM(n))
	}
	s.Run(time.Minute)
}

func TestADemotedPrimaryLeavesAtOnce(t *testing.T) {
	for name, demote := range map[string]func(*world.Cluster){
		"its label moves": func(c *world.Cluster) {
			edit(c, label("standby"), 1)
			edit(c, label("web"), 2)
		},
		"it has no successor": func(c *world.Cluster) { edit(c, label("standby"), 1) },
		"its probe fails":     func(c *world.Cluster) { edit(c, failProbe, 1) },
		"a maintenance page takes over": func(c *world.Cluster) {
			c.EditBinding("x", minServing("0"))
			edit(c, breakDown, 2)
			selectApp(c, "web", "standby")
		},
	} {
		t.Run(name, func(t *testing.T) {
			tell(t, setup{}, func(s *story, c *world.Cluster) {
				s.pool.WarmUp = 20 * time.Second
				start(c, "standby", 2)
				s.serve(1)
				demote(c)
				s.expectAfter(5*time.Second, 1, false)
			})
		})
	}
}

func TestANodePortThatIsGivenUpLeadsToNoOtherNamespace(t *testing.T) {
	for _, takenAfter := range []time.Duration{time.Second, time.Minute} {
		tell(t, setup{}, func(s *story, c *world.Cluster) {
			s.serve(2, mode(v1beta1.ModeNodePort))
			port := c.Service("web").NodePort
			c.EditService("web", func(svc *world.Service) { svc.NodePort = 0 })
			s.Run(takenAfter)
			c.TakeNodePort(port)
			s.expectSize(5*time.Second, 0)
		})
	}
}

func TestAHeldTargetDoesNotRaiseTheFloorThatHoldsIt(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.serve(2, minServing("75%"))
		edit(c, label("debug"), 1)
		start(c, "web", 3)
		s.expectAfter(11*time.Minute, 1, false)
	})
}

func TestWithNoHealthCheckDeadMembersAreNotHeld(t *testing.T) {
	tell(t, unchecked, func(s *story, c *world.Cluster) {
		s.serve(4)
		edit(c, func(p *world.Pod) { p.Broken, p.ProbeFails = true, true }, 1, 2, 3)
		s.expectSize(5*time.Second, 1)
		edit(c, failProbe, 4)
		s.expectSize(time.Hour, 1)
	})
}

func TestRestoringANamespaceElsewhereEmptiesNoPool(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.serve(4)
		s.second.RestoreSlices(c, "web", 20*time.Second)
		s.bind(s.second, "x", "web")
		s.expectKept(4)
	})
}

func TestNodesThatListNoAddressStay(t *testing.T) {
	for _, m := range []v1beta1.Mode{v1beta1.ModeHost, v1beta1.ModeNodePort} {
		tell(t, setup{}, func(s *story, c *world.Cluster) {
			s.serve(3, mode(m))
			editNodes(c, func(n *world.Node) { n.Hidden = true })
			s.expectKept(3)
		})
	}
}

func TestASuspendedBindingIsDeletedBesideAnExclusiveOneAndItsTargetReappears(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.bind(c, "y", "api")
		s.serve(2, exclusive)

		// The leader dies with a registration on its way, so the next one has to watch for the target.
		start(c, "api", 5)
		s.runUntil(registers)
		c.Kill()
		kill(c, 5)
		c.Elect()
		s.expectAfter(5*time.Second, 5, false)

		c.EditBinding("y", suspend)
		s.Run(time.Second)
		c.Unbind("y")
		s.Run(time.Second)
		s.pool.AddByHand(target(5))
		for range 3 {
			s.Run(time.Minute)
			c.Crash(0)
		}
		s.expectSize(2*time.Minute, 2)
	})
}

func TestAPanicAboutOnePoolStallsNoOther(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		other := s.AddPool(world.Kind{Name: "b"})
		start(c, "api", 5)
		c.Bind("y", other.Spec("api", v1beta1.ModePod))
		s.serve(2)

		l := s.leaders[c]
		l.expectsPanics = true
		l.view.onObserve = func(pool cloud.PoolID) {
			if pool.ID == other.ID {
				panic("a fault")
			}
		}
		kill(c, 1)
		s.expectAfter(time.Second, 1, false)
		start(c, "web", 3)
		s.expectAfter(time.Second, 3, true)
		s.Run(5 * time.Minute)
		if !other.Member(target(5)).Registered() {
			s.errorf("the stalled pool has lost its target")
		}
		if status := fmt.Sprint(l.errs["y"]); !strings.Contains(status, "a fault in Hawser") || l.errs["x"] != nil {
			s.errorf("the stalled pool's binding reports %s, and the other one %v", status, l.errs["x"])
		}

		// The judge expects the pool to be served again.
		l.view.onObserve = nil
		s.Run(time.Minute)
		kill(c, 5)
		s.Run(time.Minute)
	})
}

func TestExclusiveKeepsTheFloor(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.addVMs(4)
		s.serve(1, exclusive)
		s.expectSize(time.Hour, 2)
		start(c, "web", 2)
		s.expectSize(2*time.Minute, 2)
	})
}

func TestAContestOutlastsARestart(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		// A new leader has to look this binding's pool up again, which is no edit.
		s.bind(c, "y", "api", exclusive, byName)
		s.serve(4, exclusive)
		start(s.second, "web", 11)
		s.bind(s.second, "x", "web")
		s.expectSize(5*time.Minute, 5)
		s.log = nil
		c.Crash(0)
		s.expectKept(5)
	})
}

func TestTakingABindingBackRestoresThePool(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.pool.AddByHand(target(1))
		s.pool.AddByHand(target(2))
		s.serve(3)
		c.Unbind("x")
		s.expectSize(10*time.Minute, 2)
		c.Crash(0)
		kill(c, 1)
		s.expectSize(5*time.Second, 1)
		history.Uninstall(s.World, s.judge)
		s.expectSize(0, 0)
	})
}

func TestDeletingATargetGroupBindingRemovesAllItsTargets(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		c.Migrated = true
		s.pool.AddByHand(target(1))
		s.serve(2)
		c.Unbind("x")
		s.expectSize(15*time.Second, 0)
	})
}

func TestReplacingABindingByForceRemovesNothing(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.serve(3)
		c.ReplaceBinding("x")
		s.expectKept(3)
	})
}

func TestUninstallingStraightAfterDeletingTheBindingsLeaksNothing(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.serve(3)
		c.Unbind("x")
		s.runUntil("the finalizer of x is released")
		c.Stop(time.Hour)
		s.expectSize(time.Minute, 0)
	})
}

func TestACanarysPromotionSendsNoTrafficBack(t *testing.T) {
	tell(t, octavia, func(s *story, c *world.Cluster) {
		start(c, "api", 5, 6)
		s.bind(c, "y", "api", weight(50))
		s.serve(2, weight(50))
		c.EditBinding("x", weight(0))
		c.EditBinding("y", weight(100))
		s.Run(time.Minute)

		// The Service's EndpointSlices follow a moment later, as they always do.
		c.SetFaults(world.SlowEndpoints)
		s.After(time.Second, func() { c.SetFaults(0) })
		selectApp(c, "web", "api")
		c.EditBinding("x", weight(100))
		c.EditBinding("y", weight(0))
		for range 600 {
			s.Run(100 * time.Millisecond)
			if old := s.pool.Member(target(1)); old != nil && old.Weight > 0 {
				s.errorf("an old pod has the weight %d", old.Weight)
				break
			}
		}
		s.expectSize(time.Minute, 2)
	})
}

func TestBlueLeavesThoughOneGreenPodIsPending(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.serve(4)
		start(c, "green", 5, 6, 7)
		c.AddPod(world.Pod{App: "green"})
		selectApp(c, "web", "green")
		s.Run(20 * time.Second)
		size := len(s.pool.Targets())
		s.expectSize(2*time.Minute, 3)
		if size != 3 {
			s.errorf("20 s after the switch the pool had %d targets", size)
		}
	})
}

func TestADeletedLedgerIsWrittenAgain(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.serve(2)
		c.DeleteLedgers()
		s.Run(5 * time.Second)
		c.Crash(time.Minute)
		kill(c, 1)
		s.expectSize(3*time.Minute, 1)
	})
}

func TestASuspendedBindingBlocksNoDeletion(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.serve(2)
		c.EditBinding("x", suspend)
		s.Run(time.Minute)
		c.Unbind("x")
		s.expectKept(2)
		if c.Binding("x") != nil {
			s.errorf("its finalizer stays")
		}
		kill(c, 1, 2)
		s.expectSize(5*time.Second, 0)
	})
}

func TestANodeIsRegisteredByItsAddressInThePoolsNetwork(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		editNodes(c, func(n *world.Node) { n.Storage = "192.168" + n.Address[len("10.1"):] })
		s.serve(1, mode(v1beta1.ModeNodePort))
		s.expectSize(time.Minute, 3)
	})
}

func TestASliceOfHostNamesIsReported(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		c.CreateService(world.External)
		c.WriteSlice("by-name", world.ByHand, func([]world.Endpoint) []world.Endpoint {
			return []world.Endpoint{{Address: "db.example.com", Ready: true}}
		})
		s.bind(c, "x", world.External)
		s.expectSize(time.Minute, 0)
		status := s.leaders[c].statuses["x"]
		if status == nil || !strings.Contains(fmt.Sprint(status.Problems), "host names") {
			s.errorf("the status is %+v", status)
		}
	})
}

func TestAWriteThatPartlyFailsLeaksNoMember(t *testing.T) {
	for _, fault := range []world.Fault{world.RefusedTargets, world.SmallQuota, world.PartialWrites} {
		tell(t, octavia, func(s *story, c *world.Cluster) {
			s.serve(1)
			for _, lifetime := range []time.Duration{150 * time.Millisecond, 300 * time.Millisecond, time.Minute} {
				c.SetFaults(fault)
				start(c, "web", 2, 3, 4, 5, 6)
				s.Run(lifetime)
				kill(c, 2, 3, 4, 5, 6)
				c.SetFaults(0)
				s.expectSize(4*time.Minute, 1)
			}
		})
	}
}
