package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/api/v1beta1/drain"
	"hawser.dev/hawser/internal/binding/engine"
	"hawser.dev/hawser/internal/binding/kubeview"
	"hawser.dev/hawser/internal/binding/ledger"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/cloud/dryrun"
)

// dryRun is a world for the real engine in which reads are real, made once, and writes are only noted.
type dryRun struct {
	*inventory
	// view does not run. It says what is served, and what a binding's loss means.
	view *kubeview.View
	ctx  context.Context //nolint:containedctx // engine.Cluster's methods take none
	// ledgers are those of the pools in question.
	ledgers []ledger.Contents
	// labels has those of the pools in question.
	labels map[string]bool
	// given are the bindings that the engine was given, and drains the Drains.
	given  []*v1beta1.TargetBinding
	drains []*drain.Drain
	// reports and drainReports have the engine's last word on each.
	reports      map[engine.Key]engine.Report
	drainReports map[string]engine.DrainReport

	mu sync.Mutex
	// healthy is set once the targets that the engine registered are to pass their checks.
	healthy bool
	pools   map[cloud.PoolID]*dryPool
	failure error
	// ruleWrites has the last write to each security group rule.
	ruleWrites map[cloud.Rule]cloud.RuleAction
}

// dryPool is what the engine did to one pool.
type dryPool struct {
	reading
	// overlay is what the engine sees of its writes, and writes is what the plan says of them.
	overlay dryrun.Overlay
	writes  map[cloud.Target]write
	// recorded has every target that the engine put into the ledger, with its pod.
	recorded map[cloud.Target]string
	bindings map[engine.Key]bool
	// decisions has the last one about each target that no binding wants.
	decisions map[cloud.Target]plan.Decision
}

type write struct {
	added bool
	// later means that it waited for new targets to be healthy.
	later bool
}

// edit changes a pool's notes under the lock.
func (r *dryRun) edit(id cloud.PoolID, change func(*dryPool)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pools[id] == nil {
		r.pools[id] = &dryPool{
			writes: map[cloud.Target]write{}, recorded: map[cloud.Target]string{},
			bindings: map[engine.Key]bool{}, decisions: map[cloud.Target]plan.Decision{},
		}
	}
	change(r.pools[id])
}

// fail spoils the whole run: a plan from half of the cluster would be wrong.
func (r *dryRun) fail(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failure = cmp.Or(r.failure, err)
}

// dryCluster implements engine.Cluster.
type dryCluster struct {
	*kubeview.View
	r *dryRun
}

func (c dryCluster) Resolve(key engine.AttachmentKey, q resolve.Query) resolve.Result {
	if q.Binding != nil && q.Binding.DeletionTimestamp == nil {
		c.r.edit(key.Pool, func(p *dryPool) { p.bindings[key.Key] = true })
	}
	if q.Info.Family == "" {
		return resolve.Result{Loading: true}
	}
	result, err := c.r.reader.Resolve(c.r.ctx, q, true)
	if err != nil {
		c.r.fail(fmt.Errorf("reading the targets of %s: %w", key.Key, err))
		return resolve.Result{Loading: true}
	}
	return result
}

func (dryCluster) Leave(engine.AttachmentKey) {}

func (c dryCluster) Read(ctx context.Context, read engine.FreshRead) (facts engine.FreshFacts, err error) {
	facts.Result, err = c.r.reader.Resolve(ctx, read.Query, true)
	if err == nil && read.Meant {
		facts.Meant, err = c.r.reader.Meant(ctx, read.Query)
	}
	if err == nil && read.Leaving {
		facts.Intent, err = c.DeletionIntent(ctx, read.Recorded, read.Binding)
	}
	c.r.fail(err)
	return facts, err
}

// dryLedgers implements engine.Ledgers.
type dryLedgers struct{ r *dryRun }

func (l dryLedgers) Ours(book ledger.Contents) bool { return l.r.store.Ours(book) }

func (l dryLedgers) All(context.Context) ([]ledger.Contents, error) { return l.r.ledgers, nil }

func (l dryLedgers) Load(_ context.Context, id cloud.PoolID) ([]ledger.Contents, error) {
	other := func(contents ledger.Contents) bool { return contents.Pool != id }
	return slices.DeleteFunc(slices.Clone(l.r.ledgers), other), nil
}

func (l dryLedgers) Save(_ context.Context, book ledger.Contents) (string, error) {
	l.r.edit(book.Pool, func(p *dryPool) {
		for _, t := range book.Targets {
			p.recorded[ledger.TargetOf(t)] = t.Pod
		}
	})
	return "dry-run", nil
}

func (dryLedgers) Delete(context.Context, cloud.PoolID, string) error { return nil }
