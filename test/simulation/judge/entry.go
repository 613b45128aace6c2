package judge

import (
	"slices"
	"time"

	"hawser.dev/hawser/test/simulation/world"
)

// entry is one target of a docket: one that is or was in the pool, or that the cluster has wanted.
type entry struct {
	world.Target
	// member is nil while the cloud does not list it.
	member *world.Member
	// offers are those of the bindings that mean it now.
	offers []*offer
	memory

	// verdict has held since verdictAt. next is the one that a review is working out.
	verdict, next verdict
	verdictAt     world.Time
	// permits are what the verdicts before it allowed.
	permits []permit
	// seenWanted means that some view which Hawser may have wants it, and seenWritable that a binding there may
	// register it. The times are when that last held.
	seenWanted, seenWritable bool
	wantedAt, writableAt     world.Time
	// trulyWantedAt is when it last stopped being wanted, whatever the caches said.
	trulyWantedAt world.Time
	// withdrawnAt and silentAt are the earliest that Hawser can have started those clocks.
	withdrawnAt, silentAt world.Time
	// maybeSilentAt is the last review at which some binding could call it silent.
	maybeSilentAt world.Time

	// What the last read said, and when a read last showed it serving, and not serving.
	listed, listedServing       bool
	listedWeight, earlierWeight int
	seenServingAt, seenIdleAt   world.Time
	// listedSince and listedAt are the first and the last of the reads in a row that showed it registered.
	listedSince, listedAt world.Time
	// weighedAt is the last call about its weight.
	weighedAt world.Time
	// leftAlive means that it may have been removed while it lived, and so may be spared in the base when it ends.
	leftAlive bool
	// cameBack means that a registration has landed after its removal.
	cameBack bool
	// calledAt is the last call about it. sparedAt is when it was surely deregistered on the strength of the floor.
	calledAt, sparedAt world.Time
	// removedAt is when the last deregistration was sent, or 0.
	removedAt world.Time
	// counted means that it may be in the base. evictedAt is when Exclusive last removed it.
	counted   bool
	evictedAt world.Time
	everIn    bool

	leaveDuty, joinDuty, gateDuty, ruleDuty duty
}

// memory is all that Hawser may believe about a target. It is empty for one that is foreign for sure.
type memory struct {
	// lives has each thing that it may stand for.
	lives []life
	// claims has each set of bindings that may be "those that last meant it".
	claims [][]claim
	roles  []string
	// surelyOurs means that it is in the pool, and that Hawser registered it or has had time to adopt it.
	surelyOurs bool
	// How it may have become ours.
	mayBeRegistered, mayBeAdopted bool
	// mayBeAbandoned means that Hawser may have left it in the pool as foreign.
	mayBeAbandoned bool
	// registeredAt is when the last registration was sent, if there was any.
	registeredAt world.Time
	sent         bool
	// placedFor is a binding that has surely known it in the right zone. Only an edit of that one has to move it.
	placedFor *tie
	// adoptableSince is since when it has been wanted and known to be in the pool, or 0.
	adoptableSince world.Time
}

// claim is a binding that meant a target, with what it selected at the time.
type claim struct {
	tie *tie
	revision
}

type permit struct {
	until world.Time
	may   int
}

func (m *memory) known() bool { return len(m.lives) > 0 }

func (m *memory) claimedBy(t *tie) bool {
	return slices.ContainsFunc(m.claims, func(set []claim) bool {
		return slices.ContainsFunc(set, func(k claim) bool { return k.tie == t })
	})
}

func (m *memory) addLife(l life) {
	if slices.Contains(m.lives, l) {
		return
	}
	// An adopted address ends with its pod, and is registered for the next.
	m.mayBeRegistered = m.mayBeRegistered || m.known() && l.pod != "" && l.node == ""
	m.lives = append(m.lives, l)
}

func (m *memory) addClaims(set []claim) {
	if len(set) > 0 && !slices.ContainsFunc(m.claims, func(have []claim) bool { return slices.Equal(have, set) }) {
		m.claims = append(m.claims, slices.Clone(set))
	}
}

