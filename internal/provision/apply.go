package provision

import (
	"context"
	"fmt"
	"maps"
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
}

func (a *applier) job(b *state.Blueprint) *driver.Job {
	return &driver.Job{
		Record: a.record, Class: b.Class, LoadBalancer: b.LoadBalancer, Approvals: a.approvals, Save: a.executor.save,
	}
}

// driversOf returns those that have acted for a load balancer.
func driversOf(record *state.Record, all []driver.Driver) []driver.Driver {
	stranger := func(d driver.Driver) bool { return !slices.Contains(record.Drivers, d.Traits().Name) }
	return slices.DeleteFunc(slices.Clone(all), stranger)
}

// apply builds a blueprint. commit has the last word on the plan.
func (a *applier) apply(
	ctx context.Context, b *state.Blueprint, r *render.Rendering, commit func(*tofu.Plan) error,
) error {
	start, drift := time.Now(), r.Fingerprint == a.record.Fingerprint
	input, retirements, err := a.prepare(ctx, b, r)
	if err != nil {
		return refuseCertificate(ctx, a.record, a.executor.save, err)
	}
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
	if err := a.record.CheckSize(); err != nil && !plan.Empty() {
		return problem.Errorf(problem.Invalid, model.ReasonLimit, "%v", err)
	}
	if err := commit(plan); err != nil {
		return err
	}
	a.record.Blueprint = b
	if !plan.Empty() {
		if err := a.executor.execute(ctx, run, func() error { return a.retire(ctx, plan, retirements) }); err != nil {
			return err
		}
	}
	if err := a.takeOutputs(ctx, r); err != nil {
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

// retirement is a driver's Preparation.Retire.
type retirement = func(context.Context, *tofu.Plan) error

// retire lets go of what a plan deletes.
func (a *applier) retire(ctx context.Context, plan *tofu.Plan, retirements []retirement) error {
	for _, step := range append([]retirement{a.binder.giveUpRules}, retirements...) {
		if err := step(ctx, plan); err != nil {
			return err
		}
	}
	return nil
}

// prepare clears up after earlier runs, and replaces the stand-ins in the driver's variable with real values. A dry run
// takes no driver's step.
func (a *applier) prepare(
	ctx context.Context, b *state.Blueprint, r *render.Rendering,
) (input tofu.Job, retirements []retirement, err error) {
	if a.record.Blueprint == nil {
		a.record.Blueprint = b // Cleaning up needs its credentials from the first write on.
	} else if diff := template.Diff(a.record.Blueprint.Template, b.Template); diff != "" {
		a.report.log.Info("the template changed", "diff", diff)
	}
	a.reportUnfinished(ctx)
	input = tofu.Job{Variables: maps.Clone(r.Values), Secrets: r.Secrets}
	job := a.job(b)
	job.Active, job.OwnProvider = r.Driver.Name, r.Providers
	if job.Active != "" && !slices.Contains(a.record.Drivers, job.Active) {
		a.record.Drivers = append(a.record.Drivers, job.Active)
	}
	var disowned *tofu.State
	for _, d := range driversOf(a.record, a.drivers) {
		if a.dryRun {
			break
		}
		prepared, err := d.Prepare(ctx, job)
		if err != nil {
			return input, nil, err
		}
		if prepared.Retire != nil {
			retirements = append(retirements, prepared.Retire)
		}
		if d.Traits().Name == job.Active {
			input.Variables[job.Active], disowned = prepared.Value, prepared.State
		}
	}
	// The record changes only when the apply saves, so that the earlier module still has it all if the plan is held.
	input.State = a.record.Tofu
	if disowned != nil {
		input.State, err = disowned.Encode()
	}
	return input, retirements, err
}

// takeOutputs records what an apply has built, for the serve lane to put into service.
func (a *applier) takeOutputs(ctx context.Context, r *render.Rendering) error {
	b := a.record.Blueprint
	built, err := a.record.State()
	if err != nil {
		return err
	}
	outputs, err := state.ReadOutputs(built, r.Driver.Name)
	if err == nil && r.Outputs["pools"] {
		err = a.binder.checkPools(b, outputs)
	}
	if err != nil {
		return problem.Errorf(problem.Invalid, render.ReasonTemplate, "%s: %v", b.Template.Origin, err)
	}
	outputs.Listeners = b.LoadBalancer.ListenerKeys()
	a.record.Outputs, a.record.Creating, a.record.Fingerprint = outputs, "", r.Fingerprint
	takeAsBuilt(a.record, r)
	return a.executor.save(ctx)
}

// destroy works from the state, so that no template or input can block it.
func (a *applier) destroy(ctx context.Context, keepAddress bool) error {
	start, b := time.Now(), a.record.Blueprint
	if b == nil {
		return nil
	}
	a.reportUnfinished(ctx)
	last, err := a.renderer.Render(a.record.Identity, b, func() []model.Node { return nil })
	if err != nil {
		last = &render.Rendering{Module: &template.Module{}}
	}
	job := a.job(b)
	job.LoadBalancer, job.OwnProvider = nil, last.Providers
	job.KeepsAddress = keepAddress
	var sweeps []func(context.Context) error
	for _, d := range a.drivers {
		sweep, err := d.Demolish(ctx, job)
		if err != nil {
			return err
		}
		if sweep != nil {
			sweeps = append(sweeps, sweep)
		}
	}
	summary, err := a.destroyState(ctx, last, b.Class.Credentials)
	if err != nil {
		return err
	}
	for _, sweep := range sweeps {
		if err := sweep(ctx); err != nil {
			return err
		}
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
