package provision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/provision/driver"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/state"
)

// binder keeps a TargetBinding for each pool that a module has built. The oldest owner owns them, if there is one.
type binder struct {
	client   client.Client
	drivers  []driver.Driver
	dryRun   bool
	record   *state.Record
	history  *history
	vouchers *source.Vouchers

	kind            source.Kind
	owners, leavers []Owner
	next            *wakeup
	report          *reporter
	// forbidden has the keys of pools that nobody may use any more. They lose their members, however long it takes to
	// move their requests.
	forbidden map[string]bool
}

// poolSpec asks the drivers whose pool a module has built.
func (b *binder) poolSpec(
	feed model.Feed, blueprint *state.Blueprint, outputs state.Outputs,
) (v1beta1.TargetBindingSpec, bool) {
	built := driver.BuiltPool{
		ID:        outputs.Pools[feed.Into],
		Namespace: cmp.Or(feed.Namespace, b.record.Namespace),
		Feed:      feed,
		Blueprint: blueprint,
		Outputs:   outputs,
	}
	for _, d := range b.drivers {
		if spec, ok := d.PoolSpec(built); ok {
			return spec, true
		}
	}
	return v1beta1.TargetBindingSpec{}, false
}

// checkPools refuses outputs in which a pool cannot be bound.
func (b *binder) checkPools(blueprint *state.Blueprint, outputs state.Outputs) error {
	var forms []string
	for _, d := range b.drivers {
		forms = append(forms, d.Traits().PoolID)
	}
	slices.Sort(forms)
	for _, pool := range blueprint.LoadBalancer.CloudPools() {
		if _, ok := b.poolSpec(model.Feed{Into: pool.Key}, blueprint, outputs); !ok {
			return fmt.Errorf(
				"the output pools needs %s under the key %s",
				strings.Join(slices.Compact(forms), " or "),
				pool.Key,
			)
		}
	}
	return nil
}

// feedKey names a feed among those of one load balancer.
type feedKey struct{ into, from string }

// wanted returns the binding of each feed.
func (b *binder) wanted() map[feedKey]*v1beta1.TargetBinding {
	blueprint := b.record.Blueprint
	// A new load balancer gets no members until its routes are whole.
	if blueprint == nil || b.record.Serving == nil {
		return nil
	}
	wanted := map[feedKey]*v1beta1.TargetBinding{}
	for _, pool := range slices.Concat(blueprint.LoadBalancer.Pools, b.record.Serving.Pools) {
		if b.forbidden[pool.Key] {
			continue
		}
		for _, feed := range pool.Feeds() {
			if binding := b.bindingOf(feed); binding != nil {
				wanted[feedKey{feed.Into, feed.Key}] = binding
			}
		}
	}
	return wanted
}

// bindingOf returns nil if the feed's pool has not been built.
func (b *binder) bindingOf(feed model.Feed) *v1beta1.TargetBinding {
	blueprint := b.record.Blueprint
	spec, built := b.poolSpec(feed, blueprint, b.record.Outputs)
	if !built {
		return nil
	}
	if build := b.history.build; build != nil && build.plan != nil && deletesASource(build.plan, spec.Networking()) {
		spec.AWS.Networking = nil // See giveUpRules.
	}
	spec.Service = v1beta1.ServiceRef{Name: feed.Service, Port: new(intstr.FromInt32(feed.Port))}
	spec.Credentials = blueprint.Class.Credentials
	spec.NodeSelector, _ = config.NodeSelector(blueprint.LoadBalancer.Settings.NodeSelector) // It has been checked.
	id := b.record.Outputs.Pools[feed.Into]
	if feed.Weighted {
		id += " " + feed.Key
	}
	return b.newBinding(feed.Pool, id, spec)
}

// newBinding leaves the deletion policy at Deregister, since the addresses and the node ports of a deleted Service
// go to others. The engine does not apply it to a binding that its owner still wants.
func (b *binder) newBinding(pool model.Pool, id string, spec v1beta1.TargetBindingSpec) *v1beta1.TargetBinding {
	labels := map[string]string{annotation.LoadBalancer: b.record.ID}
	if pool.Namespace == "" && len(b.owners) > 0 {
		binding := source.New(source.OwnerFor(b.kind, b.owners[0].Object), b.record.ID+" "+id, spec)
		binding.Labels = labels
		return binding
	}
	// An owner has to be in its object's namespace. Without one, only Retain keeps a stray delete from emptying the pool.
	owner := source.Owner{Kind: b.kind}
	owner.Namespace, owner.Name = cmp.Or(pool.Namespace, b.record.Namespace), "hawser-lb-"+b.record.ID
	spec.DeletionPolicy = v1beta1.DeletionRetain
	binding := source.New(owner, id, spec)
	labels[annotation.LoadBalancerNamespace] = b.record.Namespace
	binding.Labels, binding.OwnerReferences = labels, nil
	return binding
}

