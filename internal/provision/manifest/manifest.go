// Package manifest reads Kubernetes objects from files as kubectl does, and stands in for a cluster that has them.
package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/ptr"

	"hawser.dev/hawser/internal/lenient"
	"hawser.dev/hawser/internal/provision/model"
)

// firstNodePort starts the stand-ins for the node ports that an API server would pick.
const firstNodePort = 30000

// strict refuses unknown fields, as kubectl has the API server do.
var strict = serializer.NewCodecFactory(scheme.Scheme, serializer.EnableStrict).UniversalDeserializer()

var errNoKind = errors.New("a document has no kind and apiVersion")

// Files is a render.Cluster made of manifests.
type Files struct {
	// Namespace is that of objects that name none.
	Namespace     string
	LeavingTaints []string
	// Objects are in the order of the files. Those of a kind that is not built into Kubernetes are unstructured.
	Objects []runtime.Object

	nodePorts int32
}

// ReadPath adds the objects in a file, or in the manifests of a folder apart from the file except.
func (f *Files) ReadPath(path, except string) error {
	entries, err := os.ReadDir(path)
	if err != nil {
		return f.read(resource.NewLocalBuilder().Unstructured().Path(false, path), path)
	}
	for _, entry := range entries {
		file := filepath.Join(path, entry.Name())
		if entry.IsDir() || file == filepath.Clean(except) ||
			!slices.Contains(resource.FileExtensions, filepath.Ext(file)) {
			continue
		}
		if err := f.ReadPath(file, except); err != nil {
			return err
		}
	}
	return nil
}

// Read adds the objects in a stream of YAML or JSON documents. The name is for messages.
func (f *Files) Read(stream io.Reader, name string) error {
	data, err := io.ReadAll(stream)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	// The builder follows the byte order mark of a file that it opens, but not that of a stream.
	text := strings.NewReader(lenient.Text(data))
	return f.read(resource.NewLocalBuilder().Unstructured().Stream(text, name), name)
}

func (f *Files) read(builder *resource.Builder, name string) error {
	infos, err := builder.Flatten().Do().Infos()
	if err != nil && strings.Contains(err.Error(), " is missing in ") {
		return fmt.Errorf("%s: %w", name, errNoKind) // The decoder's message quotes the document, keys and all.
	}
	if err != nil {
		return err
	}
	for _, info := range infos {
		if err := f.add(info.Object.(*unstructured.Unstructured)); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (f *Files) add(raw *unstructured.Unstructured) error {
	if raw.GetAPIVersion() == "" {
		return errNoKind
	}
	raw.SetNamespace(cmp.Or(raw.GetNamespace(), f.Namespace))
	text, err := raw.MarshalJSON()
	if err != nil {
		return err
	}
	obj, _, err := strict.Decode(text, nil, nil)
	if service, isService := obj.(*corev1.Service); isService && err == nil {
		err = validateService(service).ToAggregate()
	}
	if runtime.IsNotRegisteredError(err) {
		obj = raw
	} else if err != nil {
		return fmt.Errorf("%s %s: %w", raw.GetKind(), raw.GetName(), err)
	}
	f.fillIn(obj)
	f.Objects = append(f.Objects, obj)
	return nil
}

// fillIn adds what a cluster would.
func (f *Files) fillIn(obj runtime.Object) {
	switch obj := obj.(type) {
	case *corev1.Service:
		onNodes := obj.Spec.Type == corev1.ServiceTypeNodePort || obj.Spec.Type == corev1.ServiceTypeLoadBalancer
		if onNodes {
			f.allocateNodePorts(&obj.Spec)
		}
	case *corev1.Secret:
		if obj.Data == nil {
			obj.Data = map[string][]byte{}
		}
		for key, value := range obj.StringData {
			obj.Data[key] = []byte(value)
		}
	case *corev1.Node:
		if len(obj.Status.Conditions) == 0 {
			obj.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		}
	}
}

func (f *Files) allocateNodePorts(spec *corev1.ServiceSpec) {
	next := func() int32 {
		f.nodePorts++
		return firstNodePort + f.nodePorts - 1
	}
	// The TCP and the UDP port of one number get the same.
	byNumber := map[int32]int32{}
	for i, port := range spec.Ports {
		if port.NodePort == 0 && ptr.Deref(spec.AllocateLoadBalancerNodePorts, true) {
			if byNumber[port.Port] == 0 {
				byNumber[port.Port] = next()
			}
			spec.Ports[i].NodePort = byNumber[port.Port]
		}
	}
	isLocal := spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
	if spec.Type == corev1.ServiceTypeLoadBalancer && isLocal && spec.HealthCheckNodePort == 0 {
		spec.HealthCheckNodePort = next()
	}
}

// All returns copies of the objects of one type.
func All[T any](f *Files) []T {
	var all []T
	for _, obj := range f.Objects {
		if typed, ok := any(obj).(*T); ok {
			all = append(all, *typed)
		}
	}
	return all
}

// find returns the last object of that name, as applying the files in order would leave it.
func find[T metav1.Object](f *Files, namespace, name string) (none T) {
	for _, obj := range slices.Backward(f.Objects) {
		if typed, ok := obj.(T); ok && typed.GetNamespace() == namespace && typed.GetName() == name {
			return typed
		}
	}
	return none
}

// Service implements render.Cluster.
func (f *Files) Service(namespace, name string) *corev1.Service {
	return find[*corev1.Service](f, namespace, name)
}

// Secret implements render.Cluster.
func (f *Files) Secret(namespace, name string) *corev1.Secret {
	return find[*corev1.Secret](f, namespace, name)
}

// ConfigMap implements render.Cluster.
func (f *Files) ConfigMap(namespace, name string) *corev1.ConfigMap {
	return find[*corev1.ConfigMap](f, namespace, name)
}

// Pods implements render.Cluster. A workload's template stands for its pods.
func (f *Files) Pods(service *corev1.Service) (specs []corev1.PodSpec) {
	for _, obj := range f.Objects {
		var pod corev1.PodTemplateSpec
		switch obj := obj.(type) {
		case *corev1.Pod:
			pod = corev1.PodTemplateSpec{ObjectMeta: obj.ObjectMeta, Spec: obj.Spec}
		case *appsv1.Deployment:
			pod = obj.Spec.Template
		case *appsv1.StatefulSet:
			pod = obj.Spec.Template
		case *appsv1.DaemonSet:
			pod = obj.Spec.Template
		default:
			continue
		}
		selected := labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(pod.Labels))
		if selected && obj.(metav1.Object).GetNamespace() == service.Namespace {
			specs = append(specs, pod.Spec)
		}
	}
	return specs
}

// StoredCertificates implements render.Cluster.
func (*Files) StoredCertificates(string, string) ([]string, error) { return nil, model.ErrOffline }

// Nodes implements render.Cluster.
func (f *Files) Nodes() []model.Node { return model.NodesOf(All[corev1.Node](f), f.LeavingTaints) }
