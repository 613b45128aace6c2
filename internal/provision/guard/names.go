package guard

import (
	"slices"

	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/policy"
	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/internal/provision/model"
)

// Tenant is the namespace of a load balancer, under the administrator's policy.
type Tenant struct {
	Policy    *policy.Policy
	Namespace string
	Class     config.Class
	// Address is the one that its load balancer has, if that exists.
	Address string
}

// CheckNames refuses a certificate, floating IP, subnet or web ACL that is neither the tenant's already nor allowed by a rule.
func (t Tenant) CheckNames(s model.Settings) *problem.Error {
	others := func(named []string, own ...string) []string {
		isOwn := func(name string) bool { return name == "" || slices.Contains(own, name) }
		return slices.DeleteFunc(named, isOwn)
	}
	terraform := t.Class.Terraform
	refs, _ := config.CertificateRefs(terraform.BarbicanCertificates) // Loading the configuration checked it.
	certificates := slices.Concat(refs, t.Class.CertificateARNs())
	return t.Policy.CheckNames(t.Namespace, policy.Names{
		Certificates: others(slices.Concat(s.CertificateARNs, s.CertificateRefs), certificates...),
		Addresses:    others(slices.Concat([]string{s.FloatingIP}, s.PrivateAddresses, s.Allocations), t.Address),
		Subnets: others(
			append([]string{s.MemberSubnet, s.FloatingNetwork, s.FloatingSubnet}, s.Subnets...),
			t.Class.Subnets()...),
		WebACLs: others([]string{s.WebACL}),
	})
}
