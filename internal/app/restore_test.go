package app

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"
)

// apiServer answers each list with the version of its resource. It has no version for a resource that it cannot list.
type apiServer struct {
	down     bool
	versions map[string]int
	requests []string
}

func (s *apiServer) RoundTrip(r *http.Request) (*http.Response, error) {
	if s.down {
		return nil, syscall.ECONNREFUSED
	}
	s.requests = append(s.requests, r.Method+" "+r.URL.RequestURI())
	code, version := http.StatusOK, s.versions[r.URL.Path]
	if r.URL.Query().Has("limit") && version == 0 {
		code = http.StatusInternalServerError
	}
	body := fmt.Sprintf(`{"metadata": {"resourceVersion": "%d"}}`, version)
	return &http.Response{StatusCode: code, Body: io.NopCloser(strings.NewReader(body))}, nil
}

// send returns the reply's body, or else the error's text.
func send(t *testing.T, transport http.RoundTripper, method, path string) string {
	request, err := http.NewRequestWithContext(t.Context(), method, "http://127.0.0.1"+path, nil)
	if err != nil {
		t.Fatal(err)
	}
	reply, err := transport.RoundTrip(request)
	if err != nil {
		return err.Error()
	}
	defer reply.Body.Close()
	body, _ := io.ReadAll(reply.Body)
	return string(body)
}

const watchPods = "/pods?watch=true&resourceVersion=500"

func TestTheFirstWriteAfterARestoreIsNotSent(t *testing.T) {
	server, guard := &apiServer{down: true}, newRestoreGuard()
	transport := guard.wrap(server)
	send(t, transport, http.MethodGet, watchPods)
	server.down, server.versions = false, map[string]int{"/pods": 100}
	// The watch is still backing off.
	got := send(t, transport, http.MethodPut, "/leases/hawser")
	if !strings.Contains(got, "etcd was restored") || guard.fence() == nil || len(server.requests) != 1 {
		t.Errorf("got %q after %q", got, server.requests)
	}
	if got := send(t, transport, http.MethodPut, "/namespaces/hawser/secrets/state"); len(server.requests) != 2 {
		t.Errorf("OpenTofu's state was not saved: %s", got)
	}
}

func TestAfterAnOrdinaryOutageAWatchListsAgainOnce(t *testing.T) {
	// The nodes are in another etcd, whose versions are lower.
	server := &apiServer{down: true, versions: map[string]int{"/pods": 500, "/nodes": 20}}
	guard := newRestoreGuard()
	transport := guard.wrap(server)
	send(t, transport, http.MethodGet, watchPods)
	send(t, transport, http.MethodGet, "/nodes?watch=true&resourceVersion=10")
	server.down = false
	for _, wantExpired := range []bool{true, false} {
		if got := send(t, transport, http.MethodGet, watchPods); strings.Contains(got, "Expired") != wantExpired {
			t.Errorf("got %q, want expired: %t", got, wantExpired)
		}
	}
	if err := guard.fence(); err != nil {
		t.Error(err)
	}
}

func TestAResourceThatCannotBeListedHoldsUpNoOther(t *testing.T) {
	server := &apiServer{}
	transport := newRestoreGuard().wrap(server)
	send(t, transport, http.MethodGet, watchPods)
	for range maxMisses + 2 {
		server.requests = nil
		if got := send(t, transport, http.MethodPut, "/leases/hawser"); !strings.Contains(got, "metadata") {
			t.Fatal(got)
		}
	}
	if len(server.requests) != 1 {
		t.Errorf("a write still takes the requests %q", server.requests)
	}
}
