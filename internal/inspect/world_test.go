package inspect

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	kubefake "k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/api/v1beta1/drain"
	"hawser.dev/hawser/internal/access"
	"hawser.dev/hawser/internal/binding/ledger"
	"hawser.dev/hawser/internal/binding/source/tgb"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/cloud/aws"
	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/problem"
)

const (
	ownNamespace           = "hawser-system"
	thisCluster  types.UID = "this-cluster"
	groupARN               = "arn:aws:elasticloadbalancing:eu-west-1:123456789012:targetgroup/web/0123456789abcdef"
)

var group = cloud.PoolID{Cloud: cloud.AWS, ID: groupARN}

// world is an Installation on a fake cluster, with a fake cloud that has one pool.
type world struct {
	*Installation
	pool *fakePool
	// listErr, if set, decides whether listing a kind fails.
	listErr func(client.ObjectList) error
	// deniedResource is one that RBAC grants nothing on.
	deniedResource string
}

func newWorld(t *testing.T, objects ...client.Object) *world {
	t.Helper()
	kinds := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(scheme.AddToScheme, v1beta1.AddToScheme, drain.AddToScheme, tgb.AddToScheme)
	must(t, builder.AddToScheme(kinds))
	w := &world{pool: &fakePool{}, listErr: func(client.ObjectList) error { return nil }}

	builtIn := []runtime.Object{&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "kube-system", UID: thisCluster}}}
	for _, obj := range objects {
		if _, _, err := scheme.Scheme.ObjectKinds(obj); err == nil {
			builtIn = append(builtIn, obj)
		}
	}
	typed := kubefake.NewClientset(builtIn...)
	typed.PrependReactor("create", "selfsubjectaccessreviews", w.review)

	list := func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
		if err := w.listErr(list); err != nil {
			return err
		}
		return c.List(ctx, list, opts...)
	}
	byName := func(obj client.Object) []string { return []string{obj.GetName()} }
	generic := fake.NewClientBuilder().WithScheme(kinds).WithObjects(objects...).
		WithIndex(&coordinationv1.Lease{}, "metadata.name", byName).
		WithInterceptorFuncs(interceptor.Funcs{List: list}).Build()

	features := []access.Feature{access.Base, access.LeaderElection}
	w.Installation = &Installation{
		Client:  generic,
		Kube:    fakeKube{typed, serveDiscovery(t)},
		Install: access.Install{Own: ownNamespace, Webhook: "hawser", Features: features},
		Clouds: cloud.Clouds{
			cloud.AWS: fakeCloud{aws.New(config.Default(), slog.New(slog.DiscardHandler)), w.pool},
		},
	}
	return w
}

func (w *world) review(action clienttesting.Action) (bool, runtime.Object, error) {
	review := action.(clienttesting.CreateAction).GetObject().(*authorizationv1.SelfSubjectAccessReview)
	resource := review.Spec.ResourceAttributes.Resource
	review.Status.Allowed = resource != "*" && resource != w.deniedResource
	return true, review, nil
}

// fakeKube adds what the fake clientset lacks: a discovery client that can send a request.
type fakeKube struct {
	*kubefake.Clientset
	discovery *discovery.DiscoveryClient
}

func (k fakeKube) Discovery() discovery.DiscoveryInterfaces { return k.discovery }

