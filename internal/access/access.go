// Package access lists the Kubernetes permissions that Hawser needs. The check at
// the start and the chart's RBAC both come from this list, so they cannot differ.
package access

import (
	"slices"

	"hawser.dev/hawser/internal/binding/kubeview"
	"hawser.dev/hawser/internal/binding/source/tgb"
	"hawser.dev/hawser/internal/rollout/webhook"
)

// LeaseName is Hawser's own Lease.
const LeaseName = "hawser"

// Scope is where a Rule applies.
type Scope string

// The scopes.
const (
	// Cluster rules need a ClusterRole.
	Cluster Scope = "cluster"
	// Watched rules apply in each watched namespace.
	Watched Scope = "watched"
	// Own rules apply in Hawser's namespace.
	Own Scope = "own"
)

// Feature is a part of Hawser that needs permissions of its own.
type Feature string

// The features.
const (
	Base                Feature = "base"
	LeaderElection      Feature = "leaderElection"
	TargetGroupBindings Feature = "targetGroupBindings"
	SecurityGroups      Feature = "securityGroups"
	Webhook             Feature = "webhook"
	// WebhookCertificate is off when someone else supplies the certificate.
	WebhookCertificate Feature = "webhookCertificate"
	Ingresses          Feature = "ingresses"
	// Gateways need Ingresses too, whose rules cover all that provisioning needs.
	Gateways Feature = "gateways"
	// LoadBalancerServices do too.
	LoadBalancerServices Feature = "loadBalancerServices"
	// Drains is on wherever their CRD is installed.
	Drains Feature = "drains"
)

// Rule is one permission.
type Rule struct {
	Feature Feature
	Scope   Scope
	Group   string
	// Resource may have a subresource after a slash.
	Resource string
	// Name, if set, limits the rule to one object.
	Name  string
	Verbs []string
}

var (
	get  = []string{"get"}
	read = []string{"get", "list", "watch"}
)

var bindingRules = []Rule{
	{Base, Cluster, "", "nodes", "", []string{"list", "watch"}},
	{Base, Cluster, "", "namespaces", "kube-system", get},
	// Unlike a Role, this outlives a listed namespace, and shows whether that was deleted.
	{Base, Cluster, "", "namespaces", WatchedName, get},
	{Base, Cluster, "apiextensions.k8s.io", "customresourcedefinitions", kubeview.BindingCRD, get},
	{Base, Watched, "", "services", "", read},
	{Base, Watched, "", "pods", "", read},
	{Base, Watched, "", "pods/status", "", []string{"patch"}},
	{Base, Watched, "discovery.k8s.io", "endpointslices", "", []string{"list", "watch"}},
	{Base, Watched, "events.k8s.io", "events", "", []string{"create", "patch"}},
	{Base, Watched, "hawser.dev", "targetbindings", "",
		[]string{"get", "list", "watch", "create", "patch", "delete"}},
	{Base, Watched, "hawser.dev", "targetbindings/status", "", []string{"update"}},
	{Base, Own, "hawser.dev", "targetledgers", "", []string{"get", "list", "watch", "create", "update", "delete"}},

	{Drains, Cluster, "hawser.dev", "drains", "", []string{"list", "watch"}},
	{Drains, Cluster, "hawser.dev", "drains/status", "", []string{"update"}},

	{LeaderElection, Own, "coordination.k8s.io", "leases", "", []string{"create"}},
	{LeaderElection, Own, "coordination.k8s.io", "leases", LeaseName, []string{"get", "update"}},

	{TargetGroupBindings, Cluster, "apiextensions.k8s.io", "customresourcedefinitions", tgb.CRD, get},
	{TargetGroupBindings, Cluster, "coordination.k8s.io", "leases", tgb.TheirLease, []string{"list"}},
	{TargetGroupBindings, Watched, "elbv2.k8s.aws", "targetgroupbindings", "",
		[]string{"get", "list", "watch", "patch"}},
	{TargetGroupBindings, Watched, "elbv2.k8s.aws", "targetgroupbindings/status", "", []string{"patch"}},
	{TargetGroupBindings, Watched, "", "configmaps", "", get},

	{SecurityGroups, Cluster, "coordination.k8s.io", "leases", tgb.TheirLease, []string{"list"}},
	{SecurityGroups, Cluster, "elbv2.k8s.aws", "targetgroupbindings", "", []string{"list"}},

	{Webhook, Cluster, "", "namespaces", "", read},
	{Webhook, Cluster, "admissionregistration.k8s.io", "mutatingwebhookconfigurations", WebhookName, get},
	{Webhook, Cluster, "admissionregistration.k8s.io", "mutatingwebhookconfigurations",
		WebhookName + webhook.BarrierSuffix, []string{"get", "update"}},
	{WebhookCertificate, Cluster, "admissionregistration.k8s.io", "mutatingwebhookconfigurations", WebhookName,
		[]string{"update"}},
	{WebhookCertificate, Own, "", "secrets", "", []string{"create"}},
	{WebhookCertificate, Own, "", "secrets", webhook.SecretName, []string{"get", "update"}},
}

// WebhookName stands, in a Rule's Name, for the name of the MutatingWebhookConfiguration.
const WebhookName = "<webhook>"

// WatchedName stands, in a Rule's Name, for each namespace in --namespaces. Without that flag the rule does not apply.
const WatchedName = "<watched>"

// All returns the rules of every feature.
func All() []Rule {
	return slices.Concat(bindingRules, ingressRules, gatewayRules, serviceRules, definitionRules())
}

// Reads reports whether a verb changes nothing.
func Reads(verb string) bool { return slices.Contains(read, verb) }

// Rules returns the rules of the given features.
func Rules(features ...Feature) []Rule {
	return slices.DeleteFunc(All(), func(r Rule) bool { return !slices.Contains(features, r.Feature) })
}
