package resolve

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud"
)

func TestWhatABindingMeans(t *testing.T) {
	const pod, host, nodePort, none = "[10.0.0.1:8080]", "[10.0.9.1:80]", "[10.0.9.1:30000]", "[]"
	for name, c := range map[string]struct {
		mode   v1beta1.Mode
		change func(*cluster)
		want   string
	}{
		"a pod that no slice lists":  {v1beta1.ModePod, (*cluster).unlist, pod},
		"a pod that is not ready":    {v1beta1.ModePod, (*cluster).unready, pod},
		"a pod that is terminating":  {v1beta1.ModePod, func(c *cluster) { c.pod.Terminating = true }, none},
		"a pod that is only listed":  {v1beta1.ModePod, func(c *cluster) { c.unselected = true }, none},
		"a pod that lacks the port":  {v1beta1.ModePod, func(c *cluster) { c.pod.Ports = nil }, none},
		"a Service that is gone":     {v1beta1.ModePod, func(c *cluster) { c.Service = nil }, none},
		"a host that no slice lists": {v1beta1.ModeHost, (*cluster).unlist, host},
		"a host that is leaving":     {v1beta1.ModeHost, func(c *cluster) { c.node.Leaving = true }, host},
		"a node that is cordoned":    {v1beta1.ModeNodePort, func(c *cluster) { c.node.Cordoned = true }, nodePort},
		"a node that is unselected":  {v1beta1.ModeNodePort, func(c *cluster) { c.node.Labels = nil }, none},
		"a node that is cut off": {v1beta1.ModeNodePort, func(c *cluster) {
			c.node.Ready = corev1.ConditionUnknown
		}, nodePort},
		"a pod with an address of each family": {v1beta1.ModePod, func(c *cluster) {
			c.pod.Addresses = []string{"fd00::1", "10.0.0.1"}
		}, pod},
		"an address that is listed by hand as not ready": {v1beta1.ModePod, func(c *cluster) {
			c.Service.Spec.Selector = nil
			c.unready()
		}, pod},
	} {
		cluster := newCluster(c.mode)
		c.change(cluster)
		before := fmt.Sprint(cluster.resolve().Wanted)
		if got := fmt.Sprint(cloud.SortedTargets(Meant(cluster.Input))); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
		if after := fmt.Sprint(Resolve(cluster.Input).Wanted); after != before {
			t.Errorf("%s: Meant changed its input, which now wants %s", name, after)
		}
	}
}
