package kubeview

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/api/v1beta1/drain"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/binding/engine"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/kube"
)

// BindingCRD is the name of the TargetBinding CRD.
const BindingCRD = "targetbindings.hawser.dev"

const readTimeout = 15 * time.Second

// Read implements engine.Cluster.
func (v *View) Read(ctx context.Context, read engine.FreshRead) (engine.FreshFacts, error) {
	v.mu.Lock()
	ctx = withFreshFrom(ctx, v.nodesChangedAt)
	v.mu.Unlock()
	defer v.Reader.turn()()
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()

	if v.Watched.State(read.Recorded.Namespace).Deleted() {
		return v.readDeleted(ctx, read)
	}

	var facts engine.FreshFacts
	var fresh *v1beta1.TargetBinding
	var all []metav1.PartialObjectMetadata
	var reads errgroup.Group
	reads.Go(func() (err error) {
		fresh, err = v.readBinding(ctx, engine.Key{Namespace: read.Recorded.Namespace, Name: read.Recorded.Name})
		return err
	})
	// A binding that the cache does not have yet may want the targets in question.
	if !v.justAttached() {
		reads.Go(func() (err error) {
			all, err = v.listBindings(ctx, read.Recorded.Namespace)
			return err
		})
	}
	reads.Go(func() (err error) {
		facts.Result, err = v.Reader.Resolve(ctx, read.Query, read.AllPods)
		return err
	})
	if read.Meant {
		reads.Go(func() (err error) {
			facts.Meant, err = v.Reader.Meant(ctx, read.Query)
			return err
		})
	}
	var drains []*drain.Drain
	if len(read.Drains) > 0 {
		reads.Go(func() (err error) {
			drains, err = v.ReadDrains(ctx)
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return facts, err
	}

	cached := read.Binding
	if !engine.SameDrains(drains, read.Drains) || len(v.notCached(all)) > 0 || (fresh == nil) != (cached == nil) ||
		fresh != nil && !engine.SameIntent(fresh, cached) {
		return engine.FreshFacts{Stale: true}, nil
	}
	var err error
	if read.Leaving {
		facts.Intent, err = v.DeletionIntent(ctx, read.Recorded, fresh)
	}
	return facts, err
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
