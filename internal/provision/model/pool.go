package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Pool stands for one port of one Service, or for a split among several.
type Pool struct {
	Key      string   `json:"key"`
	Protocol Protocol `json:"protocol"`
	Service  string   `json:"service"`
	Port     int32    `json:"port"`
	PortName string   `json:"portName,omitempty"`
	NodePort int32    `json:"nodePort,omitempty"`
	// Namespace is the Service's, if that is not the load balancer's.
	Namespace string `json:"namespace,omitempty"`
	// Fallback marks the pool of `hawser fallback`, which only ever answers with an error.
	Fallback bool `json:"fallback,omitempty"`
	// Standby marks a pool that is to be health-checked although no request goes there yet.
	Standby bool `json:"standby,omitempty"`

	Options

	// Check is the Service's own. Read it through CheckOf.
	Check Check `json:"check,omitzero"`
	// Unchecked marks a pool whose health check the cloud has refused.
	Unchecked bool `json:"unchecked,omitempty"`

	// Shares make it a split, which has no Service of its own. Its key does not depend on their weights.
	Shares []Share `json:"shares,omitempty"`
	// Mixed means that the cloud has the split as one pool. Otherwise it has a pool for each share.
	Mixed bool `json:"mixed,omitempty"`
	// StandIn answers a Mixed pool's requests for Dead shares, with an error. It may be nil.
	StandIn *Pool `json:"standIn,omitempty"`
}

// Check is the GET request by which a load balancer checks a pool's members.
type Check struct {
	Path string `json:"path"`
	// Lenient is set for a path that nobody chose for this load balancer. Its requests differ from those that the path
	// was written for, so only a server error fails.
	Lenient bool `json:"lenient,omitempty"`
	// These are only for the pool of a Service of type LoadBalancer. Port is 0 for the member's own, and with no Path
	// the check only connects. Off asks for no check at all.
	Port int32 `json:"port,omitempty"`
	TLS  bool  `json:"tls,omitempty"`
	Off  bool  `json:"off,omitempty"`
	// OfNode means that Port is the Service's healthCheckNodePort.
	OfNode bool `json:"ofNode,omitempty"`
}

// CheckOf returns a pool's HTTP check. It is empty for the cloud's default.
func (lb *LoadBalancer) CheckOf(pool Pool) Check {
	switch {
	case pool.Fallback:
		return Check{}
	case !pool.ServesHTTP():
		return pool.Check
	}
	return cmp.Or(pool.Check, Check{Path: lb.Settings.MonitorPath})
}

// IsStale reports whether the check has been switched off since its port is gone.
func (c Check) IsStale() bool { return c.Off && c.Port != 0 }

// Codes is the range of status codes that passes.
func (c Check) Codes() string {
	if c.Lenient {
		return "200-499"
	}
	return "200-399"
}

// Share is one Service's part of a split.
type Share struct {
	Pool
	Weight int32 `json:"weight"`
	// Dead means that its Service has nothing healthy.
	Dead bool `json:"dead,omitempty"`
}

// The keys of the pools of `hawser fallback`: one answers 404, the other 500.
const FallbackKey, ErrorKey = "fallback", "fallback_error"

// Unavailable is the pool of the routes that must answer with an error. It has no Service and gets no members, so
// every cloud answers 503. Its port is the discard port, for templates that make members themselves.
var Unavailable = Pool{Key: "unavailable", Protocol: HTTP, Port: 9, NodePort: 9}

// HasService reports whether the pool is to have members.
func (p Pool) HasService() bool { return p.Service != "" || len(p.Shares) > 0 }

// ServesHTTP reports whether the pool is for HTTP listeners, with or without the PROXY protocol.
func (p Pool) ServesHTTP() bool { return p.Protocol == HTTP || strings.HasPrefix(p.Key, "http_") }

// NewPool describes the pool for a Service's port. Its key has all that a cloud cannot change in place, so that such
// a change makes a second pool.
func NewPool(protocol Protocol, service string, port corev1.ServicePort, proxyProtocol bool) Pool {
	pool := Pool{
		Key:      fmt.Sprintf("%s_%s_%d", strings.ToLower(string(protocol)), service, port.Port),
		Protocol: protocol, Service: service, Port: port.Port, PortName: port.Name, NodePort: port.NodePort,
	}
	if proxyProtocol && protocol != UDP {
		pool.Key, pool.Protocol = pool.Key+"_proxy", Proxy
	}
	return pool
}

// WithProxyV2 returns the pool with the later version of the PROXY protocol.
func (p Pool) WithProxyV2() Pool {
	if p.Protocol == Proxy {
		p.Key, p.Protocol = p.Key+"_v2", ProxyV2
	}
	return p
}

// WithCheck returns the pool with a check. Its key has the check's port, which Octavia keeps on each member.
func (p Pool) WithCheck(check Check) Pool {
	p.Check = check
	if check.Port != 0 {
		p.Key += fmt.Sprint("_check", check.Port)
	}
	return p
}

// Feed is one Service's port as the source of members for one of the cloud's pools.
type Feed struct {
	Share
	// Into is the key of the cloud's pool.
	Into string
	// Weighted means that other Services feed that pool too, so that the members carry the share's weight.
	Weighted bool
}

