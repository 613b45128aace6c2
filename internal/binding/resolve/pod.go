package resolve

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/cloud"
)

// Pod is the part of a Pod that matters here.
type Pod struct {
	UID         types.UID
	Node        string
	Addresses   []string
	HostNetwork bool
	Ports       []corev1.ContainerPort
	// Ready is the pod's own condition, which takes its gates and its node into account.
	Ready bool
	// ReadySince is when its containers became ready, if ContainersReady.
	ContainersReady bool
	ReadySince      time.Time
	// Terminating means that it was deleted or has finished. TerminatingSince is set for a deleted one.
	Terminating      bool
	TerminatingSince time.Time
	// Finished means that its address may be another pod's by now.
	Finished bool
	Gates    []PodGate
	// Containers are those that run until the pod ends, sidecars included.
	Containers []Container
	// Sleep is how long the last of them is known to run after the pod's deletion.
	Sleep time.Duration
	// Job and DaemonSet say what kind of controller made it.
	Job, DaemonSet bool
	// Exempt means that its label keeps it from the webhook.
	Exempt bool
}

// Container is the part of a container that matters here.
type Container struct {
	Name    string
	Ports   []corev1.ContainerPort
	PreStop bool
	// Sleep is how long it is known to run after its pod's deletion.
	Sleep    time.Duration
	ServerID cloud.ServerID
}

// PodGate is one readiness gate of a pod.
type PodGate struct {
	Type corev1.PodConditionType
	Open bool
}

// NewPod trims a Pod.
func NewPod(p *corev1.Pod) Pod {
	finished := p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed
	out := Pod{
		UID: p.UID, Node: p.Spec.NodeName, HostNetwork: p.Spec.HostNetwork,
		Terminating: p.DeletionTimestamp != nil || finished, Finished: finished,
	}
	for _, ip := range p.Status.PodIPs {
		out.Addresses = append(out.Addresses, canonical(ip.IP))
	}
	if owner := metav1.GetControllerOfNoCopy(p); owner != nil {
		out.Job, out.DaemonSet = owner.Kind == "Job", owner.Kind == "DaemonSet"
	}
	out.Exempt = p.Labels[annotation.Rollouts] == annotation.RolloutsDisabled
	grace := seconds(ptr.Deref(p.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds))
	if p.DeletionTimestamp != nil {
		// The timestamp is the end of the grace period.
		grace = seconds(ptr.Deref(p.DeletionGracePeriodSeconds, 0))
		out.TerminatingSince = p.DeletionTimestamp.Add(-grace)
	}
	if finished {
		grace = 0
	}
	out.Containers = containersOf(&p.Spec, grace)
	for _, c := range out.Containers {
		out.Ports = append(out.Ports, c.Ports...)
		out.Sleep = max(out.Sleep, c.Sleep)
	}
	holds := map[corev1.PodConditionType]bool{}
	for _, c := range p.Status.Conditions {
		holds[c.Type] = c.Status == corev1.ConditionTrue
		if c.Type == corev1.ContainersReady {
			out.ReadySince = c.LastTransitionTime.Time
		}
	}
	out.Ready, out.ContainersReady = holds[corev1.PodReady], holds[corev1.ContainersReady]
	for _, g := range p.Spec.ReadinessGates {
		out.Gates = append(out.Gates, PodGate{Type: g.ConditionType, Open: holds[g.ConditionType]})
	}
	return out
}

