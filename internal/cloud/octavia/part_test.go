package octavia

import (
	"fmt"
	"strings"
	"testing"

	"hawser.dev/hawser/internal/problem"
)

func immutable(part string) reply {
	return reply{409, `{"faultstring": "` + part + ` is immutable and cannot be updated."}`}
}

func partIn(kind, status string) reply {
	return reply{200, fmt.Sprintf(`{%q: {"name": "web", "provisioning_status": %q, "loadbalancers": [{"id": "l"}]}}`,
		kind, status)}
}

func TestAPartInErrorFailsAWriteAtOnce(t *testing.T) {
	for part, collection := range map[string]string{"Pool": "pools", "L7Policy": "l7policies", "Listener": "listeners"} {
		kind := strings.ToLower(part)
		pool, s := open(t, map[string][]reply{
			"GET /v2.0/lbaas/" + collection + "/x":       {partIn(kind, "ERROR")},
			"GET " + membersPath:                         {{200, `{"members": []}`}},
			"PUT " + membersPath + "?additive_only=true": {immutable(part + " x")},
		})
		err := problem.Classify(pool.apply(t.Context(), first))
		if len(s.writes) != 1 || err.Reason != problem.ReasonBalancerFailed ||
			!strings.Contains(err.Message, kind+" x is in ERROR") ||
			!strings.Contains(err.Message, "openstack loadbalancer "+kind+" set --name 'web' x") {
			t.Errorf("got %q after %d writes", err, len(s.writes))
		}
	}
}

func TestAPartThatIsBeingChangedIsWaitedFor(t *testing.T) {
	const read = "GET /v2.0/lbaas/pools/p"
	pending, none := partIn("pool", "PENDING_UPDATE"), reply{200, `{"members": []}`}
	pool, s := open(t, map[string][]reply{
		read:                 {pending, pending, pending, partIn("pool", "ACTIVE")},
		"GET " + membersPath: {none, none, listOf("ACTIVE")},
		"PUT " + membersPath + "?additive_only=true": {immutable("Pool p"), {202, ""}},
	})
	if err := pool.apply(t.Context(), first); err != nil || len(s.writes) != 2 || len(s.replies[read]) != 1 {
		t.Errorf("got %v after %d writes, with %d replies of the pool unread", err, len(s.writes), len(s.replies[read]))
	}
}

func TestOnlyThePoolThatIsInErrorIsReportedAsStuck(t *testing.T) {
	for id, stuck := range map[string]bool{"p": true, "another": false} {
		pool, _ := open(t, map[string][]reply{
			"GET " + membersPath: {listOf("ACTIVE")},
			statusPath: {{200, `{"statuses": {"loadbalancer": {"provisioning_status": "ACTIVE",
				"listeners": [{"pools": [{"id": "` + id + `", "provisioning_status": "ERROR"}]}]}}}`}},
		})
		members, err := pool.List(t.Context())
		if err != nil || strings.Contains(members[0].Stuck, "pool p is in ERROR") != stuck {
			t.Errorf("with the pool %s in ERROR: got %+v, %v", id, members, err)
		}
	}
}
