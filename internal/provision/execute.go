package provision

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"os"
	"time"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/kube"
	"hawser.dev/hawser/internal/metrics"
	"hawser.dev/hawser/internal/provision/driver"
	"hawser.dev/hawser/internal/provision/state"
	"hawser.dev/hawser/internal/provision/template"
	"hawser.dev/hawser/internal/provision/tofu"
)

// operation names a call of OpenTofu in logs and metrics.
type operation string

const (
	operationPlan    operation = "plan"
	operationApply   operation = "apply"
	operationDestroy operation = "destroy"
)

// workspace is a *tofu.Workspace, or a test's stand-in for one.
type workspace interface {
	Plan(ctx context.Context, destroy bool) (*tofu.Plan, error)
	Apply(ctx context.Context) error
	Providers() map[string]string
	Close()
}

// plannedRun is a plan, with the workspace in which it can be applied.
type plannedRun struct {
	operation operation
	workspace workspace
	plan      *tofu.Plan
}

// executor runs OpenTofu on a record's state, and stores the record. It gives up the turn while it waits for OpenTofu.
type executor struct {
	open    func(context.Context, tofu.Job) (workspace, error)
	drivers []driver.Driver
	save    func(context.Context) error
	history *history
	record  *state.Record
	log     *slog.Logger
}

// plan completes a job that has the module's variables and its state, and plans it. The caller closes the workspace.
func (e *executor) plan(
	ctx context.Context, op operation, module *template.Module, credentials string, job tofu.Job,
) (run plannedRun, err error) {
	job.Files, job.Environment, job.Providers = maps.Clone(module.Files), os.Environ(), e.record.Providers
	job.Save = func(ctx context.Context, saved []byte) error {
		e.history.turn.Lock()
		defer e.history.turn.Unlock()
		// A pass may have had the turn for longer than the caller allows for the write.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		e.record.Tofu = saved
		// Also without the lease: this is the only record of what the run built, and the store compares and swaps.
		return e.save(cloud.WithFence(ctx, func() error { return nil }))
	}
	if err := e.configureProviders(ctx, &job, module, credentials); err != nil {
		return run, err
	}

	start := time.Now()
	defer func() { observe(operationPlan, start, err) }()
	var opened workspace
	e.history.withoutTurn(func() { opened, err = e.open(ctx, job) })
	if err != nil {
		return run, err
	}
	if used := opened.Providers(); !maps.Equal(used, e.record.Providers) {
		e.log.Info("the providers' versions are pinned", "versions", used, "before", e.record.Providers)
		e.record.Providers = used
	}
	var plan *tofu.Plan
	e.history.withoutTurn(func() { plan, err = opened.Plan(ctx, op == operationDestroy) })
	if err != nil {
		opened.Close()
		return run, err
	}
	return plannedRun{op, opened, plan}, nil
}

// configureProviders gives a job every cloud's credentials. Only those that the module relies on have to exist.
func (e *executor) configureProviders(
	ctx context.Context, job *tofu.Job, m *template.Module, credentials string,
) error {
	for _, d := range e.drivers {
		traits := d.Traits()
		configured, used := m.Providers[traits.Provider]
		environment, settings, err := d.Environment(ctx, credentials, job.Environment)
		job.Environment = environment
		if used {
			job.Parallelism = max(job.Parallelism, traits.Parallelism)
		}
		if !used || configured {
			continue
		}
		if err != nil {
			return err
		}
		if settings != "" {
			job.Files["hawser_"+traits.Provider+".tf"] = settings
		}
	}
	return nil
}

// execute records a run before it starts, so that a kill cannot go unnoticed. It then calls before, and applies.
func (e *executor) execute(ctx context.Context, run plannedRun, before func() error) error {
	e.record.Fingerprint = ""
	e.record.Creating = run.plan.Addresses(func(c tofu.Change) bool { return c.Creates })
	if err := e.save(ctx); err != nil {
		return err
	}
	log := e.log.With("operation", string(run.operation), "plan", run.plan.Summary())
	log.Info("run started")
	start := time.Now()
	err := before()
	if err == nil {
		err = cloud.Fenced(ctx)
	}
	if err == nil {
		e.history.withoutTurn(func() { err = run.workspace.Apply(ctx) })
	}
	observe(run.operation, start, err)
	e.record.LastRun = state.Run{At: time.Now().UTC().Truncate(time.Second), Plan: run.plan.Summary()}
	if err != nil {
		e.record.LastRun.Error = kube.Clip(err.Error(), maxMessageSize)
		log.Warn("run failed", "duration", since(start), "error", err)
	}
	if errors.Is(err, tofu.ErrKilled) {
		return err
	}
	e.record.Creating = ""
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	return errors.Join(err, e.save(ctx))
}

func observe(op operation, start time.Time, err error) {
	result := "success"
	if err != nil {
		result = "error"
	}
	metrics.TofuRuns.WithLabelValues(string(op), result).Inc()
	metrics.TofuRunDuration.WithLabelValues(string(op)).Observe(time.Since(start).Seconds())
}

func since(start time.Time) string { return time.Since(start).Round(time.Millisecond).String() }
