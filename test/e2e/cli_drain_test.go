package e2e

import (
	"context"
	"os/exec"
	"testing"

	"hawser.dev/hawser/test/elbsim"
)

func (w *world) previewDrain(args ...string) *exec.Cmd {
	return w.command(append([]string{"drain", "--dry-run", "--hawser-namespace=" + w.ns}, args...)...)
}

func TestDrainDoesNotTakeANameForWhatToDrain(t *testing.T) {
	w := newWorld(t)
	node := w.nodes(1)[0]
	const refusal = "only names the Drain"
	w.expectOutput(w.previewDrain(node.Name, "--force"), 1, refusal, "every target of this cluster", "--node")
	w.expectOutput(w.previewDrain("web", "-n", w.ns), 1, refusal, "every target of namespace "+w.ns)
	w.expectOutput(w.previewDrain("blue", "-n", w.ns, "--all"), 0, "Drain blue in")
	w.expectOutput(w.previewDrain("--all", "--node", node.Name), 1, "--all")
	w.expectOutput(w.previewDrain("blue", "-n", w.ns, "--node=node/"+node.Name), 0, "; node "+node.Name+";")
	w.expectOutput(w.previewDrain("-n", w.ns, "--node=other/"+node.Name), 1, "there is no node")
}

func TestDrainingAgainUndoesNothingThatWasNotAskedFor(t *testing.T) {
	w := newWorld(t)
	w.external("web", "10.0.2.1")
	w.bind("web", w.groupToDrain("", elbsim.IPTargets).ARN)
	stopped := w.ownDrain()
	stopped.Spec.Services, stopped.Spec.Force = []string{w.ns + "/web"}, true
	w.create(stopped)
	t.Cleanup(func() { must(t, w.Client.Delete(context.WithoutCancel(t.Context()), stopped)) })

	t.Log("force stays until it is taken back, and does not spread")
	w.expectOutput(w.previewDrain(w.ns), 0, "service "+w.ns+"/web; keep 0; forced\n")
	must(t, lacks(w.expectOutput(w.previewDrain(w.ns, "--service", w.ns+"/web"), 0), "Until now"))
	w.expectOutput(w.previewDrain(w.ns, "--force=false"), 0, "keep 0\nUntil now")
	w.expectOutput(w.previewDrain(w.ns, "--zone=eu-west-1a"), 0, "keep 0\nUntil now")

	t.Log("another scope that comes to the same name gets a Drain of its own")
	w.expectOutput(w.previewDrain("-n", w.ns), 0, "Drain "+w.ns+"-2 in", "namespace "+w.ns+"; keep 0\n")
}
