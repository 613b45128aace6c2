// Package openstack is the driver of the built-in OpenStack module, and of modules derived from it.
package openstack

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/provision/driver"
	"hawser.dev/hawser/internal/provision/model"
)

const (
	// Name is the driver's name.
	Name = "octavia"
	// Provider is the provider's address without its registry.
	Provider = "terraform-provider-openstack/openstack"

	httpListener, httpsListener = model.HTTPKey, model.HTTPSKey
	ovn                         = "ovn"
	// unlimited is Octavia's word for no connection limit.
	unlimited = -1
)

// value is the module's octavia variable.
type value struct {
	Provider          string              `json:"provider"`
	SubnetID          string              `json:"subnet_id"`
	FloatingNetworkID string              `json:"floating_network_id"`
	FloatingSubnetID  string              `json:"floating_subnet_id"`
	FloatingIP        string              `json:"floating_ip"`
	Method            string              `json:"method"`
	SecurityGroup     bool                `json:"security_group"`
	Monitor           map[string]int      `json:"monitor"`
	Timeouts          map[string]int      `json:"timeouts"`
	Listeners         map[string]listener `json:"listeners"`

	Flavor           string `json:"flavor_id"`
	AvailabilityZone string `json:"availability_zone"`
	ConnectionLimit  int    `json:"connection_limit"`
	// These are set only for Services. IPVersion is the one that the subnet has to have.
	FixedAddress string              `json:"fixed_address,omitempty"`
	IPVersion    int                 `json:"ip_version,omitempty"`
	PortSources  map[string][]string `json:"port_sources,omitempty"`
	// Monitors and Pools are keyed as the pools are.
	Monitors map[string]monitor     `json:"monitors"`
	Pools    map[string]poolOptions `json:"pool_options,omitempty"`
}

type monitor struct {
	Type  string `json:"type"`
	Path  string `json:"path"`
	Codes string `json:"codes"`
}

type listener struct {
	Protocol     string            `json:"protocol"`
	Port         int               `json:"port"`
	Headers      map[string]string `json:"headers"`
	Certificates []string          `json:"certificates"`
	// Versions is empty for the cloud's own. ClientCA is a reference to Barbican.
	Versions []string `json:"tls_versions,omitempty"`
	ClientCA string   `json:"client_ca,omitempty"`
	// On and DefaultPool matter only when the listener is created. Prepare sets them, so that they start no run.
	On          bool   `json:"on"`
	DefaultPool string `json:"default_pool"`
	// pool is the default pool's key.
	pool string
}

// Limits implements driver.Describer.
func (*Driver) Limits(class config.Class) model.Limits {
	limits := model.Limits{
		NeedsNodePorts: true, IgnoresARNs: true, TakesRefs: true, NeedsFallback: true, ProxyDropsHeaders: true,
		MixesServices: true, CheckRedirect: checkRedirect, RedirectsToFixedNames: true, ReachesPods: true,
		ChecksPools: true, CheckPool: checkPool,
		Features: model.Features{
			model.Expressions:      {},
			model.RuleOrders:       {},
			model.PathRewrites:     {Refusal: errors.New("Octavia cannot rewrite a path")},
			model.HostRewrites:     {Refusal: errors.New("Octavia cannot rewrite the host")},
			model.BackendTLS:       {Input: "pool_options"},
			model.BackendCAs:       {Input: "ca_tls_container_ref"},
			model.PortTLS:          {},
			model.PortHTTP:         {},
			model.CheckPorts:       {},
			model.NoChecks:         {},
			model.Subnets:          {},
			model.FloatingNetworks: {},
			model.PortSources:      {Input: "port_sources"},
			model.MonitorTimings:   {Input: "max_retries_down"},
			model.PrivateAddresses: {Input: "fixed_address"},
			model.DualStack: {
				Refusal: errors.New("Hawser gives an Octavia load balancer one address, of its subnet's family"),
			},
			model.TLSVersions:      {Input: "tls_versions"},
			model.ClientCAs:        {Input: "client_ca_tls_container_ref"},
			model.BackendHTTP2:     {Input: "pool_options"},
			model.CookieAffinity:   {Input: "pool_options"},
			model.ClientIPAffinity: {Input: "pool_options"},
		},
	}
	if class.Terraform.Monitors() {
		limits.ProbeTimeout = int(class.Terraform.MonitorTimeout)
	}
	limits.Timeout = func(s model.Settings) (time.Duration, string) {
		return time.Duration(timeoutsOf(s)["member_data"]) * time.Millisecond, annotation.IngressTimeoutMemberData
	}
	limits.Check = func(m model.Match) error {
		_, err := rulesOf(m)
		return err
	}
	if class.Terraform.Provider == ovn {
		limits.NoHTTP = errors.New("Octavia's ovn provider has only TCP and UDP listeners")
		limits.Features[model.ClientIPAffinity] = model.Support{
			Refusal: errors.New("Hawser sets no session persistence with Octavia's ovn provider"),
		}
		for _, feature := range []model.Feature{model.PortTLS, model.PortHTTP, model.PortSources, model.CheckPorts} {
			limits.Features[feature] = model.Support{
				Refusal: fmt.Errorf("Octavia's ovn provider does not support %s", feature),
			}
		}
		// It ignores the members' weights.
		limits.ReachesPods, limits.MaxShares = false, 1
	}
	return limits
}

