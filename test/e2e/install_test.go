package e2e

import (
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hawser.dev/hawser/internal/access"
	"hawser.dev/hawser/test/sandbox"
)

// install grants a service account what Hawser needs for the world's features, and returns its kubeconfig.
func (w *world) install() string {
	w.t.Helper()
	features := []access.Feature{access.Base, access.LeaderElection}
	if w.targetGroupBindings {
		features = append(features, access.TargetGroupBindings)
	}
	if w.webhook != (sandbox.Webhook{}) {
		features = append(features, access.Webhook, access.WebhookCertificate)
	}
	var wide, narrow []rbacv1.PolicyRule
	for _, r := range access.Rules(features...) {
		rule := rbacv1.PolicyRule{APIGroups: []string{r.Group}, Resources: []string{r.Resource}, Verbs: r.Verbs}
		if r.Name == access.WebhookName {
			rule.ResourceNames = []string{w.webhook.Name}
		} else if r.Name != "" {
			rule.ResourceNames = []string{r.Name}
		}
		if r.Scope == access.Cluster {
			wide = append(wide, rule)
		} else {
			narrow = append(narrow, rule)
		}
	}
	subjects := []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: w.ns, Name: "hawser"}}
	global := metav1.ObjectMeta{Name: w.ns}
	w.create(
		&rbacv1.ClusterRole{ObjectMeta: global, Rules: wide},
		&rbacv1.ClusterRoleBinding{ObjectMeta: global, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: w.ns}},
		&rbacv1.Role{ObjectMeta: w.meta("hawser"), Rules: narrow},
		&rbacv1.RoleBinding{ObjectMeta: w.meta("hawser"), Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "hawser"}},
	)
	account, err := w.ServiceAccount(w.t.Context(), w.ns, "hawser")
	must(w.t, err)
	return account.Kubeconfig
}