// Feeds returns the Services that get the pool's requests. Each needs a binding.
func (p Pool) Feeds() []Feed {
	if p.Service != "" {
		return []Feed{{Share: Share{Pool: p, Weight: 1}, Into: p.Key}}
	}
	var feeds []Feed
	for _, share := range p.sharesInEffect() {
		switch {
		case !share.HasService():
		case p.Mixed:
			feeds = append(feeds, Feed{Share: share, Into: p.Key, Weighted: true})
		default:
			feeds = append(feeds, Feed{Share: share, Into: share.Key})
		}
	}
	return feeds
}

// sharesInEffect keeps a dead Service's requests from the others, to which one pool would hand them. Without a stand-in
// all get an error, unless the others would take less than twice their part.
func (p Pool) sharesInEffect() []Share {
	var dead, live int32
	for _, share := range p.Shares {
		if share.Dead {
			dead += share.Weight
		} else {
			live += share.Weight
		}
	}
	shares := slices.Clone(p.Shares)
	switch {
	case !p.Mixed || dead == 0 || live == 0:
	case p.StandIn != nil:
		i := slices.IndexFunc(shares, func(s Share) bool { return s.Key == p.StandIn.Key })
		if i < 0 {
			return append(shares, Share{Pool: *p.StandIn, Weight: dead})
		}
		shares[i].Weight += dead
	case dead > live:
		for i := range shares {
			if !shares[i].Dead {
				shares[i].Weight = 0
			}
		}
	}
	return shares
}

// Parts returns the cloud's pools among which the pool's requests are divided. Most pools are their own only part.
func (p Pool) Parts() []Share {
	if len(p.Shares) == 0 || p.Mixed {
		return []Share{{Pool: p, Weight: 1}}
	}
	return p.Shares
}

// CloudPools returns the pools that a module builds, sorted by key.
func (lb *LoadBalancer) CloudPools() []Pool {
	var pools []Pool
	index := map[string]int{}
	for _, pool := range lb.Pools {
		for _, part := range pool.Parts() {
			at, seen := index[part.Key]
			if !seen {
				at, index[part.Key] = len(pools), len(pools)
				pools = append(pools, part.Pool)
			}
			pools[at].Standby = pools[at].Standby || pool.Standby && part.HasService()
		}
	}
	slices.SortFunc(pools, byKey)
	return pools
}

// MapPools returns lb with each pool edited. The edit may change a pool's shares.
func (lb *LoadBalancer) MapPools(edit func(*Pool)) *LoadBalancer {
	out := *lb
	out.Pools = slices.Clone(lb.Pools)
	for i := range out.Pools {
		out.Pools[i].Shares = slices.Clone(out.Pools[i].Shares)
		edit(&out.Pools[i])
	}
	return &out
}

// Refresh returns lb with what wanted says of the same pools' members: their node ports, weights and health.
func Refresh(lb, wanted *LoadBalancer) *LoadBalancer {
	return lb.MapPools(func(pool *Pool) {
		if current, stays := wanted.Pool(pool.Key); stays {
			pool.NodePort, pool.Shares, pool.StandIn = current.NodePort, current.Shares, current.StandIn
		}
		if wanted.StaleChecks[pool.Key] {
			pool.Check.Off, pool.Unchecked = true, true
		}
	})
}

// WithAborts returns serving with no weight for each Service to which its route's next split gives none. A canary is
// then stopped at once, although that split is not ready yet.
func WithAborts(serving, wanted *LoadBalancer) *LoadBalancer {
	return serving.MapPools(func(old *Pool) {
		at := slices.IndexFunc(serving.Routes, func(r Route) bool { return r.Backend.Pool == old.Key })
		if at < 0 || len(old.Shares) == 0 {
			return
		}
		route, _ := wanted.Route(serving.Routes[at].Match)
		next, _ := wanted.Pool(route.Backend.Pool)
		shares := slices.Clone(old.Shares)
		for i, share := range shares {
			if slices.ContainsFunc(next.Shares, func(s Share) bool { return s.Key == share.Key && s.Weight == 0 }) {
				shares[i].Weight = 0
			}
		}
		if slices.ContainsFunc(shares, func(s Share) bool { return s.Weight > 0 && !s.Fallback }) {
			old.Shares = shares
		}
	})
}

// Reweighs reports whether wanted gives one of lb's splits other weights.
func Reweighs(lb, wanted *LoadBalancer) bool {
	return slices.ContainsFunc(lb.Pools, func(pool Pool) bool {
		current, stays := wanted.Pool(pool.Key)
		return stays &&
			!slices.EqualFunc(pool.Shares, current.Shares, func(a, b Share) bool { return a.Weight == b.Weight })
	})
}

// Unweighted returns lb with equal weights. It is the same for two descriptions that differ only in those.
func Unweighted(lb *LoadBalancer) *LoadBalancer {
	return lb.MapPools(func(pool *Pool) {
		for i := range pool.Shares {
			pool.Shares[i].Weight = 1
		}
	})
}
