package judge

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/test/simulation/world"
)

// tie is one stay of a binding in a pool. It outlives the binding, for the sake of the targets that it leaves.
type tie struct {
	name string
	uid  types.UID
	// created is in seconds. lastService is the last Service that it named in this pool, and that existed.
	created     int64
	lastService string
	// binding is nil once it is deleted or names another pool.
	binding *v1beta1.TargetBinding
	// removesAll means that it stands for a TargetGroupBinding, which takes even adopted targets with it.
	removesAll bool
	// specs are all that Hawser may know it by. The last is the latest.
	specs []*world.Spec
	// allowedRole is the one that it named when the policy last allowed it.
	allowedRole string
	// mayBeGone and gone mean that it is taken back. Neither holds while it names a pool that does not exist.
	mayBeGone, gone bool
	// carriedOn means that a binding of its name has named the pool since.
	carriedOn bool
	// latest is the binding of its name, wherever that points, and editedAt is when that last changed.
	latest   *v1beta1.TargetBinding
	editedAt world.Time
	// goneAt is when it was first taken back, and knownAt when Hawser had last surely caught up with it in the pool.
	goneAt, knownAt world.Time
	// closedAt is when Hawser must have dealt with its going.
	closedAt world.Time

	meaning
	// doubtful means that Hawser need not act on its meaning, or may not know it.
	doubtful bool
	// writes means that it may register targets.
	writes bool
}

// meaning is what a binding stands for in one state of the cluster.
type meaning struct {
	// stalled means that it names nothing that could be used.
	stalled  bool
	revision revision
	offers   []offer
	// starting means that it selects a pod that has no address yet.
	starting bool
	// noHostPort means that its pods cannot be reached at its port, which stalls it as soon as one is ready.
	noHostPort bool
}

// revision is all that says which targets a binding means.
type revision struct {
	service, selector, targetPort, group string
	mode                                 v1beta1.Mode
	local                                bool
}

// life is what a target stands for: a pod, a node, a pod on a node, or an entry of a hand-written slice.
type life struct {
	pod, node, instance, slice string
	mirrored                   bool
}

// offer is a target that a binding means, ready or not. A node has one for each of its pods.
type offer struct {
	world.Target
	life
	tie  *tie
	zone string
	// why is wanted, or the causes that can be given for not wanting it.
	why cause
}

// inLimbo reports whether the binding is neither gone nor sure to work.
func (t *tie) inLimbo() bool {
	return !t.gone && (t.binding == nil || t.doubtful || t.stalled || t.noHostPort)
}

// mustLinger reports whether a binding that was taken back less than 10 s ago surely still has its say.
func (d *docket) mustLinger(t *tie) bool {
	knew := t.knownAt > max(d.c.ElectedAt, d.c.StoppedAt) && d.calmSince() <= t.knownAt
	return knew && !t.carriedOn && t.goneAt <= d.w.Now && d.w.Now < t.goneAt+withdrawAfter
}

// mayLinger is mustLinger for a Hawser that may have been slow to notice, or is new.
func (d *docket) mayLinger(t *tie) bool {
	noticed := max(t.goneAt, t.editedAt, d.calmSince())
	return t.mayBeGone && !t.carriedOn && d.w.Now-withdrawAfter-time.Second < noticed
}

func (t *tie) spec() *world.Spec { return t.specs[len(t.specs)-1] }

func (t *tie) mayHave(is func(*world.Spec) bool) bool { return slices.ContainsFunc(t.specs, is) }

func (t *tie) mustHave(is func(*world.Spec) bool) bool {
	return !t.mayHave(func(s *world.Spec) bool { return !is(s) })
}

func (t *tie) noteSpec(b *v1beta1.TargetBinding) {
	if n := len(t.specs); n == 0 || t.specs[n-1] != &b.Spec {
		t.specs = append(t.specs, &b.Spec)
	}
}

func (d *docket) names(b *v1beta1.TargetBinding) bool {
	ref := world.PoolRef(&b.Spec)
	return b.DeletionTimestamp == nil && (ref == d.p.ID || ref == d.p.Name)
}

func (d *docket) lastTie(name string) *tie {
	for _, t := range slices.Backward(d.ties) {
		if t.name == name {
			return t
		}
	}
	return nil
}

// tieOf finds that of a binding in a stale cache.
func (d *docket) tieOf(b *v1beta1.TargetBinding) *tie {
	for _, t := range slices.Backward(d.ties) {
		if t.uid == b.UID {
			return t
		}
	}
	t := d.newTie(b) // It named the pool before that existed.
	d.followBinding(t)
	return t
}

