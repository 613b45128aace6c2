package simulation

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
)

type placed struct {
	*group
	cloud.Target
}

// truth is what a cluster asks for, and what has become of it. It is worked out here from the
// pods and nodes themselves, with none of the product's code and no EndpointSlice.
type truth struct {
	// wanted has what each binding wants now. now is their union.
	wanted map[string]map[placed]life
	now    map[placed]bool
	// ever has the roles through which each target was ever wanted.
	ever map[placed][]string
	// everBy has the bindings that ever wanted each target.
	everBy map[claim]bool
	// lastRole is the role with which the leader last saw a binding in a group.
	lastRole map[reached]string
	// steady targets have been wanted ever since a moment at which the leader knew it and had no call in flight.
	steady map[placed]bool
	calm   bool
	// drainable targets have matched a Drain since the cluster was last calm.
	drainable map[placed]bool
	// mayRemain are the targets of bindings that were told to leave theirs, or could not reach them.
	mayRemain map[placed]bool
	exclusive bool
	// leavesRules means that some binding has had Retain or been suspended. Either can leave
	// even the rules of targets that have gone.
	leavesRules bool

	// claims are the targets that a binding has wanted, until they end or are withdrawn.
	claims map[claim]*claimed
	// free targets may leave whatever the floor says, until they are next steady.
	free       map[placed]bool
	podsBefore map[string]pod
	// endedAt is when a target's pod or node ended.
	endedAt map[placed]time.Time
	// served has what really served at the moments when the cluster read a group.
	served map[*group][]servedAt
	// inherited are the groups that a new leader has not read yet.
	inherited map[*group]bool
	electedAt time.Time
}

// life is the pod and the node on which a target's life depends. Either may be empty.
type life struct{ pod, node string }

type claim struct {
	binding string
	placed
}

type reached struct {
	binding string
	*group
}

type claimed struct {
	life
	// meaning is what the binding meant when the claim was last steady, and switched that it has meant other things.
	meaning  string
	switched bool
	// lostAPod means that some pod of its node has ended since. The ledger names only one of those.
	lostAPod bool
}

type servedAt struct {
	at      time.Time
	targets plan.Set
}

func newTruth() truth {
	return truth{
		wanted: map[string]map[placed]life{}, now: map[placed]bool{}, ever: map[placed][]string{},
		everBy: map[claim]bool{}, lastRole: map[reached]string{},
		steady: map[placed]bool{}, drainable: map[placed]bool{},
		mayRemain: map[placed]bool{}, claims: map[claim]*claimed{}, free: map[placed]bool{},
		endedAt: map[placed]time.Time{}, served: map[*group][]servedAt{}, inherited: map[*group]bool{},
	}
}

func (c *cluster) groupOf(b *v1beta1.TargetBinding) *group {
	if b == nil || b.DeletionTimestamp != nil {
		return nil
	}
	return c.w.find(cmp.Or(b.Spec.AWS.TargetGroupARN, b.Spec.AWS.TargetGroupName))
}

func (c *cluster) roleWorks(b *v1beta1.TargetBinding) bool {
	return c.rolesMended || b.Spec.AWS.RoleARN == "" || b.Spec.AWS.RoleARN == goodRole
}

// namesAPort reports whether a binding's own words pick the Service's first port.
func (c *cluster) namesAPort(b *v1beta1.TargetBinding) bool {
	svc, ref := c.services[b.Spec.Service.Name], b.Spec.Service.Port
	return svc != nil && (ref == nil && len(svc.Spec.Ports) == 1 || ref != nil && ref.StrVal == svc.Spec.Ports[0].Name)
}

// wants returns what a binding wants at its Service's first port.
func (c *cluster) wants(b *v1beta1.TargetBinding) map[placed]life {
	g, svc, wanted := c.groupOf(b), c.services[b.Spec.Service.Name], map[placed]life{}
	if g == nil || svc == nil {
		return wanted
	}
	first := svc.Spec.Ports[0]
	want := func(id string, port int32, l life) {
		p := placed{g, cloud.Target{ID: id, Port: port}}
		if have, taken := wanted[p]; !taken || l.pod < have.pod {
			wanted[p] = l
		}
	}
	wantNode := func(name, pod string) {
		node, selector := c.nodes[name], b.Spec.NodeSelector
		if node.Ready == corev1.ConditionTrue && !node.Excluded &&
			(selector == nil || selector.MatchLabels["pool"] == node.Labels["pool"]) {
			want(name, first.NodePort, life{pod, name})
		}
	}
	if b.Spec.Mode == v1beta1.ModeNodePort && svc.Spec.ExternalTrafficPolicy == "" {
		for name := range c.nodes {
			wantNode(name, "")
		}
		return wanted
	}
	for _, p := range c.pods {
		atGate := p.gate == b.Name && !p.probeFails && c.nodes[p.node].Ready == corev1.ConditionTrue
		switch podPort := targetPort(first); {
		case p.app != svc.Spec.Selector["app"] || p.ended() || !p.ready() && !atGate || podPort == 0:
		case b.Spec.Mode == v1beta1.ModeNodePort:
			wantNode(p.node, p.name)
		case b.Spec.Mode == v1beta1.ModePod:
			want(p.address, podPort, life{pod: p.name})
		case podPort == port || podPort == adminPort:
			want(p.node, podPort+hostPortOffset, life{p.name, p.node})
		}
	}
	return wanted
}

