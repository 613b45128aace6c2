package conformance

import (
	"io"
	"net"
	"time"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
)

// Where the suite's Services expect its servers.
const (
	echoPort    = "3000"
	udpEchoPort = "8080"
	dnsPort     = "53"
)

// leadStreams leads the connections for a pod's echo server to another address.
func leadStreams(podIP, to string) (io.Closer, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(podIP, echoPort))
	if err == nil {
		go forward(listener, to)
	}
	return listener, err
}

func forward(listener net.Listener, to string) {
	for {
		in, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer in.Close()
			out, err := net.Dial("tcp", to)
			if err != nil {
				return
			}
			go func() {
				_, _ = io.Copy(out, in) // Either side may hang up.
				out.Close()
			}()
			_, _ = io.Copy(in, out)
		}()
	}
}

// leadDatagrams does the same for the UDP echo server, which sends one reply to each datagram.
func leadDatagrams(podIP, to string) (io.Closer, error) {
	socket, err := net.ListenPacket("udp", net.JoinHostPort(podIP, udpEchoPort))
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			datagram := make([]byte, 2048)
			n, sender, err := socket.ReadFrom(datagram)
			if err != nil {
				return
			}
			go func() {
				if reply, err := exchange(to, datagram[:n]); err == nil {
					_, _ = socket.WriteTo(reply, sender)
				}
			}()
		}
	}()
	return socket, nil
}

func exchange(address string, datagram []byte) ([]byte, error) {
	socket, err := net.Dial("udp", address)
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	_ = socket.SetDeadline(time.Now().Add(5 * time.Second))
	if _, err := socket.Write(datagram); err != nil {
		return nil, err
	}
	reply := make([]byte, 2048)
	n, err := socket.Read(reply)
	return reply[:n], err
}

// startDNS stands in for CoreDNS, of which the suite asks only that a reply comes back. Each is empty.
func startDNS(pod corev1.Pod) (stop func(), _ error) {
	socket, err := net.ListenPacket("udp", net.JoinHostPort(pod.Status.PodIP, dnsPort))
	if err != nil {
		return nil, err
	}
	answer := func(out dns.ResponseWriter, query *dns.Msg) { _ = out.WriteMsg(new(dns.Msg).SetReply(query)) }
	go dns.ActivateAndServe(nil, socket, dns.HandlerFunc(answer)) //nolint:errcheck // It ends with the pod.
	return func() { socket.Close() }, nil
}
