package openstack

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/test/provision/routing"
	"hawser.dev/hawser/test/seed"
)

func TestMain(m *testing.M) {
	seed.Fix()
	m.Run()
}

func build(spec routing.Spec, serving *model.LoadBalancer) *model.LoadBalancer {
	return routing.Build(spec, model.Settings{}, (&Driver{}).Limits(config.Class{}), serving)
}

// haproxy is a listener as Octavia keeps it. Keys stand in for IDs.
type haproxy struct {
	table
	policies map[string]policy
}

func rulesFor(rules map[string]rule) (out []routing.Rule) {
	for _, r := range rules {
		out = append(out, routing.Rule{Type: r.Type, CompareType: r.Compare, Value: r.Value, Invert: r.Invert})
	}
	return out
}

func (h *haproxy) service(r routing.Request) string {
	for _, s := range h.table.policies {
		if s.on && routing.Matches(rulesFor(h.policies[s.id].Rules), r) {
			return routing.PoolService(s.pool)
		}
	}
	return routing.PoolService(h.pool)
}

// apply does what the router does around a cutover: it adds what is missing, switched off and in any order, and deletes the rest.
func (h *haproxy) apply(t *rapid.T, lb *model.LoadBalancer) {
	wanted, err := policiesOf(lb, httpListener)
	if err != nil {
		t.Fatal(err)
	}
	h.table.policies = slices.DeleteFunc(h.table.policies, func(s slot) bool {
		deleted := !slices.ContainsFunc(wanted, func(p policy) bool { return p.name() == s.id })
		if deleted && s.on {
			t.Fatalf("policy %s is deleted while it is on", s.id)
		}
		return deleted
	})
	for _, p := range rapid.Permutation(wanted).Draw(t, "order of creation") {
		if !slices.ContainsFunc(h.table.policies, func(s slot) bool { return s.id == p.name() }) {
			h.policies[p.name()] = p
			h.table.policies = append(h.table.policies, slot{id: p.name(), pool: p.Pool})
		}
	}
}

// route carries out at most limit writes of a cutover, and calls check after each.
func (h *haproxy) route(lb *model.LoadBalancer, limit int, check func()) int {
	wanted := h.tableOf(lb)
	steps := cutover(h.table, wanted)
	for _, s := range steps[:min(limit, len(steps))] {
		if s.policy == "" {
			h.pool = s.pool
		} else {
			list := h.table.policies
			at := slices.IndexFunc(list, func(p slot) bool { return p.id == s.policy })
			list[at].on, list[at].pool = s.on, cmp.Or(s.pool, list[at].pool)
			moved := list[at]
			if s.position > 0 {
				h.table.policies = slices.Insert(slices.Delete(list, at, at+1), s.position-1, moved)
			}
		}
		check()
	}
	return len(steps)
}

func (h *haproxy) tableOf(lb *model.LoadBalancer) table {
	wanted := table{pool: lb.DefaultPool()}
	policies, _ := policiesOf(lb, httpListener)
	for _, p := range policies {
		// Of two routes with one match, the one that is on comes first.
		if !slices.ContainsFunc(wanted.policies, func(s slot) bool { return s.id == p.name() }) {
			wanted.policies = append(wanted.policies, slot{id: p.name(), on: !p.off, pool: p.Pool})
		}
	}
	return wanted
}

func (h *haproxy) expect(t *rapid.T, specs ...routing.Spec) func() {
	allowed := map[routing.Request][]string{}
	for _, r := range routing.Requests() {
		for _, spec := range specs {
			allowed[r] = append(allowed[r], routing.Service(spec, r))
		}
	}
	return func() {
		for r, services := range allowed {
			if got := h.service(r); !slices.Contains(services, got) {
				t.Fatalf("%v goes to %q, and not to one of %q", r, got, services)
			}
		}
	}
}

const all = 1 << 30

