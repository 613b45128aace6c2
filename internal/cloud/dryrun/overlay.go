package dryrun

import (
	"maps"
	"sync"

	"hawser.dev/hawser/internal/cloud"
)

// Overlay is the changes to one pool that were held back. The zero Overlay has none, and is safe for concurrent use.
type Overlay struct {
	mu     sync.Mutex
	writes map[cloud.Target]write
}

// write is the sum of the changes to one target.
type write struct {
	added, removed bool
	weighed        bool
	weight         int
}

// Note holds back changes.
func (o *Overlay) Note(changes []cloud.Change) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.writes == nil {
		o.writes = map[cloud.Target]write{}
	}
	for _, c := range changes {
		w := o.writes[c.Target]
		switch c.Action {
		case cloud.Register:
			w = write{added: true, weighed: c.Placement.Weighted, weight: c.Weight}
		case cloud.Deregister:
			w = write{removed: true}
		case cloud.Weigh:
			w.weighed, w.weight = true, c.Weight
		}
		o.writes[c.Target] = w
	}
}

// Over returns what the pool would list, given what it does list. A target that would only now begin
// to get traffic has the given state.
func (o *Overlay) Over(listed []cloud.Member, state cloud.State) []cloud.Member {
	o.mu.Lock()
	defer o.mu.Unlock()
	members, unlisted := make([]cloud.Member, 0, len(listed)), maps.Clone(o.writes)
	for _, m := range listed {
		w := o.writes[m.Target]
		delete(unlisted, m.Target)
		if w.added && (m.State == cloud.Draining || m.Failed) {
			m = cloud.Member{Target: m.Target, State: state}
		}
		if !w.removed {
			members = append(members, w.weigh(m, state))
		}
	}
	for _, t := range cloud.SortedTargets(unlisted) {
		if w := unlisted[t]; w.added {
			members = append(members, w.weigh(cloud.Member{Target: t, State: state}, state))
		} else {
			// There is nothing left to hide, and pods come and go for as long as the dry run lasts.
			delete(o.writes, t)
		}
	}
	return members
}

// weigh gives m its new weight, if it has one. A member of weight 0 is Unused.
func (w write) weigh(m cloud.Member, state cloud.State) cloud.Member {
	switch {
	case !w.weighed:
		return m
	case w.weight == 0:
		m.State = cloud.Unused
	case m.Weight == 0 && m.State == cloud.Unused:
		m.State = state
	}
	m.Weight = w.weight
	return m
}
