//go:build openstack

package openstack

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"hawser.dev/hawser/test/provision/scene"
	"hawser.dev/hawser/test/sandbox"
)

func TestARebuiltClusterServesAtTheSameAddress(t *testing.T) {
	w := newWorld(t, guarded)
	w.backends("one")
	w.Ingress("web", nil, "foo.com Prefix / one")
	w.Start()
	v, answers := visitor{address: w.Address("web")}, map[string]string{"http://foo.com/": "one"}
	w.reaches(v, answers)
	w.expect("web", members(baseNodes))
	w.Must(w.Hawser.Stop())
	mark, file := w.mark("web"), filepath.Join(t.TempDir(), "backup.json")
	w.Command(true, "Backed up 1 load balancer", "state", "backup", file)

	second, err := scene.StartCluster(false)
	w.Must(err)
	t.Cleanup(func() { second.Stop() })
	kubelet, err := second.StartKubelet(t.Context(), sandbox.KubeletOptions{})
	w.Must(err)
	w.Must(addNode(kubelet, baseNodes))
	w.Scene = w.Rebuilt(second)
	w.takeWrites()
	w.Command(true, "Restored 1 load balancer", "state", "restore", file, "--old-cluster-is-gone")
	w.backends("one")
	w.Ingress("web", nil, "foo.com Prefix / one")
	w.Start()

	w.Must(scene.Equal("the address", w.Address("web"), v.address))
	_, _, node := openStack.Node(baseNodes)
	w.Eventually(func() error {
		reply, err := v.do(t.Context(), http.MethodGet, "http://foo.com/")
		if err != nil {
			return err
		}
		return scene.Equal("who answers", reply.Header.Get("Node"), fmt.Sprint(node, ":", w.NodePort("one")))
	})
	w.expect("web", members(1))
	w.reaches(v, answers)
	for _, write := range w.takeWrites() {
		if strings.Contains(write, "/lbaas/") && !strings.Contains(write, "/members") {
			t.Errorf("the restore led to %s", write)
		}
	}

	w.Delete("web")
	w.Gone("web")
	w.inventory(mark, 0, 0, 0, 0, 0)
	w.Clean()
}
