package haproxy

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/test/edge"
)

// answers returns which server answers each of some paths.
func (w *world) answers(node *edge.HAProxy) (servers []string) {
	w.t.Helper()
	client := &http.Client{Transport: &http.Transport{}}
	defer client.CloseIdleConnections()
	for i := range 40 {
		answer, err := edge.Get(w.t.Context(), client, node.Frontend, "web", fmt.Sprint("/", i*7919))
		w.must(err)
		servers = append(servers, answer)
	}
	return servers
}

func TestAHashPicksTheSameServerOnEachNodeAndAfterAReload(t *testing.T) {
	for _, setUp := range []bool{true, false} {
		t.Run(fmt.Sprint("with the set-up: ", setUp), func(t *testing.T) {
			const hashed = "backend web\n  balance uri\n  hash-type consistent"
			w := newWorld(t, 2, edge.Options{SetUp: setUp, Sections: hashed}).lead()
			servers := w.serve(5)
			w.apply(cloud.Deregister, servers[0])
			w.expect(servers[1:]...)
			before := w.answers(w.nodes[0])

			w.must(w.nodes[0].Reload(t.Context()))
			w.expect(servers[1:]...)
			for _, node := range w.nodes {
				if after := w.answers(node); !slices.Equal(before, after) {
					t.Errorf("the paths went to %v, and now go to %v", before, after)
				}
			}
		})
	}
}

func TestAReloadGivesHawsersServersNoDefaultServer(t *testing.T) {
	for name, sections := range map[string]string{
		"in the backend": "backend web\n  default-server send-proxy # for the machines",
		"in defaults":    "defaults\n  mode http\n  default-server send-proxy\nbackend web",
		"inherited": "defaults base\n  mode http\n  default-server send-proxy\ndefaults more from base\n" +
			"defaults other\nbackend web from more",
		"one that cannot be undone": "backend other\n  server a 127.0.0.1:1 check\n" +
			"backend web\n  default-server track other/a",
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 1, edge.Options{SetUp: true, Sections: sections}).lead()
			s := w.serve(1)[0]
			w.must(w.nodes[0].Reload(t.Context()))
			w.answers(w.nodes[0])
			w.must(w.has(w.nodes[0], s))
		})
	}
}
