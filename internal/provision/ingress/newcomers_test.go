package ingress

import (
	"encoding/json"
	"testing"

	"hawser.dev/hawser/internal/provision/state"
)

// reload leaves of a record what its Secret would have.
func reload(t *testing.T, record *state.Record) *state.Record {
	text, err := json.Marshal(record)
	stored := &state.Record{}
	if err != nil || json.Unmarshal(text, stored) != nil {
		t.Fatal("the record cannot be stored: ", err)
	}
	return stored
}

func TestANewcomersMistakeChangesNothingForItsGroup(t *testing.T) {
	const group = "hawser.dev/group: site"
	config := `{cluster-name: c, terraform: {subnet-id: s}, policy: {rules: [{namespaces: [app], pools: ["*"]}]}}`
	for _, mistake := range []string{
		nginx + "whitelist-source-range: 10.0.0.0/33", "hawser.dev/internal: 'true'", useTemplate,
		"hawser.dev/floating-ip: 192.0.2.9", nginx + "whitelist-source-range: 10.0.0.0/8" + askForLogin,
	} {
		record := &state.Record{}
		serve(t, config, record, withPaths("a", group, "a.test / web"))
		for range 2 {
			record = reload(t, record)
			_, err := renderAll(renderer(t, config), record, withPaths("a", group, "a.test / web", "new.test / web"),
				withPaths("b", group+", "+mistake, "a.test /admin web"))
			lb := record.Serving
			if err != nil || !isServed(lb, "new.test/") || isServed(lb, "a.test/admin") ||
				lb.Settings.SourceRanges != nil {
				t.Errorf("with %s: %v; the routes are %s for %v", mistake, err, answersOf(lb), lb.Settings.SourceRanges)
			}
		}
	}
}

func TestAnIngressThatServesIsNoNewcomerEvenWithoutItsAddress(t *testing.T) {
	const group = "hawser.dev/group: site"
	record, a := &state.Record{}, withPaths("a", group, "a.test / web")
	serve(t, configuration, record, a, withPaths("b", group, "b.test / web"))
	mistyped := withPaths("b", group+", "+useTemplate, "b.test / web")
	if _, err := renderAll(renderer(t, configuration), reload(t, record), a, mistyped); err == nil {
		t.Error("its mistake does not leave the load balancer as it is")
	}
}
