package haproxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/test/edge"
	"hawser.dev/hawser/test/sandbox"
)

// world is a backend named web on real HAProxies. Its servers are on loopback.
type world struct {
	t        *testing.T
	nodes    []*edge.HAProxy
	settings config.HAProxy
	secret   map[string][]byte
	*Backend
	// stop ends the watch, as the end of Hawser does.
	stop func()
}

var web = cloud.Ref{PoolID: cloud.PoolID{Cloud: cloud.HAProxy, ID: "edge/web"}}

func newWorld(t *testing.T, nodes int, opts edge.Options) *world {
	t.Parallel()
	w := &world{t: t, settings: config.HAProxy{ServerOptions: "inter 200ms fastinter 100ms downinter 100ms"}}
	if opts.Sections == "" {
		opts.Sections = "backend web\n  option httpchk"
	}
	for range nodes {
		node := edge.Run(t, opts)
		w.nodes, w.settings.Nodes = append(w.nodes, node), append(w.settings.Nodes, node.Node())
	}
	return w
}

func (w *world) backendOf(cluster string) *Backend {
	return New(&config.Config{HAProxy: map[string]config.HAProxy{"edge": w.settings}}, Cluster{
		ID:         func(context.Context) (string, error) { return cluster, nil },
		ReadSecret: func(context.Context, string) (map[string][]byte, error) { return w.secret, nil },
	}, slog.New(slog.DiscardHandler))
}

// lead starts a Hawser that remembers nothing.
func (w *world) lead() *world {
	backend := w.backendOf("blue")
	ctx, cancel := context.WithCancel(w.t.Context())
	var watching sync.WaitGroup
	watching.Go(func() { backend.watch(ctx, func(string) {}) })
	w.Backend, w.stop = backend, func() {
		cancel()
		watching.Wait()
	}
	w.t.Cleanup(w.stop)
	w.eventually(func() error { return unless(backend.sets["edge"].watched(), "it does not watch") })
	return w
}

func unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) eventually(check func() error) {
	w.t.Helper()
	w.must(sandbox.Await(w.t.Context(), 30*time.Second, check))
}

// server answers with its address. A request for /slow lasts until release is closed.
type server struct {
	cloud.Target
	sick              atomic.Bool
	requests, waiting atomic.Int32
	release           chan struct{}
	die               func()
}

func (w *world) newServer() *server {
	const ip = "127.0.0.1"
	s := &server{release: make(chan struct{})}
	listener, err := net.Listen("tcp", net.JoinHostPort(ip, "0"))
	w.must(err)
	s.Target = cloud.NewTarget(ip, int32(netip.MustParseAddrPort(listener.Addr().String()).Port()))
	handler := http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			s.requests.Add(1)
		}
		if r.URL.Path == "/slow" {
			s.waiting.Add(1)
			<-s.release
		}
		if s.sick.Load() {
			reply.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = io.WriteString(reply, s.String())
	})
	running := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	running.Start()
	s.die = running.Close
	w.t.Cleanup(running.Close)
	return s
}

func (w *world) try(changes ...cloud.Change) error {
	return cloud.FirstError(changes, w.Apply(w.t.Context(), web, cloud.Info{}, changes))
}

func (w *world) apply(action cloud.Action, servers ...*server) {
	w.t.Helper()
	var changes []cloud.Change
	for _, s := range servers {
		changes = append(changes, cloud.Change{Action: action, Target: s.Target})
	}
	w.must(w.try(changes...))
}

// serve registers so many new servers, and waits until they are healthy.
func (w *world) serve(count int) (servers []*server) {
	w.t.Helper()
	for range count {
		servers = append(servers, w.newServer())
	}
	w.apply(cloud.Register, servers...)
	for _, s := range servers {
		w.expectState(s, cloud.Healthy)
	}
	return servers
}

// member is the zero Member if the server is not listed.
func (w *world) member(s *server) cloud.Member {
	w.t.Helper()
	var found cloud.Member
	w.eventually(func() error {
		members, err := w.List(w.t.Context(), web)
		for _, m := range members {
			if m.Target == s.Target {
				found = m
			}
		}
		return err
	})
	return found
}

func (w *world) expectState(s *server, state cloud.State) (m cloud.Member) {
	w.t.Helper()
	w.eventually(func() error {
		m = w.member(s)
		return unless(m.State == state, "%s is %#v, want %q", s, m, state)
	})
	return m
}

func (w *world) has(node *edge.HAProxy, servers ...*server) error {
	var addresses []string
	for _, s := range servers {
		addresses = append(addresses, s.String())
	}
	return edge.Serves(w.t.Context(), node.Socket, "web", addresses...)
}

// expect waits until each node has just these servers, all up. It does not ask Hawser.
func (w *world) expect(servers ...*server) {
	w.t.Helper()
	w.eventually(func() (err error) {
		for _, node := range w.nodes {
			err = errors.Join(err, w.has(node, servers...))
		}
		return err
	})
}

func (w *world) tell(node *edge.HAProxy, line string) {
	w.t.Helper()
	_, err := edge.Ask(w.t.Context(), node.Socket, line)
	w.must(err)
}

func (w *world) nameOf(s *server) string {
	return "web/" + w.owner.ServerName(netip.MustParseAddrPort(s.String()))
}

func (w *world) troubles() string { return fmt.Sprint(w.Traits(web).Troubles()) }

func (w *world) expectTrouble(words ...string) {
	w.t.Helper()
	w.eventually(func() error { return containsAll(w.troubles(), words...) })
}

func containsAll(text string, words ...string) error {
	for _, word := range words {
		if !strings.Contains(text, word) {
			return fmt.Errorf("%q lacks %q", text, word)
		}
	}
	return nil
}

func (w *world) load() *edge.Load {
	var frontends []string
	for _, node := range w.nodes {
		frontends = append(frontends, node.Frontend)
	}
	load := edge.StartLoad("web", 2*time.Millisecond, frontends...)
	w.t.Cleanup(func() { load.Stop() })
	return load
}

func (w *world) expectNoLoss(load *edge.Load) {
	w.t.Helper()
	traffic := load.Stop()
	if served, failed := traffic.Totals(); failed > 0 || served == 0 {
		w.t.Errorf("%d requests were served, and these failed: %v", served, traffic.Failed)
	}
}
