package world

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud"
)

// Kind is what sets a pool apart from a plain AWS group of addresses with a health check.
type Kind struct {
	Name                                string
	Unchecked, Instances, QUIC, Octavia bool
	// HAProxy, beside Octavia, has that one's weights. But it drains, shows each write at once and whole, and says who
	// added each member.
	HAProxy bool
	// Outside means that no target is in the pool's VPC, so that each is given a zone.
	Outside bool
}

// FailAfter is the longest that a health check takes to fail a target.
const FailAfter = 10 * time.Second

const drainFor = 20 * time.Second

// Pool is a target group, or a pool of Octavia's.
type Pool struct {
	Kind
	ID      string
	Deleted bool
	// Members is replaced, never changed.
	Members []Member
	// Shifted is the zone that a zonal shift keeps traffic away from, if any.
	Shifted string
	// A health check takes from WarmUp to WarmUp plus Spread to pass a target.
	WarmUp, Spread time.Duration

	world *World
	past  []pastMembers
	// passed names the pods that have passed the health check.
	passed []string
}

// Member is a target in a pool.
type Member struct {
	Target
	// State is what the cloud lists. Health is what it would list, but for a weight of 0 or a zonal shift.
	State, Health cloud.State
	// Zone is the one that it was given, and where is the one that it is in.
	Zone, where string
	Weight      int
	// Failed means that the cloud could not set it up.
	Failed bool
	// By is the cluster that registered it, or nil for anyone else.
	By *Cluster
	// Answers names what its health checks reach. round tells the latest checks from earlier ones.
	Answers string
	round   int
}

// Registered reports whether it is in the pool, and not on its way out. m may be nil.
func (m *Member) Registered() bool { return m != nil && m.State != cloud.Draining && !m.Failed }

// Serves reports whether it gets requests. m may be nil.
func (m *Member) Serves() bool { return m != nil && m.State.Serving() }

type pastMembers struct {
	until   Time
	members []Member
}

// AddPool makes an empty pool.
func (w *World) AddPool(kind Kind) *Pool {
	p := &Pool{Kind: kind, world: w, Spread: 8 * time.Second}
	p.ID = fmt.Sprintf("arn:aws:elasticloadbalancing:eu-west-1:1:targetgroup/%s/%d", kind.Name, w.next())
	if kind.Octavia {
		p.ID = fmt.Sprintf("octavia/%s/%d", kind.Name, w.next())
	}
	if kind.HAProxy {
		p.ID = strings.Replace(p.ID, "octavia", "haproxy", 1)
	}
	w.Pools = append(w.Pools, p)
	w.Observer.PoolsChanged()
	return p
}

// Pool returns the pool that exists under an ID or a name, or nil.
func (w *World) Pool(idOrName string) *Pool {
	return find(w.Pools, func(p *Pool) bool { return !p.Deleted && (p.ID == idOrName || p.Name == idOrName) })
}

// Recreate deletes the pool, and makes another of its name after a while.
func (p *Pool) Recreate(after time.Duration) {
	p.world.Logf("%s is deleted", p.Name)
	p.Deleted, p.Members = true, nil
	p.world.Observer.PoolsChanged()
	p.world.After(after, func() { p.world.AddPool(p.Kind) })
}

// Member returns nil for a target that is not listed.
func (p *Pool) Member(t Target) *Member {
	for i := range p.Members {
		if p.Members[i].Target == t {
			return &p.Members[i]
		}
	}
	return nil
}

// Occupant returns what is registered at a target's address and port, whatever its server ID, or nil.
func (p *Pool) Occupant(t Target) *Member {
	for i := range p.Members {
		if m := &p.Members[i]; m.ID == t.ID && m.Port == t.Port && m.Registered() {
			return m
		}
	}
	return nil
}

// Targets returns those that are registered, in order.
func (p *Pool) Targets() (targets []Target) {
	for _, m := range p.Members {
		if m.Registered() {
			targets = append(targets, m.Target)
		}
	}
	slices.SortFunc(targets, cloud.CompareTargets)
	return targets
}

// HasPassed reports whether a pod has ever passed the pool's health check.
func (p *Pool) HasPassed(pod string) bool { return slices.Contains(p.passed, pod) }

func (p *Pool) membersAt(then Time) []Member {
	if at := slices.IndexFunc(p.past, func(s pastMembers) bool { return s.until > then }); at >= 0 {
		return p.past[at].members
	}
	return p.Members
}

// store replaces a target's member. One without Health is taken off the list.
func (p *Pool) store(next Member) {
	w := p.world
	p.past = slices.DeleteFunc(p.past, func(s pastMembers) bool { return w.Now-s.until > MaxLag })
	p.past = append(p.past, pastMembers{w.Now, p.Members})
	next.State = next.Health
	if next.Health != cloud.Draining && (p.Octavia && next.Weight == 0 || p.Shifted != "" && next.where == p.Shifted) {
		next.State = cloud.Unused
	}
	p.Members = append(make([]Member, 0, len(p.Members)+1), p.Members...)
	switch at := slices.IndexFunc(p.Members, func(m Member) bool { return m.Target == next.Target }); {
	case next.Health == "":
		p.Members = slices.Delete(p.Members, at, at+1)
	case at < 0:
		p.Members = append(p.Members, next)
	default:
		p.Members[at] = next
	}
	w.Observer.MembersChanged(p)
}

