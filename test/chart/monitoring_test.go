package chart

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"hawser.dev/hawser/internal/metrics"
	"hawser.dev/hawser/test/tool"
)

const (
	dashboardFile = "charts/hawser/files/dashboard.json"
	alertsFile    = "charts/hawser/files/alerts.yaml"
)

// known is Hawser's metrics, and two of its libraries' that the end-to-end tests see in a scrape.
var known = append(
	slices.Clone(metrics.Docs()),
	metrics.Doc{
		Name: "process_resident_memory_bytes",
	},
	metrics.Doc{Name: "leader_election_master_status", Labels: []string{"name"}, Help: "hawser"},
)

func dashboardQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	must(t, json.Unmarshal(read(t, dashboardFile), &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries,
				strings.NewReplacer("$job", "hawser", "$__rate_interval", "5m").Replace(target.Expr))
		}
	}
	return queries
}

type alert struct {
	Alert, Expr string
	Annotations map[string]string
}

func alerts(t *testing.T) []alert {
	var file struct{ Groups []struct{ Rules []alert } }
	must(t, yaml.Unmarshal(read(t, alertsFile), &file))
	return file.Groups[0].Rules
}

func promtool(t *testing.T, args ...string) {
	t.Helper()
	tool.SkipIfShort(t)
	path, err := tool.Find("promtool")
	must(t, err)
	if out, err := exec.CommandContext(t.Context(), path, args...).CombinedOutput(); err != nil {
		t.Fatalf("promtool: %v\n%s", err, out)
	}
}

var (
	selector = regexp.MustCompile(`\b((?:hawser|process|leader)_\w+?)(_bucket|_count)?\b(?:\{([^}]*)\})?`)
	matcher  = regexp.MustCompile(`(\w+)=~?"([^"]*)"`)
	grouping = regexp.MustCompile(`by \(([^)]*)\)`)
)

func TestQueriesUseRealMetricsLabelsAndValues(t *testing.T) {
	queries := dashboardQueries(t)
	for _, doc := range metrics.Docs() {
		if !strings.Contains(strings.Join(queries, " "), doc.Name) {
			t.Errorf("no panel shows %s", doc.Name)
		}
	}
	for _, a := range alerts(t) {
		queries = append(queries, a.Expr)
	}
	for _, query := range queries {
		labels, selectors := []string{"job", "le"}, selector.FindAllStringSubmatch(query, -1)
		if len(selectors) == 0 {
			t.Errorf("%s names no metric", query)
		}
		for _, found := range selectors {
			at := slices.IndexFunc(known, func(doc metrics.Doc) bool {
				return doc.Name == found[1] && (found[2] != "") == (doc.Type == "histogram")
			})
			if at < 0 {
				t.Fatalf("%s: there is no series %s", query, found[1]+found[2])
			}
			labels = append(labels, known[at].Labels...)
			for _, m := range matcher.FindAllStringSubmatch(found[3], -1) {
				for value := range strings.SplitSeq(m[2], "|") {
					if m[1] != "job" &&
						(!slices.Contains(known[at].Labels, m[1]) ||
							!regexp.MustCompile(`\b`+value+`\b`).MatchString(known[at].Help)) {
						t.Errorf("%s: %s has no %s=%q", query, found[1], m[1], value)
					}
				}
			}
		}
		for _, found := range grouping.FindAllStringSubmatch(query, -1) {
			for label := range strings.SplitSeq(found[1], ", ") {
				if !slices.Contains(labels, label) {
					t.Errorf("%s: there is no label %s", query, label)
				}
			}
		}
	}
}

func TestEveryPanelShowsData(t *testing.T) {
	type object = map[string]any
	var series, checks []object
	for _, doc := range known {
		labels := `job="hawser"`
		for _, label := range doc.Labels {
			labels += "," + label + `="x"`
		}
		names := []string{doc.Name + "{" + labels + "}"}
		if doc.Type == "histogram" {
			names = []string{
				doc.Name + "_bucket{" + labels + `,le="1"}`,
				doc.Name + "_bucket{" + labels + `,le="+Inf"}`,
			}
		}
		for _, name := range names {
			series = append(series, object{"series": name, "values": "0+1x10"})
		}
	}
	for _, query := range dashboardQueries(t) {
		checks = append(
			checks,
			object{
				"expr":        fmt.Sprintf("count((%s) > 0)", query),
				"eval_time":   "10m",
				"exp_samples": []object{{"labels": "{}", "value": 1}},
			},
		)
	}
	text, err := yaml.Marshal(
		object{"tests": []object{{"interval": "1m", "input_series": series, "promql_expr_test": checks}}},
	)
	must(t, err)
	file := filepath.Join(t.TempDir(), "panels.yaml")
	must(t, os.WriteFile(file, text, 0o600))
	promtool(t, "test", "rules", file)
}

func TestEachAlertLinksToItsRunbook(t *testing.T) {
	for _, a := range alerts(t) {
		page, anchor, _ := strings.Cut(a.Annotations["runbook_url"], "#")
		if anchor != strings.ToLower(a.Alert) || !strings.Contains(string(read(t, page)), "\n## "+a.Alert+"\n") {
			t.Errorf("%s links to %q, which has no section for it", a.Alert, a.Annotations["runbook_url"])
		}
	}
}

func TestAlertsFireOnTroubleAndOnlyThen(t *testing.T) {
	cases := string(read(t, "test/chart/testdata/alerts.yaml"))
	for _, a := range alerts(t) {
		if !strings.Contains(cases, `alertname="`+a.Alert+`"`) {
			t.Errorf("no case makes %s fire", a.Alert)
		}
	}
	promtool(t, "test", "rules", "testdata/alerts.yaml")
}
