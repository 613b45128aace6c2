package alb

import (
	"fmt"

	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/lenient"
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
	raised, _ := class.Variables["quotas"].(map[string]any)
	for _, quota := range []struct {
		key, what   string
		used, limit int
	}{
		{"rules", "rules, one for each path on each listener and one for each new target group", rules, 100},
		{"certificates", "certificates besides the default one", extraCertificates, 25},
		{"listeners", "listeners", len(v.Listeners), 50},
		{
			"security_group_rules", "security group rules, one for each source range on each listener",
			len(lb.Settings.SourceRanges) * len(v.Listeners), 60,
		},
	} {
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
