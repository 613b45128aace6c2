//go:build openstack

package openstack

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/api/v1beta1/drain"
	"hawser.dev/hawser/test/certs"
	"hawser.dev/hawser/test/provision/scene"
	"hawser.dev/hawser/test/sandbox"
)

// octaviaWrites returns the writes that have locked a load balancer since the last call.
func (w *world) octaviaWrites() []string {
	return slices.DeleteFunc(w.takeWrites(), func(write string) bool { return !strings.Contains(write, "/lbaas/") })
}

func (w *world) bindings(namespace string) []v1beta1.TargetBinding {
	var list v1beta1.TargetBindingList
	w.Must(w.Cluster.Client.List(w.Context(), &list, client.InNamespace(namespace)))
	return list.Items
}

func TestBackendsChangeWithoutAFailedRequest(t *testing.T) {
	w := newWorld(t, guarded, "monitor-delay: 2", "monitor-timeout: 2", "monitor-max-retries: 3")
	w.backends("one", "two")
	w.Ingress("web", map[string]string{"hawser.dev/monitor-path": "/healthz", "hawser.dev/connection-limit": "500"},
		"default one", "foo.com Prefix /a two", "foo.com Prefix /b two")
	w.Start()
	v := visitor{address: w.Address("web")}
	w.reaches(v, map[string]string{"http://foo.com/": "one", "http://foo.com/a": "two"})
	b := w.expect("web", members(baseNodes))
	monitor := w.call(http.MethodGet, "/v2/lbaas/healthmonitors/"+b.pool("http_one_80").Monitor, "")
	w.Must(scene.Equal("the monitor and the limit", []any{monitor.Type, monitor.Path, b.listeners[plain].Limit},
		"[HTTP /healthz 500]"))
	w.Logged("run finished", 1)
	stop := w.keepVisiting(v, "http://foo.com/", "http://foo.com/a", "http://foo.com/b")

	t.Log("a Service that has a pool takes one write and no run")
	w.takeWrites()
	plans := w.Runs("plan")
	w.Route("web", "default one", "foo.com Prefix /a one", "foo.com Prefix /b two")
	w.reaches(v, map[string]string{"http://foo.com/a": "one"})
	w.Logged("routes switched", 1)
	w.Must(scene.Equal("writes and plans", []int{len(w.takeWrites()), w.Runs("plan")}, []int{1, plans}))

	t.Log("a new Service gets no request until it has a pod and passes its checks, and holds up no other path")
	w.Services("renamed")
	w.Route("web", "default one", "foo.com Prefix /a two", "foo.com Prefix /b renamed")
	w.Event("web", "WaitingForMembers", "Service renamed has no ready pod")
	w.reaches(v, map[string]string{"http://foo.com/a": "two"})
	w.Endpoint("renamed", "10.244.0.1")
	w.Event("web", "WaitingForMembers", "has not passed its health checks")
	w.expect("web", func(b *balancer) error {
		return scene.Equal("health", b.pool("http_renamed_80").children[0].Health, "ERROR")
	})
	w.Must(scene.Equal("the path meanwhile", v.get(t.Context(), "http://foo.com/b"), "two"))
	stopAnswering := w.answer("renamed")
	w.reaches(v, map[string]string{"http://foo.com/b": "renamed"})
	w.expect("web", has(3, 2))
	stop()

	t.Log("a Service that is made again has its new node port opened, and its old one closed")
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: "renamed"}}
	old := w.NodePort("renamed")
	w.Must(w.Cluster.Client.Delete(t.Context(), service))
	w.Services("renamed")
	if w.NodePort("renamed") == old {
		stopAnswering()
	}
	w.answer("renamed")
	// The old node port still answers here, so a request can only fail at a new member that is shut off.
	stop = w.keepVisiting(v, "http://foo.com/b")
	w.expect("web", members(baseNodes), func(b *balancer) error {
		return scene.Equal("the port", b.pool("http_renamed_80").children[0].Port, w.NodePort("renamed"))
	})
	w.inventory(w.mark("web"), 1, 1, 0, 1, 3)
	stop()
	w.Settled()

	t.Log("a load balancer that takes no changes is not Ready")
	w.Must(openStack.Break(b.ID))
	w.Restart()
	w.Eventually(func() error {
		ready := meta.FindStatusCondition(w.bindings(w.Namespace)[0].Status.Conditions, v1beta1.ConditionReady)
		return scene.Equal("Ready", []any{ready.Status, ready.Reason}, "[False LoadBalancerFailed]")
	})
	w.destroy("web")
}

