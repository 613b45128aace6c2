package alb

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/settings"
)

// This file describes a Network Load Balancer. All around its runs is as for an Application Load Balancer.

const networkName = "nlb"

// networkValue is the module's nlb variable.
type networkValue struct {
	// Listeners are by their port, so that a change of protocol is made in place. Groups are keyed as the pools are.
	Listeners map[string]networkListener `json:"listeners"`
	Groups    map[string]networkGroup    `json:"target_groups"`

	DualStack        bool          `json:"dual_stack"`
	CrossZone        string        `json:"cross_zone,omitempty"`
	Subnets          []string      `json:"subnets,omitempty"`
	Allocations      []string      `json:"allocations,omitempty"`
	PrivateAddresses []string      `json:"private_addresses,omitempty"`
	Monitor          model.Monitor `json:"monitor"`
}

type networkListener struct {
	Protocol string `json:"protocol"`
	Pool     string `json:"pool"`
	// Closed keeps every client out. Otherwise those of Sources get in, or all if there are none.
	Closed  bool     `json:"closed,omitempty"`
	Sources []string `json:"port_sources,omitempty"`
	// CertificateARNs starts with the default one.
	CertificateARNs []string `json:"certificate_arns,omitempty"`
	TLSPolicy       string   `json:"tls_policy,omitempty"`
}

type networkGroup struct {
	Protocol    string           `json:"protocol"`
	Port        int32            `json:"port"`
	TargetType  model.TargetType `json:"target_type"`
	IPv6        bool             `json:"ipv6"`
	Proxy       bool             `json:"proxy_protocol"`
	Sticky      bool             `json:"sticky"`
	KeepsSource string           `json:"preserve_client_ip,omitempty"`

	CheckProtocol string `json:"check_protocol"`
	CheckPort     int32  `json:"check_port,omitempty"`
	CheckPath     string `json:"check_path,omitempty"`
}

func networkLimits(class config.Class) model.Limits {
	features := model.Features{
		model.PortTLS: {}, model.PortSources: {}, model.CheckPorts: {}, model.MonitorTimings: {}, model.DualStack: {},
		model.Subnets: {}, model.Allocations: {}, model.PrivateAddresses: {}, model.CrossZone: {},
		model.TargetTypes: {}, model.BackendTLS: {}, model.ClientIPAffinity: {}, model.TLSVersions: {},
		model.PortHTTP: {Refusal: errors.New("a Network Load Balancer reads no HTTP; use the PROXY protocol")},
	}
	if featuresOf(class).Has(model.TLSPolicies) {
		features[model.TLSPolicies] = model.Support{}
	}
	return model.Limits{
		Features: features, PortsAsNLB: true, MaxShares: 1,
		DefaultARNs: class.CertificateARNs(), TargetType: classTargetType(class),
		NoHTTP: errors.New("a Network Load Balancer has no HTTP listeners"),
		NoAddress: errors.New("a Network Load Balancer has one for each subnet; name those in " +
			settings.Allocations + " or " + settings.PrivateAddresses),
		CheckTLSVersion: func(version model.TLSVersion, s model.Settings) error {
			_, err := policyFor(version, class, s)
			return err
		},
		Quota: func(lb *model.LoadBalancer) error { return checkNetworkQuotas(class, lb) },
	}
}

func checkNetworkSettings(s model.Settings) error {
	isName := func(subnet string) bool { return !strings.HasPrefix(subnet, "subnet-") }
	switch {
	case slices.ContainsFunc(s.Subnets, isName):
		return fmt.Errorf("Hawser does not look subnets up by name; give their IDs in %s", settings.Subnets)
	case len(s.Allocations) > 0 && s.Internal:
		return fmt.Errorf(
			"an internal load balancer has no Elastic IP address; remove %s, or set %sscheme=internet-facing",
			settings.Allocations,
			settings.NLBPrefix,
		)
	case len(s.PrivateAddresses) > 0 && !s.Internal:
		return fmt.Errorf(
			"only an internal load balancer can be given private addresses; remove %s, or set %sscheme=internal",
			settings.PrivateAddresses,
			settings.NLBPrefix,
		)
	case s.Method != "":
		return fmt.Errorf("a Network Load Balancer balances by a hash of each flow; remove the annotation %s",
			annotation.IngressMethod)
	}
	return nil
}

