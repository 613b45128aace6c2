package scene

import (
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"hawser.dev/hawser/test/sandbox"
)

// ServeGateways makes a GatewayClass that is named after the namespace, and has Hawser serve it from the next Start.
func (s *Scene) ServeGateways() {
	s.Helper()
	s.Args = append(s.Args, "--gateway-api")
	s.ApplyAPI("GatewayClass", s.Namespace, "{controllerName: hawser.dev/gateway}")
}

// InstallGatewayCRDs installs the standard channel in a cluster that lacks it.
func (s *Scene) InstallGatewayCRDs() {
	s.Helper()
	folder, err := sandbox.GatewayAPI(sandbox.GatewayCRDs)
	s.Must(err)
	s.Must(s.Cluster.InstallCRDs(folder))
}

// DeleteGatewayCRDs deletes them one right after the other, as `kubectl delete -f` does, and waits until they are gone.
// With no plural named, it deletes all.
func (s *Scene) DeleteGatewayCRDs(plurals ...string) {
	s.Helper()
	s.Eventually(func() error {
		crds := &unstructured.UnstructuredList{}
		crds.SetAPIVersion("apiextensions.k8s.io/v1")
		crds.SetKind("CustomResourceDefinitionList")
		s.Must(s.Cluster.Client.List(s.Context(), crds))
		var left []string
		for _, crd := range crds.Items {
			plural, group, _ := strings.Cut(crd.GetName(), ".")
			if group == gatewayv1.GroupName && (len(plurals) == 0 || slices.Contains(plurals, plural)) {
				s.Must(client.IgnoreNotFound(s.Cluster.Client.Delete(s.Context(), &crd)))
				left = append(left, plural)
			}
		}
		return Equal("the CRDs that are left", left, "[]")
	})
}

// Gateway applies one of that class, with the given listeners.
func (s *Scene) Gateway(name string, listeners ...string) {
	s.Helper()
	s.ApplyAPI("Gateway", name,
		fmt.Sprintf("{gatewayClassName: %s, listeners: [%s]}", s.Namespace, strings.Join(listeners, ", ")))
}

// HTTPRoute applies one that belongs to a Gateway of the scene's namespace.
func (s *Scene) HTTPRoute(name, gateway string, rules ...string) {
	s.Helper()
	s.ApplyAPI("HTTPRoute", name, fmt.Sprintf("{parentRefs: [{namespace: %s, name: %s}], rules: [%s]}",
		s.Namespace, gateway, strings.Join(rules, ", ")))
}

// ApplyAPI applies an object of the Gateway API. Here and below, a name may start with another namespace and a slash.
func (s *Scene) ApplyAPI(kind, name, spec string) {
	s.Helper()
	key := s.qualified(name)
	s.Must(s.Cluster.Apply(s.Context(), key.Namespace, fmt.Sprintf(
		"{apiVersion: gateway.networking.k8s.io/v1, kind: %s, metadata: {name: %s}, spec: %s}", kind, key.Name, spec)))
}

func (s *Scene) qualified(name string) types.NamespacedName {
	if namespace, own, qualified := strings.Cut(name, "/"); qualified {
		return types.NamespacedName{Namespace: namespace, Name: own}
	}
	return s.key(name)
}

func (s *Scene) getAPI(kind, name string) (*unstructured.Unstructured, error) {
	obj := &unstructured.Unstructured{}
	obj.SetAPIVersion(gatewayv1.GroupVersion.String())
	obj.SetKind(kind)
	return obj, s.Cluster.Client.Get(s.Context(), s.qualified(name), obj)
}

// PatchAPI applies a JSON patch to an object of the Gateway API.
func (s *Scene) PatchAPI(kind, name, patch string) {
	s.Helper()
	obj, err := s.getAPI(kind, name)
	s.Must(err)
	s.Must(s.Cluster.Client.Patch(s.Context(), obj, client.RawPatch(types.JSONPatchType, []byte(patch))))
}

// DeleteAPI deletes an object of the Gateway API, and waits until it is gone.
func (s *Scene) DeleteAPI(kind, name string) {
	s.Helper()
	obj, err := s.getAPI(kind, name)
	s.Must(err)
	s.Must(s.Cluster.Client.Delete(s.Context(), obj))
	s.Eventually(func() error {
		_, err := s.getAPI(kind, name)
		return Equal(kind+" "+name+" is gone", apierrors.IsNotFound(err), true)
	})
}

// Conditions lists an object's, its listeners' and its parents' too. Each line is like "Accepted=True/Accepted: the
// message". A listener's starts with its name, and one that is not about the present spec with "earlier".
func (s *Scene) Conditions(kind, name string) string {
	s.Helper()
	obj, err := s.getAPI(kind, name)
	s.Must(err)
	type part struct {
		Name       string             `json:"name"`
		Conditions []metav1.Condition `json:"conditions"`
	}
	var parsed struct {
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
			Listeners  []part             `json:"listeners"`
			Parents    []part             `json:"parents"`
			Ancestors  []part             `json:"ancestors"`
		} `json:"status"`
	}
	s.Must(runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &parsed))
	status, lines := parsed.Status, ""
	for _, p := range slices.Concat(status.Listeners, status.Parents, status.Ancestors, []part{{Conditions: status.Conditions}}) {
		for _, c := range p.Conditions {
			if c.ObservedGeneration != obj.GetGeneration() {
				lines += "earlier "
			}
			line := fmt.Sprintf("%s %s=%s/%s: %s", p.Name, c.Type, c.Status, c.Reason, c.Message)
			lines += strings.TrimSpace(line) + "\n"
		}
	}
	return lines
}

// HasCondition waits until each text starts a line of an object's Conditions, and returns them all.
func (s *Scene) HasCondition(kind, name string, texts ...string) (lines string) {
	s.Helper()
	s.Eventually(func() error {
		lines = s.Conditions(kind, name)
		for _, text := range texts {
			if !strings.Contains("\n"+lines, "\n"+text) {
				return fmt.Errorf("%s %s has no condition %q; it has:\n%s", kind, name, text, lines)
			}
		}
		return nil
	})
	return lines
}

// GetGateway reads one.
func (s *Scene) GetGateway(name string) *gatewayv1.Gateway {
	s.Helper()
	gateway := &gatewayv1.Gateway{}
	s.Must(s.Cluster.Client.Get(s.Context(), s.key(name), gateway))
	return gateway
}

// Programmed waits until a Gateway says so, and returns its address.
func (s *Scene) Programmed(name string) string {
	s.Helper()
	s.HasCondition("Gateway", name, "Programmed=True")
	return s.GetGateway(name).Status.Addresses[0].Value
}
