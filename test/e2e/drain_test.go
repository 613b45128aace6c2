package e2e

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	drainapi "hawser.dev/hawser/api/v1beta1/drain"
	"hawser.dev/hawser/internal/inspect"
	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/sandbox"
)

// A Drain is cluster-scoped, so each test's has the name of its namespace, and covers only that.

// drainCommand returns hawser drain for the test's namespace.
func (w *world) drainCommand(args ...string) *exec.Cmd {
	base := []string{"drain", w.ns, "-n", w.ns, "--hawser-namespace=" + w.ns, "--timeout=" + sandbox.Patience.String()}
	return w.command(append(base, args...)...)
}

func (w *world) undrainCommand(args ...string) *exec.Cmd {
	base := []string{"undrain", w.ns, "--hawser-namespace=" + w.ns, "--timeout=" + sandbox.Patience.String()}
	return w.command(append(base, args...)...)
}

func (w *world) ownDrain() *drainapi.Drain {
	return &drainapi.Drain{ObjectMeta: metav1.ObjectMeta{Name: w.ns}, Spec: drainapi.Spec{Namespaces: []string{w.ns}}}
}

// groupToDrain has a name of its own, since a preview takes in every binding of a group with that name.
func (w *world) groupToDrain(suffix string, kind elbsim.TargetType) *elbsim.Group {
	return w.sim.AddGroup(elbsim.GroupOptions{
		Name: w.ns + suffix, Type: kind, StartLag: lag, StopLag: lag, DeregistrationDelay: 2 * lag,
	})
}

// otherSide adds VMs, which stand for another cluster.
func otherSide(group *elbsim.Group, count int) (targets []elbsim.Target, names []string) {
	for i := range count {
		target := elbsim.Target{ID: fmt.Sprintf("10.0.0.%d", 10+i), Port: 80}
		group.AddVM(target)
		targets, names = append(targets, target), append(names, target.String())
	}
	return targets, names
}

// expectExactly does not wait: a command that has returned must have done its work.
func (w *world) expectExactly(group *elbsim.Group, healthy ...string) {
	w.t.Helper()
	must(w.t, group.Holds(healthy...))
	if len(group.Describe()) != len(healthy) || len(group.TargetsIn(elbsim.Healthy)) != len(healthy) {
		w.t.Fatalf("the group has %+v, want only these, and healthy: %v", group.Describe(), healthy)
	}
}

func TestDrainMovesTrafficInStepsAndBack(t *testing.T) {
	w := newWorld(t)
	group := w.groupToDrain("", elbsim.IPTargets)
	_, vms := otherSide(group, 4)
	w.deploy("web", 4)
	w.create(w.service("web"))
	w.start()
	b := w.bind("web", group.ARN)
	w.expectCounts(b, v1beta1.TargetCounts{Wanted: 4, Registered: 4, Healthy: 4, Foreign: 4})
	load := w.load(group, 8)

	t.Log("it shows what would leave, and asks")
	refused := w.drainCommand()
	refused.Stdin = strings.NewReader("n\n")
	w.expectOutput(refused, 1, group.Name+" 4 0 0 of this cluster, 4 foreign", "[y/N]", "nothing was changed")
	preview := decode[struct{ Preview inspect.DrainPreview }](w, w.drainCommand("--keep=50%", "--dry-run")).Preview
	w.expectGone(w.ownDrain())
	if len(preview.Pools) != 1 || len(preview.Pools[0].Leaving) != 2 {
		t.Fatalf("the preview is %+v", preview)
	}
	leaves := func(target string) bool { return slices.Contains(preview.Pools[0].Leaving, target) }
	half := slices.DeleteFunc(w.targets("web", vms...), leaves)

	t.Log("half leaves, as the preview said")
	agreed := w.drainCommand("--keep=50%")
	agreed.Stdin = strings.NewReader("y\n")
	w.expectOutput(agreed, 0, "2 0 2 of this cluster, 4 foreign", "has taken 2 targets out of 1 pool")
	w.expectExactly(group, half...)

	t.Log("the rest leaves")
	w.expectOutput(w.drainCommand("--yes"), 0, "Until now:", "has taken 4 targets out of 1 pool")
	w.expectExactly(group, vms...)
	w.expectCounts(b, v1beta1.TargetCounts{Drained: 4, Foreign: 4})
	keptOut := "Drain " + w.ns + " has taken 4 targets out"
	w.expectOutput(w.command("status"), 0, "drain/"+w.ns+" Ready", keptOut)
	w.expectOutput(w.scoped("explain", "service/web"), 0, keptOut, "Drain "+w.ns+" takes it out", "hawser undrain")
	w.expectOutput(w.scoped("plan"), 0, keptOut, "0 to register")
	w.expectOutput(w.scoped("check"), 0, "Drain "+w.ns+" is in force")

	t.Log("another leader brings the same half back")
	w.hawser.Kill()
	w.start()
	w.expectOutput(w.drainCommand("--keep=2", "--yes"), 0, group.Name+" 0 2 0 of this cluster")
	w.expectExactly(group, half...)

	w.expectOutput(w.undrainCommand(), 0, "4 of 4 targets serving")
	w.expectExactly(group, w.targets("web", vms...)...)
	w.expectNoWritesBy(person)
	w.expectNoLoss(load)
}

