package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/access"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/sandbox"
)

// vm is a target that somebody else registered.
var vm = elbsim.Target{ID: "10.0.0.5", Port: 80}

// world is one test's namespace, AWS and controller.
type world struct {
	*site
	t      *testing.T
	ns     string
	sim    *elbsim.Sim
	hawser *sandbox.Hawser

	// These shape the controller, and are set before start.
	env                 []string
	neighbours          []string
	targetGroupBindings bool
	securityGroups      bool
	webhook             sandbox.Webhook
	kubeconfig          string
}

// newWorld makes the test parallel, and gives it a namespace in the shared cluster.
func newWorld(t *testing.T) *world {
	t.Helper()
	t.Parallel()
	return shared.world(t)
}

func (s *site) world(t *testing.T) *world {
	t.Helper()
	ns, err := s.NewNamespace(t.Context(), "e2e", nil)
	must(t, err)
	w := &world{site: s, t: t, ns: ns, sim: elbsim.Run(t, elbsim.Options{Backends: s.kubelet.Resolve})}
	w.env = w.sim.Env()
	return w
}

// start runs Hawser as the chart does: as a service account, and with leader election.
func (w *world) start(args ...string) *sandbox.Hawser {
	w.t.Helper()
	if w.kubeconfig == "" {
		w.kubeconfig = w.install()
	}
	if w.hawser != nil && w.hawser.Exited() {
		// This spares each restart the wait for a killed leader's Lease. The failover tests do wait.
		lease := &coordinationv1.Lease{ObjectMeta: w.meta(access.LeaseName)}
		must(w.t, client.IgnoreNotFound(w.Client.Delete(w.t.Context(), lease)))
	}
	base := []string{w.namespacesFlag()}
	if w.targetGroupBindings {
		base = append(base, "--target-group-bindings")
	}
	if w.securityGroups {
		base = append(base, "--security-groups")
	}
	if w.webhook != (sandbox.Webhook{}) {
		base = append(base, w.webhook.Args()...)
	}
	w.hawser = w.RunHawser(w.t,
		sandbox.HawserOptions{Kubeconfig: w.kubeconfig, Namespace: w.ns, Args: append(base, args...), Env: w.env})
	return w.hawser
}

func (w *world) watched() []string { return append([]string{w.ns}, w.neighbours...) }

func (w *world) namespacesFlag() string { return "--namespaces=" + strings.Join(w.watched(), ",") }

// configFlag writes a configuration file.
func (w *world) configFlag(text string) string {
	w.t.Helper()
	path := filepath.Join(w.t.TempDir(), "config.yaml")
	must(w.t, os.WriteFile(path, []byte(text), 0o600))
	return "--config=" + path
}

func (w *world) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: w.ns, Name: name}
}

func (w *world) create(objects ...client.Object) {
	w.t.Helper()
	for _, obj := range objects {
		must(w.t, w.Client.Create(w.t.Context(), obj))
	}
}

func (w *world) remove(objects ...client.Object) {
	w.t.Helper()
	for _, obj := range objects {
		must(w.t, w.Client.Delete(w.t.Context(), obj))
	}
}

func (w *world) get(obj client.Object) error {
	return w.Client.Get(w.t.Context(), client.ObjectKeyFromObject(obj), obj)
}

// edit reads obj afresh, changes it and stores it.
func (w *world) edit(obj client.Object, change func()) {
	w.t.Helper()
	must(w.t, retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		if err := w.get(obj); err != nil {
			return err
		}
		before, _ := obj.DeepCopyObject().(client.Object)
		change()
		return w.Client.Patch(w.t.Context(), obj, client.MergeFrom(before))
	}))
}

// service returns a Service for app, with annotations given as key, value, key, value.
func (w *world) service(app string, annotations ...string) *corev1.Service {
	svc := sandbox.Service(w.ns, app)
	for pair := range slices.Chunk(annotations, 2) {
		metav1.SetMetaDataAnnotation(&svc.ObjectMeta, pair[0], pair[1])
	}
	return svc
}

// deploy runs a Deployment, and returns once its pods are ready.
func (w *world) deploy(app string, replicas int32) *appsv1.Deployment {
	w.t.Helper()
	d := sandbox.Deployment(w.ns, app, replicas)
	w.create(d)
	w.rolledOut(d)
	return d
}

func (w *world) scale(d *appsv1.Deployment, replicas int32) {
	w.t.Helper()
	w.edit(d, func() { d.Spec.Replicas = &replicas })
	w.rolledOut(d)
}

func (w *world) rolledOut(d *appsv1.Deployment) {
	w.t.Helper()
	w.eventually(func() error {
		if err := w.get(d); err != nil || sandbox.RolledOut(d) {
			return err
		}
		return fmt.Errorf("%s has not rolled out: %+v", d.Name, d.Status)
	})
}

