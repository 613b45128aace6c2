package kubeview

import (
	"context"
	"maps"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/internal/binding/engine"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
)

// Reader reads straight from the API server.
type Reader struct {
	Kube kubernetes.Interface
	// LeavingTaints are the configuration's keys of taints that mean that a node is about to go.
	LeavingTaints []string

	// isLeaving spares a binding in Pod mode the list of nodes, unless one of its own is leaving.
	// A View answers from its cache. Without one, the nodes are listed once.
	isLeaving   func(node string) bool
	findLeaving sync.Once

	once     sync.Once
	turns    chan struct{}
	nodeList sharedNodeList
}

// turn bounds the reads that run at once, and returns the function that ends this one's turn.
func (r *Reader) turn() func() {
	r.once.Do(func() { r.turns = make(chan struct{}, 16) })
	r.turns <- struct{}{}
	return func() { <-r.turns }
}

// Resolve answers a query. allPods reads the Service's pods even if no target calls for them.
func (r *Reader) Resolve(ctx context.Context, q resolve.Query, allPods bool) (resolve.Result, error) {
	in, err := r.Input(ctx, q)
	if err != nil {
		return resolve.Result{}, err
	}
	examination := resolve.Examine(in, resolve.Resolve(in))
	names := examination.Named(in)
	found, err := r.podsOf(ctx, namedQueries(q.Recorded.Namespace, names))
	if err != nil {
		return resolve.Result{}, err
	}
	named := map[string]*resolve.Pod{}
	for _, name := range names {
		named[name] = lookUp(found, name)
	}

	// Usually the pods are gone, and nothing more has to be read.
	settled := examination.Settled(named)
	if in.Pods == nil && in.Service != nil && (allPods || examination.Selected && !settled) {
		in.Pods, err = r.podsOf(ctx, selectedQueries(in))
	}
	if err == nil && in.Nodes == nil && examination.Nodes && !settled {
		in.Nodes, err = r.nodes(ctx)
	}
	return examination.Conclude(in, named), err
}

// Meant returns the targets that a binding stands for, ready or not.
func (r *Reader) Meant(ctx context.Context, q resolve.Query) (map[cloud.Target]resolve.Want, error) {
	q.ReadPods = true
	in, err := r.Input(ctx, q)
	if err != nil {
		return nil, err
	}
	return resolve.Meant(in), nil
}

// Input reads all that a binding's wanted targets depend on. Nodes are empty if reading them fails.
func (r *Reader) Input(ctx context.Context, q resolve.Query) (resolve.Input, error) {
	in := resolve.Input{Query: q}
	if q.Binding == nil {
		return in, nil
	}
	key := serviceKey(q.Binding)
	var reads errgroup.Group
	reads.Go(func() error {
		svc, err := r.Kube.CoreV1().Services(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
		if err == nil {
			in.Service = svc
		}
		return client.IgnoreNotFound(err)
	})
	reads.Go(func() error {
		read, _, err := r.slices(ctx, key)
		in.Slices = (&service{slices: read}).current()
		return err
	})
	err := reads.Wait()
	if err == nil && r.onLeavingNode(ctx, in) {
		in.Nodes, err = r.nodes(ctx)
	}
	if err == nil && resolve.NeedsPods(in) {
		in.Pods, err = r.podsOf(ctx, selectedQueries(in))
	}
	if err == nil && in.Nodes == nil && resolve.NeedsNodes(in) {
		in.Nodes, err = r.nodes(ctx)
	}
	return in, err
}

func (r *Reader) onLeavingNode(ctx context.Context, in resolve.Input) bool {
	return in.HasEndpointOn(func(name string) bool {
		r.findLeaving.Do(func() {
			if r.isLeaving == nil {
				nodes, _ := r.nodes(ctx) // A tenant may not list them, and can still follow its pods.
				r.isLeaving = func(name string) bool { return nodes[name].Leaving }
			}
		})
		return r.isLeaving(name)
	})
}

func (r *Reader) slices(ctx context.Context, svc engine.Key) (map[string]*slice, uint64, error) {
	read := map[string]*slice{}
	opts := metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + svc.Name}
	list := r.Kube.DiscoveryV1().EndpointSlices(svc.Namespace).List
	version, err := paged(ctx, opts, list, func(page *discoveryv1.EndpointSliceList) {
		for i := range page.Items {
			read[page.Items[i].Name] = newSlice(&page.Items[i])
		}
	})
	return read, order(version), err
}

func (r *Reader) podsOf(ctx context.Context, queries []podQuery) (map[string]resolve.Pod, error) {
	all := map[string]resolve.Pod{}
	for _, q := range queries {
		pods, _, err := r.pods(ctx, q)
		if err != nil {
			return nil, err
		}
		maps.Copy(all, pods)
	}
	return all, nil
}

func (r *Reader) pods(ctx context.Context, q podQuery) (map[string]resolve.Pod, string, error) {
	pods := map[string]resolve.Pod{}
	list := r.Kube.CoreV1().Pods(q.namespace).List
	version, err := paged(ctx, q.options(metav1.ListOptions{}), list, func(page *corev1.PodList) {
		for i := range page.Items {
			pods[page.Items[i].Name] = resolve.NewPod(&page.Items[i])
		}
	})
	return pods, version, err
}