// Describe implements driver.Describer. Its extras are the L7 policies, each listener's in order.
func (*Driver) Describe(in driver.Input) (described driver.Description, err error) {
	v, err := valueOf(in, func(c model.Certificate) string { return "barbican:" + uploadName(in.Identity, c) })
	if err != nil {
		return described, err
	}
	all := []policy{}
	for _, key := range slices.Sorted(maps.Keys(v.Listeners)) {
		policies, err := policiesOf(in.LoadBalancer, key)
		if err != nil {
			return described, err
		}
		all = append(all, policies...)
	}
	v.referToCAs(in.LoadBalancer, func(ca model.CA) string { return "barbican:" + caName(in.Identity, ca) })
	uncertified := *v
	uncertified.Listeners = listenersOf(in.LoadBalancer)
	built := []any{uncertified, in.LoadBalancer.Settings.Handshakes}
	extras := map[string]any{"policies": all, "default_pool": in.LoadBalancer.DefaultPool()}
	return driver.Description{Value: v, Built: built, Extras: extras}, nil
}

// check refuses what the module could not honour.
func check(in driver.Input) error {
	t, s := in.Class.Terraform, in.LoadBalancer.Settings
	switch {
	case t.SubnetID == "":
		return errors.New("the OpenStack module needs terraform.subnet-id in the configuration; " +
			"for another cloud, give the class a module or a template")
	case len(s.Subnets) > 1 || len(s.PrivateAddresses) > 1:
		return errors.New("an Octavia load balancer has one subnet and one private address; name one")
	case t.Provider == ovn && len(s.SourceRanges) > 0:
		return errors.New("Octavia's ovn provider cannot limit the sources, and would serve everyone; " +
			"use a class with the amphora provider, or remove the source ranges")
	}
	return nil
}

func valueOf(in driver.Input, ref func(model.Certificate) string) (*value, error) {
	if err := check(in); err != nil {
		return nil, err
	}
	t, lb, settings := in.Class.Terraform, in.LoadBalancer, in.LoadBalancer.Settings
	v := &value{
		Provider: t.Provider, SubnetID: ownSubnet(in.Class, settings), SecurityGroup: t.ManageSecurityGroups,
		FloatingIP: settings.FloatingIP, Method: cmp.Or(settings.Method, "ROUND_ROBIN"),
		Listeners: listenersOf(lb), Monitors: monitorsOf(t, lb), Pools: poolOptionsOf(lb),
		Flavor: settings.Flavor, AvailabilityZone: settings.AvailabilityZone,
		ConnectionLimit: cmp.Or(settings.ConnectionLimit, unlimited),
		Timeouts:        timeoutsOf(settings),
		FixedAddress:    first(settings.PrivateAddresses), PortSources: settings.PortSources,
	}
	if t.Provider == ovn && settings.Method == "" {
		v.Method = "SOURCE_IP_PORT"
	}
	if !settings.Internal && settings.FloatingIP == "" {
		v.FloatingNetworkID, v.FloatingSubnetID = t.FloatingNetworkID, cmp.Or(
			settings.FloatingSubnet,
			t.FloatingSubnetID,
		)
		if settings.FloatingNetwork != "" {
			v.FloatingNetworkID, v.FloatingSubnetID = settings.FloatingNetwork, settings.FloatingSubnet
		}
	}
	if len(settings.Families) > 0 {
		v.IPVersion = map[corev1.IPFamily]int{corev1.IPv4Protocol: 4, corev1.IPv6Protocol: 6}[settings.Families[0]]
	}
	if v.IPVersion == 6 {
		v.FloatingNetworkID, v.FloatingSubnetID = "", "" // Floating addresses are IPv4.
	}
	if len(v.Monitors) > 0 {
		v.Monitor = timingOf(t, settings.Monitor)
	}
	for key, described := range lb.TLSListeners() {
		l := v.Listeners[key]
		l.Certificates = refsOf(lb, described, ref)
		l.Versions = versionsFrom[settings.Handshakes[key].MinVersion]
		v.Listeners[key] = l
	}
	return v, nil
}

