package judge

import (
	"slices"
	"time"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/test/simulation/world"
)

// This file has all that the judge lets pass. docs/how-it-works/reliability.md has each limit word for word.

// How long Hawser has for a duty.
//
// Limit: What follows from a change in Kubernetes is due in 4 s, what only a read of the pool shows in 75 s, and a
// gate or a security group rule in 150 s. The waits of a new leader and of a shared pool come on top.
// Limit: A leader that dies within 3 s of a change may not have stored it, and the next one goes by the ledger.
// Limit: A registration goes by the caches, so a stale one can register an address that is no longer wanted.
const (
	// promptly is for what follows from a change in Kubernetes alone.
	promptly = 4 * time.Second
	// afterARead is for what only a read of the pool can show. Those are 30 s apart, and one may be needed to confirm
	// another.
	afterARead = 75 * time.Second
	// staggered is added where clusters may all leave together, and newLeaderWaits where a floor is new to a leader.
	staggered, newLeaderWaits = 16 * time.Second, 11 * time.Second
	// forGatesAndRules is longer, since both wait until no read can show an earlier state.
	forGatesAndRules = 150 * time.Second
	// catchesUpIn is how long it takes to see a change, and to have it in the ledger.
	catchesUpIn = 3 * time.Second
	// lateCallsLand is how long an unanswered registration is watched for, with the read that ends the watch.
	lateCallsLand = 165 * time.Second
)

// timeToLeave is how long a target may stay that has had to go since some time.
func (d *docket) timeToLeave(e *entry, since world.Time) time.Duration {
	v := e.verdict
	if v.slow || e.verdictAt != since {
		return v.wait + afterARead // It is not the cause that is new, but something in the pool.
	}
	if v.must == 0 {
		return v.wait + promptly
	}
	shared := slices.ContainsFunc(d.entries, func(e *entry) bool { return e.member != nil && !e.surelyOurs })
	if shared || d.calmSince() > since {
		return v.wait + promptly + newLeaderWaits + staggered
	}
	return v.wait + promptly + max(0, d.c.ElectedAt+newLeaderWaits-since)
}

// timeToJoin is how long a wanted target may be missing, from now.
func (d *docket) timeToJoin(e *entry) time.Duration {
	isNew := !e.everIn && e.verdictAt == d.w.Now && !d.p.QUIC
	switch {
	case d.w.Firewall != nil:
		return forGatesAndRules
	case isNew && d.w.Now-d.readAt < time.Minute:
		return promptly
	}
	return afterARead
}

// calmSince returns since when Hawser has had all that it needs. That may be in the future.
//
// Limit: Nothing is due while there are faults or no leader, or for the 45 s that retries take afterwards.
// Limit: A ledger that a dead leader writes after its successor has started is found within five minutes.
func (d *docket) calmSince() world.Time {
	c := d.c
	if c.Faults != 0 || c.SliceMissing || !c.HasLeader() || c.Stopping {
		return world.Never
	}
	return max(max(c.FaultyUntil, c.RolesFailedUntil)+45*time.Second, c.ElectedAt, c.OverlappedAt+330*time.Second)
}

func (d *docket) calm() bool { return d.calmSince() <= d.w.Now }

func (d *docket) caughtUpAt() world.Time { return max(d.calmSince(), d.changedAt) + catchesUpIn }

// caughtUp reports whether Hawser must know the cluster as it is, and must have stored that.
func (d *docket) caughtUp() bool { return d.caughtUpAt() <= d.w.Now }

func (d *docket) callsFail() bool {
	return d.c.Faults&^world.StaleViews != 0 || d.w.Now-d.c.CallsFailedUntil < 45*time.Second
}

// lately reports whether a call that is sent now may have been decided then.
//
// Limit: A call acts on what was true up to 2 s earlier, or 45 s while calls fail.
func (d *docket) lately(then world.Time) bool {
	if d.callsFail() {
		return d.w.Now-then <= 45*time.Second
	}
	return d.w.Now-then <= 2*time.Second
}

// readLately reports whether a decision may still rest on a read of the pool.
//
// Limit: Reads lag and clusters do not coordinate, so the floor goes by a read that is up to 5 s older than the call.
func (d *docket) readLately(then world.Time) bool { return d.lately(then + 3*time.Second) }

