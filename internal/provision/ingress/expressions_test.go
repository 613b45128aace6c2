package ingress

import (
	"fmt"
	"strings"
	"testing"

	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/state"
	"hawser.dev/hawser/modules"
)

// withPaths is an Ingress whose paths are each "HOST PATH BACKEND". A backend that starts with @ is an action.
func withPaths(name, annotations string, paths ...string) string {
	var rules []string
	for _, line := range paths {
		parts := strings.Split(line, " ")
		backend, isAction := strings.CutPrefix(parts[2], "@")
		port := map[bool]string{true: "name: use-annotation", false: "number: 80"}[isAction]
		rules = append(rules, fmt.Sprintf(`{host: %q, http: {paths: [{path: %q, pathType: ImplementationSpecific,
  backend: {service: {name: %s, port: {%s}}}}]}}`, parts[0], parts[1], backend, port))
	}
	return fmt.Sprintf(`{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: %s, annotations: {%s}},
  spec: {ingressClassName: public, rules: [%s]}}`, name, annotations, strings.Join(rules, ", "))
}

func TestAmongExpressionsTheLongestAsWrittenWinsAsInIngressNginx(t *testing.T) {
	record := &state.Record{}
	serve(t, configuration, record, staff("", "", ""), withPaths("shop", nginx+"use-regex: 'true'",
		"a.test /[a-z]+/.* web", "a.test /api(/|$)(.*) staff", "b.test /api(/|$)(.*) staff"))
	const want = "/api(/|$)(.*) http_staff_80, /[a-z]+/.* http_web_80, /api http_staff_80"
	if got := routesOf(record.Blueprint); got != want {
		t.Errorf("the routes are %s", got)
	}
}

// copyOfAWSModule is a template that lacks an input, as a copy of an earlier release's module does.
func copyOfAWSModule(t *testing.T, lacking string) string {
	files, err := modules.Files("aws")
	if err != nil {
		t.Fatal(err)
	}
	text := files["main.tf"] + files["variables.tf"] + files["outputs.tf"]
	return configMap("hawser", "main.tf", strings.ReplaceAll(text, lacking, "other"))
}

func TestACopyOfTheModuleIsNotAskedForWhatItWouldOverlook(t *testing.T) {
	web := withPaths("shop", useTemplate+", "+nginx+"use-regex: 'true'", " /v[0-9] staff", " / web")
	for lacking, want := range map[string]string{
		"path_regex":     "/ http_web_80",
		"nothing at all": "/v[0-9] http_staff_80, / http_web_80",
	} {
		record := &state.Record{}
		serve(t, withALB, record, web, staff("", "", ""), copyOfAWSModule(t, lacking))
		if got := routesOf(record.Blueprint); got != want {
			t.Errorf("without %s the routes are %s", lacking, got)
		}
	}
}

func TestWithUseRegexAPlainPrefixGoesOnPastItsSegment(t *testing.T) {
	for _, c := range []struct {
		annotations, pathType string
		want                  model.PathType
	}{
		{nginx + "use-regex: 'true'", "Prefix", model.PathText},
		{nginx + "use-regex: 'false'", "Prefix", model.PathPrefix},
		{nginx + "use-regex: 'true'", "Exact", model.PathExact},
	} {
		web := strings.Replace(
			withPaths("shop", c.annotations, "a.test /api web"),
			"ImplementationSpecific",
			c.pathType,
			1,
		)
		if got := serve(t, configuration, &state.Record{}, web).Routes[0].Type; got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
