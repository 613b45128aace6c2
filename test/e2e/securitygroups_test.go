package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/sandbox"
)

// walledWorld is a world whose targets in 10.0.0.0/16 are behind the security group of its nodes.
type walledWorld struct {
	*world
	balancer, nodeGroup *elbsim.SecurityGroup
	group               *elbsim.Group
	machine             sandbox.Node
}

func (w *world) behindSecurityGroup() walledWorld {
	w.securityGroups = true
	ww := walledWorld{world: w, balancer: w.sim.AddSecurityGroup(), nodeGroup: w.sim.AddSecurityGroup()}
	ww.group = ww.addGroup(elbsim.IPTargets)
	ww.machine = w.node(sandbox.Node{})
	w.sim.AddInterface(elbsim.Interface{
		Instance: ww.machine.InstanceID, Groups: []string{ww.nodeGroup.ID},
		Addresses: []string{"10.0.16.0/20", "10.0.2.1", "10.0.2.2"},
	})
	return ww
}

func (w walledWorld) addGroup(kind elbsim.TargetType) *elbsim.Group {
	return w.sim.AddGroup(elbsim.GroupOptions{
		Type: kind, SecurityGroups: []string{w.balancer.ID}, DeregistrationDelay: 2 * time.Second,
	})
}

// rule is a rule from the load balancer, as the simulator words it.
func (w walledWorld) rule(port int32) string {
	return fmt.Sprintf("tcp/%d from %s", port, w.balancer.ID)
}

func (w *world) expectRules(g *elbsim.SecurityGroup, want ...string) {
	w.t.Helper()
	w.eventually(func() error { return g.Holds(want...) })
}

// revocationTakes outlasts the waits by which clusters keep from revoking each other's rules.
const revocationTakes = time.Minute + sandbox.Patience

func (w *world) expectRevoked(g *elbsim.SecurityGroup, left ...string) {
	w.t.Helper()
	must(w.t, sandbox.Await(w.t.Context(), revocationTakes, func() error { return g.Holds(left...) }))
}

func (w *world) expectNoEC2Writes() {
	w.t.Helper()
	if writes := w.sim.Calls().EC2Writes().Applied(); len(writes) > 0 {
		w.t.Fatalf("EC2 was written to: %+v", writes)
	}
}

func letIn(source string, ports ...string) func(*v1beta1.TargetBinding) {
	rule := v1beta1.NetworkingRule{
		From: []v1beta1.NetworkingPeer{{SecurityGroup: &v1beta1.SecurityGroup{GroupID: source}}},
	}
	if strings.Contains(source, "/") {
		rule.From[0] = v1beta1.NetworkingPeer{IPBlock: &v1beta1.IPBlock{CIDR: source}}
	}
	for _, port := range ports {
		rule.Ports = append(rule.Ports, v1beta1.NetworkingPort{Port: new(intstr.Parse(port))})
	}
	return func(b *v1beta1.TargetBinding) {
		b.Spec.AWS.Networking = &v1beta1.Networking{Ingress: []v1beta1.NetworkingRule{rule}}
	}
}

// allowedBy returns the actions of example IAM policies.
func allowedBy(t *testing.T, names ...string) (actions []elbsim.Action) {
	t.Helper()
	for _, name := range names {
		named, err := elbsim.ActionsIn("../../examples/iam/" + name)
		must(t, err)
		actions = append(actions, named...)
	}
	return actions
}

