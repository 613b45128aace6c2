//go:build nodes

package nodes

import (
	"testing"
)

// The tests of this file move Hawser's own pods, so none is parallel.

func expectReplicasApart(t *testing.T) {
	t.Helper()
	pods, err := podsIn(t.Context(), home)
	must(t, err)
	if pods[0].Spec.NodeName == pods[1].Spec.NodeName {
		t.Errorf("both replicas are on %s", pods[0].Spec.NodeName)
	}
}

func TestAPlainDrainMovesHawserAndAnUpgradeSpreadsItAgain(t *testing.T) {
	expectReplicasApart(t)

	_, err := kubectl("drain", nodeNames[0], "--timeout="+patience.String())
	if err == nil {
		// With one node left, both replicas have to fit on it.
		err = awaitHawser(t.Context())
	}
	_, uncordonErr := kubectl("uncordon", nodeNames[0])
	must(t, err)
	must(t, uncordonErr)

	// The old replicas crowd one node, which must not drive both new ones to the other.
	must(t, installChart(t.Context(), "podAnnotations.upgraded=yes"))
	expectReplicasApart(t)
}

func TestInTheHostNetworkHawserUpgradesOnTwoNodesAndServesItsWebhook(t *testing.T) {
	must(t, installChart(t.Context(), "hostNetwork=true"))
	// Each node's ports are taken now, so there is no room for a third replica.
	must(t, installChart(t.Context(), "hostNetwork=true", "podAnnotations.upgraded=yes"))
	pods, err := podsIn(t.Context(), home)
	must(t, err)
	for _, pod := range pods {
		if pod.Status.PodIP != pod.Status.HostIP {
			t.Errorf("%s has an address of its own, %s", pod.Name, pod.Status.PodIP)
		}
	}
	a := newApp(t, "")
	a.start()
	a.awaitRollout()
	must(t, installChart(t.Context()))
}
