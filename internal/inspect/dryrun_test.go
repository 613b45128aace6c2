package inspect

import (
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/api/v1beta1/drain"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/binding/engine"
	"hawser.dev/hawser/internal/binding/kubeview"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/binding/source/service"
	"hawser.dev/hawser/internal/cloud"
)

func plannedChanges(t *testing.T, w *world) []Change {
	t.Helper()
	planned, err := w.Plan(t.Context(), "")
	must(t, err)
	var changes []Change
	for _, p := range planned.Pools {
		changes = append(changes, p.Changes...)
	}
	return changes
}

func TestThePlanNamesTheCauseForWhichATargetIsRemoved(t *testing.T) {
	for _, pending := range []bool{false, true} {
		book := newLedger(ownNamespace, thisCluster, "10.0.0.1")
		book.Spec.Targets[0].Pod, book.Spec.Targets[0].Pending = "web-1", pending
		w := newWorld(t, newBinding("web"), newService(nil), book)
		w.pool.add("10.0.0.1", cloud.Healthy)

		changes := plannedChanges(t, w)
		if len(changes) != 1 || changes[0].Cause != resolve.Ended || changes[0].Pod != "web-1" {
			t.Errorf("with pending %t: %+v", pending, changes)
		}
	}
}

// generatedBinding returns the stored binding of a Service that had a bare ARN, and its ledger.
func generatedBinding(t *testing.T) (*v1beta1.TargetBinding, *v1beta1.TargetLedger) {
	t.Helper()
	asked, err := service.Bindings(newService(map[string]string{annotation.TargetGroup: groupARN}))
	must(t, err)
	book := newLedger(ownNamespace, thisCluster, "10.0.0.1")
	record := &book.Spec.Bindings[0]
	record.Name, record.SourceKind, record.SourceName = asked[0].Name, "Service", "web"
	return asked[0], book
}

func TestThePlanKnowsThatASuccessorIsSuspendedToo(t *testing.T) {
	b, _ := generatedBinding(t)
	b.Spec.Suspend = true
	svc := newService(map[string]string{annotation.TargetGroup: "80=" + groupARN})
	w := newWorld(t, b, svc, newEndpoint("10.0.0.1"))
	w.pool.add("10.0.0.9", cloud.Healthy)
	if changes := plannedChanges(t, w); len(changes) > 0 {
		t.Errorf("%+v", changes)
	}
}

func TestThePlanKnowsThePolicyOfAServiceThatIsUnbound(t *testing.T) {
	for policy, wantRemoval := range map[string]bool{"Deregister": true, "Retain": false, "Retian": false} {
		b, book := generatedBinding(t)
		svc := newService(map[string]string{annotation.DeletionPolicy: policy})
		w := newWorld(t, b, book, svc, newEndpoint("10.0.0.1"), bindingCRD())
		w.pool.add("10.0.0.1", cloud.Healthy)

		changes := plannedChanges(t, w)
		if slices.ContainsFunc(changes, func(c Change) bool { return c.Action == Deregister }) != wantRemoval {
			t.Errorf("with %s: %+v", policy, changes)
		}
	}
}

func bindingCRD() client.Object {
	crd := &unstructured.Unstructured{}
	crd.SetAPIVersion("apiextensions.k8s.io/v1")
	crd.SetKind("CustomResourceDefinition")
	crd.SetName(kubeview.BindingCRD)
	return crd
}

// reportAfter runs the engine for some acts, and returns its report on the binding web.
func reportAfter(t *testing.T, w *world, acts int, drains ...*drain.Drain) engine.Report {
	t.Helper()
	r, err := w.newDryRun(t.Context(), func(engine.Key) bool { return true }, drains)
	must(t, err)
	must(t, r.run(make([]bool, acts)...))
	return r.reports[engine.Key{Namespace: "shop", Name: "web"}]
}

func TestAMissingServiceStallsItsBindingOnlyIfThatLasts(t *testing.T) {
	missing := metav1.Condition{Type: v1beta1.ConditionStalled, Status: metav1.ConditionTrue}
	missing.Reason = resolve.ReasonServiceNotFound
	for name, c := range map[string]struct {
		binding *v1beta1.TargetBinding
		acts    int
		stalled bool
	}{
		"for a moment":            {newBinding("web"), 1, false},
		"for six minutes":         {newBinding("web"), 9, true},
		"since before the leader": {newBinding("web", missing), 1, true},
	} {
		w := newWorld(t, c.binding)
		w.pool.add("10.0.0.9", cloud.Healthy)
		err := reportAfter(t, w, c.acts).Err
		if err == nil || err.Reason != resolve.ReasonServiceNotFound || err.Kind.NeedsPerson() != c.stalled {
			t.Errorf("%s: %#v", name, err)
		}
	}
}

// drainedWorld has a binding with four healthy targets, some foreign ones, and a Drain of everything to try.
func drainedWorld(t *testing.T, b *v1beta1.TargetBinding, foreign ...string) (*world, *drain.Drain) {
	t.Helper()
	ours := []string{"10.0.0.1", "10.0.0.2", "10.0.0.3", "10.0.0.4"}
	slice := newEndpoint(ours[0])
	for _, address := range ours[1:] {
		slice.Endpoints = append(slice.Endpoints, newEndpoint(address).Endpoints...)
	}
	w := newWorld(t, b, newService(nil), slice)
	for _, address := range slices.Concat(ours, foreign) {
		w.pool.add(address, cloud.Healthy)
	}
	return w, &drain.Drain{ObjectMeta: metav1.ObjectMeta{Name: "all"}}
}

func TestAHeldTargetDoesNotCountAsTakenOut(t *testing.T) {
	b := newBinding("web")
	b.Spec.MinServing = new(intstr.FromInt32(2))
	w, d := drainedWorld(t, b, "10.0.9.1")
	if counts := reportAfter(t, w, 2, d).Status.Targets; counts.Drained != 3 || counts.Held != 1 {
		t.Errorf("%+v", counts)
	}
}

func TestADrainsPreviewDoesNotCountOnTargetsThatExclusiveRemoves(t *testing.T) {
	b := newBinding("web")
	b.Spec.Ownership, b.Spec.MinServing = v1beta1.OwnershipExclusive, new(intstr.FromString("100%"))
	w, d := drainedWorld(t, b, "10.0.9.1", "10.0.9.2")
	preview, err := w.PreviewDrain(t.Context(), d)
	must(t, err)
	p := preview.Pools[0]
	if p.LeftForeign != 0 || p.Retiring != 2 || !strings.Contains(p.Problem, "no target outside the Drain serves") {
		t.Errorf("%+v", p)
	}
}
