package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/binding/source/service"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/policy"
)

// Kind is the kind of the object that is explained, in lower case.
type Kind string

// Explanation follows an object to the load balancer.
type Explanation struct {
	Kind      Kind      `json:"kind"`
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	Findings  []Finding `json:"findings"`
	Bindings  []Branch  `json:"bindings"`
}

// Branch is one binding's share of an Explanation.
type Branch struct {
	Name    string       `json:"name"`
	Service string       `json:"service"`
	Pool    string       `json:"pool,omitempty"`
	Mode    v1beta1.Mode `json:"mode,omitempty"`
	Condition
	Findings []Finding `json:"findings"`
	Paths    []Path    `json:"paths"`
}

// WhatToExplain is the advice to someone who has named nothing that can be explained.
const WhatToExplain = "name one object, such as service/NAME, pod/NAME or deployment/NAME, or a pool or a target"

// ExplainNamed explains WORD/NAME. The word is a kind, or else the namespace of a binding, as in an alert.
// It can be both, as in ingress/web, and the kind then goes first.
func (s *Installation) ExplainNamed(ctx context.Context, word string, key client.ObjectKey) (Explanation, error) {
	kind, err := s.KindNamed(word)
	isKind := err == nil
	if isKind {
		var found Explanation
		if found, err = s.Explain(ctx, kind, key); err == nil {
			return found, nil
		}
	}
	binding := client.ObjectKey{Namespace: word, Name: key.Name}
	isBinding := s.Client.Get(ctx, binding, &v1beta1.TargetBinding{}) == nil
	if isBinding || !isKind && s.Client.Get(ctx, client.ObjectKey{Name: word}, &corev1.Namespace{}) == nil {
		return s.Explain(ctx, bindingKind, binding)
	}
	return Explanation{}, err
}

// Explain follows an object to the pools of its bindings. What the caller may not read is left out, and said.
func (s *Installation) Explain(
	ctx context.Context, kind schema.GroupVersionKind, key client.ObjectKey,
) (Explanation, error) {
	out := Explanation{
		Kind: Kind(strings.ToLower(kind.Kind)), Namespace: key.Namespace, Name: key.Name,
		Findings: []Finding{}, Bindings: []Branch{},
	}
	inv, err := s.load(ctx, []string{key.Namespace})
	if err != nil {
		return out, err
	}
	subject, err := inv.subjectOf(ctx, kind, key)
	if apierrors.IsNotFound(err) {
		const message = "there is no %s %s in namespace %s; check the name and --namespace"
		return out, fmt.Errorf(message, out.Kind, key.Name, key.Namespace)
	}
	if err != nil {
		return out, err
	}

	bindings := inv.sorted(subject.uses)
	unrelated := func(r remnant) bool { return !subject.concerns(r, bindings) }
	remnants := slices.DeleteFunc(inv.remnantsIn(key.Namespace), unrelated)
	keys := keysOf(bindings, remnants)
	faults := inv.sourceProblems(func(f fault) bool { return subject.suffers(f, bindings) })
	out.Findings = append(out.Findings, slices.Concat(subject.findings, faults)...)
	failed := slices.ContainsFunc(out.Findings, func(f Finding) bool { return f.Level == Failure })
	if len(keys) == 0 && !failed {
		out.Findings = append(out.Findings, subject.unbound)
	}
	out.Findings = append(out.Findings, s.controllerFindings(ctx, key.Namespace)...)
	if inv.ledgersErr != nil && len(bindings) > 0 {
		out.Findings = append(out.Findings, finding(Unknown, "owners", "%v", inv.ledgersErr))
	}
	var decided *dryRun
	if inv.ledgersErr == nil && len(keys) > 0 {
		// This takes the right to read every namespace. Without it, the status has the controller's last decisions.
		if r, err := inv.decide(ctx, keys); err == nil {
			decided = r
		}
	}
	for _, b := range bindings {
		branch, err := inv.branch(ctx, b, subject, decided)
		if err != nil {
			return out, fmt.Errorf("following TargetBinding %s: %w", b.Name, err)
		}
		branch.Paths = slices.DeleteFunc(branch.Paths, func(p Path) bool { return !subject.follows(p, branch.Mode) })
		branch.Findings = append(branch.Findings, inv.explainRules(ctx, b)...)
		out.Bindings = append(out.Bindings, branch)
	}
	for _, r := range remnants {
		former := r.branch(subject, decided)
		if at := slices.IndexFunc(out.Bindings, func(b Branch) bool { return b.Name == former.Name }); at >= 0 {
			out.Bindings[at].excuse(former)
		}
		out.Bindings = append(out.Bindings, former)
	}
	return out, nil
}

// controllerFindings says why no controller may be acting in a namespace.
func (s *Installation) controllerFindings(ctx context.Context, namespace string) (found []Finding) {
	if len(s.Watched) > 0 && !slices.Contains(s.Watched, namespace) {
		unwatched := finding(Failure, "controller", "Hawser does not watch namespace %s", namespace)
		found = append(found, unwatched.withFix("add it to the chart's namespaces, or to --namespaces"))
	}
	return append(found, s.leaderFindings(ctx)...)
}

