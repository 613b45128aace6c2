package sandbox

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/test/proc"
)

// RolloutsLabel, set to "disabled" on a namespace, keeps its pods from Hawser's webhook.
const RolloutsLabel = "hawser.dev/rollouts"

// Webhook is a MutatingWebhookConfiguration that points at a loopback port.
type Webhook struct {
	Name string
	Port int
}

// Args returns the flags that make Hawser serve the webhook.
func (w Webhook) Args() []string {
	return []string{
		"--webhook-bind-host=127.0.0.1",
		"--webhook-port=" + strconv.Itoa(w.Port),
		"--webhook-configuration=" + w.Name,
	}
}

// InstallWebhook registers Hawser's pod webhook as the chart does, leaving the CA
// bundle for Hawser to fill in. Naming namespaces narrows it to them, as parallel tests need.
func (c *Cluster) InstallWebhook(ctx context.Context, name string, namespaces ...string) (Webhook, error) {
	port, err := proc.FreePort()
	if err != nil {
		return Webhook{}, err
	}
	selector := &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
		{Key: RolloutsLabel, Operator: metav1.LabelSelectorOpNotIn, Values: []string{"disabled"}},
	}}
	if len(namespaces) > 0 {
		selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{
			Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: namespaces,
		})
	}
	barrier := &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: name + "-bound"}}
	if err := c.Client.Create(ctx, barrier); err != nil {
		return Webhook{}, err
	}
	return Webhook{Name: name, Port: port}, c.Client.Create(ctx, &admissionv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Webhooks: []admissionv1.MutatingWebhook{
			{
				Name: "pods.hawser.dev",
				ClientConfig: admissionv1.WebhookClientConfig{
					URL: new(fmt.Sprintf("https://%s/mutate-pods", proc.Loopback(port))),
				},
				FailurePolicy:           new(admissionv1.Ignore),
				SideEffects:             new(admissionv1.SideEffectClassNone),
				AdmissionReviewVersions: []string{"v1"},
				NamespaceSelector:       selector,
				Rules: []admissionv1.RuleWithOperations{
					{
						Operations: []admissionv1.OperationType{admissionv1.Create},
						Rule: admissionv1.Rule{
							APIGroups:   []string{""},
							APIVersions: []string{"v1"},
							Resources:   []string{"pods"},
						},
					},
				},
			},
		},
	})
}

// AwaitWebhook waits until a pod like this one would get a readiness gate or a preStop hook. The
// webhook fails open, so pods made any earlier go unprotected without a word. No pod is created.
func (c *Cluster) AwaitWebhook(ctx context.Context, pod *corev1.Pod) error {
	return Await(ctx, Patience, func() error {
		trial := pod.DeepCopy()
		if err := c.Client.Create(ctx, trial, client.DryRunAll); err != nil {
			return err
		}
		if len(trial.Spec.ReadinessGates) == len(pod.Spec.ReadinessGates) && preStopSleep(trial) == preStopSleep(pod) {
			return errors.New("the webhook gives the pod neither a readiness gate nor a preStop sleep")
		}
		return nil
	})
}
