package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/test/sandbox"
)

// showMistake mistypes a selector. A controller that follows the endpoints would empty the group.
func (e *environment) showMistake(ctx context.Context, s *screen) error {
	s.step("Mistype a Service's selector, so that it has no endpoint. That would empty the target group.",
		"kubectl -n typo set selector service/web app=wbe")
	a, err := e.blue.deployBehind(ctx, "typo", true, e.addGroup("typo"))
	if err != nil {
		return err
	}
	serving := func() error { return a.serving(ctx) }
	if err := sandbox.Await(ctx, sandbox.Patience, serving); err != nil {
		return err
	}
	a.restartLoad()
	if err := a.selectPods(ctx, "wbe"); err != nil {
		return err
	}
	status := []string{"status", "-n", a.namespace}
	says := func(part string) func() error {
		return func() error {
			out, err := e.blue.command(ctx, status...).CombinedOutput()
			if err == nil && !strings.Contains(string(out), part) {
				return fmt.Errorf("hawser status says %s", out)
			}
			return err
		}
	}
	if err := sandbox.Await(ctx, sandbox.Patience, says("TargetsHeld")); err != nil {
		return err
	}
	if err := s.run(e.blue.command(ctx, status...), "hawser "+strings.Join(status, " ")); err != nil {
		return err
	}
	// Had a target been deregistered, the load balancer would have stopped sending to it by then.
	caughtUp := time.Now().Add(2 * lag)
	err = s.watch(ctx, a.table, func() error {
		if time.Now().Before(caughtUp) {
			return errors.New("the load balancer has not caught up")
		}
		return errors.Join(serving(), a.allAnswer())
	})
	if err != nil {
		return err
	}
	if err := a.selectPods(ctx, appName); err != nil {
		return err
	}
	if err := sandbox.Await(ctx, sandbox.Patience, says(" Ready ")); err != nil {
		return err
	}
	served, err := a.stopWithoutLoss()
	if err != nil {
		return err
	}
	s.verified("the pods stayed until the typo was undone, and none of %d requests failed.", served)
	return nil
}

func (a *app) selectPods(ctx context.Context, label string) error {
	patch := fmt.Appendf(nil, `{"spec":{"selector":{"app":%q}}}`, label)
	service := sandbox.Service(a.namespace, appName)
	return a.cluster.Client.Patch(ctx, service, client.RawPatch(types.MergePatchType, patch))
}
