package model

import "fmt"

// Feature is something that only some clouds and modules can do. Its value names it in messages.
type Feature string

// The features.
const (
	Expressions      Feature = "regular expressions"
	PathRewrites     Feature = "rewriting a path"
	HostRewrites     Feature = "rewriting the host"
	BackendTLS       Feature = "TLS to a backend"
	BackendCAs       Feature = "checking a backend's certificate"
	BackendHTTP2     Feature = "HTTP/2 to a backend"
	TargetTypes      Feature = "choosing the target type"
	CookieAffinity   Feature = "session affinity by a cookie"
	ClientIPAffinity Feature = "session affinity by the client's address"
	TLSVersions      Feature = "choosing a listener's TLS versions"
	ClientCAs        Feature = "checking a client's certificate against a CA"
	// These are what Services of type LoadBalancer ask for.
	PortTLS          Feature = "ending TLS on a Service's port"
	PortHTTP         Feature = "adding X-Forwarded-For on a Service's port"
	PortSources      Feature = "source ranges for each port"
	CheckPorts       Feature = "a health check on another port"
	NoChecks         Feature = "a pool without a health check"
	MonitorTimings   Feature = "timing the health checks"
	DualStack        Feature = "addresses of both IP families"
	Subnets          Feature = "choosing the subnets"
	Allocations      Feature = "Elastic IP addresses"
	PrivateAddresses Feature = "choosing a private address"
	FloatingNetworks Feature = "choosing the floating network"
	CrossZone        Feature = "cross-zone load balancing"
	// These are what the AWS Load Balancer Controller's annotations ask for.
	Actions      Feature = "actions in annotations"
	OwnPorts     Feature = "ports for one Ingress of a group"
	RuleOrders   Feature = "an order of rules"
	IdleTimeouts Feature = "one idle timeout"
	TLSPolicies  Feature = "choosing a TLS policy"
	// MutualAuthentication is a trust store that exists, or passing a client's certificate on unchecked.
	MutualAuthentication Feature = "letting a client in whose certificate only the backend checks"
	WebACLs              Feature = "a web ACL"
)

// Support is what a driver says of a feature.
type Support struct {
	// Input is the name by which the module reads it, if the module has a part in it. A copy of an earlier module does
	// not have that name, and would overlook the feature without an error.
	Input string
	// Refusal is why it cannot be had.
	Refusal error
}

// Features are those that a driver has something to say of. A template without a driver has none.
type Features map[Feature]Support

// Require returns why a feature cannot be had, or nil.
func (f Features) Require(feature Feature) error {
	support, known := f[feature]
	if !known {
		return fmt.Errorf("this load balancer's cloud or template does not support %s", feature)
	}
	return support.Refusal
}

// Has reports whether a feature can be had.
func (f Features) Has(feature Feature) bool { return f.Require(feature) == nil }
