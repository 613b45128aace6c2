package inspect

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/access"
	"hawser.dev/hawser/internal/binding/engine"
	"hawser.dev/hawser/internal/binding/kubeview"
	"hawser.dev/hawser/internal/binding/ledger"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/binding/source/service"
	"hawser.dev/hawser/internal/binding/source/tgb"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/kube"
)

// inventory is what the cluster asks for and remembers, at one moment.
type inventory struct {
	*Installation
	reader *kubeview.Reader
	// bindings are the stored ones, with what their sources ask for laid over them.
	// One that is not stored has no UID.
	bindings map[engine.Key]*v1beta1.TargetBinding
	// unasked are stored bindings that their source no longer asks for, each with those that it asks for now.
	unasked  map[engine.Key][]*v1beta1.TargetBinding
	services map[engine.Key]*corev1.Service
	// retaining has the sources whose annotations ask for the policy Retain.
	retaining map[source.Owner]bool
	// faults has the sources that cannot be read, in whole or in part.
	faults map[source.Owner]fault

	store   ledger.Store
	ledgers []ledger.Contents
	// ledgersErr is why the ledgers are unknown. A tenant may not read them.
	ledgersErr error

	readings *sync.Map

	openFirewalls sync.Once
	ownFirewalls  cloud.FirewallInspector
}

// bindingsBySource holds the bindings that each source asks for. Its keys come from ownerKey.
type bindingsBySource map[source.Owner][]*v1beta1.TargetBinding

// load reads the given namespaces, or all.
func (s *Installation) load(ctx context.Context, namespaces []string) (*inventory, error) {
	inv := &inventory{
		Installation: s,
		reader:       &kubeview.Reader{Kube: s.Kube, LeavingTaints: s.LeavingTaints},
		bindings:     map[engine.Key]*v1beta1.TargetBinding{},
		unasked:      map[engine.Key][]*v1beta1.TargetBinding{},
		services:     map[engine.Key]*corev1.Service{},
		retaining:    map[source.Owner]bool{},
		faults:       map[source.Owner]fault{},
		readings:     &sync.Map{},
	}
	// Ledgers first: a binding made in between is then new, where it would otherwise look deleted.
	inv.ledgersErr = inv.loadLedgers(ctx)
	if err := inv.loadBindings(ctx, namespaces); err != nil {
		return nil, err
	}
	asked := bindingsBySource{}
	if err := inv.askServices(ctx, namespaces, asked); err != nil {
		return nil, fmt.Errorf("listing Services: %w", err)
	}
	if s.serves(access.TargetGroupBindings) {
		if err := inv.askTargetGroupBindings(ctx, namespaces, asked); err != nil {
			return nil, fmt.Errorf("reading TargetGroupBindings: %w", err)
		}
	}
	inv.overlay(asked)
	return inv, nil
}

// ownerKey drops the UID, since a source that is made again keeps its bindings.
func ownerKey(owner source.Owner) source.Owner {
	owner.UID = ""
	return owner
}

func (inv *inventory) loadLedgers(ctx context.Context) error {
	clusterID, err := kube.ClusterID(ctx, inv.Kube)
	if err != nil {
		return err
	}
	inv.store = ledger.Store{Client: inv.Client, Namespace: inv.Own, Cluster: clusterID, DryRun: true}
	inv.ledgers, err = inv.store.All(ctx)
	if err != nil && !meta.IsNoMatchError(err) {
		return fmt.Errorf("reading the ledgers: %w", err)
	}
	return nil
}

func (inv *inventory) loadBindings(ctx context.Context, namespaces []string) error {
	err := list(ctx, inv.Client, namespaces, func(page *v1beta1.TargetBindingList) {
		for i := range page.Items {
			inv.bindings[client.ObjectKeyFromObject(&page.Items[i])] = &page.Items[i]
		}
	})
	if err != nil {
		return fmt.Errorf("listing TargetBindings: %w", err)
	}
	return nil
}

