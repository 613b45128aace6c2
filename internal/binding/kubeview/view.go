// Package kubeview is the engine's view of Kubernetes. It keeps only what some binding needs.
package kubeview

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/api/v1beta1/drain"
	"hawser.dev/hawser/internal/binding/engine"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/internal/watched"
)

// ReasonNotServed is the reason of a binding whose namespace or source is not served.
const ReasonNotServed = "NotServed"

// Engine is told of changes. Its methods must not block.
type Engine interface {
	Set(*v1beta1.TargetBinding)
	Delete(engine.Key)
	Touch(engine.Key)
	TouchPool(cloud.PoolID)
	SetDrains([]*drain.Drain)
}

// Config is what a View works with.
type Config struct {
	Cache    cache.Cache
	Uncached client.Reader
	Reader   *Reader
	// Namespaces is empty for all.
	Namespaces []string
	// Watched knows which of them can be read. If it is nil, all can.
	Watched *watched.Namespaces
	// Sources holds the sources that are served. It may be filled until Start.
	Sources map[source.Kind]source.Source
	// Drains means that the cluster has their CRD.
	Drains bool
	// Protected, if set, reports whether the webhook serves a binding's pods. It must not block.
	Protected func(*v1beta1.TargetBinding) bool
	Log       *slog.Logger
}

// View implements engine.Cluster. It runs on every replica, so that a standby's caches are warm.
type View struct {
	Config
	ctx     context.Context //nolint:containedctx // watches start on demand and end with Start
	running sync.WaitGroup
	synced  chan struct{}

	mu         sync.Mutex
	engine     Engine
	attached   time.Time
	following  bool
	definition types.UID
	bindings   map[engine.Key]*v1beta1.TargetBinding
	drains     map[string]*drain.Drain
	services   map[engine.Key]*service
	nodes      map[string]resolve.Node
	nodePorts  map[int32]engine.Key
	podWatches map[resolve.PodQuery]*podWatch
	// uses has what each pool's last answer depended on.
	uses map[cloud.PoolID]uses

	// startedAt is before the read that filled the caches.
	startedAt, nodesChangedAt time.Time
}

// NewView returns a View. definition is the UID of the TargetBinding CRD.
func NewView(cfg Config, definition types.UID) *View {
	v := &View{
		Config: cfg, definition: definition, synced: make(chan struct{}), startedAt: time.Now(),
		bindings: map[engine.Key]*v1beta1.TargetBinding{}, services: map[engine.Key]*service{},
		nodes: map[string]resolve.Node{}, nodePorts: map[int32]engine.Key{},
		podWatches: map[resolve.PodQuery]*podWatch{}, uses: map[cloud.PoolID]uses{},
		drains: map[string]*drain.Drain{},
	}
	if cfg.Reader != nil {
		cfg.Reader.view = v
	}
	return v
}

func serviceKey(b *v1beta1.TargetBinding) engine.Key {
	return engine.Key{Namespace: b.Namespace, Name: b.Spec.Service.Name}
}

// Barred implements engine.Cluster.
func (v *View) Barred(namespace string, kind source.Kind) *problem.Error {
	if len(v.Namespaces) > 0 && !slices.Contains(v.Namespaces, namespace) {
		return problem.Errorf(problem.Invalid, ReasonNotServed, "namespace %s is not in --namespaces", namespace)
	}
	if err := v.unreadable(namespace); err != nil {
		return err
	}
	if kind == "" {
		return nil
	}
	if from := v.Sources[kind]; from != nil {
		return from.Paused()
	}
	flag := map[source.Kind]string{
		source.TargetGroupBinding:  "--target-group-bindings",
		source.Ingress:             "a --config that describes a cloud",
		source.LoadBalancerService: "--load-balancer-services",
		source.Gateway:             "--gateway-api",
	}[kind]
	return problem.Errorf(problem.Invalid, ReasonNotServed,
		"the binding comes from a %s, which is served only with %s; its targets are left as they are", kind, flag)
}

// Definition implements engine.Cluster.
func (v *View) Definition() types.UID {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.definition
}

// Touch has the engine look again at one binding.
func (v *View) Touch(key engine.Key) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.touch(key)
}

// TouchAll has the engine look again at the bindings of a namespace, or of all if it is empty.
func (v *View) TouchAll(namespace string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for key := range v.bindings {
		if namespace == "" || key.Namespace == namespace {
			v.touch(key)
		}
	}
}

func (v *View) touchPool(id cloud.PoolID) {
	if v.engine != nil {
		v.engine.TouchPool(id)
	}
}

func (v *View) touch(key engine.Key) {
	if v.engine != nil {
		v.engine.Touch(key)
	}
}
