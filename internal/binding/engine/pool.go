package engine

import (
	"cmp"
	"log/slog"
	"slices"
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/metrics"
	"hawser.dev/hawser/internal/plural"
)

// maxStagger bounds plan.PoolRead.Stagger.
const maxStagger = 5 * time.Second

// pool is the unit of work.
type pool struct {
	engine *Engine
	id     cloud.PoolID
	traits cloud.Traits
	// info has no Family until the pool has been described or its ledger read.
	info cloud.Info
	// record is all that is remembered about its targets. The other fields only keep track of I/O.
	record plan.Record

	// attachments are the bindings in the pool, in the order of their keys, and connections their ways to reach it.
	attachments []*attachment
	connections []*connection

	owners  ownerState
	ledger  ledgerState
	view    cloudView
	reads   readSchedule
	changes changeQueue
	weights weightState
	fresh   freshState
	proving proofState
	rollout rolloutState
	stallState

	// These are from the last step.
	counts                   v1beta1.TargetCounts
	drainProgress            []poolProgress
	overflowing, withdrawing bool

	stagger time.Duration
	alarm   alarm
	dirty   bool
}

func (e *Engine) pool(id cloud.PoolID) *pool {
	if p := e.pools[id]; p != nil {
		return p
	}
	p := &pool{engine: e, id: id, stagger: time.Duration(e.rand.Int64N(int64(maxStagger)))}
	if named := e.Clouds[id.Cloud]; named != nil {
		p.traits = named.Traits(cloud.Ref{PoolID: id})
	}
	p.view.traits, p.ledger.name = &p.traits, e.Ledgers.NameOf(id)
	p.alarm = alarm{timers: &e.timers, ring: p.wake}
	e.pools[id], e.byLedger[p.ledger.name] = p, p
	p.wake()
	return p
}

func (p *pool) wake() {
	if !p.dirty && p.engine.pools[p.id] == p {
		p.dirty = true
		p.engine.dirtyPools = append(p.engine.dirtyPools, p)
	}
}

func (p *pool) log() *slog.Logger { return p.engine.Log.With("pool", p.id.ID) }

// pass takes the pool one step on. It runs whenever anything about the pool may have changed.
func (p *pool) pass(now time.Time) {
	metrics.PoolPasses.WithLabelValues().Inc()
	for _, a := range p.attachments {
		p.engine.toReport(a.binding)
	}
	stalled := p.stalled(now)
	if !stalled {
		p.loadLedger(now)
	}
	if stalled || !p.ledger.opened {
		p.standStill()
		p.noteDrainProgress(&plan.Result{})
		return
	}

	// What do Kubernetes and the load balancer say?
	p.admit(now)
	for _, a := range p.attachments {
		a.refresh(now)
	}
	p.connect()
	cluster, read := p.observe(), p.lastRead(now)

	// What follows from that?
	step := plan.Step(p.record, cluster, read, now)
	p.takeStep(&step, cluster, now)
	p.updateRules(now)

	// Ask for the I/O that it takes.
	p.queueCalls(&step, cluster, read, now)
	p.prove(step.Candidates, now)
	for _, a := range p.attachments {
		a.summarize(&step, now)
	}
	p.noteDrainProgress(&step)
	p.noteRollout(now)
	p.noteReadNeeds(&step)
	p.askToWrite(now)
	p.askToRead(now)
	p.saveLedger(now)

	for _, a := range p.attachments {
		a.dropDetail()
	}
	p.detachGone()
	p.closeIfDone()
}

func (p *pool) lastRead(now time.Time) plan.PoolRead {
	v := &p.view
	read := plan.PoolRead{
		Info: p.info, Traits: p.traits, Members: v.members, Began: v.readBegan, Ended: v.readEnded, Failed: v.failed,
		LeftAt: v.leftAt, Detached: p.detached(), InheritedAt: p.ledger.inheritedAt, Stagger: p.stagger,
	}
	read.Info.Zoned = p.reads.zoned
	read.ZoningKnown = p.reads.zoningKnown || p.traits.MayBeZoned == nil || !p.traits.MayBeZoned(p.info)
	read.Joining, read.Leaving = p.changes.sent(now)
	return read
}

