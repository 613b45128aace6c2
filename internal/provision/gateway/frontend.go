// Package gateway is the front end for the Gateway API. Each Gateway is one load balancer, described as a model from
// its listeners and from the routes that attach to them. Nothing else in provisioning knows what a Gateway is.
//
// Start reading at blueprint.
package gateway

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	crsource "sigs.k8s.io/controller-runtime/pkg/source"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	gatewayv1beta1 "sigs.k8s.io/gateway-api/apis/v1beta1"

	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/internal/provision"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/render"
	"hawser.dev/hawser/internal/provision/state"
)

// Controller is the spec.controllerName of Hawser's GatewayClasses.
const Controller = "hawser.dev/gateway"

// New returns the front end.
func New(mgr manager.Manager, options provision.Options, installed *Installed) provision.FrontEnd {
	return frontEnd{
		renderer: options.Renderer, cache: mgr.GetClient(), informers: mgr.GetCache(), log: options.Log,
		scope: scope{namespaces: options.Namespaces, installed: installed},
	}
}

// frontEnd implements provision.FrontEnd.
type frontEnd struct {
	renderer  *render.Renderer
	cache     client.Reader
	informers cache.Cache
	log       *slog.Logger
	scope     scope
}

// IDOf returns the ID of a Gateway's load balancer.
func IDOf(gateway types.NamespacedName) string {
	return model.Hash(gateway.Namespace, "gateway", gateway.Name)
}

// requestFor is the work queue's entry for a Gateway.
func requestFor(gateway types.NamespacedName) reconcile.Request {
	return provision.Request(gateway.Namespace, IDOf(gateway))
}

func (frontEnd) Kind() source.Kind { return source.Gateway }

func (frontEnd) Definitions(ctx context.Context, reader client.Reader) (provision.Definitions, error) {
	crds, err := readDefinitions(ctx, reader)
	present := map[string]types.UID{}
	for _, crd := range crds {
		present[crd.Name] = crd.UID
	}
	return provision.Definitions{Owners: Definitions[0], Present: present}, err
}

func (f frontEnd) Watch(b *builder.Builder) {
	enqueue := handler.EnqueueRequestsFromMapFunc
	b.Watches(&gatewayv1.Gateway{}, enqueue(f.forGateway))
	b.Watches(&gatewayv1.GatewayClass{}, enqueue(f.forAll))
	b.Watches(&gatewayv1beta1.ReferenceGrant{}, enqueue(f.forAll))
	b.Watches(&corev1.Namespace{}, enqueue(f.forAll), builder.WithPredicates(predicate.LabelChangedPredicate{}))
	b.WatchesRawSource(f.onceInstalled(TLSPolicies, &gatewayv1.BackendTLSPolicy{}, f.forAll))
	for _, kind := range RouteKinds {
		b.WatchesRawSource(f.onceInstalled(string(kind), kind.newObject(), f.forRoute))
	}
}

// onceInstalled watches a kind from the moment that the cluster has it.
func (f frontEnd) onceInstalled(kind string, obj client.Object, requests handler.MapFunc) crsource.Source {
	watch := crsource.Kind(f.informers, obj, handler.EnqueueRequestsFromMapFunc(requests))
	if f.scope.installed.has(kind) {
		return watch
	}
	return crsource.Func(
		func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
			go func() {
				select {
				case <-f.scope.installed.arrival(kind):
				case <-ctx.Done():
					return
				}
				if err := watch.Start(ctx, queue); err != nil {
					f.log.Warn("cannot watch a new kind", "kind", kind, "error", err)
				}
				for _, request := range f.forAll(ctx, nil) {
					queue.Add(request)
				}
			}()
			return nil
		},
	)
}

// concerns reports whether a Gateway is Hawser's, or has been. When in doubt it says yes.
func (f frontEnd) concerns(ctx context.Context, gateway *gatewayv1.Gateway) bool {
	class, err := readClass(ctx, f.cache, gateway)
	return err != nil || isOrWasOurs(gateway, class)
}

// isOrWasOurs reports whether a Gateway has one of Hawser's classes, or still has a load balancer from one.
func isOrWasOurs(gateway *gatewayv1.Gateway, class *gatewayv1.GatewayClass) bool {
	return isOurs(class) || len(provision.Joined(source.Gateway, gateway)) > 0
}

func (f frontEnd) forGateway(ctx context.Context, obj client.Object) []reconcile.Request {
	if !f.concerns(ctx, obj.(*gatewayv1.Gateway)) {
		return nil
	}
	return []reconcile.Request{requestFor(client.ObjectKeyFromObject(obj))}
}

func (f frontEnd) forAll(ctx context.Context, _ client.Object) (requests []reconcile.Request) {
	var list gatewayv1.GatewayList
	if err := f.cache.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		f.log.Warn("cannot list Gateways", "error", err)
	}
	for i := range list.Items {
		requests = append(requests, f.forGateway(ctx, &list.Items[i])...)
	}
	return requests
}

