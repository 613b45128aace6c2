package elbsim

import (
	"slices"
	"time"
)

// Action is an API operation.
type Action string

const (
	RegisterTargets                Action = "RegisterTargets"
	DeregisterTargets              Action = "DeregisterTargets"
	CreateTargetGroup              Action = "CreateTargetGroup"
	DeleteTargetGroup              Action = "DeleteTargetGroup"
	DescribeTargetHealth           Action = "DescribeTargetHealth"
	DescribeTargetGroups           Action = "DescribeTargetGroups"
	DescribeTargetGroupAttributes  Action = "DescribeTargetGroupAttributes"
	DescribeLoadBalancers          Action = "DescribeLoadBalancers"
	DescribeLoadBalancerAttributes Action = "DescribeLoadBalancerAttributes"
	DescribeTags                   Action = "DescribeTags"

	DescribeSubnets           Action = "DescribeSubnets"
	DescribeAvailabilityZones Action = "DescribeAvailabilityZones"
	DescribeInstances         Action = "DescribeInstances"
	DescribeVpcs              Action = "DescribeVpcs"
	DescribeInternetGateways  Action = "DescribeInternetGateways"
	DescribeSecurityGroups    Action = "DescribeSecurityGroups"

	AssumeRole        Action = "AssumeRole"
	GetCallerIdentity Action = "GetCallerIdentity"
)

func (a Action) writes() bool {
	return a == RegisterTargets || a == DeregisterTargets || a == CreateTargetGroup || a == DeleteTargetGroup
}

// Call is one request to an API.
type Call struct {
	// Time is when it arrived, after the first half of the latency.
	Time time.Time
	// AccessKey is the caller's. For an assumed role it is the key that assumed Role.
	AccessKey, Role string
	Account, Region string
	Action          Action
	// Group is the ARN that the call named, if it named exactly one.
	Group string
	// Targets are as they were sent, zones included.
	Targets []Target
	// Applied is whether the call was carried out, even if its reply was then lost.
	Applied bool
	// Error is the code that was sent back, if any.
	Error string
}

// Throttled reports whether the call was refused for lack of a token.
func (c Call) Throttled() bool {
	return c.Error == "Throttling" || c.Error == "ThrottlingException" || c.Error == "RequestLimitExceeded"
}

// Calls is a log, in order of arrival.
type Calls []Call

// Calls returns every call so far.
func (s *Sim) Calls() Calls {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.calls)
}

// Where keeps the calls that pass a test.
func (cs Calls) Where(keep func(Call) bool) Calls {
	var kept Calls
	for _, c := range cs {
		if keep(c) {
			kept = append(kept, c)
		}
	}
	return kept
}

// Of keeps the calls of some actions.
func (cs Calls) Of(actions ...Action) Calls {
	return cs.Where(func(c Call) bool { return slices.Contains(actions, c.Action) })
}

// Writes keeps the registrations and deregistrations.
func (cs Calls) Writes() Calls { return cs.Of(RegisterTargets, DeregisterTargets) }

// Applied keeps the calls that were carried out.
func (cs Calls) Applied() Calls { return cs.Where(func(c Call) bool { return c.Applied }) }

// By keeps one caller's calls.
func (cs Calls) By(accessKey string) Calls {
	return cs.Where(func(c Call) bool { return c.AccessKey == accessKey })
}

// Since keeps the calls that arrived at or after t.
func (cs Calls) Since(t time.Time) Calls {
	return cs.Where(func(c Call) bool { return !c.Time.Before(t) })
}

// Targets returns each "id:port" that the calls named, in order and with repeats.
func (cs Calls) Targets() []string {
	var targets []string
	for _, c := range cs {
		for _, t := range c.Targets {
			targets = append(targets, t.String())
		}
	}
	return targets
}
