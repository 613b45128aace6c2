package lbservice

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/lenient"
	"hawser.dev/hawser/internal/provision/guard"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/settings"
)

// member is one Service of a load balancer, as it has been read.
type member struct {
	*corev1.Service
	subject guard.Subject
	// own has the settings that it names, with nobody else's.
	own model.Settings
	wishes
	problems []model.Problem
	// unreadable is why it is not known what the Service asks for. What it has then stays as it is.
	unreadable error
}

// read takes in a Service for a load balancer with these features. Unless the Service says whether that is internal,
// it is as serving has it, which may be nil, or else as isInternal says.
func read(svc *corev1.Service, features model.Features, serving *model.LoadBalancer, isInternal bool) *member {
	m := &member{Service: svc, subject: subjectOf(svc, features)}
	if address := svc.Spec.LoadBalancerIP; address != "" {
		setting := annotation.IngressFloatingIP
		exposure, _ := guard.Settings([]guard.Subject{m.subject}, serving, isInternal)
		if exposure.Internal || strings.Contains(address, ":") {
			setting = settings.PrivateAddresses
		}
		m.subject.Balanced.Fields[setting] = settings.Field{Name: "spec.loadBalancerIP", Value: address}
	}
	m.own, m.problems = guard.Settings([]guard.Subject{m.subject}, nil, false)
	m.wishes, m.unreadable = readWishes(svc, m.subject, m.own)
	slip := checkSlips(svc)
	m.unreadable = cmp.Or(m.subject.CheckReadable(), slip, m.unreadable)
	for _, p := range m.problems {
		if p.Reason == model.ReasonAnnotation {
			m.unreadable = cmp.Or(m.unreadable, errors.New(p.Message))
		}
	}
	// Each of those is said once, as the reason why nothing changes.
	m.problems = slices.DeleteFunc(m.problems, func(p model.Problem) bool {
		return p.Reason == model.ReasonAnnotation || strings.Contains(p.Message, settings.NothingIsBuilt) ||
			p.Reason == model.ReasonUnknownKey && slip != nil
	})
	// A load balancer of its own would lack the limits that its group has on access.
	written := settings.Mistyped(svc.Annotations, annotation.IngressGroup)
	if written != "" && len(svc.Status.LoadBalancer.Ingress) == 0 {
		m.unreadable = fmt.Errorf("the annotation %s may be meant as %s", written, annotation.IngressGroup)
	}
	return m
}

// subjectOf is a Service as the guard sees it.
func subjectOf(svc *corev1.Service, features model.Features) guard.Subject {
	subject := guard.Subject{
		Kind: kind.String(), Name: svc.Name, Annotations: maps.Clone(svc.Annotations), Features: features,
		Balanced: &guard.Balanced{Fields: map[string]settings.Field{}, Reads: slices.Collect(maps.Keys(readers))},
	}
	maps.DeleteFunc(subject.Annotations, func(key, _ string) bool {
		isTLS := slices.ContainsFunc([]string{annotation.ServiceTLSSecret, annotation.ServiceTLSPorts},
			func(known string) bool { return lenient.Key(key) == lenient.Key(known) })
		return isTLS || guard.IsForIngresses(key) || source.BindsService(key)
	})
	if ranges := svc.Spec.LoadBalancerSourceRanges; len(ranges) > 0 {
		subject.Balanced.Fields[annotation.IngressSourceRanges] = settings.Field{
			Name:  "spec.loadBalancerSourceRanges",
			Value: networksOf(ranges),
		}
	}
	return subject
}

// networksOf joins the ranges of a Service. To Kubernetes, 192.0.2.7/24 means the network.
func networksOf(ranges []string) string {
	networks := make([]string, len(ranges))
	for i, text := range ranges {
		networks[i] = text
		if prefix, err := netip.ParsePrefix(strings.TrimSpace(text)); err == nil {
			networks[i] = prefix.Masked().String()
		}
	}
	return strings.Join(networks, ",")
}

// families returns those in which the Service has to be reached.
func (m *member) families() []corev1.IPFamily {
	both := []corev1.IPFamily{corev1.IPv4Protocol, corev1.IPv6Protocol}
	switch {
	case m.dualStack || ptr.Deref(m.Spec.IPFamilyPolicy, "") == corev1.IPFamilyPolicyRequireDualStack:
		return both
	case len(m.Spec.IPFamilies) > 0:
		return m.Spec.IPFamilies[:1]
	}
	return both[:1]
}

// ownSettings are those that each Service of a group has for itself.
func ownSettings(features model.Features) []string {
	own := []string{
		annotation.IngressProxyProtocol, annotation.IngressCertificateARNs, annotation.IngressBarbicanCertificates,
		annotation.IngressMonitorPath,
	}
	if features.Has(model.PortSources) {
		own = append(own, annotation.IngressSourceRanges)
	}
	return own
}

// checkAgainst says why the Service cannot be part of a load balancer with these settings. It also returns the problems
// with the settings in which it only does not get its way.
func (m *member) checkAgainst(lb model.Settings, limits model.Limits) (conflicts []model.Problem, _ error) {
	if err := cmp.Or(m.subject.CheckProtections(), m.checkAddress(limits)); err != nil {
		return nil, err
	}
	for _, key := range slices.Sorted(maps.Keys(m.own.Annotations)) {
		asked := m.own.Annotations[key]
		if slices.Contains(ownSettings(limits.Features), key) || settings.Agrees(lb, key, asked.Value) {
			continue
		}
		what := settings.Describe(cmp.Or(asked.Foreign, key))
		switch {
		case key == annotation.IngressFloatingIP && lb.Internal:
			return nil, fmt.Errorf("%s names a floating IP, and its load balancer is internal; remove one", what)
		case m.Name == lb.Decider:
			return nil, fmt.Errorf("%s is only for an Ingress; remove it", what)
		}
		differs := fmt.Sprintf("%s asks for %s=%s, and Service %s, which decides for its group, does not",
			what, path.Base(key), asked.Value, lb.Decider)
		if settings.LimitsAccess(key) || key == settings.TLSPolicy {
			return nil, fmt.Errorf("%s; give both the same, or take this one out of the group", differs)
		}
		conflicts = append(conflicts, model.Problem{Owner: m.Name, Reason: model.ReasonConflict, Message: differs})
	}
	return conflicts, nil
}

// checkAddress refuses an address or a family that the load balancer cannot have.
func (m *member) checkAddress(limits model.Limits) error {
	named := m.Spec.LoadBalancerIP != "" || m.own.FloatingIP != ""
	switch {
	case named && limits.NoAddress != nil:
		return fmt.Errorf("it names an address, and %w", limits.NoAddress)
	case len(m.own.PrivateAddresses) > 0 && !limits.Features.Has(model.PrivateAddresses):
		return limits.Features.Require(model.PrivateAddresses)
	case len(m.families()) > 1 && !limits.Features.Has(model.DualStack):
		return fmt.Errorf("it requires both IP families, and %w; use PreferDualStack, or a Service for each",
			limits.Features.Require(model.DualStack))
	}
	return nil
}
