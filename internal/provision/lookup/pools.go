// Package lookup turns what a front end has parsed into the parts of a load balancer: a Service's port into a pool
// with its health check, and Secrets into certificates. It also says what stands in for one that is missing.
package lookup

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"hawser.dev/hawser/internal/provision/guard"
	"hawser.dev/hawser/internal/provision/model"
)

// Finder looks things up for one load balancer.
type Finder struct {
	Objects model.Objects
	// Namespace is the load balancer's.
	Namespace string
	Limits    model.Limits
	// Serving is empty for a load balancer that does not exist yet.
	Serving *model.LoadBalancer
	Refused model.Refusals
}

// Ref is a Service's port, as a route names it.
type Ref struct {
	Namespace, Service string
	Port               intstr.IntOrString
	Protocol           model.Protocol
	// Options are those that the route asks for.
	Options model.Options
	// Check is the route's own, or empty. The Service's comes first.
	Check model.Check
	// ReadsVersion means that a port's appProtocol can ask for HTTP/2 without TLS.
	ReadsVersion bool
	// Owns means that the Service is itself an owner of the load balancer, which the guard has seen as such.
	Owns bool
}

// Cause is the kind of a Fault.
type Cause int

const (
	// Gone means that the Service does not exist just now. Its pool lives on, and is returned with the Fault.
	Gone Cause = iota + 1
	// NotFound means that there is no such Service or port, or that the load balancer cannot reach it.
	NotFound
	// NoAddresses means that it is a kind of Service that has none.
	NoAddresses
	// Unprotected means that the guard refuses it.
	Unprotected
	// Unspoken means that the load balancer cannot speak its protocol.
	Unspoken
)

// Fault is why a Ref leads to no working pool.
type Fault struct {
	Cause   Cause
	Message string
}

func (f *Fault) Error() string { return f.Message }

func faultf(cause Cause, format string, args ...any) *Fault {
	return &Fault{Cause: cause, Message: fmt.Sprintf(format, args...)}
}

// Backend is a pool, and what else a front end may want to know of its Service.
type Backend struct {
	Pool model.Pool
	// Warnings are about what it or the route asks for, and that was left out.
	Warnings []string
}

// Backend finds the pool for a Service's port. exposure is how open the load balancer is to that route's requests.
func (f Finder) Backend(ref Ref, exposure model.Settings) (Backend, *Fault) {
	namespace := f.OtherNamespace(ref.Namespace)
	name := path.Join(namespace, ref.Service)
	service := f.Objects.Service(ref.Namespace, ref.Service)
	served, isServed := f.servedPool(ref)
	switch {
	case service == nil && isServed:
		return Backend{Pool: served}, faultf(Gone, "Service %s does not exist", name)
	case service == nil:
		return Backend{}, faultf(NotFound, "Service %s does not exist", name)
	case service.Spec.Type == corev1.ServiceTypeExternalName:
		return Backend{}, faultf(NoAddresses,
			"Service %s is an ExternalName, which has no addresses to make members of", name)
	}
	port, fault := f.portOf(service, name, ref)
	if fault != nil {
		return Backend{}, fault
	}
	options, warnings, fault := f.optionsOf(service, port, ref, exposure)
	if fault != nil {
		return Backend{}, fault
	}
	if port.NodePort == 0 && f.needsNodePort(options) {
		fix := "set its type to NodePort"
		if ref.Owns {
			fix = "set allocateLoadBalancerNodePorts to true"
		}
		return Backend{}, faultf(NotFound, "port %s of Service %s has no node port; %s", ref.Port.String(), name, fix)
	}

	// No Service's name has a dot, so these keys differ from those of the load balancer's own namespace.
	pool := model.NewPool(ref.Protocol, strings.ReplaceAll(name, "/", "."), port, exposure.ProxyProtocol).
		WithOptions(options)
	pool.Namespace, pool.Service = namespace, ref.Service
	if err := guard.CheckService(service, pool, exposure); err != nil && !ref.Owns {
		return Backend{}, faultf(Unprotected, "%v", err)
	}
	found := Backend{Pool: pool, Warnings: warnings}
	if pool.ServesHTTP() && f.Limits.ChecksPools {
		var err error
		found.Pool.Check, err = f.checkOf(service, port, options, exposure, served.Check, ref.Check)
		if err != nil {
			found.Warnings = append(warnings, fmt.Sprintf("Service %s: %v; its health check stays as it is", name, err))
		}
	}
	return found, nil
}

// OtherNamespace is empty for the load balancer's own, as the model has it.
func (f Finder) OtherNamespace(namespace string) string {
	if namespace == f.Namespace {
		return ""
	}
	return namespace
}

func (ref Ref) names(number int32, name string) bool {
	return ref.Port == intstr.FromInt32(number) || name != "" && ref.Port == intstr.FromString(name)
}

func (f Finder) portOf(service *corev1.Service, name string, ref Ref) (port corev1.ServicePort, _ *Fault) {
	transport := corev1.ProtocolTCP
	if ref.Protocol == model.UDP {
		transport = corev1.ProtocolUDP
	}
	// One number can be both a TCP and a UDP port of a Service.
	i := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool {
		return ref.names(p.Port, p.Name) && cmp.Or(p.Protocol, corev1.ProtocolTCP) == transport
	})
	if i < 0 {
		return port, faultf(NotFound, "Service %s has no %s port %s", name, transport, ref.Port.String())
	}
	return service.Spec.Ports[i], nil
}

// servedPool returns the pool that a Ref has now, by itself or as a share of a split.
func (f Finder) servedPool(ref Ref) (model.Pool, bool) {
	keyPrefix := strings.ToLower(string(ref.Protocol)) + "_"
	for _, pool := range f.Serving.Pools {
		for _, feed := range pool.Feeds() {
			sameService := feed.Namespace == f.OtherNamespace(ref.Namespace) && feed.Service == ref.Service
			if sameService && ref.names(feed.Port, feed.PortName) && strings.HasPrefix(feed.Key, keyPrefix) &&
				(feed.TLS || !ref.Options.TLS) {
				return feed.Pool, true
			}
		}
	}
	return model.Pool{}, false
}