// leaderFindings is empty unless no replica seems to act.
func (s *Installation) leaderFindings(ctx context.Context) []Finding {
	leader := s.leader(ctx)
	if leader.Level != Failure && leader.Level != Warning {
		return nil
	}
	// Without a Deployment the Lease may be missing only because we looked in the wrong place.
	if s.Deployment == nil {
		leader.Level = Warning
	}
	return []Finding{leader}
}

// say adds a finding, unless the binding's condition says the same.
func (b *Branch) say(level Level, subject, message string) {
	if message != b.Message {
		b.Findings = append(b.Findings, Finding{Level: level, Subject: subject, Message: message})
	}
}

// branch follows one binding. decided is nil if the engine could not be run.
func (inv *inventory) branch(
	ctx context.Context, b *v1beta1.TargetBinding, of subject, decided *dryRun,
) (Branch, error) {
	out := Branch{
		Name:      b.Name,
		Service:   b.Spec.Service.Name,
		Condition: shownCondition(b),
		Findings:  []Finding{},
		Paths:     []Path{},
	}
	if b.UID == "" {
		out.Message = "Hawser has not made this binding yet; if that lasts, run hawser check"
	}
	out.Findings = append(out.Findings, drainFindings(b)...)
	t := &trace{inventory: inv, binding: b, condition: conditionOf(b)}
	ref, query := t.readPool(ctx, &out)
	t.takeDecisions(decided, ref.PoolID)

	in, result, err := inv.resolve(ctx, ref, query)
	// Nodes are read last, and a tenant may not. Pods can be followed without them.
	if err != nil && (in.Service == nil || in.Pods == nil || !apierrors.IsForbidden(err)) {
		return out, err
	}
	t.input, t.result = in, result
	out.Mode = t.result.Mode
	if err != nil && out.Mode != v1beta1.ModePod && out.Mode != "" {
		out.say(Unknown, "nodes", err.Error())
		for _, problem := range b.Status.Problems {
			reason, fix := advise(problem)
			out.Paths = append(out.Paths,
				Path{Level: Failure, Target: problem.Target, Reason: problem.Reason + ": " + reason, Fix: fix})
		}
		return out, nil
	}
	if t.result.Err != nil {
		out.say(Failure, "service", t.result.Err.Message)
	}
	var pods corev1.PodList
	if in.Service != nil && len(in.Service.Spec.Selector) > 0 {
		selector := in.Service.Spec.Selector
		err := inv.Client.List(ctx, &pods, client.InNamespace(b.Namespace), client.MatchingLabels(selector))
		if err != nil {
			return out, err
		}
		if len(pods.Items) == 0 {
			none := finding(Failure, "service", "no pod has the labels %s", labels.Set(selector))
			none.Fix = "correct the Service's selector, or scale the workload up"
			out.Findings = append(out.Findings, none)
		}
	}
	out.Paths = t.paths(pods.Items)
	out.Findings = append(out.Findings, t.addFixes(out.Paths, of)...)
	out.Findings = append(out.Findings, t.protection(ctx, of)...)
	return out, nil
}

// readPool learns what the cloud and the ledgers say of the binding's pool, and returns the query for its targets.
func (t *trace) readPool(ctx context.Context, out *Branch) (cloud.Ref, resolve.Query) {
	b := t.binding
	ref, trouble := t.locate(ctx, b)
	if trouble == nil {
		t.reading = t.read(ctx, ref)
		trouble = t.err
	}
	ref.ID = cmp.Or(ref.ID, b.Status.Pool)
	out.Pool, t.held = cmp.Or(ref.ID, ref.Name), t.holdings(ref.PoolID)
	switch {
	case trouble == nil:
		t.findCheckSources(ctx, ref)
	case trouble.Reason == policy.ReasonRefused || trouble.Reason == cloud.ReasonInvalidARN:
		out.say(Failure, "pool", trouble.Message)
	case trouble.Message != out.Message:
		const unread = "it cannot be read from here, so health is what Hawser last reported: "
		out.say(Unknown, "pool", unread+trouble.Message)
	}
	query := resolve.Query{Binding: b, Traits: t.Clouds.TraitsOf(b), ReadPods: true, DropsPool: service.DropsPool}
	for _, contents := range t.ledgers {
		if contents.Pool != ref.PoolID {
			continue
		}
		if t.members == nil {
			t.info = contents.Info
		}
		if record, found := contents.Binding(client.ObjectKeyFromObject(b)); found {
			query.Recorded = record.LedgerBinding
		}
	}
	query.Info = t.info
	if t.members == nil && t.info.Family == "" && b.Status.Mode != "" && b.Status.ObservedGeneration == b.Generation {
		b.Spec.Mode = b.Status.Mode
	}
	if t.members == nil {
		ref.ID = "" // The cloud is asked nothing more.
	}
	return ref, query
}
