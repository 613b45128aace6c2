package inspect

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/binding/engine"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/plural"
	"hawser.dev/hawser/internal/rollout"
)

// problemLevels has the problems that a path does not find out by itself, or not with a fix.
var problemLevels = map[string]Level{
	resolve.ReasonNodeExcluded:     Failure,
	resolve.ReasonNoNodeSelected:   Failure,
	resolve.ReasonNoTargetPort:     Failure,
	resolve.ReasonUnusableNode:     Failure,
	resolve.ReasonHostNames:        Failure,
	resolve.ReasonRestoredSlice:    Failure,
	resolve.ReasonAddressChosen:    OK,
	plan.ReasonNotProven:           Failure,
	resolve.ReasonPortKept:         Warning,
	plan.ReasonAdoptionRefused:     Failure,
	engine.ReasonZoneOutdated:      Warning,
	engine.ReasonNothingElseServes: Warning,
	engine.ReasonLastInZone:        Warning,
}

// holdFixes say what a person can do about a held target.
var holdFixes = map[resolve.Cause]string{
	resolve.Ended:     "none is needed: it leaves by itself",
	resolve.Withdrawn: "to keep it, restore what was deleted",
	resolve.Retired:   "make it ready again, or add other targets",
	resolve.Replaced:  "if the change was a mistake, undo it; if not, get the new targets healthy",
	resolve.Silent:    "find out why its node does not report: kubectl get nodes",
	resolve.Unexplained: "mend what stalls the binding, or see why its EndpointSlice or its node does not list it: " +
		"kubectl get endpointslices",
}

// particularFixes go before holdFixes, and the first that fits is given. A status has a decision only in words,
// so each is known by a part of those.
var particularFixes = []struct{ words, fix string }{
	{string(plan.ForPermission), "set spec.suspend to false, or mend what stalls the binding"},
	{plan.FloorFollows, "wait, add targets, or lower minServing"},
	{string(resolve.NotOurs), "add targets of this cluster, or lower minServing"},
	{string(resolve.Unwelcome), "add targets of this cluster, or lower minServing"},
	{string(resolve.LabelChanged), "if the change was a mistake, restore the labels; " +
		"if not, add other targets, or lower minServing"},
}

func holdFix(p v1beta1.Problem) string {
	for _, particular := range particularFixes {
		if strings.Contains(p.Message, particular.words) {
			return particular.fix
		}
	}
	return holdFixes[resolve.Cause(p.Reason)]
}

func excludedFix(node string) string {
	return "remove the label or the taint, or use other nodes; see kubectl describe node " + node
}

// advise returns what is wrong and what to do. Hawser's messages have the fix after their first semicolon.
func advise(p v1beta1.Problem) (reason, fix string) {
	switch {
	case engine.IsHold(p):
		return whyHeld + p.Message, holdFix(p)
	case p.Reason == engine.ReasonZoneOutdated:
		return p.Message, "wait; if it does not move, get the other targets healthy, or lower minServing"
	}
	reason, fix, _ = strings.Cut(p.Message, "; ")
	if p.Reason == resolve.ReasonNodeExcluded {
		fix = cmp.Or(fix, excludedFix(strings.TrimPrefix(p.Target, "node/")))
	}
	return reason, fix
}

// addFixes gives each path the fix for its problem, and returns a finding for each problem that no path shows.
func (t *trace) addFixes(paths []Path, of subject) (found []Finding) {
	seen := map[[2]string]bool{}
	// What was read just now comes first. The rest is what only the engine knows.
	for _, problem := range slices.Concat(t.result.Problems, t.problems) {
		level, key := problemLevels[problem.Reason], [2]string{problem.Target, problem.Reason}
		if engine.IsHold(problem) {
			level = Warning
		}
		if level == "" || seen[key] {
			continue
		}
		seen[key] = true
		reason, fix := advise(problem)
		at := slices.IndexFunc(paths, func(p Path) bool { return p.isAbout(problem.Target) })
		pod, aboutPod := strings.CutPrefix(problem.Target, "pod/")
		switch {
		case at >= 0:
			paths[at].note(level, problem.Message, reason, fix)
		case !aboutPod || of.hasPod(pod):
			found = append(found, Finding{level, problem.Target, reason, fix})
		}
	}
	return found
}

func (p Path) isAbout(subject string) bool {
	return subject == p.Target || subject == "pod/"+p.Pod || p.Pod == "" && subject == "node/"+p.Node
}

// note adds a problem to a path. What the path has found out by itself stays, unless it only quotes the problem.
func (p *Path) note(level Level, message, reason, fix string) {
	if p.Reason == "" || strings.HasSuffix(p.Reason, message) {
		p.Level, p.Reason = level, reason
	}
	p.Fix = cmp.Or(p.Fix, fix)
}

// protection says which of the subject's pods can lose requests when they are replaced.
func (t *trace) protection(ctx context.Context, of subject) (found []Finding) {
	const subject = "rollouts"
	in, namespace := t.input, t.binding.Namespace
	in.Rollouts, in.Slices, in.Nodes = true, nil, nil
	var unprotected []string
	for _, name := range slices.Sorted(maps.Keys(t.input.Pods)) {
		if !of.hasPod(name) {
			continue
		}
		// A result only counts such pods, so each is asked about alone.
		in.Pods = map[string]resolve.Pod{name: t.input.Pods[name]}
		result := resolve.Resolve(in)
		switch {
		case len(result.ShortHooks) > 0:
			reason, fix := advise(result.ShortHooks[0])
			found = append(found, Finding{Warning, "pod/" + name, reason, fix})
		case *result.Unprotected > 0:
			unprotected = append(unprotected, name)
		}
	}
	if len(unprotected) == 0 {
		return found
	}

	n := len(unprotected)
	f := finding(Warning, subject, "%s %s the readiness gate or the preStop sleep, so a rollout can lose requests: %s",
		plural.Count(n, "pod"), plural.Pick(n, "lacks", "lack"), some(unprotected))
	if !(rollout.Scope{Reader: t.Client}).Covers(ctx, namespace) {
		const fix = "kubectl label namespace %s %s-, and then replace them, as with kubectl rollout restart"
		return append(found, f.withFix(fix, namespace, annotation.Rollouts))
	}
	return append(
		found,
		f.withFix("replace them, as with kubectl rollout restart; if new pods lack it too, run hawser check"),
	)
}