// pods returns an app's pods that are not terminating.
func (w *world) pods(app string) []corev1.Pod {
	w.t.Helper()
	var list corev1.PodList
	must(w.t, w.Client.List(w.t.Context(), &list, client.InNamespace(w.ns), client.MatchingLabels{"app": app}))
	return slices.DeleteFunc(list.Items, func(p corev1.Pod) bool { return p.DeletionTimestamp != nil })
}

// targets returns what an app's pods are called in a group, and then the extra ones.
func (w *world) targets(app string, extra ...string) []string {
	w.t.Helper()
	var targets []string
	for _, pod := range w.pods(app) {
		targets = append(targets, net.JoinHostPort(pod.Status.PodIP, fmt.Sprint(sandbox.PodPort)))
	}
	return append(targets, extra...)
}

// external makes a Service without a selector, and an EndpointSlice of these addresses at port 8080.
func (w *world) external(name string, addresses ...string) (*corev1.Service, *discoveryv1.EndpointSlice) {
	w.t.Helper()
	svc := w.service(name)
	svc.Spec.Selector = nil
	slice := w.slice(name, name, addresses...)
	w.create(svc, slice)
	return svc, slice
}

func (w *world) slice(service, name string, addresses ...string) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta: w.meta(name), AddressType: discoveryv1.AddressTypeIPv4, Endpoints: endpoints(addresses...),
		Ports: []discoveryv1.EndpointPort{{Name: new("http"), Port: new(int32(8080))}},
	}
	if len(addresses) > 0 && cloud.FamilyOf(addresses[0]) == cloud.IPv6 {
		slice.AddressType = discoveryv1.AddressTypeIPv6
	}
	slice.Labels = map[string]string{discoveryv1.LabelServiceName: service}
	return slice
}

func endpoints(addresses ...string) []discoveryv1.Endpoint {
	out := make([]discoveryv1.Endpoint, len(addresses))
	for i, address := range addresses {
		out[i].Addresses = []string{address}
	}
	return out
}

func (w *world) setEndpoints(slice *discoveryv1.EndpointSlice, addresses ...string) {
	w.t.Helper()
	w.edit(slice, func() { slice.Endpoints = endpoints(addresses...) })
}

// at8080 names addresses as the targets of an external Service.
func at8080(addresses ...string) []string {
	out := make([]string, len(addresses))
	for i, address := range addresses {
		out[i] = net.JoinHostPort(address, "8080")
	}
	return out
}

// bind creates a binding that has its Service's name, unless a change gives it another.
func (w *world) bind(service, arn string, changes ...func(*v1beta1.TargetBinding)) *v1beta1.TargetBinding {
	w.t.Helper()
	b := &v1beta1.TargetBinding{ObjectMeta: w.meta(service), Spec: v1beta1.TargetBindingSpec{
		Service: v1beta1.ServiceRef{Name: service}, AWS: &v1beta1.AWSPool{TargetGroupARN: arn},
	}}
	for _, change := range changes {
		change(b)
	}
	w.create(b)
	return b
}

func named(name string) func(*v1beta1.TargetBinding) {
	return func(b *v1beta1.TargetBinding) { b.Name = name }
}

func exclusive(b *v1beta1.TargetBinding) { b.Spec.Ownership = v1beta1.OwnershipExclusive }

func retained(b *v1beta1.TargetBinding) { b.Spec.DeletionPolicy = v1beta1.DeletionRetain }

func (w *world) bindings() []v1beta1.TargetBinding {
	w.t.Helper()
	var list v1beta1.TargetBindingList
	must(w.t, w.Client.List(w.t.Context(), &list, client.InNamespace(w.ns)))
	return list.Items
}

// onlyBinding waits for the one binding that a source generates.
func (w *world) onlyBinding() *v1beta1.TargetBinding {
	w.t.Helper()
	var all []v1beta1.TargetBinding
	w.eventually(func() error {
		all = w.bindings()
		if len(all) != 1 {
			return fmt.Errorf("there are %d bindings", len(all))
		}
		return nil
	})
	return &all[0]
}

func (w *world) ledgers() []v1beta1.TargetLedger {
	w.t.Helper()
	var list v1beta1.TargetLedgerList
	must(w.t, w.Client.List(w.t.Context(), &list, client.InNamespace(w.ns)))
	return list.Items
}

func (w *world) eventually(check func() error) {
	w.t.Helper()
	sandbox.Eventually(w.t, check)
}

// quiet is how long a test watches for something that must not happen.
const quiet = 3 * time.Second

func contains(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("%q lacks %q", text, part)
		}
	}
	return nil
}
