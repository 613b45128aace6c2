package e2e

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/binding/kubeview"
	"hawser.dev/hawser/test/chart"
	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/proc"
	"hawser.dev/hawser/test/sandbox"
	"hawser.dev/hawser/test/tool"
)

// install applies the chart's service account and RBAC for the world's features, and returns the account's kubeconfig.
func (w *world) install() string {
	w.t.Helper()
	account, err := chart.Account(w.t.Context(), w.Cluster, w.ns, chart.Values{
		"namespaces":          w.watched(),
		"targetGroupBindings": w.targetGroupBindings,
		"securityGroups":      w.securityGroups,
		"webhook":             chart.Values{"enabled": w.webhook != sandbox.Webhook{}},
	})
	must(w.t, err)
	return account.Kubeconfig
}

// kubectl runs kubectl in the checkout's root.
func (w *world) kubectl(code int, args ...string) {
	w.t.Helper()
	cmd := w.command(args...)
	var err error
	cmd.Path, err = tool.Find("kubectl")
	must(w.t, err)
	cmd.Dir, err = tool.Root()
	must(w.t, err)
	cmd.Args[0] = cmd.Path
	w.expectOutput(cmd, code)
}

func (w *world) helm(values chart.Values, args ...string) string {
	w.t.Helper()
	out, err := chart.Helm(w.t.Context(), values, append(args, "--namespace="+home, "--kubeconfig="+w.Kubeconfig)...)
	must(w.t, err)
	return out
}

// home is the namespace of config/namespace.yaml, which enforces the restricted profile.
const home = "hawser-system"

// runDeployment stands in for a kubelet: it has the API server admit the installed Deployment's pod, and runs
// Hawser with that pod's arguments, configuration and service account. Only the ports are moved, to loopback.
func (w *world) runDeployment() {
	w.t.Helper()
	d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: "hawser"}}
	must(w.t, w.get(d))
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: "trial"}, Spec: d.Spec.Template.Spec}
	must(w.t, w.Client.Create(w.t.Context(), pod.DeepCopy(), client.DryRunAll))
	lax := pod.DeepCopy()
	lax.Spec.Containers[0].SecurityContext = nil
	must(w.t, contains(fmt.Sprint(w.Client.Create(w.t.Context(), lax, client.DryRunAll)), "violates PodSecurity"))

	port, err := proc.FreePort()
	must(w.t, err)
	args := []string{"--webhook-bind-host=127.0.0.1"}
	for _, arg := range pod.Spec.Containers[0].Args[1:] {
		switch name, _, _ := strings.Cut(arg, "="); name {
		case "--metrics-bind-address", "--health-probe-bind-address":
		case "--webhook-port":
			args = append(args, fmt.Sprintf("%s=%d", name, port))
		case "--config":
			secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: "hawser-config"}}
			must(w.t, w.get(secret))
			args = append(args, w.configFlag(string(secret.Data["config.yaml"])))
		default:
			args = append(args, arg)
		}
	}
	account, err := w.ServiceAccount(w.t.Context(), home, pod.Spec.ServiceAccountName)
	must(w.t, err)
	w.hawser = w.RunHawser(w.t,
		sandbox.HawserOptions{Kubeconfig: account.Kubeconfig, Namespace: home, Args: args, Env: w.env})
}

