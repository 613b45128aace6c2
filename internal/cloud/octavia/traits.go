package octavia

import (
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// Traits implements cloud.Cloud.
func (c *Connector) Traits() cloud.Traits {
	return cloud.Traits{
		Ref:      refOf,
		PoolName: func(string) string { return "" },
		// An amphora can reach the nodes' network, and seldom the pods'.
		PreferNodePorts: true,
		DrainDelay:      c.drainDelay,
		MaxBatch:        200,
		MaxWeight:       256,
		Advice:          func(cloud.Member, cloud.Info) string { return "" },
	}
}

func (c *Connector) drainDelay(v1beta1.Balancer) time.Duration {
	// A write may first have to wait for the load balancer's lock.
	return ptr.Deref(c.Config.DrainDelays.Octavia, 30*time.Second)
}

func refOf(spec *v1beta1.TargetBindingSpec) (cloud.Ref, cloud.Placement, *problem.Error) {
	id := strings.ToLower(strings.TrimSpace(spec.Octavia.PoolID))
	placement := cloud.Placement{SubnetID: spec.Octavia.SubnetID}
	if weight := spec.Octavia.Weight; weight != nil {
		placement.Weighted, placement.Weight = true, int(*weight)
	}
	return cloud.Ref{PoolID: cloud.PoolID{ID: id}}, placement, nil
}
