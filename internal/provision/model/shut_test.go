package model

import (
	"fmt"
	"testing"
)

func TestShutTakesAwayOnlyWhatNothingReplaces(t *testing.T) {
	renamed := servingTo("a", "b")
	renamed.Routes[1].Path = "/renamed"
	neighbourRefused := servingTo("a", ErrorKey)
	neighbourRefused.Forbidden = map[string]bool{"a": true}
	for name, c := range map[string]struct {
		serving, wanted *LoadBalancer
		want            string
	}{
		"a route is removed":              {servingTo("a", "b"), servingTo("a"), "[a]"},
		"a route is added":                {servingTo("a"), servingTo("a", "b"), "[a]"},
		"a route gets another path":       {servingTo("a", "b"), renamed, "[a b]"},
		"an error is removed":             {servingTo("a", ErrorKey), servingTo("a"), "[a " + ErrorKey + "]"},
		"a route to that pool is refused": {servingTo("a", "a"), neighbourRefused, "[a unavailable]"},
	} {
		if got := fmt.Sprint(poolsOf(Shut(c.serving, c.wanted))); got != c.want {
			t.Errorf("%s: the routes lead to %s, want %s", name, got, c.want)
		}
	}
}

func TestShutClosesPorts(t *testing.T) {
	port := func(number int, pool string) Port {
		return Port{Protocol: TCP, Port: number, Backend: Backend{Pool: pool}}
	}
	serving := &LoadBalancer{Ports: []Port{port(1, "kept"), port(2, "removed"), port(3, "revoked")}}
	wanted := &LoadBalancer{Ports: []Port{port(1, "kept"), port(3, "new")}, Forbidden: map[string]bool{"revoked": true}}
	if got, want := Shut(serving, wanted).Ports, []Port{port(1, "kept")}; fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("the ports are %v, want %v", got, want)
	}
}
