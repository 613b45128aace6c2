package resolve

import (
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud"
)

// cluster has one ready pod on one node, behind one Service. Tests change it, and ask again.
type cluster struct {
	Input
	pod  *Pod
	node *Node
	// unselected means that the Service's selector does not match the pod.
	unselected bool
	// podsUnread and nodesUnread stand for caches that are still filling.
	podsUnread, nodesUnread bool
	otherNodes              map[string]Node
	otherNodePorts          map[int32]types.NamespacedName
	// known is the ledger.
	known []Known
}

func newCluster(mode v1beta1.Mode) *cluster {
	c := &cluster{
		Input: input([]Endpoint{{Address: "10.0.0.1", Pod: "web", PodUID: "first", Node: "node", Ready: true}}),
		pod: &Pod{
			UID: "first", Node: "node", Addresses: []string{"10.0.0.1"}, Ready: true, ContainersReady: true,
			Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 8080, HostPort: 80}},
		},
		node: &Node{IPv4: []string{"10.0.9.1"}, Ready: corev1.ConditionTrue, Labels: map[string]string{"pool": "web"}},
	}
	c.Binding.Spec.Mode = mode
	c.Binding.Spec.NodeSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"pool": "web"}}
	c.Service.UID, c.Service.Spec.Selector = "service", map[string]string{"app": "web"}
	c.Slices[0].Name, c.Slices[0].Writer, c.Slices[0].Owner = "web-abc", Kubernetes, "service"
	c.port().TargetPort, c.port().NodePort = intstr.FromString("http"), 30000
	return c
}

func podCluster() *cluster      { return newCluster(v1beta1.ModePod) }
func hostCluster() *cluster     { return newCluster(v1beta1.ModeHost) }
func nodePortCluster() *cluster { return newCluster(v1beta1.ModeNodePort) }

// localCluster has a node port that leads only to the node's own pods.
func localCluster() *cluster {
	c := nodePortCluster()
	c.Service.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
	return c
}

// handWrittenCluster has no pod, and an address that a user has listed.
func handWrittenCluster() *cluster {
	c := podCluster()
	c.Service.Spec.Selector, c.pod = nil, nil
	c.Slices[0].Name, c.Slices[0].Writer, c.Slices[0].Owner = "mine", SomeoneElse, ""
	*c.endpoint() = Endpoint{Address: "10.0.0.1", Ready: true}
	return c
}

func (c *cluster) port() *corev1.ServicePort { return &c.Service.Spec.Ports[0] }
func (c *cluster) endpoint() *Endpoint       { return &c.Slices[0].Endpoints[0] }
func (c *cluster) unlist()                   { c.Slices[0].Endpoints = nil }
func (c *cluster) unready()                  { c.endpoint().Ready, c.pod.Ready = false, false }

// remember puts a target into the ledger, as one that the binding wanted at a revision.
func (c *cluster) remember(t cloud.Target, origin Origin, revision string) {
	c.known = append(c.known, Known{Target: t, Origin: origin, Uses: []Use{{Binding: c.Key(), Revision: revision}}})
}

func (c *cluster) observe() Result {
	return Observe(objects{c}, Question{Queries: []Query{c.Query}, Known: slices.Values(c.known)})[0]
}

// register records the one target that is wanted now, as the engine would.
func (c *cluster) register(t *testing.T) cloud.Target {
	t.Helper()
	result := c.observe()
	if len(result.Wanted) != 1 {
		t.Fatalf("wanted at first: %+v", result)
	}
	target := cloud.SortedTargets(result.Wanted)[0]
	c.remember(target, result.Wanted[target].Origin, result.Revision)
	c.Recorded = v1beta1.LedgerBinding{Namespace: "shop", Name: "web", Service: result.Service}
	return target
}

// after changes the cluster, and returns the evidence about the one target that it wanted before.
func (c *cluster) after(t *testing.T, change func(*cluster)) (Evidence, Result) {
	t.Helper()
	target := c.register(t)
	change(c)
	result := c.observe()
	return result.Evidence[target], result
}

// objects hands out a cluster's objects.
type objects struct{ c *cluster }

func (o objects) Service(key types.NamespacedName) (*corev1.Service, []Slice, bool) {
	if o.c.Service == nil || o.c.Service.Name != key.Name {
		return nil, nil, true
	}
	return o.c.Service, o.c.Slices, true
}

func (o objects) Pods(q PodQuery) map[string]Pod {
	switch {
	case o.c.podsUnread:
		return nil
	case o.c.pod == nil, q.Selector != "" && o.c.unselected, q.Name != "" && q.Name != "web":
		return map[string]Pod{}
	}
	return map[string]Pod{"web": *o.c.pod}
}

func (o objects) Nodes() map[string]Node {
	if o.c.nodesUnread {
		return nil
	}
	nodes := map[string]Node{}
	maps.Copy(nodes, o.c.otherNodes)
	if o.c.node != nil {
		nodes["node"] = *o.c.node
	}
	return nodes
}

func (o objects) NodePortOwner(port int32) (types.NamespacedName, bool) {
	owner, found := o.c.otherNodePorts[port]
	return owner, found
}

func (o objects) Leaving(node string) bool            { return o.Nodes()[node].Leaving }
func (objects) Protected(*v1beta1.TargetBinding) bool { return false }

// Nothing is at hand, so an answer has only what the package remembered to ask for.

func (objects) PodsAtHand(PodQuery) map[string]Pod { return nil }
func (objects) NodesAtHand() map[string]Node       { return nil }
