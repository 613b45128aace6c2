package kubeview

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/internal/binding/engine"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/gather"
)

// Reader reads straight from the API server.
type Reader struct {
	Kube kubernetes.Interface
	// LeavingTaints are the configuration's keys of taints that mean that a node is about to go.
	LeavingTaints []string

	// view, if there is one, says from its caches what is worth reading.
	view *View
	// leaving takes its place for the nodes that are about to go. They are listed once.
	leaving     map[string]resolve.Node
	findLeaving sync.Once

	// Proofs take turns of their own, so that the many of a first start delay no removal.
	readTurns, proofTurns turns
	nodeList              sharedNodeList
	proofLists            gather.Lists[map[string]resolve.Pod]
	sliceLists            gather.Lists[sliceList]
}

// The most reads that run at once. Proofs have more, since most of them only wait for a list that they share.
const maxReads, maxProofs = 16, 64

// turns bounds the reads that run at once.
type turns struct {
	once  sync.Once
	taken chan struct{}
}

// take waits for one of so many turns, and returns the function that ends it.
func (t *turns) take(most int) func() {
	t.once.Do(func() { t.taken = make(chan struct{}, most) })
	t.taken <- struct{}{}
	return func() { <-t.taken }
}

// Observe is resolve.Observe, from uncached reads.
func (r *Reader) Observe(ctx context.Context, q resolve.Question) ([]resolve.Result, error) {
	objects := r.Objects(ctx)
	results := resolve.Observe(objects, q)
	return results, objects.Err()
}

func (r *Reader) service(ctx context.Context, key engine.Key) (*corev1.Service, error) {
	svc, err := r.Kube.CoreV1().Services(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return svc, nil
}

// sliceList has EndpointSlices by their Service and their name, at one resource version.
type sliceList struct {
	byService map[engine.Key]map[string]*slice
	version   string
}

// slicesOf selects the EndpointSlices of a Service.
func slicesOf(svc engine.Key) labels.Set { return labels.Set{discoveryv1.LabelServiceName: svc.Name} }

// slices lists EndpointSlices, and keeps those of the Services that are wanted. A nil wanted stands for all.
func (r *Reader) slices(
	ctx context.Context, namespace string, selector labels.Selector, wanted map[engine.Key]*service,
) (read sliceList, err error) {
	read.byService = map[engine.Key]map[string]*slice{}
	opts, list := metav1.ListOptions{
		LabelSelector: selector.String(),
	}, r.Kube.DiscoveryV1().
		EndpointSlices(namespace).
		List
	read.version, err = paged(ctx, opts, list, func(page *discoveryv1.EndpointSliceList) {
		for i := range page.Items {
			item, key := &page.Items[i], serviceOf(&page.Items[i])
			if wanted != nil && wanted[key] == nil {
				continue
			}
			if read.byService[key] == nil {
				read.byService[key] = map[string]*slice{}
			}
			read.byService[key][item.Name] = newSlice(item)
		}
	})
	return read, err
}

// podsAlone is pods for a caller that will not watch them.
func (r *Reader) podsAlone(ctx context.Context, q resolve.PodQuery) (map[string]resolve.Pod, error) {
	pods, _, err := r.pods(ctx, q)
	return pods, err
}

func (r *Reader) pods(ctx context.Context, q resolve.PodQuery) (map[string]resolve.Pod, string, error) {
	pods := map[string]resolve.Pod{}
	list := r.Kube.CoreV1().Pods(q.Namespace).List
	version, err := paged(ctx, podOptions(q, metav1.ListOptions{}), list, func(page *corev1.PodList) {
		for i := range page.Items {
			pods[page.Items[i].Name] = resolve.NewPod(&page.Items[i])
		}
	})
	return pods, version, err
}
