package aws

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/test/elbsim"
)

var one = cloud.NewTarget("10.0.0.1", 80)

func simulated(t *testing.T) (*elbsim.Sim, *elbsim.Group) {
	t.Helper()
	sim := elbsim.Run(t, elbsim.Options{})
	for _, variable := range sim.Env() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	return sim, sim.AddGroup(elbsim.GroupOptions{})
}

// opened is one group, as one identity reaches it.
type opened struct {
	backend *Cloud
	ref     cloud.Ref
}

func open(cfg *config.Config, arn string, access cloud.Access) opened {
	ref := cloud.Ref{PoolID: cloud.PoolID{Cloud: cloud.AWS, ID: arn}, Access: access}
	return opened{New(cfg, slog.New(slog.DiscardHandler)), ref}
}

func (o opened) List(ctx context.Context) ([]cloud.Member, error) { return o.backend.List(ctx, o.ref) }

func (o opened) describe(ctx context.Context, depth cloud.Depth) cloud.Description {
	return o.backend.Describe(ctx, []cloud.Ref{o.ref}, depth)[0]
}

func (o opened) register(ctx context.Context, info cloud.Info, target cloud.Target) cloud.Outcome {
	return o.backend.Apply(ctx, o.ref, info, []cloud.Change{{Action: cloud.Register, Target: target}})[target]
}

func TestADeniedWriteNamesTheTagThatOptsAGroupIn(t *testing.T) {
	sim, group := simulated(t)
	sim.Deny(elbsim.RegisterTargets)
	err := open(config.Default(), group.ARN, cloud.Access{}).register(t.Context(), cloud.Info{}, one).Err
	if err == nil || !strings.Contains(err.Message, "hawser=allowed") {
		t.Errorf("got %v", err)
	}
}

func TestATargetLeavesAGroupWithNoLoadBalancerAtOnce(t *testing.T) {
	sim, _ := simulated(t)
	group := sim.AddGroup(elbsim.GroupOptions{LoadBalancer: elbsim.NoLoadBalancer})
	group.Register(elbsim.Target{ID: one.ID, Port: one.Port})
	pool := open(config.Default(), group.ARN, cloud.Access{})
	leaving := []cloud.Change{{Action: cloud.Deregister, Target: one}}
	// The second call stands for a retry after a lost reply, which finds no draining target here.
	for range 2 {
		if err := pool.backend.Apply(t.Context(), pool.ref, cloud.Info{}, leaving)[one].Err; err != nil {
			t.Fatal(err)
		}
		if members, err := pool.List(t.Context()); err != nil || len(members) > 0 {
			t.Fatalf("the group has %+v, %v", members, err)
		}
	}
}

func TestErrorsAreSortedAndTheSDKDoesNotRetry(t *testing.T) {
	sim, group := simulated(t)
	pool := open(config.Default(), group.ARN, cloud.Access{})
	for fault, want := range map[elbsim.Fault]problem.Kind{
		{Code: "Throttling"}: problem.Throttled, {Code: "ThrottlingException"}: problem.Throttled,
		{Code: "AccessDenied"}: problem.Denied, {Code: "ExpiredToken"}: problem.Denied,
		{Code: "TargetGroupNotFound"}: problem.Gone, {Code: "TooManyTargets"}: problem.Full,
		{Code: "InvalidTarget"}: problem.Refused, {Code: "TooManyRegistrationsForTargetId"}: problem.Refused,
		{Code: "InternalFailure", Status: 500}: problem.Retry, {LoseReply: true}: problem.Retry,
	} {
		remove, before := sim.Inject(fault), len(group.Calls())
		err := pool.register(t.Context(), cloud.Info{}, one).Err
		if calls := len(group.Calls()) - before; err == nil || err.Kind != want || calls != 1 {
			t.Errorf("%+v: %d calls gave %+v, want kind %d", fault, calls, err, want)
		}
		remove()
	}
}

func TestAFailedOrEmptyReplyIsNotAnEmptyGroup(t *testing.T) {
	sim, group := simulated(t)
	pool := open(config.Default(), group.ARN, cloud.Access{})
	if members, err := pool.List(t.Context()); err != nil || len(members) != 0 {
		t.Errorf("an empty group: %v, %v", members, err)
	}
	sim.Inject(elbsim.Fault{Code: "HealthUnavailable", Status: 500})
	if _, err := pool.List(t.Context()); err == nil {
		t.Error("HealthUnavailable was read as a list")
	}

	const cutOff = "<DescribeTargetHealthResponse><DescribeTargetHealthResult><TargetHealthDescriptions><member>"
	for _, body := range []string{"", "<html>a proxy's page</html>", cutOff} {
		server := httptest.NewServer(
			http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }),
		)
		t.Setenv("AWS_ENDPOINT_URL", server.URL)
		pool := open(config.Default(), group.ARN, cloud.Access{})
		_, listErr := pool.List(t.Context())
		if describeErr := pool.describe(t.Context(), cloud.Brief).Err; listErr == nil || describeErr == nil {
			t.Errorf("%q was read as an answer: %v, %v", body, listErr, describeErr)
		}
		server.Close()
	}
}

func TestUnhealthyDrainingIsStillRegistered(t *testing.T) {
	_, group := simulated(t)
	group.Register(elbsim.Target{ID: "10.0.0.1", Port: 80})
	group.SetHealth(elbsim.Target{ID: "10.0.0.1", Port: 80}, elbsim.Health{State: elbsim.UnhealthyDraining})
	members, err := open(config.Default(), group.ARN, cloud.Access{}).List(t.Context())
	if err != nil || members[0].State != cloud.Unhealthy {
		t.Errorf("%+v, %v", members, err)
	}
}

