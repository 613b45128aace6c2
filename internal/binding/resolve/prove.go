package resolve

import (
	"slices"

	"hawser.dev/hawser/internal/cloud"
)

// Candidate is a wanted target that is in the pool already, and not in the ledger.
type Candidate struct {
	cloud.Target
	Origin Origin
	// Selector is that of its Service, so that one read finds all of the Service's pods.
	Selector string
}

// Proof says whose a Candidate is. The zero Proof means that nobody has looked.
type Proof int

const (
	// NoProof means that only an EndpointSlice of Kubernetes' names it. That may have come out of a backup.
	NoProof Proof = iota + 1
	// ListedByHand means that a hand-written slice names it, so it may be anyone's.
	ListedByHand
	// Own means that it is a living pod of the binding's namespace, or a node of this cluster that leads to one.
	Own
)

// Prove looks for what stands behind each candidate. objects must not be a cache.
func Prove(objects Objects, info cloud.Info, candidates []Candidate) map[Candidate]Proof {
	proofs := make(map[Candidate]Proof, len(candidates))
	// One read finds all of a Service's pods, but the API server goes through the namespace for it.
	byName := len(candidates) == 1
	o := observer{objects: objects}
	for _, c := range candidates {
		switch {
		case c.isOwn(objects, info, byName):
			proofs[c] = Own
		case c.Origin.Slice != "" && o.serviceOf(c.Origin).lists(c.Target, c.Origin):
			proofs[c] = ListedByHand
		default:
			proofs[c] = NoProof
		}
	}
	return proofs
}

func (c Candidate) isOwn(objects Objects, info cloud.Info, byName bool) bool {
	origin := c.Origin
	if origin.Node != "" && !slices.Contains(objects.Nodes()[origin.Node].ids(info), c.ID) {
		return false
	}
	if origin.NodePort || origin.Pod == "" {
		return origin.NodePort
	}
	query := PodQuery{Namespace: origin.Namespace, Selector: c.Selector}
	if byName || c.Selector == "" {
		query = PodQuery{Namespace: origin.Namespace, Name: origin.Pod}
	}
	pod, exists := objects.Pods(query)[origin.Pod]
	if !exists || origin.podIfSame(pod) == nil || pod.Finished {
		return false
	}
	if origin.Node != "" {
		return pod.Node == origin.Node
	}
	return slices.Contains(pod.Addresses, c.ID)
}
