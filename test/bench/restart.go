package main

import (
	"context"

	"hawser.dev/hawser/test/elbsim"
)

func runRestart(ctx context.Context, set settings, c controller) (measurement, error) {
	return inWorld(ctx, c, func(w *world) (measurement, error) {
		if err := w.populate(ctx, set.size(300, 20), 3, elbsim.GroupOptions{}); err != nil {
			return measurement{}, err
		}
		if _, err := w.startAndSettle(ctx); err != nil {
			return measurement{}, err
		}
		var rounds []float64
		for round := range set.size(3, 1) {
			seconds, err := w.timeRestart(ctx, round)
			if err != nil {
				return measurement{}, err
			}
			rounds = append(rounds, seconds)
		}
		return measurement{Values: values{"last": median(rounds)}}, nil
	})
}

func (w *world) timeRestart(ctx context.Context, round int) (float64, error) {
	if err := w.running.Stop(); err != nil {
		return 0, err
	}
	const losers = 5
	var changes []change
	for i := range losers {
		// Spread evenly by name, so that no order of work is favoured.
		s := w.bound[(2*i+1)*len(w.bound)/(2*losers)+round]
		p, c, err := s.terminateOldest(ctx)
		if err != nil {
			return 0, err
		}
		if err := s.remove(ctx, p); err != nil {
			return 0, err
		}
		changes = append(changes, c)
	}
	if err := sleep(ctx, refillTime); err != nil {
		return 0, err
	}
	if err := w.start(); err != nil {
		return 0, err
	}
	waited, err := w.awaitCalls(ctx, w.started, changes)
	if err != nil {
		return 0, err
	}
	_, err = w.awaitQuiet(ctx)
	return waited.end(), err
}
