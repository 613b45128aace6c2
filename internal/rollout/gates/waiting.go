package gates

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"hawser.dev/hawser/internal/binding/engine"
)

// wait is a shut gate on a pod whose containers are ready.
type wait struct {
	binding engine.Key
	since   time.Time
}

// noteSwept replaces what the Sweeper last saw waiting on a pod.
func (w *Writer) noteSwept(pod types.NamespacedName, waits map[gateID]wait) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(waits) == 0 {
		delete(w.swept, pod)
	} else {
		w.swept[pod] = waits
	}
}

// waiting yields each shut gate's binding, and since when the gate has waited. The engine knows only the pods that a
// binding selects, and the Sweeper only those that the webhook labelled, so it takes both.
func (w *Writer) waiting(yield func(binding string, since time.Time) bool) {
	all := map[gateID]wait{}
	w.mu.Lock()
	for _, waits := range w.swept {
		maps.Copy(all, waits)
	}
	for binding, ids := range w.byBinding {
		for _, id := range ids {
			all[id] = wait{binding, w.verdicts[id].ReadySince}
		}
	}
	w.mu.Unlock()
	for _, shut := range all {
		if !yield(shut.binding.String(), shut.since) {
			return
		}
	}
}
