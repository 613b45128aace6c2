package main

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/sandbox"
)

// sliceSize is kube-controller-manager's default.
const sliceSize = 100

// service plays the kubelet and the EndpointSlice controller for one Service.
type service struct {
	w          *world
	name       string
	targetType elbsim.TargetType
	nodePort   int32
	group      *elbsim.Group

	// mu lets several pods of the Service go through their lives at once.
	mu sync.Mutex
	// pods is oldest first.
	pods   []*pod
	slices []*discoveryv1.EndpointSlice
}

// addService creates a Service and its EndpointSlices. The Pod objects are left to createPods.
func (w *world) addService(ctx context.Context, name string, pods int, targetType elbsim.TargetType) (*service, error) {
	s := &service{w: w, name: name, targetType: elbsim.IPTargets}
	object := sandbox.Service(namespace, name)
	if targetType == elbsim.InstanceTargets {
		s.targetType, object.Spec.Type = targetType, corev1.ServiceTypeNodePort
	}
	if err := w.cluster.Client.Create(ctx, object); err != nil {
		return nil, err
	}
	s.nodePort = object.Spec.Ports[0].NodePort
	for i := range pods {
		s.newPod(i / sliceSize).ready = true
	}
	for i := range (pods + sliceSize - 1) / sliceSize {
		slice, err := w.cluster.Clientset.DiscoveryV1().
			EndpointSlices(namespace).
			Create(ctx, &discoveryv1.EndpointSlice{
				ObjectMeta: metav1.ObjectMeta{
					Name: fmt.Sprintf("%s-%d", name, i),
					OwnerReferences: []metav1.OwnerReference{
						*metav1.NewControllerRef(object, corev1.SchemeGroupVersion.WithKind("Service")),
					},
					Labels: map[string]string{
						discoveryv1.LabelServiceName: name,
						discoveryv1.LabelManagedBy:   "endpointslice-controller.k8s.io",
					},
				},
				AddressType: discoveryv1.AddressTypeIPv4,
				Ports:       []discoveryv1.EndpointPort{{Name: new("http"), Port: new(int32(sandbox.PodPort))}},
				Endpoints:   s.endpoints(i),
			}, metav1.CreateOptions{})
		if err != nil {
			return nil, err
		}
		s.slices = append(s.slices, slice)
	}
	return s, nil
}

// createPods creates the first Pod objects, and gives the EndpointSlices their UIDs.
func (s *service) createPods(ctx context.Context) error {
	for _, p := range s.pods {
		if err := p.create(ctx); err != nil {
			return err
		}
	}
	for i := range s.slices {
		if _, err := s.publish(ctx, i); err != nil {
			return err
		}
	}
	return nil
}

// bind fills in the fields that the peer's webhook would.
func (s *service) bind(ctx context.Context, opts elbsim.GroupOptions) error {
	s.group = s.w.sim.AddGroup(opts)
	return s.w.cluster.Apply(ctx, namespace, fmt.Sprintf(`
apiVersion: elbv2.k8s.aws/v1beta1
kind: TargetGroupBinding
metadata: {name: %[1]s}
spec:
  serviceRef: {name: %[1]s, port: 80}
  targetGroupARN: %[2]q
  targetType: %[3]s
  targetGroupProtocol: HTTP
  ipAddressType: ipv4
  vpcID: %[4]s
`, s.name, s.group.ARN, s.targetType, elbsim.DefaultVPC))
}

func (s *service) wanted() (targets []elbsim.Target) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.targetType == elbsim.InstanceTargets {
		for _, node := range s.w.nodes {
			targets = append(targets, elbsim.Target{ID: node.InstanceID, Port: s.nodePort})
		}
		return targets
	}
	for _, p := range s.pods {
		if p.ready && !p.terminating {
			targets = append(targets, p.target())
		}
	}
	return targets
}

func (s *service) endpoints(slice int) (endpoints []discoveryv1.Endpoint) {
	for _, p := range s.pods {
		if p.slice == slice {
			endpoints = append(endpoints, p.endpoint())
		}
	}
	return endpoints
}

// write is one timed EndpointSlice write.
type write struct {
	at   time.Time
	took time.Duration
}

func (s *service) publish(ctx context.Context, slice int) (write, error) {
	s.slices[slice].Endpoints = s.endpoints(slice)
	at := time.Now()
	updated, err := s.w.cluster.Clientset.DiscoveryV1().
		EndpointSlices(namespace).
		Update(ctx, s.slices[slice], metav1.UpdateOptions{})
	if err == nil {
		s.slices[slice] = updated
	}
	return write{at: at, took: time.Since(at)}, err
}

// change is something that the controller owes a call for.
type change struct {
	write
	action elbsim.Action
	group  string
	target elbsim.Target
}

func (s *service) announce(ctx context.Context, p *pod, action elbsim.Action) (change, error) {
	w, err := s.publish(ctx, p.slice)
	return change{write: w, action: action, group: s.group.ARN, target: p.target()}, err
}

// addPod starts a pod that is not ready yet.
func (s *service) addPod(ctx context.Context, slice int, gated bool) (*pod, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.newPod(slice)
	p.gated = gated
	if err := p.create(ctx); err != nil {
		return nil, err
	}
	_, err := s.publish(ctx, slice)
	return p, err
}

// makeReady passes a pod's readiness probe. A gated pod stays unready in its EndpointSlice.
func (s *service) makeReady(ctx context.Context, p *pod) (change, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p.ready = true
	if err := p.writeStatus(ctx); err != nil {
		return change{}, err
	}
	return s.announce(ctx, p, elbsim.RegisterTargets)
}

// passGate makes a pod ready whose gate the controller has opened.
func (s *service) passGate(ctx context.Context, p *pod) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	p.gated = false
	if err := p.writeStatus(ctx); err != nil {
		return err
	}
	_, err := s.publish(ctx, p.slice)
	return err
}

// terminateOldest deletes a pod gracefully. It stays listed, as terminating, until remove.
func (s *service) terminateOldest(ctx context.Context) (*pod, change, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.pods[slices.IndexFunc(s.pods, func(p *pod) bool { return !p.terminating })]
	p.terminating = true
	if err := p.delete(ctx, p.graceSeconds()); err != nil {
		return nil, change{}, err
	}
	c, err := s.announce(ctx, p, elbsim.DeregisterTargets)
	return p, c, err
}

func (s *service) remove(ctx context.Context, p *pod) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := p.delete(ctx, 0); err != nil {
		return err
	}
	s.pods = slices.DeleteFunc(s.pods, func(other *pod) bool { return other == p })
	_, err := s.publish(ctx, p.slice)
	return err
}
