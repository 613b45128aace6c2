package resolve

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"hawser.dev/hawser/api/v1beta1"
)

type factCase struct {
	want   Fact
	change func(*cluster)
}

func expectFacts(t *testing.T, build func() *cluster, cases map[string]factCase) {
	t.Helper()
	for name, c := range cases {
		if got, _ := build().after(t, c.change); got.Fact != c.want {
			t.Errorf("%s: got %q, want %q", name, got.Fact, c.want)
		}
	}
}

func mistypeService(c *cluster) { c.Binding.Spec.Service.Name = "wbe" }
func mistypePort(c *cluster)    { c.Binding.Spec.Service.Port = new(intstr.FromString("htpt")) }

// podFacts hold in every mode in which a pod stands behind the target.
var podFacts = map[string]factCase{
	"it terminates": {EndpointTerminating, func(c *cluster) { c.endpoint().Terminating = true }},
	"it finishes":   {PodTerminating, func(c *cluster) { c.unlist(); c.pod.Terminating = true }},
	"it is deleted": {PodDeleted, func(c *cluster) { c.unlist(); c.pod = nil }},
	"it is made anew": {
		PodDeleted,
		func(c *cluster) { c.unlist(); c.pod.UID, c.pod.ContainersReady = "second", false },
	},
	"its node is deleted": {NodeDeleted, func(c *cluster) { c.unlist(); c.node = nil }},
	"it is deleted while the Service's name is mistyped": {PodDeleted,
		func(c *cluster) { mistypeService(c); c.pod = nil }},
	"it is deleted while the port is mistyped": {PodDeleted,
		func(c *cluster) { mistypePort(c); c.pod = nil }},
	"the Service is deleted": {ServiceDeleted,
		func(c *cluster) { c.Service, c.Slices = nil, nil }},
	"its probe fails": {ProbeFailed,
		func(c *cluster) { c.unready(); c.pod.ContainersReady = false }},
	"another's gate shuts": {GateShut,
		func(c *cluster) { c.unready(); c.pod.Gates = []PodGate{{Type: "example.com/x"}} }},
	"its slice is deleted while it waits at our gate": {EndpointMissing, func(c *cluster) {
		c.Slices, c.pod.Ready, c.pod.Gates = nil, false, []PodGate{{Type: "hawser.dev/web"}, {Type: "example.com/x"}}
	}},
	"its label changes": {LabelChanged, func(c *cluster) { c.unlist(); c.unselected = true }},
	"the selector changes": {SelectorChanged, func(c *cluster) {
		c.unlist()
		c.unselected, c.Service.Spec.Selector["app"] = true, "wbe"
	}},
	"the target port is mistyped": {TargetChanged, func(c *cluster) {
		c.port().TargetPort, c.Slices[0].Ports = intstr.FromString("htpt"), nil
	}},
	"the Service's name is mistyped": {ServiceChanged, mistypeService},
	"its node turns Unknown": {NodeUnknown,
		func(c *cluster) { c.unready(); c.node.Ready = corev1.ConditionUnknown }},
	"its node is back before it is":        {ReadyCleared, (*cluster).unready},
	"its slice is deleted":                 {EndpointMissing, func(c *cluster) { c.Slices = nil }},
	"its slice lags behind a renamed port": {EndpointMissing, func(c *cluster) { c.port().Name = "web" }},
	"its slice lags behind its recovery":   {EndpointMissing, func(c *cluster) { c.endpoint().Ready = false }},
	"the port is mistyped":                 {BindingStalled, mistypePort},
}

func TestWhyAPodIsNotWanted(t *testing.T) {
	t.Run("Pod", func(t *testing.T) {
		expectFacts(t, podCluster, podFacts)
		expectFacts(t, podCluster, map[string]factCase{
			"its address changes": {PodMoved, func(c *cluster) { c.unlist(); c.pod.Addresses[0] = "10.0.0.2" }},
			"it lists no address": {AddressMissing, func(c *cluster) { c.unlist(); c.pod.Addresses = nil }},
			"the mode changes": {TargetChanged,
				func(c *cluster) { c.Binding.Spec.Mode = v1beta1.ModeNodePort }},
			"its slice is deleted, and its node turns Unknown while it is still ready": {EndpointMissing,
				func(c *cluster) { c.Slices, c.node.Ready = nil, corev1.ConditionUnknown }},
		})
	})
	t.Run("Host", func(t *testing.T) {
		expectFacts(t, hostCluster, podFacts)
	})
	t.Run("Local", func(t *testing.T) {
		expectFacts(t, localCluster, podFacts)
	})
}

