package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/access"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/policy"
	"hawser.dev/hawser/internal/problem"
)

// Check tests an install, or the cluster before one.
// With probeWrites it also sends two writes that can change nothing to each pool whose cloud offers such a probe.
func (s *Installation) Check(ctx context.Context, probeWrites bool) ([]Finding, error) {
	if err := s.Kube.Discovery().RESTClient().Get().AbsPath("/version").Do(ctx).Error(); err != nil {
		return nil, fmt.Errorf("reaching the Kubernetes API server: %w", err)
	}
	drains, running := s.checkDrains(ctx)
	found := []Finding{s.checkCRDs(ctx), s.leader(ctx), s.checkRBAC(ctx, running)}
	found = slices.Concat(found, s.checkNamespaces(ctx), drains)
	inv, err := s.load(ctx, s.Watched)
	if err != nil {
		const fix = "ask for that right, or narrow the check with --namespaces"
		return append(found, finding(Failure, "bindings", "%v", err).withFix(fix)), nil
	}
	found = slices.Concat(found, inv.checkBindings(), inv.checkLedgers(), inv.checkClouds(ctx, probeWrites),
		inv.checkNodes(), inv.checkRules(ctx, probeWrites), inv.checkLeftoverRules(ctx),
		inv.checkWebhook(ctx), inv.checkRivals(ctx), s.checkPolicies(ctx))
	return found, ctx.Err()
}

// orFine returns the findings, or else one that says all is well.
func orFine(found []Finding, subject, format string, args ...any) []Finding {
	if len(found) > 0 {
		return found
	}
	return []Finding{finding(OK, subject, format, args...)}
}

func (s *Installation) checkCRDs(ctx context.Context) Finding {
	if err := s.CheckCRDs(ctx, s.Kube); err != nil {
		message, fix, _ := strings.Cut(err.Error(), "; ")
		return Finding{Failure, "CRDs", message, fix}
	}
	if s.serves(access.Gateways) {
		if _, lacking, _ := access.GatewayCRDs(ctx, s.Kube); len(lacking) > 0 {
			return finding(
				Failure,
				"CRDs",
				"Gateways are not served, since the cluster lacks %s",
				strings.Join(lacking, ", "),
			).
				withFix("install the Gateway API's CRDs; Hawser notices them within seconds")
		}
	}
	return Finding{Level: OK, Subject: "CRDs", Message: "all are served"}
}

func (s *Installation) checkRBAC(ctx context.Context, running access.Install) Finding {
	who, review := "your own account, since no Deployment of Hawser was found,", access.ForSelf(s.Kube)
	if d := s.Deployment; d != nil {
		account := cmp.Or(d.Spec.Template.Spec.ServiceAccountName, "default")
		who = "service account " + d.Namespace + "/" + account
		review = access.ForServiceAccount(s.Kube, d.Namespace, account)
	}
	missing, err := running.Missing(ctx, review)
	switch {
	case err != nil:
		return Finding{Level: Unknown, Subject: "RBAC", Message: err.Error()}
	case len(missing) > 0:
		return finding(Failure, "RBAC", "%s may not: %s", who, some(missing)).
			withFix("upgrade the Helm release or apply config/install again; both grant what the features need")
	}
	return Finding{Level: OK, Subject: "RBAC", Message: who + " has every permission that Hawser needs"}
}

// some lists the first few.
func some(items []string) string {
	const most = 8
	if len(items) > most {
		return fmt.Sprintf("%s, and %d more", strings.Join(items[:most], ", "), len(items)-most)
	}
	return strings.Join(items, ", ")
}

// checkBindings passes on the controller's own word, which is the only one on its credentials.
func (inv *inventory) checkBindings() []Finding {
	found := inv.sourceProblems(func(fault) bool { return true })
	for _, b := range inv.sorted(everyBinding) {
		c := shownCondition(b)
		f := finding(Failure, "bindings", "Hawser reports %s for %s: %s", c.Reason, nameOf(b), c.Message)
		if c.State == Stalled {
			found = append(found, f)
		} else if c.State == NotServing {
			found = append(found, f.withFix("see hawser explain -n %s targetbinding/%s", b.Namespace, b.Name))
		}
	}
	return orFine(found, "bindings", "none is stalled or has only unhealthy targets (%d in all)", len(inv.bindings))
}

func (inv *inventory) checkLedgers() []Finding {
	if inv.ledgersErr != nil {
		return []Finding{{Level: Unknown, Subject: "ledgers", Message: inv.ledgersErr.Error()}}
	}
	found := inv.ledgerFindings(inv.ledgers)
	return orFine(found, "ledgers", "each is readable and this cluster's (%d in all)", len(inv.ledgers))
}

