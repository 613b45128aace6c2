package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"hawser.dev/hawser/test/edge"
	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/sandbox"
)

const (
	hawserNamespace = "hawser-system"
	lag             = 2 * time.Second
)

var vm = elbsim.Target{ID: "10.0.64.10", Port: sandbox.PodPort}

// lagging has a real load balancer's lags, cut to seconds.
var lagging = elbsim.GroupOptions{
	StartLag: lag, StopLag: lag, DeregistrationDelay: 2 * lag, ProbeInterval: 500 * time.Millisecond,
}

type environment struct {
	sim *elbsim.Sim
	// green is started only for the last part of the tour.
	blue, green *site
	// web holds vm.
	web *elbsim.Group
	// balancer is nil unless the demo has a network of its own.
	balancer *edge.HAProxy
}

// site is a cluster with three nodes and Hawser.
type site struct {
	name    string
	cluster *sandbox.Cluster
	// kubelet is read by the simulator's goroutines.
	kubelet atomic.Pointer[sandbox.Kubelet]
	hawser  *sandbox.Hawser
	binary  string
	// env leads a user's commands to the cluster and the simulator.
	env []string
	// config, if set, is the path of Hawser's. Its pods are then real processes.
	config string
}

func newEnvironment() *environment {
	e := &environment{blue: &site{name: "blue"}, green: &site{name: "green"}}
	e.sim = elbsim.New(elbsim.Options{Backends: e.resolve, Latency: 50 * time.Millisecond, CreatedGroups: lagging})
	e.web = e.addGroup("web")
	e.web.AddVM(vm)
	return e
}

func (e *environment) start(ctx context.Context) error {
	fmt.Println("Starting a Kubernetes control plane, three stand-in nodes, a simulated AWS and Hawser on loopback...")
	return e.blue.start(ctx, e.sim, "10.0.16.0/20", "10.0.1.0/24")
}

// addHAProxy starts one, for the blue cluster.
func (e *environment) addHAProxy(ctx context.Context) (err error) {
	const backends = "backend plain\n  option httpchk\nbackend protected\n  option httpchk"
	balancer, err := edge.Start(ctx, edge.Options{SetUp: true, Sections: backends})
	if err != nil {
		return err
	}
	e.balancer, e.blue.config = balancer, filepath.Join(balancer.Dir, "hawser.yaml")
	return os.WriteFile(e.blue.config, fmt.Appendf(nil, "haproxy: {edge: {nodes: [%q]}}", balancer.Node()), 0o600)
}

func (e *environment) resolve(id string, port int32) (address string, ok bool) {
	for _, c := range []*site{e.blue, e.green} {
		if kubelet := c.kubelet.Load(); kubelet != nil && !ok {
			address, ok = kubelet.Resolve(id, port)
		}
	}
	return address, ok
}

func (e *environment) addGroup(name string) *elbsim.Group {
	opts := lagging
	opts.Name = name
	return e.sim.AddGroup(opts)
}

func (e *environment) stop() {
	for _, c := range []*site{e.blue, e.green} {
		if c.cluster != nil {
			c.cluster.Stop()
		}
	}
	e.sim.Close()
	if e.balancer != nil {
		e.balancer.Remove()
	}
}

func (c *site) start(ctx context.Context, sim *elbsim.Sim, podRange, nodeRange string) (err error) {
	c.binary, err = sandbox.HawserBinary()
	if err != nil {
		return err
	}
	c.cluster, err = sandbox.Start(ctx, sandbox.Options{Controllers: true, CRDs: []string{sandbox.HawserCRDs}})
	if err != nil {
		return err
	}
	kubeconfig, err := c.writeKubeconfig()
	if err != nil {
		return err
	}
	c.env = append(sim.Env(), "AWS_REGION="+elbsim.DefaultRegion, "KUBECONFIG="+kubeconfig)

	ranges := sandbox.KubeletOptions{PodCIDRs: []string{podRange}, NodeCIDR: nodeRange}
	if c.config != "" {
		ranges.Run = startPod
	}
	kubelet, err := c.cluster.StartKubelet(ctx, ranges)
	if err != nil {
		return err
	}
	c.kubelet.Store(kubelet)
	for range 3 {
		node, err := kubelet.AddNode(ctx, sandbox.Node{})
		if err != nil {
			return err
		}
		sim.AddInstance(elbsim.Instance{ID: node.InstanceID, IP: node.IP})
	}

	err = c.cluster.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: hawserNamespace}})
	if err != nil {
		return err
	}
	webhook, err := c.cluster.InstallWebhook(ctx, "hawser")
	if err != nil {
		return err
	}
	options := sandbox.HawserOptions{Namespace: hawserNamespace, Args: webhook.Args(), Env: sim.Env()}
	if c.config != "" {
		options.Args = append(options.Args, "--config="+c.config)
	}
	c.hawser, err = c.cluster.StartHawser(ctx, options)
	return err
}

// writeKubeconfig copies the administrator's, with a context that has the site's name.
func (c *site) writeKubeconfig() (path string, _ error) {
	config, err := clientcmd.LoadFromFile(c.cluster.Kubeconfig)
	if err != nil {
		return "", err
	}
	config.Contexts[c.name] = config.Contexts[config.CurrentContext]
	config.CurrentContext = c.name
	path = c.cluster.Kubeconfig + "-" + c.name
	return path, clientcmd.WriteToFile(*config, path)
}

// command returns hawser as a user of this cluster would run it.
func (c *site) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, c.binary, args...)
	cmd.Env = sandbox.Environ(c.env...)
	return cmd
}
