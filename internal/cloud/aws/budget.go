package aws

import (
	"strings"

	"k8s.io/utils/ptr"

	"hawser.dev/hawser/internal/cloud"
)

// DefaultLimits are what AWS gives an account in each region.
var DefaultLimits = cloud.Limits{
	Writes: cloud.Rate{Burst: 20, PerSecond: 4},
	Reads:  cloud.Rate{Burst: 200, PerSecond: 50},
}

// accountOf returns the name of the credentials where the account is not known yet.
func accountOf(ref cloud.Ref) (account, region string) {
	if arn, err := cloud.ParseGroupARN(ref.ID); err == nil {
		return arn.Account, arn.Region
	}
	if fields := strings.Split(ref.RoleARN, ":"); len(fields) > 4 {
		return fields[4], ref.Region
	}
	return ref.Credentials, ref.Region
}

// limits goes by the first of the configuration's budgets that fits.
func (c *Cloud) limits(account, region string) cloud.Limits {
	limits := DefaultLimits
	for _, b := range c.budgets {
		if (b.Account == "" || b.Account == account) && (b.Region == "" || b.Region == region) {
			limits.Writes.Burst = ptr.Deref(b.WriteBurst, limits.Writes.Burst)
			limits.Writes.PerSecond = ptr.Deref(b.WritesPerSecond, limits.Writes.PerSecond)
			limits.Reads.Burst = ptr.Deref(b.ReadBurst, limits.Reads.Burst)
			limits.Reads.PerSecond = ptr.Deref(b.ReadsPerSecond, limits.Reads.PerSecond)
			break
		}
	}
	return limits
}
