package e2e

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/sandbox"
)

// installWebhook labels the namespace and registers the webhook. Call it before start.
func (w *world) installWebhook() {
	w.t.Helper()
	var err error
	w.webhook, err = w.InstallWebhook(w.t.Context(), w.ns, w.ns)
	must(w.t, err)
}

func (w *world) awaitWebhook(app string) {
	w.t.Helper()
	must(w.t, w.AwaitWebhook(w.t.Context(), sandbox.Pod(w.ns, "probe", app)))
}

func drainFor(d time.Duration) func(*v1beta1.TargetBinding) {
	return func(b *v1beta1.TargetBinding) { b.Spec.Drain = &v1beta1.Drain{Delay: &metav1.Duration{Duration: d}} }
}

// gatedPod creates a pod of the app web at an address, with gates that its user wrote.
func (w *world) gatedPod(name, address string, gates ...string) *corev1.Pod {
	w.t.Helper()
	pod := sandbox.Pod(w.ns, name, "web")
	pod.Annotations = map[string]string{sandbox.PodIPAnnotation: address}
	for _, gate := range gates {
		pod.Spec.ReadinessGates = append(pod.Spec.ReadinessGates,
			corev1.PodReadinessGate{ConditionType: corev1.PodConditionType(gate)})
	}
	w.create(pod)
	return pod
}

func (w *world) gateIs(
	pod *corev1.Pod, gate string, status corev1.ConditionStatus, reason string, parts ...string,
) error {
	must(w.t, w.get(pod))
	for _, c := range pod.Status.Conditions {
		if string(c.Type) == gate && c.Status == status && c.Reason == reason {
			return contains(c.Message, parts...)
		}
	}
	return fmt.Errorf("want %s=%s for %s, have %+v", gate, status, reason, pod.Status.Conditions)
}

func (w *world) expectGate(
	pod *corev1.Pod, gate string, status corev1.ConditionStatus, reason string, parts ...string,
) {
	w.t.Helper()
	w.eventually(func() error { return w.gateIs(pod, gate, status, reason, parts...) })
}

func TestAGateWaitsForItsOwnTargetsHealth(t *testing.T) {
	const gate = "hawser.dev/web"
	w := newWorld(t)
	w.sim.Configure(func(o *elbsim.Options) { o.ReadLag = 2 * time.Second })
	group := w.sim.AddGroup(elbsim.GroupOptions{ManualHealth: true})
	address := elbsim.Target{ID: "10.0.4.1", Port: 8080}
	w.start()
	w.create(w.service("web"))
	b := w.bind("web", group.ARN)
	pod := w.gatedPod("first", address.ID, gate)
	w.expectTargets(group, address.String())
	group.SetHealth(address, elbsim.Health{State: elbsim.Unhealthy, Reason: "Target.ResponseCodeMismatch"})
	w.expectGate(pod, gate, corev1.ConditionFalse, "Target.ResponseCodeMismatch", "unhealthy")
	group.SetHealth(address, elbsim.Health{State: elbsim.Healthy})
	w.expectGate(pod, gate, corev1.ConditionTrue, "Healthy")

	t.Log("a new pod gets the draining address, while reads still show the old one's health")
	must(t, w.Client.Delete(t.Context(), pod, client.GracePeriodSeconds(0)))
	w.expectTargets(group)
	pod = w.gatedPod("second", address.ID, gate)
	w.expectTargets(group, address.String())
	w.expectGate(pod, gate, corev1.ConditionFalse, "Elb.InitialHealthChecking")
	group.SetHealth(address, elbsim.Health{State: elbsim.Healthy})
	w.expectGate(pod, gate, corev1.ConditionTrue, "Healthy")

	t.Log("an open gate stays open, and a shut one opens when its binding is deleted")
	group.SetHealth(address, elbsim.Health{State: elbsim.Unhealthy, Reason: "Target.FailedHealthChecks"})
	waiting := w.gatedPod("third", "10.0.4.2", gate)
	w.expectProblem(b, address.String(), "Target.FailedHealthChecks")
	must(t, w.gateIs(pod, gate, corev1.ConditionTrue, "Healthy"))
	w.remove(b)
	w.expectGate(waiting, gate, corev1.ConditionTrue, "BindingDeleted")
}

