package plan

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

func TestAdoptionNeedsProof(t *testing.T) {
	for _, c := range []struct {
		proof     resolve.Proof
		adoptsAny bool
		reason    string
	}{
		{resolve.Own, false, ""},
		{resolve.ListedByHand, true, ""},
		{resolve.ListedByHand, false, ReasonAdoptionRefused},
		{resolve.NoProof, true, ReasonNotProven},
	} {
		w := newWorld(t).are("a", cloud.Healthy)
		w.proof, w.web().AdoptsAny = c.proof, c.adoptsAny
		w.want(w.web(), "a").after(0)
		reason, left := "", ""
		for _, p := range w.last.Standings[0].Problems {
			reason, left = p.Reason, "a"
		}
		if reason != c.reason || w.calls > 0 {
			t.Errorf("%+v: the problem is %q, after %d calls", c, reason, w.calls)
		}
		w.because(resolve.PodDeleted, "a").after(0).expect(left, "")
	}
}

func TestANewBindingRegistersNothingBeforeThePoolIsRead(t *testing.T) {
	w := newWorld(t)
	w.want(w.web(), "a")
	if result := Step(Record{}, w.cluster, PoolRead{}, w.now); len(result.Calls) > 0 || !result.ReadNow {
		t.Errorf("%+v", result)
	}
}

func TestARegistrationWaitsForTheLedger(t *testing.T) {
	w := serving(t, "a", "")
	w.want(w.web(), "b")
	result := Step(w.record, w.cluster, w.pool, w.now)
	if call := result.Calls[0]; call.StoredIn(w.record) || !call.StoredIn(result.Record) ||
		!result.Record.Outdates(w.record) {
		t.Errorf("%+v", result)
	}
}

func TestALateRegistrationIsRemovedOnceMore(t *testing.T) {
	w := serving(t, "a", "")
	w.want(w.web(), "b")
	result := Step(w.record, w.cluster, w.pool, w.now)
	noReply := Reply{Call: result.Calls[0], Outcome: cloud.Outcome{Err: problem.Errorf(problem.Retry, "Timeout", "")}}
	w.record = result.Record.After([]Reply{noReply}, timings, w.now)
	w.because(resolve.PodDeleted, "b").after(0).expect("a", "")
	w.are("b", cloud.Initial).after(time.Minute).expect("a", "")
	w.are("b", cloud.Initial).after(time.Second).expect("ab", "")
}

func TestAMissingTargetIsRegisteredAgain(t *testing.T) {
	w := serving(t, "ab", "")
	delete(w.pool.Members, letter('a'))
	w.step()
	if d := w.last.Decision(letter('a')); d.Action != Register || d.Reason != Missing {
		t.Errorf("%+v", d)
	}
	w.expect("ab", "")
}

func TestExclusiveHeedsTheFloorAndRemembersAContest(t *testing.T) {
	w := newWorld(t).are("uvwxy", cloud.Healthy)
	w.web().Exclusive, w.joinAs = true, cloud.Initial
	w.want(w.web(), "a").after(0).expect("auvwxy", "")
	w.are("a", cloud.Healthy).after(time.Second).expect("axy", ForFloor).after(time.Hour).expect("axy", ForFloor)

	w.joinAs = cloud.Healthy
	w.want(w.web(), "bc").after(0).expect("abc", "")
	w.are("x", cloud.Healthy).after(time.Minute).expect("abcx", "")
	w.record = w.record.Resumed(timings, w.now)
	w.after(time.Hour).expect("abcx", "")

	w.web().Spec.Version = "edited"
	w.after(0).expect("abc", "")
}

