package alb

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"hawser.dev/hawser/internal/provision/expression"
	"hawser.dev/hawser/internal/provision/model"
)

// The limits of one rule.
const (
	maxHeaderName  = 40
	maxComparisons = 5
	maxWildcards   = 5
)

// In a pattern, * and ? are wildcards that cannot be escaped.
var unsafePath = regexp.MustCompile(`[^A-Za-z0-9_.$/~"'@:+&-]`)

var unsafeField = regexp.MustCompile(`[^ -~]|[*?\\]`)

func ruleOf(m model.Match) (rule, error) {
	if m.Redirect {
		return rule{}, nil
	}
	if bad := unsafePath.FindString(m.Path); bad != "" && !m.Type.IsExpression() {
		return rule{}, fmt.Errorf("an ALB cannot match the character %q in a path", bad)
	}
	r := uncheckedRule(m)
	if err := r.setExpressions(m); err != nil {
		return rule{}, err
	}
	if err := cmp.Or(
		checkCharacters("header", r.Headers),
		checkCharacters("query", r.Query),
		checkFields("header", r.HeaderRegexes, maxHeaderName),
		checkFields("query", r.Query, maxValueLength),
	); err != nil {
		return rule{}, err
	}
	// A prefix takes two plain values, and only one expression.
	if r.comparisons() > maxComparisons && len(r.Paths) == 2 {
		r.Paths, r.PathRegex = []string{}, "^"+regexp.QuoteMeta(r.Paths[0])+"(?:/.*)?$"
	}
	switch {
	case r.comparisons() > maxComparisons:
		return rule{}, fmt.Errorf(
			"the match takes %d comparisons, and an ALB makes %d",
			r.comparisons(),
			maxComparisons,
		)
	case slices.ContainsFunc(append([]string{r.Host, r.HostRegex, r.PathRegex}, r.Paths...), isTooLong):
		return rule{}, fmt.Errorf("an ALB matches hosts and paths of at most %d characters", maxValueLength)
	}
	return r, nil
}

func isTooLong(value string) bool { return len(value) > maxValueLength }

func (r rule) comparisons() int {
	count := len(r.Paths) + len(r.HeaderRegexes) + len(r.Query)
	for _, single := range []string{r.Host, r.HostRegex, r.Method, r.PathRegex} {
		if single != "" {
			count++
		}
	}
	return count
}

// setExpressions gives the rule those of a match, and one for each header's plain value.
func (r *rule) setExpressions(m model.Match) error {
	if m.Type.IsExpression() {
		e, err := m.PathExpression()
		if err != nil {
			return err
		}
		r.Paths, r.PathRegex = []string{}, writeWhole(e)
	}
	r.HeaderRegexes = map[string]string{}
	for name, value := range r.Headers {
		r.HeaderRegexes[name] = expression.Exactly(value)
	}
	written := m.HeaderExpressions.Map()
	for _, name := range slices.Sorted(maps.Keys(written)) {
		e, err := expression.Parse(written[name], expression.Whole)
		if err != nil {
			return err
		}
		r.HeaderRegexes[name] = writeWhole(e)
	}
	return nil
}

// writeWhole anchors an expression at both ends, since AWS does not say whether it searches a value or matches all of it.
func writeWhole(e *expression.Expression) string { return e.ToEnd().Write("") }

func checkCharacters(what string, fields map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if unsafeField.MatchString(name + fields[name]) {
			return fmt.Errorf("an ALB cannot match the %s %s: it takes ASCII, without * ? and \\", what, name)
		}
	}
	return nil
}

func checkFields(what string, fields map[string]string, maxName int) error {
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		switch {
		case unsafeField.MatchString(name):
			return fmt.Errorf("an ALB cannot match a %s with the name %s", what, name)
		case len(name) > maxName || len(fields[name]) > maxValueLength:
			return fmt.Errorf("an ALB cannot match the %s %s: it takes a name of %d characters and a value of %d",
				what, name, maxName, maxValueLength)
		case what == "header" && name == "host":
			return errors.New("an ALB matches the header Host only as a hostname")
		}
	}
	return nil
}

