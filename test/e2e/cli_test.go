package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/creack/pty"
	networkingv1 "k8s.io/api/networking/v1"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/inspect"
	frontend "hawser.dev/hawser/internal/provision/ingress"
	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/sandbox"
	"hawser.dev/hawser/test/tool"
)

// person is the access key of whoever types the commands.
const person = "AKIDPERSON"

// command returns a command of an administrator whose context is the test's namespace.
func (w *world) command(args ...string) *exec.Cmd {
	w.t.Helper()
	binary, err := sandbox.HawserBinary()
	must(w.t, err)
	kubeconfig, err := w.KubeconfigFor(w.ns)
	must(w.t, err)
	cmd := exec.CommandContext(w.t.Context(), binary, args...)
	// The race detector would otherwise wait a second at each exit.
	cmd.Env = sandbox.Environ(append(w.sim.EnvAs(person), "KUBECONFIG="+kubeconfig, "HOME="+w.t.TempDir(),
		"GORACE=atexit_sleep_ms=0", "TERM=xterm", "NO_COLOR=")...)
	return cmd
}

// scoped is command for the shared cluster, which has a Hawser for each test.
func (w *world) scoped(args ...string) *exec.Cmd {
	return w.command(append(args, "--hawser-namespace="+w.ns, w.namespacesFlag())...)
}

var spaces = regexp.MustCompile(` +`)

// expectOutput runs a command, and compares its exit code and its output with runs of spaces made one.
func (w *world) expectOutput(cmd *exec.Cmd, code int, parts ...string) string {
	w.t.Helper()
	raw, err := cmd.CombinedOutput()
	out := spaces.ReplaceAllString(string(raw), " ")
	w.t.Logf("%s\n%.4000s", cmd.Args[1:], raw)
	if cmd.ProcessState.ExitCode() != code {
		w.t.Fatalf("it ended with %v, want code %d", err, code)
	}
	for _, part := range parts {
		if !strings.Contains(out, part) {
			w.t.Fatalf("the output lacks %q", part)
		}
	}
	return out
}

// expectOutputSoon runs a command again until its output has all parts.
func (w *world) expectOutputSoon(cmd *exec.Cmd, parts ...string) {
	w.t.Helper()
	w.eventually(func() error {
		out, _ := w.command(cmd.Args[1:]...).CombinedOutput()
		return contains(strings.Join(strings.Fields(string(out)), " "), parts...)
	})
}

// decode runs a command with -o json.
func decode[T any](w *world, cmd *exec.Cmd) (value T) {
	w.t.Helper()
	var stderr bytes.Buffer
	cmd.Args, cmd.Stderr = append(cmd.Args, "-o", "json"), &stderr
	out, err := cmd.Output()
	if err != nil {
		w.t.Fatalf("%s: %v\n%s%s", cmd.Args[1:], err, out, &stderr)
	}
	must(w.t, json.Unmarshal(out, &value))
	return value
}

// expectNoWritesBy fails if a caller sent a write.
func (w *world) expectNoWritesBy(accessKey string) {
	w.t.Helper()
	if writes := w.sim.Calls().By(accessKey).Writes(); len(writes) > 0 {
		w.t.Fatalf("%s wrote: %+v", accessKey, writes)
	}
}

