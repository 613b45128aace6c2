package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/sandbox"
)

const (
	appName           = "web"
	requestsPerSecond = 40
)

// app is a Deployment and a Service named web, and the target group in front of them.
type app struct {
	cluster   *sandbox.Cluster
	namespace string
	group     *elbsim.Group
	load      *elbsim.Load
}

// restartLoad sets the request counts to zero.
func (a *app) restartLoad() {
	if a.load != nil {
		a.load.Stop()
	}
	a.load = a.group.StartLoad(requestsPerSecond)
}

// stopWithoutLoss stops the load, and returns an error if a request failed.
func (a *app) stopWithoutLoss() (served int, _ error) {
	served, failed := a.load.Stop().Totals()
	if failed > 0 {
		return served, fmt.Errorf("%d of %d requests failed", failed, served+failed)
	}
	return served, nil
}

func (a *app) createService(ctx context.Context, annotations map[string]string) error {
	service := sandbox.Service(a.namespace, appName)
	service.Annotations = annotations
	return a.cluster.Client.Create(ctx, service)
}

func boundTo(group *elbsim.Group) map[string]string {
	return map[string]string{"hawser.dev/target-group": group.ARN}
}

func (a *app) patchDeployment(ctx context.Context, patch string) error {
	deployment := sandbox.Deployment(a.namespace, appName, 0)
	return a.cluster.Client.Patch(ctx, deployment, client.RawPatch(types.StrategicMergePatchType, []byte(patch)))
}

// rolledOut returns the Deployment's pods once it has rolled out, with no old pod left.
func (a *app) rolledOut(ctx context.Context) ([]corev1.Pod, error) {
	var deployment appsv1.Deployment
	key := client.ObjectKey{Namespace: a.namespace, Name: appName}
	if err := a.cluster.Client.Get(ctx, key, &deployment); err != nil {
		return nil, err
	}
	var pods corev1.PodList
	if err := a.cluster.Client.List(ctx, &pods, client.InNamespace(a.namespace)); err != nil {
		return nil, err
	}
	if !sandbox.RolledOut(&deployment) || len(pods.Items) != int(*deployment.Spec.Replicas) {
		return nil, fmt.Errorf("the Deployment in %s has not rolled out: %+v", a.namespace, deployment.Status)
	}
	return pods.Items, nil
}

// serving checks that the Deployment has rolled out, and that the group holds just its pods and the other targets,
// all healthy.
func (a *app) serving(ctx context.Context, others ...string) error {
	pods, err := a.rolledOut(ctx)
	if err != nil {
		return err
	}
	want := slices.Clone(others)
	for _, pod := range pods {
		want = append(want, elbsim.Target{ID: pod.Status.PodIP, Port: sandbox.PodPort}.String())
	}
	if err := a.group.Holds(want...); err != nil {
		return err
	}
	if healthy := a.group.TargetsIn(elbsim.Healthy); len(healthy) != len(want) {
		return fmt.Errorf("only %v are healthy", healthy)
	}
	return nil
}

// allAnswer checks that every registered target has served some requests.
func (a *app) allAnswer() error {
	const enough = 15
	served := a.load.Traffic().Served
	for _, target := range a.group.Targets() {
		if served[target] < enough {
			return fmt.Errorf("%s has served only %d requests", target, served[target])
		}
	}
	return nil
}

// table lists each target that is in the group or has been sent a request.
func (a *app) table() []string {
	traffic, states := a.load.Traffic(), map[string]elbsim.State{}
	for _, counts := range []map[string]int{traffic.Served, traffic.Failed} {
		for target := range counts {
			states[target] = ""
		}
	}
	for _, target := range a.group.Describe() {
		states[target.String()] = target.State
	}
	const format = "%-14s %-9s %5v %6v"
	lines := []string{fmt.Sprintf(format, "TARGET", "STATE", "OK", "FAILED")}
	for _, target := range slices.Sorted(maps.Keys(states)) {
		name, _, _ := strings.Cut(target, ":")
		state := cmp.Or(states[target], "gone")
		switch target {
		case vm.String():
			name += " VM"
		case elbsim.NoTarget:
			name, state = "no target", ""
		}
		lines = append(lines, fmt.Sprintf(format, name, state, traffic.Served[target], traffic.Failed[target]))
	}
	served, failed := traffic.Totals()
	return append(lines, fmt.Sprintf(format, "total", "", served, failed))
}