func TestNamedCredentialsAndRolesThatExpire(t *testing.T) {
	const role = "arn:aws:iam::123456789012:role/hawser"
	sim, group := simulated(t)
	file := filepath.Join(t.TempDir(), "credentials")
	const profile = "[prod]\naws_access_key_id = AKIDPROD\naws_secret_access_key = x\n"
	if err := os.WriteFile(file, []byte(profile), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg := config.Default()
	cfg.Credentials = map[string]config.Credentials{
		"prod": {AWS: &config.AWSCredentials{Profile: "prod", CredentialsFile: file}},
	}
	// A session this short is inside the window in which it is renewed.
	sim.AddRole(elbsim.Role{ARN: role, SessionLength: 30 * time.Second})
	pool := open(cfg, group.ARN, cloud.Access{Credentials: "prod", RoleARN: role})
	for range 2 {
		if _, err := pool.List(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	if calls := sim.Calls().By("AKIDPROD"); len(calls.Of(elbsim.AssumeRole)) < 2 || calls[len(calls)-1].Role != role {
		t.Errorf("calls: %+v", sim.Calls())
	}
	_, err := open(cfg, group.ARN, cloud.Access{Credentials: "typo"}).List(t.Context())
	if err == nil || !strings.Contains(err.Error(), "credentials.typo.aws") {
		t.Errorf("unknown credentials: %v", err)
	}
}

func TestSubnetsAreReloadedBesideTheCalls(t *testing.T) {
	sim, group := simulated(t)
	cfg := config.Default()
	cfg.AWS.SubnetCacheTTL = time.Nanosecond
	pool := open(cfg, group.ARN, cloud.Access{})
	info := cloud.Info{Network: elbsim.DefaultVPC}
	if err := pool.register(t.Context(), info, one).Err; err != nil {
		t.Fatal(err)
	}
	sim.Inject(elbsim.Fault{Action: elbsim.DescribeSubnets, Hang: true})
	// Shorter than the look-up's own limit, so waiting for it would fail the call.
	ctx, cancel := context.WithTimeout(t.Context(), lookupTimeout-100*time.Millisecond)
	defer cancel()
	outside := cloud.NewTarget("172.16.0.1", 80)
	if outcome := pool.register(ctx, info, outside); outcome.Err != nil || outcome.Zone != "all" {
		t.Errorf("%+v", outcome)
	}
}

func TestATargetUnderAZonalShiftIsHealthyAndDoesNotServe(t *testing.T) {
	sim, _ := simulated(t)
	const zone = elbsim.DefaultRegion + "a"
	for _, balancer := range []elbsim.LoadBalancer{elbsim.ALB, elbsim.NLB} {
		group := sim.AddGroup(elbsim.GroupOptions{LoadBalancer: balancer})
		group.Register(elbsim.Target{ID: "10.0.0.1", Port: 80}, elbsim.Target{ID: "10.0.64.1", Port: 80})
		pool := open(config.Default(), group.ARN, cloud.Access{})
		group.StartZonalShift(zone)
		members, err := pool.List(t.Context())
		if err != nil || members[0].State != cloud.Healthy || members[0].Serves() || !members[1].Serves() {
			t.Errorf("%s, during the shift: %+v, %v", balancer, members, err)
		}
		group.EndZonalShift(zone)
		if members, err := pool.List(t.Context()); err != nil || !members[0].Serves() {
			t.Errorf("%s, after the shift: %+v, %v", balancer, members, err)
		}
	}
}

func TestRegistrationsThatTakeTurnsEachFindTheirZone(t *testing.T) {
	sim, group := simulated(t)
	// Without the subnets, an address is first taken to be inside the VPC.
	sim.Inject(elbsim.Fault{Action: elbsim.DescribeSubnets, Code: "UnauthorizedOperation"})
	pool, info := open(config.Default(), group.ARN, cloud.Access{}), cloud.Info{Network: elbsim.DefaultVPC}
	for _, want := range []string{"refused", "all"} {
		for _, address := range []string{"172.16.0.1", "192.168.0.1"} {
			outcome := pool.register(t.Context(), info, cloud.NewTarget(address, 80))
			if got := cmp.Or(outcome.Zone, "refused"); got != want {
				t.Errorf("%s: got %+v, want %s", address, outcome, want)
			}
		}
		// This says nothing about the others.
		pool.register(t.Context(), info, one)
	}
}

func TestAdviceNamesNoGroupThatHawserHasToDelete(t *testing.T) {
	sim, _ := simulated(t)
	securityGroup := sim.AddSecurityGroup().ID
	// The simulator names a load balancer after its target group.
	for name, wantNamed := range map[string]bool{"shop": true, "hawser-0123456789abcdef": false} {
		group := sim.AddGroup(elbsim.GroupOptions{Name: name, SecurityGroups: []string{securityGroup}})
		found := open(config.Default(), group.ARN, cloud.Access{}).describe(t.Context(), cloud.Full)
		info, err := found.Info, found.Err
		named := strings.Contains(info.CheckSources, securityGroup)
		if err != nil || named != wantNamed || !strings.Contains(info.CheckSources, "10.0.0.0/18") {
			t.Errorf("%s: checks are said to come from %q: %v", name, info.CheckSources, err)
		}
	}
}
