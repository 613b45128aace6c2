package e2e

import (
	"fmt"
	"testing"
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/test/elbsim"
)

// otherTeam returns another namespace that the controller will watch. Call it before start.
func (w *world) otherTeam() *world {
	w.t.Helper()
	other := w.neighbour()
	w.create(other.namespace())
	w.neighbours = append(w.neighbours, other.ns)
	return other
}

// restart stops the controller, and starts it with other flags.
func (w *world) restart(args ...string) {
	w.t.Helper()
	must(w.t, w.hawser.Stop())
	w.start(args...)
}

func (w *world) allowing(namespaces ...string) string {
	rules := ""
	for _, ns := range namespaces {
		rules += fmt.Sprintf("{namespaces: [%s], pools: ['*'], exclusive: true},", ns)
	}
	return w.configFlag("policy: {rules: [" + rules + "]}")
}

func TestAPoolBelongsToTheNamespaceThatBoundItFirst(t *testing.T) {
	w := newWorld(t)
	other := w.otherTeam()
	group, elsewhere := w.sim.AddGroup(elbsim.GroupOptions{}), w.sim.AddGroup(elbsim.GroupOptions{})
	w.external("web", "10.0.2.1")
	other.external("old", "10.0.3.1")
	other.deploy("pasted", 1)
	w.start()
	older := other.bind("old", elsewhere.ARN)
	other.expectReady(older)
	owner := w.bind("web", group.ARN, exclusive)
	w.expectReady(owner)

	t.Log("neither an annotation nor an edit of an older binding gets in, and that one keeps what it had")
	other.create(other.service("pasted", annotation.TargetGroup, group.ARN))
	other.edit(older, func() { older.Spec.AWS.TargetGroupARN = group.ARN })
	other.expectStalled(older, "PoolTaken", w.ns, "policy.rules", "keeps 1 target")
	w.expectEvent("TargetBinding", "web", "OtherNamespaceRefused")
	group.Register(vm)
	w.hawser.Kill()
	w.start()
	w.expectTargets(group, "10.0.2.1:8080")
	w.expectSteady(elsewhere, "10.0.3.1:8080")

	t.Log("nor does a lost ledger let them in")
	must(t, w.hawser.Stop())
	for _, l := range w.ledgers() {
		if l.Spec.Pool.ID == group.ARN {
			w.remove(&l)
		}
	}
	w.start()
	w.expectEvent("TargetBinding", "web", "Adopted")
	w.expectSteady(group, "10.0.2.1:8080")

	t.Log("the pool is free once its owner has let go, though a target stays behind")
	w.remove(owner)
	w.expectTargets(group, other.targets("pasted", "10.0.2.1:8080", "10.0.3.1:8080")...)
	w.expectStalled(w.bind("web", group.ARN), "PoolTaken", other.ns)
}

func TestAPolicyLetsNamespacesShareAndOneThatIsAddedLaterTakesEffect(t *testing.T) {
	w := newWorld(t)
	other := w.otherTeam()
	group := w.sim.AddGroup(elbsim.GroupOptions{})
	w.external("web", "10.0.2.1")
	_, slice := other.external("web", "10.0.3.1", "10.0.3.2")
	w.start(w.allowing(w.ns, other.ns))
	w.expectReady(w.bind("web", group.ARN))
	guest := other.bind("web", group.ARN)
	other.expectReady(guest)

	t.Log("those who share a pool keep it without a policy")
	w.restart()
	other.setEndpoints(slice, "10.0.3.1", "10.0.3.2", "10.0.3.3")
	all := at8080("10.0.2.1", "10.0.3.1", "10.0.3.2", "10.0.3.3")
	w.expectTargets(group, all...)

	t.Log("a mistyped policy takes nothing")
	mistyped := w.allowing("typo")
	w.expectOutput(w.scoped("plan", mistyped), 1, "0 to deregister", "may not bind")
	w.restart(mistyped)
	other.expectStalled(guest, "RefusedByPolicy")
	w.expectSteady(group, all...)

	t.Log("a refused binding's targets leave where an allowed one's serve")
	other.edit(guest, func() { guest.Spec.Suspend = true })
	meant := w.allowing(w.ns)
	w.expectOutput(w.scoped("plan", meant), 1, "- deregister 10.0.3.1:8080", "3 to deregister", "the policy refuses")
	w.restart(meant)
	w.expectTargets(group, "10.0.2.1:8080")
	other.expectCounts(guest, v1beta1.TargetCounts{})

	t.Log("taking the policy back gives the pool back")
	other.edit(guest, func() { guest.Spec.Suspend = false })
	w.restart()
	w.expectTargets(group, all...)
}

