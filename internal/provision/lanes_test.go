package provision

import (
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

func TestRequestsMoveWhileABuildIsUnderWay(t *testing.T) {
	for _, step := range []string{"plan", "apply"} {
		w := newServingWorld(t)
		w.annotate(backendKey, "two")
		w.pass()
		w.history().drift.checked = time.Time{}
		var meanwhile string
		w.cloud.during[step] = func() {
			w.fillPools()
			w.reconcileOnce()
			meanwhile = w.cloud.defaultPool
		}
		w.pass()
		w.expect("the pool during the "+step, meanwhile, "http_two_80")
		w.expect("the bindings afterwards", w.bindings(), []string{"web:two"})
	}
}

func TestAPlanThatWouldDestroyWhatIsWantedAgainIsDropped(t *testing.T) {
	w := newServingWorld(t)
	w.annotate(backendKey, "two")
	w.pass()
	w.fillPools()
	w.cloud.change.Creates, w.cloud.change.Deletes = false, true
	w.cloud.during["plan"] = func() {
		w.annotate(backendKey, "one")
		w.reconcileOnce()
	}
	steps := w.pass()
	if !strings.HasPrefix(steps, routeTo("two")+" prepare plan") || strings.HasPrefix(steps, routeTo("two")+" "+aRun) {
		t.Errorf("the steps are %q", steps)
	}
	w.expect("the first pool", w.record().Outputs.Pools["http_one_80"], "id-http_one_80")
}

func TestALoadBalancerOutlivesItsOwnersCRD(t *testing.T) {
	for name, after := range map[string]map[string]types.UID{"gone": nil, "installed again": {"crd": "second"}} {
		w := newWorld(t)
		w.definitions = Definitions{Owners: "crd", Present: map[string]types.UID{"crd": "first"}}
		w.pass()
		w.fillPools()
		w.definitions.Present = after
		w.must(w.client.Delete(t.Context(), w.owner("web")))
		w.expect(name+": the pass", w.pass(), "")
		w.histories.Clear()
		w.expect(name+": the pass after a restart", w.pass(), "")
		w.expect(name+": the owner lets its CRD go", w.owner("web") == nil, true)
		w.expect(name+": what status shows", w.record().Trouble.Reason, "DefinitionDeleted")

		w.definitions.Present = map[string]types.UID{"crd": "third"}
		w.fillPools()
		w.addOwner("web", "one")
		w.expect(name+": the pass with a new owner", w.pass(), "")
		w.expect(name+": the bindings", w.bindings(), []string{"web:one"})
		w.must(w.client.Delete(t.Context(), w.owner("web")))
		w.expect(name+": once a user deletes that", w.pass(), "demolish plan apply sweep")
	}
}
