package e2e

import (
	"fmt"
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/sandbox"
)

const testLabel = "example.com/test"

// node adds a node that only this test's pods and bindings use.
func (w *world) node(n sandbox.Node) sandbox.Node {
	w.t.Helper()
	labels := map[string]string{testLabel: w.ns}
	maps.Copy(labels, n.Labels)
	n.Labels = labels
	n.Taints = append(n.Taints, corev1.Taint{Key: testLabel, Value: w.ns, Effect: corev1.TaintEffectNoSchedule})
	n, err := w.kubelet.AddNode(w.t.Context(), n)
	must(w.t, err)
	w.sim.AddInstance(elbsim.Instance{ID: n.InstanceID})
	return n
}

func (w *world) nodes(count int) []sandbox.Node {
	w.t.Helper()
	nodes := make([]sandbox.Node, count)
	for i := range nodes {
		nodes[i] = w.node(sandbox.Node{})
	}
	return nodes
}

// ownNodes keeps a pod to this test's nodes.
func (w *world) ownNodes(spec *corev1.PodSpec) {
	spec.NodeSelector = map[string]string{testLabel: w.ns}
	spec.Tolerations = []corev1.Toleration{{Key: testLabel, Value: w.ns}}
}

func (w *world) selectOwnNodes(b *v1beta1.TargetBinding) {
	b.Spec.NodeSelector = &metav1.LabelSelector{MatchLabels: map[string]string{testLabel: w.ns}}
}

func (w *world) podOn(node sandbox.Node, name string, change func(*corev1.PodSpec)) *corev1.Pod {
	w.t.Helper()
	pod := sandbox.Pod(w.ns, name, "web")
	pod.Spec.NodeName = node.Name
	if change != nil {
		change(&pod.Spec)
	}
	w.create(pod)
	return pod
}

func instances(port int32, nodes ...sandbox.Node) []string {
	out := make([]string, len(nodes))
	for i, n := range nodes {
		out[i] = fmt.Sprintf("%s:%d", n.InstanceID, port)
	}
	return out
}

func hostNetwork(spec *corev1.PodSpec) { spec.HostNetwork = true }

func TestHostModeRegistersTheNodesThatRunAPod(t *testing.T) {
	w := newWorld(t)
	nodes := w.nodes(3)
	group := w.sim.AddGroup(elbsim.GroupOptions{Type: elbsim.InstanceTargets, LoadBalancer: elbsim.NLB})
	addresses := w.sim.AddGroup(elbsim.GroupOptions{})
	group.Register(elbsim.Target{ID: nodes[0].InstanceID, Port: 8080}, elbsim.Target{ID: nodes[1].InstanceID, Port: 30})
	hostPort := func(spec *corev1.PodSpec) { spec.Containers[0].Ports[0].HostPort = 30 }
	w.podOn(nodes[0], "a", hostNetwork)
	first, second := w.podOn(nodes[1], "b", hostPort), w.podOn(nodes[1], "c", hostPort)
	svc := w.service("web")
	svc.Spec.ClusterIP = corev1.ClusterIPNone
	w.create(svc)
	w.start()
	w.bind("web", addresses.ARN, named("addresses"), func(b *v1beta1.TargetBinding) { b.Spec.Mode = v1beta1.ModeHost })
	w.expectTargets(addresses, nodes[0].IP+":8080", nodes[1].IP+":30")

	// With only the three actions, the group's type comes from its targets.
	w.sim.AllowOnly(elbsim.DescribeTargetHealth, elbsim.RegisterTargets, elbsim.DeregisterTargets)
	b := w.bind("web", group.ARN)
	w.expectCounts(b, v1beta1.TargetCounts{Wanted: 2, Registered: 2, Healthy: 2})
	w.remove(first)
	w.expectGone(first)
	w.expectSteady(group, nodes[0].InstanceID+":8080", nodes[1].InstanceID+":30")
	if writes := group.Calls().Writes(); len(writes) > 0 || b.Status.Mode != v1beta1.ModeHost {
		t.Errorf("mode %s, writes %v", b.Status.Mode, writes)
	}
	w.remove(second)
	w.podOn(nodes[2], "d", hostNetwork)
	w.expectTargets(group, instances(8080, nodes[0], nodes[2])...)
}

