package inspect

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/engine"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/plural"
)

// Path leads from a pod or a node to a target's health, as far as it gets.
type Path struct {
	Level    Level  `json:"level"`
	Pod      string `json:"pod,omitempty"`
	Node     string `json:"node,omitempty"`
	Endpoint string `json:"endpoint,omitempty"`
	Target   string `json:"target,omitempty"`
	Owner    string `json:"owner,omitempty"`
	// Health is the cloud's word, or Missing, or Unreported.
	Health cloud.State `json:"health,omitempty"`
	Reason string      `json:"reason,omitempty"`
	Fix    string      `json:"fix,omitempty"`
}

// What a Path says of a target that the cloud does not list, and of one whose pool cannot be read.
const (
	Missing    cloud.State = "missing"
	Unreported cloud.State = "unknown"
)

// These introduce the engine's decision about a target.
const (
	whyHeld    = "it is no longer wanted, but held. "
	whyLeaving = "it is about to leave. "
)

// trace is all that is known of one binding.
type trace struct {
	*inventory
	// reading has no members if the pool cannot be read.
	reading
	binding   *v1beta1.TargetBinding
	condition Condition
	input     resolve.Input
	result    resolve.Result
	held      map[cloud.Target]holding
	// problems are those of the binding's status, with the holds brought up to date.
	problems []v1beta1.Problem
	// decided has no outcomes if the engine could not be run. drains are those that bear on the binding.
	decided *dryPool
	drains  []string
}

// takeDecisions goes by a run of the engine where there is one, since a status has room for only a few targets.
func (t *trace) takeDecisions(r *dryRun, pool cloud.PoolID) {
	t.problems, t.drains, t.decided = t.binding.Status.Problems, t.binding.Status.Drains, &dryPool{}
	if r == nil || r.pools[pool] == nil {
		return
	}
	t.decided = r.pools[pool]
	t.drains, _ = r.drainsOf(t.decided)
	t.problems = slices.DeleteFunc(slices.Clone(t.problems), func(p v1beta1.Problem) bool {
		tg, _ := cloud.ParseTarget(p.Target)
		return engine.IsHold(p) && t.decided.outcomes[tg].Action != plan.None
	})
	for _, tg := range cloud.SortedTargets(t.decided.outcomes) {
		o := t.decided.outcomes[tg]
		concerned := o.UsedBy(client.ObjectKeyFromObject(t.binding)) || o.Fact == resolve.NotOurs
		if o.Action == plan.Keep && concerned && t.holds(tg) {
			t.problems = append(
				t.problems,
				v1beta1.Problem{Target: tg.String(), Reason: string(o.Cause()), Message: o.String()},
			)
		}
	}
}

// findCheckSources learns where health checks come from, if some fail.
func (t *trace) findCheckSources(ctx context.Context, ref cloud.Ref) {
	unhealthy := func(m cloud.Member) bool { return m.State == cloud.Unhealthy }
	if slices.ContainsFunc(slices.Collect(maps.Values(t.members)), unhealthy) {
		t.info = t.inspect(ctx, ref, t.info)
	}
}

// claims reports whether this cluster's ledger has the target as the binding's.
func (t *trace) claims(tg cloud.Target) bool {
	h := t.held[tg]
	return h.ours && h.UsedBy(client.ObjectKeyFromObject(t.binding))
}

