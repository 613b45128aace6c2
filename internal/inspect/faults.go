package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/binding/source/service"
	"hawser.dev/hawser/internal/binding/source/tgb"
	"hawser.dev/hawser/internal/provision/ingress"
	"hawser.dev/hawser/internal/provision/model"
)

// fault is what Hawser cannot read in a source. No binding's status shows that, and an event is soon gone.
// Its State is Stalled, or Ignored if the rest of the source is served.
type fault struct {
	source.Owner
	Condition
	// service is the one that the source binds, if it binds only one.
	service string
}

func faultOfService(svc *corev1.Service) (_ fault, faulty bool) {
	f := fault{Owner: ownerKey(source.OwnerFor(source.Service, svc)), service: svc.Name}
	_, err := service.Bindings(svc)
	if err == nil {
		return f.withUnknown(source.UnknownOn(svc))
	}
	f.Condition = Condition{Stalled, source.ReasonInvalidAnnotation, strings.ReplaceAll(err.Error(), "\n", "; ")}
	return f, true
}

func faultOfTargetGroupBinding(t *tgb.TargetGroupBinding) (_ fault, faulty bool) {
	f := fault{Owner: ownerKey(source.OwnerFor(source.TargetGroupBinding, t)), service: t.Spec.ServiceRef.Name}
	_, invalid := t.BindingSpec()
	if invalid == nil {
		return f.withUnknown(source.Unknown(f.Kind, t.Annotations))
	}
	f.Condition = Condition{Stalled, invalid.Reason, invalid.Message}
	return f, true
}

func (f fault) withUnknown(keys source.UnknownKeys) (_ fault, faulty bool) {
	f.Condition = Condition{Ignored, source.ReasonUnknownAnnotation, keys.Warning()}
	return f, f.Message != ""
}

func faultsOfIngress(summary ingress.Summary) (faults []fault) {
	key := client.ObjectKey{Namespace: summary.Namespace, Name: summary.Name}
	for _, problem := range summary.Annotations {
		state := Stalled
		if problem.Reason == model.ReasonUnknownKey || problem.Reason == model.ReasonIgnored {
			state = Ignored
		}
		faults = append(faults, fault{
			Owner:     source.Owner{Kind: source.Ingress, NamespacedName: key},
			Condition: Condition{state, problem.Reason, problem.Message},
		})
	}
	return faults
}

func (f fault) finding() Finding {
	level := Failure
	if f.State == Ignored {
		level = Warning
	}
	return finding(level, string(f.Kind)+" "+f.NamespacedName.String(), "%s", f.Message).
		withFix("correct it with kubectl -n %s edit %s %s", f.Namespace, strings.ToLower(string(f.Kind)), f.Name)
}

func (f fault) row() Row {
	return Row{Kind: string(f.Kind), Namespace: f.Namespace, Name: f.Name, Condition: f.Condition, Service: f.service}
}

// sourceProblems lists the faults that pass.
func (inv *inventory) sourceProblems(pass func(fault) bool) (found []Finding) {
	for _, f := range inv.faults {
		if pass(f) {
			found = append(found, f.finding())
		}
	}
	slices.SortFunc(found, func(a, b Finding) int { return cmp.Compare(a.Subject, b.Subject) })
	return found
}

// sourceRows lists the Services and TargetGroupBindings that ask for something which no binding shows.
// A kind that the caller may not read is left out.
func sourceRows(
	ctx context.Context, c client.Reader, namespace string, bindings []v1beta1.TargetBinding,
	byBalancer map[client.ObjectKey][]Row,
) (rows []Row, _ error) {
	bound := map[source.Owner]bool{}
	for i := range bindings {
		owner, _ := source.OwnerOf(&bindings[i])
		bound[ownerKey(owner)] = true
	}
	err := list(ctx, c, []string{namespace}, func(page *corev1.ServiceList) {
		for i := range page.Items {
			if row, balanced := balancedRow(&page.Items[i], byBalancer); balanced {
				rows = append(rows, row)
			}
			f, faulty := faultOfService(&page.Items[i])
			asked, _ := service.Bindings(&page.Items[i])
			if !faulty && len(asked) > 0 && !bound[f.Owner] {
				const message = "Hawser has made no binding for its annotation; if that lasts, run hawser check"
				f.Condition, faulty = Condition{Reconciling, ReasonNotSeen, message}, true
			}
			if faulty {
				rows = append(rows, f.row())
			}
		}
	})
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("listing Services: %w", err)
	}
	err = list(ctx, c, []string{namespace}, func(page *tgb.TargetGroupBindingList) {
		for i := range page.Items {
			f, faulty := faultOfTargetGroupBinding(&page.Items[i])
			if faulty && meantForHawser(&page.Items[i], f) {
				rows = append(rows, f.row())
			}
		}
	})
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("listing TargetGroupBindings: %w", err)
	}
	return rows, nil
}

// meantForHawser tells a TargetGroupBinding that Hawser cannot read from one that another controller serves.
func meantForHawser(t *tgb.TargetGroupBinding, f fault) bool {
	ready := meta.FindStatusCondition(t.Status.Conditions, v1beta1.ConditionReady)
	reported := ready != nil && ready.Reason == f.Reason
	return !t.Generated() && (reported || len(source.Addressed(t.Annotations)) > 0)
}
