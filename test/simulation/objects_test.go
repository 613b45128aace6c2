package simulation

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
)

// Every pod listens on two ports, and has each as a host port too.
const port, adminPort, hostPortOffset = 8080, 9090, -8000

var podPorts = []corev1.ContainerPort{
	{Name: "http", ContainerPort: port, HostPort: port + hostPortOffset},
	{Name: "admin", ContainerPort: adminPort, HostPort: adminPort + hostPortOffset},
}

// pod is the truth about a pod. The API server shows all of it but broken.
type pod struct {
	serial                   int
	name, address, node, app string
	// gate is the binding whose readiness gate it has, if any.
	gate                                 string
	gateOpen, probeFails, readyIsCleared bool
	// broken pods fail the load balancer's check.
	broken      bool
	sleep       time.Duration
	terminating time.Time
}

func (p pod) uid() types.UID { return types.UID(p.name) }

func (p pod) ended() bool { return !p.terminating.IsZero() }

func (p pod) ready() bool { return !p.probeFails && !p.readyIsCleared && (p.gate == "" || p.gateOpen) }

func (p pod) trimmed() resolve.Pod {
	out := resolve.Pod{
		UID: p.uid(), Node: p.node, Addresses: []string{p.address}, Ports: podPorts, Ready: p.ready(),
		ContainersReady: !p.probeFails, Terminating: p.ended(), TerminatingSince: p.terminating, Sleep: p.sleep,
	}
	if p.gate != "" {
		out.Gates = []resolve.PodGate{{Type: resolve.GateType(p.gate), Open: p.gateOpen}}
	}
	return out
}

// objects is a cluster's objects, by name. Values are replaced, never changed, so a copy of the maps is a snapshot.
type objects struct {
	services map[string]*corev1.Service
	slices   map[string][]resolve.Slice
	pods     map[string]pod
	nodes    map[string]resolve.Node
}

func (o objects) clone() objects {
	return objects{maps.Clone(o.services), maps.Clone(o.slices), maps.Clone(o.pods), maps.Clone(o.nodes)}
}

func (o objects) podNames() []string { return slices.Sorted(maps.Keys(o.pods)) }

// targetPort returns the port of the pods behind a Service's port, or 0 for a name that they lack.
func targetPort(p corev1.ServicePort) int32 {
	if p.TargetPort.Type == intstr.Int {
		return p.TargetPort.IntVal
	}
	return map[string]int32{"http": port, "admin": adminPort}[p.TargetPort.StrVal]
}

// writeSlices does the controller manager's work. Each Service has two EndpointSlices.
func (o objects) writeSlices() {
	clear(o.slices)
	names := o.podNames()
	for name, svc := range o.services {
		ports := map[string]int32{}
		for _, p := range svc.Spec.Ports {
			ports[p.Name] = targetPort(p)
		}
		both := make([]resolve.Slice, 2)
		for i := range both {
			both[i] = resolve.Slice{Name: fmt.Sprint(name, i), Family: cloud.IPv4, Ports: ports}
		}
		for _, podName := range names {
			if p := o.pods[podName]; p.app == svc.Spec.Selector["app"] {
				both[p.serial%2].Endpoints = append(both[p.serial%2].Endpoints, resolve.Endpoint{
					Address: p.address, Pod: p.name, PodUID: resolve.ShortUID(p.uid()), Node: p.node,
					Ready: p.ready() && !p.ended(), Terminating: p.ended(),
				})
			}
		}
		o.slices[name] = both
	}
}

// input answers as package kubeview does: it shows only the pods that are asked for.
func (o objects) input(q resolve.Query) resolve.Input {
	in := resolve.Input{Query: q, Nodes: o.nodes, Rollouts: true}
	if q.Binding != nil {
		in.Service, in.Slices = o.services[q.Binding.Spec.Service.Name], o.slices[q.Binding.Spec.Service.Name]
		// One Service's namespace has rollouts enabled, and so its pods are always watched.
		in.Rollouts = q.Binding.Spec.Service.Name == serviceNames[0]
	}
	if resolve.NeedsPods(in) {
		in.Pods = o.podsOf(in.Service)
	}
	return in
}

func (o objects) podsOf(svc *corev1.Service) map[string]resolve.Pod {
	selected := map[string]resolve.Pod{}
	for name, p := range o.pods {
		if p.app == svc.Spec.Selector["app"] {
			selected[name] = p.trimmed()
		}
	}
	return selected
}

func (o objects) resolve(q resolve.Query, allPods bool) resolve.Result {
	in := o.input(q)
	examination := resolve.Examine(in, resolve.Resolve(in))
	if in.Pods == nil && in.Service != nil && (allPods || examination.Selected) {
		in.Pods = o.podsOf(in.Service)
	}
	named := map[string]*resolve.Pod{}
	for _, name := range examination.Named(in) {
		named[name] = nil
		if p, exists := o.pods[name]; exists {
			named[name] = new(p.trimmed())
		}
	}
	return examination.Conclude(in, named)
}
