// Package driver is the boundary between provisioning, which knows no cloud, and what one cloud needs around a run.
package driver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/state"
	"hawser.dev/hawser/internal/provision/tofu"
)

// Traits are the fixed facts about a driver.
type Traits struct {
	// Name is the variable by which a module asks for this driver, and the output by which it answers.
	Name string
	// Provider is the name of the cloud's provider. Parallelism is how many changes it should make at once, or zero.
	Provider    string
	Parallelism int
	// SwitchesRoutes says that Route moves requests. Otherwise an apply does.
	SwitchesRoutes bool
	// AddressTypes are the resource types that are a load balancer or its address. Losing one needs approval.
	AddressTypes []string
	// PoolID says in words what names a pool, for messages.
	PoolID string
}

// VersionVariable is the variable by which a module says that it knows the present form of its driver's value.
// A module without it is a copy of an earlier built-in one, and keeps getting what it was written for.
const VersionVariable, Version = "driver_version", 2

// Input is what a driver's value is made from.
type Input struct {
	Identity     model.Identity
	Class        config.Class
	LoadBalancer *model.LoadBalancer
	// Current means that the module declares VersionVariable.
	Current bool
}

// BuiltPool is an entry in a module's pools output.
type BuiltPool struct {
	ID string
	// Namespace is where its binding goes.
	Namespace string
	// Feed is the Service that the binding is for.
	Feed      model.Feed
	Blueprint *state.Blueprint
	Outputs   state.Outputs
}

// Health is what a cloud says of a pool that gets no requests yet.
type Health struct {
	Healthy bool
	// Settle is how long Healthy has to last before it can be believed.
	Settle time.Duration
}

// Describer is the part of a driver that does no I/O.
type Describer interface {
	Traits() Traits
	Limits(class config.Class) model.Limits
	// Value is the value of the driver's variable, with stand-ins for what has to be uploaded first.
	Value(in Input) (any, error)
	// Extras describes what the driver builds beside the module, for `hawser render`. It may be nil.
	Extras(in Input) (any, error)
}

// Driver does for one cloud what OpenTofu cannot. The steps are listed in the order of a run, and each can be
// repeated.
type Driver interface {
	Describer
	// PoolSpec starts the binding for a pool. It reports false for another cloud's.
	PoolSpec(pool BuiltPool) (v1beta1.TargetBindingSpec, bool)
	// Environment gives a run this cloud's credentials, in place of those in base. It returns the variables even with
	// an error. settings is a provider block for what they cannot say, or empty.
	Environment(ctx context.Context, credentials string, base []string) (variables []string, settings string, err error)

	// Recover adopts or removes what an earlier run left out of the state.
	Recover(ctx context.Context, job *Job) error
	// Prepare uploads what the module refers to, and returns the real Value.
	Prepare(ctx context.Context, job *Job) (any, error)
	// Disown drops from a copy of the state what an earlier module built and the driver now keeps by itself.
	// It reports whether there was any.
	Disown(job *Job, s *tofu.State) bool
	// Retire takes out of service what the plan is about to delete.
	Retire(ctx context.Context, job *Job, plan *tofu.Plan) error
	// Admit lets the load balancer reach the nodes. It also runs by itself when they change.
	// It returns ErrMembersRemain if all is done but for closing what members still use.
	Admit(ctx context.Context, job *Job) error
	// Check says whether a standby pool is healthy. counts are those of its binding, which has members.
	Check(ctx context.Context, job *Job, pool model.Pool, counts v1beta1.TargetCounts) (Health, error)
	// Route makes requests go where job.LoadBalancer says.
	Route(ctx context.Context, job *Job) error
	// Weigh gives the splits that exist the weights in job.LoadBalancer. It runs by itself, with no run.
	Weigh(ctx context.Context, job *Job) error
	// Tidy removes what nothing uses any more.
	Tidy(ctx context.Context, job *Job) error
	// Demolish comes before a destroy, and Sweep after it.
	Demolish(ctx context.Context, job *Job) error
	Sweep(ctx context.Context, job *Job) error
}

// Job is one load balancer, as a step sees it.
type Job struct {
	Record *state.Record
	Class  config.Class
	// LoadBalancer is nil during a destroy.
	LoadBalancer *model.LoadBalancer
	// Active names the driver that the module asks for. Others only clean up after an earlier module.
	Active string
	// Current is as in Input.
	Current bool
	// OwnProvider has the providers that the module configures itself. Hawser's credentials say nothing of those.
	OwnProvider map[string]bool
	Approvals   []string
	Nodes       func() []model.Node
	// Save stores Record.
	Save func(ctx context.Context) error
}

// Input returns what the job's value is made from.
func (j *Job) Input() Input {
	return Input{Identity: j.Record.Identity, Class: j.Class, LoadBalancer: j.LoadBalancer, Current: j.Current}
}

// ErrMembersRemain asks for Admit to be called again later.
var ErrMembersRemain = errors.New("members that are leaving still need the firewall open")

// RefusedError is how Recover and Prepare say that the cloud cannot use a certificate. The load balancer goes on without it.
type RefusedError struct {
	Fingerprint, Why string
}

func (e *RefusedError) Error() string { return e.Why }

// ReasonHeld is the reason of an error that an approval lifts.
const ReasonHeld = "PlanHeld"

// Hold returns nil if hash is among the approvals, and otherwise an error that says why and how to approve.
func Hold(approvals []string, hash, why string) error {
	if slices.Contains(approvals, hash) {
		return nil
	}
	return problem.Errorf(problem.Invalid, ReasonHeld,
		"%s. To go ahead, set the annotation %s=%s", why, annotation.IngressApprovePlan, hash)
}

// Adopt puts an object into a state by its ID alone. dependencies order a destroy that comes before any apply.
func Adopt(s *tofu.State, provider, resourceType, name string, key any, id string, dependencies ...string) bool {
	return s.Add(provider, resourceType, name, key, tofu.Instance{
		"schema_version": 0, "attributes": map[string]any{"id": id}, "dependencies": dependencies,
	})
}

// SaveState stores an edited state.
func (j *Job) SaveState(ctx context.Context, s *tofu.State) error {
	if err := j.Record.SetState(s); err != nil {
		return fmt.Errorf("encode the state: %w", err)
	}
	return j.Save(ctx)
}
