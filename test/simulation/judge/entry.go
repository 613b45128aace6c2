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
	// retained means that its binding may have left it in the pool, with its rule.
	retained bool
	// addedUnseen means that someone had added it, and no read had shown that, when it was last registered.
	addedUnseen bool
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
			Target:        t,
			verdict:       stays(foreign),
			wantedAt:      ago,
			writableAt:    ago,
			seenServingAt: ago,
			seenIdleAt:    ago,
			trulyWantedAt: ago,
			calledAt:      ago,
			sparedAt:      ago,
			evictedAt:     ago,
			withdrawnAt:   world.Never,
			silentAt:      world.Never,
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