func TestStatusListsAndFollowsBindingsAndIngresses(t *testing.T) {
	w := newWorld(t)
	group := w.sim.AddGroup(elbsim.GroupOptions{})
	group.Register(vm)
	w.expectOutput(w.command("status"), 0, "has no binding")
	_, slice := w.external("web", "10.0.2.1", "10.0.2.2", "10.0.2.3")
	ingress := &networkingv1.Ingress{ObjectMeta: w.meta("shop")}
	ingress.Spec.Rules = []networkingv1.IngressRule{{Host: "shop.example"}}
	theirs := ingress.DeepCopy()
	theirs.Name, ingress.Annotations = "theirs", map[string]string{annotation.IngressClass: frontend.LegacyClass}
	w.create(ingress, theirs)
	b := w.bind("web", group.ARN, func(b *v1beta1.TargetBinding) {
		b.Labels = map[string]string{annotation.LoadBalancer: frontend.IDOf(ingress)}
	})
	w.expectOutput(w.command("status"), 0,
		"targetbinding/web Reconciling 0 0 0 0 0 NotSeen", "ingress/shop Reconciling 0 0 0 0 0 NoAddress")

	w.start()
	broken := w.bind("web", "arn:\x1b[2Jwrong", named("broken"))
	w.expectStalled(broken, "InvalidARN")
	w.expectReady(b)
	w.setEndpoints(slice, "10.0.2.1", "10.0.2.2")
	counts := v1beta1.TargetCounts{Wanted: 2, Registered: 2, Healthy: 2, Draining: 1, Foreign: 1}
	w.expectCounts(b, counts)
	ingress.Status.LoadBalancer.Ingress = []networkingv1.IngressLoadBalancerIngress{{IP: "192.0.2.7"}}
	must(t, w.Client.Status().Update(t.Context(), ingress))
	// Which columns that has depends on the other tests' bindings.
	w.expectOutput(w.command("status", "-A"), 0, w.ns+" targetbinding/web Ready 2 2 2 1 1 ")
	out := w.expectOutput(w.command("status"), 0,
		"targetbinding/web Ready 2 2 2 1 1 "+group.Name+"\n", "ingress/shop Ready 2 2 2 1 1 192.0.2.7",
		"targetbinding/broken Stalled 0 0 0 0 0 InvalidARN")
	if strings.Contains(out, "\x1b") || strings.Contains(out, "ingress/theirs") {
		t.Error("a pipe got an escape sequence, or another controller's Ingress")
	}
	rows := decode[struct{ Items []inspect.Row }](w, w.command("-n", w.ns, "status")).Items
	if len(rows) != 3 || rows[2].Targets != counts || rows[2].Pool != group.ARN {
		t.Errorf("rows are %+v", rows)
	}
	w.expectOutput(w.command("status", "-o", "wide"), 0, "FOREIGN HELD", "Ready 2 2 2 1 1 0 "+group.ARN)
	w.expectOutput(w.scoped("explain", "ing/shop"), 0, "ingress/shop in namespace", "targetbinding/web is Ready")

	t.Log("an annotation that cannot be read")
	w.create(w.service("typo", annotation.TargetGroup, "web"))
	w.expectOutput(w.command("status"), 0, "service/typo Stalled 0 0 0 0 0 InvalidAnnotation", "is not an ARN")

	t.Log("on a terminal")
	for setting, coloured := range map[string]bool{"NO_COLOR=": true, "NO_COLOR=1": false} {
		cmd := w.command("status")
		cmd.Env = append(cmd.Env, setting)
		terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 80})
		must(t, err)
		text, _ := io.ReadAll(terminal) // Linux ends a terminal's output with an error.
		must(t, cmd.Wait())
		must(t, terminal.Close())
		isRed := bytes.Contains(text, []byte("\x1b[31mStalled\x1b[0m"))
		overflows := !coloured && regexp.MustCompile(`[^\r\n]{81}`).Match(text)
		if isRed != coloured || overflows || !bytes.Contains(text, []byte("Stalled")) {
			t.Errorf("with %s it printed %q", setting, text)
		}
	}

	t.Log("--watch")
	watch, err := sandbox.ExecHawser([]string{"status", "-w", "-n", w.ns, "--kubeconfig", w.Kubeconfig}, nil)
	must(t, err)
	t.Cleanup(watch.Kill)
	shows := func(part string) {
		w.eventually(func() error { return contains(spaces.ReplaceAllString(watch.Log(), " "), part) })
	}
	shows("targetbinding/web Ready 2 2 2")
	w.setEndpoints(slice, "10.0.2.1")
	shows("targetbinding/web Ready 1 1 1")
	w.remove(broken)
	shows("targetbinding/broken Deleted")
	must(t, watch.Stop())
	if strings.Count(watch.Log(), "InvalidARN") != 1 {
		t.Errorf("a row was printed although it did not change:\n%s", watch.Log())
	}
}

func TestKubectlRunsAndCompletesThePlugin(t *testing.T) {
	w := newWorld(t)
	w.external("web")
	kubectl, err := tool.Find("kubectl")
	must(t, err)
	folder := t.TempDir()
	for _, name := range []string{"kubectl-hawser", "kubectl_complete-hawser"} {
		must(t, os.Symlink(w.command().Path, filepath.Join(folder, name)))
	}
	viaKubectl := func(args ...string) *exec.Cmd {
		cmd := w.command(args...)
		cmd.Path, cmd.Args[0] = kubectl, kubectl
		cmd.Env = append(cmd.Env, fmt.Sprintf("PATH=%s:%s", folder, os.Getenv("PATH")))
		return cmd
	}
	w.expectOutput(viaKubectl("hawser"), 0, "kubectl hawser [command]")
	w.expectOutput(viaKubectl("hawser", "status", "--context=sandbox", "-n", "kube-public"), 0,
		"Namespace kube-public has no binding")
	w.expectOutput(viaKubectl("hawser", "status", "--as=nobody"), 1, "forbidden")
	w.expectOutput(viaKubectl("__complete", "hawser", "explain", "svc/"), 0, "svc/web\n")
	w.expectOutput(w.command("__complete", "status", "-n", ""), 0, w.ns+"\n")
	w.expectOutput(w.command("completion", "bash"), 0, "__start_hawser")
	w.expectOutput(w.command("version"), 0, "hawser ", "go1.")
	w.expectOutput(w.command("status", "-o", "yaml"), 1, "text or json")
	w.expectOutput(w.command("status", "--kubeconfig", os.DevNull), 1, "no cluster")
	w.expectOutput(w.command("explain", "web"), 1, "service/NAME")
}
