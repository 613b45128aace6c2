// Package model describes one load balancer. It does no I/O, and knows neither a front end nor a cloud.
//
// The types are stored as JSON in a load balancer's state, so their tags are part of that format.
package model

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/internal/provision/certificate"
)

// Identity names a load balancer. It is fixed when the load balancer is first built.
type Identity struct {
	ID        string `json:"id"`
	Namespace string `json:"namespace"`
	// Cluster is the UID of kube-system.
	Cluster string `json:"cluster"`
	// UID, Name and Description are for templates, which name the cloud's objects after them.
	UID         string `json:"uid"`
	Name        string `json:"name"`
	Description string `json:"description"`
	// Unique differs between clusters, where ID does not. It is empty for a load balancer that is named after its ID.
	Unique string `json:"unique,omitempty"`
	// Kind is that of its owners. Read it through OwnerKind.
	Kind string `json:"kind,omitempty"`
}

// OwnerKind says which front end the load balancer belongs to. Those of Ingresses are stored without a Kind.
func (i Identity) OwnerKind() string { return cmp.Or(i.Kind, "Ingress") }

// MadeUnique returns the identity of a load balancer that is about to be built.
func (i Identity) MadeUnique() Identity {
	i.Unique = Hash(i.Cluster, i.ID)
	return i
}

var unsafeInName = regexp.MustCompile(`[^a-z0-9.-]+`)

// Named returns the identity with a Name and a Description, after its oldest owner or else its group.
func (i Identity) Named(prefix, kind, owner, group, clusterName string) Identity {
	if group != "" {
		owner = "group_" + unsafeInName.ReplaceAllString(group, "-")
	}
	fit := func(format string, args ...any) string {
		text := fmt.Sprintf(format, args...)
		return strings.ToValidUTF8(text[:min(len(text), 255)], "")
	}
	i.Name = fit("%s_%s_%s_%s", prefix, clusterName, i.Namespace, owner)
	i.Description = fit("Kubernetes %s %s in namespace %s from cluster %s", kind, owner, i.Namespace, clusterName)
	return i
}

// CloudID goes into the names that must be unique in a cloud account.
func (i Identity) CloudID() string { return cmp.Or(i.Unique, i.ID) }

// OwnerTag is the mark on every object in the cloud. No two clusters or load balancers share one.
func (i Identity) OwnerTag() string { return "hawser:" + i.Cluster + ":" + i.ID }

// Reading goes up with each release that makes something else of manifests that have not changed.
const Reading = 2

// LoadBalancer describes what should be built.
type LoadBalancer struct {
	// Reading is that of the release that made this description.
	Reading  int      `json:"reading,omitempty"`
	Settings Settings `json:"settings"`
	// Pools are sorted by key, Routes by precedence, and Ports by protocol and number.
	Pools  []Pool  `json:"pools,omitempty"`
	Routes []Route `json:"routes,omitempty"`
	Ports  []Port  `json:"ports,omitempty"`
	// Listeners are set by a front end whose owners list them. Read them through HTTPListeners.
	Listeners []Listener `json:"listeners,omitempty"`
	// Default takes the requests that no route matches.
	Default *Backend `json:"default,omitempty"`
	// Certificates starts with the one for clients that send no known name.
	Certificates []Certificate `json:"certificates,omitempty"`
	// Found has the ARN of each certificate that was found in the cloud's store, by the host that it was found for.
	Found map[string]string `json:"found,omitempty"`
	// WantsTLS is set if an owner asks for HTTPS, whether or not its certificates are usable.
	WantsTLS bool `json:"wantsTLS,omitempty"`
	// Forbidden has the keys of serving pools that must lose their requests now, whether or not others are ready.
	Forbidden map[string]bool `json:"-"`
	// StaleChecks has the keys of serving pools whose check goes to a port that nothing answers at any more.
	StaleChecks map[string]bool `json:"-"`
	// Refused has the matches of owners that are not served. One that has no route loses its requests now, too. The
	// default backend's is the empty match.
	Refused map[Match]bool `json:"-"`
}

