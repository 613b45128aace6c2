package inspect

import (
	"context"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/engine"
	"hawser.dev/hawser/internal/binding/ledger"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/plural"
)

// ReasonTargetsRemain is the reason of a binding that is Deleted or Moved, and still has targets in its old pool.
const ReasonTargetsRemain = "TargetsRemain"

// remnant is what a binding still has in a pool that it no longer names. Only that pool's ledger shows it.
type remnant struct {
	binding engine.Key
	service string
	pool    cloud.PoolID
	// state is Deleted or Moved.
	state   State
	entries []*plan.Entry
}

// namesPool reports whether a binding names a pool.
type namesPool func(*v1beta1.TargetBinding, cloud.PoolID) bool

// remnants compares this cluster's ledgers with the bindings. Those of a namespace that was not read count as deleted.
func (inv *inventory) remnants(names namesPool) (found []remnant) {
	for _, book := range inv.ledgers {
		if !inv.store.Ours(book) {
			continue
		}
		for _, record := range book.Bindings {
			r := remnant{binding: record.Key(), service: record.Service.Name, pool: book.Pool, state: Deleted}
			if b := inv.bindings[r.binding]; b != nil {
				if names(b, book.Pool) {
					continue
				}
				r.state = Moved
			}
			r.entries = entriesOf(book, r.binding)
			if len(r.entries) > 0 {
				found = append(found, r)
			}
		}
	}
	return found
}

func entriesOf(book ledger.Contents, binding engine.Key) (entries []*plan.Entry) {
	for entry := range book.Ours {
		if entry.UsedBy(binding) {
			entries = append(entries, entry)
		}
	}
	return entries
}

// namesInSpec goes by what a binding asks for now.
func (s *Installation) namesInSpec(b *v1beta1.TargetBinding, pool cloud.PoolID) bool {
	return maybeSame(s.poolOf(b), pool.ID)
}

// namesInStatus goes by the controller's last report.
func namesInStatus(b *v1beta1.TargetBinding, pool cloud.PoolID) bool {
	return b.Status.Pool == "" || b.Status.Pool == pool.ID
}

func (r remnant) condition() Condition {
	message := fmt.Sprintf("it still has %s in %s", plural.Count(len(r.entries), "target"), r.pool.ID)
	return Condition{r.state, ReasonTargetsRemain, message}
}

func (r remnant) row() Row {
	row := Row{
		Kind: bindingKind.Kind, Namespace: r.binding.Namespace, Name: r.binding.Name, Condition: r.condition(),
		Service: r.service, Pool: r.pool.ID, Targets: v1beta1.TargetCounts{Registered: int32(len(r.entries))},
	}
	row.Message += "; see hawser explain targetbinding/" + r.binding.Name
	return row
}

// RemnantRows lists what bindings still have in pools that they no longer name, in a namespace or in all.
// own is Hawser's namespace. A tenant may not read the ledgers there, and gets an error.
func (s *Installation) RemnantRows(ctx context.Context, own, namespace string) (rows []Row, _ error) {
	located := *s
	located.Own = own
	inv := &inventory{Installation: &located, bindings: map[engine.Key]*v1beta1.TargetBinding{}}
	if err := inv.loadLedgers(ctx); err != nil {
		return nil, err
	}
	if err := inv.loadBindings(ctx, []string{namespace}); err != nil {
		return nil, err
	}
	for _, r := range inv.remnants(namesInStatus) {
		if namespace == "" || r.binding.Namespace == namespace {
			rows = append(rows, r.row())
		}
	}
	return rows, nil
}

// remnantsIn returns those of one namespace.
func (inv *inventory) remnantsIn(namespace string) []remnant {
	elsewhere := func(r remnant) bool { return r.binding.Namespace != namespace }
	return slices.DeleteFunc(inv.remnants(inv.namesInSpec), elsewhere)
}

// keysOf names the bindings whose pools the engine has to be run on.
func keysOf(bindings []*v1beta1.TargetBinding, remnants []remnant) (keys []engine.Key) {
	for _, b := range bindings {
		keys = append(keys, client.ObjectKeyFromObject(b))
	}
	for _, r := range remnants {
		keys = append(keys, r.binding)
	}
	return keys
}

// leftBehind reports whether the engine keeps a target only because its binding found it in the pool, or was suspended.
func (o outcome) leftBehind() bool { return o.Action == plan.Keep && o.Hold == plan.ForItsEnd }