func TestPoliciesRouteAsTheSpecificationSaysAndChangeWithoutADrop(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		before, after := routing.Specs().Draw(t, "before"), routing.Specs().Draw(t, "after")
		serving := build(before, nil)
		wanted := build(after, serving)
		h := &haproxy{policies: map[string]policy{}}
		h.apply(t, serving)
		h.route(serving, all, func() {})
		h.expect(t, before)()

		switched, either := model.Switch(serving, wanted), h.expect(t, before, after)
		// Every route of both exists, and requests go where they went.
		staged := model.Switch(wanted, serving)
		h.apply(t, staged)
		if writes := h.route(staged, all, either); writes > 0 {
			t.Fatalf("the first apply was followed by %d writes", writes)
		}
		// A crash in mid-switch: the next pass goes back to what was serving, and then switches again.
		h.route(switched, rapid.IntRange(0, 10).Draw(t, "crash"), either)
		h.route(staged, all, either)
		h.expect(t, before)()
		h.route(switched, all, either)
		h.apply(t, wanted)
		h.expect(t, after)()
		if writes := h.route(wanted, all, either); writes > 0 {
			t.Fatalf("%d writes when nothing has changed", writes)
		}
	})
}

func TestWhilePoolsAreUnreadyEachRequestGoesWhereItWentOrWillGo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		before, after := routing.Specs().Draw(t, "before"), routing.Specs().Draw(t, "after")
		serving := build(before, nil)
		wanted := build(after, serving)
		obstacles := model.Obstacles{Pools: map[string]model.Readiness{}}
		for _, pool := range wanted.Pools {
			if _, inUse := serving.Pool(pool.Key); !inUse {
				readiness := rapid.IntRange(int(model.Ready), int(model.Refused)).Draw(t, "readiness")
				obstacles.Pools[pool.Key] = model.Readiness(readiness)
			}
		}
		gated := model.Gate(serving, wanted, obstacles)
		h := &haproxy{policies: map[string]policy{}}
		h.apply(t, gated)
		h.route(gated, all, func() {})
		h.expect(t, before, after)()
		for _, pool := range model.Active(gated).Pools {
			if obstacles.Pools[pool.Key] != model.Ready {
				t.Fatalf("requests go to %s", pool.Key)
			}
		}
		if model.Reroutes(model.Gate(model.Active(gated), wanted, model.Obstacles{}), wanted) {
			t.Fatal("something still waits when all is ready")
		}
	})
}

func TestAPathThatOctaviaCannotExpressIsStillCoveredClosely(t *testing.T) {
	long := "/" + strings.Repeat("a.", 200)
	for path, request := range map[string]string{"/a b": "/a%20b/c", "/é": "/%C3%A9", `/a"`: `/a"`, long: long} {
		rules := coveringRules(model.Match{Path: path, Type: model.PathPrefix})
		value := rules["path"].Value
		if len(value) > maxValueLength || strings.ContainsAny(value, " \"'#") ||
			!routing.Matches(rulesFor(rules), routing.Request{Path: request}) ||
			routing.Matches(rulesFor(rules), routing.Request{Path: "/ab"}) {
			t.Errorf("%s has the rule %s", path, value)
		}
	}
}

func TestWhatOctaviaCannotExpressIsRefused(t *testing.T) {
	for match, want := range map[model.Match]string{
		{Path: "/a b"}:                         `" "`,
		{Path: "/a#b"}:                         `"#"`,
		{Path: "/é"}:                           "percent-encoded",
		{Path: "/" + strings.Repeat("a", 255)}: "takes 255",
		{Host: "*.foo.com", Redirect: true}:    "fixed name",
	} {
		if _, err := rulesOf(match); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %s", match, err, want)
		}
	}
}

func FuzzPrefixRule(f *testing.F) {
	for _, seed := range []string{
		"/a.b", "/[a]", "/^$", "/(a|b)*+?{1}", "/a//", "/[[:alpha:]]", `/"`, "/\n", "/a-z&&~~",
	} {
		f.Add(seed, seed+"/x")
	}
	f.Fuzz(func(t *testing.T, path, request string) {
		rules, err := rulesOf(model.Match{Path: path, Type: model.PathPrefix})
		if err != nil || rules["path"].Compare != "REGEX" {
			return
		}
		value, prefix := rules["path"].Value, strings.TrimRight(path, "/")
		if strings.ContainsAny(value, " \"'#\r\n&<>") || len(value) > maxValueLength {
			t.Fatalf("%q would break HAProxy's configuration", value)
		}
		for _, request := range []string{request, prefix, prefix + "x"} {
			if want := request == prefix ||
				strings.HasPrefix(request, prefix+"/"); regexp.MustCompile(value).
				MatchString(request) !=
				want {
				t.Fatalf("%q on %q should give %v", value, request, want)
			}
		}
	})
}
