package source

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/problem"
)

const ownerIndex = "source"

// Index lets List find bindings by their source. Call it once for each cache.
func Index(ctx context.Context, indexer client.FieldIndexer) error {
	return indexer.IndexField(ctx, &v1beta1.TargetBinding{}, ownerIndex, func(obj client.Object) []string {
		if owner, ok := OwnerOf(obj); ok {
			return []string{owner.indexKey()}
		}
		return nil
	})
}

func (o Owner) indexKey() string { return string(o.Kind) + "/" + o.Name }

// Store writes generated bindings. Its client reads from a cache that has the Index.
type Store struct {
	Client client.Client
	// Pretend, if set, is told what a source wants, and nothing is written.
	Pretend func(owner Owner, wanted []*v1beta1.TargetBinding)
	// retain gives each binding the policy Retain as it is deleted.
	retain bool
}

// Following returns a Store that heeds a source's deletion policy also for the bindings that it no longer asks for.
// So Retain counts in the edit that unbinds the source, and while a deletion is stuck.
func (s Store) Following(annotations map[string]string) Store {
	s.retain, _ = Retains(annotations) // A policy that cannot be read leaves the bindings' own.
	return s
}

// List returns the bindings that owner has.
func (s Store) List(ctx context.Context, owner Owner) ([]v1beta1.TargetBinding, error) {
	var list v1beta1.TargetBindingList
	err := s.Client.List(ctx, &list, client.InNamespace(owner.Namespace),
		client.MatchingFields{ownerIndex: owner.indexKey()})
	return list.Items, err
}

// Sync makes wanted the only bindings of owner. It deletes none until all wanted ones exist.
func (s Store) Sync(ctx context.Context, owner Owner, wanted []*v1beta1.TargetBinding) error {
	_, err := s.sync(ctx, owner, wanted, false)
	return err
}

