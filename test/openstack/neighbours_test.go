//go:build openstack

package openstack

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"hawser.dev/hawser/test/certs"
	"hawser.dev/hawser/test/provision/scene"
)

const askForLogin = `[{"op": "add", "path": "/metadata/annotations",
	"value": {"nginx.ingress.kubernetes.io/auth-type": "basic"}}]`

// limitPools sets the project's quota. -1 lifts it.
func (w *world) limitPools(limit int) {
	admin, err := openStack.Login("admin")
	w.Must(err)
	w.Must(openStack.CallAs(admin, http.MethodPut, "/v2/lbaas/quotas/"+openStack.Env["OSLAB_PROJECT_ID"],
		fmt.Sprintf(`{"quota": {"pool": %d}}`, limit), nil))
}

// The quota is the whole project's, so this test runs alone.
func TestARouteOverAQuotaAndADeletedClassHoldUpNoOtherChange(t *testing.T) {
	w := newWorldIn(t, cluster, quickChecks...)
	w.ServeGateways()
	for _, name := range []string{"one", "two", "greedy"} {
		w.podService(w.Namespace, name)
	}
	const site = "https://shop.example.com"
	v := visitor{trust: []certs.Chain{w.Certificate("tls", "shop.example.com", certs.ECDSASEC1)}}
	w.Gateway("edge", "{name: https, protocol: HTTPS, port: 443, tls: {certificateRefs: [{name: tls}]}}")
	w.HTTPRoute("shop", "edge", toService("/a", "one"), toService("/b", "two"))
	w.Start()
	v.address = w.Programmed("edge")
	// Each certificate has a root of its own, so only the newest is trusted.
	renew := func() { v.trust = []certs.Chain{w.Certificate("tls", "shop.example.com", certs.ECDSASEC1)} }

	w.limitPools(len(w.list("/v2/lbaas/pools")))
	defer w.limitPools(-1)
	w.HTTPRoute("greedy", "edge", toService("/greedy", "greedy"))
	said := w.HasCondition("HTTPRoute", "greedy", "Accepted=False")
	w.Must(scene.Equal("the quota is named in "+said, strings.Contains(said, "Quota has been met"), true))
	renew()
	w.HTTPRoute("shop", "edge", toService("/a", "two"), toService("/b", "one"))
	w.reaches(v, map[string]string{site + "/a": "two", site + "/b": "one"})
	w.HasCondition("Gateway", "edge", "Programmed=True", "https Programmed=True")
	w.HasCondition("HTTPRoute", "shop", "Accepted=True/Accepted: the load balancer serves")

	t.Log("a route that asks for a login is shut, although no pool can be built")
	w.HTTPRoute("admin", "edge", toService("/admin", "one"))
	w.reaches(v, map[string]string{site + "/admin": "one"})
	w.PatchAPI("HTTPRoute", "admin", askForLogin)
	w.reaches(v, map[string]string{site + "/admin": "503", site + "/b": "one"})

	t.Log("the route comes by itself once there is room")
	w.limitPools(-1)
	w.reaches(v, map[string]string{site + "/greedy": "greedy"})
	w.HasCondition("HTTPRoute", "greedy", "Accepted=True/Accepted: the load balancer serves")

	w.DeleteAPI("GatewayClass", w.Namespace)
	renew()
	w.HTTPRoute("shop", "edge", toService("/a", "one"), toService("/b", "two"))
	w.reaches(v, map[string]string{site + "/a": "one", site + "/b": "two"})
	w.destroyGateway("edge")
}

func TestACanaryStepAndItsStatusDoNotWaitForAnotherTeamsRun(t *testing.T) {
	w := newWorld(t, guarded)
	v := w.startExample()
	w.podService(w.Namespace, "other")
	building, goOn := make(chan struct{}), make(chan struct{})
	begun, release := sync.OnceFunc(func() { close(building) }), sync.OnceFunc(func() { close(goOn) })
	defer release()
	w.watch(func(write string, forward func()) {
		if strings.HasPrefix(write, "POST") && strings.HasSuffix(write, "/pools") {
			begun()
			<-goOn
		}
		forward()
	})
	w.HTTPRoute("other", "edge", toService("/other", "other"))
	<-building

	w.step(50, 50)
	w.awaitCanaryShare(v, 50)
	w.HasCondition("HTTPRoute", "shop", "Accepted=True/Accepted: the load balancer serves")
	w.HasCondition("HTTPRoute", "other", "Accepted=True/Accepted: the load balancer does not serve this version yet")
	release()
	w.reaches(v, map[string]string{"http://other.example.com/other": "other"})
	w.awaitCanaryShare(v, 50)
	w.destroyGateway("edge")
}

func TestAPoolThatCannotBeBuiltKeepsNothingOpen(t *testing.T) {
	w := newWorld(t)
	w.ServeGateways()
	w.runFallback()
	w.podService(w.Namespace, "web")
	w.podService(w.Namespace, "failing")
	w.Gateway("edge", onPort80)
	w.HTTPRoute("shop", "edge", toService("/", "web"))
	w.HTTPRoute("admin", "edge", toService("/admin", "web"))
	w.Start()
	v := visitor{address: w.Programmed("edge"), from: "198.51.100.7"}
	w.watch(func(write string, forward func()) {
		if !strings.HasPrefix(write, "POST") || !strings.HasSuffix(write, "/pools") {
			forward()
		}
	})
	w.HTTPRoute("failing", "edge", toService("/failing", "failing"))
	w.PatchAPI("HTTPRoute", "admin", askForLogin)
	w.reaches(v, map[string]string{shop + "admin": "503", shop: "web"})

	w.PatchAPI("Gateway", "edge",
		`[{"op": "add", "path": "/metadata/annotations", "value": {"hawser.dev/allowed-source-ranges": "10.0.0.0/8"}}]`)
	w.Eventually(func() error {
		_, err := v.do(t.Context(), http.MethodGet, shop)
		return scene.Equal("a client outside the range is shut out", err != nil, true)
	})
	w.watch(nil)
	w.destroyGateway("edge")
}
