package octavia

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/problem"
)

// These tests cover the replies that the lab cannot be made to give. test/openstack has the rest.

type reply struct {
	code int
	body string
}

// script answers each request with the next of its replies, and then keeps giving the last.
type script struct {
	mu      sync.Mutex
	replies map[string][]reply
	writes  []string
}

const (
	membersPath = "/v2.0/lbaas/pools/p/members"
	statusPath  = "GET /v2.0/lbaas/loadbalancers/l/status"
	member1     = `{"id": "m1", "address": "10.0.0.1", "protocol_port": 80, "weight": 5,
		"admin_state_up": true, "provisioning_status": "%s"}`
)

func listOf(status string) reply {
	return reply{200, `{"members": [` + fmt.Sprintf(member1, status) + `]}`}
}

func open(t *testing.T, replies map[string][]reply) (opened, *script) {
	s := &script{replies: map[string][]reply{
		"GET /": {
			{200, `{"versions": [{"id": "v2.0", "status": "SUPPORTED"}, {"id": "v2.11", "status": "CURRENT"}]}`},
		},
		statusPath:                        {{200, `{"statuses": {"loadbalancer": {"provisioning_status": "ACTIVE"}}}`}},
		"GET /v2.0/lbaas/pools/p":         {{200, `{"pool": {"loadbalancers": [{"id": "l"}]}}`}},
		"GET /v2.0/lbaas/loadbalancers/l": {{200, `{"loadbalancer": {"id": "l", "provisioning_status": "ACTIVE"}}`}},
	}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		key := r.Method + " " + r.URL.RequestURI()
		if body, _ := io.ReadAll(r.Body); r.Method != http.MethodGet && !strings.Contains(key, "tokens") {
			s.writes = append(s.writes, key+" "+string(body))
		}
		queue := s.replies[key]
		if len(queue) == 0 {
			t.Errorf("unexpected %s", key)
			return
		}
		s.replies[key] = queue[min(1, len(queue)-1):]
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(queue[0].code)
		_, _ = io.WriteString(w, queue[0].body)
	}))
	t.Cleanup(server.Close)
	s.replies["POST /v3/auth/tokens"] = []reply{
		{
			201,
			`{"token": {"catalog": [{"type": "load-balancer",
			"endpoints": [{"interface": "public", "url": "` + server.URL + `"}]}]}}`,
		},
	}
	for key, queue := range replies {
		s.replies[key] = queue
	}
	connector := &Connector{
		Environ: func() []string { return nil },
		Config: &config.Config{
			OpenStack: config.OpenStack{AuthURL: server.URL + "/v3", Username: "u", Password: "p", TenantID: "t"},
		},
	}
	return opened{connector}, s
}

// opened is the pool p.
type opened struct{ connector *Connector }

var ref = cloud.Ref{PoolID: cloud.PoolID{ID: "p"}}

func (o opened) List(ctx context.Context) ([]cloud.Member, error) { return o.connector.List(ctx, ref) }

func (o opened) apply(ctx context.Context, changes []cloud.Change) error {
	return cloud.FirstError(changes, o.connector.Apply(ctx, ref, cloud.Info{}, changes))
}

var first = []cloud.Change{{Action: cloud.Register, Target: cloud.NewTarget("10.0.0.1", 80)}}

func TestOnlyOctaviaItselfCanSayThatAPoolIsEmptyOrGone(t *testing.T) {
	for r, want := range map[reply]problem.Kind{
		{200, `{}`}: problem.Retry, {200, `{"members": null}`}: problem.Retry,
		{200, ``}: problem.Retry, {204, ``}: problem.Retry,
		{404, `<html>no backend</html>`}: problem.Retry, {503, ``}: problem.Retry, {429, ``}: problem.Throttled,
		{404, `{"faultstring": "Pool p not found."}`}:             problem.Gone,
		{403, `{"faultstring": "Policy does not allow this"}`}:    problem.Denied,
		{403, `{"faultstring": "Quota has been met for Member"}`}: problem.Full,
		{401, `{"error": {"message": "expired"}}`}:                problem.Denied,
	} {
		pool, _ := open(t, map[string][]reply{"GET " + membersPath: {r}})
		if _, err := pool.List(t.Context()); err == nil || problem.Classify(err).Kind != want {
			t.Errorf("%v: got %#v, want kind %d", r, err, want)
		}
	}
	pool, _ := open(t,
		map[string][]reply{"POST /v3/auth/tokens": {{404, `{"error": {"message": "no such credential"}}`}}})
	if _, err := pool.List(t.Context()); err == nil || problem.Classify(err).Kind != problem.Denied {
		t.Errorf("Keystone's 404: got %#v", err)
	}
}

