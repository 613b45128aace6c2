package octavia

import (
	"context"
	"fmt"

	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/loadbalancers"
)

// stuck says why the pool or its load balancer takes no changes, or nothing if they do or that cannot be read.
//
// Octavia reports no error for a change that it cannot put into a listener. It marks the listener, leaves it out of
// the new configuration, and calls the member ACTIVE.
func (p pool) stuck(ctx context.Context) string {
	f, err := p.facts(ctx)
	if err != nil {
		return ""
	}
	tree, err := loadbalancers.GetStatuses(ctx, p.Octavia, f.balancer).Extract()
	if err != nil || tree == nil || tree.Loadbalancer == nil {
		return ""
	}
	if tree.Loadbalancer.ProvisioningStatus == Failed {
		return fmt.Sprintf(
			"load balancer %s is in ERROR and takes no changes; ask the cloud's operator to fail it over",
			f.balancer,
		)
	}
	for _, listener := range tree.Loadbalancer.Listeners {
		if listener.ProvisioningStatus == Failed {
			return fmt.Sprintf("listener %s of load balancer %s is in ERROR, so changes may not reach it. "+
				"Most often Octavia cannot read its certificate: one that was deleted, or that has no common name",
				listener.ID, f.balancer)
		}
		for _, used := range listener.Pools {
			if used.ID == p.id && used.ProvisioningStatus == Failed {
				return partKinds["pool"].inError(p.id, used.Name)
			}
		}
	}
	return ""
}
