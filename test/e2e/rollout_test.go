package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/sandbox"
)

// The drain delay is well above the lag, so that a busy machine does not fail these tests.
const (
	lag        = 2 * time.Second
	drainDelay = 15 * time.Second
)

func (w *world) laggingGroup(kind elbsim.TargetType) *elbsim.Group {
	return w.sim.AddGroup(elbsim.GroupOptions{Type: kind, StartLag: lag, StopLag: lag})
}

// load starts steady requests once a group has this many healthy targets.
func (w *world) load(group *elbsim.Group, healthy int) *elbsim.Load {
	w.t.Helper()
	w.eventually(func() error {
		if got := group.TargetsIn(elbsim.Healthy); len(got) != healthy {
			return fmt.Errorf("healthy: %v", got)
		}
		return nil
	})
	return group.StartLoad(40)
}

// finish stops the load once no pod is terminating and the load balancer has caught up.
func (w *world) finish(load *elbsim.Load) (served, failed int) {
	w.t.Helper()
	w.eventually(func() error {
		var pods corev1.PodList
		must(w.t, w.Client.List(w.t.Context(), &pods, client.InNamespace(w.ns)))
		for _, pod := range pods.Items {
			if pod.DeletionTimestamp != nil {
				return fmt.Errorf("%s is terminating", pod.Name)
			}
		}
		return nil
	})
	time.Sleep(lag)
	traffic := load.Stop()
	served, failed = traffic.Totals()
	w.t.Logf("%d requests served, %d failed %v", served, failed, traffic.Failed)
	return served, failed
}

func (w *world) expectNoLoss(load *elbsim.Load) {
	w.t.Helper()
	if served, failed := w.finish(load); failed > 0 || served == 0 {
		w.t.Errorf("%d of %d requests failed", failed, served+failed)
	}
}

func newVersion(template *corev1.PodTemplateSpec) { template.Spec.Containers[0].Image += "-next" }

func (w *world) evict(pod corev1.Pod) {
	w.t.Helper()
	must(w.t, w.Client.SubResource("eviction").Create(w.t.Context(), &pod, &policyv1.Eviction{}))
}

func TestWithoutTheWebhookARollingUpdateLosesRequests(t *testing.T) {
	w := newWorld(t)
	group := w.laggingGroup(elbsim.IPTargets)
	w.create(w.service("web", annotation.TargetGroup, group.ARN))
	w.start()
	web := w.deploy("web", 3)
	load := w.load(group, 3)
	w.edit(web, func() { newVersion(&web.Spec.Template) })
	w.rolledOut(web)
	if _, failed := w.finish(load); failed == 0 {
		t.Error("no request failed, so the other tests of this file prove nothing")
	}
}

func TestADeploymentLosesNoRequest(t *testing.T) {
	w := newWorld(t)
	w.installWebhook()
	group := w.laggingGroup(elbsim.IPTargets)
	svc := w.service("web", annotation.TargetGroup, group.ARN, annotation.DrainDelay, drainDelay.String())
	w.create(svc)
	// The webhook's address is one port, so the replica that stays has to be the one that serves it.
	hook := w.webhook
	w.kubeconfig, w.webhook = w.install(), sandbox.Webhook{}
	leader := w.start()
	w.expectLog("leading")
	w.webhook = hook
	standby := w.start()
	w.awaitWebhook("web")
	web := w.deploy("web", 3)
	w.deploy("green", 2)
	load := w.load(group, 3)

	t.Log("a rolling update, with the leader stopped in the middle")
	old := w.targets("web")
	w.edit(web, func() { newVersion(&web.Spec.Template) })
	w.eventually(func() error {
		if group.Holds(old...) == nil {
			return fmt.Errorf("the update has not begun")
		}
		return nil
	})
	if strings.Contains(standby.Log(), "leading") {
		t.Fatal("two replicas lead")
	}
	must(t, leader.Stop())
	w.rolledOut(web)

	t.Log("a scale-down, an eviction and a selector flip")
	w.scale(web, 2)
	w.evict(w.pods("web")[0])
	w.eventually(func() error {
		if got := group.TargetsIn(elbsim.Healthy); len(got) != 2 || group.Holds(w.targets("web")...) != nil {
			return fmt.Errorf("healthy: %v", got)
		}
		return nil
	})
	w.edit(svc, func() { svc.Spec.Selector["app"] = "green" })
	w.expectTargets(group, w.targets("green")...)
	w.expectNoLoss(load)
}

