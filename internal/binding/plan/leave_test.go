package plan

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"hawser.dev/hawser/internal/cloud"
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// pool builds an Input. Its targets are single letters, and all have served for an hour.
type pool struct {
	Input
	binding *Binding
}

func target(letter rune) cloud.Target { return cloud.Target{ID: string(letter), Port: 80} }

func serving(letters string) *pool {
	p := &pool{binding: &Binding{}, Input: Input{
		Now: start, Wanted: Set{}, Ours: Set{}, Deregistering: Set{}, Synced: true,
		Present: map[cloud.Target]cloud.Member{}, Unwanted: map[cloud.Target][]Claim{},
		Departed: map[cloud.Target]Fact{},
	}}
	return p.add(letters, cloud.Healthy).after(time.Hour)
}

func (p *pool) add(letters string, state cloud.State) *pool {
	for _, letter := range letters {
		p.Wanted[target(letter)], p.Ours[target(letter)] = true, true
	}
	return p.are(letters, state)
}

// are sets what the cloud says. A target that was not added is foreign.
func (p *pool) are(letters string, state cloud.State) *pool {
	for _, letter := range letters {
		p.Present[target(letter)] = cloud.Member{Target: target(letter), State: state}
	}
	return p.after(time.Millisecond)
}

// after lets time pass, and reads the pool.
func (p *pool) after(d time.Duration) *pool {
	p.Now = p.Now.Add(d)
	p.ReadBegan, p.ReadEnded = p.Now, p.Now
	p.History.Observe(p.Present, p.Now)
	return p
}

func (p *pool) because(fact Fact, letters string) *pool {
	for _, letter := range letters {
		delete(p.Wanted, target(letter))
		p.Unwanted[target(letter)] = []Claim{{Binding: p.binding, Fact: fact, Since: p.Now, Confirmed: true}}
	}
	return p
}

// departed has targets deregistered while they lived.
func (p *pool) departed(fact Fact, letters string) *pool {
	for _, letter := range letters {
		delete(p.Wanted, target(letter))
		delete(p.Ours, target(letter))
		p.Departed[target(letter)] = fact
	}
	return p.are(letters, cloud.Draining)
}

func (p *pool) with(change func(*Binding)) *pool {
	change(p.binding)
	return p
}

func (p *pool) floor(m MinServing) *pool { return p.with(func(b *Binding) { b.MinServing = m }) }

func (p *pool) successors(healthy, total int) *pool {
	return p.with(func(b *Binding) { b.Successors = &Successors{Total: total, Healthy: healthy} })
}

func (p *pool) each(change func(*Claim)) *pool {
	for _, claims := range p.Unwanted {
		change(&claims[0])
	}
	return p
}

func (p *pool) sleeping(d time.Duration) *pool {
	return p.each(func(c *Claim) { c.Sleep, c.TerminatingSince = d, p.Now })
}

func (p *pool) expire(holding bool) *pool {
	p.History.Expire(holding, func(cloud.Target) bool { return true }, p.Now)
	return p
}

func (p *pool) exclusive() *pool {
	p.Exclusive = true
	return p
}

func deleted(b *Binding) { b.State = Gone }

type leaveCase struct {
	name   string
	pool   *pool
	leaves string
	// hold is what keeps the others.
	hold Hold
}

func expectLeaving(t *testing.T, cases []leaveCase) {
	t.Helper()
	for _, c := range cases {
		made, leaves := Make(c.pool.Input), ""
		for _, change := range made.Deregister {
			leaves += change.ID
		}
		if leaves != c.leaves {
			t.Errorf("%s: %q leave, want %q: %v", c.name, leaves, c.leaves, made.Decisions)
		}
		for kept, decisions := range made.Decisions {
			if !strings.Contains(leaves, kept.ID) && decisions[0].Hold != c.hold {
				t.Errorf("%s: %s has %q, want the hold %q", c.name, kept.ID, decisions[0], c.hold)
			}
		}
	}
}

