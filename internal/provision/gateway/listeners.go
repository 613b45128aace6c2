package gateway

import (
	"cmp"
	"errors"
	"slices"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/render"
)

// errBasic is why a template that was written for Ingresses is not given more than they can ask for.
var errBasic = errors.New("the template knows only one listener on port 80 or 443, and routes by exact host and path " +
	"to one Service; make it declare the variable " + render.ListenersVariable)

// listener is one of a Gateway's, with what was found out about it.
type listener struct {
	gatewayv1.Listener
	// refusal and conflict keep it from being accepted. unresolved is about its certificates or its kinds.
	refusal, conflict, unresolved *fault
	// overlap is only a warning.
	overlap *fault
	// kinds are those of the routes that it allows, and that its protocol is for.
	kinds   []RouteKind
	section model.Section
	// handshake is what it asks of its port. Another listener there may ask for a later version of TLS.
	handshake model.Handshake
	// note goes into the condition ResolvedRefs.
	note string
	// waitsForPort means that a listener of another protocol has to go first.
	waitsForPort bool
}

func (l *listener) host() string { return string(ptr.Deref(l.Hostname, "")) }

// routeKind is the usual kind for its protocol. It is empty for a protocol that is not served.
func (l *listener) routeKind() RouteKind {
	return map[gatewayv1.ProtocolType]RouteKind{
		gatewayv1.HTTPProtocolType: HTTPRoute, gatewayv1.HTTPSProtocolType: HTTPRoute,
		gatewayv1.TCPProtocolType: TCPRoute, gatewayv1.UDPProtocolType: UDPRoute,
	}[l.Protocol]
}

func (l *listener) accepted() bool { return l.refusal == nil && l.conflict == nil }

// usable reports whether the load balancer is to have the listener.
func (l *listener) usable() bool {
	return l.accepted() && len(l.kinds) > 0 && (l.Protocol != gatewayv1.HTTPSProtocolType || l.hasCertificate())
}

func (l *listener) hasCertificate() bool {
	return len(l.section.Certificates)+len(l.section.Stored) > 0
}

// built reports whether it is in the model.
func (l *listener) built() bool { return l.usable() && !l.waitsForPort }

func (l *listener) httpListener() model.Listener {
	return model.Listener{Port: int(l.Port), TLS: l.Protocol == gatewayv1.HTTPSProtocolType}
}

func (l *listener) port() model.Port {
	return model.Port{Protocol: model.Protocol(l.Protocol), Port: int(l.Port)}
}

// key is that of the model's listener or port. Listeners that differ only in their hostnames share one.
func (l *listener) key() string {
	if l.routeKind() == HTTPRoute {
		return l.httpListener().Key()
	}
	return l.port().Key()
}

// sectionIn returns the listener as a load balancer has it.
func (l *listener) sectionIn(lb *model.LoadBalancer) (model.Section, bool) {
	for _, port := range lb.Listeners {
		i := slices.IndexFunc(port.Sections, func(s model.Section) bool { return s.Name == string(l.Name) })
		if i >= 0 && port.Key() == l.key() {
			return port.Sections[i], true
		}
	}
	return model.Section{}, false
}

// servedBy reports whether a load balancer has the listener as it is now written.
func (l *listener) servedBy(lb *model.LoadBalancer) bool {
	if l.routeKind() != HTTPRoute {
		return slices.ContainsFunc(lb.Ports, func(p model.Port) bool { return p.Key() == l.key() })
	}
	served, found := l.sectionIn(lb)
	has := lb.Settings.Handshakes[l.key()]
	return found && served.Host == l.section.Host &&
		has.Clients == l.handshake.Clients && has.MinVersion >= l.handshake.MinVersion &&
		slices.Equal(served.Certificates, l.section.Certificates) && slices.Equal(served.Stored, l.section.Stored)
}

func (d *describer) readListeners() {
	for _, written := range d.gateway.Spec.Listeners {
		l := &listener{Listener: written}
		l.section = model.Section{Name: string(l.Name), Host: l.host()}
		l.refusal = d.checkListener(l)
		if l.refusal == nil && l.Protocol == gatewayv1.HTTPSProtocolType {
			d.readTLS(l)
		}
		if l.refusal == nil {
			l.readKinds(d.kindsFor(l))
		}
		if l.refusal == nil && l.Protocol == gatewayv1.HTTPSProtocolType {
			d.readClientCheck(l)
		}
		d.listeners = append(d.listeners, l)
	}
	for _, l := range d.listeners {
		l.conflict, l.overlap = d.conflictOf(l), d.overlapOf(l)
		l.waitsForPort = l.usable() && d.portIsTaken(l)
	}
}

