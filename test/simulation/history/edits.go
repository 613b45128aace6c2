package history

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/api/v1beta1/drain"
	"hawser.dev/hawser/test/simulation/world"
)

// What users do to Services, bindings and Drains.

var (
	bindingNames = []string{"x", "y", "z"}
	floors       = []string{"0", "0", "1", "2", "3", "25%", "50%", "75%", "100%"}
	roles        = []string{"", world.GoodRole, world.GoodRole, world.DeniedRole, world.OtherAccountsRole}
	zones        = []v1beta1.Zone{v1beta1.ZoneAll, v1beta1.ZoneNode, v1beta1.ZoneAuto}
)

func (c actor) services() []string {
	if c.has(HandWritten) {
		return []string{"web", "web", "api", world.External}
	}
	return []string{"web", "web", "api"}
}

func selecting(n int) string { return world.Pick([]string{"web", "web", "api"}, n) }

// switchSelector points a Service at other pods, of which some may start. With none, it is a typo.
func (c actor) switchSelector(a, b int) {
	name := selecting(a)
	app := world.Pick([]string{name + "-green", name + "-green", name, "api", "wbe"}, a/3)
	start := func() {
		for i := range b / addresses % 4 {
			c.addPod(app, world.Address((b+i)%addresses), b+i)
		}
	}
	if a/15%2 == 0 {
		defer start()
	} else {
		start()
	}
	if a/30%4 == 0 {
		c.addPod(app, "", b)
	}
	c.EditService(name, func(s *world.Service) { s.Selector = app })
}

func (c actor) editPorts(a, b int) {
	c.EditService(selecting(a), func(s *world.Service) {
		switch b % 4 {
		case 0:
			s.PortName = world.Pick([]string{"web", "http"}, b/4)
		case 1:
			s.SecondPort = !s.SecondPort
		default:
			s.TargetPort = world.Pick([]string{"admin", "htpt", "8008", "http", "8080"}, b/4)
		}
	})
}

func (c actor) toggleLocal(a, _ int) {
	c.EditService(selecting(a), func(s *world.Service) { s.Local = !s.Local })
}

func (c actor) toggleService(a, _ int) {
	if name := world.Pick(c.services(), a); c.Service(name) == nil {
		c.CreateService(name)
	} else {
		c.DeleteService(name)
	}
}

func (c actor) replaceService(a, b int) {
	c.ReplaceService(world.Pick(c.services(), a), world.Pick(pauses[:8], b))
}

func (c actor) loseSlice(a, b int) {
	c.LoseSlice(selecting(a)+world.Pick([]string{"-0", "-1"}, b), world.Pick(pauses, b/2))
}

// giveUpNodePort changes a Service's node port, or makes it a ClusterIP. Another namespace may take the port.
func (c actor) giveUpNodePort(a, b int) {
	c.EditService(selecting(a), func(s *world.Service) {
		old := s.NodePort
		if s.NodePort = 0; old == 0 || a/3%2 == 0 {
			s.NodePort = c.NewNodePort()
		}
		if a/6%2 == 0 {
			c.World.After(world.Pick(pauses, b), func() { c.TakeNodePort(old) })
		}
	})
}

// listedVMs are the machines that each cluster's slices can list. Those under 4 also turn up as strangers.
// The clusters share none, since two owners of one target would undo each other's Drains and weights for good.
var listedVMs = [][]int{{0, 5, 1, 6, 7}, {2, 15, 3, 16, 17}}

// editSlice adds an address to a hand-written slice, flips its readiness or takes it out, or deletes the slice.
func (c actor) editSlice(a, b int) {
	name, author := "by-hand", world.ByHand
	if b%3 == 2 {
		name, author = "mirrored", world.ByMirroring
	}
	address := world.VMAddress(world.Pick(listedVMs[c.Index], b/3))
	if a%6 == 5 {
		c.DeleteSlice(name)
		return
	}
	c.WriteSlice(name, author, func(endpoints []world.Endpoint) []world.Endpoint {
		switch at := slices.IndexFunc(endpoints, func(e world.Endpoint) bool { return e.Address == address }); {
		case at < 0:
			return append(endpoints, world.Endpoint{Address: address, Ready: true})
		case a%2 == 0:
			endpoints[at].Ready = !endpoints[at].Ready
			return endpoints
		default:
			return slices.Delete(endpoints, at, at+1)
		}
	})
}

func (c actor) restoreBackup(a, b int) {
	c.RestoreSlices(c.World.Clusters[1-c.Index], selecting(a), world.Pick(pauses[3:], b))
}

func (c actor) mode(p *world.Pool, service string, n int) v1beta1.Mode {
	switch {
	case p.Instances:
		return world.Pick([]v1beta1.Mode{v1beta1.ModeNodePort, v1beta1.ModeHost}, n)
	case p.QUIC || service == world.External || !c.has(NodeModes):
		return v1beta1.ModePod
	}
	return world.Pick([]v1beta1.Mode{v1beta1.ModeNodePort, v1beta1.ModeHost, v1beta1.ModeNodePort, v1beta1.ModePod}, n)
}

