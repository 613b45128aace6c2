//go:build nodes

package nodes

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/test/elbsim"
)

func TestWithProtectionDisabledARollingUpdateLosesRequests(t *testing.T) {
	t.Parallel()
	a := newApp(t, "disabled")
	a.start()
	load := a.load(2)
	a.update()
	_, failed := a.finish(load)
	if failed == 0 {
		t.Error("no request failed, so the other tests prove nothing")
	}
}

func TestARollingUpdateLosesNoRequest(t *testing.T) {
	t.Parallel()
	newApp(t, "").expectLosslessUpdate()
}

func TestAPodThatASelectorIsSwitchedToLosesNoRequestWhenItIsDeleted(t *testing.T) {
	t.Parallel()
	a := newApp(t, "")
	green := a.deployment.Spec.Template.Labels
	green["colour"], a.service.Spec.Selector = "green", maps.Clone(green)
	a.service.Spec.Selector["colour"] = "blue"
	a.start()
	a.awaitRollout()
	switched := a.service.DeepCopy()
	switched.Spec.Selector = green
	must(t, kube.Patch(t.Context(), switched, client.MergeFrom(a.service)))
	load := a.load(2)
	pods, err := podsIn(t.Context(), a.namespace.Name)
	must(t, err)
	must(t, kube.Delete(t.Context(), &corev1.Pod{ObjectMeta: pods[0].ObjectMeta}))
	a.eventually(func() error {
		now, err := podsIn(t.Context(), a.namespace.Name)
		if err == nil && len(now) != 3 {
			return errors.New("the pod has no successor yet")
		}
		return err
	})
	a.expectNoLoss(load)
}

func TestAMistypedSelectorThatComesWithARolloutLosesNoRequest(t *testing.T) {
	t.Parallel()
	a := newApp(t, "")
	a.start()
	load := a.load(2)
	selectApp := func(name string) {
		patch := fmt.Appendf(nil, `{"spec": {"selector": {"app": %q}}}`, name)
		must(t, kube.Patch(t.Context(), a.service, client.RawPatch(types.MergePatchType, patch)))
	}

	selectApp("wbe")
	a.update()
	a.eventually(func() error {
		pods, err := podsIn(t.Context(), a.namespace.Name)
		if err == nil && !strings.Contains(fmt.Sprint(pods), "NoSuccessor") {
			return errors.New("no new pod waits at a gate")
		}
		return err
	})
	time.Sleep(2 * lag)
	selectApp("web")
	a.expectNoLoss(load)
}

// This test labels a node and takes host ports, so it is not parallel.
func TestAHostNetworkRolloutGoesOnWhenItsNewPodLandsOnAnExcludedNode(t *testing.T) {
	a := newApp(t, "")
	a.pod.HostNetwork, a.deployment.Spec.Replicas = true, new(int32(1))
	a.service.Annotations[annotation.Mode] = "Host"
	// A machine shares the pool, so that the pool can spare the old pod.
	machine, err := newLabServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	must(t, err)
	machine.Start()
	t.Cleanup(machine.Close)
	address := netip.MustParseAddrPort(machine.Listener.Addr().String())
	a.group.Register(elbsim.Target{ID: labAddress, Port: int32(address.Port())})
	a.start()
	load := a.load(2)

	// The old pod has the port on its own node, so the new one has to take the other.
	pods, err := podsIn(t.Context(), a.namespace.Name)
	must(t, err)
	other := nodeNames[1-slices.Index(nodeNames, pods[0].Spec.NodeName)]
	_, err = kubectl("label", "node", other, corev1.LabelNodeExcludeBalancers+"=true")
	must(t, err)
	t.Cleanup(func() {
		_, err := kubectl("label", "node", other, corev1.LabelNodeExcludeBalancers+"-")
		must(t, err)
	})
	a.update()
	a.expectNoLoss(load)
	must(t, a.group.Holds(address.String()))
}
