//go:build openstack && clients

package openstack

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/provision/scene"
	"hawser.dev/hawser/test/sandbox"
)

var shopRollout = resource{"argoproj.io/v1alpha1", "Rollout", "shop"}

// Apart from the pauses, these have Argo Rollouts' defaults. So it keeps the pods that it has switched from for 30 s.
const (
	blueGreen = "{blueGreen: {activeService: shop, autoPromotionEnabled: false}}"
	canary    = "{canary: {steps: [{setWeight: 50}, {pause: {}}]}}"
	// See copyWeights.
	weightedCanary = `{canary: {steps: [{setWeight: 50}, {pause: {}}], stableService: shop, canaryService: canary,
		trafficRouting: {alb: {ingress: weights, servicePort: 80}}}}`
)

// runRollouts starts Argo Rollouts, and has the next Hawser protect pods with its webhook, as the chart does.
func (w *world) runRollouts(env []string, args ...string) {
	webhook, err := w.Cluster.InstallWebhook(w.Context(), "hawser")
	w.Must(err)
	w.Args = append(w.Args, webhook.Args()...)
	for _, kind := range []string{"rollout", "experiment", "analysis-run", "analysis-template", "cluster-analysis-template"} {
		w.installCRDs("argo-rollouts", "github.com/argoproj/argo-rollouts", "manifests/crds/"+kind+"-crd.yaml")
	}
	w.run("argo-rollouts", env, append(args, "--kubeconfig="+w.Cluster.Kubeconfig, "--leader-elect=false",
		fmt.Sprint("--metricsPort=", w.freePort()), fmt.Sprint("--healthzPort=", w.freePort()))...)
	w.Put(sandbox.Service(w.Namespace, "shop"))
	w.Start()
}

// release applies the Rollout with a new image, and waits for a phase.
func (w *world) release(strategy, image, phase string) {
	w.Helper()
	w.Apply(fmt.Sprintf(`{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {name: shop}, spec: {replicas: 2,
		selector: {matchLabels: {app: shop}}, strategy: %s, template: {metadata: {labels: {app: shop}},
		spec: {containers: [{name: app, image: %s, ports: [{name: http, containerPort: 8080}]}]}}}}`, strategy, image))
	w.Eventually(func() error {
		rollout, err := w.fetch(shopRollout)
		w.Must(err)
		observed, _, _ := unstructured.NestedString(rollout.Object, "status", "observedGeneration")
		return scene.Equal("the generation that Argo Rollouts has seen", observed, rollout.GetGeneration())
	})
	w.awaitStatus(shopRollout, "phase", phase)
}

const unpause = `{"status": {"pauseConditions": null}}`

// order patches the status of a paused Rollout, and waits until it goes on. Argo Rollouts can overwrite its cache with
// an older version, and so miss an order that follows its own write closely. Any edit makes it look again.
func (w *world) order(patch string) {
	w.Helper()
	w.patchStatus(shopRollout, types.MergePatchType, patch)
	w.Eventually(func() error {
		rollout, err := w.fetch(shopRollout)
		w.Must(err)
		if phase, _, _ := unstructured.NestedString(rollout.Object, "status", "phase"); phase != "Paused" {
			return nil
		}
		touch := fmt.Appendf(nil, `{"metadata": {"annotations": {"touched": %q}}}`, time.Now())
		w.Must(w.Cluster.Client.Patch(w.Context(), rollout, client.RawPatch(types.MergePatchType, touch)))
		return errors.New("the Rollout is still paused")
	})
}

// promote and abort do what the commands of `kubectl argo rollouts` do.
func (w *world) promote() {
	w.Helper()
	w.order(unpause)
	w.awaitStatus(shopRollout, "phase", "Healthy")
}

func (w *world) abort() {
	w.Helper()
	w.order(`{"status": {"abort": true}}`)
	w.awaitStatus(shopRollout, "phase", "Degraded")
}

// podsOf lists those of an image, the terminating ones too.
func (w *world) podsOf(image string) (found []corev1.Pod) {
	var pods corev1.PodList
	w.Must(w.Cluster.Client.List(w.Context(), &pods, client.InNamespace(w.Namespace)))
	for _, pod := range pods.Items {
		if pod.Spec.Containers[0].Image == image {
			found = append(found, pod)
		}
	}
	return found
}

func (w *world) awaitNoPodOf(image string) {
	w.Helper()
	w.Eventually(func() error { return scene.Equal("pods of "+image, len(w.podsOf(image)), 0) })
}

// servedBy waits until 20 requests in a row are answered by just these images.
func (w *world) servedBy(v visitor, images ...string) {
	w.Helper()
	w.Eventually(func() error {
		seen, want := map[string]bool{}, map[string]bool{}
		for i := range 20 {
			seen[v.get(w.Context(), shop)], want[images[i%len(images)]] = true, true
		}
		return scene.Equal("answers", seen, want)
	})
}

// replaces checks that requests leave a version while its pods still run, and that none goes back to it.
func (w *world) replaces(v visitor, winner, loser string) {
	w.Helper()
	w.servedBy(v, winner)
	if len(w.podsOf(loser)) == 0 {
		w.Errorf("%s got requests until its pods ended", loser)
	}
	answers := w.record(v, shop)
	w.awaitNoPodOf(loser)
	w.Must(scene.Equal("answers until "+loser+" was gone", answers(), []string{winner}))
}

