package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

const legacyFile = `cluster-name: c1
kubernetes:
  api-host: https://api.example
  kubeconfig: /etc/kubeconfig
openstack:
  auth-url: https://keystone.example/v3
  user-id: u1
  username: alice
  password: 0123
  project-id: p1
  project-name: web
  domain-id: d1
  domain-name: D
  project-domain-id: pd1
  project-domain-name: PD
  user-domain-id: ud1
  user-domain-name: UD
  region: one
  application-credential-id: a1
  application-credential-name: app
  application-credential-secret: s3
  trust-id: t1
  trusteeid: te1
  trusteepassword: tp
  ca-file: /ca.pem
  cafilecontents: PEM
  tlsinsecure: true
  use-clouds: true
  clouds-file: /clouds.yaml
  cloud: mine
terraform:
  provider: amphora
  subnet-id: s1
  floating-network-id: n1
  floating-subnet-id: fs1
  manage-security-groups: true
  create-monitor: true
  monitor-delay: "7"
  monitor-timeout: "4"
  monitor-max-retries: 2
`

func legacyConfig() *Config {
	want := Default()
	want.ClusterName = "c1"
	want.Kubernetes = Kubernetes{APIHost: "https://api.example", Kubeconfig: "/etc/kubeconfig"}
	want.OpenStack = OpenStack{
		AuthURL:                     "https://keystone.example/v3",
		UserID:                      "u1",
		Username:                    "alice",
		Password:                    "0123",
		TenantID:                    "p1",
		TenantName:                  "web",
		DomainID:                    "d1",
		DomainName:                  "D",
		TenantDomainID:              "pd1",
		TenantDomainName:            "PD",
		UserDomainID:                "ud1",
		UserDomainName:              "UD",
		Region:                      "one",
		ApplicationCredentialID:     "a1",
		ApplicationCredentialName:   "app",
		ApplicationCredentialSecret: "s3",
		TrustID:                     "t1",
		TrusteeID:                   "te1",
		TrusteePassword:             "tp",
		CAFile:                      "/ca.pem",
		CAFileContents:              "PEM",
		TLSInsecure:                 true,
		UseClouds:                   true,
		CloudsFile:                  "/clouds.yaml",
		Cloud:                       "mine",
	}
	want.Terraform = Terraform{
		Provider:             "amphora",
		SubnetID:             "s1",
		FloatingNetworkID:    "n1",
		FloatingSubnetID:     "fs1",
		ManageSecurityGroups: true,
		CreateMonitor:        new(true),
		MonitorDelay:         7,
		MonitorTimeout:       4,
		MonitorMaxRetries:    2,
	}
	return want
}

