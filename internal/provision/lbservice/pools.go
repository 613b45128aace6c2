package lbservice

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"hawser.dev/hawser/internal/provision/lookup"
	"hawser.dev/hawser/internal/provision/model"
)

// kubeProxyHealthPort is where each node says whether it forwards at all.
const kubeProxyHealthPort = 10256

// poolOf returns the pool behind a listener.
func (d *describer) poolOf(m *member, l listener, mode model.PortMode) (model.Pool, error) {
	ref := lookup.Ref{
		Namespace: m.Namespace, Service: m.Name, Port: intstr.FromInt32(l.Port), Protocol: model.TCP, Owns: true,
		Options: d.optionsOf(m, l),
	}
	ref.Options.TLS = m.reencrypts && mode == model.EndsTLS
	switch {
	case !isTCP(l.ServicePort):
		ref.Protocol = model.UDP
	case mode != "" && !d.Limits.PortsAsNLB:
		ref.Protocol = model.HTTP
	}
	found, fault := d.Backend(ref, model.Settings{ProxyProtocol: m.proxy != "", SkipHTTP: true})
	if fault != nil {
		return model.Pool{}, fault
	}
	for _, warning := range found.Warnings {
		d.report(m, model.ReasonIgnored, "%s", warning)
	}
	pool := found.Pool
	if m.proxy == model.ProxyV2 {
		pool = pool.WithProxyV2()
	}
	if d.Limits.PortsAsNLB {
		if err := d.fitToNLB(m, l, &pool); err != nil {
			return pool, err
		}
	}
	if d.Limits.PortsAsNLB && mode == model.EndsTLS && pool.Affinity.By != "" {
		pool.Affinity = model.Affinity{}
		d.report(
			m,
			model.ReasonIgnored,
			"the affinity has no effect on port %d, since AWS has none where it ends TLS",
			l.Port,
		)
	}
	check, err := d.checkOf(m, l, pool)
	return pool.WithCheck(check), err
}

func (d *describer) optionsOf(m *member, l listener) model.Options {
	options := m.options
	if !d.Limits.PortsAsNLB {
		options.KeepsSource = ""
		return options
	}
	options.IPv6 = len(m.Spec.IPFamilies) > 0 && m.Spec.IPFamilies[0] == corev1.IPv6Protocol
	switch {
	case options.TargetType != "":
	case l.NodePort == 0:
		options.TargetType = model.TargetIP
	// Nothing can check a UDP pod, and a node can be checked.
	case !isTCP(l.ServicePort) && m.checkPort == "":
		options.TargetType = model.TargetInstance
	}
	return options
}

// fitToNLB gives a pool what only a Network Load Balancer's has.
func (d *describer) fitToNLB(m *member, l listener, pool *model.Pool) error {
	if m.proxy != "" && !isTCP(l.ServicePort) {
		d.report(m, model.ReasonIgnored, "UDP port %d gets no PROXY protocol", l.Port)
	}
	takesUDP := !isTCP(l.ServicePort) || l.udp != nil
	if takesUDP && slices.Contains(d.lb.Settings.Families, corev1.IPv6Protocol) {
		return errors.New("a dual-stack Network Load Balancer needs a setting for UDP that the AWS provider lacks; " +
			"serve it from a Service of IPv4 alone")
	}
	if l.udp == nil {
		return nil
	}
	switch onNodes := d.leadsToNodes(*pool); {
	case m.proxy != "":
		return errors.New("its TCP and UDP share a target group, whose datagrams would get a PROXY header too")
	case onNodes && l.udp.NodePort != l.NodePort:
		return errors.New("its TCP and UDP share a target group; give both the same nodePort")
	case !onNodes && l.udp.TargetPort != l.TargetPort:
		return errors.New("its TCP and UDP share a target group; give both the same targetPort, as a number")
	}
	pool.Key, pool.Protocol = pool.Key+"_udp", model.TCPAndUDP
	return nil
}

func (d *describer) leadsToNodes(pool model.Pool) bool {
	return pool.NodePort != 0 && cmp.Or(pool.TargetType, d.Limits.TargetType) != model.TargetIP
}

// checkOf returns a pool's health check. It is empty for the cloud's usual one.
func (d *describer) checkOf(m *member, l listener, pool model.Pool) (model.Check, error) {
	features, asked := d.Limits.Features, m.check
	local := d.leadsToNodes(pool) && m.Spec.HealthCheckNodePort != 0
	// An NLB sends the PROXY header with its checks too, and kube-proxy cannot read that.
	nodesAnswer := features.Has(model.CheckPorts) &&
		(!d.Limits.PortsAsNLB || m.proxy == "" || pool.Protocol == model.UDP)
	switch {
	case asked.Off && features.Has(model.NoChecks):
		return model.Check{Off: true}, nil
	case asked.Port != 0:
		return asked, features.Require(model.CheckPorts)
	case m.checkPort != "":
		var err error
		asked.Port, err = m.numberOfCheckPort(d.leadsToNodes(pool))
		return asked, cmp.Or(features.Require(model.CheckPorts), err)
	case local && nodesAnswer:
		if asked.Path != "" {
			d.report(
				m,
				model.ReasonIgnored,
				"the check of %s has no effect, since with externalTrafficPolicy Local the nodes say if they have a pod",
				asked.Path,
			)
		}
		return model.Check{Path: "/healthz", Port: m.Spec.HealthCheckNodePort, OfNode: true}, nil
	case isTCP(l.ServicePort) && asked.Path != "":
		return model.Check{Path: asked.Path, TLS: asked.TLS}, nil
	case isTCP(l.ServicePort) || !d.Limits.PortsAsNLB:
		return pool.Check, nil
	case d.leadsToNodes(pool):
		return model.Check{Path: "/healthz", Port: kubeProxyHealthPort}, nil
	}
	return asked, fmt.Errorf("a Network Load Balancer cannot check a pod by UDP; name a TCP port of the pod in %s",
		nlb+"healthcheck-port")
}

// numberOfCheckPort returns where a node or a pod has the port that the health check names.
func (m *member) numberOfCheckPort(onNodes bool) (int32, error) {
	port := m.Spec.Ports[slices.IndexFunc(m.Spec.Ports, func(p corev1.ServicePort) bool { return p.Name == m.checkPort })]
	switch {
	case onNodes && port.NodePort != 0:
		return port.NodePort, nil
	case !onNodes && port.TargetPort.Type == intstr.Int:
		return cmp.Or(port.TargetPort.IntVal, port.Port), nil
	}
	return 0, fmt.Errorf("the number of its port %s is unknown; write a number in %shealthcheck-port", port.Name, nlb)
}

// findStaleChecks marks the pools that are checked at a healthCheckNodePort which their Service has given up.
// They go on serving until their successors do.
func (d *describer) findStaleChecks(group []*corev1.Service) {
	d.lb.StaleChecks = map[string]bool{}
	for _, pool := range d.Serving.Pools {
		answers := func(svc *corev1.Service) bool {
			return svc.Name == pool.Service && svc.Spec.HealthCheckNodePort == pool.Check.Port
		}
		if pool.Check.OfNode && !slices.ContainsFunc(group, answers) {
			d.lb.StaleChecks[pool.Key] = true
		}
	}
}
