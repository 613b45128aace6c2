//go:build soak

package simulation

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// TestBrokenRulesAreCaught breaks each rule in turn, and expects the judge to notice in a random history.
// No story runs, so it is the judge alone that is tested.
func TestBrokenRulesAreCaught(t *testing.T) {
	binary := buildBreakable(t)
	if out := playBroken(t, binary, "", 1); strings.Contains(out, "VIOLATION") {
		t.Fatalf("with no rule broken:\n%s", out)
	}
	// A rule that the engine guards twice has two mutations in a row.
	sameRule := func(a, b mutation) bool { return a.rule == b.rule }
	for _, m := range slices.CompactFunc(slices.Clone(mutations), sameRule) {
		t.Run(m.rule, func(t *testing.T) {
			var out string
			for first := 1; first < mostHistories; first += historiesAtOnce {
				if out = playBroken(t, binary, m.rule, first); strings.Contains(out, "VIOLATION: "+m.caught) {
					t.Logf("caught within %d histories", first+historiesAtOnce-1)
					return
				}
			}
			t.Errorf("%d histories had no violation %q. The last ones had:\n%s", mostHistories, m.caught, out)
		})
	}
}

const historiesAtOnce, mostHistories = 200, 20_000

func playBroken(t *testing.T, binary, rule string, firstSeed int) string {
	cmd := exec.CommandContext(t.Context(), binary, "-test.run=^TestHistories$")
	cmd.Env = append(os.Environ(), "HAWSER_BROKEN_RULE="+rule,
		fmt.Sprint("HAWSER_FIRST_SEED=", firstSeed), fmt.Sprint("HAWSER_HISTORIES=", historiesAtOnce))
	out, err := cmd.CombinedOutput()
	if err != nil && !strings.Contains(string(out), "VIOLATION") {
		t.Fatalf("%v:\n%s", err, out)
	}
	return string(out)
}

// ruleSwitch is added to each package that has a mutation.
const ruleSwitch = `package %s

import "os"

var brokenRule = os.Getenv("HAWSER_BROKEN_RULE")
`

// buildBreakable builds this package with every mutation in the engine, each behind a switch. One build does for all.
func buildBreakable(t *testing.T) (binary string) {
	dir, overlay := t.TempDir(), map[string]string{}
	write := func(name, text string) (path string) {
		path = filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	for path, text := range mutatedSources(t) {
		overlay[path] = write(fmt.Sprint(len(overlay), ".go"), text)
	}
	listing, _ := json.Marshal(map[string]any{"Replace": overlay})

	binary = filepath.Join(dir, "breakable")
	args := []string{"test", "-c", "-vet=off", "-overlay", write("overlay.json", string(listing)), "-o", binary, "."}
	if out, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput(); err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}
	return binary
}

// mutatedSources returns the text of each file that differs from the engine's, by its path.
func mutatedSources(t *testing.T) map[string]string {
	root, err := filepath.Abs(filepath.Join("..", "..", "internal", "binding"))
	if err != nil {
		t.Fatal(err)
	}
	sources := map[string]string{}
	for _, m := range mutations {
		path := filepath.Join(root, m.file)
		original, err := os.ReadFile(path)
		if err != nil || strings.Count(string(original), m.before) != 1 {
			t.Fatalf("%s: %s should have %q once (%v)", m.rule, m.file, m.before, err)
		}
		if sources[path] == "" {
			sources[path] = string(original)
		}
		code := strings.ReplaceAll(m.code, "broken", fmt.Sprintf("brokenRule == %q", m.rule))
		sources[path] = strings.Replace(sources[path], m.before, code+"\n"+m.before, 1)
		sources[filepath.Join(filepath.Dir(path), "broken.go")] = fmt.Sprintf(ruleSwitch, filepath.Dir(m.file))
	}
	return sources
}
