package resolve

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/cloud"
)

// The prefixes of the readiness gates that Hawser opens.
const (
	GatePrefix       = "hawser.dev/"
	LegacyGatePrefix = "target-health.elbv2.k8s.aws/"
)

// Gate is a shut readiness gate on a pod whose containers are ready.
type Gate struct {
	Pod  string
	UID  types.UID
	Type corev1.PodConditionType
	// Target is zero while the pod has none.
	Target     cloud.Target
	ReadySince time.Time
	// NodeExcluded means that the pod gets no target because of its node. A DaemonSet's pod cannot go elsewhere.
	NodeExcluded, DaemonSet bool
}

// GateType returns the gate that the webhook adds for a binding.
func GateType(binding string) corev1.PodConditionType {
	const limit = 63 // of the name part of a condition type
	if len(binding) > limit {
		sum := sha256.Sum256([]byte(binding))
		binding = strings.TrimRight(binding[:limit-9], "-.") + "-" + hex.EncodeToString(sum[:4])
	}
	return corev1.PodConditionType(GatePrefix + binding)
}

// GateTypes returns every gate that a binding opens.
func GateTypes(b *v1beta1.TargetBinding) []corev1.PodConditionType {
	gates := []corev1.PodConditionType{GateType(b.Name)}
	if owner := metav1.GetControllerOfNoCopy(b); owner != nil && owner.Kind == "TargetGroupBinding" {
		gates = append(gates, corev1.PodConditionType(LegacyGatePrefix+owner.Name))
	} else if name, ok := b.Annotations[annotation.ImportedFrom]; ok {
		gates = append(gates, corev1.PodConditionType(LegacyGatePrefix+name))
	}
	return gates
}

// Of reports whether the gate is on the pod that a target stands for.
func (g Gate) Of(origin Origin) bool {
	return origin.Pod == g.Pod && !origin.PodUID.Differs(shorten(g.UID))
}

func (p Pod) hasGate(types []corev1.PodConditionType) bool {
	return slices.ContainsFunc(p.Gates, func(g PodGate) bool { return slices.Contains(types, g.Type) })
}

func (p Pod) waitsAtGate() bool {
	return slices.ContainsFunc(p.Gates, func(g PodGate) bool { return !g.Open })
}

func (r *resolver) findGates() {
	for name, pod := range r.Pods {
		if pod.Terminating {
			continue
		}
		if pod.ContainersReady && !pod.waitsAtGate() {
			r.out.Passed++
		}
		for _, g := range pod.Gates {
			switch {
			case g.Open || !slices.Contains(r.gates, g.Type):
			case !pod.ContainersReady:
				r.out.Starting = true
			default:
				r.out.Gates = append(r.out.Gates, Gate{
					Pod:          name,
					UID:          pod.UID,
					Type:         g.Type,
					Target:       r.podTargets[name],
					ReadySince:   pod.ReadySince,
					NodeExcluded: r.Excludes(r.Choice, r.Nodes[pod.Node], pod),
					DaemonSet:    pod.DaemonSet,
				})
			}
		}
	}
	slices.SortFunc(r.out.Gates, func(a, b Gate) int {
		return cmp.Or(cmp.Compare(a.Pod, b.Pod), cmp.Compare(a.Type, b.Type))
	})
}