// paths has one entry for each pod, then for each other wanted target, unusable node and member.
func (t *trace) paths(pods []corev1.Pod) []Path {
	paths, shown := []Path{}, map[cloud.Target]bool{}
	byPod := map[string]cloud.Target{}
	for tg, h := range t.held {
		if t.claims(tg) && (t.members == nil || t.holds(tg)) {
			byPod[h.Origin.Pod] = tg
		}
	}
	for tg, want := range t.result.Wanted {
		byPod[want.Pod] = tg
	}
	endpoints := t.endpoints()
	for i := range pods {
		pod := &pods[i]
		endpoint := endpoints[pod.Name]
		p := Path{Level: OK, Pod: pod.Name, Node: pod.Spec.NodeName, Endpoint: endpoint.Address}
		tg, has := byPod[pod.Name]
		has = has && t.result.Mode != v1beta1.ModeNodePort // There the node has a path of its own.
		if has && !shown[tg] {
			shown[tg] = true
			t.follow(&p, tg)
		}
		want, wanted := t.result.Wanted[tg]
		gated := slices.ContainsFunc(t.result.Gates, func(g resolve.Gate) bool { return g.Pod == pod.Name })
		reason, fix := t.whyNot(pod, endpoint)
		switch {
		case wanted && want.Pod == pod.Name:
			if p.Level != OK && gated {
				p.Reason += "; the pod's readiness gate stays shut meanwhile"
			}
		case has && t.hold(tg) != nil:
			p.Fix = cmp.Or(fix, p.Fix)
		case reason != "" && pod.DeletionTimestamp != nil:
			p.Level, p.Reason, p.Fix = Warning, reason, fix
		case reason != "":
			p.Level, p.Reason, p.Fix = Failure, reason, fix
		}
		t.noteUndeclaredPort(&p)
		paths = append(paths, p)
	}
	for _, tg := range cloud.SortedTargets(t.result.Wanted) {
		if want := t.result.Wanted[tg]; !shown[tg] {
			p := Path{Pod: want.Pod, Node: want.Node}
			switch t.result.Mode {
			case v1beta1.ModePod:
				p.Endpoint = tg.ID
			case v1beta1.ModeNodePort:
				p.Pod = ""
			default:
			}
			shown[tg] = true
			t.follow(&p, tg)
			paths = append(paths, p)
		}
	}
	paths = append(paths, t.leftOut()...)
	for _, tg := range cloud.SortedTargets(t.members) {
		if !shown[tg] {
			var p Path
			if t.claims(tg) && t.hold(tg) != nil && t.result.Mode != v1beta1.ModeNodePort {
				p.Pod = t.held[tg].Origin.Pod
			}
			t.follow(&p, tg)
			paths = append(paths, p)
		}
	}
	return paths
}

// endpoints returns each pod's endpoint at the bound port, in the pool's family if it has one there.
func (t *trace) endpoints() map[string]resolve.Endpoint {
	found := map[string]resolve.Endpoint{}
	choice, err := resolve.Choose(t.input)
	for _, slice := range t.input.Slices {
		for _, e := range slice.Endpoints {
			_, have := found[e.Pod]
			atPort := err != nil || slice.Ports[choice.Port.Name] != 0
			if atPort && (!have || slice.Family == cmp.Or(t.info.Family, cloud.IPv4)) {
				found[e.Pod] = e
			}
		}
	}
	return found
}

// leftOut lists the nodes, and the endpoints that are not pods, that give no target.
func (t *trace) leftOut() (paths []Path) {
	if t.result.Err != nil {
		return nil
	}
	if t.result.Mode != v1beta1.ModeNodePort {
		for _, slice := range t.input.Slices {
			for _, e := range slice.Endpoints {
				if problem := problemOf(t.result.Problems, e.Address); problem != nil {
					paths = append(paths, Path{Level: Failure, Endpoint: e.Address, Reason: problem.Message})
				} else if e.Pod == "" && !e.Ready {
					const reason = "its EndpointSlice says that it is not ready"
					paths = append(paths, Path{Level: Failure, Endpoint: e.Address, Reason: reason})
				}
			}
		}
		return paths
	}
	used := map[string]bool{}
	for _, want := range t.result.Wanted {
		used[want.Node] = true
	}
	for _, name := range slices.Sorted(maps.Keys(t.input.Nodes)) {
		p := Path{Level: Warning, Node: name}
		switch node, problem := t.input.Nodes[name], problemOf(t.result.Problems, "node/"+name); {
		case used[name]:
			continue
		case problem != nil:
			p.Level, p.Reason = Failure, problem.Message
		case node.Excluded:
			p.Reason, p.Fix = resolve.MessageNodeExcluded, excludedFix(name)
		case t.excludes(node, resolve.Pod{}):
			p.Reason, p.Fix = "the node is cordoned", "kubectl uncordon "+name
		case node.Ready != corev1.ConditionTrue:
			p.Level, p.Reason, p.Fix = Failure, "the node is not ready", "kubectl describe node "+name
		case t.binding.Spec.NodeSelector == nil:
			p.Reason = "externalTrafficPolicy is Local, and the node has no ready pod"
		default:
			p.Reason = "nodeSelector leaves it out, or externalTrafficPolicy is Local and it has no ready pod"
		}
		paths = append(paths, p)
	}
	return paths
}