// meaning changes whenever a user's edit makes the binding mean other targets.
func (c *cluster) meaning(b *v1beta1.TargetBinding) string {
	text := b.Spec.Service.Name + string(b.Spec.Mode)
	if b.Spec.NodeSelector != nil {
		text += b.Spec.NodeSelector.MatchLabels["pool"]
	}
	if svc := c.services[b.Spec.Service.Name]; svc != nil {
		first := svc.Spec.Ports[0]
		text += fmt.Sprint(svc.Spec.Selector["app"], first.TargetPort.String(), first.NodePort,
			svc.Spec.ExternalTrafficPolicy)
	}
	return text
}

// noteWants follows each change to the cluster's objects.
func (c *cluster) noteWants() {
	c.calm = false
	clear(c.now)
	clear(c.wanted)
	lostAPod := map[string]bool{}
	for name, before := range c.podsBefore {
		lostAPod[before.node] = lostAPod[before.node] || !before.ended() && !c.lives(life{pod: name})
	}
	c.podsBefore = maps.Clone(c.pods)
	meanings := map[string]string{}
	for name, b := range c.bindings {
		c.wanted[name], meanings[name] = c.wants(b), c.meaning(b)
	}
	for key, state := range c.claims {
		b := c.bindings[key.binding]
		_, wanted := c.wanted[key.binding][key.placed]
		state.lostAPod = state.lostAPod || state.pod != "" && lostAPod[state.node]
		ended := !c.lives(state.life) || state.lostAPod && !(wanted && c.namesAPort(b))
		if !c.lives(state.life) {
			c.endedAt[key.placed] = c.w.now
		}
		withdrawn := c.groupOf(b) != key.group ||
			slices.Contains(serviceNames, b.Spec.Service.Name) && c.services[b.Spec.Service.Name] == nil
		if ended || withdrawn {
			c.release(key.placed)
			delete(c.claims, key)
			continue
		}
		state.switched = state.switched || state.meaning != meanings[key.binding]
	}
	for name, wanted := range c.wanted {
		b := c.bindings[name]
		for p, l := range wanted {
			c.noteWanted(p, b.Spec.AWS.RoleARN)
			c.everBy[claim{name, p}] = true
			// With a port that it keeps from before it wants the same, but the guarantees do not count on that.
			if c.namesAPort(b) && c.roleWorks(b) {
				c.now[p] = true
			}
			if c.claims[claim{name, p}] == nil {
				c.claims[claim{name, p}] = &claimed{meaning: meanings[name]}
				if c.faults != 0 && !c.steady[p] {
					c.release(p) // Until the fault ends, the leader may know the address only as an earlier pod's.
				}
			}
			c.claims[claim{name, p}].life = l
			delete(c.endedAt, p)
			c.drainable[p] = c.drainable[p] || c.drainMatches(p)
		}
	}
	// With nothing in a pool, Hawser may let go of it and of its past.
	maps.DeleteFunc(c.served, func(g *group, _ []servedAt) bool { return len(c.claimedIn(g)) == 0 })
	maps.DeleteFunc(c.steady, func(p placed, _ bool) bool { return !c.now[p] })
	c.noteReplaced()
}

func (c *cluster) lives(l life) bool {
	p, podExists := c.pods[l.pod]
	_, nodeExists := c.nodes[l.node]
	return (l.pod == "" || podExists && !p.ended()) && (l.node == "" || nodeExists)
}

func (c *cluster) hasLivingPodAt(address string) bool {
	for _, p := range c.pods {
		if p.address == address && !p.ended() {
			return true
		}
	}
	return false
}

func (c *cluster) noteWanted(p placed, role string) {
	if !slices.Contains(c.ever[p], role) {
		c.ever[p] = append(c.ever[p], role)
	}
}

// release takes a target out of the floor's protection, and out of every peak.
func (c *cluster) release(p placed) {
	c.free[p] = true
	for _, s := range c.served[p.group] {
		delete(s.targets, p.Target)
	}
}

// noteReplaced frees the targets that the user has replaced by healthy ones, or has left with no floor.
func (c *cluster) noteReplaced() {
	for key, state := range c.claims {
		b, successors := c.bindings[key.binding], c.wanted[key.binding]
		_, wanted := successors[key.placed]
		replaced := state.switched && !wanted && len(successors) > 0
		for p := range successors {
			replaced = replaced && (p.serves(p.Target) || c.w.now.Sub(p.stopped[p.Target].at) < c.grace())
		}
		if replaced || b.Spec.MinServing != nil && b.Spec.MinServing.String() == "0" {
			c.release(key.placed)
		}
	}
}