func TestAnOctaviaThatIsDownIsNotTakenForBadCredentials(t *testing.T) {
	for _, r := range []reply{{503, ""}, {404, `{"faultstring": "Not Found"}`}} {
		pool, _ := open(t, map[string][]reply{"GET /": {r}})
		if _, err := pool.List(t.Context()); err == nil || problem.Classify(err).Kind != problem.Retry {
			t.Errorf("%v: got %#v", r, err)
		}
	}
	pool, _ := open(t, map[string][]reply{"POST /v3/auth/tokens": {{201, `{"token": {"catalog": []}}`}}})
	if _, err := pool.List(t.Context()); err == nil || problem.Classify(err).Kind != problem.Denied {
		t.Errorf("an empty catalog: got %#v", err)
	}
}

func TestAnEmptyLoadBalancerDescribesNothing(t *testing.T) {
	for _, body := range []string{`{}`, `{"loadbalancer": {}}`} {
		pool, _ := open(t, map[string][]reply{"GET /v2.0/lbaas/loadbalancers/l": {{200, body}}})
		if found := pool.connector.Describe(t.Context(), []cloud.Ref{ref}, cloud.Brief)[0]; found.Err == nil {
			t.Errorf("%s: got %+v", body, found)
		}
	}
}

func TestEveryPageIsReadFromTheConfiguredEndpoint(t *testing.T) {
	pool, _ := open(t, map[string][]reply{
		"GET " + membersPath: {{200, `{"members": [{"address": "10.0.0.2", "protocol_port": 80}],
			"members_links": [{"rel": "next", "href": "/behind/the/proxy?limit=1&marker=m2"}]}`}},
		"GET " + membersPath + "?marker=m2": {listOf("ACTIVE")},
	})
	if members, err := pool.List(t.Context()); err != nil || len(members) != 2 {
		t.Errorf("got %v, %v", members, err)
	}
}

func TestAMemberInErrorIsListedAsFailedAndIsHealedWithItsWeight(t *testing.T) {
	failed := listOf("ERROR")
	pool, s := open(t, map[string][]reply{
		"GET " + membersPath: {failed, failed, failed, failed, failed, listOf("ACTIVE")},
		"PUT " + membersPath + "?additive_only=true": {
			{202, ""},
			{409, `{"faultstring": "Load Balancer l is immutable and cannot be updated."}`},
			{202, ""},
		},
	})
	if members, err := pool.List(t.Context()); err != nil || len(members) != 1 || !members[0].Failed {
		t.Fatalf("got %v, %v", members, err)
	}
	if err := pool.apply(t.Context(), first); err == nil {
		t.Fatal("a member that stays in ERROR counts as registered")
	}
	if err := pool.apply(t.Context(), first); err != nil || len(s.writes) != 3 ||
		!strings.Contains(s.writes[2], `"weight":5`) {
		t.Errorf("got %v after %q", err, s.writes)
	}
}

func TestAMemberInErrorThatCannotBeHealedIsNotReportedAsAbsent(t *testing.T) {
	pool, _ := open(t, map[string][]reply{
		"GET " + membersPath:                         {listOf("ERROR")},
		"PUT " + membersPath + "?additive_only=true": {{403, `{"faultstring": "Policy does not allow this"}`}},
	})
	if err := pool.apply(t.Context(), first); err == nil || problem.Classify(err).Kind != problem.Retry {
		t.Errorf("got %#v, want an unknown outcome", err)
	}
}

func TestAListenerInErrorIsReportedThoughItsMembersAreActive(t *testing.T) {
	pool, _ := open(t, map[string][]reply{
		"GET " + membersPath: {listOf("ACTIVE")},
		statusPath: {{200, `{"statuses": {"loadbalancer": {"provisioning_status": "ACTIVE",
			"listeners": [{"id": "https", "provisioning_status": "ERROR"}]}}}`}},
	})
	members, err := pool.List(t.Context())
	if err != nil || !strings.Contains(members[0].Stuck, "listener https") {
		t.Errorf("got %+v, %v", members, err)
	}
}