func serveDiscovery(t *testing.T) *discovery.DiscoveryClient {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"kind": "APIResourceList", "apiVersion": "v1",
			"resources": [{"name": "targetbindings"}, {"name": "targetledgers"}, {"name": "targetgroupbindings"}]}`)
	}))
	t.Cleanup(server.Close)
	return discovery.NewDiscoveryClientForConfigOrDie(&rest.Config{Host: server.URL})
}

// fakeCloud is a real backend for all that needs no I/O.
type fakeCloud struct {
	cloud.Backend
	pool *fakePool
}

type fakePool struct {
	mu                sync.Mutex
	members           []cloud.Member
	readErr, writeErr error
	writes            int
}

func (p *fakePool) add(address string, state cloud.State) {
	p.members = append(p.members, cloud.Member{Target: cloud.NewTarget(address, 80), State: state})
}

func (c fakeCloud) Describe(_ context.Context, refs []cloud.Ref, _ cloud.Depth) []cloud.Description {
	err := problem.Classify(c.pool.readErr)
	return []cloud.Description{{ID: refs[0].ID, Info: cloud.Info{Family: cloud.IPv4}, Err: err}}
}

func (c fakeCloud) List(context.Context, cloud.Ref) ([]cloud.Member, error) {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	return slices.Clone(c.pool.members), c.pool.readErr
}

func (c fakeCloud) Apply(
	_ context.Context, _ cloud.Ref, _ cloud.Info, changes []cloud.Change,
) map[cloud.Target]cloud.Outcome {
	p := c.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	p.writes++
	for _, change := range changes {
		if change.Action == cloud.Deregister && p.writeErr == nil {
			p.members = slices.DeleteFunc(p.members, func(m cloud.Member) bool { return m.Target == change.Target })
		}
	}
	return cloud.AllEnded(changes, p.writeErr)
}

func inShop(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "shop", Name: name} }

// newBinding binds the Service web to the group. Each condition is about the present spec.
func newBinding(name string, conditions ...metav1.Condition) *v1beta1.TargetBinding {
	b := &v1beta1.TargetBinding{ObjectMeta: inShop(name)}
	b.UID, b.Spec.Service.Name = types.UID(name), "web"
	b.Spec.AWS = &v1beta1.AWSPool{TargetGroupARN: groupARN}
	b.Status.Conditions = conditions
	return b
}

var (
	isReady   = metav1.Condition{Type: v1beta1.ConditionReady, Status: metav1.ConditionTrue, Reason: "Synced"}
	isDenied  = metav1.Condition{Type: v1beta1.ConditionReady, Status: metav1.ConditionFalse, Reason: "AccessDenied"}
	isStalled = metav1.Condition{Type: v1beta1.ConditionStalled, Status: metav1.ConditionTrue}
)

func newService(annotations map[string]string) *corev1.Service {
	svc := &corev1.Service{ObjectMeta: inShop("web")}
	svc.Annotations = annotations
	svc.Spec.Ports = []corev1.ServicePort{{Port: 80, Protocol: corev1.ProtocolTCP}}
	return svc
}

// newEndpoint gives the Service web one ready address.
func newEndpoint(address string) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{ObjectMeta: inShop("web-1"), AddressType: discoveryv1.AddressTypeIPv4}
	slice.Labels = map[string]string{discoveryv1.LabelServiceName: "web"}
	slice.Ports = []discoveryv1.EndpointPort{{Name: new(""), Port: new(int32(80)), Protocol: new(corev1.ProtocolTCP)}}
	slice.Endpoints = []discoveryv1.Endpoint{{Addresses: []string{address}}}
	return slice
}

// newLedger returns the ledger in which a cluster recorded one address of the group.
func newLedger(namespace string, cluster types.UID, address string) *v1beta1.TargetLedger {
	return &v1beta1.TargetLedger{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: ledger.Name(cluster, group)},
		Spec: v1beta1.TargetLedgerSpec{
			FormatVersion: 1,
			Cluster:       cluster,
			Pool:          v1beta1.LedgerPool{Cloud: string(group.Cloud), ID: group.ID},
			Bindings: []v1beta1.LedgerBinding{
				{Namespace: "shop", Name: "web", DeletionPolicy: v1beta1.DeletionDeregister},
			},
			Count:   1,
			Targets: []v1beta1.LedgerTarget{{ID: address, Port: 80, Bindings: []int32{0}}},
		},
	}
}

// newLease returns a Lease that has just been renewed.
func newLease(namespace, name string) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: new("replica-1"), LeaseDurationSeconds: new(int32(600)), RenewTime: new(metav1.NowMicro()),
		},
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
