// Package dryrun holds back the writes to any cloud.
package dryrun

import (
	"context"
	"maps"
	"slices"
	"sync"

	"hawser.dev/hawser/internal/cloud"
)

// Wrap returns a cloud that reads from c and never writes to it. Its reads show the writes
// that it left out, or the engine would take each for drift and plan it again.
func Wrap(c cloud.Cloud) cloud.Cloud { return dryCloud{c} }

type dryCloud struct{ cloud.Cloud }

func (c dryCloud) DescribeAll(ctx context.Context, access cloud.Access, ids []string) ([]cloud.Description, error) {
	return cloud.DescribeAll(ctx, c.Cloud, access, ids)
}

func (c dryCloud) Pool(ref cloud.Ref) cloud.Pool {
	return &dryPool{pool: c.Cloud.Pool(ref), added: map[cloud.Target]bool{}, weights: map[cloud.Target]int{}}
}

type dryPool struct {
	pool cloud.Pool
	mu   sync.Mutex
	// added is false for a target that was removed.
	added   map[cloud.Target]bool
	weights map[cloud.Target]int
}

func (p *dryPool) Describe(ctx context.Context) (cloud.Info, error) { return p.pool.Describe(ctx) }

func (p *dryPool) List(ctx context.Context) ([]cloud.Member, error) {
	members, err := p.pool.List(ctx)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	members = slices.DeleteFunc(members, func(m cloud.Member) bool { _, written := p.added[m.Target]; return written })
	for t, added := range p.added {
		if added {
			// As healthy, so that the log goes on to what Exclusive would remove.
			members = append(members, cloud.Member{Target: t, State: cloud.Healthy})
		}
	}
	for i, member := range members {
		if weight, written := p.weights[member.Target]; written {
			members[i].Weight = weight
		}
	}
	return members, nil
}

func (p *dryPool) Register(
	_ context.Context, _ cloud.Info, targets []cloud.Registration,
) (map[cloud.Target]string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range targets {
		p.added[r.Target] = true
	}
	return map[cloud.Target]string{}, nil
}

func (p *dryPool) Deregister(_ context.Context, removal cloud.Removal) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, m := range removal.Members {
		p.added[m.Target] = false
	}
	return nil
}

func (p *dryPool) SetWeights(_ context.Context, weights map[cloud.Target]int) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.Copy(p.weights, weights)
	return nil
}
