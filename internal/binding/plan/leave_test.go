package plan

import (
	"testing"
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
)

func TestEachCauseLetsATargetGoAsTheManualSays(t *testing.T) {
	for _, c := range []struct {
		fact        resolve.Fact
		atOnce      string
		hold        Hold
		afterAnHour string
	}{
		{resolve.PodDeleted, "", "", ""},
		{resolve.NodePortTaken, "", "", ""},
		{resolve.EndpointsEmptied, "abcd", ForMirror, ""},
		{resolve.ServiceDeleted, "abcd", ForGrace, ""},
		{resolve.NodePortGivenUp, "abcd", ForGrace, ""},
		{resolve.ProbeFailed, "cd", ForFloor, "cd"},
		{resolve.SelectorChanged, "abcd", ForWantOfAny, "abcd"},
		{resolve.NodeUnknown, "abcd", ForLoadBalancer, "abcd"},
		{resolve.AddressMissing, "abcd", ForEvidence, "abcd"},
		{resolve.NotReadYet, "abcd", ForEvidence, "abcd"},
	} {
		t.Run(string(c.fact), func(t *testing.T) {
			w := serving(t, "abcd", "").because(c.fact, "abcd").after(0).expect(c.atOnce, c.hold)
			if c.afterAnHour == "" {
				c.hold = ""
			}
			w.after(time.Hour).after(time.Hour).expect(c.afterAnHour, c.hold)
		})
	}
}

func TestTheFloorIsRoundedDown(t *testing.T) {
	serving(t, "a", "").because(resolve.LabelChanged, "a").after(0).expect("", "")
	serving(t, "a", "1").because(resolve.LabelChanged, "a").after(0).expect("a", ForFloor)
	serving(t, "abc", "").because(resolve.ProbeFailed, "abc").after(0).expect("c", ForFloor)
}

func TestMinServingZeroFollowsKubernetesWithoutARead(t *testing.T) {
	for _, fact := range []resolve.Fact{resolve.ProbeFailed, resolve.SelectorChanged} {
		w := serving(t, "ab", "0").because(fact, "ab")
		w.now = w.now.Add(time.Minute)
		w.step()
		w.expect("", "")
	}
}

func TestAHeldTargetDoesNotRaiseTheFloor(t *testing.T) {
	w := serving(t, "ab", "100%").because(resolve.LabelChanged, "a").after(0).expect("ab", ForFloor)
	w.want(w.web(), "c").after(time.Second).expect("bc", "")
}

func TestOnlyWhatHasEndedLowersTheFloor(t *testing.T) {
	w := serving(t, "abcdefgh", "").because(resolve.ProbeFailed, "abcd").after(0)
	w.because(resolve.ProbeFailed, "efgh").after(time.Minute).expect("efgh", ForFloor)
	w.because(resolve.PodDeleted, "abcd").after(time.Second).expect("gh", ForFloor)
}

func TestTheFloorFollowsAPoolThatStaysSmaller(t *testing.T) {
	w := serving(t, "abcd", "").because(resolve.ProbeFailed, "ab").after(0).after(BaseWindow + time.Second)
	w.because(resolve.ProbeFailed, "cd").after(0).expect("d", ForFloor)
	if len(w.record.Targets) != 2 {
		t.Errorf("it still remembers %+v", w.record.Targets)
	}
}

func TestTargetsThatTurnedHealthyUnseenCount(t *testing.T) {
	w := newWorld(t)
	w.joinAs = cloud.Initial
	w.want(w.web(), "abcd").after(0).are("abcd", cloud.Healthy)
	w.because(resolve.ProbeFailed, "abcd").after(time.Second).expect("cd", ForFloor)
}

func TestTheFloorHoldsOnlyWhatServes(t *testing.T) {
	w := serving(t, "abcd", "").are("abc", cloud.Unhealthy)
	w.because(resolve.ProbeFailed, "abcd").after(0).expect("d", ForFloor)

	w = serving(t, "abcd", "").are("abcd", cloud.Unchecked)
	w.because(resolve.ProbeFailed, "abc").after(0).expect("d", "")
	w.because(resolve.ProbeFailed, "d").after(0).expect("d", ForFloor)

	w = serving(t, "abcd", "")
	for _, r := range "cd" {
		w.pool.Members[letter(r)] = cloud.Member{Target: letter(r), State: cloud.Healthy, Shifted: true}
	}
	w.because(resolve.ProbeFailed, "ab").after(0).expect("abcd", ForFloor)
}

func TestASwitchWaitsForTheReadySuccessorsOnly(t *testing.T) {
	w := serving(t, "abcd", "").because(resolve.SelectorChanged, "abcd")
	w.joinAs, w.web().Result.Coming = cloud.Initial, 1
	w.want(w.web(), "efg").after(0).are("ef", cloud.Healthy).after(time.Hour).expect("abcdefg", ForSuccessors)
	if !w.last.Decision(letter('a')).Overdue {
		t.Error("it is not overdue")
	}
	w.are("g", cloud.Healthy).after(0).expect("efg", "")
}

func TestASwitchToFewerTargetsEndsWithinTenMinutes(t *testing.T) {
	w := serving(t, "abcd", "").because(resolve.SelectorChanged, "abcd")
	w.want(w.web(), "e").after(0).expect("de", ForFloor).after(BaseWindow+time.Second).expect("e", "")
}

