//go:build openstack

package openstack

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hawser.dev/hawser/test/certs"
	"hawser.dev/hawser/test/provision/scene"
	"hawser.dev/hawser/test/sandbox"
)

// replay checks the load balancer after each write to it, until stop is called.
func (w *world) replay(name string, check func(*balancer) error) (stop func() (writes int)) {
	var mu sync.Mutex
	count := 0
	w.watch(func(write string, forward func()) {
		mu.Lock()
		defer mu.Unlock()
		forward()
		if !strings.Contains(write, "/lbaas/") && !strings.HasPrefix(write, "DELETE /v1/") {
			return
		}
		count++
		var b *balancer
		err := sandbox.Await(w.Context(), sandbox.Patience, func() (err error) { b, err = w.read(name); return err })
		if err == nil {
			err = check(b)
		}
		if err != nil && w.Context().Err() == nil {
			w.Errorf("after write %d, %s: %v", count, write, err)
		}
	})
	return func() int {
		w.watch(nil)
		mu.Lock()
		defer mu.Unlock()
		return count
	}
}

func TestCertificates(t *testing.T) {
	w := newWorld(t)
	w.Services("one")
	mismatched := certs.Issue(t, "foo.com", certs.ECDSASEC1)
	mismatched.Key = certs.Issue(t, "foo.com", certs.ECDSASEC1).Key
	w.Secret(w.Namespace, "first", mismatched.Secret())
	w.Ingress("web", nil, "default one", "tls first", "tls second.example")
	w.Start()
	w.Event("web", "InvalidCertificate", "matches the certificate")
	w.Event("web", "InvalidCertificate", "Secret second.example: it does not exist")
	w.expect("web", sends(plain, "foo.com", "/", "one"))
	if writes := strings.Join(w.takeWrites(), " "); strings.Contains(writes, "/v1/") {
		t.Errorf("Barbican was called: %s", writes)
	}

	first, second := w.Certificate("first", "foo.com", certs.RSAPKCS1), certs.Issue(t, "bar.org", certs.ECDSASEC1)
	w.Secret(
		w.Namespace,
		"second.example",
		map[string][]byte{
			"tls.crt": second.Leaf,
			"tls.key": second.Key,
			"ca.crt":  slices.Concat(second.Intermediate, second.Root),
		},
	)
	w.expect("web", presents(first, second), sends(secure, "foo.com", "/", "one"))

	// presents reads each certificate from Barbican, so it fails if one is deleted while in use.
	renewed := certs.Issue(t, "foo.com", certs.ECDSAPKCS8)
	stop := w.replay("web", func(b *balancer) error {
		if presents(first, second)(b) == nil {
			return nil
		}
		return presents(renewed, second)(b)
	})
	w.Secret(w.Namespace, "first", renewed.Secret())
	w.expect("web", presents(renewed, second))
	w.inventory(w.mark("web"), 1, 1, 2, 0, 0)
	stop()
	w.Settled()

	w.Secret(w.Namespace, "second.example", nil)
	w.Event("web", "InvalidCertificate", "keeps serving")
	w.expect("web", presents(renewed, second))
	w.Hides(string(first.Key), string(second.Key), string(renewed.Key), openStack.Env["OS_PASSWORD"])
	w.destroy("web")
}

