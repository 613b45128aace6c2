package gateway

import (
	"context"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/internal/kube"
)

// Definitions names the CRDs whose objects make up a Gateway's load balancer. The first is that of its owner.
var Definitions = []string{
	"gateways." + Group,
	"referencegrants." + Group,
	HTTPRoute.definition(),
	TCPRoute.definition(),
	UDPRoute.definition(),
}

func (k RouteKind) definition() string { return strings.ToLower(string(k)) + "s." + Group }

// readDefinitions leaves out the CRDs that are missing or being deleted. reader is uncached.
func readDefinitions(ctx context.Context, reader client.Reader) (map[string]types.UID, error) {
	present := map[string]types.UID{}
	for _, name := range Definitions {
		crd, err := kube.Definition(ctx, reader, name)
		if err != nil {
			return nil, err
		}
		if crd != nil {
			present[name] = crd.UID
		}
	}
	return present, nil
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
