// Package scene sets up a provisioning test: a namespace, a Hawser that watches it, and short ways to act and to
// expect.
package scene

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/api/v1beta1/drain"
	"hawser.dev/hawser/internal/provision/gateway"
	"hawser.dev/hawser/test/sandbox"
	"hawser.dev/hawser/test/tool"
)

// patience is sized for several runs on a loaded machine. It is no timing goal.
const patience = 15 * time.Minute

// Legacy is the prefix of ingress-terraform's annotations.
const Legacy = "terraform.ingress.kubernetes.io/"

// Types are those that a scene's client needs.
var Types = []func(*runtime.Scheme) error{v1beta1.AddToScheme, drain.AddToScheme, gateway.AddToScheme}

// StartCluster starts a cluster that knows Hawser's types, and the Gateway API's.
func StartCluster(controllers bool) (*sandbox.Cluster, error) {
	gatewayCRDs, err := sandbox.GatewayAPI(sandbox.GatewayCRDs)
	if err != nil {
		return nil, err
	}
	return sandbox.Start(context.Background(), sandbox.Options{
		Controllers: controllers, CRDs: []string{sandbox.HawserCRDs, gatewayCRDs},
		AddToScheme: Types,
	})
}

// Scene is one test's corner of a cluster.
type Scene struct {
	*testing.T
	Cluster *sandbox.Cluster
	// Namespace holds the Ingresses, and Home is Hawser's own.
	Namespace, Home string
	// Config, Args, Env and Binary apply from the next Start.
	Config    string
	Args, Env []string
	Binary    string
	Hawser    *sandbox.Hawser
	// Temp is Hawser's temporary folder.
	Temp string
	logs []*sandbox.Hawser
	// kubeconfig is empty for the administrator's.
	kubeconfig string
}

// New makes the namespaces. The configuration starts with a cluster name.
func New(t *testing.T, cluster *sandbox.Cluster) *Scene {
	s := &Scene{T: t, Cluster: cluster, Config: "cluster-name: test\n", Binary: "tofu"}
	var err error
	// Short, since providers put their sockets there.
	s.Temp, err = os.MkdirTemp("", "h")
	s.Must(err)
	t.Cleanup(func() { os.RemoveAll(s.Temp) })
	s.Namespace, err = cluster.NewNamespace(t.Context(), "app", nil)
	s.Must(err)
	s.Home, err = cluster.NewNamespace(t.Context(), "hawser", nil)
	s.Must(err)
	return s
}

// Must fails the test on an error.
func (s *Scene) Must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// File writes a file and returns its path.
func (s *Scene) File(name, text string) string {
	path := filepath.Join(s.TempDir(), name)
	s.Must(os.WriteFile(path, []byte(text), 0o600))
	return path
}

// PluginDir is the mirror that the make targets fill, or else an empty folder. Either way no registry is asked.
func (s *Scene) PluginDir() string { return cmp.Or(os.Getenv("HAWSER_PROVIDERS"), s.TempDir()) }

// Start runs Hawser.
func (s *Scene) Start() {
	s.Helper()
	binary, err := tool.Find(s.Binary)
	s.Must(err)
	s.Hawser = s.Cluster.RunHawser(s.T, sandbox.HawserOptions{
		Kubeconfig: s.kubeconfig, Namespace: s.Home, Env: append([]string{"TMPDIR=" + s.Temp}, s.Env...),
		Args: append([]string{"--namespaces=" + s.Namespace, "--leader-elect=false",
			"--config=" + s.File("config.yaml", s.Config),
			"--terraform-binary=" + binary, "--plugin-dir=" + s.PluginDir()}, s.Args...),
	})
	s.logs = append(s.logs, s.Hawser)
}

// Restart stops Hawser gracefully and starts it again.
func (s *Scene) Restart() {
	s.Helper()
	s.Must(s.Hawser.Stop())
	s.Start()
}

// Settled fails the test if a drift check of what was just built finds anything to apply. It leaves Hawser restarted.
func (s *Scene) Settled() {
	s.Helper()
	config := s.Config
	s.Config += "\nruns: {drift-interval: 1s}\n"
	s.Args = append(s.Args, "--debug")
	s.Restart()
	s.Eventually(func() error {
		log := s.Hawser.Log()
		s.Must(Equal("an apply with nothing changed", strings.Contains(log, "run started"), false))
		return Equal("a drift check", strings.Contains(log, "no drift"), true)
	})
	s.Config, s.Args = config, s.Args[:len(s.Args)-1]
	s.Hawser.Kill()
	s.Start()
}

// Eventually waits until check passes.
func (s *Scene) Eventually(check func() error) {
	s.Helper()
	deadline := time.Now().Add(patience)
	if shorter, err := time.ParseDuration(os.Getenv("HAWSER_PATIENCE")); err == nil {
		deadline = time.Now().Add(shorter)
	}
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			s.Fatal(err)
		}
		time.Sleep(pause)
	}
}