// mayForget reports whether Hawser must have let go of a target that had to leave, so that it is foreign again.
//
// Limit: If another owner takes over an address that this cluster still holds, it is removed. A cluster holds it for
// 15 s after its removal, and after a fault or a restart for the two minutes in which a registration can land late.
func (d *docket) mayForget(e *entry) bool {
	wait := 15 * time.Second
	if e.member.Registered() {
		wait = afterARead
	}
	return d.w.Now > max(max(e.verdictAt+e.verdict.wait, e.calledAt)+wait, d.calmSince()+lateCallsLand)
}

// mayTakeForItsOwnLateCall reports whether someone has put back a target whose registration may still have landed.
func (d *docket) mayTakeForItsOwnLateCall(e *entry) bool {
	putBack := e.known() && e.removedAt > e.registeredAt && e.member.By != d.c
	return putBack && !e.seenWanted && d.w.Now <= d.calmSince()+lateCallsLand
}

// landsLateAgain reports whether a second unanswered registration has put a removed target back.
//
// Limit: A removed target that comes back is removed once more. If it comes back again, it counts as foreign.
func (d *docket) landsLateAgain(e *entry) bool { return e.cameBack && e.removedAt > e.registeredAt }

// mayTakeForEvicted reports whether a foreign target has gone that a dead leader may have removed.
//
// Limit: A new leader cannot know which calls were sent, so a foreign target that Exclusive was about to remove, and
// that is gone, counts as removed by Hawser.
func (d *docket) mayTakeForEvicted(e *entry) bool {
	unread := d.readAt < d.c.ElectedAt || !d.c.HasLeader()
	return unread && !e.known() && e.listed && !e.member.Registered() && d.mayBeExclusive()
}

// mayTakeForPresent reports whether Hawser may adopt a target that has left the pool since it was read.
func (d *docket) mayTakeForPresent(e *entry) bool {
	return e.listed && (!e.sent || e.removedAt > e.registeredAt)
}

// believedWeight returns the most weight that Hawser may think a target has.
//
// Limit: A weight that someone else sets, or that a failed call has set, is known only from the next read.
func (d *docket) believedWeight(e *entry) int {
	weight := e.member.Weight
	if d.callsFail() || e.weighedAt < d.readAt {
		weight = max(weight, e.listedWeight)
	}
	if d.lately(d.readAt) && (d.callsFail() || e.weighedAt < d.readBeforeAt) {
		weight = max(weight, e.earlierWeight) // The last read's reply may be on its way.
	}
	return weight
}

// followLedger lets go of all that only a ledger could tell a new leader.
//
// Limit: A ledger that is deleted while no leader can write it again is lost, with its targets, its floor and its
// rules. Targets that are still wanted are adopted.
func (d *docket) followLedger() {
	switch {
	case d.c.LedgersDeletedAt < d.ledgerSafeAt:
	case !d.calm() || d.w.Now < d.c.ElectedAt+time.Second:
		d.ledgerLostAt = d.w.Now
		d.loseTrack(func(*entry) bool { return true })
		d.abandonRules()
	case d.w.Now >= max(d.calmSince(), d.c.LedgersDeletedAt)+catchesUpIn:
		d.ledgerSafeAt = d.w.Now
	}
	// Limit: A binding whose role is another account's is told that the pool is gone, and forgets its targets there.
	for _, t := range d.ties {
		if !d.c.RolesMended &&
			t.mayHave(func(s *world.Spec) bool { return world.RoleOf(s) == world.OtherAccountsRole }) {
			d.loseTrack(func(e *entry) bool { return e.claimedBy(t) })
		}
	}
}

func (d *docket) loseTrack(of func(*entry) bool) {
	for _, e := range d.entries {
		if of(e) && e.known() {
			e.surelyOurs, e.mayBeAdopted, e.mayBeAbandoned, e.placedFor = false, true, true, nil
			d.base.sure, d.contest.sure = nil, false
			d.abandonRules()
		}
	}
}

