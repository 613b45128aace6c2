package octavia

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/pools"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// writeTimeout bounds one member write, with its wait for the lock. The engine tries again afterwards.
const writeTimeout = 3 * time.Minute

// writer is a pool whose load balancer is known.
type writer struct {
	pool
	balancer string
}

type outcomes = map[cloud.Target]cloud.Outcome

// Apply implements cloud.Backend. It can take several writes, so the changes can end in different ways.
func (c *Connector) Apply(
	ctx context.Context, ref cloud.Ref, info cloud.Info, changes []cloud.Change,
) map[cloud.Target]cloud.Outcome {
	if len(changes) == 0 {
		return nil
	}
	p, err := c.open(ctx, ref)
	if err != nil {
		return cloud.AllEnded(changes, err)
	}
	f, err := p.facts(ctx)
	if err != nil {
		return cloud.AllEnded(changes, err)
	}
	w := writer{p, f.balancer}
	switch changes[0].Action {
	case cloud.Register:
		if err := c.admit(ctx, p.Session, f, info, changes); err != nil {
			return cloud.AllEnded(changes, err)
		}
		return w.register(ctx, changes)
	case cloud.Deregister:
		return w.deregister(ctx, changes)
	default:
		return w.weigh(ctx, changes)
	}
}

// admit calls BeforeAdding, with the subnet of each member filled in.
func (c *Connector) admit(ctx context.Context, s *Session, f facts, info cloud.Info, changes []cloud.Change) error {
	if c.BeforeAdding == nil {
		return nil
	}
	placed := slices.Clone(changes)
	for i := range placed {
		placed[i].Placement.SubnetID = cmp.Or(placed[i].Placement.SubnetID, info.Network)
	}
	if err := c.BeforeAdding(ctx, s, f.description, f.protocol, placed); err != nil {
		// Whatever Neutron says, it does not mean that the pool is gone.
		return problem.Errorf(problem.Wait, problem.ReasonCloudError, "%s", Explain(err, "admit members").Message)
	}
	return nil
}

// inWrites makes the changes in one write, or in one for each. A target that is refused does not stop the others.
// Any other failure does, since they would meet it too.
func inWrites(changes []cloud.Change, together bool, write func([]cloud.Change) outcomes) outcomes {
	if together {
		return write(changes)
	}
	all := outcomes{}
	for i, c := range changes {
		all[c.Target] = write(changes[i : i+1])[c.Target]
		err := all[c.Target].Err
		switch {
		case err == nil:
		case err.Kind == problem.Refused:
			err.Offenders = []string{c.Target.String()}
		default:
			unsent := *err
			if unsent.Kind == problem.Retry {
				unsent.Kind = problem.Wait
			}
			maps.Copy(all, cloud.AllEnded(changes[i+1:], &unsent))
			return all
		}
	}
	return all
}

// confirm reads the pool back, since Octavia accepts a write before it carries it out. Each change that
// seemed to succeed becomes unsure unless done says that it shows. failure is the message for that, with %s for
// the target.
func (w writer) confirm(ctx context.Context, ended outcomes, failure string, done func(pools.Member, bool) bool) {
	succeeded := maps.Clone(ended)
	maps.DeleteFunc(succeeded, func(_ cloud.Target, o cloud.Outcome) bool { return o.Err != nil })
	if len(succeeded) == 0 {
		return
	}
	members, err := w.members(ctx)
	for t := range succeeded {
		if m, present := members[t]; err != nil {
			ended[t] = cloud.Outcome{Err: unconfirmed(err)}
		} else if !done(m, present) {
			ended[t] = cloud.Outcome{Err: problem.Errorf(problem.Retry, problem.ReasonCloudError, failure, t)}
		}
	}
}

func (w writer) register(ctx context.Context, changes []cloud.Change) outcomes {
	additive := w.takesAdditive(ctx)
	ended := inWrites(changes, additive, func(some []cloud.Change) outcomes { return w.add(ctx, some, additive) })
	w.confirm(ctx, ended, "Octavia accepted member %s but failed to set it up",
		func(m pools.Member, present bool) bool { return present && m.ProvisioningStatus != Failed })
	return ended
}