func TestAHostNetworkDaemonSetLosesNoRequest(t *testing.T) {
	w := newWorld(t)
	w.installWebhook()
	w.nodes(2)
	group := w.laggingGroup(elbsim.InstanceTargets)
	w.create(w.service("web"))
	w.start()
	w.expectReady(w.bind("web", group.ARN, drainFor(drainDelay)))
	w.awaitWebhook("web")
	set := &appsv1.DaemonSet{ObjectMeta: w.meta("web"), Spec: appsv1.DaemonSetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}},
		Template: sandbox.PodTemplate("web"),
	}}
	hostNetwork(&set.Spec.Template.Spec)
	w.ownNodes(&set.Spec.Template.Spec)
	w.create(set)
	rolledOut := func() error {
		must(t, w.get(set))
		s := set.Status
		if s.ObservedGeneration != set.Generation || s.UpdatedNumberScheduled != 2 || s.NumberAvailable != 2 {
			return fmt.Errorf("not rolled out: %+v", s)
		}
		return nil
	}
	w.eventually(rolledOut)
	load := w.load(group, 2)
	w.edit(set, func() { newVersion(&set.Spec.Template) })
	w.eventually(rolledOut)
	w.expectNoLoss(load)
}

func TestANodeDrainLosesNoRequest(t *testing.T) {
	w := newWorld(t)
	w.installWebhook()
	nodes := w.nodes(2)
	group := w.laggingGroup(elbsim.InstanceTargets)
	svc := w.service("web")
	svc.Spec.Type, svc.Spec.ExternalTrafficPolicy = corev1.ServiceTypeNodePort, corev1.ServiceExternalTrafficPolicyLocal
	w.create(svc)
	w.start()
	b := w.bind("web", group.ARN, drainFor(drainDelay), w.selectOwnNodes)
	w.expectReady(b)
	w.awaitWebhook("web")
	leaving := w.podOn(nodes[0], "a", nil)
	w.podOn(nodes[1], "b", nil)
	if len(leaving.Spec.ReadinessGates) > 0 || b.Status.Mode != v1beta1.ModeNodePort {
		t.Fatalf("mode %s has the gates %v", b.Status.Mode, leaving.Spec.ReadinessGates)
	}
	load := w.load(group, 2)

	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: nodes[0].Name}}
	w.edit(node, func() { node.Spec.Unschedulable = true })
	w.evict(*leaving)
	w.expectGone(leaving)
	must(t, w.kubelet.RemoveNode(t.Context(), node.Name))
	w.expectNoLoss(load)
	w.expectTargets(group, instances(svc.Spec.Ports[0].NodePort, nodes[1])...)
}

func TestAStandbyTakesOverFromAKilledOrPausedLeader(t *testing.T) {
	w := newWorld(t)
	group := w.sim.AddGroup(elbsim.GroupOptions{})
	w.env = w.sim.EnvAs("AKIDFIRST")
	first := w.start()
	_, slice := w.external("web", "10.0.2.1")
	w.expectReady(w.bind("web", group.ARN))
	w.env = w.sim.Env()
	w.start()

	must(t, first.Signal(syscall.SIGSTOP))
	w.setEndpoints(slice, "10.0.2.2")
	w.expectTargets(group, "10.0.2.2:8080")
	must(t, first.Signal(syscall.SIGCONT))
	if first.Wait() == nil {
		t.Error("a deposed leader should exit with an error")
	}
	if writes := group.Calls().By("AKIDFIRST").Writes(); len(writes) != 1 {
		t.Errorf("the deposed leader wrote: %v", writes)
	}
}
