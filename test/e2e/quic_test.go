package e2e

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/test/chart"
	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/proc"
	"hawser.dev/hawser/test/sandbox"
)

const serverIDVariable = "AWS_LBC_QUIC_SERVER_ID"

// enableQUIC labels the namespace, and installs the chart's own webhooks with their address moved to loopback.
func (w *world) enableQUIC() {
	w.t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.ns}}
	w.edit(namespace, func() { namespace.Labels[annotation.QUICInject] = "enabled" })
	port, err := proc.FreePort()
	must(w.t, err)
	w.webhook = sandbox.Webhook{Name: w.ns, Port: port}
	manifest, err := chart.Render(w.t.Context(), "elsewhere",
		chart.Values{"namespaces": []string{w.ns}, "fullnameOverride": w.ns, "webhook": chart.Values{"quic": true}},
		"--show-only=templates/webhook.yaml")
	must(w.t, err)
	configuration := &admissionv1.MutatingWebhookConfiguration{}
	must(
		w.t,
		yaml.Unmarshal([]byte(manifest[strings.Index(manifest, "apiVersion: admissionregistration"):]), configuration),
	)
	for i := range configuration.Webhooks {
		target := &configuration.Webhooks[i].ClientConfig
		*target = admissionv1.WebhookClientConfig{URL: new("https://" + proc.Loopback(port) + *target.Service.Path)}
	}
	w.create(configuration)
}

func (w *world) quicPod(name, address string, env ...corev1.EnvVar) *corev1.Pod {
	pod := sandbox.Pod(w.ns, name, "web")
	pod.Annotations = map[string]string{sandbox.PodIPAnnotation: address, annotation.QUICContainers: "app"}
	pod.Spec.Containers[0].Env = env
	return pod
}

// expectServerIDs waits until a group holds exactly these pods, each under the ID in its variable.
func (w *world) expectServerIDs(g *elbsim.Group, pods ...*corev1.Pod) {
	w.t.Helper()
	var want []string
	for _, pod := range pods {
		id, err := base64.StdEncoding.DecodeString(pod.Spec.Containers[0].Env[0].Value)
		must(w.t, err)
		want = append(want, fmt.Sprintf("%s 0x%x", pod.Annotations[sandbox.PodIPAnnotation], id))
	}
	w.eventually(func() error {
		var got []string
		for _, member := range g.Describe() {
			if member.State != elbsim.Draining {
				got = append(got, member.ID+" "+member.ServerID)
			}
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("the group holds %q, want %q", got, want)
		}
		return nil
	})
}

func TestAQUICGroupGetsEachPodUnderItsServerID(t *testing.T) {
	w := newWorld(t)
	group := w.sim.AddGroup(elbsim.GroupOptions{LoadBalancer: elbsim.NLB, Protocol: "TCP_QUIC"})
	group.Register(elbsim.Target{ID: "10.0.4.1", Port: 8080, ServerID: "0x0001020304050607"})
	running := w.quicPod("running", "10.0.4.1", corev1.EnvVar{Name: serverIDVariable, Value: "AAECAwQFBgc="})
	w.create(w.service("web"), running, w.quicPod("too-early", "10.0.4.9"))
	w.enableQUIC()
	w.start()
	b := w.bind("web", group.ARN)
	w.expectProblem(b, "pod/too-early", "NoServerID", annotation.QUICContainers, annotation.QUICInject)
	w.expectServerIDs(group, running)
	if writes := group.Calls().Writes(); len(writes) > 0 {
		t.Errorf("a running pod's target was written again: %+v", writes)
	}

	t.Log("a new pod gets an ID")
	w.eventually(func() error {
		trial := w.quicPod("trial", "10.0.4.2")
		if err := w.Client.Create(t.Context(), trial, client.DryRunAll); err != nil {
			return err
		}
		return contains(fmt.Sprint(trial.Spec.Containers[0].Env), serverIDVariable)
	})
	fresh := w.quicPod("fresh", "10.0.4.2", corev1.EnvVar{Name: "OTHER", Value: "kept"})
	w.create(fresh)
	w.expectServerIDs(group, running, fresh)
	w.expectOutput(w.scoped("plan"), 0, "2 unchanged", "Plan: 0 to register, 0 to adopt, 0 to deregister.")

	t.Log("while Hawser is down, another pod takes an address over")
	w.hawser.Kill()
	w.remove(running)
	w.expectGone(running)
	heir := w.quicPod("heir", "10.0.4.1", corev1.EnvVar{Name: serverIDVariable, Value: "/////////wA="})
	delete(heir.Annotations, annotation.QUICContainers)
	w.create(heir)
	w.start()
	w.expectServerIDs(group, heir, fresh)
	w.remove(b)
	w.expectTargets(group)
}
