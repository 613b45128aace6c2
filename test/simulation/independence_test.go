package simulation

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// A judge that shares code with the engine shares its mistakes, and one that reads its records believes them.

func TestTheWorldAndTheJudgeImportNothingOfTheEngine(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "./world", "./judge", "./history").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, dependency := range strings.Fields(string(out)) {
		if strings.Contains(dependency, "/internal/binding") {
			t.Errorf("they depend on %s", dependency)
		}
	}
}

func TestTheManualStatesEachLimitOfTheJudge(t *testing.T) {
	statements := func(path string, pattern *regexp.Regexp) (all []string) {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range pattern.FindAllSubmatch(text, -1) {
			words := strings.Fields(strings.NewReplacer("//", "", "`", "").Replace(string(match[1])))
			all = append(all, strings.Join(words, " "))
		}
		slices.Sort(all)
		return all
	}
	// A limit is one line, and those after it that start no other.
	judged := statements("judge/limits.go", regexp.MustCompile(`// Limit: (.*(?:\n\s*// (?:[^L]|L[^i]).*)*)`))
	stated := statements("../../docs/how-it-works/reliability.md", regexp.MustCompile(`\n- (.*(?:\n  .*)*)`))
	if diff := cmp.Diff(judged, stated); diff != "" || len(judged) == 0 {
		t.Errorf("the judge has those with -, and the manual those with +:\n%s", diff)
	}
}

func TestTheJudgeReadsNoLedgerAndNoStatus(t *testing.T) {
	forbidden := regexp.MustCompile(`TargetLedger|LedgerAPI|LedgerCount|\.Status\b`)
	files, _ := filepath.Glob("judge/*.go")
	for _, file := range files {
		text, err := os.ReadFile(file)
		if found := forbidden.Find(text); err != nil || found != nil {
			t.Errorf("%s uses %s (%v)", file, found, err)
		}
	}
}
