package resolve

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud"
)

func input(slices ...[]Endpoint) Input {
	in := Input{
		Query:   Query{Binding: &v1beta1.TargetBinding{}},
		Service: &corev1.Service{Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Name: "http", Port: 80}}}},
	}
	in.Binding.Namespace, in.Binding.Name = "shop", "web"
	in.Binding.Spec.Service.Name, in.Service.Name = "web", "web"
	for _, endpoints := range slices {
		in.Slices = append(in.Slices,
			Slice{Family: cloud.IPv4, Ports: map[string]int32{"http": 8080}, Endpoints: endpoints})
	}
	return in
}

func expectWanted(t *testing.T, in Input, want string) Result {
	t.Helper()
	r := Resolve(in)
	if got := fmt.Sprint(cloud.SortedTargets(r.Wanted)); got != want {
		t.Errorf("wanted %s (%v), expected %s", got, r.Err, want)
	}
	return r
}

// factOf says why a target that the binding once wanted is not wanted now.
func factOf(in Input, t cloud.Target, origin Origin) Fact {
	origin.Namespace, origin.Service = "shop", "web"
	c := &cluster{Input: in}
	c.remember(t, origin, "")
	return c.observe().Evidence[t].Fact
}

func TestDuplicatesBetweenSlices(t *testing.T) {
	ready := func(address, pod string) Endpoint { return Endpoint{Address: address, Pod: pod, Ready: true} }
	// With publishNotReadyAddresses, a terminating endpoint is still "ready".
	leaving := func(address, pod string) Endpoint {
		return Endpoint{Address: address, Pod: pod, Ready: true, Terminating: true}
	}
	in := input(
		[]Endpoint{ready("10.0.0.1", "twice"), ready("10.0.0.2", "stale"), leaving("10.0.0.3", "old")},
		[]Endpoint{ready("10.0.0.1", "twice"), leaving("10.0.0.2", "stale"), ready("10.0.0.3", "new")},
	)
	r := expectWanted(t, in, "[10.0.0.1:8080 10.0.0.3:8080]")
	fact := factOf(in, cloud.NewTarget("10.0.0.2", 8080), Origin{Pod: "stale"})
	if pod := r.Wanted[cloud.NewTarget("10.0.0.3", 8080)].Pod; pod != "new" || fact != EndpointTerminating {
		t.Errorf("pod %q, fact %q", pod, fact)
	}
}

func TestANamedPortCanDifferBetweenPods(t *testing.T) {
	in := input([]Endpoint{{Address: "10.0.0.1", Ready: true}}, []Endpoint{{Address: "10.0.0.2", Ready: true}},
		[]Endpoint{{Address: "10.0.0.3", Ready: true}})
	in.Slices[1].Ports, in.Slices[2].Ports = map[string]int32{"http": 9090}, map[string]int32{"admin": 1}
	expectWanted(t, in, "[10.0.0.1:8080 10.0.0.2:9090]")
}

func TestOnlyAPodThatWaitsForOurGateIsWantedBeforeItIsReady(t *testing.T) {
	in := input([]Endpoint{{Address: "10.0.0.1", Pod: "ours"}, {Address: "10.0.0.2", Pod: "theirs"},
		{Address: "10.0.0.3", Pod: "starting"}, {Address: "10.0.0.4", Pod: "lost", Node: "down"}})
	ours := []PodGate{{Type: "hawser.dev/web"}}
	in.Pods = map[string]Pod{
		"ours":     {ContainersReady: true, Gates: ours},
		"theirs":   {ContainersReady: true, Gates: []PodGate{{Type: "example.com/web"}}},
		"starting": {Gates: ours},
		"lost":     {ContainersReady: true, Gates: []PodGate{{Type: "hawser.dev/web", Open: true}}},
	}
	in.Nodes = map[string]Node{"down": {Ready: corev1.ConditionFalse}}
	r := expectWanted(t, in, "[10.0.0.1:8080]")
	if len(r.Gates) != 1 || r.Gates[0].Target != cloud.NewTarget("10.0.0.1", 8080) {
		t.Errorf("gates: %+v", r.Gates)
	}
}

