package inspect

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/api/v1beta1/drain"
	"hawser.dev/hawser/internal/access"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/binding/engine"
	"hawser.dev/hawser/internal/binding/kubeview"
	"hawser.dev/hawser/internal/binding/ledger"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/binding/source/service"
	"hawser.dev/hawser/internal/binding/source/tgb"
	"hawser.dev/hawser/internal/binding/status"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/kube"
)

// act is how much of the engine's time each act of a dry run gets:
// enough for its short waits and one routine read.
const act = 40 * time.Second

// dryRun runs the engine on the pools that the chosen namespaces bind, twice: as things are, and with the new
// targets healthy.
func (s *Installation) dryRun(
	ctx context.Context, chosen func(namespace string) bool, drains []*drain.Drain,
) (*dryRun, error) {
	r, err := s.newDryRun(ctx, func(key engine.Key) bool { return chosen(key.Namespace) }, drains)
	if err != nil {
		return nil, err
	}
	r.withRules = s.serves(access.SecurityGroups)
	return r, r.run(false, true)
}

// decide runs the engine on the pools of some bindings as things are now.
func (inv *inventory) decide(ctx context.Context, bindings []engine.Key) (*dryRun, error) {
	drains, err := readDrains(ctx, inv.Client, inv.Watched...)
	if err != nil {
		return nil, err
	}
	chosen := map[engine.Key]bool{}
	for _, key := range bindings {
		chosen[key] = true
	}
	r, err := inv.newDryRun(ctx, func(key engine.Key) bool { return chosen[key] }, drains)
	if err != nil {
		return nil, err
	}
	r.readings = inv.readings // So the decisions are about the members that the caller shows.
	return r, r.run(false)
}

// newDryRun reads all that bears on the pools of the chosen bindings.
func (s *Installation) newDryRun(
	ctx context.Context, chosen func(engine.Key) bool, drains []*drain.Drain,
) (*dryRun, error) {
	if s.serves(access.TargetGroupBindings) {
		_, err := s.Client.RESTMapper().RESTMapping(source.TargetGroupBinding.GVK().GroupKind())
		if err != nil {
			const message = "the cluster has no TargetGroupBindings (%w); leave out --target-group-bindings"
			return nil, fmt.Errorf(message, err)
		}
	}
	inv, err := s.load(ctx, s.Watched)
	if err != nil {
		return nil, err
	}
	if inv.ledgersErr != nil {
		return nil, inv.ledgersErr
	}
	r := &dryRun{
		inventory: inv, ctx: ctx, objects: inv.reader.Objects(ctx), drains: drains, pools: map[cloud.PoolID]*dryPool{},
		reports: map[engine.Key]engine.Report{}, drainReports: map[string]engine.DrainReport{},
	}
	r.view, err = s.idleView(ctx)
	if err != nil {
		return nil, err
	}
	r.labels, r.given = inv.focus(chosen)
	elsewhere := func(contents ledger.Contents) bool { return !r.labels[label(contents.Pool.ID)] }
	r.ledgers = slices.DeleteFunc(slices.Clone(inv.ledgers), elsewhere)
	r.stored = inv.ownRecords()
	return r, nil
}

// chosenPools returns the pools in question, in order.
func (r *dryRun) chosenPools() []cloud.PoolID {
	all := slices.SortedFunc(maps.Keys(r.pools), func(a, b cloud.PoolID) int { return cmp.Compare(a.ID, b.ID) })
	return slices.DeleteFunc(all, func(id cloud.PoolID) bool { return !r.labels[label(id.ID)] })
}

func (s *Installation) idleView(ctx context.Context) (*kubeview.View, error) {
	crd, err := kube.Definition(ctx, s.Client, kubeview.BindingCRD)
	var definition types.UID
	if crd != nil {
		definition = crd.UID
	}
	sources := map[source.Kind]source.Source{source.Service: &service.Controller{Uncached: s.Client}}
	if s.serves(access.TargetGroupBindings) {
		sources[source.TargetGroupBinding] = &tgb.Controller{Uncached: s.Client, Rival: &tgb.Rival{}}
	}
	if s.serves(access.Ingresses) {
		sources[source.Ingress] = source.WhileItExists{Reader: s.Client}
	}
	if s.serves(access.LoadBalancerServices) {
		sources[source.LoadBalancerService] = source.WhileItExists{Reader: s.Client}
	}
	if s.serves(access.Gateways) {
		sources[source.Gateway] = source.WhileItExists{Reader: s.Client}
	}
	config := kubeview.Config{Uncached: s.Client, Namespaces: s.Watched, Sources: sources}
	return kubeview.NewView(config, definition), err
}

