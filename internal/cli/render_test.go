package cli

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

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

func TestEveryIngressExampleRenders(t *testing.T) {
	want := map[string]string{
		"ingress-openstack": `"value": "^shop[.]example[.]com(:[0-9]+)?$"`,
		"ingress-group":     `"tcp_8080"`,
		"ingress-aws":       `"redirect": true`,
		"ingress-template":  `"port": "8443"`,
	}
	folders, _ := filepath.Glob("../../examples/ingress-*")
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
	for _, page := range []string{"ingress.md", "templates.md"} {
		text, err := os.ReadFile("../../docs/" + page)
		if err != nil {
			t.Fatal(err)
		}
		var manifests []string
		for _, block := range regexp.MustCompile("(?s)```yaml\n(apiVersion.*?)```").FindAllStringSubmatch(string(text), -1) {
			manifests = append(manifests, block[1])
		}
		out, err := executeWith(strings.Join(manifests, "---\n"), "render", "--strict", "--config=../../examples/ingress-openstack/config.yaml", "-")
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
	ingress := "{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: a, annotations: {kubernetes.io/ingress.class: terraform%s}}}"
	builtin, _ := executeWith(strings.Replace(ingress, "%s", "", 1), args...)
	custom, err := executeWith(exported+"---\n"+strings.Replace(ingress, "%s", ", terraform.ingress.kubernetes.io/template: openstack", 1), args...)
	if err != nil || custom != builtin {
		t.Errorf("%v\n%s", err, custom)
	}

	folder := t.TempDir()
	if out, err := executeWith("", "module", "export", "aws", folder); err != nil || !strings.Contains(out, "main.tf") {
		t.Fatal(out, err)
	}
	if _, err := executeWith("", "module", "export", "openstack", folder); err == nil {
		t.Error("an export overwrote files")
	}
}

func TestRenderPrintsNoKey(t *testing.T) {
	chain := certs.Issue(t, "foo.com", certs.ECDSASEC1)
	out, err := executeWith(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: tls}, stringData: {tls.crt: %q, tls.key: %q}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: t}, data: {template: 'output "lb_ip" { value = {{ printf "%%q" (index .TLS 0).Key }} }'}}
---
{apiVersion: networking.k8s.io/v1, kind: Ingress, spec: {tls: [{secretName: tls}]},
 metadata: {name: a, annotations: {kubernetes.io/ingress.class: terraform, terraform.ingress.kubernetes.io/template: t}}}`, chain.Leaf, chain.Key), "render", "-")
	if err != nil || !strings.Contains(out, "(the key in Secret tls)") || strings.Contains(out, "PRIVATE") {
		t.Errorf("%v\n%s", err, out)
	}
}
