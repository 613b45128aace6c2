package haproxy

import (
	"context"
	"errors"
	"sync"
	"time"

	"hawser.dev/hawser/internal/cloud/haproxy/socket"
	"hawser.dev/hawser/internal/problem"
)

const (
	// pollEvery is how soon a reload is noticed.
	pollEvery = 100 * time.Millisecond
	// sessionLife lets an old process end that passes a session on to the new one, as a TLS listener can.
	sessionLife = 10 * time.Minute
)

// watch is cloud.Traits.Watch. It keeps a session with each node of the sets that are in use.
func (b *Backend) watch(ctx context.Context, changed func(id string)) {
	var watching sync.WaitGroup
	for _, s := range b.sets {
		s.changed.Store(&changed)
		defer s.changed.Store(nil)
		for _, n := range s.nodes {
			watching.Go(func() { n.watch(ctx) })
		}
	}
	watching.Wait()
}

func (n *node) watch(ctx context.Context) {
	for ctx.Err() == nil {
		n.turn <- struct{}{}
		inUse := len(n.set.memory.remembered()) > 0
		if !inUse || time.Since(n.openedAt) > sessionLife {
			n.hangUp()
		}
		if inUse {
			// What goes wrong is noted, and shown as the node's trouble.
			_ = n.visit(ctx, func(session *socket.Session) error {
				if n.sweepIsDue() {
					return n.sweep(ctx)
				}
				_, err := session.Run(ctx)
				return err
			})
		}
		<-n.turn
		select {
		case <-ctx.Done():
		case <-time.After(n.pause()):
		}
	}
	n.turn <- struct{}{}
	n.hangUp()
	<-n.turn
}

// pause is longer where only a person can help, since each try is a line in HAProxy's log.
func (n *node) pause() time.Duration {
	if down := n.skipped(); down != nil && down.Kind.NeedsPerson() {
		return 2 * time.Second
	}
	return pollEvery
}

// catchUp tells a process what it may have missed, or forgotten in a reload. The turn is held.
func (n *node) catchUp(ctx context.Context) error {
	all, err := n.session.Servers(ctx, "")
	if err != nil {
		return err
	}
	backends, err := n.session.Backends(ctx)
	if err != nil {
		return err
	}
	servers := map[string][]socket.Server{}
	for _, server := range all {
		servers[server.Backend] = append(servers[server.Backend], server)
	}
	owner, orders := n.set.memory.recall()
	var scripts []script
	for _, backend := range backends {
		s := pool{set: n.set, backend: backend, owner: owner}.script(servers[backend], orders[backend])
		if len(s.commands) > 0 {
			scripts = append(scripts, s)
		}
	}
	// A refusal is about one backend, and is noted with it.
	err = n.carryOut(ctx, scripts...)
	if answer, answered := errors.AsType[*problem.Error](
		err,
	); err != nil &&
		(!answered || answer.Kind == problem.Retry) {
		return err
	}
	if len(scripts) > 0 {
		n.set.log.Info("an HAProxy node has caught up", "node", n.address, "backends", len(scripts))
	}
	n.caughtUp = true
	n.set.announce()
	return nil
}

func (s *set) announce() {
	if changed := s.changed.Load(); changed != nil {
		for _, backend := range s.memory.remembered() {
			(*changed)(s.name + "/" + backend)
		}
	}
}
