package webhook

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	evanphx "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/kubeview"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/cloud/aws"
	"hawser.dev/hawser/internal/cloud/octavia"
	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/rollout"
)

func binding(change func(*v1beta1.TargetBinding, *corev1.ServicePort)) []rollout.Binding {
	b := &v1beta1.TargetBinding{ObjectMeta: metav1.ObjectMeta{Name: "web"}}
	svc := &corev1.Service{Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80, NodePort: 30000}}}}
	b.Spec.AWS = &v1beta1.AWSPool{}
	svc.Spec.Selector = map[string]string{"app": "web"}
	change(b, &svc.Spec.Ports[0])
	return []rollout.Binding{{TargetBinding: b, Service: svc}}
}

func newPod(lifecycle *corev1.Lifecycle) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "web"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Lifecycle: lifecycle}}},
	}
}

func admit(t *testing.T, pod *corev1.Pod, bindings []rollout.Binding, nativeSleep bool) (*corev1.Pod, string) {
	t.Helper()
	clouds := cloud.Clouds{cloud.AWS: &aws.Cloud{}, cloud.Octavia: &octavia.Connector{Config: config.Default()}}
	native := func(context.Context) bool { return nativeSleep }
	operations, warnings := (&Handler{Clouds: clouds, NativeSleep: native}).protect(t.Context(), pod, bindings, nil)
	before, _ := json.Marshal(pod)
	text, _ := json.Marshal(operations)
	patch, err := evanphx.DecodePatch(text)
	if err == nil {
		text, err = patch.Apply(before)
	}
	after := &corev1.Pod{}
	if err != nil || json.Unmarshal(text, after) != nil {
		t.Fatal(err)
	}
	return after, strings.Join(warnings, "; ")
}

func TestWhatEachBindingGivesAPod(t *testing.T) {
	type port = corev1.ServicePort
	for name, c := range map[string]struct {
		change func(*v1beta1.TargetBinding, *port)
		gates  int
		sleep  int64
	}{
		"an unknown balancer": {func(*v1beta1.TargetBinding, *port) {}, 1, 180},
		"an ALB": {func(b *v1beta1.TargetBinding, _ *port) {
			b.Status.Balancer = v1beta1.BalancerApplication
		}, 1, 30},
		"Octavia, by pods": {func(b *v1beta1.TargetBinding, p *port) {
			b.Spec.AWS, b.Spec.Octavia, p.NodePort = nil, &v1beta1.OctaviaPool{}, 0
		}, 1, 30},
		"Octavia, by nodes": {func(b *v1beta1.TargetBinding, _ *port) {
			b.Spec.AWS, b.Spec.Octavia = nil, &v1beta1.OctaviaPool{}
		}, 0, 30},
		"NodePort": {func(b *v1beta1.TargetBinding, _ *port) {
			b.Status.Mode = v1beta1.ModeNodePort
		}, 0, 180},
		"a port it lacks": {func(_ *v1beta1.TargetBinding, p *port) {
			p.TargetPort = intstr.FromString("admin")
		}, 0, 180},
		"no delay": {func(b *v1beta1.TargetBinding, _ *port) {
			b.Spec.Drain = &v1beta1.Drain{Delay: &metav1.Duration{}}
		}, 1, 0},
		"under a second": {func(b *v1beta1.TargetBinding, _ *port) {
			b.Spec.Drain = &v1beta1.Drain{Delay: &metav1.Duration{Duration: time.Millisecond}}
		}, 1, 1},
	} {
		t.Run(name, func(t *testing.T) {
			pod, _ := admit(t, newPod(&corev1.Lifecycle{}), binding(c.change), true)
			// The API server may call the webhook again.
			pod, warnings := admit(t, pod, binding(c.change), true)
			var sleep, grace int64 = 0, 30
			if hook := pod.Spec.Containers[0].Lifecycle.PreStop; hook != nil {
				sleep, grace = hook.Sleep.Seconds, *pod.Spec.TerminationGracePeriodSeconds
			}
			if len(pod.Spec.ReadinessGates) != c.gates || sleep != c.sleep || grace != c.sleep+30 || warnings != "" {
				t.Errorf("gates %v, sleep %d, grace %d, warnings %q", pod.Spec.ReadinessGates, sleep, grace, warnings)
			}
		})
	}
}

func TestAPodThatIsNotSelectedYetGetsTheSleepIfItIsLikelyToBe(t *testing.T) {
	for name, c := range map[string]struct {
		selector, labels string
		port             int32
		sleeps           bool
	}{
		"green, beside blue":      {"app=web,colour=blue", "app=web,colour=green", 80, true},
		"with no colour yet":      {"app=web,colour=blue", "app=web", 80, true},
		"without the port":        {"app=web,colour=blue", "app=web,colour=green", 9, false},
		"two labels apart":        {"app=web,colour=blue", "app=db,colour=green", 80, false},
		"the selector's only one": {"app=web", "app=db", 80, false},
		"by its own label":        {"app=web", "app=db,hawser.dev/rollouts=enabled", 9, true},
	} {
		bindings, pod := binding(func(*v1beta1.TargetBinding, *corev1.ServicePort) {}), newPod(nil)
		bindings[0].Service.Spec.Selector, _ = labels.ConvertSelectorToLabelsMap(c.selector)
		pod.Labels, _ = labels.ConvertSelectorToLabelsMap(c.labels)
		pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: c.port}}
		pod, _ = admit(t, pod, bindings, true)
		if sleeps := pod.Spec.Containers[0].Lifecycle != nil; sleeps != c.sleeps || len(pod.Spec.ReadinessGates) > 0 {
			t.Errorf("%s: it sleeps: %t; its gates are %v", name, sleeps, pod.Spec.ReadinessGates)
		}
	}
}

func TestTheOldestKubeletPicksTheSleep(t *testing.T) {
	for kubelets, want := range map[string]bool{"v1.34.3 v1.30.0-eks-1": true, "v1.32.1 v1.29.15": false, "v1.31.0 ": true} {
		cluster := fake.NewClientBuilder()
		for i, kubelet := range strings.Split(kubelets, " ") {
			node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(i)}}
			node.Status.NodeInfo.KubeletVersion = kubelet
			trimmed, _ := kubeview.Trim(node)
			cluster.WithObjects(trimmed.(*corev1.Node))
		}
		if got := NativeSleep(version.MajorMinor(1, 32), cluster.Build())(t.Context()); got != want {
			t.Errorf("with the kubelets %s, the native sleep is used: %t", kubelets, got)
		}
	}
}