func TestWhyANodeIsNotWanted(t *testing.T) {
	expectFacts(t, nodePortCluster, map[string]factCase{
		"it is deleted":     {NodeDeleted, func(c *cluster) { c.node = nil }},
		"it is tainted":     {NodeExcluded, func(c *cluster) { c.node.Excluded = true }},
		"it is not ready":   {NodeNotReady, func(c *cluster) { c.node.Ready = corev1.ConditionFalse }},
		"it turns Unknown":  {NodeUnknown, func(c *cluster) { c.node.Ready = corev1.ConditionUnknown }},
		"its label changes": {LabelChanged, func(c *cluster) { c.node.Labels["pool"] = "other" }},
		"nodeSelector is mistyped": {SelectorChanged,
			func(c *cluster) { c.Binding.Spec.NodeSelector.MatchLabels["pool"] = "wbe" }},
		"the mode changes": {TargetChanged, func(c *cluster) { c.Binding.Spec.Mode = v1beta1.ModePod }},
	})
}

func TestANodeWhosePodEndsStaysOnlyIfAnotherMayServeThere(t *testing.T) {
	terminate := func(c *cluster) { c.endpoint().Ready, c.endpoint().Terminating = false, true }
	expectFacts(t, hostCluster, map[string]factCase{
		"it was the only one": {EndpointTerminating, terminate},
		"another is starting": {EndpointTerminating,
			func(c *cluster) { terminate(c); c.pod.UID, c.pod.ContainersReady = "second", false }},
		"another is ready, and not listed yet": {EndpointMissing,
			func(c *cluster) { terminate(c); c.pod.UID = "second" }},
	})
}

// The engine keeps such a pod out, if it had left because its node was about to go.
func TestAPodThatIsStillListedAfterItsNodeWasDeletedIsMarked(t *testing.T) {
	c := podCluster()
	target := c.register(t)
	c.ReadZones, c.node = true, nil
	if want := c.observe().Wanted[target]; !want.NodeGone {
		t.Errorf("%+v", want)
	}
}

func TestANodePortThatTheServiceLoses(t *testing.T) {
	other := map[int32]types.NamespacedName{30000: {Namespace: "bank", Name: "web"}}
	cases := map[string]factCase{
		"it is taken off": {NodePortGivenUp, func(c *cluster) { c.port().NodePort = 0 }},
		"it is changed":   {NodePortGivenUp, func(c *cluster) { c.port().NodePort++ }},
		"it is taken off, with a change of mode": {NodePortGivenUp,
			func(c *cluster) { c.port().NodePort, c.Binding.Spec.Mode = 0, v1beta1.ModePod }},
		"another Service takes it": {NodePortTaken,
			func(c *cluster) { c.port().NodePort, c.otherNodePorts = 0, other }},
		"another takes it from a deleted Service": {NodePortTaken,
			func(c *cluster) { c.Service, c.otherNodePorts = nil, other }},
		"another takes it while the Service's name is mistyped": {NodePortTaken,
			func(c *cluster) { mistypeService(c); c.port().NodePort, c.otherNodePorts = 0, other }},
		"another takes it after the binding has gone": {NodePortTaken,
			func(c *cluster) { c.Binding, c.port().NodePort, c.otherNodePorts = nil, 0, other }},
		"the Service keeps it, and its name is mistyped": {ServiceChanged, mistypeService},
	}
	t.Run("Cluster", func(t *testing.T) { expectFacts(t, nodePortCluster, cases) })
	t.Run("Local", func(t *testing.T) { expectFacts(t, localCluster, cases) })
}

func TestANodeThatLosesItsAddress(t *testing.T) {
	heir := map[string]Node{"heir": {IPv4: []string{"10.0.9.1"}, Ready: corev1.ConditionFalse}}
	cases := map[string]factCase{
		"it lists none":    {AddressMissing, func(c *cluster) { c.node.IPv4 = nil }},
		"it lists another": {TargetChanged, func(c *cluster) { c.node.IPv4 = []string{"10.0.9.2"} }},
		"it lists only one of the other family": {AddressMissing,
			func(c *cluster) { c.node.IPv4, c.node.IPv6 = nil, []string{"fd00::9"} }},
		"it lists none, and another node has it": {AddressTaken,
			func(c *cluster) { c.node.IPv4, c.otherNodes = nil, heir }},
		"it lists another, and another node has it": {AddressTaken,
			func(c *cluster) { c.node.IPv4, c.otherNodes = []string{"10.0.9.2"}, heir }},
	}
	t.Run("Host", func(t *testing.T) { expectFacts(t, hostCluster, cases) })
	t.Run("NodePort", func(t *testing.T) { expectFacts(t, nodePortCluster, cases) })
	t.Run("Local", func(t *testing.T) { expectFacts(t, localCluster, cases) })
}

