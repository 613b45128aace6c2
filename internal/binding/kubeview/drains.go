package kubeview

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	toolscache "k8s.io/client-go/tools/cache"

	"hawser.dev/hawser/api/v1beta1/drain"
	"hawser.dev/hawser/internal/binding/plan"
)

// FollowDrains needs their CRD. Start calls it if the cluster has that then.
func (v *View) FollowDrains(ctx context.Context) (toolscache.DoneChecker, error) {
	return Handle(ctx, v.Cache, &drain.Drain{}, v.drainChanged)
}

func (v *View) drainChanged(d *drain.Drain, deleted bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if deleted || !v.Concerns(d) {
		delete(v.drains, d.Name)
	} else {
		v.drains[d.Name] = d
	}
	v.tellDrains()
}

// Concerns reports whether a Drain covers some namespace that this Hawser serves. Another Hawser may serve the rest.
func (v *View) Concerns(d *drain.Drain) bool {
	return len(v.Namespaces) == 0 || slices.ContainsFunc(v.Namespaces, plan.DrainOf(d).Covers)
}

// tellDrains is called with the lock held.
func (v *View) tellDrains() {
	if v.engine != nil {
		v.engine.SetDrains(slices.Collect(maps.Values(v.drains)))
	}
}

// ReadDrains lists the Drains that concern this Hawser, in the order of their names. It reads no cache.
func (v *View) ReadDrains(ctx context.Context) ([]*drain.Drain, error) {
	var list drain.DrainList
	err := v.Uncached.List(ctx, &list)
	if err != nil && !meta.IsNoMatchError(err) {
		return nil, err
	}
	var all []*drain.Drain
	for i := range list.Items {
		if v.Concerns(&list.Items[i]) {
			all = append(all, &list.Items[i])
		}
	}
	slices.SortFunc(all, func(a, b *drain.Drain) int { return cmp.Compare(a.Name, b.Name) })
	return all, nil
}
