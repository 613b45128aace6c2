// Package aws reaches ELBv2 target groups. SDK types stop here.
package aws

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	sdkconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/problem"
)

// callTimeout bounds a call, so that a hanging one holds up its pool for no longer.
const callTimeout = 10 * time.Second

// Cloud is the cloud.Backend for AWS. It serves groups in any mix of accounts, regions and partitions.
type Cloud struct {
	named     map[string]config.Credentials
	subnetTTL time.Duration
	delays    config.DrainDelays
	budgets   []config.Budget
	log       *slog.Logger

	mu       sync.Mutex
	bases    map[string]base
	sessions map[sessionKey]*session
	// warned holds the topics that warnOnce has logged, for each identity.
	warned sync.Map
	// placers has one for each group that had a registration lately, by ARN.
	placers cloud.Notes[string, placer]
}

// New returns a Cloud. It reads no credentials until they are needed.
func New(cfg *config.Config, log *slog.Logger) *Cloud {
	return &Cloud{
		named: cfg.Credentials, subnetTTL: cfg.AWS.SubnetCacheTTL, delays: cfg.DrainDelays, log: log,
		budgets: cfg.AWS.Budgets,
		bases:   map[string]base{}, sessions: map[sessionKey]*session{},
	}
}

// base is a loaded configuration, which the sessions of several roles share.
type base struct {
	sdk.Config
	files fileDigest
}

type sessionKey struct {
	cloud.Access
	region string
}

// call is the form of every operation of the SDK.
type call[Input, Output, Options any] = func(context.Context, *Input, ...func(*Options)) (*Output, error)

// elbAPI and ec2API list every call that Hawser makes. They hold functions and not the clients:
// behind an interface, all of the EC2 client's 700 methods would be linked in.
type elbAPI struct {
	DescribeTargetHealth  call[elb.DescribeTargetHealthInput, elb.DescribeTargetHealthOutput, elb.Options]
	RegisterTargets       call[elb.RegisterTargetsInput, elb.RegisterTargetsOutput, elb.Options]
	DeregisterTargets     call[elb.DeregisterTargetsInput, elb.DeregisterTargetsOutput, elb.Options]
	DescribeTargetGroups  call[elb.DescribeTargetGroupsInput, elb.DescribeTargetGroupsOutput, elb.Options]
	DescribeLoadBalancers call[elb.DescribeLoadBalancersInput, elb.DescribeLoadBalancersOutput, elb.Options]

	DescribeTargetGroupAttributes call[
		elb.DescribeTargetGroupAttributesInput, elb.DescribeTargetGroupAttributesOutput, elb.Options]
}

type ec2API struct {
	DescribeSubnets           call[ec2.DescribeSubnetsInput, ec2.DescribeSubnetsOutput, ec2.Options]
	DescribeAvailabilityZones call[ec2.DescribeAvailabilityZonesInput, ec2.DescribeAvailabilityZonesOutput, ec2.Options]
}

// session is one identity in one region.
type session struct {
	cloud       *Cloud
	key         sessionKey
	files       fileDigest
	credentials sdk.CredentialsProvider
	elb         elbAPI
	ec2         ec2API
	firewall    firewallAPI

	mu       sync.Mutex
	networks map[string]*cached[network]
	zones    cached[map[string]string]
	deniedAt map[string]time.Time
}

// keyOf returns the session that reaches a group.
func keyOf(ref cloud.Ref) sessionKey {
	_, region := accountOf(ref)
	return sessionKey{ref.Access, region}
}

// open returns a session whose credentials are at hand, so that a failure to
// get them is never taken for a write of unknown outcome.
func (c *Cloud) open(ctx context.Context, key sessionKey) (*session, error) {
	s, err := c.session(ctx, key)
	if err != nil {
		return nil, err
	}
	if _, err := s.credentials.Retrieve(ctx); err != nil {
		return nil, credentialsError(key.Access, err)
	}
	return s, nil
}

