//go:build openstack && soak

package openstack

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

func TestBenchCanaryStep(t *testing.T) {
	w := newWorldIn(t, cluster, guarded, "create-monitor: true")
	v := w.startExample()
	w.step(100, 0)
	w.awaitCanaryShare(v, 0)
	w.takeWrites()
	plans := w.Runs("plan")

	const steps = 10
	var waits []time.Duration
	for i := range steps {
		want, percent := "canary", 100
		if i%2 == 1 {
			want, percent = "stable", 0
		}
		time.Sleep(2 * time.Second) // The last step is over by then.
		began := time.Now()
		w.step(100-percent, percent)
		for v.get(w.Context(), shop) != want {
			if time.Since(began) > time.Minute {
				t.Fatal("the step has no effect")
			}
			time.Sleep(10 * time.Millisecond)
		}
		waits = append(waits, time.Since(began).Round(10*time.Millisecond))
	}
	slices.Sort(waits)
	t.Logf("a canary step takes effect in %s at the median and %s at most; %d steps took %d writes and %d runs",
		waits[steps/2], waits[steps-1], steps, len(w.takeWrites()), w.Runs("plan")-plans)
	w.destroyGateway("edge")
}

// TestSoakAMoveFromAnIngressFailsNoRequest follows the guide. Changing the visitor's address stands for DNS.
func TestSoakAMoveFromAnIngressFailsNoRequest(t *testing.T) {
	w := newWorld(t, guarded)
	w.ServeGateways()
	w.backends("web")
	w.Ingress("shop", nil, "shop.example.com Prefix / web")
	w.Start()
	old := visitor{address: w.Address("shop")}
	w.reaches(old, map[string]string{shop: "web"})
	stopOld := w.keepVisiting(old, shop)

	w.Gateway("shop", "{name: http, protocol: HTTP, port: 80}")
	w.HTTPRoute("shop", "shop", "{backendRefs: [{name: web, port: 80}]}")
	stopNew := w.keepVisiting(visitor{address: w.Programmed("shop")}, shop)
	w.Restart()
	stopOld()
	mark := w.mark("shop")
	w.Delete("shop")
	w.Gone("shop")
	w.inventory(mark, 0, 0, 0, 0, 0)
	stopNew()
	w.destroyGateway("shop")
}

func TestSoakAGatewaysListenersChangeAndNothingDrifts(t *testing.T) {
	w := newWorld(t, guarded, "create-monitor: true")
	w.ServeGateways()
	w.runFallback()
	w.backends("one", "two")
	w.Gateway("edge", "{name: a, protocol: HTTP, port: 9000}", "{name: dns, protocol: UDP, port: 53}")
	w.HTTPRoute("shop", "edge", "{backendRefs: [{name: one, port: 80}, {name: gone, port: 80}]}")
	w.ApplyAPI("UDPRoute", "dns", "{parentRefs: [{name: edge}], rules: [{backendRefs: [{name: one, port: 53}, "+
		"{name: two, port: 53}]}]}")
	w.Start()
	v := visitor{address: w.Programmed("edge")}
	t.Log("the invalid backend's half gets 500")
	w.Eventually(func() error {
		answers := map[string]int{}
		for range 100 {
			answers[v.get(w.Context(), "http://any:9000/")]++
		}
		if answers["one"] < 45 || answers["500"] < 45 || answers["one"]+answers["500"] < 100 {
			return fmt.Errorf("the answers are %v", answers)
		}
		return nil
	})
	w.Settled()

	t.Log("the port gets another protocol, and Hawser is killed on the way")
	killed := w.killAt("POST", "/listeners")
	w.Gateway("edge", "{name: a, protocol: TCP, port: 9000}")
	w.ApplyAPI("TCPRoute", "raw", "{parentRefs: [{name: edge}], rules: [{backendRefs: [{name: two, port: 80}]}]}")
	killed()
	w.Start()
	w.reaches(v, map[string]string{"http://any:9000/": "two"})
	w.HasCondition("HTTPRoute", "shop", "Accepted=False/NotAllowedByListeners")
	w.destroyGateway("edge")
}
