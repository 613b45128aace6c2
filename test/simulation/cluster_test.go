package simulation

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/api/v1beta1/drain"
	"hawser.dev/hawser/internal/binding/engine"
	"hawser.dev/hawser/internal/binding/ledger"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// cluster is an API server with one leader. It implements engine.Cluster.
type cluster struct {
	w      *world
	index  int
	name   string
	faults fault
	// troubledAt is when it last had a fault, or no leader.
	troubledAt time.Time
	// rolesMended makes every role work.
	rolesMended bool

	// What the API server has.
	objects
	bindings map[string]*v1beta1.TargetBinding
	ledgers  map[string]*v1beta1.TargetLedger
	// drains has one Drain at most.
	drains []*drain.Drain
	// earlier are states that a new leader's caches may be stuck at.
	earlier []objects

	// The leader. engine is nil while there is none.
	engine *engine.Engine
	cache  objects
	// events are the bindings' changes that it has not seen yet, in order.
	events      []func(*engine.Engine)
	reports     map[string]engine.Report
	drainReport engine.DrainReport
	due         time.Time
	// inFlight counts calls that may still take effect, a dead leader's too.
	inFlight int
	reads    int
	// apiDown decides the outcome of a round of fresh reads. Those run in parallel, and so must not draw lots.
	apiDown bool

	truth
}

func newCluster(w *world, index int) *cluster {
	c := &cluster{
		w: w, index: index, name: fmt.Sprint("cluster", index), truth: newTruth(),
		objects: objects{
			map[string]*corev1.Service{}, map[string][]resolve.Slice{}, map[string]pod{}, map[string]resolve.Node{},
		},
		bindings: map[string]*v1beta1.TargetBinding{}, ledgers: map[string]*v1beta1.TargetLedger{},
		reports: map[string]engine.Report{},
	}
	for range 3 {
		c.addNode()
	}
	for _, name := range serviceNames {
		c.createService(name)
	}
	c.writeSlices()
	c.elect()
	return c
}

func (c *cluster) suffers(f fault) bool { return c.faults&f != 0 && c.w.chance(50) }

// elect starts a new leader. As in the product, it has every binding; its other caches may be behind.
func (c *cluster) elect() {
	c.engine = engine.New(engine.Config{
		Cluster: c, Ledgers: ledger.Store{Client: ledgerAPI{c}, Cluster: types.UID(c.name)},
		Clouds: cloud.Clouds{cloud.AWS: simCloud{cluster: c}},
		Log:    slog.New(slog.DiscardHandler), Seed: c.w.rand.Uint64(), Firewall: c.firewall(),
	})
	c.noteElection()
	c.events, c.cache = nil, c.objects.clone()
	if len(c.earlier) > 0 {
		c.cache = c.earlier[c.w.rand.IntN(len(c.earlier))]
	}
	for _, name := range slices.Sorted(maps.Keys(c.bindings)) {
		c.engine.Set(c.bindings[name])
	}
	c.engine.SetDrains(c.drains)
	c.deliver()
}

// changed follows each change to the API server's objects.
func (c *cluster) changed() {
	if c.faults&slowEndpoints == 0 {
		c.writeSlices()
	}
	c.publish()
}

func (c *cluster) publish() {
	c.earlier = append(c.earlier[max(0, len(c.earlier)-7):], c.objects.clone())
	c.noteWants()
	c.w.checkHealth()
	c.deliver()
}

// deliver brings the caches that are not stuck up to date.
func (c *cluster) deliver() {
	if c.engine == nil {
		return
	}
	if c.faults&staleBindings == 0 {
		for _, event := range c.events {
			event(c.engine)
		}
		c.events = nil
	}
	latest := c.cache
	if len(c.earlier) > 0 {
		latest = c.earlier[len(c.earlier)-1]
	}
	if c.faults&staleServices == 0 {
		c.cache.services = latest.services
	}
	if c.faults&staleSlices == 0 {
		c.cache.slices = latest.slices
	}
	if c.faults&stalePods == 0 {
		c.cache.pods = latest.pods
	}
	if c.faults&staleNodes == 0 {
		c.cache.nodes = latest.nodes
	}
	for _, name := range bindingNames {
		c.engine.Touch(engine.Key{Name: name})
	}
	c.due = time.Time{}
}

