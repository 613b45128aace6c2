//go:build openstack

package openstack

import (
	"net/http"
	"testing"

	"hawser.dev/hawser/test/certs"
	"hawser.dev/hawser/test/provision/scene"
)

func TestNothingThatIsToBeRedirectedIsServedInPlainText(t *testing.T) {
	w := newWorld(t, guarded)
	w.backends("web")
	w.Ingress("web", nil, "shop.test Prefix / web", "*.shop.test Prefix / web", "tls tls")
	w.Start()
	v := visitor{address: w.Address("web"), from: "198.51.100.7"}
	w.reaches(v, map[string]string{"http://a.shop.test/cart": "web"})
	w.Annotate("web", map[string]any{"hawser.dev/redirect-to-https": "true"})
	const challenge = "/.well-known/acme-challenge/token"
	onPort80 := map[string]string{
		"http://shop.test" + challenge: "web", "http://a.shop.test" + challenge: "web",
		"http://shop.test/cart": "308https://shop.test/cart", "http://a.shop.test/cart": "503",
	}
	w.reaches(v, onPort80)

	v.trust = []certs.Chain{w.Certificate("tls", "a.shop.test", certs.ECDSASEC1)}
	w.reaches(v, map[string]string{"https://a.shop.test/cart": "web"})
	w.reaches(v, onPort80)

	v.header = http.Header{"X-Forwarded-For": {"192.0.2.1"}, "X-Forwarded-Proto": {"http"}}
	reply, err := v.do(t.Context(), http.MethodGet, "https://a.shop.test/")
	w.Must(err)
	w.Must(scene.Equal("X-Forwarded-For and -Proto", reply.Header.Get("Forwarded"), "[192.0.2.1 198.51.100.7] [https]"))

	w.Annotate("web", map[string]any{scene.Legacy + "internal": "true"})
	w.Event("web", "PlanHeld", "could be lost")
	w.Eventually(func() error {
		_, err := v.do(t.Context(), http.MethodGet, "https://a.shop.test/")
		return scene.Equal("a public client is shut out", err != nil, true)
	})
	w.Annotate("web", map[string]any{scene.Legacy + "internal": nil})
	w.reaches(v, map[string]string{"https://a.shop.test/cart": "web"})
	w.Must(scene.Equal("the address", w.Published("web"), v.address))
	w.destroy("web")
}
