package provision

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/lenient"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/state"
)

// audience returns the owners that hear about the load balancer as a whole.
func (s *Snapshot) audience() []Owner {
	if len(s.Owners) == 0 {
		return s.Leavers
	}
	return slices.DeleteFunc(slices.Clone(s.Owners), func(o Owner) bool { return o.Guest })
}

// approvals returns the hashes of the held plans that these owners approve.
func approvals(owners []Owner) []string {
	var hashes []string
	for _, owner := range owners {
		if hash, found, _ := lenient.Lookup(owner.Object.GetAnnotations(), annotation.IngressApprovePlan); found {
			hashes = append(hashes, hash)
		}
	}
	return hashes
}

// ownerWriter makes the writes to one load balancer's owners: their finalizers and their status.
type ownerWriter struct {
	frontEnd  FrontEnd
	client    client.Client
	uncached  client.Reader
	finalizer string
	dryRun    bool
}

func (w ownerWriter) addFinalizers(ctx context.Context, owners []Owner) error {
	add := func(obj client.Object) bool { return controllerutil.AddFinalizer(obj, w.finalizer) }
	for _, owner := range owners {
		if err := w.edit(ctx, owner, add, w.patch); err != nil {
			return err
		}
	}
	return nil
}

func (w ownerWriter) publish(ctx context.Context, owners []Owner, record *state.Record, found []model.Problem) error {
	publish := func(obj client.Object) bool { return w.frontEnd.Publish(obj, record, found) }
	for _, owner := range owners {
		if err := w.edit(ctx, owner, publish, w.patchStatus); err != nil {
			return err
		}
	}
	return nil
}

// writeStatus goes on after an error, since the objects may be those of several teams.
func (w ownerWriter) writeStatus(ctx context.Context, snapshot Snapshot, progress Progress) error {
	if snapshot.Status == nil {
		return nil
	}
	var errs []error
	for _, edit := range snapshot.Status(progress) {
		errs = append(errs, w.edit(ctx, Owner{Object: edit.Object}, edit.Change, w.patchStatus))
	}
	return errors.Join(errs...)
}

func (w ownerWriter) unpublish(ctx context.Context, leaver Owner, record *state.Record) error {
	if record == nil || leaver.deleted() {
		return nil
	}
	return w.edit(ctx, leaver, func(obj client.Object) bool { return w.frontEnd.Unpublish(obj, record) }, w.patchStatus)
}

// release takes the address and the finalizer off leavers.
func (w ownerWriter) release(ctx context.Context, leavers []Owner, record *state.Record) error {
	remove := func(obj client.Object) bool { return controllerutil.RemoveFinalizer(obj, w.finalizer) }
	for _, leaver := range leavers {
		if err := w.unpublish(ctx, leaver, record); err != nil {
			return err
		}
		if err := w.edit(ctx, leaver, remove, w.patch); err != nil {
			return err
		}
	}
	return nil
}

// stillPublished asks the API server, since the cache can still show an address that a destroy has cleared.
func (w ownerWriter) stillPublished(ctx context.Context, owner Owner) bool {
	current, err := w.read(ctx, owner)
	return err == nil && w.frontEnd.Address(current) != ""
}

func clone(obj client.Object) client.Object { return obj.DeepCopyObject().(client.Object) }

func (w ownerWriter) read(ctx context.Context, owner Owner) (client.Object, error) {
	// An empty one, since decoding leaves alone what the reply does not mention.
	current := reflect.New(reflect.TypeOf(owner.Object).Elem()).Interface().(client.Object)
	return current, w.uncached.Get(ctx, client.ObjectKeyFromObject(owner.Object), current)
}

type patcher func(context.Context, client.Object, client.Patch) error

func (w ownerWriter) patch(ctx context.Context, obj client.Object, patch client.Patch) error {
	return w.client.Patch(ctx, obj, patch)
}

func (w ownerWriter) patchStatus(ctx context.Context, obj client.Object, patch client.Patch) error {
	return w.client.Status().Patch(ctx, obj, patch)
}

// edit tries a change on the cached owner first, so that a pass with nothing to do makes no call. It then changes the
// present version, because a run takes minutes in which the owner may have been edited, replaced or deleted.
func (w ownerWriter) edit(ctx context.Context, owner Owner, change func(client.Object) bool, send patcher) error {
	needed := change(clone(owner.Object))
	if !needed || w.dryRun {
		return nil
	}
	return client.IgnoreNotFound(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		current, err := w.read(ctx, owner)
		if err != nil || current.GetUID() != owner.Object.GetUID() {
			return err
		}
		patch := client.MergeFromWithOptions(clone(current), client.MergeFromWithOptimisticLock{})
		needed := change(current)
		if !needed {
			return nil
		}
		return send(ctx, current, patch)
	}))
}
