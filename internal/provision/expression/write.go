package expression

import (
	"fmt"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
)

// writer prints a parsed expression in the syntax that RE2, PCRE and Python have in common.
type writer struct {
	strings.Builder
	// unsafe has the characters that are written by their codes.
	unsafe string
	// groups is set for a rewrite.
	groups *groups
}

func (w *writer) sequence(parts []*syntax.Regexp) {
	for _, part := range parts {
		w.grouped(part, w.bare(part).Op == syntax.OpAlternate)
	}
}

// bare looks through the groups whose contents nobody asks for.
func (w *writer) bare(re *syntax.Regexp) *syntax.Regexp {
	for re.Op == syntax.OpCapture && !w.groups.keeps(re) {
		re = re.Sub[0]
	}
	return re
}

func (w *writer) grouped(re *syntax.Regexp, needsGroup bool) {
	if needsGroup {
		w.WriteString("(?:")
		defer w.WriteByte(')')
	}
	w.node(re)
}

func (w *writer) node(re *syntax.Regexp) {
	switch re = w.bare(re); re.Op {
	case syntax.OpCapture:
		w.capture(re)
	case syntax.OpLiteral:
		for _, r := range re.Rune {
			w.letter(r, re.Flags&syntax.FoldCase != 0)
		}
	case syntax.OpCharClass, syntax.OpNoMatch:
		w.class(re.Rune)
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		w.class([]rune{0, unicode.MaxRune})
	case syntax.OpBeginText, syntax.OpBeginLine:
		w.WriteByte('^')
	case syntax.OpEndText, syntax.OpEndLine:
		if w.groups != nil {
			w.endOfPath()
		} else {
			w.WriteByte('$')
		}
	case syntax.OpWordBoundary:
		w.WriteString(`\b`)
	case syntax.OpNoWordBoundary:
		w.WriteString(`\B`)
	case syntax.OpStar, syntax.OpPlus, syntax.OpQuest, syntax.OpRepeat:
		w.repeat(re)
	case syntax.OpConcat:
		w.sequence(re.Sub)
	case syntax.OpAlternate:
		for i, choice := range re.Sub {
			if i > 0 {
				w.WriteByte('|')
			}
			w.node(choice)
		}
	}
}

func (w *writer) repeat(re *syntax.Regexp) {
	sub := w.bare(re.Sub[0])
	single := sub.Op == syntax.OpLiteral && len(sub.Rune) == 1 ||
		slices.Contains([]syntax.Op{syntax.OpCharClass, syntax.OpAnyChar, syntax.OpAnyCharNotNL}, sub.Op)
	w.grouped(sub, !single)
	switch {
	case re.Op == syntax.OpStar:
		w.WriteByte('*')
	case re.Op == syntax.OpPlus:
		w.WriteByte('+')
	case re.Op == syntax.OpQuest:
		w.WriteByte('?')
	case re.Max < 0:
		fmt.Fprintf(w, "{%d,}", re.Min)
	case re.Max == re.Min:
		fmt.Fprintf(w, "{%d}", re.Min)
	default:
		fmt.Fprintf(w, "{%d,%d}", re.Min, re.Max)
	}
	if re.Flags&syntax.NonGreedy != 0 {
		w.WriteByte('?')
	}
}

func (w *writer) letter(r rune, anyCase bool) {
	if lower, upper := unicode.ToLower(r), unicode.ToUpper(r); anyCase && lower != upper {
		fmt.Fprintf(w, "[%c%c]", upper, lower)
		return
	}
	w.character(r, `\.+*?()|[]{}^$`)
}

// character escapes those that are special where it stands.
func (w *writer) character(r rune, special string) {
	switch {
	case r < ' ' || r > '~' || strings.ContainsRune(w.unsafe, r):
		fmt.Fprintf(w, `\x%02X`, r)
	case strings.ContainsRune(special, r):
		fmt.Fprintf(w, `\%c`, r)
	default:
		w.WriteRune(r)
	}
}

// class takes pairs of a first and a last character.
func (w *writer) class(ranges []rune) {
	if w.groups != nil {
		ranges = withoutQuestionMark(ranges)
	}
	ranges, negated := listed(ranges)
	if len(ranges) == 0 || ranges[0] > unicode.MaxASCII {
		w.WriteString(map[bool]string{true: ".", false: `[^\s\S]`}[negated])
		return
	}
	w.WriteByte('[')
	if negated {
		w.WriteByte('^')
	}
	// Some engines read a doubled & or ~ as an operator, and PCRE reads [.a.], [=a=] and [:a:] as POSIX does.
	const special = `\[]^-&~.=:`
	for pair := range slices.Chunk(ranges, 2) {
		if pair[0] > unicode.MaxASCII {
			break
		}
		w.character(pair[0], special)
		if pair[1] > pair[0] {
			w.WriteByte('-')
			w.character(min(pair[1], unicode.MaxASCII), special)
		}
	}
	w.WriteByte(']')
}

// listed returns the ranges that a class names. The parser gives a negated class as all the other characters.
func listed(ranges []rune) (named []rune, negated bool) {
	if len(ranges) == 0 || ranges[len(ranges)-1] != unicode.MaxRune {
		return ranges, false
	}
	next := rune(0)
	for pair := range slices.Chunk(ranges, 2) {
		if pair[0] > next {
			named = append(named, next, pair[0]-1)
		}
		next = pair[1] + 1
	}
	return named, true
}
