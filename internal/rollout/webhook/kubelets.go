package webhook

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// nativeSleepSince is the first Kubernetes that has the preStop action "sleep" on by default. An older kubelet skips it
// without a word.
var nativeSleepSince = version.MajorMinor(1, 30)

// NativeSleep returns the test for Handler.NativeSleep. A pod is not scheduled yet, so it goes by the oldest kubelet.
func NativeSleep(server *version.Version, cache client.Reader) func(context.Context) bool {
	return func(ctx context.Context) bool {
		var nodes corev1.NodeList
		if !server.AtLeast(nativeSleepSince) || cache.List(ctx, &nodes, client.UnsafeDisableDeepCopy) != nil {
			return false
		}
		seen := map[string]bool{}
		for i := range nodes.Items {
			seen[nodes.Items[i].Status.NodeInfo.KubeletVersion] = true
		}
		for text := range seen {
			// A node that has not reported yet runs no pod.
			if kubelet, err := version.ParseGeneric(text); err == nil && !kubelet.AtLeast(nativeSleepSince) {
				return false
			}
		}
		return true
	}
}
