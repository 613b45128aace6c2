package inspect

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/api/v1beta1/drain"
	"hawser.dev/hawser/internal/access"
	"hawser.dev/hawser/internal/binding/kubeview"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/plural"
)

// KindDrain is the Kind of a Drain's Row.
const KindDrain = "Drain"

const (
	installDrainsFix = "upgrade the Helm release, or run kubectl apply --server-side -f config/crd"
	unreportedFix    = "a CRD that was just installed takes 5 s to be noticed; if this lasts, see the leader's log"
)

// readDrains lists the Drains that cover one of the namespaces, or all Drains.
func readDrains(ctx context.Context, c client.Reader, namespaces ...string) ([]*drain.Drain, error) {
	view := kubeview.NewView(kubeview.Config{Uncached: c, Namespaces: namespaces}, "")
	all, err := view.ReadDrains(ctx)
	if err != nil {
		return nil, fmt.Errorf("listing Drains: %w", err)
	}
	return all, nil
}

func covers(d *drain.Drain, namespace string) bool { return plan.DrainOf(d).Covers(namespace) }

func conditionOfDrain(d *drain.Drain) Condition {
	return sumUp(d.Status.Conditions, d.Status.ObservedGeneration == d.Generation)
}

// drainRows has the Drains that cover a namespace, or all. A tenant may not list them, and has its bindings' word.
func drainRows(ctx context.Context, c client.Reader, namespace string) (rows []Row, _ error) {
	var scope []string
	if namespace != "" {
		scope = []string{namespace}
	}
	all, err := readDrains(ctx, c, scope...)
	if apierrors.IsForbidden(err) {
		return nil, nil
	}
	for _, d := range all {
		rows = append(rows, Row{Kind: KindDrain, Name: d.Name, Condition: conditionOfDrain(d)})
	}
	return rows, err
}

// TakenOut says that Drains have taken so many targets out.
func TakenOut(drains []string, targets int32) string {
	return fmt.Sprintf("%s %s %s %s out", plural.Pick(len(drains), "Drain", "Drains"), strings.Join(drains, ", "),
		plural.Pick(len(drains), "has taken", "have taken"), plural.Count(targets, "target"))
}

func undrainFix(drains []string) string {
	return "to bring the traffic back, run hawser undrain " + strings.Join(drains, " and hawser undrain ")
}

// drainFindings names the Drains that take a binding's targets. The engine alone knows which those are.
func drainFindings(b *v1beta1.TargetBinding) []Finding {
	if b.Status.Targets.Drained == 0 || len(b.Status.Drains) == 0 {
		return nil
	}
	names := b.Status.Drains
	return []Finding{{Warning, "drain", TakenOut(names, b.Status.Targets.Drained), undrainFix(names)}}
}

// checkDrains also returns the install as it runs: without their CRD, Hawser needs no permission for Drains.
func (s *Installation) checkDrains(ctx context.Context) ([]Finding, access.Install) {
	const subject = "drains"
	running := s.Install
	if !s.serves(access.Drains) {
		return nil, running
	}
	served, err := access.ServesDrains(ctx, s.Kube)
	if err != nil {
		return []Finding{finding(Unknown, subject, "%v", err)}, running
	}
	if !served {
		isDrains := func(f access.Feature) bool { return f == access.Drains }
		running.Features = slices.DeleteFunc(slices.Clone(running.Features), isDrains)
		missing := finding(Warning, subject, "the cluster lacks the CRD for Drains, so hawser drain does not work")
		return []Finding{missing.withFix(installDrainsFix)}, running
	}
	all, err := readDrains(ctx, s.Client, s.Watched...)
	if err != nil {
		return []Finding{finding(Unknown, subject, "%v", err)}, running
	}
	var found []Finding
	for _, d := range all {
		c := conditionOfDrain(d)
		f := finding(Warning, subject, "Drain %s is in force: %s", d.Name, c.Message)
		f.Fix = undrainFix([]string{d.Name})
		if c.Reason == ReasonNotSeen {
			f = finding(Warning, subject, "Hawser has not reported on Drain %s", d.Name).withFix(unreportedFix)
		}
		found = append(found, f)
	}
	return orFine(found, subject, "none is in force"), running
}
