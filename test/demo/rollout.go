package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/sandbox"
)

var rolloutCommands = []string{
	"kubectl label namespace plain " + sandbox.RolloutsLabel + "=disabled",
	"kubectl -n plain set image deployment/web app=app:2",
	"kubectl -n protected set image deployment/web app=app:2",
}

const newImage = `{"spec":{"template":{"spec":{"containers":[{"name":"app","image":"app:2"}]}}}}`

// showRollout runs the same rolling update in two namespaces that differ by one label.
func (e *environment) showRollout(ctx context.Context, s *screen) error {
	s.step("Roll out a new version twice, under load. One namespace has opted out of protection.", rolloutCommands...)
	plain, err := e.blue.deployBehind(ctx, "plain", false, e.addGroup("plain"))
	if err != nil {
		return err
	}
	protected, err := e.blue.deployBehind(ctx, "protected", true, e.addGroup("protected"))
	if err != nil {
		return err
	}
	serving := func() error { return cmp.Or(plain.serving(ctx), protected.serving(ctx)) }
	if err := sandbox.Await(ctx, sandbox.Patience, serving); err != nil {
		return err
	}

	for _, a := range []*app{plain, protected} {
		a.restartLoad()
		if err := a.patchDeployment(ctx, newImage); err != nil {
			return err
		}
	}
	view := func() []string {
		return sideBySide(
			append([]string{"Opted out"}, plain.table()...),
			append([]string{"Protected"}, protected.table()...),
		)
	}
	err = s.watch(ctx, view, func() error {
		if err := cmp.Or(serving(), plain.allAnswer(), protected.allAnswer()); err != nil {
			return err
		}
		// Stopping here makes the last table show the final counts.
		plain.load.Stop()
		protected.load.Stop()
		return nil
	})
	if err != nil {
		return err
	}

	_, lost := plain.load.Traffic().Totals()
	served, failed := protected.load.Traffic().Totals()
	return s.compareRollouts(lost, served, failed)
}

// compareRollouts takes the requests that were lost without protection, and those that were served and failed with it.
func (s *screen) compareRollouts(lost, served, failed int) error {
	switch {
	case failed > 0:
		return fmt.Errorf("%d requests failed in spite of the protection", failed)
	case lost == 0:
		return errors.New("no request failed without protection either, so this shows nothing")
	}
	s.verified("%d requests failed without protection. With it, none of %d did.", lost, served)
	return nil
}

func (c *site) deployBehind(ctx context.Context, namespace string, protected bool, group *elbsim.Group) (*app, error) {
	a, err := c.deploy(ctx, namespace, protected, boundTo(group))
	if err == nil {
		a.group = group
	}
	return a, err
}

// deploy takes the annotation that binds the app's Service.
func (c *site) deploy(ctx context.Context, namespace string, protected bool, binding map[string]string) (*app, error) {
	a := &app{cluster: c.cluster, namespace: namespace}
	meta := metav1.ObjectMeta{Name: namespace}
	if !protected {
		meta.Labels = map[string]string{sandbox.RolloutsLabel: "disabled"}
	}
	err := c.cluster.Client.Create(ctx, &corev1.Namespace{ObjectMeta: meta})
	if err != nil {
		return nil, err
	}
	// The default delay suits a real load balancer, and would make for a slow demonstration.
	binding["hawser.dev/drain-delay"] = "5s"
	if err := a.createService(ctx, binding); err != nil {
		return nil, err
	}
	if protected {
		if err := c.cluster.AwaitWebhook(ctx, sandbox.Pod(namespace, "trial", appName)); err != nil {
			return nil, err
		}
	}
	return a, c.cluster.Client.Create(ctx, sandbox.Deployment(namespace, appName, 3))
}
