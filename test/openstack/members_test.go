//go:build openstack

package openstack

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/cloud/octavia"
	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/test/contract"
	"hawser.dev/hawser/test/provision/scene"
	"hawser.dev/hawser/test/sandbox"
)

func (w *world) groupsOf(node int) []string {
	_, port, _ := openStack.Node(node)
	return w.call(http.MethodGet, "/v2.0/ports/"+port, "").Groups
}

func TestNodesComeAndGoWithoutARun(t *testing.T) {
	t.Parallel()
	own, kubelet, err := startCluster(false)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(own.Stop)
	w := newWorldIn(t, own, "manage-security-groups: true")
	w.Services("one", "two")
	w.Ingress("web", nil, "default one", "- Prefix /a two")
	w.Start()
	w.Address("web")
	pool := w.expect("web", members(baseNodes)).pool("http_one_80")

	group := w.list("/v2.0/security-groups?description=" + w.mark("web"))[0]
	var rules []string
	for _, rule := range w.list("/v2.0/security-group-rules?security_group_id=" + group.ID) {
		rules = append(rules, fmt.Sprint(rule.From, " ", rule.Protocol, " ", rule.Remote))
	}
	want := []string{
		fmt.Sprint(w.NodePort("one"), " tcp 10.0.0.0/16"),
		fmt.Sprint(w.NodePort("two"), " tcp 10.0.0.0/16"),
	}
	w.Must(scene.Equal("rules", slices.Sorted(slices.Values(rules)), slices.Sorted(slices.Values(want))))

	foreign := w.call(http.MethodPost, "/v2/lbaas/pools/"+pool.ID+"/members",
		`{"member": {"address": "10.0.9.9", "protocol_port": 80, "weight": 7}}`)
	w.expect("web")
	theirs, plans := w.groupsOf(2), w.Runs("plan")
	step := func(change error, count int, covered bool, verb string) {
		t.Helper()
		w.Must(change)
		w.expect("web", func(b *balancer) error {
			return scene.Equal("members",
				[]int{len(b.pool("http_one_80").children), len(b.pool("http_two_80").children)},
				[]int{count + 1, count})
		})
		w.Eventually(func() error { return scene.Equal("covered", slices.Contains(w.groupsOf(2), group.ID), covered) })
		// A write that met the lock is sent again, and the queue should leave none of those.
		writes := slices.DeleteFunc(w.takeWrites(),
			func(write string) bool { return !strings.Contains(write, "/lbaas/") })
		if len(writes) != 2 || !strings.HasPrefix(writes[0], verb) ||
			verb == "PUT" && !strings.Contains(writes[0], "additive_only=true") {
			t.Errorf("want one %s for each pool, got %q", verb, writes)
		}
	}
	// Someone else adds a group between Hawser's read of the port and its write.
	other := w.call(http.MethodPost, "/v2.0/security-groups", `{"security_group": {"name": "other"}}`)
	_, port, _ := openStack.Node(2)
	var once sync.Once
	w.watch(func(write string, forward func()) {
		if strings.Contains(write, port) {
			once.Do(func() {
				groups, _ := json.Marshal(append(theirs, other.ID))
				body := fmt.Sprintf(`{"port": {"security_groups": %s}}`, groups)
				err := openStack.Call(http.MethodPut, "/v2.0/ports/"+port, body, nil)
				if err != nil {
					t.Error(err)
				}
			})
		}
		// The port has the group from before the node is a member until after it is none.
		if strings.Contains(write, "/members") && !slices.Contains(w.groupsOf(2), group.ID) {
			t.Errorf("the node's port lacks the group at %s", write)
		}
		forward()
	})
	w.takeWrites()
	step(addNode(kubelet, 2), baseNodes+1, true, "PUT")
	step(kubelet.RemoveNode(t.Context(), "node-2"), baseNodes, false, "DELETE")
	w.Must(cmp.Or(
		scene.Equal("plans", w.Runs("plan"), plans),
		scene.Equal("the port's groups", slices.Sorted(slices.Values(w.groupsOf(2))),
			slices.Sorted(slices.Values(append(theirs, other.ID)))),
		scene.Equal("the foreign weight",
			w.call(http.MethodGet, "/v2/lbaas/pools/"+pool.ID+"/members/"+foreign.ID, "").Weight, 7),
	))
	w.destroy("web")
}

