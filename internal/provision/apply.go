package provision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"hawser.dev/hawser/internal/metrics"
	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/internal/provision/driver"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/render"
	"hawser.dev/hawser/internal/provision/state"
	"hawser.dev/hawser/internal/provision/template"
	"hawser.dev/hawser/internal/provision/tofu"
)

// applier carries out one run: the drivers' steps, with OpenTofu between them. It keeps the record in step with each.
type applier struct {
	executor *executor
	binder   *binder
	report   *reporter
	renderer *render.Renderer
	drivers  []driver.Driver
	dryRun   bool

	record    *state.Record
	approvals []string
	nodes     func() []model.Node
	// admitAgain is set if the firewall has to be looked at again, once members have left.
	admitAgain bool
}

func (a *applier) job(b *state.Blueprint, r *render.Rendering) *driver.Job {
	job := &driver.Job{
		Record: a.record, Class: b.Class, LoadBalancer: b.LoadBalancer,
		Approvals: a.approvals, Nodes: a.nodes, Save: a.executor.save,
	}
	if r != nil {
		job.Active, job.Current, job.OwnProvider = r.Driver.Name, r.Current, r.Providers
	}
	return job
}

// step is a method of driver.Driver, such as driver.Driver.Route.
type step func(driver.Driver, context.Context, *driver.Job) error

