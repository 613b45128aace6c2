package openstack

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"hawser.dev/hawser/internal/provision/model"
)

const maxValueLength = 255

// policy is an L7 policy.
type policy struct {
	Listener string          `json:"listener"`
	Pool     string          `json:"pool"`
	Redirect string          `json:"redirect"`
	Rules    map[string]rule `json:"rules"`
	// Status is that of a redirect.
	Status int `json:"status,omitempty"`

	// route is the key of its route's match. match is the same, unless the route takes several policies.
	route, match string
	off          bool
}

// name covers only what the policy matches, so that another pool is one write to the same policy.
func (p policy) name() string { return p.Listener + "_route_" + p.match }

// moduleKey is the name that it has on a load balancer from the first release, whose module built the policies.
func (p policy) moduleKey(pool string) string { return p.Listener + "_" + model.Hash(p.match, pool) }

// probeOf returns a policy that matches nothing. Octavia checks a pool's health only while a listener uses it.
func probeOf(listener, pool string) policy {
	never := rule{Type: "PATH", Compare: "REGEX", Value: "never^"}
	return policy{Listener: listener, Pool: pool, match: "standby_" + pool, Rules: map[string]rule{"path": never}}
}

type rule struct {
	Type    string `json:"type"`
	Compare string `json:"compare"`
	Value   string `json:"value"`
	Invert  bool   `json:"invert"`
	// Key is the name of a header.
	Key string `json:"key,omitempty"`
}

// policiesOf returns a listener's policies, in the order that they must have.
func policiesOf(lb *model.LoadBalancer, listener string) ([]policy, error) {
	if !slices.ContainsFunc(lb.HTTPListeners(), func(l model.Listener) bool { return l.Key() == listener }) {
		return nil, nil
	}
	var policies []policy
	for i, route := range lb.Routes {
		if !route.On(listener) || route.Redirect && listener != httpListener {
			continue
		}
		if route.Reply.IsRedirect() {
			redirects, err := redirectPolicies(route, lb.Routes[:i])
			if err != nil {
				return nil, fmt.Errorf("%s: %w", route.Match, err)
			}
			policies = append(policies, redirects...)
			if route.Backend.Pool == "" {
				continue
			}
		}
		rules, err := rulesOf(route.Match)
		if err != nil && route.IsError() {
			rules, err = coveringRules(route.Match), nil
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", route.Match, err)
		}
		p := policy{Listener: listener, Pool: route.Backend.Pool, Rules: rules, off: route.Off}
		p.route, p.match = route.Key(), route.Key()
		if route.Redirect && !route.IsError() {
			p.Redirect = "https://" + route.Host
		}
		policies = append(policies, p)
	}
	return policies, nil
}

// Octavia pastes values into HAProxy's configuration, and escapes only spaces and backslashes.
var unsafePath = regexp.MustCompile(`[^!-~]|["'#\\]`)

func rulesOf(m model.Match) (map[string]rule, error) {
	text := m.Path
	if m.Type.IsExpression() {
		text = ""
	}
	if bad := unsafePath.FindString(m.Host + text); bad != "" {
		return nil, fmt.Errorf("Octavia cannot match the character %q; write it percent-encoded, as clients send it",
			bad)
	}
	switch {
	case m.Redirect && (m.Host == "" || m.Wildcard()):
		return nil, errors.New("Octavia redirects only to a fixed name, so list each host")
	case text != "" && text[0] != '/':
		return nil, errors.New("a path starts with /")
	case m.Method != "":
		return nil, errors.New("Octavia cannot match a request's method")
	case m.Query != "":
		return nil, errors.New("Octavia cannot match a query parameter")
	}
	if err := cmp.Or(checkHeaders(m.Headers.Map()), checkExpressions(m)); err != nil {
		return nil, err
	}
	rules := uncheckedRules(m)
	for _, part := range slices.Sorted(maps.Keys(rules)) {
		if len(rules[part].Value) > maxValueLength {
			return nil, fmt.Errorf("the %s makes a rule of %d characters, and Octavia takes %d",
				part, len(rules[part].Value), maxValueLength)
		}
	}
	return rules, nil
}

