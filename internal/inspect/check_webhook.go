package inspect

import (
	"cmp"
	"context"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/access"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/plural"
	"hawser.dev/hawser/internal/rollout"
	"hawser.dev/hawser/internal/rollout/webhook"
)

// checkWebhook has the API server call the webhook. It fails open, so nothing else shows that it is out of reach.
func (inv *inventory) checkWebhook(ctx context.Context) []Finding {
	labels := map[string]string{}
	// The webhook does nothing for a binding that Hawser has not made, as after a hand-back.
	covered := inv.sorted(func(b *v1beta1.TargetBinding) bool {
		if _, read := labels[b.Namespace]; !read {
			labels[b.Namespace] = rollout.Scope{Reader: inv.Client}.Label(ctx, b.Namespace)
		}
		return b.UID != "" && b.DeletionTimestamp == nil && labels[b.Namespace] != annotation.RolloutsDisabled
	})
	asking := slices.DeleteFunc(
		slices.Clone(covered),
		func(b *v1beta1.TargetBinding) bool { return labels[b.Namespace] == "" },
	)
	f, usable := inv.checkWebhookConfiguration(ctx, asking)
	if !usable {
		return []Finding{f}
	}
	found := append(inv.checkBarrier(ctx), inv.tryWebhook(ctx, covered))
	for _, b := range covered {
		if n := ptr.Deref(b.Status.UnprotectedPods, 0); n > 0 {
			const message = "%s of %s %s the readiness gate, or may stop before the drain delay is over"
			pods, lack := plural.Count(n, "pod"), plural.Pick(n, "lacks", "lack")
			f := finding(Warning, "webhook", message, pods, nameOf(b), lack)
			const fix = "restart the workload once the webhook answers; hawser explain -n %s tb/%s names the pods"
			found = append(found, f.withFix(fix, b.Namespace, b.Name))
		}
	}
	return found
}

// checkWebhookConfiguration returns a finding if the API server cannot be calling the webhook.
func (inv *inventory) checkWebhookConfiguration(
	ctx context.Context, asking []*v1beta1.TargetBinding,
) (_ Finding, usable bool) {
	var configuration admissionv1.MutatingWebhookConfiguration
	err := inv.Client.Get(ctx, client.ObjectKey{Name: inv.Webhook}, &configuration)
	lacksBundle := func(w admissionv1.MutatingWebhook) bool { return len(w.ClientConfig.CABundle) == 0 }
	switch {
	case apierrors.IsNotFound(err) && len(asking) > 0:
		const message = "namespace %s asks for safe rollouts, and there is no MutatingWebhookConfiguration %s"
		return finding(Failure, "webhook", message, asking[0].Namespace, inv.Webhook).
			withFix("set the chart's webhook.enabled, or name it with --webhook-configuration"), false
	case apierrors.IsNotFound(err) && inv.serves(access.Webhook):
		return finding(Failure, "webhook", "the MutatingWebhookConfiguration %s is missing", inv.Webhook).
			withFix("upgrade the Helm release or apply config/install again"), false
	case apierrors.IsNotFound(err):
		return finding(OK, "webhook", "it is off, and no bound namespace asks for it"), false
	case err != nil:
		return finding(Unknown, "webhook", "%v", err), false
	case slices.ContainsFunc(configuration.Webhooks, lacksBundle):
		const message = "the MutatingWebhookConfiguration %s has no caBundle, so new pods are not protected"
		return finding(Failure, "webhook", message, inv.Webhook).
			withFix("a running Hawser fills it in, or cert-manager's injector does; see their logs"), false
	}
	return Finding{}, true
}

