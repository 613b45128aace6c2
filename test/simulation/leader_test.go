package simulation

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/api/v1beta1/drain"
	"hawser.dev/hawser/internal/binding/engine"
	"hawser.dev/hawser/internal/binding/firewall"
	"hawser.dev/hawser/internal/binding/ledger"
	"hawser.dev/hawser/internal/policy"
	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/test/simulation/world"
)

// leader is the engine as a world.Leader.
type leader struct {
	c      *world.Cluster
	view   *view
	engine *engine.Engine
	// expectsPanics is set by a story that causes them.
	expectsPanics bool
	// What it last reported. Only stories read that.
	statuses map[string]*v1beta1.TargetBindingStatus
	drain    drain.Status
	errs     map[string]*problem.Error
	reports  map[string]engine.Report
}

func newLeader(c *world.Cluster) *leader {
	l := &leader{
		c: c, view: newView(c), statuses: map[string]*v1beta1.TargetBindingStatus{}, errs: map[string]*problem.Error{},
		reports: map[string]engine.Report{},
	}
	config := engine.Config{
		Cluster: l.view, Clouds: clouds(c), Policy: policyOf(c), Seed: c.World.Seed(),
		Ledgers: ledger.Store{Client: world.LedgerAPI{Cluster: c}, Cluster: types.UID(c.Name)},
		Log:     slog.New(panicLog{slog.DiscardHandler, l}),
	}
	if c.World.Firewall != nil {
		config.Firewall = firewall.Config{Cloud: world.EC2{Cluster: c}}
	}
	l.engine = engine.New(config)
	return l
}

// panicLog makes a violation of each panic that the engine survives. It logs those, with their stack.
type panicLog struct {
	slog.Handler
	l *leader
}

func (panicLog) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelError }
func (h panicLog) WithAttrs([]slog.Attr) slog.Handler             { return h }

func (h panicLog) Handle(_ context.Context, record slog.Record) error {
	record.Attrs(func(attr slog.Attr) bool {
		if w := h.l.c.World; attr.Key == "stack" && !h.l.expectsPanics {
			w.Logf("%s", attr.Value)
			w.Violate("panic", "%s", record.Message)
		}
		return true
	})
	return nil
}

func policyOf(c *world.Cluster) *policy.Policy {
	if c.Policy == nil {
		return nil
	}
	rule := policy.Rule{
		Namespaces: []string{world.Namespace}, Sources: []string{"sg-*"}, Ports: []string{"*"},
		Exclusive: c.Policy.Exclusive, Adopt: c.Policy.Adopt,
	}
	for _, name := range []string{"a", "b", "typo"} {
		if name != c.Policy.Forbidden {
			rule.Pools = append(rule.Pools, "*/"+name+"/*")
		}
	}
	if c.Policy.Roles {
		rule.Roles = []string{"*"}
	}
	return &policy.Policy{Rules: []policy.Rule{rule}}
}

func key(name string) engine.Key { return engine.Key{Namespace: world.Namespace, Name: name} }

func (l *leader) SetBinding(b *v1beta1.TargetBinding) { l.engine.Set(b) }
func (l *leader) DeleteBinding(name string)           { l.engine.Delete(key(name)) }
func (l *leader) SetDrains(all []*drain.Drain)        { l.engine.SetDrains(all) }
func (l *leader) LedgerDeleted(name string)           { l.engine.LedgerDeleted(name) }
func (l *leader) Stop()                               { l.engine.Stop() }

func (l *leader) CacheChanged() {
	for _, pool := range l.view.watched {
		l.engine.TouchPool(pool)
	}
}

// Tick also does what the writers of status, finalizers and gates do.
func (l *leader) Tick(now time.Time) time.Time {
	c, w := l.c, l.c.World
	defer func() {
		if r := recover(); r != nil {
			w.Logf("%s", debug.Stack())
			w.Violate("panic", "%s", fmt.Sprint(r))
		}
	}()
	out := l.engine.Tick(now)
	for _, op := range out.Ops {
		c.Start(func() func(time.Time) { return op.Run(context.Background()) })
	}
	w.Writes += len(out.Reports) + len(out.Drains)
	for _, r := range out.Reports {
		l.statuses[r.Key.Name], l.errs[r.Key.Name] = r.Status, r.Err
		l.reports[r.Key.Name] = r
		if w.Trace != nil {
			status, _ := json.Marshal(r.Status)
			w.Logf("%s: report of %s: %v %s", c.Name, r.Key.Name, r.Err, status)
		}
		if r.Released {
			c.ReleaseFinalizer(r.Key.Name, r.UID, r.Generation)
		}
		for _, g := range r.Gates {
			if g.Open {
				c.OpenGate(g.Pod)
			}
		}
	}
	for _, r := range out.Drains {
		l.drain = drain.Status{Targets: r.Targets, Problems: r.Problems}
	}
	return out.Next
}
