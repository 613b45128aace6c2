package elbsim

import (
	"cmp"
	"context"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"golang.org/x/time/rate"
)

// Defaults for whatever names no account, region or caller.
const (
	DefaultAccount   = "123456789012"
	DefaultRegion    = "eu-west-1"
	DefaultAccessKey = "AKIDDEFAULT"
)

// Bucket is a token bucket, kept for each account and region. The zero value never throttles.
type Bucket struct {
	Burst     int
	PerSecond float64
}

// Options configure a simulator. The zero value answers at once and never throttles.
type Options struct {
	// Account owns DefaultVPC and every access key that is not otherwise known.
	Account string
	// Backends maps a target to the loopback server that stands in for it.
	Backends func(id string, port int32) (address string, ok bool)
	// Reachable is a range that Backends may name besides loopback. It is for the node lab, whose
	// network has no link to the machine's.
	Reachable netip.Prefix
	// CreatedGroups holds what CreateTargetGroup has no parameter for, such as the lags and the probes.
	CreatedGroups GroupOptions

	// Latency is the round trip: half passes before a call arrives, and half after.
	Latency time.Duration
	// Writes and Reads limit ELBv2 calls of each kind, and Total all of them together.
	Writes, Reads, Total, EC2Reads Bucket
	// ThrottleCode defaults to "Throttling". AWS's guide says "ThrottlingException".
	ThrottleCode string
	// ReadLag makes ELBv2 reads show the groups as they were this long ago.
	ReadLag time.Duration
	// PageSize caps each page of a listing, whatever the caller asks for.
	PageSize int
	// RuleQuota is the most inbound rules of a security group. It defaults to 60.
	RuleQuota int

	// Where AWS's behaviour is unconfirmed, these choose the other reading.

	// MaxBatch, if set, refuses a write that names more targets.
	MaxBatch int
	// PartialBatches registers the good targets of a call that is refused for others.
	PartialBatches bool
	// ZoneFollowsLast moves a registered target to the zone that a later registration names.
	ZoneFollowsLast bool
	// DrainingCountsTowardQuota makes a draining target keep its slot.
	DrainingCountsTowardQuota bool
	// DeregisterNeedsZone refuses to deregister an address outside the VPC without its zone.
	DeregisterNeedsZone bool
	// ForeignARNNotFound answers an ARN of another account or region with TargetGroupNotFound,
	// in place of ValidationError.
	ForeignARNNotFound bool
}

// Sim is a running simulator. All of its methods, and its groups', are safe for concurrent use.
type Sim struct {
	// URL is the endpoint of all three APIs.
	URL string

	life    context.Context
	end     context.CancelFunc
	probers sync.WaitGroup
	client  *http.Client

	mu        sync.Mutex
	opts      Options
	servers   []*httptest.Server
	vpcs      []*VPC
	instances []Instance
	groups    []*Group
	vms       map[Target]string
	roles     map[string]Role
	callers   map[string]identity
	buckets   map[bucketKey]*rate.Limiter
	faults    []*activeFault
	calls     Calls
	refusals  int

	interfaces     []Interface
	securityGroups []*SecurityGroup
	rulesMade      int
}

// New starts a simulator on loopback. The caller closes it.
func New(opts Options) *Sim {
	opts.Account = cmp.Or(opts.Account, DefaultAccount)
	s := &Sim{
		opts:    opts,
		client:  newClient(),
		vms:     map[Target]string{},
		roles:   map[string]Role{},
		callers: map[string]identity{},
		buckets: map[bucketKey]*rate.Limiter{},
	}
	s.life, s.end = context.WithCancel(context.Background())
	s.AddVPC(VPC{
		ID:    DefaultVPC,
		CIDRs: []string{"10.0.0.0/16", "fd00:10::/56"},
		Subnets: []Subnet{
			{CIDR: "10.0.0.0/18", IPv6CIDR: "fd00:10::/64"},
			{CIDR: "10.0.64.0/18"},
			{CIDR: "10.0.128.0/18"},
		},
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.URL = s.listen(http.HandlerFunc(s.serveAPI)).URL
	return s
}

// Run starts a simulator that closes when the test ends.
func Run(t testing.TB, opts Options) *Sim {
	s := New(opts)
	t.Cleanup(s.Close)
	return s
}

// Close stops the APIs, the load balancers and the load generators.
func (s *Sim) Close() {
	s.end()
	s.probers.Wait()
	s.mu.Lock()
	servers := s.servers
	s.mu.Unlock()
	for _, server := range servers {
		server.Close()
	}
}

// Configure changes the options of a running simulator.
func (s *Sim) Configure(change func(*Options)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.opts)
}

// listen starts a server that closes with the simulator. The caller holds the lock.
func (s *Sim) listen(handler http.Handler) *httptest.Server {
	server := httptest.NewServer(handler)
	s.servers = append(s.servers, server)
	return server
}

// Env returns the environment that points an AWS SDK here. It names no region.
func (s *Sim) Env() []string { return s.EnvAs(DefaultAccessKey) }

// EnvAs is Env with an access key of the caller's choice, by which the call log tells callers apart.
func (s *Sim) EnvAs(accessKey string) []string { return env(s.URL, accessKey) }

// AWSConfig returns an SDK configuration for the default caller and region, with no retries.
func (s *Sim) AWSConfig() aws.Config { return awsConfig(s.URL) }

const secretKey = "simulated"

func env(url, accessKey string) []string {
	return []string{
		"AWS_ENDPOINT_URL=" + url,
		"AWS_ACCESS_KEY_ID=" + accessKey,
		"AWS_SECRET_ACCESS_KEY=" + secretKey,
		"AWS_EC2_METADATA_DISABLED=true",
		"AWS_CONFIG_FILE=" + os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}
}

func awsConfig(url string) aws.Config {
	return aws.Config{
		Region:       DefaultRegion,
		BaseEndpoint: &url,
		Credentials:  credentials.NewStaticCredentialsProvider(DefaultAccessKey, secretKey, ""),
		Retryer:      func() aws.Retryer { return aws.NopRetryer{} },
	}
}

// sleep waits for d, or until the simulator closes.
func (s *Sim) sleep(d time.Duration) {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-s.life.Done():
		}
	}
}
