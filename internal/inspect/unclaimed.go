package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/provision/state"
)

// UnclaimedRows lists the restored load balancers that have none of the shown rows, in a namespace or in all.
// home is Hawser's namespace. A tenant may not read the states there, and gets an error.
func UnclaimedRows(ctx context.Context, c client.Reader, home, namespace string, shown []Row) (rows []Row, _ error) {
	store := state.Store{Reader: c, Namespace: home}
	keys, err := store.List(ctx)
	for _, key := range keys {
		owns := func(r Row) bool { return r.Namespace == key.Namespace && r.balancerID == key.Name }
		if namespace != "" && key.Namespace != namespace || slices.ContainsFunc(shown, owns) {
			continue
		}
		record, unreadable := store.Peek(ctx, key.Name)
		err = cmp.Or(err, unreadable)
		if record == nil || !record.Unclaimed {
			continue
		}
		address := record.Outputs.Address()
		message := fmt.Sprintf("%s stays at %s; apply that %s, and delete it afterwards to destroy the load balancer",
			record.Description, cmp.Or(address, "no address"), source.Kind(record.OwnerKind()))
		rows = append(rows, Row{
			Kind: "LoadBalancer", Namespace: key.Namespace, Name: key.Name, Address: address,
			Condition: Condition{Unclaimed, "Restored", message},
		})
	}
	return rows, err
}
