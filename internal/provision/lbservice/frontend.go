// Package lbservice is the front end for Services of type LoadBalancer: it sorts them into load balancers, describes
// each as a model, and puts the address and a condition into their status.
package lbservice

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/lenient"
	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/internal/provision"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/render"
	"hawser.dev/hawser/internal/provision/state"
)

const kind = source.LoadBalancerService

// New returns the front end.
func New(options provision.Options) provision.FrontEnd { return frontEnd{renderer: options.Renderer} }

// frontEnd implements provision.FrontEnd.
type frontEnd struct{ renderer *render.Renderer }

func (frontEnd) Kind() source.Kind { return kind }

// Definitions has none, since Services are built into Kubernetes.
func (frontEnd) Definitions(context.Context, client.Reader) (provision.Definitions, error) {
	return provision.Definitions{}, nil
}

// Admit has no objection: no other controller builds for a class of Hawser's.
func (frontEnd) Admit(provision.Owner, *state.Record, render.Cluster) *problem.Error { return nil }

func (frontEnd) Watch(b *builder.Builder) {
	b.Watches(&corev1.Service{}, handler.EnqueueRequestsFromMapFunc(loadBalancersOf))
}

// loadBalancersOf returns those that a Service asks for or has been part of.
func loadBalancersOf(_ context.Context, obj client.Object) (requests []reconcile.Request) {
	svc := obj.(*corev1.Service)
	ids := provision.Joined(kind, svc)
	if asks(svc) {
		ids = append(ids, IDOf(svc))
	}
	for _, id := range ids {
		requests = append(requests, provision.Request(svc.Namespace, id))
	}
	return requests
}

func (f frontEnd) Read(
	ctx context.Context, reader client.Reader, key types.NamespacedName,
) (provision.Snapshot, error) {
	var snapshot provision.Snapshot
	// A namespace can have thousands of Services, and nothing here changes one.
	var all corev1.ServiceList
	if err := reader.List(ctx, &all, client.InNamespace(key.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return snapshot, err
	}
	group := assign(all.Items)[key.Name]
	for _, svc := range group {
		snapshot.Owners = append(snapshot.Owners, provision.Owner{Object: svc})
	}
	var former []*corev1.Service
	for i := range all.Items {
		svc := &all.Items[i]
		// Kubernetes lets a class change only with the type, so neither is a slip of the hand.
		leaver := provision.Owner{Object: svc, Resigned: !asks(svc)}
		leaver.KeepsAddress, _ = lenient.Bool(svc.Annotations[keepFloatingIP]) // An unreadable one has been reported.
		switch {
		case slices.Contains(group, svc):
		case slices.Contains(provision.Joined(kind, svc), key.Name):
			snapshot.Leavers, former = append(snapshot.Leavers, leaver), append(former, svc)
		default:
			snapshot.Others = append(snapshot.Others, leaver)
		}
	}

	var last outcome
	snapshot.Blueprint = func(
		_ []provision.Owner, record *state.Record, cluster render.Cluster,
	) (*state.Blueprint, []model.Problem, error) {
		blueprint, problems, err := Blueprint(f.renderer, group, cluster, record)
		last = outcome{blueprint: blueprint, problems: problems}
		return blueprint, problems, err
	}
	// A load balancer that is kept after its last Service has moved to a group must not stay more open than that asks.
	asking := group
	if len(group) == 0 {
		asking = slices.DeleteFunc(slices.Clone(former), func(svc *corev1.Service) bool {
			return !asks(svc) || svc.DeletionTimestamp != nil
		})
	}
	snapshot.LeaversAsk = true
	snapshot.AsBuilt = func(record *state.Record, cluster render.Cluster) *model.LoadBalancer {
		return asBuilt(f.renderer, asking, cluster, record)
	}
	snapshot.Status = func(progress provision.Progress) []provision.StatusEdit {
		return last.statusEdits(group, former, progress)
	}
	return snapshot, nil
}

func (f frontEnd) Identity(oldest provision.Owner, clusterUID string) model.Identity {
	return newIdentity(oldest.Object.(*corev1.Service), f.renderer.Config.ClusterName, clusterUID)
}

// assign sorts the Services of one namespace into load balancers, by ID and oldest first.
func assign(all []corev1.Service) map[string][]*corev1.Service {
	var asking []*corev1.Service
	for i := range all {
		if svc := &all[i]; asks(svc) && svc.DeletionTimestamp == nil {
			asking = append(asking, svc)
		}
	}
	slices.SortFunc(asking, func(a, b *corev1.Service) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	assigned := map[string][]*corev1.Service{}
	for _, svc := range asking {
		assigned[IDOf(svc)] = append(assigned[IDOf(svc)], svc)
	}
	return assigned
}

func asks(svc *corev1.Service) bool {
	_, ours := source.ClassOf(svc)
	return ours
}

func classOf(svc *corev1.Service) string {
	name, _ := source.ClassOf(svc)
	return name
}