func (c *cluster) noteCalm() {
	if c.calm || c.inFlight > 0 || c.faults != 0 {
		return
	}
	c.calm = true
	for p := range c.now {
		c.steady[p], c.drainable[p] = true, c.drainMatches(p)
		delete(c.free, p)
	}
	for key, state := range c.claims {
		if _, wanted := c.wanted[key.binding][key.placed]; wanted && c.namesAPort(c.bindings[key.binding]) {
			*state = claimed{life: state.life, meaning: c.meaning(c.bindings[key.binding])}
		}
	}
	c.noteReplaced()
}

// noteSeen counts as wanted what the leader's caches say is. They lag apart, so
// it can see an old binding and a new endpoint together though they never were.
func (c *cluster) noteSeen(arn string, q resolve.Query, result resolve.Result) {
	g := c.w.find(arn)
	if g == nil {
		return
	}
	role := q.Recorded.RoleARN
	leavesThem := q.Recorded.DeletionPolicy == v1beta1.DeletionRetain || q.Recorded.Suspended ||
		role == otherAccountsRole
	// A binding whose role is edited cleans up with the new one.
	if key := (reached{q.Recorded.Name, g}); c.lastRole[key] != role {
		c.lastRole[key] = role
		for earlier := range c.everBy {
			if earlier.binding == key.binding && earlier.group == g {
				c.noteWanted(earlier.placed, role)
			}
		}
	}
	for t := range result.Wanted {
		if q.Binding != c.bindings[q.Recorded.Name] {
			c.release(placed{g, t}) // The user has changed or deleted that binding since.
		}
		if c.hasLivingPodAt(t.ID) {
			delete(c.endedAt, placed{g, t}) // The leader knows the address as that pod's, and not as a dead one's.
		}
		c.noteWanted(placed{g, t}, role)
		c.everBy[claim{q.Recorded.Name, placed{g, t}}] = true
		c.mayRemain[placed{g, t}] = c.mayRemain[placed{g, t}] || leavesThem
	}
	for t := range q.Owned {
		c.noteWanted(placed{g, t}, role)
		c.mayRemain[placed{g, t}] = c.mayRemain[placed{g, t}] || leavesThem
	}
}

// grace is how long it may take the leader to learn of a change, and to act on what it knew before.
func (c *cluster) grace() time.Duration {
	if c.faults != 0 || c.w.now.Sub(c.troubledAt) < time.Minute {
		return 45 * time.Second
	}
	return 1500 * time.Millisecond
}

func (c *cluster) noteElection() {
	// Whether the peak reached the ledger depends on the faults of the time.
	troubled := c.faults != 0 || c.w.now.Sub(c.troubledAt) < plan.PeakWindow && !c.troubledAt.Equal(c.electedAt)
	for g, served := range c.served {
		c.inherited[g], c.served[g] = true, nil
		largest := slices.IndexFunc(served, func(s servedAt) bool { return len(s.targets) == c.peak(g) })
		if largest >= 0 && !troubled {
			c.served[g] = served[largest:][:1]
		}
	}
	if !troubled {
		c.electedAt = c.w.now
	}
	c.troubledAt = c.w.now
}

func (c *cluster) claimedIn(g *group) plan.Set {
	claimed := plan.Set{}
	for key := range c.claims {
		if key.group == g {
			claimed[key.Target] = true
		}
	}
	return claimed
}

// noteRead notes what really serves in a group while the cluster reads it. Nobody can know of any other moment.
func (c *cluster) noteRead(g *group) {
	claimed := c.claimedIn(g)
	if len(claimed) == 0 {
		return
	}
	if c.inherited[g] {
		// A new leader is held to the targets that serve still, and those that its forerunner took out.
		for _, s := range c.served[g] {
			maps.DeleteFunc(s.targets, func(t cloud.Target, _ bool) bool {
				return !claimed[t] || !g.serves(t) && g.stopped[t].by != c
			})
		}
		delete(c.inherited, g)
	}
	serving := plan.Set{}
	for t, m := range g.members {
		settled := c.w.now.Sub(g.stopped[t].at) > maxLag
		if m.state.Serving() && settled && !c.free[placed{g, t}] {
			serving[t] = true
		}
	}
	served := slices.DeleteFunc(c.served[g], func(s servedAt) bool { return c.w.now.Sub(s.at) > plan.PeakWindow })
	if len(served) == 0 || !maps.Equal(served[len(served)-1].targets, serving) {
		served = append(served, servedAt{c.w.now, serving})
	}
	c.served[g] = served
}

// peak returns the most targets that served at once lately, less those that have ended or were withdrawn since.
func (c *cluster) peak(g *group) (most int) {
	for _, s := range c.served[g] {
		// A read that has only just been made may not have reached the leader.
		age := c.w.now.Sub(s.at)
		if age < plan.PeakWindow-time.Minute && (age > c.grace() || c.grace() < 2*time.Second) {
			most = max(most, len(s.targets))
		}
	}
	return most
}