func TestAnAcceptedMemberIsNeverReportedAsNotAdded(t *testing.T) {
	none, throttled := reply{200, `{"members": []}`}, reply{429, ""}
	active := reply{200, `{"loadbalancer": {"id": "l", "provisioning_status": "ACTIVE"}}`}
	for _, replies := range []map[string][]reply{
		{"GET " + membersPath: {none, throttled}},
		{"GET " + membersPath: {none}, "GET /v2.0/lbaas/loadbalancers/l": {active, throttled}},
	} {
		replies["PUT "+membersPath+"?additive_only=true"] = []reply{{202, ""}}
		pool, _ := open(t, replies)
		err := pool.apply(t.Context(), first)
		if err == nil || problem.Classify(err).Kind != problem.Retry {
			t.Errorf("got %#v, want an unknown outcome", err)
		}
	}
}

func TestAnOldAPIGetsNoBatch(t *testing.T) {
	pool, s := open(t, map[string][]reply{
		"GET /":               {{200, `{"versions": [{"id": "v2.9", "status": "CURRENT"}]}`}},
		"GET " + membersPath:  {{200, `{"members": []}`}, listOf("ACTIVE")},
		"POST " + membersPath: {{201, "{}"}},
	})
	if err := pool.apply(t.Context(), first); err != nil || len(s.writes) != 1 {
		t.Errorf("got %v after %q", err, s.writes)
	}
}

func TestWeightsAreWrittenOnlyForMembersThatAreThereAndAreReadBack(t *testing.T) {
	weighing := func(weight string) reply {
		return reply{200, strings.Replace(listOf("ACTIVE").body, `"weight": 5`, `"weight": `+weight, 1)}
	}
	weights := []cloud.Change{
		{Action: cloud.Weigh, Target: first[0].Target},
		{Action: cloud.Weigh, Target: cloud.NewTarget("10.0.0.2", 80), Weight: 256},
	}
	for version, write := range map[string]string{
		"v2.11": "PUT " + membersPath + "?additive_only=true", "v2.9": "PUT " + membersPath + "/m1",
	} {
		for after, works := range map[string]bool{"0": true, "5": false} {
			pool, s := open(t, map[string][]reply{
				"GET /":              {{200, `{"versions": [{"id": "` + version + `"}]}`}},
				"GET " + membersPath: {weighing("5"), weighing(after)},
				write:                {{202, "{}"}},
			})
			err := pool.apply(t.Context(), weights)
			if (err == nil) != works || !strings.Contains(s.writes[0], `"weight":0`) ||
				strings.Contains(s.writes[0], "10.0.0.2") {
				t.Errorf("%s, with the weight %s afterwards: got %v after %q", version, after, err, s.writes)
			}
		}
	}
}

func TestIdentitiesAreNeverMixed(t *testing.T) {
	connector := &Connector{
		Environ: func() []string {
			return []string{"OS_AUTH_URL=https://own", "OS_USERNAME=own", "OS_PASSWORD=own", "OS_PROJECT_ID=own"}
		},
		Config: &config.Config{
			OpenStack:   config.OpenStack{Username: "file", Password: "file", TenantName: "file"},
			Credentials: map[string]config.Credentials{"half": {OpenStack: &config.OpenStack{Username: "half"}}},
		},
	}
	if l, err := connector.resolve(context.Background(),
		""); err != nil || l.AuthURL != "https://own" || l.TenantID != "" ||
		l.TenantName != "file" {
		t.Errorf("got %+v, %v", l, err)
	}
	if l, err := connector.resolve(context.Background(), "half"); err == nil {
		t.Errorf("named credentials borrowed from the environment: %+v", l)
	}
}

func TestANameInTheFileOutranksAnIDInTheEnvironment(t *testing.T) {
	connector := &Connector{
		Environ: func() []string {
			return []string{"OS_AUTH_URL=https://own", "OS_USERNAME=own", "OS_PASSWORD=own", "OS_PROJECT_ID=other"}
		},
		Config: &config.Config{OpenStack: config.OpenStack{TenantName: "file"}},
	}
	if l, err := connector.resolve(t.Context(), ""); err != nil || l.TenantID != "" || l.TenantName != "file" ||
		l.Username != "own" {
		t.Errorf("got %+v, %v", l, err)
	}
}

func FuzzClouds(f *testing.F) {
	f.Add("clouds: {a: {verify: false, auth: {password: hunter22}}}")
	f.Add("clouds: {a: hunter22}")
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := readClouds(" "+text, "", "a"); err != nil && strings.Contains(err.Error(), "hunter22") &&
			!strings.Contains(err.Error(), "entries") {
			t.Fatalf("the error quotes the file: %v", err)
		}
	})
}
