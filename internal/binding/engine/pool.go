package engine

import (
	"cmp"
	"log/slog"
	"slices"
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/metrics"
)

// pool is the unit of work. Each of its parts owns its state and knows nothing of the others;
// the pool's own methods carry facts between them.
type pool struct {
	engine *Engine
	id     cloud.PoolID
	traits cloud.Traits
	// info has no Family until the pool has been described or its ledger read.
	info cloud.Info
	// synced is true after the first sync.
	synced bool

	// attachments are the bindings in the pool, and connections their ways to reach it.
	attachments []*attachment
	connections []*connection

	ledger    ledgerState
	owned     ownedTargets
	view      cloudView
	floor     floorState
	changes   changeQueue
	reads     readSchedule
	freshRead freshReadState
	evictions evictions
	drain     drainState
	rollout   rolloutState
	weights   weightState
	// occupied is what occupiedAddresses said in the last pass.
	occupied map[cloud.Target]bool

	counts v1beta1.TargetCounts
	alarm  alarm
	dirty  bool
}

func (e *Engine) pool(id cloud.PoolID) *pool {
	if p := e.pools[id]; p != nil {
		return p
	}
	p := &pool{engine: e, id: id}
	if named := e.Clouds[id.Cloud]; named != nil {
		p.traits = named.Traits(cloud.Ref{PoolID: id})
	}
	p.owned = newOwnedTargets(&p.ledger)
	p.view.drains = p.traits.Drains
	p.floor.stagger = time.Duration(e.rand.Int64N(int64(maxStagger)))
	p.alarm = alarm{timers: &e.timers, ring: p.wake}
	e.pools[id] = p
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
	if !p.ledger.loaded {
		p.loadLedger(now)
		p.standStill()
		p.noteDrainProgress()
		return
	}

	// What does Kubernetes say?
	for _, a := range p.attachments {
		a.refresh(now)
	}
	p.connect()
	p.applyDrains()

	// What follows from that? A pool with no ledger is read first, since it may hold targets to adopt.
	if p.info.Family != "" && (p.synced || p.view.members != nil) {
		p.decide(now)
	}
	p.weigh(now)
	p.occupied = p.occupiedAddresses()
	p.updateRules(now)
	p.detachEmpty()
	for _, a := range p.attachments {
		a.summarize(now)
	}
	p.noteDrainProgress()
	p.noteRollout(now)

	// Ask for the I/O that it takes.
	p.askToWrite(now)
	p.writeWeights(now)
	p.askToRead(now)
	p.readCluster(now)
	p.saveLedger(now)
	p.closeIfDone()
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
	p.freshRead.retryAt = time.Time{}
	p.changes.retryNow()
	// What was confirmed before says nothing of what the edited binding wants.
	p.owned.unconfirm()
	p.evictions = evictions{}
}

// known reports whether the pool is known to exist.
func (p *pool) known() bool { return p.view.members != nil && !p.gone() }

func (p *pool) setInfo(info cloud.Info) {
	info.Family = cmp.Or(info.Family, cloud.IPv4)
	old := p.info
	p.info = info
	if old.Instances != info.Instances || old.Family != info.Family || old.Network != info.Network ||
		old.Balancer != info.Balancer || old.Protocol != info.Protocol || old.Assumed != info.Assumed ||
		old.QUIC != info.QUIC {
		for _, a := range p.attachments {
			a.stale = true
		}
		p.ledger.edit()
	}
}

// registered reports whether t is in the pool, by the ledger if the pool has not been read.
func (p *pool) registered(t cloud.Target) bool {
	if p.view.members != nil || p.gone() {
		return p.view.holds(t)
	}
	e := p.owned.entries[t]
	return e != nil && !e.renew && !e.removed
}

func (p *pool) closeIfDone() {
	if len(p.attachments) > 0 || p.ledger.stored != "" || !p.ledger.current() {
		return
	}
	if p.ledger.busy() || p.freshRead.busy || p.weights.busy ||
		slices.ContainsFunc(p.connections, (*connection).busy) {
		return
	}
	p.standStill()
	p.setCounts(v1beta1.TargetCounts{})
	delete(p.engine.pools, p.id)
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
