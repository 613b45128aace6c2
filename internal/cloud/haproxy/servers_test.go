package haproxy

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/test/edge"
)

func TestANewServerGetsNoRequestBeforeItsCheckPasses(t *testing.T) {
	w := newWorld(t, 2, edge.Options{}).lead()
	old := w.serve(1)[0]
	load := w.load()
	var fresh []*server
	for range 10 {
		s := w.newServer()
		s.sick.Store(true)
		w.apply(cloud.Register, s)
		fresh = append(fresh, s)
	}
	for _, s := range fresh {
		w.must(containsAll(w.expectState(s, cloud.Unhealthy).Message, "L7STS", "admin.sock"))
		if s.requests.Load() > 0 {
			t.Errorf("%s got %d requests", s, s.requests.Load())
		}
		s.sick.Store(false)
	}
	w.expect(append(fresh, old)...)
	w.expectNoLoss(load)
}

func TestAServerThatLeavesFinishesItsRequestsAndIsThenDeleted(t *testing.T) {
	for _, newLeader := range []bool{false, true} {
		t.Run(fmt.Sprint("with a new leader: ", newLeader), func(t *testing.T) {
			w := newWorld(t, 1, edge.Options{}).lead()
			old := w.serve(1)[0]
			slow := make(chan error)
			go func() {
				_, err := edge.Get(
					t.Context(),
					&http.Client{Transport: &http.Transport{}},
					w.nodes[0].Frontend,
					"web",
					"/slow",
				)
				slow <- err
			}()
			w.eventually(func() error { return unless(old.waiting.Load() == 1, "the request has not arrived") })
			next := w.serve(1)[0]

			w.apply(cloud.Deregister, old)
			if newLeader {
				w.stop()
				w.lead()
			}
			load := w.load()
			time.Sleep(2 * sweepEvery)
			w.expectState(old, cloud.Draining)
			w.expectNoLoss(load)
			close(old.release)
			w.must(<-slow)
			w.expect(next)
			if requests := old.requests.Load(); requests != 1 {
				t.Errorf("it got %d requests", requests)
			}
		})
	}
}

func TestServersOfTheFileAndOfOtherClustersAreForeign(t *testing.T) {
	w := newWorld(t, 1, edge.Options{})
	shared := w.newServer()
	node := w.nodes[0]
	node.Sections = "backend web\n  server machine " + shared.String() + " check\n  server local unix@/nonexistent disabled"
	w.must(node.Reload(t.Context()))
	register := []cloud.Change{{Action: cloud.Register, Target: shared.Target}}
	w.must(cloud.FirstError(register, w.backendOf("green").Apply(t.Context(), web, cloud.Info{}, register)))
	expectServers := func(want int) {
		t.Helper()
		w.eventually(func() error {
			statuses, err := edge.Statuses(t.Context(), node.Socket, "web")
			w.must(err)
			return unless(len(strings.Fields(statuses[shared.String()])) == want, "want %d servers: %v", want, statuses)
		})
	}

	w.lead()
	if m := w.expectState(shared, cloud.Healthy); m.Marked || !m.Incomplete {
		t.Errorf("before it is registered: %#v", m)
	}
	w.apply(cloud.Register, shared)
	expectServers(3)
	if m := w.member(shared); !m.Marked || m.Incomplete || !m.Serves() {
		t.Errorf("once it is registered: %#v", m)
	}
	for range 2 {
		w.apply(cloud.Deregister, shared)
		expectServers(2)
	}
	w.must(w.try(cloud.Change{Action: cloud.Deregister, Target: shared.Target, Foreign: true}))
	expectServers(0)
}

func TestWhatAPersonSetsOnAServerStays(t *testing.T) {
	w := newWorld(t, 2, edge.Options{SetUp: true}).lead()
	s := w.serve(2)[0]
	w.tell(w.nodes[0], "set server "+w.nameOf(s)+" state maint")
	w.apply(cloud.Register, s)
	w.must(w.nodes[0].Reload(t.Context()))
	time.Sleep(2 * sweepEvery)
	if m := w.member(s); m.State != cloud.Unused || !m.Serves() || m.Incomplete {
		t.Errorf("it is %#v", m)
	}
}

