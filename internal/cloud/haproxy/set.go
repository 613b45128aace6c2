package haproxy

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/cloud/haproxy/socket"
	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/problem"
)

// set is some HAProxies that should all have the same servers.
type set struct {
	name     string
	settings config.HAProxy
	nodes    []*node
	dialer   dialer
	memory   memory
	log      *slog.Logger
	// changed is set while the nodes are watched. It is told of each pool that may look different now.
	changed atomic.Pointer[func(id string)]
}

func newSet(name string, settings config.HAProxy, cluster Cluster, log *slog.Logger) *set {
	s := &set{name: name, settings: settings, log: log.With("haproxy", name)}
	s.dialer.settings, s.dialer.readSecret = settings, cluster.ReadSecret
	for _, address := range settings.Nodes {
		s.nodes = append(s.nodes, newNode(s, address))
	}
	return s
}

// watched is true only in a leader that may write. Anything else leaves the nodes as it finds them.
func (s *set) watched() bool { return s.changed.Load() != nil }

// pool is one backend of a set.
type pool struct {
	*set
	backend string
	owner   socket.Owner
}

// onEachNode does the same on all nodes at once. It fails only if that works on none.
// Its results are nil for the nodes on which it did.
func (p pool) onEachNode(
	ctx context.Context,
	do func(at int, session *socket.Session) error,
) ([]*problem.Error, error) {
	errs := make([]*problem.Error, len(p.nodes))
	var visits sync.WaitGroup
	for at, n := range p.nodes {
		visits.Go(func() {
			errs[at] = n.visitUnlessDown(ctx, func(session *socket.Session) error {
				err := do(at, session)
				n.noteBackend(p.backend, !errors.Is(err, socket.ErrNoBackend))
				if errors.Is(err, socket.ErrNoBackend) {
					return n.lacks(p.backend)
				}
				return err
			})
		})
	}
	visits.Wait()
	if slices.Contains(errs, nil) {
		return errs, nil
	}
	return errs, joinErrors(errs)
}

// joinErrors makes one of the nodes' errors. A backend is gone only if each node says so, and a write may have
// happened if it may have on any.
func joinErrors(errs []*problem.Error) *problem.Error {
	rank := func(err *problem.Error) int {
		switch err.Kind {
		case problem.Retry:
			return 0
		case problem.Gone:
			return 2
		default:
			return 1
		}
	}
	joined := *slices.MinFunc(errs, func(a, b *problem.Error) int { return rank(a) - rank(b) })
	messages := make([]string, len(errs))
	for i, err := range errs {
		messages[i] = err.Message
	}
	joined.Message = strings.Join(messages, ". ")
	return &joined
}

// troubles returns what is wrong with single nodes, as of their last visits.
func (s *set) troubles(backend string) (all []v1beta1.Problem) {
	for _, n := range s.nodes {
		for _, err := range n.troubles(backend) {
			all = append(
				all,
				v1beta1.Problem{Target: cloud.NodeSubject + n.address, Reason: err.Reason, Message: err.Message},
			)
		}
	}
	return all
}
