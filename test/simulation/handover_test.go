package simulation

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud"
)

// A binding lets go of a target that another binding of the pool means, and has never seen ready.

// expectKept expects the group to hold so many targets after a while, and none to have left.
func (s *story) expectKept(size int) {
	s.t.Helper()
	s.expectSize(10*time.Minute, size)
	if s.count("register=false") > 0 {
		s.t.Error("a target was deregistered")
	}
}

// hideEndpoints leaves a Service with no EndpointSlice until the faults stop.
func (c *cluster) hideEndpoints(service string) {
	c.setFaults(slowEndpoints)
	delete(c.slices, service)
	c.publish()
}

func (c *cluster) copyBinding(from, to string) {
	spec := c.bindings[from].Spec.DeepCopy()
	c.apply(to, func(next *v1beta1.TargetBindingSpec) { *next = *spec })
}

func TestATargetThatNoSliceListsPassesToTheOtherBinding(t *testing.T) {
	for name, letGo := range map[string]func(*cluster){
		"deleted":  func(c *cluster) { c.unbind(0, 0) },
		"vanished": func(c *cluster) { c.unbind(0, 2) },
		"pointed at another pool": func(c *cluster) {
			c.apply("x", func(spec *v1beta1.TargetBindingSpec) { spec.AWS = &v1beta1.AWSPool{TargetGroupName: "solo"} })
		},
		"pointed at another Service, with no floor": func(c *cluster) {
			c.apply("x", func(spec *v1beta1.TargetBindingSpec) { spec.Service.Name, spec.MinServing = "api", noFloor })
		},
	} {
		t.Run(name, func(t *testing.T) {
			stories(t, func(s *story, first, _ *cluster) {
				first.hideEndpoints("web")
				first.copyBinding("x", "y")
				letGo(first)
				s.expectKept(1)

				// The claim is in the ledger, and ends like any other.
				first.crash(0, 0)
				s.expectKept(1)
				first.killPod(0, 0)
				s.expectAfter(time.Second, 1, false)
			})
		})
	}
}

func TestARelabelledPodStaysWhileItsNewServicesSliceLags(t *testing.T) {
	stories(t, func(s *story, first, _ *cluster) {
		first.apply("x", func(spec *v1beta1.TargetBindingSpec) { spec.MinServing = noFloor })
		first.copyBinding("x", "y")
		first.apply("y", func(spec *v1beta1.TargetBindingSpec) { spec.Service.Name = "api" })
		s.run(time.Minute)

		first.setFaults(slowEndpoints)
		first.editPod(first.somePod(0), func(p *pod) { p.app = "api" })
		first.hideEndpoints("web")
		s.expectKept(1)
	})
}

func TestRenamingABindingRemovesNothingThatItHeld(t *testing.T) {
	failProbes := func(c *cluster) { c.failAllProbes(0, 0) }
	cutOffNodes := func(c *cluster) { c.cutOffNodes(0, 0) }
	for name, c := range map[string]struct {
		mode    v1beta1.Mode
		policy  corev1.ServiceExternalTrafficPolicy
		trouble func(*cluster)
	}{
		"every probe fails":           {mode: v1beta1.ModePod, trouble: failProbes},
		"the pods' nodes are cut off": {mode: v1beta1.ModePod, trouble: cutOffNodes},
		"the hosts are cut off":       {mode: v1beta1.ModeHost, trouble: cutOffNodes},
		"the nodes are cut off":       {mode: v1beta1.ModeNodePort, trouble: cutOffNodes},
		"every node is tainted":       {mode: v1beta1.ModeNodePort, trouble: func(c *cluster) { c.taintNodes(0, 0) }},
		"every local probe fails":     {mode: v1beta1.ModeNodePort, policy: "Local", trouble: failProbes},
	} {
		t.Run(name, func(t *testing.T) {
			stories(t, func(s *story, first, _ *cluster) {
				first.editService("web", func(spec *corev1.ServiceSpec) { spec.ExternalTrafficPolicy = c.policy })
				first.apply("x", func(spec *v1beta1.TargetBindingSpec) { spec.Mode = c.mode })
				s.run(12 * time.Minute)
				c.trouble(first)
				s.run(time.Minute)
				held := len(s.group.targets())
				if held == 0 {
					t.Error("nothing is held")
				}

				s.log = nil
				first.renameBinding(0, 0)
				s.expectKept(held)
			})
		})
	}
}

func TestABindingThatMeansOtherTargetsTakesNoneOver(t *testing.T) {
	stories(t, func(s *story, first, _ *cluster) {
		first.copyBinding("x", "y")
		first.apply("y", func(spec *v1beta1.TargetBindingSpec) { spec.Service.Name = "api" })
		first.hideEndpoints("api")
		first.unbind(0, 0)
		s.expectAfter(11*time.Second, 1, false)
	})
}

func TestRenamingABindingReleasesNoRuleOfItsTargets(t *testing.T) {
	for name, trouble := range map[string]func(*cluster){
		"all is well":           func(*cluster) {},
		"the nodes are cut off": func(c *cluster) { c.cutOffNodes(0, 0) },
	} {
		t.Run(name, func(t *testing.T) {
			stories(t, func(s *story, first, _ *cluster) {
				s.addSecurityGroups()
				first.bind(0, 3)
				s.run(3 * time.Minute)
				trouble(first)
				s.run(time.Minute)

				// Each old binding vanishes, so that the new one is not its successor.
				spec := first.bindings["x"].Spec
				for old, next := range bindingNames[1:] {
					first.unbind(old, 2)
					s.run(time.Second)
					first.apply(next, func(renamed *v1beta1.TargetBindingSpec) { *renamed = *spec.DeepCopy() })
					s.expectKept(1)
				}
				if s.count(string(cloud.TagReleasing)) > 0 {
					t.Error("the rule was released")
				}
			})
		})
	}
}