func TestWhyATargetLeaves(t *testing.T) {
	const almost = time.Second
	expectLeaving(t, []leaveCase{
		{"ended targets leave at once, whatever is left", serving("ab").because(PodTerminating, "ab"), "ab", ""},
		{"also while their binding is being deleted",
			serving("a").because(PodDeleted, "a").with(func(b *Binding) { b.State = Deleted }), "a", ""},
		{"also once the policy refuses their binding",
			serving("ab").because(PodDeleted, "a").because(ProbeFailed, "b").
				with(func(b *Binding) { b.Writes = CleanUpOnly }), "a", ForPermission},
		{"but not while it is suspended",
			serving("a").because(PodDeleted, "a").with(func(b *Binding) { b.Writes = NoWritesNow }), "", ForPermission},

		{"withdrawn targets wait", serving("ab").because(ServiceDeleted, "ab").after(WithdrawAfter - almost), "",
			ForGrace},
		{"and then all leave", serving("ab").because(ServiceDeleted, "ab").after(WithdrawAfter), "ab", ""},
		{"as do a deleted binding's", serving("ab").because(NotReadYet, "ab").with(deleted).after(WithdrawAfter), "ab",
			""},
		{"unless its source will make it again",
			serving("a").because(NotReadYet, "a").with(func(b *Binding) { b.State = Returning }).after(time.Hour), "",
			ForGrace},
		{"Retain keeps a deleted Service's targets until they end",
			serving("ab").because(ServiceDeleted, "a").because(PodDeleted, "b").
				with(func(b *Binding) { b.Retain = true }).after(time.Hour), "b", ForRetain},

		{"one retired target of four leaves at once", serving("abcd").because(ProbeFailed, "d"), "d", ""},
		{"of four retired targets, two stay", serving("abcd").because(NodeExcluded, "abcd"), "ab", ForFloor},

		{"replaced targets wait for their successors",
			serving("ab").because(SelectorChanged, "ab").add("xy", cloud.Initial).successors(0, 2), "", ForSuccessors},
		{"for all of them",
			serving("abx").because(SelectorChanged, "ab").successors(1, 2).after(SwitchLimit - almost), "",
			ForSuccessors},
		{"and then all leave, however few those are",
			serving("abcdx").because(TargetChanged, "abcd").successors(1, 1), "abcd", ""},
		{"if only some are healthy after five minutes, the floor decides",
			serving("abcx").because(SelectorChanged, "abc").successors(1, 2).after(SwitchLimit), "ab", ForFloor},
		{"if none is healthy, they stay",
			serving("ab").because(TargetChanged, "ab").add("x", cloud.Unhealthy).successors(0, 1).after(time.Hour),
			"", ForSuccessors},
		{"if there are none, they stay", serving("ab").because(ServiceChanged, "ab").after(time.Hour), "",
			ForWantOfAny},
		{"a deleted binding's targets wait for those of the one that takes its place",
			serving("ab").because(NotReadYet, "ab").with(deleted).successors(0, 2).after(time.Minute), "",
			ForSuccessors},

		{"silent targets stay while they are healthy",
			serving("abc").because(NodeUnknown, "abc").after(time.Hour), "", ForLoadBalancer},
		{"and leave when they are not", serving("ab").because(ReadyCleared, "ab").are("ab", cloud.Unhealthy), "ab", ""},
		{"with no health check they stay for a minute",
			serving("ab").are("ab", cloud.Unchecked).because(NodeUnknown, "ab").after(SilenceLimit - almost), "",
			ForNode},
		{"and are then retired",
			serving("ab").are("ab", cloud.Unchecked).because(NodeUnknown, "ab").after(SilenceLimit), "a", ForFloor},

		{"unexplained targets stay, even if they are unhealthy",
			serving("abc").because(EndpointMissing, "a").because(BindingStalled, "b").because(NotReadYet, "c").
				are("abc", cloud.Unhealthy).after(time.Hour), "", ForEvidence},
	})
}

