// Package dryrun holds back the writes to any cloud.
package dryrun

import (
	"context"

	"hawser.dev/hawser/internal/cloud"
)

// Wrap returns a backend that reads from b and never writes to it. Its reads show the writes that it left out, or
// the engine would take each for drift and plan it again. The targets that it left out are listed as healthy, so
// that the engine goes on to what it would remove once they are.
func Wrap(b cloud.Backend) cloud.Backend { return &dryBackend{Backend: b} }

type dryBackend struct {
	cloud.Backend
	overlays cloud.Notes[cloud.PoolID, Overlay]
}

func (b *dryBackend) List(ctx context.Context, ref cloud.Ref) ([]cloud.Member, error) {
	members, err := b.Backend.List(ctx, ref)
	if err != nil {
		return nil, err
	}
	return b.overlays.Of(ref.PoolID).Over(members, cloud.Healthy), nil
}

func (b *dryBackend) Apply(
	_ context.Context, ref cloud.Ref, _ cloud.Info, changes []cloud.Change,
) map[cloud.Target]cloud.Outcome {
	b.overlays.Of(ref.PoolID).Note(changes)
	return cloud.AllEnded(changes, nil)
}
