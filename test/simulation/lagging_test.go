package simulation

import (
	"testing"
	"time"

	"hawser.dev/hawser/api/v1beta1"
)

// While the controller manager is down, an EndpointSlice lists pods that are gone. With no health check,
// the load balancer says nothing either, so only the pods show that those targets serve nobody.
func TestTheFloorDoesNotCountOnADeadPodThatIsStillListed(t *testing.T) {
	const alive, dead = 1, 2
	relabel := func(c *cluster) { c.editPod(c.somePod(0), func(p *pod) { p.app = "none" }) }
	for name, c := range map[string]struct {
		// deadPodsService is an index of serviceNames.
		deadPodsService int
		faults          fault
	}{
		"of the same binding":                 {0, slowEndpoints},
		"of another binding":                  {1, slowEndpoints},
		"that the cache of pods has not lost": {1, slowEndpoints | stalePods},
	} {
		t.Run(name, func(t *testing.T) {
			stories(t, func(s *story, first, _ *cluster) {
				s.group = s.find("unchecked")
				for i, service := range serviceNames {
					first.apply(bindingNames[i], func(spec *v1beta1.TargetBindingSpec) {
						spec.Service.Name, spec.Mode = service, v1beta1.ModePod
						spec.AWS = &v1beta1.AWSPool{TargetGroupName: s.group.name}
					})
				}
				first.startPod(c.deadPodsService, dead)
				s.expectSize(time.Minute, 2)

				// The slices have heard that the living pod is no longer selected, and then hear nothing more.
				first.setFaults(staleSlices)
				relabel(first)
				first.faults |= c.faults
				first.killPod(1, 0)
				first.setFaults(c.faults)
				s.expectAfter(5*time.Minute, alive, true)
			})
		})
	}
}
