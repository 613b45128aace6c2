package e2e

import (
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/cloud/haproxy"
	"hawser.dev/hawser/internal/policy"
	"hawser.dev/hawser/test/edge"
	"hawser.dev/hawser/test/sandbox"
)

// haproxyFlag configures the set edge. Pods' addresses are never dialled here, so each check goes to a frontend.
func (w *world) haproxyFlag(more string, nodes ...*edge.HAProxy) string {
	checked := edge.Run(w.t, edge.Options{})
	host, port, _ := net.SplitHostPort(checked.Frontend)
	text := fmt.Sprintf("haproxy:\n  edge:\n    server-options: addr %s port %s\n    nodes:\n", host, port)
	for _, node := range nodes {
		text += "      - " + strconv.Quote(node.Node()) + "\n"
	}
	return w.configFlag(text + more)
}

func (w *world) expectServers(node *edge.HAProxy, addresses ...string) {
	w.t.Helper()
	w.eventually(func() error { return edge.Serves(w.t.Context(), node.Socket, "web", addresses...) })
}

// expectCheckSays ignores the exit status, which other tests' objects in the shared cluster bear on.
func (w *world) expectCheckSays(config, words string) {
	w.t.Helper()
	out, _ := w.scoped("check", config).CombinedOutput()
	if !strings.Contains(strings.Join(strings.Fields(string(out)), " "), words) {
		w.t.Errorf("hawser check does not say %q:\n%s", words, out)
	}
}

func TestAStaleSavedServerIsRemovedAlthoughItsAddressAnswers(t *testing.T) {
	w := newWorld(t)
	opts := edge.Options{SetUp: true, Sections: "backend web"}
	stale, steady := edge.Run(t, opts), edge.Run(t, opts)
	config := w.haproxyFlag("", stale, steady)
	web := w.deploy("web", 2)
	w.create(w.service("web", annotation.HAProxyBackend, "edge/web"))
	w.start(config)
	b := w.onlyBinding()
	w.expectServers(stale, w.targets("web")...)
	must(t, stale.Save(t.Context()))
	stale.Kill()
	w.expectProblem(b, "balancer/"+stale.Node(), haproxy.ReasonNodeUnreachable)
	w.expectCheckSays(config, stale.Socket+" cannot be reached")

	t.Log("a pod is replaced, and its address goes to another application")
	old := w.pods("web")[0]
	w.remove(&old)
	w.expectGone(&old)
	w.rolledOut(web)
	other := sandbox.Pod(w.ns, "other", "other")
	other.Annotations = map[string]string{sandbox.PodIPAnnotation: old.Status.PodIP}
	w.create(other)
	w.expectServers(steady, w.targets("web")...)
	w.expectReady(b)
	w.eventually(func() error {
		if ledger := fmt.Sprint(w.ledgers()[0].Spec.Targets); strings.Contains(ledger, old.Name) {
			return fmt.Errorf("the ledger has %s", ledger)
		}
		return nil
	})

	t.Log("the node comes back to a Hawser that knows nothing of that")
	must(t, w.hawser.Stop())
	must(t, stale.Start(t.Context()))
	w.start(config)
	w.expectServers(stale, w.targets("web")...)
	w.expectServers(steady, w.targets("web")...)
}

func TestAnHAProxyBackendIsSharedWithItsFileAndLimitedByThePolicy(t *testing.T) {
	w := newWorld(t)
	machine := edge.Run(t, edge.Options{}).Frontend
	node := edge.Run(t, edge.Options{Sections: "backend private\nbackend web\n  server machine " + machine + " check"})
	config := w.haproxyFlag("policy: {rules: [{namespaces: ['*'], pools: [edge/w*]}]}", node)
	w.deploy("web", 2)
	svc := w.service("web", annotation.HAProxyBackend, " edge/web\r\n")
	w.create(svc)
	w.start(config)
	b := w.onlyBinding()
	w.expectServers(node, w.targets("web", machine)...)
	w.expectReady(b)
	w.expectOutput(w.scoped("plan", config), 0, "0 to register", "0 to deregister")
	w.expectOutput(w.scoped("explain", config, "edge/web"), 0, b.Name)
	logged := "web/hawser_0123abcd_" + strings.Replace(w.targets("web")[0], ":", "_", 1)
	w.expectOutput(w.scoped("explain", config, logged), 0, w.targets("web")[0])

	t.Log("without the set-up, Hawser says so, and refills it")
	w.expectCheckSays(config, "lacks the set-up for reloads")
	must(t, node.Reload(t.Context()))
	w.expectServers(node, w.targets("web", machine)...)

	w.edit(svc, func() { delete(svc.Annotations, annotation.HAProxyBackend) })
	w.expectServers(node, machine)
	w.expectGone(b)
	w.edit(svc, func() { svc.Annotations = map[string]string{annotation.HAProxyBackend: "edge/private"} })
	w.expectStalled(w.onlyBinding(), policy.ReasonRefused, "may not bind edge/private")
	must(t, edge.Serves(t.Context(), node.Socket, "private"))
}
