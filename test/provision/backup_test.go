package provision

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/internal/provision/ingress"
	"hawser.dev/hawser/internal/provision/state"
	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/provision/scene"
)

func (w *world) backUp() (file string) {
	w.Helper()
	file = filepath.Join(w.TempDir(), "backup.json")
	w.Command(true, "Backed up 1 load balancer", "state", "backup", file)
	return file
}

func TestALostStateIsRestoredAndNoOtherIsOverwrittenUnasked(t *testing.T) {
	w := newWorld(t)
	w.Command(false, "no state to back up", "state", "backup", filepath.Join(t.TempDir(), "none"))
	w.Ingress("web", nil, "- Prefix /a one")
	w.Start()
	w.Address("web")
	w.Must(w.Hawser.Stop())
	id, file := ingress.IDOf(w.Get("web")), w.backUp()
	info, err := os.Stat(file)
	w.Must(err)
	w.Must(scene.Equal("the file's mode", info.Mode(), "-rw-------"))
	w.Command(false, "choose another name", "state", "backup", file)

	elsewhere := &world{Scene: scene.New(t, cluster)}
	elsewhere.Command(false, "namespace "+w.Home+" still has its state", "state", "restore", file)

	w.Must(cluster.Client.Delete(t.Context(), &w.States()[0]))
	w.Start()
	w.Event("web", "PlanHeld", "does not exist")
	w.Command(true, "restore    "+id, "state", "restore", file, "--dry-run")
	w.Must(scene.Equal("states after a dry run", len(w.States()), 0))
	w.Command(true, "Restored 1 load balancer", "state", "restore", file)
	w.Route("web", "- Prefix /b two")
	w.sees("/b")
	w.Must(w.Hawser.Stop())

	newer := w.States()[0]
	w.Command(true, "same or newer", "state", "restore", file)
	w.Must(scene.Equal("the newer state's version", w.States()[0].ResourceVersion, newer.ResourceVersion))
	file = w.backUp()

	newer.Data["version"] = fmt.Append(nil, state.Version+1)
	w.Must(cluster.Client.Update(t.Context(), &newer))
	w.Command(false, "upgrade Hawser", "state", "restore", file, "--overwrite", id)
	newer.Data["version"] = nil
	w.Must(cluster.Client.Update(t.Context(), &newer))
	w.Command(false, "--overwrite "+id, "state", "restore", file)
	w.Command(false, `no load balancer "web"`, "state", "restore", file, "--overwrite", "web")
	w.Command(true, "overwrite  "+id, "state", "restore", file, "--overwrite", id)

	w.Start()
	w.Eventually(func() error {
		record, err := state.Store{Reader: cluster.Client, Namespace: w.Home}.Peek(t.Context(), id)
		w.Must(err)
		return scene.Equal("unclaimed, though no run is due", record.Unclaimed, false)
	})
	w.Must(scene.Equal("builds", w.builds(), 1))
	w.Delete("web")
	w.Gone("web")
	w.Clean()
}

// onePool is added to the module.
const onePool = `output "pools" { value = { http_one_80 = %q } }`

// pod gives the Service one its only pod, as the kubelet and the EndpointSlice controller would.
func (w *world) pod(name, address string) {
	w.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app: one}},
		spec: {containers: [{name: app, image: app}]}}`, name))
	pod := &corev1.Pod{}
	pod.Namespace, pod.Name = w.Namespace, name
	status := fmt.Appendf(nil, `{"status": {"phase": "Running", "podIP": %q, "podIPs": [{"ip": %[1]q}],
		"conditions": [{"type": "Ready", "status": "True"}, {"type": "ContainersReady", "status": "True"}]}}`, address)
	w.Must(w.Cluster.Client.Status().Patch(w.Context(), pod, client.RawPatch(types.MergePatchType, status)))
	w.Apply(fmt.Sprintf(`{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4,
		metadata: {name: one, labels: {kubernetes.io/service-name: one,
			endpointslice.kubernetes.io/managed-by: endpointslice-controller.k8s.io}},
		ports: [{name: http, port: 8080}],
		endpoints: [{addresses: [%s], targetRef: {kind: Pod, namespace: %s, name: %s, uid: %s}}]}`,
		address, w.Namespace, name, pod.UID))
}

func TestANewClusterTakesOverALoadBalancerAndClearsOutTheOldOnesPods(t *testing.T) {
	old := newWorld(t)
	sim := elbsim.Run(t, elbsim.Options{})
	group := sim.AddGroup(elbsim.GroupOptions{})
	group.Register(elbsim.Target{ID: "10.0.0.9", Port: 80})
	files := map[string]string{"main.tf": module + fmt.Sprintf(onePool, group.ARN)}
	old.Env = sim.Env()
	old.ConfigMap(old.Home, "module", files)
	old.pod("old", "10.0.0.1")
	old.Ingress("web", nil, "default one")
	old.Start()
	address := old.Address("web")
	old.Eventually(func() error { return group.Holds("10.0.0.1:8080", "10.0.0.9:80") })
	old.Must(old.Hawser.Stop())
	file := old.backUp()

	second, err := scene.StartCluster(false)
	old.Must(err)
	t.Cleanup(func() { second.Stop() })
	w := &world{Scene: old.Rebuilt(second), folder: old.folder}
	w.UseChartAccount()
	w.ConfigMap(w.Home, "module", files)
	w.Command(false, "pass --old-cluster-is-gone", "state", "restore", file)
	w.Must(scene.Equal("states after a refusal", len(w.States()), 0))
	w.Command(true, "Restored 1 load balancer", "state", "restore", file, "--old-cluster-is-gone")

	w.Start()
	w.Eventually(func() error { return group.Holds("10.0.0.9:80") })
	w.Command(true, "Unclaimed", "status", "-A")
	w.Must(scene.Equal("destroys", w.Runs("destroy"), 0))

	w.Services("one")
	w.pod("new", "10.0.0.2")
	w.Ingress("web", nil, "default one")
	w.Must(scene.Equal("the address", w.Address("web"), address))
	w.Eventually(func() error { return group.Holds("10.0.0.2:8080", "10.0.0.9:80") })
	w.Must(scene.Equal("builds", w.builds(), 1))
	w.Must(scene.Equal("shown as unclaimed", strings.Contains(w.Command(true, "", "status", "-A"), "Unclaimed"), false))

	w.Delete("web")
	w.Gone("web")
	w.Clean()
}
