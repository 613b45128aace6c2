package scene

import (
	"cmp"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

// ServeServices has Hawser serve Services of type LoadBalancer from its next start.
func (s *Scene) ServeServices() { s.Args = append(s.Args, "--load-balancer-services") }

// Balanced makes a Service of a class of Hawser's, for the pods labelled app=<name>.
// annotations and spec are the insides of YAML maps.
func (s *Scene) Balanced(name, class, annotations, spec string) {
	s.Helper()
	s.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %s, annotations: {%s}},
		spec: {type: LoadBalancer, loadBalancerClass: hawser.dev/%s, selector: {app: %[1]s}, %[4]s}}`,
		name, annotations, class, spec))
}

// Service reads one.
func (s *Scene) Service(name string) *corev1.Service {
	s.Helper()
	svc := &corev1.Service{}
	s.Must(s.Cluster.Client.Get(s.Context(), s.key(name), svc))
	return svc
}

// PatchService applies a merge patch that is written in YAML.
func (s *Scene) PatchService(name, patch string) {
	s.Helper()
	data, err := yaml.YAMLToJSON([]byte(patch))
	s.Must(err)
	s.Must(s.Cluster.Client.Patch(s.Context(), s.Service(name), client.RawPatch(types.MergePatchType, data)))
}

// ServiceIs waits until Hawser's condition on a Service has a reason and a text, and returns the Service's address.
func (s *Scene) ServiceIs(name, reason, text string) (address string) {
	s.Helper()
	s.Eventually(func() error {
		status := s.Service(name).Status
		for _, entry := range status.LoadBalancer.Ingress {
			address = cmp.Or(entry.IP, entry.Hostname)
		}
		c := meta.FindStatusCondition(status.Conditions, "hawser.dev/Ready")
		if c == nil || c.Reason != reason || !strings.Contains(c.Message, text) {
			return fmt.Errorf("Service %s is not %s with %q, but has %+v", name, reason, text, c)
		}
		return Equal("a Service that serves has an address", reason == "Serving" && address == "", false)
	})
	return address
}

// DeleteService deletes one, and does not wait.
func (s *Scene) DeleteService(name string) {
	s.Helper()
	s.Must(s.Cluster.Client.Delete(s.Context(), s.Service(name)))
}

// ServiceGone waits until a Service no longer exists.
func (s *Scene) ServiceGone(name string) {
	s.Helper()
	s.Eventually(func() error {
		err := s.Cluster.Client.Get(s.Context(), s.key(name), &corev1.Service{})
		return Equal("Service "+name+" is gone", apierrors.IsNotFound(err), true)
	})
}
