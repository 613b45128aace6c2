package provision

import (
	"context"
	"fmt"
	"slices"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	discoveryinformers "k8s.io/client-go/informers/discovery/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"hawser.dev/hawser/internal/provision/render"
)

// A node is a member whether or not there is a pod to forward to, so only a Service's EndpointSlices tell of its health.

// readyPorts is all that is kept of an EndpointSlice.
type readyPorts struct {
	metav1.ObjectMeta
	names []string
}

func readyPortsOf(obj any) (any, error) {
	slice, ok := obj.(*discoveryv1.EndpointSlice)
	if !ok {
		return obj, nil
	}
	ready := &readyPorts{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       slice.Namespace,
			Name:            slice.Name,
			ResourceVersion: slice.ResourceVersion,
		},
	}
	// kube-proxy falls back to a pod that is terminating and still serves.
	serves := func(e discoveryv1.Endpoint) bool {
		return ptr.Deref(e.Conditions.Ready, true) || ptr.Deref(e.Conditions.Serving, false)
	}
	if slices.ContainsFunc(slice.Endpoints, serves) {
		for _, port := range slice.Ports {
			ready.names = append(ready.names, ptr.Deref(port.Name, ""))
		}
	}
	return ready, nil
}

// watchEndpoints tells of a Service's port that gets its first ready pod, or loses its last.
func (t *tracker) watchEndpoints(ctx context.Context, d render.Dependency) cache.SharedIndexInformer {
	ofService := func(options *metav1.ListOptions) {
		options.LabelSelector = discoveryv1.LabelServiceName + "=" + d.Key.Name
	}
	informer := discoveryinformers.NewFilteredEndpointSliceInformer(t.kube, d.Key.Namespace, 0, nil, ofService)
	notify := func(any) { t.notify(d) }
	// Neither call can fail on an informer that has not started.
	_ = informer.SetTransform(readyPortsOf)
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: notify, DeleteFunc: notify,
		UpdateFunc: func(before, after any) {
			if !slices.Equal(before.(*readyPorts).names, after.(*readyPorts).names) {
				t.notify(d)
			}
		},
	})
	go informer.RunWithContext(ctx)
	return informer
}

// hasReadyPod reports whether a Service's port has one.
func (p *pass) hasReadyPod(ctx context.Context, service types.NamespacedName, port string) (bool, error) {
	d := render.Dependency{Resource: render.EndpointSlices, Key: service}
	p.cluster.BeforeRead(d)
	informer := p.tracker.endpointsOf(d)
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if filled := cache.WaitFor(ctx, "", informer.HasSyncedChecker()); !filled {
		return false, fmt.Errorf("cannot list the EndpointSlices of Service %s", service)
	}
	hasPort := func(obj any) bool { return slices.Contains(obj.(*readyPorts).names, port) }
	return slices.ContainsFunc(informer.GetStore().List(), hasPort), nil
}
