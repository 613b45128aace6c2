package openstack

import (
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"
	corev1 "k8s.io/api/core/v1"

	target "hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/cloud/octavia"
	"hawser.dev/hawser/internal/provision/model"
)

// podsMark ends the description of a rule for pods. admit leaves those alone, since it cannot know of a member that
// is about to be added. They go with the group.
const podsMark = ":pods"

// AdmitMembers is an octavia.Connector's BeforeAdding. A binding adds a node without waiting for admit, and requests
// would hang until the node's port had the group. The group is found by the mark that it shares with the pool.
func AdmitMembers(
	ctx context.Context, s *octavia.Session, mark string, protocol corev1.Protocol, members []target.Change,
) error {
	if !strings.HasPrefix(mark, "hawser:") {
		return nil
	}
	neutron, err := s.Neutron()
	if err != nil {
		return err
	}
	groups, err := octavia.List[object](ctx, neutron, "security_groups", url.Values{"description": {mark}},
		"security-groups")
	i := slices.IndexFunc(groups, func(g object) bool { return g.Description == mark })
	if err != nil || i < 0 {
		return err
	}
	c := &cloud{neutron: neutron}
	if err := c.openPodPorts(ctx, groups[i].ID, mark+podsMark, protocol, members); err != nil {
		return err
	}
	all, err := c.ports(ctx)
	if err != nil {
		return err
	}
	for _, p := range all {
		carried := func(m target.Change) bool { return p.carries(model.Node{Address: m.ID}, m.Placement.SubnetID) }
		if p.takesGroups() && slices.ContainsFunc(members, carried) {
			if err := c.setGroup(ctx, p, groups[i].ID, true); err != nil {
				return err
			}
		}
	}
	return nil
}

// openPodPorts lets the load balancer reach pods through their nodes. Only a member says which port that takes,
// since a Service may give it by name.
func (c *cloud) openPodPorts(
	ctx context.Context, group, mark string, protocol corev1.Protocol, members []target.Change,
) error {
	pods := slices.DeleteFunc(slices.Clone(members),
		func(m target.Change) bool { return m.AtNodePort || m.Placement.SubnetID == "" })
	if len(pods) == 0 {
		return nil
	}
	subnet, err := subnets.Get(ctx, c.neutron, pods[0].Placement.SubnetID).Extract()
	if err != nil {
		return err
	}
	filter := url.Values{"security_group_id": {group}, "description": {mark}}
	present, err := octavia.List[groupRule](ctx, c.neutron, "security_group_rules", filter, "security-group-rules")
	if err != nil {
		return err
	}
	for _, pod := range pods {
		want := opening{Protocol: strings.ToLower(string(protocol)), Port: int(pod.Port), Remote: subnet.CIDR}
		if slices.ContainsFunc(present, func(r groupRule) bool { return r.Group == group && r.opening == want }) {
			continue
		}
		if err := c.createRule(ctx, group, mark, want); err != nil {
			return err
		}
		present = append(present, groupRule{opening: want, Group: group})
	}
	return nil
}
