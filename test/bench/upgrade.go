package main

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"hawser.dev/hawser/test/elbsim"
)

func runUpgrade(ctx context.Context, set settings, c controller) (measurement, error) {
	return inWorld(ctx, c, func(w *world) (measurement, error) {
		if err := w.prepareUpgrade(ctx, set); err != nil {
			return measurement{}, err
		}
		return w.upgrade(ctx, set)
	})
}

func (w *world) prepareUpgrade(ctx context.Context, set settings) error {
	if err := w.populate(ctx, set.size(100, 30), 6, elbsim.GroupOptions{}); err != nil {
		return err
	}
	if _, err := w.startAndSettle(ctx); err != nil {
		return err
	}
	return sleep(ctx, refillTime-quietTime)
}

func (w *world) upgrade(ctx context.Context, set settings) (measurement, error) {
	const podsPerWave, readyAfter = 30, 5 * time.Second
	origin := time.Now()
	var changes []change
	var late time.Duration
	for wave := range set.size(6, 1) {
		at := origin.Add(time.Duration(wave) * 10 * time.Second)
		replaced := make([][]change, podsPerWave)
		err := forEach(ctx, podsPerWave, func(ctx context.Context, i int) (err error) {
			s := w.bound[(wave*podsPerWave+i)%len(w.bound)]
			replaced[i], err = s.replaceOldest(ctx, at, at.Add(time.Second), at.Add(readyAfter), at.Add(7*time.Second))
			return err
		})
		if err != nil {
			return measurement{}, err
		}
		for _, pair := range replaced {
			late = max(late, pair[0].at.Sub(at), pair[1].at.Sub(at.Add(readyAfter)))
			changes = append(changes, pair...)
		}
	}
	waited, err := w.awaitCalls(ctx, origin, changes)
	if err != nil {
		return measurement{}, err
	}
	leaving, joining := waited.lengths(elbsim.DeregisterTargets), waited.lengths(elbsim.RegisterTargets)
	calls := w.sim.Calls().Since(origin)
	return measurement{Waits: waited, Values: values{
		"deregisterMean": mean(leaving),
		"deregisterMax":  slices.Max(leaving),
		"registerMean":   mean(joining),
		"registerMax":    slices.Max(joining),
		"converged":      waited.end(),
		"late":           late.Seconds(),
		"writes":         float64(len(calls.Writes())),
		"throttled":      float64(len(calls.Where(elbsim.Call.Throttled))),
	}}, nil
}

func runStress(ctx context.Context, set settings, c controller) (measurement, error) {
	slow, shared := newSim(), newSim()
	defer slow.Close()
	defer shared.Close()
	slow.Configure(func(o *elbsim.Options) { o.Reads = elbsim.Bucket{Burst: 40, PerSecond: 10} })

	// The two that share buckets must begin together, or they would not compete.
	var pair sync.WaitGroup
	pair.Add(2)
	var mu sync.Mutex
	all := values{}
	group, ctx := errgroup.WithContext(ctx)
	for name, sim := range map[string]*elbsim.Sim{"slowReads": slow, "first": shared, "second": shared} {
		group.Go(func() error {
			arrive := func() {}
			if sim == shared {
				arrive = sync.OnceFunc(pair.Done)
			}
			defer arrive()
			m, err := inWorldOn(ctx, sim, c, func(w *world) (measurement, error) {
				if err := w.prepareUpgrade(ctx, set); err != nil {
					return measurement{}, err
				}
				arrive()
				pair.Wait()
				return w.upgrade(ctx, set)
			})
			mu.Lock()
			defer mu.Unlock()
			all.include(name, m.Values)
			return err
		})
	}
	return measurement{Values: all}, group.Wait()
}
