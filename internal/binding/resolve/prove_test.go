package resolve

import "testing"

func TestProofForAdoption(t *testing.T) {
	unchanged := func(*cluster) {}
	// The caches name a candidate. change is what an uncached read then finds.
	for name, c := range map[string]struct {
		build  func() *cluster
		change func(*cluster)
		want   Proof
	}{
		"a living pod":              {podCluster, unchanged, Own},
		"a pod that is terminating": {podCluster, func(c *cluster) { c.pod.Terminating = true }, Own},
		"a pod that has finished":   {podCluster, func(c *cluster) { c.pod.Finished = true }, NoProof},
		"a pod that is only listed": {podCluster, func(c *cluster) { c.pod = nil }, NoProof},
		"another pod of its name":   {podCluster, func(c *cluster) { c.pod.UID = "second" }, NoProof},
		"a pod at another address":  {podCluster, func(c *cluster) { c.pod.Addresses[0] = "10.0.0.2" }, NoProof},
		"pods that cannot be read":  {podCluster, func(c *cluster) { c.podsUnread = true }, NoProof},

		"a host with its pod":           {hostCluster, unchanged, Own},
		"a host whose pod is elsewhere": {hostCluster, func(c *cluster) { c.pod.Node = "other" }, NoProof},
		"a host that is gone":           {hostCluster, func(c *cluster) { c.node = nil }, NoProof},

		"a node":                    {nodePortCluster, unchanged, Own},
		"a node that is gone":       {nodePortCluster, func(c *cluster) { c.node = nil }, NoProof},
		"a node at another address": {nodePortCluster, func(c *cluster) { c.node.IPv4[0] = "10.0.9.2" }, NoProof},

		"an address that is listed by hand": {handWrittenCluster, unchanged, ListedByHand},
		"an address that was taken out":     {handWrittenCluster, (*cluster).unlist, NoProof},
	} {
		cluster := c.build()
		candidate := Candidate{Target: cluster.register(t), Selector: cluster.selector()}
		candidate.Origin = cluster.known[0].Origin
		c.change(cluster)
		if got := Prove(objects{cluster}, cluster.Info, []Candidate{candidate})[candidate]; got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
