package inspect

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1/drain"
	"hawser.dev/hawser/internal/access"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/binding/engine"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
)

// DrainPreview is what the engine would do if a Drain were written now.
type DrainPreview struct {
	// Pools are those in which the Drain changes something, or is kept from it.
	Pools    []DrainedPool `json:"pools"`
	Findings []Finding     `json:"findings"`
}

// DrainedPool is one pool's share of a DrainPreview.
type DrainedPool struct {
	Pool     string   `json:"pool"`
	Bindings []string `json:"bindings"`
	Leaving  []string `json:"leaving"`
	// Joining are not in the pool now, and would be registered.
	Joining []string `json:"joining"`
	// LeftOurs and LeftForeign count the targets that serve now, and would stay.
	LeftOurs    int `json:"leftOurs"`
	LeftForeign int `json:"leftForeign"`
	// Retiring counts the foreign targets that serve only until Exclusive may remove them. A Drain does not rely on them.
	Retiring int `json:"retiring,omitempty"`
	// Problem is why some of the Drain's targets would not leave.
	Problem string `json:"problem,omitempty"`
}

// Drains lists the cluster's Drains, and fails if it has no CRD for them.
func (s *Installation) Drains(ctx context.Context) ([]*drain.Drain, error) {
	served, err := access.ServesDrains(ctx, s.Kube)
	if err != nil {
		return nil, err
	}
	if !served {
		return nil, fmt.Errorf("the cluster lacks the CRD for Drains; %s", installDrainsFix)
	}
	return readDrains(ctx, s.Client)
}

// CheckDrainScope catches a mistyped name, whose Drain would leave the traffic where it is.
func (s *Installation) CheckDrainScope(ctx context.Context, spec drain.Spec) error {
	err := cmp.Or(
		s.checkDrained(ctx, "namespace", spec.Namespaces, &corev1.Namespace{}),
		s.checkDrained(ctx, "service", spec.Services, &corev1.Service{}),
		s.checkDrained(ctx, "node", spec.Nodes, &corev1.Node{}),
		s.checkDrained(ctx, "pod", spec.Pods, &corev1.Pod{}),
	)
	if err != nil || len(spec.Zones) == 0 {
		return err
	}
	known, err := s.zones(ctx)
	if err != nil {
		return fmt.Errorf("listing nodes for their zones: %w", err)
	}
	for _, zone := range spec.Zones {
		if !slices.ContainsFunc(known, func(name string) bool { return strings.EqualFold(name, zone) }) {
			return fmt.Errorf("no node of this cluster is in zone %q; by their labels, the zones are: %s",
				zone, cmp.Or(strings.Join(known, ", "), "none"))
		}
	}
	return nil
}

// checkDrained makes sure that objects exist, and are in a namespace that Hawser watches.
func (s *Installation) checkDrained(ctx context.Context, kind string, names []string, obj client.Object) error {
	for _, name := range names {
		key := client.ObjectKey{Name: name}
		if namespace, own, namespaced := strings.Cut(name, "/"); namespaced && (kind == "service" || kind == "pod") {
			key = client.ObjectKey{Namespace: namespace, Name: own}
		} else if namespaced {
			return fmt.Errorf("there is no %s %q in this cluster; a %s's name has no slash", kind, name, kind)
		}
		namespace := cmp.Or(key.Namespace, name)
		switch err := s.Client.Get(ctx, key, obj); {
		case apierrors.IsNotFound(err):
			return fmt.Errorf("there is no %s %q in this cluster; check the name and the context", kind, name)
		case err != nil:
			return fmt.Errorf("reading %s %q: %w", kind, name, err)
		case kind != "node" && len(s.Watched) > 0 && !slices.Contains(s.Watched, namespace):
			return fmt.Errorf("Hawser does not watch namespace %s, only %s", namespace, some(s.Watched))
		}
	}
	return nil
}

// zones returns the names and IDs of the nodes' zones.
func (s *Installation) zones(ctx context.Context) ([]string, error) {
	known := map[string]bool{}
	err := list(ctx, s.Client, nil, func(page *corev1.NodeList) {
		for _, node := range page.Items {
			known[node.Labels[corev1.LabelTopologyZone]] = true
			known[node.Labels[annotation.ZoneID]] = true
		}
	})
	delete(known, "")
	return slices.Sorted(maps.Keys(known)), err
}

// PreviewDrain runs the engine as Plan does, with d in place of any Drain of its name. It writes nothing.
func (s *Installation) PreviewDrain(ctx context.Context, d *drain.Drain) (DrainPreview, error) {
	drains, err := readDrains(ctx, s.Client, s.Watched...)
	if err != nil {
		return DrainPreview{}, err
	}
	sameName := func(other *drain.Drain) bool { return other.Name == d.Name }
	others := slices.DeleteFunc(slices.Clone(drains), sameName)
	// Targets come back in the namespaces that it no longer covers.
	at := slices.IndexFunc(drains, sameName)
	chosen := func(namespace string) bool { return covers(d, namespace) || at >= 0 && covers(drains[at], namespace) }
	r, err := s.dryRun(ctx, chosen, append(others, d))
	if err != nil {
		return DrainPreview{}, err
	}

	out := DrainPreview{Pools: []DrainedPool{}, Findings: []Finding{}}
	problems := map[string]string{}
	for _, problem := range r.drainReports[d.Name].Problems {
		problems[problem.Subject] = problem.Message
		if problem.Reason == engine.ReasonNothingMatches {
			out.Findings = append(out.Findings, finding(Warning, problem.Subject, "%s", problem.Message))
		}
	}
	for _, id := range r.chosenPools() {
		p := r.pools[id]
		if p.err != nil {
			out.Findings = append(out.Findings, finding(Unknown, label(id.ID),
				"it cannot be read from here, so what would leave it is not shown: %s", p.err.Message))
			continue
		}
		drained := p.preview(id)
		drained.Problem = problems[id.ID]
		if len(drained.Leaving)+len(drained.Joining) > 0 || drained.Problem != "" {
			out.Pools = append(out.Pools, drained)
		}
	}
	out.Findings = append(out.Findings, s.leaderFindings(ctx)...)
	return out, nil
}

// preview words the engine's decisions for someone who is about to drain.
func (p *dryPool) preview(id cloud.PoolID) DrainedPool {
	out := DrainedPool{Pool: id.ID, Bindings: p.boundBy(), Leaving: []string{}, Joining: []string{}}
	for _, t := range cloud.SortedTargets(p.outcomes) {
		switch o := p.outcomes[t]; {
		case o.Action == plan.Register && !p.holds(t):
			out.Joining = append(out.Joining, t.String())
		case o.Action == plan.Remove && o.Fact == resolve.Drained && p.holds(t):
			out.Leaving = append(out.Leaving, t.String())
		case o.Action == plan.Remove || !p.members[t].Serves():
		case o.Fact == resolve.NotOurs || o.Fact == resolve.Unwelcome:
			out.Retiring++
		case o.Action == plan.Ignore:
			out.LeftForeign++
		default:
			out.LeftOurs++
		}
	}
	return out
}