// Octavia 11.0.0 cannot read such a certificate.
func TestACertificateWithoutACommonNameBreaksNothing(t *testing.T) {
	w := newWorld(t, guarded)
	w.backends("one")
	w.Secret(w.Namespace, "tls", certs.IssueNameless(t, "foo.com").Secret())
	w.Ingress("web", nil, "default one", "tls tls")
	w.Start()
	w.Event("web", "InvalidCertificate", "cert-manager.io/common-name; at Let's Encrypt, only the profile classic "+
		"has one), or have the cloud upgraded; it is not served")
	v := visitor{address: w.Address("web")}
	w.reaches(v, map[string]string{"http://foo.com/": "one"})

	v.trust = []certs.Chain{w.Certificate("tls", "foo.com", certs.ECDSASEC1)}
	w.reaches(v, map[string]string{"https://foo.com/": "one"})
	stop := w.keepVisiting(v, "https://foo.com/")
	w.Secret(w.Namespace, "tls", certs.IssueNameless(t, "foo.com").Secret())
	w.Event("web", "InvalidCertificate", "or have the cloud upgraded; its last good certificate keeps serving")
	w.Route("web", "default one", "- Prefix /gone absent", "tls tls")
	w.reaches(v, map[string]string{"https://foo.com/gone": "503"})
	stop()
	w.destroy("web")
}

func TestADrainTakesMembersOutOfAPoolThatOthersServe(t *testing.T) {
	w := newWorld(t)
	w.Services("one")
	lb, pool := w.ownPool()
	w.call(http.MethodPost, "/v2/lbaas/listeners",
		`{"listener": {"loadbalancer_id": %q, "default_pool_id": %q, "protocol": "TCP", "protocol_port": 80}}`,
		lb.ID, pool.ID)
	// The pool's one foreign member is less than the default floor of half.
	w.Apply(fmt.Sprintf(`{apiVersion: hawser.dev/v1beta1, kind: TargetBinding, metadata: {name: own},
		spec: {service: {name: one, port: http}, minServing: 1, octavia: {poolID: %s}}}`, pool.ID))

	// One number is both a TCP and a UDP port of this Service, and the pool's protocol picks between them.
	w.Apply(`{apiVersion: v1, kind: Service, metadata: {name: dns}, spec: {type: NodePort, ports: [
		{name: tcp, port: 53, protocol: TCP, nodePort: 30053}, {name: udp, port: 53, protocol: UDP, nodePort: 30054}]}}`)
	udp := w.call(http.MethodPost, "/v2/lbaas/pools",
		`{"pool": {"loadbalancer_id": %q, "protocol": "UDP", "lb_algorithm": "ROUND_ROBIN"}}`, lb.ID)
	w.Apply(fmt.Sprintf(`{apiVersion: hawser.dev/v1beta1, kind: TargetBinding, metadata: {name: dns},
		spec: {service: {name: dns, port: 53}, octavia: {poolID: %s}}}`, udp.ID))
	w.Start()
	holds := func(count int) func(*balancer) error {
		return func(b *balancer) error {
			return cmp.Or(scene.Equal("members", len(b.pools[pool.ID].children), count),
				scene.Equal("UDP members, which are all that pool has", len(b.pools[udp.ID].children), baseNodes))
		}
	}
	b := w.expect("own", holds(baseNodes+1))
	w.Must(scene.Equal("the UDP pool's port", b.pools[udp.ID].children[0].Port, 30054))

	manifest := fmt.Sprintf(`{apiVersion: hawser.dev/v1beta1, kind: Drain, metadata: {name: %s},
		spec: {namespaces: [%[1]s]}}`, w.Namespace)
	w.Apply(manifest)
	b = w.expect("own", holds(1))
	w.Must(scene.Equal("the member that is left", b.pools[pool.ID].children[0].Address, "10.0.9.9"))
	sandbox.Consistently(t, 2*time.Second, func() error {
		return scene.Equal("members", len(w.list("/v2/lbaas/pools/"+pool.ID+"/members")), 1)
	})
	w.Must(w.Cluster.Client.Delete(t.Context(), &drain.Drain{ObjectMeta: metav1.ObjectMeta{Name: w.Namespace}}))
	w.expect("own", holds(baseNodes+1))
}