func TestARuleComesBeforeItsFirstTargetAndGoesAfterItsLast(t *testing.T) {
	w := newWorld(t).behindSecurityGroup()
	w.sim.AllowOnly(allowedBy(t, "smallest.json", "security-groups.json")...)
	const ssh = "tcp/22 from 10.9.0.0/16"
	w.nodeGroup.Authorize(elbsim.Rule{FromPort: 22, ToPort: 22, Source: "10.9.0.0/16"})
	w.create(w.service("web"))
	first := w.podOn(w.machine, "first", nil)
	w.start()
	b := w.bind("web", w.group.ARN, letIn(w.balancer.ID, "http"))
	load := w.load(w.group, 1)
	w.expectRules(w.nodeGroup, ssh, w.rule(8080))
	writes := w.sim.Calls().Of(elbsim.AuthorizeIngress, elbsim.RegisterTargets)
	if writes[0].Action != elbsim.AuthorizeIngress {
		t.Errorf("a target came before its rule: %+v", writes)
	}

	t.Log("neither a second pod nor a restart writes to EC2")
	w.podOn(w.machine, "second", nil)
	w.expectCounts(b, v1beta1.TargetCounts{Wanted: 2, Registered: 2, Healthy: 2})
	w.hawser.Kill()
	w.start()
	w.podOn(w.machine, "third", nil)
	w.expectCounts(b, v1beta1.TargetCounts{Wanted: 3, Registered: 3, Healthy: 3})
	writes = w.sim.Calls().EC2Writes()
	if len(writes) != 1 || *b.Status.Rules != (v1beta1.RuleCounts{Wanted: 1, Present: 1}) {
		t.Errorf("the writes are %+v, and the rules %+v", writes, b.Status.Rules)
	}
	w.expectNoLoss(load)

	t.Log("a rule that cannot be changed delays no deregistration, and the ledger waits for it")
	allow := w.sim.Deny(elbsim.CreateTags, elbsim.RevokeIngress)
	w.remove(first)
	w.expectTargets(w.group, w.targets("web")...)
	w.remove(b)
	w.expectTargets(w.group)
	w.expectGone(b)
	w.expectLog("AWS denies ec2:CreateTags")
	allow()
	w.expectRevoked(w.nodeGroup, ssh)
	w.expectNothingLeft()
}

func TestABindingWhoseGroupIsGoneKeepsItsRulesUntilItStopsAsking(t *testing.T) {
	w := newWorld(t).behindSecurityGroup()
	_, slice := w.external("web", "10.0.2.1")
	w.start()
	b := w.bind("web", w.group.ARN, letIn(w.balancer.ID, "8080"))
	w.expectReady(b)
	w.group.Delete()
	// The new target's registration finds the group gone.
	w.edit(slice, func() { slice.Endpoints = endpoints("10.0.2.1", "10.0.2.2") })
	w.expectStalled(b, "PoolNotFound")
	w.expectRules(w.nodeGroup, w.rule(8080))

	w.edit(b, func() { b.Spec.AWS.Networking = nil })
	w.expectRevoked(w.nodeGroup)
}

func TestWithoutTheFlagNoRuleIsMadeAndNoRequestArrives(t *testing.T) {
	w := newWorld(t).behindSecurityGroup()
	w.securityGroups = false
	w.create(w.service("web"))
	w.podOn(w.machine, "web", nil)
	w.start()
	b := w.bind("web", w.group.ARN, letIn(w.balancer.ID, "8080"))
	w.expectProblem(b, "aws.networking", "NetworkingNotServed", "--security-groups")
	w.expectCounts(b, v1beta1.TargetCounts{Wanted: 1, Registered: 1})
	if served, failed := w.finish(w.group.StartLoad(40)); served > 0 || failed == 0 {
		t.Error("requests pass a group that has no rule, so the other tests prove nothing")
	}
	w.expectNoEC2Writes()
	w.expectOutput(w.scoped("explain", "service/web"), 0, "networking has no effect")
}

func TestEachKindOfTargetGetsItsRuleInItsOwnGroup(t *testing.T) {
	w := newWorld(t).behindSecurityGroup()
	podGroup, fargateGroup := w.sim.AddSecurityGroup(), w.sim.AddSecurityGroup()
	clusterGroup, other := w.sim.AddSecurityGroup("kubernetes.io/cluster/shop"), w.sim.AddSecurityGroup()
	fargate, err := w.kubelet.AddNode(t.Context(), sandbox.Node{
		NoProviderID: true, Labels: map[string]string{"eks.amazonaws.com/compute-type": "fargate"},
		Taints: []corev1.Taint{{Key: testLabel, Value: w.ns, Effect: corev1.TaintEffectNoSchedule}},
	})
	must(t, err)
	second := w.node(sandbox.Node{})
	w.sim.AddInterface(elbsim.Interface{Instance: second.InstanceID, Groups: []string{other.ID, clusterGroup.ID}})
	w.sim.AddInterface(elbsim.Interface{Addresses: []string{"10.0.3.1"}, Groups: []string{podGroup.ID, other.ID}})
	w.sim.AddInterface(elbsim.Interface{Addresses: []string{"10.0.3.2"}, Groups: []string{fargateGroup.ID}})
	w.podAt("10.0.3.1", w.machine, "web")
	w.podAt("10.0.3.2", fargate, "web")
	svc := w.service("web")
	svc.Spec.Type = corev1.ServiceTypeNodePort
	w.create(svc)
	w.start()

	pods := w.bind("web", w.group.ARN, letIn(w.balancer.ID, "8080"))
	w.expectStalled(pods, "AmbiguousSecurityGroup", podGroup.ID, other.ID, "hawser.dev/target-rules")
	w.expectTargets(w.group, "10.0.3.2:8080")
	w.expectOutput(w.scoped("check", "--security-groups"), 1, "✗ security groups", "give exactly one the tag")
	podGroup.Tag("hawser.dev/target-rules")
	w.expectCounts(pods, v1beta1.TargetCounts{Wanted: 2, Registered: 2, Healthy: 2})

	nodePort := svc.Spec.Ports[0].NodePort
	nodes := w.bind("web", w.addGroup(elbsim.InstanceTargets).ARN, named("nodes"), w.selectOwnNodes,
		letIn(w.balancer.ID, v1beta1.TrafficPort))
	w.expectCounts(nodes, v1beta1.TargetCounts{Wanted: 2, Registered: 2, Healthy: 2})
	w.expectRules(podGroup, w.rule(8080))
	w.expectRules(fargateGroup, w.rule(8080))
	w.expectRules(w.nodeGroup, w.rule(nodePort))
	w.expectRules(clusterGroup, w.rule(nodePort))
	w.expectRules(other)
}

