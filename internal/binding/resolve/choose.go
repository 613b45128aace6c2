package resolve

import (
	"fmt"
	"hash/fnv"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/problem"
)

// Choice is the port and the mode that a binding comes to.
type Choice struct {
	Port corev1.ServicePort
	Mode v1beta1.Mode
	// Kept is why the binding's own words no longer name a port, if Port is only the one that it had before.
	Kept *problem.Error
}

// Choose picks the Service's port, and resolves the mode Auto. It looks at no pod, node or endpoint.
func Choose(in Input) (Choice, *problem.Error) {
	spec := in.Binding.Spec
	if in.Service == nil {
		return Choice{}, problem.Errorf(problem.Wait, ReasonServiceNotFound,
			"Service %s does not exist in namespace %s; create it, or correct spec.service.name",
			spec.Service.Name, in.Binding.Namespace)
	}
	svc := in.preferring(in.Info.Protocol)
	port, err := FindPort(svc, spec.Service)
	choice := Choice{Port: port, Mode: spec.Mode}
	if err != nil {
		former, found := in.formerPort(svc)
		if !found || err.Reason != ReasonInvalidPort {
			return Choice{}, err
		}
		choice.Port, choice.Kept = former, err
	}
	hasNodePort := choice.Port.NodePort != 0
	if choice.Mode == v1beta1.ModeAuto || choice.Mode == "" {
		switch {
		case in.autoMode() != "":
			choice.Mode = in.autoMode()
		case hasNodePort && (in.Info.Instances || in.Traits.PreferNodePorts):
			choice.Mode = v1beta1.ModeNodePort
		case in.Info.Instances:
			choice.Mode = v1beta1.ModeHost
		default:
			choice.Mode = v1beta1.ModePod
		}
	}
	switch {
	case in.Info.IgnoresWeights != "" && spec.Weight() != nil:
		return choice, problem.Errorf(problem.Invalid, ReasonWeightIgnored,
			"%s ignores weights, so spec.octavia.weight would do nothing; make the binding again without it "+
				"(kubectl replace --force removes no member), or use a load balancer of the amphora provider",
			in.Info.IgnoresWeights)
	case choice.Mode == v1beta1.ModePod && in.Info.Instances:
		return choice, problem.Errorf(problem.Invalid, ReasonInvalidMode,
			"mode Pod registers addresses, but the group holds instances; "+
				"use mode Host or NodePort, or a group of target type ip")
	case choice.Mode == v1beta1.ModeNodePort && in.Info.QUIC:
		return choice, problem.Errorf(problem.Invalid, ReasonInvalidMode,
			"a QUIC group needs each pod's server ID, and a node port has none; "+
				"use mode Pod with a group of target type ip")
	case choice.Mode == v1beta1.ModeNodePort && !hasNodePort:
		return choice, problem.Errorf(problem.Invalid, ReasonInvalidMode,
			"port %d of Service %s has no node port; make the Service of type NodePort, or use another mode",
			choice.Port.Port, spec.Service.Name)
	}
	return choice, nil
}

// preferring returns the Service with the ports of a protocol first. A number can name both a TCP and a UDP port.
func (in *Input) preferring(protocol corev1.Protocol) *corev1.Service {
	if len(in.Service.Spec.Ports) < 2 {
		return in.Service
	}
	rank := func(p corev1.ServicePort) int {
		if sameProtocol(p.Protocol, protocol) {
			return 0
		}
		return 1
	}
	svc := *in.Service
	svc.Spec.Ports = slices.Clone(svc.Spec.Ports)
	slices.SortStableFunc(svc.Spec.Ports, func(a, b corev1.ServicePort) int { return rank(a) - rank(b) })
	return &svc
}

// autoMode returns what Auto came to when the binding was new, if that was not the usual mode.
func (in *Input) autoMode() v1beta1.Mode {
	if in.Recorded.Service.Name != in.Binding.Spec.Service.Name {
		return ""
	}
	return in.Recorded.Service.AutoMode
}

// formerPort finds the port that the binding had, if it was the Service that changed and not the binding.
func (in *Input) formerPort(svc *corev1.Service) (corev1.ServicePort, bool) {
	last, ref := in.Recorded.Service, in.Binding.Spec.Service
	if last.Name != ref.Name || last.PortRef != portRef(ref) || last.Port == 0 {
		return corev1.ServicePort{}, false
	}
	sameNumber := func(p corev1.ServicePort) bool { return p.Port == last.Port }
	sameName := func(p corev1.ServicePort) bool { return p.Name != "" && p.Name == last.PortName }
	for _, same := range []func(corev1.ServicePort) bool{sameName, sameNumber} {
		if at := slices.IndexFunc(svc.Spec.Ports, same); at >= 0 {
			return svc.Spec.Ports[at], true
		}
	}
	return corev1.ServicePort{}, false
}

func portRef(ref v1beta1.ServiceRef) string {
	if ref.Port == nil {
		return ""
	}
	return strings.TrimSpace(ref.Port.String())
}

// FindPort returns the port of svc that ref names.
func FindPort(svc *corev1.Service, ref v1beta1.ServiceRef) (corev1.ServicePort, *problem.Error) {
	ports, text := svc.Spec.Ports, portRef(ref)
	switch {
	case svc.Spec.Type == corev1.ServiceTypeExternalName:
		return corev1.ServicePort{}, problem.Errorf(problem.Invalid, ReasonInvalidService,
			"Service %s is of type ExternalName, which has no endpoints; "+
				"bind a Service with a selector or with EndpointSlices", svc.Name)
	case len(ports) == 0:
		return corev1.ServicePort{}, problem.Errorf(problem.Invalid, ReasonInvalidPort,
			"Service %s has no ports; add one", svc.Name)
	case ref.Port == nil && len(ports) == 1:
		return ports[0], nil
	}
	choices := make([]string, len(ports))
	for i, p := range ports {
		choices[i] = strconv.Itoa(int(p.Port))
		if text != "" && (text == p.Name || text == choices[i]) {
			return p, nil
		}
		if p.Name != "" {
			choices[i] = fmt.Sprintf("%s (%d)", p.Name, p.Port)
		}
	}
	cause := "has several ports"
	if ref.Port != nil {
		cause = fmt.Sprintf("has no port %q", ref.Port.String())
	}
	return corev1.ServicePort{}, problem.Errorf(problem.Invalid, ReasonInvalidPort,
		"Service %s %s; name one of: %s", svc.Name, cause, strings.Join(choices, ", "))
}

// local reports whether a node forwards only to its own pods.
func (in *Input) local(mode v1beta1.Mode) bool {
	return mode == v1beta1.ModeNodePort &&
		in.Service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
}

// revision hashes all that says which targets the binding means. Ledgers store it, so a new
// ingredient must leave the hash as it is for the bindings that do not use it.
func (in *Input) revision(c Choice) string {
	h := fnv.New64a()
	_, _ = fmt.Fprint(h, in.Service.Name, in.Service.Spec.Selector, c.Port.TargetPort.String(), c.Mode)
	if selector := in.Binding.Spec.NodeSelector; selector != nil && c.Mode == v1beta1.ModeNodePort {
		_, _ = fmt.Fprint(h, metav1.FormatLabelSelector(selector))
	}
	if in.local(c.Mode) {
		_, _ = fmt.Fprint(h, "local")
	}
	return strconv.FormatUint(h.Sum64(), 36)
}