func TestTheFloor(t *testing.T) {
	expectLeaving(t, []leaveCase{
		{"it is rounded up", serving("abc").because(ProbeFailed, "abc"), "a", ForFloor},
		{"it can be a count", serving("abcd").because(ProbeFailed, "abcd").floor("3"), "a", ForFloor},
		{"or another percentage", serving("abcd").because(ProbeFailed, "abcd").floor("25%"), "abc", ForFloor},
		{"0 turns it off", serving("ab").because(ProbeFailed, "ab").floor("0"), "ab", ""},
		{"and lets replaced targets go after five minutes",
			serving("ab").because(SelectorChanged, "ab").floor("0%").after(SwitchLimit), "ab", ""},
		{"it holds only what serves", serving("abcd").because(ProbeFailed, "abcd").are("bcd", cloud.Unhealthy), "bcd",
			ForFloor},
		{"unchecked targets serve", serving("ab").are("ab", cloud.Unchecked).because(ProbeFailed, "ab"), "a", ForFloor},

		{"the one active pod stays while its standby warms up",
			serving("a").because(ProbeFailed, "a").add("b", cloud.Initial), "", ForFloor},
		{"and leaves when that is healthy", serving("a").because(ProbeFailed, "a").add("b", cloud.Healthy), "a", ""},

		{"targets that left one by one still count",
			serving("abcd").departed(ProbeFailed, "ab").after(9*time.Minute).because(ProbeFailed, "cd").expire(false),
			"", ForFloor},
		{"for ten minutes",
			serving("abcd").departed(ProbeFailed, "ab").after(11*time.Minute).because(ProbeFailed, "cd").expire(false),
			"c", ForFloor},
		{"but time never lowers a floor that holds",
			serving("abcd").departed(ProbeFailed, "ab").because(ProbeFailed, "cd").after(time.Hour).expire(true),
			"", ForFloor},
		{"their end does", serving("abcd").departed(PodDeleted, "ab").because(ProbeFailed, "cd"), "c", ForFloor},
		{"ended targets count on neither side",
			serving("abcd").because(PodTerminating, "ab").because(ProbeFailed, "cd"), "abc", ForFloor},
		{"targets that never served together make no peak",
			serving("a").departed(ProbeFailed, "a").add("b", cloud.Healthy).departed(ProbeFailed, "b").
				add("cd", cloud.Healthy).because(ProbeFailed, "c"), "c", ""},

		{"foreign targets that Exclusive is about to remove make no room",
			serving("abc").departed(Drained, "c").are("x", cloud.Healthy).because(Drained, "b").exclusive().
				after(time.Minute), "", ForFloor},
		{"healthy foreign targets count, once they are seen to stay",
			serving("a").are("v", cloud.Healthy).because(ProbeFailed, "a").after(ReadLag), "a", ""},
		{"until then another cluster may be removing them for the same reason",
			serving("ab").are("vw", cloud.Healthy).because(ProbeFailed, "ab"), "a", ForOthers},
		{"and they count in the peak",
			serving("ab").are("vw", cloud.Healthy).are("vw", cloud.Draining).because(ProbeFailed, "ab"), "", ForFloor},
	})
}

func TestADeregistrationInFlightHasTakenItsRoom(t *testing.T) {
	p := serving("ab").because(ProbeFailed, "ab")
	p.Deregistering[target('b')] = true
	expectLeaving(t, []leaveCase{{"b is on its way out", p, "b", ForFloor}})
}

func TestASleepingPodWaitsForItsSuccessor(t *testing.T) {
	const sleep = 30 * time.Second
	rolling := func() *pool { return serving("a").add("x", cloud.Initial).because(EndpointTerminating, "a") }
	expectLeaving(t, []leaveCase{
		{"it stays", rolling().sleeping(sleep).after(20 * time.Second), "", ForSleep},
		{"until the successor is healthy", rolling().sleeping(sleep).are("x", cloud.Healthy), "a", ""},
		{"or its sleep is nearly over", rolling().sleeping(sleep).after(25 * time.Second), "a", ""},
		{"not without a sleep", rolling().sleeping(0), "a", ""},
		{"nor without a successor", serving("ab").because(EndpointTerminating, "ab").sleeping(sleep), "ab", ""},
		{"nor where enough others serve",
			serving("abc").add("x", cloud.Initial).because(EndpointTerminating, "a").sleeping(sleep), "a", ""},
		{"one for each successor",
			serving("abcd").add("x", cloud.Initial).because(EndpointTerminating, "abcd").sleeping(sleep), "bcd",
			ForSleep},
	})
}