// takeStep makes a step's result the pool's state.
func (p *pool) takeStep(step *plan.Result, cluster plan.Snapshot, now time.Time) {
	if step.Record.Contest() && !p.record.Contest() {
		returned := step.Record.Contested.String()
		p.log().Warn("a removed target came back; leaving foreign targets alone", "target", returned)
	}
	p.record, p.overflowing, p.withdrawing = step.Record, step.Overflowing, false
	p.setOwners(p.record.Owners())
	for i, a := range p.attachments {
		if a.standing.Undecided && !step.Standings[i].Undecided && p.record.HasForeign() {
			p.wake() // What is still foreign now is so for sure, which changes the question to Kubernetes.
		}
		a.result, a.standing = cluster.Bindings[i].Result, step.Standings[i]
		if a.standing.Adopted > 0 {
			p.reads.adoptedAt = now
			a.announceAdoption()
		}
	}
	for i := range step.Decisions {
		d := &step.Decisions[i]
		if d.Reason == plan.Missing {
			metrics.DriftRepairs.WithLabelValues().Inc()
		}
		if d.Cause() == resolve.Withdrawn && (d.Action == plan.Remove || d.Hold == plan.ForGrace) {
			p.withdrawing = p.withdrawing || len(d.Uses) > 0 && p.attachment(d.Uses[0].Binding).role == plan.Leaving
		}
	}
	p.setCounts(step.Counts)
	p.alarm.reached(step.WakeAt, now)
	if step.AskAgain {
		p.wake()
	}
	if p.engine.Stepped != nil {
		p.engine.Stepped(p.id, step)
	}
}

func (a *attachment) announceAdoption() {
	count := a.standing.Adopted
	consequence := "If you delete the binding, they stay until their pods or nodes end"
	switch {
	case a.retains():
		consequence = "If you delete the binding they stay, since its deletionPolicy is Retain"
	case a.removesAdopted():
		consequence = "Deleting the binding will remove them"
	}
	a.pool.log().Info("adopted targets", "binding", a.binding.key.String(), "count", count)
	message := "Adopted " + plural.Count(count, "target") + " that " + plural.Pick(count, "was", "were") +
		" in the pool already. " + consequence + "."
	a.pool.engine.notice(a.binding, false, ReasonAdopted, message)
}

func (p *pool) standStill() {
	for _, c := range p.connections {
		c.standStill()
	}
}

// specChanged gives what had failed a fresh start, since the edit may be the fix.
func (p *pool) specChanged() {
	for _, c := range p.connections {
		c.retryNow()
	}
	p.changes.retryNow()
	p.fresh.drop()
}

// known reports whether the pool is known to exist.
func (p *pool) known() bool { return p.view.members != nil && !p.gone() }

func (p *pool) setInfo(info cloud.Info) {
	info.Family = cmp.Or(info.Family, cloud.IPv4)
	if !sameKind(p.info, info) || p.info.IgnoresWeights != info.IgnoresWeights {
		p.fresh.drop()
	}
	p.info = info
}

// sameKind compares the facts that say which targets a pool takes. Those are in its ledger.
func sameKind(a, b cloud.Info) bool {
	return a.Instances == b.Instances && a.Family == b.Family && a.Network == b.Network && a.Balancer == b.Balancer &&
		a.Protocol == b.Protocol && a.Assumed == b.Assumed && a.QUIC == b.QUIC && slices.Equal(a.Ranges, b.Ranges) &&
		a.CheckPort == b.CheckPort && a.CheckPortUnread == b.CheckPortUnread
}

func (p *pool) closeIfDone() {
	if len(p.attachments) > 0 || !p.ledger.holds(p.record, p.info) {
		return
	}
	if p.ledger.busy() || p.fresh.busy || p.proving.busy || p.weights.busy ||
		slices.ContainsFunc(p.connections, (*connection).busy) {
		return
	}
	p.standStill()
	p.setCounts(v1beta1.TargetCounts{})
	p.engine.Cluster.Leave(p.id)
	delete(p.engine.pools, p.id)
	delete(p.engine.byLedger, p.ledger.name)
	p.engine.drainNews = true
}

func (p *pool) setCounts(c v1beta1.TargetCounts) {
	if c == p.counts {
		return
	}
	add := func(state string, delta int32) { metrics.Targets.WithLabelValues(state).Add(float64(delta)) }
	add("wanted", c.Wanted-p.counts.Wanted)
	add("registered", c.Registered-p.counts.Registered)
	add("healthy", c.Healthy-p.counts.Healthy)
	add("draining", c.Draining-p.counts.Draining)
	add("foreign", c.Foreign-p.counts.Foreign)
	p.counts = c
}
