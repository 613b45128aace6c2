// Package scene is the stage of a provisioning test: a namespace, a Hawser that watches it, and short ways to act and to expect.
package scene

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/test/certs"
	"hawser.dev/hawser/test/sandbox"
	"hawser.dev/hawser/test/tool"
)

// patience is sized for several runs on a loaded machine. It is no timing goal.
const patience = 15 * time.Minute

// Legacy is the prefix of ingress-terraform's annotations.
const Legacy = "terraform.ingress.kubernetes.io/"

// StartCluster starts a cluster that knows Hawser's types.
func StartCluster(controllers bool) (*sandbox.Cluster, error) {
	return sandbox.Start(context.Background(), sandbox.Options{
		Controllers: controllers, CRDs: []string{sandbox.HawserCRDs}, AddToScheme: []func(*runtime.Scheme) error{v1beta1.AddToScheme},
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
	if s.Helper(); err != nil {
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
		Args: append([]string{"--namespaces=" + s.Namespace, "--leader-elect=false", "--config=" + s.File("config.yaml", s.Config),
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
	for pause, err := 100*time.Millisecond, check(); err != nil; pause, err = min(2*pause, 2*time.Second), check() {
		if time.Now().After(deadline) {
			s.Fatal(err)
		}
		time.Sleep(pause)
	}
}

// Apply applies manifests in the namespace.
func (s *Scene) Apply(manifests string) {
	s.Helper()
	s.Must(s.Cluster.Apply(s.Context(), s.Namespace, manifests))
}

// Services makes NodePort Services with port 80 named http, and UDP port 53 named dns.
func (s *Scene) Services(names ...string) {
	s.Helper()
	for _, name := range names {
		s.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {type: NodePort, selector: {app: %[1]s},
			ports: [{name: http, port: 80, targetPort: 8080}, {name: dns, port: 53, protocol: UDP}]}}`, name))
	}
}

// NodePort returns the node port of a Service's first port.
func (s *Scene) NodePort(service string) int {
	var found corev1.Service
	s.Must(s.Cluster.Client.Get(s.Context(), s.key(service), &found))
	return int(found.Spec.Ports[0].NodePort)
}

// Put creates or replaces an object.
func (s *Scene) Put(obj client.Object) {
	s.Helper()
	err := s.Cluster.Client.Create(s.Context(), obj)
	if apierrors.IsAlreadyExists(err) {
		err = s.Cluster.Client.Update(s.Context(), obj)
	}
	s.Must(err)
}

// ConfigMap creates or replaces one.
func (s *Scene) ConfigMap(namespace, name string, data map[string]string) {
	s.Helper()
	s.Put(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Data: data})
}

// Secret creates or replaces one.
func (s *Scene) Secret(namespace, name string, data map[string][]byte) {
	s.Helper()
	s.Put(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Data: data})
}

// Certificate issues a new certificate into a Secret.
func (s *Scene) Certificate(name, host string, encoding certs.Encoding) certs.Chain {
	s.Helper()
	chain := certs.Issue(s.T, host, encoding)
	s.Secret(s.Namespace, name, chain.Secret())
	return chain
}

// Spec makes an Ingress's spec from lines such as "foo.com Prefix /a web", "- Exact /b web", "default web" and "tls secret".
func Spec(lines ...string) (spec networkingv1.IngressSpec) {
	backend := func(service string) networkingv1.IngressBackend {
		port := networkingv1.ServiceBackendPort{Number: 80}
		service, name, named := strings.Cut(service, ":")
		if named {
			port = networkingv1.ServiceBackendPort{Name: name}
		}
		return networkingv1.IngressBackend{Service: &networkingv1.IngressServiceBackend{Name: service, Port: port}}
	}
	for _, line := range lines {
		switch f := strings.Fields(line); f[0] {
		case "default":
			spec.DefaultBackend = new(backend(f[1]))
		case "tls":
			spec.TLS = append(spec.TLS, networkingv1.IngressTLS{SecretName: f[1]})
		case "class":
			spec.IngressClassName = &f[1]
		default:
			rule := networkingv1.IngressRule{Host: strings.TrimPrefix(f[0], "-")}
			rule.HTTP = &networkingv1.HTTPIngressRuleValue{Paths: []networkingv1.HTTPIngressPath{
				{Path: f[2], PathType: new(networkingv1.PathType(f[1])), Backend: backend(f[3])}}}
			spec.Rules = append(spec.Rules, rule)
		}
	}
	return spec
}

// Ingress creates one. Unless a line names a class, it gets ingress-terraform's class annotation.
func (s *Scene) Ingress(name string, annotations map[string]string, lines ...string) {
	s.Helper()
	ingress := &networkingv1.Ingress{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: name, Annotations: annotations}, Spec: Spec(lines...)}
	if ingress.Spec.IngressClassName == nil {
		metav1.SetMetaDataAnnotation(&ingress.ObjectMeta, annotation.IngressClass, "terraform")
	}
	s.Must(s.Cluster.Client.Create(s.Context(), ingress))
}

func (s *Scene) key(name string) types.NamespacedName {
	return types.NamespacedName{Namespace: s.Namespace, Name: name}
}

// Get reads an Ingress.
func (s *Scene) Get(name string) *networkingv1.Ingress {
	s.Helper()
	ingress := &networkingv1.Ingress{}
	s.Must(s.Cluster.Client.Get(s.Context(), s.key(name), ingress))
	return ingress
}

// Patch merges JSON into an Ingress.
func (s *Scene) Patch(name string, patch any) {
	s.Helper()
	data, err := json.Marshal(patch)
	s.Must(err)
	s.Must(s.Cluster.Client.Patch(s.Context(), s.Get(name), client.RawPatch(types.MergePatchType, data)))
}

// Route replaces an Ingress's rules, default backend and TLS entries.
func (s *Scene) Route(name string, lines ...string) {
	s.Helper()
	spec := Spec(lines...)
	s.Patch(name, map[string]any{"spec": map[string]any{"rules": spec.Rules, "defaultBackend": spec.DefaultBackend, "tls": spec.TLS}})
}

// Annotate sets annotations in one write. A nil value removes one.
func (s *Scene) Annotate(name string, annotations map[string]any) {
	s.Helper()
	s.Patch(name, map[string]any{"metadata": map[string]any{"annotations": annotations}})
}

// Approve waits for a held plan whose message has the text, and approves it.
func (s *Scene) Approve(name, text string) {
	s.Helper()
	_, hash, _ := strings.Cut(s.Event(name, "PlanHeld", text), annotation.IngressApprovePlan+"=")
	s.Annotate(name, map[string]any{annotation.IngressApprovePlan: hash})
}

// Published returns the address in an Ingress's status now.
func (s *Scene) Published(name string) string {
	s.Helper()
	for _, entry := range s.Get(name).Status.LoadBalancer.Ingress {
		return cmp.Or(entry.IP, entry.Hostname)
	}
	return ""
}

// Address waits for an Ingress to have an address other than the given ones.
func (s *Scene) Address(name string, not ...string) (address string) {
	s.Helper()
	s.Eventually(func() error {
		if address = s.Published(name); address == "" || slices.Contains(not, address) {
			return fmt.Errorf("Ingress %s has the address %q", name, address)
		}
		return nil
	})
	return address
}

// Events returns the namespace's events.
func (s *Scene) Events() []corev1.Event {
	s.Helper()
	var list corev1.EventList
	s.Must(s.Cluster.Client.List(s.Context(), &list, client.InNamespace(s.Namespace)))
	return list.Items
}

// Event waits for an event on an Ingress, and returns its message.
func (s *Scene) Event(name, reason, text string) (message string) {
	s.Helper()
	s.Eventually(func() error {
		var seen []string
		for _, e := range s.Events() {
			if message = e.Message; e.InvolvedObject.Name == name && e.Reason == reason && strings.Contains(message, text) {
				return nil
			}
			seen = append(seen, e.InvolvedObject.Name+" "+e.Reason+": "+e.Message)
		}
		return fmt.Errorf("Ingress %s has no %s event with %q; there are:\n%s", name, reason, text, strings.Join(seen, "\n"))
	})
	return message
}

// Runs counts the present process's runs of one operation.
func (s *Scene) Runs(operation string) int {
	s.Helper()
	metrics, err := s.Hawser.Metrics(s.Context())
	s.Must(err)
	count, _ := metrics.Sum("hawser_tofu_runs_total", "operation="+operation)
	return int(count)
}

// Logged waits until the present process's log has the text so many times.
func (s *Scene) Logged(text string, times int) {
	s.Helper()
	s.Eventually(func() error {
		if n := strings.Count(s.Hawser.Log(), text); n < times {
			return fmt.Errorf("the log has %q %d times, not %d", text, n, times)
		}
		return nil
	})
}

// Delete deletes an Ingress, and does not wait.
func (s *Scene) Delete(name string) {
	s.Helper()
	s.Must(s.Cluster.Client.Delete(s.Context(), s.Get(name)))
}

// Gone waits until an Ingress no longer exists.
func (s *Scene) Gone(name string) {
	s.Helper()
	s.Eventually(func() error {
		if err := s.Cluster.Client.Get(s.Context(), s.key(name), &networkingv1.Ingress{}); !apierrors.IsNotFound(err) {
			return cmp.Or(err, fmt.Errorf("Ingress %s still exists", name))
		}
		return nil
	})
}

// States returns the state Secrets.
func (s *Scene) States() []corev1.Secret {
	s.Helper()
	var list corev1.SecretList
	s.Must(s.Cluster.Client.List(s.Context(), &list, client.InNamespace(s.Home), client.HasLabels{annotation.LoadBalancer}))
	return list.Items
}

// Clean waits until no state, binding or ledger is left.
func (s *Scene) Clean() {
	s.Helper()
	s.Eventually(func() error {
		var bindings v1beta1.TargetBindingList
		var ledgers v1beta1.TargetLedgerList
		s.Must(s.Cluster.Client.List(s.Context(), &bindings, client.InNamespace(s.Namespace)))
		s.Must(s.Cluster.Client.List(s.Context(), &ledgers, client.InNamespace(s.Home)))
		if states := len(s.States()); states+len(bindings.Items)+len(ledgers.Items) > 0 {
			return fmt.Errorf("left over: %d states, %d bindings, %d ledgers", states, len(bindings.Items), len(ledgers.Items))
		}
		return nil
	})
}

// Hides fails the test if a secret, or a line of one, is in a log, an event or a file that Hawser left.
func (s *Scene) Hides(secrets ...string) {
	s.Helper()
	places := map[string]string{"the events": fmt.Sprint(s.Events())}
	for _, process := range s.logs {
		places["the log"] += process.Log()
	}
	s.Must(filepath.WalkDir(s.Temp, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			data, _ := os.ReadFile(path)
			places[path] = string(data)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}))
	for place, text := range places {
		for line := range strings.Lines(strings.Join(secrets, "\n")) {
			if line = strings.TrimSpace(line); len(line) > 8 && strings.Contains(text, line) {
				s.Errorf("%s has the secret %q", place, line)
			}
		}
	}
}

// Equal describes a difference as an error, for Eventually and Must.
func Equal(what string, got, want any) error {
	if fmt.Sprint(got) != fmt.Sprint(want) {
		return fmt.Errorf("%s: got %v, want %v", what, got, want)
	}
	return nil
}
