package e2e

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/inspect"
	"hawser.dev/hawser/test/elbsim"
)

// expectPlanComesTrue plans while Hawser is stopped, then starts it,
// and compares what each group holds with what the plan foretold.
func (w *world) expectPlanComesTrue(groups []*elbsim.Group, want []string, args ...string) {
	w.t.Helper()
	var got []string
	foretold := map[string][]string{}
	for _, g := range groups {
		foretold[g.ARN] = g.Targets()
	}
	for _, p := range decode[inspect.Plan](w, w.scoped(append([]string{"plan"}, args...)...)).Pools {
		for _, c := range p.Changes {
			line := string(c.Action) + " " + c.Target + ": " + string(c.Reason)
			if c.Later {
				line += ", later"
			}
			got = append(got, line)
			if c.Action == inspect.Register {
				foretold[p.Pool] = append(foretold[p.Pool], c.Target)
			} else if c.Action == inspect.Deregister {
				foretold[p.Pool] = slices.DeleteFunc(foretold[p.Pool], func(t string) bool { return t == c.Target })
			}
		}
	}
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got))); diff != "" {
		w.t.Fatalf("the plan (-want +got):\n%s", diff)
	}
	w.expectNoWritesBy(person)
	w.start(args...)
	for _, g := range groups {
		w.expectTargets(g, foretold[g.ARN]...)
	}
	w.expectSettled()
	for _, g := range groups[:1] {
		w.expectSteady(g, foretold[g.ARN]...)
	}
	must(w.t, w.hawser.Stop())
}

func TestThePlanIsWhatHawserThenDoes(t *testing.T) {
	w := newWorld(t)
	groups := make([]*elbsim.Group, 4)
	for i := range groups {
		groups[i] = w.sim.AddGroup(elbsim.GroupOptions{})
	}
	joint, alone, kept, next := groups[0], groups[1], groups[2], groups[3]
	joint.Register(vm, elbsim.Target{ID: "10.0.2.1", Port: 8080})
	alone.Register(vm)
	svc, slice := w.external("web", "10.0.2.1", "10.0.2.2", "10.0.2.3")
	w.edit(svc, func() { svc.Annotations = map[string]string{annotation.TargetGroup: joint.ARN} })
	w.external("api", "10.0.4.1")
	api := w.bind("api", "", exclusive, func(b *v1beta1.TargetBinding) {
		b.Spec.AWS = &v1beta1.AWSPool{TargetGroupName: alone.Name, Region: elbsim.DefaultRegion}
	})
	keeper := w.bind("api", kept.ARN, named("keeper"), retained)
	// An annotation adopts a hand-written address only under a policy.
	policy := w.allowing(w.ns)
	w.expectOutput(w.scoped("plan", policy), 0,
		"+ register 10.0.2.2:8080", "= adopt 10.0.2.1:8080 healthy", "0 unchanged, 1 foreign and left alone",
		"- deregister 10.0.0.5:80 healthy foreign, and ownership is Exclusive; once the new targets are healthy",
		"Plan: 4 to register, 1 to adopt, 1 to deregister.")
	if len(w.ledgers()) > 0 || len(w.bindings()) != 2 {
		t.Fatal("the plan wrote to Kubernetes")
	}
	w.expectPlanComesTrue(groups, []string{
		"adopt 10.0.2.1:8080: wanted, and in the pool already",
		"register 10.0.2.2:8080: newly wanted", "register 10.0.2.3:8080: newly wanted",
		"register 10.0.4.1:8080: newly wanted", "register 10.0.4.1:8080: newly wanted",
		"deregister 10.0.0.5:80: foreign, and ownership is Exclusive, later",
	}, policy)
	w.expectOutput(w.scoped("plan"), 0, "3 unchanged, 1 foreign", "Plan: 0 to register, 0 to adopt, 0 to deregister.")

	t.Log("endpoints change, a target is removed by hand, and bindings are deleted")
	w.setEndpoints(slice, "10.0.2.1", "10.0.2.2")
	joint.Deregister(elbsim.Target{ID: "10.0.2.2", Port: 8080})
	w.remove(api, keeper)
	w.expectPlanComesTrue(groups, []string{
		"register 10.0.2.2:8080: removed by someone else",
		"deregister 10.0.2.3:8080: no longer wanted", "deregister 10.0.4.1:8080: no longer wanted",
	})

	t.Log("a mistyped group takes nothing out, and the right one does once it is filled")
	w.edit(svc, func() { svc.Annotations[annotation.TargetGroup] = next.ARN + "0" })
	w.expectOutput(w.scoped("plan"), 1, "the target group does not exist", "0 to deregister", "not complete")
	w.edit(svc, func() { svc.Annotations[annotation.TargetGroup] = "web" })
	w.expectOutput(w.scoped("plan"), 1, "is not an ARN", "0 to deregister")
	w.edit(svc, func() { svc.Annotations[annotation.TargetGroup] = next.ARN })
	w.expectPlanComesTrue(groups, []string{
		"register 10.0.2.1:8080: newly wanted", "register 10.0.2.2:8080: newly wanted",
		// The first was in the group before the binding was.
		"hold 10.0.2.1:8080: no longer wanted", "deregister 10.0.2.2:8080: no longer wanted, later",
	})

	t.Log("a pool that cannot be read is not planned as empty")
	allow := w.sim.Deny(elbsim.DescribeTargetHealth)
	w.expectOutput(w.scoped("plan"), 1, "allow elasticloadbalancing:DescribeTargetHealth", "0 to register")
	allow()
	// No policy keeps Hawser from looking after the target that was left in the first group, so that is forgotten.
	for _, ledger := range w.ledgers() {
		if ledger.Spec.Pool.ID == joint.ARN {
			w.remove(&ledger)
		}
	}
	before := len(w.sim.Calls())
	w.expectOutput(w.scoped("plan", w.configFlag("policy: {rules: []}")), 1, "may not bind", "0 to deregister")
	if calls := w.sim.Calls()[before:]; len(calls) > 0 {
		t.Errorf("a refused binding caused %+v", calls)
	}
}

