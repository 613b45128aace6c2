package lbservice

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/internal/kube"
	"hawser.dev/hawser/internal/provision"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/state"
)

// Condition is the type of Hawser's condition on a Service. It is true once every port answers as the Service asks.
const Condition = "hawser.dev/Ready"

// The reasons of its own. The others are those of events.
const (
	ReasonServing = "Serving"
	ReasonPending = "Pending"
)

// portNotServed is the error of a port in the status.
const portNotServed = "hawser.dev/NotServed"

const maxMessage = 1024

func (frontEnd) Address(owner client.Object) string {
	if entries := owner.(*corev1.Service).Status.LoadBalancer.Ingress; len(entries) > 0 {
		return cmp.Or(entries[0].IP, entries[0].Hostname)
	}
	return ""
}

func (f frontEnd) Publish(owner client.Object, record *state.Record, _ []model.Problem) bool {
	svc := owner.(*corev1.Service)
	if !asks(svc) || IDOf(svc) != record.ID { // It has changed during the run.
		return false
	}
	served := record.Serving.Of(svc.Name)
	if len(served.Ports) == 0 {
		return f.Unpublish(owner, record)
	}
	entry := corev1.LoadBalancerIngress{IP: record.Outputs.IP, Hostname: record.Outputs.Hostname}
	if entry.IP != "" {
		entry.IPMode = new(ipModeOf(served))
	}
	for _, port := range svc.Spec.Ports {
		status := corev1.PortStatus{Port: port.Port, Protocol: port.Protocol}
		if !slices.ContainsFunc(served.Ports, func(p model.Port) bool { return carries(p, port) }) {
			status.Error = new(portNotServed)
		}
		entry.Ports = append(entry.Ports, status)
	}
	entries := []corev1.LoadBalancerIngress{entry}
	changed := !equality.Semantic.DeepEqual(svc.Status.LoadBalancer.Ingress, entries)
	svc.Status.LoadBalancer.Ingress = entries
	return changed
}

func carries(p model.Port, port corev1.ServicePort) bool {
	both := p.Protocol == model.TCPAndUDP && port.Protocol != corev1.ProtocolSCTP
	return p.Port == int(port.Port) && (both || string(p.Protocol) == string(port.Protocol))
}

// ipModeOf keeps kube-proxy from taking a short cut past a load balancer that does more than pass bytes on.
func ipModeOf(served *model.LoadBalancer) corev1.LoadBalancerIPMode {
	for _, port := range served.Ports {
		pool, _ := served.Pool(port.Backend.Pool)
		if port.Mode != "" || pool.Protocol == model.Proxy || pool.Protocol == model.ProxyV2 {
			return corev1.LoadBalancerIPModeProxy
		}
	}
	return corev1.LoadBalancerIPModeVIP
}

// Unpublish leaves the address of another load balancer, to which the Service may have moved.
func (f frontEnd) Unpublish(owner client.Object, record *state.Record) bool {
	svc := owner.(*corev1.Service)
	changed := !asks(svc) && removeCondition(svc)
	if address := f.Address(owner); address == "" || address != record.Outputs.Address() {
		return changed
	}
	svc.Status.LoadBalancer.Ingress = nil
	return true
}

func removeCondition(svc *corev1.Service) bool {
	return meta.RemoveStatusCondition(&svc.Status.Conditions, Condition)
}

// outcome is what came of describing a load balancer. blueprint is nil if that failed.
type outcome struct {
	blueprint *state.Blueprint
	problems  []model.Problem
}

// statusEdits gives each Service of the group its condition, and takes it off those that ask for nothing any more.
func (o outcome) statusEdits(
	group, former []*corev1.Service,
	progress provision.Progress,
) (edits []provision.StatusEdit) {
	for _, svc := range group {
		condition := o.conditionOf(svc, progress)
		edits = append(edits, provision.StatusEdit{Object: svc, Change: func(obj client.Object) bool {
			current := obj.(*corev1.Service)
			sameWish := asks(current) && equality.Semantic.DeepEqual(current.Spec, svc.Spec)
			return sameWish && meta.SetStatusCondition(&current.Status.Conditions, condition)
		}})
	}
	for _, svc := range former {
		edits = append(edits, provision.StatusEdit{Object: svc, Change: func(obj client.Object) bool {
			current := obj.(*corev1.Service)
			return !asks(current) && removeCondition(current)
		}})
	}
	return edits
}

func (o outcome) conditionOf(svc *corev1.Service, progress provision.Progress) metav1.Condition {
	c := metav1.Condition{Type: Condition, Status: metav1.ConditionFalse, ObservedGeneration: svc.Generation}
	c.Reason, c.Message = o.shortfall(svc, progress)
	if c.Reason == "" {
		c.Status, c.Reason, c.Message = metav1.ConditionTrue, ReasonServing, "each port is served"
		if len(provision.Joined(kind, svc)) > 1 {
			c.Message += ", also at its former address until the deletion of that is approved; see its events"
		}
	}
	c.Message = kube.Clip(c.Message, maxMessage)
	return c
}

// shortfall is the first reason why a Service does not have all that it asks for, or empty.
func (o outcome) shortfall(svc *corev1.Service, progress provision.Progress) (reason, message string) {
	for _, p := range o.problems {
		if p.Owner == svc.Name && !isRemark(p) {
			return p.Reason, p.Message
		}
	}
	trouble := progress.Trouble
	// Another Service's wait for its pods is none of this one's business.
	if o.blueprint == nil || trouble.Reason != "" && trouble.Reason != provision.ReasonWaiting {
		return cmp.Or(trouble.Reason, ReasonPending), trouble.Message
	}
	serving, wanted := progress.Record.Serving, o.blueprint.LoadBalancer
	if serving == nil {
		return ReasonPending, "the load balancer is being built"
	}
	for _, port := range wanted.Of(svc.Name).Ports {
		key, pool := port.Key(), port.Backend.Pool
		name := fmt.Sprint(port.Protocol, " port ", port.Port)
		switch {
		case progress.Refused[pool] != "":
			return model.ReasonLimit, progress.Refused[pool]
		case !slices.Contains(serving.Ports, port):
			return ReasonPending, name + ": " + cmp.Or(progress.Waits[pool], "its listener is being built")
		case !slices.Equal(serving.Settings.PortSources[key], wanted.Settings.PortSources[key]),
			!slices.Equal(serving.Settings.SourceRanges, wanted.Settings.SourceRanges):
			return ReasonPending, name + ": its source ranges are not in place yet"
		case progress.Unhealthy[pool] != "":
			return model.ReasonUnhealthy, progress.Unhealthy[pool]
		}
	}
	if !slices.Contains(progress.Answered, svc.Name) {
		return ReasonPending, "its members are being added"
	}
	return "", ""
}

// isRemark reports whether a problem leaves all of a Service's ports as they should be.
func isRemark(p model.Problem) bool {
	return p.Reason == model.ReasonIgnored || p.Reason == model.ReasonUnknownKey || p.Reason == model.ReasonConflict
}
