package resolve

import (
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/cloud"
)

// Node is the part of a Node that matters here. A heartbeat changes none of it.
type Node struct {
	UID        ShortUID
	Labels     map[string]string
	InstanceID string
	// IPv4 and IPv6 are its internal addresses, or its external ones if it has none.
	IPv4, IPv6 []string
	Ready      corev1.ConditionStatus
	// Leaving nodes are about to go, or are labelled to stay out of load balancers.
	Leaving bool
	// Excluded nodes get no traffic at a node port: those that are leaving, and kinds that never do.
	Excluded bool
	Cordoned bool
}

var exclusionLabels = []string{
	corev1.LabelNodeExcludeBalancers,
	"alpha.service-controller.kubernetes.io/exclude-balancer",
}

// These labels mark the nodes whose node ports never get traffic.
const (
	masterLabel      = "node-role.kubernetes.io/master"
	computeTypeLabel = "eks.amazonaws.com/compute-type"
)

// leavingTaints are put on a node by what is about to switch it off, or has done so.
var leavingTaints = []string{
	"ToBeDeletedByClusterAutoscaler",
	"aws-node-termination-handler/asg-lifecycle-termination",
	"aws-node-termination-handler/rebalance-recommendation",
	"aws-node-termination-handler/scheduled-maintenance",
	"aws-node-termination-handler/spot-itn",
	"node.cloudprovider.kubernetes.io/shutdown",
	corev1.TaintNodeOutOfService,
}

// NewNode trims a Node. moreTaints are the keys of taints that also mean that it is about to go.
func NewNode(n *corev1.Node, moreTaints ...string) Node {
	out := Node{
		Labels: n.Labels, Ready: corev1.ConditionFalse, Leaving: leaving(n, moreTaints), Cordoned: n.Spec.Unschedulable,
	}
	out.UID = shorten(n.UID)
	out.Excluded = out.Leaving || out.excludingLabel() != ""
	id := n.Spec.ProviderID[strings.LastIndex(n.Spec.ProviderID, "/")+1:]
	if strings.HasPrefix(n.Spec.ProviderID, "aws:") && strings.HasPrefix(id, "i-") {
		out.InstanceID = id
	}
	out.IPv4, out.IPv6 = addresses(n, cloud.IPv4), addresses(n, cloud.IPv6)
	for _, c := range n.Status.Conditions {
		if c.Type == corev1.NodeReady {
			out.Ready = c.Status
		}
	}
	return out
}

// excludingLabel returns a label that keeps traffic away from the node's node ports, or "".
func (n Node) excludingLabel() string {
	if n.Labels[computeTypeLabel] == "fargate" {
		return computeTypeLabel
	}
	for _, key := range slices.Concat(exclusionLabels, []string{masterLabel}) {
		if _, labelled := n.Labels[key]; labelled {
			return key
		}
	}
	return ""
}

func addresses(n *corev1.Node, family cloud.Family) (found []string) {
	for _, kind := range []corev1.NodeAddressType{corev1.NodeInternalIP, corev1.NodeExternalIP} {
		for _, a := range n.Status.Addresses {
			if a.Type == kind && cloud.FamilyOf(a.Address) == family && !slices.Contains(found, canonical(a.Address)) {
				found = append(found, canonical(a.Address))
			}
		}
		if found != nil {
			break
		}
	}
	return found
}

func leaving(n *corev1.Node, moreTaints []string) bool {
	hasLabel := func(key string) bool {
		_, ok := n.Labels[key]
		return ok
	}
	announcesEnd := func(t corev1.Taint) bool {
		return slices.Contains(leavingTaints, t.Key) || slices.Contains(moreTaints, t.Key) ||
			t.Key == "karpenter.sh/disrupted" && t.Effect == corev1.TaintEffectNoSchedule
	}
	return n.DeletionTimestamp != nil ||
		slices.ContainsFunc(exclusionLabels, hasLabel) || slices.ContainsFunc(n.Spec.Taints, announcesEnd)
}

// Forwards reports whether the node is fit to get traffic at a node port.
func (n Node) Forwards() bool { return n.Ready == corev1.ConditionTrue && !n.Excluded }

// Excludes reports whether the marks on a node keep the binding's traffic away from it.
// pod is the one that would answer there, which matters only in Pod mode.
func (in *Input) Excludes(c Choice, node Node, pod Pod) bool {
	switch c.Mode {
	case v1beta1.ModeNodePort:
		// A cordon leaves a node's own pods running. But a node that only forwards
		// loses no pod in a drain, so nothing else would take it out before it stops.
		return node.Excluded || node.Cordoned && !in.local(c.Mode)
	case v1beta1.ModeHost:
		return node.Leaving
	default:
		// Other pods are evicted first, and leave because of that.
		return node.Leaving && pod.DaemonSet
	}
}

// hasEndpointOn reports whether one of the Service's pods runs on a node for which is returns true.
func (in *Input) hasEndpointOn(is func(node string) bool) bool {
	return in.hasEndpoint(func(e Endpoint) bool { return e.Pod != "" && !e.Terminating && is(e.Node) })
}

// zone returns the name of the node's zone, and the ID that is the same in every account.
func (n Node) zone() (name, id string) {
	return n.Labels[corev1.LabelTopologyZone], n.Labels[annotation.ZoneID]
}

// ids are the names by which the node could be in a pool.
func (n Node) ids(info cloud.Info) []string {
	switch {
	case info.Instances && n.InstanceID != "":
		return []string{n.InstanceID}
	case info.Instances:
		return nil
	case info.Family == cloud.IPv6:
		return n.IPv6
	}
	return n.IPv4
}

// ReasonAddressChosen says which of a node's several addresses is its target.
const ReasonAddressChosen = "AddressChosen"

// nodeID returns a node's name in the pool, or "" if it has none there. Of several addresses, that is the first
// which lies in the pool's network.
func (r *resolver) nodeID(name string) string {
	ids := r.Nodes[name].ids(r.Info)
	switch len(ids) {
	case 0:
		return ""
	case 1:
		return ids[0]
	}
	r.out.NeedsRanges = r.Info.Ranges == nil
	inNetwork := func(id string) bool {
		address, _ := netip.ParseAddr(id)
		return slices.ContainsFunc(r.Info.Ranges, func(p netip.Prefix) bool { return p.Contains(address) })
	}
	at, why := slices.IndexFunc(ids, inNetwork), "which is in the pool's network"
	if at < 0 {
		at, why = 0, "the first, since none is known to be in the pool's network"
	}
	r.problem("node/"+name, ReasonAddressChosen,
		"of its addresses "+strings.Join(ids, ", ")+", Hawser uses "+ids[at]+", "+why)
	return ids[at]
}
