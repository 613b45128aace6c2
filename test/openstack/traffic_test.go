//go:build openstack

package openstack

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/test/certs"
	"hawser.dev/hawser/test/proc"
	"hawser.dev/hawser/test/provision/scene"
	"hawser.dev/hawser/test/sandbox"
)

// guarded is the setting without which the nodes' default security group drops a load balancer's requests.
const guarded = "manage-security-groups: true"

// labNodes is how many nodes the lab has ports for.
const labNodes = 5

// backends makes Services that have a ready pod and answer on every node.
func (w *world) backends(names ...string) {
	w.Helper()
	for _, name := range names {
		w.Services(name)
		w.Endpoint(name, "10.244.0.1")
		w.answer(name)
	}
}

// answer stands in for kube-proxy and the pods. The reply's body is the Service's name, and its headers say what came.
func (w *world) answer(service string) (stop func()) {
	server := &http.Server{Handler: http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		rw.Header().Set("Server", "echo")
		rw.Header().Set("Seen", fmt.Sprint(r.Method, " ", r.Host, " ", r.URL.Path, " ", r.Proto, " ", r.UserAgent()))
		rw.Header().Set("Forwarded", fmt.Sprint(r.Header["X-Forwarded-For"], r.Header["X-Forwarded-Proto"]))
		rw.Header().Set("Client", r.Header.Get("X-SSL-Client-DN"))
		rw.Header().Set("Node", fmt.Sprint(r.Context().Value(http.LocalAddrContextKey)))
		_, _ = io.WriteString(rw, service)
	})}
	port := fmt.Sprint(w.NodePort(service))
	for i := range labNodes {
		_, _, address := openStack.Node(i)
		listener, err := net.Listen("tcp", net.JoinHostPort(address, port))
		w.Must(err)
		go server.Serve(listener) //nolint:errcheck // It ends with the test.
	}
	stop = func() { server.Close() }
	w.Cleanup(stop)
	return stop
}

// runFallback runs `hawser fallback` behind a Service in Hawser's namespace, as the chart does.
func (w *world) runFallback() {
	w.Must(w.Cluster.Apply(w.Context(), w.Home, `{apiVersion: v1, kind: Service, metadata: {name: fallback},
		spec: {type: NodePort, ports: [{name: http, port: 80}, {name: error, port: 81}]}}`))
	var service corev1.Service
	w.Must(w.Cluster.Client.Get(w.Context(), client.ObjectKey{Namespace: w.Home, Name: "fallback"}, &service))
	for i := range baseNodes {
		_, _, node := openStack.Node(i)
		address := fmt.Sprint(node, ":", service.Spec.Ports[0].NodePort)
		failing := fmt.Sprint(node, ":", service.Spec.Ports[1].NodePort)
		process, err := sandbox.ExecHawser([]string{"fallback", "--listen", address, "--error-listen", failing}, nil)
		w.Must(err)
		w.Cleanup(process.Kill)
		w.Eventually(func() error { return listening(process) })
	}
	w.Config += fmt.Sprintf("  fallback-service: %s/fallback:http\n", w.Home)
	w.Args = append(w.Args, "--namespaces="+w.Home)
}

func listening(process *proc.Process) error {
	if process.Log() == "" || process.Exited() {
		return fmt.Errorf("it does not listen: %s", process.Log())
	}
	return nil
}

// visitor is a client whose every host name leads to one address.
type visitor struct {
	address string
	// direct has it dial what the URL names, in place of address.
	direct bool
	// from is its own address, or empty.
	from   string
	trust  []certs.Chain
	header http.Header
	// shows is its own certificate, if it has one. newest is the last version of TLS that it speaks, or 0.
	shows  []tls.Certificate
	newest uint16
}

type answer struct {
	*http.Response
	body string
}

