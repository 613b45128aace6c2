package main

import (
	"context"
	"time"

	"hawser.dev/hawser/test/elbsim"
)

func runLatency(ctx context.Context, set settings, c controller) (measurement, error) {
	return inWorld(ctx, c, func(w *world) (measurement, error) {
		if err := w.populate(ctx, 1, 6, elbsim.GroupOptions{}); err != nil {
			return measurement{}, err
		}
		if _, err := w.startAndSettle(ctx); err != nil {
			return measurement{}, err
		}
		v, err := w.replacePods(ctx, set.size(30, 5))
		return measurement{Values: v}, err
	})
}

// replaceEvery replaces pods of the first Service one at a time, with a change every 300 ms.
func (w *world) replaceEvery(ctx context.Context, count int) (changes []change, origin time.Time, _ error) {
	const interval = 300 * time.Millisecond
	s, origin := w.bound[0], time.Now()
	for i := range count {
		at := origin.Add(time.Duration(2*i) * interval)
		// The writes that call for nothing fall halfway between the two that do.
		replaced, err := s.replaceOldest(ctx, at, at.Add(interval/2), at.Add(interval), at.Add(interval*3/2))
		if err != nil {
			return nil, origin, err
		}
		changes = append(changes, replaced...)
	}
	return changes, origin, nil
}

// replacePods times the calls that follow from replaceEvery.
func (w *world) replacePods(ctx context.Context, count int) (values, error) {
	changes, origin, err := w.replaceEvery(ctx, count)
	if err != nil {
		return nil, err
	}
	waited, err := w.awaitCalls(ctx, origin, changes)
	if err != nil {
		return nil, err
	}
	var writeTimes []float64
	for _, c := range changes {
		writeTimes = append(writeTimes, c.took.Seconds())
	}
	return values{
		"floor":      1000 * (median(writeTimes) + roundTrip.Seconds()/2),
		"deregister": 1000 * median(waited.lengths(elbsim.DeregisterTargets)),
		"register":   1000 * median(waited.lengths(elbsim.RegisterTargets)),
	}, nil
}

// replaceOldest takes a pod and its successor through their lives, each step at a given time.
func (s *service) replaceOldest(ctx context.Context, terminate, add, ready, remove time.Time) ([]change, error) {
	var old, successor *pod
	changes := make([]change, 2)
	for _, step := range []struct {
		at time.Time
		do func() error
	}{
		{terminate, func() (err error) { old, changes[0], err = s.terminateOldest(ctx); return err }},
		{add, func() (err error) { successor, err = s.addPod(ctx, old.slice, false); return err }},
		{ready, func() (err error) { changes[1], err = s.makeReady(ctx, successor); return err }},
		{remove, func() error { return s.remove(ctx, old) }},
	} {
		if err := sleepUntil(ctx, step.at); err != nil {
			return nil, err
		}
		if err := step.do(); err != nil {
			return nil, err
		}
	}
	return changes, nil
}