// forRoute returns the Gateways that a route names, and those that its status still does.
func (f frontEnd) forRoute(ctx context.Context, obj client.Object) (requests []reconcile.Request) {
	r := routeOf(obj)
	for _, ref := range r.parents {
		var gateway gatewayv1.Gateway
		if key, isGateway := r.gatewayOf(ref); isGateway && f.cache.Get(ctx, key, &gateway) == nil {
			requests = append(requests, f.forGateway(ctx, &gateway)...)
		}
	}
	for _, parent := range r.status.Parents {
		if key, isGateway := r.gatewayOf(parent.ParentRef); isGateway && parent.ControllerName == Controller {
			requests = append(requests, requestFor(key))
		}
	}
	return requests
}

func (f frontEnd) Read(
	ctx context.Context, reader client.Reader, key types.NamespacedName,
) (provision.Snapshot, error) {
	var snapshot provision.Snapshot
	in, err := f.scope.read(ctx, reader, key)
	if err != nil {
		return snapshot, err
	}
	var found *findings
	snapshot.RoutesHaveStatus = true
	snapshot.Status = func(progress provision.Progress) []provision.StatusEdit {
		return statusEdits(key, in, found, progress)
	}
	snapshot.Blueprint = func(
		_ []provision.Owner, record *state.Record, cluster render.Cluster,
	) (b *state.Blueprint, problems []model.Problem, err error) {
		b, found, err = blueprint(f.renderer, in, cluster, record)
		return b, found.problems, err
	}
	snapshot.AsBuilt = func(record *state.Record, cluster render.Cluster) *model.LoadBalancer {
		return asBuilt(f.renderer, in, cluster, record)
	}
	if in.gateway == nil {
		return snapshot, nil
	}

	owner, alive := provision.Owner{Object: in.gateway}, in.gateway.DeletionTimestamp == nil
	joined := slices.Contains(provision.Joined(source.Gateway, in.gateway), key.Name)
	switch {
	case alive && (isOurs(in.class) || in.class == nil && joined):
		snapshot.Owners = []provision.Owner{owner}
	case joined:
		snapshot.Leavers = []provision.Owner{owner}
	default:
		snapshot.Others = []provision.Owner{owner}
	}
	return snapshot, nil
}

// Admit refuses no Gateway, since one that cannot be served has conditions to say so.
func (frontEnd) Admit(provision.Owner, *state.Record, render.Cluster) *problem.Error { return nil }

func (f frontEnd) Identity(owner provision.Owner, clusterUID string) model.Identity {
	return newIdentity(owner.Object, f.renderer.Config.ClusterName, clusterUID)
}

func newIdentity(gateway client.Object, clusterName, clusterUID string) model.Identity {
	namespace, name := gateway.GetNamespace(), gateway.GetName()
	fit := func(format string, args ...any) string {
		text := fmt.Sprintf(format, args...)
		return strings.ToValidUTF8(text[:min(len(text), 255)], "")
	}
	return model.Identity{
		ID: IDOf(client.ObjectKeyFromObject(gateway)), Kind: string(source.Gateway),
		Namespace: namespace, Cluster: clusterUID, UID: "a" + strings.ReplaceAll(string(gateway.GetUID()), "-", ""),
		Name:        fit("kube_gateway_%s_%s_%s", clusterName, namespace, name),
		Description: fit("Kubernetes Gateway %s in namespace %s from cluster %s", name, namespace, clusterName),
	}
}

func (frontEnd) Address(owner client.Object) string {
	if addresses := owner.(*gatewayv1.Gateway).Status.Addresses; len(addresses) > 0 {
		return addresses[0].Value
	}
	return ""
}

func (frontEnd) Publish(owner client.Object, record *state.Record, _ []model.Problem) bool {
	status, addresses := &owner.(*gatewayv1.Gateway).Status, addressesOf(record.Outputs)
	changed := !equality.Semantic.DeepEqual(status.Addresses, addresses)
	status.Addresses = addresses
	return changed
}

func addressesOf(outputs state.Outputs) (addresses []gatewayv1.GatewayStatusAddress) {
	add := func(kind gatewayv1.AddressType, value string) {
		if value != "" {
			addresses = append(addresses, gatewayv1.GatewayStatusAddress{Type: &kind, Value: value})
		}
	}
	add(gatewayv1.IPAddressType, outputs.IP)
	add(gatewayv1.HostnameAddressType, outputs.Hostname)
	return addresses
}

// Unpublish leaves the status of another controller, to which the Gateway may have moved.
func (f frontEnd) Unpublish(owner client.Object, record *state.Record) bool {
	if address := f.Address(owner); address == "" || address != record.Outputs.Address() {
		return false
	}
	gateway := owner.(*gatewayv1.Gateway)
	gateway.Status.Addresses, gateway.Status.Listeners = nil, nil
	gone := faultf(gatewayv1.GatewayReasonPending, "Hawser has deleted its load balancer")
	conditionsAt(gateway).set(&gateway.Status.Conditions, programmed, gone, "")
	return true
}
