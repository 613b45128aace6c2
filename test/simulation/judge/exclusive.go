package judge

import (
	"slices"
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/test/simulation/world"
)

// contest is whether a target that Exclusive removed has come back.
type contest struct {
	// sure means that Hawser has seen it, and possible that it may have.
	sure, possible bool
	since          world.Time
	// bindings are those of the pool when it was last looked at. An edit of one ends a contest.
	bindings []*v1beta1.TargetBinding
	editedAt world.Time
	// watched are the targets that Hawser surely removed as foreign.
	watched []*entry
	// exclusiveAt is when every binding last said Exclusive.
	exclusiveAt world.Time
	exclusive   bool
}

func (c contest) String() string {
	if c.sure {
		return ", and the pool is contested"
	}
	return ""
}

func isExclusive(s *world.Spec) bool { return s.Ownership == v1beta1.OwnershipExclusive }

func (d *docket) mayBeExclusive() bool {
	return d.contest.exclusive || d.contest.exclusiveAt > 0 && d.lately(d.contest.exclusiveAt)
}

func (d *docket) followContest() {
	c, now := &d.contest, d.w.Now
	var room [4]*v1beta1.TargetBinding
	bindings, all := room[:0], true
	for _, t := range d.ties {
		if t.binding != nil {
			bindings = append(bindings, t.binding)
			// One that cannot be used may have no say.
			all = all && (isExclusive(&t.binding.Spec) || t.doubtful)
		}
	}
	if c.exclusive {
		c.exclusiveAt = now
	}
	c.exclusive = all &&
		slices.ContainsFunc(d.ties, func(t *tie) bool { return t.writes && isExclusive(&t.binding.Spec) })
	if !slices.Equal(bindings, c.bindings) {
		c.bindings, c.editedAt, c.sure, c.watched = slices.Clone(bindings), now, false, nil
	}
	if !slices.ContainsFunc(d.entries, func(e *entry) bool { return !e.known() && e.member.Registered() }) ||
		!d.calm() && now-c.since < catchesUpIn {
		c.sure = false
	}
}

func (c *contest) evicted(d *docket, e *entry) {
	e.evictedAt = d.w.Now
	if !e.known() && d.caughtUp() {
		c.watched = append(c.watched, e)
	}
}

// listed follows each read.
func (c *contest) listed(d *docket) {
	anyForeign := false
	for _, e := range d.entries {
		anyForeign = anyForeign || e.listed && (!e.surelyOurs || e.verdict.causes&leftBehind != 0)
		if !e.listed || e.evictedAt == world.LongAgo {
			continue
		}
		c.possible = true
		age := d.w.Now - e.evictedAt
		if !c.sure && d.caughtUp() && !e.known() && slices.Contains(c.watched, e) && age > world.MaxLag+time.Second &&
			age < 5*time.Minute {
			c.sure, c.since = true, d.w.Now
		}
		// It has come back, so that its going and coming from now on is its owner's business.
		c.watched = slices.DeleteFunc(c.watched, func(other *entry) bool { return other == e && age > world.MaxLag })
	}
	if !anyForeign && d.calm() {
		c.possible = false
	}
}

// ifForeign is the verdict on a target that is not ours.
func (d *docket) ifForeign(e *entry) verdict {
	v := stays(foreign)
	if !d.contest.exclusive || d.contest.sure {
		return v
	}
	mayServe, serves := false, false
	for _, other := range d.entries {
		mayServe = mayServe || other.seenWanted && d.mayServe(other)
		serves = serves || other.wanted() && other.surelyOurs && other.member.Serves() && !d.drains(other)
	}
	floors := none
	for _, t := range d.ties {
		switch {
		case t.binding == nil:
			// Until it is dealt with, it may have a say.
			serves = serves && t.closedAt != world.Never
			if d.mustLinger(t) && !t.mayHave(isExclusive) && !t.mayHave(d.refused) {
				d.reviewAt = min(d.reviewAt, t.goneAt+withdrawAfter)
				return v
			}
		case t.doubtful:
			floors.must = never
		default:
			floors = floors.and(d.retire(t))
			serves = serves && t.writes && !t.stalled && !t.lacksAnAddress()
		}
	}
	v.slow = true
	if mayServe {
		v.may = floors.may
	}
	if serves && !d.contest.possible && e.evictedAt == world.LongAgo {
		v.must = floors.must
	}
	return v
}
