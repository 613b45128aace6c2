package engine

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/ledger"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/plural"
	"hawser.dev/hawser/internal/problem"
)

// The engine's own reasons.
const (
	ReasonAdopted          = "Adopted"
	ReasonRegistering      = "Registering"
	ReasonDeregistering    = "Deregistering"
	ReasonWeighing         = "Weighing"
	ReasonSuspended        = "Suspended"
	ReasonExclusiveRefused = "ExclusiveRefused"
	ReasonContested        = "Contested"
	ReasonZoneOutdated     = "ZoneOutdated"
	ReasonTargetsHeld      = "TargetsHeld"
	ReasonInternalError    = "InternalError"
)

// Report is the state of one binding. The engine sends one whenever that changes.
type Report struct {
	Key        Key
	UID        types.UID
	Generation int64
	// Status lacks conditions, which follow from Err. It is nil when only Err is known.
	Status *v1beta1.TargetBindingStatus
	// Err is why the binding is not ready, or nil.
	Err *problem.Error
	// Serving is the reason of the condition of that name. It is set with Status.
	Serving string
	// Held is set while it holds targets for more than a routine wait.
	Held  *Held
	Gates []Gate
	// Released means that the finalizer can go. Returning means that the source will make the binding again.
	Released, Returning bool
	// Inherited means that the ledger has the inherited targets.
	Inherited bool
}

// Held says what is held, why, and what would release it.
type Held struct {
	// Hold is that of the first held target.
	Hold plan.Hold
	Err  *problem.Error
	// Count leaves out the routine holds, which the status counts too.
	Count int32
}

// Gate is what a readiness gate should say.
type Gate struct {
	resolve.Gate
	Open            bool
	Reason, Message string
}

// Notice is an event for a binding.
type Notice struct {
	Binding         *v1beta1.TargetBinding
	Warning         bool
	Reason, Message string
}

func (e *Engine) notice(b *binding, warning bool, reason, message string) {
	if b.obj == nil {
		return
	}
	e.out.Notices = append(e.out.Notices, Notice{Binding: b.obj, Warning: warning, Reason: reason, Message: message})
}

func (e *Engine) toReport(b *binding) {
	if !b.unreported {
		b.unreported = true
		e.unreported = append(e.unreported, b)
	}
}

func (e *Engine) report(b *binding) {
	if b.obj == nil {
		return
	}
	r := Report{Key: b.key, UID: b.obj.UID, Generation: b.obj.Generation}
	for _, a := range b.attachments {
		r.Held = cmp.Or(r.Held, a.held())
	}
	known := true
	if b.deleting() {
		r.fillLeaving(b)
	} else {
		known = r.fillServing(b, cmp.Or(b.invalid, e.barred(b)))
		r.Err = withFormerPools(r.Err, b)
	}
	if !known || b.reported != nil && reflect.DeepEqual(*b.reported, r) {
		return
	}
	if r.foreignLedger() && (b.reported == nil || !b.reported.foreignLedger()) {
		e.notice(b, true, ledger.ReasonForeign, r.Status.Problems[0].Target+": "+foreignLedgerMessage)
	}
	b.reported = &r
	e.out.Reports = append(e.out.Reports, r)
}

// withFormerPools adds to an error where the binding's targets still are. The counts are only of the pool that it names.
func withFormerPools(err *problem.Error, b *binding) *problem.Error {
	if err == nil || !err.Kind.NeedsPerson() {
		return err
	}
	told := *err
	for _, a := range b.attachments {
		if a.role == plan.Stranded && !a.named() && a.standing.Owned > 0 {
			told.Message += fmt.Sprintf(". Meanwhile it keeps %s in %s",
				plural.Count(a.standing.Owned, "target"), a.pool.id.ID)
		}
	}
	return &told
}

func (r *Report) foreignLedger() bool {
	return r.Status != nil && len(r.Status.Problems) > 0 && r.Status.Problems[0].Reason == ledger.ReasonForeign
}

// fillLeaving fills in the report of a binding that is being deleted.
func (r *Report) fillLeaving(b *binding) {
	r.Released = true
	for _, a := range b.attachments {
		switch l := &a.pool.ledger; {
		case !l.has(a.pool.recordOf(a)) && !l.holds(a.pool.record, a.pool.info) || a.pool.stall.err != nil:
			r.Released, r.Err = false, cmp.Or(r.Err, a.leavingError())
		case a.intent == plan.Returning:
			r.Returning = true
		case !a.needsNoFinalizer():
			r.Released, r.Err = false, cmp.Or(r.Err, a.leavingError())
		}
	}
}

// needsNoFinalizer reports whether the ledger alone can see to what is left of a deleted binding.
func (a *attachment) needsNoFinalizer() bool {
	if a.role == plan.Leaving && a.standing.Owned == 0 && a.rules.outlast {
		return true
	}
	if a.role != plan.Leaving || a.intent != plan.Gone || a.connection == nil {
		return false
	}
	if a.spec.SourceKind == "" && a.spec.DeletionPolicy != v1beta1.DeletionRetain {
		// kubectl replace --force makes the binding again only once it is gone, and the wait for that has begun.
		// It stays while the cloud refuses, since its status is where a person can see that.
		return !a.connection.failing()
	}
	// A source may wait for this before it deletes the pool.
	return a.standing.Owned == a.standing.LeftBehind && (a.standing.Owned > 0 || !a.hasRules())
}

