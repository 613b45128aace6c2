package gateway

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/test/provision/routing"
)

// request has its headers, and under "method" and "?q" its method and a query parameter.
type request struct {
	host, path string
	fields     map[string]string
}

// writtenRule has one match. A path or a header's value with a star is an expression. It leads to a Service, or redirects to the host that is named to.
type writtenRule struct {
	path            string
	exact, redirect bool
	fields          map[string]string
	to              string
}

type writtenRoute struct {
	listener  int
	hostnames []string
	rules     []writtenRule
}

type spec struct {
	listeners []string
	routes    []writtenRoute
}

var (
	someHosts = []string{"foo.com", "a.foo.com", "*.foo.com", "*.a.foo.com", "*.com"}
	somePaths = []string{"/", "/a", "/a/b", "/ab"}
	// No two of these are equally long, since the specification does not rank those.
	someExpressions = []string{"/.*", "/a/.*", ".*/b.*", "/ab*|/a/"}
)

func isExpression(text string) bool { return strings.Contains(text, "*") }

func fitsWritten(written, text string) bool {
	return text == written || isExpression(written) && routing.Regexp("^(?:"+written+")$").MatchString(text)
}

func specs(fields ...string) *rapid.Generator[spec] {
	rule := rapid.Custom(func(t *rapid.T) writtenRule {
		r := writtenRule{
			path: rapid.SampledFrom(somePaths).Draw(t, "path"), exact: rapid.Bool().Draw(t, "exact"),
			redirect: rapid.Bool().Draw(t, "redirect"), fields: map[string]string{},
			to: rapid.SampledFrom([]string{"one", "two", "three"}).Draw(t, "to"),
		}
		for _, name := range rapid.SliceOfNDistinct(rapid.SampledFrom(fields), 0, 2, rapid.ID).Draw(t, "fields") {
			values := []string{"GET", "PUT"}
			if name != "method" && name != "?q" {
				values = append(values, "get", "P.*", ".*T")
			}
			r.fields[name] = rapid.SampledFrom(values).Draw(t, "value")
		}
		if !r.exact && rapid.Bool().Draw(t, "by expression") {
			r.path = rapid.SampledFrom(someExpressions).Draw(t, "expression")
		}
		return r
	})
	return rapid.Custom(func(t *rapid.T) (s spec) {
		s.listeners = rapid.SliceOfNDistinct(rapid.SampledFrom(append([]string{""}, someHosts...)), 1, 3, rapid.ID).
			Draw(t, "listeners")
		for range rapid.IntRange(1, 4).Draw(t, "routes") {
			s.routes = append(s.routes, writtenRoute{
				listener:  rapid.IntRange(0, len(s.listeners)-1).Draw(t, "listener"),
				hostnames: rapid.SliceOfNDistinct(rapid.SampledFrom(someHosts), 0, 2, rapid.ID).Draw(t, "hostnames"),
				rules:     rapid.SliceOfN(rule, 1, 3).Draw(t, "rules"),
			})
		}
		return s
	})
}

func (s spec) manifests(class string) []string {
	var listeners, documents []string
	for i, host := range s.listeners {
		listener := fmt.Sprintf("{name: l%d, protocol: HTTP, port: 80, hostname: %q}", i, host)
		listeners = append(listeners, strings.Replace(listener, `, hostname: ""`, "", 1))
	}
	for i, route := range s.routes {
		var rules []string
		for _, r := range route.rules {
			rules = append(rules, r.manifest())
		}
		hostnames, _ := json.Marshal(route.hostnames)
		documents = append(documents, object("HTTPRoute", fmt.Sprint("r", i), fmt.Sprintf(
			"{parentRefs: [{name: edge, sectionName: l%d}], hostnames: %s, rules: [%s]}",
			route.listener, hostnames, strings.Join(rules, ","))))
	}
	return append(documents, gatewayOf(class, listeners...))
}