func networkValueOf(class config.Class, lb *model.LoadBalancer) (*networkValue, error) {
	s := lb.Settings
	if err := checkNetworkSettings(s); err != nil {
		return nil, err
	}
	v := &networkValue{
		Listeners:        map[string]networkListener{},
		Groups:           map[string]networkGroup{},
		DualStack:        slices.Contains(s.Families, corev1.IPv6Protocol),
		CrossZone:        s.CrossZone,
		Monitor:          s.Monitor,
		Subnets:          s.Subnets,
		Allocations:      s.Allocations,
		PrivateAddresses: s.PrivateAddresses,
	}
	for _, pool := range lb.CloudPools() {
		v.Groups[pool.Key] = networkGroupOf(class, pool)
	}
	for _, port := range lb.Ports {
		if err := v.addListener(class, lb, port); err != nil {
			return nil, err
		}
	}
	for _, pool := range lb.CloudPools() {
		v.addStandby(pool)
	}
	return v, nil
}

func carriesUDP(pool model.Pool) bool {
	return pool.Protocol == model.UDP || pool.Protocol == model.TCPAndUDP
}

func networkGroupOf(class config.Class, pool model.Pool) networkGroup {
	g := networkGroup{
		Protocol: string(pool.Protocol), Port: pool.Port, TargetType: cmp.Or(pool.TargetType, classTargetType(class)),
		IPv6: pool.IPv6, Sticky: pool.Affinity.By == model.ByClientIP,
		Proxy:         pool.Protocol == model.Proxy || pool.Protocol == model.ProxyV2,
		CheckProtocol: "TCP", CheckPort: pool.Check.Port, CheckPath: pool.Check.Path,
	}
	if pool.Check.IsStale() {
		g.CheckPort, g.CheckPath = 0, ""
	}
	// AWS always keeps the source of a datagram.
	if !carriesUDP(pool) {
		g.Protocol, g.KeepsSource = "TCP", pool.KeepsSource
	}
	if pool.TLS {
		g.Protocol = "TLS"
	}
	switch {
	case g.CheckPath != "" && pool.Check.TLS:
		g.CheckProtocol = "HTTPS"
	case g.CheckPath != "":
		g.CheckProtocol = "HTTP"
	}
	return g
}

// addListener leaves out a port that has no backend, or is to end TLS and has no certificate.
func (v *networkValue) addListener(class config.Class, lb *model.LoadBalancer, port model.Port) (err error) {
	s, number := lb.Settings, strconv.Itoa(port.Port)
	group, hasPool := v.Groups[port.Backend.Pool]
	if _, taken := v.Listeners[number]; taken {
		return fmt.Errorf(
			"a Network Load Balancer has one listener on port %d, and TCP and UDP each ask for one",
			port.Port,
		)
	}
	l := networkListener{Protocol: group.Protocol, Pool: port.Backend.Pool}
	l.Sources = slices.Concat(s.SourceRanges, s.PortSources[port.Key()]) // At most one of them is set.
	if port.Mode == model.EndsTLS {
		l.Protocol = "TLS"
		for _, c := range lb.CertificatesOf(port.Listener()) {
			l.CertificateARNs = append(l.CertificateARNs, slotOf(c)) // Prepare puts the ARN in its place.
		}
		l.CertificateARNs = append(l.CertificateARNs, port.Listener().Stored()...)
		l.TLSPolicy, err = policyFor(s.Handshakes[port.Key()].MinVersion, class, s)
		l.TLSPolicy = cmp.Or(l.TLSPolicy, s.TLSPolicy)
	}
	if hasPool && (l.Protocol != "TLS" || len(l.CertificateARNs) > 0) {
		v.Listeners[number] = l
	}
	return err
}

// Standby listeners are on the ports from firstStandbyPort on.
const firstStandbyPort, standbyPorts = 61000, 4000

// addStandby has a new pool checked before it gets connections. AWS checks only a group that a listener names, so it
// gets one that the security group keeps closed.
func (v *networkValue) addStandby(pool model.Pool) {
	standby := networkListener{Protocol: v.Groups[pool.Key].Protocol, Pool: pool.Key, Closed: true}
	for _, number := range slices.Sorted(maps.Keys(v.Listeners)) {
		l := v.Listeners[number]
		if l.Pool == pool.Key {
			return
		}
		if standby.Protocol == "TLS" && len(l.CertificateARNs) > 0 {
			standby.CertificateARNs = slices.Clone(l.CertificateARNs[:1])
		}
	}
	if !pool.Standby || standby.Protocol == "TLS" && standby.CertificateARNs == nil {
		return
	}
	for n := int(crc32.ChecksumIEEE([]byte(pool.Key)) >> 1); ; n++ {
		number := strconv.Itoa(firstStandbyPort + n%standbyPorts)
		if _, taken := v.Listeners[number]; !taken {
			v.Listeners[number] = standby
			return
		}
	}
}
