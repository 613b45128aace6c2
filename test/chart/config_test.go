package chart

import (
	"encoding/json"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/policy"
)

// asValues puts a configuration file under the chart's key.
func asValues(file string) string { return "config:\n  " + strings.ReplaceAll(file, "\n", "\n  ") }

// expectSameThroughTheChart checks that the chart takes a file, and that Hawser then reads the same from it.
func expectSameThroughTheChart(t *testing.T, file string) {
	t.Helper()
	want, warnings, err := config.Parse([]byte(file))
	if err != nil || len(warnings) > 0 {
		t.Fatalf("Hawser does not take\n%s\n%v %q", file, err, warnings)
	}
	manifests, err := render(t, asValues(file))
	if err != nil {
		t.Errorf("the chart does not take\n%s\n%v", file, err)
		return
	}
	got, _, err := config.Parse(objects[corev1.Secret](t, manifests, "Secret")[0].Data["config.yaml"])
	must(t, err)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s\n(-file +chart):\n%s", file, diff)
	}
}

func TestTheChartTakesTheManualsExamples(t *testing.T) {
	block := regexp.MustCompile("(?s)```yaml\n(.*?)```")
	for _, page := range []string{"docs/reference/configuration.md", "docs/guides/security.md"} {
		examples := block.FindAllSubmatch(read(t, page), -1)
		if len(examples) == 0 {
			t.Errorf("%s has no example", page)
		}
		for _, example := range examples {
			expectSameThroughTheChart(t, string(example[1]))
		}
	}
}

func TestTheChartTakesWhatTheFileTakes(t *testing.T) {
	for name, file := range map[string]string{
		"sources":        "policy: {rules: [{namespaces: [a], pools: ['*'], sources: [10.0.0.0/16, 'sg-*']}]}",
		"no rules":       "policy: {rules: []}",
		"a repeat":       "policy: {rules: [{namespaces: [a], pools: ['*'], roles: [r, r]}]}",
		"lists of one":   "{policy: {rules: {namespaces: a, pools: '*'}}, nodes: {leaving-taints: retiring}}",
		"quotes":         `{runs: {parallel: "2"}, policy: {rules: [{namespaces: [a], pools: [b], adopt: "true"}]}}`,
		"bare numbers":   "{policy: {rules: [{namespaces: [2024], pools: [b]}]}, drain-delays: {alb: 0}}",
		"a bare account": "aws: {budgets: [{account: 123456789012, writes-per-second: 0.5}]}",
		"the cluster":    "kubernetes: {api-host: 'https://api.example'}",
		"empty sections": "cluster-name: a\naws:\nopenstack:\nruns:\nclasses:\ncredentials:\nterraform: {provider: }",
		"other spellings": "Drain_Delays: {ALB: 5s}\nopenstack: {tlsinsecure: true, tenant-name: web}\n" +
			"policy: {Rules: [{Namespaces: [a], POOLS: [b]}]}",
		"a rule's spellings": "policy: {rules: [{Namespaces: [a], POOLS: [b]}]}",
	} {
		t.Run(name, func(t *testing.T) { expectSameThroughTheChart(t, file) })
	}
}

// A field that is added to a rule is tried here with no change to the test.
func TestTheChartTakesEveryKeyOfARule(t *testing.T) {
	samples := map[reflect.Type][]any{
		reflect.TypeFor[[]string]():      {[]any{"a", 8080}, "a"},
		reflect.TypeFor[string]():        {"a", 1},
		reflect.TypeFor[bool]():          {true, "true"},
		reflect.TypeFor[int]():           {10, "10"},
		reflect.TypeFor[*int]():          {10, "10"},
		reflect.TypeFor[time.Duration](): {"5s", 0},
	}
	rules := []Values{{}, {}}
	for field := range reflect.TypeFor[policy.Rule]().Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if samples[field.Type] == nil {
			t.Fatalf("add samples of %s, for %s", field.Type, key)
		}
		for i, sample := range samples[field.Type] {
			rules[i][key] = sample
		}
	}
	values, err := json.Marshal(Values{"config": Values{"policy": Values{"rules": rules}}})
	must(t, err)
	_, err = render(t, string(values))
	must(t, err)
}

func TestABadConfigurationIsRefusedBeforeItIsInstalled(t *testing.T) {
	for file, cause := range map[string]string{
		"policy:":           "policy",
		"policy: {}":        "rules",
		"policy: {rules: }": "rules",
		"policy: {rules: [{namespaces: [a], pools: []}]}":               "pools",
		"policy: {rules: [{namespaces: [a], pools: [b], source: [c]}]}": "source",
		"policy: {rules: [{namespaces: [a], pools: [b], adopt: [c]}]}":  "adopt",
		"credentials: {a: {aws: {role: r}}}":                            "role",
		"runs: {parallel: 33}":                                          "parallel",
		// The templates look for these under one spelling, and would leave out the rights that go with them.
		"cluster_name: a":             "cluster_name",
		"openstack: {secret_name: a}": "secret_name",
	} {
		if _, err := render(t, asValues(file)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want an error about %s", file, err, cause)
		}
	}
}

func TestWithNoSettingsHawserGetsNoFile(t *testing.T) {
	for _, values := range []string{"{}", "config: {}"} {
		manifests, err := render(t, values)
		must(t, err)
		if strings.Contains(manifests, "--config=") || len(objects[corev1.Secret](t, manifests, "Secret")) > 0 {
			t.Errorf("%s: Hawser is given a configuration file", values)
		}
	}
}
