//go:build openstack

package openstack

import (
	"cmp"
	"fmt"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/test/provision/scene"
	"hawser.dev/hawser/test/sandbox"
)

// The addresses of two clients outside the cloud.
const office, stranger = "198.51.100.7", "198.51.100.200"

// webPort is the one port of most Services here.
const webPort = "ports: [{name: http, port: 80, targetPort: 8080}]"

func newServiceWorld(t *testing.T, terraform ...string) *world {
	w := newWorld(t, append(terraform, guarded)...)
	w.ServeServices()
	w.runKubeProxy(sharedKubelet)
	return w
}

// podOn starts a pod of an app on a node.
func (w *world) podOn(node int, name, app string) *corev1.Pod {
	pod := sandbox.Pod(w.Namespace, name, app)
	pod.Spec.NodeName = fmt.Sprint("node-", node)
	w.Put(pod)
	return pod
}

// serviceBalancers lists those that Octavia has for a Service or a group.
func (w *world) serviceBalancers(name string) []object {
	return w.list(fmt.Sprintf("/v2/lbaas/loadbalancers?name=hawser_service_test_%s_%s", w.Namespace, name))
}

// leavesNothing waits until nothing in the cloud has a load balancer's mark, and the cluster is clean.
func (w *world) leavesNothing(lb object) {
	w.Helper()
	w.Clean()
	w.inventory(lb.Description, 0, 0, 0, 0, 0)
}

func TestAServiceFromCreateToAnotherType(t *testing.T) {
	w := newServiceWorld(t)
	w.UseChartAccount()
	w.podOn(0, "web-1", "web")
	w.Balanced("web", "default", "", `ports: [{name: http, port: 80, targetPort: 8080},
		{name: tcp, port: 53, targetPort: 8080}, {name: udp, port: 53, protocol: UDP, targetPort: 8080}]`)
	w.Apply(`{apiVersion: v1, kind: Service, metadata: {name: theirs},
		spec: {type: LoadBalancer, loadBalancerClass: example.com/default, ` + webPort + `}}`)
	w.Apply(`{apiVersion: v1, kind: Service, metadata: {name: classless}, spec: {type: LoadBalancer, ` + webPort + `}}`)
	w.Start()

	t.Log("a kill in mid-apply leaves one load balancer")
	w.killAt(http.MethodPost, "/loadbalancers")()
	w.Start()
	address := w.ServiceIs("web", "Serving", "")
	first, err := visit(w.Context(), "", "http://"+address)
	w.Must(err)
	entry, lbs := w.Service("web").Status.LoadBalancer.Ingress[0], w.serviceBalancers("web")
	w.Must(cmp.Or(
		scene.Equal("the first answer", first, "web-1"),
		scene.Equal("load balancers", len(lbs), 1),
		scene.Equal(
			"the status",
			[]any{*entry.IPMode, entry.Ports},
			"[VIP [{80 TCP <nil>} {53 TCP <nil>} {53 UDP <nil>}]]",
		),
	))
	w.sees("", "http://"+address+":53", header("Node"), "node-0", "node-1")
	w.answersUDP(address+":53", "web-1")
	w.Command(true, address+", last run", "status", "-n", w.Namespace)
	w.Command(true, "UDP port 53", "explain", "-n", w.Namespace, "service/web")

	t.Log("changing a port keeps the address")
	w.PatchService("web", `{spec: {ports: [{name: http, port: 81, targetPort: 8080}]}}`)
	w.sees("", "http://"+address+":81", app, "web")
	w.sees("", "http://"+address+":80", app, "nothing")
	w.answersUDP(address+":53", "nothing")
	w.Must(scene.Equal("the address", w.ServiceIs("web", "Serving", ""), address))

	t.Log("another type leaves nothing behind, although Hawser was down")
	w.Must(w.Hawser.Stop())
	w.PatchService("web", `{spec: {type: ClusterIP}}`)
	w.Start()
	w.leavesNothing(lbs[0])
	w.Eventually(func() error {
		var left []any
		for _, name := range []string{"web", "theirs", "classless"} {
			svc := w.Service(name)
			left = append(left, len(svc.Finalizers)+len(svc.Status.Conditions)+len(svc.Status.LoadBalancer.Ingress))
		}
		return scene.Equal("what each Service has of Hawser's", left, "[0 0 0]")
	})
}
