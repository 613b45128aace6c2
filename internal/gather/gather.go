// Package gather lets callers who ask at about the same time share one list.
//
// The API server goes through a whole namespace for each list by label. So at a first start, one list for
// each Service or pool would cost the square of their number.
package gather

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
)

const (
	// interval is the least time between two lists of one kind, unless the first is full.
	interval = 100 * time.Millisecond
	// maxCallers keeps a list's URL short.
	maxCallers = 100
)

// Lists shares lists that give a T. The zero value is ready to use, and a nil one shares nothing.
type Lists[T any] struct {
	mu sync.Mutex
	// last has the latest list of each kind, for as long as it holds up the next.
	last map[kind]*list[T]
}

// kind is a namespace and the label keys of a selector. Selectors of one kind can be joined.
type kind struct{ namespace, keys string }

// list is one request. Callers can join it until it has begun, so that it is fresh for each of them.
type list[T any] struct {
	selectors []labels.Set
	beginsAt  time.Time
	begun     bool

	// done is closed once result and err are set.
	done   chan struct{}
	result T
	err    error
}

// List returns what read gives for a selector that covers wanted, and perhaps more. The result must not be changed.
func (l *Lists[T]) List(
	ctx context.Context, namespace string, wanted labels.Set, read func(context.Context, labels.Selector) (T, error),
) (T, error) {
	if l == nil {
		return read(ctx, wanted.AsSelector())
	}
	of := kind{namespace, strings.Join(slices.Sorted(maps.Keys(wanted)), ",")}
	shared, first := l.join(of, wanted)
	if !first {
		<-shared.done
		return shared.result, shared.err
	}
	defer close(shared.done)
	time.Sleep(time.Until(shared.beginsAt))
	l.begin(of, shared)
	var selector labels.Selector
	if selector, shared.err = anyOf(shared.selectors); shared.err == nil {
		shared.result, shared.err = read(ctx, selector)
	}
	return shared.result, shared.err
}

// join adds a selector to the next list of its kind. The first to join has to make that list.
func (l *Lists[T]) join(of kind, selector labels.Set) (next *list[T], first bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	last := l.last[of]
	if last != nil && !last.begun && len(last.selectors) < maxCallers {
		last.selectors = append(last.selectors, selector)
		return last, false
	}
	next = &list[T]{selectors: []labels.Set{selector}, beginsAt: time.Now(), done: make(chan struct{})}
	if last != nil && len(last.selectors) < maxCallers {
		next.beginsAt = last.beginsAt.Add(interval)
	}
	if l.last == nil {
		l.last = map[kind]*list[T]{}
	}
	l.last[of] = next
	return next, true
}

// begin closes a list to newcomers.
func (l *Lists[T]) begin(of kind, shared *list[T]) {
	l.mu.Lock()
	defer l.mu.Unlock()
	shared.begun = true
	time.AfterFunc(interval, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.last[of] == shared {
			delete(l.last, of)
		}
	})
}

// anyOf returns one selector that covers several with the same keys.
func anyOf(selectors []labels.Set) (labels.Selector, error) {
	joined := labels.NewSelector()
	for key := range selectors[0] {
		values := sets.New[string]()
		for _, selector := range selectors {
			values.Insert(selector[key])
		}
		requirement, err := labels.NewRequirement(key, selection.In, values.UnsortedList())
		if err != nil {
			return nil, err
		}
		joined = joined.Add(*requirement)
	}
	return joined, nil
}