// Settings apply to the whole load balancer.
type Settings struct {
	Internal        bool              `json:"internal,omitempty"`
	SkipHTTP        bool              `json:"skipHTTP,omitempty"`
	UseOctavia      bool              `json:"useOctavia,omitempty"`
	ProxyProtocol   bool              `json:"proxyProtocol,omitempty"`
	Method          string            `json:"method,omitempty"`
	LockTimeout     string            `json:"lockTimeout,omitempty"`
	Template        string            `json:"template,omitempty"`
	FloatingIP      string            `json:"floatingIP,omitempty"`
	SourceRanges    []string          `json:"sourceRanges,omitempty"`
	Timeouts        map[string]int    `json:"timeouts,omitempty"`
	Forwarded       bool              `json:"forwarded,omitempty"`
	RedirectToHTTPS bool              `json:"redirectToHTTPS,omitempty"`
	CertificateARNs []string          `json:"certificateARNs,omitempty"`
	Extra           map[string]string `json:"extra,omitempty"`
	// CertificateRefs name certificates that are in the cloud's own store already.
	CertificateRefs  []string `json:"certificateRefs,omitempty"`
	Flavor           string   `json:"flavor,omitempty"`
	AvailabilityZone string   `json:"availabilityZone,omitempty"`
	MemberSubnet     string   `json:"memberSubnet,omitempty"`
	// NodeSelector is a label selector, as kubectl takes it.
	NodeSelector string `json:"nodeSelector,omitempty"`
	// ConnectionLimit is zero for the cloud's own.
	ConnectionLimit int `json:"connectionLimit,omitempty"`
	// MonitorPath asks for HTTP health checks.
	MonitorPath string `json:"monitorPath,omitempty"`
	// WebACL is the ARN of the firewall in front of an ALB, and TLSPolicy the name of its listeners' security policy.
	WebACL    string `json:"webACL,omitempty"`
	TLSPolicy string `json:"tlsPolicy,omitempty"`
	// MinTLSVersion, ClientCASecret and Clients are as annotations ask. A front end makes Handshakes of them, which are
	// by the key of a listener. Those are here and not in Listeners, since only a build can change them.
	MinTLSVersion  TLSVersion           `json:"minTLSVersion,omitempty"`
	ClientCASecret string               `json:"clientCASecret,omitempty"`
	Clients        ClientCheck          `json:"clients,omitzero"`
	Handshakes     map[string]Handshake `json:"handshakes,omitempty"`
	// The rest of the settings are those of Services.

	// OnlyPorts means that there are no HTTP listeners, whatever certificates there are.
	OnlyPorts bool `json:"onlyPorts,omitempty"`
	// Decider is the owner whose annotations shape the load balancer.
	Decider string `json:"decider,omitempty"`
	// PortSources takes the place of SourceRanges, by the key of a port. A port that it lacks is open to all.
	PortSources map[string][]string `json:"portSources,omitempty"`
	// Families are those that the load balancer has to have an address of.
	Families []corev1.IPFamily `json:"families,omitempty"`
	// Subnets take the place of the class's. Allocations and PrivateAddresses have one entry for each subnet.
	Subnets          []string `json:"subnets,omitempty"`
	Allocations      []string `json:"allocations,omitempty"`
	PrivateAddresses []string `json:"privateAddresses,omitempty"`
	FloatingNetwork  string   `json:"floatingNetwork,omitempty"`
	FloatingSubnet   string   `json:"floatingSubnet,omitempty"`
	// CrossZone is "true", "false", or empty for the class's choice.
	CrossZone string  `json:"crossZone,omitempty"`
	Monitor   Monitor `json:"monitor,omitzero"`

	// Annotations remembers who set what, so that a bad edit or an owner's departure changes nothing.
	Annotations map[string]AnnotationValue `json:"opinions,omitempty"`
	// Unsafe is set when a value that limits who can connect was unreadable. Nothing new is built then.
	Unsafe bool `json:"-"`
}

// AnnotationValue is the value of an annotation, and the name of the owner that it came from.
type AnnotationValue struct {
	Owner string `json:"ingress"`
	Value string `json:"value"`
	// Foreign is the key of another controller's annotation, if the value was translated from one.
	Foreign string `json:"foreign,omitempty"`
}

// Protocol is what a pool speaks to its members, or a listener to its clients.
type Protocol string

// The protocols.
const (
	HTTP  Protocol = "HTTP"
	TCP   Protocol = "TCP"
	UDP   Protocol = "UDP"
	Proxy Protocol = "PROXY"
	// ProxyV2 is the binary form of Proxy. TCPAndUDP is for a cloud that has one listener for both on one port.
	ProxyV2   Protocol = "PROXYV2"
	TCPAndUDP Protocol = "TCP_UDP"
)

// Backend is a reference to a pool.
type Backend struct {
	Pool string `json:"pool"`
	// Port is the name or number that the user wrote. Go templates name their resources after it.
	Port string `json:"port"`
}

// Reply is an answer that the load balancer gives by itself: an error, a fixed text or a redirect.
type Reply struct {
	Status int `json:"status"`
	// These say where a redirect leads. One that is empty keeps the request's.
	Scheme string `json:"scheme,omitempty"`
	Host   string `json:"host,omitempty"`
	Port   int    `json:"port,omitempty"`
	Path   string `json:"path,omitempty"`
	Query  string `json:"query,omitempty"`
	// MediaType is set for a fixed text that a user has chosen, which is Body.
	MediaType string `json:"media_type,omitempty"`
	Body      string `json:"body,omitempty"`
	// OnlyFor lists hosts, with spaces between them, on a cloud that redirects only to fixed names. The route's backend
	// answers all other hosts with an error.
	OnlyFor string `json:"onlyFor,omitempty"`
}

// IsRedirect reports whether the reply sends the client elsewhere.
func (r Reply) IsRedirect() bool { return r.Status >= 300 && r.Status < 400 }

// Rewrite changes a request on its way to the backend.
type Rewrite struct {
	// Regex matches the path together with the query, or is empty. Replace can name its groups, as $1.
	Regex   string `json:"regex"`
	Replace string `json:"replace"`
	// Host replaces the header of that name, unless it is empty.
	Host string `json:"host,omitempty"`
}

