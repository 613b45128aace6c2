package kubeview

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kuberuntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
)

func named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: "shop", Name: name, Labels: map[string]string{"app": "web"}}
}

var (
	webService = &corev1.Service{ObjectMeta: named("web"), Spec: corev1.ServiceSpec{
		Selector: map[string]string{"app": "web"}, Ports: []corev1.ServicePort{{Port: 80}},
	}}
	webBinding = &v1beta1.TargetBinding{
		ObjectMeta: named("web"), Spec: v1beta1.TargetBindingSpec{Service: v1beta1.ServiceRef{Name: "web"}},
	}
	owned    = cloud.NewTarget("10.0.0.1", 80)
	question = resolve.Question{
		Queries: []resolve.Query{
			{Binding: webBinding, Recorded: v1beta1.LedgerBinding{Namespace: "shop", Name: "web"}},
		},
		Known: slices.Values([]resolve.Known{{
			Target: owned, Origin: resolve.Origin{Namespace: "shop", Service: "web", Pod: "web-1"},
			Uses: []resolve.Use{{Binding: serviceKey(webBinding), Revision: webRevision}},
		}}),
	}
	webRevision = resolve.Resolve(
		resolve.Input{Query: resolve.Query{Binding: webBinding}, Service: webService},
	).Revision
)

func readyPod() *corev1.Pod {
	return &corev1.Pod{ObjectMeta: named("web-1"), Status: corev1.PodStatus{
		PodIPs: []corev1.PodIP{{IP: owned.ID}},
		Conditions: []corev1.PodCondition{
			{Type: corev1.PodReady, Status: corev1.ConditionTrue},
			{Type: corev1.ContainersReady, Status: corev1.ConditionTrue},
		},
	}}
}

func sliceOf(service string, version, size int) *discoveryv1.EndpointSlice {
	s := &discoveryv1.EndpointSlice{
		ObjectMeta: named(service + "-a"), AddressType: discoveryv1.AddressTypeIPv4,
		Ports: []discoveryv1.EndpointPort{{Port: new(int32(80))}},
	}
	s.Labels, s.ResourceVersion = map[string]string{discoveryv1.LabelServiceName: service}, strconv.Itoa(version)
	for i := 1; i <= size; i++ {
		s.Endpoints = append(s.Endpoints, discoveryv1.Endpoint{
			Addresses: []string{fmt.Sprint("10.0.0.", i)}, NodeName: new(fmt.Sprint("node-", i)),
			TargetRef: &corev1.ObjectReference{Kind: "Pod", Name: fmt.Sprint(service, "-", i)},
		})
	}
	return s
}

// oneService is a cache that has only webService.
type oneService struct{ cache.Cache }

func (oneService) Get(_ context.Context, _ client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
	webService.DeepCopyInto(obj.(*corev1.Service))
	return nil
}

// boundView returns a View of one binding whose Service's slices have been listed, at version 1.
func boundView(ctx context.Context, kube *fake.Clientset) *View {
	v := NewView(Config{Cache: oneService{}, Reader: &Reader{Kube: kube}, Log: slog.New(slog.DiscardHandler)}, "")
	v.ctx = ctx
	v.bindingChanged(webBinding, false)
	v.services[serviceKey(webBinding)].merge(nil, 1)
	return v
}

func TestPodsAreWatchedOnlyWhileATargetNeedsExplaining(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		kube := fake.NewSimpleClientset(readyPod())
		v, pool := boundView(t.Context(), kube), cloud.PoolID{ID: "web"}
		v.sliceChanged(sliceOf("web", 2, 1), false)
		if result := v.Observe(pool, question)[0]; len(result.Wanted) != 1 || len(v.podWatches) > 0 {
			t.Fatalf("wanted %v, with %d watches of pods", result.Wanted, len(v.podWatches))
		}

		v.sliceChanged(sliceOf("web", 3, 1), true)
		if fact := v.Observe(pool, question)[0].Evidence[owned].Fact; fact != resolve.NotReadYet {
			t.Errorf("before its pod is read: %q", fact)
		}
		synctest.Wait()
		v.Observe(pool, question) // The pod lives, so the Service's other pods matter too.
		synctest.Wait()
		if fact := v.Observe(pool, question)[0].Evidence[owned].Fact; fact != resolve.EndpointMissing {
			t.Errorf("once its pod is read: %q", fact)
		}

		v.sliceChanged(sliceOf("web", 4, 1), false)
		v.Observe(pool, question)
		time.Sleep(2 * idleFor)
		synctest.Wait()
		if len(v.podWatches) > 0 {
			t.Errorf("pods are still watched: %v", v.podWatches)
		}
	})
}

func TestAServiceIsFollowedUntilItsLastTargetHasLeft(t *testing.T) {
	v, pool := boundView(t.Context(), fake.NewSimpleClientset()), cloud.PoolID{ID: "web"}
	v.sliceChanged(sliceOf("web", 2, 1), false)
	v.Observe(pool, question)
	v.bindingChanged(webBinding, true)
	if len(v.services) != 1 {
		t.Error("its slices went with the binding")
	}
	v.Leave(pool)
	if len(v.services)+len(v.uses) > 0 {
		t.Errorf("still kept: %v, %v", v.services, v.uses)
	}
}

