package haproxy

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/test/certs"
	"hawser.dev/hawser/test/edge"
	"hawser.dev/hawser/test/proc"
)

func TestAReloadedNodeIsRefilledWithoutACallOfTheEngine(t *testing.T) {
	w := newWorld(t, 1, edge.Options{}).lead()
	servers := w.serve(3)
	sick := servers[2]
	sick.sick.Store(true)
	w.expectState(sick, cloud.Unhealthy)
	w.stop()
	// No server can pass these checks within the test, so only what was known before can bring one up.
	w.settings.ServerOptions = "inter 1h fastinter 1h downinter 1h rise 5"
	w.lead().expectState(sick, cloud.Unhealthy)
	w.expectTrouble(ReasonReloadNotSetUp, "hawser haproxy")

	w.must(w.nodes[0].Reload(t.Context()))
	w.eventually(func() error {
		got, err := edge.Statuses(t.Context(), w.nodes[0].Socket, "web")
		w.must(err)
		right := got[servers[0].String()] == "UP" && got[servers[1].String()] == "UP" && got[sick.String()] == "DOWN"
		return unless(right, "it has %v", got)
	})
}

func TestWithTheSetUpReloadsLoseNothingWhileHawserIsDown(t *testing.T) {
	w := newWorld(t, 1, edge.Options{SetUp: true}).lead()
	servers := w.serve(3)
	sick := servers[2]
	sick.sick.Store(true)
	w.expectState(sick, cloud.Unhealthy)
	if troubles := w.Traits(web).Troubles(); len(troubles) > 0 {
		t.Error(troubles)
	}
	w.stop()

	load := w.load()
	for range 10 {
		w.must(w.nodes[0].Reload(t.Context()))
	}
	w.expectNoLoss(load)
	sick.sick.Store(false)
	w.expect(servers...)

	t.Log("a restart comes back with what was saved")
	w.must(w.nodes[0].Save(t.Context()))
	w.nodes[0].Kill()
	w.must(w.nodes[0].Start(t.Context()))
	w.must(w.has(w.nodes[0], servers...))
}

