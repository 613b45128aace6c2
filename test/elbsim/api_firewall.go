package elbsim

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// The calls for security groups.
const (
	DescribeNetworkInterfaces  Action = "DescribeNetworkInterfaces"
	DescribeSecurityGroupRules Action = "DescribeSecurityGroupRules"
	AuthorizeIngress           Action = "AuthorizeSecurityGroupIngress"
	RevokeIngress              Action = "RevokeSecurityGroupIngress"
	UpdateRuleDescriptions     Action = "UpdateSecurityGroupRuleDescriptionsIngress"
	CreateTags                 Action = "CreateTags"
	DeleteTags                 Action = "DeleteTags"
)

// EC2Writes keeps the calls that change a rule.
func (cs Calls) EC2Writes() Calls {
	return cs.Of(AuthorizeIngress, RevokeIngress, UpdateRuleDescriptions, CreateTags, DeleteTags)
}

func tagSet(tags map[string]string) element {
	set := el("tagSet")
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		set.children = append(set.children, el("item", text("key", key), text("value", tags[key])))
	}
	return set
}

func (eni Interface) element() element {
	lists := map[string][]element{}
	for _, address := range eni.Addresses {
		set, field := "privateIpAddressesSet", "privateIpAddress"
		switch v6, prefix := strings.Contains(address, ":"), strings.Contains(address, "/"); {
		case v6 && prefix:
			set, field = "ipv6PrefixSet", "ipv6Prefix"
		case v6:
			set, field = "ipv6AddressesSet", "ipv6Address"
		case prefix:
			set, field = "ipv4PrefixSet", "ipv4Prefix"
		}
		lists[set] = append(lists[set], el("item", text(field, address)))
	}
	for _, id := range eni.Groups {
		lists["groupSet"] = append(lists["groupSet"], el("item", text("groupId", id)))
	}
	item := el("item", text("networkInterfaceId", eni.ID), text("vpcId", eni.VPC), tagSet(eni.Tags))
	if eni.Instance != "" {
		item.children = append(item.children,
			el("attachment", text("instanceId", eni.Instance), number("deviceIndex", eni.deviceIndex)))
	}
	for _, name := range slices.Sorted(maps.Keys(lists)) {
		item.children = append(item.children, el(name, lists[name]...))
	}
	return item
}

func (s *Sim) interfacesOf(instance string) element {
	set := el("networkInterfaceSet")
	for _, eni := range s.interfaces {
		if eni.Instance == instance {
			set.children = append(set.children, eni.element())
		}
	}
	return set
}

// describeNetworkInterfaces, like EC2, does not find an address by the prefix that holds it.
func (s *Sim) describeNetworkInterfaces(r *request) ([]element, error) {
	var resources []resource
	for _, eni := range s.interfaces {
		if r.sees(s.vpc(eni.VPC)) && (!eni.Managed || r.form.Get("IncludeManagedResources") == "true") {
			resources = append(resources, resource{
				id: eni.ID, item: eni.element(),
				fields: map[string]string{"vpc-id": eni.VPC, "attachment.instance-id": eni.Instance},
				lists: map[string][]string{
					"addresses.private-ip-address": eni.Addresses, "ipv6-addresses.ipv6-address": eni.Addresses,
				},
			})
		}
	}
	l := listing{"NetworkInterfaceId", "InvalidNetworkInterfaceID.NotFound", "networkInterfaceSet"}
	return s.ec2List(r, l, resources)
}

func (r Rule) permission() element {
	description := text("description", r.Description)
	source := el("groups", el("item", text("groupId", r.Source), description))
	if strings.Contains(r.Source, ":") {
		source = el("ipv6Ranges", el("item", text("cidrIpv6", r.Source), description))
	} else if strings.Contains(r.Source, "/") {
		source = el("ipRanges", el("item", text("cidrIp", r.Source), description))
	}
	return el("item",
		text("ipProtocol", r.Protocol), number("fromPort", r.FromPort), number("toPort", r.ToPort), source)
}

func (s *Sim) describeSecurityGroups(r *request) ([]element, error) {
	var resources []resource
	for _, g := range s.securityGroups {
		fields, permissions := map[string]string{"group-id": g.ID, "vpc-id": DefaultVPC}, el("ipPermissions")
		for key, value := range g.tags {
			fields["tag:"+key] = value
		}
		for _, rule := range g.rules {
			permissions.children = append(permissions.children, rule.permission())
		}
		item := el("item", text("groupId", g.ID), text("vpcId", DefaultVPC), tagSet(g.tags), permissions)
		if r.sees(s.vpc(DefaultVPC)) {
			resources = append(resources, resource{id: g.ID, fields: fields, item: item})
		}
	}
	return s.ec2List(r, listing{"GroupId", "InvalidGroup.NotFound", "securityGroupInfo"}, resources)
}

