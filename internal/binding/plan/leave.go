package plan

import (
	"slices"
	"time"

	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
)

const (
	// WithdrawAfter leaves time for the other half of a rename, or of kubectl replace --force.
	WithdrawAfter = 10 * time.Second
	// WithdrawWhileStopping takes its place in a process that is ending: after an uninstall, none comes after it.
	WithdrawWhileStopping = 3 * time.Second
	// OverdueAfter is how long replaced targets can wait for their successors before a person should look.
	OverdueAfter = 5 * time.Minute
	// SilenceLimit is how long a silent target stays in a pool that has no health check.
	SilenceLimit = time.Minute
	// emptiedFor covers the moment in which Kubernetes has deleted one mirrored slice and not yet made the next.
	emptiedFor = time.Second
)

// verdict is what becomes of a target that no binding wants.
type verdict struct {
	resolve.Evidence
	// hold is what keeps it. It leaves if that is empty.
	hold Hold
	// floors is not empty if it leaves only as far as each of them allows. floor is the one that holds it.
	floors []MinServing
	floor  int
	// restsOnHealth means that it may leave only by a fresh read of the pool, and awaitsRead that there is none.
	restsOnHealth, awaitsRead bool
	// overdue and switched are for a replaced target: it has waited too long, or all its successors are healthy.
	overdue, switched bool
	// through is the binding that removes it.
	through *binding
}

func (t *target) fact() resolve.Fact {
	if t.verdict == nil {
		return resolve.NotReadYet
	}
	return t.verdict.Fact
}

// leaves reports whether the target is to be deregistered, if need be after a read.
func (t *target) leaves() bool { return t.verdict != nil && t.verdict.hold == "" && t.Phase != Removed }

// opinion is what one binding has to say of a target.
type opinion struct {
	*binding
	resolve.Evidence
}

// judgeUnwanted gives a verdict on each target that is or was ours, and that no binding wants.
func (s *step) judgeUnwanted() {
	s.evicting = s.evicts()
	for t := range s.each {
		if t.wanted || len(t.Uses) == 0 {
			continue
		}
		if t.Phase == Planned && !s.pool.Joining[t.Target] && !s.pool.Failed[t.Target] {
			t.Phase = Removed // It never got into the pool.
		}
		opinions := s.opinionsOf(t)
		if len(opinions) == 0 {
			t.news = Released
			s.disown(t)
			for _, b := range s.bindings {
				b.letGo = true // The target may have any binding's security group rules.
			}
			continue
		}
		s.takeOpinions(t, opinions)
		if t.leftBehind() && s.pool.Members != nil && !t.present && !t.Pending() {
			t.news = Released // Its other owner has removed it.
			s.disown(t)
			continue
		}
		for _, o := range opinions {
			s.judge(t, o)
		}
		s.keepLingeringFloors(t)
	}
}

// keepLingeringFloors keeps a living target under the floor of a binding of its Service that may yet come back.
func (s *step) keepLingeringFloors(t *target) {
	if t.Cause == resolve.Ended || t.Cause == resolve.Withdrawn || t.forced || !t.leaves() {
		return
	}
	for _, b := range s.bindings {
		if b.lingers && b.key.Namespace == t.Origin.Namespace && b.bound.Service.Name == t.Origin.Service {
			t.verdict.underFloorOf(b)
		}
	}
}

// leftBehind reports whether the target outlasts its binding.
func (t *target) leftBehind() bool {
	return t.fact() == resolve.LeftBehind || t.fact() == resolve.Unwelcome
}

// opinionsOf returns those of the bindings that decide about a target: the ones that mean it now, or else the ones
// that last did. There are none if it is to be left in the pool as a foreign target.
func (s *step) opinionsOf(t *target) []opinion {
	var all []opinion
	meant, released := false, false
	for _, b := range s.bindings {
		o := opinion{b, s.evidence(b, t)}
		switch {
		case o.Means:
			meant = true
		case !t.UsedBy(b.key):
			continue
		case s.letsGo(b, t):
			released = true
			continue
		}
		all = append(all, o)
	}
	if released && !slices.ContainsFunc(all, func(o opinion) bool { return o.Role != Leaving }) {
		return nil
	}
	return slices.DeleteFunc(all, func(o opinion) bool { return meant && !o.Means && !o.unsure() })
}

