//go:build openstack

package openstack

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/test/provision/scene"
	"hawser.dev/hawser/test/sandbox"
)

// listeningPrefix starts the name of each pod that listens at its own address.
const listeningPrefix = "listening"

// runPod is the shared cluster's sandbox.KubeletOptions.Run.
func runPod(pod, address string) (stop func(), _ error) {
	if !strings.HasPrefix(pod, listeningPrefix) {
		return func() {}, nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	server := &http.Server{Handler: http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(rw, pod)
	})}
	go server.Serve(listener) //nolint:errcheck // It ends with the pod.
	return func() { _ = server.Shutdown(context.Background()) }, nil
}

// nodePort is one port of one node. Its protocol is TCP, UDP, or "health" for a Service's healthCheckNodePort.
type nodePort struct {
	node     sandbox.Node
	protocol corev1.Protocol
	number   int32
}

// runKubeProxy stands in for kube-proxy, for the namespace's Services, until the test ends.
func (w *world) runKubeProxy(k *sandbox.Kubelet) {
	open := map[string]io.Closer{}
	var running sync.WaitGroup
	w.Cleanup(func() {
		running.Wait()
		for _, socket := range open {
			socket.Close()
		}
	})
	running.Go(func() {
		for ; w.Context().Err() == nil; time.Sleep(300 * time.Millisecond) {
			var services corev1.ServiceList
			if err := w.Cluster.Client.List(w.Context(), &services, client.InNamespace(w.Namespace)); err != nil {
				continue
			}
			wanted := nodePortsOf(services.Items, k.Nodes())
			maps.DeleteFunc(open, func(key string, socket io.Closer) bool {
				_, stays := wanted[key]
				return !stays && socket.Close() == nil
			})
			for key, port := range wanted {
				if open[key] != nil {
					continue
				}
				if socket, err := port.serve(k); err == nil {
					open[key] = socket
				}
			}
		}
	})
}

func nodePortsOf(services []corev1.Service, nodes []sandbox.Node) map[string]nodePort {
	all := map[string]nodePort{}
	for _, svc := range services {
		for _, port := range append(svc.Spec.Ports, corev1.ServicePort{Protocol: "health", NodePort: svc.Spec.HealthCheckNodePort}) {
			for _, node := range nodes {
				if port.NodePort != 0 {
					all[fmt.Sprint(node.Name, port.Protocol, port.NodePort)] = nodePort{
						node,
						port.Protocol,
						port.NodePort,
					}
				}
			}
		}
	}
	return all
}

// pod returns the name of the one that the port leads to just now, or "".
func (p nodePort) pod(ctx context.Context, k *sandbox.Kubelet) string {
	address, leads := k.Resolve(p.node.IP, p.number)
	if !leads {
		return ""
	}
	reply, err := visit(ctx, "", "http://"+address)
	if err != nil {
		return ""
	}
	_, name, _ := strings.Cut(reply.body, "/")
	return name
}

func (p nodePort) serve(k *sandbox.Kubelet) (io.Closer, error) {
	address := fmt.Sprint(p.node.IP, ":", p.number)
	if p.protocol == corev1.ProtocolUDP {
		return p.serveUDP(k, address)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	type connKey struct{}
	server := &http.Server{
		ConnContext: func(ctx context.Context, c net.Conn) context.Context { return context.WithValue(ctx, connKey{}, c) },
		Handler: http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			pod := p.pod(r.Context(), k)
			if pod == "" {
				rw.WriteHeader(http.StatusServiceUnavailable)
			}
			rw.Header().Set("Node", p.node.Name)
			rw.Header().Set("Forwarded", r.Header.Get("X-Forwarded-For"))
			rw.Header().Set("Proxied", r.Context().Value(connKey{}).(*proxiedConn).header)
			_, _ = io.WriteString(rw, pod)
		}),
	}
	go server.Serve(proxiedListener{listener}) //nolint:errcheck // It ends with the port.
	return server, nil
}

func (p nodePort) serveUDP(k *sandbox.Kubelet, address string) (io.Closer, error) {
	socket, err := net.ListenPacket("udp", address)
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			_, sender, err := socket.ReadFrom(make([]byte, 64))
			if err != nil {
				return
			}
			if pod := p.pod(context.Background(), k); pod != "" {
				_, _ = socket.WriteTo([]byte(pod), sender)
			}
		}
	}()
	return socket, nil
}

// proxiedListener takes connections with a PROXY header of either version, or with none.
type proxiedListener struct{ net.Listener }

func (l proxiedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return &proxiedConn{Conn: conn, reader: bufio.NewReader(conn)}, err
}

type proxiedConn struct {
	net.Conn
	reader *bufio.Reader
	once   sync.Once
	// header is the version and the client's address, or empty.
	header string
}

func (c *proxiedConn) Read(into []byte) (int, error) {
	c.once.Do(func() {
		switch start, _ := c.reader.Peek(6); string(start) {
		case "PROXY ":
			line, _ := c.reader.ReadString('\n')
			c.header = "v1 " + strings.Fields(line)[2]
		case "\r\n\r\n\x00\r":
			fixed, _ := c.reader.Peek(16)
			size := 16 + int(binary.BigEndian.Uint16(fixed[14:]))
			if whole, _ := c.reader.Peek(size); len(whole) >= 20 {
				c.header = "v2 " + net.IP(whole[16:20]).String()
			}
			_, _ = c.reader.Discard(size)
		}
	})
	return c.reader.Read(into)
}

// visit sends one request to the port in the URL. from is the client's address, or empty.
func visit(ctx context.Context, from, url string) (answer, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	return visitor{from: from, direct: true}.do(ctx, http.MethodGet, url)
}

// sees waits until ten requests in a row show just these things. A request that fails shows "nothing".
func (w *world) sees(from, url string, shown func(answer) string, want ...string) {
	w.Helper()
	w.Eventually(func() error {
		seen := map[string]bool{}
		for range 10 {
			reply, err := visit(w.Context(), from, url)
			if err != nil {
				seen["nothing"] = true
				break
			}
			seen[shown(reply)] = true
		}
		return scene.Equal("seen at "+url, slices.Sorted(maps.Keys(seen)), want)
	})
}

// app is the name of the pod that answered, up to its first hyphen.
func app(a answer) string {
	name, _, _ := strings.Cut(a.String(), "-")
	return name
}

func header(name string) func(answer) string {
	return func(a answer) string { return a.Header.Get(name) }
}
