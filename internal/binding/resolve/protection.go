package resolve

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud"
)

// ReasonDrainTooShort names a pod whose own preStop hook may end while traffic still arrives.
const ReasonDrainTooShort = "DrainTooShort"

// RevisionLabels tell the versions of one workload apart. A blue/green deployment starts the
// new pods first, and switches to them by putting such a label into the Service's selector.
var RevisionLabels = []string{"rollouts-pod-template-hash", "pod-template-hash", "controller-revision-hash"}

// DrainDelay returns how long a binding's pods have to go on serving after their deletion.
func DrainDelay(b *v1beta1.TargetBinding, traits cloud.Traits, balancer v1beta1.Balancer) time.Duration {
	switch {
	case b.Spec.Drain != nil && b.Spec.Drain.Delay != nil:
		return b.Spec.Drain.Delay.Duration
	case traits.DrainDelay == nil:
		return 0 // No such cloud is set up, so the pods are in no pool.
	}
	return traits.DrainDelay(balancer)
}

// NeedsProtection reports whether a selected pod should have the gate and the sleep. A Job's
// pod often has its application's labels, and serves nothing unless it says so.
func (p Pod) NeedsProtection(port corev1.ServicePort) bool {
	return !p.Exempt && (!p.Job || p.Declares(port))
}

// findUnprotected counts the pods whose replacement can lose requests.
func (r *resolver) findUnprotected() {
	if !r.Rollouts {
		return
	}
	delay := DrainDelay(r.Binding, r.Traits, cmp.Or(r.Info.Balancer, r.Binding.Status.Balancer))
	needsGate := r.out.Mode != v1beta1.ModeNodePort && !r.selectsRevision()
	var count int32
	for name, pod := range r.Pods {
		lacksPort := r.out.Err == nil && pod.TargetPort(r.Port) == 0
		if pod.Terminating || lacksPort || !pod.NeedsProtection(r.Port) {
			continue
		}
		if pod.stopsEarly(r.Port, delay) || needsGate && !pod.hasGate(r.gates) {
			count++
		}
		// A new pod would get the hooks that this one lacks. One that has its own needs its author.
		hasShortHook := func(c Container) bool { return c.PreStop && c.Sleep < delay }
		if at := slices.IndexFunc(pod.Containers, hasShortHook); at >= 0 {
			early := pod.Containers[at]
			message := fmt.Sprintf("container %s may stop %s after its pod is deleted, and traffic can arrive for %s; "+
				"begin its preStop hook with a sleep, and replace the pod", early.Name, early.Sleep, delay)
			r.out.ShortHooks = append(r.out.ShortHooks,
				v1beta1.Problem{Target: "pod/" + name, Reason: ReasonDrainTooShort, Message: message})
		}
	}
	slices.SortFunc(r.out.ShortHooks, func(a, b v1beta1.Problem) int { return cmp.Compare(a.Target, b.Target) })
	r.out.Unprotected = &count
}

// selectsRevision reports whether the Service is switched to pods that are already running, and so have no gate.
func (r *resolver) selectsRevision() bool {
	return r.Service != nil && slices.ContainsFunc(RevisionLabels, func(key string) bool {
		return r.Service.Spec.Selector[key] != ""
	})
}

// stopsEarly reports whether a container that requests may depend on is not known to last for delay.
// A mesh's proxy does not declare the port that it serves, so any container without a hook counts.
func (p Pod) stopsEarly(port corev1.ServicePort, delay time.Duration) bool {
	server, declared := p.server(port)
	return slices.ContainsFunc(p.Containers, func(c Container) bool {
		matters := !c.PreStop || !declared || c.Name == server.Name
		return matters && c.Sleep < delay
	})
}
