package watched

import (
	"context"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/internal/kube"
)

// NewCache returns a cache that starts although some namespace cannot be read.
//
// A manager starts nothing until every informer has listed its objects. So an informer whose first list is
// refused gets an empty one as a placeholder, and reads of that namespace fail until it has the real one.
func (n *Namespaces) NewCache(server *rest.Config, options cache.Options) (cache.Cache, error) {
	options.NewInformer = func(
		source toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers,
	) toolscache.SharedIndexInformer {
		patient := &patientSource{source: kube.Current(source), namespaces: n}
		listWatch := &toolscache.ListWatch{ListWithContextFunc: patient.list, WatchFuncWithContext: patient.watch}
		return toolscache.NewSharedIndexInformer(listFirst{listWatch}, kind, resync, indexers)
	}
	inner, err := cache.New(server, options)
	if err != nil {
		return nil, err
	}
	return guardedCache{Cache: inner, namespaces: n}, nil
}

// listFirst makes an informer begin with a list, and not with a watch that streams the existing objects.
type listFirst struct{ *toolscache.ListWatch }

func (listFirst) IsWatchListSemanticsUnSupported() bool { return true }

// patientSource lists and watches for one informer, which makes one call at a time.
type patientSource struct {
	source     toolscache.ListerWatcherWithContext
	namespaces *Namespaces

	// namespace is the informer's, once it has been refused.
	namespace string
	// placeholder means that the informer holds the empty list, and listed that it has been given a real one.
	placeholder, listed bool
}

func (s *patientSource) list(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	if err := s.namespaces.AwaitReadable(ctx, s.namespace); err != nil {
		return nil, err
	}
	objects, err := s.source.ListWithContext(ctx, options)
	if err == nil {
		s.listed = true
		return objects, nil
	}
	refusedIn := s.namespaces.refusedIn(err)
	if refusedIn == "" {
		return nil, err
	}
	s.namespace = refusedIn
	if s.listed || s.placeholder {
		// The informer keeps what it has. An empty list would read as the deletion of every object.
		return nil, err
	}
	s.placeholder = true
	s.namespaces.addUnfilled(s.namespace, 1)
	return &metav1.List{}, nil
}

func (s *patientSource) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	if !s.listed {
		// This error makes an informer list again without logging.
		return nil, apierrors.NewResourceExpired("the list was a placeholder")
	}
	events, err := s.source.WatchWithContext(ctx, options)
	if err == nil && s.placeholder {
		s.placeholder = false
		s.namespaces.addUnfilled(s.namespace, -1)
	}
	return events, err
}

// refusedIn returns the listed namespace in which a request was forbidden, or "".
// An informer is not told its namespace, so the API server's message is all there is to go by.
func (n *Namespaces) refusedIn(err error) string {
	for name := range n.listed {
		if apierrors.IsForbidden(err) && strings.Contains(err.Error(), fmt.Sprintf("in the namespace %q", name)) {
			return name
		}
	}
	return ""
}

func (n *Namespaces) addUnfilled(name string, delta int) {
	n.mu.Lock()
	n.listed[name].unfilled += delta
	n.mu.Unlock()
	n.Changed(name)
}

// guardedCache keeps a controller from acting on half of a namespace, such as an Ingress without its Services.
type guardedCache struct {
	cache.Cache
	namespaces *Namespaces
}

func (c guardedCache) Get(
	ctx context.Context,
	key client.ObjectKey,
	obj client.Object,
	opts ...client.GetOption,
) error {
	if c.namespaces.Filling(key.Namespace) {
		return notFilled(key.Namespace)
	}
	return c.Cache.Get(ctx, key, obj, opts...)
}

func (c guardedCache) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	name := new(client.ListOptions).ApplyOptions(opts).Namespace
	if c.namespaces.Filling(name) {
		return notFilled(name)
	}
	return c.Cache.List(ctx, list, opts...)
}

func notFilled(name string) error { return fmt.Errorf("namespace %s has not been read yet", name) }
