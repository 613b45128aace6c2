package e2e

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/test/elbsim"
)

// One binding's trouble, or one tenant's, must stay its own.

func withRole(arn string) func(*v1beta1.TargetBinding) {
	return func(b *v1beta1.TargetBinding) { b.Spec.AWS.RoleARN = arn }
}

// policyFlag allows this test's namespace every pool. more is further fields of that rule, each after a comma.
func (w *world) policyFlag(more string) string {
	return w.configFlag(fmt.Sprintf("policy: {rules: [{namespaces: [%s], pools: ['*'] %s}]}", w.ns, more))
}

func TestEachBindingGoesThroughItsOwnAccess(t *testing.T) {
	w := newWorld(t)
	const account = "210987654321"
	vpc := w.sim.AddVPC(elbsim.VPC{Account: account, Subnets: []elbsim.Subnet{{CIDR: "10.0.0.0/16"}}})
	const role = "arn:aws:iam::" + account + ":role/hawser"
	w.sim.AddRole(elbsim.Role{ARN: role})
	group := w.sim.AddGroup(elbsim.GroupOptions{VPC: vpc})
	w.start()
	_, slice := w.external("web", "10.0.2.1")
	w.external("other", "10.0.2.9")
	// Both names sort before that of the binding which is right.
	unknown := w.bind("other", group.ARN, named("a"), func(b *v1beta1.TargetBinding) { b.Spec.Credentials = "typo" })
	roleless := w.bind("other", group.ARN, named("b"))
	right := w.bind("web", group.ARN, withRole(role))
	w.expectReady(right)
	w.expectStalled(unknown, "UnknownCredentials")
	w.expectStatus(roleless, func(s v1beta1.TargetBindingStatus) error {
		return contains(fmt.Sprint(s.Conditions), "Stalled", "roleARN")
	})

	w.setEndpoints(slice, "10.0.2.2")
	w.expectTargets(group, "10.0.2.2:8080")
	w.expectSteady(group, "10.0.2.2:8080")
	w.remove(unknown, roleless, right)
	w.expectNothingLeft()
	w.expectTargets(group)
}

func TestATenantAdoptsOnlyItsOwnPods(t *testing.T) {
	w := newWorld(t)
	group := w.sim.AddGroup(elbsim.GroupOptions{})
	w.deploy("web", 1)
	pod := w.pods("web")[0]
	group.Register(elbsim.Target{ID: pod.Status.PodIP, Port: 8080})
	group.Register(elbsim.Target{ID: "10.0.2.1", Port: 8080}, elbsim.Target{ID: "10.0.2.2", Port: 8080})
	vms := at8080("10.0.2.1", "10.0.2.2")
	_, slice := w.external("grab", "10.0.2.1", "10.0.2.2", "10.0.2.3")
	w.edit(slice, func() {
		slice.Endpoints[1].TargetRef = &corev1.ObjectReference{Kind: "Pod", Name: pod.Name, UID: pod.UID}
	})
	svc := w.service("web")
	w.create(svc)
	w.start(w.policyFlag(""))
	own, grab := w.bind("web", group.ARN), w.bind("grab", group.ARN)
	w.expectEvent("TargetBinding", "web", "Adopted")
	w.expectProblem(grab, vms[0], "AdoptionRefused", "adopt: true")
	w.expectProblem(grab, vms[1], "AdoptionRefused")
	w.expectTargets(group, append(w.targets("web", "10.0.2.3:8080"), vms...)...)
	w.remove(own, grab, svc) // An adopted pod stays for as long as its Service does.
	w.expectNothingLeft()
	w.expectTargets(group, vms...)

	t.Log("with the permission, it may")
	must(t, w.hawser.Stop())
	w.start(w.policyFlag(", adopt: true"))
	w.bind("grab", group.ARN)
	w.expectEvent("TargetBinding", "grab", "Adopted")
	w.setEndpoints(slice)
	w.expectTargets(group)
}

func TestABindingThatThePolicyRefusesStillCleansUp(t *testing.T) {
	w := newWorld(t)
	group := w.sim.AddGroup(elbsim.GroupOptions{})
	web := w.deploy("web", 2)
	w.create(w.service("web"))
	w.start(w.policyFlag(""))
	b := w.bind("web", group.ARN)
	w.expectReady(b)
	w.edit(b, func() { withRole("arn:aws:iam::1:role/forbidden")(b) })
	w.expectStalled(b, "RefusedByPolicy")

	w.scale(web, 1)
	last := w.targets("web")
	w.expectTargets(group, last...)
	w.scale(web, 2)
	w.expectSteady(group, last...)
	w.hawser.Kill()
	w.remove(b)
	w.start(w.policyFlag(""))
	w.expectNothingLeft()
	w.expectTargets(group)
}
