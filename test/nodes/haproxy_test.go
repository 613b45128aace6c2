//go:build nodes

package nodes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/test/edge"
	"hawser.dev/hawser/test/sandbox"
)

// pair is two real HAProxies, which Hawser knows by that name. Each has the backends rolling, canary and moving.
var pair []*edge.HAProxy

// pairConfig is their part of Hawser's configuration.
var pairConfig map[string]any

func startPair(ctx context.Context) error {
	var addresses []string
	for i := range 2 {
		address := net.JoinHostPort(labAddress, strconv.Itoa(9901+i))
		sections := "global\n  stats socket ipv4@" + address + " level admin\n"
		for _, backend := range []string{"rolling", "canary", "moving"} {
			sections += "backend " + backend + "\n  option httpchk GET /\n"
		}
		node, err := edge.Start(ctx, edge.Options{SetUp: true, Sections: sections})
		if err != nil {
			return err
		}
		pair, addresses = append(pair, node), append(addresses, address)
	}
	// A busy machine must not fail a check.
	settings := map[string]any{"nodes": addresses, "plain-tcp": true, "server-options": "fall 10"}
	pairConfig = map[string]any{"haproxy": map[string]any{"pair": settings}}
	return nil
}

// shortDrain keeps these tests quick. HAProxy has no lag of its own.
const shortDrain = 8 * time.Second

func newAppOn(t *testing.T, backend string) *app {
	t.Helper()
	a := newApp(t, "")
	a.service.Annotations = map[string]string{
		annotation.HAProxyBackend: "pair/" + backend, annotation.DrainDelay: shortDrain.String(),
	}
	return a
}

// awaitServers waits until both HAProxies have just the app's pods and these others, all up.
func (a *app) awaitServers(backend string, others ...string) {
	a.t.Helper()
	a.awaitRollout()
	a.eventually(func() error {
		pods, err := podsIn(a.t.Context(), a.namespace.Name)
		for _, node := range pair {
			err = errors.Join(
				err,
				edge.Serves(a.t.Context(), node.Socket, backend, append(addressesOf(pods), others...)...),
			)
		}
		return err
	})
}

func addressesOf(pods []corev1.Pod) (addresses []string) {
	for _, pod := range pods {
		addresses = append(addresses, net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(sandbox.PodPort)))
	}
	return addresses
}

func loadPair(t *testing.T, backend string) *edge.Load {
	load := edge.StartLoad(backend, 100*time.Millisecond, pair[0].Frontend, pair[1].Frontend)
	t.Cleanup(func() { load.Stop() })
	return load
}

func expectAllServed(t *testing.T, what string, load *edge.Load) edge.Traffic {
	t.Helper()
	traffic := load.Stop()
	served, failed := traffic.Totals()
	t.Logf("%s: %d of %d requests failed %v", what, failed, served+failed, traffic.Failed)
	if failed > 0 || served == 0 {
		t.Error("every request should have been served")
	}
	return traffic
}

// This test drains a node and reloads the pair, so it is not parallel.
func TestHAProxyLosesNoRequestInARolloutWithReloadsOrANodeDrain(t *testing.T) {
	a := newAppOn(t, "rolling")
	a.start()
	a.awaitServers("rolling")

	load := loadPair(t, "rolling")
	a.update()
	for i := range 20 {
		must(t, pair[i%2].Reload(t.Context()))
		time.Sleep(200 * time.Millisecond)
	}
	a.awaitServers("rolling")
	expectAllServed(t, "a rolling update with 20 reloads", load)

	pods, err := podsIn(t.Context(), a.namespace.Name)
	must(t, err)
	node := pods[0].Spec.NodeName
	_, err = kubectl("create", "poddisruptionbudget", "web", "--selector=app=web", "--min-available=1",
		"--namespace="+a.namespace.Name)
	must(t, err)
	t.Cleanup(func() {
		_, err := kubectl("uncordon", node)
		must(t, err)
	})
	load = loadPair(t, "rolling")
	_, err = kubectl("drain", node, "--pod-selector=app=web", "--force", "--timeout="+patience.String())
	must(t, err)
	a.awaitServers("rolling")
	expectAllServed(t, "a node drain", load)
}

