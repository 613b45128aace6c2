package model

import (
	"cmp"
	"maps"
	"slices"
)

// Options say how a load balancer reaches a pool's members, and how it picks one.
type Options struct {
	// TLS encrypts the way to the members. Their certificates are checked only if there is a CA.
	TLS     bool        `json:"tls,omitempty"`
	CA      CA          `json:"ca,omitempty"`
	Version HTTPVersion `json:"version,omitempty"`
	// TargetType is empty for the class's own.
	TargetType TargetType `json:"targetType,omitempty"`
	Affinity   Affinity   `json:"affinity,omitzero"`
	// IPv6 is set for a Network Load Balancer's pool of such addresses. KeepsSource says whether its targets see the
	// client's address: it is "true", "false", or empty for AWS's default.
	IPv6        bool   `json:"ipv6,omitempty"`
	KeepsSource string `json:"keepsSource,omitempty"`
}

// HTTPVersion is empty for HTTP/1.1.
type HTTPVersion string

// The other versions.
const (
	HTTP2 HTTPVersion = "HTTP2"
	GRPC  HTTPVersion = "GRPC"
)

// TargetType says whether an ALB's targets are pods or nodes.
type TargetType string

// The types, in AWS's words.
const (
	TargetIP       TargetType = "ip"
	TargetInstance TargetType = "instance"
)

// Affinity keeps a client with one member. The zero value does not.
type Affinity struct {
	By AffinityKind `json:"by"`
	// Seconds is how long a cookie lasts, or 0 for the cloud's default.
	Seconds int `json:"seconds,omitempty"`
}

// AffinityKind is what a client is known by.
type AffinityKind string

// The kinds.
const (
	ByCookie   AffinityKind = "Cookie"
	ByClientIP AffinityKind = "ClientIP"
)

// WithOptions returns a new pool with options. Its key has all but the affinity and the CA's certificates, which are
// changed in place.
func (p Pool) WithOptions(options Options) Pool {
	p.Options = options
	if options.TLS {
		p.Key += "_tls"
	}
	if options.CA != "" {
		p.Key += "_ca"
	}
	p.Key += map[HTTPVersion]string{HTTP2: "_h2", GRPC: "_grpc"}[options.Version]
	if options.IPv6 {
		p.Key += "_ipv6"
	}
	if options.TargetType != "" {
		p.Key += "_" + string(options.TargetType)
	}
	return p
}

// PoolSet collects the pools of a description, by key.
type PoolSet map[string]Pool

// Add puts a pool into the set. If several routes share it, it has the first affinity and check that one asks for.
func (s PoolSet) Add(pool Pool) {
	first := s[pool.Key]
	pool.Affinity, pool.Check = cmp.Or(first.Affinity, pool.Affinity), cmp.Or(first.Check, pool.Check)
	s[pool.Key] = pool
}

// List returns the pools. One that is also part of a split has no affinity until that split has stopped serving, since
// AWS refuses a rule with weights over such a target group.
func (s PoolSet) List(serving *LoadBalancer) []Pool {
	pools := slices.Collect(maps.Values(s))
	weighted := map[string]bool{}
	for _, pool := range slices.Concat(pools, serving.Pools) {
		for _, share := range pool.Shares {
			weighted[share.Key] = weighted[share.Key] || !pool.Mixed
		}
	}
	for i := range pools {
		if weighted[pools[i].Key] {
			pools[i].Affinity = Affinity{}
		}
	}
	return pools
}
