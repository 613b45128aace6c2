package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/sandbox"
)

// People edit Services and bindings while their pods serve. No request may fail.

// pastTheGrace is long enough for a withdrawn target to have left.
const pastTheGrace = plan.WithdrawAfter + quiet

func TestAMistakeKeepsTheOldTargetsUntilTheirPodsEnd(t *testing.T) {
	type edit func(*v1beta1.TargetBinding, *corev1.Service)
	for name, mistype := range map[string]edit{
		"service.name": func(b *v1beta1.TargetBinding, _ *corev1.Service) { b.Spec.Service.Name = "wbe" },
		"selector":     func(_ *v1beta1.TargetBinding, svc *corev1.Service) { svc.Spec.Selector["app"] = "wbe" },
		"target port's name": func(_ *v1beta1.TargetBinding, svc *corev1.Service) {
			svc.Spec.Ports[0].TargetPort = intstr.FromString("htpt")
		},
		"target port's number": func(_ *v1beta1.TargetBinding, svc *corev1.Service) {
			svc.Spec.Ports[0].TargetPort = intstr.FromInt32(8008)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			group := w.sim.AddGroup(elbsim.GroupOptions{ProbeInterval: 500 * time.Millisecond})
			web, svc := w.deploy("web", 2), w.service("web")
			w.create(svc)
			w.start()
			b := w.bind("web", group.ARN)
			load := w.serving(group, b, 2)

			w.edit(svc, func() { mistype(b.DeepCopy(), svc) })
			w.edit(b, func() { mistype(b, svc.DeepCopy()) })
			w.expectHeld(b, 2, resolve.Replaced)
			w.expectEvent("TargetBinding", "web", "TargetsHeld", "no longer wanted, but kept")
			w.hawser.Kill()
			w.start()
			time.Sleep(pastTheGrace)
			w.expectDeregistered(group)
			w.expectNoLoss(load)

			w.scale(web, 1)
			w.eventually(func() error {
				atPort := slices.DeleteFunc(group.Targets(), func(t string) bool { return contains(t, ":8080") != nil })
				if !slices.Equal(atPort, w.targets("web")) {
					return fmt.Errorf("the group holds %v", atPort)
				}
				return nil
			})
		})
	}
}

// nodePortWorld has two nodes of its own in a group of addresses, at the node port of the Service web.
func nodePortWorld(
	t *testing.T, startLag time.Duration,
) (*world, []sandbox.Node, *elbsim.Group, *v1beta1.TargetBinding) {
	w := newWorld(t)
	nodes := w.nodes(2)
	group := w.sim.AddGroup(elbsim.GroupOptions{StartLag: startLag, StopLag: lag})
	w.deploy("web", 1)
	svc := w.service("web")
	svc.Spec.Type = corev1.ServiceTypeNodePort
	w.create(svc)
	w.start()
	b := w.bind("web", group.ARN, w.selectOwnNodes,
		func(b *v1beta1.TargetBinding) { b.Spec.Mode = v1beta1.ModeNodePort })
	return w, nodes, group, b
}

func TestAMistypedNodeSelectorKeepsTheNodesUntilTheyAreDeleted(t *testing.T) {
	w, nodes, group, b := nodePortWorld(t, lag)
	load := w.serving(group, b, 2)
	w.edit(b, func() { b.Spec.NodeSelector.MatchLabels[testLabel] = "mistyped" })
	w.expectHeld(b, 2, resolve.Replaced, "Nothing takes its place", "nodeSelector")
	w.expectSize(group, 2, pastTheGrace)
	w.expectNoLoss(load)
	must(t, w.kubelet.RemoveNode(t.Context(), nodes[0].Name))
	w.expectSize(group, 1, quiet)
}

