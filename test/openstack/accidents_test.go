//go:build openstack

package openstack

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hawser.dev/hawser/test/certs"
	"hawser.dev/hawser/test/provision/scene"
	"hawser.dev/hawser/test/sandbox"
)

// toService is a rule of an HTTPRoute that sends a prefix to a Service.
func toService(prefix, service string) string {
	return fmt.Sprintf("{matches: [{path: {value: %s}}], backendRefs: [{name: %s, port: 80}]}", prefix, service)
}

const onPort80 = "{name: http, protocol: HTTP, port: 80}"

func TestAServiceThatIsGoneForAMomentCostsNoRunAndNoPool(t *testing.T) {
	w := newWorld(t)
	w.ServeGateways()
	w.runFallback()
	w.podService(w.Namespace, "web")
	w.Gateway("edge", onPort80)
	w.HTTPRoute("shop", "edge", toService("/", "web"))
	w.Start()
	v := visitor{address: w.Programmed("edge")}
	w.Must(scene.Equal("the first request", v.get(t.Context(), shop), "web"))
	plans := w.Runs("plan")
	w.takeWrites()

	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: "web"}}
	w.Must(w.Cluster.Client.Delete(t.Context(), service))
	w.HasCondition("HTTPRoute", "shop", "ResolvedRefs=False/BackendNotFound")
	time.Sleep(2 * time.Second)
	w.Put(sandbox.Service(w.Namespace, "web"))
	w.HasCondition("HTTPRoute", "shop", "ResolvedRefs=True")
	w.reaches(v, map[string]string{shop: "web"})

	stop := w.keepVisiting(v, shop)
	sandbox.Consistently(t, 10*time.Second, func() error { return scene.Equal("plans", w.Runs("plan"), plans) })
	stop()
	for _, write := range w.octaviaWrites() {
		if !strings.Contains(write, "/members") {
			t.Errorf("more than members changed: %s", write)
		}
	}
	w.destroyGateway("edge")
}

func TestASplitAndANewListenerTakeNoRequestUntilTheyAreWhole(t *testing.T) {
	w := newWorld(t, quickChecks...)
	w.ServeGateways()
	w.runFallback()
	for _, name := range []string{"old", "canary", "secure"} {
		w.podService(w.Namespace, name)
	}
	w.Put(sandbox.Service(w.Namespace, "stable"))
	w.Gateway("edge", onPort80)
	w.HTTPRoute("shop", "edge", toService("/", "old"))
	w.Start()
	v := visitor{address: w.Programmed("edge")}

	t.Log("the canary gets nothing while the other side of its split is missing")
	w.HTTPRoute(
		"shop",
		"edge",
		"{backendRefs: [{name: stable, port: 80, weight: 70}, {name: canary, port: 80, weight: 30}]}",
	)
	answers := w.record(v, shop)
	w.HasCondition("HTTPRoute", "shop",
		"earlier Accepted=True/Accepted: the load balancer does not serve this version yet: port 80 of Service stable")
	w.Eventually(func() error {
		return scene.Equal("the canary's members", w.bindingOf("canary").Status.Targets.Healthy, 1)
	})
	w.Must(scene.Equal("who has answered", answers(), "[old]"))
	w.startPods(w.Namespace, "stable", 1, nil)
	w.reaches(v, map[string]string{shop: "stable"})
	w.awaitCanaryShare(v, 30)

	t.Log("a new listener refuses connections until its route answers")
	v.trust = []certs.Chain{w.Certificate("tls", "shop.example.com", certs.ECDSASEC1)}
	const secureShop = "https://shop.example.com/secure"
	answers = w.record(v, secureShop)
	w.ApplyAPI("HTTPRoute", "secure", "{parentRefs: [{name: edge, sectionName: https}], rules: ["+
		toService("/secure", "secure")+"]}")
	w.Gateway("edge", onPort80, "{name: https, protocol: HTTPS, port: 443, tls: {certificateRefs: [{name: tls}]}}")
	w.HasCondition("Gateway", "edge", "https Programmed=True")
	w.Must(scene.Equal("the first request after that", v.get(t.Context(), secureShop), "secure"))
	w.Must(scene.Equal("who has answered", answers(), "[secure]"))
	w.destroyGateway("edge")
}

func TestDeletingTheCRDsDestroysNothing(t *testing.T) {
	t.Parallel()
	own, _, err := startCluster(true)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(own.Stop)
	w := newWorldIn(t, own)
	w.ServeGateways()
	w.podService(w.Namespace, "web")
	apply := func() {
		w.Gateway("edge", onPort80)
		w.HTTPRoute("shop", "edge", toService("/", "web"))
	}
	apply()
	w.Start()
	v := visitor{address: w.Programmed("edge")}
	stop := w.keepVisiting(v, shop)
	w.takeWrites()

	w.DeleteGatewayCRDs()
	w.Event("edge", "DefinitionDeleted", "keeps serving")
	w.Restart()
	w.Logged("until the cluster has the Gateway API's CRDs", 1)

	t.Log("the same manifests take it over again, with no restart")
	w.InstallGatewayCRDs()
	w.ServeGateways()
	apply()
	w.Must(scene.Equal("the address", w.Programmed("edge"), v.address))
	w.HasCondition("HTTPRoute", "shop", "Accepted=True/Accepted: the load balancer serves")
	stop()
	w.Must(scene.Equal("writes", w.takeWrites(), "[]"))
	w.destroyGateway("edge")
}