func (c *Cloud) session(ctx context.Context, key sessionKey) (*session, error) {
	named := &config.AWSCredentials{}
	if key.Credentials != "" {
		named = c.named[key.Credentials].AWS
		if named == nil {
			return nil, problem.Errorf(problem.Invalid, "UnknownCredentials",
				"the configuration has no AWS credentials named %q; "+
					"add credentials.%[1]s.aws, or correct spec.credentials", key.Credentials)
		}
	}
	files := digestFiles(named)
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.sessions[key]; s != nil && s.files == files {
		return s, nil
	}
	region := key.region
	if region == "" {
		cfg, err := c.load(ctx, named, "", files)
		if err != nil {
			return nil, err
		}
		region = cfg.Region
		if region == "" {
			return nil, invalidPool(
				"a target group's name needs a region; set spec.aws.region, or AWS_REGION for Hawser",
			)
		}
	}
	// Loaded for each region, since web identity and profiles call STS in the configuration's own.
	cfg, err := c.load(ctx, named, region, files)
	if err != nil {
		return nil, err
	}
	cfg = assume(cfg, named.RoleARN, named.ExternalID)
	cfg = assume(cfg, key.RoleARN, key.ExternalID)
	// The engine retries, within its budget.
	cfg.Retryer = func() sdk.Retryer { return sdk.NopRetryer{} }
	balancing, compute := elb.NewFromConfig(cfg), ec2.NewFromConfig(cfg)
	s := &session{
		cloud:       c,
		key:         sessionKey{key.Access, region},
		files:       files,
		credentials: cfg.Credentials,
		elb: elbAPI{
			DescribeTargetHealth:  balancing.DescribeTargetHealth,
			RegisterTargets:       balancing.RegisterTargets,
			DeregisterTargets:     balancing.DeregisterTargets,
			DescribeTargetGroups:  balancing.DescribeTargetGroups,
			DescribeLoadBalancers: balancing.DescribeLoadBalancers,

			DescribeTargetGroupAttributes: balancing.DescribeTargetGroupAttributes,
		},
		ec2: ec2API{
			DescribeSubnets:           compute.DescribeSubnets,
			DescribeAvailabilityZones: compute.DescribeAvailabilityZones,
		},
		firewall: newFirewallAPI(compute),
		networks: map[string]*cached[network]{},
		deniedAt: map[string]time.Time{},
	}
	s.zones.ttl, s.zones.load = time.Hour, s.loadZones
	c.sessions[key] = s
	return s, nil
}

func (c *Cloud) load(
	ctx context.Context, named *config.AWSCredentials, region string, files fileDigest,
) (sdk.Config, error) {
	id := named.Profile + "\x00" + named.CredentialsFile + "\x00" + region
	if loaded, ok := c.bases[id]; ok && loaded.files == files {
		return loaded.Config, nil
	}
	options := []func(*sdkconfig.LoadOptions) error{sdkconfig.WithRegion(region)}
	if named.Profile != "" || named.CredentialsFile != "" {
		// Naming a profile makes it win over keys in the environment.
		options = append(options, sdkconfig.WithSharedConfigProfile(cmp.Or(named.Profile, "default")))
	}
	if named.CredentialsFile != "" {
		options = append(options, sdkconfig.WithSharedCredentialsFiles([]string{named.CredentialsFile}))
	}
	cfg, err := sdkconfig.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return cfg, denied("the AWS configuration cannot be loaded: %v", err)
	}
	c.bases[id] = base{cfg, files}
	return cfg, nil
}

func assume(cfg sdk.Config, role, externalID string) sdk.Config {
	if role == "" {
		return cfg
	}
	provider := stscreds.NewAssumeRoleProvider(sts.NewFromConfig(cfg), role, func(o *stscreds.AssumeRoleOptions) {
		o.RoleSessionName, o.Duration = "hawser", time.Hour
		if externalID != "" {
			o.ExternalID = &externalID
		}
	})
	renewEarly := func(o *sdk.CredentialsCacheOptions) { o.ExpiryWindow = time.Minute }
	cfg.Credentials = sdk.NewCredentialsCache(provider, renewEarly)
	return cfg
}

// retryDenied is how long a denied optional call is left out.
const retryDenied = 10 * time.Minute

// optional makes a call that Hawser can do without. It returns false if that is not allowed, and says so once.
func (s *session) optional(action, without string, try func() error) (allowed bool, err error) {
	s.mu.Lock()
	at, wasDenied := s.deniedAt[action]
	s.mu.Unlock()
	if wasDenied && time.Since(at) < retryDenied {
		return false, nil
	}
	err = try()
	if !forbidden(err) {
		return true, err
	}
	s.mu.Lock()
	s.deniedAt[action] = time.Now()
	s.mu.Unlock()
	s.warnOnce(action, "an optional AWS permission is missing; carrying on without it",
		"action", action, "effect", without)
	return false, nil
}

func (s *session) warnOnce(topic, message string, args ...any) {
	type key struct {
		cloud.Access
		topic string
	}
	_, warned := s.cloud.warned.LoadOrStore(key{s.key.Access, topic}, true)
	if !warned {
		s.cloud.log.Warn(message, append(args, "identity", cmp.Or(s.key.RoleARN, s.key.Credentials, "default"))...)
	}
}
