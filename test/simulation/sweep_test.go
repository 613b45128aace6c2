package simulation

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/test/simulation/history"
	"hawser.dev/hawser/test/simulation/world"
)

// The sweep disturbs ordinary stories in every way, one at a time. Each must end as it does when left alone.

// routine is an ordinary story. Its steps are 15 s apart.
type routine struct {
	setup
	// before brings the world to where the story starts.
	before func(*story, *world.Cluster)
	steps  []step
	// anyWillDo means that the floor holds some targets in the end, and that it does not matter which.
	anyWillDo bool
}

type step = func(*story, *world.Cluster)

func serving(pods int, changes ...func(*world.Spec)) step {
	return func(s *story, _ *world.Cluster) { s.serve(pods, changes...) }
}

func starting(app string, numbers ...int) step {
	return func(_ *story, c *world.Cluster) { start(c, app, numbers...) }
}

func editing(change func(*world.Pod), numbers ...int) step {
	return func(_ *story, c *world.Cluster) { edit(c, change, numbers...) }
}

func rolling(from, to int) step {
	return func(_ *story, c *world.Cluster) {
		c.AddPod(world.Pod{App: "web", Address: world.Address(to), Gate: "x", Sleep: 30 * time.Second})
		c.Terminate(pod(c, from).Name, time.Second)
	}
}

func rebinding(change func(*world.Spec)) step {
	return func(_ *story, c *world.Cluster) { c.EditBinding("x", change) }
}

func unbinding(_ *story, c *world.Cluster) { c.Unbind("x") }

var routines = map[string]routine{
	"a first binding": {before: starting("web", 1, 2), steps: []step{
		func(s *story, c *world.Cluster) { s.bind(c, "x", "web") }, starting("web", 3),
	}},
	"a rollout":            {before: serving(2), steps: []step{rolling(1, 3), rolling(2, 4), rolling(3, 1)}},
	"a rollout with rules": {setup: setup{firewall: true}, before: serving(1), steps: []step{rolling(1, 2), unbinding}},
	"a rollout with QUIC": {
		setup: setup{Kind: world.Kind{QUIC: true}}, before: serving(2),
		steps: []step{func(_ *story, c *world.Cluster) { kill(c, 1); start(c, "web", 1) }, rolling(2, 3)},
	},
	"a probe that fails and recovers": {before: serving(4), steps: []step{
		editing(failProbe, 1, 2), editing(passProbe, 1),
	}},
	"a lost database": {before: serving(4), anyWillDo: true, steps: []step{editing(failProbe, 1, 2, 3, 4)}},
	"a failover": {before: serving(1), steps: []step{
		starting("standby", 2), editing(label("standby"), 1), editing(label("web"), 2),
	}},
	"blue to green": {before: serving(2), steps: []step{
		starting("green", 3, 4), func(_ *story, c *world.Cluster) { selectApp(c, "web", "green") },
	}},
	"pods to node ports": {before: serving(3), steps: []step{rebinding(mode(v1beta1.ModeNodePort))}},
	"a node's replacement": {
		setup: setup{Kind: world.Kind{Instances: true}}, before: serving(3, mode(v1beta1.ModeNodePort)),
		steps: []step{
			func(_ *story, c *world.Cluster) {
				c.EditNode(c.Nodes[0].Name, func(n *world.Node) { n.Tainted = true })
			},
			func(_ *story, c *world.Cluster) { c.ReplaceNode(c.Nodes[0].Name, false, false) },
		},
	},
	"a rename": {before: serving(2), steps: []step{func(_ *story, c *world.Cluster) { rename(c, "x", "y") }}},
	"a move to another pool": {before: serving(2), steps: []step{func(s *story, c *world.Cluster) {
		c.Bind("x", s.AddPool(world.Kind{Name: "b"}).Spec("web", v1beta1.ModePod))
	}}},
	"a typo":             {before: serving(2), steps: []step{rebinding(service("wbe")), rebinding(service("web"))}},
	"a deleted binding":  {before: serving(2), steps: []step{unbinding}},
	"a retained binding": {before: serving(2), steps: []step{rebinding(retain), unbinding}},
	"a deleted Service": {before: serving(2), steps: []step{
		func(_ *story, c *world.Cluster) { c.DeleteService("web") },
	}},
	"a trial beside another tool": {
		before: func(s *story, _ *world.Cluster) { s.pool.AddByHand(target(1)); s.serve(2) },
		steps:  []step{starting("web", 3), unbinding},
	},
	"machines to pods": {
		before: func(s *story, _ *world.Cluster) { s.addVMs(2); s.serve(2) }, steps: []step{rebinding(exclusive)},
	},
	"a Drain": {
		before: func(s *story, _ *world.Cluster) { s.addVMs(3); s.serve(2) },
		steps:  []step{func(_ *story, c *world.Cluster) { c.SetDrain(keeping("1")) }, starting("web", 3)},
	},
	"a canary": {setup: octavia, before: serving(2, weight(100)), steps: []step{
		starting("api", 3), func(s *story, c *world.Cluster) { s.bind(c, "y", "api", weight(10)) },
		rebinding(weight(90)),
	}},
	"a change of zones": {
		setup: setup{Kind: world.Kind{Outside: true}}, before: serving(3),
		steps: []step{rebinding(func(s *world.Spec) { s.AWS.Zone = v1beta1.ZoneNode })},
	},
}

