// Demo shows Hawser at work on a local control plane, a real HAProxy and a simulated AWS, and exits with status 0
// only if each step was verified. With -sandbox it leaves the control plane and that AWS up to try things in.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	leaveUp := flag.Bool("sandbox", false, "start the environment and leave it up, in place of the tour")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := play(ctx, os.Getenv(roleVariable), *leaveUp)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "\nFailed:", err)
		os.Exit(1)
	}
}

func play(ctx context.Context, role string, leaveUp bool) error {
	switch {
	case role == podRole:
		return servePod(flag.Arg(0), flag.Arg(1))
	case role == trialRole:
		return setUpNetwork()
	case role == tourRole:
		if err := setUpNetwork(); err != nil {
			return err
		}
		return run(ctx, true, false)
	case leaveUp:
		return run(ctx, false, true)
	}
	if err := tryIsolation(ctx); err != nil {
		fmt.Printf("A real HAProxy needs a network namespace, and this machine gives none (%v).\n", err)
		fmt.Println("So the rollout is shown on the simulated AWS.")
		return run(ctx, false, false)
	}
	return runIsolated(ctx)
}

func run(ctx context.Context, isolated, leaveUp bool) error {
	env := newEnvironment()
	defer env.stop()
	tour := []func(context.Context, *screen) error{env.showRollout, env.showBinding, env.showMistake, env.showClusters}
	if isolated {
		tour[0] = env.showRolloutOnHAProxy
		if err := env.addHAProxy(ctx); err != nil {
			return err
		}
	}
	if err := env.start(ctx); err != nil {
		return err
	}
	if leaveUp {
		return env.serve(ctx)
	}
	s := newScreen()
	for _, part := range tour {
		if err := part(ctx, s); err != nil {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			return fmt.Errorf("%w\n\nHawser's log ends:\n%s", err, env.blue.hawser.Tail(30))
		}
	}
	fmt.Println("\nEvery step was verified. `make sandbox` leaves the cluster and the simulated AWS up for you.")
	return nil
}
