package e2e

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/sandbox"
)

var dropFinalizers = client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))

func TestServicesShareAPoolAndATarget(t *testing.T) {
	w := newWorld(t)
	group := w.sim.AddGroup(elbsim.GroupOptions{})
	w.start()
	_, first := w.external("a", "10.0.2.1", "10.0.2.2")
	w.create(w.slice("a", "a-2", "10.0.2.2", "10.0.2.3"))
	w.external("b", "10.0.2.3", "10.0.2.4")
	a, b := w.bind("a", group.ARN), w.bind("b", group.ARN)
	w.expectTargets(group, at8080("10.0.2.1", "10.0.2.2", "10.0.2.3", "10.0.2.4")...)
	w.expectReady(b)

	w.remove(first)
	w.expectTargets(group, at8080("10.0.2.2", "10.0.2.3", "10.0.2.4")...)
	w.remove(a)
	w.expectGone(a)
	w.expectTargets(group, at8080("10.0.2.3", "10.0.2.4")...)
	w.expectDeregistered(group, at8080("10.0.2.1", "10.0.2.2")...)
}

func TestPublishNotReadyAddresses(t *testing.T) {
	w := newWorld(t)
	group := w.sim.AddGroup(elbsim.GroupOptions{})
	w.start()
	svc, pod := w.service("web"), sandbox.Pod(w.ns, "web", "web")
	svc.Spec.PublishNotReadyAddresses = true
	pod.Annotations = map[string]string{sandbox.UnreadyAnnotation: "true", sandbox.PodIPAnnotation: "10.0.3.1"}
	w.create(svc, pod)
	w.bind("web", group.ARN)
	w.expectTargets(group, "10.0.3.1:8080")
}

func TestAdoptionIsAnnouncedAndCostsNoWrite(t *testing.T) {
	w := newWorld(t)
	group := w.sim.AddGroup(elbsim.GroupOptions{})
	group.Register(vm, elbsim.Target{ID: "10.0.2.1", Port: 8080})
	w.start()
	_, slice := w.external("web", "10.0.2.1")
	b := w.bind("web", group.ARN)
	w.expectReady(b)
	w.expectEvent("TargetBinding", "web", "Adopted", "If you delete the binding, they stay")
	if writes := group.Calls().Writes(); len(writes) > 0 {
		t.Errorf("adopting wrote %v", writes)
	}
	w.setEndpoints(slice)
	w.expectTargets(group, vm.String())
}

func TestExclusiveWaitsForHealthAndStopsWhenContested(t *testing.T) {
	w := newWorld(t)
	group := w.sim.AddGroup(elbsim.GroupOptions{ManualHealth: true})
	group.Register(vm)
	w.start()
	w.external("web", "10.0.2.1")
	b, other := w.bind("web", group.ARN, exclusive), w.bind("web", group.ARN, named("other"))
	w.expectReady(b)
	w.expectReady(other)
	ours := elbsim.Target{ID: "10.0.2.1", Port: 8080}
	w.edit(other, func() { exclusive(other) })
	w.expectReady(other)
	w.expectSteady(group, vm.String(), ours.String())

	w.edit(other, func() { other.Spec.Ownership = v1beta1.OwnershipShared })
	w.expectReady(other)
	group.SetHealth(ours, elbsim.Health{State: elbsim.Healthy})
	w.expectCounts(b, v1beta1.TargetCounts{Wanted: 1, Registered: 1, Healthy: 1, Foreign: 1})
	w.expectSteady(group, vm.String(), ours.String())

	w.remove(other)
	w.expectTargets(group, ours.String())
	group.Register(vm)
	w.expectStalled(b, "Contested", vm.String(), "Shared")
	w.expectSteady(group, vm.String(), ours.String())
}

func TestSuspendStopsWrites(t *testing.T) {
	w := newWorld(t)
	group := w.sim.AddGroup(elbsim.GroupOptions{})
	w.start()
	_, slice := w.external("web", "10.0.2.1")
	b := w.bind("web", group.ARN)
	w.expectReady(b)
	w.edit(b, func() { b.Spec.Suspend = true })
	w.expectCondition(b, v1beta1.ConditionReady, "Suspended")
	w.setEndpoints(slice, "10.0.2.2")
	w.expectCondition(b, v1beta1.ConditionReconciling, "Suspended")
	w.expectSteady(group, "10.0.2.1:8080")
	w.edit(b, func() { b.Spec.Suspend = false })
	w.expectTargets(group, "10.0.2.2:8080")

	w.edit(b, func() { b.Spec.Suspend = true })
	w.remove(b)
	w.expectGone(b)
	w.expectSize(group, 1, withdrawal+quiet)
	w.expectDeregistered(group, "10.0.2.1:8080")

	t.Log("the target that it left goes when it ends")
	w.setEndpoints(slice)
	w.expectTargets(group)
	w.expectNothingLeft()
}

