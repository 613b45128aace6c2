package inspect

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
)

// explainNodeAt is for a node that no pool has under this address or instance: it is out, or is in by its other name.
func (inv *inventory) explainNodeAt(ctx context.Context, id string) (found []Explanation, _ error) {
	node, err := inv.nodeAt(ctx, id)
	if node == "" {
		return nil, err
	}
	registersNodes := func(b *v1beta1.TargetBinding) bool {
		return b.Status.Mode == v1beta1.ModeNodePort || b.Status.Mode == v1beta1.ModeHost
	}
	for _, b := range inv.sorted(registersNodes) {
		explained, err := inv.Explain(ctx, bindingKind, client.ObjectKeyFromObject(b))
		if err != nil {
			return nil, err
		}
		explained.keepPaths(func(p Path) bool { return p.Node == node })
		if slices.ContainsFunc(explained.Bindings, func(b Branch) bool { return len(b.Paths) > 0 }) {
			found = append(found, explained)
		}
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("%s is node %s, and no binding makes a target of that", id, node)
	}
	return found, nil
}

// nodeAt returns the name of the node with an address or an instance, or "". A tenant may not list nodes, and finds none.
func (s *Installation) nodeAt(ctx context.Context, id string) (name string, _ error) {
	isIt := func(a corev1.NodeAddress) bool { return cloud.NewTarget(a.Address, 0).ID == id }
	err := list(ctx, s.Client, nil, func(page *corev1.NodeList) {
		for i := range page.Items {
			node := &page.Items[i]
			if resolve.NewNode(node).InstanceID == id || slices.ContainsFunc(node.Status.Addresses, isIt) {
				name = node.Name
			}
		}
	})
	if err != nil && !apierrors.IsForbidden(err) {
		return "", fmt.Errorf("listing nodes: %w", err)
	}
	return name, nil
}
