package model

import (
	"maps"
	"regexp"
	"slices"
)

// CA is the certificates, in PEM, of which one must have signed a peer's. It holds nothing secret.
type CA string

// Fingerprint changes when the certificates do.
func (ca CA) Fingerprint() string { return Hash(string(ca)) }

// TLSVersion is a version of TLS. A later one compares as greater, and any as greater than none.
type TLSVersion string

// The versions that a listener can insist on.
const TLS12, TLS13 TLSVersion = "1.2", "1.3"

var versionInPolicy = regexp.MustCompile(`-1-([0-3])-`)

// LowestVersionOf reads the name of one of AWS's security policies. It is empty for those that name no version, which
// take TLS 1.0.
func LowestVersionOf(policy string) TLSVersion {
	if found := versionInPolicy.FindStringSubmatch(policy); found != nil {
		return TLSVersion("1." + found[1])
	}
	return ""
}

// Handshake is what an HTTPS listener demands of its clients. The zero value has the cloud's defaults.
type Handshake struct {
	MinVersion TLSVersion  `json:"minVersion,omitempty"`
	Clients    ClientCheck `json:"clients,omitzero"`
}

// ClientCheck is what happens to a client's certificate. At most one of CA, TrustStore and Passthrough is set.
type ClientCheck struct {
	CA CA `json:"ca,omitempty"`
	// TrustStore is the name or the ARN of one that exists in AWS.
	TrustStore string `json:"trustStore,omitempty"`
	// Passthrough lets every client in, and leaves the check of its certificate to the backend.
	Passthrough bool `json:"passthrough,omitempty"`
	// These go with a TrustStore.
	AllowsExpired bool `json:"allowsExpired,omitempty"`
	AdvertisesCAs bool `json:"advertisesCAs,omitempty"`
}

// Verifies reports whether a client needs a valid certificate to connect.
func (c ClientCheck) Verifies() bool { return c.CA != "" || c.TrustStore != "" }

// AsksForClientCertificates reports whether an annotation wants no client let in without one.
func (s Settings) AsksForClientCertificates() bool {
	return s.ClientCASecret != "" || s.Clients.Verifies()
}

// SetHandshake gives a listener its handshake. It changes no other copy of the settings.
func (s *Settings) SetHandshake(listener string, h Handshake) {
	if s.Handshakes[listener] == h {
		return
	}
	all := map[string]Handshake{}
	maps.Copy(all, s.Handshakes)
	all[listener], s.Handshakes = h, all
}

// TightenTLS returns lb with each new demand that wanted makes of clients and members, and with none taken away.
func TightenTLS(lb, wanted *LoadBalancer) *LoadBalancer {
	tight := lb.MapPools(func(pool *Pool) {
		if current, _ := wanted.Pool(pool.Key); current.CA != "" {
			pool.CA = current.CA
		}
	})
	for key, asked := range wanted.Settings.Handshakes {
		h := lb.Settings.Handshakes[key]
		h.MinVersion = max(h.MinVersion, asked.MinVersion)
		if asked.Clients.Verifies() {
			h.Clients = asked.Clients
		}
		tight.Settings.SetHandshake(key, h)
	}
	return tight
}

// NamesCover reports whether a certificate with these names, in lower case, is valid for a host or for a wildcard.
func NamesCover(names []string, host string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return name != "" && Match{Host: name}.TakesHost(host) })
}