func TestFromNothingToUninstalled(t *testing.T) {
	t.Parallel()
	w := ownSite(t, sandbox.TargetGroupBindingCRDs).world(t)
	group, closed := w.sim.AddGroup(elbsim.GroupOptions{}), w.sim.AddGroup(elbsim.GroupOptions{})
	svc, slice := w.external("web", "10.0.2.1")
	w.edit(svc, func() { svc.Annotations = map[string]string{annotation.TargetGroup: group.ARN} })
	// A tenant's Deployment is not taken for the install, whatever its labels.
	lookalike := sandbox.Deployment(w.ns, "hawser", 1)
	lookalike.Labels = map[string]string{"app.kubernetes.io/name": "hawser"}
	lookalike.Spec.Template.Spec.Containers[0].Args = []string{"run", "--namespaces=default"}
	w.create(lookalike)
	w.expectOutput(w.command("plan"), 0, "+ register 10.0.2.1:8080")
	w.expectOutput(w.command("check"), 1, "✗ CRDs", "fix: install the Helm chart", "✓ cloud")
	w.expectOutput(w.command("status"), 1, "not installed")

	t.Log("an earlier release, whose CRD lacks a short name")
	path, err := chart.Path()
	must(t, err)
	earlier := filepath.Join(t.TempDir(), "hawser")
	must(t, os.CopyFS(earlier, os.DirFS(path)))
	file := filepath.Join(earlier, "files/crds/hawser.dev_targetbindings.yaml")
	text, err := os.ReadFile(file)
	must(t, err)
	must(t, os.WriteFile(file, bytes.Replace(text, []byte("    - tbind\n"), nil, 1), 0o600))
	shortNames := func(want string) {
		t.Helper()
		definition := &apiextensionsv1.CustomResourceDefinition{
			ObjectMeta: metav1.ObjectMeta{Name: kubeview.BindingCRD},
		}
		must(t, w.get(definition))
		if fmt.Sprint(definition.Spec.Names.ShortNames) != want {
			t.Fatalf("the short names are %v, want %s", definition.Spec.Names.ShortNames, want)
		}
	}
	w.kubectl(0, "apply", "-f", "config/namespace.yaml")
	must(t, contains(w.helm(nil, "install", "hawser", earlier), "No policy is set"))
	shortNames("[tb]")
	w.kubectl(0, "wait", "--for=condition=Established", "-f", "config/crd")
	w.runDeployment()
	w.expectReady(w.onlyBinding())
	const account = "--as=system:serviceaccount:" + home + ":hawser"
	w.kubectl(1, "auth", "can-i", "get", "secrets", "-n", w.ns, account)
	w.kubectl(1, "auth", "can-i", "list", "secrets", "-n", home, account)

	t.Log("an upgrade adds a policy, which the commands find by themselves")
	policy := chart.Values{"rules": []chart.Values{{"namespaces": []string{w.ns}, "pools": []string{group.ARN}}}}
	notes := w.helm(chart.Values{"config": chart.Values{"policy": policy}}, "upgrade", "hawser", path)
	if strings.Contains(notes, "No policy") {
		t.Errorf("the notes still warn:\n%s", notes)
	}
	shortNames("[tb tbind]")
	must(t, w.hawser.Stop())
	w.runDeployment()
	w.expectLog("leading")
	w.expectOutput(w.command("check"), 0, "✓ controller", "✓ RBAC: service account "+home+"/hawser",
		"? webhook: it is set up", "✓ ledgers")
	inPod := w.command("check", account)
	inPod.Env = append(inPod.Env, "POD_NAMESPACE="+home)
	w.expectOutput(inPod, 0, "✓ RBAC: your own account", "✓ cloud")
	// The dashboard and the alerts use these two of the libraries' metrics.
	scrape, err := w.hawser.Metrics(t.Context())
	must(t, err)
	leading, _ := scrape.Sum("leader_election_master_status", "name=hawser")
	if leading != 1 || scrape["process_resident_memory_bytes"] == nil {
		t.Error("a library's metric is missing")
	}
	refused := w.bind("web", closed.ARN, named("refused"))
	w.expectStalled(refused, "RefusedByPolicy")
	w.expectOutput(w.command("plan"), 1, "1 unchanged", "may not bind")
	w.remove(refused)
	w.expectGone(refused)
	if calls := closed.Calls(); len(calls) > 0 {
		t.Errorf("a refused binding caused %+v", calls)
	}

	t.Log("check finds the other controller, a second Hawser, and lost permissions")
	stopRival := w.rival(closed)
	w.applyTGB("theirs", group.ARN, "", "")
	second := &v1beta1.TargetLedgerList{}
	must(t, w.Client.List(t.Context(), second, client.InNamespace(home)))
	second.Items[0].ObjectMeta = w.meta(second.Items[0].Name)
	w.create(&second.Items[0])
	w.kubectl(0, "delete", "rolebinding", "hawser", "-n", home)
	w.expectOutput(w.command("check"), 1, "serves TargetGroupBinding "+w.ns+"/theirs", "a Hawser in namespace "+w.ns,
		"✗ RBAC", "list targetledgers.hawser.dev in namespace "+home)
	stopRival()
	w.remove(&second.Items[0])
	// Without its Lease it may have stopped by itself.
	w.hawser.Kill()
	w.helm(nil, "upgrade", "hawser", path)
	w.kubectl(0, "delete", "lease", "hawser", "-n", home)
	w.runDeployment()
	w.expectLog("leading")

	expectAllKept := func(targets ...string) {
		t.Helper()
		w.expectSteady(group, targets...)
		// Its Lease may have run out with its permissions, which ends it with an error.
		_ = w.hawser.Stop()
		w.expectDeregistered(group)
		w.expectOutput(w.command("plan"), 0, fmt.Sprintf("%d unchanged", len(targets)),
			"Plan: 0 to register, 0 to adopt, 0 to deregister.")
		if b := w.onlyBinding(); b.DeletionTimestamp != nil {
			t.Fatal("the binding is being deleted")
		}
		w.expectGone(&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: "hawser"}})
	}
	t.Log("helm uninstall, while Hawser still runs")
	w.helm(nil, "uninstall", "hawser")
	expectAllKept("10.0.2.1:8080")

	t.Log("the plain manifest takes over, and is deleted too")
	w.kubectl(0, "apply", "--server-side", "-f", "config/crd")
	w.kubectl(0, "apply", "-k", "config/install")
	// This spares the wait for the last leader's Lease to run out.
	w.kubectl(0, "delete", "lease", "hawser", "-n", home)
	w.runDeployment()
	w.setEndpoints(slice, "10.0.2.1", "10.0.2.2")
	w.expectTargets(group, at8080("10.0.2.1", "10.0.2.2")...)
	w.kubectl(0, "delete", "-k", "config/install")
	expectAllKept(at8080("10.0.2.1", "10.0.2.2")...)
}
