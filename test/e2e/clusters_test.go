package e2e

import (
	"fmt"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/test/elbsim"
	"hawser.dev/hawser/test/sandbox"
)

func TestTwoClustersShareAGroup(t *testing.T) {
	blue := newWorld(t)
	green := ownSite(t, sandbox.HawserCRDs).world(t)
	sim := blue.sim
	blue.env, green.env = sim.EnvAs("AKIDBLUE"), sim.EnvAs("AKIDGREEN")
	group := sim.AddGroup(elbsim.GroupOptions{LoadBalancer: elbsim.NLB})
	group.Register(vm)
	expect := func(addresses ...string) {
		t.Helper()
		blue.expectTargets(group, append(at8080(addresses...), vm.String())...)
	}
	blue.start()
	_, blueSlice := blue.external("web", "10.0.2.1", "10.0.2.2")
	blueBinding := blue.bind("web", group.ARN)
	expect("10.0.2.1", "10.0.2.2")
	blue.expectSettled()

	t.Log("green is restored from blue's backup, ledger and endpoints included")
	backup := blue.ledgers()[0]
	backup.ObjectMeta = metav1.ObjectMeta{Namespace: green.ns, Name: backup.Name, Labels: backup.Labels}
	green.create(&backup)
	_, greenSlice := green.external("web", "10.0.2.1", "10.0.2.2")
	greenBinding := green.bind("web", group.ARN, exclusive)
	green.start()
	green.expectProblem(greenBinding, "targetledger/"+backup.Name, "ForeignLedger", "another cluster")
	green.setEndpoints(greenSlice, "10.0.2.11", "10.0.2.12")
	expect("10.0.2.1", "10.0.2.2", "10.0.2.11", "10.0.2.12")
	green.expectCounts(greenBinding, v1beta1.TargetCounts{Wanted: 2, Registered: 2, Healthy: 2, Foreign: 3})
	green.edit(greenBinding, func() { greenBinding.Spec.Ownership = v1beta1.OwnershipShared })

	t.Log("both scale, and green restarts")
	green.hawser.Kill()
	green.setEndpoints(greenSlice, "10.0.2.12", "10.0.2.13")
	blue.setEndpoints(blueSlice, "10.0.2.2", "10.0.2.3")
	green.start()
	expect("10.0.2.2", "10.0.2.3", "10.0.2.12", "10.0.2.13")

	t.Log("an address moves to green while blue is down, and blue removes it late")
	blue.expectSettled()
	must(t, blue.hawser.Stop())
	blue.setEndpoints(blueSlice, "10.0.2.2")
	registrations := func(want int) func() error {
		return func() error {
			all := group.Calls().By("AKIDGREEN").Of(elbsim.RegisterTargets).Targets()
			if got := len(slices.DeleteFunc(all, func(s string) bool { return s != "10.0.2.3:8080" })); got != want {
				return fmt.Errorf("green registered the address %d times, want %d", got, want)
			}
			return nil
		}
	}
	green.setEndpoints(greenSlice, "10.0.2.12", "10.0.2.13", "10.0.2.3")
	green.eventually(registrations(1))
	blue.start()
	green.eventually(registrations(2))
	expect("10.0.2.2", "10.0.2.3", "10.0.2.12", "10.0.2.13")

	t.Log("blue is retired")
	blue.remove(blueBinding)
	blue.expectNothingLeft()
	expect("10.0.2.3", "10.0.2.12", "10.0.2.13")
	for caller, want := range map[string][]string{"AKIDBLUE": at8080("10.0.2.1", "10.0.2.3", "10.0.2.2"), "AKIDGREEN": at8080("10.0.2.11")} {
		if got := group.Calls().By(caller).Of(elbsim.DeregisterTargets).Targets(); !slices.Equal(got, want) {
			t.Errorf("%s deregistered %v, want %v", caller, got, want)
		}
	}
}

func TestALedgerOfTenThousandTargets(t *testing.T) {
	// Not parallel: it keeps both cores busy.
	w := ownSite(t, sandbox.HawserCRDs).world(t)
	group := w.sim.AddGroup(elbsim.GroupOptions{Quota: 20_000})
	w.external("web")
	var all []string
	for s := range 10 {
		var addresses []string
		for i := range 1000 {
			addresses = append(addresses, fmt.Sprintf("10.0.%d.%d", 4*s+i/250, 1+i%250))
		}
		w.create(w.slice("web", fmt.Sprint("web-", s), addresses...))
		all = append(all, addresses...)
	}
	w.start()
	b := w.bind("web", group.ARN)
	w.expectReady(b)
	w.expectTargets(group, at8080(all...)...)
	w.hawser.Kill()
	if count := w.ledgers()[0].Spec.Count; count != 10_000 {
		t.Fatalf("the ledger has %d targets", count)
	}
	w.remove(b)
	w.start()
	w.expectGone(b)
	w.expectTargets(group)
}
