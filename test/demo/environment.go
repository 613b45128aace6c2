package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/sandbox"
	"hawser.dev/hawser/test/tool"
)

const hawserNamespace = "hawser-system"

var vm = elbsim.Target{ID: "10.0.64.10", Port: sandbox.PodPort}

type environment struct {
	cluster *sandbox.Cluster
	sim     *elbsim.Sim
	hawser  *sandbox.Hawser
	// web holds vm.
	web *elbsim.Group
}

func (e *environment) start(ctx context.Context) (err error) {
	fmt.Println("Starting etcd, kube-apiserver, kube-controller-manager and kube-scheduler on loopback...")
	e.cluster, err = sandbox.Start(ctx, sandbox.Options{Controllers: true, CRDs: []string{sandbox.HawserCRDs}})
	if err != nil {
		return err
	}

	fmt.Println("Starting three stand-in nodes and a simulated AWS...")
	kubelet, err := e.cluster.StartKubelet(ctx, sandbox.KubeletOptions{})
	if err != nil {
		return err
	}
	e.sim = elbsim.New(elbsim.Options{Backends: kubelet.Resolve, Latency: 50 * time.Millisecond})
	for range 3 {
		node, err := kubelet.AddNode(ctx, sandbox.Node{})
		if err != nil {
			return err
		}
		e.sim.AddInstance(elbsim.Instance{ID: node.InstanceID, IP: node.IP})
	}
	e.web = e.addGroup(elbsim.GroupOptions{Name: "web"})
	e.web.AddVM(vm)

	fmt.Println("Starting Hawser...")
	if err := e.cluster.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: hawserNamespace}}); err != nil {
		return err
	}
	webhook, err := e.cluster.InstallWebhook(ctx, "hawser")
	if err != nil {
		return err
	}
	e.hawser, err = e.cluster.StartHawser(ctx, sandbox.HawserOptions{Namespace: hawserNamespace, Args: webhook.Args(), Env: e.sim.Env()})
	return err
}

// addGroup gives a group a real load balancer's lags, cut to seconds.
func (e *environment) addGroup(opts elbsim.GroupOptions) *elbsim.Group {
	opts.StartLag, opts.StopLag = 2*time.Second, 2*time.Second
	opts.DeregistrationDelay, opts.ProbeInterval = 4*time.Second, 500*time.Millisecond
	return e.sim.AddGroup(opts)
}

func (e *environment) stop() {
	if e.cluster != nil {
		e.cluster.Stop()
	}
	if e.sim != nil {
		e.sim.Close()
	}
}

// serve says how to use the environment, then shows Hawser's log until interrupted.
func (e *environment) serve(ctx context.Context) error {
	nodes := e.addGroup(elbsim.GroupOptions{Name: "nodes", Type: elbsim.InstanceTargets, LoadBalancer: elbsim.NLB})
	kubectl, err := tool.Find("kubectl")
	if err != nil {
		return err
	}
	binary, err := sandbox.HawserBinary()
	if err != nil {
		return err
	}
	// Links keep the rest of these programs' folders off the user's PATH.
	bin := filepath.Join(e.cluster.Dir, "bin")
	if err := os.Mkdir(bin, 0o755); err != nil {
		return err
	}
	for name, path := range map[string]string{"kubectl": kubectl, "hawser": binary} {
		if err := os.Symlink(path, filepath.Join(bin, name)); err != nil {
			return err
		}
	}

	fmt.Printf(`
The sandbox is up. In another terminal:

  export KUBECONFIG=%[1]s
  export PATH=%[2]s:$PATH
  export AWS_REGION=%[3]s
  export %[4]s

  kubectl create deployment web --image=web --port=8080 --replicas=2
  kubectl expose deployment web
  kubectl annotate service web hawser.dev/target-group=%[5]s
  kubectl get targetbindings
  curl %[6]s

No image is pulled: each pod answers with its own name. There are two target groups:

  addresses behind an ALB, with one VM   %[5]s   %[6]s
  instances behind an NLB                %[7]s   %[8]s

Hawser's log follows. Ctrl-C stops and removes everything.

`, e.cluster.Kubeconfig, bin, elbsim.DefaultRegion, strings.Join(e.sim.Env(), "\n  export "), e.web.ARN, e.web.URL(), nodes.ARN, nodes.URL())

	for shown := 0; ; {
		exited, log := e.hawser.Exited(), e.hawser.Log()
		fmt.Print(log[shown:])
		shown = len(log)
		if exited {
			return errors.Join(errors.New("hawser exited"), e.hawser.Wait())
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(250 * time.Millisecond):
		}
	}
}