// bindTo makes a binding or replaces its spec, with such settings as the history's features have.
func (c actor) bindTo(name, service string, p *world.Pool, a, b int) {
	spec := p.Spec(service, c.mode(p, service, a))
	if c.has(Floors) {
		spec.MinServing = new(intstr.Parse(world.Pick(floors, b)))
	}
	if c.has(Exclusive) && a/4%4 > c.Index {
		spec.Ownership = v1beta1.OwnershipExclusive
	}
	if c.has(Nodes) && a/16%3 == 0 {
		spec.NodeSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"group": "web"}}
	}
	if p.Octavia && c.has(Weights) {
		spec.Octavia.Weight = new(world.Pick([]int32{100, 0, 50, 10}, b/9))
	}
	if !p.Octavia {
		if b/9%4 == 0 {
			spec.AWS = &v1beta1.AWSPool{TargetGroupName: p.Name}
		}
		if c.has(Roles) && name != "x" {
			spec.AWS.RoleARN = world.Pick(roles, b/36)
		}
	}
	// The API server lets no binding's weight be removed again.
	if old := c.Binding(name); old == nil || (old.Spec.Octavia != nil) == p.Octavia {
		c.Bind(name, spec)
	}
}

func (c actor) bind(a, b int) {
	if p := c.somePool(a / 12); p != nil {
		c.bindTo(world.Pick(bindingNames, a), world.Pick(c.services(), a/3), p, a/24+b, b)
	}
}

func (c actor) someBinding(n int) string {
	if len(c.Cluster.Bindings) == 0 {
		return ""
	}
	return world.Pick(c.Cluster.Bindings, n).Name
}

// unbind deletes a binding, now and then with its finalizer forced off.
func (c actor) unbind(a, b int) {
	if b%3 == 2 {
		c.ForceOff(c.someBinding(a))
	} else {
		c.Unbind(c.someBinding(a))
	}
}

// renameBinding deletes a binding, and makes the same under another name in the same apply.
func (c actor) renameBinding(a, b int) {
	old, to := c.Binding(c.someBinding(a)), world.Pick(bindingNames, a/3)
	if old != nil && c.Binding(to) == nil {
		c.Unbind(old.Name)
		c.World.After(world.Pick(pauses[:7], b), func() {
			if c.Binding(to) == nil {
				c.Bind(to, old.Spec)
			}
		})
	}
}

func (c actor) replaceBinding(a, _ int) { c.ReplaceBinding(c.someBinding(a)) }

func (c actor) edit(n int, change func(*world.Spec)) { c.EditBinding(c.someBinding(n), change) }

func (c actor) editAWS(n int, change func(*v1beta1.AWSPool)) {
	c.edit(n, func(s *world.Spec) {
		if s.AWS != nil {
			change(s.AWS)
		}
	})
}

func (c actor) switchBinding(a, b int) {
	c.edit(a, func(s *world.Spec) {
		switch p := c.World.Pool(world.PoolRef(s)); {
		case b%3 == 0:
			s.Service.Name = world.Pick(c.services(), b/3)
		case b%3 == 1 && p != nil:
			s.Mode = c.mode(p, s.Service.Name, b/3)
		default:
			group := world.Pick([]string{"other", "web"}, b/3)
			s.NodeSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"group": group}}
		}
	})
}

// mistype makes a mistake in a binding, or corrects it.
func (c actor) mistype(a, b int) {
	c.edit(a, func(s *world.Spec) {
		switch n := b / 3; {
		case b%3 == 0:
			s.Service.Name = world.Pick([]string{"wbe", "web"}, n)
		case b%3 == 1:
			s.Service.Port = world.Pick(
				[]*intstr.IntOrString{new(intstr.Parse("htpt")), new(intstr.Parse("http")), nil},
				n,
			)
		case s.AWS != nil && !c.History.Pools[0].Octavia && s.Mode == v1beta1.ModePod:
			s.AWS.TargetGroupARN, s.AWS.TargetGroupName = "", world.Pick([]string{"typo", "a"}, n)
		}
	})
}

func (c actor) setFloor(a, b int) {
	c.edit(a, func(s *world.Spec) { s.MinServing = new(intstr.Parse(world.Pick(floors, b))) })
}

func (c actor) retainOrSuspend(a, b int) {
	c.edit(a, func(s *world.Spec) {
		switch {
		case b%2 == 0:
			s.Suspend = !s.Suspend
		case s.DeletionPolicy == v1beta1.DeletionRetain:
			s.DeletionPolicy = v1beta1.DeletionDeregister
		default:
			s.DeletionPolicy = v1beta1.DeletionRetain
		}
	})
}

func (c actor) setOwnership(a, b int) {
	c.edit(a, func(s *world.Spec) {
		s.Ownership = world.Pick([]v1beta1.Ownership{"Exclusive", "Shared", "Exclusive"}, b)
	})
}

func (c actor) setRole(a, b int) {
	c.editAWS(a, func(pool *v1beta1.AWSPool) { pool.RoleARN = world.Pick(roles, b) })
}

func (c actor) setZone(a, b int) {
	c.editAWS(a, func(pool *v1beta1.AWSPool) { pool.Zone = world.Pick(zones, b) })
}

// setWeights changes those of two bindings in one apply, or has someone set a member's by hand.
func (c actor) setWeights(a, b int) {
	if p := c.somePool(0); a%5 == 0 && p != nil && len(p.Members) > 0 {
		p.SetWeight(world.Pick(p.Members, b).Target, 200)
		return
	}
	first := world.Pick([]int32{0, 100, 90, 50, 0, 100, 1}, b)
	for i, weight := range []int32{first, 100 - first} {
		c.edit(i, func(s *world.Spec) { s.Octavia.Weight = &weight })
	}
}

func (c actor) drain(a, b int) {
	spec := drain.Spec{Keep: new(intstr.Parse(world.Pick([]string{"0", "0", "0", "25%", "50%", "1", "100%"}, a)))}
	if b%3 == 2 {
		spec.Zones = []string{world.Pick(world.Zones, b/3)}
	}
	if a/7%4 == 0 {
		c.Undrain()
	} else {
		c.SetDrain(spec)
	}
}
