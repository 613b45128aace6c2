package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"hawser.dev/hawser/test/edge"
	"hawser.dev/hawser/test/elbsim"
)

// balancer is a real HAProxy, and the times at which it logged a change to each server.
type balancer struct {
	*edge.HAProxy
	mu      sync.Mutex
	changed map[serverChange]time.Time
}

type serverChange struct {
	action elbsim.Action
	// server is the end of its name: its address and port.
	server string
}

// behindHAProxy measures in a world whose Services each fill a backend.
func behindHAProxy(
	ctx context.Context, c controller, backends, pods int, measure func(*world, *balancer) (values, error),
) (values, error) {
	m, err := inWorld(ctx, c, func(w *world) (measurement, error) {
		logPath := filepath.Join(w.cluster.Dir, "log.sock")
		log, err := net.ListenPacket("unixgram", logPath)
		if err != nil {
			return measurement{}, err
		}
		defer log.Close()
		sections := "global\n  log " + logPath + " format raw local0\n"
		for i := range backends {
			sections += fmt.Sprintf("backend bound-%04d\n  log global\n", i)
		}
		b := &balancer{changed: map[serverChange]time.Time{}}
		if b.HAProxy, err = edge.Start(ctx, edge.Options{Sections: sections}); err != nil {
			return measurement{}, err
		}
		defer b.Remove()
		go b.follow(log)
		if err := w.fill(ctx, b, backends, pods); err != nil {
			return measurement{}, err
		}
		v, err := measure(w, b)
		return measurement{Values: v}, err
	})
	return m.Values, err
}

func (b *balancer) follow(log net.PacketConn) {
	buffer := make([]byte, 4096)
	for {
		size, _, err := log.ReadFrom(buffer)
		if err != nil {
			return
		}
		now, line := time.Now(), string(buffer[:size])
		_, name, _ := strings.Cut(line, "/hawser_")
		name, _, _ = strings.Cut(name, " ")
		_, server, _ := strings.Cut(name, "_")
		b.mu.Lock()
		if strings.Contains(line, "leaving forced maintenance") {
			b.changed[serverChange{elbsim.RegisterTargets, server}] = now
		} else if strings.Contains(line, "for maintenance") {
			b.changed[serverChange{elbsim.DeregisterTargets, server}] = now
		}
		b.mu.Unlock()
	}
}

// fill binds a Service to each backend, starts Hawser, and waits until every server is up.
func (w *world) fill(ctx context.Context, b *balancer, backends, pods int) error {
	w.bound = make([]*service, backends)
	err := forEach(ctx, backends, func(ctx context.Context, i int) (err error) {
		name := fmt.Sprintf("bound-%04d", i)
		if w.bound[i], err = w.addService(ctx, name, pods, elbsim.IPTargets); err != nil {
			return err
		}
		w.bound[i].group = &elbsim.Group{} // Its changes are in no group.
		return errors.Join(w.bound[i].createPods(ctx), w.cluster.Apply(ctx, namespace, fmt.Sprintf(`
apiVersion: hawser.dev/v1beta1
kind: TargetBinding
metadata: {name: %[1]s}
spec: {service: {name: %[1]s}, haproxy: {name: edge, backend: %[1]s}}
`, name)))
	})
	// Pods' addresses are never dialled, so each check goes to HAProxy's own frontend.
	host, port, _ := net.SplitHostPort(b.Frontend)
	config := filepath.Join(w.cluster.Dir, "config.yaml")
	text := fmt.Appendf(nil, "haproxy: {edge: {nodes: [%q], server-options: addr %s port %s}}", b.Node(), host, port)
	if err := errors.Join(err, os.WriteFile(config, text, 0o600)); err != nil {
		return err
	}
	if w.running, err = launchHawser(w, "--leader-elect=false", "--config="+config); err != nil {
		return err
	}
	if err := w.await(ctx, func() error { return b.serves(ctx, backends*pods) }); err != nil {
		return err
	}
	// Hawser reads a pool with new servers within this time, and then knows that they are up.
	if err := sleep(ctx, 6*time.Second); err != nil {
		return err
	}
	_, err = w.awaitQuiet(ctx)
	return err
}

func (b *balancer) serves(ctx context.Context, want int) error {
	servers, err := edge.Servers(ctx, b.Socket, "")
	up := slices.DeleteFunc(servers, func(s edge.Server) bool { return !strings.HasPrefix(s.Status, "UP") })
	if err == nil && len(up) != want {
		return fmt.Errorf("%d of %d servers are up", len(up), want)
	}
	return err
}

func runHAProxy(ctx context.Context, set settings, c controller) (measurement, error) {
	all := values{}
	for name, size := range map[string]int{"small": 10, "large": set.size(1000, 20)} {
		v, err := behindHAProxy(ctx, c, 1, size, func(w *world, b *balancer) (values, error) {
			return w.timeServerChanges(ctx, b, set.size(20, 2))
		})
		if err != nil {
			return measurement{}, err
		}
		all.include(name, v)
	}
	backends := set.size(200, 5)
	v, err := behindHAProxy(ctx, c, backends, 10, func(_ *world, b *balancer) (values, error) {
		return b.timeRefills(ctx, backends*10, set.size(5, 1))
	})
	all.include("refill", v)
	return measurement{Values: all}, err
}

func (w *world) timeServerChanges(ctx context.Context, b *balancer, count int) (values, error) {
	changes, _, err := w.replaceEvery(ctx, count)
	if err != nil {
		return nil, err
	}
	var over map[elbsim.Action][]float64
	err = w.await(ctx, func() error {
		b.mu.Lock()
		defer b.mu.Unlock()
		over = map[elbsim.Action][]float64{}
		for _, c := range changes {
			at, logged := b.changed[serverChange{c.action, fmt.Sprint(c.target.ID, "_", c.target.Port)}]
			if !logged {
				return fmt.Errorf("HAProxy has not logged %s of %s", c.action, c.target)
			}
			over[c.action] = append(over[c.action], 1000*(at.Sub(c.at)-c.took).Seconds())
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return values{
		"deregister": median(over[elbsim.DeregisterTargets]), "register": median(over[elbsim.RegisterTargets]),
	}, nil
}

func (b *balancer) timeRefills(ctx context.Context, servers, rounds int) (values, error) {
	var took []float64
	for range rounds {
		if err := b.Reload(ctx); err != nil {
			return nil, err
		}
		began := time.Now()
		for b.serves(ctx, servers) != nil {
			if err := sleep(ctx, 50*time.Millisecond); err != nil {
				return nil, err
			}
		}
		took = append(took, time.Since(began).Seconds())
		if err := sleep(ctx, 3*time.Second); err != nil {
			return nil, err
		}
	}
	return values{"median": median(took), "max": slices.Max(took)}, nil
}