// take takes steps with every driver that has acted for this load balancer. A dry run takes none.
func (a *applier) take(ctx context.Context, job *driver.Job, steps ...step) error {
	for _, d := range a.drivers {
		if a.dryRun || !slices.Contains(a.record.Drivers, d.Traits().Name) {
			continue
		}
		for _, step := range steps {
			if err := step(d, ctx, job); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *applier) apply(ctx context.Context, b *state.Blueprint, r *render.Rendering) error {
	start, job := time.Now(), a.job(b, r)
	if err := a.prepare(ctx, b, r, job); err != nil {
		return err
	}
	owned, err := a.modulesState(job)
	if err != nil {
		return err
	}
	input := tofu.Job{Variables: r.Values, Secrets: r.Secrets, State: owned}
	run, err := a.executor.plan(ctx, operationApply, r.Module, b.Class.Credentials, input)
	if err != nil {
		return err
	}
	defer run.workspace.Close()
	plan := run.plan
	// A blueprint's hold has been approved by now.
	if b.Hold == nil || !b.Hold.LosesAddress {
		if err := guardAddress(plan, a.record, a.drivers, a.approvals); err != nil {
			return err
		}
	}
	if a.dryRun {
		changes := plan.Addresses(func(tofu.Change) bool { return true })
		a.report.log.Info("dry run: would apply", "plan", plan.Summary(), "changes", changes)
		return nil
	}
	drift := r.Fingerprint == a.record.Fingerprint
	if !plan.Empty() {
		if err := a.record.CheckSize(); err != nil {
			return problem.Errorf(problem.Invalid, model.ReasonLimit, "%v", err)
		}
		a.record.Blueprint = b
		if err := a.executor.execute(ctx, run, func() error { return a.retire(ctx, job, plan) }); err != nil {
			return err
		}
	}
	if err := a.putIntoService(ctx, b, r, job); err != nil {
		return err
	}

	metrics.LastSuccess.WithLabelValues("tofu").SetToCurrentTime()
	if plan.Empty() && drift {
		a.report.log.Debug("no drift", "duration", since(start))
		return nil
	}
	summary, address := plan.Summary(), a.record.Outputs.Address()
	a.report.log.Info("run finished", "plan", summary, "duration", since(start), "drift", drift, "address", address)
	if !plan.Empty() {
		a.report.announce(ctx, "Applied", fmt.Sprintf("%s; the address is %s", summary, address))
	}
	return nil
}

// retire lets go of what a plan deletes.
func (a *applier) retire(ctx context.Context, job *driver.Job, plan *tofu.Plan) error {
	if err := a.binder.giveUpRules(ctx, plan); err != nil {
		return err
	}
	return a.take(ctx, job,
		func(d driver.Driver, ctx context.Context, job *driver.Job) error { return d.Retire(ctx, job, plan) })
}

// modulesState returns the state without what the driver keeps by itself. The record changes only when the apply
// saves, so that the earlier module still has it all if the plan is held.
func (a *applier) modulesState(job *driver.Job) ([]byte, error) {
	built, err := a.record.State()
	if err != nil {
		return nil, err
	}
	for _, d := range a.drivers {
		if d.Traits().Name == job.Active && d.Disown(job, built) {
			return built.Encode()
		}
	}
	return a.record.Tofu, nil
}

// prepare clears up after earlier runs, and replaces the stand-ins in the driver's variable with real values.
func (a *applier) prepare(ctx context.Context, b *state.Blueprint, r *render.Rendering, job *driver.Job) error {
	if a.record.Blueprint == nil {
		a.record.Blueprint = b // Cleaning up needs its credentials from the first write on.
	} else if diff := template.Diff(a.record.Blueprint.Template, b.Template); diff != "" {
		a.report.log.Info("the template changed", "diff", diff)
	}
	a.reportUnfinished(ctx)
	if job.Active != "" && !slices.Contains(a.record.Drivers, job.Active) {
		a.record.Drivers = append(a.record.Drivers, job.Active)
	}
	upload := func(d driver.Driver, ctx context.Context, job *driver.Job) (err error) {
		if d.Traits().Name == job.Active {
			r.Values[job.Active], err = d.Prepare(ctx, job)
		}
		return err
	}
	err := a.take(ctx, job, driver.Driver.Recover, upload)
	refused, isRefusal := errors.AsType[*driver.RefusedError](err)
	if !isRefusal {
		return err
	}
	if a.record.Refused == nil {
		a.record.Refused = model.Refusals{}
	}
	a.record.Refused[refused.Fingerprint] = model.Refusal{Why: refused.Why, At: time.Now().UTC()}
	return cmp.Or[error](a.executor.save(ctx), problem.Errorf(problem.Invalid, model.ReasonCertificate, "%v", err))
}

// putIntoService sends requests to the pools that were built, and binds them.
func (a *applier) putIntoService(ctx context.Context, b *state.Blueprint, r *render.Rendering, job *driver.Job) error {
	built, err := a.record.State()
	if err != nil {
		return err
	}
	outputs, err := state.ReadOutputs(built, job.Active)
	if err == nil && r.Outputs["pools"] {
		err = a.binder.checkPools(b, outputs)
	}
	if err != nil {
		return problem.Errorf(problem.Invalid, render.ReasonTemplate, "%s: %v", b.Template.Origin, err)
	}
	a.record.Blueprint, a.record.Outputs, a.record.Creating = b, outputs, ""
	if err := a.executor.save(ctx); err != nil {
		return err
	}
	err = a.take(ctx, job, driver.Driver.Admit)
	if errors.Is(err, driver.ErrMembersRemain) {
		a.admitAgain = true
	} else if err != nil {
		return err
	}
	if err := a.take(ctx, job, driver.Driver.Route); err != nil {
		return err
	}
	first := a.record.Serving == nil
	a.record.Serving = model.Active(b.LoadBalancer)
	// A driver takes a load balancer that is not on record as serving for one without members.
	if first {
		if err := a.executor.save(ctx); err != nil {
			return err
		}
	}
	err = cmp.Or(a.binder.bind(ctx), a.take(ctx, job, driver.Driver.Tidy))
	if err == nil {
		a.record.Fingerprint = r.Fingerprint
	}
	return errors.Join(err, a.executor.save(ctx))
}

// recordUnchanged stores a blueprint that needs no run, because its module and variables are the applied ones.
func (a *applier) recordUnchanged(ctx context.Context, b *state.Blueprint) error {
	if a.dryRun {
		return nil
	}
	a.record.Blueprint, a.record.Serving = b, model.Active(b.LoadBalancer)
	return a.executor.save(ctx)
}

// switchRoutes moves requests to pools that exist.
func (a *applier) switchRoutes(ctx context.Context, wanted *state.Blueprint, r *render.Rendering) error {
	// If Hawser is killed half way, the next pass has a run put the routes in order.
	applied := a.record.Fingerprint
	a.record.Fingerprint = ""
	if err := a.executor.save(ctx); err != nil {
		return err
	}
	job := a.job(wanted, r)
	job.LoadBalancer = model.Switch(a.record.Serving, wanted.LoadBalancer)
	if err := a.take(ctx, job, driver.Driver.Route); err != nil {
		return err
	}
	a.record.Blueprint, a.record.Serving, a.record.Fingerprint = wanted, model.Active(wanted.LoadBalancer), applied
	a.report.log.Info("routes switched")
	return a.executor.save(ctx)
}

// reweigh applies a blueprint that differs from the last one only in its weights.
func (a *applier) reweigh(ctx context.Context, b *state.Blueprint) error {
	r, err := a.renderer.Render(a.record.Identity, b, a.nodes)
	if err != nil {
		return err
	}
	// If this ends half way, a run puts the weights in order.
	applied := a.record.Fingerprint
	a.record.Fingerprint = ""
	if err := a.executor.save(ctx); err != nil {
		return err
	}
	if err := a.take(ctx, a.job(b, r), driver.Driver.Weigh); err != nil {
		return err
	}
	a.record.Serving, _ = model.Reweigh(a.record.Serving, b.LoadBalancer)
	a.record.Blueprint, a.record.Fingerprint = b, applied
	a.report.log.Info("weights changed")
	return cmp.Or(a.executor.save(ctx), a.binder.bind(ctx))
}

// admit opens the firewall for a blueprint's pools, without a run.
func (a *applier) admit(ctx context.Context, b *state.Blueprint) error {
	return a.take(ctx, a.job(b, nil), driver.Driver.Admit)
}

// destroy works from the state, so that no template or input can block it.
func (a *applier) destroy(ctx context.Context) error {
	start, b := time.Now(), a.record.Blueprint
	if b == nil {
		return nil
	}
	a.reportUnfinished(ctx)
	last, err := a.renderer.Render(a.record.Identity, b, func() []model.Node { return nil })
	if err != nil {
		last = &render.Rendering{Module: &template.Module{}}
	}
	job := a.job(b, nil)
	job.LoadBalancer, job.OwnProvider = nil, last.Providers
	for _, d := range a.drivers {
		if err := d.Demolish(ctx, job); err != nil {
			return err
		}
	}
	summary, err := a.destroyState(ctx, last, b.Class.Credentials)
	if err != nil {
		return err
	}
	if err := a.take(ctx, job, driver.Driver.Sweep); err != nil {
		return err
	}
	a.report.log.Info("load balancer destroyed", "plan", summary, "duration", since(start))
	return nil
}

// destroyState has OpenTofu destroy what its state still holds.
func (a *applier) destroyState(ctx context.Context, last *render.Rendering, credentials string) (string, error) {
	built, err := a.record.State()
	if err != nil || len(built.IDs()) == 0 {
		return "nothing left for OpenTofu", err
	}
	module := template.Teardown(last.Module, built.Providers())
	input := tofu.Job{State: a.record.Tofu}
	if len(module.Variables) > 0 {
		input.Variables = last.Values
	}
	run, err := a.executor.plan(ctx, operationDestroy, module, credentials, input)
	if err != nil {
		return "", err
	}
	defer run.workspace.Close()
	return run.plan.Summary(), a.executor.execute(ctx, run, func() error { return a.binder.giveUpRules(ctx, run.plan) })
}

// reportUnfinished says what a killed run may have leaked, where no driver can look for it.
func (a *applier) reportUnfinished(ctx context.Context) {
	if a.record.Creating != "" && len(a.record.Drivers) == 0 {
		a.report.warnAll(ctx, "RunUnfinished", "a run was killed before it saved its state. "+
			"These may exist in the cloud without Hawser knowing, and need removing by hand: "+a.record.Creating)
	}
}
