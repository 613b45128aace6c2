package judge

import (
	"slices"
	"time"

	"hawser.dev/hawser/test/simulation/world"
)

// What Hawser may believe about a target grows with each state that it can have seen, and shrinks when it catches up.

// rememberOffers adds to the memories what the cluster says now, and what its caches do.
func (d *docket) rememberOffers() {
	for _, e := range d.entries {
		if e.seenWanted {
			e.wantedAt = d.w.Now
		}
		if e.seenWritable {
			e.writableAt = d.w.Now
		}
		e.offers, e.seenWanted, e.seenWritable = e.offers[:0], false, false
	}
	for _, t := range d.ties {
		for i := range t.offers {
			if o := &t.offers[i]; o.why == wanted {
				d.noteWanted(o, t.writes)
			}
		}
	}
	d.rememberStrandedBindings()
	if d.c.Faults&world.StaleViews != 0 {
		d.rememberStaleViews()
	}
	for _, t := range d.ties {
		for i := range t.offers {
			for _, e := range d.entries {
				if o := &t.offers[i]; o.Target == e.Target || d.mayBeItsAddress(o, e) {
					e.offers = append(e.offers, o)
				}
			}
		}
	}
	for _, e := range d.entries {
		if !e.known() {
			continue
		}
		e.rememberClaims()
		e.handOver()
		for _, o := range e.offers {
			if o.node != "" {
				e.addLife(o.life) // A node goes on to stand for any of its pods, ready or not.
			}
		}
	}
}

// mayBeItsAddress reports whether an offer's node lists no address, and has had that of the entry.
func (d *docket) mayBeItsAddress(o *offer, e *entry) bool {
	return o.why&unexplained != 0 && o.node != "" && o.Port == e.Port && d.c.Node(o.node).Hidden &&
		slices.ContainsFunc(e.lives, func(l life) bool { return l.instance == o.instance })
}

func (d *docket) noteWanted(o *offer, writable bool) *entry {
	e := d.enter(o.Target)
	e.addLife(o.life)
	e.seenWanted, e.seenWritable = true, e.seenWritable || writable
	return e
}

func (e *entry) rememberClaims() {
	sure := make([]claim, 0, 4)
	for _, o := range e.offers {
		if k := (claim{o.tie, o.tie.revision}); o.tie.doubtful {
			e.addClaims([]claim{k})
		} else if !slices.Contains(sure, k) {
			sure = append(sure, k)
		}
	}
	e.addClaims(sure)
}

// rememberStrandedBindings follows those that name a pool which is not known to work. They add no target to this one, but
// keep those that they have for whichever of their pods is there.
func (d *docket) rememberStrandedBindings() {
	for _, t := range d.ties {
		justMoved := t.closedAt == world.Never && t.latest == d.c.Binding(t.name) && !t.carriedOn
		if t.binding != nil || t.gone && !justMoved || t.latest == nil {
			continue
		}
		for _, o := range d.meaningOf(t, t.latest, &d.c.Objects, nil).offers {
			if e := d.entry(o.Target); e != nil && e.claimedBy(t) {
				e.addLife(o.life)
			}
		}
	}
}

// rememberStaleViews goes through the caches. They lag apart, so Hawser can see an old binding and a new endpoint
// together though they never were.
func (d *docket) rememberStaleViews() {
	c := d.c
	for _, b := range c.Cache.Bindings {
		if !d.names(b) {
			continue
		}
		t := d.tieOf(b)
		writable := !b.Spec.Suspend && !d.refused(&b.Spec)
		byPods := d.meaningOf(t, b, &c.Cache, nil)
		for _, o := range byPods.offers {
			e := d.entry(o.Target)
			if o.why == wanted {
				e = d.noteWanted(&o, writable)
			}
			if e != nil && e.known() {
				e.addClaims([]claim{{t, byPods.revision}})
				if o.node != "" {
					e.addLife(o.life)
				}
			}
		}
		for _, view := range []*world.Objects{&c.Cache, &c.Objects} {
			bySlices := d.meaningOf(t, b, view, view.Slices)
			for _, o := range bySlices.offers {
				if o.why != wanted {
					continue
				}
				// A slice that is behind its Service does not make the old pods the new selector's.
				e := d.enter(o.Target)
				if !e.claimedBy(t) || !slices.Contains(e.lives, o.life) || !e.member.Registered() {
					e.addClaims([]claim{{t, bySlices.revision}})
				}
				d.noteWanted(&o, writable)
			}
		}
	}
}

