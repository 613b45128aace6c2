package haproxy

import (
	"strings"
	"testing"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/test/contract"
	"hawser.dev/hawser/test/edge"
)

func contractPool(t *testing.T) (contract.Pool, *world) {
	w := newWorld(t, 2, edge.Options{Sections: "backend web\n  server machine 127.0.9.9:80"})
	// The suite's targets are at port 80, where nothing of this test listens.
	checked := w.newServer()
	w.settings.ServerOptions += " addr 127.0.0.1 port " + strings.TrimPrefix(checked.String(), "127.0.0.1:")
	w.settings.Networks = []string{"127.0.0.0/8"}
	return contract.Pool{
		Backend:   w.lead().Backend,
		Spec:      v1beta1.TargetBindingSpec{HAProxy: &v1beta1.HAProxyPool{Name: "edge", Backend: "web"}},
		Addresses: [3]string{"127.0.1.1", "127.0.1.2", "127.0.1.3"},
		Refused:   "0.0.0.0",
		// HAProxy counts no commands, so this is a number that any write changes.
		Writes: func() (sum int) {
			for _, node := range w.nodes {
				servers, err := edge.Servers(t.Context(), node.Socket, "web")
				w.must(err)
				for _, s := range servers {
					for _, letter := range s.Name + s.Weight {
						sum += int(letter)
					}
				}
			}
			return sum
		},
		Delete: func() {
			for _, node := range w.nodes {
				node.Sections = ""
				w.must(node.Reload(t.Context()))
			}
		},
	}, w
}

func TestContract(t *testing.T) {
	contract.Run(t, func(t *testing.T) contract.Pool {
		pool, _ := contractPool(t)
		return pool
	})
}

func TestOutcomesAreTrueWhileANodeIsDown(t *testing.T) {
	pool, w := contractPool(t)
	contract.Survive(t, pool, func() func() {
		w.nodes[0].Kill()
		return func() { w.must(w.nodes[0].Start(t.Context())) }
	})
}
