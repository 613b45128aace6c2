package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/sandbox"
)

func TestCheckTriesTheWebhookAndTheCloud(t *testing.T) {
	w := newWorld(t)
	w.installWebhook()
	group := w.sim.AddGroup(elbsim.GroupOptions{})
	w.create(w.service("web"))
	b := w.bind("web", group.ARN)
	check := func(code int, flag string, parts ...string) {
		t.Helper()
		w.expectOutput(w.scoped("check", "--webhook-configuration="+w.ns, flag), code, parts...)
	}
	check(1, "--probe-writes=false", "✗ controller: no replica holds the Lease", "✗ webhook", "has no caBundle")
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.ns}}
	w.edit(namespace, func() { namespace.Labels[annotation.Rollouts] = "enabled" })
	check(1, "--webhook-configuration=absent", "asks for safe rollouts", "fix: set the chart's webhook.enabled")
	w.start()
	w.awaitWebhook("web")
	w.expectReady(b)
	check(0, "--probe-writes=false",
		"✓ CRDs", "✓ controller", "✓ RBAC", "✓ cloud", "✓ webhook: it protected a trial pod", "✓ other controllers")
	w.expectNoWritesBy(person)

	check(0, "--probe-writes", "none refuses writes")
	allow := w.sim.Deny(elbsim.RegisterTargets, elbsim.DeregisterTargets, elbsim.DescribeTargetGroups)
	check(1, "--probe-writes",
		"allow elasticloadbalancing:RegisterTargets", "allow elasticloadbalancing:DeregisterTargets")
	check(0, "--probe-writes=false", "! cloud", "fix: allow elasticloadbalancing:DescribeTargetGroups")
	allow()
	if pods := w.pods("web"); len(pods)+len(group.Describe()) > 0 {
		t.Errorf("the checks left %v and %v", pods, group.Describe())
	}

	t.Log("it is the controller that lacks a permission")
	w.sim.Inject(elbsim.Fault{AccessKey: elbsim.DefaultAccessKey, Action: elbsim.RegisterTargets, Code: "AccessDenied"})
	w.create(sandbox.Pod(w.ns, "web-1", "web"))
	w.expectStalled(b, "AccessDenied")
	check(1, "--probe-writes=false", "✓ cloud", "✗ bindings: Hawser reports AccessDenied",
		"allow elasticloadbalancing:RegisterTargets")

	t.Log("the webhook fails open, and an older tool serves the same annotation")
	w.hawser.Kill()
	w.create(w.service("old", annotation.LegacyTargetGroup, group.ARN))
	older := sandbox.Deployment(w.ns, "older", 1)
	older.Spec.Template.Spec.Containers[0].Image = "example.com/service-target-group:1"
	w.create(older)
	w.rolledOut(older)
	check(1, "--probe-writes=false", "came back unchanged", "fix: see that Hawser's pods are ready",
		"scale deployment older --replicas=0")
}