// disturbance is one way to disturb a routine. The zero value is none.
type disturbance struct {
	// The leader dies as it makes its nth write, which takes effect. The next one starts after downFor.
	crashAt int
	downFor time.Duration
	// A view goes stale before one step, and catches up before another, or after the last.
	stale    world.Fault
	from, to int
}

// run returns how the routine ends, and how many writes it took.
func (r routine) run(t *testing.T, d disturbance, trace bool) (s *story, end string, writes int) {
	s = newStory(t, 1, r.setup, trace)
	c := s.first
	r.before(s, c)
	c.OnWrite = func() {
		if writes++; writes == d.crashAt {
			c.Crash(d.downFor)
		}
	}
	for i, do := range r.steps {
		if i == d.from || i == d.to {
			c.SetFaults(c.Faults ^ d.stale)
		}
		do(s, c)
		s.Run(15 * time.Second)
	}
	history.Settle(s.World, s.judge, false)
	s.Run(3 * time.Minute) // A registration that got no reply is watched for, and keeps its rule, for two.
	return s, r.describe(s), writes
}

func (r routine) describe(s *story) string {
	var facts []string
	for _, p := range s.Pools {
		for _, m := range p.Members {
			if r.anyWillDo {
				m.Target = world.Target{}
			}
			if m.ServerID = 0; m.Registered() {
				facts = append(facts, fmt.Sprintf("%s has %s, %s, weight %d %s", p.Name, m, m.State, m.Weight, m.Zone))
			}
		}
	}
	for _, p := range s.first.Pods {
		// It is not the engine that opens the gate of a binding which is gone.
		if s.first.Binding(p.Gate) != nil {
			facts = append(facts, fmt.Sprintf("the pod at %s is ready: %t", p.Address, p.Ready()))
		}
	}
	for _, b := range s.first.Bindings {
		facts = append(facts, "binding "+b.Name)
	}
	slices.Sort(facts)
	return strings.Join(facts, "\n")
}

func (r routine) disturbances(writes int) (all []disturbance) {
	for n := 1; n <= writes; n++ {
		all = append(all, disturbance{crashAt: n}, disturbance{crashAt: n, downFor: 20 * time.Second})
	}
	views := []world.Fault{
		world.StaleBindings, world.StaleServices, world.StaleSlices, world.StalePods, world.StaleNodes,
		world.SlowEndpoints, world.StaleViews, world.LaggingReads,
	}
	for _, view := range views {
		for from := range r.steps {
			for to := from + 1; to <= len(r.steps); to++ {
				all = append(all, disturbance{stale: view, from: from, to: to})
			}
		}
	}
	return all
}

func TestSweep(t *testing.T) {
	for name, r := range routines {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, want, writes := r.run(t, disturbance{}, false)
			for _, d := range append([]disturbance{{}}, r.disturbances(writes)...) {
				s, got, _ := r.run(t, d, false)
				if s.Violation == nil {
					history.Uninstall(s.World, s.judge)
				}
				if s.Violation == nil && got == want {
					continue
				}
				if s.Violation != nil {
					t.Errorf("VIOLATION: %v", s.Violation)
				} else {
					t.Errorf("it ends with\n%s\nand left alone with\n%s", got, want)
				}
				s, _, _ = r.run(t, d, true)
				history.Uninstall(s.World, s.judge)
				t.Fatalf("with %+v:\n%s", d, strings.Join(s.log[max(0, len(s.log)-300):], "\n"))
			}
		})
	}
}