func TestAfterAChangeOfModeTheNodesLeaveOnceThePodsAreHealthy(t *testing.T) {
	w, _, group, b := nodePortWorld(t, 3*lag)
	load := w.serving(group, b, 2)
	w.edit(b, func() { b.Spec.Mode = v1beta1.ModePod })
	w.expectTargets(group, w.targets("web")...)
	w.expectNoLoss(load)
}

func TestAnAnnotationThatIsPointedAtAnotherPortLosesNoRequest(t *testing.T) {
	w := newWorld(t)
	// The new targets take longer to turn healthy than a withdrawn one waits.
	group := w.sim.AddGroup(elbsim.GroupOptions{StartLag: plan.WithdrawAfter + 3*lag, StopLag: lag})
	web := sandbox.Deployment(w.ns, "web", 2)
	container := &web.Spec.Template.Spec.Containers[0]
	container.Ports = append(container.Ports, corev1.ContainerPort{ContainerPort: 9090})
	svc := w.service("web", annotation.TargetGroup, "http="+group.ARN)
	svc.Spec.Ports = append(svc.Spec.Ports,
		corev1.ServicePort{Name: "next", Port: 90, TargetPort: intstr.FromInt32(9090)})
	w.create(web, svc)
	w.start()
	load := w.serving(group, w.onlyBinding(), 2)

	w.edit(svc, func() { svc.Annotations[annotation.TargetGroup] = "next=" + group.ARN })
	pods := w.pods("web")
	w.expectTargets(group, pods[0].Status.PodIP+":9090", pods[1].Status.PodIP+":9090")
	w.expectReady(w.onlyBinding())
	w.expectNoLoss(load)
}

func TestEditsThatChangeNothingRemoveNothing(t *testing.T) {
	for name, edit := range map[string]func(*world, *corev1.Service, string){
		"the only port is renamed": func(w *world, svc *corev1.Service, _ string) {
			// The slices lag only for a moment, so this takes many tries.
			for i := range 20 {
				w.edit(svc, func() { svc.Spec.Ports[0].Name = fmt.Sprint("port-", i) })
				time.Sleep(100 * time.Millisecond)
			}
		},
		"one of two EndpointSlices is deleted": func(w *world, _ *corev1.Service, _ string) {
			var list discoveryv1.EndpointSliceList
			must(w.t, w.Client.List(w.t.Context(), &list, client.InNamespace(w.ns)))
			filled := slices.DeleteFunc(list.Items,
				func(s discoveryv1.EndpointSlice) bool { return len(s.Endpoints) == 0 })
			if len(filled) != 2 {
				w.t.Fatalf("the Service has %d slices", len(filled))
			}
			w.remove(&filled[0])
		},
		"the Service is replaced by force": func(w *world, svc *corev1.Service, arn string) {
			w.remove(svc)
			time.Sleep(lag)
			w.create(w.service("web", annotation.TargetGroup, arn))
		},
		"the annotation becomes a binding, which is then renamed": func(w *world, svc *corev1.Service, arn string) {
			w.edit(svc, func() { svc.Annotations = nil })
			time.Sleep(lag)
			first := w.bind("web", arn)
			w.expectReady(first)
			w.remove(first)
			time.Sleep(lag)
			w.expectReady(w.bind("web", arn, named("renamed")))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			group := w.laggingGroup(elbsim.IPTargets)
			// Pods that differ in their port's number are listed in different slices.
			other := sandbox.Pod(w.ns, "other", "web")
			other.Spec.Containers[0].Ports[0].ContainerPort = 9090
			svc := w.service("web", annotation.TargetGroup, group.ARN)
			w.create(sandbox.Pod(w.ns, "one", "web"), other, svc)
			w.start()
			load := w.serving(group, w.onlyBinding(), 2)

			edit(w, svc, group.ARN)
			w.expectSize(group, 2, pastTheGrace)
			w.expectDeregistered(group)
			w.expectNoLoss(load)
		})
	}
}

