package lbservice

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/provision/model"
)

// listener is a port of a Service as a load balancer serves it.
type listener struct {
	corev1.ServicePort
	// udp is set where the same listener takes UDP too.
	udp *corev1.ServicePort
}

func (l listener) port(owner string) model.Port {
	port := model.Port{
		Protocol: model.Protocol(cmp.Or(l.Protocol, corev1.ProtocolTCP)),
		Port:     int(l.Port),
		Owner:    owner,
	}
	if l.udp != nil {
		port.Protocol = model.TCPAndUDP
	}
	return port
}

// listenersOf joins the TCP and the UDP port of one number, if the cloud needs that.
func (d *describer) listenersOf(m *member) (all []listener) {
	for _, port := range m.Spec.Ports {
		twin := slices.IndexFunc(m.Spec.Ports, func(other corev1.ServicePort) bool {
			return other.Port == port.Port && isTCP(other) != isTCP(port) && other.Protocol != corev1.ProtocolSCTP
		})
		switch {
		case port.Protocol == corev1.ProtocolSCTP:
			d.report(m, model.ReasonPort, "SCTP port %d is not served; Hawser serves TCP and UDP", port.Port)
		case twin < 0 || !d.Limits.PortsAsNLB:
			all = append(all, listener{ServicePort: port})
		case isTCP(port):
			all = append(all, listener{ServicePort: port, udp: &m.Spec.Ports[twin]})
		}
	}
	return all
}

// claimOn names what two Services cannot both have.
func (d *describer) claimOn(port model.Port) string {
	if d.Limits.PortsAsNLB {
		return fmt.Sprint(port.Port)
	}
	return port.Key()
}

// keepClaims lets a Service keep the ports that it has, whichever older one asks for them.
func (d *describer) keepClaims(m *member) {
	for _, old := range d.Serving.Of(m.Name).Ports {
		stays := func(port corev1.ServicePort) bool {
			return d.claimOn(listener{ServicePort: port}.port("")) == d.claimOn(old)
		}
		if slices.ContainsFunc(m.Spec.Ports, stays) {
			d.claims[d.claimOn(old)] = m.Name
		}
	}
}

func (d *describer) addPort(m *member, l listener) {
	port := l.port(m.Name)
	if holder := d.claims[d.claimOn(port)]; holder != "" && holder != m.Name {
		d.report(m, model.ReasonPort, "%s port %d is not served, since Service %s of its group has it; choose another",
			port.Protocol, port.Port, holder)
		return
	}
	if m.unreadable != nil {
		d.keepPort(m, port.Key())
		return
	}
	pool, err := d.describePort(m, l, &port)
	if err != nil {
		d.report(m, model.ReasonPort, "%s port %d is not served: %v", port.Protocol, port.Port, err)
		return
	}
	port.Backend = model.Backend{Pool: pool.Key, Port: fmt.Sprint(l.Port)}
	d.add(port, pool, m.own.SourceRanges)
}

func (d *describer) add(port model.Port, pool model.Pool, sources []string) {
	d.claims[d.claimOn(port)], d.lb.Ports = port.Owner, append(d.lb.Ports, port)
	if pool.Key != "" {
		d.pools.Add(pool)
	}
	if d.lb.Settings.PortSources != nil && len(sources) > 0 {
		d.lb.Settings.PortSources[port.Key()] = sources
	}
}

// keepPort leaves a port as it serves, except that it follows the Service's source ranges if those can be read.
func (d *describer) keepPort(m *member, key string) {
	old, served := d.Serving.Of(m.Name).Port(key)
	if !served {
		return
	}
	sources := m.own.SourceRanges
	if len(sources) == 0 {
		sources = d.Serving.Settings.PortSources[key]
	}
	if old.Certificate != "" {
		old.Certificate, _ = d.addCertificate(m, old.Certificate, key)
	}
	pool, _ := d.Serving.Pool(old.Backend.Pool)
	d.add(old, pool, sources)
}

// describePort sets what the listener does, and returns its pool.
func (d *describer) describePort(m *member, l listener, port *model.Port) (_ model.Pool, err error) {
	switch {
	case m.endsTLS(l.ServicePort, m.own) && l.udp != nil:
		err = fmt.Errorf(
			"one listener cannot end TLS and take UDP; leave the port out of %s",
			annotation.ServiceTLSPorts,
		)
	case m.endsTLS(l.ServicePort, m.own):
		port.Mode, err = model.EndsTLS, d.Limits.Features.Require(model.PortTLS)
		if err == nil {
			err = d.describeTLS(m, port)
		}
	case m.readsHTTP && isTCP(l.ServicePort):
		port.Mode, err = model.ReadsHTTP, d.Limits.Features.Require(model.PortHTTP)
	}
	if err != nil {
		return model.Pool{}, err
	}
	return d.poolOf(m, l, port.Mode)
}

// describeTLS gives a port its certificates, and its lowest version of TLS.
func (d *describer) describeTLS(m *member, port *model.Port) (err error) {
	stored, ofClass := m.own.CertificateRefs, d.class.Terraform.BarbicanCertificates
	usual, _ := config.CertificateRefs(ofClass) // Loading the configuration checked it.
	if !d.Limits.TakesRefs {
		stored, usual = m.own.CertificateARNs, d.Limits.DefaultARNs
	}
	if m.tlsSecret != "" {
		if port.Certificate, err = d.addCertificate(m, m.tlsSecret, port.Key()); err != nil {
			return err
		}
	} else if len(stored) == 0 {
		stored = usual
	}
	if port.Stored = strings.Join(stored, " "); port.Stored == "" && port.Certificate == "" {
		return fmt.Errorf("it is to end TLS, and has no certificate that this cloud takes; name a Secret in %s",
			annotation.ServiceTLSSecret)
	}
	s := &d.lb.Settings
	s.SetHandshake(port.Key(), model.Handshake{MinVersion: s.MinTLSVersion})
	return d.Limits.CheckMinVersion(s.MinTLSVersion, *s)
}

// addCertificate returns the name of the certificate that a port gets for a Secret.
// That is the one which it has now, if the Secret cannot be used.
func (d *describer) addCertificate(m *member, secret, port string) (string, error) {
	old, _ := d.Serving.Of(m.Name).Port(port)
	key := types.NamespacedName{Namespace: m.Namespace, Name: secret}
	found, faults := d.Certificates([]types.NamespacedName{key}, d.Serving.CertificatesOf(old.Listener()))
	if len(found) == 0 {
		return "", cmp.Or(faults[key], errors.New("it has no certificate"))
	}
	if faults[key] != nil {
		d.report(m, model.ReasonCertificate, "%v", faults[key])
	}
	if _, have := d.lb.Certificate(found[0].Name()); !have {
		d.lb.Certificates = append(d.lb.Certificates, found[0])
	}
	return found[0].Name(), nil
}

// forbidWhatChangesHands ends a port's connections at once if they must not go on as they do: the port is another
// Service's now, or its listener is to be replaced. Any other change of pools waits until the new one is healthy.
func (d *describer) forbidWhatChangesHands() {
	for _, old := range d.Serving.Ports {
		port, stays := d.lb.Port(old.Key())
		_, poolStays := d.pools[old.Backend.Pool]
		if old.Backend.Pool != "" && !poolStays && stays && (port.Owner != old.Owner || port.Mode != old.Mode) {
			d.lb.Forbidden[old.Backend.Pool] = true
		}
	}
}