func TestATargetThatIsNotWantedGainsNoWeight(t *testing.T) {
	w := newWorld(t)
	w.bind("web-canary")
	stable, canary := &w.cluster.Bindings[0], &w.cluster.Bindings[1]
	stable.Placement, canary.Placement = cloud.Placement{Weighted: true}, cloud.Placement{Weighted: true, Weight: 100}
	w.want(stable, "ab").want(canary, "cd").after(0)

	// The stable Service selects the new pods, one of which is not healthy yet, and takes all of the weight.
	stable.Placement.Weight, canary.Placement.Weight = 100, 0
	w.because(resolve.SelectorChanged, "ab").want(stable, "cd").are("d", cloud.Initial).after(0)
	w.expect("abcd", ForSuccessors)
	for _, member := range w.pool.Members {
		if isNew := member.ID > "b"; (member.Weight > 0) != isNew {
			t.Errorf("%s has the weight %d", member.ID, member.Weight)
		}
	}
}

func TestAMoveTakesAFewTargetsAtATime(t *testing.T) {
	w := newWorld(t)
	w.pool.Traits.Misplaced = func(zone string, p cloud.Placement) bool { return zone != string(p.Zone) }
	w.web().Spec.Zone, w.web().Placement.Zone = v1beta1.ZoneNode, v1beta1.ZoneNode
	w.want(w.web(), "abcd").after(0).after(time.Hour)

	w.web().Spec.Zone, w.web().Placement.Zone = v1beta1.ZoneAll, v1beta1.ZoneAll
	w.step()
	w.expect("bcd", "")
	w.joinAs = cloud.Initial
	w.after(time.Hour).expect("abcd", "")
	if w.calls != 4+2 {
		t.Errorf("it went on while a moved target was not healthy: %d calls", w.calls)
	}
}

func TestTrustInHealthMovesBackOnlyOnEvidence(t *testing.T) {
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	readAt := func(second int) PoolRead {
		return PoolRead{Traits: cloud.Traits{Timings: timings}, Began: start.Add(time.Duration(second) * time.Second)}
	}
	var trust HealthTrust
	trust.handOver(readAt(0), start)
	trust.observe(cloud.Initial, readAt(5))
	trust.observe(cloud.Healthy, readAt(20))
	if trust.From != At(readAt(75).Began) {
		t.Errorf("trusted from %v", trust.From.Time())
	}
	trust.observe(cloud.Initial, readAt(21))
	if trust.From != At(readAt(21).Began) {
		t.Errorf("after a read that shows no inherited health, trusted from %v", trust.From.Time())
	}
}

func TestMergingDoesNotBringBackWhatWasLetGo(t *testing.T) {
	mine, other := serving(t, "a", "").record, serving(t, "abc", "").record
	merged := mine.Merged(other, func(t cloud.Target) bool { return t.ID == "b" })
	if len(merged.Targets) != 2 || merged.Entry(letter('c')).Phase != Registered || len(merged.Bindings) != 1 {
		t.Errorf("%+v", merged)
	}
}

// BenchmarkStep times a step that finds nothing to do, which is the usual one.
func BenchmarkStep(b *testing.B) {
	for _, size := range []int{3, 1000, resolve.MaxTargets} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			w := newWorld(nil)
			for i := range size {
				t := cloud.NewTarget(fmt.Sprintf("10.0.%d.%d", i/256, i%256), 80)
				w.web().Result.Wanted[t] = resolve.Want{Origin: resolve.Origin{Pod: fmt.Sprint("web-", i)}}
			}
			w.pool.Began = w.now
			result := Step(Record{}, w.cluster, w.pool, w.now)
			var replies []Reply
			for _, c := range result.Calls {
				replies = append(replies, Reply{Call: c})
				w.pool.Members[c.Target] = cloud.Member{Target: c.Target, State: cloud.Healthy}
			}
			record := Step(result.Record.After(replies, timings, w.now), w.cluster, w.pool, w.now).Record
			b.ReportAllocs()
			for b.Loop() {
				Step(record, w.cluster, w.pool, w.now)
			}
		})
	}
}