// letsGo reports whether a binding leaves its targets in the pool as it goes.
func (s *step) letsGo(b *binding, t *target) bool {
	switch {
	case b.Role != Leaving:
		return false
	case b.PoolGone || b.Writes == NoWritesEver:
		return true
	}
	// Until the target's pod has been read, a binding that stays may turn out to mean it.
	mayBeMeant := t.Phase.Ours() && b.Result.Evidence[t.Target].Fact == resolve.NotReadYet &&
		slices.ContainsFunc(s.bindings, (*binding).works)
	retains := b.gone() && b.retains() && !b.holdsOn() && s.successorOf(b) == nil
	return !mayBeMeant && (b.Intent == Abandoned || retains)
}

// evidence returns what Kubernetes says of a target, in the light of the Drains and of what became of the binding.
func (s *step) evidence(b *binding, t *target) resolve.Evidence {
	evidence := b.Result.Evidence[t.Target]
	if s.displacing && b.refused() && evidence.Fact.Cause() != resolve.Ended {
		return resolve.Evidence{Fact: resolve.BindingRefused}
	}
	if want, drained := b.Drained[t.Target]; drained {
		return resolve.Evidence{Fact: resolve.Drained, Means: b.Takes() || t.UsedBy(b.key), Origin: want.Origin}
	}
	switch {
	case b.Role == Leaving:
		evidence.Fact = s.factOfLeaving(b, t, evidence.Fact)
	case b.Role == Stranded && evidence.Fact.Cause() == resolve.Replaced:
		evidence.Fact = resolve.BindingStalled // What it means now, it means for another pool.
	case evidence.Fact.Cause() == resolve.Replaced && b.minServing().Off() && b.works() && !t.forced:
		// It leaves at once, and a Drain would only make it wait.
	case t.forced && evidence.Fact.Cause() == resolve.Retired,
		t.drain != "" && (yieldsToDrain(evidence.Fact) || b.stalled() && evidence.Fact == resolve.NotReadYet):
		evidence.Fact = resolve.Drained
	}
	return evidence
}

// factOfLeaving is the table "Adopting, and taking a binding back" of the manual.
func (s *step) factOfLeaving(b *binding, t *target, fact resolve.Fact) resolve.Fact {
	cause := fact.Cause()
	switch {
	case cause == resolve.Ended:
		return fact
	case b.Intent == Returning:
		return resolve.BindingReturning
	case b.Intent != Gone:
		return resolve.NotReadYet
	case b.retains() && s.successorOf(b) == nil:
		if b.holdsOn() {
			return resolve.Retained
		}
		return resolve.NotReadYet
	case cause == resolve.Withdrawn:
		return fact
	case s.successorOf(b) != nil && (cause == resolve.Retired || fact == resolve.NotReadYet):
		return fact
	case s.successorOf(b) != nil:
		return resolve.BindingReplaced
	case t.Phase.Ours() && (b.Spec.Suspended || t.Adopted && !b.RemovesAdopted):
		if s.evicting {
			return resolve.Unwelcome
		}
		return resolve.LeftBehind
	}
	return resolve.BindingWithdrawn
}

// takeOpinions notes who decides about a target, and the most cautious of their causes.
func (s *step) takeOpinions(t *target, opinions []opinion) {
	caution := func(o opinion) int {
		if o.Fact == resolve.NotReadYet {
			return len(resolve.Causes)
		}
		return slices.Index(resolve.Causes, o.Fact.Cause())
	}
	most := slices.MaxFunc(opinions, func(a, b opinion) int { return caution(a) - caution(b) })
	t.verdict = &verdict{Evidence: most.Evidence}
	if most.Fact == resolve.NotReadYet {
		return // Not knowing changes nothing that is remembered.
	}
	uses := make([]resolve.Use, len(opinions))
	for i, o := range opinions {
		uses[i], _ = resolve.UseOf(t.Uses, o.key)
		if o.Means {
			uses[i] = o.use()
		}
	}
	t.setUses(uses)
	if most.Origin.Namespace != "" {
		s.setOrigin(t, most.Origin)
	}
	s.setCause(t, most.Fact.Cause())
}

// setCause starts a target's clock whenever its cause changes.
func (s *step) setCause(t *target, cause resolve.Cause) {
	if t.Cause == cause {
		return
	}
	if t.Cause == "" {
		t.Uncounted = !isOpen(t.Served) && t.Phase != Removed
	}
	t.Cause, t.Since = cause, At(s.now)
}

