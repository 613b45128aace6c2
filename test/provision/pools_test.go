package provision

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/provision/ingress"
	"hawser.dev/hawser/internal/provision/state"
	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/provision/scene"
	"hawser.dev/hawser/test/sandbox"
)

// pooled notes each default pool that it is asked for, and fails to switch while the folder has a file named fail.
const pooled = `
variable "pools" {}
variable "default_pool" {}
variable "folder" {}

resource "terraform_data" "listener" {
  triggers_replace = var.default_pool

  provisioner "local-exec" {
    command = "cd ${var.folder}; echo ${var.default_pool} >> asked; [ ! -e fail ] && echo ${var.default_pool} > seen"
  }
}

output "lb_ip" { value = "192.0.2.1" }
output "pools" { value = { for key in keys(var.pools) : key => { http_one_80 = %q, http_two_80 = %q }[key] } }
`

func TestARouteWaitsForMembersAndTheOldPoolIsKeptUpUntilItHasMoved(t *testing.T) {
	w := newWorld(t)
	sim := elbsim.Run(t, elbsim.Options{})
	one, two := sim.AddGroup(elbsim.GroupOptions{}), sim.AddGroup(elbsim.GroupOptions{})
	w.Env = sim.Env()
	w.ConfigMap(w.Home, "module", map[string]string{"main.tf": fmt.Sprintf(pooled, one.ARN, two.ARN)})
	w.Endpoint("one", "10.0.0.1")
	w.Ingress("web", nil, "default one")
	w.Start()
	w.Address("web")

	w.Route("web", "default two")
	w.Event("web", "WaitingForMembers", "Service two")
	w.Must(scene.Equal("the pools asked for", strings.Fields(w.read("asked")), "[http_one_80]"))

	fail := filepath.Join(w.folder, "fail")
	w.Must(os.WriteFile(fail, nil, 0o600))
	w.Endpoint("two", "10.0.0.2")
	w.Logged("run failed", 2)
	w.Endpoint("one", "10.0.0.3")
	w.Eventually(func() error { return one.Holds("10.0.0.3:8080") })

	w.Must(os.Remove(fail))
	w.sees("http_two_80")
	w.Eventually(func() error {
		var bindings v1beta1.TargetBindingList
		w.Must(cluster.Client.List(t.Context(), &bindings, client.InNamespace(w.Namespace)))
		return scene.Equal("bindings", len(bindings.Items), 1)
	})
	w.Must(two.Holds("10.0.0.2:8080"))
	w.Must(scene.Equal("applies with the old route", strings.Count(w.read("asked"), "http_one_80"), 1))

	// Other pods will get a deleted Service's addresses.
	w.Must(cluster.Client.Delete(t.Context(), sandbox.Service(w.Namespace, "two")))
	w.Eventually(func() error { return two.Holds() })
}

// says waits until a command prints all the texts, in which one space stands for any.
func (w *world) says(args []string, texts ...string) {
	w.Helper()
	args = append(args, "--kubeconfig="+cluster.Kubeconfig, "--namespace="+w.Namespace, "--hawser-namespace="+w.Home)
	w.Eventually(func() error {
		process, err := sandbox.ExecHawser(args, w.Env)
		w.Must(err)
		w.Must(process.Wait())
		for _, text := range texts {
			if !strings.Contains(strings.Join(strings.Fields(process.Log()), " "), text) {
				return fmt.Errorf("hawser %s does not say %q:\n%s", args[0], text, process.Log())
			}
		}
		return nil
	})
}

func TestStatusAndExplainShowTheLastRunTheRoutesAndAHeldPlan(t *testing.T) {
	w := newWorld(t)
	sim := elbsim.Run(t, elbsim.Options{})
	one, two := sim.AddGroup(elbsim.GroupOptions{}), sim.AddGroup(elbsim.GroupOptions{})
	w.Env = sim.Env()
	w.ConfigMap(w.Home, "module", map[string]string{
		"main.tf": `variable "allowed_source_ranges" {}` + fmt.Sprintf(pooled, one.ARN, two.ARN),
	})
	w.Endpoint("one", "10.0.0.1")
	w.Ingress("web", nil, "default one", "foo.com Prefix /a two")
	w.Start()
	w.says([]string{"status"}, "192.0.2.1, last run")
	w.says([]string{"explain", "ingress/web"}, "1 to add",
		"foo.com/a (Prefix) → service/two:80 (0 of 0 healthy)", "any other request → service/one:80 (1 of 1")

	w.Must(w.Hawser.Stop())
	w.asAnEarlierReleaseLeftIt("web")
	w.Annotate("web", map[string]any{"nginx.ingress.kubernetes.io/whitelist-source-range": "10.0.0.0/8"})
	w.Start()
	for _, command := range [][]string{{"status"}, {"explain", "ingress/web"}} {
		w.says(command, "PlanHeld", "whitelist-source-range", "hawser.dev/approve-plan=")
	}
	w.heldPlans(1)
	w.Must(scene.Equal("applies while the plan is held", w.Runs("apply"), 0))
	w.Approve("web", "whitelist-source-range")
	w.says([]string{"status"}, "192.0.2.1, last run")
	w.heldPlans(0)
}

// asAnEarlierReleaseLeftIt takes the mark of this release's reading off an Ingress's state.
func (w *world) asAnEarlierReleaseLeftIt(name string) {
	var system corev1.Namespace
	w.Must(cluster.Client.Get(w.Context(), client.ObjectKey{Name: "kube-system"}, &system))
	store := state.Store{Reader: cluster.Client, Writer: cluster.Client, Namespace: w.Home, Cluster: string(system.UID)}
	record, err := store.Load(w.Context(), ingress.IDOf(w.Get(name)))
	w.Must(err)
	record.Serving.Reading, record.Blueprint.LoadBalancer.Reading = 0, 0
	w.Must(store.Save(w.Context(), record))
}

func (w *world) heldPlans(want int) {
	w.Helper()
	w.Eventually(func() error {
		metrics, err := w.Hawser.Metrics(w.Context())
		if err != nil {
			return err
		}
		held, _ := metrics.Sum("hawser_held_plans")
		return scene.Equal("held plans", held, want)
	})
}