func uncheckedRules(m model.Match) map[string]rule {
	rules := map[string]rule{"path": pathRule(m)}
	// Octavia compares the Host header as it was sent: with its port, and with the dot that can end a full name.
	const end = "[.]?(:[0-9]+)?$"
	switch {
	case m.Wildcard() && m.AnyDepth:
		rules["host"] = rule{Type: "HOST_NAME", Compare: "REGEX", Value: "^.+" + quote(m.Host[1:]) + end}
	case m.Wildcard():
		rules["host"] = rule{Type: "HOST_NAME", Compare: "REGEX", Value: "^[^.]+" + quote(m.Host[1:]) + end}
	case m.Host != "":
		rules["host"] = rule{Type: "HOST_NAME", Compare: "REGEX", Value: "^" + quote(m.Host) + end}
	}
	for name, value := range m.Headers.Map() {
		rules["header "+name] = headerRule(name, value)
	}
	maps.Copy(rules, expressionRules(m))
	return rules
}

var safeHeaderName = regexp.MustCompile(`^[a-z0-9_.-]+$`)

func checkHeaderName(name string) error {
	if !safeHeaderName.MatchString(name) || len(name) > maxValueLength {
		return fmt.Errorf("Octavia cannot match the header %q; a name has letters, digits and _.-", name)
	}
	return nil
}

func errComma(name string) error {
	return fmt.Errorf("Octavia splits the header %s at each comma, so it cannot match a value with one", name)
}

func checkHeaders(headers map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		if err := checkHeaderName(name); err != nil {
			return err
		}
		if strings.Contains(headers[name], ",") {
			return errComma(name)
		}
	}
	return nil
}

// headerRule is always an expression, in which all but letters and digits are spelled out. A plain value that
// started with a hyphen would be a flag to HAProxy, and break the whole configuration.
func headerRule(name, value string) rule {
	var expression strings.Builder
	for _, c := range []byte(value) {
		if c < unicode.MaxASCII && (unicode.IsLetter(rune(c)) || unicode.IsDigit(rune(c)) || c == '-' || c == '_') {
			expression.WriteByte(c)
		} else {
			fmt.Fprintf(&expression, `\x%02X`, c)
		}
	}
	return rule{Type: "HEADER", Key: name, Compare: "REGEX", Value: "^" + expression.String() + "$"}
}

func pathRule(m model.Match) rule {
	prefix := strings.TrimRight(m.Path, "/")
	plain := !strings.ContainsAny(m.Path, markup) && !unsafePath.MatchString(m.Path)
	switch {
	case m.Redirect:
		return rule{Type: "PATH", Compare: "STARTS_WITH", Value: model.ACMEPath, Invert: true}
	case m.Type == model.PathExact && plain:
		return rule{Type: "PATH", Compare: "EQUAL_TO", Value: m.Path}
	case m.Type == model.PathExact:
		return rule{Type: "PATH", Compare: "REGEX", Value: "^" + quote(m.Path) + "$"}
	case m.Type == model.PathPrefix && prefix != "":
		return rule{Type: "PATH", Compare: "REGEX", Value: "^" + quote(prefix) + "(/|$)"}
	case m.Type == model.PathPrefix || m.Path == "":
		return rule{Type: "PATH", Compare: "STARTS_WITH", Value: "/"}
	case plain:
		return rule{Type: "PATH", Compare: "STARTS_WITH", Value: m.Path}
	}
	return rule{Type: "PATH", Compare: "REGEX", Value: "^" + quote(m.Path)}
}

// coveringRules takes at least the requests of a match that rulesOf refuses, and hardly any others.
func coveringRules(m model.Match) map[string]rule {
	rules := uncheckedRules(m)
	for part, r := range rules {
		if len(r.Value) <= maxValueLength {
			continue
		}
		start, text := "^", m.Path
		if part == "host" {
			start, text = "", strings.TrimPrefix(m.Host, "*")
		}
		for len(start+quote(text)) > maxValueLength {
			text = text[:len(text)-1]
		}
		rules[part] = rule{Type: r.Type, Compare: "REGEX", Value: start + quote(text)}
	}
	return rules
}

// markup is what Octavia's template writes as HTML entities, which no request has.
const markup = "&<>"

// quote escapes text for a regular expression that Python checks and HAProxy runs. It prefers
// brackets to backslashes, which have to survive HAProxy's configuration as well.
func quote(text string) string {
	var out strings.Builder
	for _, c := range []byte(text) {
		switch {
		case strings.IndexByte(".*+?()|{}$", c) >= 0:
			fmt.Fprintf(&out, "[%c]", c)
		case strings.IndexByte("[]^", c) >= 0:
			fmt.Fprintf(&out, `\%c`, c)
		case strings.IndexByte(markup, c) >= 0:
			fmt.Fprintf(&out, `\x%02X`, c)
		case unsafePath.Match([]byte{c}):
			fmt.Fprintf(&out, `(\x%02X|%%%02[1]X)`, c)
		default:
			out.WriteByte(c)
		}
	}
	return out.String()
}