func (t *trace) excludes(node resolve.Node, pod resolve.Pod) bool {
	choice, _ := resolve.Choose(t.input)
	return t.input.Excludes(choice, node, pod)
}

func problemOf(problems []v1beta1.Problem, subjects ...string) *v1beta1.Problem {
	at := slices.IndexFunc(problems, func(p v1beta1.Problem) bool { return slices.Contains(subjects, p.Target) })
	if at < 0 {
		return nil
	}
	return &problems[at]
}

// whyNot says why a pod gives no wanted target. It is silent on a ready pod that is reached through node ports.
func (t *trace) whyNot(pod *corev1.Pod, endpoint resolve.Endpoint) (reason, fix string) {
	describe := fmt.Sprintf("kubectl -n %s describe pod %s", pod.Namespace, pod.Name)
	facts := resolve.NewPod(pod)
	shut := slices.IndexFunc(facts.Gates, func(g resolve.PodGate) bool { return !g.Open })
	unreachable := slices.DeleteFunc(slices.Clone(t.result.Problems), func(p v1beta1.Problem) bool {
		return p.Reason != resolve.ReasonNoHostPort && p.Reason != resolve.ReasonUnusableNode
	})
	switch problem := problemOf(unreachable, "pod/"+pod.Name, "node/"+pod.Spec.NodeName); {
	case facts.Terminating:
		return "the pod is terminating, or has ended", ""
	case pod.Spec.NodeName == "":
		return "the pod is not scheduled", describe
	case !facts.ContainersReady:
		return unready(pod), describe
	case t.result.Err != nil:
		return t.result.Err.Message, ""
	case problem != nil && t.result.Mode != v1beta1.ModeNodePort:
		return problem.Message, ""
	case t.result.Mode != v1beta1.ModeNodePort && t.excludes(t.input.Nodes[pod.Spec.NodeName], facts):
		return resolve.MessageNodeExcluded, excludedFix(pod.Spec.NodeName)
	case endpoint.Address == "":
		choice, _ := resolve.Choose(t.input)
		return "no EndpointSlice lists the pod for the Service's targetPort " + choice.Port.TargetPort.String(),
			"if that is a name, give a port of the pod's containers that name"
	case !endpoint.Ready && shut >= 0:
		return fmt.Sprintf("its readiness gate %s is shut", facts.Gates[shut].Type), describe
	case !endpoint.Ready:
		return "its endpoint is not ready although its containers are, as happens when a node stops reporting",
			"kubectl describe node " + pod.Spec.NodeName
	case t.result.Mode != v1beta1.ModeNodePort:
		return "another pod stands for the same target, or the pod has no address of the pool's family", ""
	}
	return "", ""
}

