// Package judge holds Hawser to docs/how-it-works/why-a-target-leaves.md and to the guarantees in reliability.md.
//
// It sees only the world: objects, edits and the cloud's calls. It shares no code with the engine, and reads nothing
// that the engine says about itself. It judges both ways. Each call must be allowed (calls.go), and each duty must be
// done in time (duties.go).
//
// Hawser cannot know everything: it may have been down while a pod came and went. So the judge keeps all that Hawser
// may believe about a target (beliefs.go), and narrows that down whenever Hawser has had time to catch up. A call is
// allowed if any of those beliefs allows it, and is a duty if all of them ask for it.
//
// Start reading at docket.review, and then causes.go. All that the judge lets pass is in limits.go.
package judge

import (
	"slices"
	"time"

	"hawser.dev/hawser/test/simulation/world"
)

// Judge implements world.Observer, and reports to World.Violate.
type Judge struct {
	w       *world.World
	dockets []*docket
	// abandoned are the tags on rules that a cluster has lost track of.
	abandoned map[ruleTag]bool
}

// New makes a Judge the Observer of a world that is still empty.
func New(w *world.World) *Judge {
	j := &Judge{w: w, abandoned: map[ruleTag]bool{}}
	w.Observer = j
	return j
}

// docket is the case of one cluster in one pool.
type docket struct {
	*Judge
	c *world.Cluster
	p *world.Pool

	ties    []*tie
	entries []*entry
	base    base
	contest contest

	// changedAt is when the cluster last changed, and readAt and readBeforeAt when it last read the pool.
	changedAt, readAt, readBeforeAt world.Time
	// ledgerSafeAt is when a deleted ledger was last known to be back, and ledgerLostAt when one may not have been.
	ledgerSafeAt, ledgerLostAt world.Time
	// The duties that are the pool's, and no one target's.
	drainDuty, moveDuty, weighDuty duty
	reviewedAt, reviewAt           world.Time
}

// docket returns nil if the cluster has never had anything to do with the pool.
func (j *Judge) docket(c *world.Cluster, p *world.Pool) *docket {
	for _, d := range j.dockets {
		if d.c == c && d.p == p {
			return d
		}
	}
	return nil
}

// Advanced implements world.Observer.
func (j *Judge) Advanced() {
	for _, d := range j.dockets {
		if j.w.Now >= d.reviewAt {
			d.review()
		}
	}
}

// ClusterChanged implements world.Observer.
func (j *Judge) ClusterChanged(c *world.Cluster) {
	for _, b := range c.Bindings {
		if p := j.w.Pool(world.PoolRef(&b.Spec)); p != nil && j.docket(c, p) == nil {
			j.open(c, p)
		}
	}
	for _, d := range j.dockets {
		if d.c == c {
			d.changedAt = j.w.Now
			d.base.dropUnsure(d)
			d.followBindings()
			d.review()
		}
	}
}

func (j *Judge) open(c *world.Cluster, p *world.Pool) *docket {
	d := &docket{Judge: j, c: c, p: p, readAt: world.LongAgo, ledgerSafeAt: j.w.Now, ledgerLostAt: world.LongAgo}
	j.dockets = append(j.dockets, d)
	return d
}

// PoolsChanged implements world.Observer. A binding may have just lost its pool, or found it.
func (j *Judge) PoolsChanged() {
	for _, d := range j.dockets {
		if d.p.Deleted {
			// Only its rules are left to judge.
			d.entries, d.drainDuty, d.moveDuty, d.weighDuty = nil, duty{}, duty{}, duty{}
		}
	}
	for _, c := range j.w.Clusters {
		j.ClusterChanged(c)
	}
}

// MembersChanged implements world.Observer.
func (j *Judge) MembersChanged(p *world.Pool) {
	for _, d := range j.dockets {
		if d.p == p {
			d.review()
		}
	}
}

// review works out afresh what may and must happen to each target. It runs whenever that can have changed.
func (d *docket) review() {
	now := d.w.Now
	d.reviewAt = now + 30*time.Second
	if at := d.caughtUpAt(); at > now {
		d.reviewAt = min(d.reviewAt, at)
	}
	if d.p.Deleted {
		d.followLedger()
		return
	}
	d.followMembers()
	d.followLedger()
	d.followContest()
	if d.caughtUp() {
		d.narrowDown()
	}
	for _, e := range d.entries {
		e.next = d.verdictOn(e)
	}
	// The causes move the base, and the base sets the floors.
	if d.base.follow(d) {
		for _, e := range d.entries {
			e.next = d.verdictOn(e)
		}
	}
	for _, e := range d.entries {
		d.pronounce(e)
		d.followOwnership(e)
	}
	d.reviewedAt = now
	d.checkDuties()
}

func (d *docket) violate(kind string, e *entry, format string, args ...any) {
	if d.w.Violation == nil {
		args = append([]any{d.c.Name, e.Target, d.p.Name, e.verdict.causes}, args...)
		d.w.Violate(kind, "%s, %s in %s (%v): "+format, args...)
	}
}

// Busy reports whether some duty is not done yet.
func (j *Judge) Busy() bool {
	return slices.ContainsFunc(j.dockets, func(d *docket) bool {
		return d.drainDuty.open || d.moveDuty.open || d.weighDuty.open ||
			slices.ContainsFunc(d.entries, func(e *entry) bool {
				return e.leaveDuty.open || e.joinDuty.open || e.gateDuty.open || e.ruleDuty.open
			})
	})
}
