//go:build nodes

package nodes

import (
	"errors"
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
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
