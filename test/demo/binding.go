package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/sandbox"
)

// showBinding takes a Service through its life beside a VM.
func (e *environment) showBinding(ctx context.Context, s *screen) error {
	a := &app{cluster: e.blue.cluster, namespace: "default", group: e.web}
	vmHealthy := func() error {
		if !slices.Contains(a.group.TargetsIn(elbsim.Healthy), vm.String()) {
			return errors.New("the VM is not healthy")
		}
		return nil
	}
	if err := sandbox.Await(ctx, sandbox.Patience, vmHealthy); err != nil {
		return err
	}
	podsAndVM := func() error { return cmp.Or(a.serving(ctx, vm.String()), a.allAnswer()) }
	onlyVM := func() error {
		if all := a.group.Describe(); len(all) != 1 {
			return fmt.Errorf("the group holds %v", all)
		}
		return cmp.Or(vmHealthy(), a.allAnswer())
	}

	for _, step := range []struct {
		title     string
		commands  []string
		do, check func() error
		verified  string
	}{{
		title:    "A load balancer that was made elsewhere has one VM in its target group.",
		do:       func() error { return nil },
		check:    onlyVM,
		verified: "the VM serves every request.",
	}, {
		title: "Annotate a Service, and its pods join the VM.",
		commands: []string{
			"kubectl create deployment web --image=app:1 --port=8080 --replicas=2",
			"kubectl expose deployment web",
			"kubectl annotate service web hawser.dev/target-group=" + a.group.ARN,
		},
		do: func() error {
			err := a.cluster.Client.Create(ctx, sandbox.Deployment(a.namespace, appName, 2))
			return errors.Join(err, a.createService(ctx, boundTo(a.group)))
		},
		check:    podsAndVM,
		verified: "two pods and the VM share the requests.",
	}, {
		title:    "Scale up.",
		commands: []string{"kubectl scale deployment web --replicas=4"},
		do:       func() error { return a.patchDeployment(ctx, `{"spec":{"replicas":4}}`) },
		check:    podsAndVM,
		verified: "four pods and the VM share the requests.",
	}, {
		title:    "Delete the Service. Hawser removes what it registered, and nothing else.",
		commands: []string{"kubectl delete service web"},
		do:       func() error { return a.cluster.Client.Delete(ctx, sandbox.Service(a.namespace, appName)) },
		check:    onlyVM,
		verified: "only the VM is left.",
	}} {
		s.step(step.title, step.commands...)
		a.restartLoad()
		if err := step.do(); err != nil {
			return err
		}
		if err := s.watch(ctx, a.table, step.check); err != nil {
			return err
		}
		_, err := a.stopWithoutLoss()
		if err != nil {
			return err
		}
		if slices.Contains(a.group.Calls().Writes().Targets(), vm.String()) {
			return errors.New("a call of Hawser's named the VM")
		}
		s.verified("%s", step.verified)
	}
	return nil
}
