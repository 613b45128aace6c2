package model

import (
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

	// Shares make it a split, which has no Service of its own. Its key does not depend on their weights.
	Shares []Share `json:"shares,omitempty"`
	// Mixed means that the cloud has the split as one pool. Otherwise it has a pool for each share.
	Mixed bool `json:"mixed,omitempty"`
}

// Share is one Service's part of a split.
type Share struct {
	Pool
	Weight int32 `json:"weight"`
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
	for _, share := range p.Shares {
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

// Reweigh returns lb with the weights that wanted gives its splits, and whether any of them differs.
func Reweigh(lb, wanted *LoadBalancer) (*LoadBalancer, bool) {
	changed := false
	reweighed := withWeights(lb, func(split Pool, share Share) int32 {
		current, _ := wanted.Pool(split.Key)
		i := slices.IndexFunc(current.Shares, func(s Share) bool { return s.Key == share.Key })
		if i < 0 {
			return share.Weight
		}
		changed = changed || current.Shares[i].Weight != share.Weight
		return current.Shares[i].Weight
	})
	return reweighed, changed
}

// Unweighted returns lb with equal weights. It is the same for two descriptions that differ only in those.
func Unweighted(lb *LoadBalancer) *LoadBalancer {
	return withWeights(lb, func(Pool, Share) int32 { return 1 })
}

func withWeights(lb *LoadBalancer, weightOf func(split Pool, share Share) int32) *LoadBalancer {
	out := *lb
	out.Pools = slices.Clone(lb.Pools)
	for i, pool := range lb.Pools {
		out.Pools[i].Shares = slices.Clone(pool.Shares)
		for j, share := range pool.Shares {
			out.Pools[i].Shares[j].Weight = weightOf(pool, share)
		}
	}
	return &out
}
