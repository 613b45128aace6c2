package e2e

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/sandbox"
)

// Kubernetes says not to use pods or nodes that still serve. The pool must keep its floor.

// newLeaderWait is how long a new leader removes no living target that serves.
const newLeaderWait = 10 * time.Second

// serving starts steady requests once the binding, too, has seen this many healthy targets.
func (w *world) serving(group *elbsim.Group, b *v1beta1.TargetBinding, healthy int32) *elbsim.Load {
	w.t.Helper()
	w.expectCounts(b, v1beta1.TargetCounts{Wanted: healthy, Registered: healthy, Healthy: healthy})
	return w.load(group, int(healthy))
}

// expectHeld waits until a binding holds this many targets for a cause, and is not Ready.
func (w *world) expectHeld(b *v1beta1.TargetBinding, count int32, cause resolve.Cause, parts ...string) {
	w.t.Helper()
	w.expectStatus(b, func(s v1beta1.TargetBindingStatus) error {
		for _, p := range s.Problems {
			if s.Targets.Held == count && p.Reason == string(cause) && len(s.Conditions) > 1 {
				return contains(p.Message, parts...)
			}
		}
		return fmt.Errorf("want %d held as %s, have %+v", count, cause, s)
	})
}

// expectSize waits until a group has this many targets, and fails if that does not last.
func (w *world) expectSize(group *elbsim.Group, size int, lasting time.Duration) {
	w.t.Helper()
	check := func() error {
		if got := group.Targets(); len(got) != size {
			return fmt.Errorf("the group holds %v, want %d targets", got, size)
		}
		return nil
	}
	w.eventually(check)
	sandbox.Consistently(w.t, lasting, check)
}

func (w *world) failProbes(pods []corev1.Pod, fail bool) {
	w.t.Helper()
	for _, pod := range pods {
		w.edit(&pod, func() {
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, sandbox.FailProbeAnnotation, fmt.Sprint(fail))
		})
	}
}

func (w *world) taint(node sandbox.Node, key string) {
	w.t.Helper()
	obj := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name}}
	w.edit(obj, func() {
		obj.Spec.Taints = append(obj.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	})
}

func (w *world) countEvents(kind, reason string) (count int32) {
	w.t.Helper()
	var events corev1.EventList
	fields := client.MatchingFields{"involvedObject.kind": kind, "reason": reason}
	must(w.t, w.Client.List(w.t.Context(), &events, client.InNamespace(w.ns), fields))
	return int32(len(events.Items))
}

func TestNodesThatAreCutOffOneByOneStay(t *testing.T) {
	w := newWorld(t)
	nodes := w.nodes(5)
	pods, ports := w.laggingGroup(elbsim.IPTargets), w.laggingGroup(elbsim.InstanceTargets)
	for i, node := range nodes {
		w.podOn(node, fmt.Sprint("web-", i), nil)
	}
	// Its pods are on other nodes, since the stand-in for kube-proxy is not cut off with its node.
	w.deploy("api", 1)
	api := w.service("api")
	api.Spec.Type = corev1.ServiceTypeNodePort
	w.create(w.service("web"), api)
	w.start()
	byPod, byNode := w.bind("web", pods.ARN), w.bind("api", ports.ARN, w.selectOwnNodes)
	loads := []*elbsim.Load{w.serving(pods, byPod, 5), w.serving(ports, byNode, 5)}

	setAll := func(status corev1.ConditionStatus, apart time.Duration) {
		for _, node := range nodes {
			must(t, w.kubelet.SetNodeReady(t.Context(), node.Name, status))
			time.Sleep(apart)
		}
	}
	setAll(corev1.ConditionUnknown, 2*time.Second)
	w.expectHeld(byPod, 5, resolve.Silent, "stopped reporting", "until the load balancer calls it unhealthy")
	w.expectHeld(byNode, 5, resolve.Silent)
	time.Sleep(2 * quiet)
	setAll(corev1.ConditionTrue, 700*time.Millisecond)
	w.expectReady(byPod)
	w.expectReady(byNode)
	w.expectDeregistered(pods)
	w.expectDeregistered(ports)
	for _, load := range loads {
		w.expectNoLoss(load)
	}
}

