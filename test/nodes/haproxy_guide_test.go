//go:build nodes

package nodes

import (
	"context"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"hawser.dev/hawser/test/edge"
	"hawser.dev/hawser/test/proc"
	"hawser.dev/hawser/test/sandbox"
	"hawser.dev/hawser/test/tool"
)

// machine stands in for the guide's Debian machine: a folder for its files, and this test for its systemd.
type machine struct {
	t    *testing.T
	root string
	env  []string
	main *proc.Process
}

// This test upgrades the chart, so it is not parallel.
func TestTheGuideToHAProxyLeadsToAServedRequest(t *testing.T) {
	a := newApp(t, "")
	a.service.Annotations = nil
	must(t, errors.Join(kube.Create(t.Context(), a.service), kube.Create(t.Context(), a.deployment.DeepCopy())))
	m := newMachine(t)
	steps := m.guide(a.namespace.Name)
	if len(steps) != 5 {
		t.Fatalf("the guide has %d steps", len(steps))
	}
	m.shell(strings.Join(steps[:3], "\n"))
	m.start()
	m.shell(strings.Join(steps[3:], "\n"))

	frontend, socket := labAddress+":80", m.root+"/run/haproxy/admin.sock"
	a.awaitRollout()
	pods, err := podsIn(t.Context(), a.namespace.Name)
	must(t, err)
	a.eventually(func() error { return edge.Serves(t.Context(), socket, "web", addressesOf(pods)...) })
	load := edge.StartLoad("shop.example", 20*time.Millisecond, frontend)
	for range 3 {
		must(t, edge.AwaitReload(t.Context(), socket, func() error {
			m.run("ExecReload")
			return nil
		}))
	}
	expectAllServed(t, "three reloads", load)

	t.Log("with Hawser shut out, a restart comes back with the servers")
	m.run("ExecStop")
	_ = m.main.Stop() // It exits with the signal's status.
	m.shell("sed -i s/:9999/:9998/ " + m.root + "/etc/haproxy/haproxy.cfg")
	m.start()
	answer, err := edge.Get(t.Context(), &http.Client{Transport: &http.Transport{}}, frontend, "shop.example", "/")
	if err != nil || !strings.HasPrefix(answer, "web-") {
		t.Errorf("the answer is %q, %v", answer, err)
	}

	t.Log("once Hawser is let in again, deleting the Service empties the backend")
	m.shell("sed -i s/:9998/:9999/ " + m.root + "/etc/haproxy/haproxy.cfg")
	m.run("ExecReload")
	must(t, kube.Delete(t.Context(), a.service))
	a.eventually(func() error { return edge.Serves(t.Context(), socket, "web") })
}

func newMachine(t *testing.T) *machine {
	root, err := os.MkdirTemp("", "hawser-guide-") // A test's own folder is too long a path for a socket.
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(root)) })
	for _, dir := range []string{"etc/haproxy", "run/haproxy", "var/lib/haproxy"} {
		must(t, os.MkdirAll(filepath.Join(root, dir), 0o755))
	}
	// These are from Debian's own unit.
	return &machine{t: t, root: root, env: append(os.Environ(), "CONFIG="+root+"/etc/haproxy/haproxy.cfg",
		"PIDFILE="+root+"/run/haproxy.pid", "EXTRAOPTS=-S "+root+"/run/haproxy-master.sock")}
}

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

// guide returns its blocks of commands, with this machine's paths and address in them.
func (m *machine) guide(namespace string) (steps []string) {
	checkout, rootErr := tool.Root()
	text, readErr := os.ReadFile(filepath.Join(checkout, "docs/guides/haproxy.md"))
	hawser, buildErr := sandbox.HawserBinary()
	haproxy, findErr := tool.Find("haproxy")
	must(m.t, errors.Join(rootErr, readErr, buildErr, findErr))
	dir, socket := " --dir "+m.root+"/var/lib/hawser-haproxy", " --socket "+m.root+"/run/haproxy/admin.sock"
	here := strings.NewReplacer(
		"/usr/local/bin/hawser haproxy before-start", hawser+" haproxy before-start"+dir,
		"/usr/local/bin/hawser haproxy before-reload", hawser+" haproxy before-reload"+dir+socket,
		"/usr/local/bin/hawser haproxy save", hawser+" haproxy save"+dir+socket,
		"/usr/sbin/haproxy", haproxy, "user haproxy", "user nobody",
		"/etc/", m.root+"/etc/", "/run/", m.root+"/run/", "/var/lib/", m.root+"/var/lib/",
		"192.0.2.11", labAddress, "charts/hawser", checkout+"/charts/hawser",
		"kubectl annotate", "kubectl --namespace "+namespace+" annotate",
	)
	for _, block := range shellBlock.FindAllStringSubmatch(string(text), -1) {
		steps = append(steps, here.Replace(block[1]))
	}
	return steps
}

func (m *machine) shell(script string) {
	m.t.Helper()
	const standIns = "apt-get() { :; }; systemctl() { :; }\n"
	cmd := exec.CommandContext(m.t.Context(), "bash", "-euo", "pipefail", "-c", standIns+script)
	cmd.Dir, cmd.Env = m.root, m.env
	if out, err := cmd.CombinedOutput(); err != nil {
		m.t.Fatalf("%s\n%v: %s", script, err, out)
	}
}

// commands returns those of one setting of the guide's unit.
func (m *machine) commands(setting string) (commands []string) {
	unit, err := os.ReadFile(m.root + "/etc/systemd/system/haproxy.service.d/hawser.conf")
	must(m.t, err)
	for line := range strings.Lines(string(unit)) {
		if command, found := strings.CutPrefix(strings.TrimSpace(line), setting+"="); found && command != "" {
			commands = append(commands, strings.TrimPrefix(command, "-"))
		}
	}
	return commands
}

func (m *machine) run(setting string) {
	m.t.Helper()
	m.shell(strings.Join(m.commands(setting), "\n"))
}

func (m *machine) start() {
	m.run("ExecStartPre")
	main, err := proc.Start("bash", []string{"-c", "exec " + m.commands("ExecStart")[0]}, m.env)
	must(m.t, err)
	m.main, m.env = main, append(m.env, "MAINPID="+strconv.Itoa(main.PID()))
	m.t.Cleanup(func() { _ = main.Stop() })
	must(m.t, main.Await(m.t.Context(), func(ctx context.Context) error {
		_, err := edge.Worker(ctx, m.root+"/run/haproxy/admin.sock")
		return err
	}))
}
