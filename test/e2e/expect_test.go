package e2e

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/sandbox"
)

// expectTargets waits until a group holds exactly these.
func (w *world) expectTargets(g *elbsim.Group, want ...string) {
	w.t.Helper()
	w.eventually(func() error { return g.Holds(want...) })
}

// expectSteady fails unless a group holds exactly these for a while.
func (w *world) expectSteady(g *elbsim.Group, want ...string) {
	w.t.Helper()
	sandbox.Consistently(w.t, quiet, func() error { return g.Holds(want...) })
}

// expectDeregistered fails unless Hawser's deregistrations so far named exactly these.
func (w *world) expectDeregistered(g *elbsim.Group, want ...string) {
	w.t.Helper()
	got := g.Calls().Of(elbsim.DeregisterTargets).Applied().Targets()
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		w.t.Fatalf("deregistered %v, want %v", got, want)
	}
}

// expectStatus waits until a binding's current status passes check. Every status that it reads must keep kstatus's rules.
func (w *world) expectStatus(b *v1beta1.TargetBinding, check func(v1beta1.TargetBindingStatus) error) {
	w.t.Helper()
	w.eventually(func() error {
		*b = v1beta1.TargetBinding{ObjectMeta: w.meta(b.Name)}
		if err := w.get(b); err != nil {
			return err
		}
		if b.Status.ObservedGeneration != b.Generation {
			return fmt.Errorf("generation %d is not observed: %+v", b.Generation, b.Status)
		}
		must(w.t, kstatus(b.Status))
		return check(b.Status)
	})
}

func kstatus(s v1beta1.TargetBindingStatus) error {
	ready := meta.FindStatusCondition(s.Conditions, v1beta1.ConditionReady)
	if ready == nil || ready.ObservedGeneration != s.ObservedGeneration {
		return fmt.Errorf("Ready is missing or old: %+v", s)
	}
	abnormal := slices.DeleteFunc(slices.Clone(s.Conditions),
		func(c metav1.Condition) bool {
			return c.Type == v1beta1.ConditionReady || c.Type == v1beta1.ConditionServing
		})
	if ready.Status == metav1.ConditionTrue && len(abnormal) == 0 ||
		ready.Status == metav1.ConditionFalse && len(abnormal) == 1 && abnormal[0].Status == metav1.ConditionTrue &&
			abnormal[0].Reason == ready.Reason {
		return nil
	}
	return fmt.Errorf("a binding is either Ready, Reconciling or Stalled: %+v", s.Conditions)
}

// expectCondition waits until a condition is true for a reason, with a message that has all parts.
func (w *world) expectCondition(b *v1beta1.TargetBinding, kind, reason string, parts ...string) {
	w.t.Helper()
	w.expectStatus(b, func(s v1beta1.TargetBindingStatus) error {
		c := meta.FindStatusCondition(s.Conditions, kind)
		if c == nil || c.Status != metav1.ConditionTrue || c.Reason != reason {
			return fmt.Errorf("want %s for %s, have %+v", kind, reason, s.Conditions)
		}
		return contains(c.Message, parts...)
	})
}

func (w *world) expectReady(b *v1beta1.TargetBinding) {
	w.t.Helper()
	w.expectCondition(b, v1beta1.ConditionReady, "Registered")
}

func (w *world) expectStalled(b *v1beta1.TargetBinding, reason string, parts ...string) {
	w.t.Helper()
	w.expectCondition(b, v1beta1.ConditionStalled, reason, parts...)
}

func (w *world) expectCounts(b *v1beta1.TargetBinding, want v1beta1.TargetCounts) {
	w.t.Helper()
	w.expectStatus(b, func(s v1beta1.TargetBindingStatus) error {
		if s.Targets != want {
			return fmt.Errorf("counts are %+v, want %+v", s.Targets, want)
		}
		return nil
	})
}

func (w *world) expectProblem(b *v1beta1.TargetBinding, subject, reason string, parts ...string) {
	w.t.Helper()
	w.expectStatus(b, func(s v1beta1.TargetBindingStatus) error {
		for _, p := range s.Problems {
			if p.Target == subject && p.Reason == reason {
				return contains(p.Message, parts...)
			}
		}
		return fmt.Errorf("no problem %s for %s in %+v", reason, subject, s.Problems)
	})
}

// expectEvent waits for an event on the object of this kind and name.
func (w *world) expectEvent(kind, name, reason string, parts ...string) {
	w.t.Helper()
	w.eventually(func() error {
		var events corev1.EventList
		must(w.t, w.Client.List(w.t.Context(), &events, client.InNamespace(w.ns),
			client.MatchingFields{"involvedObject.kind": kind, "involvedObject.name": name}))
		var seen []string
		for _, e := range events.Items {
			if e.Reason == reason && contains(e.Message, parts...) == nil {
				return nil
			}
			seen = append(seen, e.Reason+": "+e.Message)
		}
		return fmt.Errorf("no event %s with %q on %s %s, only %q", reason, parts, kind, name, seen)
	})
}

func (w *world) expectGone(obj client.Object) {
	w.t.Helper()
	w.eventually(func() error {
		if err := w.get(obj); !apierrors.IsNotFound(err) {
			return errors.Join(fmt.Errorf("%s is still there, with finalizers %v", obj.GetName(), obj.GetFinalizers()),
				err)
		}
		return nil
	})
}

// expectNothingLeft waits until the namespace has no binding and no ledger.
func (w *world) expectNothingLeft() {
	w.t.Helper()
	w.eventually(w.nothingLeft)
}

func (w *world) nothingLeft() error {
	if bindings, ledgers := w.bindings(), w.ledgers(); len(bindings)+len(ledgers) > 0 {
		return fmt.Errorf("left: %+v %+v", bindings, ledgers)
	}
	return nil
}

// expectSettled waits until the ledgers have no registration in doubt, as after a quiet moment.
func (w *world) expectSettled() {
	w.t.Helper()
	w.eventually(func() error {
		for _, l := range w.ledgers() {
			if slices.ContainsFunc(l.Spec.Targets, func(t v1beta1.LedgerTarget) bool { return t.Pending }) {
				return fmt.Errorf("%s has pending targets", l.Name)
			}
		}
		return nil
	})
}

func (w *world) expectLog(parts ...string) {
	w.t.Helper()
	w.eventually(func() error { return contains(w.hawser.Log(), parts...) })
}
