// Package alb is the driver of the built-in AWS modules, and of modules derived from it.
package alb

import (
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"time"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/provision/driver"
	"hawser.dev/hawser/internal/provision/model"
)

const (
	name           = "alb"
	maxValueLength = 128
)

// value is the module's alb variable.
type value struct {
	Algorithm       string              `json:"algorithm"`
	IdleTimeout     int                 `json:"idle_timeout"`
	CertificateARNs []string            `json:"certificate_arns"`
	WebACL          string              `json:"web_acl_arn,omitempty"`
	TLSPolicy       string              `json:"tls_policy,omitempty"`
	Listeners       map[string]listener `json:"listeners"`
	Rules           map[string]rule     `json:"rules"`
	// Standby has a rule for each pool that is to be checked before it gets requests, by the pool's key.
	Standby map[string]standby `json:"standby"`
	// Checks and Groups are keyed as the pools are.
	Checks map[string]check `json:"checks"`
	Groups map[string]group `json:"target_groups,omitempty"`
	// TrustStores has the key of each one's object in the class's bucket, by the fingerprint of its CA.
	TrustStores map[string]string `json:"trust_stores,omitempty"`
}

type standby struct {
	Listener string `json:"listener"`
	Priority int    `json:"priority"`
}

type listener struct {
	Protocol string `json:"protocol"`
	Port     int    `json:"port"`
	Redirect bool   `json:"redirect"`
	// CertificateARNs starts with the default one.
	CertificateARNs []string `json:"certificate_arns"`
	// TLSPolicy comes before the load balancer's.
	TLSPolicy string  `json:"tls_policy,omitempty"`
	Clients   clients `json:"mutual_authentication,omitzero"`
}

// reaches reports whether AWS lets the listener name a pool. Only HTTPS can have HTTP/2 behind it.
func (l listener) reaches(lb *model.LoadBalancer, key string) bool {
	pool, _ := lb.Pool(key)
	return l.speaks(pool.Version)
}

func (l listener) speaks(version model.HTTPVersion) bool {
	return version == "" || l.Protocol == "HTTPS"
}

// rule is keyed by its match alone, so that a new backend is one atomic change to the same rule.
type rule struct {
	Listener  string   `json:"listener"`
	Priority  int      `json:"priority"`
	Pool      string   `json:"pool"`
	Host      string   `json:"host"`
	HostRegex string   `json:"host_regex"`
	Paths     []string `json:"paths"`

	// PathRegex stands in place of Paths.
	PathRegex string `json:"path_regex,omitempty"`
	Method    string `json:"method,omitempty"`
	// HeaderRegexes has every header, since an ALB compares a plain value without regard to case.
	HeaderRegexes map[string]string `json:"header_regexes,omitempty"`
	// Headers has the plain values once more, for copies of the module that do not know HeaderRegexes.
	Headers map[string]string `json:"headers,omitempty"`
	Query   map[string]string `json:"query,omitempty"`
	// In place of Pool, a rule can have Weights by the pools' keys, or a Reply.
	Weights map[string]int32 `json:"weights,omitempty"`
	Reply   model.Reply      `json:"reply,omitzero"`
	Rewrite model.Rewrite    `json:"rewrite,omitzero"`
	// HostRewrite is not in Rewrite, whose presence asks the module for a new path.
	HostRewrite string `json:"host_rewrite,omitempty"`
}

// Limits implements driver.Describer.
func (d *Driver) Limits(class config.Class) model.Limits {
	if d.Network {
		return networkLimits(class)
	}
	return model.Limits{
		ChecksPools: true, ProbeTimeout: probeTimeout(class),
		Features:    featuresOf(class),
		DefaultARNs: class.CertificateARNs(),
		TargetType:  classTargetType(class), CheckPool: checkPool,
		NeedsNodePorts: classTargetType(class) == model.TargetInstance, FindsCertificates: true,
		NoPorts: errors.New("an Application Load Balancer has no TCP or UDP listeners"),
		Check: func(m model.Match) error {
			_, err := ruleOf(m)
			return err
		},
		TakesExpression: func(m model.Match) bool {
			r, _ := ruleOf(m) // Check reports the error.
			return r.PathRegex != ""
		},
		MaxShares: maxGroups, CheckRedirect: checkRedirect, NoAddress: errors.New("an ALB has no fixed address"),
		Timeout: func(s model.Settings) (time.Duration, string) {
			return time.Duration(idleTimeout(s)) * time.Second, annotation.IngressTimeoutClientData
		},
		CheckTLSVersion: func(version model.TLSVersion, s model.Settings) error {
			_, err := policyFor(version, class, s)
			return err
		},
		Quota: func(lb *model.LoadBalancer) error { return checkQuotas(class, lb) },
	}
}

// idleTimeout is in seconds. It holds for clients and for targets.
func idleTimeout(settings model.Settings) int {
	if milliseconds, set := settings.Timeouts["client_data"]; set {
		return min(max(1, (milliseconds+999)/1000), 4000)
	}
	return 60
}

// Describe implements driver.Describer. The module builds everything.
func (d *Driver) Describe(in driver.Input) (driver.Description, error) {
	if d.Network {
		v, err := networkValueOf(in.Class, in.LoadBalancer)
		return driver.Description{Value: v, Built: v}, err
	}
	v, err := valueOf(in.Class, in.LoadBalancer)
	if err != nil {
		return driver.Description{}, err
	}
	v.TrustStores = trustStoresOf(in.Identity, in.LoadBalancer)
	unweighted, err := valueOf(in.Class, model.Unweighted(in.LoadBalancer))
	return driver.Description{Value: v, Built: unweighted}, err
}