// ownPool makes a pool as a user would.
func (w *world) ownPool() (lb, pool object) {
	lb = w.call(http.MethodPost, "/v2/lbaas/loadbalancers",
		`{"loadbalancer": {"name": "kube_ingress_test_%s_own", "vip_subnet_id": %q}}`, w.Namespace,
		openStack.Env["OSLAB_SUBNET_ID"])
	pool = w.call(http.MethodPost, "/v2/lbaas/pools",
		`{"pool": {"loadbalancer_id": %q, "protocol": "TCP", "lb_algorithm": "ROUND_ROBIN"}}`, lb.ID)
	w.call(http.MethodPost, "/v2/lbaas/pools/"+pool.ID+"/members",
		`{"member": {"address": "10.0.9.9", "protocol_port": 80, "weight": 7}}`)
	return lb, pool
}

func TestBindAPoolOfOnesOwn(t *testing.T) {
	w := newWorld(t)
	_, pool := w.ownPool()
	w.Config = w.Config[strings.Index(w.Config, "openstack:"):strings.Index(w.Config, "terraform:")]
	w.Services("one")
	w.Apply(fmt.Sprintf(`{apiVersion: hawser.dev/v1beta1, kind: TargetBinding, metadata: {name: own},
		spec: {service: {name: one, port: http}, octavia: {poolID: %s}}}`, pool.ID))
	w.Start()
	w.expect("own", members(baseNodes+1))

	// A Service without a node port puts its pods into the pool, and their gates open once they are there.
	pod := sandbox.Pod(w.Namespace, "gated", "pods")
	pod.Annotations = map[string]string{sandbox.PodIPAnnotation: "10.0.8.1"}
	pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "hawser.dev/pods"}}
	w.Put(sandbox.Service(w.Namespace, "pods"))
	w.Apply(
		fmt.Sprintf(
			`{apiVersion: hawser.dev/v1beta1, kind: TargetBinding, metadata: {name: pods},
			spec: {service: {name: pods}, octavia: {poolID: %s}}}`,
			pool.ID,
		),
	)
	w.Put(pod)
	w.Eventually(func() error {
		w.Must(w.Cluster.Client.Get(t.Context(), client.ObjectKeyFromObject(pod), pod))
		return scene.Equal(
			fmt.Sprint("the gate is open in ", pod.Status.Conditions),
			slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
				return c.Type == "hawser.dev/pods" && c.Status == corev1.ConditionTrue && c.Reason == "NoHealthCheck"
			}),
			true,
		)
	})
	w.Must(scene.Equal("members when the gate opened", len(w.list("/v2/lbaas/pools/"+pool.ID+"/members")), baseNodes+2))

	w.Must(w.Cluster.Client.DeleteAllOf(t.Context(), &v1beta1.TargetBinding{}, client.InNamespace(w.Namespace)))
	w.Clean()
	w.Must(scene.Equal("the weight that is left", w.expect("own", members(1)).pools[pool.ID].children[0].Weight, 7))
}

