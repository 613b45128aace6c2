package resolve

import (
	"iter"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"hawser.dev/hawser/internal/cloud"
)

// Question asks what Kubernetes says of one pool.
type Question struct {
	// Queries has one entry for each binding of the pool that can be read.
	Queries []Query
	// Known yields the targets that the ledger has as this cluster's. It may be nil.
	Known iter.Seq[Known]
	// CheckWanted asks which wanted targets are Lagging, even if every known target is wanted.
	CheckWanted bool
}

// Known is a target in the ledger.
type Known struct {
	cloud.Target
	Origin Origin
	// Uses are the bindings that last meant it.
	Uses []Use
}

// Use is a binding that meant a target, with its revision at the time.
type Use struct {
	Binding  types.NamespacedName
	Revision string
}

// UseOf finds a binding among uses.
func UseOf(uses []Use, binding types.NamespacedName) (_ Use, listed bool) {
	for _, use := range uses {
		if use.Binding == binding {
			return use, true
		}
	}
	return Use{}, false
}

// Evidence is what one binding has to say of a known target that no binding wants.
type Evidence struct {
	Fact Fact
	// Means is true if the binding selects the target now, ready or not. Origin is then what stands there.
	Means  bool
	Origin Origin
	// Sleep and TerminatingSince are those of its pod, if that is terminating and has been read.
	Sleep            time.Duration
	TerminatingSince time.Time
	Site
}

// observer answers one Question.
type observer struct {
	objects  Objects
	info     cloud.Info
	bindings []*examiner
	// unwanted are the known targets that no binding wants.
	unwanted []Known
	// services has those that the origins name, and podQueries how each namespace's pods are looked up.
	services   map[types.NamespacedName]*originService
	podQueries map[string]podLookup
	nodeByID   map[string]string
}

// Observe has one Result for each query. It is the whole of what the engine knows of Kubernetes: nothing
// is carried over from an earlier answer, so caches and uncached reads are judged by the same code.
func Observe(objects Objects, q Question) []Result {
	results := make([]Result, len(q.Queries))
	o := observer{objects: objects, bindings: make([]*examiner, len(q.Queries))}
	for i, query := range q.Queries {
		o.info = query.Info
		o.bindings[i] = newExaminer(objects, query, &results[i])
	}
	checkWanted := q.CheckWanted
	if q.Known != nil {
		o.readPodsOfSharedTargets(q.Known)
		for known := range q.Known {
			wanted, outdated := o.wanted(known)
			checkWanted = checkWanted || outdated
			if !wanted {
				o.unwanted = append(o.unwanted, known)
			}
		}
	}
	for _, known := range o.unwanted {
		// The floor will count on the wanted targets, so the pods have to bear them out.
		checkWanted = o.examine(known) || checkWanted
	}
	for _, b := range o.bindings {
		if checkWanted && b.works() {
			b.checkWanted()
		}
		b.noteLostPods()
	}
	return results
}

// readPodsOfSharedTargets answers again for a binding that may share a target only if that is its own pod.
func (o *observer) readPodsOfSharedTargets(all iter.Seq[Known]) {
	for i, b := range o.bindings {
		if b.AdoptsAny || !b.Takes || b.Pods != nil {
			continue
		}
		for known := range all {
			want, wanted := b.result.Wanted[known.Target]
			if _, listed := UseOf(known.Uses, b.Key()); wanted && !listed && !b.MayTake(want, known.Origin) {
				query := b.Query
				query.ReadPods = true
				o.bindings[i] = newExaminer(o.objects, query, b.result)
				break
			}
		}
	}
}

// wanted reports whether some binding wants a known target, and whether one has been edited since it last did.
func (o *observer) wanted(known Known) (wanted, outdated bool) {
	for _, b := range o.bindings {
		want, wants := b.result.Wanted[known.Target]
		use, listed := UseOf(known.Uses, b.Key())
		if wants && (listed || b.MayTake(want, known.Origin)) {
			wanted, outdated = true, outdated || listed && use.Revision != b.result.Revision
		}
	}
	return wanted, outdated
}

// examine asks each binding that last meant a target, or means it now, why it does not want it.
// It reports whether the target lives on.
func (o *observer) examine(known Known) (lives bool) {
	mayRead := func(b *examiner) bool { return !b.result.Loading && b.Key().Namespace == known.Origin.Namespace }
	if !slices.ContainsFunc(o.bindings, mayRead) {
		return false
	}
	end := o.endOf(known)
	// A pod's address ends with the pod. A node can have other pods, and an address can be in other slices.
	final := end.origin.Node == "" && end.origin.Slice == "" && end.fact.Cause() == Ended
	unread := !end.read
	for _, b := range o.bindings {
		if !final && end.read && b.works() && !b.findMeant() {
			unread = true
		}
	}
	for _, b := range o.bindings {
		use, listed := UseOf(known.Uses, b.Key())
		if b.result.Loading || !listed && !b.Takes {
			continue
		}
		evidence := Evidence{Origin: end.origin}
		if !final && !unread {
			evidence = b.meaning(known.Target, end, listed)
		}
		if !evidence.Means && !listed {
			continue
		}
		if !evidence.Means {
			evidence.Fact = b.lastMeaning(known.Target, end, use.Revision, unread)
		}
		b.note(known.Target, evidence, end.pod)
		lives = lives || evidence.Fact.Cause() != Ended
	}
	return lives
}