func (d *describer) checkListener(l *listener) *fault {
	const unsupported = gatewayv1.ListenerReasonUnsupportedProtocol
	kind, tls := l.routeKind(), ptr.Deref(l.TLS, gatewayv1.ListenerTLSConfig{})
	switch {
	case kind == "":
		return faultf(unsupported, "the protocol %s is not supported; use HTTP, HTTPS, TCP or UDP", l.Protocol)
	case kind == HTTPRoute && d.limits.NoHTTP != nil:
		return faultf(unsupported, "%v", d.limits.NoHTTP)
	case kind != HTTPRoute && d.limits.NoPorts != nil:
		return faultf(unsupported, "%v", d.limits.NoPorts)
	case !slices.Contains(d.kinds, kind):
		return faultf(unsupported, "the cluster lacks the CRD for %s v1; install it", kind)
	case l.Protocol == gatewayv1.HTTPProtocolType && d.noPlainHTTP:
		return faultf(gatewayv1.ListenerReasonUnsupportedValue, "%v", errPlainHTTP)
	case l.Port < 1 || l.Port > 65535:
		return faultf(gatewayv1.ListenerReasonPortUnavailable, "a port is a number from 1 to 65535")
	case kind == HTTPRoute && d.limits.Basic && !d.isOnlyUsualPort(l):
		return faultf(gatewayv1.ListenerReasonPortUnavailable, "%v", errBasic)
	case ptr.Deref(tls.Mode, gatewayv1.TLSModeTerminate) != gatewayv1.TLSModeTerminate:
		return faultf(gatewayv1.ListenerReasonUnsupportedValue, "to pass TLS through, use a TCP listener")
	}
	return nil
}

// isOnlyUsualPort reports whether a listener is on port 80 or 443, and no earlier one serves HTTP on another.
func (d *describer) isOnlyUsualPort(l *listener) bool {
	other := func(earlier *listener) bool {
		return earlier.refusal == nil && earlier.routeKind() == HTTPRoute && earlier.key() != l.key()
	}
	return (l.key() == model.HTTPKey || l.key() == model.HTTPSKey) && !slices.ContainsFunc(d.listeners, other)
}

// kindsFor returns the kinds of route that a listener could take.
func (d *describer) kindsFor(l *listener) []RouteKind {
	if l.routeKind() == HTTPRoute && slices.Contains(d.kinds, GRPCRoute) && d.limits.Features.Has(model.BackendHTTP2) {
		return []RouteKind{HTTPRoute, GRPCRoute}
	}
	return []RouteKind{l.routeKind()}
}

func (l *listener) readKinds(possible []RouteKind) {
	allowed := ptr.Deref(l.AllowedRoutes, gatewayv1.AllowedRoutes{}).Kinds
	if len(allowed) == 0 {
		l.kinds = possible
	}
	for _, written := range allowed {
		switch kind := RouteKind(written.Kind); {
		case ptr.Deref(written.Group, Group) != Group || !slices.Contains(possible, kind):
			l.unresolved = cmp.Or(l.unresolved, faultf(gatewayv1.ListenerReasonInvalidRouteKinds,
				"this listener for %s serves only the kinds %s, and not %s", l.Protocol, possible, kind))
		case !slices.Contains(l.kinds, kind):
			l.kinds = append(l.kinds, kind)
		}
	}
}

// conflictOf finds a listener that cannot be told from another. The specification lets neither of the two win.
func (d *describer) conflictOf(l *listener) *fault {
	for _, other := range d.listeners {
		samePort := other.Port == l.Port && (other.routeKind() == UDPRoute) == (l.routeKind() == UDPRoute)
		switch {
		case other == l || !samePort || l.refusal != nil || other.refusal != nil:
		case other.Protocol != l.Protocol:
			return faultf(gatewayv1.ListenerReasonProtocolConflict,
				"listener %s has port %d too, for %s", other.Name, l.Port, other.Protocol)
		case other.host() == l.host() || l.routeKind() != HTTPRoute:
			return faultf(gatewayv1.ListenerReasonHostnameConflict,
				"listener %s has the same port and hostname", other.Name)
		}
	}
	return nil
}

// overlapOf finds an HTTPS listener on the same port that has a hostname in common with this one.
func (d *describer) overlapOf(l *listener) *fault {
	for _, other := range d.listeners {
		bothTLS := l.Protocol == gatewayv1.HTTPSProtocolType && other.Protocol == l.Protocol
		if other != l && bothTLS && other.Port == l.Port &&
			overlap(l.host(), other.host()) {
			return faultf(gatewayv1.ListenerReasonOverlappingHostnames, "its hostname overlaps that of listener %s, "+
				"so a client may use a connection to one for requests to the other", other.Name)
		}
	}
	return nil
}

// portIsTaken reports whether the load balancer has the listener's port with another protocol. One run cannot change
// that, since OpenTofu may create the new listener before it deletes the old one.
func (d *describer) portIsTaken(l *listener) bool {
	if l.routeKind() == UDPRoute {
		return false
	}
	byHTTP := func(old model.Listener) bool { return old.Port == int(l.Port) && old.Key() != l.key() }
	byTCP := func(old model.Port) bool {
		return old.Protocol == model.TCP && old.Port == int(l.Port) && old.Key() != l.key()
	}
	// A listener stops serving before a build deletes it.
	built := d.serving
	if d.record.Blueprint != nil {
		built = d.record.Blueprint.LoadBalancer
	}
	return slices.ContainsFunc(slices.Concat(d.serving.Listeners, built.Listeners), byHTTP) ||
		slices.ContainsFunc(slices.Concat(d.serving.Ports, built.Ports), byTCP)
}