func TestNodePortMode(t *testing.T) {
	w := newWorld(t)
	ctx := t.Context()
	nodes, nameless := w.nodes(6), w.node(sandbox.Node{NoProviderID: true})
	group := w.sim.AddGroup(elbsim.GroupOptions{Type: elbsim.InstanceTargets})
	svc := w.service("web")
	svc.Spec.Type = corev1.ServiceTypeNodePort
	w.create(svc)
	port := svc.Spec.Ports[0].NodePort
	w.start()
	b := w.bind("web", group.ARN, w.selectOwnNodes)
	w.expectTargets(group, instances(port, nodes...)...)
	w.expectProblem(b, "node/"+nameless.Name, "UnusableNode", "providerID")
	w.expectReady(b)

	for i, exclude := range []func(*corev1.Node){
		func(n *corev1.Node) { n.Labels[corev1.LabelNodeExcludeBalancers] = "" },
		func(n *corev1.Node) {
			n.Spec.Taints = append(n.Spec.Taints,
				corev1.Taint{Key: "karpenter.sh/disrupted", Effect: corev1.TaintEffectNoSchedule})
		},
	} {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: nodes[i].Name}}
		w.edit(node, func() { exclude(node) })
	}
	must(t, w.kubelet.RemoveNode(ctx, nodes[2].Name))
	must(t, w.kubelet.SetNodeReady(ctx, nodes[3].Name, corev1.ConditionUnknown))
	w.expectTargets(group, instances(port, nodes[3:]...)...)
	group.SetHealth(elbsim.Target{ID: nodes[3].InstanceID, Port: port}, elbsim.Health{State: elbsim.Unhealthy})
	w.expectTargets(group, instances(port, nodes[4:]...)...)

	t.Log("every node turns Unknown")
	for _, n := range nodes[4:] {
		must(t, w.kubelet.SetNodeReady(ctx, n.Name, corev1.ConditionUnknown))
	}
	sandbox.Consistently(t, 3*quiet, func() error { return group.Holds(instances(port, nodes[4:]...)...) })
	for _, n := range nodes[4:] {
		must(t, w.kubelet.SetNodeReady(ctx, n.Name, corev1.ConditionTrue))
	}

	t.Log("traffic is kept local")
	w.podOn(nodes[5], "a", nil)
	w.edit(svc, func() { svc.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal })
	// Five nodes that still exist served a moment ago.
	w.expectHeld(b, 1, resolve.Replaced, "its floor of 2")
	w.edit(b, func() { b.Spec.MinServing = new(intstr.FromInt32(1)) })
	w.expectTargets(group, instances(port, nodes[5])...)
}

func TestInstanceGroupsThatCannotWorkNameTheFix(t *testing.T) {
	w := newWorld(t)
	node := w.nodes(1)[0]
	group := w.sim.AddGroup(elbsim.GroupOptions{Type: elbsim.InstanceTargets})
	pod := w.podOn(node, "a", nil)
	w.create(w.service("web"))
	w.start()
	b := w.bind("web", group.ARN)
	w.expectStalled(b, "NoHostPort", "hostPort", "NodePort")
	w.expectStalled(w.bind("web", group.ARN, named("pod"),
		func(b *v1beta1.TargetBinding) { b.Spec.Mode = v1beta1.ModePod }), "InvalidMode", "Host or NodePort")

	w.sim.AddInstance(elbsim.Instance{ID: node.InstanceID,
		VPC: w.sim.AddVPC(elbsim.VPC{Subnets: []elbsim.Subnet{{CIDR: "10.9.0.0/16"}}})})
	w.remove(pod)
	w.podOn(node, "b", hostNetwork)
	w.expectStalled(b, "TargetRefused", "group's VPC", "target type ip")
}

func TestEachGroupGetsItsOwnFamily(t *testing.T) {
	w := newWorld(t)
	four, six := w.sim.AddGroup(elbsim.GroupOptions{}), w.sim.AddGroup(elbsim.GroupOptions{IPv6: true})
	w.start()
	w.external("web", "10.0.2.1")
	w.create(w.slice("web", "six", "fd00:10::2"))
	w.external("old", "10.0.2.2")
	w.bind("web", four.ARN)
	w.bind("web", six.ARN, named("six"))
	w.expectTargets(four, "10.0.2.1:8080")
	w.expectTargets(six, "[fd00:10::2]:8080")
	w.expectStalled(w.bind("old", six.ARN), "WrongIPFamily", "dual-stack")
}

func TestAtTheQuota(t *testing.T) {
	w := newWorld(t)
	group := w.sim.AddGroup(elbsim.GroupOptions{Quota: 4})
	group.Register(vm)
	w.start()
	_, slice := w.external("web", "10.0.2.1", "10.0.2.2", "10.0.2.3", "10.0.2.4", "10.0.2.5")
	b := w.bind("web", group.ARN)
	w.expectStalled(b, "QuotaExceeded", "2 of 5 targets do not fit", "raise the quota")
	w.setEndpoints(slice, "10.0.2.6", "10.0.2.7", "10.0.2.8")
	w.expectTargets(group, append(at8080("10.0.2.6", "10.0.2.7", "10.0.2.8"), vm.String())...)
	w.expectReady(b)
}

func TestAGroupNamedByNameIsFollowed(t *testing.T) {
	w := newWorld(t)
	w.start()
	w.external("web", "10.0.2.1")
	b := w.bind("web", "", func(b *v1beta1.TargetBinding) { b.Spec.AWS.TargetGroupName = "web" })
	w.expectStalled(b, "InvalidPool", "spec.aws.region")
	w.edit(b, func() { b.Spec.AWS.Region = elbsim.DefaultRegion })
	w.expectStalled(b, "PoolNotFound", "named web")
	group := w.sim.AddGroup(elbsim.GroupOptions{Name: "web"})
	w.expectTargets(group, "10.0.2.1:8080")
	group = group.Recreate()
	w.expectTargets(group, "10.0.2.1:8080")
	w.expectReady(b)
	w.remove(b)
	w.expectNothingLeft()
}
