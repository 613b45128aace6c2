package model

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"

	"hawser.dev/hawser/internal/provision/expression"
)

// PathType says how a request's path is compared with a route's. Any other value means the same as PathText.
type PathType string

// The types of path.
const (
	PathExact PathType = "Exact"
	// PathPrefix matches whole segments.
	PathPrefix PathType = "Prefix"
	// PathText is a prefix of the text, which can end within a segment.
	PathText PathType = "ImplementationSpecific"
	// PathExpression is a regular expression for the whole path, and PathStartExpression one for its start.
	PathExpression      PathType = "RegularExpression"
	PathStartExpression PathType = "RegularExpressionPrefix"
)

// Match is the set of requests that a route takes.
type Match struct {
	// Host is empty for every host, and starts with "*." for a wildcard.
	Host string   `json:"host,omitempty"`
	Path string   `json:"path,omitempty"`
	Type PathType `json:"type,omitempty"`
	// Redirect marks the route that sends a host's plain HTTP requests to HTTPS. It has no path. Where the
	// cloud cannot redirect that host, the route has the pool Unavailable.
	Redirect bool `json:"redirect,omitempty"`

	// Listener is the key of the only listener that has the route, or empty for all of them.
	Listener string `json:"listener,omitempty"`
	// AnyDepth makes a wildcard stand for any number of labels, and not for one.
	AnyDepth bool   `json:"anyDepth,omitempty"`
	Method   string `json:"method,omitempty"`
	// Headers have their names in lower case.
	Headers Fields `json:"headers,omitempty"`
	Query   Fields `json:"query,omitempty"`
	// HeaderExpressions are more headers, each with a regular expression for its whole value.
	HeaderExpressions Fields `json:"headerExpressions,omitempty"`
}

// IsExpression reports whether a path of this type is a regular expression.
func (t PathType) IsExpression() bool { return t == PathExpression || t == PathStartExpression }

// HasExpression reports whether the path or a header is matched by a regular expression.
func (m Match) HasExpression() bool { return m.Type.IsExpression() || m.HeaderExpressions != "" }

// PathExpression reads a path whose type is an expression.
func (m Match) PathExpression() (*expression.Expression, error) {
	if m.Type == PathStartExpression {
		return expression.Parse(m.Path, expression.Start)
	}
	return expression.Parse(m.Path, expression.Whole)
}

// widened has the fixed start of an expression in its place, and so takes at least the same paths.
func (m Match) widened() Match {
	if !m.Type.IsExpression() {
		return m
	}
	e, err := m.PathExpression()
	m.Path, m.Type = "", ""
	if err == nil {
		m.Path = e.FixedStart()
	}
	return m
}

// Around returns a match by host and plain path alone that takes all of m's requests. It closes them where a cloud
// cannot express m itself.
func (m Match) Around() Match {
	around := Match{Listener: m.Listener, Host: m.Host, AnyDepth: m.AnyDepth, Path: m.Path, Type: m.Type}
	if m.Type.IsExpression() {
		around.Path, around.Type = expression.PathStart(m.Path), PathText
	}
	return around
}

// Fields are names that must each have one value. They are kept as a sorted query string, so that a Match can be
// compared with ==.
type Fields string

// NewFields encodes values by name.
func NewFields(values map[string]string) Fields {
	encoded := url.Values{}
	for name, value := range values {
		encoded.Set(name, value)
	}
	return Fields(encoded.Encode())
}

// Map returns the values by name. It is never nil.
func (f Fields) Map() map[string]string {
	decoded, _ := url.ParseQuery(string(f)) // NewFields wrote it.
	values := make(map[string]string, len(decoded))
	for name := range decoded {
		values[name] = decoded.Get(name)
	}
	return values
}

// Each returns the fields one by one, sorted by name.
func (f Fields) Each() (each []Fields) {
	for field := range strings.FieldsFuncSeq(string(f), func(r rune) bool { return r == '&' }) {
		each = append(each, Fields(field))
	}
	return each
}

// Len is the number of names.
func (f Fields) Len() int { return strings.Count(string(f), "=") }

// agrees reports whether one request could have both.
func (f Fields) agrees(other Fields) bool {
	if f == "" || other == "" {
		return true
	}
	others := other.Map()
	for name, value := range f.Map() {
		if second, both := others[name]; both && second != value {
			return false
		}
	}
	return true
}

// within reports whether other asks for all that f does.
func (f Fields) within(other Fields) bool {
	others := other.Map()
	for name, value := range f.Map() {
		if second, both := others[name]; !both || second != value {
			return false
		}
	}
	return true
}

// Wildcard reports whether the host stands for the names under a domain.
func (m Match) Wildcard() bool { return strings.HasPrefix(m.Host, "*.") }

// On reports whether the listener with this key has the route.
func (m Match) On(listener string) bool { return m.Listener == "" || m.Listener == listener }

// Overlaps reports whether one request could fit both matches. When in doubt it says yes.
func (m Match) Overlaps(other Match) bool {
	agree := func(a, b string) bool { return a == "" || b == "" || a == b }
	return !m.Redirect && !other.Redirect && agree(m.Listener, other.Listener) && agree(m.Method, other.Method) &&
		(m.TakesHost(other.Host) || other.TakesHost(m.Host)) &&
		m.overlapsPath(other) && m.Headers.agrees(other.Headers) && m.Query.agrees(other.Query)
}