// contractPool makes a pool that has a foreign member.
func (w *world) contractPool() contract.Pool {
	lb, own := w.ownPool()
	cfg, _, err := config.Parse([]byte(w.Config))
	w.Must(err)
	_, _, address := openStack.Node(0)
	first := netip.MustParseAddr(address)
	w.expect("own")
	writes := 0
	return contract.Pool{
		Backend:   &octavia.Connector{Config: cfg, Environ: func() []string { return nil }},
		Spec:      v1beta1.TargetBindingSpec{Octavia: &v1beta1.OctaviaPool{PoolID: own.ID}},
		Addresses: [3]string{address, first.Next().String(), first.Next().Next().String()},
		Refused:   "not-an-address",
		Writes: func() int {
			writes += len(w.takeWrites())
			return writes
		},
		Delete: func() {
			w.call(http.MethodDelete, "/v2/lbaas/loadbalancers/"+lb.ID+"?cascade=true", "")
			w.Eventually(func() error {
				err := openStack.Call(http.MethodGet, "/v2/lbaas/pools/"+own.ID, "", nil)
				return scene.Equal("the pool is deleted", err != nil, true)
			})
		},
	}
}

func TestContract(t *testing.T) {
	t.Parallel()
	contract.Run(t, func(t *testing.T) contract.Pool { return newWorld(t).contractPool() })
}

func TestPoolWrites(t *testing.T) {
	w := newWorld(t)
	pool := w.contractPool()
	ref, _, _ := pool.Backend.Parse(&pool.Spec)
	apply := func(change cloud.Change, addresses ...string) error {
		var changes []cloud.Change
		for _, address := range addresses {
			change.Target = cloud.NewTarget(address, 80)
			changes = append(changes, change)
		}
		return cloud.FirstError(changes, pool.Backend.Apply(t.Context(), ref, cloud.Info{}, changes))
	}

	// The first is the foreign member, whose weight a second registration must not reset.
	for range 2 {
		w.Must(apply(cloud.Change{Action: cloud.Register}, "10.0.9.9", "10.0.9.1", "10.0.9.2"))
	}
	listed, err := pool.Backend.List(t.Context(), ref)
	w.Must(
		cmp.Or(err, scene.Equal("members and writes", []int{len(listed), len(w.takeWrites())}, "[3 1]"),
			scene.Equal("state", listed[0].State, cloud.Unchecked)),
	)

	w.Must(apply(cloud.Change{Action: cloud.Deregister, Exclusive: true}, "10.0.9.1", "10.0.9.2"))
	w.Must(
		scene.Equal("writes and the weight that is left",
			[]int{len(w.takeWrites()), w.expect("own", members(1)).pools[ref.ID].children[0].Weight}, "[1 7]"),
	)

	err = apply(cloud.Change{Action: cloud.Register, Placement: cloud.Placement{SubnetID: ref.ID}}, "10.0.9.3")
	w.Must(
		scene.Equal("an unknown subnet",
			problem.Classify(err).Kind.NeedsPerson() && problem.Classify(err).Kind != problem.Gone, true),
	)
}

func TestALateRegistrationDoesNotHoldUpADeletion(t *testing.T) {
	w := newWorld(t, guarded)
	w.Services("one")
	w.Ingress("web", nil, "default one")
	w.Start()
	w.Address("web")
	group := w.list("/v2.0/security-groups?description=" + w.mark("web"))[0]

	// The group comes back to a port at the last moment, as a registration that was under way would put it.
	spare := w.call(http.MethodPost, "/v2.0/networks", `{"network": {"name": "late"}}`)
	port := w.call(http.MethodPost, "/v2.0/ports", `{"port": {"network_id": %q}}`, spare.ID)
	var cameBack atomic.Bool
	w.watch(func(write string, forward func()) {
		if strings.HasPrefix(write, "DELETE") && strings.Contains(write, group.ID) && !cameBack.Swap(true) {
			body := fmt.Sprintf(`{"port": {"security_groups": [%q]}}`, group.ID)
			if err := openStack.Call(http.MethodPut, "/v2.0/ports/"+port.ID, body, nil); err != nil {
				t.Error(err)
			}
		}
		forward()
	})
	w.destroy("web")
	w.Must(scene.Equal("the group came back", cameBack.Load(), true))
	w.call(http.MethodDelete, "/v2.0/ports/"+port.ID, "")
	w.call(http.MethodDelete, "/v2.0/networks/"+spare.ID, "")
}
