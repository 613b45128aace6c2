package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/api/v1beta1/drain"
	"hawser.dev/hawser/internal/plural"
)

// Progress is how far a drain or an undrain has got, by what the controller last wrote.
type Progress struct {
	// Condition is Ready at the end. Its reason is ReasonNotSeen while no controller answers.
	Condition
	// Findings say what it waits for.
	Findings []Finding `json:"findings,omitempty"`
}

// ErrDrainChanged means that there is no use in waiting any longer.
var ErrDrainChanged = errors.New("someone else has changed or deleted the Drain; see kubectl get drains")

// DrainProgress reads the status of a Drain that the caller has written.
func (s *Installation) DrainProgress(ctx context.Context, written *drain.Drain) (Progress, error) {
	var d drain.Drain
	err := s.Client.Get(ctx, client.ObjectKeyFromObject(written), &d)
	if apierrors.IsNotFound(err) || err == nil && (d.UID != written.UID || d.Generation != written.Generation) {
		return Progress{}, ErrDrainChanged
	}
	if err != nil {
		return Progress{}, err
	}
	progress := Progress{Condition: conditionOfDrain(&d)}
	if progress.Reason == ReasonNotSeen || progress.State != Ready && s.leaderless(ctx) {
		return s.unanswered(ctx), nil
	}
	for _, problem := range d.Status.Problems {
		progress.Findings = append(progress.Findings, Finding{Warning, label(problem.Subject), problem.Message, ""})
	}
	if progress.State == Stalled && d.Status.Targets.Held > 0 {
		counts := d.Status.Targets
		held := plural.OutOf(counts.Held, counts.Matching-counts.Kept, "target")
		progress.Message = held + " still registered, and held"
	}
	return progress, nil
}

// leaderless reports whether Hawser is known to be down, so that a status that stands still means nothing.
func (s *Installation) leaderless(ctx context.Context) bool {
	return s.Deployment != nil && s.leader(ctx).Level == Failure
}

func (s *Installation) unanswered(ctx context.Context) Progress {
	why := s.leader(ctx)
	if why.Level == OK {
		why = finding(Warning, why.Subject, "%s, and has not reported", why.Message).withFix(unreportedFix)
	}
	return Progress{Condition{Reconciling, ReasonNotSeen, "no controller has answered"}, []Finding{why}}
}

// Undrain follows the bindings from which a Drain took targets.
type Undrain struct {
	*Installation
	Drain *drain.Drain
	// affected have named the Drain at some time. They stop as soon as their targets are wanted again.
	affected map[client.ObjectKey]bool
}

// Delete deletes the Drain, once it has noted which bindings to wait for.
func (u *Undrain) Delete(ctx context.Context) error {
	u.affected = map[client.ObjectKey]bool{}
	_, err := u.bindings(ctx)
	if err != nil {
		return err
	}
	return u.Client.Delete(ctx, u.Drain, client.Preconditions{UID: &u.Drain.UID})
}

func (u *Undrain) bindings(ctx context.Context) (affected []*v1beta1.TargetBinding, _ error) {
	err := list(ctx, u.Client, u.Drain.Spec.Namespaces, func(page *v1beta1.TargetBindingList) {
		for i := range page.Items {
			b := &page.Items[i]
			key := client.ObjectKeyFromObject(b)
			u.affected[key] = u.affected[key] || slices.Contains(b.Status.Drains, u.Drain.Name)
			if u.affected[key] && b.DeletionTimestamp == nil {
				affected = append(affected, b)
			}
		}
	})
	if err != nil {
		return nil, fmt.Errorf("listing TargetBindings: %w", err)
	}
	return affected, nil
}

// Progress is Ready once each wanted target of those bindings is healthy, or in a pool with no health check.
func (u *Undrain) Progress(ctx context.Context) (Progress, error) {
	bindings, err := u.bindings(ctx)
	if err != nil {
		return Progress{}, err
	}
	var progress Progress
	var wanted, serving int32
	waiting, stalled, unseen := 0, 0, 0
	for _, b := range bindings {
		c, counts := conditionOf(b), b.Status.Targets
		namesDrain := slices.Contains(b.Status.Drains, u.Drain.Name)
		wanted, serving = wanted+counts.Wanted, serving+counts.Healthy+counts.Unchecked
		if namesDrain {
			wanted += counts.Drained
			unseen++
		} else if counts.Healthy+counts.Unchecked >= counts.Wanted && counts.Registered >= counts.Wanted {
			for _, f := range drainFindings(b) {
				f.Subject = nameOf(b)
				progress.Findings = append(progress.Findings, f)
			}
			continue
		}
		waiting++
		if c.State == Stalled {
			stalled++
		}
		progress.Findings = append(progress.Findings, notBack(b, c))
	}
	progress.Message = fmt.Sprintf("%d of %s serving, in %s",
		serving, plural.Count(wanted, "target"), plural.Count(len(bindings), "binding"))
	switch {
	case waiting == 0:
		progress.State, progress.Reason = Ready, "Undrained"
	case stalled == waiting:
		progress.State, progress.Reason = Stalled, "BindingStalled"
	case unseen == len(bindings) || u.leaderless(ctx):
		return u.unanswered(ctx), nil
	default:
		progress.State, progress.Reason = Reconciling, "Joining"
	}
	return progress, nil
}

func notBack(b *v1beta1.TargetBinding, c Condition) Finding {
	why := "not all of its targets are healthy yet"
	if c.State != Ready {
		why = cmp.Or(c.Message, why)
	} else if len(b.Status.Problems) > 0 {
		why = b.Status.Problems[0].Target + ": " + b.Status.Problems[0].Message
	}
	const fix = "see hawser explain -n %s targetbinding/%s"
	return finding(Warning, nameOf(b), "%s", why).withFix(fix, b.Namespace, b.Name)
}
