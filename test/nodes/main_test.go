//go:build nodes

package nodes

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/test/chart"
	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/tool"
)

// home is Hawser's namespace.
const home = "hawser-system"

// labRange covers the lab's nodes and pods.
var labRange = netip.MustParsePrefix("10.240.0.0/13")

// What all tests share: one cluster, one simulated AWS and one Hawser.
var (
	kube client.Client
	sim  *elbsim.Sim
	// awsURL is where pods reach the simulator.
	awsURL string

	kubeconfig = os.Getenv("KUBECONFIG")
	// labAddress is the address of the tests themselves, in the lab's network.
	labAddress = os.Getenv("NODELAB_ADDRESS")
	nodeNames  = strings.Split(os.Getenv("NODELAB_NODE_NAMES"), ",")
)

func TestMain(m *testing.M) {
	if tool.Short() {
		return
	}
	if err := setUp(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	m.Run()
	for _, node := range pair {
		node.Remove()
	}
}

func setUp(ctx context.Context) error {
	// Anywhere else, the addresses of pods and nodes would be somebody else's.
	if labAddress == "" {
		return errors.New("these tests run only inside the lab: use make test-nodes")
	}
	if err := connect(); err != nil {
		return err
	}
	if err := errors.Join(startAWS(), startPair(ctx)); err != nil {
		return err
	}
	return installChart(ctx)
}

func connect() error {
	log.SetLogger(logr.Discard())
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	config.QPS = -1
	if err := v1beta1.AddToScheme(scheme.Scheme); err != nil {
		return err
	}
	kube, err = client.New(config, client.Options{})
	return err
}

// startAWS starts a simulator whose load balancers send to the very addresses that are registered.
func startAWS() error {
	sim = elbsim.New(elbsim.Options{
		Reachable: labRange,
		Backends: func(address string, port int32) (string, bool) {
			return net.JoinHostPort(address, strconv.Itoa(int(port))), true
		},
	})
	sim.AddSubnet(elbsim.DefaultVPC, elbsim.Subnet{CIDR: labRange.String()})
	loopback, err := url.Parse(sim.URL)
	if err != nil {
		return err
	}
	front, err := newLabServer(httputil.NewSingleHostReverseProxy(loopback))
	if err != nil {
		return err
	}
	front.Start()
	awsURL = front.URL
	return nil
}

// newLabServer returns a server that pods can reach, once it is started.
func newLabServer(handler http.Handler) (*httptest.Server, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(labAddress, "0"))
	return &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}, err
}

// installChart installs or upgrades Hawser, and waits until it is ready. Each setting is written as for helm --set.
func installChart(ctx context.Context, settings ...string) error {
	path, err := chart.Path()
	if err != nil {
		return err
	}
	env := []chart.Values{{"name": "AWS_ENDPOINT_URL", "value": awsURL}}
	for _, variable := range sim.Env() {
		name, value, _ := strings.Cut(variable, "=")
		if name != "AWS_ENDPOINT_URL" {
			env = append(env, chart.Values{"name": name, "value": value})
		}
	}
	args := []string{
		"upgrade", "hawser", path, "--install", "--namespace=" + home, "--create-namespace",
		"--kubeconfig=" + kubeconfig,
	}
	for _, setting := range settings {
		args = append(args, "--set="+setting)
	}
	values := chart.Values{"image": chart.Values{"tag": "0.0.0-lab"}, "env": env, "config": pairConfig}
	_, err = chart.Helm(ctx, values, args...)
	if err != nil {
		return err
	}
	return awaitHawser(ctx)
}

func awaitHawser(ctx context.Context) error {
	return awaitRollout(ctx, client.ObjectKey{Namespace: home, Name: "hawser"})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
