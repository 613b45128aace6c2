package e2e

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/sandbox"
)

// An address or a port in Kubernetes is missing, is one of several, or is no longer what it was.

func inMode(mode v1beta1.Mode) func(*v1beta1.TargetBinding) {
	return func(b *v1beta1.TargetBinding) { b.Spec.Mode = mode }
}

// nodePortService creates the Service, and returns it with its node port.
func (w *world) nodePortService(app string) (*corev1.Service, int32) {
	w.t.Helper()
	svc := w.service(app)
	svc.Spec.Type = corev1.ServiceTypeNodePort
	w.create(svc)
	return svc, svc.Spec.Ports[0].NodePort
}

// setAddresses replaces the internal addresses that a node lists.
func (w *world) setAddresses(node sandbox.Node, addresses ...string) {
	w.t.Helper()
	obj := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name}}
	must(w.t, w.get(obj))
	before := obj.DeepCopy()
	obj.Status.Addresses = nil
	for _, address := range addresses {
		obj.Status.Addresses = append(obj.Status.Addresses,
			corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: address})
	}
	must(w.t, w.Client.Status().Patch(w.t.Context(), obj, client.MergeFrom(before)))
}

func nodeAddresses(port int32, nodes ...sandbox.Node) []string {
	out := make([]string, len(nodes))
	for i, n := range nodes {
		out[i] = fmt.Sprintf("%s:%d", n.IP, port)
	}
	return out
}

func TestANodePortThatAnotherNamespaceTakesLeavesThePool(t *testing.T) {
	w := newWorld(t)
	w.nodes(2)
	group := w.sim.AddGroup(elbsim.GroupOptions{Type: elbsim.InstanceTargets})
	svc, port := w.nodePortService("web")
	other := w.neighbour()
	w.create(other.namespace())
	w.start()
	b := w.bind("web", group.ARN, w.selectOwnNodes, inMode(v1beta1.ModeNodePort))
	w.expectCounts(b, v1beta1.TargetCounts{Wanted: 2, Registered: 2, Healthy: 2})

	// The targets stay healthy throughout, so the floor would hold them if it had a say.
	w.edit(svc, func() { svc.Spec.Type, svc.Spec.Ports[0].NodePort = corev1.ServiceTypeClusterIP, 0 })
	taker := other.service("bank")
	taker.Spec.Type, taker.Spec.Ports[0].NodePort = corev1.ServiceTypeNodePort, port
	w.eventually(func() error { return w.Client.Create(t.Context(), taker) })
	w.expectTargets(group)
}

func TestNodesThatListNoAddressStayUntilTheyAreDeleted(t *testing.T) {
	w := newWorld(t)
	nodes := w.nodes(2)
	for i, node := range nodes {
		w.podOn(node, fmt.Sprint("web-", i), hostNetwork)
	}
	hosts, ports := w.sim.AddGroup(elbsim.GroupOptions{}), w.sim.AddGroup(elbsim.GroupOptions{})
	_, port := w.nodePortService("web")
	w.start()
	byHost := w.bind("web", hosts.ARN, inMode(v1beta1.ModeHost))
	byPort := w.bind("web", ports.ARN, named("ports"), inMode(v1beta1.ModeNodePort), w.selectOwnNodes)
	loads := []*elbsim.Load{w.serving(hosts, byHost, 2), w.serving(ports, byPort, 2)}

	for _, node := range nodes {
		w.setAddresses(node)
	}
	w.expectProblem(byHost, "node/"+nodes[1].Name, "UnusableNode", "address")
	w.expectProblem(byPort, "node/"+nodes[1].Name, "UnusableNode", "address")
	w.expectSteady(hosts, nodeAddresses(sandbox.PodPort, nodes...)...)
	w.expectDeregistered(ports)
	for _, load := range loads {
		w.expectNoLoss(load)
	}

	must(t, w.kubelet.RemoveNode(t.Context(), nodes[0].Name))
	w.expectTargets(hosts, nodeAddresses(sandbox.PodPort, nodes[1])...)
	w.expectTargets(ports, nodeAddresses(port, nodes[1])...)
}

func TestOfANodesAddressesTheOneInThePoolsNetworkIsRegistered(t *testing.T) {
	w := newWorld(t)
	node := w.node(sandbox.Node{})
	w.setAddresses(node, "192.168.7.1", node.IP)
	group := w.sim.AddGroup(elbsim.GroupOptions{})
	_, port := w.nodePortService("web")
	w.start()
	b := w.bind("web", group.ARN, inMode(v1beta1.ModeNodePort), w.selectOwnNodes)
	w.expectTargets(group, nodeAddresses(port, node)...)
	w.expectProblem(b, "node/"+node.Name, "AddressChosen", "192.168.7.1", "uses "+node.IP)
	w.expectReady(b)
	// The other address was never in, even for a moment.
	w.expectDeregistered(group)
}

func TestStatusNamesASliceOfHostNames(t *testing.T) {
	w := newWorld(t)
	group := w.sim.AddGroup(elbsim.GroupOptions{})
	w.external("web", "10.0.2.1")
	names := w.slice("web", "names", "db.example.com")
	names.AddressType = discoveryv1.AddressTypeFQDN
	w.create(names)
	w.start()
	b := w.bind("web", group.ARN)
	w.expectTargets(group, "10.0.2.1:8080")
	w.expectProblem(b, "endpointslice/names", "HostNames", "addressType IPv4")
}

func TestANamespaceThatIsRestoredIntoASecondClusterLeavesTheFirstOnesTargets(t *testing.T) {
	t.Parallel()
	// With no controller manager, the test chooses when Kubernetes deletes the restored slice.
	w := ownSite(t, sandbox.HawserCRDs).world(t)
	group := w.sim.AddGroup(elbsim.GroupOptions{})
	group.Register(elbsim.Target{ID: "10.0.2.1", Port: 8080}, elbsim.Target{ID: "10.0.2.2", Port: 8080})
	// The third pod has left the first cluster since the backup was made.
	slice := w.slice("web", "web-abcde", "10.0.2.1", "10.0.2.2", "10.0.2.3")
	slice.Labels[discoveryv1.LabelManagedBy] = "endpointslice-controller.k8s.io"
	for i := range slice.Endpoints {
		name := fmt.Sprint("web-", i)
		slice.Endpoints[i].TargetRef = &corev1.ObjectReference{
			Kind: "Pod", Namespace: w.ns, Name: name, UID: types.UID(name),
		}
	}
	w.create(w.service("web"), slice)
	b := w.bind("web", group.ARN)
	w.start()
	w.expectStatus(b, func(v1beta1.TargetBindingStatus) error { return nil })
	w.expectSteady(group, at8080("10.0.2.1", "10.0.2.2")...)
	w.expectProblem(b, "endpointslice/"+slice.Name, "RestoredSlice", "backup")

	w.remove(slice)
	w.expectSteady(group, at8080("10.0.2.1", "10.0.2.2")...)
	w.remove(b)
	w.expectNothingLeft()
	w.expectNoWritesBy(elbsim.DefaultAccessKey)
}
