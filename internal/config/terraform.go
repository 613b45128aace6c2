package config

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/google/uuid"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"hawser.dev/hawser/internal/lenient"
)

// ServicePort is one port of a Service in any namespace. Port is a name or a number.
type ServicePort struct{ Namespace, Name, Port string }

// Fallback reads FallbackService. It returns nil if that is not set.
func (t Terraform) Fallback() (*ServicePort, error) {
	if t.FallbackService == "" {
		return nil, nil
	}
	namespace, rest, _ := strings.Cut(t.FallbackService, "/")
	name, port, _ := strings.Cut(rest, ":")
	for _, part := range []string{namespace, name, port} {
		if len(validation.IsDNS1123Label(part)) > 0 {
			return nil, fmt.Errorf("%q is not of the form NAMESPACE/NAME:PORT", t.FallbackService)
		}
	}
	return &ServicePort{Namespace: namespace, Name: name, Port: port}, nil
}

// NodeSelector reads a selector as kubectl takes it. It returns nil for an empty one.
func NodeSelector(text string) (*metav1.LabelSelector, error) {
	if text == "" {
		return nil, nil
	}
	// A LabelSelector has no operator for !=, which means the same as notin.
	selector, err := metav1.ParseToLabelSelector(notEqual.ReplaceAllString(text, " notin ($1)"))
	if err != nil {
		return nil, fmt.Errorf("%q is not a label selector such as role=edge: %w", text, err)
	}
	return selector, nil
}

var (
	notEqual = regexp.MustCompile(`!=\s*([^,\s]*)`)
	// Octavia pastes a monitor's path into HAProxy's configuration.
	monitorPath = regexp.MustCompile(`^/[A-Za-z0-9/_.~?=%:@+,-]*$`)
)

// CheckMonitorPath refuses a path that a health check cannot ask for. An empty one means no HTTP check.
func CheckMonitorPath(text string) error {
	if text == "" || monitorPath.MatchString(text) && len(text) <= 255 {
		return nil
	}
	return fmt.Errorf("%q is not a path such as /healthz, of letters, digits and /_.~?=%%:@+,-", text)
}

// CertificateRefs reads a list of Barbican references.
func CertificateRefs(text string) ([]string, error) {
	var refs []string
	for _, ref := range lenient.List(text) {
		address, err := url.Parse(ref)
		if err != nil || address.Host == "" || uuid.Validate(path.Base(address.Path)) != nil {
			return nil, fmt.Errorf("%q is not the URL of a Barbican secret or container, "+
				"as `openstack secret list` shows it", ref)
		}
		if !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	return refs, nil
}

// CertificateARNs are those of the class's variable certificate_arns, which is a list or text with commas.
func (c Class) CertificateARNs() []string { return c.listed("certificate_arns") }

// Subnets lists the subnets and networks that the class itself names.
func (c Class) Subnets() []string {
	t := c.Terraform
	own := []string{t.SubnetID, t.MemberSubnetID, t.FloatingNetworkID, t.FloatingSubnetID}
	return slices.Concat(own, c.listed("subnet_ids"), c.listed("internal_subnet_ids"))
}

func (c Class) listed(variable string) (all []string) {
	switch items := c.Variables[variable].(type) {
	case string:
		all = lenient.List(items)
	case []any:
		for _, item := range items {
			all = append(all, fmt.Sprint(item))
		}
	}
	return all
}

// ForServices returns the class as it builds for Services. On AWS that is a Network Load Balancer.
func (c Class) ForServices() Class {
	if c.Module != ModuleAWS {
		return c
	}
	c.Module, c.Variables = ModuleNLB, maps.Clone(c.Variables)
	for _, onlyForALBs := range []string{"drop_invalid_header_fields", "ip_address_type", "target_ip_address_type", "trust_store_bucket"} {
		delete(c.Variables, onlyForALBs)
	}
	return c
}

func (t Terraform) validate(place string) error {
	under := func(key string, err error) error {
		if err == nil {
			return nil
		}
		return fmt.Errorf("%s.%s: %w", place, key, err)
	}
	_, fallback := t.Fallback()
	_, selector := NodeSelector(t.NodeSelector)
	_, refs := CertificateRefs(t.BarbicanCertificates)
	return errors.Join(
		under("fallback-service", fallback), under("node-selector", selector), under("barbican-certificates", refs),
		under("monitor-path", CheckMonitorPath(t.MonitorPath)), t.validateMonitor(place),
	)
}

func (t Terraform) validateMonitor(place string) error {
	switch {
	case !t.Monitors() && t.MonitorPath == "":
		return nil
	case t.MonitorTimeout < 1 || t.MonitorTimeout > t.MonitorDelay:
		return fmt.Errorf("%s.monitor-timeout is %d; it must be from 1 to monitor-delay, which is %d",
			place, t.MonitorTimeout, t.MonitorDelay)
	case t.MonitorMaxRetries < 1 || t.MonitorMaxRetries > 10:
		return fmt.Errorf("%s.monitor-max-retries is %d; Octavia takes 1 to 10", place, t.MonitorMaxRetries)
	}
	return nil
}

// CheckFallbacks refuses a fallback Service that Hawser would not see. No namespaces means all.
func (c *Config) CheckFallbacks(watched []string) error {
	sections := []Terraform{c.Terraform}
	for _, class := range c.Classes {
		sections = append(sections, class.Terraform)
	}
	for _, section := range sections {
		service, err := section.Fallback()
		if err != nil {
			return err
		}
		if service != nil && len(watched) > 0 && !slices.Contains(watched, service.Namespace) {
			return fmt.Errorf("fallback-service is in namespace %s, which Hawser does not watch; "+
				"add it to --namespaces", service.Namespace)
		}
	}
	return nil
}
