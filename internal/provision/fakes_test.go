package provision

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/internal/provision/driver"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/render"
	"hawser.dev/hawser/internal/provision/state"
	"hawser.dev/hawser/internal/provision/template"
	"hawser.dev/hawser/internal/provision/tofu"
)

const (
	namespace, balancerID = "shop", "0123456789abcdef"
	address               = "192.0.2.1"
	// backendKey is the annotation by which an owner asks for the load balancer, with the name of its one backend.
	backendKey = "test/backend"

	module = `
variable "fake" {}
variable "http_listeners" {}
variable "pools" {}
output "lb_ip" { value = "" }
output "pools" { value = {} }`
)

// serviceFrontEnd makes Services the owners, which shows that the reconciler needs no Ingress.
type serviceFrontEnd struct {
	FrontEnd    // Only Add calls Watch.
	definitions *Definitions
}

func (f serviceFrontEnd) Definitions(context.Context, client.Reader) (Definitions, error) {
	return *f.definitions, nil
}

func (serviceFrontEnd) Kind() source.Kind { return source.LoadBalancerService }

func (serviceFrontEnd) Read(ctx context.Context, reader client.Reader, key types.NamespacedName) (Snapshot, error) {
	var list corev1.ServiceList
	err := reader.List(ctx, &list, client.InNamespace(key.Namespace))
	snapshot := Snapshot{Blueprint: blueprintOf}
	for _, service := range list.Items {
		switch {
		case service.Annotations[backendKey] != "" && service.DeletionTimestamp == nil:
			snapshot.Owners = append(snapshot.Owners, Owner{Object: &service})
		case slices.Contains(Joined(source.LoadBalancerService, &service), key.Name):
			snapshot.Leavers = append(snapshot.Leavers, Owner{Object: &service})
		default:
			snapshot.Others = append(snapshot.Others, Owner{Object: &service})
		}
	}
	return snapshot, err
}

func blueprintOf(owners []Owner, _ *state.Record, _ render.Cluster) (*state.Blueprint, []model.Problem, error) {
	backend := owners[0].Object.GetAnnotations()[backendKey]
	if backend == "invalid" {
		found := model.Problem{
			Owner:   owners[0].Object.GetName(),
			Reason:  model.ReasonBackend,
			Message: "no such backend",
		}
		return nil, []model.Problem{found}, problem.Errorf(problem.Invalid, model.ReasonNotBuilt, "nothing is changed")
	}
	pool := model.NewPool(model.HTTP, backend, corev1.ServicePort{Port: 80}, false)
	return &state.Blueprint{
		Template:     template.Source{Origin: "the test", Files: map[string]string{"main.tf": module}},
		LoadBalancer: &model.LoadBalancer{Pools: []model.Pool{pool}, Default: &model.Backend{Pool: pool.Key}},
	}, nil, nil
}

func (serviceFrontEnd) Admit(Owner, *state.Record, render.Cluster) *problem.Error { return nil }

func (serviceFrontEnd) Identity(_ Owner, clusterUID string) model.Identity {
	return model.Identity{
		ID:        balancerID,
		Namespace: namespace,
		Cluster:   clusterUID,
		Kind:      string(source.LoadBalancerService),
	}
}

func (serviceFrontEnd) Address(owner client.Object) string {
	for _, entry := range owner.(*corev1.Service).Status.LoadBalancer.Ingress {
		return entry.IP
	}
	return ""
}

func (f serviceFrontEnd) Publish(owner client.Object, record *state.Record, _ []model.Problem) bool {
	changed := f.Address(owner) != record.Outputs.IP
	owner.(*corev1.Service).Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: record.Outputs.IP}}
	return changed
}

func (f serviceFrontEnd) Unpublish(owner client.Object, _ *state.Record) bool {
	changed := f.Address(owner) != ""
	owner.(*corev1.Service).Status.LoadBalancer.Ingress = nil
	return changed
}

// fakeCloud is both the driver and OpenTofu. It notes each step that is taken.
type fakeCloud struct {
	mu     sync.Mutex
	steps  []string
	served map[driver.Part]int
	// defaultPool is where requests go.
	defaultPool string
	// during, if set, is called in the middle of the next step of that name.
	during map[string]func()
	// change is what each plan holds, and applyErr what each apply returns.
	change   tofu.Change
	applyErr error
	health   driver.Health
}

func (c *fakeCloud) note(step string) error {
	c.mu.Lock()
	c.steps = append(c.steps, step)
	during := c.during[step]
	delete(c.during, step)
	c.mu.Unlock()
	if during != nil {
		during()
	}
	return nil
}

