//go:build nodes

package nodes

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/test/elbsim"
)

func TestAFailedProbeRestartsItsContainerWithoutTheSleep(t *testing.T) {
	t.Parallel()
	a := newApp(t, "")
	a.service.Annotations[annotation.DrainDelay] = "180s"
	fails := &corev1.Probe{
		ProbeHandler:  corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(1)}},
		PeriodSeconds: 1, FailureThreshold: 1,
	}
	liveness, startup := worker(), worker()
	liveness.Name, liveness.LivenessProbe = "liveness", fails
	startup.Name, startup.StartupProbe = "startup", fails
	a.pod.Containers = append(a.pod.Containers, liveness, startup)
	a.deployment.Spec.Replicas = new(int32(1))
	a.start()

	for _, name := range []string{liveness.Name, startup.Name} {
		lasted := a.lifeOf(name)
		t.Logf("the container with a failing %s probe was stopped after %s", name, lasted)
		// Waiting out the pod's own grace period would take 30 s, and the sleep 180 s.
		if lasted >= 25*time.Second {
			t.Error("its restart waited for the sleep")
		}
	}
}

// lifeOf waits until a container has been stopped, and returns how long it ran.
func (a *app) lifeOf(container string) (lasted time.Duration) {
	a.t.Helper()
	a.eventually(func() error {
		pods, err := podsIn(a.t.Context(), a.namespace.Name)
		must(a.t, err)
		for _, pod := range pods {
			for _, status := range pod.Status.ContainerStatuses {
				run := status.LastTerminationState.Terminated
				if status.Name == container && run != nil {
					lasted = run.FinishedAt.Sub(run.StartedAt.Time)
					return nil
				}
			}
		}
		return fmt.Errorf("container %s has not been restarted", container)
	})
	return lasted
}

func TestAServingSidecarLosesNoRequest(t *testing.T) {
	t.Parallel()
	a := newApp(t, "")
	sidecar := webServer("sidecar")
	sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	// The kubelet stops a sidecar once the other containers have ended, which this one does at once.
	quick := worker()
	quick.Lifecycle = preStop("true")
	a.pod.InitContainers, a.pod.Containers = []corev1.Container{sidecar}, []corev1.Container{quick}
	a.expectLosslessUpdate()
}

func TestAContainerWhoseOwnHookSleepsTooBrieflyLosesNoRequest(t *testing.T) {
	t.Parallel()
	a := newApp(t, "")
	a.pod.Containers[0].Lifecycle = preStop("sh", "-c", "sleep 1; killall httpd")
	a.expectLosslessUpdate()
}

func TestAContainerWhoseOwnScriptStopsItAtOnceLosesNoRequest(t *testing.T) {
	t.Parallel()
	a := newApp(t, "")
	a.pod.Containers[0].Lifecycle = preStop("sh", "-ec", "killall httpd; sleep 25")
	a.expectLosslessUpdate()
}

func TestAHookThatCannotBeLengthenedIsCountedAndNamed(t *testing.T) {
	t.Parallel()
	a := newApp(t, "")
	a.pod.Containers[0].Lifecycle = preStop("killall", "httpd")
	a.pod.Containers = append(a.pod.Containers, worker())
	a.deployment.Spec.Replicas = new(int32(1))
	a.start()
	load := a.load(1)
	a.eventually(func() error {
		b, err := a.binding()
		must(t, err)
		count, problems := b.Status.UnprotectedPods, fmt.Sprint(b.Status.Problems)
		if count == nil || *count != 1 || !strings.Contains(problems, "container web") {
			return fmt.Errorf("the status is %+v", b.Status)
		}
		return nil
	})
	a.update()
	_, failed := a.finish(load)
	if failed == 0 {
		t.Error("no request failed, so the pod should count as protected")
	}
}

func TestWithLocalTrafficAnOldPodServesUntilItsSuccessorsNodeIsHealthy(t *testing.T) {
	t.Parallel()
	a := newApp(t, "")
	a.service.Spec.Type = corev1.ServiceTypeNodePort
	a.service.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
	a.service.Annotations[annotation.Mode] = string(v1beta1.ModeNodePort)
	a.service.Annotations[annotation.DrainDelay] = "40s"
	a.deployment.Spec.Replicas = new(int32(1))
	a.pod.NodeName = nodeNames[0]
	a.group.Configure(func(o *elbsim.GroupOptions) { o.StartLag = 3 * lag })
	a.start()
	load := a.load(1)

	a.pod.NodeName = nodeNames[1]
	a.update()
	a.expectNoLoss(load)
}
