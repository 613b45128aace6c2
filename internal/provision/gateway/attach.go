package gateway

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"hawser.dev/hawser/internal/provision/model"
)

// attachedRoute is a route, with what was found out about it for one Gateway.
type attachedRoute struct {
	route
	// links has one entry for each parent reference that names the Gateway.
	links []link
	// listeners are those that take it.
	listeners []*listener
	// unprotected is why the guard lets no request reach its backends.
	unprotected error
	// dropped are the matches that the cloud cannot express. They have no effect.
	dropped []droppedMatch
	// unresolved is about the first of its backends that is invalid.
	unresolved *fault
	// claims are what its rules ask of the load balancer.
	claims []claim
	// tooLarge is set if they do not fit beside those of the other routes.
	tooLarge error
	// note goes into the condition Accepted.
	note string
}

func (a *attachedRoute) addNote(text string) {
	if !strings.Contains(a.note, text) {
		a.note = strings.TrimPrefix(a.note+"; "+text, "; ")
	}
}

// link is a parent reference, and why it leads to no listener if it does not.
type link struct {
	ref     gatewayv1.ParentReference
	refusal *fault
}

// attach finds the listeners that take a route, and reads its rules.
func (d *describer) attach(r route) *attachedRoute {
	a := &attachedRoute{route: r}
	for _, ref := range r.parents {
		if key, isGateway := r.gatewayOf(ref); !isGateway || key != client.ObjectKeyFromObject(d.gateway) {
			continue
		}
		listeners, refusal := d.listenersFor(r, ref)
		a.links = append(a.links, link{ref, refusal})
		for _, l := range listeners {
			if !slices.Contains(a.listeners, l) {
				a.listeners = append(a.listeners, l)
			}
		}
	}
	if len(a.links) > 0 {
		a.unprotected = d.checkRoute(a)
		d.readRules(a)
	}
	return a
}

// listenersFor narrows the listeners down step by step. The step that leaves none gives the reason.
func (d *describer) listenersFor(r route, ref gatewayv1.ParentReference) ([]*listener, *fault) {
	listeners := slices.DeleteFunc(slices.Clone(d.listeners), func(l *listener) bool {
		return ptr.Deref(ref.SectionName, l.Name) != l.Name || ptr.Deref(ref.Port, l.Port) != l.Port
	})
	if len(listeners) == 0 {
		return nil, faultf(gatewayv1.RouteReasonNoMatchingParent,
			"Gateway %s has no listener with that sectionName and port", d.gateway.Name)
	}

	const notAllowed = gatewayv1.RouteReasonNotAllowedByListeners
	why, whyForHost := "", ""
	listeners = slices.DeleteFunc(listeners, func(l *listener) bool {
		refusal := d.whyNotAllowed(r, l)
		// A listener for the route's own kind is most likely the one that was meant.
		if refusal != "" && (why == "" || l.routeKind().protocol() == r.kind.protocol()) {
			why = "listener " + string(l.Name) + " " + refusal
			if len(hostsOn(l, r)) > 0 {
				whyForHost = why
			}
		}
		return refusal != ""
	})
	if len(listeners) == 0 {
		return nil, faultf(notAllowed, "%s", why)
	}
	if refused := d.renderer.Config.Policy.CheckNewPools(r.GetNamespace(), d.class.Credentials); refused != nil {
		return nil, faultf(notAllowed, "%s", refused.Message)
	}

	listeners = slices.DeleteFunc(listeners, func(l *listener) bool { return len(hostsOn(l, r)) == 0 })
	switch {
	case len(listeners) == 0 && whyForHost != "":
		return nil, faultf(notAllowed, "%s", whyForHost)
	case len(listeners) == 0:
		return nil, faultf(gatewayv1.RouteReasonNoMatchingListenerHostname,
			"no listener of Gateway %s has a hostname in common with the route", d.gateway.Name)
	}
	return listeners, nil
}

// whyNotAllowed is empty if a listener allows a route.
func (d *describer) whyNotAllowed(r route, l *listener) string {
	switch {
	case !l.accepted():
		return "is not accepted: " + cmp.Or(l.refusal, l.conflict).message
	case !slices.Contains(l.kinds, r.kind):
		return "takes no " + string(r.kind)
	case !d.allowsNamespace(l, r.GetNamespace()):
		return "allows no route from namespace " + r.GetNamespace() + "; see its allowedRoutes"
	}
	// The specification gives a host either to HTTPRoutes or to GRPCRoutes, whichever came first.
	for _, older := range d.attached {
		if older.kind != r.kind && slices.Contains(older.listeners, l) && shareAHost(l, older.route, r) {
			return "serves the same hosts for the older " + older.String()
		}
	}
	return ""
}

func shareAHost(l *listener, a, b route) bool {
	others := hostsOn(l, b)
	return slices.ContainsFunc(hostsOn(l, a), func(host string) bool {
		return slices.ContainsFunc(others, func(other string) bool { return overlap(host, other) })
	})
}

// overlap reports whether two hostnames stand for some of the same names.
func overlap(a, b string) bool { return includes(a, b) || includes(b, a) }

func (d *describer) allowsNamespace(l *listener, namespace string) bool {
	allowed := ptr.Deref(ptr.Deref(l.AllowedRoutes, gatewayv1.AllowedRoutes{}).Namespaces, gatewayv1.RouteNamespaces{})
	switch ptr.Deref(allowed.From, gatewayv1.NamespacesFromSame) {
	case gatewayv1.NamespacesFromAll:
		return true
	case gatewayv1.NamespacesFromSame:
		return namespace == d.gateway.Namespace
	case gatewayv1.NamespacesFromSelector:
		selector, err := metav1.LabelSelectorAsSelector(allowed.Selector)
		return err == nil && selector.Matches(d.labels[namespace])
	default:
		return false
	}
}

// hostMatch takes all requests for a host, which may be a wildcard, or empty for every host.
func hostMatch(listener, host string) model.Match {
	match := model.Match{Listener: listener, Host: host, Path: "/", Type: model.PathPrefix}
	match.AnyDepth = match.Wildcard()
	return match
}

// includes reports whether every name that inner stands for is one of outer's.
func includes(outer, inner string) bool { return hostMatch("", outer).TakesHost(inner) }

// hostsOn returns the hosts that a listener and a route have in common. Of two that overlap, one includes the other.
func hostsOn(l *listener, r route) []string {
	if len(r.hostnames) == 0 {
		return []string{l.host()}
	}
	var hosts []string
	for _, hostname := range r.hostnames {
		switch host := string(hostname); {
		case includes(l.host(), host):
			hosts = append(hosts, host)
		case includes(host, l.host()):
			hosts = append(hosts, l.host())
		}
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

// owns reports whether a host's requests are a listener's. They belong to the most specific one on their port.
func (d *describer) owns(l *listener, host string) bool {
	return !slices.ContainsFunc(d.listeners, func(other *listener) bool {
		narrower := other.host() != l.host() && includes(l.host(), other.host())
		return other.key() == l.key() && narrower && includes(other.host(), host)
	})
}
