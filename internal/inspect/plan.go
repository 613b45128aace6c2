package inspect

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/internal/access"
	"hawser.dev/hawser/internal/binding/engine"
	"hawser.dev/hawser/internal/binding/ledger"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// Plan is what a Hawser that started now would do.
type Plan struct {
	Pools    []PoolPlan   `json:"pools"`
	Rules    []RuleChange `json:"rules,omitempty"`
	Findings []Finding    `json:"findings"`
}

// PoolPlan is one pool's share of a Plan.
type PoolPlan struct {
	Pool     string   `json:"pool"`
	Bindings []string `json:"bindings"`
	Changes  []Change `json:"changes"`
	// Unchanged counts our targets that stay, and Foreign the others that do.
	Unchanged int `json:"unchanged"`
	Foreign   int `json:"foreign"`
	// Drained counts the targets that Drains take, or have taken.
	Drained int32    `json:"drained,omitempty"`
	Drains  []string `json:"drains,omitempty"`
}

// Action is what happens to a target.
type Action string

// The actions. An adopted target is in the pool already, and becomes Hawser's to remove.
const (
	Register   Action = "register"
	Adopt      Action = "adopt"
	Deregister Action = "deregister"
	// Hold keeps a target that is no longer wanted.
	Hold Action = "hold"
)

// Change is one action.
type Change struct {
	Action Action `json:"action"`
	Target string `json:"target"`
	Pod    string `json:"pod,omitempty"`
	// Health is empty for a target that is not in the pool.
	Health cloud.State `json:"health,omitempty"`
	Reason plan.Reason `json:"reason"`
	// Cause is why a target is no longer wanted, and Detail is the engine's whole decision.
	Cause  resolve.Cause `json:"cause,omitempty"`
	Detail string        `json:"detail,omitempty"`
	// Later means that it waits until the new targets are healthy.
	Later bool `json:"later,omitempty"`
}

// Plan runs the engine on the pools that a namespace binds, or on all. It writes nothing.
func (s *Installation) Plan(ctx context.Context, namespace string) (Plan, error) {
	if namespace != "" && len(s.Watched) > 0 && !slices.Contains(s.Watched, namespace) {
		return Plan{}, fmt.Errorf("Hawser does not watch namespace %s; "+
			"to see what it would do there, list it in --namespaces", namespace)
	}
	drains, err := readDrains(ctx, s.Client, s.Watched...)
	if err != nil {
		return Plan{}, err
	}
	chosen := func(ns string) bool { return namespace == "" || ns == namespace }
	r, err := s.dryRun(ctx, chosen, drains)
	if err != nil {
		return Plan{}, err
	}

	out := Plan{Pools: []PoolPlan{}, Findings: []Finding{}}
	out.Findings = append(out.Findings, r.sourceProblems(func(f fault) bool { return chosen(f.Namespace) })...)
	for _, id := range r.chosenPools() {
		switch p := r.pools[id]; {
		case p.err != nil:
			subject := strings.Join(append([]string{id.ID}, p.boundBy()...), ", bound by ")
			out.Findings = append(out.Findings, finding(Failure, subject, "%s", p.err.Message))
		case p.members != nil:
			planned := p.plan(id)
			planned.Drains, planned.Drained = r.drainsOf(p)
			out.Pools = append(out.Pools, planned)
		}
	}
	for _, b := range r.given {
		if err := r.reports[client.ObjectKeyFromObject(b)].Err; err != nil && chosen(b.Namespace) {
			f := Finding{Level: Failure, Subject: "TargetBinding " + nameOf(b), Message: err.Message}
			if err.Kind == problem.Wait && err.Reason != problem.ReasonCloudError {
				f.Level = Warning
			}
			out.Findings = append(out.Findings, f)
		}
	}
	out.Rules = r.ruleChanges()
	out.Findings = append(out.Findings, r.ledgerFindings(r.ledgers)...)
	out.Findings = append(out.Findings, r.drainProblems()...)
	if s.serves(access.TargetGroupBindings) {
		running, _ := s.rivalRuns(ctx)
		if running {
			out.Findings = append(out.Findings, finding(Warning, "TargetGroupBindings",
				"the AWS Load Balancer Controller is running; this is what Hawser would do once it has stopped"))
		}
	}
	out.Findings = append(out.Findings, s.notPlanned(ctx, namespace)...)
	return out, nil
}

// drainsOf returns the Drains that bear on a pool, and how many targets they take.
func (r *dryRun) drainsOf(p *dryPool) (names []string, drained int32) {
	for key := range p.bindings {
		if reported := r.reports[key].Status; reported != nil {
			names = append(names, reported.Drains...)
			drained += reported.Targets.Drained
		}
	}
	slices.Sort(names)
	return slices.Compact(names), drained
}

// drainProblems names the pools from which a Drain would take less than it matches.
func (r *dryRun) drainProblems() (found []Finding) {
	for _, d := range r.drains {
		for _, p := range r.drainReports[d.Name].Problems {
			if (p.Reason == engine.ReasonNothingElseServes || p.Reason == engine.ReasonLastInZone) &&
				r.labels[label(p.Subject)] {
				found = append(found, finding(Warning, "Drain "+d.Name, "%s: %s", label(p.Subject), p.Message))
			}
		}
	}
	return found
}

func (p *dryPool) boundBy() []string {
	names := []string{}
	for key := range p.bindings {
		names = append(names, key.String())
	}
	slices.Sort(names)
	return names
}

// plan words the engine's decisions. One that would change nothing in the pool is left out.
func (p *dryPool) plan(id cloud.PoolID) PoolPlan {
	out := PoolPlan{Pool: id.ID, Bindings: p.boundBy(), Changes: []Change{}}
	for _, t := range cloud.SortedTargets(p.outcomes) {
		o := p.outcomes[t]
		c := Change{Target: t.String(), Pod: o.Pod, Health: p.members[t].State, Reason: o.Reason, Later: o.later}
		switch present := p.holds(t); {
		case o.Action == plan.Register && !present:
			c.Action = Register
		case !present:
			continue
		case o.Action == plan.Adopt:
			c.Action = Adopt
		case o.Action == plan.Remove:
			c.Action = Deregister
		case o.Action == plan.Keep:
			c.Action, c.Later = Hold, false
		case o.Action == plan.Ignore:
			out.Foreign++
			continue
		default:
			out.Unchanged++
			continue
		}
		// The reason says all there is to say of a foreign target that leaves.
		if c.Action == Hold || c.Reason == plan.Unwanted {
			c.Cause, c.Detail = o.Cause(), o.String()
		}
		out.Changes = append(out.Changes, c)
	}
	return out
}

// ledgerFindings lists the ledgers that are not acted on.
func (inv *inventory) ledgerFindings(books []ledger.Contents) (found []Finding) {
	for _, book := range books {
		if book.Err != nil {
			found = append(found, Finding{Level: Failure, Subject: "ledgers", Message: book.Err.Message})
		} else if !inv.store.Ours(book) {
			f := finding(Warning, "ledgers", "TargetLedger %s is another cluster's, "+
				"so its targets are left alone and Exclusive removes nothing from %s", book.Name, book.Pool.ID)
			const fix = "if that cluster is gone, run hawser release --ledger %s; if not, delete the ledger"
			found = append(found, f.withFix(fix, book.Name))
		}
	}
	return found
}
