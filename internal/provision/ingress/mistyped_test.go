package ingress

import (
	"strings"
	"testing"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/state"
)

func TestAKeyThatIsMeantToLimitAccessBuildsNothingPublic(t *testing.T) {
	for _, mistyped := range []string{
		"terraform.ingres.kubernetes.io/internal: 'true'", "hawser.io/internal: 'true'", "hawser/internal: 'true'",
		"terraform.ingress.kubernetes.io/private: 'true'", "hawser.dev/scheme: internal",
		"hawser.dev/allowed-sources: 10.0.0.0/8", "hawser.dev/allowed-ips: 10.0.0.0/8",
		"hawser.dev/https-only: 'true'", "terraform.ingress.kubernetes.io/skip-http: 'true'",
		"hawser.dev/grop: behind-an-allow-list",
	} {
		_, err := renderAll(renderer(t, configuration), &state.Record{}, withPaths("a", mistyped, " / web"))
		if err == nil || !strings.Contains(err.Error(), "Ingress a") {
			t.Errorf("with %s, the error is %v", mistyped, err)
		}
	}
}

func TestAMistypedKeyIsNoRemoval(t *testing.T) {
	const (
		ports   = `{apiVersion: v1, kind: ConfigMap, metadata: {name: ports}, data: {"5432": "web:80"}}`
		written = "terraform.ingress.kubernetes.io/tcp-configmap: ports, hawser.dev/flavor-id: large"
	)
	record := &state.Record{}
	serve(t, configuration, record, ports, withPaths("a", written, " / web"))
	mistyped := strings.NewReplacer("configmap", "confgmap", "flavor", "flavour").Replace(written)
	lb := serve(t, configuration, record, ports, withPaths("a", mistyped, " / web"))
	if len(lb.Ports) != 1 || lb.Settings.Flavor != "large" {
		t.Errorf("the ports are %v, and the flavor is %q", lb.Ports, lb.Settings.Flavor)
	}

	member := newIngress("web", annotation.IngressGroup, "site")
	group := IDOf(member)
	member.Finalizers = []string{"ingress.hawser.dev/" + group}
	member.Annotations = map[string]string{"hawser.dev/grop": "site"}
	if IDOf(member) != group {
		t.Error("the Ingress has left its group")
	}
}

func TestAMistakeInALimitOnAccessCutsNobodyOff(t *testing.T) {
	const ranges = "hawser.dev/allowed-source-ranges: 10.0.0.0/8"
	for _, mistake := range []string{ranges + "0", strings.Replace(ranges, "ranges", "range", 1)} {
		record, service := &state.Record{}, staff(ranges, "", "")
		serving := serve(t, configuration, record, service, withPaths("a", ranges, " / staff"))
		files, group, classes := readAll(t, service, withPaths("a", mistake, " / staff"))
		asked := asBuilt(renderer(t, configuration), group, nil, classes, files, record)
		if lb := model.Shut(serving, asked); !isServed(lb, "a.test/") {
			t.Errorf("with %s, the routes are %s", mistake, answersOf(lb))
		}
	}
}
