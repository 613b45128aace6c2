package cli

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"hawser.dev/hawser/test/certs"
)

func executeWith(input string, args ...string) (string, error) {
	var out bytes.Buffer
	root := NewRoot()
	root.SetArgs(args)
	root.SetIn(strings.NewReader(input))
	root.SetOut(&out)
	root.SetErr(&out)
	err := root.Execute()
	return out.String(), err
}

func TestEveryProvisioningExampleRenders(t *testing.T) {
	want := map[string]string{
		"ingress-openstack": `"value": "^shop[.]example[.]com[.]?(:[0-9]+)?$"`,
		"gateway-openstack": `"key": "x-canary"`,
		"ingress-group":     `"tcp_8080"`,
		"ingress-aws":       `"redirect": true`,
		"ingress-template":  `"port": "8443"`,
	}
	folders, _ := filepath.Glob("../../examples/ingress-*")
	gateways, _ := filepath.Glob("../../examples/gateway-*")
	folders = append(folders, gateways...)
	if len(folders) != len(want) {
		t.Fatalf("the examples are %v", folders)
	}
	for _, folder := range folders {
		out, err := executeWith("", "render", "--strict", "--config", folder+"/config.yaml", "-f", folder)
		if err != nil || !strings.Contains(out, want[filepath.Base(folder)]) {
			t.Errorf("%s: %v\n%s", folder, err, out)
		}
	}
}

func TestTheManifestsInTheProvisioningDocsRender(t *testing.T) {
	for _, page := range []string{"ingress.md", "templates.md", "gateway.md"} {
		text, err := os.ReadFile("../../docs/guides/" + page)
		if err != nil {
			t.Fatal(err)
		}
		var manifests []string
		blocks := regexp.MustCompile("(?s)```yaml\n(apiVersion.*?)```")
		for _, block := range blocks.FindAllStringSubmatch(string(text), -1) {
			manifests = append(manifests, block[1])
		}
		out, err := executeWith(strings.Join(manifests, "---\n"), "render", "--strict",
			"--config=../../examples/ingress-openstack/config.yaml", "-")
		if err != nil || !strings.Contains(out, "lb_ip") {
			t.Errorf("%s: %v\n%s", page, err, out)
		}
	}
}

func TestAnExportedModuleRendersAsTheBuiltInOneDoes(t *testing.T) {
	exported, err := executeWith("", "module", "export", "openstack")
	if err != nil {
		t.Fatal(err)
	}
	args := []string{"render", "--config=../../examples/ingress-openstack/config.yaml", "-"}
	ingress := "{apiVersion: networking.k8s.io/v1, kind: Ingress, " +
		"metadata: {name: a, annotations: {kubernetes.io/ingress.class: terraform%s}}, spec: {rules: [{host: a}]}}"
	builtin, _ := executeWith(strings.Replace(ingress, "%s", "", 1), args...)
	templated := strings.Replace(ingress, "%s", ", terraform.ingress.kubernetes.io/template: openstack", 1)
	custom, err := executeWith(exported+"---\n"+templated, args...)
	if err != nil || custom != builtin {
		t.Errorf("%v\n%s", err, custom)
	}

	for _, earlier := range []string{
		strings.Replace(exported, `variable "http_listeners"`, `variable "unused"`, 1),
		strings.Replace(exported, `variable "owner"`, "variable \"driver_version\" {}\n    variable \"owner\"", 1),
	} {
		out, err := executeWith(earlier+"---\n"+templated, args...)
		if err == nil || !strings.Contains(fmt.Sprint(out, err), "export the module again") {
			t.Errorf("a copy of an earlier module: %v\n%s", err, out)
		}
	}

	folder := t.TempDir()
	out, err := executeWith("", "module", "export", "aws", folder)
	if err != nil || !strings.Contains(out, "main.tf") {
		t.Fatal(out, err)
	}
	_, err = executeWith("", "module", "export", "openstack", folder)
	if err == nil {
		t.Error("an export overwrote files")
	}
}

