package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"time"

	"hawser.dev/hawser/test/edge"
	"hawser.dev/hawser/test/sandbox"
)

// backendApp is an app whose namespace has a backend of its name in a real HAProxy.
type backendApp struct {
	*app
	balancer *edge.HAProxy
	requests *edge.Load
}

// showRolloutOnHAProxy is showRollout with a real load balancer in front of real processes.
func (e *environment) showRolloutOnHAProxy(ctx context.Context, s *screen) error {
	s.step(
		"Roll out a new version twice, under load, behind a real HAProxy. One namespace has opted out of protection.",
		append([]string{"kubectl -n protected annotate service web hawser.dev/haproxy-backend=edge/protected"},
			rolloutCommands...)...)
	var apps []*backendApp
	for _, namespace := range []string{"plain", "protected"} {
		a, err := e.blue.deploy(ctx, namespace, namespace == "protected",
			map[string]string{"hawser.dev/haproxy-backend": "edge/" + namespace})
		if err != nil {
			return err
		}
		apps = append(apps, &backendApp{app: a, balancer: e.balancer})
	}
	plain, protected := apps[0], apps[1]
	serving := func() error { return cmp.Or(plain.serving(ctx), protected.serving(ctx)) }
	if err := sandbox.Await(ctx, sandbox.Patience, serving); err != nil {
		return err
	}
	for _, a := range apps {
		a.requests = edge.StartLoad(
			a.namespace,
			20*time.Millisecond,
			slices.Repeat([]string{e.balancer.Frontend}, 4)...)
		defer a.requests.Stop()
		if err := a.patchDeployment(ctx, newImage); err != nil {
			return err
		}
	}
	view := func() []string { return sideBySide(plain.table("Opted out"), protected.table("Protected")) }
	err := s.watch(ctx, view, func() error {
		if err := serving(); err != nil {
			return err
		}
		// Stopping here makes the last table show the final counts.
		plain.requests.Stop()
		protected.requests.Stop()
		return nil
	})
	if err != nil {
		return err
	}
	_, lost := plain.requests.Traffic().Totals()
	served, failed := protected.requests.Traffic().Totals()
	return s.compareRollouts(lost, served, failed)
}

// serving checks that the Deployment has rolled out, and that HAProxy has just its pods, all up.
func (a *backendApp) serving(ctx context.Context) error {
	pods, err := a.rolledOut(ctx)
	if err != nil {
		return err
	}
	var addresses []string
	for _, pod := range pods {
		addresses = append(addresses, net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(sandbox.PodPort)))
	}
	return edge.Serves(ctx, a.balancer.Socket, a.namespace, addresses...)
}

// table counts the answers of each pod, and the requests that got none.
func (a *backendApp) table(title string) []string {
	const format = "%-28.28s %6v"
	traffic := a.requests.Traffic()
	lines := []string{fmt.Sprintf(format, title, "COUNT")}
	for _, pod := range slices.Sorted(maps.Keys(traffic.Served)) {
		lines = append(lines, fmt.Sprintf(format, pod, traffic.Served[pod]))
	}
	_, failed := traffic.Totals()
	return append(lines, fmt.Sprintf(format, "LOST", failed))
}
