package expression

import (
	"regexp"
	"strings"
	"testing"
	"unicode"
)

const unsafe = ` "#&'<>`

func TestExpressionsAreWrittenWithAnchorsAndWithoutFlags(t *testing.T) {
	for text, want := range map[string]string{
		`/api/v\d+/.*`:    `^/api/v[0-9]+/.*$`,
		`^/a$`:            `^/a$`,
		`/a/x|b`:          `^(?:/a/x|b)$`,
		`(?i)/a-[k]`:      `^/[Aa]-[Kk]$`,
		`(?i)[^s]`:        `^[^Ss]$`,
		`(?P<id>[^/]+?)`:  `^[^/]+?$`,
		`-i a#"&`:         `^-i\x20a\x23\x22\x26$`,
		`\Q[a]\E(bc){2,}`: `^\[a\](?:bc){2,}$`,
		`[.a.]x{,2}`:      `^[\.a]x\{,2\}$`,
	} {
		e, err := Parse(text, Whole)
		if err != nil {
			t.Fatal(err)
		}
		if got := e.Write(unsafe); got != want {
			t.Errorf("%s is written as %s, and not as %s", text, got, want)
		}
	}
}

func TestWhatSomeEngineCannotRunIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		`/(?!admin)`: "RE2", `(a)\1`: "RE2", `a++`: "RE2",
		`/é`: "ASCII", `\pL`: "ASCII", `[^é]`: "ASCII",
		`(abcd){300}`: "too large",
	} {
		if _, err := Parse(text, Whole); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func isPrintable(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r >= unicode.MaxASCII })
}

func FuzzWhatIsWrittenMatchesWhatTheUsersTextDoes(f *testing.F) {
	for _, text := range []string{
		`/a|/b`, `(?i)/A[^b]`, `/a(/|$)(.*)`, `^*/a\b`, `(|a)+/[\]\-^ #]{1,2}`, `[^\x00-\x{10FFFF}]*/a`, `/a$|^b`, `^`,
	} {
		for _, value := range []string{"/a", "/ab", "/a/c", "x/b", "a/ #", ""} {
			f.Add(text, value)
		}
	}
	f.Fuzz(func(t *testing.T, text, value string) {
		for extent, end := range map[Extent]string{Whole: "$", Start: ""} {
			e, err := Parse(text, extent)
			meant, unclosed := regexp.Compile("^(?:" + text + ")" + end) // \Q can swallow the bracket.
			if err != nil || unclosed != nil || !isPrintable(value) {
				return
			}
			written, want := e.Write(unsafe), meant.MatchString(value)
			if strings.ContainsAny(written, unsafe) || !isPrintable(written) {
				t.Errorf("%q is written as %q", text, written)
			}
			if regexp.MustCompile(written).MatchString(value) != want || e.Matches(value) != want {
				t.Errorf("%q and %q disagree about %q", text, written, value)
			}
			if whole := e.ToEnd().
				Write(""); (regexp.MustCompile(whole).FindString(value) == value) != want &&
				value != "" {
				t.Errorf("%q and %q disagree about %q", text, whole, value)
			}
			if want && !strings.HasPrefix(value, e.FixedStart()) {
				t.Errorf("%q takes %q, which does not start with %q", text, value, e.FixedStart())
			}
		}
	})
}
