package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"hawser.dev/hawser/test/sandbox"
)

// showClusters moves all traffic to a second cluster and back, with the real command line.
func (e *environment) showClusters(ctx context.Context, s *screen) error {
	s.step("Start a second cluster, green. Its pods join those of blue in one target group.")
	if err := e.green.start(ctx, e.sim, "10.0.32.0/20", "10.0.2.0/24"); err != nil {
		return err
	}
	group := e.addGroup("shop")
	blue, err := e.blue.deployBehind(ctx, "shop", true, group)
	if err != nil {
		return err
	}
	if err := sandbox.Await(ctx, sandbox.Patience, func() error { return blue.serving(ctx) }); err != nil {
		return err
	}
	bluePods := group.Targets()
	green, err := e.green.deployBehind(ctx, "shop", true, group)
	if err != nil {
		return err
	}
	green.restartLoad()
	both := func() error { return cmp.Or(green.serving(ctx, bluePods...), green.allAnswer()) }
	if err := s.watch(ctx, green.table, both); err != nil {
		return err
	}
	s.verified("both clusters share the requests.")

	drain := func(from *site) error { return from.show(ctx, s, "drain", "-n", "shop", "--yes") }
	s.step("Move all traffic to green. Blue's pods keep running.")
	if err := cmp.Or(drain(e.blue), green.serving(ctx)); err != nil {
		return err
	}
	s.print(green.table())
	s.verified("only green's pods are in the group.")

	s.step("Move it all back.")
	if err := e.blue.show(ctx, s, "undrain"); err != nil {
		return err
	}
	if err := cmp.Or(drain(e.green), blue.serving(ctx)); err != nil {
		return err
	}
	served, err := green.stopWithoutLoss()
	if err != nil {
		return err
	}
	s.print(green.table())
	s.verified("only blue's pods are in the group, and none of %d requests failed on the way there and back.", served)
	return nil
}

// show runs hawser in front of the viewer.
func (c *site) show(ctx context.Context, s *screen, args ...string) error {
	return s.run(c.command(ctx, args...), fmt.Sprintf("hawser --context %s %s", c.name, strings.Join(args, " ")))
}
