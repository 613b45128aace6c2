package kubeview

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/binding/engine"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/kube"
	"hawser.dev/hawser/internal/watched"
)

// BindingCRD is the name of the TargetBinding CRD.
const BindingCRD = "targetbindings.hawser.dev"

const readTimeout = 15 * time.Second

// beginRead waits for a turn at the API server. The returned function ends it.
func (v *View) beginRead(ctx context.Context, line *turns, most int) (context.Context, func()) {
	v.mu.Lock()
	ctx = withFreshFrom(ctx, v.nodesChangedAt)
	v.mu.Unlock()
	endTurn := line.take(most)
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	return ctx, func() {
		cancel()
		endTurn()
	}
}

// errStale means that the caches are behind, so that a read's question was the wrong one.
var errStale = errors.New("the caches are behind")

// Read implements engine.Cluster.
func (v *View) Read(ctx context.Context, read engine.FreshRead) (engine.FreshFacts, error) {
	ctx, end := v.beginRead(ctx, &v.Reader.readTurns, maxReads)
	defer end()

	facts := engine.FreshFacts{Intents: make([]source.DeletionIntent, len(read.Queries))}
	var reads errgroup.Group
	reads.Go(func() (err error) {
		defer keepPanic(&err)
		facts.Results, err = v.Reader.Observe(ctx, read.Question)
		return err
	})
	namespaces := map[string]bool{}
	for i, q := range read.Queries {
		namespaces[q.Recorded.Namespace] = true
		reads.Go(func() (err error) {
			facts.Intents[i], err = v.checkBinding(ctx, q, read.Cached[i])
			return err
		})
	}
	for namespace := range namespaces {
		reads.Go(func() error { return v.checkNamespace(ctx, namespace) })
	}
	if len(read.Drains) > 0 {
		reads.Go(func() error {
			drains, err := v.ReadDrains(ctx)
			return staleUnless(engine.SameDrains(drains, read.Drains), err)
		})
	}
	err := reads.Wait()
	if errors.Is(err, errStale) {
		return engine.FreshFacts{Stale: true}, nil
	}
	return facts, err
}

// keepPanic makes an error of a panic, which on a goroutine of its own would end the process.
func keepPanic(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("a fault in Hawser: %v", cause)
	}
}

func staleUnless(current bool, err error) error {
	if err == nil && !current {
		return errStale
	}
	return err
}

// checkBinding makes sure that a binding is as the cache has it. If it is leaving, it finds out what that means.
func (v *View) checkBinding(
	ctx context.Context, q resolve.Query, cached *v1beta1.TargetBinding,
) (source.DeletionIntent, error) {
	record := q.Recorded
	var fresh *v1beta1.TargetBinding
	var err error
	if v.Watched.State(record.Namespace).Deleted() {
		record.SourceKind = "" // The source has gone with the namespace, so it is not asked.
	} else {
		fresh, err = v.readBinding(ctx, q.Key())
	}
	same := fresh == nil && cached == nil || fresh != nil && cached != nil && engine.SameIntent(fresh, cached)
	if err = staleUnless(same, err); err != nil || q.Binding != nil {
		return source.Unwanted, err
	}
	return v.DeletionIntent(ctx, record, fresh)
}

// checkNamespace looks for a binding that the cache does not have yet, since that may want the targets in question.
func (v *View) checkNamespace(ctx context.Context, namespace string) error {
	switch {
	case v.Watched.State(namespace).Deleted():
		// The removals rest on the Namespace alone, so that is read again.
		state, err := watched.WhyUnreadable(ctx, v.Reader.Kube, namespace)
		return staleUnless(state.Deleted(), err)
	case v.justAttached():
		return nil
	}
	all, err := v.listBindings(ctx, namespace)
	return staleUnless(len(v.notCached(all)) == 0, err)
}

// justAttached spares a new leader's first removals the list that Attach has just made.
func (v *View) justAttached() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return time.Since(v.attached) < time.Second
}

func (v *View) listBindings(ctx context.Context, namespace string) ([]metav1.PartialObjectMetadata, error) {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(v1beta1.GroupVersion.WithKind("TargetBindingList"))
	err := v.Uncached.List(ctx, list, client.InNamespace(namespace))
	return list.Items, err
}

// notCached drops the bindings whose spec the cache has.
func (v *View) notCached(bindings []metav1.PartialObjectMetadata) []metav1.PartialObjectMetadata {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.DeleteFunc(bindings, func(item metav1.PartialObjectMetadata) bool {
		have := v.bindings[client.ObjectKeyFromObject(&item)]
		return have != nil && (have.UID == pretendUID || have.UID == item.UID && have.Generation >= item.Generation)
	})
}

func (v *View) readBinding(ctx context.Context, key engine.Key) (*v1beta1.TargetBinding, error) {
	v.mu.Lock()
	b := v.bindings[key]
	v.mu.Unlock()
	if b != nil && b.UID == pretendUID {
		return b, nil
	}
	b = &v1beta1.TargetBinding{}
	err := v.Uncached.Get(ctx, key, b)
	switch {
	case err == nil:
		return b, nil
	case meta.IsNoMatchError(err):
		return nil, nil
	}
	return nil, client.IgnoreNotFound(err)
}

// DeletionIntent finds out whether someone meant a binding's targets to leave a pool with it.
// b is nil if it is gone already. This reads no cache, so the View need not run.
func (v *View) DeletionIntent(
	ctx context.Context, record v1beta1.LedgerBinding, b *v1beta1.TargetBinding,
) (source.DeletionIntent, error) {
	if b != nil && b.DeletionTimestamp == nil {
		return source.Unwanted, nil // It was pointed at another pool.
	}
	crd, err := kube.Definition(ctx, v.Uncached, BindingCRD)
	if err != nil || crd == nil {
		return source.Abandoned, err
	}
	v.mu.Lock()
	v.definition = crd.UID
	v.mu.Unlock()
	if b == nil && record.Definition != "" && record.Definition != crd.UID {
		return source.Abandoned, nil
	}
	kind := source.Kind(record.SourceKind)
	from := v.Sources[kind]
	if from == nil || b != nil && metav1.HasAnnotation(b.ObjectMeta, annotation.Retired) {
		return source.Unwanted, nil
	}
	owner := source.Owner{Kind: kind, NamespacedName: engine.Key{Namespace: record.Namespace, Name: record.SourceName}}
	return from.DeletionIntent(ctx, owner, record.Name)
}
