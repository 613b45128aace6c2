package sandbox

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"sync"
	"time"

	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	discoverylisters "k8s.io/client-go/listers/discovery/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

// KubeletOptions configure the stand-in for the nodes. The default ranges lie in the subnets of
// elbsim's default VPC.
type KubeletOptions struct {
	// PodCIDRs gives each pod one address from each range. The default is 10.0.16.0/20; add an IPv6
	// range for dual stack. An address is not reused until its range has been gone through.
	PodCIDRs []string
	// NodeCIDR supplies nodes that name no address. The default is 10.0.1.0/24.
	NodeCIDR string
	// Run, if set, also starts something at each pod's own address and PodPort. That needs a lab's network.
	Run func(pod, address string) (stop func(), err error)
}

// Kubelet stands in for the kubelet and kube-proxy of every node added to it. It ignores pods that
// are bound to other nodes.
type Kubelet struct {
	run      func(pod, address string) (stop func(), err error)
	client   kubernetes.Interface
	pods     corelisters.PodLister
	services corelisters.ServiceLister
	slices   discoverylisters.EndpointSliceLister
	queue    workqueue.TypedRateLimitingInterface[cache.ObjectName]

	mu         sync.Mutex
	nodes      map[string]*nodeState
	running    map[cache.ObjectName]*runningPod
	podRanges  []*addressRange
	nodeRange  *addressRange
	nodesAdded int
}

// StartKubelet starts a stand-in with no nodes. It runs until the cluster stops.
func (c *Cluster) StartKubelet(ctx context.Context, opts KubeletOptions) (*Kubelet, error) {
	factory := informers.NewSharedInformerFactory(c.Clientset, 0)
	k := &Kubelet{
		run:      opts.Run,
		client:   c.Clientset,
		pods:     factory.Core().V1().Pods().Lister(),
		services: factory.Core().V1().Services().Lister(),
		slices:   factory.Discovery().V1().EndpointSlices().Lister(),
		nodes:    map[string]*nodeState{},
		running:  map[cache.ObjectName]*runningPod{},
	}
	if err := k.parseRanges(opts); err != nil {
		return nil, err
	}
	_, err := factory.Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    k.enqueue,
		UpdateFunc: func(_, pod any) { k.enqueue(pod) },
		DeleteFunc: k.enqueue,
	})
	if err != nil {
		return nil, err
	}
	k.queue = workqueue.NewTypedRateLimitingQueue(
		workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](10*time.Millisecond, time.Second))

	life, cancel := context.WithCancel(context.Background())
	var workers sync.WaitGroup
	for range 8 {
		workers.Go(func() { k.work(life) })
	}
	workers.Go(func() { k.keepNodesAlive(life) })
	c.onStop(func() {
		cancel()
		k.queue.ShutDown()
		workers.Wait()
		factory.Shutdown()
		for name := range k.running {
			k.stopPod(name)
		}
	})

	factory.Start(life.Done())
	for _, synced := range factory.WaitForCacheSync(ctx.Done()) {
		if !synced {
			return nil, errors.New("the stand-in kubelet's caches did not sync")
		}
	}
	return k, nil
}

func (k *Kubelet) parseRanges(opts KubeletOptions) (err error) {
	if len(opts.PodCIDRs) == 0 {
		opts.PodCIDRs = []string{"10.0.16.0/20"}
	}
	for _, cidr := range opts.PodCIDRs {
		r, err := newAddressRange(cidr)
		if err != nil {
			return err
		}
		k.podRanges = append(k.podRanges, r)
	}
	k.nodeRange, err = newAddressRange(cmp.Or(opts.NodeCIDR, "10.0.1.0/24"))
	return err
}

func (k *Kubelet) enqueue(pod any) {
	if name, err := cache.DeletionHandlingObjectToName(pod); err == nil {
		k.queue.Add(name)
	}
}

func (k *Kubelet) work(ctx context.Context) {
	for {
		name, shutdown := k.queue.Get()
		if shutdown {
			return
		}
		if err := k.syncPod(ctx, name); err != nil {
			k.queue.AddRateLimited(name)
		} else {
			k.queue.Forget(name)
		}
		k.queue.Done(name)
	}
}

// addressRange hands out a prefix's addresses in turn.
type addressRange struct {
	prefix netip.Prefix
	last   netip.Addr
}

func newAddressRange(cidr string) (*addressRange, error) {
	prefix, err := netip.ParsePrefix(cidr)
	return &addressRange{prefix: prefix.Masked(), last: prefix.Masked().Addr()}, err
}

func (r *addressRange) next(inUse func(ip string) bool) (string, error) {
	for wraps := 0; wraps < 2; {
		r.last = r.last.Next()
		if !r.prefix.Contains(r.last) {
			r.last = r.prefix.Addr()
			wraps++
		} else if ip := r.last.String(); !inUse(ip) {
			return ip, nil
		}
	}
	return "", errors.New("no free address in " + r.prefix.String())
}