// Route sends the requests that match to a pool, or answers them.
type Route struct {
	Match
	// Backend is empty if there is a Reply for every host.
	Backend Backend `json:"backend"`
	Reply   Reply   `json:"reply,omitzero"`
	Rewrite Rewrite `json:"rewrite,omitzero"`
	// Owner is set where routes have owners of their own. One's changes then never wait for another's.
	Owner string `json:"owner,omitempty"`
	// Source names the one of several owners that asks for it. It is empty where all do.
	Source string `json:"source,omitempty"`
	// Off marks a route that exists in the cloud but takes no requests.
	Off bool `json:"off,omitempty"`
	// Priority rises along the routes, and stays the same while others come and go.
	Priority int `json:"priority"`
	// Rank is set where users have put the routes in an order. A lower one then wins over a more specific match.
	Rank int `json:"rank,omitempty"`
	// Order is the route's place in the order in which the user wrote them.
	Order int `json:"order"`
}

// IsError reports whether the route is there to answer with an error. It may then have a match that the cloud cannot
// express, and takes a few more requests than that.
func (r Route) IsError() bool {
	return r.Reply.Status >= 400 ||
		r.Reply.Status == 0 && slices.Contains([]string{Unavailable.Key, FallbackKey, ErrorKey}, r.Backend.Pool)
}

// Certificate is one TLS Secret.
type Certificate struct {
	Secret string `json:"secret"`
	// Namespace is the Secret's, if that is not the load balancer's.
	Namespace   string `json:"namespace,omitempty"`
	Fingerprint string `json:"fingerprint"`
	// Kind is that of its Bundle. ACM renews a certificate in place only with one of the same kind.
	Kind string `json:"kind,omitempty"`
	// Hosts are the names that it is for. Some may be wildcards.
	Hosts []string `json:"hosts,omitempty"`
	// Bundle is nil when the Secret has gone bad and the copy in the cloud keeps serving.
	Bundle *certificate.Bundle `json:"-"`
}

// Name is unique among a load balancer's certificates.
func (c Certificate) Name() string { return path.Join(c.Namespace, c.Secret) }

// Served is a Kubernetes object that a load balancer serves.
type Served struct {
	Kind, Namespace, Name string
	Labels                map[string]string
}

func (s Served) String() string { return s.Kind + " " + path.Join(s.Namespace, s.Name) }

// Problem is something that one of the load balancer's owners should hear about.
type Problem struct {
	// Owner is its name.
	Owner   string
	Reason  string
	Message string
}

// The reasons of problems, which become those of events.
const (
	ReasonAnnotation  = "InvalidAnnotation"
	ReasonUnknownKey  = "UnknownAnnotation"
	ReasonBackend     = "InvalidBackend"
	ReasonPath        = "InvalidPath"
	ReasonPort        = "InvalidPortEntry"
	ReasonCertificate = "InvalidCertificate"
	ReasonConflict    = "Conflict"
	ReasonLimit       = "LimitExceeded"
	ReasonIgnored     = "IgnoredAnnotations"
	ReasonProtection  = "ProtectionMissing"
	// ReasonUnhealthy says that a backend has nothing that could answer.
	ReasonUnhealthy = "NoHealthyBackend"
	// ReasonLiteralPath says that a path looks like a pattern, and is not read as one.
	ReasonLiteralPath = "LiteralPath"
	// ReasonNotBuilt says that none of an owner's routes are served. It goes with problems that say why.
	ReasonNotBuilt = "NotBuilt"
)

// ACMEPath is where HTTP-01 challenges are fetched.
const ACMEPath = "/.well-known/acme-challenge/"

// ServesHTTPS reports whether there is a certificate to serve.
func (lb *LoadBalancer) ServesHTTPS() bool {
	return len(lb.Certificates) > 0 || len(lb.Settings.CertificateARNs) > 0 || len(lb.Settings.CertificateRefs) > 0
}

// Pool returns the pool with this key.
func (lb *LoadBalancer) Pool(key string) (Pool, bool) {
	i := slices.IndexFunc(lb.Pools, func(p Pool) bool { return p.Key == key })
	if i < 0 {
		return Pool{}, false
	}
	return lb.Pools[i], true
}

// Backends lists the references to pools: the default one, then those of routes, then those of ports.
func (lb *LoadBalancer) Backends() []Backend {
	var backends []Backend
	if lb.Default != nil {
		backends = append(backends, *lb.Default)
	}
	for _, route := range lb.Routes {
		if route.Backend.Pool != "" {
			backends = append(backends, route.Backend)
		}
	}
	for _, port := range lb.Ports {
		if port.Backend.Pool != "" {
			backends = append(backends, port.Backend)
		}
	}
	return backends
}

// DefaultPool is the key of the default backend's pool, or empty.
func (lb *LoadBalancer) DefaultPool() string {
	if lb.Default == nil {
		return ""
	}
	return lb.Default.Pool
}

// Hash gives 16 hexadecimal digits for a list of strings.
func Hash(parts ...string) string {
	h := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(h, "%d:%s", len(part), part)
	}
	return hex.EncodeToString(h.Sum(nil)[:8])
}