func (b *binder) bind(ctx context.Context) error {
	var owned, ownerless []*v1beta1.TargetBinding
	pools := map[client.ObjectKey]string{}
	for feed, binding := range b.wanted() {
		pools[client.ObjectKeyFromObject(binding)] = b.record.Outputs.Pools[feed.into]
		if len(binding.OwnerReferences) > 0 {
			owned = append(owned, binding)
		} else {
			ownerless = append(ownerless, binding)
		}
	}
	b.vouch(pools)
	// New bindings exist before the old ones go.
	others := slices.Concat(b.owners, b.leavers)
	if len(b.owners) > 0 {
		if err := b.sync(ctx, b.owners[0], owned); err != nil {
			return err
		}
		others = others[1:]
	}
	if err := b.syncOwnerless(ctx, ownerless); err != nil {
		return err
	}
	return b.unbind(ctx, others)
}

// vouch lets these bindings into their pools, whichever namespace bound those first.
func (b *binder) vouch(pools map[client.ObjectKey]string) {
	b.vouchers.Set(client.ObjectKey{Namespace: b.record.Namespace, Name: b.record.ID}, pools)
}

// syncOwnerless makes wanted the load balancer's only bindings that have no owner.
func (b *binder) syncOwnerless(ctx context.Context, wanted []*v1beta1.TargetBinding) error {
	if b.dryRun {
		return nil
	}
	var present v1beta1.TargetBindingList
	ours := client.MatchingLabels{
		annotation.LoadBalancer: b.record.ID, annotation.LoadBalancerNamespace: b.record.Namespace,
	}
	if err := b.client.List(ctx, &present, ours); err != nil {
		return err
	}
	var errs []error
	for _, binding := range wanted {
		err := b.tolerateLag(source.Store{Client: b.client}.Add(ctx, source.Owner{}, []*v1beta1.TargetBinding{binding}))
		// A namespace that is being deleted, or is at a quota, must not stop the routes of the others.
		if err != nil {
			b.report.warnAll(ctx, "BindingRefused", fmt.Sprintf("cannot bind Service %s/%s: %v",
				binding.Namespace, binding.Spec.Service.Name, err))
			b.next.within(10 * time.Second)
		}
	}
	for _, binding := range present.Items {
		same := func(want *v1beta1.TargetBinding) bool {
			return client.ObjectKeyFromObject(want) == client.ObjectKeyFromObject(&binding)
		}
		if binding.DeletionTimestamp == nil && !slices.ContainsFunc(wanted, same) {
			errs = append(errs, client.IgnoreNotFound(b.client.Delete(ctx, &binding)))
		}
	}
	return errors.Join(errs...)
}

func (b *binder) unbind(ctx context.Context, owners []Owner) error {
	for _, owner := range owners {
		if err := b.sync(ctx, owner, nil); err != nil {
			return err
		}
	}
	return nil
}

// sync leaves alone the bindings of another load balancer, which an owner has too while it moves.
func (b *binder) sync(ctx context.Context, owner Owner, wanted []*v1beta1.TargetBinding) error {
	if b.dryRun {
		return nil
	}
	store, ref := source.Store{Client: b.client}, source.OwnerFor(b.kind, owner.Object)
	present, err := store.List(ctx, ref)
	if err != nil {
		return err
	}
	for _, binding := range present {
		id := binding.Labels[annotation.LoadBalancer]
		if id != b.record.ID && id != "" && binding.DeletionTimestamp == nil {
			wanted = append(wanted, &binding)
		}
	}
	return b.tolerateLag(store.Sync(ctx, ref, wanted))
}

// tolerateLag has a write tried again if the cache did not show a binding of a moment ago yet.
func (b *binder) tolerateLag(err error) error {
	if apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) {
		b.next.within(time.Second)
		return nil
	}
	return err
}
