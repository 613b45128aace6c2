package haproxy

import (
	"context"
	"maps"
	"slices"
	"time"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/cloud/haproxy/socket"
	"hawser.dev/hawser/internal/problem"
)

// A server that leaves is put into maintenance at once, and deleted here, later. HAProxy 2.6.12 deletes a server
// although a request waits to try it again, or a client has an idle connection to it, and can then crash.

const (
	// sweepEvery is how soon a server is deleted once nothing refers to it.
	sweepEvery = time.Second
	// sweepShare keeps a busy HAProxy from spending over a fiftieth of its time on listing what it refers to.
	sweepShare = 50
)

// noteLeaving finds the servers that an earlier leader took out. The turn is held.
func (n *node) noteLeaving(owner socket.Owner, servers []socket.Server) {
	for _, server := range servers {
		if server.Leaving() && server.Owner() == owner {
			n.leaving[server.Backend+"/"+server.Name] = true
		}
	}
}

func (n *node) sweepIsDue() bool { return len(n.leaving) > 0 && time.Now().After(n.sweepAt) }

// sweep deletes the servers that nothing refers to any more. HAProxy deletes none that is in service again.
func (n *node) sweep(ctx context.Context) error {
	began := time.Now()
	inUse, err := n.session.ServersInUse(ctx)
	// Lists that cannot be read count too, or they would fail every visit.
	n.sweepAt = time.Now().Add(max(sweepEvery, min(sweepShare*time.Since(began), 10*time.Second)))
	if err != nil {
		return err
	}
	paths := slices.DeleteFunc(slices.Collect(maps.Keys(n.leaving)), func(path string) bool { return inUse[path] })
	commands := make([]string, len(paths))
	for i, path := range paths {
		commands[i] = "del server " + path
	}
	if err := cloud.Fenced(ctx); err != nil {
		return problem.Classify(err)
	}
	// One that HAProxy keeps gets no requests. If it is this cluster's, the next read finds it again.
	_, err = n.session.Run(ctx, commands...)
	for _, path := range paths {
		if err == nil {
			delete(n.leaving, path)
		}
	}
	return err
}