func TestChangesDuringReloadsAreNotLost(t *testing.T) {
	w := newWorld(t, 2, edge.Options{SetUp: true}).lead()
	servers := w.serve(2)
	load := w.load()
	reloaded := make(chan error)
	go func() {
		var err error
		for i := 0; i < 20 && err == nil; i++ {
			err = w.nodes[i%2].Reload(t.Context())
		}
		reloaded <- err
	}()
	for {
		select {
		case err := <-reloaded:
			w.must(err)
			w.expect(servers...)
			w.expectNoLoss(load)
			return
		default:
		}
		passing := w.newServer()
		w.apply(cloud.Register, passing)
		w.apply(cloud.Deregister, passing)
		if len(servers) < 30 {
			servers = append(servers, w.newServer())
			w.apply(cloud.Register, servers[len(servers)-1])
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func TestANodeThatIsAwayHoldsNothingUpAndCatchesUp(t *testing.T) {
	for name, leave := range map[string]func(*world, *edge.HAProxy) (comeBack func()){
		"it hangs": func(w *world, node *edge.HAProxy) func() {
			thaw, err := node.Freeze(w.t.Context())
			w.must(err)
			w.t.Cleanup(thaw)
			return thaw
		},
		"it restarts with stale servers": func(w *world, node *edge.HAProxy) func() {
			w.must(node.Save(w.t.Context()))
			node.Kill()
			return func() { w.must(node.Start(w.t.Context())) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 2, edge.Options{SetUp: true}).lead()
			old := w.serve(2)
			comeBack := leave(w, w.nodes[0])
			w.expectTrouble(ReasonNodeUnreachable, w.nodes[0].Socket)

			next := w.serve(1)[0]
			w.apply(cloud.Deregister, old[0])
			w.must(w.try(cloud.Change{Action: cloud.Weigh, Target: old[1].Target, Weight: 7}))
			w.eventually(func() error { return w.has(w.nodes[1], old[1], next) })

			comeBack()
			w.expect(old[1], next)
			if m := w.member(old[1]); m.Weight != 7 || m.Incomplete || len(w.Traits(web).Troubles()) > 0 {
				t.Errorf("it is %#v, with %s", m, w.troubles())
			}
		})
	}
}

func TestANewLeaderShowsWhereTheNodesDiffer(t *testing.T) {
	w := newWorld(t, 2, edge.Options{SetUp: true}).lead()
	stale := w.serve(1)[0]
	w.must(w.nodes[0].Save(t.Context()))
	w.nodes[0].Kill()
	next := w.serve(1)[0]
	w.apply(cloud.Deregister, stale)
	w.stop()
	w.must(w.nodes[0].Start(t.Context()))

	w.lead()
	for _, s := range []*server{stale, next} {
		if m := w.member(s); !m.Marked || !m.Incomplete {
			t.Errorf("it is %#v", m)
		}
	}
	t.Log("it copies neither, until the engine has decided")
	w.must(w.nodes[1].Reload(t.Context()))
	w.member(next)
	w.must(w.has(w.nodes[1], next))
	w.apply(cloud.Register, next)
	w.apply(cloud.Deregister, stale)
	w.expect(next)
}

func TestABackendIsGoneOnlyIfEveryNodeSaysSo(t *testing.T) {
	w := newWorld(t, 2, edge.Options{}).lead()
	w.nodes[0].Sections = ""
	w.must(w.nodes[0].Reload(t.Context()))
	if m := w.member(w.serve(1)[0]); m.Incomplete {
		t.Errorf("it is %#v", m)
	}
	w.expectTrouble(w.nodes[0].Socket + " has no backend web")
	w.nodes[1].Kill()
	if _, err := w.List(t.Context(), web); err == nil || problem.Classify(err).Kind != problem.Retry {
		t.Errorf("it ends with %+v", err)
	}
}

func TestTLSChecksBothSides(t *testing.T) {
	w := newWorld(t, 1, edge.Options{})
	own, client, stranger := certs.Issue(t, "edge", certs.ECDSAPKCS8), certs.Issue(t, "hawser", certs.ECDSAPKCS8),
		certs.Issue(t, "stranger", certs.ECDSAPKCS8)
	dir := t.TempDir()
	w.must(os.WriteFile(filepath.Join(dir, "own.pem"), slices.Concat(own.Leaf, own.Intermediate, own.Key), 0o600))
	w.must(os.WriteFile(filepath.Join(dir, "ca.pem"), client.Root, 0o600))
	port, err := proc.FreePort()
	w.must(err)
	node := w.nodes[0]
	node.Sections += fmt.Sprintf(
		"\nlisten api\n  mode tcp\n  bind %s ssl crt %s/own.pem ca-file %[2]s/ca.pem verify required"+
			"\n  server api unix@%s",
		proc.Loopback(port),
		dir,
		node.Socket,
	)
	w.must(node.Reload(t.Context()))
	w.settings.Nodes, w.settings.TLSSecret = []string{proc.Loopback(port)}, "edge-client"
	secret := func(of, trusted certs.Chain) map[string][]byte {
		data := of.Secret()
		data["ca.crt"] = trusted.Root
		return data
	}

	for fix, data := range map[string]map[string][]byte{
		"its ca-file has to have": secret(stranger, own),
		"ca.crt in Secret":        secret(client, stranger),
		"needs the authority":     client.Secret(),
		"needs a client cert":     nil,
	} {
		w.secret = data
		_, err := w.backendOf("blue").List(t.Context(), web)
		if sorted := problem.Classify(
			err,
		); err == nil || sorted.Kind != problem.Denied ||
			!strings.Contains(sorted.Message, fix) {
			t.Errorf("want %q, got %+v", fix, sorted)
		}
	}

	w.secret = secret(client, own)
	servers := w.lead().serve(2)
	w.must(node.Reload(t.Context()))
	w.expect(servers...)
}
