package octavia

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/pools"
)

// batchEntry is one member in a batch. What it omits is reset, so an existing member is restated in full.
type batchEntry map[string]any

func restate(m pools.Member) batchEntry {
	out := batchEntry{"address": m.Address, "protocol_port": m.ProtocolPort, "name": m.Name,
		"weight": m.Weight, "backup": m.Backup, "admin_state_up": m.AdminStateUp}
	if m.SubnetID != "" {
		out["subnet_id"] = m.SubnetID
	}
	if m.MonitorAddress != "" {
		out["monitor_address"] = m.MonitorAddress
	}
	if m.MonitorPort != 0 {
		out["monitor_port"] = m.MonitorPort
	}
	if len(m.Tags) > 0 {
		out["tags"] = m.Tags
	}
	return out
}

func (p pool) membersURL() string {
	return p.Octavia.ServiceURL("lbaas", "pools", p.id, "members")
}

func (p pool) put(ctx context.Context, query string, batch []batchEntry) error {
	body, options := map[string]any{"members": batch}, &gophercloud.RequestOpts{OkCodes: []int{202}}
	return discard(p.Octavia.Put(ctx, p.membersURL()+query, body, nil, options))
}

// takesAdditive asks for API 2.11. A server that ignored additive_only would delete every other member.
func (s *Session) takesAdditive(ctx context.Context) bool {
	if s.additive.Load() {
		return true
	}
	var root struct{ Versions []struct{ ID string } }
	options := &gophercloud.RequestOpts{OkCodes: []int{200, 300}}
	err := discard(s.Octavia.Get(ctx, strings.TrimSuffix(s.Octavia.ResourceBase, "v2.0/"), &root, options))
	takes := err == nil && slices.ContainsFunc(root.Versions, func(v struct{ ID string }) bool {
		var minor int
		_, err := fmt.Sscanf(v.ID, "v2.%d", &minor)
		return err == nil && minor >= 11
	})
	if takes {
		s.additive.Store(true)
	}
	return takes
}
