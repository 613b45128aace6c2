//go:build openstack && soak

package openstack

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hawser.dev/hawser/test/certs"
	"hawser.dev/hawser/test/provision/scene"
)

// useRelease has Start run an earlier release, until upgrade is called. The binary is the whole process's, so the
// test runs alone.
func useRelease(t *testing.T, commit string) (upgrade func()) {
	present, released := os.Getenv("HAWSER_BINARY"), os.Getenv("HAWSER_RELEASED")
	if released == "" {
		t.Fatal("HAWSER_RELEASED names no folder of binaries; `make soak-openstack` builds them")
	}
	t.Setenv("HAWSER_BINARY", filepath.Join(released, commit, "hawser"))
	return func() { t.Setenv("HAWSER_BINARY", present) }
}

// rebuilds reports whether a write replaces something that carries requests.
func rebuilds(write string) bool {
	if strings.Contains(write, "/security-group") || strings.Contains(write, "/floatingips") {
		return true
	}
	return strings.HasPrefix(write, "DELETE") && strings.Contains(write, "/lbaas/") ||
		strings.HasPrefix(write, "POST") && strings.Contains(write, "/l7policies")
}

func hasMonitor(b *balancer) error {
	return scene.Equal("the pool has a monitor", b.pool("http_one_80").Monitor != "", true)
}

func TestSoakAnUpgradeFromTheLastReleaseCutsNothingOff(t *testing.T) {
	upgrade := useRelease(t, "c4cb54f0")
	w := newWorldIn(t, cluster, guarded)
	w.backends("one")
	w.Ingress("same", nil, "foo.com Prefix /a one", "tls tls")
	// This release reads it as asking for a redirect.
	w.Ingress("reread", map[string]string{"nginx.ingress.kubernetes.io/proxy-body-size": "8m"},
		"foo.com Prefix /a one", "tls tls")
	trust := []certs.Chain{w.Certificate("tls", "foo.com", certs.ECDSASEC1)}
	gateway := w.startExample()
	same, reread := visitor{
		address: w.Address("same"),
		trust:   trust,
	}, visitor{
		address: w.Address("reread"),
		trust:   trust,
	}
	both := map[string]string{"http://foo.com/a": "one", "https://foo.com/a": "one"}
	w.reaches(same, both)
	w.reaches(reread, both)
	w.awaitCanaryShare(gateway, 10)
	before := w.expect("same", members(baseNodes))
	stops := []func(){
		w.keepVisiting(same, "http://foo.com/a", "https://foo.com/a"),
		w.keepVisiting(reread, "http://foo.com/a"), w.keepVisiting(gateway, shop),
	}
	w.Must(w.Hawser.Stop())

	upgrade()
	w.takeWrites()
	w.Start()
	w.Event("reread", "PlanHeld", "")
	w.Eventually(func() error {
		metrics, err := w.Hawser.Metrics(t.Context())
		held, _ := metrics.Sum("hawser_held_plans")
		return cmp.Or(err, scene.Equal("the plans that the alert sees", held, 1))
	})
	w.expect("same", hasMonitor)
	w.Logged("run finished", 2)
	w.step(50, 50)
	w.awaitCanaryShare(gateway, 50)
	writes := w.takeWrites()
	t.Log("the upgrade's writes:", writes)
	w.Must(scene.Equal("a write rebuilt something", slices.ContainsFunc(writes, rebuilds), false))
	w.Must(scene.Equal("the objects", identities(w.expect("same")), identities(before)))
	for _, stop := range stops {
		stop()
	}

	t.Log("the held one gets its renewals, and its redirect once that is approved")
	reread.trust = []certs.Chain{w.Certificate("tls", "foo.com", certs.ECDSASEC1)}
	w.reaches(reread, both)
	w.Approve("reread", "")
	w.reaches(reread, map[string]string{"http://foo.com/a": "308https://foo.com/a", "https://foo.com/a": "one"})
	w.Delete("same")
	w.Delete("reread")
	w.destroyGateway("edge")
}

func TestSoakAnUpgradeFromTheFirstReleaseRebuildsNothing(t *testing.T) {
	upgrade := useRelease(t, "3802d839")
	w := newWorldIn(t, cluster, guarded)
	w.backends("one")
	good := w.Certificate("tls", "foo.com", certs.ECDSASEC1)
	w.Ingress("web", nil, "foo.com Prefix /a one", "tls tls")
	w.Start()
	v := visitor{address: w.Address("web"), trust: []certs.Chain{good}}
	w.reaches(v, map[string]string{"http://foo.com/a": "one", "https://foo.com/a": "one"})
	before := w.expect("web", members(baseNodes))

	// That release hands Octavia a certificate that it cannot read.
	w.Secret(w.Namespace, "tls", certs.IssueNameless(t, "foo.com").Secret())
	w.Event("web", "RunFailed", "")
	w.Must(w.Hawser.Stop())
	t.Log("the HTTPS listener is", w.expect("web").listeners[secure].Status)
	stop := w.keepVisiting(v, "http://foo.com/a")

	upgrade()
	w.takeWrites()
	w.Start()
	w.Event("web", "InvalidCertificate", "its last good certificate keeps serving")
	w.expect("web", hasMonitor)
	w.reaches(v, map[string]string{"http://foo.com./a": "one", "https://foo.com/a": "one"})
	stop()
	writes := w.takeWrites()
	t.Log("the upgrade's writes:", writes)
	w.Must(scene.Equal("the objects", identities(w.expect("web", has(1, 1))), identities(before)))
	w.Must(scene.Equal("a write rebuilt something", slices.ContainsFunc(writes, rebuilds), false))
	w.destroy("web")
}