// outOfReach reports whether a binding may be unable to remove its targets.
//
// Limit: A binding's targets go through its own role, so nothing is due while that fails or the binding is suspended.
// One that the policy refuses cleans up with the role that it was last allowed.
func (d *docket) outOfReach(t *tie) bool {
	b := d.c.Binding(t.name)
	return !t.carriedOn && b != nil && b.DeletionTimestamp == nil && b.Spec.Suspend || !d.c.RoleWorks(t.allowedRole) ||
		t.mayHave(func(s *world.Spec) bool { return !d.c.RoleWorks(world.RoleOf(s)) })
}

// staysForItsSuccessor reports whether a terminating pod may still be in the pool.
//
// Limit: A terminating pod stays for up to four fifths of its sleep, if its successor is not healthy yet and fewer
// would serve than minServing asks for, rounded up.
func (d *docket) staysForItsSuccessor(e *entry) bool {
	if !d.isAsleep(e) {
		return false
	}
	base := d.base.most + d.count(func(other *entry) bool { return other.member.Registered() && d.isAsleep(other) })
	serving := d.count(func(other *entry) bool {
		return other.member.Serves() && other.listedServing && (other.wanted() || !other.known())
	})
	return slices.ContainsFunc(d.ties, func(t *tie) bool {
		coming := t.starting || slices.ContainsFunc(t.offers, func(o offer) bool {
			other := d.entry(o.Target)
			return other == nil || !other.member.Serves() || !other.listedServing
		})
		return e.claimedBy(t) && coming && t.mayHave(func(s *world.Spec) bool {
			return serving < share(s.MinServing, base, true)
		})
	})
}

func (d *docket) isAsleep(e *entry) bool {
	return slices.ContainsFunc(e.lives, func(l life) bool {
		p := d.c.Pod(l.pod)
		return p != nil && p.Terminating && d.w.Now < p.TerminatingSince+p.Sleep*4/5
	})
}

// mayNotHaveNoticed reports whether a target may be registered without its rule.
//
// Limit: It can take 90 s to notice that someone has revoked a security group rule.
func (d *docket) mayNotHaveNoticed(key cloud.Rule) bool {
	at, revoked := d.w.Firewall.RevokedAt[key]
	return revoked && d.w.Now < max(at, d.calmSince())+90*time.Second
}

// mayGiveUpOnRules reports whether a target may be registered although its rule is missing.
//
// Limit: A target whose security group rule cannot be made or looked up is registered, unless Hawser sees that nothing
// else lets its requests in.
func (d *docket) mayGiveUpOnRules() bool {
	return d.c.EC2FailedAt > 0 && d.w.Now < d.c.EC2FailedAt+time.Minute
}

// mayLackItsTag reports whether another cluster may revoke a rule that this one needs.
//
// Limit: When a security group rule that someone revoked is made anew, it is safe from other clusters only once this
// one has tagged it.
func (d *docket) mayLackItsTag(key cloud.Rule) bool {
	_, revoked := d.w.Firewall.RevokedAt[key]
	return revoked && d.w.Firewall.Rules[key].Tags[d.c.Index] == cloud.Untagged
}

// hasLostItsRule reports whether a retained target can no longer count on its rule.
//
// Limit: Hawser forgets a retained target's rule that someone revokes. If another binding makes it again, it goes
// with that binding.
func (d *docket) hasLostItsRule(e *entry) bool {
	if d.w.Firewall == nil {
		return false
	}
	_, exists := d.w.Firewall.Rules[d.p.RuleFor(e.Target)]
	return !exists
}

// mayWeighByItsCaches reports whether a target that is no longer wanted may still be weighed as if it were.
//
// Limit: A stale cache can raise the weight of a target that is no longer wanted, unless that is 0.
func (d *docket) mayWeighByItsCaches(e *entry, weight int) bool {
	return weight > 0 && (e.seenWanted || d.lately(e.wantedAt))
}

// mayOpenEarly reports whether a pod's gate may open although the pod has passed no health check.
//
// Limit: Pods that share a host port are one target.
// Limit: A gate opens with nothing to wait for under a Drain, or if its binding is being changed or finds no pool.
// Limit: If someone adds an address between Hawser's last read and its registration, the health that the address has
// by then counts as the new pod's.
func (d *docket) mayOpenEarly(e *entry, o *offer) bool {
	t := o.tie
	drained := len(d.c.Drains)+len(d.c.Cache.Drains) > 0
	edited := d.c.Cache.Binding(t.name) != t.binding ||
		d.lately(e.verdictAt) && d.lately(d.changedAt) && len(t.specs) > 1
	return o.node != "" || e.addedUnseen || drained || edited || d.outOfReach(t)
}

