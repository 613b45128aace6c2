// Package expression reads the regular expressions that users write, in RE2's syntax, and writes them anew for a cloud.
//
// A user's text never reaches a cloud as it is. Octavia checks an expression with Python, pastes it into HAProxy's
// configuration and has PCRE run it, and an ALB has an engine of its own. What is written here means the same to all.
package expression

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"

	"k8s.io/utils/lru"
)

// maxSteps bounds an expression with its counted repeats written out, as PCRE does to groups. One that is too large for
// PCRE would keep HAProxy from loading its configuration, and so stop every other route's changes.
const maxSteps = 1000

// Extent says how much of a value an expression has to match.
type Extent int

const (
	// Whole is all of it, as in the Gateway API.
	Whole Extent = iota
	// Start lets anything follow, as in ingress-nginx.
	Start
)

// Expression is one that every cloud's engine can run.
type Expression struct {
	// parts follow each other, from the value's start. They lack the anchors at both ends.
	parts []*syntax.Regexp
	// toEnd means that nothing may follow them.
	toEnd    bool
	compiled *regexp.Regexp
}

type source struct {
	text   string
	extent Extent
}

// parsed is there since each route is compared with every other in each pass.
var parsed = lru.New(4096)

// Parse reads an expression.
func Parse(text string, extent Extent) (*Expression, error) {
	if known, found := parsed.Get(source{text, extent}); found {
		return known.(*Expression), nil
	}
	e, err := parse(text, extent)
	if err != nil {
		return nil, fmt.Errorf("the regular expression %q %w", text, err)
	}
	parsed.Add(source{text, extent}, e)
	return e, nil
}

func parse(text string, extent Extent) (*Expression, error) {
	tree, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return nil, fmt.Errorf("is not in the syntax of RE2, which has no lookahead and no back reference (%w)", err)
	}
	if program, err := syntax.Compile(tree.Simplify()); err != nil || len(program.Inst) > maxSteps {
		return nil, errors.New("is too large; use * or + in place of a high count")
	}
	if contains(tree, isBeyondASCII) {
		return nil, errors.New("names a character that is not ASCII; write it percent-encoded, as clients send it")
	}
	e := &Expression{parts: []*syntax.Regexp{tree}, toEnd: extent == Whole}
	if tree.Op == syntax.OpConcat {
		e.parts = tree.Sub
	}
	if isStart(e.parts[0]) {
		e.parts = e.parts[1:]
	}
	if last := len(e.parts) - 1; last >= 0 && isEnd(e.parts[last]) {
		e.parts, e.toEnd = e.parts[:last], true
	}
	e.compiled, err = regexp.Compile(e.Write(""))
	return e, err
}

// Neither a path nor a header has a line break, so a line's ends are the value's.
func isStart(re *syntax.Regexp) bool {
	return re.Op == syntax.OpBeginText || re.Op == syntax.OpBeginLine
}
func isEnd(re *syntax.Regexp) bool { return re.Op == syntax.OpEndText || re.Op == syntax.OpEndLine }

func contains(re *syntax.Regexp, fits func(*syntax.Regexp) bool) bool {
	return fits(re) || slices.ContainsFunc(re.Sub, func(sub *syntax.Regexp) bool { return contains(sub, fits) })
}

func isBeyondASCII(re *syntax.Regexp) bool {
	named := re.Rune
	if re.Op == syntax.OpCharClass {
		named, _ = listed(re.Rune)
	}
	// Ignoring case adds the long s and the Kelvin sign to a class that has s and k.
	return slices.ContainsFunc(
		named,
		func(r rune) bool { return r > unicode.MaxASCII && r != '\u017F' && r != '\u212A' },
	)
}

// Matches reports whether a value fits.
func (e *Expression) Matches(value string) bool { return e.compiled.MatchString(value) }

// FixedStart returns text with which every value that fits starts. It may be empty.
func (e *Expression) FixedStart() string {
	if len(e.parts) == 0 || e.parts[0].Op != syntax.OpLiteral || e.parts[0].Flags&syntax.FoldCase != 0 {
		return ""
	}
	return string(e.parts[0].Rune)
}

// Names reports whether the expression has a character as fixed text, and not only among those of a class.
func (e *Expression) Names(c rune) bool {
	names := func(re *syntax.Regexp) bool { return re.Op == syntax.OpLiteral && slices.Contains(re.Rune, c) }
	return contains(&syntax.Regexp{Op: syntax.OpConcat, Sub: e.parts}, names)
}

// ToEnd returns an expression for the same values that matches all of each.
func (e *Expression) ToEnd() *Expression {
	if e.toEnd {
		return e
	}
	rest := &syntax.Regexp{Op: syntax.OpStar, Sub: []*syntax.Regexp{{Op: syntax.OpAnyChar}}}
	return &Expression{parts: append(slices.Clone(e.parts), rest), toEnd: true, compiled: e.compiled}
}

// Write returns the expression with its anchors, and with no flag. The characters in unsafe appear only as \xHH.
func (e *Expression) Write(unsafe string) string {
	w := &writer{unsafe: unsafe}
	w.WriteByte('^')
	w.sequence(e.parts)
	if e.toEnd {
		w.WriteByte('$')
	}
	return w.String()
}

// Exactly returns an expression for just this text, which is ASCII.
func Exactly(text string) string { return "^" + regexp.QuoteMeta(text) + "$" }

// IsText reports whether an expression has nothing but characters that stand for themselves, and dots.
func IsText(text string) bool { return !strings.ContainsAny(text, `*+?^$|\()[]{}`) }
