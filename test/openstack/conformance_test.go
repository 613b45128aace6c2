//go:build openstack

package openstack

import (
	"cmp"
	"fmt"
	"net/http"
	"testing"

	"hawser.dev/hawser/test/certs"
	"hawser.dev/hawser/test/provision/scene"
)

type scenario struct{ name, url, want string }

// check sends each request once. The caller has waited for the load balancer.
func (w *world) check(v visitor, scenarios ...scenario) {
	for _, s := range scenarios {
		w.Run(s.name, func(t *testing.T) {
			if got := v.get(t.Context(), s.url); got != s.want {
				t.Errorf("%s: got %s, want %s", s.url, got, s.want)
			}
		})
	}
}

// The subtests are the 30 cases of kubernetes-sigs/ingress-controller-conformance: 16 on paths, 6 on hosts, 6 on the
// default backend, and one each on classes and on balancing. They take turns at one load balancer.
func TestConformance(t *testing.T) {
	w := newWorld(t, guarded)
	w.backends("one", "two")
	w.runFallback()
	w.Ingress("stranger", nil, "class nobodys", "default one")
	w.Ingress("web", nil,
		"exact Exact /foo one",
		"prefix Prefix /foo one", "prefix Prefix /aaa/bbb two", "prefix Prefix /aaa one",
		"mixed Prefix /foo two", "mixed Exact /foo one",
		"slash Prefix /aaa/bbb/ two", "slash Exact /foo/ one",
	)
	w.Start()
	v := visitor{address: w.Address("web")}
	// Like the suite, it asks as soon as the address shows.
	w.check(v,
		scenario{"an exact path matches itself", "http://exact/foo", "one"},
		scenario{"an exact path does not match with a slash", "http://exact/foo/", "404"},
		scenario{"an exact path minds case", "http://exact/FOO", "404"},
		scenario{"an exact path matches no other", "http://exact/bar", "404"},
		scenario{"a prefix matches itself", "http://prefix/foo", "one"},
		scenario{"a prefix matches with a slash", "http://prefix/foo/", "one"},
		scenario{"a prefix minds case", "http://prefix/FOO", "404"},
		scenario{"the longer prefix wins", "http://prefix/aaa/bbb", "two"},
		scenario{"the longer prefix wins below itself", "http://prefix/aaa/bbb/ccc", "two"},
		scenario{"the shorter prefix gets the rest", "http://prefix/aaa/ccc", "one"},
		scenario{"a prefix matches whole segments", "http://prefix/aaaccc", "404"},
		scenario{"a prefix ignores the request's last slash", "http://prefix/aaa/bbb/", "two"},
		scenario{"exact wins over prefix", "http://mixed/foo", "one"},
		scenario{"a prefix with a slash matches without", "http://slash/aaa/bbb", "two"},
		scenario{"a prefix with a slash matches with", "http://slash/aaa/bbb/", "two"},
		scenario{"an exact path with a slash needs it", "http://slash/foo", "404"},
	)
	w.expect("web", members(baseNodes))
	// A load balancer, its listener, its error pool, and 8 policies of 2 rules; 3 pools, each with a monitor and a write of members.
	w.Must(scene.Equal("writes to Octavia", len(w.octaviaWrites()), 3+8*3+3*3))

	v.trust = []certs.Chain{w.Certificate("tls", "foo.bar.com", certs.ECDSASEC1)}
	w.Route("web", "*.foo.com Prefix / one", "foo.bar.com Prefix / two:http", "tls tls")
	w.reaches(
		v,
		map[string]string{"https://foo.bar.com/": "two", "http://bar.foo.com/": "one", "http://exact/foo": "404"},
	)
	w.check(v,
		scenario{"a host is served over HTTPS", "https://foo.bar.com/", "two"},
		scenario{"a host is served over HTTP", "http://foo.bar.com/", "two"},
		scenario{"a host matches no other", "http://subdomain.bar.com/", "404"},
		scenario{"a wildcard matches one label", "http://bar.foo.com/", "one"},
		scenario{"a wildcard does not match two labels", "http://baz.bar.foo.com/", "404"},
		scenario{"a wildcard does not match none", "http://foo.com/", "404"},
	)

	w.Route("web", "default one")
	w.reaches(v, map[string]string{"http://x/": "one", "http://foo.bar.com/": "one"})
	for _, r := range []struct{ method, host, path string }{
		{"GET", "mine", "/"}, {"GET", "mine", "/below"}, {"POST", "some", "/"},
		{"PUT", v.address, "/thing"}, {"DELETE", "some", "/thing"}, {"PATCH", "mine", "/thing"},
	} {
		t.Run(fmt.Sprint("the default backend gets ", r.method, " ", r.path, " unchanged"), func(t *testing.T) {
			reply, err := v.do(t.Context(), r.method, "http://"+r.host+r.path)
			if err != nil {
				t.Fatal(err)
			}
			err = cmp.Or(
				scene.Equal("the reply", []string{reply.String(), reply.Proto}, "[one HTTP/1.1]"),
				scene.Equal(
					"the request",
					reply.Header.Get("Seen"),
					r.method+" "+r.host+" "+r.path+" HTTP/1.1 visitor",
				),
			)
			for _, header := range []string{"Content-Length", "Content-Type", "Date", "Server"} {
				err = cmp.Or(err, scene.Equal("the header "+header, reply.Header.Get(header) != "", true))
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	// From a node on, it is kube-proxy that picks the pod.
	t.Run("requests reach every member", func(t *testing.T) {
		reached := map[string]bool{}
		for range 100 {
			reply, err := v.do(t.Context(), http.MethodGet, "http://x/")
			if err != nil {
				t.Fatal(err)
			}
			reached[reply.Header.Get("Node")] = true
		}
		if len(reached) != baseNodes {
			t.Errorf("they reached %v", reached)
		}
	})
	t.Run("another class gets no address", func(t *testing.T) {
		if address := w.Published("stranger"); address != "" {
			t.Errorf("it has %s", address)
		}
	})
	w.destroy("web")
	w.Eventually(func() error { return scene.Equal("the fallback's bindings", len(w.bindings(w.Home)), 0) })
}

func TestTheManifestsThatPeopleBringAreNoMoreOpenThanTheyAsk(t *testing.T) {
	w := newWorld(t, guarded)
	w.backends("web", "api")
	chain := w.Certificate("tls", "shop.test", certs.ECDSASEC1)
	const group = "hawser.dev/group"
	w.Ingress("a", map[string]string{
		group:                                    "site",
		"octavia.ingress.kubernetes.io/internal": "true",
		"nginx.ingress.kubernetes.io/whitelist-source-range": "198.51.100.0/25, 2001:db8::/32",
	},
		"- ImplementationSpecific /* web", "shop.test ImplementationSpecific /api/* api", "- Exact /a&b api",
		"- Prefix /admin deny:use-annotation", "- Prefix /café api",
	)
	w.Ingress("b", map[string]string{group: "site", "nginx.ingress.kubernetes.io/auth-type": "basic"},
		"- Prefix /staff web")
	w.Start()
	w.Event("b", "ProtectionMissing", "nginx.ingress.kubernetes.io/auth-type")
	v := visitor{address: w.Address("a"), from: "198.51.100.7", trust: []certs.Chain{chain}}
	w.reaches(v, map[string]string{
		"http://shop.test/cart": "web", "http://shop.test/api/orders": "api", "http://shop.test./api/orders": "api",
		"http://SHOP.test.:8080/api/": "api", "http://shop.test/a&b": "api",
		"http://shop.test/admin/users": "503", "http://shop.test/staff": "503", "http://shop.test/café": "503",
	})
	w.inventory(w.mark("a"), 1, 0, 0, 1, 2)
	outsider := visitor{address: v.address, from: "198.51.100.200"}
	if reply, err := outsider.do(t.Context(), http.MethodGet, "http://shop.test/"); err == nil {
		t.Errorf("a client outside the range got %s", reply)
	}
	w.Must(scene.Equal("the refused Ingress's address", w.Published("b"), ""))

	w.Annotate("b", map[string]any{"hawser.dev/ignore-annotations": "nginx.ingress.kubernetes.io/auth-type"})
	w.reaches(v, map[string]string{"http://shop.test/staff": "web"})
	w.Delete("b")
	w.Annotate("a", map[string]any{"hawser.dev/redirect-to-https": "true"})
	w.Route("a", "shop.test ImplementationSpecific /api/* api", "tls tls")
	w.reaches(
		v,
		map[string]string{"http://shop.test./api/x": "308https://shop.test/api/x", "https://shop.test/api/": "api"},
	)
	w.destroy("a")
}