func TestHalfStayWhenEveryProbeFails(t *testing.T) {
	w := newWorld(t)
	group := w.laggingGroup(elbsim.IPTargets)
	w.deploy("web", 4)
	svc := w.service("web", annotation.TargetGroup, group.ARN)
	w.create(svc)
	w.start()
	b := w.onlyBinding()
	load := w.serving(group, b, 4)

	pods := w.pods("web")
	w.failProbes(pods[:1], true)
	w.expectTargets(group, w.targets("web")[1:]...)
	w.failProbes(pods, true)
	w.expectHeld(b, 2, resolve.Retired, "containers are not ready", "its floor of 2", "minServing: 0")
	w.expectEvent("Service", "web", "TargetsHeld", "its floor of 2")
	w.expectOutput(w.scoped("explain", "service/web"), 0, "but held. Retired", "its floor of 2")
	w.expectOutput(w.scoped("plan"), 0, "! hold", "its floor of 2", "0 to deregister")
	metrics, err := w.hawser.Metrics(t.Context())
	must(t, err)
	if held, _ := metrics.Sum("hawser_held_targets", "cause=Retired"); held != 2 {
		t.Errorf("the metric counts %v held targets", held)
	}

	t.Log("a restart does not wear the floor down")
	w.hawser.Kill()
	w.start()
	w.expectSize(group, 2, newLeaderWait+2*quiet)
	if events := w.countEvents("Service", "TargetsHeld"); events != 1 {
		t.Errorf("%d events about one hold", events)
	}
	w.expectNoLoss(load)

	t.Log("minServing: 0 turns it off")
	w.edit(svc, func() { svc.Annotations[annotation.MinServing] = "0" })
	w.expectTargets(group)
	w.failProbes(pods, false)
	w.expectTargets(group, w.targets("web")...)
	w.expectReady(b)
}

func TestHalfStayWhenEveryNodeIsDisrupted(t *testing.T) {
	w := newWorld(t)
	old := w.nodes(4)
	group := w.laggingGroup(elbsim.InstanceTargets)
	for i, node := range old {
		w.podOn(node, fmt.Sprint("old-", i), nil)
	}
	svc := w.service("web")
	svc.Spec.Type, svc.Spec.ExternalTrafficPolicy = corev1.ServiceTypeNodePort, corev1.ServiceExternalTrafficPolicyLocal
	w.create(svc)
	w.start()
	b := w.bind("web", group.ARN, w.selectOwnNodes)
	load := w.serving(group, b, 4)

	for _, node := range old {
		w.taint(node, "karpenter.sh/disrupted")
	}
	w.expectHeld(b, 2, resolve.Retired, "marked to leave")
	w.expectSize(group, 2, quiet)

	t.Log("the rest leave as their replacements serve")
	replacements := w.nodes(2)
	for i, node := range replacements {
		w.podOn(node, fmt.Sprint("new-", i), nil)
	}
	w.expectTargets(group, instances(svc.Spec.Ports[0].NodePort, replacements...)...)
	w.expectReady(b)
	w.expectNoLoss(load)
}

func TestWithAFloorOfOneTheActivePodStaysUntilItsStandbyIsHealthy(t *testing.T) {
	w := newWorld(t)
	group := w.laggingGroup(elbsim.IPTargets)
	w.deploy("web", 3)
	pods := w.pods("web")
	w.failProbes(pods[1:], true)
	w.create(w.service("web"))
	w.start()
	b := w.bind("web", group.ARN, func(b *v1beta1.TargetBinding) { b.Spec.MinServing = new(intstr.FromInt32(1)) })
	load := w.serving(group, b, 1)

	w.failProbes(pods[:1], true)
	w.expectHeld(b, 1, resolve.Retired, "its floor of 1")
	w.failProbes(pods[1:2], false)
	w.expectTargets(group, pods[1].Status.PodIP+":8080")
	w.expectNoLoss(load)
}