func (r writtenRule) manifest() string {
	typed := func(value, kind string) string {
		if isExpression(value) {
			kind = "RegularExpression"
		}
		return fmt.Sprintf("type: %s, value: %q", kind, value)
	}
	match := "path: {" + typed(r.path, map[bool]string{true: "Exact", false: "PathPrefix"}[r.exact]) + "}"
	var headers []string
	for _, name := range slices.Sorted(maps.Keys(r.fields)) {
		switch name {
		case "method":
			match += ", method: " + r.fields[name]
		case "?q":
			match += ", queryParams: [{name: q, value: " + r.fields[name] + "}]"
		default:
			headers = append(
				headers,
				fmt.Sprintf("{name: %s, %s}", strings.ToUpper(name), typed(r.fields[name], "Exact")),
			)
		}
	}
	action := fmt.Sprintf("backendRefs: [{name: %s, port: 80}]", r.to)
	if r.redirect {
		action = fmt.Sprintf("filters: [{type: RequestRedirect, requestRedirect: {hostname: %s}}]", r.to)
	}
	return fmt.Sprintf("{matches: [{%s, headers: [%s]}], %s}", match, strings.Join(headers, ","), action)
}

// hostScore is -1 for a hostname that does not match, and higher for a more specific one.
func hostScore(hostname, host string) int {
	switch {
	case hostname == host:
		return 1000
	case hostname == "" || hostname[0] == '*' && strings.HasSuffix(host, hostname[1:]):
		return len(hostname)
	}
	return -1
}

// answer is a plain reading of the specification.
func (s spec) answer(r request) string {
	scoreOf := func(hostname string) int { return hostScore(hostname, r.host) }
	byScore := func(a, b string) int { return scoreOf(a) - scoreOf(b) }
	listener := slices.MaxFunc(s.listeners, byScore)
	best, answer := []int{0}, "404"
	for _, route := range s.routes {
		hostname := ""
		if len(route.hostnames) > 0 {
			hostname = slices.MaxFunc(route.hostnames, byScore)
		}
		if s.listeners[route.listener] != listener || min(scoreOf(listener), scoreOf(hostname)) < 0 {
			continue
		}
		for _, rule := range route.rules {
			rank := append([]int{max(scoreOf(listener), scoreOf(hostname))}, rule.rank()...)
			if rule.takes(r) && slices.Compare(rank, best) > 0 {
				best, answer = rank, map[bool]string{true: "http://"}[rule.redirect]+rule.to
			}
		}
	}
	return answer
}

func (r writtenRule) takes(in request) bool {
	for name, value := range r.fields {
		if !fitsWritten(value, in.fields[name]) {
			return false
		}
	}
	return fitsWritten(r.path, in.path) || !r.exact && strings.HasPrefix(in.path, strings.TrimSuffix(r.path, "/")+"/")
}

func (r writtenRule) rank() []int {
	count := func(yes bool) int { return map[bool]int{true: 1}[yes] }
	method, query := count(r.fields["method"] != ""), count(r.fields["?q"] != "")
	// The specification leaves an expression's place to us. The manual gives it.
	fixed := count(!isExpression(r.path))
	return []int{count(r.exact), len(r.path), fixed, method, len(r.fields) - method - query, query}
}

func requests(fields ...string) (all []request) {
	combinations := []map[string]string{{}}
	for _, name := range fields {
		for _, base := range slices.Clone(combinations) {
			for _, value := range []string{"GET", "PUT"} {
				with := maps.Clone(base)
				with[name] = value
				combinations = append(combinations, with)
			}
		}
	}
	for _, host := range []string{"foo.com", "a.foo.com", "b.foo.com", "x.a.foo.com", "x.y.foo.com", "xfoo.com", "bar.org"} {
		for _, path := range append([]string{"/a/", "/a/b/c", "/abc"}, somePaths...) {
			for _, combination := range combinations {
				all = append(all, request{host, path, combination})
			}
		}
	}
	return all
}

// rendered decodes what a driver makes of a spec. It is false if the cloud refuses a part.
func rendered(t *rapid.T, s spec, class string, into any) bool {
	o := describeFiles(t, newRenderer(t, ""), nil, filesOf(t, s.manifests(class)...))
	decodeRendering(t, o, into)
	return !strings.Contains(o.said(), "UnsupportedValue")
}

