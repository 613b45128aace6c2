package world

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/api/v1beta1/drain"
)

// Leader is one run of Hawser. It reads its cluster's Cache, and does all I/O inside Cluster.Start.
type Leader interface {
	SetBinding(*v1beta1.TargetBinding)
	DeleteBinding(name string)
	SetDrains([]*drain.Drain)
	CacheChanged()
	LedgerDeleted(name string)
	// Stop is SIGTERM.
	Stop()
	// Tick does what is due, and returns when more will be.
	Tick(now time.Time) (next time.Time)
}

// StopTakes is how long a leader that is told to stop may go on.
const StopTakes = 8 * time.Second

type leadership struct {
	// leader is nil while there is none.
	leader Leader
	// Stopping means that the leader has been told to stop, which last happened at StoppedAt.
	Stopping             bool
	ElectedAt, StoppedAt Time
	// OverlappedAt is when a dead leader last wrote a ledger while its successor ran.
	OverlappedAt Time
	// APIDown is whether the uncached reads of the running operation fail. Those may run in parallel, and so must not
	// draw lots themselves.
	APIDown bool
	// OnWrite, if set, is called before each write to a ledger or to the cloud.
	OnWrite func()

	// events are the changes to bindings and Drains that the leader has not seen yet, in order.
	events []func(Leader)
	due    Time
	// acting is the leader whose operation is running.
	acting Leader
}

// HasLeader reports whether Hawser runs.
func (c *Cluster) HasLeader() bool { return c.leader != nil }

// Elect starts a new leader. As in the product, it has every binding, and its other caches may be behind.
func (c *Cluster) Elect() {
	w := c.World
	w.Logf("%s: a new leader starts", c.Name)
	c.leader, c.ElectedAt, c.Stopping = w.NewLeader(c), w.Now, false
	c.events, c.Cache = nil, c.Objects
	if len(c.earlier) > 0 {
		c.Cache = c.earlier[w.rand.IntN(len(c.earlier))]
	}
	c.Cache.Bindings, c.Cache.Drains = c.Bindings, c.Drains
	for _, b := range c.Bindings {
		c.leader.SetBinding(b)
	}
	c.leader.SetDrains(c.Drains)
	c.deliver()
}

// Kill ends the leader without warning.
func (c *Cluster) Kill() {
	c.World.Logf("%s: the leader is gone", c.Name)
	c.leader, c.Stopping = nil, false
	c.World.Observer.ClusterChanged(c)
}

// Crash kills the leader, and has another start after a while.
func (c *Cluster) Crash(downFor time.Duration) {
	if c.leader != nil {
		c.Kill()
		c.World.After(downFor, func() {
			if c.leader == nil {
				c.Elect()
			}
		})
	}
}

// Stop tells the leader to stop. Another starts downFor after it has gone.
func (c *Cluster) Stop(downFor time.Duration) {
	leader := c.leader
	if leader == nil || c.Stopping {
		return
	}
	c.World.Logf("%s: the leader is told to stop", c.Name)
	c.Stopping, c.StoppedAt, c.due = true, c.World.Now, LongAgo
	leader.Stop()
	c.World.Observer.ClusterChanged(c)
	c.World.After(StopTakes, func() {
		if c.leader == leader {
			c.Crash(downFor)
		}
	})
}

// SetPolicy restarts Hawser with another policy.
func (c *Cluster) SetPolicy(policy *Policy) {
	c.World.Logf("%s: the policy is now %+v", c.Name, policy)
	c.Crash(time.Second)
	c.Policy = policy
	c.World.Observer.ClusterChanged(c)
}

// tick runs the leader if it is due, and returns when it is due next.
func (c *Cluster) tick() Time {
	w := c.World
	for ticks := 0; c.leader != nil && w.Violation == nil; ticks++ {
		if c.due > w.Now {
			return c.due
		}
		// No time passes in this loop, so an engine that is always due would fill the memory with operations.
		if ticks > 1000 {
			w.Violate("restless", "the engine of %s is always due", c.Name)
		}
		c.due = Never // What the leader writes in its tick can make it due again.
		next := c.leader.Tick(w.Clock()).Sub(epoch)
		c.due = min(c.due, next)
	}
	return Never
}

// Start has an operation take effect after one delay, and return after another. It takes effect even if its leader
// dies first: that is a deposed leader's call in flight.
func (c *Cluster) Start(run func() (apply func(now time.Time))) {
	w, leader := c.World, c.leader
	delay := func() time.Duration {
		if c.suffers(SlowCalls) {
			return w.UpTo(4 * time.Second)
		}
		return w.UpTo(50 * time.Millisecond)
	}
	w.After(delay(), func() {
		c.APIDown, c.acting = c.suffers(FailingAPI), leader
		apply := run()
		w.After(delay(), func() {
			if c.leader == leader {
				apply(w.Clock())
				c.due = LongAgo
			}
		})
	})
}

func (c *Cluster) countWrite() {
	c.World.Writes++
	if c.OnWrite != nil {
		c.OnWrite()
	}
}

// ReleaseFinalizer lets a deleted binding go, unless it has changed since.
func (c *Cluster) ReleaseFinalizer(name string, uid types.UID, generation int64) {
	if b := c.Binding(name); b != nil && b.UID == uid && b.Generation == generation {
		c.World.Logf("%s: the finalizer of %s is released", c.Name, name)
		c.storeBinding(name, nil)
	}
}

// OpenGate opens a pod's readiness gate.
func (c *Cluster) OpenGate(pod string) {
	if p := c.Pod(pod); p != nil && !p.GateOpen {
		c.World.Observer.GateOpens(c, p)
		c.EditPod(pod, func(p *Pod) { p.GateOpen = true })
	}
}