// narrowDown drops the beliefs that Hawser can no longer have, now that it has caught up.
func (d *docket) narrowDown() {
	for _, t := range d.ties {
		_, exists := d.bindingOf(t)
		switch {
		case t.binding != nil:
			t.specs, t.knownAt = t.specs[len(t.specs)-1:], d.w.Now
		case t.gone && t.closedAt == world.Never && (!exists || !d.outOfReach(t)):
			t.closedAt = d.w.Now
		}
	}
	for _, e := range d.entries {
		if e.wanted() && (len(e.lives) > 1 || e.lives[0] != e.wantedBy(anyTie).life) {
			e.lives = e.lives[:0]
			for _, o := range e.offers {
				if o.why == wanted && !slices.Contains(e.lives, o.life) {
					e.lives = append(e.lives, o.life)
				}
			}
		}
		e.dropClaimsThatWereCarriedOn()
		meant := slices.ContainsFunc(e.offers, func(o *offer) bool { return !o.tie.doubtful })
		if meant && len(e.claims) > 1 && (e.wanted() || len(e.lives) == 1) && e.verdict.causes&ended == 0 {
			e.claims = slices.DeleteFunc(e.claims, func(set []claim) bool {
				return !slices.ContainsFunc(set, func(k claim) bool { return k.tie.inLimbo() })
			})
			e.rememberClaims()
		}
		if o := e.wantedBy(writes); o != nil && e.surelyOurs && e.verdict.causes == wanted && !d.mayBeMisplaced(e) {
			e.placedFor = o.tie
		}
		if e.verdict.causes&withdrawn == 0 {
			e.withdrawnAt = world.Never
		}
		if e.maybeSilentAt < d.reviewedAt {
			e.silentAt = world.Never
		}
		if e.known() && !e.seenWanted && d.isOver(e) {
			e.memory = memory{}
		}
	}
}

func (d *docket) bindingOf(t *tie) (spec *world.Spec, exists bool) {
	if b := d.c.Binding(t.name); b != nil && b.UID == t.uid {
		return &b.Spec, true
	}
	return nil, false
}

// isOver reports whether Hawser must have dropped a target from its ledger.
func (d *docket) isOver(e *entry) bool {
	retained := len(e.offers) == 0 && !slices.ContainsFunc(d.ties, func(t *tie) bool {
		settled := t.closedAt+withdrawAfter+catchesUpIn < d.w.Now && t.mustHave(retains)
		return !settled && (e.claimedBy(t) || t.binding != nil && e.verdict.causes&replaced != 0)
	})
	return retained ||
		!e.surelyOurs && e.verdict.must == 0 && e.verdict.causes&^(ended|withdrawn) == 0 && d.mayForget(e)
}

// followOwnership keeps track of whether a target is ours, and how it came to be.
func (d *docket) followOwnership(e *entry) {
	present := e.member != nil && (e.member.Registered() || e.member.Failed)
	e.everIn = e.everIn || e.member != nil || e.listed
	e.retained = present && !d.hasLostItsRule(e) &&
		(e.retained || e.surelyOurs && e.verdict.causes&retained != 0 && d.hasTagged(e))
	if !present || e.verdict.causes&retained != 0 {
		e.surelyOurs, e.placedFor = false, nil
	}
	if e.verdict.causes&retained != 0 {
		e.mayBeAdopted, e.mayBeAbandoned = true, true
	}
	if e.verdict.causes&leftBehind != 0 {
		e.mayBeAdopted = true
	}
	for _, t := range d.ties {
		for _, s := range t.specs {
			if role := world.RoleOf(s); !slices.Contains(e.roles, role) && e.claimedBy(t) {
				e.roles = append(e.roles, role)
			}
		}
	}
	if e.seenWanted && !e.surelyOurs {
		e.mayBeRegistered = e.mayBeRegistered || !present || d.mayTakeForAbsent(e)
		e.mayBeAdopted = e.mayBeAdopted || present && (e.member.By != d.c || !e.sent) || d.mayTakeForPresent(e)
	}
	switch {
	case !present || !e.listed || !d.calm() || e.wantedBy(writes) == nil || d.drains(e):
		e.adoptableSince = 0
	case e.adoptableSince == 0:
		e.adoptableSince = d.w.Now
		d.reviewAt = min(d.reviewAt, d.w.Now+5*time.Second)
	case d.w.Now-e.adoptableSince >= 5*time.Second && d.caughtUp():
		e.surelyOurs, e.mayBeAbandoned = true, false
	}
}
