package engine

import (
	"context"
	"time"

	"hawser.dev/hawser/internal/binding/ledger"
	"hawser.dev/hawser/internal/cloud"
)

const scanEvery = 5 * time.Minute

// ledgerScan lists all ledgers: at the start, to find what to clean up, and then
// now and again, to find those that were restored, edited or deleted.
type ledgerScan struct {
	attempt
	done bool
	// foreign has the names of the other clusters' ledgers that have been logged.
	foreign map[string]bool
}

func (e *Engine) scanLedgers(now time.Time) {
	s := &e.scan
	if s.busy || e.stopping {
		return
	}
	if s.retryAt.After(now) {
		e.due(s.retryAt)
		return
	}
	s.busy = true
	e.start("scan", func(ctx context.Context) func(time.Time) {
		all, err := e.Ledgers.All(ctx)
		return func(now time.Time) {
			s.end(kubeError("listing ledgers", err), now)
			if err != nil {
				e.Log.Warn("cannot list the ledgers", "error", err)
				return
			}
			e.scanned(all, now)
			s.done, s.retryAt = true, now.Add(scanEvery)
		}
	})
}

func (e *Engine) scanned(all []ledger.Contents, now time.Time) {
	byPool, foreign := map[cloud.PoolID][]ledger.Contents{}, map[string]bool{}
	for _, contents := range all {
		byPool[contents.Pool] = append(byPool[contents.Pool], contents)
		if contents.Name == e.Ledgers.NameOf(contents.Pool) {
			e.pool(contents.Pool)
			continue
		}
		foreign[contents.Name] = true
		if !e.scan.foreign[contents.Name] {
			e.Log.Warn("a ledger is another cluster's, and will not be acted on; see hawser release",
				"ledger", contents.Name, "cluster", contents.Cluster, "pool", contents.Pool.ID)
		}
	}
	e.scan.foreign = foreign
	for _, p := range e.sortedPools() {
		if !e.scan.done {
			p.openLedger(byPool[p.id], now)
			continue
		}
		theirsBefore := p.ledger.theirName
		ours := p.ledger.noteTheirs(byPool[p.id])
		if ours.Version != p.ledger.version && !p.ledger.saving.busy || theirsBefore != p.ledger.theirName {
			p.ledger.outdated = true
			p.wake()
		}
	}
}

// LedgerDeleted tells the engine that a ledger is gone. One that is still needed is written again at once.
func (e *Engine) LedgerDeleted(name string) {
	if p := e.byLedger[name]; p != nil {
		p.ledger.outdated = true
		p.wake()
	}
	if e.scan.foreign[name] {
		e.scan.retryAt = time.Time{}
	}
}