func (m *memory) dropClaimsThatWereCarriedOn() {
	outdated := func(set []claim) bool { return slices.ContainsFunc(set, func(k claim) bool { return k.tie.carriedOn }) }
	if slices.ContainsFunc(m.claims, func(set []claim) bool { return !outdated(set) }) {
		m.claims = slices.DeleteFunc(m.claims, outdated)
	}
}

// handOver follows a binding that goes while others stay. Those keep a target that it retains, or that they still want.
func (m *memory) handOver() {
	for _, set := range m.claims {
		handsOver := slices.ContainsFunc(set, func(k claim) bool {
			return k.tie.binding == nil && (!k.tie.gone || k.tie.mayHave(retains))
		})
		if handsOver {
			m.addClaims(slices.DeleteFunc(slices.Clone(set), func(k claim) bool { return k.tie.gone }))
		}
	}
}

// wantedBy returns an offer that wants the target, of a binding that is not doubtful, or nil.
func (e *entry) wantedBy(is func(*tie) bool) *offer {
	for _, o := range e.offers {
		if o.why == wanted && !o.tie.doubtful && is(o.tie) {
			return o
		}
	}
	return nil
}

// hasOnlyOtherUnfitPods reports whether a binding means a node only for the sake of pods that do not serve, and that
// the target does not stand for. It may have a say in that target, or none.
func (e *entry) hasOnlyOtherUnfitPods(l life, t *tie) bool {
	return l.pod != "" && l.node != "" && !slices.ContainsFunc(e.offers, func(o *offer) bool {
		return o.tie == t && (o.life == l || o.pod == "" || o.why&retired == 0)
	})
}

func anyTie(*tie) bool   { return true }
func writes(t *tie) bool { return t.writes }

func (e *entry) wanted() bool { return e.wantedBy(anyTie) != nil }

func (d *docket) entry(t world.Target) *entry {
	for _, e := range d.entries {
		if e.Target == t {
			return e
		}
	}
	return nil
}

func (d *docket) enter(t world.Target) *entry {
	e := d.entry(t)
	if e == nil {
		const ago = world.LongAgo
		e = &entry{
			Target: t, verdict: stays(foreign), wantedAt: ago, writableAt: ago, seenServingAt: ago, seenIdleAt: ago,
			trulyWantedAt: ago, calledAt: ago, sparedAt: ago, evictedAt: ago, withdrawnAt: world.Never, silentAt: world.Never,
		}
		d.entries = append(d.entries, e)
	}
	return e
}

func (d *docket) count(is func(*entry) bool) (n int) {
	for _, e := range d.entries {
		if is(e) {
			n++
		}
	}
	return n
}

func (d *docket) followMembers() {
	for _, e := range d.entries {
		e.member = nil
	}
	for i := range d.p.Members {
		m := &d.p.Members[i]
		d.enter(m.Target).member = m
	}
	for _, e := range d.entries {
		if d.mayTakeForEvicted(e) {
			e.evictedAt = d.w.Now
		}
	}
}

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
	return retained || !e.surelyOurs && e.verdict.must == 0 && e.verdict.causes&^(ended|withdrawn) == 0 && d.mayForget(e)
}

// followOwnership keeps track of whether a target is ours, and how it came to be.
func (d *docket) followOwnership(e *entry) {
	present := e.member != nil && (e.member.Registered() || e.member.Failed)
	e.everIn = e.everIn || e.member != nil || e.listed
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

// pronounce makes the next verdict the present one.
func (d *docket) pronounce(e *entry) {
	if e.next.may != e.verdict.may {
		e.permits = slices.DeleteFunc(e.permits, func(p permit) bool { return d.w.Now-p.until > time.Minute })
		e.permits = append(e.permits, permit{d.w.Now, e.verdict.may})
	}
	if e.verdict.causes&wanted != 0 {
		e.trulyWantedAt = d.w.Now
	}
	if e.next.causes&^remarks != e.verdict.causes&^remarks {
		e.verdictAt, e.leaveDuty = d.w.Now, duty{}
	}
	if d.w.Trace != nil && e.next != e.verdict && (e.member != nil || e.seenWanted) {
		d.w.Logf("    judge: %s, %s in %s: %v", d.c.Name, e.Target, d.p.Name, e.next)
	}
	e.verdict = e.next
}