func TestASleepingPodThatWasLastSeenWarmingUpIsReadAgain(t *testing.T) {
	p := serving("").add("ax", cloud.Initial)
	p.Now = p.Now.Add(3 * time.Second)
	p.because(EndpointTerminating, "a").sleeping(30 * time.Second)
	if got := Make(p.Input).Decisions[target('a')][0].Action; got != ReadPool {
		t.Errorf("got action %d, want a read", got)
	}
	expectLeaving(t, []leaveCase{{"it has turned healthy", p.are("a", cloud.Healthy), "", ForSleep}})
	expectLeaving(t, []leaveCase{{"it has not", p.are("a", cloud.Initial), "a", ""}})
}

func TestARemovalWaitsForFreshFacts(t *testing.T) {
	unconfirmed := func(c *Claim) { c.Confirmed, c.SeenWanted = false, true }
	stale := serving("ab").because(ProbeFailed, "a")
	stale.Now = stale.Now.Add(time.Minute)
	// A failing role can make the pool seem gone for a moment, and the engine then drops its last read.
	dropped := serving("a").because(ProbeFailed, "a")
	dropped.Present = nil
	for name, c := range map[string]struct {
		pool *pool
		want Action
	}{
		"a terminating endpoint needs no read": {serving("a").because(EndpointTerminating, "a").each(unconfirmed),
			Remove},
		"a pod that a cache lacks does": {serving("a").because(PodDeleted, "a").each(unconfirmed), ReadCluster},
		"as does a living target": {serving("ab").because(ProbeFailed, "a").each(unconfirmed),
			ReadCluster},
		"the floor goes by a fresh read's word": {stale, ReadPool},
		"and not by one that was dropped":       {dropped, ReadPool},
	} {
		if got := Make(c.pool.Input).Decisions[target('a')][0].Action; got != c.want {
			t.Errorf("%s: got action %d, want %d", name, got, c.want)
		}
	}
}

func TestATargetStaysWhileAnyClaimKeepsIt(t *testing.T) {
	p := serving("a").because(NotReadYet, "a").with(deleted).after(WithdrawAfter)
	p.Unwanted[target('a')] = append(p.Unwanted[target('a')], Claim{Binding: &Binding{}, Fact: EndpointMissing})
	made := Make(p.Input)
	actions := fmt.Sprint(made.Decisions[target('a')][0].Action, made.Decisions[target('a')][1].Action)
	if len(made.Deregister) > 0 || actions != fmt.Sprint(Remove, Keep) {
		t.Errorf("%+v", made)
	}
}

func TestARetiredClaimOutlastsAWithdrawnOne(t *testing.T) {
	p := serving("a").because(ProbeFailed, "a")
	withdrawn := Claim{Binding: &Binding{State: Gone}, Since: p.Now, Confirmed: true}
	p.Unwanted[target('a')] = append(p.Unwanted[target('a')], withdrawn)
	expectLeaving(t, []leaveCase{{"while the other waits", p, "", ForAnotherBinding}})
	expectLeaving(t, []leaveCase{{"and when it ends", p.after(WithdrawAfter), "", ForFloor}})
}

func TestMisplacedTargetsMoveAFewAtATime(t *testing.T) {
	misplaced := func(p *pool, letters string) *pool {
		p.Misplaced = map[cloud.Target]MinServing{}
		for _, letter := range letters {
			p.Misplaced[target(letter)] = ""
		}
		return p
	}
	expectLeaving(t, []leaveCase{
		{"a quarter goes first", misplaced(serving("abcdefgh"), "abcdefgh"), "ab", ""},
		{"the next wait until those serve", misplaced(serving("abcd").are("a", cloud.Initial), "bcd"), "", ""},
		{"one that does not serve waits for nothing", misplaced(serving("abcd").are("ad", cloud.Unhealthy), "bcd"), "d",
			""},
		{"the floor keeps a lone target", misplaced(serving("a"), "a"), "", ""},
	})
}