func TestEverySpellingOfIngressTerraformsFileGivesTheSameResult(t *testing.T) {
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(legacyFile) }
	utf16File, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(legacyFile)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"clean":           legacyFile,
		"CRLF":            replace("\n", "\r\n"),
		"byte order mark": "\uFEFF" + legacyFile,
		"UTF-16":          utf16File,
		"stray spaces":    replace("\n", "  \n", "s1\n", "\" s1 \"\n", " fs1\n", " fs1\n"),
		"numbers":         replace(`"7"`, "7", `"4"`, "4s", "retries: 2", `retries: "2"`),
		"letter case": replace("cluster-name", "Cluster-Name", "terraform:", "TERRAFORM:",
			"true", `"TRUE"`, "auth-url", "auth_url"),
		"YAML booleans":  replace("true", "Yes"),
		"empty sections": legacyFile + "aws:\nclasses: {}\nruns: ~\n",
		"document marks": "---\n" + legacyFile + "---\n",
		"merge key":      replace("  provider: amphora\n", "  <<: {provider: amphora, subnet-id: other}\n"),
	} {
		t.Run(name, func(t *testing.T) {
			got, warnings, err := Parse([]byte(text))
			if err != nil || len(warnings) > 0 {
				t.Fatalf("error %v, warnings %q", err, warnings)
			}
			if diff := cmp.Diff(legacyConfig(), got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestNoFileServesNoIngresses(t *testing.T) {
	cfg, _, err := Load("")
	if err != nil || cfg.ServesIngresses() || cfg.AWS.SubnetCacheTTL != 5*time.Minute {
		t.Fatalf("got %+v, %v", cfg, err)
	}
}

func TestUnknownKeyNamesTheNearestOne(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(path, []byte("cluster-name: c\nterraform:\n  subent-id: x\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	_, warnings, err := Load(path)
	want := []string{
		path + ": line 3: the unknown key terraform.subent-id is ignored; the nearest known one is terraform.subnet-id",
	}
	if diff := cmp.Diff(want, warnings); diff != "" || err != nil {
		t.Error(diff, err)
	}
}

func TestClassesInheritTheTerraformSection(t *testing.T) {
	cfg, _, err := Parse([]byte(`
cluster-name: c
classes:
  private: {terraform: {internal-by-default: true}}
  alb: {module: AWS, credentials: prod, variables: {subnet_ids: [a, b], idle_timeout: 90}}
terraform: {subnet-id: s1}
credentials:
  prod: {aws: {role-arn: "arn:aws:iam::1:role/r", external-id: x}}
`))
	if err != nil {
		t.Fatal(err)
	}
	got := cfg.Class("private").Terraform
	if got.SubnetID != "s1" || !got.InternalByDefault || cfg.Class("other").Terraform.InternalByDefault {
		t.Errorf("private class: %+v", got)
	}
	want := Class{Module: ModuleAWS, Credentials: "prod", Terraform: cfg.Terraform,
		Variables: map[string]any{"subnet_ids": []any{"a", "b"}, "idle_timeout": 90}}
	if diff := cmp.Diff(want, cfg.Class("alb")); diff != "" {
		t.Error(diff)
	}
}

func TestAMergedClassKeepsWhatItDoesNotSet(t *testing.T) {
	cfg, _, err := Parse([]byte(`
cluster-name: c
terraform: {provider: ovn}
classes:
  first: &first {terraform: {subnet-id: s1}, variables: {a: 1, b: 1}}
  second: {<<: *first, terraform: {internal-by-default: true}, variables: {b: 2}}
  bare:
`))
	if err != nil {
		t.Fatal(err)
	}
	want := Class{Terraform: cfg.Terraform, Variables: map[string]any{"a": 1, "b": 2}}
	want.Terraform.SubnetID, want.Terraform.InternalByDefault = "s1", true
	if diff := cmp.Diff(want, cfg.Class("second")); diff != "" {
		t.Error(diff)
	}
	if got := cfg.Class("bare").Terraform.Provider; got != "ovn" {
		t.Errorf("a class with no settings has the provider %q", got)
	}
}

func TestVariablesComeOutAsTheyWereWritten(t *testing.T) {
	cfg, _, err := Parse(
		[]byte(
			"cluster-name: c\nclasses: {a: {variables: {v: [012345678901, 0123, 1.10, 2026-01-02, 90, 1.5, true]}}}",
		),
	)
	if err != nil {
		t.Fatal(err)
	}
	want := []any{"012345678901", "0123", "1.10", "2026-01-02", 90, 1.5, true}
	if diff := cmp.Diff(want, cfg.Class("a").Variables["v"]); diff != "" {
		t.Error(diff)
	}
}

var refusals = map[string]string{
	"openstack: {password: !hunter22 }": "line 1: openstack.password: a value that starts with ! or & needs quotes",
	"openstack:\n  password: &hunter22": "line 2: openstack.password: a value that starts with ! or & needs quotes",

	"openstack:\n  password: *hunter22": "a value starts with * and names no anchor",
	"openstack:\n\tregion: a":           "line 2 is indented with a tab",
	"cluster-name:\u00A0a\nruns: {}":    "line 1 has a no-break space",
	"```yaml\nruns: {}\n```":            "line 1 is a Markdown fence",
	"kind: ConfigMap\napiVersion: v1":   "this is a Kubernetes manifest",

	"terraform:\n  create-monitor: maybe":   `line 2: terraform.create-monitor: "maybe" is neither true nor false`,
	"cluster-name: a\nCLUSTER_NAME: b":      "line 2: cluster-name: already set on line 1",
	"aws: {subnet-cache-ttl: 5}":            "not a duration with a unit",
	"terraform: {monitor-delay: 1500ms}":    "not a whole number of seconds",
	"terraform: [a]":                        "line 1: terraform: expected a section",
	"cluster-name: [a]":                     "expected a single value",
	"cluster-name: a\n---\ncluster-name: b": "a second YAML document",

	"terraform: {subnet-id: s}":                            "cluster-name is missing",
	"terraform: {create-monitor: 1, monitor-timeout: 9}":   "monitor-timeout is 9",
	"terraform: {create-monitor: 1, monitormaxretries: 0}": "Octavia takes 1 to 10",
	"cluster-name: a\nclasses: {x: {module: gcp}}":         `classes.x.module is "gcp"`,
	"cluster-name: a\nclasses: {x: {credentials: y}}":      "there is no credentials.y",
	"credentials: {x: {}}":                                 "needs an aws or an openstack section",
	"runs: {parallel: x}\naws: [a]":                        "line 1: runs.parallel",
	"runs: {parallel: 0}":                                  "from 1 to 32",
	"policy: {rules: [{namespaces: a}]}":                   "needs both namespaces and pools",
	"terraform: &a {<<: *a}":                               "the anchors expand too far",

	"aws: {budgets: [{account: prod}]}":        "aws.budgets[0].account",
	"aws: {budgets: [{}, {region: Ireland}]}":  "aws.budgets[1].region",
	"aws: {budgets: [{writes-per-second: 0}]}": "writes-per-second must be at least 0.1",
}

func TestAmbiguousInputNamesThePlaceAndTheCause(t *testing.T) {
	for text, want := range refusals {
		_, _, err := Parse([]byte(text))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter22") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestOverrideTakesBothSpellings(t *testing.T) {
	got := OpenStack{Username: "old", Region: "kept"}
	err := got.Override(
		map[string]string{
			"OS_USERNAME":    "new",
			"password":       " p w\n",
			"OS_REGION_NAME": "",
			"OS_INSECURE":    "1",
			"other":          "x",
		},
	)
	diff := cmp.Diff(OpenStack{Username: "new", Password: " p w", Region: "kept", TLSInsecure: true}, got)
	if diff != "" || err != nil {
		t.Error(diff, err)
	}
	if printed := fmt.Sprintf("%v %+v", got, got); strings.Contains(printed, "p w") {
		t.Errorf("the password is printed: %s", printed)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(legacyFile)
	for text := range refusals {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		cfg, _, err := Parse([]byte(text))
		if (cfg == nil) == (err == nil) {
			t.Fatalf("config %v with error %v", cfg, err)
		}
		if err == nil && cfg.validate() != nil {
			t.Fatal("an accepted file is not valid")
		}
	})
}

func TestAKeyNearOneThatLimitsAccessIsAnError(t *testing.T) {
	const rule = "{namespaces: [a], pools: ['*']}"
	for text, meant := range map[string]string{
		"polcy: {rules: [" + rule + "]}":                                "policy",
		"policies: {rules: [" + rule + "]}":                             "policy",
		"tenant-policy: {rules: [" + rule + "]}":                        "policy",
		"aws: {policy: {rules: [" + rule + "]}}":                        "policy",
		"config: {policy: {rules: [" + rule + "]}}":                     "policy",
		"policy:\nrules: [" + rule + "]":                                "rules",
		"policy: {allow: [" + rule + "]}":                               "policy.rules",
		"policy: {rules: [{namespaces: [a], pools: [b], role: [c]}]}":   "policy.rules[0].roles",
		"credentials: {a: {aws: {profile: p, rol-arn: r}}}":             "role-arn",
		"credentials: {a: {aws: {profile: p, role: r}}}":                "aws.role",
		"{cluster-name: c, classes: {alb: {credential: unprivileged}}}": "credentials",
	} {
		_, _, err := Parse([]byte(text))
		if err == nil || !strings.Contains(err.Error(), "limits access") || !strings.Contains(err.Error(), meant) {
			t.Errorf("%s: got %v, want an error that names %s", text, err, meant)
		}
	}
	for _, text := range []string{"rusn: {parallel: 2}", "octavia: {subnet-id: s}"} {
		if _, warnings, err := Parse([]byte(text)); err != nil || len(warnings) != 1 {
			t.Errorf("%s: got %q and %v, want one warning", text, warnings, err)
		}
	}
}
