package judge

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"hawser.dev/hawser/test/simulation/world"
)

// The base looks back ten minutes, and these leave a minute's play either way.
const surelyRemembered, surelyForgotten = 9 * time.Minute, 11 * time.Minute

// base has two bounds on the floor's base. Hawser knows what serves only from its reads, so both go by those.
// What may leave is judged by the lower one, and what must leave by the upper.
type base struct {
	least, most int
	// mostForTheLast also counts what has ended outside the pool during a hold. It only keeps the last target.
	mostForTheLast int
	// sure are counts that Hawser must have stored, and possible are sets that it can have counted.
	sure     []sureCount
	possible []possibleSet
}

type sureCount struct {
	at    world.Time
	count int
	// pinned means that the floor holds a target, so that time does not wear it down.
	pinned bool
}

type possibleSet struct {
	at      world.Time
	entries []*entry
}

// share turns a count or a percentage into a count, of whole at most. nil is 50%.
func share(n *intstr.IntOrString, whole int, roundUp bool) int {
	percent := 50
	if n != nil && n.Type == intstr.Int {
		return min(int(n.IntVal), whole)
	} else if n != nil {
		percent, _ = strconv.Atoi(strings.TrimSuffix(n.StrVal, "%"))
	}
	if roundUp {
		return (percent*whole + 99) / 100
	}
	return percent * whole / 100
}

func (d *docket) floor(minServing *intstr.IntOrString, base int) int {
	if d.p.Unchecked {
		return min(share(minServing, base, false), 1)
	}
	return share(minServing, base, false)
}

// Listed implements world.Observer.
func (j *Judge) Listed(c *world.Cluster, p *world.Pool, members []world.Member) {
	d, now := j.docket(c, p), j.w.Now
	if d == nil {
		return
	}
	if c.ElectedAt <= d.readAt { // A leader's last read may not have reached its ledger.
		d.readBeforeAt = d.readAt
	}
	previous := d.readAt
	d.readAt = now
	for _, e := range d.entries {
		e.listed, e.listedServing, e.earlierWeight = false, false, e.listedWeight
	}
	for i := range members {
		m := &members[i]
		e := d.enter(m.Target)
		e.listed, e.listedServing, e.listedWeight = m.Registered(), m.Serves(), m.Weight
		if e.listed && e.listedAt < previous {
			e.listedSince = now
		}
		if e.listed {
			e.listedAt = now
		}
	}
	count := 0
	for _, e := range d.entries {
		switch {
		case !e.listedServing:
			e.seenIdleAt = now
		case now-e.sparedAt > world.MaxLag: // Hawser knows better than a read that lags behind its own call.
			e.seenServingAt = now
		}
		surelyCounts := e.verdict.causes == wanted || !e.known() && e.verdict.may == never
		if e.listedServing && surelyCounts && now-e.calledAt > world.MaxLag+time.Second {
			count++
		}
	}
	d.contest.listed(d)
	if d.calm() && d.hasWorkingBinding() {
		d.base.sure = append(d.base.sure, sureCount{at: now, count: count})
	}
	d.review()
}

func (d *docket) hasWorkingBinding() bool {
	return slices.ContainsFunc(d.ties, func(t *tie) bool { return t.binding != nil && !t.doubtful && !t.stalled })
}

// dropUnsure forgets a count that the cluster's change has overtaken, before it was counted or stored.
func (b *base) dropUnsure(d *docket) {
	b.sure = slices.DeleteFunc(b.sure, func(s sureCount) bool {
		return d.w.Now-s.at < 200*time.Millisecond || d.w.Now-s.at < catchesUpIn && !d.calm()
	})
}

// follow brings the bounds up to date with the entries' next verdicts. It reports whether either has changed.
func (b *base) follow(d *docket) bool {
	forTheLast := b.mostForTheLast
	least, most := b.followLeast(d), b.followMost(d)
	changed := least != b.least || most != b.most || forTheLast != b.mostForTheLast
	b.least, b.most = least, most
	if changed && d.w.Trace != nil {
		d.w.Logf("    judge: %s, the base of %s is %d to %d", d.c.Name, d.p.Name, least, most)
	}
	return changed
}

