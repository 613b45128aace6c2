package chart

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"hawser.dev/hawser/internal/access"
	"hawser.dev/hawser/internal/cli"
	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/test/tool"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// read returns a file of the checkout.
func read(t *testing.T, name string) []byte {
	t.Helper()
	root, err := tool.Root()
	must(t, err)
	text, err := os.ReadFile(filepath.Join(root, name))
	must(t, err)
	return text
}

func render(t *testing.T, values string) (string, error) {
	t.Helper()
	tool.SkipIfShort(t)
	var parsed Values
	must(t, yaml.Unmarshal([]byte(values), &parsed))
	return Render(t.Context(), "home", parsed, "--kube-version=1.34.0")
}

// objects returns the documents of some kinds. A field that T lacks is an error, unless T is only metadata.
func objects[T any](t *testing.T, manifests string, kinds ...string) (found []T) {
	t.Helper()
	for document := range strings.SplitSeq(manifests, "\n---") {
		var header metav1.TypeMeta
		must(t, yaml.Unmarshal([]byte(document), &header))
		if slices.Contains(kinds, header.Kind) {
			var obj T
			must(t, yaml.UnmarshalStrict([]byte(document), &obj))
			found = append(found, obj)
		}
	}
	return found
}

func TestBadValuesAreRefused(t *testing.T) {
	for values, cause := range map[string]string{
		"replica: 2":                                                "replica",
		"webhook: {certManager: {enable: true}}":                    "enable",
		"replicas: two":                                             "replicas",
		"namespaces: [Shop]":                                        "namespaces",
		"aws: {roleARN: hawser}":                                    "roleARN",
		"config: {polciy: {}}":                                      "polciy",
		"config: {policy: {rules: [{pools: ['*']}]}}":               "namespaces",
		"config: {runs: {grace-period: 1m}}":                        "grace-period",
		"{config: {cluster-name: a}, ingresses: {defaultClass: b}}": "ingresses.defaultClass",
		"gatewayAPI: {enabled: true}":                               "cluster-name",
	} {
		if _, err := render(t, values); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want an error about %s", values, err, cause)
		}
	}
}

func TestRBACIsExactlyWhatTheFeaturesNeed(t *testing.T) {
	usual := []access.Feature{access.Base, access.LeaderElection, access.Webhook, access.WebhookCertificate}
	for values, want := range map[string]access.Install{
		"{}":                        {Features: usual},
		"namespaces: [a, b]":        {Features: usual, Watched: []string{"a", "b"}},
		"webhook: {enabled: false}": {Features: usual[:2]},
		"webhook: {certManager: {enabled: true}}": {Features: usual[:3]},
		"{dryRun: true, targetGroupBindings: true}": {
			Features: []access.Feature{access.Base, access.TargetGroupBindings}, ReadOnly: true,
		},
		"{config: {cluster-name: a}, gatewayAPI: {enabled: true}, webhook: {enabled: false}}": {
			Features: append(usual[:2:2], access.Ingresses, access.Gateways),
		},
		"{config: {cluster-name: a}, namespaces: [a]}": {
			Features: append(usual[:4:4], access.Ingresses), Watched: []string{"a"},
		},
	} {
		manifests, err := render(t, values)
		must(t, err)
		granted, needed := map[string]bool{}, map[string]bool{}
		for _, role := range objects[rbacv1.Role](t, manifests, "Role", "ClusterRole") {
			for _, rule := range role.Rules {
				resource, subresource, _ := strings.Cut(rule.Resources[0], "/")
				for _, verb := range rule.Verbs {
					if role.Name != "hawser-view" {
						granted[access.Describe(authorizationv1.ResourceAttributes{
							Namespace: role.Namespace, Verb: verb, Group: rule.APIGroups[0],
							Resource: resource, Subresource: subresource,
							Name: strings.Join(rule.ResourceNames, ","),
						})] = true
					}
				}
			}
		}
		want.Own, want.Webhook = "home", "hawser"
		want.Features = append(slices.Clone(want.Features), access.Drains)
		for _, request := range want.Requests() {
			needed[access.Describe(request)] = true
			if request.Resource == "secrets" && request.Namespace != "home" &&
				!slices.Contains(want.Features, access.Ingresses) {
				t.Errorf("%s: Hawser may %s", values, access.Describe(request))
			}
		}
		if diff := cmp.Diff(needed, granted); diff != "" {
			t.Errorf("%s (-needed +granted):\n%s", values, diff)
		}
	}
}