func TestDryRunWritesNothing(t *testing.T) {
	w := newWorld(t)
	group := w.sim.AddGroup(elbsim.GroupOptions{})
	group.Register(vm)
	svc, _ := w.external("web", "10.0.2.1")
	w.edit(svc, func() {
		svc.Annotations = map[string]string{annotation.TargetGroup: group.ARN, annotation.Ownership: "Exclusive"}
	})
	w.external("api", "10.0.2.2")
	b := w.bind("api", w.sim.AddGroup(elbsim.GroupOptions{}).ARN)
	version := b.ResourceVersion
	w.start("--dry-run", w.allowing(w.ns))
	w.expectLog("would register", "10.0.2.1:8080", "10.0.2.2:8080", "would deregister", vm.String())

	must(t, w.get(b))
	var events corev1.EventList
	must(t, w.Client.List(t.Context(), &events, client.InNamespace(w.ns)))
	writes := w.sim.Calls().Writes()
	if len(writes) > 0 || b.ResourceVersion != version || len(w.bindings()) != 1 ||
		len(w.ledgers())+len(events.Items) > 0 {
		t.Errorf("the dry run wrote: %v %+v %+v %+v", writes, w.bindings(), w.ledgers(), events.Items)
	}
}

func TestChangesWhileHawserIsDown(t *testing.T) {
	w := newWorld(t)
	groups := map[string]*elbsim.Group{}
	bindings := map[string]*v1beta1.TargetBinding{}
	services := map[string]*corev1.Service{}
	w.start()
	for _, name := range []string{"deleted", "forced", "forced-retain", "moved", "service", "unannotated", "kept"} {
		groups[name] = w.sim.AddGroup(elbsim.GroupOptions{})
		groups[name].Register(vm)
		svc, _ := w.external(name, "10.0.2.1")
		services[name] = svc
		switch name {
		case "service", "unannotated":
			w.edit(svc, func() { svc.Annotations = map[string]string{annotation.TargetGroup: groups[name].ARN} })
		case "forced-retain":
			bindings[name] = w.bind(name, groups[name].ARN, retained)
		default:
			bindings[name] = w.bind(name, groups[name].ARN)
		}
	}
	for _, group := range groups {
		w.expectTargets(group, vm.String(), "10.0.2.1:8080")
	}
	w.expectSettled()
	w.hawser.Kill()

	next := w.sim.AddGroup(elbsim.GroupOptions{})
	w.edit(bindings["moved"], func() { bindings["moved"].Spec.AWS.TargetGroupARN = next.ARN })
	w.edit(services["unannotated"], func() { services["unannotated"].Annotations = nil })
	for _, name := range []string{"forced", "forced-retain"} {
		must(t, w.Client.Patch(t.Context(), bindings[name], dropFinalizers))
	}
	w.remove(bindings["deleted"], bindings["forced"], bindings["forced-retain"], services["service"])
	w.start()
	w.expectTargets(next, "10.0.2.1:8080")
	for _, name := range []string{"deleted", "forced", "moved", "service", "unannotated"} {
		w.expectTargets(groups[name], vm.String())
	}
	w.remove(bindings["moved"])
	w.edit(bindings["kept"], func() { retained(bindings["kept"]) })
	w.remove(bindings["kept"])
	w.expectNothingLeft()
	w.expectDeregistered(groups["forced-retain"])
	w.expectDeregistered(groups["kept"])
}

func TestWhatBlocksADeletion(t *testing.T) {
	w := newWorld(t)
	denied, deleted := w.sim.AddGroup(elbsim.GroupOptions{}), w.sim.AddGroup(elbsim.GroupOptions{})
	alsoDenied := w.sim.AddGroup(elbsim.GroupOptions{})
	w.start()
	svc, _ := w.external("web", "10.0.2.1")
	w.edit(svc, func() { svc.Annotations = map[string]string{annotation.TargetGroup: denied.ARN} })
	generated := w.onlyBinding()
	written, b := w.bind("web", alsoDenied.ARN), w.bind("web", deleted.ARN, named("b"))
	for _, each := range []*v1beta1.TargetBinding{generated, written, b} {
		w.expectReady(each)
	}
	deleted.Delete()
	w.remove(b)
	w.expectGone(b)

	t.Log("a generated binding waits for its targets, and a hand-written one leaves them to the ledger")
	allow := w.sim.Deny(elbsim.DeregisterTargets)
	w.edit(svc, func() { svc.Annotations = nil })
	w.remove(written)
	w.expectGone(written)
	w.expectStalled(generated, "AccessDenied", "DeregisterTargets", "Retain")
	allow()
	w.expectNothingLeft()
	w.expectTargets(denied)
	w.expectTargets(alsoDenied)
}

