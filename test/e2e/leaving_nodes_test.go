package e2e

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/sandbox"
)

// spotNotice is what aws-node-termination-handler puts on a Spot instance that has two minutes left.
const spotNotice = "aws-node-termination-handler/spot-itn"

func (w *world) editNode(n sandbox.Node, change func(*corev1.Node)) {
	w.t.Helper()
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.Name}}
	w.edit(node, func() { change(node) })
}

func tainted(key string) func(*corev1.Node) {
	return func(n *corev1.Node) {
		n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	}
}

func cordoned(n *corev1.Node) { n.Spec.Unschedulable = true }

func labelledOut(n *corev1.Node) { n.Labels[corev1.LabelNodeExcludeBalancers] = "" }

// daemonSet runs the app web on each of the test's nodes.
func (w *world) daemonSet(inHostNetwork bool) *appsv1.DaemonSet {
	w.t.Helper()
	template := sandbox.PodTemplate("web")
	template.Labels["daemon"] = "true" // Or it would adopt the app's other pods.
	set := &appsv1.DaemonSet{ObjectMeta: w.meta("web"), Spec: appsv1.DaemonSetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: template,
	}}
	set.Spec.Template.Spec.HostNetwork = inHostNetwork
	w.ownNodes(&set.Spec.Template.Spec)
	w.create(set)
	return set
}

// switchOff ends a node without evicting its pods, once the load balancer has had time to catch up.
func (w *world) switchOff(n sandbox.Node) {
	w.t.Helper()
	time.Sleep(2 * lag)
	must(w.t, w.kubelet.RemoveNode(w.t.Context(), n.Name))
	time.Sleep(lag)
}

func (w *world) expectAllServed(load *elbsim.Load) {
	w.t.Helper()
	served, failed := load.Stop().Totals()
	w.t.Logf("%d of %d requests failed", failed, served+failed)
	if failed > 0 || served == 0 {
		w.t.Error("every request should have been served")
	}
}

func TestADaemonSetsNodeLeavesItsPoolBeforeItIsSwitchedOff(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		kind elbsim.TargetType
		mark func(*corev1.Node)
	}{
		"Host, the autoscaler":   {elbsim.InstanceTargets, tainted("ToBeDeletedByClusterAutoscaler")},
		"Host, the label":        {elbsim.InstanceTargets, labelledOut},
		"Host, a shutdown":       {elbsim.InstanceTargets, tainted("node.cloudprovider.kubernetes.io/shutdown")},
		"Pod, a Spot notice":     {elbsim.IPTargets, tainted(spotNotice)},
		"Pod, out of service":    {elbsim.IPTargets, tainted(corev1.TaintNodeOutOfService)},
		"Pod, a configured mark": {elbsim.IPTargets, tainted("example.com/retiring")},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			nodes := w.nodes(2)
			group := w.laggingGroup(c.kind)
			w.create(w.service("web"))
			w.daemonSet(c.kind == elbsim.InstanceTargets)
			w.start(w.configFlag("nodes: {leaving-taints: [example.com/retiring]}"))
			w.bind("web", group.ARN)
			load := w.load(group, 2)

			w.editNode(nodes[0], c.mark)
			w.expectSize(group, 1, quiet)
			w.switchOff(nodes[0])
			w.expectAllServed(load)
		})
	}
}

func TestOnlyADaemonSetsPodLeavesWithItsNodeAndItComesBack(t *testing.T) {
	w := newWorld(t)
	nodes := w.nodes(2)
	group := w.sim.AddGroup(elbsim.GroupOptions{})
	w.create(w.service("web"))
	w.daemonSet(false)
	w.podOn(nodes[0], "evicted-later", nil)
	w.start()
	w.bind("web", group.ARN)
	w.expectSize(group, 3, quiet)
	all := w.targets("web")

	w.editNode(nodes[0], labelledOut)
	var staying []string
	for _, pod := range w.pods("web") {
		if pod.Spec.NodeName != nodes[0].Name || pod.Name == "evicted-later" {
			staying = append(staying, net.JoinHostPort(pod.Status.PodIP, fmt.Sprint(sandbox.PodPort)))
		}
	}
	w.expectTargets(group, staying...)
	w.expectSteady(group, staying...)

	w.editNode(nodes[0], func(n *corev1.Node) { delete(n.Labels, corev1.LabelNodeExcludeBalancers) })
	w.expectTargets(group, all...)
}

