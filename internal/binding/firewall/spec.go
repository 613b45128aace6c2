package firewall

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/lenient"
	"hawser.dev/hawser/internal/problem"
)

// Reasons for which a target has no rule.
const (
	ReasonInvalid      = "InvalidNetworking"
	ReasonNotServed    = "NetworkingNotServed"
	ReasonPortRefused  = "PortRefused"
	ReasonPortNotAsked = "PortNotOpened"
	ReasonTooManyRules = "TooManyRules"
	ReasonOpening      = "OpeningRules"
	ReasonRevoking     = "RevokingRules"
)

// Spec is a binding's networking, checked.
type Spec []opening

// opening is a permission whose port may be a name that each pod resolves.
type opening struct {
	cloud.Permission
	portName string
}

var groupID = regexp.MustCompile(`^sg-[0-9a-f]+$`)

// Parse checks a binding's networking, which may be nil.
func Parse(networking *v1beta1.Networking) (Spec, *problem.Error) {
	if networking == nil {
		return nil, nil
	}
	var spec Spec
	for i, rule := range networking.Ingress {
		invalid := func(message string) *problem.Error {
			return problem.Errorf(problem.Invalid, ReasonInvalid, "networking.ingress[%d]: %s", i, message)
		}
		if len(rule.From) == 0 {
			return nil, invalid("from is empty; name the load balancer's security group, or a CIDR range")
		}
		ports := rule.Ports
		if len(ports) == 0 {
			ports = []v1beta1.NetworkingPort{{}}
		}
		for _, peer := range rule.From {
			source, fault := parsePeer(peer)
			if fault != "" {
				return nil, invalid(fault)
			}
			for _, port := range ports {
				next, fault := parsePort(port)
				if fault != "" {
					return nil, invalid(fault)
				}
				next.Source = source
				spec = append(spec, next)
			}
		}
	}
	return spec, nil
}

func parsePeer(peer v1beta1.NetworkingPeer) (source, fault string) {
	switch {
	case (peer.IPBlock == nil) == (peer.SecurityGroup == nil):
		return "", "each entry of from needs exactly one of ipBlock and securityGroup"
	case peer.SecurityGroup != nil:
		id := strings.ToLower(lenient.Trim(peer.SecurityGroup.GroupID))
		if !groupID.MatchString(id) {
			return "", "groupID is " + strconv.Quote(peer.SecurityGroup.GroupID) +
				"; write a security group's ID, such as sg-0123456789abcdef0"
		}
		return id, ""
	}
	prefix, err := netip.ParsePrefix(lenient.Trim(peer.IPBlock.CIDR))
	if err != nil {
		return "", "cidr is " + strconv.Quote(peer.IPBlock.CIDR) +
			"; write a range such as 10.0.0.0/16, or 10.0.0.1/32 for one address"
	}
	// EC2 stores this form. Any other would never be found among its rules.
	return prefix.Masked().String(), ""
}

func parsePort(port v1beta1.NetworkingPort) (_ opening, fault string) {
	out := opening{Permission: cloud.Permission{Protocol: strings.ToLower(cmp.Or(port.Protocol, "TCP"))}}
	if out.Protocol != "tcp" && out.Protocol != "udp" {
		return out, "protocol is " + strconv.Quote(port.Protocol) + "; write TCP or UDP"
	}
	if port.Port == nil {
		out.ToPort = cloud.MaxPort
		return out, ""
	}
	text := lenient.Trim(port.Port.String())
	if strings.ContainsFunc(text, func(r rune) bool { return r >= 'a' && r <= 'z' }) {
		out.portName = text
		return out, ""
	}
	number, err := strconv.ParseUint(text, 10, 16)
	if err != nil || number == 0 {
		return out, "port is " + strconv.Quote(text) +
			"; write one number from 1 to 65535 or the name of a pod's port, or leave it out for all ports"
	}
	out.FromPort, out.ToPort = int32(number), int32(number)
	return out, ""
}

// Sources returns who is let in, each once.
func (s Spec) Sources() []string {
	sources := make([]string, len(s))
	for i, o := range s {
		sources[i] = o.Source
	}
	slices.Sort(sources)
	return slices.Compact(sources)
}

// Rules returns what networking asks for, for a target in a group. It leaves out a port that the target lacks.
//
// Each port gets a rule of its own. Joining them into a range would save quota, and open the ports between.
func (s Spec) Rules(group string, target Target) (rules []cloud.Rule, unresolved *problem.Error) {
	registered := corev1.ContainerPort{Name: v1beta1.TrafficPort, ContainerPort: target.Port}
	ports := append(slices.Clip(target.Ports), registered)
	for _, o := range s {
		rule := cloud.Rule{Group: group, Permission: o.Permission}
		at := slices.IndexFunc(ports, func(p corev1.ContainerPort) bool { return p.Name == o.portName })
		switch {
		case o.portName == "":
			rules = append(rules, rule)
		case at >= 0:
			rules = append(rules, rule.At(ports[at].ContainerPort))
		default:
			unresolved = problem.Errorf(problem.Invalid, ReasonInvalid,
				"networking names the port %q, and the target is no pod with such a port; write its number, or %s",
				o.portName, v1beta1.TrafficPort)
		}
	}
	return union(rules, nil), unresolved
}

// MayAskFor reports whether a permission is one of the spec's, for some target.
func (s Spec) MayAskFor(p cloud.Permission) bool {
	return slices.ContainsFunc(s, func(o opening) bool {
		if o.portName != "" {
			o.FromPort, o.ToPort = p.FromPort, p.FromPort
		}
		return o.Permission == p
	})
}
