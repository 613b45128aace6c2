package provision

import (
	"crypto/sha256"
	"fmt"
	"syscall"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/internal/access"
	"hawser.dev/hawser/test/certs"
	"hawser.dev/hawser/test/provision/scene"
	"hawser.dev/hawser/test/sandbox"
)

func TestANewAddressWaitsForApprovalWhileRenewalsGoOn(t *testing.T) {
	w := newWorld(t)
	w.Binary = "terraform"
	w.Certificate("tls", "foo.com", certs.ECDSASEC1)
	w.Ingress("web", nil, "default one", "tls tls")
	w.Start()
	old := w.Address("web")
	w.Annotate("web", map[string]any{"vars.hawser.dev/address": "192.0.2.2", "hawser.dev/approve-plan": "yes"})
	w.Event("web", "PlanHeld", "terraform_data.lb")
	// The renewal goes on even if its own run is killed.
	open := w.shut()
	renewed := w.Certificate("tls", "foo.com", certs.ECDSASEC1)
	w.Logged("run started", 2)
	w.Hawser.Kill()
	open()
	w.Start()
	w.Logged("run finished", 1)
	w.sees(fmt.Sprintf("%x", sha256.Sum256(renewed.Leaf)))
	w.Must(scene.Equal("the address and builds", []any{w.Published("web"), w.builds()}, []any{old, 1}))

	w.Approve("web", old)
	w.Must(scene.Equal("the address", w.Address("web", old), "192.0.2.2"))
	// The approval that is still there was for that plan only.
	w.Annotate("web", map[string]any{"vars.hawser.dev/address": "192.0.2.3"})
	w.Event("web", "PlanHeld", "192.0.2.2")
}

func TestSIGTERMLetsARunFinish(t *testing.T) {
	w := newWorld(t)
	open := w.shut()
	w.Ingress("web", nil, "default one")
	w.Start()
	w.awaitGate(1)
	w.Must(w.Hawser.Signal(syscall.SIGTERM))
	sandbox.Consistently(t, 2*time.Second, func() error { return scene.Equal("exited", w.Hawser.Exited(), false) })
	open()
	w.Must(w.Hawser.Wait())
	w.Start()
	w.Must(scene.Equal("the address", w.Address("web"), "192.0.2.1"))
	w.Must(scene.Equal("plans of the next process", w.Runs("plan"), 0))
}

func TestARunIsInterruptedWithItsStateSaved(t *testing.T) {
	for name, limit := range map[string]string{"at shutdown": "grace-period: 2s", "at its time limit": "timeout: 45s"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			clean := w.Config
			w.Config += "runs: {" + limit + "}\n"
			open := w.shut()
			w.Ingress("web", nil, "default one")
			w.Start()
			w.awaitGate(1)
			if name == "at its time limit" {
				w.Event("web", "RunFailed", "runs.timeout")
				w.Hawser.Kill()
			} else {
				w.Must(w.Hawser.Stop())
			}
			open()
			w.Config = clean
			w.Start()
			w.Address("web")
			w.Must(scene.Equal("builds", w.builds(), 1))
		})
	}
}

func TestALostLeaseInterruptsARunAndItsStateIsSaved(t *testing.T) {
	w := newWorld(t)
	w.Args = []string{"--leader-elect=true"}
	open := w.shut()
	w.Ingress("web", nil, "default one")
	w.Start()
	w.awaitGate(1)
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: w.Home, Name: access.LeaseName}}
	taken := `{"spec": {"holderIdentity": "another", "leaseDurationSeconds": 3600}}`
	w.Must(cluster.Client.Patch(t.Context(), lease, client.RawPatch(types.MergePatchType, []byte(taken))))
	w.Eventually(func() error { return scene.Equal("exited", w.Hawser.Exited(), true) })
	open()
	w.Args = nil
	w.Start()
	w.Address("web")
	w.Must(scene.Equal("builds", w.builds(), 1))
}