// Add makes sure of the wanted bindings, and deletes none.
func (s Store) Add(ctx context.Context, owner Owner, wanted []*v1beta1.TargetBinding) error {
	if s.Pretend != nil {
		if len(wanted) > 0 {
			s.Pretend(owner, wanted)
		}
		return nil
	}
	old, err := s.unasked(ctx, owner, wanted)
	if err != nil {
		return err
	}
	var errs []error
	for _, want := range wanted {
		_, err := s.ensure(ctx, owner, want, old)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// WouldDelete reports whether Sync would delete a binding.
func (s Store) WouldDelete(ctx context.Context, owner Owner, wanted []*v1beta1.TargetBinding) (bool, error) {
	old, err := s.unasked(ctx, owner, wanted)
	return len(old) > 0, err
}

// unasked returns the bindings that owner has, and no longer wants.
func (s Store) unasked(
	ctx context.Context, owner Owner, wanted []*v1beta1.TargetBinding,
) ([]v1beta1.TargetBinding, error) {
	have, err := s.List(ctx, owner)
	return slices.DeleteFunc(have, func(b v1beta1.TargetBinding) bool {
		return slices.ContainsFunc(wanted, func(want *v1beta1.TargetBinding) bool { return want.Name == b.Name })
	}), err
}

// Replace is Sync for input that people type. An old binding stays until its
// successors work, so that a mistyped ARN or port takes nothing out of service.
// It returns a successor that is stalled, if one holds an old binding up.
func (s Store) Replace(
	ctx context.Context, owner Owner, wanted []*v1beta1.TargetBinding,
) (*v1beta1.TargetBinding, error) {
	return s.sync(ctx, owner, wanted, true)
}

func (s Store) sync(
	ctx context.Context, owner Owner, wanted []*v1beta1.TargetBinding, patient bool,
) (*v1beta1.TargetBinding, error) {
	if s.Pretend != nil {
		s.Pretend(owner, wanted)
		return nil, nil
	}
	old, err := s.unasked(ctx, owner, wanted)
	if err != nil {
		return nil, err
	}
	var current []*v1beta1.TargetBinding
	var errs []error
	for _, want := range wanted {
		have, err := s.ensure(ctx, owner, want, old)
		current, errs = append(current, have), append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	var stalled *v1beta1.TargetBinding
	for i := range old {
		at := slices.IndexFunc(current, func(b *v1beta1.TargetBinding) bool { return HoldsUp(b, &old[i]) })
		if !patient || at < 0 {
			errs = append(errs, s.retire(ctx, &old[i]))
		} else if meta.IsStatusConditionTrue(current[at].Status.Conditions, v1beta1.ConditionStalled) {
			stalled = current[at]
		}
	}
	return stalled, errors.Join(errs...)
}

// HoldsUp reports whether next may be old's successor and does not work yet. Replace then keeps old.
func HoldsUp(next, old *v1beta1.TargetBinding) bool {
	if next.CreationTimestamp.Before(&old.CreationTimestamp) ||
		old.Status.Targets.Registered == 0 && old.Status.Pool == "" {
		return false
	}
	// A deleted binding removes its targets that end, suspended or not. So old stays until the suspension is over.
	if next.Spec.Suspend && InheritsSuspension(next, []v1beta1.TargetBinding{*old}) {
		return true
	}
	ready := meta.FindStatusCondition(old.Status.Conditions, v1beta1.ConditionReady)
	if ready != nil && ready.Reason == problem.ReasonPoolNotFound {
		return false
	}
	return next.Status.Targets.Registered == 0 &&
		!meta.IsStatusConditionTrue(next.Status.Conditions, v1beta1.ConditionReady)
}

func (s Store) ensure(
	ctx context.Context, owner Owner, want *v1beta1.TargetBinding, unasked []v1beta1.TargetBinding,
) (*v1beta1.TargetBinding, error) {
	have := &v1beta1.TargetBinding{}
	if err := s.Client.Get(ctx, client.ObjectKeyFromObject(want), have); client.IgnoreNotFound(err) != nil {
		return nil, err
	} else if err != nil {
		have = want.DeepCopy()
		have.Spec.Suspend = have.Spec.Suspend || InheritsSuspension(want, unasked)
		return have, s.Client.Create(ctx, have)
	}
	// An owner reference is missing after a backup's restore or an orphaning delete.
	if actual, ok := OwnerOf(have); ok && actual.indexKey() != owner.indexKey() {
		return nil, fmt.Errorf("TargetBinding %s belongs to %s; delete it or rename this %s", have.Name,
			actual.indexKey(), owner.Kind)
	}
	next := have.DeepCopy()
	next.Spec, next.OwnerReferences = *want.Spec.DeepCopy(), want.OwnerReferences
	// No source sets suspend, so it is the user's to set on a generated binding.
	next.Spec.Suspend = next.Spec.Suspend || have.Spec.Suspend
	delete(next.Annotations, annotation.Retired)
	if equality.Semantic.DeepEqual(have, next) {
		return have, nil
	}
	return next, s.Client.Patch(ctx, next, client.MergeFromWithOptions(have, client.MergeFromWithOptimisticLock{}))
}

// retire marks the binding before it deletes it, so that the engine can tell this from a stray kubectl delete.
func (s Store) retire(ctx context.Context, b *v1beta1.TargetBinding) error {
	before := b.DeepCopy()
	metav1.SetMetaDataAnnotation(&b.ObjectMeta, annotation.Retired, "true")
	if s.retain {
		b.Spec.DeletionPolicy = v1beta1.DeletionRetain
	}
	if !equality.Semantic.DeepEqual(before, b) {
		err := s.Client.Patch(ctx, b, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
		if err != nil {
			return client.IgnoreNotFound(err)
		}
	}
	if b.DeletionTimestamp != nil {
		return nil
	}
	return client.IgnoreNotFound(s.Client.Delete(ctx, b, client.Preconditions{UID: &b.UID}))
}

// WhileItExists is a Source that wants each binding that it has not retired, for as long as the owner exists.
type WhileItExists struct {
	// Reader is uncached.
	Reader client.Reader
}

// Paused implements Source.
func (WhileItExists) Paused() *problem.Error { return nil }

// DeletionIntent implements Source.
func (w WhileItExists) DeletionIntent(ctx context.Context, owner Owner, _ string) (DeletionIntent, error) {
	obj := &metav1.PartialObjectMetadata{}
	obj.SetGroupVersionKind(owner.Kind.GVK())
	if err := w.Reader.Get(ctx, owner.NamespacedName, obj); err != nil || obj.DeletionTimestamp != nil {
		return Unwanted, client.IgnoreNotFound(err)
	}
	return StillWanted, nil
}
