package access

import (
	"context"
	"slices"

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
	{Gateways, Watched, gateway.Group, "backendtlspolicies", "", read},
	{Gateways, Watched, gateway.Group, "backendtlspolicies/status", "", patch},
	{Gateways, Watched, gateway.Group, "httproutes", "", read},
	{Gateways, Watched, gateway.Group, "httproutes/status", "", patch},
	{Gateways, Watched, gateway.Group, "grpcroutes", "", read},
	{Gateways, Watched, gateway.Group, "grpcroutes/status", "", patch},
	{Gateways, Watched, gateway.Group, "tcproutes", "", read},
	{Gateways, Watched, gateway.Group, "tcproutes/status", "", patch},
	{Gateways, Watched, gateway.Group, "udproutes", "", read},
	{Gateways, Watched, gateway.Group, "udproutes/status", "", patch},
}

// definitionRules let Hawser tell a user's deletion of an object from that of its CRD.
func definitionRules() (rules []Rule) {
	for _, name := range gateway.Definitions {
		rules = append(rules, Rule{Gateways, Cluster, "apiextensions.k8s.io", "customresourcedefinitions", name, get})
	}
	return rules
}

// GatewayCRDs returns the kinds of route and of policy that the cluster has, or else the CRDs without which no Gateway
// can be served.
func GatewayCRDs(ctx context.Context, kube kubernetes.Interface) (kinds, lacking []string, _ error) {
	lacking, err := unserved(ctx, kube, gateway.Group+"/v1beta1", "referencegrants")
	if err != nil {
		return nil, nil, err
	}
	missing, err := unserved(ctx, kube, gateway.Group+"/v1",
		"gatewayclasses", "gateways", "httproutes", "grpcroutes", "tcproutes", "udproutes", "backendtlspolicies")
	if err != nil {
		return nil, nil, err
	}
	// Earlier releases of the API do not have these as v1.
	optional := map[string]string{
		"grpcroutes":         string(gateway.GRPCRoute),
		"tcproutes":          string(gateway.TCPRoute),
		"udproutes":          string(gateway.UDPRoute),
		"backendtlspolicies": gateway.TLSPolicies,
	}
	kinds = []string{string(gateway.HTTPRoute)}
	for resource, kind := range optional {
		if i := slices.Index(missing, resource+"."+gateway.Group); i >= 0 {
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
