package e2e

import (
	"testing"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/sandbox"
)

// What networking may open, and what happens to a target whose rule cannot be made.

func (w walledWorld) addGroupCheckedAt(port int32) *elbsim.Group {
	return w.sim.AddGroup(elbsim.GroupOptions{SecurityGroups: []string{w.balancer.ID}, HealthCheckPort: port})
}

func TestARangeOfAddressesGetsOnlyTheTargetAndHealthCheckPorts(t *testing.T) {
	w := newWorld(t).behindSecurityGroup()
	const theirs = "tcp/0-65535 from 10.0.0.0/17"
	w.nodeGroup.Authorize(elbsim.Rule{
		ToPort: 65535, Source: "10.0.0.0/17", Description: "elbv2.k8s.aws/targetGroupBinding=shared",
	})
	w.external("web", "10.0.2.1")
	w.start()
	wide := w.bind("web", w.addGroupCheckedAt(8081).ARN, letIn("0.0.0.0/0"))
	ssh := w.bind("web", w.addGroup(elbsim.IPTargets).ARN, named("ssh"), letIn("10.0.0.0/8", "22", "8080"))
	takenOver := w.bind("web", w.group.ARN, named("taken-over"), letIn("10.0.0.0/17"))

	w.expectCounts(wide, v1beta1.TargetCounts{Wanted: 1, Registered: 1, Healthy: 1})
	w.expectStalled(ssh, "PortRefused", "port 22", "policy.rules")
	w.expectCounts(ssh, v1beta1.TargetCounts{Wanted: 1, Registered: 1, Healthy: 1})
	w.expectReady(takenOver)
	rules := []string{"tcp/8080 from 0.0.0.0/0", "tcp/8081 from 0.0.0.0/0", "tcp/8080 from 10.0.0.0/8", theirs}
	w.expectRules(w.nodeGroup, rules...)

	t.Log("a new leader knows the health check's port too")
	writes := len(w.sim.Calls().EC2Writes())
	w.restart()
	w.edit(wide, func() { wide.Spec.DeletionPolicy = v1beta1.DeletionRetain })
	w.expectReady(wide)
	w.expectSteady(w.group, "10.0.2.1:8080")
	if more := w.sim.Calls().EC2Writes()[writes:]; len(more) > 0 {
		t.Errorf("the restart wrote %+v", more)
	}
}

func TestAPolicyThatIsAddedLaterRevokesWhatItForbids(t *testing.T) {
	w := newWorld(t).behindSecurityGroup()
	w.create(w.service("web"))
	w.podOn(w.machine, "web", nil)
	w.start()
	b := w.bind("web", w.group.ARN, letIn(w.balancer.ID, "22", "8080", "9001", "9002"))
	world := w.bind("web", w.addGroup(elbsim.IPTargets).ARN, named("world"), letIn("0.0.0.0/0", "8080"))
	w.expectReady(b)
	w.expectReady(world)
	load := w.load(w.group, 1)

	t.Log("a policy that says nothing of the binding, or of sources, leaves the way in for its requests")
	for _, silent := range []string{w.allowing("typo"), w.policyFlag("")} {
		out := w.expectOutput(w.scoped("plan", "--security-groups", silent), 1, "revoke tcp port 22 from")
		if contains(out, "port 8080") == nil {
			t.Errorf("the plan cuts requests off:\n%s", out)
		}
	}

	w.edit(world, func() { world.Spec.Suspend = true })
	policy := w.policyFlag(", sources: [sg-*], ports: [8080, 9000-9100], maxRules: 2")
	w.expectOutput(w.scoped("plan", "--security-groups", policy), 1, "revoke tcp port 22 from",
		"revoke tcp port 9002 from", "revoke tcp port 8080 from 0.0.0.0/0")
	w.restart(policy)
	w.expectRevoked(w.nodeGroup, w.rule(8080), w.rule(9001))
	w.expectStalled(b, "PortRefused", "port 22")
	w.expectNoLoss(load)

	t.Log("maxRules counts the rules of all the namespace's bindings")
	w.edit(world, func() {
		letIn(w.balancer.ID, "8080", "9003")(world)
		world.Spec.Suspend = false
	})
	w.expectStalled(world, "TooManyRules", "maxRules")
	w.edit(b, func() { letIn(w.balancer.ID, "8080")(b) })
	w.expectReady(world)
}