// judge adds one binding's say to a target's verdict. It is the first table of "Why a target leaves".
func (s *step) judge(t *target, o opinion) {
	v, cause := t.verdict, o.Fact.Cause()
	writes := o.Writes
	if o.Fact == resolve.BindingRefused && o.Spec.Suspended && !o.Result.Loading {
		writes = CleanUpOnly // A tenant's suspension does not hold the policy up.
	}
	if writes < NoWritesNow && o.better(v.through) {
		v.through = o.binding
	}
	switch {
	case t.Phase == Removed:
	case writes >= NoWritesNow, writes == CleanUpOnly && cause != resolve.Ended && cause != resolve.Withdrawn:
		v.keep(ForPermission)
	case v.Fact == resolve.NotReadYet:
		v.keep(ForEvidence)
	case cause == resolve.Ended:
		s.judgeEnded(t, o)
	case cause == resolve.Withdrawn:
		s.judgeWithdrawn(t, o)
	case o.Fact == resolve.Unwelcome:
		s.underEveryFloor(v)
	case o.Fact == resolve.Drained:
		s.judgeDrained(t, o)
	case cause == resolve.Retired:
		v.underFloorOf(o.binding)
	case cause == resolve.Replaced:
		s.judgeReplaced(t, o)
	case cause == resolve.Silent:
		s.judgeSilent(t, o)
	case o.Fact == resolve.LeftBehind:
		v.keep(ForItsEnd)
	case o.Fact == resolve.Retained:
		v.keep(ForLettingGo)
	case o.Fact == resolve.BindingReturning:
		v.keep(ForItsBinding)
	default:
		v.keep(ForEvidence)
	}
}

// keep holds the target. Of several reasons, a lasting one is shown.
func (v *verdict) keep(hold Hold) {
	if v.hold == "" || v.hold.brief() {
		v.hold = hold
	}
}

func (v *verdict) underFloorOf(b *binding) {
	if !b.minServing().Off() {
		v.floors, v.restsOnHealth = append(v.floors, b.minServing()), true
	}
}

func (s *step) judgeEnded(t *target, o opinion) {
	switch {
	case o.gone() && o.retains() && o.holdsOn() && s.successorOf(o.binding) == nil:
		// It may be another owner's by now: a new leader starts the 10 s again.
		t.verdict.keep(ForLettingGo)
	case o.Fact == resolve.EndpointsEmptied && !s.reached(t.Since.Time().Add(emptiedFor)):
		t.verdict.keep(ForMirror)
	}
}

func (s *step) judgeWithdrawn(t *target, o opinion) {
	since := t.Since.Time()
	if o.Fact == resolve.BindingWithdrawn {
		since = latest(since, o.EditedAt) // The earlier time may be that of a stale cache, which lacked the Service.
	}
	// A new leader cannot know for how much of its absence the target was wanted.
	due := latest(since, s.pool.InheritedAt).Add(WithdrawAfter)
	if s.Stopping && o.gone() {
		due = since.Add(WithdrawWhileStopping)
	}
	if o.Fact == resolve.BindingRefused {
		t.verdict.restsOnHealth = true // A fresh read has to show that an allowed binding's target serves.
	}
	switch {
	case o.Fact == resolve.ServiceDeleted && o.retains():
		t.verdict.keep(ForRetain)
	case !s.reached(due):
		t.verdict.keep(ForGrace)
	}
}

func (s *step) judgeReplaced(t *target, o opinion) {
	v := t.verdict
	heir := o.binding
	if heir.Role == Leaving {
		heir = s.successorOf(heir)
	}
	// Kubernetes says nothing of a binding that cannot tell what it means, so there is nothing to follow.
	if o.minServing().Off() && heir.works() {
		return
	}
	v.underFloorOf(o.binding)
	switch next := s.successorsOf(heir); {
	case next.ready > 0 && next.healthy == next.ready:
		v.switched = true
		return
	case next.ready+next.coming == 0:
		v.keep(ForWantOfAny)
	default:
		v.keep(ForSuccessors)
	}
	v.overdue = s.reached(t.Since.Time().Add(OverdueAfter))
}

func (s *step) judgeSilent(t *target, o opinion) {
	v := t.verdict
	v.underFloorOf(o.binding)
	v.restsOnHealth = true
	switch t.state {
	case cloud.Healthy, cloud.Initial:
		v.keep(ForLoadBalancer)
	case cloud.Unchecked, cloud.Unused:
		if !s.reached(t.Since.Time().Add(SilenceLimit)) {
			v.keep(ForNode)
		}
	default:
	}
}
