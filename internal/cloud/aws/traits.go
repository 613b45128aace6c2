package aws

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"k8s.io/utils/ptr"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// Traits implements cloud.Backend.
func (c *Cloud) Traits(ref cloud.Ref) cloud.Traits {
	account, region := accountOf(ref)
	return cloud.Traits{
		PoolName:    groupName,
		NamePattern: namePattern,
		DrainDelay:  c.drainDelay,
		// AWS states no limit, and rejects much larger calls now and then.
		MaxBatch:     200,
		MaxDescribed: maxDescribed,
		// AWS rations calls by account and region.
		Budget:    "aws/" + account + "/" + region,
		Limits:    c.limits(account, region),
		Timings:   timings,
		Drains:    true,
		Advice:    advice,
		Misplaced: misplaced,
		Caution:   caution,
		// An NLB takes a zone with no healthy target out of DNS.
		MayBeZoned: func(info cloud.Info) bool { return info.Balancer == v1beta1.BalancerApplication && !info.Detached },
		Absent:     cloud.Ref{Name: "hawser-check-no-such-group", Region: cmp.Or(os.Getenv("AWS_REGION"), "us-east-1")},
		// The address is reserved for documentation. ELBv2 has no dry run.
		Impossible: cloud.Target{ID: "192.0.2.1", Port: 9},
	}
}

var timings = cloud.Timings{
	// Reads are eventually consistent, and AWS states no bound. Believing a registration for too short a time
	// only repeats it, so that lag is the shortest.
	RegisterLag:   4 * time.Second,
	DeregisterLag: 10 * time.Second,
	HealthLag:     15 * time.Second,
	// The default check fails after two tries, 30 seconds apart, with a timeout of up to 10 seconds.
	FailAfter: 70 * time.Second,
	// A request that was given up after callTimeout may still be on its way, or queued at AWS.
	LateBy: 2 * time.Minute,
	// The highest deregistration delay that a target group can have.
	LongestDrain: time.Hour,
	// An NLB can take minutes to register a target.
	FirstChecks: 5 * time.Minute,
}

// Parse implements cloud.Backend.
func (*Cloud) Parse(spec *v1beta1.TargetBindingSpec) (cloud.Ref, cloud.Placement, *problem.Error) {
	pool := spec.AWS
	ref := cloud.Ref{Access: cloud.Access{RoleARN: strings.TrimSpace(pool.RoleARN), ExternalID: pool.ExternalID}}
	placement := cloud.Placement{Zone: pool.Zone}
	if name := strings.TrimSpace(pool.TargetGroupName); name != "" && pool.TargetGroupARN == "" {
		ref.Name, ref.Region = name, strings.TrimSpace(pool.Region)
		return ref, placement, nil
	}
	arn, err := cloud.ParseGroupARN(pool.TargetGroupARN)
	ref.ID = arn.Text
	return ref, placement, err
}

func groupName(id string) string {
	arn, _ := cloud.ParseGroupARN(id)
	return arn.Name
}

func namePattern(arns string) (names string, possible bool) {
	_, rest, found := strings.Cut(arns, "targetgroup/")
	if !found {
		head, _, wild := strings.Cut(arns, "*")
		return "*", wild && (head == "" || strings.HasPrefix(head, "arn:"))
	}
	names, _, _ = strings.Cut(rest, "/")
	return names, true
}

func (c *Cloud) drainDelay(balancer v1beta1.Balancer) time.Duration {
	if balancer == v1beta1.BalancerApplication {
		// An ALB is documented to stop at once, yet requests are seen to reach draining targets.
		return ptr.Deref(c.delays.ALB, 30*time.Second)
	}
	// An NLB has been measured to open new connections for two minutes after a deregistration.
	// While the kind is unknown, too long is the safe side.
	return ptr.Deref(c.delays.NLB, 180*time.Second)
}

// misplaced leaves alone the addresses inside the VPC, which are given no zone. Auto takes either kind of zone.
func misplaced(zone string, placement cloud.Placement) bool {
	return placement.Zone == v1beta1.ZoneNode && zone == "all" ||
		placement.Zone == v1beta1.ZoneAll && zone != "" && zone != "all"
}

// caution is for targets outside the VPC, which are the ones with the zone "all".
func caution(zone string, info cloud.Info) (reason, message string) {
	if zone != "all" || info.Warning == "" {
		return "", ""
	}
	return "OutsideVPC", info.Warning
}

func advice(member cloud.Member, info cloud.Info) string {
	if member.Reason != string(types.TargetHealthReasonEnumTimeout) {
		return ""
	}
	sources := cmp.Or(info.CheckSources,
		"the load balancer's security group, or from the CIDR ranges of its subnets if it is in another VPC")
	return fmt.Sprintf("%s. In its security group, or with aws.networking, allow port %d on the target from %s",
		cmp.Or(member.Message, "Health checks time out"), cmp.Or(info.CheckPort, member.Port), sources)
}

// detached reports whether a target is unused because its group has no load balancer. One reason code
// covers both this and a zone that is not enabled, and only the message tells them apart.
func detached(health types.TargetHealth) bool {
	if health.Reason != types.TargetHealthReasonEnumNotInUse {
		return false
	}
	return health.Description == nil || !strings.Contains(strings.ToLower(*health.Description), "zone")
}
