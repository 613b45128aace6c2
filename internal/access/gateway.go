package access

import (
	"context"
	"slices"
	"strings"

	"k8s.io/client-go/kubernetes"

	"hawser.dev/hawser/internal/provision/gateway"
)

var patch = []string{"patch"}

var gatewayRules = []Rule{
	// A listener can allow routes by the labels of their namespaces.
	{Gateways, Cluster, "", "namespaces", "", read},
	{Gateways, Cluster, gateway.Group, "gatewayclasses", "", read},
	{Gateways, Cluster, gateway.Group, "gatewayclasses/status", "", patch},
	{Gateways, Watched, gateway.Group, "gateways", "", []string{"get", "list", "watch", "patch"}},
	{Gateways, Watched, gateway.Group, "gateways/status", "", patch},
	{Gateways, Watched, gateway.Group, "referencegrants", "", []string{"list", "watch"}},
	{Gateways, Watched, gateway.Group, "backendtlspolicies", "", []string{"list", "watch"}},
	{Gateways, Watched, gateway.Group, "httproutes", "", read},
	{Gateways, Watched, gateway.Group, "httproutes/status", "", patch},
	{Gateways, Watched, gateway.Group, "tcproutes", "", read},
	{Gateways, Watched, gateway.Group, "tcproutes/status", "", patch},
	{Gateways, Watched, gateway.Group, "udproutes", "", read},
	{Gateways, Watched, gateway.Group, "udproutes/status", "", patch},
}

// GatewayCRDs returns the kinds of route that the cluster has, or else the CRDs without which no Gateway can be served.
func GatewayCRDs(
	ctx context.Context,
	kube kubernetes.Interface,
) (kinds []gateway.RouteKind, lacking []string, _ error) {
	lacking, err := unserved(ctx, kube, gateway.Group+"/v1beta1", "referencegrants")
	if err != nil {
		return nil, nil, err
	}
	missing, err := unserved(ctx, kube, gateway.Group+"/v1",
		"gatewayclasses", "gateways", "httproutes", "tcproutes", "udproutes")
	if err != nil {
		return nil, nil, err
	}
	// Earlier releases of the API do not have TCPRoute and UDPRoute as v1, and only their listeners need them.
	kinds = []gateway.RouteKind{gateway.HTTPRoute}
	for _, kind := range []gateway.RouteKind{gateway.TCPRoute, gateway.UDPRoute} {
		if i := slices.Index(missing, strings.ToLower(string(kind))+"s."+gateway.Group); i >= 0 {
			missing = slices.Delete(missing, i, i+1)
		} else {
			kinds = append(kinds, kind)
		}
	}
	if lacking = append(missing, lacking...); len(lacking) > 0 {
		return nil, lacking, nil
	}
	return kinds, nil, nil
}

// HasBackendTLSPolicies reports whether the cluster has that CRD, which earlier releases of the API lack.
func HasBackendTLSPolicies(ctx context.Context, kube kubernetes.Interface) (bool, error) {
	missing, err := unserved(ctx, kube, gateway.Group+"/v1", "backendtlspolicies")
	return len(missing) == 0, err
}
