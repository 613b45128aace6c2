package haproxy

import (
	"context"
	"net/netip"
	"slices"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/cloud/haproxy/socket"
)

// listing is what one node has in a backend.
type listing struct {
	node    *node
	servers []socket.Server
}

// read returns a listing for each node that answers and has the backend.
func (p pool) read(ctx context.Context) ([]listing, error) {
	all := make([]listing, len(p.nodes))
	errs, err := p.onEachNode(ctx, func(at int, session *socket.Session) (err error) {
		all[at].node = p.nodes[at]
		all[at].servers, err = session.Servers(ctx, p.backend)
		p.nodes[at].noteLeaving(p.owner, all[at].servers)
		return err
	})
	var answered []listing
	for at := range all {
		if errs[at] == nil {
			answered = append(answered, all[at])
		}
	}
	return answered, err
}

// List implements cloud.Backend.
func (b *Backend) List(ctx context.Context, ref cloud.Ref) ([]cloud.Member, error) {
	p, err := b.open(ctx, ref)
	if err != nil {
		return nil, err
	}
	learn := p.memory.beginRead(p)
	listings, err := p.read(ctx)
	if err != nil {
		return nil, err
	}
	seen := p.join(listings)
	learn(seen)
	members := make([]cloud.Member, 0, len(seen))
	for address, s := range seen {
		members = append(members, s.member(address))
	}
	slices.SortFunc(members, func(a, b cloud.Member) int { return cloud.CompareTargets(a.Target, b.Target) })
	return members, nil
}

// sighting is what the nodes together have at one address.
type sighting struct {
	// state is the worst on any node, and message says why. It is Draining only if it is so on all.
	state   cloud.State
	message string
	weight  int
	// own means that some node has this cluster's server, and incomplete that some lacks it or has another weight.
	own, incomplete bool
	// serves, up and down mean that this is so on some node. anotherServes is for other owners' servers.
	serves, up, down, anotherServes bool
	// proven is the memory's word.
	proven bool
}

func (p pool) join(listings []listing) map[netip.AddrPort]*sighting {
	seen := make(map[netip.AddrPort]*sighting, len(listings[0].servers))
	speakers := make([]map[netip.AddrPort]*socket.Server, len(listings))
	for i, l := range listings {
		speakers[i] = p.speakers(l.servers)
		for at := range l.servers {
			server := &l.servers[at]
			if !server.Address.IsValid() {
				continue
			}
			if seen[server.Address] == nil {
				seen[server.Address] = &sighting{state: cloud.Draining}
			}
			s := seen[server.Address]
			state, _ := stateOf(server)
			if p.isOwn(server) {
				s.own, s.weight, s.serves = true, server.Weight, s.serves || state.Serving()
			} else {
				s.anotherServes = s.anotherServes || state.Serving()
			}
		}
	}
	for i, l := range listings {
		// A node that refuses new servers would otherwise hold up every rollout.
		refuses := l.node.refuses(p.backend)
		for address, s := range seen {
			server := speakers[i][address]
			hasOwn := server != nil && p.isOwn(server)
			s.incomplete = s.incomplete || !refuses && (!hasOwn || server.Weight != s.weight)
			switch {
			case hasOwn, server != nil && !s.own:
				s.add(server, l.node)
			case s.own && !refuses:
				s.down = true
				s.worsen(cloud.Initial, "")
			}
		}
	}
	return seen
}

func (p pool) isOwn(server *socket.Server) bool {
	return server.Owner() == p.owner && !server.Leaving()
}

// speakers returns the server that speaks for each address on one node: this cluster's, or else the best.
func (p pool) speakers(servers []socket.Server) map[netip.AddrPort]*socket.Server {
	found := make(map[netip.AddrPort]*socket.Server, len(servers))
	for at := range servers {
		server := &servers[at]
		other := found[server.Address]
		if !server.Leaving() && (other == nil || p.isOwn(server) || !p.isOwn(other) && server.Up) {
			found[server.Address] = server
		}
	}
	return found
}

func (s *sighting) add(server *socket.Server, on *node) {
	if !s.own {
		s.weight = server.Weight
	}
	s.up, s.down = s.up || server.Up, s.down || !server.Up
	state, why := stateOf(server)
	if why != "" {
		why = "On HAProxy node " + on.address + ", " + why
	}
	s.worsen(state, why)
}

// badness orders the states that a server can have on one node.
var badness = []cloud.State{
	cloud.Draining,
	cloud.Healthy,
	cloud.Unchecked,
	cloud.Initial,
	cloud.Unused,
	cloud.Unhealthy,
}

func (s *sighting) worsen(state cloud.State, message string) {
	if slices.Index(badness, state) > slices.Index(badness, s.state) {
		s.state, s.message = state, message
	}
}

func stateOf(server *socket.Server) (_ cloud.State, why string) {
	switch {
	case server.Leaving():
		return cloud.Draining, ""
	case server.Maintenance || server.Drain:
		return cloud.Unused, "someone has set it to maint or drain"
	case server.Weight == 0:
		return cloud.Unused, "its weight is 0"
	case !server.Checked && server.Up:
		return cloud.Unchecked, ""
	case server.Up:
		return cloud.Healthy, ""
	case server.Failure != "":
		return cloud.Unhealthy, "its health check fails with " + server.Failure
	}
	return cloud.Initial, ""
}

func (s *sighting) member(address netip.AddrPort) cloud.Member {
	// A new server that only the quickest node has passed is not one to rely on yet.
	isNew := s.state == cloud.Initial && !s.proven
	return cloud.Member{
		Target: cloud.Target{ID: address.Addr().String(), Port: int32(address.Port())},
		State:  s.state, Message: s.message, Weight: s.weight,
		Marked: s.own, Incomplete: s.incomplete,
		PartlyServes: (s.serves && !isNew || s.anotherServes) && !s.state.Serving(),
	}
}
