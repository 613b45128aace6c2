package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/source/tgb"
	"hawser.dev/hawser/internal/kube"
	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/sandbox"
)

// applyTGB applies a TargetGroupBinding for the Service web. metadata and spec are further YAML fields, each after a comma.
func (w *world) applyTGB(name, arn, metadata, spec string) *tgb.TargetGroupBinding {
	w.t.Helper()
	must(w.t, w.Apply(w.t.Context(), w.ns, fmt.Sprintf(
		"apiVersion: elbv2.k8s.aws/v1beta1\nkind: TargetGroupBinding\nmetadata: {name: %s %s}\nspec: {targetGroupARN: %q, serviceRef: {name: web, port: 80} %s}\n",
		name,
		metadata,
		arn,
		spec,
	)))
	return &tgb.TargetGroupBinding{ObjectMeta: w.meta(name)}
}

func (w *world) expectTGB(
	t *tgb.TargetGroupBinding, kind string, status metav1.ConditionStatus, reason string, parts ...string,
) {
	w.t.Helper()
	w.eventually(func() error {
		must(w.t, w.get(t))
		c := meta.FindStatusCondition(t.Status.Conditions, kind)
		if c == nil || c.Status != status || c.Reason != reason || t.Status.ObservedGeneration != t.Generation {
			return fmt.Errorf("want %s=%s for %s, have %+v", kind, status, reason, t.Status)
		}
		return contains(c.Message, parts...)
	})
}

const (
	theirFinalizer = ", finalizers: [" + tgb.TheirFinalizer + "]"
	networking     = ", networking: {ingress: [{from: [{securityGroup: {groupID: sg-1}}], ports: [{port: 8080}]}]}"
)

func TestTakingOverTargetGroupBindings(t *testing.T) {
	w := newWorld(t)
	w.targetGroupBindings = true
	alone := w.sim.AddGroup(elbsim.GroupOptions{})
	sharedGroup := w.sim.AddGroup(elbsim.GroupOptions{})
	generated := w.sim.AddGroup(elbsim.GroupOptions{})
	live, stale := elbsim.Target{ID: "10.0.2.1", Port: 8080}, elbsim.Target{ID: "10.0.2.9", Port: 8080}
	alone.Register(live, stale)
	sharedGroup.Register(live, stale, vm)
	w.external("web", live.ID)
	w.create(&corev1.ConfigMap{ObjectMeta: w.meta("aws-lbc-targets-shared"),
		Data: map[string]string{"targets": "10.0.2.9:8080,10.0.2.1:8080"}})
	first := w.applyTGB("alone", alone.ARN, theirFinalizer, ", targetType: ip, vpcID: vpc-00000000"+networking)
	second := w.applyTGB("shared", sharedGroup.ARN, theirFinalizer, ", multiClusterTargetGroup: true")
	w.applyTGB("generated", generated.ARN, ", labels: {ingress.k8s.aws/stack: web}", "")
	w.start()

	w.expectTargets(alone, live.String())
	w.expectTargets(sharedGroup, live.String(), vm.String())
	w.expectTGB(first, "Ready", metav1.ConditionTrue, "Registered")
	w.expectTGB(first, tgb.ConditionNetworking, metav1.ConditionFalse, "NotServed", "TCP, port 8080, from sg-1")
	w.expectTGB(second, "Ready", metav1.ConditionTrue, "Registered")
	must(t, contains(second.Spec.TargetType, "ip"))
	w.expectDeregistered(alone, stale.String())
	w.expectDeregistered(sharedGroup, stale.String())
	if calls := generated.Calls(); len(calls) > 0 {
		t.Errorf("a generated binding was served: %v", calls)
	}

	t.Log("without the flag, their targets are left alone")
	must(t, w.hawser.Stop())
	w.targetGroupBindings = false
	w.start()
	w.expectStalled(&w.bindings()[0], "NotServed", "--target-group-bindings")
	must(t, w.hawser.Stop())
	w.expectTargets(alone, live.String())
	w.targetGroupBindings = true
	w.start()

	allow := w.sim.Deny(elbsim.DeregisterTargets)
	w.remove(first, second)
	w.expectTGB(second, "Ready", metav1.ConditionFalse, "AccessDenied")
	allow()
	w.expectGone(first)
	w.expectGone(second)
	w.expectTargets(alone)
	w.expectTargets(sharedGroup, vm.String())
	w.expectNothingLeft()
}

