package haproxy

import (
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/cloud/haproxy/socket"
)

const (
	// inUseFor is how long after the engine's last call a backend is refilled. It reads each pool twice a minute.
	inUseFor = 2 * time.Minute
	// removalsKeptFor is how long a node may be away and still hear of a removal. The engine deals with older ones.
	removalsKeptFor = time.Hour
)

// order is what one of this cluster's servers should be like on each node.
type order struct {
	action  cloud.Action
	address netip.AddrPort
	weight  int
	// proven means that it has passed its checks on every node, so that a node which has lost it may use it at once.
	proven bool
	// foreign widens a removal to the servers of other owners at the address.
	foreign bool
	at      time.Time
}

// memory has what a set's nodes should have. It is lost with the process: the engine has the record.
type memory struct {
	mu       sync.Mutex
	owner    socket.Owner
	backends map[string]*notes
}

// notes are about one backend.
type notes struct {
	// orders has the last registration or removal at each address.
	orders map[netip.AddrPort]order
	usedAt time.Time
	// writing counts the writes under way, and writes all that have begun.
	writing, writes int
}

// use returns the notes of a pool that the engine asks about. The lock is held.
func (m *memory) use(p pool) *notes {
	if m.backends == nil {
		m.backends = map[string]*notes{}
	}
	if m.backends[p.backend] == nil {
		m.backends[p.backend] = &notes{orders: map[netip.AddrPort]order{}}
	}
	m.owner, m.backends[p.backend].usedAt = p.owner, time.Now()
	return m.backends[p.backend]
}

// beginWrite remembers orders before they are sent, or a node that catches up meanwhile would miss them.
// end forgets them again if no node took them.
func (m *memory) beginWrite(p pool, orders []order) (end func(taken bool)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	n := m.use(p)
	n.writing++
	n.writes++
	before := make([]order, len(orders))
	for i, o := range orders {
		before[i] = n.orders[o.address]
		kept := before[i]
		switch {
		case o.action != cloud.Deregister && kept.action == cloud.Register:
			kept.weight = o.weight
			n.orders[o.address] = kept
		case o.action != cloud.Weigh:
			// Only the node that has a foreign server now knows that it is the one that was meant.
			o.foreign, o.at = false, time.Now()
			n.orders[o.address] = o
		}
	}
	return func(taken bool) {
		m.mu.Lock()
		defer m.mu.Unlock()
		n.writing--
		for i := 0; !taken && i < len(orders); i++ {
			n.orders[orders[i].address] = before[i]
			if before[i].action == "" {
				delete(n.orders, orders[i].address)
			}
		}
	}
}

// beginRead returns the way to learn from what a read shows. That marks the sightings that are proven.
func (m *memory) beginRead(p pool) (learn func(map[netip.AddrPort]*sighting)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	n := m.use(p)
	writes, quiet := n.writes, n.writing == 0
	return func(seen map[netip.AddrPort]*sighting) {
		m.mu.Lock()
		defer m.mu.Unlock()
		// A read that overlaps a write says nothing sure of which servers there are.
		if quiet && n.writes == writes {
			n.followServers(seen)
		}
		n.followHealth(seen)
	}
}

// followServers takes in this cluster's servers that every node has, and forgets those that someone has deleted.
func (n *notes) followServers(seen map[netip.AddrPort]*sighting) {
	maps.DeleteFunc(n.orders, func(address netip.AddrPort, o order) bool {
		if o.action == cloud.Deregister {
			return time.Since(o.at) > removalsKeptFor
		}
		return seen[address] == nil || !seen[address].own
	})
	for address, s := range seen {
		if o := n.orders[address]; s.own && !s.incomplete && o.action != cloud.Deregister {
			n.orders[address] = order{action: cloud.Register, address: address, weight: s.weight, proven: o.proven}
		}
	}
}

func (n *notes) followHealth(seen map[netip.AddrPort]*sighting) {
	for address, s := range seen {
		if o := n.orders[address]; o.action == cloud.Register {
			o.proven = s.own && !s.down || o.proven && s.up
			s.proven, n.orders[address] = o.proven, o
		}
	}
}

// recall returns the orders of each backend. For one that is no longer in use, those are only the removals.
func (m *memory) recall() (socket.Owner, map[string][]order) {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := make(map[string][]order, len(m.backends))
	for backend, n := range m.backends {
		all[backend] = slices.DeleteFunc(slices.Collect(maps.Values(n.orders)), func(o order) bool {
			return o.action == cloud.Register && time.Since(n.usedAt) > inUseFor
		})
	}
	return m.owner, all
}

// remembered returns the names of the backends, after it has dropped those that matter no more.
func (m *memory) remembered() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.backends, func(_ string, n *notes) bool { return time.Since(n.usedAt) > removalsKeptFor })
	return slices.Collect(maps.Keys(m.backends))
}