// String is the name of the Service that answered, or else the status code with any target of a redirect.
func (a answer) String() string {
	if a.StatusCode == http.StatusOK {
		return a.body
	}
	return fmt.Sprint(a.StatusCode, a.Header.Get("Location"))
}

func rootsOf(chains ...certs.Chain) *x509.CertPool {
	roots := x509.NewCertPool()
	for _, chain := range chains {
		roots.AppendCertsFromPEM(chain.Root)
	}
	return roots
}

func (v visitor) do(ctx context.Context, method, url string) (answer, error) {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(v.from)}, Timeout: 5 * time.Second}
	transport := &http.Transport{
		// A reload closes idle connections, which a client that reuses one sees as a failure.
		DisableKeepAlives: true,
		TLSClientConfig: &tls.Config{
			RootCAs: rootsOf(v.trust...), MaxVersion: v.newest, GetClientCertificate: v.certificate,
		},
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			if v.direct {
				return dialer.DialContext(ctx, network, address)
			}
			_, port, _ := net.SplitHostPort(address)
			// 9000 is a Gateway's own. Any other is there to be sent in the Host header.
			if port != "443" && port != "9000" {
				port = "80"
			}
			return dialer.DialContext(ctx, network, net.JoinHostPort(v.address, port))
		},
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return answer{}, err
	}
	maps.Copy(request.Header, v.header)
	request.Header.Set("User-Agent", "visitor")
	reply, err := transport.RoundTrip(request)
	if err != nil {
		return answer{}, err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	return answer{reply, string(body)}, err
}

// certificate is shown whichever CAs the server names, so that it is the server that turns it down.
func (v visitor) certificate(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	return &append(slices.Clone(v.shows), tls.Certificate{})[0], nil
}

// get returns who answered, or the error.
func (v visitor) get(ctx context.Context, url string) string {
	reply, err := v.do(ctx, http.MethodGet, url)
	if err != nil {
		return err.Error()
	}
	return reply.String()
}

// reaches waits until each URL gets its answer.
func (w *world) reaches(v visitor, answers map[string]string) {
	w.Helper()
	w.Eventually(func() error {
		for url, want := range answers {
			if err := scene.Equal(url, v.get(w.Context(), url), want); err != nil {
				return err
			}
		}
		return nil
	})
}

// record sends requests until answers is called, which lists who has answered. A failed connection is no answer.
func (w *world) record(v visitor, url string) (answers func() []string) {
	ctx, cancel := context.WithCancel(w.Context())
	var visits sync.WaitGroup
	seen := map[string]bool{}
	visit := func() {
		if reply, err := v.do(w.Context(), http.MethodGet, url); err == nil {
			seen[reply.String()] = true
		}
	}
	visits.Go(func() {
		for ctx.Err() == nil {
			visit()
			time.Sleep(50 * time.Millisecond)
		}
		visit()
	})
	return func() []string {
		cancel()
		visits.Wait()
		return slices.Sorted(maps.Keys(seen))
	}
}

// keepVisiting sends requests until stop is called. It fails the test for any that no Service answers.
func (w *world) keepVisiting(v visitor, urls ...string) (stop func()) {
	ctx, cancel := context.WithCancel(w.Context())
	var visits sync.WaitGroup
	sent, failed := 0, map[string]int{}
	visits.Go(func() {
		for ; ctx.Err() == nil; sent++ {
			url := urls[sent%len(urls)]
			reply, err := v.do(w.Context(), http.MethodGet, url)
			if err != nil {
				failed[err.Error()]++
			} else if reply.StatusCode != http.StatusOK {
				failed[url+" "+reply.Status]++
			}
			time.Sleep(50 * time.Millisecond)
		}
	})
	return func() {
		w.Helper()
		cancel()
		visits.Wait()
		w.Logf("%d requests were sent meanwhile", sent)
		if len(failed) > 0 || sent == 0 {
			w.Errorf("of %d requests, these failed: %v", sent, failed)
		}
	}
}
