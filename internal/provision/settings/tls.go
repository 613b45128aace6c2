package settings

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"hawser.dev/hawser/internal/provision/model"
)

// setMinTLSVersion also takes a version as OpenSSL writes it.
func setMinTLSVersion(s *model.Settings, value string) error {
	version := model.TLSVersion(strings.TrimLeft(strings.ToLower(value), "tlsv "))
	if version != model.TLS12 && version != model.TLS13 {
		return fmt.Errorf("%q is neither %s nor %s", value, model.TLS12, model.TLS13)
	}
	s.MinTLSVersion = version
	return nil
}

// setMutualAuthentication reads the AWS Load Balancer Controller's list, which has an entry for each HTTPS port.
func setMutualAuthentication(s *model.Settings, value string) error {
	var entries []struct {
		Port          int    `json:"port"`
		Mode          string `json:"mode"`
		TrustStore    string `json:"trustStore"`
		AllowsExpired bool   `json:"ignoreClientCertificateExpiry"`
		AdvertisesCAs string `json:"advertiseTrustStoreCaNames"`
	}
	if err := json.Unmarshal([]byte(value), &entries); err != nil || len(entries) == 0 {
		return fmt.Errorf(`%q is not a list such as [{"port": 443, "mode": "verify", "trustStore": "NAME"}]`, value)
	}
	s.Clients = model.ClientCheck{}
	seen := false
	for _, entry := range entries {
		switch {
		case entry.Port != 443 && entry.Mode == "off":
			continue
		case entry.Port != 443 || seen:
			return errors.New("an Ingress has HTTPS only on port 443, so list that port once and no other")
		case entry.Mode == "verify" && entry.TrustStore != "":
			s.Clients = model.ClientCheck{
				TrustStore:    entry.TrustStore,
				AllowsExpired: entry.AllowsExpired, AdvertisesCAs: entry.AdvertisesCAs == "on",
			}
		case (entry.Mode == "passthrough" || entry.Mode == "off") && entry.TrustStore == "":
			s.Clients.Passthrough = entry.Mode == "passthrough"
		default:
			return errors.New("the mode is verify with a trustStore, or else passthrough or off without one")
		}
		seen = true
	}
	return nil
}