func TestARuleThatCannotBeMadeKeepsOutNoTargetThatIsReachable(t *testing.T) {
	w := newWorld(t).behindSecurityGroup()
	w.sim.Configure(func(o *elbsim.Options) { o.RuleQuota = 1 })
	_, slice := w.external("web", "10.0.2.1")
	w.start()
	b := w.bind("web", w.group.ARN, letIn(w.balancer.ID, "80", "8080"))
	w.expectStalled(b, "QuotaExceeded", "1 rule short")
	w.expectRules(w.nodeGroup, w.rule(8080))
	w.expectTargets(w.group, "10.0.2.1:8080")

	t.Log("nor does a mistake in networking")
	w.edit(b, func() { letIn("sg-typo", "8080")(b) })
	w.expectStalled(b, "InvalidNetworking")
	w.setEndpoints(slice, "10.0.2.2")
	w.expectTargets(w.group, "10.0.2.2:8080")

	w.edit(b, func() { letIn("10.0.0.0/16", "80")(b) })
	w.expectStalled(b, "PortRefused", "The target's port is 8080")
	w.expectProblem(b, "10.0.2.2:8080", "PortNotOpened")

	t.Log("nor a look-up that is denied")
	w.edit(b, func() { letIn(w.balancer.ID, "8080")(b) })
	w.sim.Deny(elbsim.DescribeNetworkInterfaces)
	w.setEndpoints(slice, "10.0.2.1")
	w.expectCounts(b, v1beta1.TargetCounts{Wanted: 1, Registered: 1, Healthy: 1})
	w.expectTargets(w.group, "10.0.2.1:8080")
	if writes := w.sim.Calls().Of(elbsim.CreateTags, elbsim.RevokeIngress); len(writes) > 0 {
		t.Errorf("the rule that requests come through was on its way out: %+v", writes)
	}
}

func TestATargetThatWouldPassItsChecksAndDropRequestsStaysOut(t *testing.T) {
	w := newWorld(t).behindSecurityGroup()
	w.sim.Configure(func(o *elbsim.Options) { o.RuleQuota = 2 })
	w.nodeGroup.Authorize(elbsim.Rule{FromPort: 8081, ToPort: 8081, Source: w.balancer.ID},
		elbsim.Rule{FromPort: 8080, ToPort: 8080, Source: "172.16.0.0/16"})
	group := w.addGroupCheckedAt(8081)
	w.external("web", "10.0.2.1")
	w.start()
	w.expectStalled(w.bind("web", group.ARN, letIn(w.balancer.ID, "8080", "8081")), "QuotaExceeded")
	w.expectSteady(group)
}

func TestOfSeveralGroupsTheOneWithTheRuleOrOfThisClusterIsTaken(t *testing.T) {
	w := newWorld(t).behindSecurityGroup()
	first, second := w.sim.AddSecurityGroup(
		"kubernetes.io/cluster/a",
	), w.sim.AddSecurityGroup(
		"kubernetes.io/cluster/b",
	)
	second.Authorize(elbsim.Rule{FromPort: 8080, ToPort: 8080, Source: w.balancer.ID})
	w.sim.AddInterface(elbsim.Interface{Addresses: []string{"10.0.3.1"}, Groups: []string{first.ID, second.ID}})
	w.external("web", "10.0.3.1")
	w.start()
	b := w.bind("web", w.group.ARN, letIn(w.balancer.ID, "8080", "9090"))
	w.expectReady(b)
	w.expectRules(first)
	w.expectRules(second, w.rule(8080), w.rule(9090))

	node := w.node(sandbox.Node{})
	w.sim.AddInstance(elbsim.Instance{ID: node.InstanceID, Tags: map[string]string{"kubernetes.io/cluster/a": "owned"}})
	w.sim.AddInterface(elbsim.Interface{
		Instance: node.InstanceID, Addresses: []string{"10.0.5.1"}, Groups: []string{first.ID, second.ID},
	})
	w.create(w.service("pods"))
	w.podAt("10.0.5.1", node, "pods")
	w.expectReady(w.bind("pods", w.addGroup(elbsim.IPTargets).ARN, letIn(w.balancer.ID, "8080", "7070")))
	w.expectRules(first, w.rule(7070), w.rule(8080))
}

func (w *world) podAt(address string, node sandbox.Node, app string) {
	w.t.Helper()
	pod := sandbox.Pod(w.ns, "at-"+address, app)
	pod.Spec.NodeName, pod.Annotations = node.Name, map[string]string{sandbox.PodIPAnnotation: address}
	w.create(pod)
}

func TestPodsOfAutoModeAndHyperPodGetTheirRules(t *testing.T) {
	w := newWorld(t).behindSecurityGroup()
	autoGroup, hyperGroup := w.sim.AddSecurityGroup(), w.sim.AddSecurityGroup()
	auto := w.node(sandbox.Node{})
	hyper := w.node(sandbox.Node{Labels: map[string]string{"sagemaker.amazonaws.com/compute-type": "hyperpod"}})
	w.sim.AddInterface(elbsim.Interface{
		Instance: auto.InstanceID, Addresses: []string{"10.0.5.0/28"}, Groups: []string{autoGroup.ID}, Managed: true,
	})
	w.sim.AddInterface(elbsim.Interface{Addresses: []string{hyper.IP, "10.0.6.0/28"}, Groups: []string{hyperGroup.ID}})
	w.podAt("10.0.5.2", auto, "web")
	w.podAt("10.0.6.2", hyper, "web")
	w.create(w.service("web"))
	w.start()

	b := w.bind("web", w.group.ARN, letIn(w.balancer.ID, "8080"))
	w.expectCounts(b, v1beta1.TargetCounts{Wanted: 2, Registered: 2, Healthy: 2})
	w.expectRules(autoGroup, w.rule(8080))
	w.expectRules(hyperGroup, w.rule(8080))
}
