package history

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/test/simulation/world"
)

// actor does things to one cluster, within a history's features.
type actor struct {
	*world.Cluster
	*History
}

type action struct {
	name string
	// feature has those that bring the action in. It is 0 for one that every history has.
	feature Feature
	do      func(c actor, a, b int)
}

// An action that is listed twice is twice as likely.
var actions = []action{
	{"start pod", 0, actor.startPod},
	{"stop pod", 0, actor.stopPod},
	{"kill pod", Rollouts | Crashes | Ledgers, actor.killPod},
	{"roll", Rollouts | Gates, actor.roll},
	{"reuse address", Rollouts | Gates, actor.reuseAddress},
	{"move pod", Rollouts, actor.movePod},
	{"break pod", Probes | Gates | Weights | Drains, actor.breakPod},
	{"fail probe", Probes | Floors, actor.failProbe},
	{"fail all probes", Probes | Floors, actor.failAllProbes},
	{"relabel pod", Probes | Switches, actor.relabelPod},

	{"taint nodes", Nodes, actor.taintNodes},
	{"cut off nodes", Nodes, actor.cutOffNodes},
	{"power off node", Nodes, actor.powerOffNode},
	{"replace node", Nodes | NodeAddresses, actor.replaceNode},
	{"relabel node", Nodes, actor.relabelNode},
	{"hide addresses", NodeAddresses, actor.hideAddresses},
	{"readdress node", NodeAddresses, actor.readdressNode},

	{"switch selector", Switches | Weights, actor.switchSelector},
	{"switch selector", Switches, actor.switchSelector},
	{"edit ports", Switches | Mistakes, actor.editPorts},
	{"toggle service", Services, actor.toggleService},
	{"replace service", Services, actor.replaceService},
	{"lose slice", Services, actor.loseSlice},
	{"give up node port", NodePorts, actor.giveUpNodePort},
	{"toggle local", NodePorts | NodeModes, actor.toggleLocal},
	{"edit slice", HandWritten, actor.editSlice},
	{"edit slice", HandWritten, actor.editSlice},
	{"restore backup", Backups, actor.restoreBackup},

	{"bind", Bindings | Roles | Policies | Retain, actor.bind},
	{"unbind", Bindings | Retain | Strangers | Rules, actor.unbind},
	{"rename binding", Bindings, actor.renameBinding},
	{"replace binding", Bindings, actor.replaceBinding},
	{"switch binding", Switches, actor.switchBinding},
	{"mistype", Mistakes, actor.mistype},
	{"set floor", Floors, actor.setFloor},
	{"retain or suspend", Retain, actor.retainOrSuspend},
	{"set ownership", Exclusive, actor.setOwnership},
	{"set role", Roles, actor.setRole},
	{"set weights", Weights, actor.setWeights},
	{"set zone", Zones, actor.setZone},
	{"drain", Drains, actor.drain},
	{"drain", Drains, actor.drain},

	{"add stranger", Strangers | Exclusive | Drains, actor.addStranger},
	{"fill by hand", Strangers, actor.fillByHand},
	{"remove by hand", Strangers, actor.removeByHand},
	{"recreate pool", Mistakes, actor.recreatePool},
	{"shift zone", Zones, actor.shiftZone},
	{"revoke rule", Rules, func(c actor, a, _ int) { c.World.RevokeByHand(a) }},
	{"forbid pool", Policies, actor.forbidPool},
	{"delete ledgers", Ledgers, func(c actor, _, _ int) { c.DeleteLedgers() }},
	{"crash", Crashes | Ledgers, func(c actor, a, _ int) { c.Crash(world.Pick(pauses, a)) }},
	{"crash", Crashes, func(c actor, a, _ int) { c.Crash(world.Pick(pauses, a)) }},
	{"crash with no API", Crashes, actor.crashWithNoAPI},
	{"stop", Crashes, func(c actor, a, _ int) { c.Stop(world.Pick(pauses, a)) }},
	{"toggle fault", Faults, actor.toggleFault},
	{"toggle fault", Faults, actor.toggleFault},
	{"toggle fault", Faults, actor.toggleFault},
}

func actionNamed(name string) action {
	return actions[slices.IndexFunc(actions, func(a action) bool { return a.name == name })]
}

// Pods.

// addresses is small, so that pods of all clusters keep getting each other's.
const addresses = 14

