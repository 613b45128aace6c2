package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"hawser.dev/hawser/internal/binding/ledger"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/cloud"
)

// lazyFor lets news that nothing waits for ride along with the next.
const lazyFor = time.Second

// ledgerState keeps track of what the pool's stored ledger holds.
type ledgerState struct {
	name string
	// opened means that it has been read, and can be used. outdated means that it has to be read again.
	opened, outdated bool
	loading, saving  attempt
	// inheritedAt is when a ledger that an earlier leader wrote was first read.
	inheritedAt time.Time

	// exists is false while there is no ledger. Otherwise the next three are its.
	exists  bool
	version string
	stored  plan.Record
	info    cloud.Info
	// writing is the record of the write in flight.
	writing *plan.Record
	// doubtful means that a write may have happened or not. unsaved has the targets of such writes.
	doubtful bool
	unsaved  plan.Set
	// saveAt is when news that can wait has waited long enough.
	saveAt time.Time

	// theirs is what other clusters' ledgers hold, and theirName names one of those.
	theirs    plan.Set
	theirName string
}

func (l *ledgerState) busy() bool { return l.loading.busy || l.saving.busy }

// sure reports whether something holds of the stored record, and will however the write in flight ends.
func (l *ledgerState) sure(holds func(plan.Record) bool) bool {
	known := l.opened && !l.outdated && !l.loading.busy && !l.doubtful
	return known && holds(l.stored) && (l.writing == nil || holds(*l.writing))
}

// holds reports whether there is nothing to write.
func (l *ledgerState) holds(record plan.Record, info cloud.Info) bool {
	return l.sure(func(stored plan.Record) bool {
		if !l.exists && l.writing == nil {
			return record.Empty()
		}
		return stored.Equal(record) && sameKind(l.info, info)
	})
}

// has reports whether the ledger has a binding just so.
func (l *ledgerState) has(b plan.Bound) bool {
	return l.sure(func(stored plan.Record) bool {
		found, _ := stored.Binding(b.Key())
		return found.LedgerBinding == b.LedgerBinding && slices.Equal(found.Rules, b.Rules)
	})
}

// lacks reports whether the ledger does not have a binding.
func (l *ledgerState) lacks(key Key) bool {
	return l.sure(func(stored plan.Record) bool {
		_, found := stored.Binding(key)
		return !found
	})
}

// distrust is for when it is not known which I/O has happened.
func (l *ledgerState) distrust(now time.Time) {
	l.loading, l.saving, l.writing = attempt{}, attempt{}, nil
	l.outdated, l.doubtful, l.inheritedAt = true, true, now
}

// noteTheirs takes in the other clusters' ledgers among found, and returns ours.
func (l *ledgerState) noteTheirs(found []ledger.Contents) (ours ledger.Contents) {
	l.theirs, l.theirName = nil, ""
	for _, contents := range found {
		if contents.Name == l.name {
			ours = contents
			continue
		}
		l.theirName = contents.Name
		if l.theirs == nil {
			l.theirs = plan.Set{}
		}
		for e := range contents.Ours {
			l.theirs[e.Target] = true
		}
	}
	return ours
}

func (p *pool) loadLedger(now time.Time) {
	l := &p.ledger
	if l.opened && !l.outdated || l.saving.busy || !l.loading.mayStart(&p.alarm, now) {
		return
	}
	l.loading.busy, l.outdated = true, false
	p.start("load", func(ctx context.Context) func(time.Time) {
		found, err := p.engine.Ledgers.Load(ctx, p.id)
		return func(now time.Time) {
			if err != nil {
				l.outdated = true
				l.loading.end(kubeError("reading the ledger", err), now)
				return
			}
			p.openLedger(found, now)
		}
	})
}

// openLedger takes in the ledgers that were found for the pool.
func (p *pool) openLedger(found []ledger.Contents, now time.Time) {
	l := &p.ledger
	contents := l.noteTheirs(found)
	if contents.Err != nil && l.loading.err == nil {
		p.log().Error("the ledger cannot be used, so the pool is left alone", "error", contents.Err.Message)
	}
	l.loading.end(contents.Err, now)
	if l.opened = contents.Err == nil; !l.opened {
		return
	}
	if contents.Version != l.version || l.doubtful {
		p.takeOver(contents, now)
		l.exists, l.version, l.stored, l.info = contents.Version != "", contents.Version, contents.Record, contents.Info
	}
	l.doubtful = false
}

