package gateway

import (
	"context"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/gateway-api/pkg/consts"

	"hawser.dev/hawser/internal/kube"
)

// Definitions names the CRDs whose objects make up a Gateway's load balancer. The first is that of its owner.
var Definitions = []string{
	"gateways." + Group,
	"referencegrants." + Group,
	HTTPRoute.definition(),
	GRPCRoute.definition(),
	TCPRoute.definition(),
	UDPRoute.definition(),
}

func (k RouteKind) definition() string { return strings.ToLower(string(k)) + "s." + Group }

// readDefinitions leaves out the CRDs that are missing or being deleted. reader is uncached.
func readDefinitions(ctx context.Context, reader client.Reader) (present []*metav1.ObjectMeta, _ error) {
	for _, name := range Definitions {
		crd, err := kube.Definition(ctx, reader, name)
		if err != nil {
			return nil, err
		}
		if crd != nil {
			present = append(present, crd)
		}
	}
	return present, nil
}

// checkVersions says which CRD is not of the API's release that Hawser is built with. A patch release changes no field.
func checkVersions(crds []*metav1.ObjectMeta) *fault {
	series := consts.BundleVersion[:strings.LastIndex(consts.BundleVersion, ".")+1]
	for _, crd := range crds {
		if version := crd.Annotations[consts.BundleVersionAnnotation]; !strings.HasPrefix(version, series) {
			return faultf(gatewayv1.GatewayClassReasonUnsupportedVersion,
				"the CRD %s has the version %q, and Hawser is tested with %sx; it serves the fields that it knows",
				crd.Name, version, series)
		}
	}
	return nil
}

// TLSPolicies is the kind BackendTLSPolicy.
const TLSPolicies = "BackendTLSPolicy"

// Installed knows which optional kinds the cluster has. Earlier releases of the API lack some, and they can be
// installed at any time. The zero value has none.
type Installed struct {
	// arrivals has a channel for each kind, which is closed once that is there.
	arrivals sync.Map
}

func (in *Installed) arrival(kind string) chan struct{} {
	arrival, _ := in.arrivals.LoadOrStore(kind, make(chan struct{}))
	return arrival.(chan struct{})
}

// Add notes that the cluster has a kind. Calls may not overlap.
func (in *Installed) Add(kind string) {
	if !in.has(kind) {
		close(in.arrival(kind))
	}
}

func (in *Installed) has(kind string) bool {
	select {
	case <-in.arrival(kind):
		return true
	default:
		return false
	}
}

func (in *Installed) routeKinds() []RouteKind {
	return slices.DeleteFunc(slices.Clone(RouteKinds), func(kind RouteKind) bool { return !in.has(string(kind)) })
}

// Complete reports whether the cluster has every kind.
func (in *Installed) Complete() bool {
	return in.has(TLSPolicies) && len(in.routeKinds()) == len(RouteKinds)
}
