package sandbox

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Annotations that steer the stand-in kubelet.
const (
	// PodIPAnnotation pins a pod's addresses, separated by commas.
	PodIPAnnotation = "sandbox.hawser.dev/ip"
	// UnreadyAnnotation, when "true", fails the pod's readiness and makes its server answer 503.
	UnreadyAnnotation = "sandbox.hawser.dev/unready"
	// FailProbeAnnotation, when "true", fails the pod's readiness while its server goes on answering.
	FailProbeAnnotation = "sandbox.hawser.dev/fail-probe"
)

// runningPod is what stands in for a pod's containers: a server that answers with the pod's name.
type runningPod struct {
	uid    types.UID
	spec   *corev1.PodSpec
	ips    []string
	server *httptest.Server
	// stop ends what KubeletOptions.Run started. It may be nil.
	stop    func()
	unready atomic.Bool
	// terminating is when the deletion was first seen. Only the pod's worker touches it.
	terminating time.Time
}

// SetPodReady passes or fails a pod's readiness probe.
func (k *Kubelet) SetPodReady(ctx context.Context, namespace, name string, ready bool) error {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"%t"}}}`, UnreadyAnnotation, !ready)
	_, err := k.client.CoreV1().Pods(namespace).Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

func (k *Kubelet) syncPod(ctx context.Context, name cache.ObjectName) error {
	pod, err := k.pods.Pods(name.Namespace).Get(name.Name)
	if err != nil {
		k.stopPod(name)
		return client.IgnoreNotFound(err)
	}
	k.mu.Lock()
	running := k.running[name]
	k.mu.Unlock()
	node, ours := k.node(pod.Spec.NodeName)
	finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	if running != nil && (running.uid != pod.UID || !ours || finished) {
		k.stopPod(name)
		running = nil
	}

	silent := node.ready == corev1.ConditionUnknown
	switch {
	case !ours, silent && running == nil:
		return nil
	case pod.DeletionTimestamp != nil && !silent:
		if left := timeLeft(pod, running); left > 0 {
			k.queue.AddAfter(name, left)
			break
		}
		k.stopPod(name)
		return k.finishPod(ctx, pod)
	case finished:
		return nil
	case running == nil:
		running, err = k.startPod(name, pod, node.Node)
		if err != nil {
			return err
		}
	}
	running.unready.Store(pod.Annotations[UnreadyAnnotation] == "true")
	return k.writeStatus(ctx, pod, runningStatus(pod, running, node))
}

func (k *Kubelet) startPod(name cache.ObjectName, pod *corev1.Pod, node Node) (*runningPod, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	running := &runningPod{uid: pod.UID, spec: &pod.Spec}
	switch pinned := pod.Annotations[PodIPAnnotation]; {
	case pod.Spec.HostNetwork:
		running.ips = node.addresses()
	case pinned != "":
		running.ips = strings.Split(pinned, ",")
	default:
		for _, r := range k.podRanges {
			ip, err := r.next(func(ip string) bool { return k.podAt(ip) != nil })
			if err != nil {
				return nil, err
			}
			running.ips = append(running.ips, ip)
		}
	}
	if k.run != nil {
		var err error
		if running.stop, err = k.run(name.Name, net.JoinHostPort(running.ips[0], strconv.Itoa(PodPort))); err != nil {
			return nil, err
		}
	}
	running.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if running.unready.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = io.WriteString(w, name.String())
	}))
	k.running[name] = running
	return running, nil
}

// podAt finds the pod that has an address of its own. The caller holds mu.
func (k *Kubelet) podAt(ip string) *runningPod {
	for _, pod := range k.running {
		if !pod.spec.HostNetwork && slices.Contains(pod.ips, ip) {
			return pod
		}
	}
	return nil
}

// stopPod refuses new connections and finishes the open requests, as a good server does on SIGTERM.
func (k *Kubelet) stopPod(name cache.ObjectName) {
	k.mu.Lock()
	running := k.running[name]
	delete(k.running, name)
	k.mu.Unlock()
	if running == nil {
		return
	}
	running.server.Close()
	if running.stop != nil {
		running.stop()
	}
}

// timeLeft says how much longer a deleted pod serves: its preStop sleep, within the grace period.
func timeLeft(pod *corev1.Pod, running *runningPod) time.Duration {
	if running == nil {
		return 0
	}
	if running.terminating.IsZero() {
		running.terminating = time.Now()
	}
	grace := time.Duration(*pod.DeletionGracePeriodSeconds) * time.Second
	return min(preStopSleep(pod), grace) - time.Since(running.terminating)
}

var sleepCommand = regexp.MustCompile(`\bsleep (\d+)`)

// preStopSleep returns the longest of the containers' sleeps, native or written as a command.
func preStopSleep(pod *corev1.Pod) (longest time.Duration) {
	for _, container := range pod.Spec.Containers {
		if container.Lifecycle == nil || container.Lifecycle.PreStop == nil {
			continue
		}
		switch hook := container.Lifecycle.PreStop; {
		case hook.Sleep != nil:
			longest = max(longest, time.Duration(hook.Sleep.Seconds)*time.Second)
		case hook.Exec != nil:
			if match := sleepCommand.FindStringSubmatch(strings.Join(hook.Exec.Command, " ")); match != nil {
				d, _ := time.ParseDuration(match[1] + "s")
				longest = max(longest, d)
			}
		}
	}
	return longest
}

// finishPod reports the containers' exit, then lets the API server drop the pod.
func (k *Kubelet) finishPod(ctx context.Context, pod *corev1.Pod) error {
	status := pod.Status.DeepCopy()
	if status.Phase != corev1.PodFailed {
		status.Phase = corev1.PodSucceeded
	}
	setPodCondition(status, corev1.ContainersReady, false)
	setPodCondition(status, corev1.PodReady, false)
	for i := range status.ContainerStatuses {
		container := &status.ContainerStatuses[i]
		container.Ready, container.Started = false, new(false)
		container.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Completed"}}
	}
	if err := k.writeStatus(ctx, pod, status); err != nil {
		return err
	}
	return client.IgnoreNotFound(k.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)),
		Preconditions:      metav1.NewUIDPreconditions(string(pod.UID)),
	}))
}

// writeStatus is a compare-and-swap, so it never undoes a controller's change to a readiness gate.
func (k *Kubelet) writeStatus(ctx context.Context, pod *corev1.Pod, status *corev1.PodStatus) error {
	if equality.Semantic.DeepEqual(&pod.Status, status) {
		return nil
	}
	pod = pod.DeepCopy()
	pod.Status = *status
	_, err := k.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return client.IgnoreNotFound(err)
}

func runningStatus(pod *corev1.Pod, running *runningPod, node nodeState) *corev1.PodStatus {
	status := pod.Status.DeepCopy()
	status.Phase = corev1.PodRunning
	if status.StartTime == nil {
		status.StartTime = new(metav1.Now())
	}
	status.HostIP, status.HostIPs = node.IP, nil
	for _, ip := range node.addresses() {
		status.HostIPs = append(status.HostIPs, corev1.HostIP{IP: ip})
	}
	status.PodIP, status.PodIPs = running.ips[0], nil
	for _, ip := range running.ips {
		status.PodIPs = append(status.PodIPs, corev1.PodIP{IP: ip})
	}

	containersReady := !running.unready.Load() && pod.Annotations[FailProbeAnnotation] != "true"
	status.ContainerStatuses = nil
	for _, container := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, Image: container.Image, Ready: containersReady, Started: new(true),
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: *status.StartTime}},
		})
	}
	setPodCondition(status, corev1.PodScheduled, true)
	setPodCondition(status, corev1.PodInitialized, true)
	setPodCondition(status, corev1.ContainersReady, containersReady)
	setPodCondition(status, corev1.PodReady, containersReady && gatesOpen(pod) && node.ready == corev1.ConditionTrue)
	return status
}

func gatesOpen(pod *corev1.Pod) bool {
	return !slices.ContainsFunc(pod.Spec.ReadinessGates, func(gate corev1.PodReadinessGate) bool {
		return !PodCondition(pod, gate.ConditionType)
	})
}

// PodCondition reports whether one of a pod's conditions is True.
func PodCondition(pod *corev1.Pod, kind corev1.PodConditionType) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == kind && c.Status == corev1.ConditionTrue
	})
}

func setPodCondition(status *corev1.PodStatus, kind corev1.PodConditionType, holds bool) {
	want := corev1.PodCondition{Type: kind, Status: corev1.ConditionFalse, LastTransitionTime: metav1.Now()}
	if holds {
		want.Status = corev1.ConditionTrue
	}
	i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
	if i < 0 {
		status.Conditions = append(status.Conditions, want)
	} else if status.Conditions[i].Status != want.Status {
		status.Conditions[i] = want
	}
}
