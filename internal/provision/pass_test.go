package provision

import (
	"errors"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/provision/driver"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/tofu"
)

// These tests need no cluster and no OpenTofu. test/provision has both.

const aRun = "prepare plan apply"

func routeTo(backend string) string { return "route:http_" + backend + "_80" }

// approve sets the hash from the one held plan.
func (w *world) approve() {
	w.Helper()
	held := w.events(driver.ReasonHeld)
	if len(held) != 1 {
		w.Fatalf("the held plans are %q", held)
	}
	_, hash, _ := strings.Cut(held[0], annotation.IngressApprovePlan+"=")
	w.annotate(annotation.IngressApprovePlan, hash)
}

func TestANewOwnerGetsALoadBalancerAndThenNothingHappens(t *testing.T) {
	w := newWorld(t)
	w.expect("the first pass", w.pass(), aRun+" "+routeTo("one"))
	w.expect("the address while the pool is empty", w.frontEnd.Address(w.owner("web")), "")
	w.fillPools()
	w.expect("the pass once it is filled", w.pass(), "")
	built := w.owner("web")
	w.expect("the address", w.frontEnd.Address(built), address)
	w.expect("the finalizers", built.Finalizers, []string{"service.hawser.dev/" + balancerID})
	w.expect("the bindings", w.bindings(), []string{"web:one"})

	w.expect("the second pass", w.pass(), "")
	w.histories.Clear()
	w.expect("the pass after a restart", w.pass(), "")
	w.expect("the owner's version", w.owner("web").ResourceVersion, built.ResourceVersion)
	w.expect("the events", w.events("Applied"),
		[]string{"1 to add, 0 to change, 0 to destroy; the address is " + address})
}

func TestRequestsMoveOnlyOnceTheNewPoolHasMembers(t *testing.T) {
	w := newServingWorld(t)
	w.annotate(backendKey, "two")
	w.expect("the first apply", w.pass(), aRun)
	w.expect("while the pool is empty", w.pass(), "")
	w.expect("the bindings meanwhile", w.bindings(), []string{"web:one", "web:two"})
	w.expect("the events", len(w.events("WaitingForMembers")), 1)

	w.fillPools()
	w.expect("the switch and the second apply", w.pass(), routeTo("two")+" "+aRun)
	w.expect("the bindings afterwards", w.bindings(), []string{"web:two"})
}

func TestRequestsMoveOnlyOnceTheNewPoolHasStayedHealthy(t *testing.T) {
	w := newServingWorld(t)
	w.annotate(backendKey, "two")
	w.pass()
	w.fillPools()
	w.cloud.health = driver.Health{}
	w.expect("while it is unhealthy", w.pass(), "")
	w.expect("what status shows", w.record().Trouble.Reason, ReasonWaiting)
	w.cloud.health = driver.Health{Healthy: true, Settle: time.Hour}
	w.expect("when it has only just turned healthy", w.pass(), "")
	w.history().healthySince.put("http_two_80 http_two_80", time.Now().Add(-time.Hour))
	w.expect("once that has lasted", w.pass(), routeTo("two")+" "+aRun)
	w.expect("what status shows afterwards", w.record().Trouble.Reason, "")
}

func TestAnOwnerThatIsReplacedWithoutItsFinalizerMustApproveTheDestroy(t *testing.T) {
	for _, recordIsOld := range []bool{false, true} {
		w := newServingWorld(t)
		if record := w.record(); recordIsOld {
			record.Owners = nil
			w.must(w.Store.Save(t.Context(), record))
		}
		replaced := w.owner("web")
		replaced.Finalizers, replaced.Annotations[backendKey] = nil, ""
		w.must(w.client.Update(t.Context(), replaced))
		w.expect("without approval", w.pass(), "")
		w.expect("the finalizers meanwhile", len(w.owner("web").Finalizers), 1)
		w.approve()
		w.expect("with it", w.pass(), "demolish plan apply sweep")
	}
}

func TestALoadBalancerWhoseRemovalIsHeldKeepsItsBindings(t *testing.T) {
	w := newServingWorld(t)
	w.addOwner("www", "one")
	w.pass()
	moved := w.owner("www")
	moved.Annotations[backendKey] = ""
	w.must(w.client.Update(t.Context(), moved))
	w.must(w.client.Delete(t.Context(), w.owner("web")))
	w.expect("the pass", w.pass(), "")
	w.expect("the bindings", w.bindings(), []string{"www:one"})
}

func TestAFailedRunWaitsUnlessItsInputsChange(t *testing.T) {
	w := newWorld(t)
	w.cloud.applyErr = errors.New("quota exceeded")
	w.expect("the first pass", w.pass(), aRun)
	for key, entry := range w.history().failures {
		entry.value.until = time.Now().Add(time.Hour) // However slow this machine is.
		w.history().failures[key] = entry
	}
	w.expect("the next pass", w.pass(), "")
	w.expect("the events", w.events("RunFailed"), []string{"quota exceeded"})
	w.expect("the address", w.frontEnd.Address(w.owner("web")), "")

	w.cloud.applyErr = nil
	w.annotate(backendKey, "two")
	w.expect("with other inputs", w.pass(), aRun+" "+routeTo("two"))
}

