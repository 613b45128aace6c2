package expression

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"
)

// An ALB applies a rewrite to the path together with the query, and users write theirs for the path alone. So each
// Rewrite here matches all of both, and puts the query back.

// maxRewrite is the longest expression, and the longest replacement, that an ALB takes.
const maxRewrite = 1024

// Rewrite is an expression, and what replaces its match. That names its groups as $1.
type Rewrite struct{ Regex, Replace string }

var (
	fixedPath = regexp.MustCompile(`^/[A-Za-z0-9_.~/@:+-]*$`)
	reference = regexp.MustCompile(`\$[1-9]`)
)

func newRewrite(regex, replace string) (Rewrite, error) {
	if max(len(regex), len(replace)) > maxRewrite {
		return Rewrite{}, fmt.Errorf("the rewrite takes more than %d characters", maxRewrite)
	}
	return Rewrite{regex, replace}, nil
}

func errNoPath(text string) error {
	return fmt.Errorf("%q is not a path that starts with / and has only letters, digits and _.~/@:+-", text)
}

// ReplacePath gives every request the same path.
func ReplacePath(path string) (Rewrite, error) {
	if !fixedPath.MatchString(path) {
		return Rewrite{}, errNoPath(path)
	}
	return newRewrite(`^[^?]*(.*)$`, path+"$1")
}

// ReplacePrefix replaces whole segments, in requests that are known to start with them. with may be empty.
func ReplacePrefix(prefix, with string) (Rewrite, error) {
	if with != "" && !fixedPath.MatchString(with) {
		return Rewrite{}, errNoPath(with)
	}
	start := "^" + regexp.QuoteMeta(strings.TrimRight(prefix, "/"))
	if with = strings.TrimRight(with, "/"); with == "" {
		return newRewrite(start+"/?(.*)$", "/$1")
	}
	return newRewrite(start+"(.*)$", with+"$1")
}

// ReplaceWith replaces the whole of a path that fits, and not only the part that matched. target can name the
// expression's groups, as in /v1/$2.
func (e *Expression) ReplaceWith(target string) (Rewrite, error) {
	if !strings.HasPrefix(target, "/") || !fixedPath.MatchString(reference.ReplaceAllString(target, "")) {
		return Rewrite{}, errNoPath(target)
	}
	g := &groups{numbers: map[int]int{}, holdsQuery: map[int]bool{}}
	for _, name := range reference.FindAllString(target, -1) {
		g.numbers[numberOf(name)] = 0
	}
	w := &writer{groups: g}
	w.WriteByte('^')
	w.sequence(e.parts)
	if !e.toEnd {
		w.WriteString("[^?]*")
	}
	w.endOfPath()
	if err := g.check(target); err != nil {
		return Rewrite{}, err
	}
	replace := reference.ReplaceAllStringFunc(target, func(name string) string {
		return "$" + strconv.Itoa(g.numbers[numberOf(name)])
	})
	// A path ends only once, so all of these but one are empty.
	for _, number := range g.queries {
		replace += "$" + strconv.Itoa(number)
	}
	return newRewrite(w.String(), replace)
}

func numberOf(name string) int { return int(name[1] - '0') }

// groups numbers the groups of a rewrite's expression as they are written.
type groups struct {
	count int
	// numbers has the new number of each group that the target names, by the user's number.
	numbers map[int]int
	// open are the user's numbers of the groups that the writer is inside.
	open []int
	// queries are the groups that take the query. holdsQuery marks a user's group that takes it by itself.
	queries    []int
	holdsQuery map[int]bool
}

func (g *groups) keeps(re *syntax.Regexp) bool {
	if g == nil {
		return false
	}
	_, named := g.numbers[re.Cap]
	return named
}

func (w *writer) capture(re *syntax.Regexp) {
	g := w.groups
	g.count++
	g.numbers[re.Cap], g.open = g.count, append(g.open, re.Cap)
	w.WriteByte('(')
	w.node(re.Sub[0])
	w.WriteByte(')')
	g.open = g.open[:len(g.open)-1]
}

// endOfPath is what $ means where a query may follow.
func (w *writer) endOfPath() {
	g := w.groups
	for _, number := range g.open {
		g.holdsQuery[number] = true
	}
	if len(g.open) > 0 {
		w.WriteString(`(?:\?.*|)$`)
		return
	}
	g.count++
	g.queries = append(g.queries, g.count)
	w.WriteString(`(\?.*|)$`)
}

func (g *groups) check(target string) error {
	for _, at := range reference.FindAllStringIndex(target, -1) {
		name, rest := target[at[0]:at[1]], target[at[1]:]
		// Only the groups that come after the path's end are sure to be empty.
		mayHaveText := func(other string) bool { return other <= name || g.holdsQuery[numberOf(other)] }
		switch {
		case g.numbers[numberOf(name)] == 0:
			return fmt.Errorf("the path has no group %s", name)
		case g.holdsQuery[numberOf(name)] && (reference.ReplaceAllString(rest, "") != "" ||
			slices.ContainsFunc(reference.FindAllString(rest, -1), mayHaveText)):
			return fmt.Errorf("the group %s has a $ in it, so it has to come last, or the query would not", name)
		}
	}
	if g.count > 9 {
		return fmt.Errorf("the rewrite takes %d groups, and 9 can be named", g.count)
	}
	return nil
}

// withoutQuestionMark keeps a class from running on into the query.
func withoutQuestionMark(ranges []rune) (kept []rune) {
	for pair := range slices.Chunk(ranges, 2) {
		if pair[0] < '?' {
			kept = append(kept, pair[0], min(pair[1], '?'-1))
		}
		if pair[1] > '?' {
			kept = append(kept, max(pair[0], '?'+1), pair[1])
		}
	}
	return kept
}