// protectedWorld has two protected pods under load, bound by an annotation whose value starts with prefix.
func protectedWorld(
	t *testing.T, prefix string,
) (*world, *appsv1.Deployment, *corev1.Service, *elbsim.Group, *elbsim.Load) {
	w := newWorld(t)
	w.installWebhook()
	group := w.laggingGroup(elbsim.IPTargets)
	svc := w.service("web", annotation.TargetGroup, prefix+group.ARN, annotation.DrainDelay, drainDelay.String())
	w.create(svc)
	w.start()
	w.awaitWebhook("web")
	web := w.deploy("web", 2)
	return w, web, svc, group, w.serving(group, w.onlyBinding(), 2)
}

func TestABindingKeepsItsPortThroughARelease(t *testing.T) {
	for name, c := range map[string]struct {
		prefix string
		change func(*corev1.ServiceSpec)
	}{
		"a bare ARN's Service gains a port": {"", func(spec *corev1.ServiceSpec) {
			spec.Ports = slices.Insert(spec.Ports, 0, corev1.ServicePort{Name: "metrics", Port: 9090})
		}},
		"the named port is renamed": {"http=", func(spec *corev1.ServiceSpec) { spec.Ports[0].Name = "web" }},
	} {
		t.Run(name, func(t *testing.T) {
			w, web, svc, group, load := protectedWorld(t, c.prefix)
			w.edit(svc, func() { c.change(&svc.Spec) })
			w.edit(web, func() { newVersion(&web.Spec.Template) })
			w.rolledOut(web)
			w.expectTargets(group, w.targets("web")...)
			w.expectProblem(w.onlyBinding(), "service/web", "PortKept", "keeps port 80")
			w.expectEvent("Service", "web", "PortKept", "name one of")
			w.expectNoLoss(load)
		})
	}
}

func TestARolloutWaitsForABindingThatCannotKeepItsPort(t *testing.T) {
	w, web, svc, group, load := protectedWorld(t, "http=")
	old := w.targets("web")
	w.edit(svc, func() { svc.Spec.Ports[0].Name, svc.Spec.Ports[0].Port = "web", 81 })
	w.expectStalled(w.onlyBinding(), "InvalidPort", "web (81)")
	w.edit(web, func() { newVersion(&web.Spec.Template) })
	w.eventually(func() error {
		gate := "hawser.dev/" + w.onlyBinding().Name
		for _, pod := range w.pods("web") {
			if w.gateIs(&pod, gate, corev1.ConditionFalse, "InvalidPort") == nil {
				return nil
			}
		}
		return fmt.Errorf("no new pod waits at its gate")
	})
	w.expectSteady(group, old...)

	w.edit(svc, func() { svc.Spec.Ports[0].Name = "http" })
	w.rolledOut(web)
	w.expectTargets(group, w.targets("web")...)
	w.expectNoLoss(load)
}

func TestASleepingPodsNodeStaysUntilItsSuccessorIsHealthy(t *testing.T) {
	w := newWorld(t)
	w.installWebhook()
	nodes := w.nodes(2)
	group := w.sim.AddGroup(elbsim.GroupOptions{Type: elbsim.InstanceTargets, StartLag: 3 * lag, StopLag: lag})
	svc := w.service("web")
	svc.Spec.Type, svc.Spec.ExternalTrafficPolicy = corev1.ServiceTypeNodePort, corev1.ServiceExternalTrafficPolicyLocal
	w.create(svc)
	w.start()
	b := w.bind("web", group.ARN, drainFor(2*drainDelay), w.selectOwnNodes)
	w.expectReady(b)
	w.awaitWebhook("web")
	old := w.podOn(nodes[0], "old", nil)
	load := w.serving(group, b, 1)

	// As a Deployment does, end the old pod as soon as the new one is ready.
	w.podOn(nodes[1], "new", nil)
	w.expectSize(group, 2, 0)
	w.remove(old)
	w.expectTargets(group, instances(svc.Spec.Ports[0].NodePort, nodes[1])...)
	w.expectNoLoss(load)
}