// fillServing fills in the report of a binding that is not being deleted. It returns false while
// there is nothing to say yet, so that a restart does not rewrite every status twice.
func (r *Report) fillServing(b *binding, unusable *problem.Error) bool {
	a := b.home()
	if unusable != nil && unusable == b.refused {
		r.Status = refusedStatus(a)
	}
	if unusable != nil || a == nil {
		r.Err = cmp.Or(unusable, b.lookup.lasting())
		return r.Err != nil
	}
	p := a.pool
	bound := p.recordOf(a)
	r.Gates, r.Inherited = a.summary.gates, bound.Inherited && (p.ledger.has(bound) || p.record.Empty())
	if !p.ledger.opened || p.stall.err != nil {
		r.Err = cmp.Or(p.stall.err, p.ledger.loading.lasting())
		return r.Err != nil
	}
	if a.result.Loading {
		if p.view.members == nil || a.awaitsRanges {
			r.Err = a.trouble()
		}
		return r.Err != nil
	}
	r.Err = a.trouble()
	onlyUnread := r.Err == nil || r.Err == a.result.Err && a.connection.reading.lasting() == nil
	if p.view.members == nil && onlyUnread || r.Err == nil && (a.ruleStatus().Loading || a.standing.Undecided) {
		return false
	}
	r.Status = &v1beta1.TargetBindingStatus{
		Pool: p.id.ID, Balancer: p.info.Balancer, Targets: a.summary.counts,
		UnprotectedPods: a.result.Unprotected, Problems: a.summary.problems, Drains: a.summary.drains,
		Rules: a.ruleCounts(),
	}
	r.Serving = a.servingReason()
	if p.info.Family != "" {
		r.Status.Mode = a.result.Mode
	}
	if r.Err != nil && r.Err == a.result.Err && a.summary.serviceWait.overdue {
		r.Err = problem.Errorf(problem.Invalid, r.Err.Reason, "%s", r.Err.Message)
	}
	r.Err = cmp.Or(r.Err, a.ruleStatus().Err, a.shortfall())
	for _, old := range b.attachments {
		if old != a && r.Err == nil && old.standing.Owned > old.standing.LeftBehind {
			r.Err = old.leavingError()
		}
	}
	if r.Err == nil && r.Held != nil {
		r.Err = r.Held.Err
	}
	return true
}

// refusedStatus shows what a refused binding still has in the pool that it names. a is nil if that is nothing.
func refusedStatus(a *attachment) *v1beta1.TargetBindingStatus {
	status := &v1beta1.TargetBindingStatus{}
	if a != nil && a.standing.Owned > 0 {
		status.Pool, status.Balancer = a.pool.id.ID, a.pool.info.Balancer
		status.Targets.Registered, status.Problems = int32(a.standing.Owned), a.summary.problems
	}
	return status
}

// servingReason says whether requests reach the wanted targets, and if not, whether they should.
func (a *attachment) servingReason() string {
	s, trouble := &a.summary, a.trouble()
	// Lost pods serve for as long as they are held. A node port follows the Service at once, held or not.
	lost := a.result.LostPods && (!s.heldServes || a.result.Mode == v1beta1.ModeNodePort)
	unready := a.result.Unready || lost
	switch n := s.counts; {
	case n.Healthy > 0:
		return v1beta1.ServingHealthy
	case n.Unchecked > 0:
		return v1beta1.ServingUnchecked
	case a.result.Idle && !lost:
		return v1beta1.ServingNoTargets // The nodes of a Service with no pod fail their checks, as they should.
	case s.unhealthy || s.refusal != nil:
		return v1beta1.ServingNoHealthyTarget
	case n.Wanted > 0 && s.unused == n.Wanted:
		return v1beta1.ServingNotInUse
	case n.Wanted > 0 && (a.spec.Suspended && n.Registered == 0 || trouble != nil && trouble.Kind.NeedsPerson()):
		return v1beta1.ServingNoHealthyTarget
	case n.Wanted > 0:
		return v1beta1.ServingStarting
	case len(s.drains) > 0 && (n.Foreign > 0 || !unready):
		return v1beta1.ServingDrained
	case unready:
		return v1beta1.ServingNoReadyPod
	}
	return v1beta1.ServingNoTargets
}

func (a *attachment) held() *Held {
	hold := a.summary.hold
	if hold == nil {
		return nil
	}
	kind, count := problem.Wait, 0
	if hold.Overdue {
		kind = problem.Invalid
	}
	for _, n := range a.summary.held {
		count += n
	}
	subject := hold.Target.String() + " is"
	if count > 1 {
		subject = fmt.Sprintf("%s and %d more are", hold.Target, count-1)
	}
	err := problem.Errorf(kind, ReasonTargetsHeld, "%s no longer wanted, but kept. %s", subject, hold)
	return &Held{Hold: hold.Hold, Err: err, Count: int32(count)}
}

