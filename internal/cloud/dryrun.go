package cloud

import (
	"context"
	"slices"
	"sync"

	"hawser.dev/hawser/internal/target"
)

// DryRun reads from a cloud and never writes to it. Its reads show the writes
// that it left out, or the engine would take each for drift and plan it again.
func DryRun(c target.Cloud) target.Cloud { return dryCloud{c} }

type dryCloud struct{ target.Cloud }

func (c dryCloud) Pool(ref target.Ref) target.Pool {
	return &dryPool{pool: c.Cloud.Pool(ref), added: map[target.Target]bool{}}
}

type dryPool struct {
	pool target.Pool
	mu   sync.Mutex
	// added is false for a target that was removed.
	added map[target.Target]bool
}

func (p *dryPool) Describe(ctx context.Context) (target.Info, error) { return p.pool.Describe(ctx) }

func (p *dryPool) List(ctx context.Context) ([]target.Member, error) {
	members, err := p.pool.List(ctx)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	members = slices.DeleteFunc(members, func(m target.Member) bool { _, written := p.added[m.Target]; return written })
	for t, added := range p.added {
		if added {
			// As healthy, so that the log goes on to what Exclusive would remove.
			members = append(members, target.Member{Target: t, State: target.Healthy})
		}
	}
	return members, nil
}

func (p *dryPool) Register(_ context.Context, _ target.Info, targets []target.Registration) (map[target.Target]string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range targets {
		p.added[r.Target] = true
	}
	return map[target.Target]string{}, nil
}

func (p *dryPool) Deregister(_ context.Context, removal target.Removal) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, m := range removal.Members {
		p.added[m.Target] = false
	}
	return nil
}
