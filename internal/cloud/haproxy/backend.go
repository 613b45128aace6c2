// Package haproxy fills the backends of HAProxies through their Runtime API.
//
// A pool is one backend on every node of a set. The nodes share nothing, and a reload makes one forget what it was told.
// So this package remembers what each should have, and tells it again whenever it meets a new process. The engine
// sees one pool: list.go joins what the nodes say.
package haproxy

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/cloud/haproxy/socket"
	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/problem"
)

// Cluster is what the backend needs of Kubernetes.
type Cluster struct {
	// ID tells this cluster's servers from those of others.
	ID func(context.Context) (string, error)
	// ReadSecret reads one in Hawser's namespace.
	ReadSecret func(ctx context.Context, name string) (map[string][]byte, error)
}

// Backend implements cloud.Backend.
type Backend struct {
	cluster    Cluster
	drainDelay time.Duration
	sets       map[string]*set

	mu sync.Mutex
	// owner is empty until the cluster's ID has been read.
	owner socket.Owner
}

// New returns the backend for the configuration's sets. It does no I/O.
func New(cfg *config.Config, cluster Cluster, log *slog.Logger) *Backend {
	// HAProxy stops sending at once. The delay covers a leader's crash, and the requests that are under way.
	b := &Backend{
		cluster:    cluster,
		drainDelay: ptr.Deref(cfg.DrainDelays.HAProxy, 20*time.Second),
		sets:       map[string]*set{},
	}
	for name, settings := range cfg.HAProxy {
		b.sets[name] = newSet(name, settings, cluster, log)
	}
	return b
}

var timings = cloud.Timings{
	// A write shows at once. These only allow for the moment of a reload.
	RegisterLag: time.Second, DeregisterLag: time.Second, HealthLag: time.Second,
	// A check's timeouts are the user's, and are not read. This covers three tries of 20 s each.
	FailAfter: 70 * time.Second,
	// A hung node carries out what it was sent when it wakes. Catching up puts that right, unless the leader has changed.
	LateBy:       2 * time.Minute,
	LongestDrain: time.Hour,
	FirstChecks:  time.Minute,
}

// Traits implements cloud.Backend.
func (b *Backend) Traits(ref cloud.Ref) cloud.Traits {
	traits := cloud.Traits{
		PoolName:     func(string) string { return "" },
		DrainDelay:   func(v1beta1.Balancer) time.Duration { return b.drainDelay },
		MaxBatch:     1000,
		MaxWeight:    256,
		MaxDescribed: 1,
		Timings:      timings,
		Drains:       true,
		Marks:        true,
		Advice:       func(cloud.Member, cloud.Info) string { return "" },
		Watch:        b.watch,
	}
	if len(b.sets) > 0 {
		traits.Absent.ID = slices.Min(slices.Collect(maps.Keys(b.sets))) + "/hawser-absent"
	}
	if s, backend, err := b.find(ref.ID); err == nil {
		traits.Troubles = func() []v1beta1.Problem { return s.troubles(backend) }
	}
	return traits
}

// Parse implements cloud.Backend.
func (b *Backend) Parse(spec *v1beta1.TargetBindingSpec) (cloud.Ref, cloud.Placement, *problem.Error) {
	ref := cloud.Ref{PoolID: cloud.PoolID{ID: spec.HAProxy.Name + "/" + spec.HAProxy.Backend}}
	if spec.Credentials != "" {
		return ref, cloud.Placement{}, problem.Errorf(problem.Invalid, problem.ReasonInvalidPool,
			"an HAProxy is reached as the configuration's haproxy section says; remove spec.credentials")
	}
	var placement cloud.Placement
	if weight := spec.HAProxy.Weight; weight != nil {
		placement.Weighted, placement.Weight = true, int(*weight)
	}
	_, _, err := b.find(ref.ID)
	return ref, placement, err
}

// find is the only way from a pool's ID to a command, so it is what keeps a name from being more than one.
func (b *Backend) find(id string) (_ *set, backend string, _ *problem.Error) {
	name, backend, _ := strings.Cut(id, "/")
	switch {
	case b.sets[name] == nil:
		return nil, "", problem.Errorf(
			problem.Invalid,
			problem.ReasonInvalidPool,
			"Hawser's configuration has no HAProxy named %.80q; name one of %s, or have an administrator add it under haproxy",
			name,
			strings.Join(slices.Sorted(maps.Keys(b.sets)), ", "),
		)
	case !socket.IsName(backend):
		return nil, "", problem.Errorf(problem.Invalid, problem.ReasonInvalidPool,
			"%.80q is no name of an HAProxy backend, which has only letters, digits and _.:-", backend)
	}
	return b.sets[name], backend, nil
}

// open returns a pool for the length of one call.
func (b *Backend) open(ctx context.Context, ref cloud.Ref) (pool, error) {
	s, backend, invalid := b.find(ref.ID)
	if invalid != nil {
		return pool{}, invalid
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.owner == "" {
		id, err := b.cluster.ID(ctx)
		if err != nil {
			return pool{}, problem.Classify(err)
		}
		b.owner = socket.OwnerFor(id)
	}
	return pool{set: s, backend: backend, owner: b.owner}, nil
}

// Describe implements cloud.Backend. HAProxy only says that the backend exists, and the rest is configured.
func (b *Backend) Describe(ctx context.Context, refs []cloud.Ref, depth cloud.Depth) []cloud.Description {
	found := make([]cloud.Description, len(refs))
	for i, ref := range refs {
		p, err := b.open(ctx, ref)
		if err == nil {
			_, err = p.read(ctx)
			found[i].Info = p.info(depth)
		}
		found[i].ID, found[i].Err = ref.ID, problem.Classify(err)
	}
	return found
}

func (p pool) info(depth cloud.Depth) cloud.Info {
	info := cloud.Info{
		Family: cmp.Or(cloud.Family(p.settings.IPFamily), cloud.IPv4), Balancer: v1beta1.BalancerHAProxy,
		Protocol: corev1.ProtocolTCP,
	}
	if depth == cloud.Full {
		info.Ranges = p.settings.Ranges()
	}
	return info
}
