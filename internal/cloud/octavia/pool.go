package octavia

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/loadbalancers"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/pools"
	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// writeTimeout bounds one member write, with its wait for the lock. The engine tries again afterwards.
const writeTimeout = 3 * time.Minute

// Budget implements cloud.Cloud. Octavia's limit is the lock of each load balancer, not a rate.
func (*Connector) Budget(cloud.Ref) string { return "" }

// Find implements cloud.Cloud.
func (*Connector) Find(context.Context, cloud.Ref) (string, error) {
	return "", problem.Errorf(problem.Invalid, problem.ReasonInvalidPool, "an Octavia pool is named by its ID")
}

// Pool implements cloud.Cloud.
func (c *Connector) Pool(ref cloud.Ref) cloud.Pool { return &pool{connector: c, ref: ref} }

type pool struct {
	connector *Connector
	ref       cloud.Ref

	mu sync.Mutex
	// balancer is the load balancer's ID, which never changes once it is known.
	balancer    string
	description string
	protocol    corev1.Protocol
	additive    bool
}

// open connects, and finds the pool's load balancer.
func (p *pool) open(ctx context.Context) (*Session, string, error) {
	s, err := p.connector.Connect(ctx, p.ref.Credentials)
	if err != nil {
		return nil, "", Explain(err, "connect to OpenStack")
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.balancer == "" {
		found, err := pools.Get(ctx, s.Octavia, p.ref.ID).Extract()
		if err != nil {
			return nil, "", Explain(err, "read pool "+p.ref.ID)
		}
		if found == nil || len(found.Loadbalancers) == 0 {
			return nil, "", problem.Errorf(problem.Retry, problem.ReasonCloudError,
				"Octavia names no load balancer for pool %s", p.ref.ID)
		}
		p.balancer, p.protocol = found.Loadbalancers[0].ID, corev1.ProtocolTCP
		p.description = found.Description
		if named := corev1.Protocol(found.Protocol); named == corev1.ProtocolUDP || named == corev1.ProtocolSCTP {
			p.protocol = named
		}
	}
	return s, p.balancer, nil
}

func (p *pool) Describe(ctx context.Context) (cloud.Info, error) {
	s, id, err := p.open(ctx)
	if err != nil {
		return cloud.Info{}, err
	}
	lb, err := loadbalancers.Get(ctx, s.Octavia, id).Extract()
	if err == nil && (lb == nil || lb.ID == "") {
		err = errors.New("the reply is empty")
	}
	if err != nil {
		return cloud.Info{}, Explain(err, "read load balancer "+id)
	}
	detached, err := p.detached(ctx, s)
	if err != nil {
		return cloud.Info{}, err
	}
	return cloud.Info{
		Detached: detached,
		Family:   cloud.FamilyOf(lb.VipAddress),
		Network:  lb.VipSubnetID,
		Balancer: v1beta1.BalancerOctavia,
		Protocol: p.protocol,
	}, nil
}

// detached reports whether no listener uses the pool, by default or through a policy.
// Octavia then checks none of its members, and they stay OFFLINE.
func (p *pool) detached(ctx context.Context, s *Session) (bool, error) {
	found, err := pools.Get(ctx, s.Octavia, p.ref.ID).Extract()
	if err != nil {
		return false, Explain(err, "read pool "+p.ref.ID)
	}
	// A reply that lacks the list says nothing.
	return found != nil && found.Listeners != nil && len(found.Listeners) == 0, nil
}

// members reads every page. A reply without a list is an error, never an empty pool.
func (p *pool) members(ctx context.Context, s *Session) (map[cloud.Target]pools.Member, error) {
	all, err := List[pools.Member](ctx, s.Octavia, "members", nil, "lbaas", "pools", p.ref.ID, "members")
	members := map[cloud.Target]pools.Member{}
	for _, m := range all {
		if m.ProvisioningStatus != Deleted {
			members[cloud.NewTarget(m.Address, int32(m.ProtocolPort))] = m
		}
	}
	return members, err
}

func (p *pool) List(ctx context.Context) ([]cloud.Member, error) {
	s, err := p.connector.Connect(ctx, p.ref.Credentials)
	if err != nil {
		return nil, Explain(err, "connect to OpenStack")
	}
	members, err := p.members(ctx, s)
	if err != nil {
		return nil, err
	}
	var out []cloud.Member
	stuck := p.stuck(ctx)
	for _, t := range cloud.SortedTargets(members) {
		m := members[t]
		out = append(out, cloud.Member{
			Target: t, Handle: m.ID, State: stateOf(m), Reason: m.OperatingStatus,
			Failed: m.ProvisioningStatus == Failed, Stuck: stuck, Weight: m.Weight,
		})
	}
	awaitsCheck := func(m cloud.Member) bool {
		return m.State == cloud.Initial && members[m.Target].ProvisioningStatus != "PENDING_CREATE"
	}
	if !slices.ContainsFunc(out, awaitsCheck) {
		return out, nil
	}
	detached, err := p.detached(ctx, s)
	if err != nil {
		return nil, err
	}
	for i, m := range out {
		if detached && awaitsCheck(m) {
			out[i].State, out[i].Detached, out[i].Message = cloud.Unused, true, "No listener uses the pool"
		}
	}
	return out, nil
}

func stateOf(m pools.Member) cloud.State {
	switch {
	case m.ProvisioningStatus == Failed:
		return cloud.Unhealthy
	case m.ProvisioningStatus == "PENDING_DELETE":
		return cloud.Draining
	case m.ProvisioningStatus == "PENDING_CREATE":
		return cloud.Initial
	case !m.AdminStateUp || m.Weight == 0:
		// Someone drained it, by hand or by its binding's weight. As Draining it would be registered again.
		return cloud.Unused
	case m.OperatingStatus == "ONLINE":
		return cloud.Healthy
	case m.OperatingStatus == "NO_MONITOR":
		return cloud.Unchecked
	case m.OperatingStatus == "OFFLINE":
		return cloud.Initial
	}
	return cloud.Unhealthy
}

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

func (p *pool) membersURL(s *Session) string {
	return s.Octavia.ServiceURL("lbaas", "pools", p.ref.ID, "members")
}

func (p *pool) put(ctx context.Context, s *Session, query string, batch []batchEntry) error {
	body, options := map[string]any{"members": batch}, &gophercloud.RequestOpts{OkCodes: []int{202}}
	return discard(s.Octavia.Put(ctx, p.membersURL(s)+query, body, nil, options))
}

// takesAdditive asks for API 2.11. A server that ignored additive_only would delete every other member.
func (p *pool) takesAdditive(ctx context.Context, s *Session) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.additive {
		var root struct{ Versions []struct{ ID string } }
		options := &gophercloud.RequestOpts{OkCodes: []int{200, 300}}
		err := discard(s.Octavia.Get(ctx, strings.TrimSuffix(s.Octavia.ResourceBase, "v2.0/"), &root, options))
		p.additive = err == nil && slices.ContainsFunc(root.Versions, func(v struct{ ID string }) bool {
			var minor int
			_, err := fmt.Sscanf(v.ID, "v2.%d", &minor)
			return err == nil && minor >= 11
		})
	}
	return p.additive
}

