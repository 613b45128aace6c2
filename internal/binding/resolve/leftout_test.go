package resolve

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"hawser.dev/hawser/internal/cloud"
)

// expectProblem fails unless the result has just one problem, whose message has this part.
func expectProblem(t *testing.T, r Result, subject, reason, part string) {
	t.Helper()
	if len(r.Problems) != 1 {
		t.Fatalf("problems: %+v", r.Problems)
	}
	if p := r.Problems[0]; p.Target != subject || p.Reason != reason || !strings.Contains(p.Message, part) {
		t.Errorf("got %+v, want %s for %s, with %q", p, reason, subject, part)
	}
}

func wantedText(r Result) string { return fmt.Sprint(cloud.SortedTargets(r.Wanted)) }

func TestOfANodesAddressesThePoolsNetworkPicksOne(t *testing.T) {
	node := NewNode(&corev1.Node{Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{
		{Type: corev1.NodeExternalIP, Address: "10.0.7.7"},
		{Type: corev1.NodeInternalIP, Address: "192.168.0.1"},
		{Type: corev1.NodeInternalIP, Address: "10.0.9.1"},
	}}})
	for name, c := range map[string]struct{ network, want, why string }{
		"the second":   {"10.0.0.0/16", "[10.0.9.1:30000]", "uses 10.0.9.1, which is in the pool's network"},
		"the first":    {"192.168.0.0/16", "[192.168.0.1:30000]", "uses 192.168.0.1, which is in the pool's network"},
		"neither":      {"172.16.0.0/12", "[192.168.0.1:30000]", "the first"},
		"not yet read": {"", "[192.168.0.1:30000]", "the first"},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := nodePortCluster()
			cluster.node.IPv4 = node.IPv4
			if c.network != "" {
				cluster.Info.Ranges = []netip.Prefix{netip.MustParsePrefix(c.network)}
			}
			r := cluster.observe()
			if wantedText(r) != c.want || r.NeedsRanges != (c.network == "") {
				t.Errorf("wanted %s, needs ranges: %v", wantedText(r), r.NeedsRanges)
			}
			expectProblem(t, r, "node/node", ReasonAddressChosen, c.why)
		})
	}
}

func TestANodeWithNoAddressIsNamed(t *testing.T) {
	for _, c := range []*cluster{hostCluster(), nodePortCluster(), localCluster()} {
		c.node.IPv4 = nil
		expectProblem(t, c.observe(), "node/node", ReasonUnusableNode, "no IPv4 address")
	}
}

func TestASliceOfHostNamesIsNamedAndStopsNoOther(t *testing.T) {
	names := &discoveryv1.EndpointSlice{
		AddressType: discoveryv1.AddressTypeFQDN,
		Ports:       []discoveryv1.EndpointPort{{Name: new("http"), Port: new(int32(8080))}},
		Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{"db.example.com"}}},
	}
	names.Name = "names"
	c := handWrittenCluster()
	c.Slices = append(c.Slices, NewSlice(names))
	r := c.observe()
	if wantedText(r) != "[10.0.0.1:8080]" {
		t.Errorf("wanted %s", wantedText(r))
	}
	expectProblem(t, r, "endpointslice/names", ReasonHostNames, "addressType IPv4")
}

func TestARestoredSliceGivesOnlyThisClustersPods(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*cluster)
		wanted bool
	}{
		"the pod runs here":                  {func(*cluster) {}, true},
		"there is no such pod":               {func(c *cluster) { c.pod = nil }, false},
		"the pod of that name is another":    {func(c *cluster) { c.pod.UID = "second" }, false},
		"the pod is here at another address": {func(c *cluster) { c.pod.Addresses[0] = "10.0.0.2" }, false},
	} {
		// Some backup tools strip the owner, and others keep that of the old Service.
		for _, owner := range []ShortUID{"", "former"} {
			t.Run(name+"/"+string(owner), func(t *testing.T) {
				cluster := podCluster()
				cluster.Slices[0].Owner = owner
				c.change(cluster)
				r := cluster.observe()
				if (len(r.Wanted) == 1) != c.wanted {
					t.Errorf("wanted %s", wantedText(r))
				}
				if !c.wanted {
					expectProblem(t, r, "endpointslice/web-abc", ReasonRestoredSlice, "backup")
				}
			})
		}
	}
}

func TestASliceThatOutlivesItsSelectorGivesOnlyLivingPods(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*cluster)
		wanted int
	}{
		"the pod lives":          {func(*cluster) {}, 1},
		"the pod is terminating": {func(c *cluster) { c.pod.Terminating = true }, 0},
		"the pod was deleted":    {func(c *cluster) { c.pod = nil }, 0},
	} {
		cluster := podCluster()
		cluster.Service.Spec.Selector = nil
		c.change(cluster)
		if r := cluster.observe(); len(r.Wanted) != c.wanted {
			t.Errorf("%s: wanted %s", name, wantedText(r))
		}
	}
}

func TestARestoredSliceWaitsForThePodsToBeRead(t *testing.T) {
	c := podCluster()
	c.Slices[0].Owner, c.podsUnread = "former", true
	if r := c.observe(); !r.Loading || len(r.Wanted) > 0 {
		t.Errorf("%+v", r)
	}
}
