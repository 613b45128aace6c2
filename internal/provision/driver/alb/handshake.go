package alb

import (
	"cmp"
	"fmt"

	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/provision/model"
)

// policies are AWS's security policies for each lowest version of TLS.
var policies = map[model.TLSVersion]string{
	model.TLS12: "ELBSecurityPolicy-TLS13-1-2-2021-06", model.TLS13: "ELBSecurityPolicy-TLS13-1-3-2021-06",
}

// policyFor returns the policy that a listener needs for its lowest version. It is empty if the listener needs none
// of its own. A policy that somebody has chosen is never replaced, since it decides the ciphers too.
func policyFor(version model.TLSVersion, class config.Class, settings model.Settings) (string, error) {
	ofClass, _ := class.Variables["ssl_policy"].(string)
	chosen := cmp.Or(settings.TLSPolicy, ofClass)
	if version == "" || chosen == "" {
		return policies[version], nil
	}
	if model.LowestVersionOf(chosen) < version {
		return "", fmt.Errorf("the TLS policy %s takes versions before %s; choose a policy that does not, such as %s",
			chosen, version, policies[version])
	}
	return "", nil
}

// clients is a listener's mutual authentication.
type clients struct {
	Mode string `json:"mode"`
	// CA is a key of the value's TrustStores. TrustStore is the name or the ARN of one that exists.
	CA            string `json:"ca,omitempty"`
	TrustStore    string `json:"trust_store,omitempty"`
	AllowsExpired bool   `json:"allows_expired,omitempty"`
	AdvertisesCAs bool   `json:"advertises_cas,omitempty"`
}

func clientsOf(check model.ClientCheck) clients {
	switch {
	case check.CA != "":
		return clients{Mode: "verify", CA: check.CA.Fingerprint()}
	case check.TrustStore != "":
		return clients{
			Mode: "verify", TrustStore: check.TrustStore,
			AllowsExpired: check.AllowsExpired, AdvertisesCAs: check.AdvertisesCAs,
		}
	case check.Passthrough:
		return clients{Mode: "passthrough"}
	}
	return clients{}
}