// addPod lets variety pick the pod's node, its sleep and its gate.
func (c actor) addPod(app, address string, variety int) string {
	p := world.Pod{App: app, Address: address, Node: world.Pick(c.Nodes, variety).Name}
	if c.has(Rollouts) && variety/3%2 == 1 {
		p.Sleep = 30 * time.Second
	}
	if c.has(Gates) && variety/6%3 > 0 {
		p.Gate = world.Pick([]string{"x", "x", "x", "y"}, variety/18)
	}
	return c.AddPod(p)
}

func (c actor) startPod(a, b int) {
	if svc := c.Service(world.Pick([]string{"web", "web", "api"}, a)); svc != nil {
		c.addPod(svc.Selector, world.Address(b%addresses), a/3)
	}
}

func (c actor) somePod(n int) *world.Pod {
	if len(c.Pods) == 0 {
		return &world.Pod{}
	}
	return world.Pick(c.Pods, n)
}

func (c actor) stopPod(a, b int) { c.Terminate(c.somePod(a).Name, world.Pick(pauses, b)) }

func (c actor) killPod(a, b int) {
	if b%4 == 0 {
		c.EditPod(c.somePod(a).Name, func(p *world.Pod) { p.Finished = true })
	} else {
		c.DeletePod(c.somePod(a).Name)
	}
}

// roll replaces a pod as a Deployment does.
func (c actor) roll(a, b int) {
	if old := c.somePod(a); old.Name != "" {
		c.addPod(old.App, world.Address(b%addresses), a/7)
		c.Terminate(old.Name, 0)
	}
}

// reuseAddress gives a pod's address to a new one, which may fail the load balancer's check.
func (c actor) reuseAddress(a, b int) {
	if old := c.somePod(a); old.Name != "" {
		c.DeletePod(old.Name)
		c.World.After(world.Pick(pauses, b), func() {
			c.EditPod(c.addPod(old.App, old.Address, a/7), func(p *world.Pod) { p.Broken = b/11%2 == 0 })
		})
	}
}

// movePod gives a pod a new address, as a new sandbox does, or its first.
func (c actor) movePod(a, b int) {
	if address := world.Address(b % addresses); c.World.IsFree(address) {
		c.EditPod(c.somePod(a).Name, func(p *world.Pod) { p.Address, p.Hidden = address, false })
	}
}

func (c actor) breakPod(a, _ int) {
	c.EditPod(c.somePod(a).Name, func(p *world.Pod) { p.Broken = !p.Broken })
}

func (c actor) failProbe(a, _ int) {
	c.EditPod(c.somePod(a).Name, func(p *world.Pod) { p.ProbeFails = !p.ProbeFails })
}

// oneByOne does something to each item, at once or a while apart.
func oneByOne[T any](w *world.World, items []T, n int, do func(T)) {
	for i, item := range items {
		w.After(time.Duration(i)*world.Pick(pauses[:7], n), func() { do(item) })
	}
}

// failAllProbes is a database that goes away, or comes back. All clusters may share it.
func (c actor) failAllProbes(a, b int) {
	for _, each := range c.World.Clusters {
		if each == c.Cluster || a%2 == 1 {
			oneByOne(c.World, each.Pods, b, func(p *world.Pod) {
				each.EditPod(p.Name, func(p *world.Pod) { p.ProbeFails = a/4%3 != 2 })
			})
		}
	}
}

// relabelPod moves a pod to a Service in one step, or to none.
func (c actor) relabelPod(a, b int) {
	app := "none"
	if svc := c.Service(world.Pick([]string{"web", "api", "none"}, b)); svc != nil {
		app = svc.Selector
	}
	c.EditPod(c.somePod(a).Name, func(p *world.Pod) { p.App = app })
}

// Nodes.

// someNodes returns one node or all.
func (c actor) someNodes(n int) []*world.Node {
	if n%2 == 0 {
		return c.Nodes
	}
	return []*world.Node{world.Pick(c.Nodes, n/2)}
}

func (c actor) editNodes(a, b int, change func(*world.Node)) {
	oneByOne(c.World, c.someNodes(a), b, func(n *world.Node) { c.EditNode(n.Name, change) })
}

func (c actor) taintNodes(a, b int) {
	c.editNodes(a, b, func(n *world.Node) { n.Tainted, n.Cordoned = a/6%4 < 2, a/6%4 == 2 })
}

func (c actor) cutOffNodes(a, b int) {
	ready := world.Pick([]corev1.ConditionStatus{"Unknown", "True", "Unknown", "True", "False"}, a/6)
	oneByOne(c.World, c.someNodes(a), b, func(n *world.Node) { c.SetNodeReady(n.Name, ready) })
}