func TestAutoMode(t *testing.T) {
	for _, c := range []struct {
		instances, octavia bool
		nodePort           int32
		want               v1beta1.Mode
	}{
		{false, false, 30000, v1beta1.ModePod}, {true, false, 30000, v1beta1.ModeNodePort},
		{true, false, 0, v1beta1.ModeHost},
		{false, true, 30000, v1beta1.ModeNodePort}, {false, true, 0, v1beta1.ModePod},
	} {
		in := input()
		in.Service.Spec.Ports[0].NodePort = c.nodePort
		in.Info.Instances, in.Traits.PreferNodePorts = c.instances, c.octavia
		if choice, err := Choose(in); choice.Mode != c.want || err != nil {
			t.Errorf("%+v: got %s, %v", c, choice.Mode, err)
		}
	}
}

func TestExcludedNodes(t *testing.T) {
	for _, c := range []struct {
		label, value, taint string
		excluded            bool
	}{
		{label: "node-role.kubernetes.io/master", excluded: true},
		{label: "node.kubernetes.io/exclude-from-external-load-balancers", excluded: true},
		{label: "alpha.service-controller.kubernetes.io/exclude-balancer", excluded: true},
		{label: "eks.amazonaws.com/compute-type", value: "fargate", excluded: true},
		{label: "eks.amazonaws.com/compute-type", value: "auto"},
		{taint: "ToBeDeletedByClusterAutoscaler", excluded: true},
		{taint: "karpenter.sh/disrupted", excluded: true},
		{taint: "aws-node-termination-handler/asg-lifecycle-termination", excluded: true},
		{taint: "aws-node-termination-handler/rebalance-recommendation", excluded: true},
		{taint: "aws-node-termination-handler/scheduled-maintenance", excluded: true},
		{taint: corev1.TaintNodeUnschedulable},
	} {
		n := &corev1.Node{Spec: corev1.NodeSpec{Taints: []corev1.Taint{{Key: c.taint,
			Effect: corev1.TaintEffectNoSchedule}}}}
		n.Labels = map[string]string{c.label: c.value}
		if NewNode(n).Excluded != c.excluded {
			t.Errorf("%+v is wrong", c)
		}
	}
}

func TestSliceDefaultsAndSpellings(t *testing.T) {
	s := NewSlice(&discoveryv1.EndpointSlice{
		AddressType: discoveryv1.AddressTypeIPv6,
		Ports:       []discoveryv1.EndpointPort{{Port: new(int32(80))}, {Name: new("all")}},
		Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{"FD00:0::0001", "fd00::2"}}, {}},
	})
	got, want := fmt.Sprint(s), fmt.Sprint(Slice{Family: cloud.IPv6, Ports: map[string]int32{"": 80},
		Endpoints: []Endpoint{{Address: "fd00::1", Ready: true}}})
	if got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestTooManyTargetsAreRefusedAndNoneCountsAsGone(t *testing.T) {
	endpoints := make([]Endpoint, MaxTargets+1)
	for i := range endpoints {
		endpoints[i] = Endpoint{Address: fmt.Sprintf("10.0.%d.%d", i/256, i%256), Ready: true}
	}
	r := expectWanted(t, input(endpoints), "[]")
	fact := factOf(input(endpoints), cloud.NewTarget("10.0.0.1", 8080), Origin{})
	if r.Err == nil || r.Err.Reason != ReasonTooManyTargets || fact != BindingStalled {
		t.Errorf("error %v, fact %q", r.Err, fact)
	}
}

func TestLongBindingsGetValidAndDistinctGates(t *testing.T) {
	long := strings.Repeat("a", 53) + "." + strings.Repeat("b", 100)
	a, b := GateType(long+"1"), GateType(long+"2")
	if problems := validation.IsQualifiedName(string(a)); a == b || len(problems) > 0 {
		t.Errorf("%s and %s: %v", a, b, problems)
	}
}