func TestTheQuotaSaysHowManyRulesAreShortAndDriftIsRepaired(t *testing.T) {
	w := newWorld(t).behindSecurityGroup()
	w.sim.Configure(func(o *elbsim.Options) { o.RuleQuota = 1 })
	w.external("web", "10.0.2.1")
	w.start()
	b := w.bind("web", w.group.ARN, letIn(w.balancer.ID, "8080", "8082", "8084"))
	w.expectStalled(b, "QuotaExceeded", w.nodeGroup.ID+" is 2 rules short")
	w.expectTargets(w.group, "10.0.2.1:8080")
	w.sim.Configure(func(o *elbsim.Options) { o.RuleQuota = 0 })
	w.expectReady(b)
	all := []string{w.rule(8080), w.rule(8082), w.rule(8084)}
	w.expectRules(w.nodeGroup, all...)

	w.nodeGroup.RevokeAll()
	w.expectRules(w.nodeGroup, all...)
	w.expectDeregistered(w.group)
}

func TestTheCommandsAndADryRunShowRulesAndWriteNone(t *testing.T) {
	w := newWorld(t).behindSecurityGroup()
	w.external("web", "10.0.2.1")
	b := w.bind("web", w.group.ARN, letIn(w.balancer.ID, "8080"))
	rule := "tcp port 8080 from " + w.balancer.ID + " in " + w.nodeGroup.ID
	w.expectOutput(w.scoped("plan", "--security-groups"), 0, "authorize "+rule, "+ register 10.0.2.1:8080")
	w.expectOutput(w.scoped("explain", "service/web", "--security-groups"), 0, rule+" is missing")
	allow := w.sim.Deny(elbsim.AuthorizeIngress)
	w.expectOutput(w.scoped("check", "--security-groups", "--probe-writes"), 1, "ec2:AuthorizeSecurityGroupIngress")
	allow()
	w.start("--dry-run")
	w.expectLog("would change security group rules", "would register")
	must(t, w.hawser.Stop())
	w.expectNoEC2Writes()

	w.start()
	w.expectReady(b)
	w.expectOutput(w.scoped("explain", "service/web", "--security-groups"), 0, rule+" is Hawser's")
	w.expectOutput(w.scoped("check", "--security-groups", "--probe-writes"), 0, "✓ security groups")
	w.expectRules(w.nodeGroup, w.rule(8080))
}

func TestThePolicySaysWhoMayBeLetIn(t *testing.T) {
	w := newWorld(t).behindSecurityGroup()
	w.create(w.service("web"))
	w.podOn(w.machine, "web", nil)
	w.external("database", "10.0.2.1")
	w.start(w.policyFlag(", sources: [10.0.0.0/16]"))
	b := w.bind("web", w.group.ARN, letIn("0.0.0.0/0"))
	w.expectStalled(b, "RefusedByPolicy", "0.0.0.0/0")
	written := w.bind("database", w.addGroup(elbsim.IPTargets).ARN, letIn("10.0.0.0/24", "5432"))
	w.expectStalled(written, "RefusedByPolicy", "no pod of this namespace")
	w.expectNoEC2Writes()

	w.edit(b, func() { letIn("10.0.0.7/20", "8080")(b) })
	w.expectReady(b)
	w.expectRules(w.nodeGroup, "tcp/8080 from 10.0.0.0/20")
}