func TestTheFloorHoldsWhenEveryNodeIsLeaving(t *testing.T) {
	w := newWorld(t)
	nodes := w.nodes(4)
	group := w.laggingGroup(elbsim.InstanceTargets)
	w.create(w.service("web"))
	w.daemonSet(true)
	w.start()
	b := w.bind("web", group.ARN)
	load := w.load(group, 4)
	w.expectCounts(b, v1beta1.TargetCounts{Wanted: 4, Registered: 4, Healthy: 4})

	for _, node := range nodes {
		w.editNode(node, tainted(spotNotice))
	}
	w.expectSize(group, 2, quiet)
	w.expectSteady(group, group.Targets()...)
	w.expectProblem(b, group.Targets()[0], "Retired", "marked to leave")
	w.expectAllServed(load)
}

func TestADaemonSetRollsPastANodeThatIsLabelledOut(t *testing.T) {
	w := newWorld(t)
	w.installWebhook()
	nodes := w.nodes(2)
	w.editNode(nodes[0], labelledOut)
	group := w.sim.AddGroup(elbsim.GroupOptions{Type: elbsim.InstanceTargets})
	w.create(w.service("web"))
	w.start()
	w.expectReady(w.bind("web", group.ARN))
	w.awaitWebhook("web")
	set := w.daemonSet(true)
	w.eventually(func() error {
		must(t, w.get(set))
		if set.Status.NumberAvailable != 2 {
			return fmt.Errorf("the DaemonSet is stuck: %+v", set.Status)
		}
		return nil
	})
	w.expectSteady(group, instances(sandbox.PodPort, nodes[1])...)
}

func TestACordonTakesOutOnlyANodeThatForwards(t *testing.T) {
	w := newWorld(t)
	nodes := w.nodes(2)
	forwarding, local := w.laggingGroup(elbsim.InstanceTargets), w.laggingGroup(elbsim.InstanceTargets)
	web, own := w.service("web"), w.service("own")
	web.Spec.Type, own.Spec.Type = corev1.ServiceTypeNodePort, corev1.ServiceTypeNodePort
	own.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
	w.create(web, own)
	w.podOn(nodes[1], "web", nil)
	for i, node := range nodes {
		pod := sandbox.Pod(w.ns, fmt.Sprint("own-", i), "own")
		pod.Spec.NodeName = node.Name
		w.create(pod)
	}
	w.start()
	w.bind("web", forwarding.ARN, w.selectOwnNodes)
	w.bind("own", local.ARN, w.selectOwnNodes)
	w.expectSize(local, 2, quiet)
	load := w.load(forwarding, 2)

	w.editNode(nodes[0], cordoned)
	w.expectTargets(forwarding, instances(web.Spec.Ports[0].NodePort, nodes[1])...)
	w.expectSteady(local, instances(own.Spec.Ports[0].NodePort, nodes...)...)
	w.switchOff(nodes[0])
	w.expectAllServed(load)
}

func TestTheConfigurationCanFitTheDefaultSleepIntoASpotNotice(t *testing.T) {
	w := newWorld(t)
	w.installWebhook()
	w.start(w.configFlag("drain-delays: {nlb: 80s, alb: 20s}"))
	for app, c := range map[string]struct {
		balancer elbsim.LoadBalancer
		change   func(*v1beta1.TargetBinding)
		seconds  int64
	}{
		"nlb": {elbsim.NLB, named("nlb"), 80},
		"alb": {elbsim.ALB, named("alb"), 20},
		"own": {elbsim.NLB, drainFor(time.Minute), 60},
	} {
		w.create(w.service(app))
		w.expectReady(w.bind(app, w.sim.AddGroup(elbsim.GroupOptions{LoadBalancer: c.balancer}).ARN, c.change))
		w.eventually(func() error {
			pod := sandbox.Pod(w.ns, "trial", app)
			must(t, w.Client.Create(t.Context(), pod, client.DryRunAll))
			hooks := pod.Spec.Containers[0].Lifecycle
			if hooks == nil {
				return errors.New("the pod has no hook")
			}
			got := []int64{hooks.PreStop.Sleep.Seconds, *pod.Spec.TerminationGracePeriodSeconds}
			if !slices.Equal(got, []int64{c.seconds, c.seconds + 30}) {
				return fmt.Errorf("%s: the sleep and the grace period are %v s", app, got)
			}
			return nil
		})
	}
}
