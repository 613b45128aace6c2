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
	// SwitchesRoutes says that Serve moves requests and renews certificates. Otherwise an apply does, and Serve only
	// sets weights and renews the certificates that keep their place.
	SwitchesRoutes bool
	// AddressTypes are the resource types that are a load balancer or its address. Losing one needs approval.
	AddressTypes []string
	// PoolID says in words what names a pool, for messages.
	PoolID string
}

// Input is what a driver's value is made from.
type Input struct {
	Identity     model.Identity
	Class        config.Class
	LoadBalancer *model.LoadBalancer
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

// Description is what a driver makes of an Input.
type Description struct {
	// Value is the value of the driver's variable, with stand-ins for what has to be uploaded first.
	Value any
	// Built is the part of Value that only a build can change.
	Built any
	// Extras is what the driver keeps beside the module, for `hawser render`. It may be nil.
	Extras any
}

// Describer is the part of a driver that does no I/O.
type Describer interface {
	Traits() Traits
	Limits(class config.Class) model.Limits
	Describe(in Input) (Description, error)
}

// Driver does for one cloud what OpenTofu cannot. Each step can be repeated.
type Driver interface {
	Describer
	Builder
	Server
}

// Builder has the steps around a run of OpenTofu.
type Builder interface {
	// Environment gives a run this cloud's credentials, in place of those in base. It returns the variables even with
	// an error. settings is a provider block for what they cannot say, or empty.
	Environment(ctx context.Context, credentials string, base []string) (variables []string, settings string, err error)
	// Prepare adopts or removes what an earlier run left out of the state, and uploads what the module refers to.
	Prepare(ctx context.Context, job *Job) (Preparation, error)
	// Demolish comes before a destroy, and what it returns after it. That may be nil.
	Demolish(ctx context.Context, job *Job) (sweep func(context.Context) error, err error)
}

// Preparation is what a driver adds to a run. Each field may be nil.
type Preparation struct {
	// Value is the real value of the driver's variable.
	Value any
	// State stands in for the stored one. It is without what an earlier module built and the driver keeps by itself.
	State *tofu.State
	// Retire takes out of service what the plan is about to delete.
	Retire func(context.Context, *tofu.Plan) error
}

// Server has the steps that need no run, and that go on while one is under way.
type Server interface {
	// PoolSpec starts the binding for a pool. It reports false for another cloud's.
	PoolSpec(pool BuiltPool) (v1beta1.TargetBindingSpec, bool)
	// Check says whether a standby pool is healthy. counts are those of one of its bindings, which has members.
	Check(ctx context.Context, job *Job, pool model.Pool, counts v1beta1.TargetCounts) (Health, error)
	// Serve makes one part of what has been built match job.LoadBalancer. A cloud that has no such part does nothing.
	Serve(ctx context.Context, job *Job, part Part) error
}

// CertificateStore is a driver whose Limits have FindsCertificates.
type CertificateStore interface {
	// StoredCertificates answers the method of model.Objects.
	StoredCertificates(ctx context.Context, credentials, host string) ([]string, error)
}

// Part is something that a Server keeps.
type Part int

const (
	// Firewall lets the load balancer reach the nodes. It gives ErrMembersRemain if all is done but for closing what
	// members still use.
	Firewall Part = iota
	// Certificates are those of the listeners that exist.
	Certificates
	// Weights are those of the splits that exist, where no binding carries them.
	Weights
	// Checks ends those that are stale. They would take every member out before a build has made the next pool.
	Checks
	// Routes send requests to the pools that exist, and open the listeners.
	Routes
	// Leftovers are what nothing uses any more. They are never served during a build, whose plan may name them.
	Leftovers
	// Record is the one part that goes the other way: it takes what the cloud serves already of job.LoadBalancer into a
	// record that may be older. It is never served during a build, which has its own copy of the state.
	Record
)

// Job is one load balancer, as a step sees it.
type Job struct {
	Record *state.Record
	Class  config.Class
	// LoadBalancer is nil during a destroy.
	LoadBalancer *model.LoadBalancer
	// KeepsAddress has a destroy leave the address to the user.
	KeepsAddress bool
	// Active names the driver that the module asks for. Others only clean up after an earlier module.
	Active string
	// Closed has the keys of the listeners that may not open yet.
	Closed map[string]bool
	// Verify asks Serve to read even what it has no reason to doubt.
	Verify bool
	// OwnProvider has the providers that the module configures itself. Hawser's credentials say nothing of those.
	OwnProvider map[string]bool
	Approvals   []string
	Nodes       func() []model.Node
	// Save stores Record.
	Save func(ctx context.Context) error
}

// Input returns what the job's value is made from.
func (j *Job) Input() Input {
	return Input{Identity: j.Record.Identity, Class: j.Class, LoadBalancer: j.LoadBalancer}
}

// ErrMembersRemain asks for the Firewall to be served again later.
var ErrMembersRemain = errors.New("members that are leaving still need the firewall open")

// RefusedError is how a step says that the cloud cannot use a certificate. The load balancer goes on without it.
type RefusedError struct {
	Fingerprint, Why string
}

func (e *RefusedError) Error() string { return e.Why }

// NoRoomError is how Serve says that the cloud will not take one route, or one pool's standby. The others can go on.
type NoRoomError struct {
	// Key is that of the route's match, or of the pool.
	Key string
	Err error
}

func (e *NoRoomError) Error() string { return e.Err.Error() }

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
