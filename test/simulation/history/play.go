package history

import (
	"math/rand/v2"
	"time"

	"hawser.dev/hawser/test/simulation/judge"
	"hawser.dev/hawser/test/simulation/world"
)

// Play returns the history's first violation, or nil. trace may be nil.
func (h History) Play(newLeader func(*world.Cluster) world.Leader, trace func(string)) *world.Violation {
	w := world.New(h.Seed)
	w.NewLeader, w.Trace = newLeader, trace
	j := judge.New(w)
	h.open(w)
	for _, s := range h.Steps {
		if w.Violation != nil {
			break
		}
		if trace != nil {
			w.Logf("STEP %+v", s)
		}
		actionNamed(s.Action).do(actor{w.Clusters[s.Cluster], &h}, s.A, s.B)
		w.Run(s.Pause)
	}
	Settle(w, j, h.Long)
	Uninstall(w, j)
	return w.Violation
}

// open gives each cluster a pool that serves, so that even a short history has something to lose.
func (h *History) open(w *world.World) {
	r := rand.New(rand.NewPCG(h.Seed, 2))
	draw := func() int { return r.IntN(5040) }
	if h.has(Rules) {
		w.AddFirewall()
	}
	for _, kind := range h.Pools {
		w.AddPool(kind)
	}
	for range h.Clusters {
		var policy *world.Policy
		if h.has(Policies) {
			policy = &world.Policy{Roles: r.IntN(2) == 0, Exclusive: r.IntN(2) == 0, Adopt: r.IntN(2) == 0}
		}
		c := actor{w.AddCluster(policy), h}
		c.Migrated = h.has(Migrated)
		if h.has(HandWritten) {
			c.CreateService(world.External)
			c.editSlice(0, 0)
			c.editSlice(0, 12)
		}
		for _, n := range c.Nodes {
			if h.has(NodeAddresses) && r.IntN(4) == 0 {
				c.EditNode(n.Name, addStorageAddress)
			}
		}
		for i := range 1 + r.IntN(5) {
			c.addPod("web", world.Address(6*c.Index+i), draw())
		}
		if h.has(Strangers | Exclusive) {
			for range r.IntN(4) {
				c.addStranger(0, draw())
			}
		}
		if h.has(Strangers) && r.IntN(2) == 0 {
			c.fillByHand(0, draw())
		}
		c.bindTo("x", "web", w.Pools[0], draw(), draw())
		if h.has(Weights | HandWritten) {
			c.addPod("api", world.Address(6*c.Index+5), draw())
			c.bindTo("y", c.services()[len(c.services())-1], w.Pools[0], draw(), draw())
		}
	}
	w.Run(world.Pick([]time.Duration{45 * time.Second, 45 * time.Second, 15 * time.Second, time.Second}, draw()))
}

// Settle ends the faults, and waits until all is done and nothing more is written: guarantees 3 and 4.
// The judge sees to the deadlines meanwhile. Only a long wait outlasts the base's ten minutes.
func Settle(w *world.World, j *judge.Judge, long bool) {
	w.Logf("SETTLE")
	quietFor, limit := 45*time.Second, 30*time.Minute
	for _, c := range w.Clusters {
		c.SetFaults(0)
	}
	settle := func() {
		quietSince, end := w.Now, w.Now+limit
		for w.Violation == nil && (w.Now-quietSince < quietFor || j.Busy()) {
			writes := w.Writes
			w.Run(5 * time.Second)
			if w.Writes != writes || !allLead(w) {
				quietSince = w.Now
			}
			if w.Now > end && (quietSince == w.Now || j.Busy()) {
				w.Violate("guarantee 4: never quiet", "writes go on for %v after the faults have stopped", limit)
			}
		}
	}
	settle()
	mended := false
	for _, c := range w.Clusters {
		c.MendRoles()
		mended = mended || c.RolesFailedUntil == w.Now
	}
	if long {
		quietFor = 12 * time.Minute
	}
	if mended || long {
		settle()
	}
}

func allLead(w *world.World) bool {
	for _, c := range w.Clusters {
		if !c.HasLeader() || c.Stopping {
			return false
		}
	}
	return true
}

// Uninstall deletes every binding, and then every Service. Nothing of Hawser's may be left.
func Uninstall(w *world.World, j *judge.Judge) {
	w.Logf("UNINSTALL")
	for _, c := range w.Clusters {
		c.UnbindAll()
	}
	w.Run(15 * time.Second)
	for _, c := range w.Clusters {
		for _, s := range c.Services {
			if c.LedgerCount() > 0 {
				c.DeleteService(s.Name)
			}
		}
	}
	emptyAt := w.Now + 2*time.Minute
	for end := emptyAt + j.TimeToCleanUp(); w.Violation == nil; w.Run(15 * time.Second) {
		if w.Firewall != nil && w.Now > emptyAt {
			emptyPools(w)
		}
		kind, what := leftover(w, j)
		if kind == "" && !j.Busy() {
			return
		}
		if kind != "" && w.Now > end {
			w.Violate(kind, "%s, though every binding and Service is deleted", what)
		}
	}
}

// emptyPools removes the targets that were retained, which have kept their rules until now.
func emptyPools(w *world.World) {
	for _, p := range w.Pools {
		for _, t := range p.Targets() {
			p.RemoveByHand(t)
		}
	}
}

func leftover(w *world.World, j *judge.Judge) (kind, what string) {
	for _, c := range w.Clusters {
		if len(c.Bindings) > 0 {
			return "guarantee 3: a finalizer stays", c.Name + " has the binding " + c.Bindings[0].Name
		}
		if c.LedgerCount() > 0 {
			return "guarantee 3: a ledger stays", c.Name + " has a ledger"
		}
	}
	if rule, found := j.LeakedRule(); found {
		return "rules: one is leaked", rule.String() + " is left"
	}
	return "", ""
}
