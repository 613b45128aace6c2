package simulation

import (
	"testing"
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/test/simulation/world"
)

// Faults that random histories have found. A seed would stop meaning the same with the next change to the histories.

func TestABindingThatNamesNoPoolReplacesNothing(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		start(c, "api", 5)
		s.bind(c, "y", "api")
		s.serve(2)
		c.EditBinding("y", func(spec *world.Spec) {
			spec.Service.Name, spec.AWS = "web", &v1beta1.AWSPool{TargetGroupName: "typo"}
		})
		s.expectKept(3)
	})
}

func TestANodeThatIsReplacedUnderItsNameHasEnded(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.serve(1, mode(v1beta1.ModeNodePort))
		c.Crash(time.Second)
		s.pool.WarmUp = time.Minute
		c.ReplaceNode(c.Nodes[0].Name, true, false)
		s.expectSize(5*time.Second, 3)
	})
}

func TestWhatIsLeftBehindBesideAnIdleExclusiveBindingLeavesWhenItEnds(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.pool.AddByHand(target(1))
		s.bind(c, "y", "api", exclusive)
		s.serve(1)
		c.Unbind("x")
		s.expectKept(1)
		kill(c, 1)
		s.expectSize(5*time.Second, 0)
	})
}

func TestRenamingABindingKeepsWhatListsNoAddress(t *testing.T) {
	for _, m := range []v1beta1.Mode{v1beta1.ModePod, v1beta1.ModeHost, v1beta1.ModeNodePort} {
		tell(t, setup{}, func(s *story, c *world.Cluster) {
			s.serve(3, mode(m))
			editNodes(c, func(n *world.Node) { n.Hidden = true })
			edit(c, func(p *world.Pod) { p.Hidden = true }, 1, 2, 3)
			rename(c, "x", "y")
			s.expectKept(3)
		})
	}
}

func TestANewLeaderAdoptsWhatItsLedgerHasAsForeign(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.pool.AddByHand(target(2))
		s.serve(1)
		c.Crash(time.Second)
		start(c, "web", 2)
		s.Run(time.Minute)
		c.Unbind("x")
		s.expectAfter(time.Minute, 2, true)
	})
}

func TestWithNoFloorAMistypedServiceStillRemovesNothing(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.serve(2, minServing("0"))
		c.EditBinding("x", service("wbe"))
		s.expectKept(2)
	})
}

func TestAReadThatLagsStartsNoContest(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.serve(4, exclusive)
		for n := range 8 {
			c.SetFaults(world.LaggingReads)
			s.pool.AddByHand(s.pool.VM(n))
			s.Run(40 * time.Second)
			c.SetFaults(0)
			s.expectSize(2*time.Minute, 4)
		}
	})
}

func TestACrashWhileEvictingLowersNoFloor(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.addVMs(7)
		s.serve(1)
		c.EditBinding("x", exclusive)
		s.runUntil(deregisters)
		c.Crash(0)
		s.expectSize(time.Hour, 4)
	})
}

func TestAHighFloorDoesNotCountOnWhatALowOneLetsGo(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		start(c, "api", 5, 6)
		s.bind(c, "y", "api", minServing("25%"))
		s.serve(2, minServing("2"))
		failAllProbes(c)
		s.expectSize(time.Minute, 2)
	})
}

func TestAServiceThatIsDeletedAsItIsBoundASecondTimeIsNoTypo(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.serve(2)
		s.bind(c, "y", "web")
		s.Run(time.Microsecond)
		c.DeleteService("web")
		s.expectSize(15*time.Second, 0)
	})
}

func TestStoppingWhileANameIsNotLookedUpYetIsNoBusyLoop(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.serve(2)
		c.Stop(time.Second)
		c.Unbind("x")
		s.bind(c, "y", "web", byName)
		s.expectKept(2)
	})
}

func TestAPodAtItsGateLeavesWithItsNode(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.serve(1)
		startGated(c, 2, true)
		s.expectAfter(time.Minute, 2, true)
		c.SetNodeReady(pod(c, 2).Node, "False")
		s.expectAfter(time.Minute, 2, false)
	})
}

func TestARemovalThatKeepsFailingTakesNoOthersTurn(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		start(c, "api", 0)
		s.bind(c, "y", "api")
		s.serve(1)
		c.EditBinding("y", role(world.DeniedRole))
		s.Run(time.Minute)
		failAllProbes(c)
		s.expectAfter(5*time.Second, 1, false)
	})
}

