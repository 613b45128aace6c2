package openstack

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"hawser.dev/hawser/internal/provision/model"
)

// poolOptions is how a pool differs from the usual.
type poolOptions struct {
	// ALPN is set for a pool with TLS.
	ALPN        []string `json:"alpn,omitempty"`
	Persistence string   `json:"persistence,omitempty"`
	// CA is a reference to Barbican.
	CA string `json:"ca,omitempty"`
}

var persistences = map[model.AffinityKind]string{model.ByCookie: "HTTP_COOKIE", model.ByClientIP: "SOURCE_IP"}

func poolOptionsOf(lb *model.LoadBalancer) map[string]poolOptions {
	all := map[string]poolOptions{}
	for _, pool := range lb.Pools {
		options := poolOptions{Persistence: persistences[pool.Affinity.By]}
		switch {
		case pool.TLS && pool.Version != "":
			options.ALPN = []string{"h2"}
		case pool.TLS: // Octavia would offer HTTP/2 as well, over which many servers take no WebSocket.
			options.ALPN = []string{"http/1.1"}
		case options.Persistence == "":
			continue
		}
		all[pool.Key] = options
	}
	return all
}

func checkPool(options model.Options, _ model.Settings) error {
	if options.Version != "" && !options.TLS {
		return errors.New("Octavia speaks HTTP/2 to a backend only over TLS; serve it so, or use a TCP listener")
	}
	return nil
}

// endStaleChecks deletes the monitors that the next build would.
func (c *cloud) endStaleChecks(ctx context.Context) error {
	if err := c.checkOutput(); err != nil {
		return err
	}
	built, err := c.parts(ctx, "pools", c.built.LoadBalancer)
	if err != nil {
		return err
	}
	// They queue together, or each would wait behind a write of members while its check fails.
	var deletes errgroup.Group
	for _, pool := range c.LoadBalancer.Pools {
		at := slices.IndexFunc(built, func(o object) bool { return o.ID == c.Record.Outputs.Pools[pool.Key] })
		if !pool.Check.IsStale() || at < 0 || built[at].Monitor == "" {
			continue
		}
		deletes.Go(func() error { return c.remove(ctx, c.built.LoadBalancer, "healthmonitors", built[at].Monitor) })
	}
	return deletes.Wait()
}
