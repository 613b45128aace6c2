package kubeview

import (
	"context"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"hawser.dev/hawser/internal/binding/engine"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
)

// firstNodesProveFor is how long the read that filled the cache of nodes counts as an uncached read for a proof.
// It is as long as one confirms a removal.
const firstNodesProveFor = 10 * time.Second

// Prove implements engine.Cluster.
func (v *View) Prove(ctx context.Context, info cloud.Info, candidates []resolve.Candidate) (engine.Proofs, error) {
	ctx, end := v.beginRead(ctx, &v.Reader.proofTurns, maxProofs)
	defer end()
	return v.Reader.Prove(ctx, info, candidates)
}

// Prove is resolve.Prove.
func (r *Reader) Prove(ctx context.Context, info cloud.Info, candidates []resolve.Candidate) (engine.Proofs, error) {
	objects := r.Objects(ctx)
	objects.readPods, objects.readNodes = r.podsForProof, r.nodesForProof
	proofs := resolve.Prove(objects, info, candidates)
	return proofs, objects.Err()
}

// podsForProof returns the pods of a query, and perhaps others of its namespace. The map must not be changed.
func (r *Reader) podsForProof(ctx context.Context, q resolve.PodQuery) (map[string]resolve.Pod, error) {
	if q.Selector == "" {
		return r.podsAlone(ctx, q)
	}
	selector, err := labels.ConvertSelectorToLabelsMap(q.Selector)
	if err != nil {
		return nil, err
	}
	read := func(ctx context.Context, joined labels.Selector) (map[string]resolve.Pod, error) {
		return r.podsAlone(ctx, resolve.PodQuery{Namespace: q.Namespace, Selector: joined.String()})
	}
	return r.proofLists.List(ctx, q.Namespace, selector, read)
}

// nodesForProof spares a first start a second list of the nodes, straight after the one that filled the cache.
func (r *Reader) nodesForProof(ctx context.Context) (map[string]resolve.Node, error) {
	if nodes := r.view.nodesJustRead(); nodes != nil {
		return nodes, nil
	}
	return r.nodes(ctx)
}

// nodesJustRead returns the cached nodes if the API server has only just listed them, and otherwise nil.
func (v *View) nodesJustRead() map[string]resolve.Node {
	if v == nil {
		return nil
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if time.Since(v.startedAt) > firstNodesProveFor {
		return nil
	}
	return maps.Clone(v.nodes)
}
