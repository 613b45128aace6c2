package elbsim

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"time"
)

// service is the name under which requests are signed.
type service string

const (
	serviceELB service = "elasticloadbalancing"
	serviceEC2 service = "ec2"
	serviceSTS service = "sts"
)

type operation struct {
	service service
	// run is called with the simulator's lock held.
	run func(*Sim, *request) ([]element, error)
}

var operations = map[Action]operation{
	RegisterTargets:                {serviceELB, (*Sim).registerTargets},
	DeregisterTargets:              {serviceELB, (*Sim).deregisterTargets},
	CreateTargetGroup:              {serviceELB, (*Sim).createTargetGroup},
	DeleteTargetGroup:              {serviceELB, (*Sim).deleteTargetGroup},
	DescribeTargetHealth:           {serviceELB, (*Sim).describeTargetHealth},
	DescribeTargetGroups:           {serviceELB, (*Sim).describeTargetGroups},
	DescribeTargetGroupAttributes:  {serviceELB, (*Sim).describeTargetGroupAttributes},
	DescribeLoadBalancers:          {serviceELB, (*Sim).describeLoadBalancers},
	DescribeLoadBalancerAttributes: {serviceELB, (*Sim).describeLoadBalancerAttributes},
	DescribeTags:                   {serviceELB, (*Sim).describeTags},
	DescribeSubnets:                {serviceEC2, (*Sim).describeSubnets},
	DescribeAvailabilityZones:      {serviceEC2, (*Sim).describeAvailabilityZones},
	DescribeInstances:              {serviceEC2, (*Sim).describeInstances},
	DescribeVpcs:                   {serviceEC2, (*Sim).describeVpcs},
	DescribeInternetGateways:       {serviceEC2, (*Sim).describeInternetGateways},
	CreateSecurityGroup:            {serviceEC2, (*Sim).createSecurityGroup},
	DeleteSecurityGroup:            {serviceEC2, (*Sim).deleteSecurityGroup},
	DescribeSecurityGroups:         {serviceEC2, (*Sim).describeSecurityGroups},
	DescribeNetworkInterfaces:      {serviceEC2, (*Sim).describeNetworkInterfaces},
	DescribeSecurityGroupRules:     {serviceEC2, (*Sim).describeSecurityGroupRules},
	AuthorizeIngress:               {serviceEC2, (*Sim).authorizeIngress},
	RevokeIngress:                  {serviceEC2, (*Sim).revokeIngress},
	UpdateRuleDescriptions:         {serviceEC2, (*Sim).updateRuleDescriptions},
	CreateTags:                     {serviceEC2, (*Sim).createTags},
	DeleteTags:                     {serviceEC2, (*Sim).deleteTags},
	AssumeRole:                     {serviceSTS, (*Sim).assumeRole},
	GetCallerIdentity:              {serviceSTS, (*Sim).getCallerIdentity},
}

type request struct {
	Call
	service service
	form    url.Values
	// signingKey differs from AccessKey for an assumed role.
	signingKey string
	caller     identity
	// now is when the call is carried out.
	now time.Time
}

// credentialScope reads the caller, region and service. The signature itself is not checked.
var credentialScope = regexp.MustCompile(`Credential=([^/]+)/\d+/([^/]+)/([^/]+)/`)

func (s *Sim) serveAPI(w http.ResponseWriter, httpRequest *http.Request) {
	scope := credentialScope.FindStringSubmatch(httpRequest.Header.Get("Authorization"))
	if scope == nil || httpRequest.ParseForm() != nil {
		writeError(w, serviceELB, refuse("MissingAuthenticationToken", "The request is not a signed query"))
		return
	}
	r := &request{signingKey: scope[1], service: service(scope[3]), form: httpRequest.Form}
	r.Region, r.Action, r.Targets = scope[2], Action(r.form.Get("Action")), r.targets()
	r.Group = r.form.Get("TargetGroupArn")
	if arns := r.list("TargetGroupArns.member"); len(arns) == 1 {
		r.Group = arns[0]
	}

	s.mu.Lock()
	oneWay := s.opts.Latency / 2
	s.mu.Unlock()
	s.sleep(oneWay)
	index, fault := s.arrive(r)
	if !s.hold(httpRequest.Context(), fault) {
		panic(http.ErrAbortHandler)
	}
	result, err := s.execute(r, index, fault.Fault)
	s.sleep(oneWay)

	switch {
	case fault.LoseReply:
		panic(http.ErrAbortHandler)
	case err != nil:
		writeError(w, r.service, err)
	default:
		writeResult(w, r.service, r.Action, result)
	}
}

// arrive logs the call, and returns its place in the log and the fault that hits it.
func (s *Sim) arrive(r *request) (int, *activeFault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r.caller = s.identify(r.signingKey)
	r.Time, r.AccessKey, r.Role, r.Account = time.Now(), r.caller.accessKey, r.caller.role, r.caller.account
	s.calls = append(s.calls, r.Call)
	return len(s.calls) - 1, s.faultFor(r.Call)
}

// hold applies a fault's delay and hang, and reports whether the call should still be carried out.
func (s *Sim) hold(caller context.Context, fault *activeFault) bool {
	s.sleep(fault.Delay)
	if !fault.Hang {
		return true
	}
	select {
	case <-fault.removed:
		return true
	case <-caller.Done():
	case <-s.life.Done():
	}
	return false
}

func (s *Sim) execute(r *request, index int, fault Fault) ([]element, *apiError) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r.now = time.Now()
	result, err := s.dispatch(r, fault)
	if err == nil {
		s.calls[index].Applied = true
		return result, nil
	}
	refusal, ok := errors.AsType[*apiError](err)
	if !ok {
		refusal = refuse("InternalFailure", "%v", err)
	}
	s.calls[index].Error = refusal.code
	return nil, refusal
}

func (s *Sim) dispatch(r *request, fault Fault) ([]element, error) {
	op, known := operations[r.Action]
	if !known || op.service != r.service {
		return nil, refuse("InvalidAction", "The simulator has no action %s:%s", r.service, r.Action)
	}
	if !r.caller.expires.IsZero() && r.now.After(r.caller.expires) {
		return nil, refuse("ExpiredToken", "The security token included in the request is expired")
	}
	if err := s.throttle(r); err != nil {
		return nil, err
	}
	if fault.Code != "" {
		return nil, fault.refusal()
	}
	if r.form.Get("DryRun") == "true" {
		return nil, refuse("DryRunOperation", "Request would have succeeded, but DryRun flag is set.")
	}
	return op.run(s, r)
}
