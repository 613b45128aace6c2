package kubeview

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/sets"

	"hawser.dev/hawser/internal/binding/resolve"
)

// gatherFor is the least time between two lists for proofs in one namespace.
const gatherFor = 250 * time.Millisecond

// proofLists lets the proofs of a first start share their lists of pods. The API server goes through a whole namespace
// for each list, so one for each Service would cost the square of the namespace's size.
type proofLists struct {
	mu sync.Mutex
	// last has the latest list of each kind, for as long as it holds up the next.
	last map[listKind]*proofList
}

// listKind is a namespace and the label keys of a selector. Selectors of one kind can be joined.
type listKind struct{ namespace, keys string }

// proofList is one list. Others can join it until it has begun, so that it is fresh for each of them.
type proofList struct {
	values   map[string]sets.Set[string]
	beginsAt time.Time
	begun    bool

	// done is closed once pods and err are set.
	done chan struct{}
	pods map[string]resolve.Pod
	err  error
}

// podsForProof returns the pods of a query, and perhaps others of its namespace. The map must not be changed.
func (r *Reader) podsForProof(ctx context.Context, q resolve.PodQuery) (map[string]resolve.Pod, error) {
	if q.Selector == "" {
		return r.podsAlone(ctx, q)
	}
	selector, err := labels.ConvertSelectorToLabelsMap(q.Selector)
	if err != nil {
		return nil, err
	}
	kind := listKind{q.Namespace, strings.Join(slices.Sorted(maps.Keys(selector)), ",")}
	list, first := r.proofLists.join(kind, selector)
	if !first {
		<-list.done
		return list.pods, list.err
	}
	defer close(list.done)
	time.Sleep(time.Until(list.beginsAt))
	if q.Selector, list.err = r.proofLists.begin(kind, list); list.err == nil {
		list.pods, list.err = r.podsAlone(ctx, q)
	}
	return list.pods, list.err
}

// join adds a selector to the next list of its kind. The first to join has to make that list.
func (l *proofLists) join(kind listKind, selector labels.Set) (list *proofList, first bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	list = l.last[kind]
	if first = list == nil || list.begun; first {
		next := &proofList{values: map[string]sets.Set[string]{}, beginsAt: time.Now(), done: make(chan struct{})}
		if list != nil {
			next.beginsAt = list.beginsAt.Add(gatherFor)
		}
		if l.last == nil {
			l.last = map[listKind]*proofList{}
		}
		list, l.last[kind] = next, next
	}
	for key, value := range selector {
		list.values[key] = list.values[key].Union(sets.New(value))
	}
	return list, first
}

// begin closes a list to newcomers, and returns the selector that covers all who have joined.
func (l *proofLists) begin(kind listKind, list *proofList) (string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	list.begun = true
	time.AfterFunc(gatherFor, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.last[kind] == list {
			delete(l.last, kind)
		}
	})
	joined := labels.NewSelector()
	for key, values := range list.values {
		anyOf, err := labels.NewRequirement(key, selection.In, values.UnsortedList())
		if err != nil {
			return "", err
		}
		joined = joined.Add(*anyOf)
	}
	return joined.String(), nil
}