func TestPlanningATakeover(t *testing.T) {
	w := newWorld(t)
	w.targetGroupBindings = true
	group := w.sim.AddGroup(elbsim.GroupOptions{})
	group.Register(vm, elbsim.Target{ID: "10.0.2.1", Port: 8080}, elbsim.Target{ID: "10.0.2.9", Port: 8080})
	w.external("web", "10.0.2.1")
	record := map[string]string{"targets": "10.0.2.9:8080,10.0.2.1:8080"}
	w.create(&corev1.ConfigMap{ObjectMeta: w.meta("aws-lbc-targets-web"), Data: record})
	w.applyTGB("web", group.ARN, theirFinalizer, ", multiClusterTargetGroup: true")
	w.expectOutput(w.scoped("plan"), 0, "Nothing is bound",
		"not looked at: 1 TargetGroupBinding\n", "pass --target-group-bindings", "namespaces other than "+w.ns)
	w.expectPlanComesTrue([]*elbsim.Group{group},
		[]string{"adopt 10.0.2.1:8080: wanted, and in the pool already", "deregister 10.0.2.9:8080: no longer wanted"},
		"--target-group-bindings")
}

func TestPlanningOneNamespaceHeedsTheOthersInItsPools(t *testing.T) {
	w := newWorld(t)
	other := shared.world(t)
	group, apart := w.sim.AddGroup(elbsim.GroupOptions{}), w.sim.AddGroup(elbsim.GroupOptions{})
	group.Register(vm, elbsim.Target{ID: "10.0.2.1", Port: 8080})
	w.external("web", "10.0.2.1")
	w.bind("web", group.ARN, exclusive)
	other.external("web", "10.0.2.2")
	other.bind("web", group.ARN)
	other.bind("web", apart.ARN, named("apart"))
	w.expectOutput(w.scoped("plan", "-n", w.ns, "--namespaces="+other.ns, w.allowing(w.ns, other.ns)), 0,
		"1 foreign and left alone", "Plan: 1 to register, 1 to adopt, 0 to deregister.")
	w.expectOutput(w.scoped("plan", "-n", other.ns), 1, "does not watch namespace "+other.ns)
	w.expectOutput(w.scoped("plan", "--namespaces=shpo"), 1, `there is no namespace "shpo"`)
	if calls := apart.Calls(); len(calls) > 0 {
		t.Errorf("another namespace's pool was read: %+v", calls)
	}
}