func (*fakeCloud) Traits() driver.Traits {
	return driver.Traits{Name: "fake", SwitchesRoutes: true, AddressTypes: []string{"fake_address"}}
}

func (*fakeCloud) Limits(config.Class) model.Limits { return model.Limits{} }

func (*fakeCloud) Describe(driver.Input) (driver.Description, error) {
	return driver.Description{Value: "", Built: ""}, nil
}

func (*fakeCloud) PoolSpec(pool driver.BuiltPool) (v1beta1.TargetBindingSpec, bool) {
	return v1beta1.TargetBindingSpec{Octavia: &v1beta1.OctaviaPool{PoolID: pool.ID}}, pool.ID != ""
}

func (*fakeCloud) Environment(_ context.Context, _ string, base []string) ([]string, string, error) {
	return base, "", nil
}

func (c *fakeCloud) Prepare(context.Context, *driver.Job) (driver.Preparation, error) {
	return driver.Preparation{Value: ""}, c.note("prepare")
}

func (c *fakeCloud) Demolish(context.Context, *driver.Job) (func(context.Context) error, error) {
	return func(context.Context) error { return c.note("sweep") }, c.note("demolish")
}

func (c *fakeCloud) Check(context.Context, *driver.Job, model.Pool, v1beta1.TargetCounts) (driver.Health, error) {
	return c.health, nil
}

// Serve notes only what changes where requests go, and counts the rest.
func (c *fakeCloud) Serve(_ context.Context, job *driver.Job, part driver.Part) error {
	c.mu.Lock()
	c.served[part]++
	moved := part == driver.Routes && c.defaultPool != job.LoadBalancer.DefaultPool()
	if moved {
		c.defaultPool = job.LoadBalancer.DefaultPool()
	}
	c.mu.Unlock()
	if moved {
		return c.note("route:" + job.LoadBalancer.DefaultPool())
	}
	return nil
}

type fakeWorkspace struct {
	cloud *fakeCloud
	job   tofu.Job
}

func (w fakeWorkspace) Close() {}

func (w fakeWorkspace) Providers() map[string]string { return nil }

func (w fakeWorkspace) Plan(context.Context, bool) (*tofu.Plan, error) {
	return &tofu.Plan{Changes: []tofu.Change{w.cloud.change}}, w.cloud.note("plan")
}

func (w fakeWorkspace) Apply(ctx context.Context) error {
	if err := cmp.Or(w.cloud.note("apply"), w.cloud.applyErr); err != nil {
		return err
	}
	ids := map[string]string{}
	pools, _ := w.job.Variables["pools"].(map[string]any)
	for key := range pools {
		ids[key] = "id-" + key
	}
	output, err := json.Marshal(ids)
	if err != nil {
		return err
	}
	instances := `{"attributes": {"id": "lb"}}`
	for _, id := range ids {
		instances += fmt.Sprintf(`, {"attributes": {"id": %q}}`, id)
	}
	return w.job.Save(ctx, fmt.Appendf(nil, `{"version": 4, "outputs": {"lb_ip": {"value": %q}, "pools": {"value": %s}},
		"resources": [{"mode": "managed", "instances": [%s]}]}`, address, output, instances))
}

// world is a reconciler with a fake API server and a fake cloud.
type world struct {
	*testing.T
	*reconciler
	cloud       *fakeCloud
	definitions Definitions
	// buildEnded has an entry for each build that has ended since the last look.
	buildEnded chan struct{}
}

// fakeIndexer hands the indexes that a manager would get to a fake client.
type fakeIndexer struct{ *fake.ClientBuilder }

func (f fakeIndexer) IndexField(_ context.Context, obj client.Object, field string, values client.IndexerFunc) error {
	f.WithIndex(obj, field, values)
	return nil
}

