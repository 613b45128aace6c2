package gateway

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	gatewayv1beta1 "sigs.k8s.io/gateway-api/apis/v1beta1"

	"hawser.dev/hawser/internal/provision/manifest"
	"hawser.dev/hawser/internal/provision/render"
	"hawser.dev/hawser/internal/provision/state"
)

// manifests are the Gateway API's objects in files. Of two with one name the later counts, as with kubectl apply.
type manifests struct {
	classes     map[string]*gatewayv1.GatewayClass
	gateways    map[client.ObjectKey]*gatewayv1.Gateway
	routes      map[string]route
	grants      []gatewayv1beta1.ReferenceGrant
	tlsPolicies []gatewayv1.BackendTLSPolicy
	// unserved names the routes of other kinds.
	unserved []string
}

// Previews renders the load balancers of the Gateways in manifests, sorted by name. only, if set, picks one.
func Previews(r *render.Renderer, files *manifest.Files, only string) ([]render.Preview, error) {
	m, err := readManifests(r, files)
	if err != nil {
		return nil, err
	}
	var previews []render.Preview
	for key, gateway := range m.gateways {
		picked := only == "" || only == key.Name || only == key.String()
		if in := m.inputOf(gateway, files); picked && isOurs(in.class) {
			preview := render.Preview{Kind: "Gateway", Name: key.String(), Warnings: slices.Clone(m.unserved)}
			preview.Served = gatewayTargets(gateway)
			for _, r := range in.routes {
				preview.Served = append(preview.Served, r.targets()...)
			}
			preview.Err = fill(&preview, r, in, files)
			previews = append(previews, preview)
		}
	}
	slices.SortFunc(previews, func(a, b render.Preview) int { return cmp.Compare(a.Name, b.Name) })
	return previews, nil
}

func readManifests(r *render.Renderer, files *manifest.Files) (*manifests, error) {
	m := &manifests{
		classes: map[string]*gatewayv1.GatewayClass{}, gateways: map[client.ObjectKey]*gatewayv1.Gateway{},
		routes: map[string]route{},
	}
	// A class in the configuration needs no manifest here.
	for name := range r.Config.Classes {
		class := &gatewayv1.GatewayClass{Spec: gatewayv1.GatewayClassSpec{ControllerName: Controller}}
		class.Name, m.classes[name] = name, class
	}
	for _, obj := range files.Objects {
		if err := m.add(obj); err != nil {
			return nil, err
		}
	}
	return m, nil
}

// add reads every version of a kind as the newest, since they have the same fields.
func (m *manifests) add(obj runtime.Object) error {
	kind := obj.GetObjectKind().GroupVersionKind()
	if kind.Group != Group {
		return nil
	}
	name := obj.(client.Object).GetName()
	typed := map[string]client.Object{
		"GatewayClass": &gatewayv1.GatewayClass{}, "Gateway": &gatewayv1.Gateway{},
		"ReferenceGrant": &gatewayv1beta1.ReferenceGrant{}, "BackendTLSPolicy": &gatewayv1.BackendTLSPolicy{},
	}[kind.Kind]
	typed = cmp.Or(typed, RouteKind(kind.Kind).newObject())
	if typed == nil {
		m.unserved = append(m.unserved, fmt.Sprintf("%s %s: Hawser does not serve this kind", kind.Kind, name))
		return nil
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	if err == nil {
		err = runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(fields, typed, true)
	}
	if err != nil {
		return fmt.Errorf("%s %s: %w", kind.Kind, name, err)
	}

	switch typed := typed.(type) {
	case *gatewayv1.GatewayClass:
		m.classes[name] = typed
	case *gatewayv1.Gateway:
		m.gateways[client.ObjectKeyFromObject(typed)] = typed
	case *gatewayv1beta1.ReferenceGrant:
		m.grants = append(m.grants, *typed)
	case *gatewayv1.BackendTLSPolicy:
		m.tlsPolicies = append(m.tlsPolicies, *typed)
	default:
		m.routes[routeOf(typed).String()] = routeOf(typed)
	}
	return nil
}

func (m *manifests) inputOf(gateway *gatewayv1.Gateway, files *manifest.Files) *input {
	in := &input{
		gateway: gateway, class: m.classes[string(gateway.Spec.GatewayClassName)],
		grants: m.grants, tlsPolicies: m.tlsPolicies, kinds: RouteKinds, labels: map[string]labels.Set{},
	}
	for _, namespace := range manifest.All[corev1.Namespace](files) {
		in.labels[namespace.Name] = namespace.Labels
	}
	for _, r := range m.routes {
		if r.concerns(requestFor(client.ObjectKeyFromObject(gateway)).NamespacedName) {
			in.routes = append(in.routes, r)
		}
		// The API server gives each namespace this label.
		namespace := r.GetNamespace()
		in.labels[namespace] = labels.Merge(in.labels[namespace], labels.Set{corev1.LabelMetadataName: namespace})
	}
	slices.SortFunc(in.routes, byAge)
	return in
}

func fill(p *render.Preview, r *render.Renderer, in *input, cluster render.Cluster) error {
	in.gateway.UID = cmp.Or(in.gateway.UID, "00000000-0000-0000-0000-000000000000")
	record := &state.Record{Identity: newIdentity(in.gateway, r.Config.ClusterName, "CLUSTER-UID").MadeUnique()}
	b, found, err := blueprint(r, in, cluster, record)
	p.Warnings = append(p.Warnings, found.warnings(p.Name)...)
	if err != nil {
		return err
	}
	return p.Fill(r, record.Identity, b, cluster)
}

// warnings words what the conditions and events of a Gateway, and those of its routes, would say is wrong.
func (found *findings) warnings(gateway string) (all []string) {
	warn := func(subject string, faults ...*fault) {
		for _, f := range faults {
			if f != nil {
				all = append(all, fmt.Sprintf("%s: %s: %s", subject, f.reason, f.message))
			}
		}
	}
	for _, problem := range found.problems {
		warn("Gateway "+gateway, &fault{problem.Reason, problem.Message})
	}
	for _, l := range found.listeners {
		warn(fmt.Sprintf("Gateway %s, listener %s", gateway, l.Name), l.refusal, l.conflict, l.unresolved)
	}
	for _, a := range found.attached {
		for _, l := range a.links {
			warn(a.String(), l.refusal)
		}
		warn(a.String(), a.refusal(), a.partialRefusal(), a.unresolved)
	}
	for _, p := range found.policies {
		warn(TLSPolicies+" "+client.ObjectKeyFromObject(p).String(), p.conflict, cmp.Or(p.refusal, p.unresolved))
	}
	return all
}
