package haproxy

import (
	"net/http"
	"testing"
	"time"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/test/edge"
)

// HAProxy 2.6.12 agrees to delete a server that it still refers to, and then crashes.

func (w *world) expectLeavingFor(d time.Duration, s *server) {
	w.t.Helper()
	time.Sleep(d)
	if statuses, err := edge.Statuses(w.t.Context(), w.nodes[0].Socket, "web"); statuses[s.String()] != "MAINT" {
		w.t.Fatalf("it has %v, %v\n%s", statuses, err, w.nodes[0].Log())
	}
}

func TestAServerStaysWhileARequestWaitsToTryItAgain(t *testing.T) {
	w := newWorld(t, 1, edge.Options{Sections: "backend web\n  retries 8"})
	w.settings.ServerOptions += " fall 1000"
	s := w.lead().serve(1)[0]
	s.die()
	failed := make(chan error)
	go func() {
		_, err := edge.Get(t.Context(), &http.Client{Transport: &http.Transport{}}, w.nodes[0].Frontend, "web", "/")
		failed <- err
	}()
	w.eventually(func() error {
		streams, err := edge.Ask(t.Context(), w.nodes[0].Socket, "show sess")
		w.must(err)
		return containsAll(streams, "srv=hawser_")
	})

	w.apply(cloud.Deregister, s)
	w.expectLeavingFor(2*sweepEvery, s)
	w.must(containsAll((<-failed).Error(), "503"))
	w.expect()
}

func TestAServerStaysWhileAClientHasAConnectionOfItsOwnToIt(t *testing.T) {
	w := newWorld(t, 1, edge.Options{Sections: "backend web\n  http-reuse never"}).lead()
	s := w.serve(1)[0]
	client := &http.Client{Transport: &http.Transport{}}
	_, err := edge.Get(t.Context(), client, w.nodes[0].Frontend, "web", "/")
	w.must(err)

	w.apply(cloud.Deregister, s)
	w.expectLeavingFor(2*sweepEvery, s)
	client.CloseIdleConnections()
	w.expect()
}
