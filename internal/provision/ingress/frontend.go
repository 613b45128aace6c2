// Package ingress is the front end for Ingresses: it sorts them into load balancers, describes each as a model, and
// puts the address into their status. Nothing else in provisioning knows what an Ingress is.
package ingress

import (
	"cmp"
	"context"
	"log/slog"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/internal/provision"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/render"
	"hawser.dev/hawser/internal/provision/state"
)

// New returns the front end. cache is the manager's.
func New(cache client.Reader, options provision.Options) provision.FrontEnd {
	return frontEnd{renderer: options.Renderer, cache: cache, log: options.Log}
}

// frontEnd implements provision.FrontEnd.
type frontEnd struct {
	renderer *render.Renderer
	cache    client.Reader
	log      *slog.Logger
}

func (frontEnd) Kind() source.Kind { return source.Ingress }

// Definitions has none, since Ingresses are built into Kubernetes.
func (frontEnd) Definitions(context.Context, client.Reader) (provision.Definitions, error) {
	return provision.Definitions{}, nil
}

func (f frontEnd) Watch(b *builder.Builder) {
	forClass := func(ctx context.Context, _ client.Object) []reconcile.Request { return f.forAll(ctx, "") }
	b.Watches(&networkingv1.Ingress{}, handler.EnqueueRequestsFromMapFunc(f.forIngress))
	b.Watches(&networkingv1.IngressClass{}, handler.EnqueueRequestsFromMapFunc(forClass))
}

func (f frontEnd) forIngress(ctx context.Context, obj client.Object) []reconcile.Request {
	ingress := obj.(*networkingv1.Ingress)
	if isSolver(ingress) {
		return f.forAll(ctx, ingress.Namespace)
	}
	var all networkingv1.IngressList
	if groupNameOf(ingress) != "" {
		if err := f.cache.List(ctx, &all); err != nil {
			f.log.Warn("cannot list Ingresses", "error", err)
		}
	}
	return f.forEach(ctx, append(namesakes(ingress, all.Items), *ingress)...)
}

func (f frontEnd) forAll(ctx context.Context, namespace string) []reconcile.Request {
	var list networkingv1.IngressList
	if err := f.cache.List(ctx, &list, client.InNamespace(namespace)); err != nil {
		f.log.Warn("cannot list Ingresses", "error", err)
	}
	return f.forEach(ctx, list.Items...)
}

// forEach returns the load balancers that Ingresses ask for or have been part of. The queue drops repeats.
func (f frontEnd) forEach(ctx context.Context, ingresses ...networkingv1.Ingress) []reconcile.Request {
	var classes networkingv1.IngressClassList
	err := f.cache.List(ctx, &classes)
	var requests []reconcile.Request
	for _, ingress := range ingresses {
		ids := provision.Joined(source.Ingress, &ingress)
		if err != nil || Classes(classes.Items).Serves(&ingress) {
			ids = append(ids, IDOf(&ingress))
		}
		for _, id := range ids {
			requests = append(requests, provision.Request(ingress.Namespace, id))
		}
	}
	return requests
}

// List reads the Ingresses of a namespace, or of all for "", and the classes.
func List(ctx context.Context, reader client.Reader, namespace string) ([]networkingv1.Ingress, Classes, error) {
	var ingresses networkingv1.IngressList
	if err := reader.List(ctx, &ingresses, client.InNamespace(namespace)); err != nil {
		return nil, nil, err
	}
	var classes networkingv1.IngressClassList
	err := reader.List(ctx, &classes)
	return ingresses.Items, classes.Items, err
}

