//go:build nodes

package nodes

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/test/sandbox"
)

// This test stops Hawser, so it is not parallel.
func TestWhileHawserIsDownARolloutWaitsUnlessItsNamespaceIsOnlyEnabled(t *testing.T) {
	usual, required, enabled := newApp(t, ""), newApp(t, "required"), newApp(t, "enabled")
	// Hawser's own pods have to start even so.
	_, err := kubectl("label", "namespace", home, annotation.Rollouts+"=required")
	must(t, err)
	usual.start()
	required.start()
	enabled.start()
	usualLoad, requiredLoad, enabledLoad := usual.load(2), required.load(2), enabled.load(2)
	usual.awaitBarrier()

	scaleHawser(t, 0)
	usual.update()
	required.update()
	enabled.update()
	usual.awaitRefusal()
	required.awaitRefusal()
	unbound := sandbox.Pod(usual.namespace.Name, "unbound", "other")
	if err := kube.Create(t.Context(), unbound, client.DryRunAll); err != nil {
		t.Errorf("a pod that no binding selects was refused: %v", err)
	}
	exempt := sandbox.Pod(required.namespace.Name, "exempt", "web")
	exempt.Labels[annotation.Rollouts] = "disabled"
	if err := kube.Create(t.Context(), exempt, client.DryRunAll); err != nil {
		t.Errorf("an exempt pod was refused: %v", err)
	}
	enabled.awaitRollout()
	time.Sleep(time.Second)
	served, failed := enabledLoad.Stop().Totals()
	t.Logf("with enabled, %d of %d requests failed", failed, served+failed)
	if failed == 0 {
		t.Error("so required has nothing to prevent")
	}

	scaleHawser(t, 2)
	// Kubernetes has been retrying at longer and longer intervals. A new template ends that wait.
	usual.update()
	required.update()
	usual.expectNoLoss(usualLoad)
	required.expectNoLoss(requiredLoad)
}

// awaitBarrier waits until the app's pods would be refused while no replica answers.
func (a *app) awaitBarrier() {
	a.t.Helper()
	a.eventually(func() error {
		barrier, err := kubectl("get", "mutatingwebhookconfiguration/hawser-bound", "--output=yaml")
		if err == nil && !strings.Contains(barrier, a.namespace.Name) {
			return fmt.Errorf("the barrier is %s", barrier)
		}
		return err
	})
}

// This test uninstalls Hawser, so it is not parallel.
func TestWhatHawserWritesIsNoDriftAndAnUninstallLeavesNothingThatBlocks(t *testing.T) {
	a := newApp(t, "")
	a.start()
	a.awaitBarrier()
	helm := func(args ...string) string {
		out, err := exec.Command("helm", append(args, "hawser", "--namespace="+home)...).Output()
		must(t, err)
		return string(out)
	}

	// Flux looks for drift by a server-side dry run, and Argo CD by a three-way merge.
	manifest := filepath.Join(t.TempDir(), "hawser.yaml")
	must(t, os.WriteFile(manifest, []byte(helm("get", "manifest")), 0o600))
	for _, way := range [][]string{{"--server-side", "--force-conflicts"}, nil} {
		_, err := kubectl(append([]string{"diff", "--filename=" + manifest}, way...)...)
		must(t, err)
	}

	helm("uninstall")
	a.eventually(func() error {
		if pods, err := podsIn(t.Context(), home); err != nil || len(pods) > 0 {
			return errors.Join(err, errors.New("Hawser still runs"))
		}
		return nil
	})
	must(t, kube.Create(t.Context(), sandbox.Pod(a.namespace.Name, "trial", "web"), client.DryRunAll))
	must(t, installChart(t.Context()))
}

func scaleHawser(t *testing.T, replicas int) {
	t.Helper()
	_, err := kubectl("scale", "deployment/hawser", "--namespace="+home, fmt.Sprint("--replicas=", replicas))
	must(t, err)
	must(t, awaitHawser(t.Context()))
}

// awaitRefusal waits until the Deployment says that the webhook keeps it from making pods.
func (a *app) awaitRefusal() {
	a.t.Helper()
	a.eventually(func() error {
		var d appsv1.Deployment
		must(a.t, kube.Get(a.t.Context(), client.ObjectKeyFromObject(a.deployment), &d))
		for _, c := range d.Status.Conditions {
			if c.Type == appsv1.DeploymentReplicaFailure && strings.Contains(c.Message, "hawser.dev") {
				return nil
			}
		}
		return fmt.Errorf("the status is %+v", d.Status)
	})
}
