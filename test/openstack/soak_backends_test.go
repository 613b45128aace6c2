//go:build openstack && soak

package openstack

import (
	"cmp"
	"fmt"
	"net/http"
	"testing"

	"hawser.dev/hawser/test/provision/scene"
	"hawser.dev/hawser/test/sandbox"
)

// podsReached counts the pods that answer some requests.
func (w *world) podsReached(v visitor, url string) int {
	pods := map[string]bool{}
	for range 12 {
		if reply, err := v.do(w.Context(), http.MethodGet, url); err == nil && reply.StatusCode == http.StatusOK {
			pods[reply.body] = true
		}
	}
	return len(pods)
}

func TestSoakAnIngressReachesPodsOverTLSAndKeepsClientsWithThem(t *testing.T) {
	w := newWorld(t, quickChecks...)
	const nginx, site = "nginx.ingress.kubernetes.io/", "http://foo.com/"
	w.secureService("secure", "https")
	w.secureService("calls", "grpcs")
	w.Put(sandbox.Service(w.Namespace, "shop"))
	for i := range 3 {
		w.startPod(sandbox.Pod(w.Namespace, "shop", "shop"), saying(fmt.Sprint("pod ", i)))
	}
	w.Ingress("web", map[string]string{nginx + "use-regex": "true", nginx + "affinity": "cookie"},
		"foo.com ImplementationSpecific /v[0-9]+/ secure", "foo.com Prefix /calls calls", "default shop")
	w.Start()
	v := visitor{address: w.Address("web")}
	w.reaches(v, map[string]string{site + "v2/a": "secure HTTP/1.1", site + "calls": "calls HTTP/2.0"})
	expectPods := func(v visitor, count int) {
		w.Helper()
		w.Eventually(func() error { return scene.Equal("pods that answer", w.podsReached(v, site+"vx/"), count) })
	}
	expectPods(v, 3)
	first, err := v.do(w.Context(), http.MethodGet, site)
	w.Must(cmp.Or(err, scene.Equal("cookies", len(first.Cookies()), 1)))
	returning := visitor{address: v.address, header: http.Header{"Cookie": {"SRV=" + first.Cookies()[0].Value}}}
	expectPods(returning, 1)

	t.Log("the affinity changes in place, and no request fails")
	w.takeWrites()
	stop := w.keepVisiting(v, site, site+"v2/a", site+"calls")
	w.Annotate("web", map[string]any{nginx + "affinity": nil})
	expectPods(returning, 3)
	w.Apply(`{apiVersion: v1, kind: Service, metadata: {name: shop}, spec: {sessionAffinity: ClientIP}}`)
	expectPods(v, 1)
	stop()
	for _, write := range w.takeWrites() {
		w.Must(scene.Equal("the method of "+write, write[:3], http.MethodPut))
	}
	w.Settled()
	w.destroy("web")
}