// leavingError is why the attachment still has targets in the pool.
func (a *attachment) leavingError() *problem.Error {
	p := a.pool
	var failing *problem.Error
	if a.connection != nil {
		failing = cmp.Or(a.connection.deregister.lasting(), a.connection.reading.lasting())
	}
	err := cmp.Or(
		p.stall.err,
		p.ledger.loading.lasting(),
		a.barred,
		failing,
		p.fresh.lasting(),
		p.ledger.saving.lasting(),
	)
	switch {
	case err != nil && err.Kind == problem.Denied:
		return problem.Errorf(err.Kind, err.Reason, "%s. The targets cannot be removed until that is fixed; "+
			"to leave them instead, set deletionPolicy: Retain", err.Message)
	case err != nil:
		return err
	case a.spec.Suspended && !a.binding.deleting():
		return problem.Errorf(problem.Invalid, ReasonSuspended, "the binding is suspended, so its targets "+
			"cannot be removed from %s; set suspend: false, or deletionPolicy: Retain", p.id.ID)
	case a.summary.hold != nil:
		return a.held().Err
	case a.standing.Owned == 0 && a.ruleStatus().Leftover != nil:
		return a.ruleStatus().Leftover
	}
	for _, t := range cloud.SortedTargets(p.changes.changes) {
		if c := p.changes.of(t); c.lane.removes && c.err != nil && c.call.Through == a.binding.key {
			return c.err
		}
	}
	return problem.Errorf(problem.Wait, ReasonDeregistering, "removing the binding's targets from %s", p.id.ID)
}

// trouble is what keeps the attachment from working at all.
func (a *attachment) trouble() *problem.Error {
	p, c := a.pool, a.connection
	if c == nil {
		return a.barred
	}
	// One reply that the pool does not exist is not enough to say so.
	if err := c.reading.lasting(); err != nil && err.Kind == problem.Gone && !c.gone() {
		return a.result.Err
	}
	err := cmp.Or(c.reading.lasting(), a.result.Err, p.ledger.saving.lasting(),
		c.deregister.lasting(), c.register.lasting(), p.fresh.lasting(), p.proving.lasting(), p.weights.lasting())
	if err == nil || err.Kind != problem.Full {
		return err
	}
	counts := a.summary.counts
	missing := counts.Wanted - counts.Registered
	if missing == 0 {
		return nil
	}
	return problem.Errorf(problem.Full, err.Reason, "%d of %s %s not fit: %s",
		missing, plural.Count(counts.Wanted, "target"), plural.Pick(missing, "does", "do"), err.Message)
}

// shortfall is why a working attachment is not ready.
func (a *attachment) shortfall() *problem.Error {
	s := a.summary
	wanted, missing := s.counts.Wanted, s.counts.Wanted-s.counts.Registered
	switch {
	case s.stuck != "":
		return problem.Errorf(problem.Invalid, problem.ReasonBalancerFailed, "%s", s.stuck)
	case missing > 0 && a.spec.Suspended:
		return problem.Errorf(problem.Wait, ReasonSuspended,
			"the binding is suspended, and %s not registered", plural.OutOf(missing, wanted, "target"))
	case missing > 0 && a.pool.overflowing:
		return problem.Errorf(problem.Full, resolve.ReasonTooManyTargets,
			"%s not registered: the bindings of a pool may have %d together; split them over several pools",
			plural.OutOf(missing, wanted, "target"), resolve.MaxTargets)
	case missing > 0 && s.refusal != nil:
		return problem.Errorf(problem.Refused, s.refusal.Reason,
			"%s not registered: %s", plural.OutOf(missing, wanted, "target"), s.refusal.Message)
	case missing > 0:
		return problem.Errorf(problem.Wait, ReasonRegistering,
			"%s registered", plural.OutOf(s.counts.Registered, wanted, "target"))
	case a.pool.record.Contest():
		return problem.Errorf(problem.Invalid, ReasonContested,
			"%s came back after Hawser removed it, so something else fills this pool and foreign targets "+
				"are left alone; stop that, or use ownership: Shared", a.pool.record.Contested)
	}
	for _, first := range slices.Concat(a.result.Problems, a.standing.Problems) {
		if wanted == 0 && len(s.drains) == 0 && s.hold == nil && !resolve.IsRemark(first) {
			return problem.Errorf(problem.Invalid, first.Reason, "no target can be used; %s: %s", first.Target,
				first.Message)
		}
	}
	// A route is accepted, and a canary goes on, once its bindings are ready.
	if w := &a.pool.weights; a.binding.placement.Weighted && !a.spec.Suspended && (w.waiting || w.busy) {
		return problem.Errorf(problem.Wait, ReasonWeighing, "the members' new weights are not in force yet")
	}
	return nil
}
