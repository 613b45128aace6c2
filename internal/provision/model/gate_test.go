package model

import (
	"fmt"
	"testing"
)

func servingTo(pools ...string) *LoadBalancer {
	lb := &LoadBalancer{}
	for i, key := range pools {
		match := Match{Path: fmt.Sprint("/", i), Type: PathPrefix}
		lb.Routes = append(lb.Routes, Route{Match: match, Backend: Backend{Pool: key}})
		if _, have := lb.Pool(key); !have {
			lb.Pools = append(lb.Pools, Pool{Key: key, Protocol: HTTP, Service: key})
		}
	}
	return lb
}

func poolsOf(lb *LoadBalancer) (keys []string) {
	for _, route := range lb.Routes {
		keys = append(keys, route.Backend.Pool)
	}
	return keys
}

func TestRequestsThatMustStopDoNotWaitForAPool(t *testing.T) {
	serving, wanted := servingTo("shared", "shared", "revoked", "old"), servingTo("shared", ErrorKey, "new", "new")
	wanted.Forbidden = map[string]bool{"revoked": true}
	unbuilt := Obstacles{Pools: map[string]Readiness{ErrorKey: Refused, "new": Unusable}}
	const want = "[shared unavailable unavailable old]"
	if got := fmt.Sprint(poolsOf(Gate(serving, wanted.WithErrorPool(), unbuilt))); got != want {
		t.Errorf("while no pool can be built, the routes lead to %s", got)
	}
	if got := fmt.Sprint(poolsOf(Shut(serving, wanted))); got != want {
		t.Errorf("while a plan is held, the routes lead to %s", got)
	}
}

func TestACanaryIsStoppedWhileItsNextSplitWaits(t *testing.T) {
	split := func(key string, weights ...int32) *LoadBalancer {
		lb := servingTo(key)
		for i, weight := range weights {
			lb.Pools[0].Shares = append(lb.Pools[0].Shares, Share{Pool: Pool{Key: fmt.Sprint(i)}, Weight: weight})
		}
		return lb
	}
	for want, next := range map[string]*LoadBalancer{"50 0": split("next", 9, 0, 1), "50 50": split("next", 0, 0, 1)} {
		shares := WithAborts(split("old", 50, 50), next).Pools[0].Shares
		if got := fmt.Sprint(shares[0].Weight, shares[1].Weight); got != want {
			t.Errorf("the weights are %s, want %s", got, want)
		}
	}
}
