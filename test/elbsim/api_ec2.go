package elbsim

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
)

// resource is one item of an EC2 listing, with the values that filters compare.
type resource struct {
	id     string
	fields map[string]string
	// lists are the fields that have several values.
	lists map[string][]string
	item  element
}

// listing names the parts of one EC2 Describe call.
type listing struct {
	idParameter, notFoundCode, setName string
}

// ec2List applies a call's IDs, filters and paging. One unknown ID fails the whole call.
func (s *Sim) ec2List(r *request, l listing, resources []resource) ([]element, error) {
	if ids := r.list(l.idParameter); len(ids) > 0 {
		for _, id := range ids {
			if !slices.ContainsFunc(resources, func(res resource) bool { return res.id == id }) {
				return nil, refuse(l.notFoundCode, "The ID '%s' does not exist", id)
			}
		}
		resources = slices.DeleteFunc(resources, func(res resource) bool { return !slices.Contains(ids, res.id) })
	}
	for i := 1; r.form.Has("Filter." + strconv.Itoa(i) + ".Name"); i++ {
		name, values := r.form.Get("Filter."+strconv.Itoa(i)+".Name"), r.list("Filter."+strconv.Itoa(i)+".Value")
		if len(resources) > 0 && !strings.HasPrefix(name, "tag") {
			_, isList := resources[0].lists[name]
			if _, known := resources[0].fields[name]; !known && !isList {
				return nil, refuse("InvalidParameterValue", "The simulator has no filter '%s'", name)
			}
		}
		if len(values) > 200 {
			return nil, refuse("FilterLimitExceeded", "The maximum number of filter values is 200")
		}
		asked := func(value string) bool { return slices.Contains(values, value) }
		resources = slices.DeleteFunc(resources,
			func(res resource) bool {
				return !asked(res.fields[name]) && !slices.ContainsFunc(res.lists[name], asked)
			})
	}
	var items []element
	for _, res := range resources {
		items = append(items, res.item)
	}
	items, next, err := s.page(items, r.form.Get("NextToken"), cmp.Or(r.number("MaxResults"), math.MaxInt32))
	return []element{el(l.setName, items...), text("nextToken", next)}, err
}

func association(field, cidr string) element {
	if cidr == "" {
		return element{}
	}
	return el("item", text(field, cidr), el(field+"State", text("state", "associated")))
}

func (s *Sim) describeSubnets(r *request) ([]element, error) {
	var resources []resource
	for _, v := range s.vpcs {
		if !r.sees(v) {
			continue
		}
		for _, subnet := range v.Subnets {
			resources = append(resources, resource{
				id: subnet.ID,
				fields: map[string]string{
					"vpc-id":            v.ID,
					"subnet-id":         subnet.ID,
					"availability-zone": subnet.Zone,
					"state":             "available",
				},
				item: el(
					"item",
					text(
						"subnetId",
						subnet.ID,
					),
					text("vpcId", v.ID),
					text("ownerId", v.Account),
					text("state", "available"),
					text("availabilityZone", subnet.Zone),
					text("availabilityZoneId", s.zoneID(v.Account, subnet.Zone)),
					text(
						"cidrBlock",
						subnet.CIDR,
					),
					el("ipv6CidrBlockAssociationSet", association("ipv6CidrBlock", subnet.IPv6CIDR)),
				),
			})
		}
	}
	return s.ec2List(r, listing{"SubnetId", "InvalidSubnetID.NotFound", "subnetSet"}, resources)
}

func (s *Sim) describeVpcs(r *request) ([]element, error) {
	var resources []resource
	for _, v := range s.vpcs {
		if !r.sees(v) {
			continue
		}
		var primary string
		var v4, v6 []element
		for _, cidr := range v.CIDRs {
			if strings.Contains(cidr, ":") {
				v6 = append(v6, association("ipv6CidrBlock", cidr))
			} else {
				primary, v4 = cmp.Or(primary, cidr), append(v4, association("cidrBlock", cidr))
			}
		}
		resources = append(resources, resource{
			id:     v.ID,
			fields: map[string]string{"vpc-id": v.ID},
			item: el("item",
				text("vpcId", v.ID), text("ownerId", v.Account), text("state", "available"), text("cidrBlock", primary),
				el("cidrBlockAssociationSet", v4...), el("ipv6CidrBlockAssociationSet", v6...),
			),
		})
	}
	return s.ec2List(r, listing{"VpcId", "InvalidVpcID.NotFound", "vpcSet"}, resources)
}

func (s *Sim) describeInstances(r *request) ([]element, error) {
	var resources []resource
	for _, instance := range s.instances {
		if !r.sees(s.vpc(instance.VPC)) {
			continue
		}
		state := "running"
		if instance.Stopped {
			state = "stopped"
		}
		resources = append(resources, resource{
			id: instance.ID,
			fields: map[string]string{
				"instance-id":         instance.ID,
				"vpc-id":              instance.VPC,
				"private-ip-address":  instance.IP,
				"instance-state-name": state,
			},
			item: el("item", el("instancesSet", el("item",
				text("instanceId", instance.ID), text("vpcId", instance.VPC), el("instanceState", text("name", state)),
				text("privateIpAddress", instance.IP), text("ipv6Address", instance.IPv6),
				el("placement", text("availabilityZone", instance.Zone)), s.interfacesOf(instance.ID),
				tagSet(instance.Tags),
			))),
		})
	}
	return s.ec2List(r, listing{"InstanceId", "InvalidInstanceID.NotFound", "reservationSet"}, resources)
}

// describeInternetGateways lists none. It is here so that a test can allow or deny it.
func (s *Sim) describeInternetGateways(r *request) ([]element, error) {
	return s.ec2List(r, listing{"InternetGatewayId", "InvalidInternetGatewayID.NotFound", "internetGatewaySet"}, nil)
}

// describeAvailabilityZones has no paging, so it does not use ec2List.
func (s *Sim) describeAvailabilityZones(r *request) ([]element, error) {
	names, ids := r.list("ZoneName"), r.list("ZoneId")
	var items []element
	for _, zone := range zones(r.Region) {
		id := s.zoneID(r.Account, zone)
		if len(names)+len(ids) == 0 || slices.Contains(names, zone) || slices.Contains(ids, id) {
			items = append(items, el("item",
				text("zoneName", zone), text("zoneId", id), text("regionName", r.Region),
				text("zoneState", "available"), text("zoneType", "availability-zone"),
			))
		}
	}
	if len(items) < max(len(names), len(ids)) {
		return nil, refuse("InvalidParameterValue", "Invalid availability zone: %v", append(names, ids...))
	}
	return []element{el("availabilityZoneInfo", items...)}, nil
}
