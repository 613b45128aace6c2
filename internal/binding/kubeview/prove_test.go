package kubeview

import (
	"fmt"
	"sync"
	"testing"
	"testing/synctest"

	"k8s.io/client-go/kubernetes/fake"

	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
)

func TestProofsShareTheirListsAndEachListIsFresh(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		kube := fake.NewSimpleClientset()
		r := &Reader{Kube: kube}
		// Each Service has one pod, and a slice that also names one which does not exist.
		prove := func(app, tier string) {
			pod := readyPod()
			pod.Name, pod.Labels = "pod-"+app, map[string]string{"app": app, "tier": tier}
			if err := kube.Tracker().Add(pod); err != nil {
				t.Error(err)
			}
			living := resolve.Candidate{
				Target: owned, Origin: resolve.Origin{Namespace: "shop", Pod: pod.Name},
				Selector: "app=" + app + ",tier=" + tier,
			}
			restored := living
			restored.Origin.Pod = "elsewhere"
			proofs, err := r.Prove(t.Context(), cloud.Info{}, []resolve.Candidate{living, restored})
			if err != nil || proofs[living] != resolve.Own || proofs[restored] != resolve.NoProof {
				t.Errorf("%s: %v, %v", app, proofs, err)
			}
		}

		prove("first", "web")
		var all sync.WaitGroup
		for i := range 20 {
			all.Go(func() { prove(fmt.Sprint("app-", i), []string{"web", "api", ""}[i%3]) })
		}
		all.Wait()
		if lists := len(kube.Actions()); lists != 2 {
			t.Errorf("%d lists for a proof and then 20 at once", lists)
		}
	})
}