func TestDrainSparesAPoolWhereNothingElseServes(t *testing.T) {
	w := newWorld(t)
	both, alone := w.groupToDrain("-both", elbsim.IPTargets), w.groupToDrain("-alone", elbsim.IPTargets)
	_, vms := otherSide(both, 2)
	w.deploy("web", 2)
	w.create(w.service("web"))
	w.start()
	w.bind("web", both.ARN)
	spared := w.bind("web", alone.ARN, named("alone"))
	loads := []*elbsim.Load{w.load(both, 4), w.serving(alone, spared, 2)}

	const why = ": no target outside the Drain serves"
	w.expectOutput(w.drainCommand("--yes"), 1, alone.Name+" 0 0 2 of this cluster, 0 foreign", alone.Name+why,
		"not all of it has left: 2 of 4 targets are still registered")
	w.expectExactly(both, vms...)
	w.expectExactly(alone, w.targets("web")...)
	w.expectOutput(w.command("status"), 0, "drain/"+w.ns+" Stalled", "takes nothing, since nothing else serves")
	w.expectOutput(w.scoped("explain", "tb/alone"), 0, "drain/"+w.ns+why)
	w.expectOutput(w.scoped("plan"), 0, alone.Name+why, "0 to deregister")

	t.Log("it goes on by itself once something else serves")
	otherSide(alone, 2)
	w.kubectl(0, "wait", "--for=condition=Drained", "--timeout=2m", "drain/"+w.ns)
	w.expectExactly(alone, vms...)
	for _, load := range loads {
		w.expectNoLoss(load)
	}
}

func TestDrainedTargetsComeBackWhenTheOtherSideStops(t *testing.T) {
	w := newWorld(t)
	group := w.groupToDrain("", elbsim.IPTargets)
	others, vms := otherSide(group, 2)
	w.deploy("web", 2)
	w.create(w.service("web"))
	w.start()
	b := w.bind("web", group.ARN)
	load := w.load(group, 4)
	w.create(w.ownDrain())
	w.kubectl(0, "wait", "--for=condition=Drained", "--timeout=2m", "drain/"+w.ns)
	w.expectExactly(group, vms...)
	w.expectNoLoss(load)

	for _, target := range others {
		group.SetHealth(target, elbsim.Health{State: elbsim.Unhealthy, Reason: "Target.Timeout"})
	}
	w.expectTargets(group, w.targets("web", vms...)...)
	w.expectProblem(b, "drain/"+w.ns, "NothingElseServes")
	load = w.load(group, 2)

	t.Log("and leave again when it recovers")
	for _, target := range others {
		group.SetHealth(target, elbsim.Health{State: elbsim.Healthy})
	}
	w.expectTargets(group, vms...)
	w.expectNoLoss(load)
}

func TestDrainLetsARolloutGoOnAndGivesNewPodsNoTraffic(t *testing.T) {
	w := newWorld(t)
	w.installWebhook()
	group := w.groupToDrain("", elbsim.IPTargets)
	otherSide(group, 2)
	load := w.load(group, 2)
	w.create(w.ownDrain(), w.service("web"))
	w.start()
	w.expectReady(w.bind("web", group.ARN, drainFor(lag)))
	w.awaitWebhook("web")

	web := w.deploy("web", 2)
	w.edit(web, func() { newVersion(&web.Spec.Template) })
	w.rolledOut(web)
	for _, pod := range w.pods("web") {
		openedByDrain := func(c corev1.PodCondition) bool { return c.Reason == "Drained" }
		if len(pod.Spec.ReadinessGates) != 1 || !slices.ContainsFunc(pod.Status.Conditions, openedByDrain) {
			t.Errorf("%s has the gates %v, and %+v", pod.Name, pod.Spec.ReadinessGates, pod.Status.Conditions)
		}
	}
	if writes := group.Calls().Writes(); len(writes) > 0 {
		t.Errorf("Hawser wrote to a pool that it is drained from: %+v", writes)
	}
	w.expectOutput(w.undrainCommand(), 0, "2 of 2 targets serving")
	w.expectNoLoss(load)
}

