//go:build openstack

// Package openstack tests provisioning against real Keystone, Neutron, Barbican and Octavia. Run it with `make test-
// openstack`.
package openstack

import (
	"bytes"
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"

	"hawser.dev/hawser/test/openstack/lab"
	"hawser.dev/hawser/test/provision/scene"
	"hawser.dev/hawser/test/sandbox"
)

var (
	openStack *lab.Lab
	cluster   *sandbox.Cluster
	// sharedKubelet is that cluster's.
	sharedKubelet *sandbox.Kubelet
)

// baseNodes is how many nodes a cluster starts with.
const baseNodes = 2

func TestMain(m *testing.M) {
	code, err := run(m)
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

func run(m *testing.M) (code int, err error) {
	openStack, err = lab.Start()
	if err != nil {
		return 0, err
	}
	defer openStack.Stop()
	if err := openStack.RoutePods(); err != nil {
		return 0, err
	}
	cluster, sharedKubelet, err = startCluster(true)
	if err != nil {
		return 0, err
	}
	defer cluster.Stop()
	return m.Run(), nil
}

func startCluster(controllers bool) (*sandbox.Cluster, *sandbox.Kubelet, error) {
	c, err := scene.StartCluster(controllers)
	if err != nil {
		return nil, nil, err
	}
	kubelet, err := c.StartKubelet(context.Background(), sandbox.KubeletOptions{Run: runPod})
	for i := 0; i < baseNodes && err == nil; i++ {
		err = addNode(kubelet, i)
	}
	if err != nil {
		c.Stop()
	}
	return c, kubelet, err
}

// addNode uses both forms of provider ID.
func addNode(kubelet *sandbox.Kubelet, i int) error {
	server, _, address := openStack.Node(i)
	_, err := kubelet.AddNode(context.Background(), sandbox.Node{
		Name:       fmt.Sprint("node-", i),
		IP:         address,
		ProviderID: "openstack://" + strings.Repeat("RegionOne", i%2) + "/" + server,
	})
	return err
}

// world is a scene whose Hawser reaches the lab through a front: TLS under a private CA, where each write can be
// watched.
type world struct {
	*scene.Scene
	authURL, ca string

	mu     sync.Mutex
	writes []string
	// around, if set, is called for each write in place of forward.
	around func(write string, forward func())
}

func newWorld(t *testing.T, terraform ...string) *world {
	t.Parallel()
	return newWorldIn(t, cluster, terraform...)
}

func newWorldIn(t *testing.T, c *sandbox.Cluster, terraform ...string) *world {
	w := &world{Scene: scene.New(t, c)}
	var rewrites []string
	for _, path := range []string{"/v2/", "/v2.0/", "/v1/", "/v3/"} {
		origin := strings.TrimSuffix(openStack.URL(path), path)
		front := w.front(origin, &rewrites)
		rewrites = append(rewrites, origin, front.URL)
		w.authURL, w.ca = front.URL+"/v3", string(
			pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw}),
		)
	}
	w.configure(
		fmt.Sprintf(
			"{auth-url: %q, username: lab, password: %s, project-name: lab, domain-name: Default, "+
				"region: RegionOne, ca-file: %q}",
			w.authURL,
			openStack.Env["OS_PASSWORD"],
			w.File("ca.pem", w.ca),
		),
		terraform...)
	return w
}

func (w *world) configure(openstack string, terraform ...string) {
	w.Config = fmt.Sprintf(
		"cluster-name: test\nopenstack: %s\nterraform:\n  subnet-id: %s\n  floating-network-id: %s\n  %s\n", openstack,
		openStack.Env["OSLAB_SUBNET_ID"], openStack.Env["OSLAB_EXTERNAL_NETWORK_ID"], strings.Join(terraform, "\n  "))
}

func (w *world) front(origin string, rewrites *[]string) *httptest.Server {
	target, err := url.Parse(origin)
	w.Must(err)
	proxy := &httputil.ReverseProxy{
		ErrorLog: log.New(io.Discard, "", 0),
		Rewrite:  func(r *httputil.ProxyRequest) { r.SetURL(target) },
		ModifyResponse: func(r *http.Response) error {
			if !strings.HasSuffix(r.Request.URL.Path, "/auth/tokens") {
				return nil
			}
			body, err := io.ReadAll(r.Body)
			r.Body.Close()
			r.Header.Del("Content-Length")
			r.Body = io.NopCloser(bytes.NewBufferString(strings.NewReplacer(*rewrites...).Replace(string(body))))
			return err
		},
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet || strings.HasSuffix(r.URL.Path, "/auth/tokens") {
			proxy.ServeHTTP(rw, r)
			return
		}
		write := r.Method + " " + r.URL.RequestURI()
		w.mu.Lock()
		w.writes = append(w.writes, write)
		around := w.around
		w.mu.Unlock()
		// The reply is held back until around is done, so that a hook can act between a write and its answer.
		reply := httptest.NewRecorder()
		forward := func() { proxy.ServeHTTP(reply, r.WithContext(context.WithoutCancel(r.Context()))) }
		if around == nil {
			forward()
		} else {
			around(write, forward)
		}
		maps.Copy(rw.Header(), reply.Header())
		rw.WriteHeader(reply.Code)
		_, _ = rw.Write(reply.Body.Bytes())
	}))
	server.Config.ErrorLog = proxy.ErrorLog
	server.StartTLS()
	w.Cleanup(server.Close)
	return server
}

func (w *world) watch(around func(write string, forward func())) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.around = around
}

// takeWrites returns the writes since the last call.
func (w *world) takeWrites() (writes []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	writes, w.writes = w.writes, nil
	return writes
}

// killAt kills Hawser once the cloud has carried out the next such write, and before the reply arrives.
func (w *world) killAt(method, path string) (wait func()) {
	var once sync.Once
	hawser := w.Hawser
	w.watch(func(write string, forward func()) {
		forward()
		if strings.HasPrefix(write, method) && strings.Contains(write, path) {
			once.Do(hawser.Kill)
		}
	})
	return func() {
		w.Helper()
		w.Eventually(func() error { return scene.Equal("killed at "+method+" "+path, hawser.Exited(), true) })
		w.watch(nil)
	}
}