func TestAKilledRunStaysOnRecord(t *testing.T) {
	w := newWorld(t)
	w.cloud.applyErr = tofu.ErrKilled
	w.pass()
	w.expect("what it may have created", w.record().Creating, "fake_pool.this")
}

func TestAPlanThatLosesTheAddressNeedsApproval(t *testing.T) {
	for name, change := range map[string]tofu.Change{
		"by the driver's types": {Type: "fake_address", Deletes: true},
		"by an attribute":       {Type: "other", Deletes: true, Before: map[string]any{"ip": address}},
		"vanished":              {Type: "fake_address", Creates: true, Vanished: true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newServingWorld(t)
			w.cloud.change = change
			w.history().drift.checked = time.Time{}
			w.expect("the drift check", w.pass(), "prepare plan")
			w.approve()
			w.history().drift.checked = time.Time{}
			w.expect("once approved", w.pass(), aRun)
		})
	}
}

func TestBadInputIsReportedOnceAndWhatServesIsStillRepaired(t *testing.T) {
	w := newServingWorld(t)
	w.annotate(backendKey, "invalid")
	w.expect("the first pass", w.pass(), "")
	w.history().drift.checked = time.Time{}
	w.expect("the drift check", w.pass(), aRun)
	w.expect("the events", w.events(model.ReasonBackend), []string{"no such backend"})

	for _, backend := range []string{"one", "invalid"} {
		w.annotate(backendKey, backend)
		w.pass()
	}
	w.expect("the events once the problem is back", len(w.events(model.ReasonBackend)), 2)
}

func TestOnlyDeletingTheLastOwnerDestroys(t *testing.T) {
	w := newServingWorld(t)
	w.addOwner("www", "one")
	w.must(w.client.Delete(t.Context(), w.owner("web")))
	w.expect("with one owner left", w.pass(), "")
	w.expect("the bindings", w.bindings(), []string{"www:one"})
	w.expect("the first owner is gone", w.owner("web") == nil, true)

	w.must(w.client.Delete(t.Context(), w.owner("www")))
	w.expect("with none", w.pass(), "demolish plan apply sweep")
	w.expect("all is gone", w.owner("www") == nil && w.record() == nil && len(w.bindings()) == 0, true)
}

func TestAnOwnerThatOnlyStopsAskingMustApproveTheDestroy(t *testing.T) {
	w := newServingWorld(t)
	w.annotate(backendKey, "")
	w.expect("without approval", w.pass(), "")
	w.expect("the address meanwhile", w.frontEnd.Address(w.owner("web")), address)
	w.approve()
	w.expect("with it", w.pass(), "demolish plan apply sweep")
	w.expect("the address afterwards", w.frontEnd.Address(w.owner("web")), "")
	w.expect("the finalizers", len(w.owner("web").Finalizers), 0)
}

func TestACacheThatLacksTheOwnerDestroysNothing(t *testing.T) {
	w := newServingWorld(t)
	empty := fake.NewClientBuilder().WithScheme(w.client.Scheme())
	w.must(source.Index(t.Context(), fakeIndexer{empty}))
	w.client = empty.Build()
	w.expect("the pass", w.pass(), "")
	w.expect("the record is there", w.record() != nil, true)
}

func TestALostStateIsNotRebuiltWithoutApproval(t *testing.T) {
	w := newServingWorld(t)
	w.must(w.Store.Delete(t.Context(), w.record()))
	w.expect("without approval", w.pass(), "")
	w.approve()
	w.expect("with it", w.pass(), aRun)
}

func TestAnotherNamespaceCannotDestroyALoadBalancerByItsID(t *testing.T) {
	w := newServingWorld(t)
	_, err := w.Reconcile(t.Context(), Request("other", balancerID))
	w.must(err)
	w.expect("the record is there", w.record() != nil, true)
}

func TestAChangeOfNodesReachesTheFirewallWithoutARun(t *testing.T) {
	w := newServingWorld(t)
	w.forNode(t.Context(), nil)
	before := w.cloud.served[driver.Firewall]
	w.expect("the steps of two passes", w.pass()+w.pass(), "")
	w.expect("the looks at the firewall", w.cloud.served[driver.Firewall]-before, 1)
}

func TestADryRunPlansOnceAndWritesNothing(t *testing.T) {
	w := newWorld(t)
	w.DryRun = true
	before := w.owner("web").ResourceVersion
	w.expect("the first pass", w.pass(), "plan")
	w.expect("the second pass", w.pass(), "")
	w.expect("the owner's version", w.owner("web").ResourceVersion, before)
	w.expect("there is no record", w.record() == nil, true)
}

func TestNoRunStartsAfterADrainOrWithoutTheLease(t *testing.T) {
	w := newWorld(t)
	w.Fence = func() error { return errors.New("the lease is lost") }
	w.expect("without the lease", w.pass(), "prepare plan")

	w = newWorld(t)
	w.limiter.Drain()
	w.expect("after a drain", w.pass(), "")
}
