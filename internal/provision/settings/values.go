package settings

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/lenient"
	"hawser.dev/hawser/internal/provision/model"
)

// Each function here reads the value of one annotation into the settings.

func boolean(field func(*model.Settings) *bool) func(*model.Settings, string) error {
	return func(s *model.Settings, value string) (err error) {
		*field(s), err = lenient.Bool(value)
		return err
	}
}

func timeout(name string) func(*model.Settings, string) error {
	return func(s *model.Settings, value string) error {
		d, err := lenient.Duration(value, time.Millisecond)
		if err != nil || d > 24*24*time.Hour {
			return fmt.Errorf("%q is neither milliseconds nor a duration such as 90s, up to 24 days", value)
		}
		put(&s.Timeouts, name, int(d.Milliseconds()))
		return nil
	}
}

func setMethod(s *model.Settings, value string) error {
	methods := []string{"ROUND_ROBIN", "LEAST_CONNECTIONS", "SOURCE_IP", "SOURCE_IP_PORT"}
	i := slices.IndexFunc(methods, func(m string) bool { return lenient.Key(m) == lenient.Key(value) })
	if i < 0 {
		return fmt.Errorf("%q is none of %s", value, strings.Join(methods, ", "))
	}
	s.Method = methods[i]
	return nil
}

func setLockTimeout(s *model.Settings, value string) error {
	d, err := lenient.Duration(value, time.Second)
	s.LockTimeout = d.String()
	return err
}

func setTemplate(s *model.Settings, value string) error {
	if value != "" && len(validation.IsDNS1123Subdomain(value)) > 0 {
		return fmt.Errorf("%q is not the name of a ConfigMap", value)
	}
	s.Template = value
	return nil
}

func setFloatingIP(s *model.Settings, value string) error {
	address, err := netip.ParseAddr(value)
	if err != nil || !address.Is4() {
		return fmt.Errorf("%q is not an IPv4 address", value)
	}
	// Naming an address overrides internal-by-default. The internal annotation is read later, and has the last word.
	s.FloatingIP, s.Internal = address.String(), false
	return nil
}

func setSourceRanges(s *model.Settings, value string) error {
	var ranges []string
	for _, item := range lenient.List(value) {
		prefix, err := netip.ParsePrefix(item)
		if address, bare := netip.ParseAddr(item); bare == nil {
			prefix, err = address.Prefix(address.BitLen())
		}
		if err != nil {
			return fmt.Errorf("%q is not a range such as 192.0.2.0/24", item)
		}
		if prefix != prefix.Masked() {
			return fmt.Errorf("%q is ambiguous; write %s for the network or %s for the host",
				item, prefix.Masked(), prefix.Addr())
		}
		ranges = append(ranges, prefix.String())
	}
	if len(ranges) == 0 {
		return errors.New("it lists no range; remove the annotation to allow every source")
	}
	slices.Sort(ranges)
	s.SourceRanges = slices.Compact(ranges)
	return nil
}

func setCertificateARNs(s *model.Settings, value string) error {
	s.CertificateARNs = nil
	for _, arn := range lenient.List(value) {
		if !strings.HasPrefix(arn, "arn:") || strings.Count(arn, ":") < 5 {
			return fmt.Errorf("%q is not an ARN", arn)
		}
		if !slices.Contains(s.CertificateARNs, arn) {
			s.CertificateARNs = append(s.CertificateARNs, arn)
		}
	}
	return nil
}

func setWebACL(s *model.Settings, value string) error {
	if !strings.HasPrefix(value, "arn:") || !strings.Contains(value, ":regional/webacl/") {
		return fmt.Errorf("%q is not the ARN of a regional web ACL", value)
	}
	s.WebACL = value
	return nil
}

func word(field func(*model.Settings) *string) func(*model.Settings, string) error {
	return func(s *model.Settings, value string) error {
		if value == "" || len(value) > 255 {
			return fmt.Errorf("%q is not a name or an ID of 1 to 255 characters", value)
		}
		*field(s) = value
		return nil
	}
}

func setCertificateRefs(s *model.Settings, value string) (err error) {
	s.CertificateRefs, err = config.CertificateRefs(value)
	return err
}

func setNodeSelector(s *model.Settings, value string) error {
	s.NodeSelector = value
	_, err := config.NodeSelector(value)
	return err
}

func setConnectionLimit(s *model.Settings, value string) (err error) {
	s.ConnectionLimit, err = lenient.Int(value, 1, math.MaxInt32)
	return err
}

func setMonitorPath(s *model.Settings, value string) error {
	s.MonitorPath = value
	return config.CheckMonitorPath(value)
}