func (d *docket) newTie(b *v1beta1.TargetBinding) *tie {
	t := &tie{
		name: b.Name, uid: b.UID, created: b.CreationTimestamp.Unix(), closedAt: world.Never,
		goneAt: world.Never, knownAt: world.LongAgo,
		removesAll: len(b.OwnerReferences) > 0,
	}
	t.noteSpec(b)
	if last := d.lastTie(b.Name); last != nil {
		d.carryOn(last, t)
	}
	d.ties = append(d.ties, t)
	return t
}

// carryOn follows a binding that is back under its name. It has the targets that Hawser has not let go of yet.
func (d *docket) carryOn(last, next *tie) {
	last.carriedOn, next.lastService = true, last.lastService
	for _, e := range d.entries {
		for _, set := range e.claims {
			set = slices.Clone(set)
			for i := range set {
				if set[i].tie == last {
					set[i].tie = next
				}
			}
			e.addClaims(set)
		}
	}
}

// refused reports whether the policy refuses a binding.
func (d *docket) refused(spec *world.Spec) bool {
	policy := d.c.Policy
	return policy != nil && (policy.Forbidden == world.PoolName(world.PoolRef(spec)) ||
		!policy.Roles && world.RoleOf(spec) != "" || !policy.Exclusive && spec.Ownership == v1beta1.OwnershipExclusive)
}

// followBindings works out what each binding means now, and tells the entries.
func (d *docket) followBindings() {
	for _, b := range d.c.Bindings {
		if t := d.lastTie(b.Name); d.names(b) && (t == nil || t.mayBeGone || t.uid != b.UID) {
			d.newTie(b)
		}
	}
	for _, t := range d.ties {
		d.followBinding(t)
		if t.mayBeGone {
			t.goneAt = min(t.goneAt, d.w.Now)
		}
	}
	if !d.p.Deleted {
		d.rememberOffers()
	}
}

func (d *docket) followBinding(t *tie) {
	b := d.c.Binding(t.name)
	t.binding, t.meaning, t.writes = nil, meaning{}, false
	if b != nil && b != t.latest {
		t.latest, t.editedAt = b, d.w.Now
	}
	if b == nil && !t.mayBeGone {
		t.editedAt = d.w.Now // Its finalizer was forced off.
	}
	if b == nil || t.carriedOn {
		t.mayBeGone, t.gone = true, true
		return
	}
	t.noteSpec(b) // Even a deleted binding can be given Retain, for as long as its finalizer keeps it.
	works := d.c.RoleWorks(world.RoleOf(&b.Spec)) && !d.refused(&b.Spec)
	switch {
	case b.DeletionTimestamp != nil:
		t.mayBeGone, t.gone = true, true
	case !d.names(b):
		exists := d.w.Pool(world.PoolRef(&b.Spec)) != nil
		t.mayBeGone, t.gone = t.mayBeGone || exists || b.UID != t.uid, exists && works
		if !t.gone {
			t.closedAt = world.Never
		}
	default:
		t.binding, t.meaning = b, d.meaningOf(t, b, &d.c.Objects, nil)
		if d.c.Service(b.Spec.Service.Name) != nil && (!t.stalled || t.lastService == "") {
			t.lastService = b.Spec.Service.Name
		}
		if !d.refused(&b.Spec) {
			t.allowedRole = world.RoleOf(&b.Spec)
		}
		t.writes = !b.Spec.Suspend && !d.refused(&b.Spec)
		t.doubtful = !works || d.policyMayStop(t) || !namesThePort(b, d.c.Service(b.Spec.Service.Name))
	}
}

// policyMayStop reports whether the policy stands in the way of a binding's hand-written addresses. One that may not
// adopt is refused as soon as it would have to, and only the namespace's own pods and nodes get rules.
func (d *docket) policyMayStop(t *tie) bool {
	policy := d.c.Policy
	return policy != nil && t.revision.selector == "" && (!policy.Adopt && !policy.Exclusive || d.w.Firewall != nil)
}

// namesThePort reports whether a binding's own words pick the Service's port. If not, it keeps one that it had before.
func namesThePort(b *v1beta1.TargetBinding, svc *world.Service) bool {
	ref := b.Spec.Service.Port
	return svc != nil && (ref == nil && !svc.SecondPort || ref != nil && ref.StrVal == svc.PortName)
}

