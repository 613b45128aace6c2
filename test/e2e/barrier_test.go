package e2e

import (
	"fmt"
	"maps"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/sandbox"
)

// startElsewhere runs Hawser from a namespace of its own, since that one is never blocked.
func (w *world) startElsewhere(args ...string) {
	home, err := w.NewNamespace(w.t.Context(), "home", nil)
	must(w.t, err)
	w.hawser = w.RunHawser(w.t, sandbox.HawserOptions{
		Namespace: home,
		Env:       w.env,
		Args:      append(append([]string{"--namespaces=" + w.ns}, w.webhook.Args()...), args...),
	})
}

func (w *world) barrier() *admissionv1.MutatingWebhookConfiguration {
	barrier := &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: w.webhook.Name + "-bound"}}
	must(w.t, w.get(barrier))
	return barrier
}

func TestWhileNoReplicaAnswersOnlyBoundPodsWait(t *testing.T) {
	w := newWorld(t)
	w.installWebhook()
	w.startElsewhere()
	// More than one entry of the barrier holds.
	const services = 120
	group := w.sim.AddGroup(elbsim.GroupOptions{})
	for i := range services {
		w.create(w.service(fmt.Sprint("web-", i), annotation.TargetGroup, group.ARN))
	}
	w.eventually(func() error { return contains(fmt.Sprint(w.barrier().Webhooks), `"web-99"`) })
	w.eventually(func() error { return contains(fmt.Sprint(w.barrier().Webhooks), `"web-119"`) })
	version := w.barrier().ResourceVersion
	sandbox.Consistently(t, 6*quiet, func() error { return contains(w.barrier().ResourceVersion, version) })
	w.hawser.Kill()

	admit := func(pod *corev1.Pod) string { return fmt.Sprint(w.Client.Create(t.Context(), pod, client.DryRunAll)) }
	bare := sandbox.Pod(w.ns, "bare", "")
	bare.Labels = nil
	for _, app := range []string{"web-0", "web-99"} {
		must(t, contains(admit(sandbox.Pod(w.ns, "trial", app)), "bound.pods.hawser.dev"))
	}
	must(t, contains(admit(sandbox.Pod(w.ns, "trial", "web")), "<nil>"))
	must(t, contains(admit(bare), "<nil>"))
	for _, value := range []string{"disabled", "enabled"} {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.ns}}
		w.edit(namespace, func() { namespace.Labels[annotation.Rollouts] = value })
		w.eventually(func() error { return contains(admit(sandbox.Pod(w.ns, "trial", "web-0")), "<nil>") })
	}
}

func TestAWebhookThatWasNeverReachedBlocksNoPod(t *testing.T) {
	w := newWorld(t)
	w.installWebhook()
	w.create(w.service("web", annotation.TargetGroup, w.sim.AddGroup(elbsim.GroupOptions{}).ARN))
	// It listens elsewhere than the API server calls, which looks the same as a firewall.
	elsewhere, err := w.InstallWebhook(t.Context(), w.ns+"-unused", "nowhere")
	must(t, err)
	w.startElsewhere(fmt.Sprint("--webhook-port=", elsewhere.Port))
	w.expectLog("the API server does not reach the webhook")
	w.create(sandbox.Pod(w.ns, "web", "web"))
	w.awaitSeries("hawser_webhook_reachable", func(value float64) bool { return value == 0 })
}

func TestAWebhookThatIsCutOffLaterShowsInTheMetrics(t *testing.T) {
	w := newWorld(t)
	w.installWebhook()
	w.create(w.service("web", annotation.TargetGroup, w.sim.AddGroup(elbsim.GroupOptions{}).ARN))
	w.startElsewhere()
	w.awaitSeries("hawser_webhook_reachable", func(value float64) bool { return value == 1 })

	main := &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: w.webhook.Name}}
	w.edit(main, func() { *main.Webhooks[0].ClientConfig.URL += "-elsewhere" })
	w.awaitSeries("hawser_webhook_reachable", func(value float64) bool { return value == 0 })
	// Its pods go on waiting, since they would start unprotected.
	must(t, contains(fmt.Sprint(w.barrier().Webhooks), `"web"`))
}

