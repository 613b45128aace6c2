package haproxy

import (
	"context"
	"errors"
	"sync"
	"time"

	"hawser.dev/hawser/internal/cloud/haproxy/socket"
	"hawser.dev/hawser/internal/problem"
)

// The reasons for which a status names a node.
const (
	ReasonNodeUnreachable = "NodeUnreachable"
	ReasonServerRefused   = "ServerRefused"
	ReasonReloadNotSetUp  = "ReloadNotSetUp"
)

// node is one HAProxy. It has one session, so whatever is done there is done in order, and to one process.
type node struct {
	set     *set
	address string

	// turn is held by whoever uses the next fields. It is a channel so that a wait can be cancelled.
	turn     chan struct{}
	session  *socket.Session
	openedAt time.Time
	// caughtUp means that the session's process has been told all that the memory has.
	caughtUp bool
	// leaving has the servers that are out and not deleted yet, each as backend/name.
	leaving map[string]bool
	sweepAt time.Time

	mu sync.Mutex
	// down is why the last visit failed, or nil.
	down *problem.Error
	// forgets means that a reload would drop its servers.
	forgets bool
	// missing has the backends that it lacks, and refusals why it takes no change to others.
	missing  map[string]bool
	refusals map[string]*problem.Error
}

func newNode(s *set, address string) *node {
	return &node{
		set: s, address: address, turn: make(chan struct{}, 1), leaving: map[string]bool{},
		missing: map[string]bool{}, refusals: map[string]*problem.Error{},
	}
}

// visitUnlessDown leaves a node that is down to the watch, so that nothing else waits for it.
func (n *node) visitUnlessDown(ctx context.Context, do func(*socket.Session) error) *problem.Error {
	if err := n.skipped(); err != nil {
		return err
	}
	select {
	case n.turn <- struct{}{}:
		defer func() { <-n.turn }()
	case <-ctx.Done():
		return problem.Classify(ctx.Err())
	}
	// The visit that had the turn may have found it hung.
	if err := n.skipped(); err != nil {
		return err
	}
	return n.visit(ctx, do)
}

func (n *node) skipped() *problem.Error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.set.watched() {
		return n.down
	}
	return nil
}

// visit runs do on the node's present process. The turn is held. do may be run again, after a reload.
// It returns a *problem.Error for what HAProxy has answered, and any other error for a session that has failed.
func (n *node) visit(ctx context.Context, do func(*socket.Session) error) *problem.Error {
	if !n.set.watched() {
		defer n.hangUp() // An open session would keep an old process from ending.
	}
	const tries = 3
	for try := 1; ; try++ {
		reused := n.session != nil
		err := n.connect(ctx)
		if err == nil {
			err = do(n.session)
			if answer, answered := errors.AsType[*problem.Error](err); answered || err == nil {
				return answer
			}
		}
		n.hangUp()
		// HAProxy closes an idle session, and a process that ends closes all. One that hangs is not waited for twice.
		mayWork := errors.Is(err, socket.ErrReloaded) || reused && !isTimeout(err)
		switch {
		case ctx.Err() != nil:
			return problem.Classify(ctx.Err())
		case !mayWork || try == tries:
			return n.noteDown(err)
		}
	}
}

func isTimeout(err error) bool {
	var timeout interface{ Timeout() bool }
	return errors.As(err, &timeout) && timeout.Timeout()
}

func (n *node) connect(ctx context.Context) (err error) {
	if n.session == nil {
		if n.session, err = n.set.dialer.dial(ctx, n.address); err != nil {
			return err
		}
		n.openedAt = time.Now()
		setUp, err := n.session.Variables(ctx, socket.SetUpVariable)
		if err != nil {
			return err
		}
		// From here on writes wait for their turn. Those that have left the node out are in the memory by now.
		n.noteUp(setUp[0] == "")
	}
	if n.caughtUp || !n.set.watched() {
		return nil
	}
	return n.catchUp(ctx)
}

func (n *node) hangUp() {
	if n.session != nil {
		n.session.Close()
	}
	n.session, n.caughtUp = nil, false
}

func (n *node) noteUp(forgets bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.down != nil {
		n.set.log.Info("an HAProxy node answers again", "node", n.address)
	}
	n.down, n.forgets = nil, forgets
	clear(n.refusals) // A reload may have mended them.
}

func (n *node) noteDown(cause error) *problem.Error {
	// The outer errors name a local port, with which a status would change at each try.
	why := problem.Classify(innermost(cause))
	err := problem.Errorf(
		why.Kind,
		ReasonNodeUnreachable,
		"HAProxy node %s cannot be reached: %s",
		n.address,
		why.Message,
	)
	n.mu.Lock()
	wasUp := n.down == nil
	n.down = err
	n.mu.Unlock()
	if wasUp && n.set.watched() {
		n.set.log.Warn("an HAProxy node is left out until it answers", "node", n.address, "error", err.Message)
		n.set.announce()
	}
	return err
}

func innermost(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

func (n *node) lacks(backend string) *problem.Error {
	return problem.Errorf(problem.Gone, problem.ReasonPoolNotFound,
		"HAProxy node %s has no backend %s; add it to haproxy.cfg and reload, or correct the name", n.address, backend)
}

func (n *node) noteBackend(backend string, exists bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if exists {
		delete(n.missing, backend)
	} else {
		n.missing[backend] = true
	}
}

// noteRefusal takes nil for a change that has worked.
func (n *node) noteRefusal(backend string, err *problem.Error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if err == nil {
		delete(n.refusals, backend)
	} else {
		n.refusals[backend] = err
	}
}

func (n *node) refuses(backend string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.refusals[backend] != nil
}

func (n *node) troubles(backend string) (all []*problem.Error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case n.down != nil:
		return []*problem.Error{n.down}
	case n.missing[backend]:
		all = append(all, n.lacks(backend))
	case n.refusals[backend] != nil:
		all = append(all, n.refusals[backend])
	}
	if n.forgets {
		all = append(all, problem.Errorf(problem.Invalid, ReasonReloadNotSetUp,
			"HAProxy node %s lacks the set-up for reloads, so each drops its servers until Hawser adds them again; "+
				"have its systemd unit run `hawser haproxy`, as the guide to HAProxy shows", n.address))
	}
	return all
}