func TestASilentNodeThatGainsAnAddressIsNotReplaced(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.serve(1, mode(v1beta1.ModeNodePort))
		c.SetNodeReady(c.Nodes[0].Name, "Unknown")
		c.EditNode(c.Nodes[0].Name, func(n *world.Node) { n.Storage = "192.168.0.1" })
		s.expectKept(3)
	})
}

func TestATargetThatIsOnlyHeldIsNotTheOtherSideOfADrain(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.serve(8)
		c.SetDrain(keeping("25%"))
		c.LoseSlice("web-0", time.Minute)
		s.expectKept(8)
	})
}

func TestAContestOutlastsARestartWithNoTargetOfOurs(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.bind(s.second, "x", "web")
		start(s.second, "web", 7)
		s.serve(1, byName, exclusive, minServing("0"))
		s.Run(2 * time.Minute)
		kill(c, 1)
		s.Run(time.Minute)
		c.Crash(time.Second)
		s.Run(time.Minute)
		s.log = nil
		start(c, "web", 1)
		s.expectKept(2)
	})
}

func TestAStaleCacheUsesUpNoGraceOfABindingThatIsDeletedLater(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.serve(1)
		c.DeleteService("web")
		c.SetFaults(world.StaleServices)
		c.CreateService("web")
		s.Run(time.Minute)
		c.Unbind("x")
		s.expectAfter(9*time.Second, 1, true)
	})
}

func TestANewLeaderAdoptsWhatItsLedgerWasAboutToEvict(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.serve(1, exclusive, minServing("0"))
		c.OnWrite = func() { c.OnWrite = nil; c.SetFaults(world.DeniedAccess) }
		s.pool.AddByHand(target(2))
		s.Run(time.Minute)
		c.Crash(time.Second)
		start(c, "web", 2)
		s.Run(10 * time.Second)
		c.SetFaults(0)
		s.Run(2 * time.Minute)
		c.Unbind("x")
		s.expectAfter(time.Minute, 2, true)
	})
}

func TestARestartGivesAMovedBindingNoSayInWhatItLeftBehind(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.pool.AddByHand(target(1))
		s.serve(1, minServing("0"))
		c.Bind("x", s.AddPool(world.Kind{Name: "b"}).Spec("web", v1beta1.ModePod))
		c.EditBinding("x", minServing("0"))
		s.Run(time.Minute)
		failAllProbes(c)
		for range 20 {
			c.Crash(time.Second)
			s.expectAfter(time.Minute, 1, true)
			c.ReplaceBinding("x")
			s.expectAfter(time.Minute, 1, true)
		}
	})
}

func TestASilentNodeIsNoSuccessor(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.serve(1, mode(v1beta1.ModeNodePort))
		c.SetNodeReady(pod(c, 1).Node, "Unknown")
		c.EditService("web", func(svc *world.Service) { svc.Local = true })
		s.expectSize(time.Second, 3)
	})
}

func TestUnderAPolicyRenamingABindingKeepsAPodThatListsNoAddress(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		c.SetPolicy(&world.Policy{})
		s.serve(2, minServing("0"))
		edit(c, func(p *world.Pod) { p.Hidden = true }, 1)
		rename(c, "x", "y")
		s.expectKept(2)
	})
}

func TestATerminatingPodWaitsForNoOtherServicesTarget(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		c.AddPod(world.Pod{App: "api", Address: world.Address(5), Broken: true})
		c.AddPod(world.Pod{App: "web", Address: world.Address(1), Sleep: 30 * time.Second})
		s.bind(c, "y", "api")
		s.serve(0)
		c.Terminate(pod(c, 1).Name, time.Second)
		s.expectAfter(5*time.Second, 1, false)
	})
}

func TestARefusedBindingCleansUpThoughANodeHasTwoAddresses(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.serve(1, mode(v1beta1.ModeNodePort))
		c.SetPolicy(&world.Policy{Forbidden: "a"})
		c.EditNode(c.Nodes[0].Name, func(n *world.Node) { n.Storage = "192.168.0.1" })
		s.Run(time.Minute)
		c.ReplaceNode(c.Nodes[1].Name, false, false)
		s.expectSize(5*time.Second, 2)
	})
}

func TestADrainTakesATargetThatAStalledBindingShares(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.addVMs(3)
		s.bind(c, "y", "web")
		s.serve(1)
		c.EditBinding("y", service("wbe"))
		c.SetDrain(keeping("0"))
		s.expectAfter(time.Minute, 1, false)
	})
}