// rival stands in for the other controller. It renews its Lease, keeps its finalizer on every
// TargetGroupBinding, and empties the group of one that is deleted with the finalizer on.
func (w *world) rival(group *elbsim.Group) (stop func()) {
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: tgb.TheirLease},
		Spec: coordinationv1.LeaseSpec{HolderIdentity: new("rival"), LeaseDurationSeconds: new(int32(8)),
			RenewTime: new(metav1.NowMicro())},
	}
	w.create(lease)
	ctx, cancel := context.WithCancel(w.t.Context())
	watch, err := w.Client.Watch(ctx, &tgb.TargetGroupBindingList{}, client.InNamespace(w.ns))
	must(w.t, err)
	var wg sync.WaitGroup
	wg.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(500 * time.Millisecond) {
			_ = kube.Edit(ctx, w.Client, lease, func() { lease.Spec.RenewTime = new(metav1.NowMicro()) })
		}
	})
	wg.Go(func() {
		for event := range watch.ResultChan() {
			t, ok := event.Object.(*tgb.TargetGroupBinding)
			switch held := ok && slices.Contains(t.Finalizers, tgb.TheirFinalizer); {
			case held && t.DeletionTimestamp != nil:
				for _, member := range group.Describe() {
					group.Deregister(member.Target)
				}
				_ = kube.Edit(ctx, w.Client, t, func() { controllerutil.RemoveFinalizer(t, tgb.TheirFinalizer) })
			case ok && !held:
				_ = kube.Edit(ctx, w.Client, t, func() { controllerutil.AddFinalizer(t, tgb.TheirFinalizer) })
			}
		}
	})
	stop = func() { cancel(); wg.Wait() }
	w.t.Cleanup(stop)
	return stop
}

func TestLivingBesideTheOtherController(t *testing.T) {
	t.Parallel()
	w := ownSite(t, sandbox.HawserCRDs, sandbox.TargetGroupBindingCRDs).world(t)
	w.targetGroupBindings = true
	moved, kept := w.sim.AddGroup(elbsim.GroupOptions{}), w.sim.AddGroup(elbsim.GroupOptions{})
	moved.Register(elbsim.Target{ID: "10.0.2.1", Port: 8080})
	stopRival := w.rival(moved)
	w.external("web", "10.0.2.1")
	old, other := w.applyTGB("moved", moved.ARN, theirFinalizer, networking), w.applyTGB("kept", kept.ARN,
		theirFinalizer, "")
	w.start()
	w.expectLog("serving no TargetGroupBinding", "hawser import target-group-bindings", "leading")
	sandbox.Consistently(t, quiet, func() error {
		if err := w.get(other); err != nil || len(other.Status.Conditions) == 0 {
			return err
		}
		return fmt.Errorf("Hawser wrote on a binding that the other controller serves: %+v", other.Status)
	})
	if calls := w.sim.Calls(); len(calls) > 0 {
		t.Fatalf("served beside the other controller: %v", calls)
	}

	command := []string{"import", "target-group-bindings", "moved", "--kubeconfig", w.Kubeconfig}
	w.expectFailure(command, "import  "+w.ns+"/moved", "allow TCP, port 8080, from sg-1", "nothing was changed")
	if len(w.bindings()) > 0 {
		t.Fatal("the plan alone wrote a binding")
	}
	out, err := w.exec(append(command, "--yes", "--drop-networking")...)
	if err != nil || !strings.Contains(out, "imported") {
		t.Fatalf("%v\n%s", err, out)
	}
	w.expectGone(old)
	w.expectReady(&v1beta1.TargetBinding{ObjectMeta: w.meta("moved")})
	w.expectSteady(moved, "10.0.2.1:8080")
	w.expectDeregistered(moved)

	t.Log("it stops, and then its CRD is uninstalled")
	stopRival()
	w.expectTargets(kept, "10.0.2.1:8080")
	w.expectTGB(other, "Ready", metav1.ConditionTrue, "Registered")
	definition := crd(tgb.CRD)
	w.remove(definition)
	w.expectGone(definition)
	w.onlyBinding()
	w.expectDeregistered(kept)
}
