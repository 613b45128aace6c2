//go:build nodes

package nodes

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/sandbox"
)

const (
	// lag is how long the load balancer takes to start using a target, and to stop.
	lag = 4 * time.Second
	// drain is well above the lag, so that a busy machine does not fail these tests.
	drain = 20 * time.Second
	// patience is sized for a loaded machine, and is no timing goal.
	patience = 4 * time.Minute
	// busybox serves its pod's name on port 8080, and exits at once on SIGTERM.
	busybox = "localhost/busybox:lab"
)

// app is a Deployment with its Service and its load balancer, in a namespace of its own.
// A test changes the fields, and then calls start.
type app struct {
	t          *testing.T
	namespace  *corev1.Namespace
	service    *corev1.Service
	deployment *appsv1.Deployment
	// pod is the Deployment's template.
	pod   *corev1.PodSpec
	group *elbsim.Group
}

// newApp describes two web servers. rollouts is the value of the namespace's label, or "" for none.
func newApp(t *testing.T, rollouts string) *app {
	t.Helper()
	a := &app{t: t, namespace: &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "app-"}}}
	if rollouts != "" {
		a.namespace.Labels = map[string]string{annotation.Rollouts: rollouts}
	}
	must(t, kube.Create(t.Context(), a.namespace))
	t.Cleanup(a.stop)

	a.group = sim.AddGroup(elbsim.GroupOptions{StartLag: lag, StopLag: lag})
	a.service = sandbox.Service(a.namespace.Name, "web")
	a.service.Spec.Ports[0].TargetPort = intstr.FromInt32(sandbox.PodPort)
	a.service.Annotations = map[string]string{
		annotation.TargetGroup: a.group.ARN, annotation.DrainDelay: drain.String(),
	}
	a.deployment = sandbox.Deployment(a.namespace.Name, "web", 2)
	a.pod = &a.deployment.Spec.Template.Spec
	a.pod.Containers = []corev1.Container{webServer("web")}
	return a
}

func webServer(name string) corev1.Container {
	listens := corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(sandbox.PodPort)}}
	return corev1.Container{
		Name:           name,
		Image:          busybox,
		Ports:          []corev1.ContainerPort{{ContainerPort: sandbox.PodPort}},
		ReadinessProbe: &corev1.Probe{ProbeHandler: listens, PeriodSeconds: 1, TimeoutSeconds: 10},
	}
}

// worker is a container that serves nothing, and exits at once on SIGTERM.
func worker() corev1.Container {
	return corev1.Container{
		Name: "worker", Image: busybox, Command: []string{"sh", "-c", "trap exit TERM; sleep infinity & wait"},
	}
}

func preStop(command ...string) *corev1.Lifecycle {
	return &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: command}}}
}

// start creates the Service and the Deployment.
func (a *app) start() {
	a.t.Helper()
	must(a.t, kube.Create(a.t.Context(), a.service))
	a.eventually(func() error {
		_, err := a.binding()
		return err
	})
	if a.namespace.Labels[annotation.Rollouts] != "disabled" {
		a.awaitWebhook()
	}
	must(a.t, kube.Create(a.t.Context(), a.deployment.DeepCopy()))
}

// awaitWebhook waits until pods get a sleep. Those made earlier would go without, since the webhook fails open.
func (a *app) awaitWebhook() {
	a.t.Helper()
	// Several trials in a row, since any replica may answer.
	a.eventually(func() error {
		for range 8 {
			trial := sandbox.Pod(a.namespace.Name, "trial", "web")
			trial.Labels = a.deployment.Spec.Template.Labels
			if err := kube.Create(a.t.Context(), trial, client.DryRunAll); err != nil {
				return err
			}
			if trial.Spec.Containers[0].Lifecycle == nil {
				return fmt.Errorf("the webhook leaves the pods of %s alone", a.namespace.Name)
			}
		}
		return nil
	})
}

// stop frees the nodes for the other tests.
func (a *app) stop() {
	if a.t.Failed() {
		a.describe()
	}
	ctx, inNamespace := context.Background(), client.InNamespace(a.namespace.Name)
	must(a.t, kube.DeleteAllOf(ctx, &appsv1.Deployment{}, inNamespace))
	must(a.t, kube.DeleteAllOf(ctx, &corev1.Pod{}, inNamespace, client.GracePeriodSeconds(1)))
	must(a.t, kube.Delete(ctx, a.namespace))
}

