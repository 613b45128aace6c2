package elbsim_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"hawser.dev/hawser/test/elbsim"
)

func TestIdentityIsIDAndPort(t *testing.T) {
	_, group, a := setUp(t, elbsim.Options{}, elbsim.GroupOptions{})
	noPort := elbsim.Target{ID: inside.ID}
	check(t, a.register(inside, noPort))
	check(t, a.register(inside))
	check(t, group.Holds("10.0.0.5:80", "10.0.0.5:8080"))

	check(t, a.deregister(noPort, inside2))
	a.wantHealth(t, "10.0.0.5:80 eu-west-1a draining Target.DeregistrationInProgress",
		"10.0.0.5:8080 eu-west-1a healthy")
	check(t, a.register(noPort))
	check(t, group.Holds("10.0.0.5:80", "10.0.0.5:8080"))
	wantCode(t, a.register(), "ValidationError")

	got, err := a.health(inside2, elbsim.Target{ID: inside.ID, Port: 80, Zone: "all"}, inside)
	check(t, err)
	equal(t, got, []string{
		"10.0.64.5:8080 unused Target.NotRegistered",
		"10.0.0.5:80 all unused Target.NotRegistered",
		"10.0.0.5:8080 eu-west-1a healthy",
	})
}

func TestDrainingEnds(t *testing.T) {
	_, group, a := setUp(t, elbsim.Options{}, elbsim.GroupOptions{DeregistrationDelay: 50 * time.Millisecond})
	check(t, a.register(inside))
	check(t, a.deregister(inside))
	eventually(t, "the target go", func() bool { return len(group.Describe()) == 0 })
	a.wantHealth(t)
}

func TestAddressRules(t *testing.T) {
	t.Parallel()
	alb, nlb := elbsim.GroupOptions{}, elbsim.GroupOptions{LoadBalancer: elbsim.NLB}
	zonalALB, v6 := elbsim.GroupOptions{CrossZone: elbsim.CrossZoneOff}, elbsim.GroupOptions{IPv6: true}
	for name, c := range map[string]struct {
		group    elbsim.GroupOptions
		id, zone string
		// want is the zone that is reported, or empty for a refusal.
		want string
	}{
		"inside":                    {alb, "10.0.64.9", "", "eu-west-1b"},
		"inside with all":           {alb, "10.0.64.9", "all", ""},
		"in the range, no subnet":   {alb, "10.0.200.1", "", ""},
		"outside with all":          {alb, "100.64.0.1", "all", "all"},
		"outside with a zone":       {alb, "172.16.0.1", "eu-west-1c", "all"},
		"zonal ALB with all":        {zonalALB, "172.16.0.1", "all", ""},
		"zonal ALB with a zone":     {zonalALB, "172.16.0.1", "eu-west-1c", "eu-west-1c"},
		"NLB with all":              {nlb, "172.16.0.1", "all", "all"},
		"NLB with a zone":           {nlb, "172.16.0.1", "eu-west-1c", "eu-west-1c"},
		"another region's zone":     {nlb, "172.16.0.1", "us-east-1a", ""},
		"public":                    {alb, "203.0.113.1", "all", ""},
		"IPv6 in an IPv4 group":     {alb, "fd00:10::1", "", ""},
		"IPv4 in an IPv6 group":     {v6, "10.0.0.1", "", ""},
		"IPv6 inside":               {v6, "fd00:10::1", "", "eu-west-1a"},
		"IPv6 outside, not peered":  {v6, "fd00:99::1", "all", ""},
		"an instance":               {alb, "i-1", "", ""},
		"QUIC without a server ID":  {elbsim.GroupOptions{Protocol: "QUIC"}, "10.0.0.1", "", ""},
		"an address as an instance": {elbsim.GroupOptions{Type: elbsim.InstanceTargets}, "10.0.0.1", "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			_, _, a := setUp(t, elbsim.Options{}, c.group)
			target := elbsim.Target{ID: c.id, Port: 80, Zone: c.zone}
			if err := a.register(target); c.want == "" {
				wantCode(t, err, "ValidationError")
			} else {
				a.wantHealth(t, target.String()+" "+c.want+" healthy")
			}
		})
	}
}

func TestRefusalsAreAtomicAndVaryInWording(t *testing.T) {
	sim, group, a := setUp(t, elbsim.Options{}, elbsim.GroupOptions{})
	outside := elbsim.Target{ID: "100.64.0.1", Port: 80}
	wordings := map[string]bool{}
	for range 3 {
		err := a.register(inside, outside)
		wantCode(t, err, "ValidationError")
		_, message, _ := strings.Cut(err.Error(), "ValidationError")
		wordings[message] = true
	}
	equal(t, len(wordings), 3)
	check(t, group.Holds())

	sim.Configure(func(o *elbsim.Options) { o.DeregisterNeedsZone, o.MaxBatch = true, 1 })
	wantCode(t, a.deregister(outside), "ValidationError")
	sim.AddSubnet(elbsim.DefaultVPC, elbsim.Subnet{CIDR: "100.64.0.0/24"})
	wantCode(t, a.register(inside, outside), "ValidationError")
	check(t, a.register(outside))
}