func valueOf(class config.Class, lb *model.LoadBalancer) (*value, error) {
	settings := lb.Settings
	v := &value{
		Algorithm:       "round_robin",
		IdleTimeout:     idleTimeout(settings),
		CertificateARNs: append([]string{}, settings.CertificateARNs...),
		Listeners:       map[string]listener{},
		Rules:           map[string]rule{},
		Standby:         map[string]standby{},
		Checks:          map[string]check{},
		Groups:          map[string]group{},
		WebACL:          settings.WebACL,
		TLSPolicy:       settings.TLSPolicy,
	}
	for _, pool := range lb.CloudPools() {
		v.Checks[pool.Key] = checkOf(class, lb, pool)
		if g := groupOf(pool.Options); g != (group{}) {
			v.Groups[pool.Key] = g
		}
	}
	switch {
	case lb.WantsTLS && !lb.ServesHTTPS():
		return nil, fmt.Errorf("HTTPS is asked for, but there is no certificate; name a Secret in spec.tls, "+
			"have ACM issue one for the host, or set the annotation %s", annotation.IngressCertificateARNs)
	case settings.ProxyProtocol:
		return nil, fmt.Errorf("an ALB does not speak the PROXY protocol; remove the annotation %s",
			annotation.IngressProxyProtocol)
	case strings.HasPrefix(settings.Method, "SOURCE_IP"):
		return nil, fmt.Errorf("an ALB cannot balance by %s; change the annotation %s",
			settings.Method, annotation.IngressMethod)
	case settings.FloatingIP != "":
		return nil, fmt.Errorf("an ALB has no fixed address; remove the annotation %s", annotation.IngressFloatingIP)
	case settings.Method == "LEAST_CONNECTIONS":
		v.Algorithm = "least_outstanding_requests"
	}
	// What an earlier release stored has no such route while it lacks a certificate, and serves as it did.
	canRedirect := lb.ServesHTTPS() ||
		slices.ContainsFunc(lb.Routes, func(r model.Route) bool { return r.Redirect })
	for _, described := range lb.HTTPListeners() {
		l := listener{Protocol: "HTTPS", Port: described.Port, CertificateARNs: []string{}}
		for _, c := range lb.CertificatesOf(described) {
			l.CertificateARNs = append(l.CertificateARNs, slotOf(c)) // Prepare puts the ARN in its place.
		}
		l.CertificateARNs = append(l.CertificateARNs, described.Stored()...)
		if !described.TLS {
			l.Protocol, l.Redirect = "HTTP", settings.RedirectToHTTPS && canRedirect
		}
		handshake := settings.Handshakes[described.Key()]
		var err error
		if l.TLSPolicy, err = policyFor(handshake.MinVersion, class, settings); err != nil {
			return nil, err
		}
		l.Clients = clientsOf(handshake.Clients)
		if !described.TLS || len(l.CertificateARNs) > 0 {
			v.Listeners[described.Key()] = l
		}
	}

	for key, l := range v.Listeners {
		for _, route := range lb.Routes {
			if route.Off || route.Redirect || !route.On(key) || !l.reaches(lb, route.Backend.Pool) {
				continue
			}
			r, err := ruleOf(route.Match)
			if err != nil && route.IsError() {
				r, err = coveringRule(route.Match), nil
			}
			if err != nil {
				return nil, fmt.Errorf("%s: %w", route.Match, err)
			}
			r.Listener, r.Priority, r.Pool, r.Reply = key, route.Priority, route.Backend.Pool, route.Reply
			r.Rewrite = model.Rewrite{Regex: route.Rewrite.Regex, Replace: route.Rewrite.Replace}
			r.HostRewrite = route.Rewrite.Host
			if split, _ := lb.Pool(r.Pool); len(split.Shares) > 0 {
				r.Pool, r.Weights = "", weightsOf(split)
			}
			// A rule cannot say "except", so a listener that redirects keeps only what ACME needs of each rule.
			if l.Redirect {
				r.Paths, r.PathRegex = challengePaths(r.Paths), ""
			}
			if len(r.Paths) > 0 || r.PathRegex != "" {
				v.Rules[key+"_"+route.Key()] = r
			}
		}
		if l.Redirect && lb.Default != nil && l.reaches(lb, lb.Default.Pool) {
			v.Rules[key+"_acme"] = rule{
				Listener: key,
				Priority: model.MaxPriority + 1,
				Pool:     lb.Default.Pool,
				Paths:    []string{model.ACMEPath + "*"},
			}
		}
	}
	v.addStandby(lb)
	return v, nil
}

// addStandby picks priorities behind all routes. Each follows from its pool's key, so that it stays while others come
// and go.
func (v *value) addStandby(lb *model.LoadBalancer) {
	const first, room = model.MaxPriority + 2, 50_000 - model.MaxPriority - 1
	listeners := slices.Sorted(maps.Keys(v.Listeners))
	taken := map[int]bool{}
	for _, pool := range lb.CloudPools() {
		at := slices.IndexFunc(listeners, func(key string) bool { return v.Listeners[key].speaks(pool.Version) })
		if !pool.Standby || at < 0 || len(taken) == room {
			continue
		}
		place := int(crc32.ChecksumIEEE([]byte(pool.Key)) % room)
		for taken[place] {
			place = (place + 1) % room
		}
		taken[place] = true
		v.Standby[pool.Key] = standby{Listener: listeners[at], Priority: first + place}
	}
}

func challengePaths(patterns []string) []string {
	var kept []string
	for _, pattern := range patterns {
		if prefix, open := strings.CutSuffix(pattern, "*"); open && strings.HasPrefix(model.ACMEPath, prefix) {
			return []string{model.ACMEPath + "*"}
		}
		if strings.HasPrefix(pattern, model.ACMEPath) {
			kept = append(kept, pattern)
		}
	}
	return kept
}
