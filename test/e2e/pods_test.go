package e2e

import (
	"errors"
	"fmt"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/test/chart"
	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/sandbox"
)

func (w *world) expectUnprotected(b *v1beta1.TargetBinding, want int32) {
	w.t.Helper()
	w.expectStatus(b, func(s v1beta1.TargetBindingStatus) error {
		if s.UnprotectedPods == nil || *s.UnprotectedPods != want {
			return fmt.Errorf("want %d unprotected pods: %+v", want, s)
		}
		return nil
	})
}

func TestPodsThatStartBeforeTheSelectorNamesTheirRevisionLoseNoRequest(t *testing.T) {
	const revision = "rollouts-pod-template-hash"
	w := newWorld(t)
	w.installWebhook()
	group := w.laggingGroup(elbsim.IPTargets)
	svc := w.service("web")
	w.create(svc)
	w.start()
	b := w.bind("web", group.ARN, drainFor(drainDelay))
	w.expectReady(b)
	w.awaitWebhook("web")
	w.edit(svc, func() { svc.Spec.Selector[revision] = "blue" })
	w.eventually(func() error {
		trial := sandbox.Pod(w.ns, "trial", "web")
		must(t, w.Client.Create(t.Context(), trial, client.DryRunAll))
		if len(trial.Spec.ReadinessGates) > 0 {
			return errors.New("the webhook has not seen the new selector")
		}
		return nil
	})

	t.Log("as Argo Rollouts does, wait until the new pods are ready, and only then switch to them")
	green := sandbox.Deployment(w.ns, "web", 2)
	green.Spec.Template.Labels[revision] = "green"
	w.create(green)
	w.rolledOut(green)
	w.edit(svc, func() { svc.Spec.Selector[revision] = "green" })
	load := w.load(group, 2)
	w.evict(w.pods("web")[0])
	w.expectNoLoss(load)
	w.expectUnprotected(b, 0)
}

func TestJobsAndExemptPodsGetNeitherGateNorSleep(t *testing.T) {
	w := newWorld(t)
	w.installWebhook()
	group := w.sim.AddGroup(elbsim.GroupOptions{})
	svc := w.service("web")
	svc.Spec.Ports[0].TargetPort = intstr.FromInt32(sandbox.PodPort)
	w.create(svc)
	w.start()
	b := w.bind("web", group.ARN)
	w.expectReady(b)
	w.awaitWebhook("web")

	for _, name := range []string{"migrate", "serve"} {
		job := &batchv1.Job{ObjectMeta: w.meta(name), Spec: batchv1.JobSpec{Template: sandbox.PodTemplate("web")}}
		pod := &job.Spec.Template.Spec
		pod.RestartPolicy, pod.Containers[0].Name = corev1.RestartPolicyNever, name
		if name == "migrate" {
			pod.Containers[0].Ports = nil
		}
		w.create(job)
	}
	exempt := sandbox.Pod(w.ns, "exempt", "web")
	exempt.Labels[annotation.Rollouts] = "disabled"
	w.create(exempt)
	w.expectCounts(b, v1beta1.TargetCounts{Wanted: 3, Registered: 3, Healthy: 3})

	for _, pod := range w.pods("web") {
		gates, grace := len(pod.Spec.ReadinessGates), *pod.Spec.TerminationGracePeriodSeconds
		sleeps, serves := pod.Spec.Containers[0].Lifecycle != nil, pod.Spec.Containers[0].Name == "serve"
		if sleeps != serves || serves && (gates != 1 || grace != 60) || !serves && (gates != 0 || grace != 30) {
			t.Errorf("%s has %d gates and a grace period of %d s; it sleeps: %t", pod.Name, gates, grace, sleeps)
		}
	}
	w.expectUnprotected(b, 0)
}

func TestAPodWithAContainerThatStopsAtOnceCountsAsUnprotected(t *testing.T) {
	w := newWorld(t)
	pod := sandbox.Pod(w.ns, "meshed", "web")
	pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "hawser.dev/web"}}
	sleep := &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 15}}
	pod.Spec.Containers[0].Lifecycle = &corev1.Lifecycle{PreStop: sleep}
	pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: "proxy", Image: "proxy"})
	w.create(w.service("web"), pod)
	w.installWebhook()
	w.start()
	w.expectUnprotected(w.bind("web", w.sim.AddGroup(elbsim.GroupOptions{}).ARN, drainFor(drainDelay)), 1)
}

func TestTheChartCanLetANamespacesEditorsWriteBindings(t *testing.T) {
	w := newWorld(t)
	for _, role := range []string{"admin", "edit", "view"} {
		w.create(&rbacv1.RoleBinding{
			ObjectMeta: w.meta(role),
			RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: role},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: role}},
		})
	}
	may := func(user, subresource string) bool {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: user,
			ResourceAttributes: &authorizationv1.ResourceAttributes{
				Namespace: w.ns, Verb: "update", Group: "hawser.dev", Resource: "targetbindings",
				Subresource: subresource,
			},
		}}
		w.create(review)
		return review.Status.Allowed
	}
	values := chart.Values{"rbac": chart.Values{"aggregateToEdit": true}}
	manifest, err := chart.Render(t.Context(), w.ns, values, "--show-only=templates/editors.yaml")
	must(t, err)
	must(t, w.Apply(t.Context(), w.ns, manifest))
	w.eventually(func() error {
		if !may("admin", "") || !may("edit", "") {
			return errors.New("an administrator or an editor may not write bindings")
		}
		return nil
	})
	if may("view", "") || may("admin", "status") {
		t.Error("a viewer may write bindings, or an administrator their status")
	}
}

func TestCheckFailsWhileARequiredWebhookKeepsPodsOut(t *testing.T) {
	w := newWorld(t)
	w.installWebhook()
	w.create(w.service("web"))
	w.start()
	w.expectReady(w.bind("web", w.sim.AddGroup(elbsim.GroupOptions{}).ARN))
	w.awaitWebhook("web")
	w.hawser.Kill()

	configuration := &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: w.webhook.Name}}
	w.edit(configuration, func() {
		entry := &configuration.Webhooks[0]
		entry.Name, entry.FailurePolicy = "required.pods.hawser.dev", new(admissionv1.Fail)
	})
	w.eventually(func() error {
		err := w.Client.Create(t.Context(), sandbox.Pod(w.ns, "trial", "web"), client.DryRunAll)
		return contains(fmt.Sprint(err), "failed calling webhook")
	})
	check := w.scoped("check", "--webhook-configuration="+w.webhook.Name, "--probe-writes=false")
	w.expectOutput(check, 1, "✗ webhook", "no pod can start there")
}
