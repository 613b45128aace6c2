package main

import (
	"reflect"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"hawser.dev/hawser/test/elbsim"
)

func TestItRefusesToStartWithoutConsentAndAVPC(t *testing.T) {
	w := simulated(t, elbsim.Options{})
	w.expectEnd(w.make("VPC="+w.vpc, "AWSFLAGS=-lag=0"), false, "add CONFIRM="+consent)
	w.expectEnd(w.start("-confirm=yes"), false, "add CONFIRM="+consent)
	w.expectEnd(w.start("-confirm=", "-clean=abcdefghijkl"), false, "add CONFIRM="+consent)
	w.expectEnd(w.start("-vpc="), false, "give a VPC's ID")
	// In a filter of EC2, this would match every run.
	w.expectEnd(w.start("-clean=*"), false, "give the ID of a run")
	if calls := w.sim.Calls(); len(calls) > 0 {
		t.Errorf("it called %+v", calls)
	}

	w.expectEnd(w.start("-vpc=vpc-0"), false, "vpc-0 has no IPv4 subnet in eu-west-1")
	w.env = append(w.env, "AWS_REGION=")
	w.expectEnd(w.start(), false, "set AWS_REGION")
	if calls := w.sim.Calls(); len(calls) != len(calls.Of(elbsim.DescribeSubnets)) {
		t.Errorf("it called %+v", calls)
	}
}

// documentedActions are those of the IAM policy that the manual gives for the check.
func documentedActions(t *testing.T) []elbsim.Action {
	actions, err := elbsim.ActionsIn("../../examples/iam/test-aws.json")
	must(t, err)
	return actions
}

func TestItPassesWithTheDocumentedRightsAndTouchesNothingElse(t *testing.T) {
	w := simulated(t, elbsim.Options{PageSize: 2})
	w.sim.AllowOnly(documentedActions(t)...)
	theirs := []*elbsim.Group{
		w.sim.AddGroup(elbsim.GroupOptions{Name: "web"}),
		w.sim.AddGroup(elbsim.GroupOptions{
			Name: "hawser-test-anotherrun22-1", Tags: map[string]string{runTag: "anotherrun22"},
		}),
	}
	for _, group := range theirs {
		// The check registers this address too, in its own groups.
		group.Register(elbsim.Target{ID: "10.0.0.4", Port: 80})
	}
	nodes := w.sim.AddSecurityGroup(runTag)
	nodes.Authorize(elbsim.Rule{FromPort: 8080, ToPort: 8080, Source: publicAddress + "/32"})
	rules := nodes.Rules()
	w.before = w.inventory()

	p := w.make("VPC="+w.vpc, "CONFIRM="+consent, "AWSFLAGS=-lag=0")
	patterns := []string{"^--- PASS: TargetGroups ", "^--- PASS: Rules ", "^Nothing of run .* is left"}
	for _, assumed := range assumptions {
		patterns = append(patterns, "^holds +"+regexp.QuoteMeta(assumed.claim))
	}
	for _, assumed := range outOfReach {
		patterns = append(patterns, "^not tried +"+regexp.QuoteMeta(assumed.claim)+"\n +"+assumed.why)
	}
	w.expectEnd(p, true, patterns...)

	w.expectNothingLeft()
	for _, group := range theirs {
		must(t, group.Holds("10.0.0.4:80"))
		if calls := group.Calls(); len(calls) > 0 {
			t.Errorf("%s got %+v", group.Name, calls)
		}
	}
	if after := nodes.Rules(); !reflect.DeepEqual(after, rules) {
		t.Errorf("the rules %#v became %#v", rules, after)
	}
}

func TestItPassesWhileReadsLag(t *testing.T) {
	w := simulated(t, elbsim.Options{ReadLag: 200 * time.Millisecond})
	w.expectEnd(w.start("-lag=500ms"), true, "^not tried +Registering an address needs no right.*\n +Your credentials")
	w.expectNothingLeft()
}

func TestItReportsTheAssumptionsThatDoNotHold(t *testing.T) {
	w := simulated(t, elbsim.Options{
		MaxBatch: 100, DeregisterNeedsZone: true, ForeignARNNotFound: true, PartialBatches: true, ZoneFollowsLast: true,
	})
	// This puts each new group behind a load balancer, where it drains.
	w.sim.Configure(func(o *elbsim.Options) { o.CreatedGroups.LoadBalancer = "" })
	patterns := []string{"--- FAIL: TargetGroups/a_refused_target", "not every assumption"}
	for _, assumed := range assumptions[:len(assumptions)-1] {
		patterns = append(patterns, "^DOES NOT HOLD +"+regexp.QuoteMeta(assumed.claim))
	}
	w.expectEnd(w.start(), false, patterns...)
	w.expectNothingLeft()
}

func TestADeniedCallSettlesOnlyTheAssumptionAboutRights(t *testing.T) {
	w := simulated(t, elbsim.Options{})
	isRegister := func(action elbsim.Action) bool { return action == elbsim.RegisterTargets }
	w.sim.AllowOnly(slices.DeleteFunc(documentedActions(t), isRegister)...)
	w.expectEnd(w.start(), false, "the contract suite failed", "^UNKNOWN +A batch with one refused target",
		"^UNKNOWN +One call can", "^DOES NOT HOLD +Registering an address needs no right")
	w.expectNothingLeft()
}

// Our simulator shares our reading of AWS, and others wrote moto. It checks little, so the suite has to fail on it.
func TestAgainstMoto(t *testing.T) {
	prepare(t)
	moto, err := elbsim.StartMoto(t.Context())
	must(t, err)
	t.Cleanup(moto.Kill)
	compute := ec2.NewFromConfig(moto.AWSConfig())
	made, err := compute.CreateVpc(t.Context(), &ec2.CreateVpcInput{CidrBlock: new("10.0.0.0/16")})
	must(t, err)
	for zone, block := range map[string]string{"a": "10.0.0.0/28", "b": "10.0.1.0/28"} {
		_, err = compute.CreateSubnet(t.Context(), &ec2.CreateSubnetInput{
			VpcId: made.Vpc.VpcId, CidrBlock: &block, AvailabilityZone: new(elbsim.DefaultRegion + zone),
		})
		must(t, err)
	}
	w := &world{t: t, env: moto.Env(), aws: moto.AWSConfig(), vpc: *made.Vpc.VpcId}
	w.before = w.inventory()

	p := w.start()
	w.expectEnd(p, false, "--- PASS: TargetGroups/a_deregistration", "--- PASS: Rules/made,_tagged_and_revoked",
		"^holds +A group with no load balancer does not drain", "^DOES NOT HOLD +One call can register",
		"^Nothing of run .* is left")
	w.expectNothingLeft()

	motosFaults := map[string]string{
		"TargetGroups/writes_can_be_repeated": "moto refuses to deregister an unknown target",
		"TargetGroups/a_refused_target":       "moto registers a public address",
		"Rules/handed_back_and_taken_over":    "moto ignores a description that is set by a rule's ID",
	}
	for _, failure := range regexp.MustCompile(`--- FAIL: (\S+/\S+)`).FindAllStringSubmatch(p.Log(), -1) {
		if _, known := motosFaults[failure[1]]; !known {
			t.Errorf("%s fails:\n%s", failure[1], p.Log())
		}
	}
}
