package cli

import (
	"strings"
	"testing"
)

func TestOlderInvocationsBecomeRun(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	for given, want := range map[string]string{
		"-namespaces=default,public":                     "run --namespaces=default,public",
		"-namespaces default":                            "run --namespaces default",
		"--config=f --debug":                             "run --config=f --debug",
		"/bin/terraform-ingress-controller --config f":   "run --config f",
		"--debug --no-such-flag":                         "run --debug --no-such-flag",
		"run -namespaces=a":                              "run --namespaces=a",
		"--kubeconfig k import target-group-bindings -y": "--kubeconfig k import target-group-bindings -y",
		"--namespaces=a plan":                            "--namespaces=a plan",
		"--help":                                         "--help",
		"":                                               "",
	} {
		if got := strings.Join(modernize(strings.Fields(given)), " "); got != want {
			t.Errorf("%q became %q, want %q", given, got, want)
		}
	}
}