func (s *Sim) describeSecurityGroupRules(r *request) ([]element, error) {
	var resources []resource
	for _, g := range s.securityGroups {
		for _, rule := range g.rules {
			source := el("referencedGroupInfo", text("groupId", rule.Source))
			if strings.Contains(rule.Source, ":") {
				source = text("cidrIpv6", rule.Source)
			} else if strings.Contains(rule.Source, "/") {
				source = text("cidrIpv4", rule.Source)
			}
			fields := map[string]string{"group-id": g.ID}
			for key, value := range rule.Tags {
				fields["tag:"+key] = value
			}
			resources = append(resources, resource{
				id: rule.ID, fields: fields,
				item: el("item", text("securityGroupRuleId", rule.ID), text("groupId", g.ID), text("isEgress", "false"),
					text("ipProtocol", rule.Protocol), number("fromPort", rule.FromPort), number("toPort", rule.ToPort),
					source, text("description", rule.Description), tagSet(rule.Tags)),
			})
		}
	}
	l := listing{"SecurityGroupRuleId", "InvalidSecurityGroupRuleId.NotFound", "securityGroupRuleSet"}
	return s.ec2List(r, l, resources)
}

// each yields prefix.1, prefix.2 and so on, for as long as they have the given field.
func (r *request) each(prefix, field string) func(func(string) bool) {
	return func(yield func(string) bool) {
		for i := 1; r.form.Has(prefix + "." + strconv.Itoa(i) + "." + field); i++ {
			if !yield(prefix + "." + strconv.Itoa(i) + ".") {
				return
			}
		}
	}
}

func (r *request) tags(prefix string) map[string]string {
	tags := map[string]string{}
	for tag := range r.each(prefix, "Key") {
		tags[r.form.Get(tag+"Key")] = r.form.Get(tag + "Value")
	}
	return tags
}

func (r *request) rules() (rules []Rule) {
	for p := range r.each("IpPermissions", "IpProtocol") {
		for _, kind := range [][2]string{{"Groups", "GroupId"}, {"IpRanges", "CidrIp"}, {"Ipv6Ranges", "CidrIpv6"}} {
			for source := range r.each(p+kind[0], kind[1]) {
				rules = append(rules, Rule{
					Protocol: r.form.Get(p + "IpProtocol"),
					FromPort: int32(r.number(p + "FromPort")), ToPort: int32(r.number(p + "ToPort")),
					Source: r.form.Get(source + kind[1]), Description: r.form.Get(source + "Description"),
					Tags: r.tags("TagSpecification.1.Tag"),
				})
			}
		}
	}
	return rules
}

var returnTrue = []element{text("return", "true")}

func (s *Sim) authorizeIngress(r *request) ([]element, error) {
	g, err := s.securityGroup(r.form.Get("GroupId"))
	if err != nil {
		return nil, err
	}
	return returnTrue, g.authorize(r.rules())
}

// revokeIngress takes IDs or properties. A description does not have to match.
func (s *Sim) revokeIngress(r *request) ([]element, error) {
	g, err := s.securityGroup(r.form.Get("GroupId"))
	if err != nil {
		return nil, err
	}
	named, missing := r.list("SecurityGroupRuleId"), "InvalidSecurityGroupRuleId.NotFound"
	for _, rule := range r.rules() {
		named, missing = append(named, rule.String()), "InvalidPermission.NotFound"
	}
	left := slices.DeleteFunc(slices.Clone(g.rules),
		func(rule Rule) bool { return slices.Contains(named, rule.ID) || slices.Contains(named, rule.String()) })
	if len(g.rules)-len(left) != len(named) {
		return nil, refuse(missing, "The specified rule does not exist in this security group.")
	}
	g.rules = left
	return returnTrue, nil
}

// editRules changes all of the rules, or none.
func (s *Sim) editRules(ids []string, edit func(*Rule)) ([]element, error) {
	var found []*Rule
	for _, g := range s.securityGroups {
		for i := range g.rules {
			if slices.Contains(ids, g.rules[i].ID) {
				found = append(found, &g.rules[i])
			}
		}
	}
	if len(found) != len(ids) {
		return nil, refuse("InvalidSecurityGroupRuleId.NotFound", "One of the rules %v does not exist", ids)
	}
	for _, rule := range found {
		edit(rule)
	}
	return returnTrue, nil
}

func (s *Sim) updateRuleDescriptions(r *request) ([]element, error) {
	descriptions := map[string]string{}
	for item := range r.each("SecurityGroupRuleDescription", "SecurityGroupRuleId") {
		descriptions[r.form.Get(item+"SecurityGroupRuleId")] = r.form.Get(item + "Description")
	}
	return s.editRules(slices.Collect(maps.Keys(descriptions)),
		func(rule *Rule) { rule.Description = descriptions[rule.ID] })
}

func (s *Sim) createTags(r *request) ([]element, error) {
	return s.editRules(r.list("ResourceId"), func(rule *Rule) { maps.Copy(rule.Tags, r.tags("Tag")) })
}

func (s *Sim) deleteTags(r *request) ([]element, error) {
	return s.editRules(r.list("ResourceId"), func(rule *Rule) {
		for key, value := range r.tags("Tag") {
			if cmp.Or(value, rule.Tags[key]) == rule.Tags[key] {
				delete(rule.Tags, key)
			}
		}
	})
}