// add makes one write. Without additive, it takes one change.
func (w writer) add(ctx context.Context, changes []cloud.Change, additive bool) outcomes {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	var before map[cloud.Target]pools.Member
	accepted := false
	err := w.Write(ctx, w.balancer, "add members to pool "+w.id, func() (err error) {
		// Restating a member that is there would lock the load balancer for nothing.
		if before, err = w.members(ctx); err != nil {
			return err
		}
		var batch []batchEntry
		for _, c := range changes {
			if m, present := before[c.Target]; !present {
				batch = append(batch, restate(newMember(c)))
			} else if m.ProvisioningStatus == Failed {
				batch = append(batch, restate(m))
			}
		}
		switch failed, present := before[changes[0].Target]; {
		case len(batch) == 0:
			return nil
		case additive:
			err = w.put(ctx, "?additive_only=true", batch)
		case present:
			weight := pools.UpdateMemberOpts{Weight: &failed.Weight}
			err = pools.UpdateMember(ctx, w.Octavia, w.id, failed.ID, weight).Err
		default:
			err = discard(w.Octavia.Post(ctx, w.membersURL(), map[string]any{"member": batch[0]}, nil, nil))
		}
		accepted = err == nil
		// An unknown subnet is a 404 as well.
		if IsGone(err) && strings.Contains(strings.ToLower(Explain(err, "").Message), "subnet") {
			return problem.Errorf(problem.Invalid, problem.ReasonInvalidPool, "%s", Explain(err, "add members").Message)
		}
		return err
	})
	ended := cloud.AllEnded(changes, err)
	for _, c := range changes {
		switch m, present := before[c.Target]; {
		case present && m.ProvisioningStatus != Failed:
			ended[c.Target] = cloud.Outcome{}
		case present || accepted:
			// A member in ERROR is in the pool too, and somebody has to delete it.
			ended[c.Target] = cloud.Outcome{Err: unconfirmed(err)}
		}
	}
	return ended
}

func newMember(c cloud.Change) pools.Member {
	m := pools.Member{
		Address: c.ID, ProtocolPort: int(c.Port), Name: c.Name, SubnetID: c.Placement.SubnetID,
		Weight: 1, AdminStateUp: true, MonitorPort: int(c.Placement.CheckPort),
	}
	if c.Placement.Weighted {
		m.Weight = c.Weight
	}
	return m
}

func (w writer) deregister(ctx context.Context, changes []cloud.Change) outcomes {
	exclusive := !slices.ContainsFunc(changes, func(c cloud.Change) bool { return !c.Exclusive })
	ended := inWrites(changes, exclusive, func(some []cloud.Change) outcomes { return w.remove(ctx, some) })
	w.confirm(ctx, ended, "Octavia accepted the removal of member %s but failed to carry it out",
		func(_ pools.Member, present bool) bool { return !present })
	return ended
}

// remove deletes one member by its ID, or several by sending the list that remains.
func (w writer) remove(ctx context.Context, changes []cloud.Change) outcomes {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	accepted := false
	err := w.Write(ctx, w.balancer, "remove members from pool "+w.id, func() error {
		members, err := w.members(ctx)
		if err != nil {
			return err
		}
		var ids []string
		for _, c := range changes {
			if found, present := members[c.Target]; present {
				ids = append(ids, found.ID)
				delete(members, c.Target)
			}
		}
		switch len(ids) {
		case 0:
		case 1:
			if err = pools.DeleteMember(ctx, w.Octavia, w.id, ids[0]).ExtractErr(); IsGone(err) {
				err = nil
			}
		default:
			remaining := []batchEntry{} // Octavia takes [] but not null.
			for _, t := range cloud.SortedTargets(members) {
				remaining = append(remaining, restate(members[t]))
			}
			err = w.put(ctx, "", remaining)
		}
		accepted = err == nil
		return err
	})
	if accepted && err != nil {
		err = unconfirmed(err)
	}
	return cloud.AllEnded(changes, err)
}