// powerOffNode looks the same to Kubernetes as cutting it off, but its pods stop answering.
func (c actor) powerOffNode(a, _ int) {
	node := world.Pick(c.Nodes, a).Name
	c.SetNodeReady(node, corev1.ConditionUnknown)
	for _, p := range c.Pods {
		if p.Node == node {
			c.EditPod(p.Name, func(p *world.Pod) { p.Broken = true })
		}
	}
}

func (c actor) replaceNode(a, b int) {
	c.ReplaceNode(world.Pick(c.Nodes, a).Name, b%4 == 0, b/4%4 == 0)
}

func (c actor) relabelNode(a, b int) {
	c.EditNode(world.Pick(c.Nodes, a).Name, func(n *world.Node) { n.Group = world.Pick([]string{"other", "web"}, b) })
}

func (c actor) hideAddresses(a, b int) {
	if a/6%4 == 3 {
		c.EditPod(c.somePod(b).Name, func(p *world.Pod) { p.Hidden = !p.Hidden })
	} else {
		c.editNodes(a, b, func(n *world.Node) { n.Hidden = a/6%4 < 2 })
	}
}

func addStorageAddress(n *world.Node) { n.Storage = "192.168" + n.Address[len("10.1"):] }

func (c actor) readdressNode(a, b int) {
	c.EditNode(world.Pick(c.Nodes, a).Name, func(n *world.Node) {
		if b%3 == 0 {
			addStorageAddress(n)
		} else {
			n.Address, n.Hidden = c.NewNodeAddress(), false
		}
	})
}

// What goes wrong around Hawser.

func (c actor) somePool(n int) *world.Pool { return c.World.Pool(world.Pick(c.History.Pools, n).Name) }

func (c actor) toggleFault(a, b int) {
	if b%5 == 0 {
		c.SetFaults(0)
	} else {
		c.SetFaults(c.Cluster.Faults ^ world.Pick(c.History.Faults, a))
	}
}

// crashWithNoAPI has a pod come and go while the leader loses its API server, and then its Lease.
func (c actor) crashWithNoAPI(a, b int) {
	svc := c.Service("web")
	if svc == nil || c.Cluster.Faults&world.FailingAPI != 0 {
		return
	}
	c.SetFaults(c.Cluster.Faults | world.FailingAPI)
	pod := c.addPod(svc.Selector, world.Address(b%addresses), a)
	c.World.After(world.Pick(pauses[2:5], a), func() {
		c.Crash(world.Pick(pauses, b))
		c.DeletePod(pod)
		c.SetFaults(c.Cluster.Faults &^ world.FailingAPI)
	})
}

func (c actor) addStranger(a, b int) {
	if p := c.somePool(a); p != nil {
		p.AddByHand(p.VM(b % 4))
	}
}

// fillByHand is another tool that registers the cluster's own pods or nodes.
func (c actor) fillByHand(a, b int) {
	p, svc := c.somePool(a), c.Service("web")
	if p == nil || svc == nil {
		return
	}
	for _, pod := range c.Pods {
		if t := (world.Target{ID: pod.Address, Port: world.Port}); !p.Instances && pod.Address != "" {
			if p.QUIC {
				t.ServerID = pod.ServerID
			}
			p.AddByHand(t)
		}
	}
	for _, n := range c.Nodes {
		if t := (world.Target{ID: n.Address, Port: svc.NodePort}); (p.Instances || c.has(NodeModes) && b%2 == 0) &&
			!p.QUIC && t.Port != 0 {
			if p.Instances {
				t.ID = n.Instance
			}
			p.AddByHand(t)
		}
	}
}

func (c actor) removeByHand(a, b int) {
	if p := c.somePool(a); p != nil && len(p.Targets()) > 0 {
		p.RemoveByHand(world.Pick(p.Targets(), b))
	}
}

func (c actor) recreatePool(a, b int) {
	if p := c.somePool(a); p != nil && a/2%3 == 0 {
		p.Recreate(world.Pick(pauses, b))
	}
}

func (c actor) shiftZone(a, b int) {
	if p := c.somePool(a); p != nil && !p.Octavia && !p.Unchecked {
		p.Shift(world.Pick([]string{world.Zones[0], world.Zones[1], ""}, b))
	}
}

func (c actor) forbidPool(a, b int) {
	policy := *c.Policy
	policy.Adopt = policy.Adopt || policy.Exclusive // The judge does not know who adopted under which policy.
	policy.Roles, policy.Exclusive = policy.Roles != (b%3 == 1), policy.Exclusive != (b%3 == 2)
	policy.Forbidden = world.Pick([]string{"a", "", "b", ""}, a)
	c.SetPolicy(&policy)
}