func (p *pool) Register(
	ctx context.Context, info cloud.Info, targets []cloud.Registration,
) (map[cloud.Target]string, error) {
	s, id, err := p.open(ctx)
	if err != nil {
		return nil, err
	}
	if before := p.connector.BeforeAdding; before != nil {
		placed := slices.Clone(targets)
		for i := range placed {
			placed[i].SubnetID = cmp.Or(placed[i].SubnetID, info.Network)
		}
		if err := before(ctx, s, p.description, p.protocol, placed); err != nil {
			// Whatever Neutron says, it does not mean that the pool is gone.
			why := Explain(err, "admit members").Message
			return nil, problem.Errorf(problem.Wait, problem.ReasonCloudError, "%s", why)
		}
	}
	size, additive := 1, p.takesAdditive(ctx, s)
	if additive {
		size = max(1, len(targets))
	}
	for chunk := range slices.Chunk(targets, size) {
		if err := p.add(ctx, s, id, chunk, additive); err != nil {
			return nil, err
		}
	}
	members, err := p.members(ctx, s)
	for _, t := range targets {
		if m, present := members[t.Target]; err == nil && (!present || m.ProvisioningStatus == Failed) {
			err = problem.Errorf(problem.Retry, problem.ReasonCloudError,
				"Octavia accepted member %s but failed to set it up", t.Target)
		}
	}
	return nil, unconfirmed(err)
}

