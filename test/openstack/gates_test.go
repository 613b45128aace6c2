//go:build openstack

package openstack

import (
	"fmt"
	"net"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/test/provision/scene"
	"hawser.dev/hawser/test/sandbox"
)

func TestAGateOpensInAPoolThatNoListenerUses(t *testing.T) {
	w := newWorld(t)
	lb, pool := w.ownPool()
	w.call(http.MethodPost, "/v2/lbaas/healthmonitors",
		`{"healthmonitor": {"pool_id": %q, "type": "TCP", "delay": 5, "timeout": 3, "max_retries": 3}}`, pool.ID)
	w.Put(sandbox.Service(w.Namespace, "pods"))
	w.Apply(fmt.Sprintf(`{apiVersion: hawser.dev/v1beta1, kind: TargetBinding, metadata: {name: pods},
		spec: {service: {name: pods}, octavia: {poolID: %s}}}`, pool.ID))
	w.Start()
	w.expectGate("before", "10.0.8.1", corev1.ConditionTrue, "NoLoadBalancer")

	t.Log("with a listener, a gate waits for the health check again")
	w.call(http.MethodPost, "/v2/lbaas/listeners",
		`{"listener": {"loadbalancer_id": %q, "default_pool_id": %q, "protocol": "TCP", "protocol_port": 80}}`,
		lb.ID, pool.ID)
	w.expect("own", func(b *balancer) error {
		return scene.Equal(
			"the health of a member that nothing answers for",
			b.pools[pool.ID].children[0].Health,
			"ERROR",
		)
	})
	listener, err := net.Listen("tcp", "10.0.8.2:8080")
	w.Must(err)
	defer listener.Close()
	w.expectGate("after", "10.0.8.2", corev1.ConditionTrue, "Healthy")
}

// expectGate starts a pod of the Service pods, and waits until its gate has a status for a reason.
func (w *world) expectGate(name, address string, status corev1.ConditionStatus, reason string) {
	const gate = "hawser.dev/pods"
	pod := sandbox.Pod(w.Namespace, name, "pods")
	pod.Annotations = map[string]string{sandbox.PodIPAnnotation: address}
	pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: gate}}
	w.Put(pod)
	w.awaitGate(pod, gate, status, reason)
}

func (w *world) awaitGate(pod *corev1.Pod, gate string, status corev1.ConditionStatus, reason string) {
	w.Eventually(func() error {
		w.Must(w.Cluster.Client.Get(w.T.Context(), client.ObjectKeyFromObject(pod), pod))
		for _, c := range pod.Status.Conditions {
			if string(c.Type) == gate && c.Status == status && c.Reason == reason {
				return nil
			}
		}
		return fmt.Errorf("want the gate %s for %s, have %+v", status, reason, pod.Status.Conditions)
	})
}
