package plan

import (
	"fmt"
	"math"
	"testing"

	"pgregory.net/rapid"

	"hawser.dev/hawser/internal/cloud"
)

func podsOf(service string, count int) (targets []cloud.Target) {
	for i := range count {
		targets = append(targets, cloud.Target{ID: fmt.Sprint(service, i)})
	}
	return targets
}

func sumOf(weights map[cloud.Target]int, targets []cloud.Target) (sum float64) {
	for _, t := range targets {
		sum += float64(weights[t])
	}
	return sum
}

func TestSharesHoldWhateverTheNumberOfTargets(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		percent, counts := rapid.IntRange(0, 100).Draw(t, "percent"), rapid.IntRange(1, 400)
		stable := Share{Weight: 100 - percent, Targets: podsOf("stable", counts.Draw(t, "stable"))}
		stable.Failing = podsOf("failing", rapid.IntRange(0, 5).Draw(t, "failing"))
		canary := Share{Weight: percent, Targets: podsOf("canary", counts.Draw(t, "canary"))}
		weights := Weigh([]Share{stable, canary}, 256)

		toStable, toCanary := sumOf(weights, stable.Targets), sumOf(weights, canary.Targets)
		got := 100 * toCanary / (toStable + toCanary)
		if math.Abs(got-float64(percent)) > 0.25 || (toCanary == 0) != (percent == 0) {
			t.Fatalf("the canary gets %.2f%%", got)
		}
		for target, weight := range weights {
			if weight < 0 || weight > 256 {
				t.Fatalf("%s has the weight %d", target.ID, weight)
			}
		}
	})
}

func TestWeightsAtTheEdges(t *testing.T) {
	a, b := podsOf("a", 1), podsOf("b", 1)
	for name, c := range map[string]struct {
		shares []Share
		want   string
	}{
		"no weight at all leaves things be": {[]Share{{Targets: a}, {Targets: b}}, "map[]"},
		"a weight of 0 holds when the other side is empty": {
			[]Share{{Weight: 1}, {Targets: b}}, "map[b0:0:0]",
		},
		"a tiny share is not rounded away": {
			[]Share{{Weight: 1_000_000, Targets: a}, {Weight: 1, Targets: b}}, "map[a0:0:256 b0:0:1]",
		},
		"a common target carries both": {
			[]Share{{Weight: 2, Targets: append(podsOf("a", 1), b...)}, {Weight: 1, Targets: b}},
			"map[a0:0:128 b0:0:256]",
		},
		"targets that all fail keep their share": {
			[]Share{{Weight: 1, Failing: a}, {Weight: 1, Targets: b}}, "map[a0:0:256 b0:0:256]",
		},
	} {
		if got := fmt.Sprint(Weigh(c.shares, 256)); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
