// Package engine keeps each pool filled with what its bindings want. It does the I/O around plan.Step:
// it schedules reads, paces calls, keeps a table of those in flight, and stores. It decides about no target itself.
//
// An Engine is a state machine. It has no clock, no goroutine and no lock. Tick returns the I/O
// that is due as Ops, and each Op's result is applied back on the Engine's own goroutine. Loop
// drives it in production, and the simulation drives the same code through crashes and reorderings.
//
// Start reading at pool.pass.
package engine

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/firewall"
	"hawser.dev/hawser/internal/binding/ledger"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/policy"
	"hawser.dev/hawser/internal/problem"
)

// Key names a binding.
type Key = types.NamespacedName

// Cluster is what the engine knows of Kubernetes. Only Read and Prove may block.
type Cluster interface {
	// Observe answers from caches. Until Leave, the Cluster calls TouchPool whenever the answer may have changed.
	Observe(pool cloud.PoolID, q resolve.Question) []resolve.Result
	Leave(pool cloud.PoolID)
	// Barred returns why a binding of this namespace and source must be left alone, or nil.
	Barred(namespace string, kind source.Kind) *problem.Error
	// Definition is the UID of the TargetBinding CRD.
	Definition() types.UID
	// Read answers from uncached reads.
	Read(ctx context.Context, read FreshRead) (FreshFacts, error)
	// Prove is resolve.Prove, from uncached reads.
	Prove(ctx context.Context, info cloud.Info, candidates []resolve.Candidate) (Proofs, error)
}

// Ledgers stores ledgers.
type Ledgers interface {
	NameOf(cloud.PoolID) string
	All(ctx context.Context) ([]ledger.Contents, error)
	Load(ctx context.Context, pool cloud.PoolID) ([]ledger.Contents, error)
	Save(ctx context.Context, contents ledger.Contents) (version string, err error)
	Delete(ctx context.Context, pool cloud.PoolID, version string) error
}

// Config is what an Engine works with.
type Config struct {
	Cluster Cluster
	Ledgers Ledgers
	Clouds  cloud.Clouds
	Policy  *policy.Policy
	Log     *slog.Logger
	// Vouchers, if set, names bindings that may be in a pool whichever namespace owns it.
	Vouchers *source.Vouchers
	// Firewall has no Cloud unless security group rules are served.
	Firewall firewall.Config
	// DryRun only words the log. It is Clouds and Ledgers that hold the writes back.
	DryRun bool
	// Seed makes the jitter repeatable.
	Seed uint64
	// JustChanged, if set, reports whether a user has just made or edited a binding or its source.
	JustChanged func(*v1beta1.TargetBinding) bool
	// DropsPool is for resolve.Query.
	DropsPool func(*corev1.Service, *v1beta1.TargetBinding) bool
	// Stepped, if set, is given the result of each step. It must not change it.
	Stepped func(cloud.PoolID, *plan.Result)
}

// Op is one piece of I/O. Run may block, and touches no state of the Engine.
// What it returns must be called on the Engine's goroutine, followed by a Tick.
type Op struct {
	Name string
	Run  func(ctx context.Context) (apply func(now time.Time))
}

// Output is what one Tick yields.
type Output struct {
	Ops     []Op
	Reports []Report
	Notices []Notice
	Drains  []DrainReport
	// Next is when Tick is due again at the latest.
	Next time.Time
	// Withdrawing means that a stopping engine has yet to remove the targets of a deleted binding.
	Withdrawing bool
}

// Engine holds all bindings and pools.
type Engine struct {
	Config
	rand     *rand.Rand
	bindings map[Key]*binding
	pools    map[cloud.PoolID]*pool
	// byLedger has the same pools by the names of their ledgers.
	byLedger map[string]*pool
	queues   []*queue
	scan     ledgerScan
	rules    *firewall.Keeper
	stopping bool

	drains drains
	// drainNews means that drainReports, the last that were sent, may be out of date.
	drainNews    bool
	drainReports []DrainReport

	// Work lists are slices, so that one seed gives one history.
	dirtyBindings, unreported []*binding
	dirtyPools                []*pool
	timers                    timers
	out                       Output
}

// New returns an Engine. Give it every binding before the first Tick.
func New(cfg Config) *Engine {
	e := &Engine{
		Config: cfg, rand: rand.New(rand.NewPCG(cfg.Seed, 0)),
		bindings: map[Key]*binding{}, pools: map[cloud.PoolID]*pool{}, byLedger: map[string]*pool{},
	}
	e.rules = e.newRuleKeeper()
	return e
}

// Stop ends cloud calls, but for those that finish taking back a deleted binding: after an uninstall nobody would.
// Beyond that, further Ticks only bring the ledgers up to date.
func (e *Engine) Stop() {
	e.stopping = true
	for _, p := range e.sortedPools() {
		p.standStill()
		if p.withdrawing || !p.ledger.holds(p.record, p.info) {
			p.wake()
		}
	}
}

// Tick does all that can be done at now without I/O.
func (e *Engine) Tick(now time.Time) Output {
	e.out = Output{Next: now.Add(time.Hour)}
	e.timers.ring(now)
	e.scanLedgers(now)
	// Nothing is decided before the ledgers have been read: not knowing is not the same as empty.
	if e.scan.done {
		e.settle(now)
	}
	e.tickRules(now)
	for _, q := range e.queues {
		e.due(q.serve(now))
	}
	for _, b := range take(&e.unreported) {
		b.unreported = false
		e.report(b)
	}
	e.reportDrains()
	if e.stopping {
		for _, p := range e.pools {
			e.out.Withdrawing = e.out.Withdrawing || p.withdrawing
		}
	}
	if len(e.dirtyPools) > 0 && e.scan.done {
		e.due(now)
	}
	e.due(e.timers.next())
	return e.out
}

// maxRounds bounds a Tick. A pass can call for another, but a pool that never came to rest would stop all the others.
const maxRounds = 100

// settle looks at each binding and pool that may have changed, until none is left.
func (e *Engine) settle(now time.Time) {
	for round := 0; len(e.dirtyBindings)+len(e.dirtyPools) > 0; round++ {
		if round == maxRounds {
			e.due(now)
			return
		}
		for _, b := range take(&e.dirtyBindings) {
			b.dirty = false
			e.place(b, now)
		}
		for _, p := range take(&e.dirtyPools) {
			p.dirty = false
			p.guard(now, func() { p.pass(now) })
		}
	}
}

// take empties a list, and returns what it held.
func take[T any](list *[]T) []T {
	items := *list
	*list = nil
	return items
}

// due asks for a Tick by at, unless that is zero.
func (e *Engine) due(at time.Time) {
	if !at.IsZero() && at.Before(e.out.Next) {
		e.out.Next = at
	}
}

func (e *Engine) start(name string, run func(ctx context.Context) func(time.Time)) {
	e.out.Ops = append(e.out.Ops, Op{Name: name, Run: run})
}

// jitter spreads d by a tenth either way.
func (e *Engine) jitter(d time.Duration) time.Duration {
	return time.Duration(float64(d) * (0.9 + 0.2*e.rand.Float64()))
}

func (e *Engine) sortedPools() []*pool {
	return slices.SortedFunc(maps.Values(e.pools), func(a, b *pool) int { return cmp.Compare(a.id.ID, b.id.ID) })
}