func (inv *inventory) askServices(ctx context.Context, namespaces []string, asked bindingsBySource) error {
	return list(ctx, inv.Client, namespaces, func(page *corev1.ServiceList) {
		for i := range page.Items {
			svc := &page.Items[i]
			owner := ownerKey(source.OwnerFor(source.Service, svc))
			inv.services[owner.NamespacedName] = svc
			asked[owner], _ = service.Bindings(svc)
			inv.retaining[owner], _ = source.Retains(svc.Annotations) // An error is among the faults.
			if found, faulty := faultOfService(svc); faulty {
				inv.faults[owner] = found
			}
		}
	})
}

func (s *Installation) targetGroupBindings(ctx context.Context, namespaces []string) ([]tgb.TargetGroupBinding, error) {
	var all []tgb.TargetGroupBinding
	err := list(ctx, s.Client, namespaces, func(page *tgb.TargetGroupBindingList) { all = append(all, page.Items...) })
	return all, err
}

func (inv *inventory) askTargetGroupBindings(ctx context.Context, namespaces []string, asked bindingsBySource) error {
	all, err := inv.targetGroupBindings(ctx, namespaces)
	if err != nil {
		return err
	}
	for _, t := range all {
		owner := ownerKey(source.OwnerFor(source.TargetGroupBinding, &t))
		inv.retaining[owner], _ = source.Retains(t.Annotations)
		if t.Generated() || t.DeletionTimestamp != nil {
			continue
		}
		if found, faulty := faultOfTargetGroupBinding(&t); faulty {
			inv.faults[owner] = found
		}
		b, invalid := tgb.Binding(&t)
		if invalid != nil {
			continue
		}
		if err := t.PassOnTargets(ctx, inv.Client, b); err != nil {
			return err
		}
		asked[owner] = []*v1beta1.TargetBinding{b}
	}
	return nil
}

// overlay makes the bindings what they would be once the sources' controllers had caught up.
func (inv *inventory) overlay(asked bindingsBySource) {
	replaced := map[source.Owner][]v1beta1.TargetBinding{}
	for key, b := range inv.bindings {
		owner, _ := source.OwnerOf(b)
		owner = ownerKey(owner)
		wasRead := owner.Kind == source.Service ||
			owner.Kind == source.TargetGroupBinding && inv.serves(access.TargetGroupBindings)
		isAsked := slices.ContainsFunc(asked[owner], func(w *v1beta1.TargetBinding) bool { return w.Name == b.Name })
		if !wasRead || isAsked {
			continue
		}
		replaced[owner] = append(replaced[owner], *b)
		if inv.faults[owner].State != Stalled {
			inv.unasked[key] = asked[owner]
		}
	}
	for owner, wanted := range asked {
		for _, want := range wanted {
			key := client.ObjectKeyFromObject(want)
			want.CreationTimestamp = metav1.Now()
			want.Spec.Suspend = source.InheritsSuspension(want, replaced[owner])
			if stored := inv.bindings[key]; stored != nil {
				owners := want.OwnerReferences
				want.ObjectMeta, want.Status, want.Spec.Suspend = stored.ObjectMeta, stored.Status, stored.Spec.Suspend
				want.OwnerReferences = owners
			}
			inv.bindings[key] = want
		}
	}
}

// sorted returns the bindings that pass, in order.
func (inv *inventory) sorted(pass func(*v1beta1.TargetBinding) bool) []*v1beta1.TargetBinding {
	all := slices.SortedFunc(maps.Values(inv.bindings), func(a, b *v1beta1.TargetBinding) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return slices.DeleteFunc(all, func(b *v1beta1.TargetBinding) bool { return !pass(b) })
}

func everyBinding(*v1beta1.TargetBinding) bool { return true }

// holding is who a ledger says a target belongs to.
type holding struct {
	*plan.Entry
	book *ledger.Contents
	ours bool
}

// holdings returns the recorded targets of a pool. This cluster's ledger wins over another's.
func (inv *inventory) holdings(id cloud.PoolID) map[cloud.Target]holding {
	held := map[cloud.Target]holding{}
	for i := range inv.ledgers {
		book := &inv.ledgers[i]
		if book.Pool != id {
			continue
		}
		for entry := range book.Ours {
			if !held[entry.Target].ours {
				held[entry.Target] = holding{Entry: entry, book: book, ours: inv.store.Ours(*book)}
			}
		}
	}
	return held
}

func nameOf(obj client.Object) string { return client.ObjectKeyFromObject(obj).String() }