func TestInstanceRules(t *testing.T) {
	sim, _, a := setUp(t, elbsim.Options{}, elbsim.GroupOptions{Type: elbsim.InstanceTargets})
	sim.AddInstance(elbsim.Instance{ID: "i-good"})
	sim.AddInstance(elbsim.Instance{ID: "i-stopped", Stopped: true})
	sim.AddInstance(elbsim.Instance{ID: "i-elsewhere", VPC: sim.AddVPC(elbsim.VPC{})})
	good := elbsim.Target{ID: "i-good"}
	for _, id := range []string{"i-stopped", "i-elsewhere", "i-missing"} {
		refusal, ok := errors.AsType[*types.InvalidTargetException](a.register(good, elbsim.Target{ID: id}))
		if !ok || !strings.Contains(*refusal.Message, id) || strings.Contains(*refusal.Message, good.ID) {
			t.Errorf("%s: got %v", id, refusal)
		}
	}
	wantCode(t, a.register(elbsim.Target{ID: "i-good", Zone: "eu-west-1a"}), "ValidationError")
	v6 := sim.AddGroup(elbsim.GroupOptions{Type: elbsim.InstanceTargets, IPv6: true})
	wantCode(t, newAPI(t, sim.AWSConfig(), v6.ARN).register(good), "InvalidTarget")

	check(t, a.register(good))
	a.wantHealth(t, "i-good:80 healthy")
	sim.RemoveInstance("i-good")
	a.wantHealth(t, "i-good:80 unused Target.InvalidState")
}

func TestStates(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		group elbsim.GroupOptions
		want  string
	}{
		{elbsim.GroupOptions{LoadBalancer: elbsim.NoLoadBalancer}, "unused Target.NotInUse"},
		{elbsim.GroupOptions{Zones: []string{"eu-west-1b"}}, "unused Target.NotInUse"},
		{elbsim.GroupOptions{HealthCheckDisabled: true}, "unavailable Target.HealthCheckDisabled"},
		{elbsim.GroupOptions{StartLag: time.Hour}, "initial Elb.RegistrationInProgress"},
		{elbsim.GroupOptions{ManualHealth: true}, "initial Elb.InitialHealthChecking"},
	} {
		t.Run(c.want, func(t *testing.T) {
			_, group, a := setUp(t, elbsim.Options{}, c.group)
			check(t, a.register(inside))
			a.wantHealth(t, "10.0.0.5:8080 eu-west-1a "+c.want)

			group.SetHealth(inside, elbsim.Health{State: elbsim.Unhealthy, Reason: "Target.Timeout"})
			a.wantHealth(t, "10.0.0.5:8080 eu-west-1a unhealthy Target.Timeout")
			group.Deregister(inside)
			group.Register(inside)
			a.wantHealth(t, "10.0.0.5:8080 eu-west-1a "+c.want)
		})
	}
}

func TestAGroupWithNoLoadBalancerDoesNotDrain(t *testing.T) {
	_, _, a := setUp(t, elbsim.Options{}, elbsim.GroupOptions{LoadBalancer: elbsim.NoLoadBalancer})
	check(t, a.register(inside, inside2))
	check(t, a.deregister(inside))
	a.wantHealth(t, "10.0.64.5:8080 eu-west-1b unused Target.NotInUse")
}

func TestQuotas(t *testing.T) {
	sim, _, a := setUp(t, elbsim.Options{DrainingCountsTowardQuota: true}, elbsim.GroupOptions{Quota: 1})
	wantCode(t, a.register(inside, inside2), "TooManyTargets")
	check(t, a.register(inside))
	check(t, a.register(inside))
	check(t, a.deregister(inside))
	wantCode(t, a.register(inside2), "TooManyTargets")
	sim.Configure(func(o *elbsim.Options) { o.DrainingCountsTowardQuota = false })
	check(t, a.register(inside2))

	nlb := sim.AddGroup(elbsim.GroupOptions{LoadBalancer: elbsim.NLB})
	for i := range 500 {
		nlb.Register(elbsim.Target{ID: fmt.Sprintf("10.0.%d.%d", 1+i/250, i%250)})
	}
	a = newAPI(t, sim.AWSConfig(), nlb.ARN)
	wantCode(t, a.register(inside), "TooManyTargets")
	nlb.Configure(func(o *elbsim.GroupOptions) { o.NLBCrossZone = true })
	wantCode(t, a.register(inside2), "TooManyTargets")
	nlb.Configure(func(o *elbsim.GroupOptions) { o.NLBCrossZone = false })
	check(t, a.register(inside2))
}