func (m Match) overlapsPath(other Match) bool {
	switch {
	case m.Type == PathExact:
		return other.takesPath(m.Path)
	case other.Type == PathExact:
		return m.takesPath(other.Path)
	}
	m, other = m.widened(), other.widened()
	return m.takesPath(other.Path) || other.takesPath(m.Path)
}

// Covers reports whether every request that fits other fits m. When in doubt it says no.
func (m Match) Covers(other Match) bool {
	return !m.Redirect && !other.Redirect && m.On(other.Listener) && (m.Method == "" || m.Method == other.Method) &&
		m.TakesHost(other.Host) && m.coversPath(other) &&
		m.Headers.within(other.Headers) && m.Query.within(other.Query) &&
		m.HeaderExpressions.within(other.HeaderExpressions)
}

func (m Match) coversPath(other Match) bool {
	switch {
	case other.Type == PathExact:
		return m.takesPath(other.Path)
	case m.Type == PathExact:
		return false
	case m.Type.IsExpression():
		return m.Type == other.Type && m.Path == other.Path
	case strings.TrimRight(m.Path, "/") == "":
		return true
	case other.Type == PathPrefix:
		return m.takesPath(strings.TrimRight(other.Path, "/"))
	}
	// A prefix of the text can go on with any character, such as one that no path has.
	return m.takesPath(other.widened().Path + " ")
}

// TakesHost reports whether the match's host includes a name, or all that a wildcard stands for.
func (m Match) TakesHost(host string) bool {
	if m.Wildcard() && m.AnyDepth {
		return strings.HasSuffix(host, m.Host[1:])
	}
	_, domain, _ := strings.Cut(host, ".")
	return m.Host == "" || m.Host == host || m.Host == "*."+domain
}

func (m Match) takesPath(path string) bool {
	switch prefix := strings.TrimRight(m.Path, "/"); m.Type {
	case PathExact:
		return path == m.Path
	case PathPrefix:
		return path == prefix || strings.HasPrefix(path, prefix+"/")
	case PathExpression, PathStartExpression:
		e, err := m.PathExpression()
		return err == nil && e.Matches(path)
	default:
		return strings.HasPrefix(path, m.Path)
	}
}

// Key names the match in a form that is safe in any identifier.
func (m Match) Key() string {
	parts := []string{m.Host, m.Path, string(m.Type), fmt.Sprint(m.Redirect)}
	// The cloud's objects are named after keys, so a match without these keeps the one that it had.
	if m != (Match{Host: m.Host, Path: m.Path, Type: m.Type, Redirect: m.Redirect}) {
		parts = append(parts, m.Listener, fmt.Sprint(m.AnyDepth), m.Method, string(m.Headers), string(m.Query))
	}
	if m.HeaderExpressions != "" {
		parts = append(parts, string(m.HeaderExpressions))
	}
	return Hash(parts...)
}

func (m Match) String() string {
	if m.Redirect {
		return "the redirect to HTTPS for " + cmp.Or(m.Host, "any host")
	}
	return fmt.Sprintf("the %s path %q of %s", m.Type, m.Path, cmp.Or(m.Host, "any host"))
}

// compare orders matches so that the first to fit a request is the most specific one. Two that differ only in what
// their method, headers or query must be are equally specific. A regular expression counts by its length, as it does
// in ingress-nginx, and two of one length are equally specific.
func (m Match) compare(other Match) int {
	first := func(a, b bool) int {
		switch {
		case a == b:
			return 0
		case a:
			return -1
		}
		return 1
	}
	return cmp.Or(
		cmp.Compare(m.Listener, other.Listener),
		first(m.Redirect, other.Redirect),
		first(m.Host != "", other.Host != ""),
		first(!m.Wildcard(), !other.Wildcard()),
		cmp.Compare(other.nesting(), m.nesting()),
		cmp.Compare(m.Host, other.Host),
		first(m.Type == PathExact, other.Type == PathExact),
		cmp.Compare(other.length(), m.length()),
		first(m.Type == PathPrefix, other.Type == PathPrefix),
		first(!m.Type.IsExpression(), !other.Type.IsExpression()),
		cmp.Compare(m.fixedPath(), other.fixedPath()),
		first(m.Method != "", other.Method != ""),
		cmp.Compare(other.headerCount(), m.headerCount()),
		cmp.Compare(other.Query.Len(), m.Query.Len()),
	)
}

// AnyCase starts an expression that ignores case.
const AnyCase = "(?i)"

// length leaves that flag out, which makes no path more specific.
func (m Match) length() int { return len(strings.TrimPrefix(m.Path, AnyCase)) }

// fixedPath is empty for an expression.
func (m Match) fixedPath() string {
	if m.Type.IsExpression() {
		return ""
	}
	return m.Path
}

func (m Match) headerCount() int { return m.Headers.Len() + m.HeaderExpressions.Len() }

// nesting is higher for a wildcard that lies inside another. Only those of any depth can.
func (m Match) nesting() int {
	if !m.AnyDepth {
		return 0
	}
	return len(m.Host)
}
