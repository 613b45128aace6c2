package engine

import (
	"slices"
	"testing"
	"time"

	"hawser.dev/hawser/internal/binding/ledger"
	"hawser.dev/hawser/internal/binding/pace"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

var (
	epoch               = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	first, middle, last = cloud.NewTarget("10.0.0.1", 80), cloud.NewTarget("10.0.0.2", 80), cloud.NewTarget("10.0.0.3",
		80)
)

func second(n int) time.Time { return epoch.Add(time.Duration(n) * time.Second) }

func healthy(targets ...cloud.Target) (members []cloud.Member) {
	for _, t := range targets {
		members = append(members, cloud.Member{Target: t, State: cloud.Healthy})
	}
	return members
}

func TestTheViewBelievesAWriteUntilReadsHaveCaughtUp(t *testing.T) {
	view := cloudView{traits: &cloud.Traits{Drains: true, Timings: cloud.Timings{DeregisterLag: 10 * time.Second}}}
	view.listed(healthy(first), second(0), second(0))
	view.wrote(first, write{at: second(1)})
	if again := view.listed(healthy(first), second(2), second(2)); view.holds(first) || again != second(12) {
		t.Errorf("a lagging read undid the write, or asks for another at %v", again)
	}
	view.listed(healthy(first), second(12), second(12))
	if !view.holds(first) {
		t.Error("a read that no longer lags was not believed")
	}
}

func TestARefusedCallIsSplitUntilTheCulpritIsAlone(t *testing.T) {
	var queue changeQueue
	l := &lane{}
	for _, each := range []cloud.Target{first, middle, last} {
		queue.plan(&plan.Call{Change: cloud.Change{Target: each}}, l, epoch)
	}
	ready := func(c *change) bool { return c.err == nil }
	for range 5 {
		if len(queue.changes) == 1 && queue.refusal(middle) != nil {
			return
		}
		batch := queue.takeBatch(l, 200, ready)
		replies := make([]plan.Reply, len(batch))
		for i, each := range batch {
			replies[i].Target = each
			if slices.Contains(batch, middle) {
				replies[i].Err = problem.Errorf(problem.Refused, "Refused", "no")
			}
		}
		queue.ended(l, replies, 200, epoch)
	}
	if len(queue.changes) != 1 || queue.refusal(middle) == nil {
		t.Errorf("left: %v", queue.changes)
	}
}

func TestReadsAreAsOftenAsSomeoneWaits(t *testing.T) {
	schedule := readSchedule{driftDue: second(30)}
	for needs, want := range map[readNeeds]pace.Ticket{
		{}:                     {Class: pace.Drift, Since: second(30)},
		{holding: true}:        {Class: pace.Drift, Since: second(5)},
		{pollEvery: pollEvery}: {Class: pace.Poll, Since: epoch.Add(pollEvery)},
		{urgent: true}:         {Class: pace.Sync},
	} {
		if got, _ := schedule.next(needs, false, epoch, epoch); got != want {
			t.Errorf("%+v: got %+v", needs, got)
		}
	}
}

func TestARolloutKeepsItsPlaceInLineFromStepToStep(t *testing.T) {
	var rollout rolloutState
	rollout.note(true, false, second(0))
	rollout.note(false, true, second(2))
	rollout.note(false, false, second(12))
	rollout.note(true, false, second(13))
	if place := rollout.placeInLine(second(15)); place != second(0) {
		t.Errorf("the second step counts from %v", place)
	}
	if place := rollout.placeInLine(second(600)); place != second(600).Add(-maxHeadStart) {
		t.Errorf("a step of a rollout that never ends counts from %v", place)
	}
	rollout.note(false, false, second(610))
	rollout.note(false, true, second(700))
	if place := rollout.placeInLine(second(700)); place != second(700) {
		t.Errorf("the next rollout counts from %v", place)
	}
}

func TestReadingPodsCannotTurnOnAndOffWithinOneMoment(t *testing.T) {
	a := &attachment{pool: New(Config{Ledgers: ledger.Store{}}).pool(cloud.PoolID{})}
	a.readPodsIf(true, epoch)
	a.readPodsIf(false, epoch)
	if !a.readsPods {
		t.Error("it stopped at once, so a need that the pods themselves end would keep the engine spinning")
	}
	a.readPodsIf(false, epoch.Add(readPodsFor))
	if a.readsPods {
		t.Error("the pods are still read, though nothing needs them")
	}
}
