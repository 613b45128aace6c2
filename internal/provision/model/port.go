package model

import (
	"fmt"
	"iter"
	"slices"
	"strings"
)

// Port is a TCP or UDP listener. One without a backend closes each connection.
type Port struct {
	Protocol Protocol `json:"protocol"`
	Port     int      `json:"port"`
	Backend  Backend  `json:"backend"`
	// Owner is the name of the owner that asks for the port.
	Owner string `json:"ingress"`

	// Mode is empty for a listener that passes bytes on as they come.
	Mode PortMode `json:"mode,omitempty"`
	// These are for EndsTLS. Certificate is a name among the load balancer's. Stored lists those in the cloud's own
	// store, with spaces between them.
	Certificate string `json:"certificate,omitempty"`
	Stored      string `json:"stored,omitempty"`
}

// PortMode is what a TCP listener does to the bytes.
type PortMode string

// The modes.
const (
	EndsTLS   PortMode = "TLS"
	ReadsHTTP PortMode = "HTTP"
)

// Key names the listener. A TCP listener keeps its key when it takes UDP as well.
func (p Port) Key() string {
	transport := TCP
	if p.Protocol == UDP {
		transport = UDP
	}
	return fmt.Sprintf("%s_%d", strings.ToLower(string(transport)), p.Port)
}

// Listener describes the port as one that has certificates.
func (p Port) Listener() Listener {
	section := Section{Certificates: strings.Fields(p.Certificate), Stored: strings.Fields(p.Stored)}
	return Listener{Port: p.Port, TLS: p.Mode == EndsTLS, Sections: []Section{section}}
}

// TLSListeners yields, by key, each listener that ends TLS and has a certificate for that.
func (lb *LoadBalancer) TLSListeners() iter.Seq2[string, Listener] {
	return func(yield func(string, Listener) bool) {
		for _, l := range lb.HTTPListeners() {
			if l.TLS && !yield(l.Key(), l) {
				return
			}
		}
		for _, port := range lb.Ports {
			l := port.Listener()
			if l.TLS && len(lb.CertificatesOf(l))+len(l.Stored()) > 0 && !yield(port.Key(), l) {
				return
			}
		}
	}
}

// Port returns the TCP or UDP listener with this key.
func (lb *LoadBalancer) Port(key string) (Port, bool) {
	i := slices.IndexFunc(lb.Ports, func(p Port) bool { return p.Key() == key })
	if i < 0 {
		return Port{}, false
	}
	return lb.Ports[i], true
}

// Monitor is the timing of health checks. A field that is 0 leaves it to the class.
type Monitor struct {
	// Interval and Timeout are in seconds.
	Interval int `json:"interval,omitempty"`
	Timeout  int `json:"timeout,omitempty"`
	// Healthy and Unhealthy are how many checks in a row change a member's state.
	Healthy   int `json:"healthy,omitempty"`
	Unhealthy int `json:"unhealthy,omitempty"`
}
