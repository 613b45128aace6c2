//go:build openstack

package openstack

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/internal/provision/ingress"
	"hawser.dev/hawser/internal/provision/state"
	"hawser.dev/hawser/test/certs"
	"hawser.dev/hawser/test/provision/routing"
	"hawser.dev/hawser/test/provision/scene"
	"hawser.dev/hawser/test/sandbox"
)

func (w *world) buildWithOldTemplate(annotations map[string]string, lines ...string) string {
	text, err := os.ReadFile("testdata/2019.tmpl")
	w.Must(err)
	w.ConfigMap(w.Home, "old", map[string]string{"template": string(text)})
	annotations[scene.Legacy+"template"] = "old"
	w.Ingress("web", annotations, lines...)
	w.Start()
	return w.Address("web")
}

// backdate leaves things as ingress-terraform would have: no state or finalizer of Hawser's, and a Terraform 0.12 state
// beside the Ingress.
func (w *world) backdate() *corev1.Secret {
	w.Must(w.Hawser.Stop())
	store := state.Store{Reader: w.Cluster.Client, Namespace: w.Home, Cluster: strings.Split(w.mark("web"), ":")[1]}
	record, err := store.Load(w.Context(), ingress.IDOf(w.Get("web")))
	w.Must(err)
	var old struct {
		Version, Serial int
		Lineage         string
		Outputs         json.RawMessage
		Resources       []map[string]any
	}
	w.Must(json.Unmarshal(record.Tofu, &old))
	for _, resource := range old.Resources {
		resource["provider"] = "provider.openstack"
		for _, instance := range resource["instances"].([]any) {
			fields := instance.(map[string]any)
			fields["depends_on"] = fields["dependencies"]
			for _, newer := range []string{"dependencies", "sensitive_attributes", "identity_schema_version"} {
				delete(fields, newer)
			}
		}
	}
	text, err := json.Marshal(
		map[string]any{"version": old.Version, "terraform_version": "0.12.9", "serial": old.Serial,
			"lineage": old.Lineage, "outputs": old.Outputs, "resources": old.Resources},
	)
	w.Must(err)

	name := "lb-tf-state-" + ingress.LegacyUID(w.Get("web"))
	w.Secret(w.Namespace, name, map[string][]byte{"terraform.tfstate": text})
	w.Must(w.Cluster.Client.Delete(w.Context(), &w.States()[0]))
	w.Patch("web", map[string]any{"metadata": map[string]any{"finalizers": nil}})
	return w.secret(name)
}

func (w *world) secret(name string) *corev1.Secret {
	secret := &corev1.Secret{}
	w.Must(w.Cluster.Client.Get(w.Context(), client.ObjectKey{Namespace: w.Namespace, Name: name}, secret))
	return secret
}

func (w *world) runImport(succeeds bool, want string, args ...string) {
	w.Helper()
	process, err := sandbox.ExecHawser(
		append([]string{
			"import",
			"ingress-terraform",
			"--kubeconfig=" + w.Cluster.Kubeconfig,
			"--config=" + w.File("config.yaml", w.Config),
			"--hawser-namespace=" + w.Home,
			"--namespace=" + w.Namespace,
		}, args...),
		nil,
	)
	w.Must(err)
	if err := process.Wait(); (err == nil) != succeeds || !strings.Contains(process.Log(), want) {
		w.Fatalf("the import ended with %v, and should say %q:\n%s", err, want, process.Log())
	}
}

func identities(b *balancer) []string {
	ids := []string{b.ID, b.VIP}
	for _, l := range b.listeners {
		ids = append(ids, l.ID)
	}
	for _, pool := range b.pools {
		for _, member := range pool.children {
			ids = append(ids, pool.ID+"/"+member.ID)
		}
	}
	return slices.Sorted(slices.Values(ids))
}

func TestImportIntoTheBuiltInModule(t *testing.T) {
	w := newWorld(t, "manage-security-groups: true")
	w.Services("one", "two")
	chain := w.Certificate("tls", "foo.com", certs.RSAPKCS1)
	lines := []string{"default one", "- ImplementationSpecific /a two", "tls tls"}
	address := w.buildWithOldTemplate(map[string]string{scene.Legacy + "internal": "false"}, lines...)
	before := w.expect("web", members(baseNodes))
	old := w.backdate()
	w.Annotate("web", map[string]any{scene.Legacy + "template": nil})

	w.Start()
	w.Event("web", "ImportNeeded", old.Name)
	w.runImport(false, "nothing was changed")
	w.Must(scene.Equal("states and plans before the import", []int{len(w.States()), w.Runs("plan")}, "[0 0]"))

	poolFor := func(b *balancer, path string) string {
		l := b.listeners[plain]
		for _, policy := range l.children {
			if policy.On && routing.Matches(policy.rules, routing.Request{Path: path}) {
				return policy.Pool
			}
		}
		return l.DefaultPool
	}
	stop := w.replay("web", func(b *balancer) error {
		return scene.Equal("pools", []string{poolFor(b, "/a/b"), poolFor(b, "/b")},
			[]string{poolFor(before, "/a/b"), poolFor(before, "/b")})
	})
	w.runImport(true, "keep load balancer "+before.ID, "--yes")
	w.Logged("run finished", 1)
	w.Eventually(func() error {
		return scene.Equal(
			"old keys and groups",
			len(w.list(fmt.Sprintf("/v1/secrets?name=%s_tls_private_key", w.Namespace)))+
				len(w.list(fmt.Sprintf("/v2.0/security-groups?name=sg_pool_pool_%s_one_80", w.Namespace))),
			0,
		)
	})
	stop()
	after := w.expect("web", has(2, 1), presents(chain), routes(plain, scene.Spec(lines...)),
		routes(secure, scene.Spec(lines...)))
	w.Must(cmp.Or(
		scene.Equal("the objects", identities(after), identities(before)),
		scene.Equal("the address",
			[]string{w.Published("web"), w.list("/v2.0/floatingips?port_id=" + after.VIPPort)[0].FloatingIP},
			[]string{address, address}),
		scene.Equal("the old Secret", w.secret(old.Name).ResourceVersion, old.ResourceVersion),
		scene.Equal("a failure was reported", strings.Contains(w.Hawser.Log(), "RunFailed"), false),
	))
	w.Settled()
	w.runImport(true, "already imported", "--yes")
	w.destroy("web")
}