func TestAServerThatOneNodeCannotReachIsNotHealthyAndStillServes(t *testing.T) {
	w := newWorld(t, 2, edge.Options{}).lead()
	w.nodes[1].Sections = "backend web\n  option httpchk\n  http-check expect status 418"
	w.must(w.nodes[1].Reload(t.Context()))
	s := w.newServer()
	w.apply(cloud.Register, s)
	w.eventually(func() error { return w.has(w.nodes[0], s) })
	if m := w.expectState(s, cloud.Unhealthy); !m.Serves() || !strings.Contains(m.Message, w.nodes[1].Socket) {
		t.Errorf("it is %#v", m)
	}
}

func TestSwappingWeightsLosesNoRequest(t *testing.T) {
	w := newWorld(t, 1, edge.Options{}).lead()
	servers := w.serve(2)
	load := w.load()
	for i := range 100 {
		w.must(w.try(
			cloud.Change{Action: cloud.Weigh, Target: servers[i%2].Target, Weight: 0},
			cloud.Change{Action: cloud.Weigh, Target: servers[1-i%2].Target, Weight: 256},
		))
		time.Sleep(2 * time.Millisecond)
	}
	w.expectNoLoss(load)
}

func TestAFrontendOfTheSameNameIsNotTakenForTheBackend(t *testing.T) {
	w := newWorld(t, 1, edge.Options{Sections: "backend front"}).lead()
	ref, s := cloud.Ref{PoolID: cloud.PoolID{ID: "edge/front"}}, w.newServer()
	register := []cloud.Change{{Action: cloud.Register, Target: s.Target}}
	w.must(cloud.FirstError(register, w.Apply(t.Context(), ref, cloud.Info{}, register)))
	if members, err := w.List(t.Context(), ref); err != nil || len(members) != 1 {
		t.Errorf("%v, %v", members, err)
	}
}

func TestNoNameOrValueAddsACommand(t *testing.T) {
	w := newWorld(t, 1, edge.Options{}).lead()
	s := w.serve(1)[0]
	stop := "disable server " + w.nameOf(s)
	for _, text := range []string{"web;" + stop, "web\n" + stop, "web <<", "web/x", "", "#1"} {
		spec := v1beta1.TargetBindingSpec{HAProxy: &v1beta1.HAProxyPool{Name: "edge", Backend: text}}
		ref, _, invalid := w.Parse(&spec)
		_, err := w.List(t.Context(), ref)
		if invalid == nil || problem.Classify(err).Kind != problem.Invalid {
			t.Errorf("the backend %q: %v, %v", text, invalid, err)
		}
		for _, id := range []string{text, "::1%" + text} {
			if err := w.try(cloud.Change{Action: cloud.Register, Target: cloud.Target{ID: id, Port: 80}}); err == nil {
				t.Errorf("the address %q is taken", id)
			}
		}
		w.must(w.try(cloud.Change{Action: cloud.Register, Target: s.Target, Name: text, NodeZone: text}))
	}
	w.must(w.has(w.nodes[0], s))
}

func TestEachRefusalNamesItsFix(t *testing.T) {
	for fix, set := range map[string]func(*world){
		"balance roundrobin":    func(w *world) { w.nodes[0].Sections = "backend web\n  balance static-rr" },
		"level admin":           func(w *world) { w.nodes[0].Level = "operator" },
		"edge.server-options":   func(w *world) { w.settings.ServerOptions = "send-proxi" },
		"add it to haproxy.cfg": func(w *world) { w.nodes[0].Sections = "backend wbe" },
	} {
		t.Run(fix, func(t *testing.T) {
			w := newWorld(t, 1, edge.Options{})
			set(w)
			w.must(w.nodes[0].Reload(t.Context()))
			err := problem.Classify(w.lead().try(cloud.Change{Action: cloud.Register, Target: w.newServer().Target}))
			if err == nil || !err.Kind.NeedsPerson() || !strings.Contains(err.Message, fix) {
				t.Errorf("it ends with %+v", err)
			}
		})
	}
}
