package provision

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/test/provision/scene"
)

// ovnOctavia scripts an Octavia of the ovn provider, which the lab lacks. Each pool has the member 10.0.0.1:8080.
func (w *world) ovnOctavia() (writes *atomic.Int32) {
	writes = new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		rw.Header().Set("Content-Type", "application/json")
		switch last := path.Base(r.URL.Path); {
		case last == "tokens":
			rw.WriteHeader(http.StatusCreated)
			fmt.Fprintf(rw, `{"token": {"catalog": [{"type": "load-balancer",
				"endpoints": [{"interface": "public", "url": "http://%s"}]}]}}`, r.Host)
		case r.Method != http.MethodGet:
			writes.Add(1)
			rw.WriteHeader(http.StatusAccepted)
		case last == "/":
			fmt.Fprint(rw, `{"versions": [{"id": "v2.11", "status": "CURRENT"}]}`)
		case last == "members":
			fmt.Fprint(rw, `{"members": [{"id": "m", "address": "10.0.0.1", "protocol_port": 8080, "weight": 1,
				"admin_state_up": true, "provisioning_status": "ACTIVE", "operating_status": "ONLINE"}]}`)
		default:
			fmt.Fprint(rw, `{"pool": {"loadbalancers": [{"id": "l"}]}, "loadbalancer": {"id": "l", "provider": "ovn",
				"provisioning_status": "ACTIVE", "vip_address": "10.0.0.100"}}`)
		}
	}))
	w.Cleanup(server.Close)
	w.Config += fmt.Sprintf("openstack: {auth-url: %q, username: u, password: p, project-id: t}\n", server.URL+"/v3")
	return writes
}

func TestAWeightOnOVNIsRefusedAndCostsNoMember(t *testing.T) {
	w := newWorld(t)
	writes := w.ovnOctavia()
	w.Apply(`{apiVersion: v1, kind: Service, metadata: {name: vm}, spec: {ports: [{name: http, port: 80}]}}`)
	w.Endpoint("vm", "10.0.0.1")
	bind := func(pool, weight string) {
		w.Apply(`{apiVersion: hawser.dev/v1beta1, kind: TargetBinding, metadata: {name: vm},
			spec: {service: {name: vm}, octavia: {poolID: ` + pool + weight + `}}}`)
	}
	binding := &v1beta1.TargetBinding{}
	says := func(text string) {
		t.Helper()
		w.Eventually(func() error {
			w.Must(cluster.Client.Get(t.Context(), client.ObjectKey{Namespace: w.Namespace, Name: "vm"}, binding))
			ready := meta.FindStatusCondition(binding.Status.Conditions, v1beta1.ConditionReady)
			current := binding.Status.ObservedGeneration == binding.Generation
			if !current || !strings.Contains(fmt.Sprint(ready), text) {
				return fmt.Errorf("Ready is %v, without %q", ready, text)
			}
			return nil
		})
	}
	const pool, other = "11111111-1111-1111-1111-111111111111", "22222222-2222-2222-2222-222222222222"
	bind(pool, "")
	w.Start()
	says("Status:True")

	// The next leader starts from the ledger, which does not name the provider.
	w.Must(w.Hawser.Stop())
	bind(pool, ", weight: 0")
	w.Start()
	says("WeightIgnored,Message:Octavia's ovn provider ignores weights")

	bind(other, ", weight: 5")
	says("WeightIgnored")
	time.Sleep(plan.WithdrawAfter + 2*time.Second)
	says("keeps 1 target in " + pool)
	w.Must(scene.Equal("writes", writes.Load(), 0))
}