func TestNamespacesWhosePodsAreInAPoolHaveItBeforeThoseThatAreFirstToArrive(t *testing.T) {
	w := newWorld(t)
	sharer, pasted := w.otherTeam(), w.neighbour().neighbour()
	w.create(pasted.namespace())
	w.neighbours = append(w.neighbours, pasted.ns)
	group := w.sim.AddGroup(elbsim.GroupOptions{})
	for _, team := range []*world{w, sharer, pasted} {
		team.deploy("web", 1)
		team.create(team.service("web"))
	}
	for _, team := range []*world{w, sharer} {
		group.Register(elbsim.Target{ID: team.pods("web")[0].Status.PodIP, Port: 8080})
	}
	w.start()
	first := pasted.bind("web", group.ARN)
	pasted.expectReady(first)

	w.expectReady(w.bind("web", group.ARN))
	sharer.expectReady(sharer.bind("web", group.ARN))
	pasted.expectStalled(first, "PoolTaken")
	w.expectTargets(group, w.targets("web", sharer.targets("web")...)...)
}

func TestAGroupThatIsMadeAgainUnderItsNameStaysItsOwners(t *testing.T) {
	w := newWorld(t)
	other := w.otherTeam()
	group := w.sim.AddGroup(elbsim.GroupOptions{})
	byName := func(b *v1beta1.TargetBinding) {
		b.Spec.AWS = &v1beta1.AWSPool{TargetGroupName: group.Name, Region: elbsim.DefaultRegion}
	}
	_, slice := w.external("web", "10.0.2.1")
	other.external("web", "10.0.3.1")
	w.start()
	older := other.bind("web", w.sim.AddGroup(elbsim.GroupOptions{}).ARN)
	other.expectReady(older)
	time.Sleep(time.Second) // Objects' ages are in whole seconds.
	w.expectReady(w.bind("web", "", byName))
	other.edit(older, func() { byName(older) })
	other.expectStalled(older, "PoolTaken")

	next := group.Recreate()
	w.setEndpoints(slice, "10.0.2.2")
	w.expectTargets(next, "10.0.2.2:8080")
	w.expectSteady(next, "10.0.2.2:8080")
	other.expectStalled(older, "PoolTaken")
}

func TestAnAnnotationRemovesNothingThatItsNamespaceDidNotAdd(t *testing.T) {
	w := newWorld(t)
	group := w.sim.AddGroup(elbsim.GroupOptions{})
	group.Register(vm, elbsim.Target{ID: "10.0.2.1", Port: 8080})
	svc, slice := w.external("web", "10.0.2.1", "10.0.2.2")
	w.edit(svc, func() {
		svc.Annotations = map[string]string{
			annotation.TargetGroup: group.ARN, annotation.Ownership: "Exclusive", annotation.MinServing: "0",
		}
	})
	w.start()
	b := w.onlyBinding()
	w.expectProblem(b, "ownership", "ExclusiveRefused", "exclusive: true")
	w.expectProblem(b, "10.0.2.1:8080", "AdoptionRefused")
	w.setEndpoints(slice, "10.0.2.2")
	kept := []string{"10.0.0.5:80", "10.0.2.1:8080", "10.0.2.2:8080"}
	w.expectTargets(group, kept...)
	w.expectSteady(group, kept...)

	t.Log("what the namespace added passes from one binding to the next")
	w.edit(svc, func() { svc.Annotations[annotation.TargetGroup] = "http=" + group.ARN })
	w.expectGone(b)
	w.expectDeregistered(group)

	w.restart(w.allowing(w.ns))
	w.expectTargets(group, "10.0.2.2:8080")
}
