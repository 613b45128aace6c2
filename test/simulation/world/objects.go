package world

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/api/v1beta1/drain"
	"hawser.dev/hawser/internal/cloud"
)

// Namespace has all pods and bindings. Other namespaces only take node ports.
const Namespace = "shop"

// Every pod listens on two ports, and has each as a host port too.
const Port, AdminPort, HostPortOffset = 8080, 9090, -8000

// Objects is a state of Kubernetes. Neither an object nor a list is ever changed, so a copy is a snapshot.
type Objects struct {
	Pods     []*Pod
	Nodes    []*Node
	Services []*Service
	Slices   []*Slice
	Bindings []*v1beta1.TargetBinding
	// Drains has one at most.
	Drains []*drain.Drain
}

// Pod is the truth about a pod. Its name is also its UID.
type Pod struct {
	Name, App, Node string
	// Address is empty while it is Pending. Hidden means that its status does not list the address.
	Address  string
	Hidden   bool
	ServerID cloud.ServerID
	// Gate is the binding whose readiness gate it has, if any.
	Gate                 string
	GateOpen, ProbeFails bool
	// ReadyCleared means that the control plane has marked it not ready because of its node.
	ReadyCleared bool
	// Broken pods fail the load balancer's check. Kubernetes does not know.
	Broken                bool
	Sleep                 time.Duration
	Terminating, Finished bool
	TerminatingSince      Time
}

// Ended reports whether it will never be ready again.
func (p *Pod) Ended() bool { return p.Terminating || p.Finished }

// Ready is the pod's condition.
func (p *Pod) Ready() bool { return !p.ProbeFails && !p.ReadyCleared && (p.Gate == "" || p.GateOpen) }

// Node is the truth about a node.
type Node struct {
	Name, Instance, Zone string
	// Group is its label "group", which node selectors go by.
	Group string
	// Address is in the pools' network. Storage, if set, is not, and is listed first. Hidden means that none is listed.
	Address, Storage  string
	Hidden            bool
	Ready             corev1.ConditionStatus
	Tainted, Cordoned bool
}

// Service has one port that matters.
type Service struct {
	Name, Namespace, UID string
	// Selector is a value of the label "app". It is empty if the slices are written by hand.
	Selector             string
	PortName, TargetPort string
	// NodePort is 0 for the type ClusterIP.
	NodePort          int32
	SecondPort, Local bool
}

// PodPort returns the pods' port behind the Service's, or 0 for a name that they lack.
func (s *Service) PodPort() int32 {
	switch s.TargetPort {
	case "http", "8080":
		return Port
	case "admin":
		return AdminPort
	case "8008":
		return 8008
	}
	return 0
}

// Author is who wrote an EndpointSlice.
type Author int

// The authors.
const (
	ByController Author = iota
	ByHand
	// ByMirroring is a copy that Kubernetes keeps of a hand-written Endpoints object.
	ByMirroring
	// ByBackup is another cluster's controller.
	ByBackup
)

// Slice is an EndpointSlice.
type Slice struct {
	Name, Service string
	Author        Author
	// Owner is the UID of the Service that the controller wrote it for.
	Owner     string
	PortName  string
	Port      int32
	Endpoints []Endpoint
}

// Lists reports whether it has an endpoint at an address.
func (s *Slice) Lists(address string) bool {
	return slices.ContainsFunc(s.Endpoints, func(e Endpoint) bool { return e.Address == address })
}

// ListsHostNames reports whether its address type is FQDN.
func (s *Slice) ListsHostNames() bool {
	return len(s.Endpoints) > 0 && strings.HasSuffix(s.Endpoints[0].Address, ".com")
}

// Endpoint is one entry of a Slice.
type Endpoint struct {
	Address, Pod, Node string
	Ready, Terminating bool
}

func find[T any](list []*T, is func(*T) bool) *T {
	for _, item := range list {
		if is(item) {
			return item
		}
	}
	return nil
}

// replaced returns a new list with next in the place of old. Either may be nil.
func replaced[T any](list []*T, old, next *T) []*T {
	out, at := append(make([]*T, 0, len(list)+1), list...), slices.Index(list, old)
	switch {
	case at >= 0 && next != nil:
		out[at] = next
	case at >= 0:
		out = slices.Delete(out, at, at+1)
	case next != nil:
		out = append(out, next)
	}
	return out
}

// edited returns a new list in which old has been changed.
func edited[T any](list []*T, old *T, change func(*T)) []*T {
	next := *old
	change(&next)
	return replaced(list, old, &next)
}

// Pod returns nil if there is none of that name. So do the methods below.
func (o *Objects) Pod(name string) *Pod {
	return find(o.Pods, func(p *Pod) bool { return p.Name == name })
}

// Node finds a node.
func (o *Objects) Node(name string) *Node {
	return find(o.Nodes, func(n *Node) bool { return n.Name == name })
}

// Service finds a Service. No two namespaces use the same name.
func (o *Objects) Service(name string) *Service {
	return find(o.Services, func(s *Service) bool { return s.Name == name })
}

// ServiceAt finds the Service that has a node port.
func (o *Objects) ServiceAt(nodePort int32) *Service {
	return find(o.Services, func(s *Service) bool { return s.NodePort == nodePort })
}

// Slice finds an EndpointSlice.
func (o *Objects) Slice(name string) *Slice {
	return find(o.Slices, func(s *Slice) bool { return s.Name == name })
}

// Binding finds a binding.
func (o *Objects) Binding(name string) *v1beta1.TargetBinding {
	return find(o.Bindings, func(b *v1beta1.TargetBinding) bool { return b.Name == name })
}

// writeSlices does the controller manager's work. Each Service with a selector has two EndpointSlices.
func (o *Objects) writeSlices() {
	var all []*Slice
	for _, s := range o.Slices {
		if s.Author != ByController {
			all = append(all, s)
		}
	}
	for _, svc := range o.Services {
		if svc.Selector == "" || svc.Namespace != Namespace {
			continue
		}
		for half, suffix := range []string{"-0", "-1"} {
			next := &Slice{
				Name: svc.Name + suffix, Service: svc.Name, Owner: svc.UID, PortName: svc.PortName, Port: svc.PodPort(),
			}
			for _, p := range o.Pods {
				listed := p.App == svc.Selector && p.Address != "" && !p.Hidden && !p.Finished
				if listed && int(p.Name[len(p.Name)-1])%2 == half {
					next.Endpoints = append(next.Endpoints,
						Endpoint{p.Address, p.Name, p.Node, p.Ready() && !p.Terminating, p.Terminating})
				}
			}
			if old := o.Slice(next.Name); old != nil && old.Owner == next.Owner && old.PortName == next.PortName &&
				old.Port == next.Port && slices.Equal(old.Endpoints, next.Endpoints) {
				next = old
			}
			all = append(all, next)
		}
	}
	o.Slices = all
}