func TestDriftIsRepairedAndAnIdleControllerOnlyReads(t *testing.T) {
	w := newWorld(t)
	group, idle := w.sim.AddGroup(elbsim.GroupOptions{}), w.sim.AddGroup(elbsim.GroupOptions{})
	w.start()
	w.external("web", "10.0.2.1")
	b, still := w.bind("web", group.ARN), w.bind("web", idle.ARN, named("idle"))
	w.expectCounts(b, v1beta1.TargetCounts{Wanted: 1, Registered: 1, Healthy: 1})
	w.expectCounts(still, v1beta1.TargetCounts{Wanted: 1, Registered: 1, Healthy: 1})
	w.expectSettled()
	version, calls := still.ResourceVersion, len(idle.Calls())

	group.Deregister(elbsim.Target{ID: "10.0.2.1", Port: 8080})
	w.expectTargets(group, "10.0.2.1:8080")
	w.expectLog("removed by someone else")
	w.eventually(func() error {
		if len(idle.Calls()) == calls {
			return errors.New("the idle pool was not read again")
		}
		// The ledger says when each target served, so it changes once more when the repaired one is seen to.
		if all := group.Calls(); all[len(all)-1].Action != elbsim.DescribeTargetHealth {
			return errors.New("the repaired pool was not read again")
		}
		return nil
	})
	w.expectCounts(b, v1beta1.TargetCounts{Wanted: 1, Registered: 1, Healthy: 1})
	w.expectSettled()
	must(t, w.hawser.Stop())
	ledgers := w.ledgers()
	w.start()
	w.expectSteady(idle, "10.0.2.1:8080")
	must(t, w.get(still))
	later := idle.Calls()[calls:]
	if len(later.Of(elbsim.DescribeTargetHealth)) != len(later) || still.ResourceVersion != version {
		t.Errorf("not quiet: %v, binding %s to %s", later, version, still.ResourceVersion)
	}
	if diff := cmp.Diff(ledgers, w.ledgers()); diff != "" {
		t.Errorf("a restart wrote ledgers:\n%s", diff)
	}
}

func TestARefusedTargetBlocksNoOther(t *testing.T) {
	w := newWorld(t)
	group, hanging := w.sim.AddGroup(elbsim.GroupOptions{}), w.sim.AddGroup(elbsim.GroupOptions{})
	w.sim.Inject(elbsim.Fault{Group: hanging, Hang: true})
	allow := w.sim.Inject(elbsim.Fault{Action: elbsim.RegisterTargets, TargetID: "10.0.2.3", Code: "InvalidTarget",
		Message: "no names here"})
	w.start()
	w.external("web", "10.0.2.1", "10.0.2.2", "10.0.2.3", "10.0.2.4", "198.51.100.7")
	w.bind("web", hanging.ARN, named("hanging"))
	b := w.bind("web", group.ARN)
	w.expectTargets(group, at8080("10.0.2.1", "10.0.2.2", "10.0.2.4")...)
	w.expectProblem(b, "10.0.2.3:8080", "TargetRefused", "no names here")
	w.expectProblem(b, "198.51.100.7:8080", "TargetRefused", "ValidationError")
	w.expectStalled(b, "TargetRefused", "2 of 5")
	allow()
	w.expectTargets(group, at8080("10.0.2.1", "10.0.2.2", "10.0.2.3", "10.0.2.4")...)
	w.remove(b)
	w.expectGone(b)
	w.expectTargets(group)
	w.expectDeregistered(group, at8080("10.0.2.1", "10.0.2.2", "10.0.2.3", "10.0.2.4")...)
}

