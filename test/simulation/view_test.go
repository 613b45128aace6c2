package simulation

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"hawser.dev/hawser/internal/binding/engine"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/test/simulation/world"
)

// view is a cluster as an engine.Cluster. It answers as package kubeview does.
type view struct {
	c                *world.Cluster
	cached, uncached objects
	// watched are the pools that have to hear of a change in the caches.
	watched []cloud.PoolID
	// onObserve, if set, lets a story make an answer panic.
	onObserve func(cloud.PoolID)
}

func newView(c *world.Cluster) *view {
	shared := newTrimmed()
	return &view{
		c:        c,
		cached:   objects{trimmed: shared, state: &c.Cache, cache: &c.Cache},
		uncached: objects{trimmed: shared, state: &c.Objects, cache: &c.Cache},
	}
}

func (v *view) Observe(pool cloud.PoolID, q resolve.Question) []resolve.Result {
	if !slices.Contains(v.watched, pool) {
		v.watched = append(v.watched, pool)
	}
	if v.onObserve != nil {
		v.onObserve(pool)
	}
	return resolve.Observe(v.cached, q)
}

func (v *view) Leave(pool cloud.PoolID) {
	v.watched = slices.DeleteFunc(v.watched, func(other cloud.PoolID) bool { return other == pool })
}

func (*view) Barred(string, source.Kind) *problem.Error { return nil }
func (*view) Definition() types.UID                     { return "crd" }

func (v *view) Read(_ context.Context, read engine.FreshRead) (engine.FreshFacts, error) {
	if v.c.APIDown {
		return engine.FreshFacts{}, world.ErrAPI
	}
	if v.isBehind(read) {
		return engine.FreshFacts{Stale: true}, nil
	}
	// Whoever deletes a binding here means it, which is the zero intent.
	intents := make([]source.DeletionIntent, len(read.Queries))
	return engine.FreshFacts{Results: resolve.Observe(v.uncached, read.Question), Intents: intents}, nil
}

// isBehind reports whether a read asks about other bindings or Drains than the API server has.
func (v *view) isBehind(read engine.FreshRead) bool {
	c := v.c
	for i, cached := range read.Cached {
		fresh := c.Binding(read.Queries[i].Key().Name)
		if (fresh == nil) != (cached == nil) || fresh != nil && !engine.SameIntent(fresh, cached) {
			return true
		}
	}
	for _, b := range c.Bindings {
		if c.Cache.Binding(b.Name) != b {
			return true
		}
	}
	return len(read.Drains) > 0 && !engine.SameDrains(read.Drains, c.Drains)
}

func (v *view) Prove(_ context.Context, info cloud.Info, candidates []resolve.Candidate) (engine.Proofs, error) {
	if v.c.APIDown {
		return nil, world.ErrAPI
	}
	return resolve.Prove(v.uncached, info, candidates), nil
}