func (inv *inventory) checkClouds(ctx context.Context, probeWrites bool) []Finding {
	// One binding stands for all that name the same pool with the same credentials.
	var bindings []*v1beta1.TargetBinding
	seen := map[cloud.Ref]bool{}
	for _, b := range inv.sorted(everyBinding) {
		ref, _, invalid := inv.Clouds.RefOf(b)
		if invalid != nil || !seen[ref] {
			bindings = append(bindings, b)
		}
		seen[ref] = true
	}
	if len(bindings) == 0 {
		return inv.checkCredentials(ctx)
	}
	found := make([]Finding, len(bindings))
	var group errgroup.Group
	group.SetLimit(callsAtOnce)
	for i, b := range bindings {
		group.Go(func() error {
			found[i] = inv.checkPool(ctx, b, probeWrites)
			return nil
		})
	}
	_ = group.Wait() // Each finding holds its own error.
	found = slices.DeleteFunc(found, func(f Finding) bool { return f.Level == OK })
	writes := "writes were not tried (--probe-writes)"
	if probeWrites {
		writes = "on AWS, none refuses writes"
	}
	return orFine(found, "cloud", "the credentials here read every pool (%d in all); %s", len(bindings), writes)
}

// checkCredentials is for a cluster with no binding yet. It asks each cloud for a pool that does not exist, and one
// cloud that says so is enough.
func (inv *inventory) checkCredentials(ctx context.Context) []Finding {
	var accepted, refused []Finding
	for _, name := range slices.Sorted(maps.Keys(inv.Clouds)) {
		ref := inv.Clouds[name].Traits(cloud.Ref{}).Absent
		ref.Cloud = name
		if err := inv.describe(ctx, ref, cloud.Brief).Err; err == nil || err.Kind == problem.Gone {
			accepted = append(
				accepted,
				finding(OK, "cloud", "%s takes the credentials here; there is no binding yet", name),
			)
		} else {
			f := finding(Warning, "cloud", "the credentials here do not work on %s: %s", name, err.Message)
			refused = append(
				refused,
				f.withFix("if you use that cloud, run hawser check in Hawser's pod to try its own"),
			)
		}
	}
	if len(accepted) > 0 {
		return accepted
	}
	return refused
}

func (inv *inventory) checkPool(ctx context.Context, b *v1beta1.TargetBinding, probeWrites bool) Finding {
	ref, err := inv.locate(ctx, b)
	if err != nil {
		return unreadablePool(b, err)
	}
	read := inv.read(ctx, ref)
	if read.err != nil {
		return unreadablePool(b, read.err)
	}
	if target := inv.Clouds[ref.Cloud].Traits(ref).Impossible; target.ID != "" && probeWrites {
		if err := inv.probe(ctx, ref, read, target); err != nil {
			return finding(Failure, "cloud", "the credentials here cannot write to the pool of %s: %s",
				nameOf(b), strings.ReplaceAll(err.Error(), "\n", "; "))
		}
	}
	if read.info.Assumed {
		const message = "the credentials here may not describe the group of %s, so its type is guessed"
		return finding(Warning, "cloud", message, nameOf(b)).withFix("allow elasticloadbalancing:DescribeTargetGroups")
	}
	return Finding{Level: OK}
}

func unreadablePool(b *v1beta1.TargetBinding, err *problem.Error) Finding {
	if err.Reason == policy.ReasonRefused {
		return finding(Failure, "cloud", "%s: %s", nameOf(b), err.Message)
	}
	f := finding(Failure, "cloud", "the credentials here cannot read the pool of %s: %s", nameOf(b), err.Message)
	if conditionOf(b).State == Ready {
		f.Level = Unknown
		f.Fix = "Hawser reports the binding as ready; to try its own credentials, run hawser check in its pod"
	}
	return f
}

// probe registers and deregisters an impossible target, and returns the refusals that are about the caller.
func (inv *inventory) probe(ctx context.Context, ref cloud.Ref, read reading, target cloud.Target) error {
	if _, listed := read.members[target]; listed {
		return fmt.Errorf("%s is in the pool, so it cannot serve as a probe", target)
	}
	var errs []error
	for _, action := range []cloud.Action{cloud.Register, cloud.Deregister} {
		err := inv.apply(ctx, ref, read.info, []cloud.Change{{Action: action, Target: target}})
		if err != nil && err.Kind != problem.Refused && err.Kind != problem.Again {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
