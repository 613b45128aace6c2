//go:build openstack && soak

package openstack

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"hawser.dev/hawser/test/certs"
	"hawser.dev/hawser/test/provision/scene"
)

func TestSoakAMistakeInAGroupKeepsNothingOpen(t *testing.T) {
	w := newWorld(t, quickChecks...)
	w.podService(w.Namespace, "web")
	inGroup := map[string]string{"hawser.dev/group": "site"}
	chain := w.Certificate("tls", "a.test", certs.ECDSASEC1)
	w.Ingress("a", inGroup, "a.test Prefix / web", "old.test Prefix / web", "tls tls")
	w.Ingress("b", inGroup, "b.test Prefix / web")
	w.Start()
	v := visitor{address: w.Address("a"), from: "198.51.100.7", trust: []certs.Chain{chain}}
	stop := w.keepVisiting(v, "https://a.test/")

	w.Annotate("a", map[string]any{"hawser.dev/floating-ip": "203.0.113"})
	w.Event("b", "NotBuilt", "")
	w.Annotate("b", map[string]any{"nginx.ingress.kubernetes.io/auth-type": "basic"})
	w.Route("a", "a.test Prefix / web", "tls tls")
	w.reaches(v, map[string]string{"http://b.test/": "503", "http://old.test/": "503"})
	w.Annotate("a", map[string]any{"hawser.dev/redirect-to-https": "true"})
	w.reaches(v, map[string]string{"http://a.test/": "308https://a.test/"})
	w.Annotate("a", map[string]any{scene.Legacy + "skip-http-listener": "true"})
	w.expect("group_site", func(b *balancer) error { return scene.Equal("listeners", len(b.listeners), 1) })
	stop()

	w.Annotate("a", map[string]any{"hawser.dev/allowed-source-ranges": "10.0.0.0/8"})
	w.Eventually(func() error {
		_, err := v.do(t.Context(), http.MethodGet, "https://a.test/")
		return scene.Equal("a client outside the range is shut out", err != nil, true)
	})

	w.Annotate("a", map[string]any{
		"hawser.dev/floating-ip": nil, "hawser.dev/allowed-source-ranges": nil,
		"hawser.dev/redirect-to-https": nil, scene.Legacy + "skip-http-listener": nil,
	})
	w.Annotate("b", map[string]any{"nginx.ingress.kubernetes.io/auth-type": nil})
	w.reaches(v, map[string]string{"http://a.test/": "web", "http://b.test/": "web"})
	w.Delete("b")
	w.destroy("a")
}

func TestSoakAMistakeInAGatewayKeepsNoRouteOpen(t *testing.T) {
	w := newWorld(t, quickChecks...)
	w.ServeGateways()
	w.podService(w.Namespace, "web")
	w.podService(w.Namespace, "staff")
	w.Gateway("edge", onPort80)
	w.HTTPRoute("shop", "edge", toService("/", "web"))
	w.HTTPRoute("admin", "edge", toService("/admin", "staff"))
	w.HTTPRoute("debug", "edge", toService("/debug", "staff"))
	w.Start()
	v := visitor{address: w.Programmed("edge")}
	stop := w.keepVisiting(v, shop)

	w.PatchAPI("Gateway", "edge", `[{"op": "replace", "path": "/spec/gatewayClassName", "value": "mistyped"}]`)
	w.Event("edge", "ClassMissing", "")
	w.DeleteAPI("HTTPRoute", "debug")
	w.reaches(v, map[string]string{shop + "debug": "web", shop + "admin": "staff"})
	w.PatchAPI("HTTPRoute", "admin", askForLogin)
	w.reaches(v, map[string]string{shop + "admin": "503"})
	stop()
	w.destroyGateway("edge")
}

func TestSoakAnOldBackupMovesNoRequestAndRebuildsNoPool(t *testing.T) {
	w := newWorld(t, quickChecks...)
	for _, name := range []string{"web", "api", "rebuilt"} {
		w.podService(w.Namespace, name)
	}
	const root, rebuilt = "a.test Prefix / web", "a.test Prefix /rebuilt rebuilt"
	w.Ingress("web", nil, root, "a.test Prefix /moved web", rebuilt)
	w.Start()
	v, file := visitor{address: w.Address("web")}, filepath.Join(t.TempDir(), "backup.json")
	w.Command(true, "Backed up 1 load balancer", "state", "backup", file)
	w.Route("web", root, "a.test Prefix /moved web")
	w.Event("web", "Applied", "2 to destroy")
	w.Route("web", root, "a.test Prefix /moved api", rebuilt, "default api")
	answers := map[string]string{"http://a.test/moved": "api", "http://a.test/rebuilt": "rebuilt", "http://b/": "api"}
	w.reaches(v, answers)
	w.expect("web", has(3, 3))

	w.Must(w.Hawser.Stop())
	w.Must(w.Cluster.Client.Delete(t.Context(), &w.States()[0]))
	w.Command(true, "Restored 1 load balancer", "state", "restore", file)
	recorded := map[string]func() []string{}
	for url := range answers {
		recorded[url] = w.record(v, url)
	}
	w.takeWrites()
	w.Start()
	w.Logged("run finished", 1)
	w.Settled()
	for url, want := range answers {
		if err := scene.Equal(url, recorded[url](), []string{want}); err != nil {
			t.Error(err)
		}
	}
	for _, write := range w.octaviaWrites() {
		if !strings.HasPrefix(write, http.MethodPut) {
			t.Errorf("the restore led to %s", write)
		}
	}
	w.destroy("web")
}
