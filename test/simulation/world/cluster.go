package world

import (
	"strconv"

	"hawser.dev/hawser/api/v1beta1"
)

// Policy is the tenant policy that a cluster's Hawser starts with.
type Policy struct {
	// Forbidden is the name of a pool that the namespace may not bind.
	Forbidden               string
	Roles, Exclusive, Adopt bool
}

// Cluster is an API server, with one Hawser that leads or none.
type Cluster struct {
	World *World
	Index int
	Name  string
	// Objects are what the API server has, and Cache what the leader's informers have.
	Objects
	Cache Objects
	// EC2FailedAt is when a call about security groups last failed, or 0.
	EC2FailedAt Time
	// Policy is nil if there is none.
	Policy *Policy
	// Migrated means that the bindings which are made from now on stand for TargetGroupBindings.
	Migrated bool

	Faults Fault
	// FaultyUntil is when a fault last ended, and CallsFailedUntil when one that hits calls did.
	FaultyUntil, CallsFailedUntil Time
	// RolesMended means that every role works. RolesFailedUntil is since when, if a binding ever named one that did not.
	RolesMended      bool
	RolesFailedUntil Time
	// SliceMissing means that someone has deleted one of the controller's slices, and it is not back yet.
	SliceMissing bool
	// LedgersDeletedAt is when someone last deleted Hawser's ledgers.
	LedgersDeletedAt Time
	// Reads counts the leader's reads of the cloud.
	Reads int

	leadership
	// earlier are the last states of Objects. A new leader's stale caches are stuck at one of them.
	earlier       []Objects
	ledgers       []*v1beta1.TargetLedger
	ledgerVersion int
	// namedAFailingRole means that Hawser may be backing off from a role.
	namedAFailingRole bool
	uninstalling      bool
}

// AddCluster adds one with three nodes, the Services web and api, and a leader.
func (w *World) AddCluster(policy *Policy) *Cluster {
	c := &Cluster{
		World: w, Index: len(w.Clusters), Name: "cluster" + strconv.Itoa(len(w.Clusters)), Policy: policy,
		FaultyUntil: LongAgo, CallsFailedUntil: LongAgo, LedgersDeletedAt: LongAgo, RolesFailedUntil: LongAgo,
		leadership: leadership{StoppedAt: LongAgo, OverlappedAt: LongAgo},
	}
	w.Clusters = append(w.Clusters, c)
	for range 3 {
		c.Nodes = append(c.Nodes, c.newNode())
	}
	c.Services = []*Service{c.newService("web"), c.newService("api")}
	c.writeSlices()
	c.Elect()
	c.ElectedAt = LongAgo // It has no forerunner to clear up after.
	return c
}

// changed follows each change to the API server's pods, nodes or Services.
func (c *Cluster) changed() {
	if c.Faults&SlowEndpoints == 0 {
		c.writeSlices()
		if c.SliceMissing {
			c.SliceMissing, c.FaultyUntil = false, c.World.Now
		}
	}
	c.publish()
	c.World.checkHealth()
}

func (c *Cluster) publish() {
	c.earlier = append(c.earlier[max(0, len(c.earlier)-7):], c.Objects)
	c.deliver()
}

// deliver brings the caches that are not stuck up to date.
func (c *Cluster) deliver() {
	if c.leader != nil {
		if c.Faults&StaleBindings == 0 {
			c.Cache.Bindings, c.Cache.Drains = c.Bindings, c.Drains
			for _, event := range c.events {
				event(c.leader)
			}
			c.events = nil
		}
		if c.Faults&StaleServices == 0 {
			c.Cache.Services = c.Services
		}
		if c.Faults&StaleSlices == 0 {
			c.Cache.Slices = c.Slices
		}
		if c.Faults&StalePods == 0 {
			c.Cache.Pods = c.Pods
		}
		if c.Faults&StaleNodes == 0 {
			c.Cache.Nodes = c.Nodes
		}
		c.leader.CacheChanged()
		c.due = LongAgo
	}
	c.World.Observer.ClusterChanged(c)
}
