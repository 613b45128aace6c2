package octavia

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"hawser.dev/hawser/internal/config"
)

// refusedAddress stands for one that the cloud's operator has reserved.
const refusedAddress = "192.0.2.1"

// fake is an Octavia with the one pool p, which carries out each write at once.
type fake struct {
	// version is the newest of the API's.
	version string

	mu      sync.Mutex
	members []fakeMember
	deleted bool
	writes  int
	// trouble, if set, sees each request to Octavia first, and may answer it in the fake's place.
	trouble func(*http.Request) *reply
	// status is what members are left in after a write.
	status string
}

type fakeMember struct {
	ID           string `json:"id"`
	Address      string `json:"address"`
	Port         int    `json:"protocol_port"`
	Weight       int    `json:"weight"`
	Up           bool   `json:"admin_state_up"`
	Provisioning string `json:"provisioning_status"`
	Operating    string `json:"operating_status"`
}

// start returns a Connector that reaches the fake.
func (f *fake) start(t *testing.T) *Connector {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		defer f.mu.Unlock()
		answer := f.answer(r)
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(answer.code)
		_, _ = io.WriteString(w, answer.body)
	}))
	t.Cleanup(server.Close)
	return &Connector{
		Environ: func() []string { return nil },
		Config: &config.Config{
			OpenStack: config.OpenStack{AuthURL: server.URL + "/v3", Username: "u", Password: "p", TenantID: "t"},
		},
	}
}

func (f *fake) set(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *fake) answer(r *http.Request) reply {
	switch r.URL.Path {
	case "/v3/auth/tokens":
		endpoints := `"endpoints": [{"interface": "public", "url": "http://` + r.Host + `"}]`
		return reply{201, `{"token": {"catalog": [{"type": "load-balancer", ` + endpoints + `},
			{"type": "network", ` + endpoints + `}]}}`}
	case "/":
		return reply{200, `{"versions": [{"id": "v2.0", "status": "SUPPORTED"},
			{"id": "` + f.version + `", "status": "CURRENT"}]}`}
	case "/v2.0/subnets/s":
		return reply{200, `{"subnet": {"id": "s", "cidr": "10.0.0.0/16"}}`}
	}
	if f.trouble != nil {
		if answer := f.trouble(r); answer != nil {
			return *answer
		}
	}
	switch {
	case f.deleted:
		return reply{404, `{"faultstring": "Not found."}`}
	case r.Method != http.MethodGet:
		f.writes++
		return f.write(r)
	case r.URL.Path == membersPath:
		list, _ := json.Marshal(append([]fakeMember{}, f.members...))
		return reply{200, `{"members": ` + string(list) + `}`}
	case r.URL.Path == "/v2.0/lbaas/pools/p":
		return reply{200, `{"pool": {"loadbalancers": [{"id": "l"}]}}`}
	case strings.HasSuffix(r.URL.Path, "/status"):
		return reply{200, `{"statuses": {"loadbalancer": {"provisioning_status": "ACTIVE"}}}`}
	}
	return reply{200, `{"loadbalancer": {"id": "l", "provisioning_status": "ACTIVE",
		"vip_address": "10.0.0.100", "vip_subnet_id": "s"}}`}
}

func (f *fake) write(r *http.Request) reply {
	var body struct {
		Member  fakeMember
		Members []fakeMember
	}
	_ = json.NewDecoder(r.Body).Decode(&body) // A deletion has no body.
	if slices.ContainsFunc(append(body.Members, body.Member), func(m fakeMember) bool {
		return m.Address == refusedAddress
	}) {
		return reply{400, `{"faultstring": "The member address is not a valid option"}`}
	}
	id := strings.TrimPrefix(r.URL.Path, membersPath+"/")
	at := slices.IndexFunc(f.members, func(m fakeMember) bool { return m.ID == id })
	switch {
	case r.Method == http.MethodPost:
		f.store(body.Member)
		return reply{201, "{}"}
	case r.URL.Path == membersPath:
		if r.URL.Query().Get("additive_only") == "" {
			f.members = nil
		}
		for _, m := range body.Members {
			f.store(m)
		}
		return reply{202, ""}
	case at < 0:
		return reply{404, `{"faultstring": "Member not found."}`}
	case r.Method == http.MethodDelete:
		f.members = slices.Delete(f.members, at, at+1)
		return reply{204, ""}
	}
	f.members[at].Weight, f.members[at].Provisioning = body.Member.Weight, f.status
	return reply{200, "{}"}
}

func (f *fake) store(m fakeMember) {
	m.ID, m.Provisioning, m.Operating = fmt.Sprint(m.Address, "-", m.Port), f.status, "ONLINE"
	f.members = append(slices.DeleteFunc(f.members, func(old fakeMember) bool { return old.ID == m.ID }), m)
}