func (f frontEnd) Read(
	ctx context.Context, reader client.Reader, key types.NamespacedName,
) (provision.Snapshot, error) {
	var snapshot provision.Snapshot
	all, classes, err := List(ctx, reader, key.Namespace)
	if err != nil {
		return snapshot, err
	}
	group := classes.assign(all)[key.Name]
	for _, ingress := range group {
		snapshot.Owners = append(snapshot.Owners, provision.Owner{Object: ingress, Guest: isSolver(ingress)})
	}
	for i := range all {
		ingress := &all[i]
		if slices.Contains(group, ingress) {
			continue
		}
		leaver := provision.Owner{Object: ingress}
		if class, match := classes.of(ingress); match == classMissing && ingress.DeletionTimestamp == nil {
			leaver.Undecided = problem.Errorf(problem.Wait, "ClassMissing",
				"the class %q of Ingress %s does not exist, so its load balancer stays as it is", class, ingress.Name)
		}
		if slices.Contains(provision.Joined(source.Ingress, ingress), key.Name) {
			snapshot.Leavers = append(snapshot.Leavers, leaver)
		} else if !isSolver(ingress) {
			snapshot.Others = append(snapshot.Others, leaver)
		}
	}
	var everywhere networkingv1.IngressList
	if slices.ContainsFunc(group, func(i *networkingv1.Ingress) bool { return groupNameOf(i) != "" }) {
		// Only the cache knows which namespaces Hawser may list.
		if err := f.cache.List(ctx, &everywhere); err != nil {
			return snapshot, err
		}
	}
	outsiders := slices.Concat(snapshot.Leavers, snapshot.Others)
	snapshot.AsBuilt = func(record *state.Record, cluster render.Cluster) *model.LoadBalancer {
		var undecided []*networkingv1.Ingress
		for _, other := range outsiders {
			ingress := other.Object.(*networkingv1.Ingress)
			joined := slices.Contains(provision.Joined(source.Ingress, ingress), key.Name)
			if other.Undecided != nil && (joined || f.Address(ingress) == record.Outputs.Address()) {
				undecided = append(undecided, ingress)
			}
		}
		return asBuilt(f.renderer, group, undecided, classes, cluster, record)
	}
	snapshot.Blueprint = func(
		owners []provision.Owner, record *state.Record, cluster render.Cluster,
	) (*state.Blueprint, []model.Problem, error) {
		var ingresses []*networkingv1.Ingress
		for _, owner := range owners {
			ingresses = append(ingresses, owner.Object.(*networkingv1.Ingress))
		}
		return blueprintAmong(everywhere.Items, f.renderer, ingresses, classes, cluster, record)
	}
	return snapshot, nil
}

// Admit refuses an Ingress that already has a load balancer from ingress-terraform, since a run would build a second.
func (frontEnd) Admit(owner provision.Owner, record *state.Record, cluster render.Cluster) *problem.Error {
	ingress := owner.Object.(*networkingv1.Ingress)
	uid := LegacyUID(ingress)
	joined := len(provision.Joined(source.Ingress, ingress)) > 0
	imported := record != nil && record.Imported && record.UID == uid
	if joined || imported || owner.Guest || cluster.Secret(ingress.Namespace, LegacySecretPrefix+uid) == nil {
		return nil
	}
	return problem.Errorf(problem.Wait, "ImportNeeded",
		"ingress-terraform built this load balancer, as Secret %s shows, so nothing is run. "+
			"Stop that controller, then run `hawser import ingress-terraform`", LegacySecretPrefix+uid)
}

func (f frontEnd) Identity(oldest provision.Owner, clusterUID string) model.Identity {
	return NewIdentity(oldest.Object.(*networkingv1.Ingress), f.renderer.Config.ClusterName, clusterUID)
}

func (frontEnd) Address(owner client.Object) string {
	if entries := owner.(*networkingv1.Ingress).Status.LoadBalancer.Ingress; len(entries) > 0 {
		return cmp.Or(entries[0].IP, entries[0].Hostname)
	}
	return ""
}

func (f frontEnd) Publish(owner client.Object, record *state.Record, problems []model.Problem) bool {
	ingress := owner.(*networkingv1.Ingress)
	entries := []networkingv1.IngressLoadBalancerIngress{{IP: record.Outputs.IP, Hostname: record.Outputs.Hostname}}
	notBuilt := func(p model.Problem) bool {
		return p.Owner == ingress.Name && (p.Reason == model.ReasonNotBuilt || p.Reason == model.ReasonProtection)
	}
	switch {
	case slices.ContainsFunc(problems, notBuilt):
	case isSolver(ingress) && f.Address(ingress) != "": // Several load balancers may answer one challenge.
	case !isSolver(ingress) && IDOf(ingress) != record.ID: // It has moved during the run.
	case !equality.Semantic.DeepEqual(ingress.Status.LoadBalancer.Ingress, entries):
		ingress.Status.LoadBalancer.Ingress = entries
		return true
	}
	return false
}

// Unpublish leaves the address of another load balancer, to which the Ingress may have moved.
func (f frontEnd) Unpublish(owner client.Object, record *state.Record) bool {
	if address := f.Address(owner); address == "" || address != record.Outputs.Address() {
		return false
	}
	owner.(*networkingv1.Ingress).Status.LoadBalancer.Ingress = nil
	return true
}
