package settings

import (
	"fmt"
	"maps"
	"net/netip"
	"strconv"
	"strings"

	"hawser.dev/hawser/internal/lenient"
	"hawser.dev/hawser/internal/provision/model"
)

// This file has the settings that only a Service of type LoadBalancer can have.

// The prefixes of the AWS Load Balancer Controller's annotations for Services, and of cloud-provider-openstack's.
const (
	NLBPrefix       = "service.beta.kubernetes.io/aws-load-balancer-"
	OpenStackPrefix = "loadbalancer.openstack.org/"
)

// These have no annotation of Hawser's, so they go by one of those controllers'.
const (
	Subnets          = NLBPrefix + "subnets"
	Allocations      = NLBPrefix + "eip-allocations"
	PrivateAddresses = NLBPrefix + "private-ipv4-addresses"
	CrossZone        = NLBPrefix + "cross-zone-load-balancing-enabled"
	MonitorInterval  = NLBPrefix + "healthcheck-interval"
	MonitorTimeout   = NLBPrefix + "healthcheck-timeout"
	MonitorHealthy   = NLBPrefix + "healthcheck-healthy-threshold"
	MonitorUnhealthy = NLBPrefix + "healthcheck-unhealthy-threshold"
	FloatingNetwork  = OpenStackPrefix + "floating-network-id"
	FloatingSubnet   = OpenStackPrefix + "floating-subnet-id"
)

// Field is a part of an owner's spec that gives a setting. Its Name starts with "spec.".
type Field struct{ Name, Value string }

// checkAgainst refuses an annotation of Hawser's own that says something else.
func (f Field) checkAgainst(s setting, annotated string, found bool) error {
	var fromField model.Settings
	if err := s.set(&fromField, f.Value); err != nil || !found || Agrees(fromField, s.key, annotated) {
		return err
	}
	return fmt.Errorf("it disagrees with the annotation %s; keep one", s.key)
}

// Describe names the key of an annotation, or a Field, for a message.
func Describe(key string) string {
	if strings.HasPrefix(key, "spec.") {
		return key
	}
	return "annotation " + key
}

// Agrees reports whether giving a setting this value would change nothing.
func Agrees(s model.Settings, key, value string) bool {
	changed := s
	changed.Timeouts = maps.Clone(s.Timeouts)
	return Set(&changed, key, value) == nil && fmt.Sprint(changed) == fmt.Sprint(s)
}

func words(field func(*model.Settings) *[]string) func(*model.Settings, string) error {
	return func(s *model.Settings, value string) error {
		if *field(s) = lenient.List(value); len(*field(s)) == 0 {
			return fmt.Errorf("%q lists nothing", value)
		}
		return nil
	}
}

func number(field func(*model.Settings) *int, most int) func(*model.Settings, string) error {
	return func(s *model.Settings, value string) (err error) {
		*field(s), err = lenient.Int(value, 1, most)
		return err
	}
}

func setAllocations(s *model.Settings, value string) error {
	s.Allocations = lenient.List(value)
	for _, id := range s.Allocations {
		if !strings.HasPrefix(id, "eipalloc-") {
			return fmt.Errorf("%q is not the ID of an allocation, which starts with eipalloc-", id)
		}
	}
	return nil
}

func setPrivateAddresses(s *model.Settings, value string) error {
	s.PrivateAddresses = lenient.List(value)
	for _, text := range s.PrivateAddresses {
		if _, err := netip.ParseAddr(text); err != nil {
			return fmt.Errorf("%q is not an address", text)
		}
	}
	return nil
}

func setCrossZone(s *model.Settings, value string) error {
	enabled, err := lenient.Bool(value)
	s.CrossZone = strconv.FormatBool(enabled)
	return err
}
