package alb

import (
	"fmt"
	"strings"

	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/lenient"
	"hawser.dev/hawser/internal/plural"
	"hawser.dev/hawser/internal/provision/model"
)

const maxTargetGroups = 100

// checkQuotas refuses what AWS would refuse half way through an apply. The class's variable quotas raises the limits.
func checkQuotas(class config.Class, lb *model.LoadBalancer) error {
	v, err := valueOf(class, lb)
	if err != nil {
		return nil //nolint:nilerr // Rendering reports it.
	}
	extraCertificates := 0
	for _, l := range v.Listeners {
		extraCertificates += max(0, len(l.CertificateARNs)-1)
	}
	if groups := len(lb.CloudPools()); groups > maxTargetGroups {
		return fmt.Errorf(
			"the load balancer needs %d target groups, and AWS allows %d and does not raise that; split it",
			groups,
			maxTargetGroups,
		)
	}
	rules := len(v.Rules) + len(v.Standby)
	return checkEach(class, []quota{
		{"rules", "rules, one for each path on each listener and one for each new target group", rules, 100},
		{"certificates", "certificates besides the default one", extraCertificates, 25},
		{"listeners", "listeners", len(v.Listeners), 50},
		{
			"security_group_rules", "security group rules, one for each source range on each listener",
			len(lb.Settings.SourceRanges) * len(v.Listeners), 60,
		},
	})
}

// maxNetworkListeners is a limit that AWS does not raise.
const maxNetworkListeners = 50

func checkNetworkQuotas(class config.Class, lb *model.LoadBalancer) error {
	v, err := networkValueOf(class, lb)
	if err != nil {
		return nil //nolint:nilerr // Rendering reports it.
	}
	if len(v.Listeners) > maxNetworkListeners {
		return fmt.Errorf("the load balancer needs %s, one for each port and one for each new target group, "+
			"and AWS allows %d; split it", plural.Count(len(v.Listeners), "listener"), maxNetworkListeners)
	}
	rules := 0
	for _, l := range v.Listeners {
		if transports := len(strings.Split(l.Protocol, "_")); !l.Closed {
			rules += transports * max(1, len(l.Sources))
		}
	}
	return checkEach(class, []quota{
		{"security_group_rules", "security group rules, one for each source range on each port", rules, 60},
	})
}

// quota is one that AWS raises. key is its name in the class's variable quotas.
type quota struct {
	key, what   string
	used, limit int
}

func checkEach(class config.Class, quotas []quota) (err error) {
	raised, _ := class.Variables["quotas"].(map[string]any)
	for _, quota := range quotas {
		if value, set := raised[quota.key]; set {
			quota.limit, err = lenient.Int(fmt.Sprint(value), 1, 100_000)
			if err != nil {
				return fmt.Errorf("the class's variable quotas.%s: %w", quota.key, err)
			}
		}
		if quota.used > quota.limit {
			return fmt.Errorf("the load balancer needs %d %s, and AWS allows %d; split it, "+
				"or set the class's variable quotas.%s if your account's quota is higher",
				quota.used, quota.what, quota.limit, quota.key)
		}
	}
	return nil
}
