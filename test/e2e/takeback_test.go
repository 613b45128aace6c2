package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/test/elbsim"
)

// A binding, its ledger or Hawser itself goes away. Nothing that should stay is removed, and nothing leaks.

// withdrawal is how long the targets of a deleted binding wait for another.
const withdrawal = 10 * time.Second

func TestTakingABindingBackLeavesWhatItFoundUntilThatEnds(t *testing.T) {
	w := newWorld(t)
	group := w.sim.AddGroup(elbsim.GroupOptions{})
	w.deploy("web", 3)
	pods := w.pods("web")
	group.Register(targetOf(pods[0]), targetOf(pods[1])) // As another tool would have.
	svc := w.service("web", annotation.TargetGroup, group.ARN)
	w.create(svc)
	w.start()
	b := w.onlyBinding()
	load := w.serving(group, b, 3)

	w.edit(svc, func() { delete(svc.Annotations, annotation.TargetGroup) })
	w.expectGone(b)
	w.expectSteady(group, targetOf(pods[0]).String(), targetOf(pods[1]).String())
	w.expectNoLoss(load)

	t.Log("they are still looked after, also by the next leader")
	must(t, w.hawser.Stop())
	w.start()
	w.remove(&pods[0])
	w.expectTargets(group, targetOf(pods[1]).String())
	w.remove(svc)
	w.expectTargets(group)
	w.expectNothingLeft()
}

func TestReplacingABindingByForceRemovesNothing(t *testing.T) {
	w := newWorld(t)
	group := w.sim.AddGroup(elbsim.GroupOptions{})
	w.deploy("web", 2)
	w.create(w.service("web"))
	w.start()
	b := w.bind("web", group.ARN)
	load := w.serving(group, b, 2)

	path := filepath.Join(t.TempDir(), "binding.yaml")
	must(t, os.WriteFile(path, fmt.Appendf(nil, `
apiVersion: hawser.dev/v1beta1
kind: TargetBinding
metadata: {name: web}
spec: {service: {name: web}, aws: {targetGroupARN: %q}}
`, group.ARN), 0o600))
	w.kubectl(0, "replace", "--force", "-f", path)
	w.expectReady(b)
	w.expectSize(group, 2, withdrawal+quiet)
	w.expectDeregistered(group)
	w.expectNoLoss(load)
}

func TestStoppingHawserStraightAfterDeletingTheBindingsLeaksNothing(t *testing.T) {
	w := newWorld(t)
	group := w.sim.AddGroup(elbsim.GroupOptions{})
	group.Register(vm)
	w.external("web", "10.0.2.1", "10.0.2.2")
	w.start()
	b := w.bind("web", group.ARN)
	w.expectReady(b)

	w.remove(b)
	must(t, w.hawser.Stop())
	must(t, group.Holds(vm.String()))
	w.expectGone(b)
}

func TestALedgerThatIsDeletedIsWrittenAgain(t *testing.T) {
	w := newWorld(t)
	group := w.sim.AddGroup(elbsim.GroupOptions{})
	_, slice := w.external("web", "10.0.2.1", "10.0.2.2")
	w.start()
	w.expectCounts(w.bind("web", group.ARN), v1beta1.TargetCounts{Wanted: 2, Registered: 2, Healthy: 2})
	w.expectSettled()

	lost := w.ledgers()[0]
	w.remove(&lost)
	w.eventually(func() error { return w.get(&lost) })

	t.Log("so the next leader knows that an address which ended meanwhile was ours")
	w.hawser.Kill()
	w.setEndpoints(slice, "10.0.2.1")
	w.start()
	w.expectTargets(group, "10.0.2.1:8080")
}

func TestASuspendedBindingDoesNotBlockItsNamespacesDeletion(t *testing.T) {
	w := newWorld(t)
	shop := w.neighbour()
	w.create(shop.namespace())
	group := w.sim.AddGroup(elbsim.GroupOptions{})
	group.Register(vm)
	shop.external("web", "10.0.3.1")
	// As in an installation for the whole cluster, Hawser's rights do not go with the namespace.
	w.kubeconfig = w.Kubeconfig
	w.start("--namespaces=" + shop.ns)
	b := shop.bind("web", group.ARN)
	shop.expectReady(b)
	shop.edit(b, func() { b.Spec.Suspend = true })
	shop.expectCondition(b, v1beta1.ConditionReady, "Suspended")

	w.remove(shop.namespace())
	w.expectGone(shop.namespace())
	w.expectTargets(group, vm.String())
}