func newWorld(t *testing.T) *world {
	w := &world{T: t, cloud: &fakeCloud{change: tofu.Change{Address: "fake_pool.this", Creates: true}}}
	w.cloud.health.Healthy, w.cloud.served, w.cloud.during = true, map[driver.Part]int{}, map[string]func(){}
	w.buildEnded = make(chan struct{}, 100)
	scheme := runtime.NewScheme()
	w.must(corev1.AddToScheme(scheme))
	w.must(v1beta1.AddToScheme(scheme))
	builder := fake.NewClientBuilder().WithScheme(scheme)
	w.must(source.Index(t.Context(), fakeIndexer{builder}))
	api := builder.Build()
	cfg, _, err := config.Parse([]byte("cluster-name: test"))
	w.must(err)

	w.reconciler = &reconciler{
		Options: Options{
			Renderer: &render.Renderer{Config: cfg, Drivers: []driver.Describer{w.cloud}},
			Drivers:  []driver.Driver{w.cloud},
			Store:    state.Store{Reader: api, Writer: api, Namespace: "hawser", Cluster: "cluster"},
			Log:      slog.New(slog.DiscardHandler),
		},
		frontEnd: serviceFrontEnd{definitions: &w.definitions}, client: api, reader: api,
		tracker: newTracker(nil, nil), limiter: newLimiter(cfg.Runs),
		open: func(_ context.Context, job tofu.Job) (workspace, error) { return fakeWorkspace{w.cloud, job}, nil },
	}
	w.tracker.start(t.Context(), func(reconcile.Request) { w.buildEnded <- struct{}{} })
	w.addOwner("web", "one")
	return w
}

// newServingWorld has built the load balancer of the owner web, with the backend one.
func newServingWorld(t *testing.T) *world {
	w := newWorld(t)
	w.pass()
	w.fillPools()
	w.pass()
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) expect(what string, got, want any) {
	w.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		w.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// pass reconciles, and again after each build. It returns the steps that the cloud saw.
func (w *world) pass() string {
	w.Helper()
	w.cloud.steps = nil
	for w.reconcileOnce(); w.awaitBuild(); {
		w.reconcileOnce()
	}
	return strings.Join(w.cloud.steps, " ")
}

func (w *world) reconcileOnce() {
	w.Helper()
	_, err := w.Reconcile(w.Context(), Request(namespace, balancerID))
	w.must(err)
}

// awaitBuild reports false if the last pass has started none. A build holds the limiter's lock until it has asked for
// the next pass.
func (w *world) awaitBuild() bool {
	// A writer that waits would turn away the passes that a test makes in the middle of a build.
	for !w.limiter.stopped() && !w.limiter.passes.TryLock() {
		time.Sleep(time.Millisecond)
	}
	if !w.limiter.stopped() {
		w.limiter.passes.Unlock()
	}
	select {
	case <-w.buildEnded:
		return true
	default:
		return false
	}
}

func (w *world) history() *history {
	stored, _ := w.histories.Load(Request(namespace, balancerID))
	return stored.(*history)
}

func (w *world) addOwner(name, backend string) {
	w.must(w.client.Create(w.Context(), &corev1.Service{ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace, Name: name, UID: types.UID(name), Annotations: map[string]string{backendKey: backend},
	}}))
}

// owner returns nil for one that is gone.
func (w *world) owner(name string) *corev1.Service {
	service := &corev1.Service{}
	err := w.client.Get(w.Context(), client.ObjectKey{Namespace: namespace, Name: name}, service)
	w.must(client.IgnoreNotFound(err))
	if err != nil {
		return nil
	}
	return service
}

func (w *world) annotate(key, value string) {
	owner := w.owner("web")
	owner.Annotations[key] = value
	w.must(w.client.Update(w.Context(), owner))
}

func (w *world) record() *state.Record {
	record, err := w.Store.Load(w.Context(), balancerID)
	w.must(err)
	return record
}

func (w *world) events(reason string) []string {
	var list corev1.EventList
	w.must(w.client.List(w.Context(), &list))
	var messages []string
	for _, event := range list.Items {
		if event.Reason == reason {
			messages = append(messages, event.Message)
		}
	}
	return messages
}

// bindings lists each as its owner and its Service.
func (w *world) bindings() []string {
	var list v1beta1.TargetBindingList
	w.must(w.client.List(w.Context(), &list))
	var found []string
	for _, binding := range list.Items {
		if binding.DeletionTimestamp == nil {
			found = append(found, binding.OwnerReferences[0].Name+":"+binding.Spec.Service.Name)
		}
	}
	slices.Sort(found)
	return found
}

// fillPools does the engine's work.
func (w *world) fillPools() {
	var list v1beta1.TargetBindingList
	w.must(w.client.List(w.Context(), &list))
	for _, binding := range list.Items {
		if binding.DeletionTimestamp != nil {
			binding.Finalizers = nil
		}
		binding.Status.ObservedGeneration = binding.Generation
		binding.Status.Targets = v1beta1.TargetCounts{Wanted: 1, Registered: 1, Healthy: 1}
		w.must(w.client.Update(w.Context(), &binding))
	}
}