// meaningOf goes by the pods, unless it is given the slices to go by.
func (d *docket) meaningOf(t *tie, b *v1beta1.TargetBinding, o *world.Objects, listed []*world.Slice) (m meaning) {
	spec, svc := &b.Spec, o.Service(b.Spec.Service.Name)
	m.revision = revision{service: spec.Service.Name, mode: spec.Mode}
	atNodePort := spec.Mode == v1beta1.ModeNodePort
	if svc == nil || spec.Service.Port != nil && spec.Service.Port.StrVal == "htpt" ||
		spec.Mode == v1beta1.ModePod && d.p.Instances || atNodePort && svc.NodePort == 0 {
		m.stalled = true
		return m
	}
	m.revision.selector, m.revision.targetPort, m.revision.local = svc.Selector, svc.TargetPort, atNodePort && svc.Local
	if atNodePort && spec.NodeSelector != nil {
		m.revision.group = spec.NodeSelector.MatchLabels["group"]
	}
	m.noHostPort = spec.Mode == v1beta1.ModeHost && svc.PodPort() != world.Port && svc.PodPort() != world.AdminPort
	offerPod := func(p *world.Pod, port int32, why cause) {
		if next, ok := d.offerOf(m.revision, svc, p, o.Node(p.Node), port); ok {
			next.tie, next.why = t, orWanted(next.why|why)
			m.offers = append(m.offers, next)
		}
	}
	switch {
	case atNodePort && !svc.Local:
		for _, n := range o.Nodes {
			offerPod(&world.Pod{Node: n.Name}, world.Port, 0)
		}
	case svc.Selector == "":
		m.offers = d.offersByHand(t, spec, o)
	case listed != nil:
		for _, s := range listed {
			if s.Service != svc.Name || s.Author != world.ByController {
				continue
			}
			for _, e := range s.Endpoints {
				p := o.Pod(e.Pod)
				if p == nil {
					p = &world.Pod{Name: e.Pod, Node: e.Node}
				}
				asListed := *p
				asListed.Address = e.Address
				if !e.Terminating && (e.Ready || p.Gate == b.Name) {
					offerPod(&asListed, s.Port, 0)
				}
			}
		}
	default:
		for _, p := range o.Pods {
			switch {
			case p.App != svc.Selector || p.Ended():
			case p.Address == "":
				m.starting = true
				if spec.Mode != v1beta1.ModePod {
					offerPod(p, svc.PodPort(), retired)
				}
			default:
				offerPod(p, svc.PodPort(), unfitPod(p, o.Node(p.Node), b.Name))
			}
		}
	}
	return m
}

func orWanted(why cause) cause {
	if why == 0 {
		return wanted
	}
	return why
}

// offerOf returns the target that leads to a pod, with what its node has against it.
func (d *docket) offerOf(r revision, svc *world.Service, p *world.Pod, n *world.Node, port int32) (o offer, ok bool) {
	o.pod = p.Name
	if n != nil {
		o.zone = n.Zone
	}
	if r.mode == v1beta1.ModePod {
		o.Target = world.Target{ID: p.Address, Port: port}
		if d.p.QUIC {
			o.ServerID = p.ServerID
		}
		return o, port != 0
	}
	if n == nil {
		return o, false
	}
	o.ID, o.node, o.instance = n.Address, n.Name, n.Instance
	switch {
	case d.p.Instances:
		o.ID = n.Instance
	case n.Hidden:
		o.why |= unexplained
	}
	if n.Tainted {
		o.why |= retired
	}
	if r.mode == v1beta1.ModeHost {
		o.Port = port + world.HostPortOffset
		return o, port == world.Port || port == world.AdminPort
	}
	o.Port = svc.NodePort
	if n.Cordoned && !r.local || n.Ready == corev1.ConditionFalse {
		o.why |= retired
	}
	if n.Ready == corev1.ConditionUnknown {
		o.why |= silent
	}
	return o, port != 0 && (r.group == "" || r.group == n.Group)
}

// unfitPod returns why a binding does not want a living pod that it selects, or 0.
func unfitPod(p *world.Pod, n *world.Node, binding string) (why cause) {
	if p.Hidden {
		why |= unexplained
	}
	// A pod with the binding's gate cannot turn ready until it is registered.
	if p.Ready() || p.Gate == binding && !p.ProbeFails && (n == nil || n.Ready == corev1.ConditionTrue) {
		return why
	}
	if p.ProbeFails || p.Gate != "" && p.Gate != binding && !p.GateOpen {
		why |= retired
	}
	switch {
	case n != nil && n.Ready == corev1.ConditionUnknown:
		why |= silent
	case n != nil && n.Ready == corev1.ConditionFalse:
		why |= retired | silent
	case p.ReadyCleared:
		why |= silent | unexplained // The node is back, and the pod has yet to follow.
	}
	return why
}

func (d *docket) offersByHand(t *tie, spec *world.Spec, o *world.Objects) (offers []offer) {
	if spec.Mode != v1beta1.ModePod || d.p.QUIC {
		return nil
	}
	for _, s := range o.Slices {
		if s.Service != spec.Service.Name || s.ListsHostNames() {
			continue
		}
		for _, e := range s.Endpoints {
			next := offer{
				Target: world.Target{ID: e.Address, Port: s.Port}, tie: t, why: wanted,
				life: life{slice: s.Name, mirrored: s.Author == world.ByMirroring},
			}
			if !e.Ready {
				next.why = retired
			}
			offers = append(offers, next)
		}
	}
	return offers
}
