package simulation

import (
	"testing"
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/test/simulation/world"
)

// A Service is left with no pod. That is an outage, unless its pods have ended.

func (s *story) expectOutage(after time.Duration, want bool) {
	s.t.Helper()
	s.Run(after)
	if reason := s.leaders[s.first].reports["x"].Serving; v1beta1.IsOutage(reason) != want {
		s.errorf("after %v the reason of Serving is %q, want an outage: %t", after, reason, want)
	}
}

func TestAPoolThatLosesItsLivingPodsIsAnOutage(t *testing.T) {
	for name, lose := range map[string]func(*world.Cluster){
		"the primary is demoted, and none is promoted": func(c *world.Cluster) { edit(c, label("standby"), 1) },
		"the selector is mistyped with no floor": func(c *world.Cluster) {
			c.EditBinding("x", minServing("0"))
			selectApp(c, "web", "wbe")
		},
		"the pod that a mistyped selector holds fails its probe": func(c *world.Cluster) {
			selectApp(c, "web", "wbe")
			edit(c, failProbe, 1)
		},
		"that pod fails the load balancer's check": func(c *world.Cluster) {
			selectApp(c, "web", "wbe")
			edit(c, breakDown, 1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			tell(t, setup{}, func(s *story, c *world.Cluster) {
				s.serve(1)
				lose(c)
				s.expectOutage(90*time.Second, true)
				c.Crash(time.Second)
				s.expectOutage(time.Minute, true)
				s.expectOutage(time.Hour, true)
				c.Crash(time.Second)
				s.expectOutage(time.Minute, true)

				selectApp(c, "web", "web")
				start(c, "web", 2)
				s.expectOutage(time.Minute, false)
			})
		})
	}
}

func TestAPoolWhosePodsEndIsNoOutage(t *testing.T) {
	for name, before := range map[string]func(*world.Cluster){
		"one was relabelled earlier": func(c *world.Cluster) { edit(c, label("debug"), 1); start(c, "web", 2) },
		"it is demoted as it stops":  func(c *world.Cluster) { edit(c, label("standby"), 1) },
	} {
		t.Run(name, func(t *testing.T) {
			tell(t, setup{}, func(s *story, c *world.Cluster) {
				s.serve(1)
				before(c)
				s.Run(time.Minute)
				c.DeletePod(c.Pods[len(c.Pods)-1].Name)
				s.expectOutage(5*time.Second, false)
				s.expectOutage(5*time.Minute, false)
				s.expectOutage(time.Hour, false)
			})
		})
	}
}
