//go:build openstack

package openstack

import (
	"fmt"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/test/provision/scene"
	"hawser.dev/hawser/test/sandbox"
)

// quickChecks shorten the wait for a new pool's first health check.
var quickChecks = []string{"monitor-delay: 2", "monitor-timeout: 2"}

func TestEachServiceHasItsOwnCheckByDefault(t *testing.T) {
	w := newWorld(t, quickChecks...)
	for _, name := range []string{"plain", "annotated", "probed"} {
		service := sandbox.Service(w.Namespace, name)
		if name == "annotated" {
			service.Annotations = map[string]string{"hawser.dev/monitor-path": "/ready"}
		}
		w.Put(service)
	}
	w.startPod(sandbox.Pod(w.Namespace, "plain", "plain"), http.NotFoundHandler())
	w.startPods(w.Namespace, "annotated", 1, nil)
	probedAt := func(path string) *corev1.Pod {
		pod := sandbox.Pod(w.Namespace, "probed", "probed")
		pod.Spec.Containers[0].ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{
			HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt(sandbox.PodPort)},
		}}
		return pod
	}
	first := probedAt("/probe")
	w.startPod(first, saying("probed"))
	w.ServeGateways()
	w.Gateway("edge", onPort80)
	w.HTTPRoute("shop", "edge", toService("/", "plain"), toService("/a", "annotated"), toService("/p", "probed"))
	w.Start()
	v := visitor{address: w.Programmed("edge")}
	w.check(v,
		scenario{"an application with no page at / is served", "http://x/", "404"},
		scenario{"so is one with a path of its own", "http://x/a", "annotated"},
		scenario{"and one with a probe", "http://x/p", "probed"},
	)
	for name, want := range map[string]string{"plain": "TCP", "annotated": "HTTP/ready", "probed": "HTTP/probe"} {
		pool := w.list("/v2/lbaas/pools?name=http_" + name + "_80")[0]
		monitor := w.call(http.MethodGet, "/v2/lbaas/healthmonitors/"+pool.Monitor, "")
		w.Must(scene.Equal("the check of "+name, monitor.Type+monitor.Path, want))
		w.Must(scene.Equal("its member", w.list("/v2/lbaas/pools/" + pool.ID + "/members")[0].Health, "ONLINE"))
	}

	t.Log("the check follows a rollout that moves the probe")
	second := http.NewServeMux()
	second.Handle("/", saying("second"))
	second.HandleFunc("/probe", func(rw http.ResponseWriter, _ *http.Request) { rw.WriteHeader(http.StatusBadGateway) })
	w.startPod(probedAt("/moved"), second)
	w.Must(w.Cluster.Client.Delete(t.Context(), first))
	w.Eventually(func() error {
		pool := w.list("/v2/lbaas/pools?name=http_probed_80")[0]
		return scene.Equal(
			"the path",
			w.call(http.MethodGet, "/v2/lbaas/healthmonitors/"+pool.Monitor, "").Path,
			"/moved",
		)
	})
	w.reaches(v, map[string]string{"http://x/p": "second"})
	w.destroyGateway("edge")
}

func TestADeadServicesShareGetsAnErrorAndNotTheCanary(t *testing.T) {
	w := newWorld(t, guarded)
	w.runFallback()
	v := w.startExample()
	w.step(99, 1)
	w.awaitCanaryShare(v, 1)

	w.Must(w.Cluster.Client.DeleteAllOf(t.Context(), &corev1.Pod{},
		client.InNamespace(w.Namespace), client.MatchingLabels(track("stable"))))
	w.HasCondition("HTTPRoute", "shop", "hawser.dev/Unhealthy=True")
	w.Eventually(func() error {
		answers := map[string]int{}
		for range 200 {
			answers[v.get(t.Context(), shop)]++
		}
		if answers["canary"] == 0 || answers["canary"] > 8 || answers["canary"]+answers["500"] != 200 {
			return fmt.Errorf("the answers are %v", answers)
		}
		return nil
	})

	w.startPods(w.Namespace, "stable", 1, track("stable"))
	w.Eventually(func() error { return scene.Equal("an answer", v.get(t.Context(), shop), "stable") })
	w.HasCondition("HTTPRoute", "shop", "Accepted=True/Accepted: the load balancer serves")
	w.destroyGateway("edge")
}
