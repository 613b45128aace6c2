package plan

import (
	"testing"

	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
)

// expecting has a and b serve, in a pool that marks its members, while c is listed and not ready.
func expecting(t *testing.T) *world {
	t.Helper()
	w := serving(t, "ab", "")
	w.pool.Traits.Marks = true
	w.web().Result.Expected = map[cloud.Target]resolve.Origin{letter('c'): origin('c')}
	return w.after(0).expect("ab", "")
}

// restart goes on from what a ledger would hold.
func (w *world) restart() *world {
	stored := Record{Bindings: w.record.Bindings}
	for e := range w.record.ToStore {
		stored = stored.Merged(Record{Targets: []Entry{*e}}, func(cloud.Target) bool { return false })
	}
	w.record = stored.Resumed(timings, w.now)
	return w
}

func TestAnExpectedTargetWaitsForNoLedger(t *testing.T) {
	w := expecting(t)
	stored := w.record
	w.want(w.web(), "abcd")
	step := Step(w.record, w.cluster, w.pool, w.now)
	if len(step.Calls) != 2 || !step.Calls[0].StoredIn(stored) || step.Calls[1].StoredIn(stored) {
		t.Errorf("only c may go at once: %+v", step.Calls)
	}
}

func TestANewLeaderRemovesAnExpectedTargetOnlyIfThisClusterAddedIt(t *testing.T) {
	expecting(t).restart().marked("c").after(0).expect("ab", "")
	expecting(t).restart().are("c", cloud.Healthy).after(0).expect("abc", "")
}
