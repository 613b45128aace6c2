package elbsim

import (
	"fmt"
	"math/rand/v2"
	"slices"
)

// The calls that make and delete security groups.
const (
	CreateSecurityGroup Action = "CreateSecurityGroup"
	DeleteSecurityGroup Action = "DeleteSecurityGroup"
)

// createSecurityGroup keeps no name, so unlike EC2 it makes a second group when it is repeated.
func (s *Sim) createSecurityGroup(r *request) ([]element, error) {
	if vpc := r.form.Get("VpcId"); vpc != DefaultVPC || !r.sees(s.vpc(vpc)) {
		return nil, refuse("InvalidVpcID.NotFound", "The simulator has security groups only in %s", DefaultVPC)
	}
	g := &SecurityGroup{ID: fmt.Sprintf("sg-f%016x", rand.Uint64()), sim: s, tags: r.tags("TagSpecification.1.Tag")}
	s.securityGroups = append(s.securityGroups, g)
	return []element{text("groupId", g.ID), tagSet(g.tags)}, nil
}

func (s *Sim) deleteSecurityGroup(r *request) ([]element, error) {
	g, err := s.securityGroup(r.form.Get("GroupId"))
	if err != nil {
		return nil, err
	}
	s.securityGroups = slices.DeleteFunc(s.securityGroups, func(other *SecurityGroup) bool { return other == g })
	return returnTrue, nil
}
