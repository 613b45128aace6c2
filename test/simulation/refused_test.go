package simulation

import (
	"testing"
	"time"

	"hawser.dev/hawser/test/simulation/world"
)

func TestARefusedBindingsTargetsLeaveOnlyOnceAnAllowedOnesServe(t *testing.T) {
	stories(t, func(s *story, first, _ *world.Cluster) {
		first.EditBinding("x", exclusive)
		s.bind(first, "y", "api")
		first.SetPolicy(&world.Policy{})
		s.expectKept(1)

		start(first, "api", 2)
		s.Run(9 * time.Second)
		s.expectAfter(0, 1, true)
		s.expectAfter(20*time.Second, 1, false)
	})
}