func TestHAProxyLosesNoRequestInACanary(t *testing.T) {
	t.Parallel()
	a := newApp(t, "")
	inNamespace := a.namespace.Name
	bindings := map[string]*v1beta1.TargetBinding{}
	for name, weight := range map[string]int32{"stable": 100, "canary": 0} {
		service := sandbox.Service(inNamespace, name)
		service.Spec.Ports[0].TargetPort = intstr.FromInt32(sandbox.PodPort)
		deployment := sandbox.Deployment(inNamespace, name, 1)
		deployment.Spec.Template.Spec.Containers = []corev1.Container{webServer("web")}
		bindings[name] = &v1beta1.TargetBinding{
			ObjectMeta: metav1.ObjectMeta{Namespace: inNamespace, Name: name},
			Spec: v1beta1.TargetBindingSpec{
				Service: v1beta1.ServiceRef{Name: name},
				HAProxy: &v1beta1.HAProxyPool{Name: "pair", Backend: "canary", Weight: &weight},
			},
		}
		must(t, errors.Join(kube.Create(t.Context(), service), kube.Create(t.Context(), bindings[name]),
			kube.Create(t.Context(), deployment)))
	}
	// expectShare waits until so many of 20 requests to each node reach the canary.
	requests := &http.Client{Transport: &http.Transport{}}
	expectShare := func(least, most int) {
		t.Helper()
		a.eventually(func() error {
			for _, node := range pair {
				canary := 0
				for range 20 {
					answer, err := edge.Get(t.Context(), requests, node.Frontend, "canary", "/")
					if err != nil {
						return err
					}
					canary += strings.Count(answer, "canary-")
				}
				if canary < least || canary > most {
					return fmt.Errorf("the canary got %d of 20", canary)
				}
			}
			return nil
		})
	}
	weigh := func(canary int) {
		for name, weight := range map[string]int{"stable": 100 - canary, "canary": canary} {
			patch := fmt.Appendf(nil, `{"spec": {"haproxy": {"weight": %d}}}`, weight)
			must(t, kube.Patch(t.Context(), bindings[name], client.RawPatch(types.MergePatchType, patch)))
		}
	}

	expectShare(0, 0)
	load := loadPair(t, "canary")
	weigh(25)
	expectShare(3, 7)
	weigh(100)
	expectShare(20, 20)
	weigh(0)
	expectShare(0, 0)
	expectAllServed(t, "a canary", load)
}

// The second cluster has a real control plane and a stand-in kubelet, whose pods listen in the lab's network.
// This test is not parallel, since that takes much of the machine.
func TestHAProxyLosesNoRequestInAMoveBetweenClusters(t *testing.T) {
	blue := newAppOn(t, "moving")
	blue.start()
	green := startSecondCluster(t)
	blue.awaitServers("moving")
	load := loadPair(t, "moving")

	service := sandbox.Service("default", "web")
	service.Annotations = blue.service.Annotations
	pod := sandbox.Pod("default", "green", "web")
	pod.Spec.NodeName = "green"
	must(t, errors.Join(green.Client.Create(t.Context(), service), green.Client.Create(t.Context(), pod)))
	blue.eventually(func() error {
		must(t, green.Client.Get(t.Context(), client.ObjectKeyFromObject(pod), pod))
		if pod.Status.PodIP == "" {
			return errors.New("the second cluster's pod has no address")
		}
		return nil
	})
	greenAddress := addressesOf([]corev1.Pod{*pod})[0]
	blue.awaitServers("moving", greenAddress)

	blue.deployment.Spec.Replicas = new(int32(0))
	blue.update()
	blue.awaitServers("moving", greenAddress)
	if traffic := expectAllServed(t, "a move", load); traffic.Served["green"] == 0 {
		t.Errorf("the second cluster served nothing: %v", traffic.Served)
	}
}

func startSecondCluster(t *testing.T) *sandbox.Cluster {
	const pods = "10.0.16.0/24"
	if out, err := exec.Command("ip", "route", "replace", "local", pods, "dev", "lo").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	cluster, err := sandbox.Start(t.Context(), sandbox.Options{Controllers: true, CRDs: []string{sandbox.HawserCRDs}})
	must(t, err)
	t.Cleanup(cluster.Stop)
	run := func(name, address string) (stop func(), _ error) {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			return nil, err
		}
		answer := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, name) })
		server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: answer}}
		server.Start()
		return server.Close, nil
	}
	kubelet, err := cluster.StartKubelet(t.Context(), sandbox.KubeletOptions{PodCIDRs: []string{pods}, Run: run})
	must(t, err)
	_, err = kubelet.AddNode(t.Context(), sandbox.Node{Name: "green"})
	must(t, err)

	config, err := json.Marshal(pairConfig)
	path := filepath.Join(t.TempDir(), "config.json")
	must(t, errors.Join(err, os.WriteFile(path, config, 0o600)))
	cluster.RunHawser(
		t,
		sandbox.HawserOptions{Namespace: "kube-system", Args: []string{"--config=" + path}, Env: sim.Env()},
	)
	return cluster
}
