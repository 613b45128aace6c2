package elbsim

import (
	"cmp"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"slices"
	"time"
)

// TargetHeader names, in each reply of a load balancer, the "id:port" that it chose.
const TargetHeader = "X-Elbsim-Target"

// newClient opens a connection for each request, so that each one shows whether a target listens.
func newClient() *http.Client {
	// A real pod that is gone does not refuse a connection, but leaves it unanswered.
	dialer := &net.Dialer{Timeout: 10 * time.Second}
	transport := &http.Transport{DisableKeepAlives: true, DialContext: dialer.DialContext}
	return &http.Client{Transport: transport, Timeout: 30 * time.Second}
}

// URL returns the loopback address of the group's load balancer. It answers 502 if the target it
// chose does not listen, 503 if it has no target, and 504 if no rule lets it in.
func (g *Group) URL() string {
	g.sim.mu.Lock()
	defer g.sim.mu.Unlock()
	g.listen()
	return "http://" + g.address
}

func (g *Group) listen() {
	if g.address == "" {
		g.address = g.sim.listen(http.HandlerFunc(g.forward)).Listener.Addr().String()
	}
}

// AddVM starts a server that stands in for a machine outside the cluster, and registers it by hand.
func (g *Group) AddVM(target Target) {
	g.sim.mu.Lock()
	server := g.sim.listen(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "vm/"+target.ID)
	}))
	g.sim.vms[g.withPort(target).key()] = server.Listener.Addr().String()
	g.sim.mu.Unlock()
	g.Register(target)
}

// backend returns the stand-in for a target. Only a loopback or Reachable address is ever dialled.
func (s *Sim) backend(t Target) (string, bool) {
	s.mu.Lock()
	address, ok := s.vms[t.key()]
	backends, reachable := s.opts.Backends, s.opts.Reachable
	s.mu.Unlock()
	if !ok && backends != nil {
		address, ok = backends(t.ID, t.Port)
	}
	parsed, err := netip.ParseAddrPort(address)
	return address, ok && err == nil && (parsed.Addr().IsLoopback() || reachable.Contains(parsed.Addr()))
}

func (g *Group) forward(w http.ResponseWriter, r *http.Request) {
	target, ok := g.choose()
	if !ok {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	w.Header().Set(TargetHeader, target.String())
	if !g.carries(target) {
		w.WriteHeader(http.StatusGatewayTimeout)
		return
	}
	address, ok := g.sim.backend(target)
	if !ok {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	proxy := httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: address}) },
		Transport:    g.sim.client.Transport,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}
	proxy.ServeHTTP(w, r)
}

// choose takes turns among the targets in service. With none, it fails open to the unhealthy ones.
func (g *Group) choose() (Target, bool) {
	g.sim.mu.Lock()
	defer g.sim.mu.Unlock()
	now := time.Now()
	var serving, unhealthy []Target
	for target, m := range g.members {
		switch health := g.health(target, m, now); {
		case g.override(m) != noOverride:
		case health.inService() || now.Before(m.trafficUntil):
			serving = append(serving, target)
		case health.State == Unhealthy:
			unhealthy = append(unhealthy, target)
		}
	}
	if len(serving) == 0 {
		serving = unhealthy
	}
	if len(serving) == 0 {
		return Target{}, false
	}
	slices.SortFunc(serving, compareTargets)
	g.turn++
	return serving[g.turn%len(serving)], true
}

func (g *Group) keepProbing(interval time.Duration) {
	for g.sim.sleep(interval); g.sim.life.Err() == nil; g.sim.sleep(interval) {
		g.sim.mu.Lock()
		port := g.opts.HealthCheckPort
		registered := map[Target]time.Time{}
		for target, m := range g.members {
			if m.deregistered.IsZero() {
				registered[target] = m.registered
			}
		}
		g.sim.mu.Unlock()
		for target, since := range registered {
			g.recordProbe(target, since, g.sim.probe(Target{ID: target.ID, Port: cmp.Or(port, target.Port)}))
		}
	}
}

func (s *Sim) probe(t Target) Health {
	address, ok := s.backend(t)
	if !ok {
		return Health{Unhealthy, "Target.Timeout"}
	}
	resp, err := s.client.Get("http://" + address)
	if err != nil {
		return Health{Unhealthy, "Target.FailedHealthChecks"}
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return Health{Unhealthy, "Target.ResponseCodeMismatch"}
	}
	return Health{State: Healthy}
}

// recordProbe makes a target healthy after one pass, and unhealthy after two failures in a row.
func (g *Group) recordProbe(target Target, registered time.Time, result Health) {
	g.sim.mu.Lock()
	defer g.sim.mu.Unlock()
	m, ok := g.members[target]
	if !ok || !m.registered.Equal(registered) {
		return
	}
	m.failedProbes++
	if result.State == Healthy {
		m.failedProbes = 0
	}
	if m.failedProbes != 1 && m.probed != result {
		g.beforeChange(time.Now())
		m.probed = result
	}
	g.members[target] = m
}
