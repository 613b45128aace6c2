package simulation

import (
	"testing"
	"time"

	"hawser.dev/hawser/test/simulation/world"
)

// kubectl replace --force deletes a binding and makes it again. That removes nothing, whatever else is in the pool.

func TestReplacingASharedBindingLetsExclusiveRemoveNothing(t *testing.T) {
	for _, pods := range [][]int{nil, {5}} {
		tell(t, setup{}, func(s *story, c *world.Cluster) {
			s.addVMs(1)
			start(c, "api", pods...)
			s.bind(c, "y", "api")
			s.serve(4, exclusive)
			c.ReplaceBinding("y")
			s.expectKept(1 + len(pods) + 4)
		})
	}
}

func TestReplacingABindingBesideAnExclusiveOneKeepsItsAdoptedAndRetainedTargets(t *testing.T) {
	for _, change := range []func(*world.Spec){exclusive, retain} {
		tell(t, setup{}, func(s *story, c *world.Cluster) {
			start(c, "api", 5)
			s.pool.AddByHand(target(5))
			s.bind(c, "y", "api", change)
			s.serve(4, exclusive)
			c.ReplaceBinding("y")
			s.expectKept(5)
		})
	}
}

func TestReplacingTheMoreCautiousBindingKeepsItsFloor(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.bind(c, "y", "web")
		s.serve(4, minServing("0"))
		failAllProbes(c)
		s.expectSize(time.Minute, 2)
		c.ReplaceBinding("y")
		s.expectSize(time.Minute, 2)
		c.Unbind("y")
		s.expectSize(15*time.Second, 0)
	})
}

func TestReplacingABindingWithRetainLetsGoOfNoHeldTarget(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.serve(4, retain)
		failAllProbes(c)
		s.expectSize(time.Minute, 2)
		c.ReplaceBinding("x")
		s.Run(time.Minute)
		kill(c, 1, 2, 3, 4)
		s.expectSize(5*time.Second, 0)
	})
}

func TestABindingWithNoTargetInAPoolWithNoLedgerGoesAtOnce(t *testing.T) {
	tell(t, setup{}, func(s *story, c *world.Cluster) {
		s.bind(c, "y", "api")
		s.serve(0)
		c.Unbind("y")
		s.Run(time.Second)
		if c.Binding("y") != nil {
			s.errorf("its finalizer stays")
		}
	})
}
