package octavia

import (
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// Traits implements cloud.Backend. There is no Budget: Octavia's limit is the lock of each load balancer, not a rate.
func (c *Connector) Traits(cloud.Ref) cloud.Traits {
	return cloud.Traits{
		PoolName: func(string) string { return "" },
		// An amphora can reach the nodes' network, and seldom the pods'.
		PreferNodePorts: true,
		DrainDelay:      c.drainDelay,
		MaxBatch:        200,
		MaxWeight:       256,
		MaxDescribed:    1,
		Timings:         timings,
		Advice:          func(cloud.Member, cloud.Info) string { return "" },
		Absent:          cloud.Ref{PoolID: cloud.PoolID{ID: "00000000-0000-0000-0000-000000000000"}},
	}
}

var timings = cloud.Timings{
	// Apply reads each write back, so these two only allow for a database replica that lags.
	RegisterLag:   4 * time.Second,
	DeregisterLag: 10 * time.Second,
	// Health reaches the API by the amphora's heartbeat, and not by the write.
	HealthLag: 15 * time.Second,
	// A monitor's settings are not read. This covers, for example, three tries that are 20 seconds apart.
	FailAfter: 70 * time.Second,
	// A request that was given up after callTimeout may still wait in a proxy, or for an API worker.
	LateBy: 2 * time.Minute,
	// A deleted member is not listed, but the amphora lets its connections finish, and does not say when they have.
	LongestDrain: time.Hour,
	// A monitor may ask for up to ten passes.
	FirstChecks: 5 * time.Minute,
}

func (c *Connector) drainDelay(v1beta1.Balancer) time.Duration {
	// A write may first have to wait for the load balancer's lock.
	return ptr.Deref(c.Config.DrainDelays.Octavia, 30*time.Second)
}

// Parse implements cloud.Backend.
func (*Connector) Parse(spec *v1beta1.TargetBindingSpec) (cloud.Ref, cloud.Placement, *problem.Error) {
	id := strings.ToLower(strings.TrimSpace(spec.Octavia.PoolID))
	placement := cloud.Placement{SubnetID: spec.Octavia.SubnetID, CheckPort: spec.Octavia.MonitorPort}
	if weight := spec.Octavia.Weight; weight != nil {
		placement.Weighted, placement.Weight = true, int(*weight)
	}
	return cloud.Ref{PoolID: cloud.PoolID{ID: id}}, placement, nil
}
