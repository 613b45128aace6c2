//go:build openstack && clients

package openstack

import (
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/openstack/lab"
	"hawser.dev/hawser/test/proc"
	"hawser.dev/hawser/test/provision/scene"
	"hawser.dev/hawser/test/sandbox"
	"hawser.dev/hawser/test/tool"
)

// These tests run the real programs that people use beside Hawser. `make test-clients` builds them.

// clientWorlds hands out ranges for pods, above those of startPod.
var clientWorlds atomic.Int32

// newClientWorld has a cluster of its own, in which the pods that other controllers make answer too.
func newClientWorld(t *testing.T, terraform ...string) (*world, *sandbox.Kubelet) {
	t.Parallel()
	c, err := scene.StartCluster(true)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Stop)
	w := newWorldIn(t, c, append(terraform, guarded)...)
	kubelet, err := c.StartKubelet(t.Context(), sandbox.KubeletOptions{
		PodCIDRs: []string{fmt.Sprintf("10.244.%d.0/24", 100+clientWorlds.Add(1))}, Run: w.runContainer,
	})
	w.Must(err)
	w.Must(addNode(kubelet, 0))
	return w, kubelet
}

// runContainer stands in for a container runtime. A pod answers with the name of its image, unless it is a solver.
func (w *world) runContainer(name, address string) (stop func(), _ error) {
	var pod corev1.Pod
	if err := w.Cluster.Client.Get(
		w.Context(),
		client.ObjectKey{Namespace: w.Namespace, Name: name},
		&pod,
	); err != nil {
		return nil, err
	}
	if pod.Labels[solverLabel] != "" {
		return w.runSolver(&pod)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	server := &http.Server{Handler: saying(pod.Spec.Containers[0].Image)}
	go server.Serve(listener) //nolint:errcheck // It ends with the pod.
	return func() { server.Close() }, nil
}

// run starts a program of hack/tools.sh for the rest of the test, and shows the end of its log after a failure.
func (w *world) run(name string, env []string, args ...string) {
	w.Helper()
	program, err := tool.Find(name)
	w.Must(err)
	process, err := proc.Start(program, args, sandbox.Environ(env...))
	w.Must(err)
	w.Cleanup(func() {
		if process.Exited() {
			w.Errorf("%s ended early", name)
		}
		process.Kill()
		if w.Failed() {
			w.Logf("the log of %s ends:\n%s", name, process.Tail(30))
		}
	})
}

func (w *world) freePort() int {
	port, err := proc.FreePort()
	w.Must(err)
	return port
}

// installCRDs installs files or folders of the module that a folder of tools/ pins.
func (w *world) installCRDs(program, module string, paths ...string) {
	w.Helper()
	dir, err := sandbox.ModuleDir(filepath.Join("../../tools", program), module)
	w.Must(err)
	for _, path := range paths {
		w.Must(w.Cluster.InstallCRDs(filepath.Join(dir, path)))
	}
}

// resource names an object of the test's namespace whose Go type the tests do not have.
type resource struct{ apiVersion, kind, name string }

func (w *world) fetch(r resource) (*unstructured.Unstructured, error) {
	obj := &unstructured.Unstructured{}
	obj.SetAPIVersion(r.apiVersion)
	obj.SetKind(r.kind)
	return obj, w.Cluster.Client.Get(w.Context(), client.ObjectKey{Namespace: w.Namespace, Name: r.name}, obj)
}

// awaitStatus waits until a field of an object's status has a value.
func (w *world) awaitStatus(r resource, field string, want any) {
	w.Helper()
	w.Eventually(func() error {
		obj, err := w.fetch(r)
		if err != nil {
			return err
		}
		got, _, _ := unstructured.NestedFieldNoCopy(obj.Object, "status", field)
		return scene.Equal(fmt.Sprint(field, " in ", obj.Object["status"]), got, want)
	})
}

// patchStatus is how the programs' own command lines give orders.
func (w *world) patchStatus(r resource, kind types.PatchType, patch string) {
	w.Helper()
	obj, err := w.fetch(r)
	w.Must(err)
	w.Must(w.Cluster.Client.Status().Patch(w.Context(), obj, client.RawPatch(kind, []byte(patch))))
}

// app makes a ClusterIP Service, and a pod that answers with the same name.
func (w *world) app(name string) {
	pod := sandbox.Pod(w.Namespace, name, name)
	pod.Spec.Containers[0].Image = name
	w.Put(sandbox.Service(w.Namespace, name))
	w.Eventually(func() error { return w.Cluster.Client.Create(w.Context(), pod) })
}

// simulateAWS gives the next Hawser a simulated account whose VPC has the pods, and has it serve TargetGroupBindings.
func (w *world) simulateAWS(kubelet *sandbox.Kubelet) (_ *elbsim.Sim, newGroup func() *elbsim.Group) {
	sim := elbsim.Run(w.T, elbsim.Options{Backends: kubelet.Resolve})
	vpc := sim.AddVPC(elbsim.VPC{Subnets: []elbsim.Subnet{{CIDR: lab.PodRange}}})
	w.Must(w.Cluster.InstallCRDs(sandbox.TargetGroupBindingCRDs))
	w.Env, w.Args = sim.Env(), append(w.Args, "--target-group-bindings")
	return sim, func() *elbsim.Group {
		return sim.AddGroup(elbsim.GroupOptions{VPC: vpc, DeregistrationDelay: time.Second})
	}
}

func (w *world) targetGroupBinding(service string, group *elbsim.Group) {
	w.Apply(fmt.Sprintf(`{apiVersion: elbv2.k8s.aws/v1beta1, kind: TargetGroupBinding, metadata: {name: %s},
		spec: {targetGroupARN: %q, serviceRef: {name: %[1]s, port: 80}}}`, service, group.ARN))
}