func TestAnnotationsAndTheirRemoval(t *testing.T) {
	w := newWorld(t, "provider: amphora", "create-monitor: true", `monitor-delay: "7"`, `monitor-timeout: "4"`,
		"monitor-max-retries: 2")
	w.Services("one")
	w.Certificate("tls", "foo.com", certs.RSAPKCS8)
	w.ConfigMap(w.Namespace, "tcp", map[string]string{"5432": "one:80", "80": "one:80", "99": "nonsense"})
	w.ConfigMap(w.Namespace, "udp", map[string]string{"53": "one:dns"})
	w.Ingress("web", map[string]string{
		scene.Legacy + "internal":           "true",
		scene.Legacy + "skip-http-listener": "true",
		scene.Legacy + "use-octavia":        "false",
		scene.Legacy + "proxy-protocol":     "true",
		scene.Legacy + "lb-method":          "SOURCE_IP",
		scene.Legacy + "lock-timeout":       "10s",
		scene.Legacy + "tcp-configmap":      "tcp",
		scene.Legacy + "udp-configmap":      "udp",
		"hawser.dev/allowed-source-ranges":  "192.0.2.0/24, 10.0.0.0/8",
		"hawser.dev/timeout-client-data":    "90s",
		"hawser.dev/x-forwarded-headers":    "false",
	}, "default one", "tls tls")
	w.Start()
	w.Event("web", "InvalidPortEntry", `entry "99"`)
	w.Event("web", "InvalidPortEntry", `entry "80"`)
	address := w.Address("web")
	b := w.expect("web", members(baseNodes), sends("TCP:5432", "", "", "one"), sends("UDP:53", "", "", "one"),
		sends(secure, "x", "/", "one"))
	https, udp := b.listeners[secure], b.pool("udp_one_53")
	monitor := w.call(http.MethodGet, "/v2/lbaas/healthmonitors/"+udp.Monitor, "")
	w.Must(cmp.Or(
		scene.Equal("address and provider", []string{address, b.Provider}, []string{b.VIP, "amphora"}),
		scene.Equal("listeners", slices.Sorted(maps.Keys(b.listeners)), []string{"TCP:5432", secure, "UDP:53"}),
		scene.Equal(
			"pools",
			[]string{
				b.pools[https.DefaultPool].Protocol,
				b.pool("tcp_one_80_proxy").Protocol,
				udp.Protocol,
				udp.Method,
			},
			"[PROXY PROXY UDP SOURCE_IP]",
		),
		scene.Equal("monitor", []any{monitor.Type, monitor.Delay, monitor.Timeout, monitor.Retries},
			"[UDP-CONNECT 7 4 2]"),
		scene.Equal("listener",
			[]any{slices.Sorted(slices.Values(https.Sources)), https.ClientTimeout, len(https.Headers)},
			"[[10.0.0.0/8 192.0.2.0/24] 90000 0]"),
	))

	w.Settled()

	// A typo opens nothing.
	w.Annotate("web", map[string]any{scene.Legacy + "internal": "ture"})
	w.Event("web", "InvalidAnnotation", `"ture" is neither true nor false`)
	w.inventory(w.mark("web"), 1, 0, 1, 0, 0)

	w.Annotate(
		"web",
		map[string]any{
			scene.Legacy + "internal":          "true",
			scene.Legacy + "udp-configmap":     nil,
			scene.Legacy + "lb-method":         nil,
			"hawser.dev/allowed-source-ranges": nil,
			"hawser.dev/timeout-client-data":   nil,
			"hawser.dev/x-forwarded-headers":   nil,
		},
	)
	w.expect("web", has(2, 0), func(b *balancer) error {
		https := b.listeners[secure]
		return scene.Equal(
			"defaults",
			[]any{
				len(b.listeners),
				https.Sources,
				https.ClientTimeout,
				len(https.Headers),
				b.pools[https.DefaultPool].Method,
			},
			"[2 [] 50000 3 ROUND_ROBIN]",
		)
	})
	w.destroy("web")
}

func TestAKilledCreateAndANamespaceDeletedWhileDown(t *testing.T) {
	w := newWorld(t, "manage-security-groups: true")
	w.Services("one")
	chain := w.Certificate("tls", "foo.com", certs.ECDSASEC1)
	w.Start()
	killed := w.killAt(http.MethodPost, "/lbaas/listeners")
	w.Ingress("web", nil, "default one", "tls tls")
	killed()
	orphans, err := w.balancers("web")
	w.Must(err)

	w.Start()
	w.Address("web")
	b, mark := w.expect("web", presents(chain), has(1, 0), sends(plain, "x", "/", "one")), w.mark("web")
	w.Must(scene.Equal("the load balancer", b.ID, orphans[0].ID))
	w.inventory(mark, 1, 1, 1, 1, 1)

	w.Must(w.Hawser.Stop())
	w.Must(openStack.Break(b.ID))
	w.Must(w.Cluster.Client.Delete(w.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.Namespace}}))
	w.Eventually(func() error { return scene.Equal("deleting", w.Get("web").DeletionTimestamp != nil, true) })
	w.Start()
	w.Gone("web")
	w.inventory(mark, 0, 0, 0, 0, 0)
	w.Clean()
	w.Hides(string(chain.Key), openStack.Env["OS_PASSWORD"])
}