// checkBarrier is empty if all is well.
func (inv *inventory) checkBarrier(ctx context.Context) []Finding {
	name := inv.Webhook + webhook.BarrierSuffix
	err := inv.Client.Get(ctx, client.ObjectKey{Name: name}, &admissionv1.MutatingWebhookConfiguration{})
	if !apierrors.IsNotFound(err) {
		return nil
	}
	const message = "there is no MutatingWebhookConfiguration %s, so rollouts would not wait while Hawser is down"
	return []Finding{
		finding(Warning, "webhook", message, name).withFix("upgrade the Helm release or apply config/install again"),
	}
}

const reachFix = "see that Hawser's pods are ready, " +
	"and that firewalls and NetworkPolicies let the API server reach their webhook port"

// tryWebhook creates a pod, as a dry run, for the first binding that should change one.
func (inv *inventory) tryWebhook(ctx context.Context, covered []*v1beta1.TargetBinding) Finding {
	for _, b := range covered {
		pod := inv.trialPod(b)
		if pod == nil {
			continue
		}
		err := inv.Client.Create(ctx, pod, client.DryRunAll)
		if err != nil && strings.Contains(err.Error(), `required.pods.hawser.dev"`) {
			const message = "namespace %s requires the webhook, which does not answer, so no pod can start there: %v"
			return finding(Failure, "webhook", message, b.Namespace, err).withFix(reachFix)
		}
		if err != nil && strings.Contains(err.Error(), webhook.BarrierDomain) {
			const message = "the webhook does not answer, so no pod of a bound Service can start: %v"
			return finding(Failure, "webhook", message, err).withFix(reachFix)
		}
		if err != nil {
			return finding(Unknown, "webhook", "a trial pod (a dry run) was refused: %v", err)
		}
		if inv.isProtected(pod) {
			return finding(OK, "webhook", "it protected a trial pod (a dry run) in namespace %s", b.Namespace)
		}
		const message = "a trial pod (a dry run) in namespace %s came back unchanged, so new pods are not protected"
		return finding(Failure, "webhook", message, b.Namespace).withFix(reachFix)
	}
	return finding(Unknown, "webhook", "it is set up, and there is no protected binding to try it on")
}

// trialPod returns a pod that the webhook has to change, and that the restricted profile admits.
// It is nil if the binding changes none.
func (inv *inventory) trialPod(b *v1beta1.TargetBinding) *corev1.Pod {
	svc := inv.services[client.ObjectKey{Namespace: b.Namespace, Name: b.Spec.Service.Name}]
	query := resolve.Query{Binding: b, Traits: inv.Clouds.TraitsOf(b)}
	choice, err := resolve.Choose(resolve.Input{Query: query, Service: svc})
	port, mode := choice.Port, choice.Mode
	mayChangeNothing := cmp.Or(b.Status.Mode, mode) == v1beta1.ModeNodePort && b.Spec.Drain != nil
	if err != nil || len(svc.Spec.Selector) == 0 || mayChangeNothing {
		return nil
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:    b.Namespace,
			GenerateName: "hawser-check-",
			Labels:       svc.DeepCopy().Spec.Selector,
		},
		Spec: corev1.PodSpec{Containers: []corev1.Container{
			{
				Name:  "check",
				Image: "hawser-check",
				Ports: []corev1.ContainerPort{
					{Name: port.TargetPort.StrVal, ContainerPort: cmp.Or(port.TargetPort.IntVal, 8080)},
				},
				SecurityContext: &corev1.SecurityContext{
					RunAsNonRoot:             new(true),
					AllowPrivilegeEscalation: new(false),
					Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
					SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
				},
			},
		}},
	}
}

// isProtected reports whether a trial pod came back with a gate or a preStop hook.
func (inv *inventory) isProtected(pod *corev1.Pod) bool {
	for _, b := range inv.bindings {
		if slices.Contains(pod.Spec.ReadinessGates, corev1.PodReadinessGate{ConditionType: resolve.GateType(b.Name)}) {
			return true
		}
	}
	hasHook := func(c corev1.Container) bool { return c.Name == "check" && c.Lifecycle != nil }
	return slices.ContainsFunc(pod.Spec.Containers, hasHook)
}
