package expression

import (
	"regexp"
	"strings"
)

var (
	// fixedText ends before the first special character, or before a character that may be left out.
	fixedText  = regexp.MustCompile(`^\^?(/[^.*+?^$|\\()\[\]{}]*?)(?:.[*?{]|[.+^$|\\()\[\]}]|$)`)
	innerGroup = regexp.MustCompile(`\([^()]*\)`)
)

// PathStart returns text with which every path that fits starts, even for an expression that Parse refuses.
func PathStart(text string) string {
	outside := text
	for innerGroup.MatchString(outside) {
		outside = innerGroup.ReplaceAllString(outside, "")
	}
	start := fixedText.FindStringSubmatch(text)
	if start == nil || strings.Contains(outside, "|") {
		return "/"
	}
	return start[1]
}