func (p *pool) add(ctx context.Context, s *Session, id string, targets []cloud.Registration, additive bool) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	accepted := false
	err := s.Write(ctx, id, "add members to pool "+p.ref.ID, func() error {
		// Restating a member that is there would lock the load balancer for nothing.
		members, err := p.members(ctx, s)
		if err != nil {
			return err
		}
		var batch []batchEntry
		for _, t := range targets {
			m, present := members[t.Target]
			switch {
			case !present:
				batch = append(batch, restate(pools.Member{
					Address: t.ID, ProtocolPort: int(t.Port), Name: t.Name, SubnetID: t.SubnetID,
					Weight: firstWeight(t), AdminStateUp: true,
				}))
			case m.ProvisioningStatus == Failed && !additive:
				return pools.UpdateMember(ctx, s.Octavia, p.ref.ID, m.ID, pools.UpdateMemberOpts{Weight: &m.Weight}).Err
			case m.ProvisioningStatus == Failed:
				batch = append(batch, restate(m))
			}
		}
		switch {
		case len(batch) == 0:
			return nil
		case additive:
			err = p.put(ctx, s, "?additive_only=true", batch)
		default:
			err = discard(s.Octavia.Post(ctx, p.membersURL(s), map[string]any{"member": batch[0]}, nil, nil))
		}
		accepted = err == nil
		// An unknown subnet is a 404 as well.
		if IsGone(err) && strings.Contains(strings.ToLower(Explain(err, "").Message), "subnet") {
			return problem.Errorf(problem.Invalid, problem.ReasonInvalidPool, "%s", Explain(err, "add members").Message)
		}
		return err
	})
	if accepted {
		return unconfirmed(err)
	}
	return err
}

func (p *pool) Deregister(ctx context.Context, removal cloud.Removal) error {
	s, id, err := p.open(ctx)
	if err != nil {
		return err
	}
	size := 1
	if removal.Exclusive {
		size = max(1, len(removal.Members))
	}
	for chunk := range slices.Chunk(removal.Members, size) {
		if err := p.remove(ctx, s, id, chunk); err != nil {
			return err
		}
	}
	members, err := p.members(ctx, s)
	for _, m := range removal.Members {
		if _, present := members[m.Target]; present {
			return problem.Errorf(problem.Retry, problem.ReasonCloudError,
				"Octavia accepted the removal of member %s but failed to carry it out", m.Target)
		}
	}
	return err
}

// remove deletes one member by its ID, or several by sending the list that remains.
func (p *pool) remove(ctx context.Context, s *Session, id string, gone []cloud.Member) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	return s.Write(ctx, id, "remove members from pool "+p.ref.ID, func() error {
		members, err := p.members(ctx, s)
		if err != nil {
			return err
		}
		var ids []string
		for _, m := range gone {
			if found, present := members[m.Target]; present {
				ids = append(ids, found.ID)
				delete(members, m.Target)
			}
		}
		switch len(ids) {
		case 0:
			return nil
		case 1:
			if err := pools.DeleteMember(ctx, s.Octavia, p.ref.ID, ids[0]).ExtractErr(); !IsGone(err) {
				return err
			}
			return nil
		}
		remaining := []batchEntry{} // Octavia takes [] but not null.
		for _, t := range cloud.SortedTargets(members) {
			remaining = append(remaining, restate(members[t]))
		}
		return p.put(ctx, s, "", remaining)
	})
}
