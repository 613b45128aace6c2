package guard

import (
	"regexp"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/settings"
)

// This file has what the annotations of cloud-provider-openstack and of the AWS Load Balancer Controller mean on a
// Service that owns a load balancer. On any other object they are not meant for Hawser.

// Balanced is what the guard has to know of such a Service.
type Balanced struct {
	// Fields has, by setting, what its spec says.
	Fields map[string]settings.Field
	// Reads has the keys of other controllers that its front end honours by itself, in lower case.
	Reads []string
}

func (s Subject) fields() map[string]settings.Field {
	if s.Balanced == nil {
		return nil
	}
	return s.Balanced.Fields
}

// The lists of AWS's attributes for a Network Load Balancer, and those in them that only it has.
const (
	NLBGroupAttributes = nlbPrefix + "target-group-attributes"
	nlbAttributes      = nlbPrefix + "attributes"

	AttributeSticky      = stickinessEnabled
	AttributeProxyV2     = "proxy_protocol_v2.enabled"
	AttributeKeepsSource = "preserve_client_ip.enabled"
	crossZone            = "load_balancing.cross_zone.enabled"
)

const openStackPrefix = settings.OpenStackPrefix

var serviceEquivalents = map[string]equivalent{
	settings.Subnets:          {key: settings.Subnets, needs: model.Subnets},
	settings.Allocations:      {key: settings.Allocations, needs: model.Allocations},
	settings.PrivateAddresses: {key: settings.PrivateAddresses, needs: model.PrivateAddresses},
	settings.CrossZone:        {key: settings.CrossZone, needs: model.CrossZone},
	nlbAttributes:             {key: settings.CrossZone, needs: model.CrossZone, convert: fromCrossZone},
	settings.MonitorInterval:  {key: settings.MonitorInterval, needs: model.MonitorTimings},
	settings.MonitorTimeout:   {key: settings.MonitorTimeout, needs: model.MonitorTimings},
	settings.MonitorHealthy:   {key: settings.MonitorHealthy, needs: model.MonitorTimings},
	settings.MonitorUnhealthy: {key: settings.MonitorUnhealthy, needs: model.MonitorTimings},

	nlbPrefix + "ssl-cert":               {key: annotation.IngressCertificateARNs, convert: unlessSwitchedOff},
	nlbPrefix + "ssl-negotiation-policy": {key: settings.TLSPolicy, needs: model.TLSPolicies},
	nlbPrefix + "target-node-labels":     {key: annotation.IngressNodeSelector},

	settings.FloatingNetwork:      {key: settings.FloatingNetwork, needs: model.FloatingNetworks},
	settings.FloatingSubnet:       {key: settings.FloatingSubnet, needs: model.FloatingNetworks},
	openStackPrefix + "subnet-id": {key: settings.Subnets, needs: model.FloatingNetworks},

	openStackPrefix + "health-monitor-delay":            {key: settings.MonitorInterval, needs: model.MonitorTimings},
	openStackPrefix + "health-monitor-timeout":          {key: settings.MonitorTimeout, needs: model.MonitorTimings},
	openStackPrefix + "health-monitor-max-retries":      {key: settings.MonitorHealthy, needs: model.MonitorTimings},
	openStackPrefix + "health-monitor-max-retries-down": {key: settings.MonitorUnhealthy, needs: model.MonitorTimings},

	openStackPrefix + "default-tls-container-ref": {
		key:     annotation.IngressBarbicanCertificates,
		convert: unlessSwitchedOff,
	},
	openStackPrefix + "connection-limit":       {key: annotation.IngressConnectionLimit, convert: unlessUnlimited},
	openStackPrefix + "member-subnet-id":       {key: annotation.IngressMemberSubnet},
	openStackPrefix + "lb-method":              {key: annotation.IngressMethod},
	openStackPrefix + "flavor-id":              {key: annotation.IngressFlavor},
	openStackPrefix + "availability-zone":      {key: annotation.IngressAvailabilityZone},
	openStackPrefix + "node-selector":          {key: annotation.IngressNodeSelector},
	openStackPrefix + "timeout-client-data":    {key: annotation.IngressTimeoutClientData},
	openStackPrefix + "timeout-member-connect": {key: annotation.IngressTimeoutMemberConnect},
	openStackPrefix + "timeout-member-data":    {key: annotation.IngressTimeoutMemberData},
	openStackPrefix + "timeout-tcp-inspect":    {key: annotation.IngressTimeoutTCPInspect},
}

func fromCrossZone(list string) (string, error) { return AttributesOf(list)[crossZone], nil }

func unlessUnlimited(value string) (string, error) {
	if value == "-1" {
		return "", nil
	}
	return value, nil
}

// placing has the annotations that say on which network a load balancer has its address.
var placing = regexp.MustCompile(
	`^(` + regexp.QuoteMeta(openStackPrefix) + `(subnet-id|network-id|port-id|load-balancer-id|class|floating-.*)|` +
		regexp.QuoteMeta(nlbPrefix) + `(subnets|eip-allocations|private-ipv4-addresses|ipv6-addresses))$`,
)

// isPlacedBy reports whether overlooking an annotation could put the subject on a network that others reach.
func (s Subject) isPlacedBy(key string) bool { return s.Balanced != nil && placing.MatchString(key) }

// forIngresses has the keys that a Service has for the Ingresses which lead to it.
var forIngresses = regexp.MustCompile(
	`(?i)^(alb|nginx|traefik|appgw)\.ingress\.kubernetes\.io/|^(konghq\.com|haproxy\.org)/`,
)

// IsForIngresses reports whether an annotation of a Service says nothing of that Service's own load balancer.
func IsForIngresses(key string) bool { return forIngresses.MatchString(key) }