// Windows PowerShell writes UTF-16 for `kubectl get -o yaml > file`.
func TestRenderTakesWhatKubectlTakes(t *testing.T) {
	const ingress = `{"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "spec": {"rules": [{"host": "a"}]},
  "metadata": {"name": "a", "annotations": {"kubernetes.io/ingress.class": "terraform"}}}`
	const config = "--config=../../examples/ingress-openstack/config.yaml"
	want, err := executeWith(ingress, "render", config, "-")
	if err != nil {
		t.Fatal(err)
	}
	utf16 := func(order unicode.Endianness) string {
		text, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String("---\r\n" + ingress)
		return text
	}
	for name, text := range map[string]string{
		"UTF-16":                utf16(unicode.LittleEndian),
		"big-endian UTF-16":     utf16(unicode.BigEndian),
		"a byte order mark":     "\uFEFF" + ingress,
		"a stream of JSON":      `{"apiVersion": "example.com/v1", "kind": "Other"}` + ingress,
		"an IngressList":        `{apiVersion: networking.k8s.io/v1, kind: IngressList, items: [` + ingress + `]}`,
		"empty documents first": "---\n# Nothing.\n---\n" + ingress,
	} {
		file := filepath.Join(t.TempDir(), "manifest")
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		for _, source := range []string{file, "-"} {
			got, err := executeWith(text, "render", config, source)
			if err != nil || got != want {
				t.Errorf("%s from %s: %v", name, source, err)
			}
		}
	}
}

func TestRenderSaysWhatIsWrongWithAManifestAndQuotesNoSecret(t *testing.T) {
	for text, want := range map[string]string{
		`{apiVersion: v1, stringData: {password: hunter22}}`:                 "no kind and apiVersion",
		`{kind: Secret, stringData: {password: hunter22}}`:                   "no kind and apiVersion",
		`{apiVersion: v1, kind: List, items: [{stringData: {a: hunter22}}]}`: "standard input",
		`{apiVersion: v1, kind: Secret, data: [hunter22]}`:                   "standard input",
		`[hunter22]`: "standard input",
		`{apiVersion: extensions/v1beta1, kind: Ingress, metadata: {name: a}}`: "convert it to networking.k8s.io/v1",
	} {
		_, err := executeWith(text, "render", "-")
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter22") {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestRenderPrintsNoKey(t *testing.T) {
	chain := certs.Issue(t, "foo.com", certs.ECDSASEC1)
	out, err := executeWith(
		fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: tls}, stringData: {tls.crt: %q, tls.key: %q}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: t},
 data: {template: 'output "lb_ip" { value = {{ printf "%%q" (index .TLS 0).Key }} }'}}