func TestAReplacedIngressKeepsItsLoadBalancerUntilThatIsApproved(t *testing.T) {
	w := newWorld(t)
	w.Ingress("web", nil, "default one")
	w.Start()
	address := w.Address("web")
	// As kubectl replace does, this sends no finalizers.
	w.Put(&networkingv1.Ingress{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: w.Namespace,
			Name:      "web",
		},
		Spec: scene.Spec("class other", "default one"),
	})
	w.Event("web", "PlanHeld", address)
	w.Must(scene.Equal("destroys and finalizers", []int{w.Runs("destroy"), len(w.Get("web").Finalizers)}, "[0 1]"))
	w.Delete("web")
	w.Gone("web")
	w.Clean()
}

func TestSIGKILLLeavesNoLockAndNoKeyAndNamesWhatMayHaveLeaked(t *testing.T) {
	w := newWorld(t)
	open := w.shut()
	chain := w.Certificate("tls", "foo.com", certs.ECDSASEC1)
	w.Ingress("web", nil, "default one", "tls tls")
	w.Start()
	w.awaitGate(1)
	w.Hawser.Kill()
	open()
	w.Start()
	w.Event("web", "RunUnfinished", "terraform_data.lb")
	w.Address("web")
	w.Hides(string(chain.Key))
}

func TestRunsAreParallelUpToTheLimit(t *testing.T) {
	w := newWorld(t)
	w.Config += "runs: {parallel: 2}\n"
	open := w.shut()
	for _, name := range []string{"a", "b", "c"} {
		w.Ingress(name, nil, "default one")
	}
	w.Start()
	w.awaitGate(2)
	// Neither a change to one that is running nor the third starts, and a refusal does not wait.
	w.Annotate("a", map[string]any{"vars.hawser.dev/x": "y"})
	var many []string
	for i := range 1001 {
		many = append(many, fmt.Sprintf("- Exact /%d one", i))
	}
	w.Ingress("large", nil, many...)
	w.Event("large", "LimitExceeded", "at most 1000")
	sandbox.Consistently(t, 3*time.Second,
		func() error { return scene.Equal("plans and runs", []int{w.Runs("plan"), w.atGate()}, "[2 2]") })
	open()
	for _, name := range []string{"a", "b", "c"} {
		w.Address(name)
	}
	w.Must(scene.Equal("builds", w.builds(), 3))
}

func TestStateThatCannotBeTrustedIsNeverTakenForNone(t *testing.T) {
	w := newWorld(t)
	w.Ingress("web", nil, "default one")
	w.Start()
	w.Address("web")
	good := w.States()[0]
	for i, damage := range []struct{ key, value, message string }{
		{"version", "99", "upgrade Hawser"},
		{"record.json.gz", string(good.Data["record.json.gz"][:100]), "damaged"},
	} {
		bad := good.DeepCopy()
		bad.ResourceVersion, bad.Data[damage.key] = "", []byte(damage.value)
		w.Must(cluster.Client.Update(t.Context(), bad))
		w.Annotate("web", map[string]any{"vars.hawser.dev/x": fmt.Sprint(i)})
		w.Event("web", "StateUnusable", damage.message)
		w.Must(scene.Equal("the Secret's version", w.States()[0].ResourceVersion, bad.ResourceVersion))
	}

	w.Must(cluster.Client.Delete(t.Context(), &good))
	w.Annotate("web", map[string]any{"vars.hawser.dev/x": "restored"})
	w.Event("web", "PlanHeld", "does not exist")
	good.ResourceVersion, good.UID = "", ""
	w.Put(&good)
	w.sees("restored")
	w.Must(scene.Equal("builds", w.builds(), 1))

	// With the finalizer forced off while Hawser is down, only the state says that there is something to destroy.
	w.Must(w.Hawser.Stop())
	w.Patch("web", map[string]any{"metadata": map[string]any{"finalizers": nil}})
	w.Delete("web")
	w.Start()
	w.Clean()
	w.Must(scene.Equal("destroys", w.Runs("destroy"), 1))
}

func TestDeletingAnIngressWithoutItsStateSaysWhatIsLeft(t *testing.T) {
	w := newWorld(t)
	w.Ingress("web", nil, "default one")
	w.Start()
	address := w.Address("web")
	w.Must(w.Hawser.Stop())
	w.Must(cluster.Client.Delete(t.Context(), &w.States()[0]))
	w.Delete("web")
	w.Start()
	w.Event("web", "StateLost", address)
	w.Gone("web")
}