func TestRetainGivesWayOnlyToAnEditOfTheSameAnnotation(t *testing.T) {
	for source, left := range map[string]string{"web": "cd", "": "abcd"} {
		w := newWorld(t)
		w.bind("web-edited").Service = "web"
		for i := range w.cluster.Bindings {
			spec := &w.cluster.Bindings[i].Spec
			spec.DeletionPolicy, spec.Created, spec.SourceName = v1beta1.DeletionRetain, int64(i), source
		}
		w.want(w.web(), "ab").want(&w.cluster.Bindings[1], "cd").after(0).after(time.Hour)
		w.deleted().after(0).after(time.Minute).expect(left, "")
	}
}

func TestAHoldByTheFloorSaysWhatWouldEndIt(t *testing.T) {
	switched := serving(t, "abcdef", "")
	switched.because(resolve.SelectorChanged, "abcdef").want(switched.web(), "g").after(0)
	unchecked := serving(t, "ef", "").are("ef", cloud.Unchecked).because(resolve.ProbeFailed, "ef").after(0)
	for w, want := range map[*world]string{switched: "within ten minutes", unchecked: "when another target serves, or"} {
		if got := w.last.Decision(letter('f')).String(); !strings.Contains(got, want) {
			t.Errorf("%q lacks %q", got, want)
		}
	}
}

func TestARemovedTargetGetsNoSecondDecision(t *testing.T) {
	w := serving(t, "ab", "").because(resolve.PodDeleted, "a")
	w.step()
	w.step()
	if d := w.last.Decision(letter('a')); d.Action != None {
		t.Errorf("%+v", d)
	}
}

func TestAWatchForALateRegistrationIsNoHold(t *testing.T) {
	w := serving(t, "abc", "")
	w.record.Targets[0].LateUntil = At(w.now.Add(time.Minute))
	w.because(resolve.PodDeleted, "a").after(0)
	delete(w.web().Result.Evidence, letter('a')) // Kubernetes is no longer asked about it.
	w.because(resolve.ProbeFailed, "b").after(0).expect("c", "")
	if w.record.Holding {
		t.Error("nothing is held, and time does not lower the floor")
	}
}

// marked puts targets into the pool as ones that this cluster once added.
func (w *world) marked(letters string) *world {
	for _, r := range letters {
		w.pool.Members[letter(r)] = cloud.Member{Target: letter(r), State: cloud.Healthy, Marked: true}
		w.web().Result.Evidence[letter(r)] = resolve.Evidence{Fact: resolve.AddressRemoved}
	}
	return w
}

func TestATargetOfOursThatComesBackLeavesUnlessItsPodLives(t *testing.T) {
	w := serving(t, "ab", "").marked("cd").are("e", cloud.Healthy)
	w.web().Result.Evidence[letter('d')] = resolve.Evidence{Fact: resolve.EndpointMissing}
	w.after(0).expect("abde", ForEvidence)
}

func TestATargetOfOursThatComesBackWaitsForABindingThatMayWrite(t *testing.T) {
	w := serving(t, "ab", "")
	w.web().Writes = NoWritesNow
	w.marked("c").after(time.Minute).expect("abc", "")
	w.web().Writes = AllWrites
	w.after(0).expect("ab", "")
}

func TestWhatThisClusterLeftBeforeABindingCameStays(t *testing.T) {
	w := newWorld(t).marked("c")
	w.want(w.web(), "ab").after(0).after(time.Hour).expect("abc", "")
}

func TestAWantedTargetThatSomeNodeLacksIsRegisteredAgain(t *testing.T) {
	w := serving(t, "ab", "")
	w.pool.Members[letter('a')] = cloud.Member{Target: letter('a'), State: cloud.Healthy, Incomplete: true}
	w.step()
	if calls := w.last.Calls; len(calls) != 1 || calls[0].Action != cloud.Register || calls[0].Target != letter('a') {
		t.Errorf("the calls are %v", calls)
	}
}