// versionsFrom lists the versions of TLS that a listener takes, by the lowest.
var versionsFrom = map[model.TLSVersion][]string{model.TLS12: {"TLSv1.2", "TLSv1.3"}, model.TLS13: {"TLSv1.3"}}

func timingOf(t config.Terraform, asked model.Monitor) map[string]int {
	timing := map[string]int{
		"delay":       cmp.Or(asked.Interval, int(t.MonitorDelay)),
		"timeout":     cmp.Or(asked.Timeout, int(t.MonitorTimeout)),
		"max_retries": cmp.Or(asked.Healthy, t.MonitorMaxRetries),
	}
	if asked.Unhealthy != 0 {
		timing["max_retries_down"] = asked.Unhealthy
	}
	return timing
}

// timeoutsOf states them all, because the provider keeps an omitted one as it is. They are in milliseconds.
func timeoutsOf(settings model.Settings) map[string]int {
	timeouts := map[string]int{"client_data": 50000, "member_connect": 5000, "member_data": 50000, "tcp_inspect": 0}
	maps.Copy(timeouts, settings.Timeouts)
	return timeouts
}

// refsOf returns a listener's certificates, with the default one first. It is never nil.
func refsOf(lb *model.LoadBalancer, l model.Listener, ref func(model.Certificate) string) []string {
	refs := []string{}
	for _, c := range lb.CertificatesOf(l) {
		if !slices.Contains(refs, ref(c)) {
			refs = append(refs, ref(c))
		}
	}
	return append(refs, l.Stored()...)
}

func monitorsOf(t config.Terraform, lb *model.LoadBalancer) map[string]monitor {
	monitors := map[string]monitor{}
	for _, pool := range lb.Pools {
		switch check := lb.CheckOf(pool); {
		case !pool.HasService() || pool.Unchecked:
		// HAProxy agrees on HTTP/2 with the member, and then sends its check in HTTP/1.0, which always fails.
		case pool.Version != "":
			if t.Monitors() || check.Path != "" {
				monitors[pool.Key] = monitor{Type: "TCP"}
			}
		// An HTTPS monitor adds "verify none" to each member, which would switch the CA off for requests too. An HTTP
		// one goes over the pool's own TLS.
		case check.Path != "" && (check.TLS || pool.TLS) && pool.CA == "":
			monitors[pool.Key] = monitor{Type: "HTTPS", Path: check.Path, Codes: check.Codes()}
		case check.Path != "":
			monitors[pool.Key] = monitor{Type: "HTTP", Path: check.Path, Codes: check.Codes()}
		case pool.Protocol != model.UDP && t.Monitors(), check.Port != 0:
			monitors[pool.Key] = monitor{Type: "TCP"}
		// This check takes silence for health, and a firewall's refusal for sickness, so it has to be asked for.
		case ptr.Deref(t.CreateMonitor, false):
			monitors[pool.Key] = monitor{Type: "UDP-CONNECT"}
		}
	}
	return monitors
}

func listenersOf(lb *model.LoadBalancer) map[string]listener {
	listeners := map[string]listener{}
	add := func(key, protocol string, port int, pool string, headers ...string) {
		l := listener{
			Protocol: protocol, Port: port, pool: pool, Headers: map[string]string{}, Certificates: []string{},
		}
		for _, header := range headers {
			l.Headers[header] = "true"
		}
		listeners[key] = l
	}
	var headers []string
	if lb.Settings.Forwarded {
		headers = []string{"X-Forwarded-For", "X-Forwarded-Port", "X-Forwarded-Proto"}
	}
	for _, l := range lb.HTTPListeners() {
		protocol := "HTTP"
		if l.TLS {
			protocol = "TERMINATED_HTTPS"
		}
		add(l.Key(), protocol, l.Port, lb.DefaultPool(), headers...)
	}
	for _, port := range lb.Ports {
		switch port.Mode {
		case model.EndsTLS:
			add(port.Key(), "TERMINATED_HTTPS", port.Port, port.Backend.Pool, headers...)
		case model.ReadsHTTP:
			add(port.Key(), "HTTP", port.Port, port.Backend.Pool, headers...)
		default:
			add(port.Key(), string(port.Protocol), port.Port, port.Backend.Pool)
		}
	}
	return listeners
}

func uploadName(id model.Identity, c model.Certificate) string {
	return fmt.Sprintf("%s:%s", id.OwnerTag(), c.Fingerprint)
}
