package simulation

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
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
