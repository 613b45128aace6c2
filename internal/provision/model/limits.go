package model

import (
	"slices"
	"time"
)

// Limits says what the module that will be applied can do. The zero value allows everything.
type Limits struct {
	NeedsNodePorts bool
	// TargetType is that of a pool whose options name none. It is empty on a cloud that has no such types.
	TargetType TargetType
	// A module may take no certificate by its ARN. DefaultARNs apply if no owner names any.
	IgnoresARNs bool
	DefaultARNs []string
	// FindsCertificates means that a host without a Secret gets its certificate from the cloud's store. Where ARNs are
	// named, those are then the only certificates.
	FindsCertificates bool
	// NoHTTP and NoPorts give the reason why there can be no HTTP listeners, or no TCP and UDP ones.
	NoHTTP, NoPorts error
	// PortsAsNLB means that ports are served as by a Network Load Balancer: TCP and UDP on one number are one listener
	// with one pool, TLS is ended without reading HTTP, each pool has an IP family, and its check is never UDP.
	PortsAsNLB bool
	// Check refuses a match that the cloud cannot express. It is nil for a template, which gets paths as written.
	Check func(Match) error
	// TakesExpression reports whether the cloud needs a regular expression for a match that has none. It may be nil.
	TakesExpression func(Match) bool
	// CheckPool refuses options that the cloud cannot give together. exposure is that of the pool's route. It may be nil.
	CheckPool func(options Options, exposure Settings) error
	// CheckTLSVersion refuses a lowest version that is at odds with other settings. It may be nil.
	CheckTLSVersion func(TLSVersion, Settings) error
	// Quota refuses a load balancer that is larger than the cloud allows. It may be nil.
	Quota func(*LoadBalancer) error
	// ChecksPools means that each pool can have a Check.
	ChecksPools bool
	// ProbeTimeout is how many seconds a Check waits, if one can come from a readiness probe. Otherwise it is 0.
	ProbeTimeout int
	// Features are the exception to the zero value: only those that are listed can be had.
	Features Features
	// TakesRefs means that Settings.CertificateRefs are served.
	TakesRefs bool
	// NeedsFallback means that the cloud cannot answer 404 by itself.
	NeedsFallback bool
	// ProxyDropsHeaders means that pools with the PROXY protocol get no X-Forwarded-For and X-Forwarded-Port.
	ProxyDropsHeaders bool

	// Basic means that the module knows only ports 80 and 443, and routes by host and path that lead to one Service.
	Basic bool
	// ReachesPods means that, in spite of NeedsNodePorts, the pods of a Service without one can be members.
	ReachesPods bool
	// MixesServices means that a split is one pool with weighted members. Otherwise it is a pool for each Service.
	MixesServices bool
	// MaxShares is the most Services in one split, or 0 for any number.
	MaxShares int
	// Timeout returns how long a listener waits for a silent backend, or 0 for no limit, and the annotation that sets
	// that. It is nil for a template.
	Timeout func(Settings) (time.Duration, string)
	// NoAddress is why the load balancer cannot be given an existing address.
	NoAddress error
	// RedirectsToFixedNames means that a redirect keeps the request's host only if that is known beforehand.
	RedirectsToFixedNames bool
	// CheckRedirect refuses a redirect that the cloud cannot give. earlier are the routes that precede it. It may be nil.
	CheckRedirect func(route Route, earlier []Route) error
}

// CheckMatch says why the module cannot express a match.
func (l Limits) CheckMatch(m Match) error {
	if m.HasExpression() || l.TakesExpression != nil && l.TakesExpression(m) {
		if err := l.Features.Require(Expressions); err != nil {
			return err
		}
	}
	if l.Check == nil {
		return nil
	}
	return l.Check(m)
}

// CheckMinVersion says why a listener cannot turn the versions of TLS before this one away. It may be empty.
func (l Limits) CheckMinVersion(version TLSVersion, settings Settings) error {
	if version == "" {
		return nil
	}
	if err := l.Features.Require(TLSVersions); err != nil || l.CheckTLSVersion == nil {
		return err
	}
	return l.CheckTLSVersion(version, settings)
}

// CheckQuota refuses a change that the cloud has no room for at some moment on the way. serving may be nil.
func (l Limits) CheckQuota(serving, wanted *LoadBalancer) error {
	switch {
	case l.Quota == nil:
		return nil
	case serving == nil:
		return l.Quota(wanted)
	case l.Quota(serving) != nil:
		return nil // The cloud has allowed more than its default.
	}
	return l.Quota(peak(serving, wanted))
}

// peak has all that can exist at once during a change: the old routes and pools, and the new ones on standby.
func peak(serving, wanted *LoadBalancer) *LoadBalancer {
	both := *wanted
	_, both.Pools = merge(wanted, serving)
	both.Routes = slices.Concat(serving.Routes, wanted.Routes)
	for i, pool := range both.Pools {
		both.Pools[i].Standby = needsStandby(serving, pool)
	}
	return &both
}
