package render

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/internal/provision/model"
)

// Cluster finds all that a load balancer is made from, apart from its owners.
type Cluster interface {
	model.Objects
	// Nodes are sorted by name.
	Nodes() []model.Node
}

// Resource is the plural name of a kind, as in the API's paths.
type Resource string

// The resources that a load balancer depends on.
const (
	Services   Resource = "services"
	Secrets    Resource = "secrets"
	ConfigMaps Resource = "configmaps"
	Nodes      Resource = "nodes"
	// EndpointSlices are keyed by their Service.
	EndpointSlices Resource = "endpointslices"
)

// Dependency is one object, or with no key all of a resource.
type Dependency struct {
	Resource Resource
	Key      types.NamespacedName
}

// Live is a Cluster that asks the API server. It serves one pass: Err must be checked before anything
// that it returned is acted on, because an object that could not be read looks like one that does not exist.
type Live struct {
	Ctx context.Context
	// Cached serves Services and Nodes, and Direct serves Secrets and ConfigMaps.
	Cached, Direct client.Reader
	LeavingTaints  []string
	// BeforeRead may be nil.
	BeforeRead func(Dependency)
	// Remembered may be nil.
	Remembered *PodMemory
	// Store answers StoredCertificates. It may be nil.
	Store func(credentials, host string) ([]string, error)
	Err   error
}

// rememberPodsFor is how long what was read of pods is believed, and doubtPodsAfter the same while a check fails.
const rememberPodsFor, doubtPodsAfter = 5 * time.Minute, 10 * time.Second

// PodMemory lets passes share what they read of pods, which are not cached. The zero value is empty.
type PodMemory struct {
	since      time.Time
	doubted    bool
	bySelector map[string][]corev1.PodSpec
}

// Doubt has the pods read again soon, since their probe may have changed. It returns when.
func (m *PodMemory) Doubt() time.Duration {
	m.doubted = true
	return doubtPodsAfter - time.Since(m.since)
}

// Pods implements Cluster. Of each pod, it keeps the containers' ports and readiness probes.
func (l *Live) Pods(service *corev1.Service) []corev1.PodSpec {
	memory := cmp.Or(l.Remembered, &PodMemory{})
	if age := time.Since(memory.since); age > rememberPodsFor || memory.doubted && age >= doubtPodsAfter {
		*memory = PodMemory{since: time.Now(), bySelector: map[string][]corev1.PodSpec{}}
	}
	key := service.Namespace + " " + labels.FormatLabels(service.Spec.Selector)
	if len(memory.bySelector[key]) > 0 {
		return memory.bySelector[key]
	}
	var list corev1.PodList
	fromServersCache := &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}}
	err := l.Direct.List(l.Ctx, &list, fromServersCache,
		client.InNamespace(service.Namespace), client.MatchingLabels(service.Spec.Selector))
	if err != nil && l.Err == nil {
		l.Err = fmt.Errorf("list the pods of Service %s/%s: %w", service.Namespace, service.Name, err)
	}
	var specs []corev1.PodSpec
	for _, pod := range list.Items {
		var spec corev1.PodSpec
		for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			spec.Containers = append(
				spec.Containers,
				corev1.Container{Ports: c.Ports, ReadinessProbe: c.ReadinessProbe},
			)
		}
		ended := pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded ||
			pod.Status.Phase == corev1.PodFailed
		if !ended &&
			!slices.ContainsFunc(specs, func(other corev1.PodSpec) bool { return reflect.DeepEqual(spec, other) }) {
			specs = append(specs, spec)
		}
	}
	memory.bySelector[key] = specs
	return specs
}

func get[T client.Object](l *Live, reader client.Reader, obj T, resource Resource, namespace, name string) (none T) {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return none
	}
	key := types.NamespacedName{Namespace: namespace, Name: name}
	if l.BeforeRead != nil {
		l.BeforeRead(Dependency{resource, key})
	}
	err := reader.Get(l.Ctx, key, obj)
	if err == nil {
		return obj
	}
	if !apierrors.IsNotFound(err) && l.Err == nil {
		l.Err = fmt.Errorf("read %s %s: %w", resource, key, err)
	}
	return none
}

// Service implements Cluster.
func (l *Live) Service(namespace, name string) *corev1.Service {
	return get(l, l.Cached, &corev1.Service{}, Services, namespace, name)
}

// Secret implements Cluster.
func (l *Live) Secret(namespace, name string) *corev1.Secret {
	return get(l, l.Direct, &corev1.Secret{}, Secrets, namespace, name)
}

// ConfigMap implements Cluster.
func (l *Live) ConfigMap(namespace, name string) *corev1.ConfigMap {
	return get(l, l.Direct, &corev1.ConfigMap{}, ConfigMaps, namespace, name)
}

// StoredCertificates implements Cluster.
func (l *Live) StoredCertificates(credentials, host string) ([]string, error) {
	if l.Store == nil {
		return nil, model.ErrOffline
	}
	return l.Store(credentials, host)
}

// Nodes implements Cluster.
func (l *Live) Nodes() []model.Node {
	if l.BeforeRead != nil {
		l.BeforeRead(Dependency{Resource: Nodes})
	}
	var list corev1.NodeList
	if err := l.Cached.List(l.Ctx, &list); err != nil && l.Err == nil {
		l.Err = fmt.Errorf("list the nodes: %w", err)
	}
	return model.NodesOf(list.Items, l.LeavingTaints)
}