func TestAClusterThatReliesOnOthersLetsThemActFirst(t *testing.T) {
	w := serving(t, "ab", "").are("xy", cloud.Healthy).after(time.Minute)
	w.because(resolve.ProbeFailed, "ab").after(0).expect("bxy", ForOthers).after(13*time.Second).expect("xy", "")
}

func TestANewLeaderWaitsOnlyWhereThereIsAFloor(t *testing.T) {
	w := serving(t, "ab", "")
	w.pool.InheritedAt = w.now
	w.because(resolve.ProbeFailed, "a").after(0).expect("ab", ForOthers).after(10*time.Second).expect("b", "")

	w = serving(t, "a", "")
	w.pool.InheritedAt = w.now
	w.because(resolve.ProbeFailed, "a").after(0).expect("", "")
}

func TestASleepingPodStandsInForItsSuccessor(t *testing.T) {
	for _, end := range []func(*world) *world{
		func(w *world) *world { return w.are("b", cloud.Healthy).after(0) },
		func(w *world) *world { return w.after(16 * time.Second) },
	} {
		w := serving(t, "a", "").because(resolve.EndpointTerminating, "a")
		w.web().Result.Evidence[letter('a')] = resolve.Evidence{
			Fact:  resolve.EndpointTerminating,
			Sleep: 20 * time.Second,
		}
		w.joinAs = cloud.Initial
		end(w.want(w.web(), "b").after(0).expect("ab", ForSleep)).expect("b", "")
	}
}

func TestOnlyATerminatingEndpointNeedsNoSecondLook(t *testing.T) {
	for fact, confirm := range map[resolve.Fact]bool{
		resolve.EndpointTerminating: false, resolve.PodDeleted: true, resolve.ProbeFailed: true,
	} {
		w := serving(t, "a", "0").because(fact, "a")
		w.step()
		if calls := w.last.Calls; len(calls) != 1 || calls[0].Confirm != confirm {
			t.Errorf("%s: %+v", fact, calls)
		}
	}
}

func TestTakingABindingBackRestoresThePool(t *testing.T) {
	adopting := func() *world {
		w := newWorld(t).are("ax", cloud.Healthy)
		return w.want(w.web(), "ab").after(0).expect("abx", "")
	}
	w := adopting().deleted().after(0).after(WithdrawAfter).expect("ax", ForItsEnd)
	w.because(resolve.PodDeleted, "a").after(time.Hour).expect("x", "")
	if !w.record.Equal(Record{}) {
		t.Errorf("it still remembers %+v", w.record)
	}

	w = adopting()
	w.web().RemovesAdopted = true
	w.deleted().after(0).after(WithdrawAfter).expect("x", "")

	w = adopting()
	w.web().Spec.DeletionPolicy = v1beta1.DeletionRetain
	w.deleted().after(0).because(resolve.PodDeleted, "ab").after(time.Hour).expect("abx", "")

	w = adopting()
	w.web().Spec.Suspended = true
	w.deleted().after(0).after(time.Hour).expect("abx", ForItsEnd)
}

func TestABindingThatMeansATargetDecidesInsteadOfOneThatIsGone(t *testing.T) {
	w := serving(t, "ab", "").deleted()
	renamed := w.bind("www")
	for _, r := range "ab" {
		renamed.Result.Evidence[letter(r)] = resolve.Evidence{Fact: resolve.NodeUnknown, Means: true, Origin: origin(r)}
	}
	w.after(0).after(time.Hour).expect("ab", ForLoadBalancer)
	if len(w.record.Bindings) != 1 {
		t.Errorf("it remembers %+v", w.record.Bindings)
	}
}

func TestALaggingSliceDoesNotChangeTheFloorThatIsShown(t *testing.T) {
	w := serving(t, "abcd", "").because(resolve.ProbeFailed, "ab").after(0)
	w.web().Result.Lagging = Set{letter('d'): true}
	w.because(resolve.ProbeFailed, "c").after(0).expect("cd", ForFloor)
	if floor := w.last.Decision(letter('c')).Floor; floor != 2 {
		t.Errorf("it shows a floor of %d", floor)
	}
}

func TestAPodIsNoSpareForItselfAtAnotherPort(t *testing.T) {
	// atTwoPorts has web want each pod at two ports.
	atTwoPorts := func(w *world, pods string) *world {
		for _, r := range pods {
			for _, port := range []int32{80, 81} {
				target := cloud.Target{ID: string(r), Port: port}
				w.web().Result.Wanted[target] = resolve.Want{Origin: origin(r)}
			}
		}
		return w.after(0).after(time.Minute)
	}
	demote := func(w *world) *world {
		for target, want := range w.web().Result.Wanted {
			delete(w.web().Result.Wanted, target)
			w.web().Result.Evidence[target] = resolve.Evidence{Fact: resolve.LabelChanged, Origin: want.Origin}
		}
		return w.after(0).after(time.Minute)
	}
	w := newWorld(t)
	demote(atTwoPorts(w, "a")).expect("", "")
	demote(atTwoPorts(w, "b")).expect("", "") // The first primary lives on, and never served beside the second.

	demote(atTwoPorts(newWorld(t), "ab")).expect("bb", ForFloor)

	w = newWorld(t)
	w.web().Spec.MinServing = "100%"
	demote(atTwoPorts(w, "a")).expect("aa", ForFloor)
}
