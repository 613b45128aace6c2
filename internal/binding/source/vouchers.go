package source

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"
)

// Vouchers names the bindings that Hawser has made for the pools of its own load balancers. A split between the
// Services of several namespaces shares one pool, and a label that said so could be written by anyone.
type Vouchers struct {
	// Changed is called for each binding that is vouched for anew.
	Changed func(types.NamespacedName)

	mu sync.Mutex
	// byBalancer has the ID of each binding's pool.
	byBalancer map[types.NamespacedName]map[types.NamespacedName]string
}

// Set replaces the vouchers of one load balancer. A nil Vouchers keeps none.
func (v *Vouchers) Set(balancer types.NamespacedName, pools map[types.NamespacedName]string) {
	if v == nil {
		return
	}
	v.mu.Lock()
	before := v.byBalancer[balancer]
	if v.byBalancer == nil {
		v.byBalancer = map[types.NamespacedName]map[types.NamespacedName]string{}
	}
	v.byBalancer[balancer] = pools
	if len(pools) == 0 {
		delete(v.byBalancer, balancer)
	}
	v.mu.Unlock()

	for binding, pool := range pools {
		if before[binding] != pool {
			v.Changed(binding)
		}
	}
}

// Has reports whether a binding was made for a pool.
func (v *Vouchers) Has(binding types.NamespacedName, pool string) bool {
	if v == nil {
		return false
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, pools := range v.byBalancer {
		if pools[binding] == pool {
			return true
		}
	}
	return false
}