// focus returns the labels of the chosen bindings' pools, and every binding that has a say in those pools.
func (inv *inventory) focus(chosen func(engine.Key) bool) (map[string]bool, []*v1beta1.TargetBinding) {
	uses := map[engine.Key][]string{}
	for key, b := range inv.bindings {
		if id := inv.poolOf(b); id != "" {
			uses[key] = []string{label(id)}
		}
	}
	for _, book := range inv.ledgers {
		for _, record := range book.Bindings {
			uses[record.Key()] = append(uses[record.Key()], label(book.Pool.ID))
		}
	}
	labels := map[string]bool{}
	for key, used := range uses {
		for _, l := range used {
			labels[l] = labels[l] || chosen(key)
		}
	}
	isChosen := func(l string) bool { return labels[l] }
	return labels, inv.sorted(func(b *v1beta1.TargetBinding) bool {
		key := client.ObjectKeyFromObject(b)
		return chosen(key) || slices.ContainsFunc(uses[key], isChosen)
	})
}

// run drives the engine on a clock of its own. Each act says whether the targets that it registered are healthy.
func (r *dryRun) run(acts ...bool) error {
	clouds := cloud.Clouds{}
	for name := range r.Clouds {
		clouds[name] = dryCloud{r, name}
	}
	dry := engine.New(engine.Config{
		DropsPool: service.DropsPool,
		Cluster:   dryCluster{r.view, r}, Ledgers: dryLedgers{r}, Clouds: clouds, Policy: r.Policy,
		Log: slog.New(slog.DiscardHandler), Firewall: r.firewall(),
		Stepped: func(id cloud.PoolID, step *plan.Result) {
			r.edit(id, func(p *dryPool) { p.note(step, r.healthy) })
		},
	})
	dry.SetDrains(r.drains)
	for _, b := range r.given {
		dry.Set(b)
	}
	now := time.Now()
	for _, healthy := range acts {
		r.healthy = healthy
		r.retire(dry)
		for end := now.Add(act); now.Before(end) && r.ctx.Err() == nil && r.failure == nil; {
			out := dry.Tick(now)
			for _, report := range out.Reports {
				r.reports[report.Key] = report
			}
			for _, report := range out.Drains {
				r.drainReports[report.Name] = report
			}
			if len(out.Ops) == 0 && out.Next.After(end) {
				now = end
			} else if len(out.Ops) == 0 && out.Next.After(now) {
				now = out.Next
			}
			// The engine orders a read and a write by their times, so no two steps share one.
			now = now.Add(time.Millisecond)
			for _, apply := range r.perform(out.Ops) {
				apply(now)
			}
		}
	}
	return cmp.Or(r.ctx.Err(), r.failure)
}

func (r *dryRun) perform(ops []engine.Op) []func(time.Time) {
	results := make([]func(time.Time), len(ops))
	var group errgroup.Group
	group.SetLimit(callsAtOnce)
	for i, op := range ops {
		group.Go(func() error {
			results[i] = op.Run(r.ctx)
			return nil
		})
	}
	_ = group.Wait() // An Op hands its error to the engine.
	return results
}

// retire deletes the bindings that their sources would delete by now.
func (r *dryRun) retire(dry *engine.Engine) {
	for key, successors := range r.unasked {
		if !slices.ContainsFunc(successors, func(next *v1beta1.TargetBinding) bool {
			if report, ok := r.reports[client.ObjectKeyFromObject(next)]; ok {
				next = next.DeepCopy()
				next.Status = status.Of(next, report)
			}
			return source.HoldsUp(next, r.bindings[key])
		}) {
			r.deleteBinding(dry, key)
			delete(r.reports, key)
		}
	}
}

// deleteBinding tells the engine of a deletion. It has to see a policy of Retain, which the ledger may lack so far.
func (r *dryRun) deleteBinding(dry *engine.Engine, key engine.Key) {
	b := r.bindings[key]
	retains := r.retaining[sourceOf(b)] || b.Spec.DeletionPolicy == v1beta1.DeletionRetain
	if !retains || !slices.Contains(r.given, b) {
		dry.Delete(key)
		return
	}
	b = b.DeepCopy()
	b.Spec.DeletionPolicy, b.DeletionTimestamp = v1beta1.DeletionRetain, new(metav1.Now())
	metav1.SetMetaDataAnnotation(&b.ObjectMeta, annotation.Retired, "true")
	dry.Set(b)
}