func TestWhatHasNotBeenReadIsNoEvidence(t *testing.T) {
	for name, unread := range map[string]func(*cluster){
		"pods":  func(c *cluster) { c.podsUnread = true },
		"nodes": func(c *cluster) { c.nodesUnread = true },
	} {
		c := podCluster()
		target := c.register(t)
		c.unlist()
		unread(c)
		if evidence, given := c.observe().Evidence[target]; !given || evidence.Fact != NotReadYet {
			t.Errorf("%s: given %v, %+v", name, given, evidence)
		}
	}
}

func TestWhyAnAddressIsNotWanted(t *testing.T) {
	expectFacts(t, handWrittenCluster, map[string]factCase{
		"it is taken out":                 {AddressRemoved, (*cluster).unlist},
		"also while the port is mistyped": {AddressRemoved, func(c *cluster) { mistypePort(c); c.unlist() }},
		"its slice is deleted":            {SliceDeleted, func(c *cluster) { c.Slices = nil }},
		"it is marked not ready":          {EndpointNotReady, func(c *cluster) { c.endpoint().Ready = false }},
		"its port changes":                {TargetChanged, func(c *cluster) { c.Slices[0].Ports["http"]++ }},
		"the Service's port is renamed":   {EndpointMissing, func(c *cluster) { c.port().Name = "web" }},
		"the Service's name is mistyped":  {ServiceChanged, mistypeService},
	})
}

func TestABindingKeepsItsPortWhenTheServiceChanges(t *testing.T) {
	for name, change := range map[string]func(*cluster){
		"a second port": func(c *cluster) {
			c.Service.Spec.Ports = append([]corev1.ServicePort{{Name: "metrics", Port: 90}}, *c.port())
		},
		"a renamed port": func(c *cluster) { c.port().Name, c.Slices[0].Ports = "web", map[string]int32{"web": 8080} },
	} {
		c := podCluster()
		if name == "a renamed port" {
			c.Binding.Spec.Service.Port = new(intstr.FromString("http"))
		}
		_, result := c.after(t, change)
		if result.Err != nil || len(result.Wanted) != 1 || len(result.Problems) != 1 ||
			result.Problems[0].Reason != ReasonPortKept {
			t.Errorf("%s: %+v", name, result)
		}
	}
}

func TestASliceThatLagsBehindANewSelectorGivesNoSuccessor(t *testing.T) {
	_, result := podCluster().after(t, func(c *cluster) {
		c.unselected, c.Service.Spec.Selector["app"] = true, "green"
	})
	if len(result.Wanted) != 1 || len(result.Lagging) != 1 {
		t.Errorf("%+v", result)
	}
}

func TestANodePortThatLeadsToAnotherPortOfItsServiceHasEnded(t *testing.T) {
	// addPort gives the Service a second port, which leads to the pods' port at.
	addPort := func(c *cluster, nodePort int32, targetPort string, at int32) {
		c.Service.Spec.Ports = append(c.Service.Spec.Ports,
			corev1.ServicePort{Name: "other", Port: 81, TargetPort: intstr.Parse(targetPort), NodePort: nodePort})
		c.Slices[0].Ports["other"] = at
	}
	passOn := func(targetPort string, at int32) func(*cluster) {
		return func(c *cluster) { c.port().NodePort = 30001; addPort(c, 30000, targetPort, at) }
	}
	for _, build := range []func() *cluster{nodePortCluster, localCluster} {
		expectFacts(t, build, map[string]factCase{
			"the admin port gets it": {NodePortMoved, passOn("admin", 9090)},
			"it does while the node is held": {NodePortMoved,
				func(c *cluster) { passOn("admin", 9090)(c); c.node.Excluded = true }},
			"kube-proxy's health check gets it": {NodePortMoved,
				func(c *cluster) { c.port().NodePort, c.Service.Spec.HealthCheckNodePort = 30001, 30000 }},
			"a port that leads to the same place gets it": {TargetChanged, passOn("http", 8080)},
			"that port names the place by its number":     {TargetChanged, passOn("8080", 8080)},
			"the binding is switched to another port": {TargetChanged, func(c *cluster) {
				addPort(c, 30001, "admin", 9090)
				c.Binding.Spec.Service.Port = new(intstr.FromString("other"))
			}},
		})
	}
}