func TestDrainLeavesAZoneInPodAndNodeModes(t *testing.T) {
	w := newWorld(t)
	good := []sandbox.Node{w.node(sandbox.Node{Zone: "eu-west-1b"}), w.node(sandbox.Node{Zone: "eu-west-1b"})}
	bad := w.node(sandbox.Node{Zone: "eu-west-1c", ZoneID: "euw1-az3"})
	var goodPods []*corev1.Pod
	for i, node := range good {
		goodPods = append(goodPods, w.podOn(node, fmt.Sprint("good-", i), nil))
	}
	w.podOn(bad, "bad", nil)
	svc := w.service("web")
	svc.Spec.Type = corev1.ServiceTypeNodePort
	w.create(svc)
	pods, ports := w.groupToDrain("-pods", elbsim.IPTargets), w.groupToDrain("-ports", elbsim.InstanceTargets)
	w.start()
	byPod, byNode := w.bind("web", pods.ARN), w.bind("web", ports.ARN, named("ports"), w.selectOwnNodes)
	loads := []*elbsim.Load{w.serving(pods, byPod, 3), w.serving(ports, byNode, 3)}
	var left []string
	for _, pod := range goodPods {
		must(t, w.get(pod))
		left = append(left, at8080(pod.Status.PodIP)...)
	}

	for _, zone := range []string{bad.Zone, bad.ZoneID} {
		w.expectOutput(
			w.drainCommand("--zone", zone, "--yes"),
			0,
			pods.Name+" 1 0 2 of this cluster",
			ports.Name+" 1 0 2 of this cluster",
			"has taken 2 targets out of 2 pools",
		)
		w.expectExactly(pods, left...)
		w.expectExactly(ports, instances(svc.Spec.Ports[0].NodePort, good...)...)
		w.expectOutput(w.undrainCommand(), 0, "6 of 6 targets serving, in 2 bindings")
		w.expectExactly(pods, w.targets("web")...)
	}
	for _, load := range loads {
		w.expectNoLoss(load)
	}
}

func TestDrainSaysThatTheFloorHoldsTargets(t *testing.T) {
	w := newWorld(t)
	group := w.groupToDrain("", elbsim.IPTargets)
	otherSide(group, 1)
	w.deploy("web", 5)
	w.create(w.service("web"))
	w.start()
	b := w.bind("web", group.ARN)
	w.expectCounts(b, v1beta1.TargetCounts{Wanted: 5, Registered: 5, Healthy: 5, Foreign: 1})
	load := w.load(group, 6)

	w.expectOutput(w.drainCommand("--yes"), 1, group.Name+" 3 0 2 of this cluster, 1 foreign", "its floor of 3",
		"2 of 5 targets are still registered")
	w.expectSize(group, 3, quiet)
	w.expectOutput(w.scoped("plan"), 0, "! hold", "Drain "+w.ns+" takes it out")
	w.expectNoLoss(load)
}

func TestDrainRefusesMistakesAndFailsWithoutAController(t *testing.T) {
	w := newWorld(t)
	for args, message := range map[string]string{
		"--zone=eu-west-9z": "the zones are: eu-west-1a",
		"--zone=":           "--zone is empty",
		"--namespaces=shpo": `there is no namespace "shpo"`,
		"--keep=150%":       "neither a count",
		"--keep=-1":         "neither a count",
		"--timeout=-1s":     "is negative",
	} {
		w.expectOutput(w.drainCommand(args, "--yes"), 1, message)
	}
	w.expectOutput(w.command("drain", "--namespace=", "--dry-run"), 1, "--namespace is empty")
	w.expectOutput(w.undrainCommand(), 1, "no Drain")
	w.expectGone(w.ownDrain())

	w.expectOutput(w.drainCommand("--yes", "--timeout=3s"), 1,
		"no replica holds the Lease", "no controller has answered", "stays in force")
	must(t, w.Client.Get(t.Context(), client.ObjectKey{Name: w.ns}, &drainapi.Drain{}))

	t.Log("nor does undrain succeed on what a dead controller last wrote")
	group := w.groupToDrain("", elbsim.IPTargets)
	otherSide(group, 1)
	w.load(group, 1).Stop()
	w.external("web", "10.0.2.1")
	w.start()
	w.expectCounts(w.bind("web", group.ARN), v1beta1.TargetCounts{Drained: 1, Foreign: 1})
	must(t, w.hawser.Stop())
	w.expectOutput(w.undrainCommand("--timeout=3s"), 1, "not all targets are back", "no controller has answered")
}
