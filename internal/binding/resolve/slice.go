package resolve

import (
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"hawser.dev/hawser/internal/cloud"
)

// Slice is the part of an EndpointSlice that matters here.
type Slice struct {
	Name      string
	Family    cloud.Family
	Ports     map[string]int32
	Endpoints []Endpoint
	Writer    Writer
	// Owner is the Service that it belongs to by its owner reference, if it has one.
	Owner ShortUID
}

// Writer is who keeps a Slice up to date.
type Writer uint8

const (
	// SomeoneElse is a person or another controller.
	SomeoneElse Writer = iota
	// Kubernetes follows the Service's selector.
	Kubernetes
	// Mirror is Kubernetes too, copying an Endpoints object that someone else writes.
	Mirror
)

var writers = map[string]Writer{
	"endpointslice-controller.k8s.io":          Kubernetes,
	"endpointslicemirroring-controller.k8s.io": Mirror,
}

// Endpoint is one entry of a Slice. Pod is empty when it is not a pod.
type Endpoint struct {
	Address, Pod, Node, Zone string
	PodUID                   ShortUID
	Ready, Terminating       bool
}

// ShortUID is the start of a UID. That is enough to tell two pods of one name apart, and keeps ledgers small.
type ShortUID string

func shorten(uid types.UID) ShortUID { return ShortUID(uid[:min(len(uid), 8)]) }

// Differs reports whether both are known, and belong to different objects.
func (u ShortUID) Differs(other ShortUID) bool { return u != "" && other != "" && u != other }

// NewSlice trims an EndpointSlice.
func NewSlice(s *discoveryv1.EndpointSlice) Slice {
	out := Slice{Name: s.Name, Family: cloud.Family(s.AddressType), Ports: make(map[string]int32, len(s.Ports))}
	out.Writer = writers[s.Labels[discoveryv1.LabelManagedBy]]
	for _, owner := range s.OwnerReferences {
		if owner.Kind == "Service" {
			out.Owner = shorten(owner.UID)
		}
	}
	if s.AddressType == discoveryv1.AddressTypeFQDN {
		return out
	}
	for _, p := range s.Ports {
		if p.Port != nil {
			out.Ports[ptr.Deref(p.Name, "")] = *p.Port
		}
	}
	out.Endpoints = make([]Endpoint, 0, len(s.Endpoints))
	for _, e := range s.Endpoints {
		if len(e.Addresses) == 0 {
			continue
		}
		endpoint := Endpoint{
			// Kubernetes gives no meaning to any address but the first.
			Address: canonical(e.Addresses[0]), Node: ptr.Deref(e.NodeName, ""), Zone: ptr.Deref(e.Zone, ""),
			Ready: ptr.Deref(e.Conditions.Ready, true), Terminating: ptr.Deref(e.Conditions.Terminating, false),
		}
		if e.TargetRef != nil && e.TargetRef.Kind == "Pod" {
			endpoint.Pod, endpoint.PodUID = e.TargetRef.Name, shorten(e.TargetRef.UID)
		}
		out.Endpoints = append(out.Endpoints, endpoint)
	}
	return out
}

func (in *Input) hasEndpoint(fits func(Endpoint) bool) bool {
	return slices.ContainsFunc(in.Slices, func(s Slice) bool { return slices.ContainsFunc(s.Endpoints, fits) })
}

// selects reports whether Kubernetes lists the Service's endpoints itself, by a selector.
func (in *Input) selects() bool { return in.Service != nil && len(in.Service.Spec.Selector) > 0 }

// handWritten reports whether the slice's word is all there is to an endpoint.
func (in *Input) handWritten(s Slice, e Endpoint) bool {
	if in.selects() {
		return s.Writer != Kubernetes && e.Pod == ""
	}
	return s.Writer != Kubernetes || s.Owner == ""
}

// orphaned reports whether a slice is Kubernetes' own, and Kubernetes does not keep it up to date. One that came out
// of another cluster's backup lists that cluster's pods for a while. One whose Service lost its selector stays for good.
func (in *Input) orphaned(s Slice) bool {
	if !in.selects() {
		return s.Writer == Kubernetes && s.Owner != ""
	}
	return s.Writer == Kubernetes && s.Owner != shorten(in.Service.UID)
}

func (in *Input) hasOrphanedSlice() bool { return slices.ContainsFunc(in.Slices, in.orphaned) }

func canonical(address string) string { return cloud.NewTarget(address, 0).ID }