func TestAGateNeverHangsWithoutAReason(t *testing.T) {
	for _, describe := range []bool{true, false} {
		t.Run(fmt.Sprint("may describe groups: ", describe), func(t *testing.T) {
			w := newWorld(t)
			w.targetGroupBindings = true
			if !describe {
				w.sim.Deny(elbsim.DescribeTargetGroups)
			}
			w.start()
			w.create(w.service("web"))
			arn := func(o elbsim.GroupOptions) string { return w.sim.AddGroup(o).ARN }
			w.bind("web", arn(elbsim.GroupOptions{LoadBalancer: elbsim.NoLoadBalancer}), named("detached"))
			w.bind("web", arn(elbsim.GroupOptions{HealthCheckDisabled: true}), named("unchecked"))
			w.bind("web", arn(elbsim.GroupOptions{Zones: []string{"eu-west-1b"}}), named("zone"))
			w.bind("web", arn(elbsim.GroupOptions{})+"0", named("missing"))
			w.applyTGB("theirs", arn(elbsim.GroupOptions{}), "", "")
			pod := w.gatedPod(
				"web",
				fmt.Sprint("10.0.4.", map[bool]int{true: 11, false: 12}[describe]),
				"hawser.dev/detached",
				"hawser.dev/unchecked",
				"hawser.dev/zone",
				"hawser.dev/missing",
				"target-health.elbv2.k8s.aws/theirs",
			)
			w.expectGate(pod, "hawser.dev/detached", corev1.ConditionTrue, "NoLoadBalancer")
			w.expectGate(pod, "hawser.dev/unchecked", corev1.ConditionTrue, "NoHealthCheck")
			w.expectGate(pod, "target-health.elbv2.k8s.aws/theirs", corev1.ConditionTrue, "Healthy")
			w.expectGate(pod, "hawser.dev/missing", corev1.ConditionFalse, "PoolNotFound")
			w.expectGate(pod, "hawser.dev/zone", corev1.ConditionFalse, "Target.NotInUse", "Zone")
			sandbox.Consistently(t, quiet,
				func() error { return w.gateIs(pod, "hawser.dev/zone", corev1.ConditionFalse, "Target.NotInUse") })
		})
	}
}

func TestTheWebhookProtectsNewPods(t *testing.T) {
	w := newWorld(t)
	w.installWebhook()
	group := w.sim.AddGroup(elbsim.GroupOptions{ManualHealth: true})
	svc := w.service("web")
	w.create(svc)
	w.gatedPod("before", "10.0.4.21")
	w.start()
	b := w.bind("web", group.ARN)
	w.expectStatus(b, func(s v1beta1.TargetBindingStatus) error {
		if s.UnprotectedPods == nil || *s.UnprotectedPods != 1 {
			return fmt.Errorf("want one unprotected pod: %+v", s)
		}
		return nil
	})
	w.awaitWebhook("web")

	pod := sandbox.Pod(w.ns, "after", "web")
	own := &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"quit"}}}}
	pod.Spec.TerminationGracePeriodSeconds = new(int64(10))
	pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: "own", Image: "own", Lifecycle: own})
	w.create(pod)
	if spec := pod.Spec; len(spec.ReadinessGates) != 1 || spec.Containers[0].Lifecycle.PreStop.Sleep.Seconds != 30 ||
		spec.Containers[1].Lifecycle.PreStop.Sleep != nil || *spec.TerminationGracePeriodSeconds != 40 {
		t.Errorf("wrong protection for an ALB: %+v", spec)
	}
	w.expectEvent("Service", "web", "DrainTooShort", "container own")
	unrelated := sandbox.Pod(w.ns, "unrelated", "other")
	w.create(unrelated)
	if len(unrelated.Spec.ReadinessGates) > 0 || unrelated.Spec.Containers[0].Lifecycle != nil {
		t.Errorf("an unrelated pod was changed: %+v", unrelated.Spec)
	}

	t.Log("a gate opens when its Service stops selecting the pod")
	w.expectGate(pod, "hawser.dev/web", corev1.ConditionFalse, "Elb.InitialHealthChecking")
	w.edit(svc, func() { svc.Spec.Selector["app"] = "other" })
	w.expectGate(pod, "hawser.dev/web", corev1.ConditionTrue, "NotSelected")

	t.Log("the webhook fails open")
	w.hawser.Kill()
	w.create(sandbox.Pod(w.ns, "meanwhile", "other"))
}

func TestOldTargetsStayUntilTheNewOnesAreHealthy(t *testing.T) {
	w := newWorld(t)
	group := w.sim.AddGroup(elbsim.GroupOptions{ManualHealth: true})
	w.start()
	blue := w.deploy("blue", 2)
	w.deploy("green", 1)
	svc := w.service("blue")
	w.create(svc)
	w.bind("blue", group.ARN)
	w.expectTargets(group, w.targets("blue")...)
	both := func() []string { return append(w.targets("blue"), w.targets("green")...) }

	w.edit(svc, func() { svc.Spec.Selector["app"] = "green" })
	w.expectTargets(group, both()...)
	w.expectSettled()
	w.hawser.Kill()
	w.start()
	w.expectSteady(group, both()...)
	w.scale(blue, 1)
	w.expectTargets(group, both()...)
	group.SetHealth(elbsim.Target{ID: w.pods("green")[0].Status.PodIP, Port: 8080},
		elbsim.Health{State: elbsim.Healthy})
	w.expectTargets(group, w.targets("green")...)

	t.Log("deleting the Service does not wait for health")
	w.edit(svc, func() { svc.Spec.Selector["app"] = "blue" })
	w.expectTargets(group, both()...)
	w.remove(svc)
	w.expectTargets(group)
}
