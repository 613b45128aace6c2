package world

import (
	"slices"
	"strconv"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/problem"
)

// A binding names no role, one that works, one that is denied everything, or one of another account.
const GoodRole, DeniedRole, OtherAccountsRole = "good", "denied", "elsewhere"

var (
	errGone      = problem.Errorf(problem.Gone, problem.ReasonPoolNotFound, "no such pool")
	errThrottled = problem.Errorf(problem.Throttled, problem.ReasonThrottled, "throttled")
	errLost      = problem.Errorf(problem.Retry, problem.ReasonCloudError, "no reply")
	errDenied    = problem.Errorf(problem.Denied, problem.ReasonAccessDenied, "denied")
	errRefused   = problem.Errorf(problem.Refused, problem.ReasonTargetRefused, "some target is refused")
	errFull      = problem.Errorf(problem.Full, problem.ReasonQuotaExceeded, "too many targets")
)

// Action is a kind of write to a pool.
type Action string

// The actions.
const (
	Register   Action = "register"
	Deregister Action = "deregister"
	Weigh      Action = "weigh"
)

// Call is one write to a pool.
type Call struct {
	Action  Action
	Role    string
	Changes []Change
}

// Change is a Call's part for one target.
type Change struct {
	Target
	// Weight counts if Weighted.
	Weighted bool
	Weight   int
	// Zone is the one that a registration gives, if any.
	Zone string
}

// ZoneFor returns the zone that a registration gives.
func (p *Pool) ZoneFor(asked v1beta1.Zone, nodeZone string) string {
	switch {
	case !p.Outside:
		return ""
	case asked == v1beta1.ZoneNode && nodeZone != "":
		return nodeZone
	}
	return "all"
}

// Misplaced reports whether a target that was given a zone goes against what a binding asks for.
func Misplaced(zone string, asked v1beta1.Zone) bool {
	return asked == v1beta1.ZoneNode && zone == "all" || asked == v1beta1.ZoneAll && zone != "" && zone != "all"
}

// RoleWorks reports whether a role reaches the pools.
func (c *Cluster) RoleWorks(role string) bool { return c.RolesMended || role == "" || role == GoodRole }

func (c *Cluster) reach(id, role string) (*Pool, *problem.Error) {
	p := c.World.Pool(id)
	switch {
	case c.suffers(Throttling):
		return nil, errThrottled
	case c.Faults&DeniedAccess != 0 || role == DeniedRole && !c.RolesMended:
		return nil, errDenied
	case p == nil || !c.RoleWorks(role):
		return nil, errGone
	}
	return p, nil
}

// FindPool looks a pool up by its name.
func (c *Cluster) FindPool(name string) (*Pool, *problem.Error) {
	if c.suffers(Throttling) {
		return nil, errThrottled
	}
	if p := c.World.Pool(name); p != nil {
		return p, nil
	}
	return nil, errGone
}

// DescribePool looks a pool up by its ID.
func (c *Cluster) DescribePool(id, role string) (*Pool, *problem.Error) {
	c.Reads++
	return c.reach(id, role)
}

// ListPool reads a pool's members.
func (c *Cluster) ListPool(id, role string) ([]Member, *problem.Error) {
	w := c.World
	p, err := c.DescribePool(id, role)
	if err != nil {
		return nil, err
	}
	if c.suffers(LostReplies) {
		return nil, errLost
	}
	members := p.Members
	if !p.HAProxy && c.suffers(LaggingReads) {
		members = p.membersAt(w.Now - w.UpTo(MaxLag))
	}
	if w.Trace != nil {
		var shown []string
		for _, m := range members {
			shown = append(shown, m.String()+"="+string(m.State))
		}
		w.Logf("%s: reads %s: %v", c.Name, p.Name, shown)
	}
	if c.acting == c.leader {
		w.Observer.Listed(c, p, members)
	}
	return members, nil
}

// Write carries a call out now, late or never. In the last two cases, and sometimes in the first, its reply is lost.
// The first done changes have succeeded, and err is what became of the others.
func (c *Cluster) Write(id string, call Call) (done int, err *problem.Error) {
	w := c.World
	p, err := c.reach(id, call.Role)
	if err != nil {
		return 0, err
	}
	accepted, err := c.accept(p, call)
	if accepted == 0 {
		return 0, err
	}
	c.countWrite()
	call.Changes = call.Changes[:accepted]
	if w.Trace != nil {
		w.Logf("%s: %s %v in %s as %q", c.Name, call.Action, call.Changes, p.Name, call.Role)
	}
	w.Observer.Sent(c, p, call)
	switch {
	case p.Octavia && !p.HAProxy && c.suffers(PartialWrites):
		done = w.rand.IntN(accepted)
		last := call.Changes[done]
		call.Changes = call.Changes[:done]
		c.carryOut(p, call)
		w.Logf("%s: the write fails at %s", c.Name, last.Target)
		if call.Action == Register && p.add(Member{Target: last.Target, Weight: 1, By: c, Failed: true}) {
			w.Observer.Added(c, p, last.Target)
		}
		return done, errLost
	case !c.suffers(LostReplies):
		c.carryOut(p, call)
		return accepted, err
	}
	switch w.rand.IntN(3) {
	case 0:
		w.Logf("%s: the reply is lost", c.Name)
		c.carryOut(p, call)
	case 1:
		late := w.UpTo(lateBy)
		if call.Action == Register && w.Firewall == nil && w.chance(25) {
			late = w.UpTo(veryLateBy)
		}
		w.Logf("%s: the call will land in %v", c.Name, late)
		w.After(late, func() { c.carryOut(p, call) })
	default:
		w.Logf("%s: the call is lost", c.Name)
	}
	return 0, errLost
}

// accept returns how many of a call's changes the cloud takes. AWS takes all or none, and Octavia goes one by one.
func (c *Cluster) accept(p *Pool, call Call) (int, *problem.Error) {
	if call.Action != Register {
		return len(call.Changes), nil
	}
	size := len(p.Targets())
	var err *problem.Error
	at := slices.IndexFunc(call.Changes, func(change Change) bool {
		occupant := p.Occupant(change.Target)
		if occupant == nil {
			size++
		}
		switch {
		case c.Faults&RefusedTargets != 0 && change.ID == RefusedAddress,
			occupant != nil && occupant.Target != change.Target:
			err = errRefused
		case c.Faults&SmallQuota != 0 && occupant == nil && size > quota:
			err = errFull
		}
		return err != nil
	})
	switch {
	case at < 0:
		return len(call.Changes), nil
	case p.Octavia:
		return at, err
	}
	return 0, err
}

func (c *Cluster) carryOut(p *Pool, call Call) {
	for _, change := range call.Changes {
		switch call.Action {
		case Register:
			m := Member{Target: change.Target, Zone: change.Zone, Weight: 1, By: c}
			if change.Weighted {
				m.Weight = change.Weight
			}
			if p.add(m) {
				c.World.Observer.Added(c, p, change.Target)
			}
		case Deregister:
			p.remove(change.Target)
		case Weigh:
			p.SetWeight(change.Target, change.Weight)
		}
	}
}

func (c Change) String() string {
	if c.Weighted {
		return c.Target.String() + "*" + strconv.Itoa(c.Weight)
	}
	return c.Target.String()
}