// describe logs what helps to understand a failure.
func (a *app) describe() {
	a.t.Log(kubectl("get", "pods,targetbindings", "--output=wide", "--namespace="+a.namespace.Name))
	a.t.Log(kubectl("events", "--namespace="+a.namespace.Name))
	log, _ := kubectl("logs", "--selector=app.kubernetes.io/name=hawser", "--tail=-1", "--namespace="+home)
	for line := range strings.Lines(log) {
		if strings.Contains(line, a.group.ARN) || strings.Contains(line, a.namespace.Name) {
			a.t.Log(line)
		}
	}
}

func (a *app) binding() (*v1beta1.TargetBinding, error) {
	var list v1beta1.TargetBindingList
	must(a.t, kube.List(a.t.Context(), &list, client.InNamespace(a.namespace.Name)))
	if len(list.Items) != 1 {
		return nil, fmt.Errorf("there are %d bindings", len(list.Items))
	}
	return &list.Items[0], nil
}

// load starts steady requests, once the pods are up and the load balancer has this many healthy targets.
func (a *app) load(healthy int) *elbsim.Load {
	a.t.Helper()
	a.awaitRollout()
	a.eventually(func() error {
		if got := a.group.TargetsIn(elbsim.Healthy); len(got) != healthy {
			return fmt.Errorf("healthy: %v", got)
		}
		return nil
	})
	return a.group.StartLoad(20)
}

// update begins a rolling update, to the template as it is now.
func (a *app) update() {
	a.t.Helper()
	metav1.SetMetaDataAnnotation(&a.deployment.Spec.Template.ObjectMeta, "updated", time.Now().String())
	must(a.t, kube.Update(a.t.Context(), a.deployment.DeepCopy()))
}

func (a *app) awaitRollout() {
	a.t.Helper()
	must(a.t, awaitRollout(a.t.Context(), client.ObjectKeyFromObject(a.deployment)))
}

// finish stops the load once the rollout is over and the load balancer has caught up.
func (a *app) finish(load *elbsim.Load) (served, failed int) {
	a.t.Helper()
	a.awaitRollout()
	time.Sleep(lag)
	traffic := load.Stop()
	served, failed = traffic.Totals()
	a.t.Logf("%d of %d requests failed %v", failed, served+failed, traffic.Failed)
	return served, failed
}

func (a *app) expectNoLoss(load *elbsim.Load) {
	a.t.Helper()
	served, failed := a.finish(load)
	if failed > 0 || served == 0 {
		a.t.Error("every request should have been served")
	}
}

// expectLosslessUpdate starts the app, and updates it under load.
func (a *app) expectLosslessUpdate() {
	a.t.Helper()
	a.start()
	load := a.load(2)
	a.update()
	a.expectNoLoss(load)
}

func (a *app) eventually(check func() error) {
	a.t.Helper()
	must(a.t, await(a.t.Context(), check))
}

// await polls slowly, since the nodes need the processor.
func await(ctx context.Context, check func() error) error {
	return sandbox.Await(ctx, patience, func() error {
		err := check()
		if err != nil {
			time.Sleep(400 * time.Millisecond)
		}
		return err
	})
}

// awaitRollout waits until a Deployment runs just its current template, and its old pods are gone.
func awaitRollout(ctx context.Context, key client.ObjectKey) error {
	return await(ctx, func() error {
		var d appsv1.Deployment
		if err := kube.Get(ctx, key, &d); err != nil {
			return err
		}
		pods, err := podsIn(ctx, key.Namespace)
		if err == nil && (!sandbox.RolledOut(&d) || len(pods) != int(*d.Spec.Replicas)) {
			return fmt.Errorf("%s has %d pods, and the status %+v", key, len(pods), d.Status)
		}
		return err
	})
}

func podsIn(ctx context.Context, namespace string) ([]corev1.Pod, error) {
	var list corev1.PodList
	err := kube.List(ctx, &list, client.InNamespace(namespace))
	return list.Items, err
}

func kubectl(args ...string) (string, error) {
	out, err := exec.Command("kubectl", args...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("kubectl %s: %w\n%s", strings.Join(args, " "), err, out)
	}
	return string(out), nil
}
