package config

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestAFileWithNoContentIsRefused(t *testing.T) {
	for _, text := range []string{
		"", " \n\r\n", "\t\n", "# policy: {rules: []}\n", "\uFEFF", "\uFEFF\n", "\xFF\xFE", "---\n", "---\n...\n---\n",
		"null\n", "~", `""`, "--- # nothing\nnull\n",
	} {
		_, _, err := Parse([]byte(text))
		if err == nil || !strings.Contains(err.Error(), "is empty") || !strings.Contains(err.Error(), "write {}") {
			t.Errorf("%q: got %v, want an error with the cause and the fix", text, err)
		}
	}
}

func TestBracesAskForTheDefaults(t *testing.T) {
	for _, text := range []string{"{}", "# No settings.\n---\n{}\n"} {
		got, warnings, err := Parse([]byte(text))
		if diff := cmp.Diff(Default(), got); diff != "" || err != nil || len(warnings) > 0 {
			t.Errorf("%q: %v %q %s", text, err, warnings, diff)
		}
	}
}

func TestAPolicyWithNothingUnderItIsRefused(t *testing.T) {
	for _, text := range []string{
		"policy:", "cluster-name: a\nPolicy: null", `{"policy": null}`, `policy: ""`, "policy:\n  # rules: []\n",
		"policy: {}", "policy:\n  rules:\n", "<<: {policy: }",
	} {
		_, _, err := Parse([]byte(text))
		if err == nil || !strings.Contains(err.Error(), "has no rules") || !strings.Contains(err.Error(), "rules: []") {
			t.Errorf("%q: got %v, want an error with the cause and the fix", text, err)
		}
	}
	cfg, _, err := Parse([]byte("policy: {rules: []}"))
	if err != nil || cfg.Policy == nil {
		t.Errorf("a policy that allows nothing gives %+v, %v", cfg, err)
	}
}

func TestAFileThatStartsWithItsPolicyCannotLoseItByBeingCutOff(t *testing.T) {
	for _, whole := range []string{
		"# Tenants.\n---\npolicy:\n  rules:\n    - namespaces: [shop]\n      pools:\n        - web\ncluster-name: a\n",
		`{"cluster-name": "a", "policy": {"rules": [{"namespaces": ["shop"], "pools": ["web"]}]}}`,
	} {
		if _, _, err := Parse([]byte(whole)); err != nil {
			t.Fatal(err)
		}
		for length := range len(whole) {
			cfg, _, err := Parse([]byte(whole[:length]))
			if err == nil && (cfg.Policy == nil || len(cfg.Policy.Rules) == 0) {
				t.Errorf("%q is accepted, with the policy %+v", whole[:length], cfg.Policy)
			}
		}
	}
}
