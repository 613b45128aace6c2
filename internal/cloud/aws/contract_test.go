package aws

import (
	"log/slog"
	"testing"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/test/contract"
	"hawser.dev/hawser/test/elbsim"
)

func contractPool(group *elbsim.Group) contract.Pool {
	group.Register(elbsim.Target{ID: "10.0.9.9", Port: 80})
	return contract.Pool{
		Backend: New(config.Default(), slog.New(slog.DiscardHandler)),
		Spec:    v1beta1.TargetBindingSpec{AWS: &v1beta1.AWSPool{TargetGroupARN: group.ARN}},
		ByName: &v1beta1.TargetBindingSpec{AWS: &v1beta1.AWSPool{
			TargetGroupName: group.Name, Region: elbsim.DefaultRegion,
		}},
		Addresses: [3]string{"10.0.0.1", "10.0.0.2", "172.16.0.1"},
		Refused:   "192.0.2.1",
		Writes: func() int {
			return len(group.Calls().Of(elbsim.RegisterTargets)) + len(group.Calls().Of(elbsim.DeregisterTargets))
		},
		Delete: group.Delete,
	}
}

func TestContract(t *testing.T) {
	contract.Run(t, func(t *testing.T) contract.Pool {
		_, group := simulated(t)
		return contractPool(group)
	})
}

func TestOutcomesAreTrueWhileAWSFails(t *testing.T) {
	for name, fault := range map[string]elbsim.Fault{
		"denied": {Code: "AccessDenied"}, "throttled": {Code: "Throttling"}, "reply lost": {LoseReply: true},
	} {
		t.Run(name, func(t *testing.T) {
			sim, group := simulated(t)
			contract.Survive(t, contractPool(group), func() func() {
				registering, deregistering := fault, fault
				registering.Action, deregistering.Action = elbsim.RegisterTargets, elbsim.DeregisterTargets
				endFirst, endSecond := sim.Inject(registering), sim.Inject(deregistering)
				return func() {
					endFirst()
					endSecond()
				}
			})
		})
	}
}