func (b *base) followLeast(d *docket) (least int) {
	lowered, holds := 0, false
	for _, e := range d.entries {
		const lowering = ended | withdrawn | switched | leftBehind | retained
		seenSinceOurCall := e.calledAt < e.seenServingAt || e.calledAt+world.MaxLag < e.listedAt
		ownerRemoved := !e.surelyOurs && !e.member.Registered() && seenSinceOurCall && !e.wanted()
		switch {
		case e.next.causes&lowering != 0 || ownerRemoved || d.looksEnded(e):
			if e.counted {
				e.counted = false
				lowered++
			}
		case e.listedServing:
			e.counted = true
		}
		holds = holds || e.surelyOurs && e.member.Serves() && e.next.causes == retired && e.next.may > 0
	}
	if !slices.ContainsFunc(d.ties, func(t *tie) bool { return t.binding != nil || !t.mayBeGone }) {
		b.sure = nil
	}
	kept := b.sure[:0]
	for i, s := range b.sure {
		young := d.w.Now-s.at < surelyRemembered
		s.count, s.pinned = s.count-lowered, holds && (s.pinned || young && d.calm())
		outdone := i+1 < len(b.sure) && b.sure[i+1].count-lowered >= s.count && !s.pinned &&
			d.w.Now-b.sure[i+1].at >= catchesUpIn
		if (young || s.pinned) && !outdone {
			kept = append(kept, s)
			if d.w.Now-s.at >= 200*time.Millisecond {
				least = max(least, s.count)
			}
		}
	}
	b.sure = kept
	return least
}

func (b *base) followMost(d *docket) (most int) {
	var room [16]*entry
	counted, holds := room[:0], false
	for _, e := range d.entries {
		mayCount := e.seenWanted || d.mayHaveServedWhileWanted(e) || !e.surelyOurs ||
			e.next.causes&leftBehind != 0
		if e.listedServing && mayCount {
			counted = append(counted, e)
		}
		finished := e.next.causes&(replaced|switching|retired) == replaced
		mayBeHeld := e.next.causes&(drained|misplaced) != 0 || e.next.causes&wanted == 0 && e.next.may < never ||
			e.known() && e.next.causes&(wanted|leftBehind) == 0
		holds = holds || (e.member.Serves() || e.listedServing) && mayBeHeld && !finished
	}
	b.possible = slices.DeleteFunc(b.possible, func(s possibleSet) bool { return d.w.Now-s.at > surelyForgotten })
	if n := len(b.possible); n > 0 && slices.Equal(b.possible[n-1].entries, counted) {
		b.possible[n-1].at = d.w.Now
	} else {
		b.possible = append(b.possible, possibleSet{d.w.Now, slices.Clone(counted)})
	}
	b.mostForTheLast = 0
	for _, e := range d.entries {
		e.leftAlive = e.leftAlive && (holds || !d.calm() || !e.isOutOfTheBase())
	}
	for i := range b.possible {
		s, count := &b.possible[i], 0
		if holds || !d.calm() {
			s.at = d.w.Now
		}
		withSpared := 0
		for _, e := range s.entries {
			if !e.isOutOfTheBase() {
				count++
			}
			if !e.isOutOfTheBase() || e.leftAlive {
				withSpared++
			}
		}
		most, b.mostForTheLast = max(most, count), max(b.mostForTheLast, withSpared)
	}
	return most
}

// isOutOfTheBase reports whether it has surely ended, was withdrawn, or was removed by its own owner.
func (e *entry) isOutOfTheBase() bool {
	if !e.known() {
		return !e.member.Registered() && !e.listed && e.evictedAt == world.LongAgo
	}
	return e.next.must == 0 && e.next.causes&^(ended|withdrawn) == 0 && e.next.may == 0 &&
		(e.surelyOurs || !e.member.Registered())
}

// mayServe reports whether Hawser may take a target to be serving.
func (d *docket) mayServe(e *entry) bool { return e.member.Serves() || d.readLately(e.seenServingAt) }

// mayBeIdle reports whether Hawser may take a target not to be serving.
func (d *docket) mayBeIdle(e *entry) bool { return !e.member.Serves() || d.readLately(e.seenIdleAt) }
