package main

import (
	"context"
	"errors"
	"slices"
	"strings"
	"syscall"
	"time"

	"hawser.dev/hawser/test/elbsim"
)

func runFailover(ctx context.Context, set settings, c controller) (measurement, error) {
	c.start = func(w *world) (*instance, error) { return launchHawser(w, "--leader-elect") }
	return inWorld(ctx, c, func(w *world) (measurement, error) {
		if err := w.populate(ctx, 10, 6, elbsim.GroupOptions{}); err != nil {
			return measurement{}, err
		}
		if err := w.start(); err != nil {
			return measurement{}, err
		}
		if err := w.awaitLog(ctx, "leading"); err != nil {
			return measurement{}, err
		}
		v := values{}
		for key, signal := range map[string]syscall.Signal{"stop": syscall.SIGTERM, "kill": syscall.SIGKILL} {
			var rounds []float64
			for _, s := range w.bound[:set.size(5, 1)] {
				seconds, err := w.timeFailover(ctx, signal, s)
				if err != nil {
					return measurement{}, err
				}
				rounds = append(rounds, seconds)
			}
			v[key+"Median"], v[key+"Max"] = median(rounds), slices.Max(rounds)
		}
		return measurement{Values: v}, nil
	})
}

// timeFailover starts a standby, ends the leader, and times the deregistration of a pod that leaves then.
func (w *world) timeFailover(ctx context.Context, signal syscall.Signal, s *service) (float64, error) {
	leader := w.running
	defer leader.Kill()
	if err := w.start(); err != nil {
		return 0, err
	}
	if err := w.awaitLog(ctx, "starting"); err != nil {
		return 0, err
	}
	if err := sleep(ctx, 3*time.Second); err != nil {
		return 0, err
	}
	origin := time.Now()
	if err := leader.Signal(signal); err != nil {
		return 0, err
	}
	<-leader.Done()
	_, c, err := s.terminateOldest(ctx)
	if err != nil {
		return 0, err
	}
	waited, err := w.awaitCalls(ctx, origin, []change{c})
	return waited.end(), err
}

func (w *world) awaitLog(ctx context.Context, text string) error {
	return w.await(ctx, func() error {
		if !strings.Contains(w.running.Log(), text) {
			return errors.New("the log does not say " + text)
		}
		return nil
	})
}
