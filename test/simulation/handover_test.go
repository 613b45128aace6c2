package simulation

import (
	"testing"
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/test/simulation/world"
)

// A binding lets go of a target that another binding of the pool means, and has never seen ready.

// hideEndpoints leaves a Service with no EndpointSlice until the faults stop.
func hideEndpoints(c *world.Cluster, service string) {
	c.SetFaults(world.SlowEndpoints)
	c.LoseSlice(service+"-0", 0)
	c.LoseSlice(service+"-1", 0)
}

func TestATargetThatNoSliceListsPassesToTheOtherBinding(t *testing.T) {
	for name, letGo := range map[string]func(*story, *world.Cluster){
		"deleted":  func(_ *story, c *world.Cluster) { c.Unbind("x") },
		"vanished": func(_ *story, c *world.Cluster) { c.ForceOff("x") },
		"pointed at another pool": func(s *story, c *world.Cluster) {
			c.Bind("x", s.AddPool(world.Kind{Name: "b"}).Spec("web", v1beta1.ModePod))
		},
		"pointed at another Service, with no floor": func(s *story, c *world.Cluster) {
			s.bind(c, "x", "api", minServing("0"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			stories(t, func(s *story, first, _ *world.Cluster) {
				hideEndpoints(first, "web")
				s.bind(first, "y", "web")
				letGo(s, first)
				s.expectKept(1)

				// It is in the ledger, and ends like any other.
				first.Crash(0)
				s.expectKept(1)
				kill(first, 1)
				s.expectAfter(time.Second, 1, false)
			})
		})
	}
}

func TestARelabelledPodStaysWhileItsNewServicesSliceLags(t *testing.T) {
	stories(t, func(s *story, first, _ *world.Cluster) {
		s.bind(first, "x", "web", minServing("0"))
		s.bind(first, "y", "api", minServing("0"))
		s.Run(time.Minute)

		first.SetFaults(world.SlowEndpoints)
		edit(first, label("api"), 1)
		hideEndpoints(first, "web")
		s.expectKept(1)
	})
}

func TestRenamingABindingRemovesNothingThatItHeld(t *testing.T) {
	taintNodes := func(c *world.Cluster) { editNodes(c, func(n *world.Node) { n.Tainted = true }) }
	for name, c := range map[string]struct {
		mode    v1beta1.Mode
		local   bool
		trouble func(*world.Cluster)
	}{
		"every probe fails":           {mode: v1beta1.ModePod, trouble: failAllProbes},
		"the pods' nodes are cut off": {mode: v1beta1.ModePod, trouble: cutOffNodes},
		"the hosts are cut off":       {mode: v1beta1.ModeHost, trouble: cutOffNodes},
		"the nodes are cut off":       {mode: v1beta1.ModeNodePort, trouble: cutOffNodes},
		"every node is tainted":       {mode: v1beta1.ModeNodePort, trouble: taintNodes},
		"every local probe fails":     {mode: v1beta1.ModeNodePort, local: true, trouble: failAllProbes},
	} {
		t.Run(name, func(t *testing.T) {
			stories(t, func(s *story, first, _ *world.Cluster) {
				start(first, "web", 2) // One pod alone has no floor.
				first.EditService("web", func(svc *world.Service) { svc.Local = c.local })
				first.EditBinding("x", mode(c.mode))
				s.Run(12 * time.Minute)
				c.trouble(first)
				s.Run(time.Minute)
				held := len(s.pool.Targets())
				if held == 0 {
					s.errorf("nothing is held")
				}

				s.log = nil
				rename(first, "x", "y")
				s.expectKept(held)
			})
		})
	}
}

func TestABindingThatMeansOtherTargetsTakesNoneOver(t *testing.T) {
	stories(t, func(s *story, first, _ *world.Cluster) {
		s.bind(first, "y", "api")
		hideEndpoints(first, "api")
		first.Unbind("x")
		s.expectAfter(11*time.Second, 1, false)
	})
}

func TestRenamingABindingReleasesNoRuleOfItsTargets(t *testing.T) {
	for name, trouble := range map[string]func(*world.Cluster){
		"all is well":           func(*world.Cluster) {},
		"the nodes are cut off": cutOffNodes,
	} {
		t.Run(name, func(t *testing.T) {
			tell(t, setup{firewall: true}, func(s *story, c *world.Cluster) {
				s.bind(c, "x", "web")
				start(c, "web", 1)
				s.Run(3 * time.Minute)
				trouble(c)
				s.Run(time.Minute)

				// Each old binding vanishes, so that the new one is not its successor.
				for _, names := range [][2]string{{"x", "y"}, {"y", "z"}} {
					c.ForceOff(names[0])
					s.Run(time.Second)
					s.bind(c, names[1], "web")
					s.expectKept(1)
				}
				if s.count(string(cloud.TagReleasing)) > 0 {
					s.errorf("the rule was released")
				}
			})
		})
	}
}

func TestABindingThatTakesOverAllItsTargetsRecordsItsServiceAtOnce(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.serve(2)
		rename(c, "x", "y")
		s.Run(3 * time.Second)
		c.EditService("web", func(svc *world.Service) { svc.SecondPort = true })
		start(c, "web", 3)
		s.expectAfter(5*time.Second, 3, true) // It keeps the port that it had.
	})
}
