package world

import (
	"strings"
	"time"
)

// Fault is a set of troubles that can be switched on for a cluster.
type Fault uint

// The faults. A stale cache stands still until its fault ends. Most of the others strike every second call.
const (
	StaleBindings Fault = 1 << iota
	StaleSlices
	StaleServices
	StalePods
	StaleNodes
	// SlowEndpoints is a controller manager that does not bring the EndpointSlices up to date.
	SlowEndpoints
	FailingAPI
	LostReplies
	Throttling
	LaggingReads
	SlowCalls
	RefusedTargets
	SmallQuota
	DeniedAccess
	// PartialWrites has Octavia give up halfway through a write.
	PartialWrites
	FaultKinds = iota

	// StaleViews are the faults that show Hawser an old state of Kubernetes. The others hit its calls.
	StaleViews = StaleBindings | StaleSlices | StaleServices | StalePods | StaleNodes | SlowEndpoints
)

var faultNames = strings.Fields(`StaleBindings StaleSlices StaleServices StalePods StaleNodes SlowEndpoints FailingAPI
	LostReplies Throttling LaggingReads SlowCalls RefusedTargets SmallQuota DeniedAccess PartialWrites`)

func (f Fault) String() string {
	var names []string
	for i, name := range faultNames {
		if f&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, "+")
}

const (
	// MaxLag is how far a read of the cloud can be behind.
	MaxLag = 10 * time.Second
	// A write may be carried out up to lateBy after its caller gave up, and a registration up to veryLateBy.
	lateBy, veryLateBy = 9 * time.Second, 110 * time.Second
	// quota is the most targets of a pool under SmallQuota, and ruleQuota the most rules of a security group.
	quota, ruleQuota = 4, 2
	// RefusedAddress is refused under RefusedTargets.
	RefusedAddress = "10.0.0.3"
)

func (c *Cluster) suffers(f Fault) bool { return c.Faults&f != 0 && c.World.chance(50) }

// SetFaults switches these faults on, and all others off.
func (c *Cluster) SetFaults(faults Fault) {
	if c.Faults == faults {
		return
	}
	c.World.Logf("%s: the faults are now [%v]", c.Name, faults)
	if c.Faults != 0 {
		c.FaultyUntil = c.World.Now
	}
	if c.Faults&^StaleViews != 0 {
		c.CallsFailedUntil = c.World.Now
	}
	c.Faults = faults
	c.changed()
}

// MendRoles makes every role work.
func (c *Cluster) MendRoles() {
	c.RolesMended = true
	if c.namedAFailingRole {
		c.RolesFailedUntil = c.World.Now
	}
	c.World.Logf("%s: the roles are mended", c.Name)
	c.World.Observer.ClusterChanged(c)
}