// add registers a target, unless its address is taken.
func (p *Pool) add(m Member) (added bool) {
	if p.Deleted || p.Occupant(m.Target) != nil {
		return false
	}
	m.Health = cloud.Initial
	m.Answers, m.where = p.world.answers(m.Target)
	p.check(m)
	return true
}

// AddByHand registers a target as a person or another tool would.
func (p *Pool) AddByHand(t Target) {
	p.world.Logf("someone adds %s to %s", t, p.Name)
	p.add(Member{Target: t, Weight: 1, Zone: p.ZoneFor(v1beta1.ZoneAll, "")})
}

// RemoveByHand is the reverse.
func (p *Pool) RemoveByHand(t Target) {
	p.world.Logf("someone removes %s from %s", t, p.Name)
	p.remove(t)
}

// remove goes by the address alone, as AWS does in a QUIC group.
func (p *Pool) remove(t Target) {
	m := p.Occupant(t)
	switch {
	case p.Octavia && !p.HAProxy && p.Member(t) != nil:
		p.store(Member{Target: t})
	case m != nil:
		next := *m
		next.Health, next.round = cloud.Draining, m.round+1
		p.store(next)
		p.world.After(drainFor, func() {
			if m := p.Member(next.Target); m != nil && m.round == next.round {
				p.store(Member{Target: next.Target})
			}
		})
	}
}

// SetWeight changes a member's weight.
func (p *Pool) SetWeight(t Target, weight int) {
	if m := p.Member(t); m.Registered() && m.Weight != weight {
		next := *m
		next.Weight = weight
		p.store(next)
	}
}

// Shift starts a zonal shift away from a zone, or ends it for "".
func (p *Pool) Shift(zone string) {
	p.world.Logf("%s is shifted away from %q", p.Name, zone)
	p.Shifted = zone
	for _, m := range p.Members {
		p.store(m)
	}
}

// check stores a member, and starts a round of health checks on it.
func (p *Pool) check(m Member) {
	w := p.world
	w.rounds += 2 // Draining takes the number between.
	m.round = w.rounds
	p.store(m)
	takes, health := p.WarmUp+w.UpTo(p.Spread), cloud.Healthy
	switch {
	case m.Failed:
		return
	case p.Unchecked:
		takes, health = time.Second, cloud.Unchecked
	case m.Answers == "":
		takes, health = w.UpTo(FailAfter), cloud.Unhealthy
	}
	w.After(takes, func() {
		now := p.Member(m.Target)
		if now == nil || now.round != m.round {
			return
		}
		if w.Trace != nil {
			w.Logf("%s is %s in %s, by %q", m.Target, health, p.Name, m.Answers)
		}
		if health == cloud.Healthy && !p.HasPassed(m.Answers) {
			p.passed = append(p.passed, m.Answers)
		}
		next := *now
		next.Health = health
		p.store(next)
	})
}

// checkHealth starts new checks wherever something else answers now.
func (w *World) checkHealth() {
	for _, p := range w.Pools {
		for _, m := range p.Members {
			if answers, _ := w.answers(m.Target); m.Registered() && answers != m.Answers {
				m.Answers = answers
				p.check(m)
			}
		}
	}
}

// VMAddress returns the address of the nth machine that is in no cluster.
func VMAddress(n int) string { return fmt.Sprint("10.0.1.", n) }

// VM returns the target of a machine that is in no cluster, and is always healthy.
func (p *Pool) VM(n int) Target {
	if p.Instances {
		return Target{ID: fmt.Sprint("i-vm", n), Port: Port}
	}
	t := Target{ID: VMAddress(n), Port: Port}
	if p.QUIC {
		t.ServerID = cloud.ServerID(1_000_000 + n)
	}
	return t
}

// answers names the pod, node or VM that passes a health check at t, or returns "". It also says where t is.
func (w *World) answers(t Target) (name, zone string) {
	if strings.HasPrefix(t.ID, "10.0.1.") || strings.HasPrefix(t.ID, "i-vm") {
		return "vm", ""
	}
	for _, c := range w.Clusters {
		if p := find(c.Pods, func(p *Pod) bool { return p.Address == t.ID }); p != nil {
			if !p.Broken && !p.Finished && (t.Port == Port || t.Port == AdminPort) {
				name = p.Name
			}
			return name, c.Node(p.Node).Zone
		}
		if n := find(c.Nodes, func(n *Node) bool { return n.Address == t.ID || n.Instance == t.ID }); n != nil {
			return c.answersOn(n, t.Port), n.Zone
		}
	}
	return "", ""
}

func (c *Cluster) answersOn(n *Node, port int32) string {
	svc, hostPort := c.ServiceAt(port), port == Port+HostPortOffset || port == AdminPort+HostPortOffset
	if svc != nil && !svc.Local {
		return "node"
	}
	for _, p := range c.Pods {
		if p.Node == n.Name && p.Address != "" && !p.Broken && !p.Finished &&
			(hostPort || svc != nil && p.App == svc.Selector) {
			return p.Name
		}
	}
	return ""
}