// IsSidecar reports whether an init container keeps running beside the others.
func IsSidecar(c corev1.Container) bool {
	return ptr.Deref(c.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways
}

func containersOf(spec *corev1.PodSpec, grace time.Duration) []Container {
	trim := func(c corev1.Container) Container {
		out := Container{Name: c.Name, Ports: c.Ports, ServerID: serverIDOf(c)}
		if c.Lifecycle != nil && c.Lifecycle.PreStop != nil {
			out.PreStop, out.Sleep = true, min(SleepOf(c.Lifecycle.PreStop), grace)
		}
		return out
	}
	all := make([]Container, 0, len(spec.Containers))
	var longest time.Duration
	for _, c := range spec.Containers {
		trimmed := trim(c)
		all, longest = append(all, trimmed), max(longest, trimmed.Sleep)
	}
	for _, c := range spec.InitContainers {
		if !IsSidecar(c) {
			continue
		}
		sidecar := trim(c)
		if !sidecar.PreStop {
			sidecar.Sleep = longest // The kubelet stops a sidecar last, though it runs all hooks at once.
		}
		all = append(all, sidecar)
	}
	return all
}

// SleepArgument is the pattern of a duration that the program sleep takes, such as 5, 0.5 or 2m.
const SleepArgument = `\d{1,9}(?:\.\d+)?[smh]?`

var sleepCommand = regexp.MustCompile(`\bsleep\s+(` + SleepArgument + `)`)

// SleepDuration reads a SleepArgument. It is 0 for anything else.
func SleepDuration(argument string) time.Duration {
	if strings.TrimRight(argument, "smh") == argument {
		argument += "s"
	}
	duration, _ := time.ParseDuration(argument)
	return duration
}

// SleepOf returns how long a hook is known to last.
func SleepOf(hook *corev1.LifecycleHandler) time.Duration {
	if hook.Sleep != nil {
		return seconds(hook.Sleep.Seconds)
	}
	if hook.Exec == nil {
		return 0
	}
	found := sleepCommand.FindStringSubmatch(strings.Join(hook.Exec.Command, " "))
	if found == nil {
		return 0
	}
	return SleepDuration(found[1])
}

// seconds stops at about 30 years, so that no number overflows a Duration.
func seconds(n int64) time.Duration { return time.Duration(min(n, 1e9)) * time.Second }

// address returns the pod's address of a family, or "".
func (p Pod) address(family cloud.Family) string {
	for _, address := range p.Addresses {
		if cloud.FamilyOf(address) == family {
			return address
		}
	}
	return ""
}

// server returns the container that declares the port behind a Service's port.
func (p Pod) server(port corev1.ServicePort) (_ Container, declared bool) {
	number := p.TargetPort(port)
	for _, c := range p.Containers {
		if slices.ContainsFunc(c.Ports, func(own corev1.ContainerPort) bool { return own.ContainerPort == number }) {
			return c, true
		}
	}
	return Container{}, false
}

// Declares reports whether a container declares the port behind a Service's port.
func (p Pod) Declares(port corev1.ServicePort) bool {
	_, declared := p.server(port)
	return declared
}

// sleepAt returns how long the pod is known to keep serving a Service's port after its deletion.
func (p Pod) sleepAt(port corev1.ServicePort) time.Duration {
	if server, declared := p.server(port); declared {
		return server.Sleep
	}
	return p.Sleep
}

// TargetPort returns the pod's port behind a Service's port, or 0 if that is a name which the pod lacks.
func (p Pod) TargetPort(port corev1.ServicePort) int32 {
	if port.TargetPort.Type == intstr.Int {
		if port.TargetPort.IntVal == 0 {
			return port.Port
		}
		return port.TargetPort.IntVal
	}
	for _, own := range p.Ports {
		if own.Name == port.TargetPort.StrVal && sameProtocol(own.Protocol, port.Protocol) {
			return own.ContainerPort
		}
	}
	return 0
}

func sameProtocol(a, b corev1.Protocol) bool {
	return cmp.Or(a, corev1.ProtocolTCP) == cmp.Or(b, corev1.ProtocolTCP)
}

// hostPort returns the port of its node that leads to a port of the pod, or 0 if there is none.
func (p Pod) hostPort(containerPort int32, protocol corev1.Protocol) int32 {
	if p.HostNetwork {
		return containerPort
	}
	for _, own := range p.Ports {
		if own.ContainerPort == containerPort && own.HostPort != 0 && sameProtocol(own.Protocol, protocol) {
			return own.HostPort
		}
	}
	return 0
}
