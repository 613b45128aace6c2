package main

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/sandbox"
)

const (
	namespace = "default"
	nodeCount = 10
	roundTrip = 50 * time.Millisecond
	// quietTime without a write means that a controller has settled.
	quietTime = 2 * time.Second
	// refillTime fills an empty bucket of either kind.
	refillTime = 5 * time.Second
)

// AWS's default limits for one account in one region.
var (
	writeBudget = elbsim.Bucket{Burst: 20, PerSecond: 4}
	readBudget  = elbsim.Bucket{Burst: 200, PerSecond: 50}
)

func newSim() *elbsim.Sim {
	return elbsim.New(elbsim.Options{Latency: roundTrip, Writes: writeBudget, Reads: readBudget})
}

// world is one cluster with one controller in it.
type world struct {
	cluster    *sandbox.Cluster
	sim        *elbsim.Sim
	controller controller
	running    *instance
	// started is when running was.
	started time.Time
	nodes   []sandbox.Node
	bound   []*service
	// podSleep is the preStop sleep of every pod.
	podSleep time.Duration

	mu     sync.Mutex
	lastIP netip.Addr
}

// inWorld runs a measurement in a new world, with a simulator of its own.
func inWorld(ctx context.Context, c controller, measure func(*world) (measurement, error)) (measurement, error) {
	sim := newSim()
	defer sim.Close()
	return inWorldOn(ctx, sim, c, measure)
}

func inWorldOn(
	ctx context.Context, sim *elbsim.Sim, c controller, measure func(*world) (measurement, error),
) (measurement, error) {
	cluster, err := sandbox.Start(ctx,
		sandbox.Options{CRDs: []string{sandbox.HawserCRDs, sandbox.TargetGroupBindingCRDs}})
	if err != nil {
		return measurement{}, err
	}
	defer cluster.Stop()
	w := &world{cluster: cluster, sim: sim, controller: c, lastIP: netip.MustParseAddr("10.0.2.0")}
	if err := w.addNodes(ctx, nodeCount); err != nil {
		return measurement{}, err
	}
	m, err := measure(w)
	if w.running != nil {
		w.running.Kill()
		if err != nil {
			err = fmt.Errorf("%w\nthe controller's log ends:\n%s", err, w.running.Tail(15))
		}
	}
	return m, err
}

// addNodes brings the cluster to so many nodes.
func (w *world) addNodes(ctx context.Context, total int) error {
	added := make([]sandbox.Node, total-len(w.nodes))
	err := forEach(ctx, len(added), func(ctx context.Context, i int) error {
		n := len(w.nodes) + i
		node := sandbox.Node{
			Name: fmt.Sprintf("node-%d", n), IP: fmt.Sprintf("10.0.%d.%d", 128+n/250, n%250+1),
			InstanceID: fmt.Sprintf("i-%017x", n+1), Zone: "eu-west-1a",
		}
		node.ProviderID = "aws:///" + node.Zone + "/" + node.InstanceID
		w.sim.AddInstance(elbsim.Instance{ID: node.InstanceID, IP: node.IP})
		added[i] = node
		return w.cluster.Client.Create(ctx, node.Object())
	})
	w.nodes = append(w.nodes, added...)
	return err
}

func (w *world) nextIP() netip.Addr {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lastIP = w.lastIP.Next()
	return w.lastIP
}

// populate adds bound Services whose groups already hold their targets.
func (w *world) populate(ctx context.Context, services, pods int, opts elbsim.GroupOptions) error {
	added := make([]*service, services)
	err := forEach(ctx, services, func(ctx context.Context, i int) (err error) {
		added[i], err = w.addService(ctx, fmt.Sprintf("bound-%04d", len(w.bound)+i), pods, opts.Type)
		if err != nil {
			return err
		}
		s := added[i]
		if err := s.createPods(ctx); err != nil {
			return err
		}
		if err := s.bind(ctx, opts); err != nil {
			return err
		}
		s.group.Register(s.wanted()...)
		return nil
	})
	w.bound = append(w.bound, added...)
	return err
}

func forEach(ctx context.Context, n int, do func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(30)
	for i := range n {
		group.Go(func() error { return do(ctx, i) })
	}
	return group.Wait()
}

func (w *world) start() (err error) {
	w.started = time.Now()
	w.running, err = w.controller.start(w)
	return err
}

// await polls slowly, to leave the CPU to the controller. Times come from the call log.
func (w *world) await(ctx context.Context, check func() error) error {
	for {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-w.running.Done():
			return fmt.Errorf("the controller exited: %w", err)
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ctx.Err(), err)
		case <-time.After(250 * time.Millisecond):
		}
	}
}

// converged checks that every group holds just its wanted targets.
func (w *world) converged() error {
	for _, s := range w.bound {
		var want []string
		for _, target := range s.wanted() {
			want = append(want, target.String())
		}
		if err := s.group.Holds(want...); err != nil {
			return err
		}
	}
	return nil
}

func (w *world) startAndSettle(ctx context.Context) (time.Duration, error) {
	if err := w.start(); err != nil {
		return 0, err
	}
	return w.settle(ctx)
}

// settle waits until the controller has taken over every group and fallen quiet, and returns how
// long it was busy.
func (w *world) settle(ctx context.Context) (time.Duration, error) {
	err := w.await(ctx, func() error {
		read := w.firstReads()
		for _, s := range w.bound {
			if read[s.group.ARN].IsZero() {
				return fmt.Errorf("the group of %s was never read", s.name)
			}
		}
		return w.converged()
	})
	if err != nil {
		return 0, err
	}
	since, err := w.awaitQuiet(ctx)
	return since.Sub(w.started), err
}

// firstReads returns when the controller first read each group.
func (w *world) firstReads() map[string]time.Time {
	first := map[string]time.Time{}
	for _, call := range slices.Backward(w.sim.Calls().Since(w.started).Of(elbsim.DescribeTargetHealth).Applied()) {
		first[call.Group] = call.Time
	}
	return first
}

// awaitQuiet returns when the last write was seen.
func (w *world) awaitQuiet(ctx context.Context) (since time.Time, err error) {
	var last string
	err = w.await(ctx, func() error {
		writes, err := w.kubernetesWrites(ctx)
		if err != nil {
			return err
		}
		if now := fmt.Sprint(writes, len(w.sim.Calls().Writes())); now != last {
			last, since = now, time.Now()
		}
		if time.Since(since) < quietTime {
			return fmt.Errorf("the controller never stops writing for %s", quietTime)
		}
		return nil
	})
	return since, err
}

func sleepUntil(ctx context.Context, t time.Time) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(time.Until(t)):
		return nil
	}
}

func sleep(ctx context.Context, d time.Duration) error { return sleepUntil(ctx, time.Now().Add(d)) }