func checkRedirect(route model.Route, _ []model.Route) error {
	reply := route.Reply
	sameListener := model.Listener{Port: reply.Port, TLS: reply.Scheme == "https"}.Key() == route.Listener
	switch {
	case reply.Status != http.StatusMovedPermanently && reply.Status != http.StatusFound:
		return fmt.Errorf("an ALB redirects with the status 301 or 302, and not with %d", reply.Status)
	case strings.HasPrefix(route.Listener, model.HTTPSKey) && reply.Scheme != "https":
		return errors.New("an ALB does not redirect from HTTPS to HTTP")
	case sameListener && reply.Host == "" && reply.Path == "":
		return errors.New("an ALB refuses a redirect that changes nothing")
	case max(len(reply.Host), len(reply.Path)) > maxValueLength:
		return fmt.Errorf("an ALB redirects to hosts and paths of at most %d characters", maxValueLength)
	case unsafePath.MatchString(reply.Path):
		return fmt.Errorf("an ALB cannot redirect to a path with the character %q", unsafePath.FindString(reply.Path))
	}
	return nil
}

// coveringRule takes at least the requests of a match that ruleOf refuses, and hardly any others.
func coveringRule(m model.Match) rule {
	var pattern strings.Builder
	for _, c := range []byte(m.Path) {
		switch {
		case c <= ' ' || c > '~':
			fmt.Fprintf(&pattern, "?%02X", c) // Clients send it percent-encoded.
		case unsafePath.Match([]byte{c}):
			pattern.WriteByte('?')
		default:
			pattern.WriteByte(c)
		}
	}
	m.Path = pattern.String()
	if len(m.Path) > maxValueLength-len("/*") {
		m.Path, m.Type = m.Path[:maxValueLength-len("/*")], ""
	}
	r := ruleCoveringHost(m)
	// Each round gives up the end of the path, from its last wildcard on.
	for r.wildcards() > maxWildcards {
		if m.Type == model.PathPrefix || m.Type == model.PathExact {
			m.Type = ""
		} else {
			m.Path = m.Path[:strings.LastIndex(m.Path, "?")]
		}
		r = ruleCoveringHost(m)
	}
	return r
}

func (r rule) wildcards() int {
	text := r.Host + strings.Join(r.Paths, "")
	return strings.Count(text, "*") + strings.Count(text, "?")
}

// ruleCoveringHost takes a host that is too long by its end.
func ruleCoveringHost(m model.Match) rule {
	r := uncheckedRule(m)
	if max(len(r.Host), len(r.HostRegex)) > maxValueLength {
		domain := strings.TrimPrefix(m.Host, "*")
		r.Host, r.HostRegex = "*"+domain[max(0, len(domain)-maxValueLength+1):], ""
	}
	return r
}

// plainHost is what AWS takes as a host's value: it has a dot, and only letters after the last one.
var plainHost = regexp.MustCompile(`\.[a-z]+$`)

func uncheckedRule(m model.Match) rule {
	r := rule{Host: m.Host, Method: m.Method}
	if m.Headers != "" || m.Query != "" {
		r.Headers, r.Query = m.Headers.Map(), m.Query.Map()
	}
	// An expression sees the header with its port.
	const end = `\.?(:[0-9]+)?$`
	switch {
	case m.Wildcard() && !m.AnyDepth: // An ALB's own wildcard takes any number of labels.
		r.Host, r.HostRegex = "", "^[^.]+"+regexp.QuoteMeta(m.Host[1:])+end
	case m.Host != "" && !plainHost.MatchString(m.Host):
		r.Host, r.HostRegex = "", "^"+strings.Replace(regexp.QuoteMeta(m.Host), `\*`, ".+", 1)+end
	}
	switch prefix := strings.TrimRight(m.Path, "/"); {
	case m.Type == model.PathExact:
		r.Paths = []string{m.Path}
	case m.Type == model.PathPrefix && prefix != "":
		r.Paths = []string{prefix, prefix + "/*"}
	case m.Type == model.PathPrefix || m.Path == "":
		r.Paths = []string{"/*"}
	default:
		r.Paths = []string{m.Path + "*"}
	}
	return r
}