func TestBadInputKeepsLiveTargetsAndDropsDeadOnes(t *testing.T) {
	cases := map[string]struct {
		reason, hint string
		spoil        func(*world, *v1beta1.TargetBinding, *corev1.Service)
	}{
		"malformed ARN": {"InvalidARN", "targetgroup/<name>/<id>",
			func(w *world, b *v1beta1.TargetBinding, _ *corev1.Service) {
				w.edit(b, func() { b.Spec.AWS.TargetGroupARN = "web" })
			}},
		"unknown port": {"InvalidPort", "http (80)", func(w *world, b *v1beta1.TargetBinding, _ *corev1.Service) {
			w.edit(b, func() { b.Spec.Service.Port = new(intstr.FromString("htpt")) })
		}},
		"ExternalName": {"InvalidService", "ExternalName",
			func(w *world, _ *v1beta1.TargetBinding, svc *corev1.Service) {
				w.edit(svc, func() {
					svc.Spec = corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "example.com"}
				})
			}},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			group := w.sim.AddGroup(elbsim.GroupOptions{})
			w.start()
			web, svc := w.deploy("web", 2), w.service("web")
			w.create(svc)
			b := w.bind("web", group.ARN)
			w.expectTargets(group, w.targets("web")...)
			c.spoil(w, b, svc)
			w.expectStalled(b, c.reason, c.hint)
			w.hawser.Kill()
			w.start()
			w.expectSteady(group, w.targets("web")...)
			w.scale(web, 1)
			w.expectTargets(group, w.targets("web")...)
			w.remove(b)
			w.expectTargets(group)
		})
	}
}

func TestTheAPIServerRefusesContradictions(t *testing.T) {
	w := newWorld(t)
	for spec, hint := range map[string]string{
		`{service: {name: web}}`: "exactly one of aws, octavia and haproxy",
		`{service: {name: web}, aws: {targetGroupARN: a}, octavia: {poolID: b}}`:    "exactly one of aws, octavia and haproxy",
		`{service: {name: web}, aws: {targetGroupARN: a, targetGroupName: b}}`:      "exactly one of targetGroupARN and targetGroupName",
		`{service: {name: web}, aws: {targetGroupARN: a, externalID: b}}`:           "needs roleARN",
		`{service: {name: web, port: 0}, aws: {targetGroupARN: a}}`:                 "between 1 and 65535",
		`{service: {name: web}, aws: {targetGroupARN: a}, minServing: 150%}`:        "a percentage from 0% to 100%",
		`{service: {name: web}, aws: {targetGroupARN: a}, minServing: -1}`:          "a count such as 2",
		`{service: {name: web}, aws: {targetGroupARN: a}, drain: {delay: 2h}}`:      "at most 1h",
		`{service: {name: web}, aws: {targetGroupARN: a}, drain: {delay: forever}}`: "spec.drain.delay",
	} {
		err := w.Apply(t.Context(), w.ns,
			"{apiVersion: hawser.dev/v1beta1, kind: TargetBinding, metadata: {name: web}, spec: "+spec+"}\n")
		if err == nil || contains(err.Error(), hint) != nil {
			t.Errorf("%s: got %v, want %q", spec, err, hint)
		}
	}
	if b := w.bind("web", "a"); b.Status.ObservedGeneration != -1 || b.Spec.Ownership != v1beta1.OwnershipShared {
		t.Errorf("wrong defaults: %+v", b)
	}
}

func TestPolicyRefusesWithoutACloudCall(t *testing.T) {
	w := newWorld(t)
	mine := w.sim.AddGroup(elbsim.GroupOptions{Name: "team-a"})
	theirs := w.sim.AddGroup(elbsim.GroupOptions{Name: "team-b"})
	w.start(w.configFlag("policy:\n  rules:\n  - namespaces: [e2e-*]\n    pools: ['*:targetgroup/team-a/*']\n"))
	w.external("web", "10.0.2.1")
	refused := map[string]*v1beta1.TargetBinding{
		"bind " + theirs.ARN: w.bind("web", theirs.ARN, named("pool")),
		"bind team-b": w.bind("web", "", named("name"),
			func(b *v1beta1.TargetBinding) { b.Spec.AWS.TargetGroupName = "team-b" }),
		"Exclusive": w.bind("web", mine.ARN, named("exclusive"), exclusive),
		"the role": w.bind("web", mine.ARN, named("role"),
			func(b *v1beta1.TargetBinding) { b.Spec.AWS.RoleARN = "arn:aws:iam::1:role/x" }),
		"the credentials": w.bind("web", mine.ARN, named("credentials"),
			func(b *v1beta1.TargetBinding) { b.Spec.Credentials = "prod" }),
	}
	for hint, b := range refused {
		w.expectStalled(b, "RefusedByPolicy", hint, "policy.rules")
		w.remove(b)
		w.expectGone(b)
	}
	if calls := w.sim.Calls(); len(calls) > 0 {
		t.Errorf("refused bindings caused %v", calls)
	}
	w.expectReady(w.bind("web", mine.ARN))
}