func TestAListDoesNotUndoWhatTheWatchHasBroughtSince(t *testing.T) {
	s := &service{slices: map[string]*slice{"changed": {version: 7}, "deleted": {version: 8, deleted: true},
		"old": {version: 2}}}
	s.merge(map[string]*slice{"changed": {version: 4}, "deleted": {version: 4}, "listed": {version: 5}}, 6)
	names := slices.Sorted(maps.Keys(s.slices))
	if fmt.Sprint(names) != "[changed listed]" || s.slices["changed"].version != 7 {
		t.Errorf("the slices are %+v", s.slices)
	}
}

func TestAFreshReadOfADeletedPodListsNoNodes(t *testing.T) {
	for fact, objects := range map[resolve.Fact][]kuberuntime.Object{
		resolve.PodDeleted:      {webService},
		resolve.EndpointMissing: {webService, readyPod()},
	} {
		kube := fake.NewSimpleClientset(objects...)
		results, err := (&Reader{Kube: kube}).Observe(t.Context(), question)
		listedNodes := slices.ContainsFunc(kube.Actions(),
			func(a clienttesting.Action) bool { return a.Matches("list", "nodes") })
		if got := results[0].Evidence[owned].Fact; got != fact || err != nil ||
			listedNodes != (fact != resolve.PodDeleted) {
			t.Errorf("want %q, got %q, %v; nodes were listed: %t", fact, got, err, listedNodes)
		}
	}
}

func TestReadersShareOneListOfNodesUntilANodeChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		kube := fake.NewSimpleClientset()
		r := &Reader{Kube: kube}
		expectLists := func(want int, nodesChangedAt time.Time) {
			t.Helper()
			time.Sleep(time.Millisecond)
			var running sync.WaitGroup
			for range 50 {
				running.Go(func() { _, _ = r.nodes(withFreshFrom(t.Context(), nodesChangedAt)) })
			}
			running.Wait()
			if got := len(kube.Actions()); got != want {
				t.Errorf("%d lists, want %d", got, want)
			}
		}
		changedAt := time.Now()
		expectLists(1, changedAt)
		expectLists(1, changedAt)
		expectLists(2, time.Now())
		time.Sleep(2 * nodeListLife)
		synctest.Wait()
		if r.nodeList.nodes != nil {
			t.Error("an old list is kept in memory")
		}
		expectLists(3, changedAt)
	})
}

// BenchmarkSliceCache measures the heap that 1,000 unbound Services of 10 pods take in the follower, and
// in an informer whose transform keeps the same fields. A transform cannot drop them: they may be bound later.
func BenchmarkSliceCache(b *testing.B) {
	type trimmed struct {
		metav1.ObjectMeta
		resolve.Slice
	}
	for name, fill := range map[string]func(context.Context, *fake.Clientset) (keep func()){
		"follower": func(ctx context.Context, kube *fake.Clientset) func() {
			v, listed := boundView(ctx, kube), make(chan struct{})
			go v.followSlices("", sync.OnceFunc(func() { close(listed) }))
			<-listed
			return func() { runtime.KeepAlive(v) }
		},
		"informer": func(ctx context.Context, kube *fake.Clientset) func() {
			factory := informers.NewSharedInformerFactory(kube, 0)
			informer := factory.Discovery().V1().EndpointSlices().Informer()
			_ = informer.SetTransform(func(obj any) (any, error) {
				s := obj.(*discoveryv1.EndpointSlice)
				return &trimmed{metav1.ObjectMeta{Namespace: s.Namespace, Name: s.Name, Labels: s.Labels},
					resolve.NewSlice(s)}, nil
			})
			factory.Start(ctx.Done())
			factory.WaitForCacheSync(ctx.Done())
			return func() { runtime.KeepAlive(informer) }
		},
	} {
		b.Run(name, func(b *testing.B) {
			heap := func() float64 {
				var stats runtime.MemStats
				runtime.GC()
				runtime.ReadMemStats(&stats)
				return float64(stats.HeapAlloc) / (1 << 20)
			}
			kube := fake.NewSimpleClientset()
			// Each list is made anew, so that no string is shared with the fake server.
			kube.PrependReactor("list", "endpointslices", func(clienttesting.Action) (bool, kuberuntime.Object, error) {
				list := &discoveryv1.EndpointSliceList{ListMeta: metav1.ListMeta{ResourceVersion: "2"}}
				for i := range 1000 {
					list.Items = append(list.Items, *sliceOf(fmt.Sprint("other-", i), 2, 10))
				}
				return true, list, nil
			})
			for b.Loop() {
				ctx, stop := context.WithCancel(b.Context())
				before := heap()
				keep := fill(ctx, kube)
				b.ReportMetric(heap()-before, "MiB")
				keep()
				stop()
			}
		})
	}
}
