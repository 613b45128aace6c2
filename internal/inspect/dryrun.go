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
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/cloud/dryrun"
)

// dryRun is a world for the real engine in which reads are real, made once, and writes are only noted.
type dryRun struct {
	*inventory
	// view does not run. It says what is served, and what a binding's loss means.
	view *kubeview.View
	ctx  context.Context //nolint:containedctx // engine.Cluster's methods take none
	// withRules means that the engine keeps security group rules too.
	withRules bool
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

	// objects reads each object once, so that every step sees the same cluster.
	objects   *kubeview.UncachedObjects
	objectsMu sync.Mutex

	mu sync.Mutex
	// healthy is set once the targets that the engine registered are to pass their checks.
	healthy bool
	pools   map[cloud.PoolID]*dryPool
	failure error
	// ruleWrites has the last write to each security group rule.
	ruleWrites map[cloud.Rule]cloud.RuleAction
	// stored has what the engine last wrote to each ledger, or else what that holds.
	stored map[cloud.PoolID]plan.Record
}

// dryPool is what the engine decided for one pool.
type dryPool struct {
	reading
	// overlay is what the engine sees of its writes.
	overlay  dryrun.Overlay
	bindings map[engine.Key]bool
	// outcomes sums up the steps' decisions, and drained has the wanted targets that Drains keep out.
	outcomes map[cloud.Target]outcome
	drained  map[cloud.Target]bool
}

// outcome is the decision that says what becomes of a target over the whole run.
type outcome struct {
	plan.Decision
	// later means that it waited for new targets to be healthy.
	later bool
}

// note takes in one step's decisions.
func (p *dryPool) note(step *plan.Result, later bool) {
	for _, d := range step.Decisions {
		before := p.outcomes[d.Target]
		joined := before.Action == plan.Register || before.Action == plan.Adopt
		switch {
		case joined && d.Action != plan.Remove:
			// Only the step that finds a target knows that it was adopted, or was missing.
		case before.Action == plan.Remove && d.Action == plan.Remove:
			// Only the step that decides on a removal has its cause. Nothing is read about a target that has left.
		case before.Action == d.Action:
			p.outcomes[d.Target] = outcome{d, before.later}
		default:
			p.outcomes[d.Target] = outcome{d, later}
		}
	}
	clear(p.drained)
	for _, standing := range step.Standings {
		for t := range standing.Drained {
			p.drained[t] = true
		}
	}
}

// edit changes a pool's notes under the lock.
func (r *dryRun) edit(id cloud.PoolID, change func(*dryPool)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pools[id] == nil {
		r.pools[id] = &dryPool{
			bindings: map[engine.Key]bool{}, outcomes: map[cloud.Target]outcome{}, drained: map[cloud.Target]bool{},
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

// withObjects lends the cluster's objects to one answer at a time.
func (r *dryRun) withObjects(answer func(resolve.Objects)) error {
	r.objectsMu.Lock()
	defer r.objectsMu.Unlock()
	answer(r.objects)
	if err := r.objects.Err(); err != nil {
		r.fail(fmt.Errorf("reading the bindings' targets: %w", err))
	}
	return r.objects.Err()
}

func (c dryCluster) Observe(pool cloud.PoolID, q resolve.Question) (results []resolve.Result) {
	for _, query := range q.Queries {
		if query.Binding != nil && query.Binding.DeletionTimestamp == nil {
			c.r.edit(pool, func(p *dryPool) { p.bindings[query.Key()] = true })
		}
	}
	// An error spoils the run, and until that ends the results say that they are loading.
	_ = c.r.withObjects(func(objects resolve.Objects) { results = resolve.Observe(objects, q) })
	return results
}

func (dryCluster) Leave(cloud.PoolID) {}

func (c dryCluster) Read(ctx context.Context, read engine.FreshRead) (facts engine.FreshFacts, _ error) {
	err := c.r.withObjects(func(objects resolve.Objects) { facts.Results = resolve.Observe(objects, read.Question) })
	facts.Intents = make([]source.DeletionIntent, len(read.Queries))
	for i, query := range read.Queries {
		if err == nil && query.Binding == nil {
			facts.Intents[i], err = c.DeletionIntent(ctx, query.Recorded, read.Cached[i])
		}
	}
	c.r.fail(err)
	return facts, err
}

func (c dryCluster) Prove(
	_ context.Context, info cloud.Info, candidates []resolve.Candidate,
) (proofs engine.Proofs, _ error) {
	err := c.r.withObjects(func(objects resolve.Objects) { proofs = resolve.Prove(objects, info, candidates) })
	return proofs, err
}

// dryLedgers implements engine.Ledgers.
type dryLedgers struct{ r *dryRun }

func (l dryLedgers) NameOf(id cloud.PoolID) string { return l.r.store.NameOf(id) }

func (l dryLedgers) All(context.Context) ([]ledger.Contents, error) { return l.r.ledgers, nil }

func (l dryLedgers) Load(_ context.Context, id cloud.PoolID) ([]ledger.Contents, error) {
	other := func(contents ledger.Contents) bool { return contents.Pool != id }
	return slices.DeleteFunc(slices.Clone(l.r.ledgers), other), nil
}

func (l dryLedgers) Save(_ context.Context, contents ledger.Contents) (string, error) {
	l.r.mu.Lock()
	defer l.r.mu.Unlock()
	l.r.stored[contents.Pool] = contents.Record
	return "dry-run", nil
}

func (l dryLedgers) Delete(ctx context.Context, pool cloud.PoolID, _ string) error {
	_, err := l.Save(ctx, ledger.Contents{Pool: pool})
	return err
}