---
{apiVersion: networking.k8s.io/v1, kind: Ingress, spec: {tls: [{secretName: tls}], rules: [{host: a}]},
 metadata: {name: a, annotations: {kubernetes.io/ingress.class: terraform,
  terraform.ingress.kubernetes.io/template: t}}}`, chain.Leaf, chain.Key),
		"render",
		"-",
	)
	if err != nil || !strings.Contains(out, "(the key in Secret tls)") || strings.Contains(out, "PRIVATE") {
		t.Errorf("%v\n%s", err, out)
	}
}

// Each file says at its top what a user expects of it.
func TestManifestsThatWereWrittenForOtherControllers(t *testing.T) {
	const ranges = `"allowed_source_ranges":["198.51.100.0/24"]`
	for name, c := range map[string]struct {
		has   []string
		lacks string
		fails bool
	}{
		"private-alb":                    {has: []string{`"internal":true`, ranges}},
		"private-octavia":                {has: []string{`"floating_network_id":""`, ranges}},
		"private-member-of-public-group": {has: []string{`"http_web_80"`, "askstobeinternal"}, lacks: "http_staff_80"},
		"blocked-path":                   {has: []string{`"pool":"unavailable"`, `"/admin/*"`}},
		"star-path":                      {has: []string{`"value":"/api/"`, `"value":"/"`}, lacks: "warning"},
		"needs-login":                    {has: []string{"nginx.ingress.kubernetes.io/auth-type"}, fails: true},
		"alb-without-scheme":             {has: []string{`"internal":true`}},
		"login-on-service":               {has: []string{`"pool":"unavailable"`, `"pool":"http_web_80"`}, lacks: "http_staff_80"},
		"gateway-asks-internal":          {has: []string{`"internal":true`, `"allowed_source_ranges":["192.0.2.0/24"]`}},
		"gateway-login-policy":           {has: []string{"warning:SecurityPolicy.gateway.envoyproxy.iodefault/sign-in"}},
		"https-without-certificate":      {has: []string{`"acm:shop.example.com"`, `"redirect":true`}},
		"tls-to-backend":                 {has: []string{`"http_web_80_tls":{"protocol":"HTTPS"}`}, lacks: "warning"},
		"cookie-rule":                    {has: []string{`"pool":"http_web_80"`, `"cookie":"^.*track=next.*$"`}, lacks: "warning"},
		"nginx-rewrite":                  {has: []string{`"paths":["/api","/api/*"]`, `"replace":"/$2$1$3"`}, lacks: "warning"},
		"timeout-zero":                   {has: []string{`"pool":"http_web_80"`}, lacks: "warning"},
		"octavia-redirect-any-host":      {has: []string{`"redirect":"https://shop.example.com"`}, lacks: "warning"},
		"action-annotation-redirect": {
			has: []string{`"reply":{"status":301,"scheme":"https","port":443}`, `"pool":"http_web_80"`}, lacks: "warning",
		},
		"url-rewrite": {has: []string{`"rewrite":{"regex":"^/api/?(.*)$","replace":"/$1"}`}, lacks: "warning"},
		"health-check-on-service": {has: []string{
			`"http_api_80":{"path":"/ready","matcher":"200-499"}`, `"http_web_80":{"path":"/","matcher":"200-499"}`,
		}},
		"not-a-valid-ingress": {has: []string{"paths[0].pathType:Unsupportedvalue"}, fails: true},
	} {
		out, err := executeWith("", "render", "--config=testdata/ingress/config.yaml", "testdata/ingress/"+name+".yaml")
		text := strings.Join(strings.Fields(fmt.Sprint(out, err)), "")
		missing := slices.ContainsFunc(c.has, func(want string) bool { return !strings.Contains(text, want) })
		if c.fails != (err != nil) || missing || c.lacks != "" && strings.Contains(text, c.lacks) {
			t.Errorf("%s: want %+v, got %v\n%s", name, c, err, out)
		}
	}
}

func TestStrictFailsOnAnotherImplementationsPolicyOnlyIfItTargetsWhatIsServed(t *testing.T) {
	text, err := os.ReadFile("testdata/ingress/gateway-login-policy.yaml")
	if err != nil {
		t.Fatal(err)
	}
	served, _, _ := strings.Cut(string(text), "apiVersion: gateway.envoyproxy.io")
	for spec, fails := range map[string]bool{
		"targetRefs: [{kind: HTTPRoute, name: staff}]":               true,
		"targetRef: {kind: Gateway, name: edge}":                     true,
		"targetRefs: [{kind: Service, name: staff}]":                 true,
		"targetSelectors: [{kind: HTTPRoute}]":                       true,
		"targetSelectors: [{kind: HTTPRoute, matchLabels: {a: b}}]":  false,
		"targetRefs: [{kind: HTTPRoute, name: other}]":               false,
		"targetRefs: [{kind: Gateway, namespace: away, name: edge}]": false,
	} {
		policy := "{apiVersion: example.com/v1, kind: AuthPolicy, metadata: {name: sign-in}, spec: {" + spec + "}}"
		out, err := executeWith(served+policy, "render", "--strict", "--config=testdata/ingress/config.yaml", "-")
		if (err != nil) != fails || strings.Contains(out, "AuthPolicy.example.com default/sign-in") != fails {
			t.Errorf("%s: got %v", spec, err)
		}
	}
}
