package provision

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/test/provision/scene"
	"hawser.dev/hawser/test/sandbox"
)

// newWorldWith has a cluster of its own, with only these CRDs.
func newWorldWith(t *testing.T, crds ...string) *world {
	t.Parallel()
	own, err := sandbox.Start(t.Context(), sandbox.Options{CRDs: crds, AddToScheme: scene.Types})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(own.Stop)
	return newWorldIn(t, own)
}

func TestCRDsThatComeAfterTheStartAreServed(t *testing.T) {
	w := newWorldWith(t, filepath.Join(sandbox.HawserCRDs, "hawser.dev_targetbindings.yaml"),
		filepath.Join(sandbox.HawserCRDs, "hawser.dev_targetledgers.yaml"))
	w.Ingress("web", nil, "default one")
	w.Args = []string{"--gateway-api"}
	w.UseChartAccount()
	w.Start()
	w.Address("web")
	w.Logged("until the cluster has the Gateway API's CRDs", 1)
	w.Logged("httproutes.gateway.networking.k8s.io", 1)

	w.InstallGatewayCRDs()
	w.ServeGateways()
	w.Gateway("edge", onPort80)
	w.HTTPRoute("shop", "edge", toOne)
	w.Programmed("edge")
	w.HasCondition("HTTPRoute", "shop", "Accepted=True/Accepted: the load balancer serves")

	w.Must(w.Cluster.InstallCRDs(sandbox.HawserCRDs))
	w.Apply(`{apiVersion: hawser.dev/v1beta1, kind: Drain, metadata: {name: late}, spec: {zones: [nowhere]}}`)
	w.Eventually(func() error {
		drain := &unstructured.Unstructured{}
		drain.SetAPIVersion("hawser.dev/v1beta1")
		drain.SetKind("Drain")
		w.Must(w.Cluster.Client.Get(t.Context(), client.ObjectKey{Name: "late"}, drain))
		return scene.Equal("the Drain has a status", drain.Object["status"] != nil, true)
	})
}

func TestRoutesThatGoWithTheirCRDKeepServingAndThoseThatAUserDeletesDoNot(t *testing.T) {
	w := newWorldWith(t, sandbox.HawserCRDs)
	w.InstallGatewayCRDs()
	w.ServeGateways()
	w.UseChartAccount()
	w.Gateway("edge", onPort80)
	w.HTTPRoute("shop", "edge", toOne)
	w.Start()
	w.Programmed("edge")
	w.sees("/a http_one_80")

	w.DeleteGatewayCRDs("httproutes")
	w.Event("edge", "PlanHeld", "httproutes.gateway.networking.k8s.io has been deleted")
	sandbox.Consistently(t, 3*time.Second, func() error {
		return scene.Equal("the route is served", strings.Contains(w.read("seen"), "/a http_one_80"), true)
	})
	w.InstallGatewayCRDs()
	w.Restart()
	w.HasCondition("Gateway", "edge", "Programmed=False/Pending: PlanHeld")
	w.sees("/a http_one_80")

	w.HTTPRoute("shop", "edge", toOne)
	w.Programmed("edge")
	w.DeleteAPI("HTTPRoute", "shop")
	w.Eventually(func() error {
		return scene.Equal("the route is served", strings.Contains(w.read("seen"), "/a "), false)
	})
}

func TestAGatewayOutlivesItsCRDInAHawserThatKeepsRunning(t *testing.T) {
	w := newWorldWith(t, sandbox.HawserCRDs)
	w.InstallGatewayCRDs()
	apply := func() {
		w.ServeGateways()
		w.Gateway("edge", onPort80)
		w.HTTPRoute("shop", "edge", toOne)
	}
	apply()
	w.UseChartAccount()
	w.Start()
	w.Programmed("edge")

	w.DeleteGatewayCRDs()
	w.Event("edge", "DefinitionDeleted", "keeps serving")
	w.InstallGatewayCRDs()
	apply()
	w.Programmed("edge")
	w.Must(scene.Equal("builds", w.builds(), 1))
	w.DeleteAPI("Gateway", "edge")
	w.Clean()
}
