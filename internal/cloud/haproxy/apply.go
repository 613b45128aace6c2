package haproxy

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/cloud/haproxy/socket"
	"hawser.dev/hawser/internal/problem"
)

// Apply implements cloud.Backend. A change has succeeded once some node has taken it: the others catch up.
func (b *Backend) Apply(
	ctx context.Context, ref cloud.Ref, _ cloud.Info, changes []cloud.Change,
) map[cloud.Target]cloud.Outcome {
	var orders []order
	refused := map[cloud.Target]*problem.Error{}
	for _, c := range changes {
		if o, err := orderFor(c); err == nil {
			orders = append(orders, o)
		} else if c.Action == cloud.Register {
			refused[c.Target] = err
		}
	}
	outcomes := cloud.AllEnded(changes, b.write(ctx, ref, orders))
	for t, err := range refused {
		outcomes[t] = cloud.Outcome{Err: err}
	}
	return outcomes
}

func orderFor(c cloud.Change) (order, *problem.Error) {
	address, err := netip.ParseAddr(c.ID)
	// To HAProxy, 0.0.0.0 means wherever the client wanted to go. And a zone can be any text.
	if err != nil || address.IsUnspecified() || address.IsMulticast() || address.Zone() != "" {
		refusal := problem.Errorf(problem.Refused, problem.ReasonTargetRefused, "%.80q is no address of a server", c.ID)
		refusal.Offenders = []string{c.Target.String()}
		return order{}, refusal
	}
	o := order{
		action:  c.Action,
		address: netip.AddrPortFrom(address, uint16(c.Port)),
		weight:  c.Weight,
		foreign: c.Foreign,
	}
	if c.Action == cloud.Register && !c.Placement.Weighted {
		o.weight = 1 // That is what the servers of the configuration file have.
	}
	return o, nil
}

func (b *Backend) write(ctx context.Context, ref cloud.Ref, orders []order) error {
	if len(orders) == 0 {
		return nil
	}
	p, err := b.open(ctx, ref)
	if err != nil {
		return err
	}
	end := p.memory.beginWrite(p, orders)
	_, err = p.onEachNode(ctx, func(at int, session *socket.Session) error {
		servers, err := session.Servers(ctx, p.backend)
		if err != nil {
			return err
		}
		return p.nodes[at].carryOut(ctx, p.script(servers, orders))
	})
	end(err == nil)
	return err
}

// script is the commands that bring one node's backend in line with some orders.
type script struct {
	backend  string
	commands []string
	// joining and leaving name servers as backend/name.
	joining, leaving []string
}

func (s *script) add(format string, args ...any) {
	s.commands = append(s.commands, fmt.Sprintf(format, args...))
}

func (p pool) script(servers []socket.Server, orders []order) script {
	byName := make(map[string]*socket.Server, len(servers))
	takenIDs := make(map[int]bool, len(servers))
	for at := range servers {
		byName[servers[at].Name], takenIDs[servers[at].ID] = &servers[at], true
	}
	// Weights rise before others fall, so that there is no moment with none.
	orders = slices.SortedStableFunc(
		slices.Values(orders),
		func(a, b order) int { return cmp.Compare(b.weight, a.weight) },
	)
	s := script{backend: p.backend}
	options := p.settings.OptionsFor(p.backend)
	evicted := map[netip.AddrPort]bool{}
	var own []*socket.Server
	for _, o := range orders {
		name := p.owner.ServerName(o.address)
		have, path := byName[name], p.backend+"/"+name
		switch {
		case o.action == cloud.Deregister:
			evicted[o.address], own = o.foreign, append(own, have)
		case o.action == cloud.Register && have == nil:
			id := socket.ServerID(name, takenIDs)
			takenIDs[id] = true
			s.add("add server %s %s id %d weight 0 %s", path, o.address, id, options)
			s.enable(path, o)
		case o.action == cloud.Register && have.Weight == 0 && (have.Maintenance || have.Drain):
			s.enable(path, o) // It was leaving, or a session broke off while it was added.
		case have != nil && !have.Leaving() && have.Weight != o.weight:
			s.add("set server %s weight %d", path, o.weight)
		}
	}
	// Removals come last, when the successors of a node that catches up are in.
	for _, server := range own {
		if server != nil && !evicted[server.Address] {
			s.remove(server)
		}
	}
	for at := range servers {
		if evicted[servers[at].Address] {
			s.remove(&servers[at])
		}
	}
	if len(s.joining) > 0 {
		// It comes first, so that whoever saves the servers finds it.
		note := "set var " + socket.Assignment(p.owner.OptionsVariable(p.backend), options)
		s.commands = slices.Insert(s.commands, 0, note)
	}
	return s
}

// enable takes a server out of maintenance. HAProxy would call it up until its first check, so it is drained while it
// is set down, and gets its weight last.
func (s *script) enable(path string, o order) {
	s.joining = append(s.joining, path)
	s.add("enable health %s", path)
	if !o.proven {
		s.add("set server %s state drain", path)
		s.add("set server %s health down", path)
	}
	s.add("set server %s state ready", path)
	s.add("set server %s weight %d", path, o.weight)
}

// remove stops new requests, also those that a cookie would bring. A sweep deletes the server later.
func (s *script) remove(server *socket.Server) {
	path := s.backend + "/" + server.Name
	s.leaving = append(s.leaving, path)
	s.add("set server %s state maint", path)
	s.add("set server %s weight 0", path)
}

// carryOut runs scripts. The turn is held. It returns the last refusal, if there is any.
func (n *node) carryOut(ctx context.Context, scripts ...script) error {
	var commands []string
	for _, s := range scripts {
		commands = append(commands, s.commands...)
	}
	if len(commands) == 0 {
		return nil
	}
	if err := cloud.Fenced(ctx); err != nil {
		return problem.Classify(err)
	}
	replies, err := n.session.Run(ctx, commands...)
	if err != nil {
		return err
	}
	for _, s := range scripts {
		for _, path := range s.joining {
			delete(n.leaving, path)
		}
		for _, path := range s.leaving {
			n.leaving[path] = true
		}
		refusal := n.takeReplies(s, replies)
		n.noteRefusal(s.backend, refusal)
		if replies = replies[len(s.commands):]; refusal != nil {
			err = refusal
		}
	}
	return err
}

// takeReplies returns the first refusal. HAProxy answers most commands with nothing.
func (n *node) takeReplies(s script, replies []string) *problem.Error {
	for _, reply := range replies[:len(s.commands)] {
		if reply != "" && !strings.Contains(reply, "New server registered") {
			return n.explain(s.backend, reply)
		}
	}
	return nil
}

func (n *node) explain(backend, reply string) *problem.Error {
	// A session that is not an administrator's could not turn the experimental mode on.
	if strings.Contains(reply, "Permission denied") || strings.Contains(reply, "experimental mode") {
		return denied(
			"HAProxy node %s lets Hawser only read; give its socket `level admin`, on HAProxy 2.6 or later",
			n.address,
		)
	}
	fix := "correct haproxy." + n.set.name + ".server-options in Hawser's configuration"
	if strings.Contains(reply, "dynamic load balancing") {
		fix = "use `balance roundrobin`, `leastconn` or `random`, or add `hash-type consistent`"
	}
	return problem.Errorf(problem.Invalid, ReasonServerRefused,
		"HAProxy node %s refuses a change to backend %s with %.300q; %s", n.address, backend, reply, fix)
}
