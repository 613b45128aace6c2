package cloud

import (
	"sync"
	"time"
)

// keepNotes is the least time for which an unused note is kept.
const keepNotes = 24 * time.Hour

// Notes holds what a backend has learnt about each pool. Nobody tells a backend that a pool is no longer in use, so
// a note that nobody asks for is dropped after a day or two. The zero Notes is empty, and safe for concurrent use.
type Notes[K comparable, V any] struct {
	mu sync.Mutex
	// recent has the notes that were asked for since turned, and older those of the period before.
	recent, older map[K]*V
	turned        time.Time
}

// Of returns the note for key, which is the zero V at first. V needs its own lock.
func (n *Notes[K, V]) Of(key K) *V {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.recent == nil || time.Since(n.turned) >= keepNotes {
		n.recent, n.older, n.turned = map[K]*V{}, n.recent, time.Now()
	}
	if n.recent[key] == nil {
		note := n.older[key]
		if note == nil {
			note = new(V)
		}
		n.recent[key] = note
		delete(n.older, key)
	}
	return n.recent[key]
}
