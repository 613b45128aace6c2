package gateway

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	gatewayv1beta1 "sigs.k8s.io/gateway-api/apis/v1beta1"
)

// input is the Gateway API's objects for one load balancer. They are the cache's own, so nothing here changes them.
type input struct {
	// gateway and class are nil if they do not exist.
	gateway *gatewayv1.Gateway
	class   *gatewayv1.GatewayClass
	// routes are sorted oldest first. Some may name the Gateway only in their status.
	routes      []route
	grants      []gatewayv1beta1.ReferenceGrant
	tlsPolicies []gatewayv1.BackendTLSPolicy
	// labels are those of the routes' namespaces.
	labels map[string]labels.Set
	// kinds are the kinds of route that the cluster has.
	kinds []RouteKind
	// unread says why the routes and grants of some namespaces are not known.
	unread map[string]error
}

// scope is where Hawser looks for routes.
type scope struct {
	// namespaces is empty for all.
	namespaces []string
	installed  *Installed
}

func isOurs(class *gatewayv1.GatewayClass) bool {
	return class != nil && class.Spec.ControllerName == Controller
}

// listIn lists the objects of a namespace. A kind whose CRD has been deleted has none.
func listIn(ctx context.Context, reader client.Reader, namespace string, list client.ObjectList) error {
	err := reader.List(ctx, list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy)
	if meta.IsNoMatchError(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}

// readClass returns nil for a class that does not exist.
func readClass(ctx context.Context, reader client.Reader, gateway *gatewayv1.Gateway) (*gatewayv1.GatewayClass, error) {
	class := &gatewayv1.GatewayClass{}
	if err := reader.Get(ctx, client.ObjectKey{Name: string(gateway.Spec.GatewayClassName)}, class); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return class, nil
}

func (s scope) read(ctx context.Context, reader client.Reader, balancer types.NamespacedName) (*input, error) {
	in := &input{kinds: s.installed.routeKinds(), labels: map[string]labels.Set{}, unread: map[string]error{}}
	// A route can name a Gateway in a namespace that is not watched.
	if len(s.namespaces) == 0 || slices.Contains(s.namespaces, balancer.Namespace) {
		if err := in.readGateway(ctx, reader, balancer); err != nil {
			return nil, err
		}
	}
	if len(s.namespaces) == 0 {
		if err := s.readNamespace(ctx, reader, in, "", balancer); err != nil {
			return nil, err
		}
	}
	for _, namespace := range s.namespaces {
		err := s.readNamespace(ctx, reader, in, namespace, balancer)
		// A namespace that has been deleted takes Hawser's Role with it, and is known to have no routes.
		if err != nil &&
			!apierrors.IsNotFound(reader.Get(ctx, client.ObjectKey{Name: namespace}, &corev1.Namespace{})) {
			in.unread[namespace] = err
		}
	}
	slices.SortFunc(in.routes, byAge)

	in.readLabels(ctx, reader)
	in.routes = slices.DeleteFunc(in.routes, func(r route) bool { return in.unread[r.GetNamespace()] != nil })
	return in, nil
}

func (s scope) readNamespace(
	ctx context.Context, reader client.Reader, in *input, namespace string, balancer types.NamespacedName,
) error {
	if s.installed.has(TLSPolicies) {
		var list gatewayv1.BackendTLSPolicyList
		if err := listIn(ctx, reader, namespace, &list); err != nil {
			return err
		}
		in.tlsPolicies = append(in.tlsPolicies, list.Items...)
	}
	return in.readRoutes(ctx, reader, namespace, balancer)
}

// readLabels reads those of each route's namespace. Without them, a route that serves would seem not to be allowed.
func (in *input) readLabels(ctx context.Context, reader client.Reader) {
	for _, r := range in.routes {
		name := r.GetNamespace()
		if _, read := in.labels[name]; read {
			continue
		}
		var namespace corev1.Namespace
		if err := reader.Get(ctx, client.ObjectKey{Name: name}, &namespace); err != nil {
			in.unread[name] = err
		}
		in.labels[name] = namespace.Labels
	}
}

func (in *input) readGateway(ctx context.Context, reader client.Reader, balancer types.NamespacedName) (err error) {
	var list gatewayv1.GatewayList
	if err := listIn(ctx, reader, balancer.Namespace, &list); err != nil {
		return err
	}
	for i := range list.Items {
		if gateway := &list.Items[i]; IDOf(client.ObjectKeyFromObject(gateway)) == balancer.Name {
			in.gateway = gateway
			in.class, err = readClass(ctx, reader, gateway)
		}
	}
	return err
}

func (in *input) readRoutes(
	ctx context.Context, reader client.Reader, namespace string, balancer types.NamespacedName,
) error {
	var grants gatewayv1beta1.ReferenceGrantList
	if err := listIn(ctx, reader, namespace, &grants); err != nil {
		return err
	}
	in.grants = append(in.grants, grants.Items...)
	for _, kind := range in.kinds {
		all, err := listRoutes(ctx, reader, kind, namespace)
		if err != nil {
			return err
		}
		in.routes = append(in.routes, slices.DeleteFunc(all, func(r route) bool { return !r.concerns(balancer) })...)
	}
	return nil
}

func listRoutes(ctx context.Context, reader client.Reader, kind RouteKind, namespace string) ([]route, error) {
	list := kind.newList()
	if err := listIn(ctx, reader, namespace, list); err != nil {
		return nil, err
	}
	var routes []route
	err := meta.EachListItem(list, func(obj runtime.Object) error {
		routes = append(routes, routeOf(obj.(client.Object)))
		return nil
	})
	return routes, err
}

// reference is a Gateway's or a route's use of a Secret or a Service.
type reference struct {
	fromKind, fromNamespace string
	toKind                  string
	to                      types.NamespacedName
}

// permits reports whether a reference stays in its namespace, or a ReferenceGrant allows it.
func (in *input) permits(ref reference) bool {
	from := func(f gatewayv1.ReferenceGrantFrom) bool {
		return f.Group == Group && string(f.Kind) == ref.fromKind && string(f.Namespace) == ref.fromNamespace
	}
	to := func(t gatewayv1.ReferenceGrantTo) bool {
		return t.Group == "" && string(t.Kind) == ref.toKind && (t.Name == nil || string(*t.Name) == ref.to.Name)
	}
	allows := func(grant gatewayv1beta1.ReferenceGrant) bool {
		return grant.Namespace == ref.to.Namespace &&
			slices.ContainsFunc(grant.Spec.From, from) && slices.ContainsFunc(grant.Spec.To, to)
	}
	return ref.fromNamespace == ref.to.Namespace || slices.ContainsFunc(in.grants, allows)
}
