package plan

import (
	"maps"
	"slices"
	"testing"
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
)

// world runs Step in a loop with a pool that obeys at once. Its targets are single letters.
type world struct {
	t       *testing.T
	record  Record
	cluster Snapshot
	pool    PoolRead
	now     time.Time
	last    Result
	// joinAs is the state of a target that has just been registered.
	joinAs cloud.State
	// proof is the answer about each candidate.
	proof resolve.Proof
	// calls counts the registrations and deregistrations.
	calls int
}

var timings = cloud.Timings{
	DeregisterLag: 10 * time.Second, HealthLag: 15 * time.Second, FailAfter: time.Minute, LateBy: 2 * time.Minute,
}

func letter(r rune) cloud.Target { return cloud.Target{ID: string(r), Port: 80} }

func origin(r rune) resolve.Origin {
	return resolve.Origin{Namespace: "shop", Service: "web", Pod: string(r)}
}

// newWorld has the binding web, which wants nothing yet.
func newWorld(t *testing.T) *world {
	w := &world{t: t, now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), joinAs: cloud.Healthy, proof: resolve.Own}
	w.pool = PoolRead{
		Members: map[cloud.Target]cloud.Member{}, Traits: cloud.Traits{Timings: timings, MaxWeight: 100},
		Stagger: 2 * time.Second,
	}
	w.bind("web")
	return w
}

// serving returns a world in which web's targets have served for an hour.
func serving(t *testing.T, letters string, floor MinServing) *world {
	w := newWorld(t)
	w.web().Spec.MinServing = string(floor)
	return w.want(w.web(), letters).after(0).after(time.Hour)
}

func (w *world) bind(name string) *Binding {
	w.cluster.Bindings = append(w.cluster.Bindings, Binding{
		Spec: v1beta1.LedgerBinding{
			Namespace: "shop", Name: name, DeletionPolicy: v1beta1.DeletionDeregister, Version: "1",
		},
		Service: name, AdoptsAny: true, EditedAt: w.now,
		Result: resolve.Result{
			Revision: "1", Checked: true, Service: v1beta1.LedgerService{Name: name},
			Wanted: map[cloud.Target]resolve.Want{}, Evidence: map[cloud.Target]resolve.Evidence{},
		},
	})
	return &w.cluster.Bindings[len(w.cluster.Bindings)-1]
}

func (w *world) web() *Binding { return &w.cluster.Bindings[0] }

func (w *world) want(b *Binding, letters string) *world {
	for _, r := range letters {
		b.Result.Wanted[letter(r)] = resolve.Want{Origin: origin(r)}
		delete(b.Result.Evidence, letter(r))
	}
	return w
}

// because has web no longer want some targets.
func (w *world) because(fact resolve.Fact, letters string) *world {
	for _, r := range letters {
		delete(w.web().Result.Wanted, letter(r))
		w.web().Result.Evidence[letter(r)] = resolve.Evidence{Fact: fact, Origin: origin(r)}
	}
	return w
}

// deleted deletes web, whose pods live on.
func (w *world) deleted() *world {
	for t := range w.web().Result.Wanted {
		w.because(resolve.BindingStalled, t.ID)
	}
	w.web().Role, w.web().Intent, w.web().Service = Leaving, Gone, ""
	return w
}

// are sets what the load balancer says. A target that was not wanted is foreign.
func (w *world) are(letters string, state cloud.State) *world {
	for _, r := range letters {
		member := w.pool.Members[letter(r)]
		member.Target, member.State = letter(r), state
		w.pool.Members[letter(r)] = member
	}
	return w
}

// after lets time pass, and then steps until all has come to rest.
func (w *world) after(d time.Duration) *world {
	w.t.Helper()
	w.now = w.now.Add(d)
	for range 10 {
		w.now = w.now.Add(time.Millisecond)
		w.pool.Began, w.pool.Ended = w.now, w.now
		before := w.record
		if !w.step() && w.record.Equal(before) {
			return w
		}
	}
	w.t.Fatalf("it does not come to rest: %+v", w.last.Calls)
	return w
}

// step reports whether it asked for anything.
func (w *world) step() (asked bool) {
	w.t.Helper()
	untouched, wanted := deepCopy(w.record), maps.Clone(w.web().Result.Wanted)
	w.last = Step(w.record, w.cluster, w.pool, w.now)
	if !w.record.Equal(untouched) || !maps.Equal(wanted, w.web().Result.Wanted) {
		w.t.Fatal("Step changed its input")
	}
	w.record = w.last.Record
	for _, c := range w.last.Candidates {
		asked = asked || w.cluster.Proofs[c] == 0
		if w.cluster.Proofs == nil {
			w.cluster.Proofs = map[resolve.Candidate]resolve.Proof{}
		}
		w.cluster.Proofs[c] = w.proof
	}
	for _, c := range w.last.Calls {
		if !c.Waits {
			w.apply(c)
			asked = true
		}
	}
	return asked
}

func (w *world) apply(c Call) {
	member, listed := w.pool.Members[c.Target]
	if !listed {
		member = cloud.Member{Target: c.Target, State: w.joinAs, Zone: string(c.Placement.Zone)}
	}
	member.Weight = c.Weight
	w.pool.Members[c.Target] = member
	if c.Action == cloud.Deregister {
		delete(w.pool.Members, c.Target)
	}
	if c.Action != cloud.Weigh {
		w.calls++
	}
	w.record = w.record.After([]Reply{{Call: c, Outcome: cloud.Outcome{Zone: member.Zone}}}, timings, w.now)
}

func deepCopy(r Record) Record {
	r.Bindings, r.Targets = slices.Clone(r.Bindings), slices.Clone(r.Targets)
	for i := range r.Targets {
		e := &r.Targets[i]
		e.Uses, e.Served = slices.Clone(e.Uses), slices.Clone(e.Served)
	}
	return r
}

// expect checks what the pool holds, and what holds the targets that are not wanted.
func (w *world) expect(letters string, hold Hold) *world {
	w.t.Helper()
	got := ""
	for _, t := range cloud.SortedTargets(w.pool.Members) {
		got += t.ID
	}
	var gotHold Hold
	for _, d := range w.last.Decisions {
		if d.Action == Keep {
			gotHold = d.Hold
		}
	}
	if got != letters || gotHold != hold {
		w.t.Errorf("the pool holds %q (%s), want %q (%s)", got, gotHold, letters, hold)
	}
	return w
}
