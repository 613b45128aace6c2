package e2e

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/source/tgb"
	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/sandbox"
)

// A rule stays exactly as long as a target that needs it is in a pool.

func TestRetainedTargetsKeepTheirRulesForAsLongAsTheyAreInThePool(t *testing.T) {
	w := newWorld(t).behindSecurityGroup()
	doomed, emptied, sibling := w.addGroup(elbsim.IPTargets), w.addGroup(elbsim.IPTargets), w.addGroup(elbsim.IPTargets)
	w.external("web", "10.0.2.1")
	_, slice := w.external("few", "10.0.2.2")
	w.sim.AddInterface(elbsim.Interface{Addresses: []string{"10.0.4.1"}, Groups: []string{w.sim.AddSecurityGroup().ID}})
	emptied.Register(elbsim.Target{ID: "10.0.4.1", Port: 8080})
	w.start()
	kept := w.bind("web", w.group.ARN, retained, letIn(w.balancer.ID, "8080", "9000"))
	all := []*v1beta1.TargetBinding{
		kept,
		w.bind("web", doomed.ARN, retained, named("doomed"), letIn(w.balancer.ID, "9090")),
		w.bind("few", emptied.ARN, retained, letIn(w.balancer.ID, "9091")),
		w.bind("web", sibling.ARN, named("sibling"), letIn(w.balancer.ID, "8080")),
	}
	for _, b := range all {
		w.expectReady(b)
	}
	w.edit(kept, func() { letIn(w.balancer.ID, "8080", "9001")(kept) })
	w.expectReady(kept)
	w.setEndpoints(slice)
	w.expectTargets(emptied, "10.0.4.1:8080")

	doomed.Delete()
	for _, b := range all {
		w.remove(b)
	}
	w.expectGone(kept)
	w.restart()
	w.expectRevoked(w.nodeGroup, w.rule(8080), w.rule(9001))
	must(t, contains(fmt.Sprint(w.group.TargetsIn(elbsim.Healthy)), "10.0.2.1:8080"))
	w.expectOutput(w.scoped("check", "--security-groups"), 0, "none of Hawser's rules is left over")

	w.group.Deregister(elbsim.Target{ID: "10.0.2.1", Port: 8080})
	w.restart()
	w.expectRevoked(w.nodeGroup)
	w.expectNothingLeft()
}

func TestRulesStayOnRecordWhileTheyCannotBeRevokedAndCheckListsThem(t *testing.T) {
	w := newWorld(t).behindSecurityGroup()
	w.external("web", "10.0.2.1")
	_, slice := w.external("paused", "10.0.2.2")
	w.start()
	b := w.bind("web", w.group.ARN, letIn(w.balancer.ID, "8080"))
	paused := w.bind("paused", w.addGroup(elbsim.IPTargets).ARN, letIn(w.balancer.ID, "9090"))
	w.expectReady(b)
	w.expectReady(paused)
	stray := elbsim.Rule{FromPort: 7070, ToPort: 7070, Source: w.balancer.ID, Tags: w.nodeGroup.Rules()[0].Tags}
	w.nodeGroup.Authorize(stray)

	w.securityGroups = false
	w.restart()
	w.edit(paused, func() { paused.Spec.Suspend = true })
	w.remove(b, paused)
	w.expectGone(b)
	w.expectGone(paused)
	w.expectTargets(w.group)
	w.expectOutputSoon(w.scoped("check"), "nothing needs the rule tcp port 8080", "--security-groups",
		"nothing needs the rule tcp port 7070", "revoke-security-group-ingress")

	w.securityGroups = true
	w.restart()
	w.setEndpoints(slice)
	w.expectRevoked(w.nodeGroup, w.rule(7070))
	w.expectNothingLeft()
}

func TestTwoReleasesInOneClusterShareARule(t *testing.T) {
	w := newWorld(t).behindSecurityGroup()
	second := shared.world(t)
	second.sim, second.env, second.securityGroups = w.sim, w.env, true
	var kubeSystem corev1.Namespace
	kubeSystem.Name = "kube-system"
	must(t, w.get(&kubeSystem))
	w.nodeGroup.Authorize(elbsim.Rule{ // As the first releases tagged it.
		FromPort: 8080, ToPort: 8080, Source: w.balancer.ID, Description: "Managed by Hawser",
		Tags: map[string]string{"hawser.dev/cluster/" + string(kubeSystem.UID): "needed"},
	})
	w.external("web", "10.0.2.1")
	second.external("web", "10.0.2.2")
	w.start()
	second.start()
	staying := w.bind("web", w.group.ARN, letIn(w.balancer.ID, "8080"))
	going := second.bind("web", w.addGroup(elbsim.IPTargets).ARN, letIn(w.balancer.ID, "8080"))
	w.expectReady(staying)
	second.expectReady(going)

	must(t, w.hawser.Stop()) // So that it cannot repair what the other does.
	second.remove(going)
	must(t, sandbox.Await(t.Context(), revocationTakes, second.nothingLeft))
	w.expectRules(w.nodeGroup, w.rule(8080))
	if tags := w.nodeGroup.Rules()[0].Tags; len(tags) != 1 {
		t.Errorf("the rule has the tags %v, want only that of the release which needs it", tags)
	}
}

func TestARuleThatATargetGroupBindingReliesOnIsLeftToItsController(t *testing.T) {
	w := newWorld(t).behindSecurityGroup()
	w.external("web", "10.0.2.1")
	w.start()
	b := w.bind("web", w.group.ARN, letIn(w.balancer.ID, "8080", "9090"))
	w.expectReady(b)
	asked := b.DeepCopy()
	letIn(w.balancer.ID, "8080")(asked)
	w.create(&tgb.TargetGroupBinding{ObjectMeta: w.meta("theirs"), Spec: tgb.Spec{
		ServiceRef:     tgb.ServiceRef{Name: "web", Port: intstr.FromString("http")},
		TargetGroupARN: w.addGroup(elbsim.IPTargets).ARN, Networking: asked.Spec.AWS.Networking,
	}})

	w.remove(b)
	must(t, sandbox.Await(t.Context(), revocationTakes, w.nothingLeft))
	w.expectRules(w.nodeGroup, w.rule(8080))
	must(t, contains(w.nodeGroup.Rules()[0].Description, "elbv2.k8s.aws/targetGroupBinding=shared"))
}