func TestAPodThatIsNotReadyIsNoSuccessorWhileItsSliceLags(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.serve(1, mode(v1beta1.ModeNodePort))
		c.SetFaults(world.SlowEndpoints)
		failAllProbes(c)
		c.EditService("web", func(svc *world.Service) { svc.Local = true })
		s.expectSize(time.Minute, 3)
	})
}

func TestExclusiveWithNoFloorLooksWhetherOursStillServes(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.addVMs(1)
		s.serve(1, minServing("0"))
		s.Run(3 * time.Minute)
		s.pool.RemoveByHand(target(1))
		c.EditBinding("x", exclusive)
		s.Run(time.Second)
		if !s.pool.Member(s.pool.VM(0)).Registered() {
			s.errorf("the pool was emptied")
		}
	})
}

func TestARefusedBindingThatNamesItsPoolByNameOnlyCleansUp(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.serve(2, byName)
		c.SetPolicy(&world.Policy{Forbidden: "a"})
		edit(c, failProbe, 1)
		s.expectKept(2)
	})
}

func TestAnAdoptedTargetThatHadToBeRegisteredAgainLeavesWithItsBinding(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.pool.AddByHand(target(1))
		s.serve(1)
		s.pool.RemoveByHand(target(1))
		s.expectAfter(time.Minute, 1, true)
		c.Unbind("x")
		s.expectAfter(time.Minute, 1, false)
	})
}

func TestATargetThatSomeoneAddsWhileItWaitsForItsCallIsAdopted(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.serve(2)
		c.SetFaults(world.RefusedTargets)
		start(c, "web", 3)
		s.Run(time.Minute)
		s.pool.AddByHand(target(3))
		s.Run(time.Minute)
		kill(c, 3)
		s.expectAfter(5*time.Second, 3, false)
	})
}

func TestAMoveToAPoolThatIsDeletedLaterStands(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.pool.AddByHand(target(1))
		s.serve(1)
		other := s.AddPool(world.Kind{Name: "b"})
		c.Bind("x", other.Spec("web", v1beta1.ModePod))
		s.Run(time.Minute)
		other.Recreate(time.Hour)
		failAllProbes(c)
		s.expectAfter(5*time.Minute, 1, true)
	})
}

func TestARoleOfAnotherAccountTakesNoOtherBindingsRule(t *testing.T) {
	tell(t, setup{firewall: true}, func(s *story, c *world.Cluster) {
		s.serve(1)
		s.bind(c, "y", "api", role(world.OtherAccountsRole))
		c.EditBinding("x", role(world.DeniedRole))
		s.Run(time.Minute)
		rename(c, "x", "z")
		s.Run(time.Minute)
		c.Unbind("y")
		s.expectKept(1)
	})
}

func TestRetainedTargetsKeepTheirRuleWhenTheirBindingsNameIsUsedAgain(t *testing.T) {
	tell(t, setup{firewall: true}, func(s *story, c *world.Cluster) {
		s.serve(2, retain)
		c.Unbind("x")
		s.Run(time.Minute)
		s.bind(c, "x", "api")
		s.expectKept(2)
		c.Unbind("x")
		s.expectKept(2)
	})
}

func TestARefusedBindingWithRulesCanBeDeleted(t *testing.T) {
	tell(t, setup{firewall: true}, func(s *story, c *world.Cluster) {
		c.Migrated = true
		s.serve(2, retain)
		c.SetPolicy(&world.Policy{Forbidden: "a"})
		s.Run(time.Minute)
		c.Unbind("x")
		s.expectKept(2)
		if c.Binding("x") != nil {
			s.errorf("the binding is still there")
		}
	})
}

func TestARetainedTargetStaysAlthoughItsPodEndsJustAfterARestart(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.serve(2, retain)
		c.Unbind("x")
		s.Run(5 * time.Second)
		c.Crash(20 * time.Second)
		s.Run(27 * time.Second)
		kill(c, 1)
		s.expectKept(2)
	})
}

func TestADeletedSharedBindingWithNoTargetsStillHoldsExclusiveBack(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.pool.AddByHand(s.pool.VM(0))
		start(c, "web", 1, 2)
		s.bind(c, "y", "api")
		s.Run(time.Minute)
		c.Unbind("y")
		s.Run(time.Second)
		s.bind(c, "x", "web", exclusive, minServing("0"))
		s.expectSize(8*time.Second, 3)
		s.expectSize(time.Minute, 2)
	})
}