func TestEveryOptionRendersWhatHawserAccepts(t *testing.T) {
	manifests, err := render(t, `
namespaces: [a, b]
targetGroupBindings: true
debug: true
hostNetwork: true
gracePeriodSeconds: 600
config:
  cluster-name: test
  drain-delays: {alb: 20s, nlb: 80s, octavia: 0s}
  nodes: {leaving-taints: [example.com/retiring]}
  openstack: {secret-name: cloud}
  classes: {alb: {module: aws}}
  credentials: {edge: {openstack: {secret-name: edge}}, plain: {aws: {profile: p}}}
ingresses: {defaultClass: alb, templateNamespaces: ["*"]}
gatewayAPI: {enabled: true}
aws: {roleARN: "arn:aws:iam::123456789012:role/hawser", region: eu-west-1}
webhook: {certManager: {enabled: true}}
metrics: {serviceMonitor: {enabled: true}, prometheusRule: {enabled: true}, dashboard: {enabled: true}}
tolerations: [{operator: Exists}]
env: [{name: A, value: b}]
extraVolumes: [{name: extra, emptyDir: {}}]
extraVolumeMounts: [{name: extra, mountPath: /extra}]
`)
	must(t, err)
	deployment := objects[appsv1.Deployment](t, manifests, "Deployment")[0]
	pod := deployment.Spec.Template.Spec
	run, args, err := cli.NewRoot().Find(pod.Containers[0].Args)
	must(t, err)
	must(t, run.ParseFlags(args))
	if !run.Flags().Changed("gateway-api") {
		t.Errorf("the arguments are %v", args)
	}

	cfg, warnings, err := config.Parse(objects[corev1.Secret](t, manifests, "Secret")[0].Data["config.yaml"])
	must(t, err)
	left := time.Duration(
		*pod.TerminationGracePeriodSeconds-pod.Containers[0].Lifecycle.PreStop.Sleep.Seconds,
	) * time.Second
	if len(warnings) > 0 || cfg.Runs.GracePeriod != 10*time.Minute || left != cfg.Runs.GracePeriod {
		t.Errorf("a run gets %s, and the pod %s after SIGTERM; warnings: %v", cfg.Runs.GracePeriod, left, warnings)
	}
	if *deployment.Spec.Replicas != 2 || len(pod.TopologySpreadConstraints) != 2 ||
		!strings.HasSuffix(pod.Containers[0].Image, "-tofu") {
		t.Errorf("the Deployment is %+v", deployment.Spec)
	}
	account := objects[corev1.ServiceAccount](t, manifests, "ServiceAccount")[0]
	if !strings.HasSuffix(account.Annotations["eks.amazonaws.com/role-arn"], "role/hawser") {
		t.Errorf("the service account is %+v", account)
	}
	if !strings.Contains(manifests, `resourceNames: ["cloud","edge"]`) {
		t.Error("Hawser may not read the Secrets that its configuration names")
	}
	for kind, want := range map[string]int{
		"PodDisruptionBudget": 1, "IngressClass": 2, "Certificate": 1, "Issuer": 1, "ServiceMonitor": 1,
		"PrometheusRule": 1, "ConfigMap": 1, "CustomResourceDefinition": 3, "GatewayClass": 2,
	} {
		if got := len(objects[map[string]any](t, manifests, kind)); got != want {
			t.Errorf("there are %d of %s, want %d", got, kind, want)
		}
	}
	got := objects[corev1.ConfigMap](t, manifests, "ConfigMap")[0].Data["hawser.json"]
	if strings.TrimSpace(got) != strings.TrimSpace(string(read(t, dashboardFile))) {
		t.Error("the ConfigMap does not hold the dashboard")
	}
}

func TestTheChartLints(t *testing.T) {
	tool.SkipIfShort(t)
	path, err := Path()
	must(t, err)
	if out, err := Helm(t.Context(), nil, "lint", "--strict", path); err != nil {
		t.Fatal(fmt.Sprint(out, err))
	}
}