// rolloutBehindAGateway serves v1, whose pods the webhook has protected.
func rolloutBehindAGateway(t *testing.T, strategy string) (*world, visitor) {
	w, _ := newClientWorld(t)
	w.ServeGateways()
	w.Gateway("edge", "{name: http, protocol: HTTP, port: 80}")
	w.HTTPRoute("shop", "edge", "{backendRefs: [{name: shop, port: 80}]}")
	if strategy == weightedCanary {
		w.copyWeights()
	}
	w.runRollouts(nil)
	v := visitor{address: w.Programmed("edge")}
	w.Must(w.Cluster.AwaitWebhook(w.Context(), sandbox.Pod(w.Namespace, "trial", "shop")))
	w.release(strategy, "v1", "Healthy")
	w.servedBy(v, "v1")
	return w, v
}

func TestClientArgoRolloutsBlueGreenLosesNoRequest(t *testing.T) {
	w, v := rolloutBehindAGateway(t, blueGreen)
	stop, answers := w.keepVisiting(v, shop), w.record(v, shop)
	w.release(blueGreen, "aborted", "Paused")
	w.abort()
	w.release(blueGreen, "v2", "Paused")
	w.Must(scene.Equal("answers before the promotion", answers(), "[v1]"))
	w.promote()
	w.replaces(v, "v2", "v1")
	stop()
	w.destroyGateway("edge")
}

// copyWeights stands in for Argo Rollouts' plugin for the Gateway API, which the tests cannot build. Argo Rollouts writes
// the weights on an Ingress that nothing serves, as for an ALB, and they are copied to the route from there.
func (w *world) copyWeights() {
	service := sandbox.Service(w.Namespace, "shop")
	service.Name = "canary"
	w.Put(service)
	w.Ingress("weights", nil, "class alb", "- Prefix / shop:use-annotation")
	ingress := w.Get("weights")
	var last string
	copyOnce := func(ctx context.Context) {
		var action struct {
			ForwardConfig struct{ TargetGroups []weightedService }
		}
		if w.Cluster.Client.Get(ctx, client.ObjectKeyFromObject(ingress), ingress) != nil {
			return
		}
		written := ingress.Annotations["alb.ingress.kubernetes.io/actions.shop"]
		if written == last || json.Unmarshal([]byte(written), &action) != nil {
			return
		}
		weights := map[string]int{}
		for _, group := range action.ForwardConfig.TargetGroups {
			weights[group.ServiceName] = group.Weight
		}
		if w.Cluster.Apply(ctx, w.Namespace, fmt.Sprintf(`{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute,
			metadata: {name: shop}, spec: {parentRefs: [{name: edge}], rules: [{backendRefs: [
			{name: shop, port: 80, weight: %d}, {name: canary, port: 80, weight: %d}]}]}}`,
			weights["shop"], weights["canary"])) == nil {
			last = written
		}
	}
	go wait.UntilWithContext(w.Context(), copyOnce, 50*time.Millisecond)
}

type weightedService struct {
	ServiceName string
	Weight      int
}

func TestClientArgoRolloutsCanaryLosesNoRequest(t *testing.T) {
	t.Parallel()
	for name, strategy := range map[string]string{"by pods": canary, "by weights": weightedCanary} {
		t.Run(name, func(t *testing.T) {
			w, v := rolloutBehindAGateway(t, strategy)
			stop := w.keepVisiting(v, shop)
			w.release(strategy, "aborted", "Paused")
			w.servedBy(v, "v1", "aborted")
			// The first split is a new pool. New weights would wait until Octavia has finished the switch to it.
			w.HasCondition("HTTPRoute", "shop", "Accepted=True")
			w.abort()
			w.replaces(v, "v1", "aborted")
			w.release(strategy, "v2", "Paused")
			w.servedBy(v, "v1", "v2")
			w.promote()
			w.replaces(v, "v2", "v1")
			stop()
			w.destroyGateway("edge")
		})
	}
}

// The AWS here is test/elbsim. The binding names no targetType, without which Argo Rollouts would verify nothing.
func TestClientArgoRolloutsWaitsForTheTargetsOfATargetGroupBinding(t *testing.T) {
	w, kubelet := newClientWorld(t)
	sim, newGroup := w.simulateAWS(kubelet)
	group := newGroup()
	w.runRollouts(append(sim.Env(), "AWS_REGION="+sim.AWSConfig().Region), "--aws-verify-target-group")
	w.targetGroupBinding("shop", group)
	w.Must(w.Cluster.AwaitWebhook(w.Context(), sandbox.Pod(w.Namespace, "trial", "shop")))
	holds := func(image string) {
		t.Helper()
		var targets []string
		for _, pod := range w.podsOf(image) {
			targets = append(targets, fmt.Sprint(pod.Status.PodIP, ":", sandbox.PodPort))
		}
		w.Eventually(func() error { return group.Holds(targets...) })
	}
	w.release(blueGreen, "v1", "Healthy")
	holds("v1")
	load := group.StartLoad(20)

	w.release(blueGreen, "aborted", "Paused")
	w.abort()
	holds("v1")

	t.Log("while AWS takes no target, a promotion is not done, and the old pods serve")
	w.release(blueGreen, "v2", "Paused")
	allow := sim.Deny(elbsim.RegisterTargets)
	w.order(unpause)
	w.Event("shop", "TargetGroupUnverified", "0/2")
	holds("v1")
	allow()
	w.Event("shop", "TargetGroupVerified", "2 endpoints")
	w.awaitStatus(shopRollout, "phase", "Healthy")
	w.awaitNoPodOf("v1")
	holds("v2")
	served, failed := load.Stop().Totals()
	t.Logf("%d requests were served", served)
	if failed > 0 || served == 0 {
		t.Errorf("requests failed: %v", load.Traffic().Failed)
	}
}