func unready(pod *corev1.Pod) string {
	var parts []string
	for _, c := range pod.Status.ContainerStatuses {
		switch {
		case c.Ready:
		case c.State.Waiting != nil:
			parts = append(parts, fmt.Sprintf("container %s is waiting (%s)", c.Name, c.State.Waiting.Reason))
		case c.State.Terminated != nil:
			parts = append(parts, fmt.Sprintf("container %s has exited (%s)", c.Name, c.State.Terminated.Reason))
		default:
			parts = append(parts, fmt.Sprintf("container %s has not passed its readiness probe", c.Name))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "the pod's containers are not ready")
}

func (t *trace) owner(tg cloud.Target) string {
	h, recorded := t.held[tg]
	switch {
	case t.ledgersErr != nil:
		return "unknown"
	case !recorded:
		return "foreign"
	case !h.ours:
		return "another cluster, by ledger " + h.book.Name
	}
	var names []string
	for _, use := range h.Uses {
		names = append(names, use.Binding.String())
	}
	return strings.Join(names, ", ")
}

// noteUndeclaredPort takes the green mark from a pod that may not listen where traffic goes.
func (t *trace) noteUndeclaredPort(p *Path) {
	found := problemOf(t.result.Problems, "pod/"+p.Pod)
	if found == nil || found.Reason != resolve.ReasonUndeclaredPort || p.Health == cloud.Healthy {
		return
	}
	p.Fix = found.Message
	if p.Level == OK {
		p.Level, p.Reason = Warning, "no health check has shown that it answers"
	}
}

// hold returns what the engine says of a held target, or nil.
func (t *trace) hold(tg cloud.Target) *v1beta1.Problem {
	at := slices.IndexFunc(
		t.problems,
		func(p v1beta1.Problem) bool { return engine.IsHold(p) && p.Target == tg.String() },
	)
	if at < 0 {
		return nil
	}
	return &t.problems[at]
}

// follow fills in a path from its target on.
func (t *trace) follow(p *Path, tg cloud.Target) {
	member, listed := t.members[tg]
	_, wanted := t.result.Wanted[tg]
	p.Level, p.Target, p.Health, p.Owner = OK, tg.String(), member.State, t.owner(tg)
	problem := problemOf(t.problems, tg.String())
	switch {
	case t.hold(tg) != nil && !wanted:
		p.Level, p.Reason = Warning, whyHeld+t.hold(tg).Message
	case t.decided.outcomes[tg].Action == plan.Remove && t.holds(tg):
		p.Level, p.Reason = Warning, whyLeaving+t.decided.outcomes[tg].String()
	case t.members == nil:
		t.goByStatus(p, tg, problem)
	case wanted && !t.holds(tg) && t.decided.drained[tg]:
		p.Level, p.Owner, p.Health = Warning, "", cmp.Or(member.State, Missing)
		p.Reason = "Drain " + strings.Join(t.drains, " or ") + " takes it out"
	case wanted && !t.holds(tg) && problem == nil && t.decided.outcomes == nil && len(t.drains) > 0:
		p.Level, p.Owner, p.Health = Warning, "", cmp.Or(member.State, Missing)
		p.Reason = "Drain " + strings.Join(t.drains, " or ") + " takes it out, or it is not registered yet"
	case wanted && !t.holds(tg):
		p.Level, p.Owner = Failure, ""
		if !listed {
			p.Health = Missing
		}
		p.Reason, p.Fix = t.whyMissing(problem)
	case member.State == cloud.Draining:
		// The ledger forgets a target as soon as it is deregistered.
		p.Level, p.Owner = Warning, ""
	case member.State == cloud.Initial:
		p.Level, p.Reason = Warning, "the load balancer has not finished its first health checks"
	case !member.State.Serving():
		advice := t.input.Traits.Advice(member, t.info)
		p.Level, p.Reason = Failure, strings.Trim(member.Reason+": "+cmp.Or(advice, member.Message), ": ")
		switch {
		case !wanted && !t.held[tg].ours:
			p.Level, p.Fix = Warning, "it is not this cluster's; if its owner is gone, hawser release removes it"
		case member.State == cloud.Unused:
			p.Fix = "attach the pool to a listener and enable the target's zone on the load balancer; " +
				"on Octavia, give the member a weight and set it up"
		case advice == "":
			p.Fix = fmt.Sprintf("compare the pool's health check (protocol, path, expected codes) "+
				"with what answers on port %d", cmp.Or(t.info.CheckPort, tg.Port))
		}
	}
}

func (t *trace) whyMissing(problem *v1beta1.Problem) (reason, fix string) {
	switch {
	case problem != nil:
		return problem.Reason + ": " + problem.Message, ""
	case t.binding.Spec.Suspend:
		return "the binding is suspended", "set spec.suspend to false"
	case t.condition.State == Stalled:
		return t.condition.Reason + ": " + t.condition.Message, ""
	}
	return "Hawser has not registered it yet", "if that lasts, run hawser check"
}

// goByStatus goes by the binding's status and the ledger, for a caller who cannot read the pool.
func (t *trace) goByStatus(p *Path, tg cloud.Target, problem *v1beta1.Problem) {
	counts := t.binding.Status.Targets
	if _, recorded := t.held[tg]; !recorded {
		p.Owner = ""
	}
	_, wanted := t.result.Wanted[tg]
	allHealthy := counts.Healthy == counts.Wanted && int(counts.Wanted) == len(t.result.Wanted)
	p.Level, p.Health = Unknown, Unreported
	switch {
	case problem != nil || t.condition.State == Stalled && counts.Registered == 0:
		p.Level = Failure
		p.Reason, p.Fix = t.whyMissing(problem)
	case wanted && t.condition.State == Ready && allHealthy:
		p.Level, p.Health = OK, cloud.Healthy
	default:
		p.Reason = fmt.Sprintf("Hawser last reported %d of %s as healthy",
			counts.Healthy, plural.Count(counts.Wanted, "target"))
	}
}
