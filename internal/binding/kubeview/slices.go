package kubeview

import (
	"context"
	"maps"
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"

	"hawser.dev/hawser/internal/binding/engine"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/watched"
)

// service is a Service that some binding names, or that a target was wanted through. Only such a Service's EndpointSlices are kept.
type service struct {
	// bindings and pools nearly always have one entry, and a map of one takes ten times the memory.
	bindings []engine.Key
	pools    []cloud.PoolID
	// listedAt is the version of the last full read of its slices, and 0 before the first.
	listedAt uint64
	slices   map[string]*slice
}

type slice struct {
	resolve.Slice
	version uint64
	// deleted slices are remembered until a full read that began earlier has been merged.
	deleted bool
}

func newSlice(s *discoveryv1.EndpointSlice) *slice {
	return &slice{Slice: resolve.NewSlice(s), version: order(s.ResourceVersion)}
}

func (s *service) current() []resolve.Slice {
	out := make([]resolve.Slice, 0, len(s.slices))
	for _, name := range slices.Sorted(maps.Keys(s.slices)) {
		if !s.slices[name].deleted {
			out = append(out, s.slices[name].Slice)
		}
	}
	return out
}

// merge takes in a full read, and keeps what the watch has brought since.
func (s *service) merge(read map[string]*slice, version uint64) {
	if version <= s.listedAt {
		return
	}
	maps.DeleteFunc(s.slices, func(_ string, have *slice) bool { return have.version <= version })
	for name, listed := range read {
		if s.slices[name] == nil {
			s.slices[name] = listed
		}
	}
	maps.DeleteFunc(s.slices, func(_ string, s *slice) bool { return s.deleted })
	s.listedAt = version
}

func serviceOf(s *discoveryv1.EndpointSlice) engine.Key {
	return engine.Key{Namespace: s.Namespace, Name: s.Labels[discoveryv1.LabelServiceName]}
}

// followService starts to keep a Service's slices, unless that is done already. The lock is held.
func (v *View) followService(key engine.Key) *service {
	s := v.services[key]
	if s == nil {
		s = &service{slices: map[string]*slice{}}
		v.services[key] = s
		if v.following {
			v.fetchSlices(key, s)
		}
	}
	return s
}

func (v *View) dropServiceIfUnused(key engine.Key) {
	if s := v.services[key]; len(s.bindings)+len(s.pools) == 0 {
		delete(v.services, key)
	}
}

func with[T comparable](set []T, item T) []T {
	if slices.Contains(set, item) {
		return set
	}
	return append(set, item)
}

func without[T comparable](set []T, item T) []T {
	return slices.DeleteFunc(set, func(other T) bool { return other == item })
}

func (v *View) fetchSlices(key engine.Key, s *service) {
	v.running.Go(func() {
		persist(v.ctx, v.Log, "listing EndpointSlices", func() error {
			if err := v.Watched.AwaitReadable(v.ctx, key.Namespace); err != nil {
				return err
			}
			list := func(ctx context.Context, joined labels.Selector) (sliceList, error) {
				defer v.Reader.readTurns.take(maxReads)()
				return v.Reader.slices(ctx, key.Namespace, joined, nil)
			}
			read, err := v.Reader.sliceLists.List(v.ctx, key.Namespace, slicesOf(key), list)
			if err != nil {
				return err
			}
			v.mu.Lock()
			defer v.mu.Unlock()
			s.merge(read.byService[key], order(read.version))
			v.touchService(s)
			return nil
		})
	})
}

func (v *View) followSlices(namespace string, listed func()) {
	api := v.Reader.Kube.DiscoveryV1().EndpointSlices(namespace)
	follower[*discoveryv1.EndpointSlice]{
		what: "EndpointSlices", log: v.Log, watch: api.Watch, event: v.sliceChanged,
		list: func(ctx context.Context) (string, error) {
			if v.Watched.State(namespace) != watched.Readable {
				listed() // The other namespaces do not wait for this one.
			}
			if err := v.Watched.AwaitReadable(ctx, namespace); err != nil {
				return "", err
			}
			v.mu.Lock()
			covered := maps.Clone(v.services)
			v.mu.Unlock()
			read, err := v.Reader.slices(ctx, namespace, labels.Everything(), covered)
			if err != nil {
				return "", err
			}
			v.mu.Lock()
			defer v.mu.Unlock()
			for key, s := range v.services {
				switch {
				case namespace != "" && key.Namespace != namespace:
				case covered[key] == s:
					s.merge(read.byService[key], order(read.version))
					v.touchService(s)
				default:
					// Its own read may be older than this list, and the watch starts from here.
					v.fetchSlices(key, s)
				}
			}
			listed()
			return read.version, nil
		},
	}.run(v.ctx)
}

func (v *View) sliceChanged(obj *discoveryv1.EndpointSlice, deleted bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	key, version := serviceOf(obj), order(obj.ResourceVersion)
	s := v.services[key]
	if s == nil || s.slices[obj.Name] == nil {
		v.sliceMoved(obj, key, version)
	}
	if s == nil || version <= s.listedAt {
		return
	}
	switch {
	case !deleted:
		s.slices[obj.Name] = newSlice(obj)
	case s.listedAt == 0:
		s.slices[obj.Name] = &slice{version: version, deleted: true}
	default:
		delete(s.slices, obj.Name)
	}
	v.touchService(s)
}

// sliceMoved drops a slice from the Service that it was labelled for before, if it was.
func (v *View) sliceMoved(obj *discoveryv1.EndpointSlice, now engine.Key, version uint64) {
	// The controller manager never relabels its slices, and nearly all are its.
	if obj.Labels[discoveryv1.LabelManagedBy] == "endpointslice-controller.k8s.io" {
		return
	}
	for key, s := range v.services {
		have, ok := s.slices[obj.Name]
		if ok && key != now && key.Namespace == now.Namespace && have.version < version {
			delete(s.slices, obj.Name)
			v.touchService(s)
		}
	}
}

func (v *View) touchService(s *service) {
	for _, id := range s.pools {
		v.touchPool(id)
	}
}
