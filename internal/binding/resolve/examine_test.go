package resolve

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestWhatABindingStillMeans(t *testing.T) {
	for name, c := range map[string]struct {
		build  func() *cluster
		change func(*cluster)
		means  bool
	}{
		"a pod that no slice lists":  {podCluster, (*cluster).unlist, true},
		"a pod that is not ready":    {podCluster, (*cluster).unready, true},
		"a pod that is terminating":  {podCluster, func(c *cluster) { c.unlist(); c.pod.Terminating = true }, false},
		"a pod that is only listed":  {podCluster, func(c *cluster) { c.unready(); c.unselected = true }, false},
		"a pod that lacks the port":  {podCluster, func(c *cluster) { c.unlist(); c.pod.Ports = nil }, false},
		"a Service that is gone":     {podCluster, func(c *cluster) { c.Service = nil }, false},
		"a host that no slice lists": {hostCluster, (*cluster).unlist, true},
		"a host that is leaving":     {hostCluster, func(c *cluster) { c.node.Leaving = true }, true},
		"a node that is cordoned":    {nodePortCluster, func(c *cluster) { c.node.Cordoned = true }, true},
		"a node that is unselected":  {nodePortCluster, func(c *cluster) { c.node.Labels = nil }, false},
		"a node that is cut off": {nodePortCluster,
			func(c *cluster) { c.node.Ready = corev1.ConditionUnknown }, true},
		"a pod with an address of each family": {podCluster,
			func(c *cluster) { c.unlist(); c.pod.Addresses = []string{"fd00::1", "10.0.0.1"} }, true},
		"an address that is listed by hand as not ready": {handWrittenCluster,
			func(c *cluster) { c.endpoint().Ready = false }, true},
	} {
		evidence, result := c.build().after(t, c.change)
		if evidence.Means != c.means || len(result.Wanted) > 0 {
			t.Errorf("%s: %+v, and %v are wanted", name, evidence, result.Wanted)
		}
	}
}