func decodeRendering(t fataler, o outcome, into any) {
	must(t, o.err)
	rendering, err := newRenderer(t, "").Render(model.Identity{}, o.blueprint, nil)
	must(t, err)
	text, err := json.Marshal(cmp.Or(rendering.Values["alb"], rendering.Extras))
	must(t, cmp.Or(err, json.Unmarshal(text, into)))
}

func poolsAnswer(pool string) string {
	if pool == model.FallbackKey {
		return "404"
	}
	return routing.PoolService(pool)
}

type l7Policy struct {
	Listener, Pool, Redirect string
	Rules                    map[string]struct {
		Type, Compare, Value, Key string
		Invert                    bool
	}
}

func (p l7Policy) takes(r request) bool {
	for _, rule := range p.Rules {
		as, subject := routing.Rule{
			Type:        rule.Type,
			CompareType: rule.Compare,
			Value:       rule.Value,
			Invert:      rule.Invert,
		}, r.path
		if rule.Type == "HEADER" {
			subject = r.fields[rule.Key]
		}
		if !routing.Matches([]routing.Rule{as}, routing.Request{Host: r.host + ":80", Path: subject}) {
			return false
		}
	}
	return true
}

// octaviasAnswer looks at every redirect before it looks at any pool, as HAProxy does.
func octaviasAnswer(policies []l7Policy, listener string, r request) string {
	for _, redirects := range []bool{true, false} {
		for _, p := range policies {
			if p.Listener == listener && (p.Redirect != "") == redirects && p.takes(r) {
				return cmp.Or(p.Redirect, poolsAnswer(p.Pool))
			}
		}
	}
	return "404"
}

func TestOctaviasPoliciesRouteAsTheSpecificationSays(t *testing.T) {
	all := requests("a", "b")
	rapid.Check(t, func(t *rapid.T) {
		var extras struct{ Policies []l7Policy }
		s := specs("a", "b").Draw(t, "spec")
		if !rendered(t, s, "octavia", &extras) {
			t.Skip("a redirect takes too many policies")
		}
		for _, r := range all {
			if got, want := octaviasAnswer(extras.Policies, model.HTTPKey, r), s.answer(r); got != want {
				t.Fatalf("%v gets %s, and not %s", r, got, want)
			}
		}
	})
}

type albRule struct {
	Priority           int
	Pool, Host, Method string
	Paths              []string
	PathRegex          string            `json:"path_regex"`
	HeaderRegexes      map[string]string `json:"header_regexes"`
	Query              map[string]string
	Reply              model.Reply
}

func (a albRule) takes(r request) bool {
	fits := func(pattern, text string) bool {
		return routing.Regexp("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$").MatchString(text)
	}
	for name, expression := range a.HeaderRegexes {
		if !routing.Regexp(expression).MatchString(r.fields[name]) {
			return false
		}
	}
	return fits(cmp.Or(a.Host, "*"), r.host) && fits(cmp.Or(a.Method, "*"), r.fields["method"]) &&
		fits(cmp.Or(a.Query["q"], "*"), r.fields["?q"]) &&
		(slices.ContainsFunc(a.Paths, func(path string) bool { return fits(path, r.path) }) ||
			a.PathRegex != "" && routing.Regexp(a.PathRegex).MatchString(r.path))
}

func TestAnALBsRulesRouteAsTheSpecificationSays(t *testing.T) {
	all := requests("a", "method", "?q")
	rapid.Check(t, func(t *rapid.T) {
		var value struct{ Rules map[string]albRule }
		s := specs("a", "method", "?q").Draw(t, "spec")
		if !rendered(t, s, "aws", &value) {
			t.Fatal("a part is refused")
		}
		rules := slices.SortedFunc(maps.Values(value.Rules), func(a, b albRule) int { return a.Priority - b.Priority })
		for _, r := range all {
			got := "404"
			switch i := slices.IndexFunc(rules, func(a albRule) bool { return a.takes(r) }); {
			case i < 0:
			case rules[i].Reply.IsRedirect():
				got = rules[i].Reply.Scheme + "://" + rules[i].Reply.Host
			default:
				got = cmp.Or(poolsAnswer(rules[i].Pool), fmt.Sprint(rules[i].Reply.Status))
			}
			if want := s.answer(r); got != want {
				t.Fatalf("%v gets %s, and not %s", r, got, want)
			}
		}
	})
}