// takeOver adds what another leader stored to what this one knows.
func (p *pool) takeOver(contents ledger.Contents, now time.Time) {
	l := &p.ledger
	if p.info.Family == "" && contents.Info.Family != "" {
		p.info = contents.Info
		// Pools with a change go first, and they need no read.
		p.reads.driftDue = now.Add(p.engine.jitter(time.Second))
	}
	theirs := contents.Resumed(p.traits.Timings, now)
	if len(p.record.Bindings) > 0 || l.exists {
		p.record = p.record.Merged(theirs, func(t cloud.Target) bool {
			was := l.stored.Entry(t)
			return was.Phase.Ours() || was.Pending() || l.unsaved[t]
		})
	} else if contents.Version != "" {
		p.record, l.inheritedAt = theirs, now
		for _, e := range theirs.Targets {
			// Reads may not show the last leader's removal yet. Only an eviction's time is known.
			if e.Phase == plan.Removed {
				p.view.wrote(e.Target, write{at: now})
			} else if e.Phase == plan.Evicted {
				p.view.wrote(e.Target, write{at: e.Since.Time()})
			}
		}
	}
	for _, bound := range p.record.Bindings {
		a := p.attachment(bound.Key())
		if a == nil {
			a = p.attach(p.engine.binding(bound.Key()))
		}
		if a.rules.claim == nil && len(bound.Rules) > 0 {
			a.rules.restoredAt = now
		}
	}
}

func (p *pool) saveLedger(now time.Time) {
	l := &p.ledger
	if l.holds(p.record, p.info) {
		l.saveAt, l.stored = time.Time{}, p.sharedRecord()
		return
	}
	if l.saveAt.IsZero() {
		l.saveAt = now.Add(lazyFor)
	}
	if l.outdated || l.busy() {
		return
	}
	urgent := p.engine.stopping || l.doubtful || !l.exists || p.record.Outdates(l.stored)
	if !urgent && !p.alarm.reached(l.saveAt, now) || !p.alarm.reached(l.saving.retryAt, now) {
		return
	}
	contents := ledger.Contents{Pool: p.id, Version: l.version, Info: p.info, Record: p.record}
	l.saving.busy, l.writing, l.saveAt = true, &contents.Record, time.Time{}
	p.start("save", func(ctx context.Context) func(time.Time) {
		var version string
		var err error
		if len(contents.Bindings) > 0 {
			version, err = p.engine.Ledgers.Save(ctx, contents)
		} else if contents.Version != "" {
			err = p.engine.Ledgers.Delete(ctx, contents.Pool, contents.Version)
		}
		return func(now time.Time) { p.saveEnded(contents, version, err, now) }
	})
}

// sharedRecord lets the stored record share its memory with the pool's, since they say the same.
func (p *pool) sharedRecord() plan.Record {
	if p.ledger.exists {
		return p.record
	}
	return plan.Record{}
}

func (p *pool) saveEnded(contents ledger.Contents, version string, err error, now time.Time) {
	l := &p.ledger
	conflict := errors.Is(err, ledger.ErrConflict)
	if err != nil && l.saving.err == nil && !conflict {
		p.log().Warn("cannot write the ledger", "error", err)
	}
	l.saving.end(kubeError("writing the ledger", err), now)
	l.writing, l.doubtful = nil, err != nil
	if err == nil {
		l.exists, l.version, l.stored, l.info = len(contents.Bindings) > 0, version, contents.Record, contents.Info
		l.unsaved = nil
		return
	}
	// The write may have happened, or someone else's has. A failed update shows as a conflict next time.
	l.outdated = l.outdated || conflict || l.version == ""
	if l.unsaved == nil {
		l.unsaved = plan.Set{}
	}
	for e := range contents.Ours {
		l.unsaved[e.Target] = true
	}
}
