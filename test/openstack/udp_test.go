//go:build openstack

package openstack

import (
	"fmt"
	"maps"
	"net"
	"slices"
	"testing"
	"time"

	"hawser.dev/hawser/test/provision/scene"
)

// answerUDP stands in for kube-proxy and the pods on one node. Each reply is the node's name.
func (w *world) answerUDP(node, nodePort int) (stop func()) {
	_, _, address := openStack.Node(node)
	socket, err := net.ListenPacket("udp", fmt.Sprint(address, ":", nodePort))
	w.Must(err)
	go func() {
		for {
			_, sender, err := socket.ReadFrom(make([]byte, 64))
			if err != nil {
				return
			}
			_, _ = socket.WriteTo(fmt.Append(nil, "node-", node), sender)
		}
	}()
	stop = func() { socket.Close() }
	w.Cleanup(stop)
	return stop
}

// askUDP sends one datagram from a new port, and returns the reply or "nothing".
func (w *world) askUDP(address string) string {
	socket, err := net.Dial("udp", address)
	w.Must(err)
	defer socket.Close()
	w.Must(socket.SetDeadline(time.Now().Add(time.Second)))
	_, err = socket.Write([]byte("who?"))
	w.Must(err)
	reply := make([]byte, 64)
	n, err := socket.Read(reply)
	if err != nil {
		return "nothing"
	}
	return string(reply[:n])
}

// answersUDP waits until ten datagrams in a row get these replies and no other.
func (w *world) answersUDP(address string, want ...string) {
	w.Helper()
	w.Eventually(func() error {
		seen := map[string]bool{}
		for range 10 {
			seen[w.askUDP(address)] = true
		}
		return scene.Equal("replies from "+address, slices.Sorted(maps.Keys(seen)), want)
	})
}

func TestDatagramsReachTheNodesThatPassTheirChecks(t *testing.T) {
	const nodePort = 30153
	w := newWorld(
		t,
		guarded,
		"create-monitor: true",
		"monitor-delay: 3",
		"monitor-timeout: 1",
		"monitor-max-retries: 1",
	)
	w.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: dns},
		spec: {type: NodePort, ports: [{name: dns, port: 53, protocol: UDP, nodePort: %d}]}}`, nodePort))
	w.Apply(`{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4,
		metadata: {name: dns, labels: {kubernetes.io/service-name: dns}},
		endpoints: [{addresses: [10.244.0.1]}], ports: [{name: dns, port: 53, protocol: UDP}]}`)
	w.answerUDP(0, nodePort)
	stop := w.answerUDP(1, nodePort)
	w.ConfigMap(w.Namespace, "udp", map[string]string{"53": "dns:53"})
	w.backends("web")
	w.Ingress("web", map[string]string{scene.Legacy + "udp-configmap": "udp"}, "default web")
	w.Start()
	address := w.Address("web") + ":53"
	w.answersUDP(address, "node-0", "node-1")

	stop()
	w.answersUDP(address, "node-0")

	w.Annotate("web", map[string]any{scene.Legacy + "udp-configmap": nil})
	w.answersUDP(address, "nothing")
}
