package dryrun

import (
	"slices"
	"testing"

	"hawser.dev/hawser/internal/cloud"
)

func TestAPoolListsTheChangesThatWereHeldBack(t *testing.T) {
	at := func(port int32) cloud.Target { return cloud.NewTarget("10.0.0.1", port) }
	var o Overlay
	o.Note([]cloud.Change{
		{Action: cloud.Deregister, Target: at(1)},
		{Action: cloud.Weigh, Target: at(2), Weight: 0},
		{Action: cloud.Register, Target: at(3), Weight: 9, Placement: cloud.Placement{Weighted: true}},
		// These two are about targets that are not in the pool.
		{Action: cloud.Weigh, Target: at(4), Weight: 9},
		{Action: cloud.Deregister, Target: at(5)},
	})
	got := o.Over([]cloud.Member{{Target: at(1)}, {Target: at(2), State: cloud.Healthy, Weight: 1}}, cloud.Initial)
	want := []cloud.Member{{Target: at(2), State: cloud.Unused}, {Target: at(3), State: cloud.Initial, Weight: 9}}
	if !slices.Equal(got, want) || len(o.writes) != 3 {
		t.Errorf("got %+v with %d changes remembered, want %+v with 3", got, len(o.writes), want)
	}
}
