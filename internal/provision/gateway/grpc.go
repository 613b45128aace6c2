package gateway

import (
	"cmp"
	"regexp"
	"strings"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// A call in gRPC is a request for the path /SERVICE/METHOD, so a GRPCRoute is read as an HTTPRoute whose backends speak
// HTTP/2.

func httpRuleOf(written gatewayv1.GRPCRouteRule) gatewayv1.HTTPRouteRule {
	rule := gatewayv1.HTTPRouteRule{
		Filters:            httpFiltersOf(written.Filters),
		SessionPersistence: written.SessionPersistence,
	}
	for _, backend := range written.BackendRefs {
		rule.BackendRefs = append(rule.BackendRefs,
			gatewayv1.HTTPBackendRef{BackendRef: backend.BackendRef, Filters: httpFiltersOf(backend.Filters)})
	}
	for _, m := range written.Matches {
		match := gatewayv1.HTTPRouteMatch{Path: pathOfMethod(ptr.Deref(m.Method, gatewayv1.GRPCMethodMatch{}))}
		for _, header := range m.Headers {
			match.Headers = append(match.Headers, gatewayv1.HTTPHeaderMatch{
				Type: (*gatewayv1.HeaderMatchType)(
					header.Type,
				),
				Name:  gatewayv1.HTTPHeaderName(header.Name),
				Value: header.Value,
			})
		}
		rule.Matches = append(rule.Matches, match)
	}
	return rule
}

// httpFiltersOf keeps only their types, since none of them is served.
func httpFiltersOf(written []gatewayv1.GRPCRouteFilter) (filters []gatewayv1.HTTPRouteFilter) {
	for _, filter := range written {
		filters = append(filters, gatewayv1.HTTPRouteFilter{Type: gatewayv1.HTTPRouteFilterType(filter.Type)})
	}
	return filters
}

func pathOfMethod(written gatewayv1.GRPCMethodMatch) *gatewayv1.HTTPPathMatch {
	path := func(kind gatewayv1.PathMatchType, value string) *gatewayv1.HTTPPathMatch {
		return &gatewayv1.HTTPPathMatch{Type: &kind, Value: &value}
	}
	// Each expression is for a whole name, so its anchors say nothing, and could not match inside a path.
	part := func(expression string) string {
		return "/(?:" + cmp.Or(strings.TrimSuffix(strings.TrimPrefix(expression, "^"), "$"), ".+") + ")"
	}
	service, method := ptr.Deref(written.Service, ""), ptr.Deref(written.Method, "")
	switch {
	case ptr.Deref(written.Type, gatewayv1.GRPCMethodMatchExact) == gatewayv1.GRPCMethodMatchRegularExpression:
		return path(gatewayv1.PathMatchRegularExpression, part(service)+part(method))
	case method == "":
		return path(gatewayv1.PathMatchPathPrefix, "/"+service)
	case service == "":
		return path(gatewayv1.PathMatchRegularExpression, "/.+/"+regexp.QuoteMeta(method))
	}
	return path(gatewayv1.PathMatchExact, "/"+service+"/"+method)
}