// awaitSeries waits until a metric has series with these labels, and their sum is as wanted.
func (w *world) awaitSeries(name string, wanted func(float64) bool, labels ...string) {
	w.t.Helper()
	w.eventually(func() error {
		metrics, err := w.hawser.Metrics(w.t.Context())
		must(w.t, err)
		if sum, found := metrics.Sum(name, labels...); !found || !wanted(sum) {
			return fmt.Errorf("%s%v is %v (found: %t)", name, labels, sum, found)
		}
		return nil
	})
}

func TestAMistypedSelectorHoldsUpTheRolloutThatCameWithIt(t *testing.T) {
	w := newWorld(t)
	w.installWebhook()
	group := w.laggingGroup(elbsim.IPTargets)
	svc := w.service("web")
	w.create(svc)
	w.start()
	b := w.bind("web", group.ARN, drainFor(3*lag))
	w.awaitWebhook("web")
	web := w.deploy("web", 2)
	load := w.serving(group, b, 2)
	old := w.targets("web")

	w.edit(svc, func() { svc.Spec.Selector["app"] = "wbe" })
	w.expectHeld(b, 2, resolve.Replaced, "Nothing takes its place")
	w.edit(web, func() { newVersion(&web.Spec.Template) })
	w.eventually(func() error { return contains(fmt.Sprint(w.pods("web")), "NoSuccessor") })
	must(t, group.Holds(old...))
	w.expectOutput(
		w.scoped("explain", "deployment/web"),
		0,
		"its gate hawser.dev/web is shut",
		"Correct the Service's name",
	)

	w.edit(svc, func() { svc.Spec.Selector["app"] = "web" })
	w.rolledOut(web)
	w.expectNoLoss(load)
	w.expectSample("hawser_gates_waiting", 0)

	t.Log("after a switch that was meant, the pods that were left roll out freely")
	w.deploy("green", 2)
	w.edit(svc, func() { svc.Spec.Selector["app"] = "green" })
	w.edit(web, func() { newVersion(&web.Spec.Template) })
	w.rolledOut(web)
}

func TestARolloutWhosePodsTheBindingCannotUseWaits(t *testing.T) {
	for reason, slip := range map[string]func(*corev1.PodTemplateSpec){
		"NoSuccessor": func(pod *corev1.PodTemplateSpec) { pod.Labels["tier"] = "frnt" },
		"NoTarget":    func(pod *corev1.PodTemplateSpec) { pod.Spec.Containers[0].Ports[0].Name = "renamed" },
	} {
		t.Run(reason, func(t *testing.T) {
			w := newWorld(t)
			w.installWebhook()
			group := w.laggingGroup(elbsim.IPTargets)
			svc, web := w.service("web"), sandbox.Deployment(w.ns, "web", 2)
			svc.Spec.Selector = map[string]string{"app": "web", "tier": "front"}
			web.Spec.Template.Labels = maps.Clone(svc.Spec.Selector)
			w.create(svc)
			w.start()
			b := w.bind("web", group.ARN, drainFor(3*lag))
			w.awaitWebhook("web")
			w.create(web)
			w.rolledOut(web)
			load := w.serving(group, b, 2)
			w.edit(web, func() { slip(&web.Spec.Template) })
			w.eventually(func() error { return contains(fmt.Sprint(w.pods("web")), reason) })
			w.expectSize(group, 2, quiet)
			w.expectSample("hawser_gates_waiting", 1)
			waited := func(seconds float64) bool { return seconds >= quiet.Seconds() }
			w.awaitSeries("hawser_binding_gate_wait_seconds", waited, "binding="+w.ns+"/web")
			w.expectNoLoss(load)
		})
	}
}

func TestABindingThatNeverFoundItsPoolHoldsUpNoPod(t *testing.T) {
	w := newWorld(t)
	w.installWebhook()
	w.create(w.service("web"))
	w.start()
	w.expectStalled(w.bind("web", w.sim.AddGroup(elbsim.GroupOptions{}).ARN+"0"), "PoolNotFound")
	w.awaitWebhook("web")
	w.rolledOut(w.deploy("web", 2))
}
