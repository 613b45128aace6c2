package template

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/provision/model"
)

// Data is the root value of a Go template: all that ingress-terraform gave it, and a few fields more.
type Data struct {
	AuthOpts *AuthOpts

	LoadBalancerUID, LoadBalancerName, LoadBalancerDescription, LoadBalancerProvider string
	SubnetID, FloatingIPNetworkID, FloatingIPSubnetID, LockTimeout                   string
	SkipHTTP, IsInternal, UseOctavia, ManageSecurityGroups, CreateTLS                bool

	Pools    []Pool
	Rules    []Rule
	TCP, UDP []Listener
	Monitor  Monitor
	TLS      []TLS

	Extra               map[string]string
	Variables           map[string]any
	AllowedSourceRanges []string
	FloatingIP          string
	RedirectToHTTPS     bool

	// untrusted has the escaped values that came from the load balancer's owners.
	untrusted map[string]bool
}

// AuthOpts is the openstack section with its secrets blank.
type AuthOpts struct {
	config.OpenStack
	// These hide the fields of the same name, which would print as "(redacted)".
	Password, ApplicationCredentialSecret, TrusteePassword string
}

// Pool is one port of a Service. Key is its name in a pools output.
type Pool struct {
	Name, Key        string
	Primary          bool
	Protocol, Method string
	Members          []Member
}

// Member is a node, at a pool's node port.
type Member struct {
	NodeID, Name, Address string
	Port                  int
}

// Rule is one path. Priority orders the rules by precedence, lowest first.
type Rule struct {
	PoolName, Path, Host, PathType string
	Priority                       int
}

// Listener is a TCP or UDP port.
type Listener struct {
	PoolName string
	Port     int
}

// Monitor is the health monitor of every pool.
type Monitor struct {
	CreateMonitor  bool
	Delay, Timeout string
	MaxRetries     uint
}

// TLS is one Secret.
type TLS struct{ Name, Certificate, Key string }

// Input is what Data is made from.
type Input struct {
	Identity     model.Identity
	LoadBalancer *model.LoadBalancer
	Class        config.Class
	OpenStack    config.OpenStack
	Nodes        []model.Node
	// OnePoolEach names pools by port number, however an owner refers to the port.
	OnePoolEach bool
}

var notIdentifier = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// LegacyPoolName is the name that ingress-terraform gave a pool.
func LegacyPoolName(namespace string, pool model.Pool, port string) string {
	kind, _, _ := strings.Cut(pool.Key, "_")
	return strings.TrimPrefix(kind+"_pool_", "http_") + namespace + "_" + pool.Service + "_" + port
}

// tlsName is an identifier. A Secret's name has no underscore, so two names never meet in one.
func tlsName(namespace, secret string) string {
	name := namespace + "_" + notIdentifier.ReplaceAllString(secret, "_")
	if name[0] >= '0' && name[0] <= '9' {
		return "_" + name
	}
	return name
}

// NewData describes a load balancer to a Go template. The same input gives the same order.
func NewData(in Input) *Data {
	lb, terraform, settings := in.LoadBalancer, in.Class.Terraform, in.LoadBalancer.Settings
	auth := in.OpenStack
	auth.Password, auth.ApplicationCredentialSecret, auth.TrusteePassword = "", "", ""
	d := &Data{
		AuthOpts: &AuthOpts{OpenStack: auth}, LoadBalancerUID: in.Identity.UID,
		LoadBalancerName: Escape(in.Identity.Name), LoadBalancerDescription: Escape(in.Identity.Description),
		LoadBalancerProvider: terraform.Provider, SubnetID: terraform.SubnetID,
		FloatingIPNetworkID: terraform.FloatingNetworkID, FloatingIPSubnetID: terraform.FloatingSubnetID,
		LockTimeout: cmp.Or(settings.LockTimeout, "0s"), SkipHTTP: settings.SkipHTTP, UseOctavia: settings.UseOctavia,
		IsInternal:           settings.Internal || terraform.SubnetID != "" && terraform.FloatingNetworkID == "",
		ManageSecurityGroups: terraform.ManageSecurityGroups, CreateTLS: len(lb.Certificates) > 0,
		Monitor: Monitor{
			CreateMonitor: terraform.CreateMonitor != nil && *terraform.CreateMonitor,
			MaxRetries:    uint(terraform.MonitorMaxRetries),
			Delay: strconv.Itoa(
				int(terraform.MonitorDelay),
			),
			Timeout: strconv.Itoa(int(terraform.MonitorTimeout)),
		},
		Extra: map[string]string{}, Variables: in.Class.Variables, AllowedSourceRanges: settings.SourceRanges,
		FloatingIP: settings.FloatingIP, RedirectToHTTPS: settings.RedirectToHTTPS,
		untrusted: map[string]bool{},
	}
	for key, value := range settings.Extra {
		d.Extra[d.quote(key)] = d.quote(value)
	}
	for _, c := range lb.Certificates {
		entry := TLS{Name: tlsName(in.Identity.Namespace, c.Secret)}
		if c.Bundle != nil {
			entry.Certificate, entry.Key = c.Bundle.CertificatePEM, c.Bundle.KeyPEM
		}
		d.TLS = append(d.TLS, entry)
	}

	if lb.Default != nil {
		d.addPool(in, *lb.Default)
		d.Pools[0].Primary = true
	}
	asWritten := func(a, b model.Route) int { return a.Order - b.Order }
	for _, route := range slices.SortedStableFunc(slices.Values(lb.Routes), asWritten) {
		if !route.Off && !route.Redirect {
			d.Rules = append(d.Rules, Rule{
				PoolName: d.addPool(in, route.Backend), Path: d.quote(route.Path), Host: d.quote(route.Host),
				PathType: string(route.Type), Priority: route.Priority,
			})
		}
	}
	for _, port := range lb.Ports {
		listener := Listener{PoolName: d.addPool(in, port.Backend), Port: port.Port}
		if port.Protocol == model.UDP {
			d.UDP = append(d.UDP, listener)
		} else {
			d.TCP = append(d.TCP, listener)
		}
	}
	for _, pool := range lb.Pools {
		if in.OnePoolEach {
			d.addPool(in, model.Backend{Pool: pool.Key})
		}
	}
	return d
}

func (d *Data) quote(text string) string {
	escaped := Escape(text)
	d.untrusted[escaped] = true
	return escaped
}

func (d *Data) addPool(in Input, backend model.Backend) string {
	pool, _ := in.LoadBalancer.Pool(backend.Pool)
	name := LegacyPoolName(in.Identity.Namespace, pool, backend.Port)
	if in.OnePoolEach {
		name = pool.Key
	}
	if slices.ContainsFunc(d.Pools, func(p Pool) bool { return p.Name == name }) {
		return name
	}
	method := cmp.Or(in.LoadBalancer.Settings.Method, "ROUND_ROBIN")
	entry := Pool{Name: name, Key: pool.Key, Protocol: string(pool.Protocol), Method: method}
	for _, node := range in.Nodes {
		if !pool.HasService() {
			break
		}
		entry.Members = append(entry.Members, Member{
			NodeID: Escape(node.InstanceID), Name: "m" + notIdentifier.ReplaceAllString(node.Hostname, "-"),
			Address: Escape(node.Address), Port: int(pool.NodePort),
		})
	}
	d.Pools = append(d.Pools, entry)
	return name
}