// store replaces a binding, or removes it for nil.
func (c *cluster) store(name string, b *v1beta1.TargetBinding) {
	if b == nil {
		delete(c.bindings, name)
		c.events = append(c.events, func(e *engine.Engine) { e.Delete(engine.Key{Name: name}) })
	} else {
		c.bindings[name] = b
		c.events = append(c.events, func(e *engine.Engine) { e.Set(b) })
	}
	c.noteWants()
	c.deliver()
}

// tick runs the leader if it is due, and returns when it is due next.
func (c *cluster) tick() time.Time {
	if c.engine == nil {
		return c.w.now.Add(time.Hour)
	}
	for ticks := 0; !c.due.After(c.w.now); ticks++ {
		// No time passes in this loop, so an engine that is always due would fill the memory with operations.
		if ticks > 1000 {
			c.w.violate("the engine of %s does not come to rest", c.name)
			return c.w.now.Add(time.Hour)
		}
		out := c.engine.Tick(c.w.now)
		c.due = out.Next
		for _, op := range out.Ops {
			c.start(op)
		}
		for _, r := range out.Reports {
			c.write(r)
		}
		for _, r := range out.Drains {
			c.w.logf("%s: report of the Drain: %+v", c.name, r)
			c.drainReport = r
			c.w.writes++
		}
		c.noteCalm()
	}
	return c.due
}

// write does what the status writer and the gate writer do with a report.
func (c *cluster) write(r engine.Report) {
	b := c.bindings[r.Key.Name]
	c.reports[r.Key.Name] = r
	c.w.writes++
	if c.w.trace != nil {
		status, _ := json.Marshal(r.Status)
		c.w.logf("%s: report of %s: %v %s", c.name, r.Key.Name, r.Err, status)
	}
	if r.Released && b != nil && b.UID == r.UID && b.Generation == r.Generation {
		c.w.logf("%s: finalizer of %s released", c.name, b.Name)
		c.store(b.Name, nil)
	}
	for _, g := range r.Gates {
		if p, exists := c.pods[g.Pod]; g.Open && exists && !p.gateOpen {
			c.w.logf("%s: the gate of %s opens: %s", c.name, g.Pod, g.Reason)
			c.checkGate(r, g)
			c.editPod(g.Pod, func(p *pod) { p.gateOpen = true })
		}
	}
}

// start has an operation take effect after one delay and return after another. It
// takes effect even if its leader dies first: that is a deposed leader's call in flight.
func (c *cluster) start(op engine.Op) {
	leader := c.engine
	delay := func() time.Duration {
		if c.suffers(slowCalls) {
			return c.w.upTo(4 * time.Second)
		}
		return c.w.upTo(50 * time.Millisecond)
	}
	c.inFlight++
	c.w.after(delay(), func() {
		c.apiDown = c.suffers(failingAPI)
		apply := op.Run(context.Background())
		c.w.after(delay(), func() {
			c.inFlight--
			if c.engine == leader {
				apply(c.w.now)
				c.due = time.Time{}
			}
		})
	})
}

func (c *cluster) Resolve(key engine.AttachmentKey, q resolve.Query) resolve.Result {
	result := c.cache.resolve(q, false)
	c.noteSeen(key.Pool.ID, q, result)
	return result
}

func (*cluster) Leave(engine.AttachmentKey)                {}
func (*cluster) Barred(string, source.Kind) *problem.Error { return nil }
func (*cluster) Definition() types.UID                     { return "crd" }

func (c *cluster) Read(_ context.Context, read engine.FreshRead) (engine.FreshFacts, error) {
	switch b, cached := c.bindings[read.Recorded.Name], read.Binding; {
	case c.apiDown:
		return engine.FreshFacts{}, errAPI
	case len(read.Drains) > 0 && !engine.SameDrains(read.Drains, c.drains):
		return engine.FreshFacts{Stale: true}, nil
	case len(c.events) > 0 || (b == nil) != (cached == nil) || b != nil && !engine.SameIntent(b, cached):
		return engine.FreshFacts{Stale: true}, nil
	}
	facts := engine.FreshFacts{Intent: source.Unwanted, Result: c.resolve(read.Query, read.AllPods)}
	if read.Meant {
		read.ReadPods = true
		facts.Meant = resolve.Meant(c.input(read.Query))
	}
	return facts, nil
}
