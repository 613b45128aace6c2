package cluster

import (
	"context"

	"hawser.dev/hawser/internal/pool"
	"hawser.dev/hawser/internal/source"
)

// Fate says what the loss of a binding means for its targets. It reads no cache, so the View need not run.
func (v *View) Fate(ctx context.Context, q pool.Question) (source.Fate, error) {
	return v.fate(ctx, q.Record, q.Binding)
}