// graceStartsAgain reports whether a withdrawn target has just been given more time.
//
// Limit: Deleting a binding, or editing one that is leaving a pool, starts the 10 s of its targets again.
func (d *docket) graceStartsAgain(e *entry) bool {
	return e.verdict.causes&withdrawn != 0 && slices.ContainsFunc(d.ties, func(t *tie) bool {
		return t.binding == nil && t.editedAt == d.w.Now && e.claimedBy(t)
	})
}

// mayHaveServedWhileWanted reports whether a target that is no longer wanted may yet count towards the base.
//
// Limit: Only reads show what serves, so the first read that reaches the ledger after a target stops being
// wanted still counts it towards the base.
func (d *docket) mayHaveServedWhileWanted(e *entry) bool {
	return e.wantedAt > world.LongAgo && d.lately(e.wantedAt+d.w.Now-d.readBeforeAt)
}

// TimeToCleanUp is how long it may take, once every binding and Service is deleted, until nothing of Hawser's is left.
// A dead leader's ledger takes five minutes to find, and its unanswered registration two more to rule out.
//
// Limit: In a pool that the policy no longer lets Hawser read, a security group rule outlasts its targets by
// an hour.
func (j *Judge) TimeToCleanUp() time.Duration {
	unreadable := func(d *docket) bool {
		return slices.ContainsFunc(d.ties, func(t *tie) bool { return t.mayHave(d.refused) })
	}
	if j.w.Firewall != nil && slices.ContainsFunc(j.dockets, unreadable) {
		return time.Hour + 9*time.Minute
	}
	return 9 * time.Minute
}

// lacksAnAddress reports whether a binding may want a target that Hawser cannot name.
//
// Limit: Exclusive removes nothing while a ready pod or its node lists no address.
func (t *tie) lacksAnAddress() bool {
	return slices.ContainsFunc(t.offers, func(o offer) bool { return o.why == unexplained })
}

// looksEnded reports whether a target may drop out of the base although it lives.
//
// Limit: A new leader whose cache lacks a pod or a node leaves that target out of the base.
func (d *docket) looksEnded(e *entry) bool {
	cache := &d.c.Cache
	return d.c.Faults&(world.StalePods|world.StaleNodes) != 0 && slices.ContainsFunc(e.lives, func(l life) bool {
		return l.pod != "" && cache.Pod(l.pod) == nil || l.node != "" && cache.Node(l.node) == nil
	})
}

// graceStarts returns from when the 10 s of a target that is withdrawn now may count.
//
// Limit: Where several bindings decide, the 10 s of a withdrawn target count from when it was last wanted.
func (d *docket) graceStarts(e *entry) world.Time {
	if slices.ContainsFunc(e.claims, func(set []claim) bool { return len(set) > 1 }) && e.verdict.causes&wanted == 0 {
		return min(d.w.Now, max(e.trulyWantedAt, 0))
	}
	return d.w.Now
}

// repeatsARemoval reports whether the floor has been asked about a removal already.
//
// Limit: A removal whose reply was lost counts as done, and is sent again without asking the floor.
func (d *docket) repeatsARemoval(e *entry) bool {
	return d.callsFail() && e.removedAt > e.registeredAt && d.lately(e.removedAt)
}

// mayTakeForAbsent reports whether Hawser may register a target that is in the pool, and so not adopt it.
//
// Limit: Whether a target was adopted goes by Hawser's last read. One that someone adds after that, or within 15 s
// of Hawser's removing it, counts as registered.
func (d *docket) mayTakeForAbsent(e *entry) bool {
	replyIsOnItsWay := e.listedSince == d.readAt && d.readBeforeAt > 0 && d.lately(d.readAt)
	return !e.listed && d.readAt != world.LongAgo || replyIsOnItsWay ||
		e.removedAt > 0 && d.readAt < e.removedAt+world.MaxLag+5*time.Second
}
