package model

import (
	"fmt"
	"slices"
)

// The keys of the listeners on the usual ports.
const HTTPKey, HTTPSKey = "http", "https"

// Listener is a port that serves HTTP or HTTPS.
type Listener struct {
	Port int  `json:"port"`
	TLS  bool `json:"tls,omitempty"`
	// Sections share the port. The first one's first certificate is for clients that send no known name.
	Sections []Section `json:"sections,omitempty"`
}

// Section is what an owner calls a listener: some of the hosts on a port, and their certificates.
type Section struct {
	Name string `json:"name"`
	Host string `json:"host,omitempty"`
	// Certificates are names among the load balancer's. Stored ones are in the cloud's own store already.
	Certificates []string `json:"certificates,omitempty"`
	Stored       []string `json:"stored,omitempty"`
}

// Key names the listener.
func (l Listener) Key() string {
	key, usual := HTTPKey, 80
	if l.TLS {
		key, usual = HTTPSKey, 443
	}
	if l.Port == usual {
		return key
	}
	return fmt.Sprintf("%s_%d", key, l.Port)
}

// HTTPListeners returns the Listeners. Where none are listed, the settings and the certificates say which of the ports
// 80 and 443 there are.
func (lb *LoadBalancer) HTTPListeners() []Listener {
	if lb.Settings.OnlyPorts {
		return nil
	}
	if len(lb.Listeners) > 0 {
		// A driver takes out a certificate that its cloud turns out not to read.
		return slices.DeleteFunc(slices.Clone(lb.Listeners), func(l Listener) bool {
			return l.TLS && len(lb.CertificatesOf(l))+len(l.Stored()) == 0
		})
	}
	var listeners []Listener
	if !lb.Settings.SkipHTTP {
		listeners = append(listeners, Listener{Port: 80})
	}
	if lb.ServesHTTPS() {
		all := Section{Stored: slices.Concat(lb.Settings.CertificateARNs, lb.Settings.CertificateRefs)}
		for _, c := range lb.Certificates {
			all.Certificates = append(all.Certificates, c.Name())
		}
		listeners = append(listeners, Listener{Port: 443, TLS: true, Sections: []Section{all}})
	}
	return listeners
}

// ListenerKeys names the listeners of every protocol. It is never nil.
func (lb *LoadBalancer) ListenerKeys() []string {
	keys := []string{}
	for _, l := range lb.HTTPListeners() {
		keys = append(keys, l.Key())
	}
	for _, port := range lb.Ports {
		keys = append(keys, port.Key())
	}
	return keys
}

// Certificate returns the certificate with this name.
func (lb *LoadBalancer) Certificate(name string) (Certificate, bool) {
	i := slices.IndexFunc(lb.Certificates, func(c Certificate) bool { return c.Name() == name })
	if i < 0 {
		return Certificate{}, false
	}
	return lb.Certificates[i], true
}

// CertificatesOf returns a listener's certificates from Secrets, each once.
func (lb *LoadBalancer) CertificatesOf(l Listener) []Certificate {
	var found []Certificate
	for _, name := range l.collect(func(s Section) []string { return s.Certificates }) {
		if c, exists := lb.Certificate(name); exists {
			found = append(found, c)
		}
	}
	return found
}

// Stored returns the ARNs or references of the listener's certificates that are in the cloud's store. It is never nil.
func (l Listener) Stored() []string { return l.collect(func(s Section) []string { return s.Stored }) }

func (l Listener) collect(of func(Section) []string) []string {
	all := []string{}
	for _, section := range l.Sections {
		for _, item := range of(section) {
			if !slices.Contains(all, item) {
				all = append(all, item)
			}
		}
	}
	return all
}
