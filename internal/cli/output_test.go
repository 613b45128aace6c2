package cli

import (
	"strings"
	"testing"

	"hawser.dev/hawser/internal/inspect"
)

func TestMessagesCannotSteerTheTerminal(t *testing.T) {
	var out strings.Builder
	s := &screen{out: &out, colour: true}
	s.findings([]inspect.Finding{{Level: inspect.Failure, Subject: "pool", Message: "a\x1b[2J\n✓ b %d", Fix: "c\rd"}})
	if want := "\x1b[31m✗\x1b[0m pool: a [2J ✓ b %d\n  └─ fix: c d\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}
