package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"hawser.dev/hawser/api/v1beta1/drain"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// askAgain is how often a source that still wants a deleted binding is asked whether it still does.
const askAgain = 2 * time.Second

// FreshRead asks the API server about one binding, past every cache.
type FreshRead struct {
	// Query has the cached binding, or nil if the cache has none.
	resolve.Query
	// Leaving asks what the binding's deletion means.
	Leaving bool
	// AllPods asks for the Service's pods, even if no target of ours calls for them.
	AllPods bool
	// Meant asks for the targets that the binding stands for, ready or not.
	Meant bool
	// Drains are the cached ones, in the order of their names.
	Drains []*drain.Drain
}

// FreshFacts is the answer to a FreshRead.
type FreshFacts struct {
	// Stale means that the cached bindings or Drains are behind. The rest is then unset.
	Stale  bool
	Intent source.DeletionIntent
	Result resolve.Result
	// Meant is that of resolve.Meant, if the read asked for it.
	Meant map[cloud.Target]resolve.Want
}

// freshReadState is the state of checking the caches before a removal.
type freshReadState struct {
	attempt
	// unsure means that some binding may want targets that are not known yet, so a read would prove nothing.
	unsure bool
}

var errCacheBehind = problem.Errorf(problem.Wait, "CacheBehind",
	"Hawser's cache is behind the API server, so removals wait")

// readRound is one round of fresh reads. It covers every binding of the pool, since any may want the target.
type readRound struct {
	reads []*attachmentRead
	// claims and suspects are what the round is to confirm.
	claims   []claimInQuestion
	suspects []cloud.Target
}

type attachmentRead struct {
	attachment *attachment
	epoch      int
	read       FreshRead
	facts      FreshFacts
	// result is that of facts, less the drained targets.
	result resolve.Result
}

type claimInQuestion struct {
	cloud.Target
	attachment *attachment
	unwanted   *unwantedClaim
}

// readCluster starts a round, if the plan or a deleted binding waits for one.
func (p *pool) readCluster(now time.Time) {
	round := &readRound{suspects: p.evictions.suspects}
	awaitsPool := false
	for t, c := range p.owned.unwanted {
		awaitsPool = awaitsPool || c.unwanted.decision.Action == plan.ReadPool
		if c.unwanted.decision.Action == plan.ReadCluster {
			round.claims = append(round.claims, claimInQuestion{t, c.attachment, c.unwanted})
		}
	}
	needsIntent := slices.ContainsFunc(p.attachments, func(a *attachment) bool { return a.needsIntent(now) })
	state := &p.freshRead
	if len(round.claims)+len(round.suspects) == 0 && !needsIntent {
		if !awaitsPool {
			state.attempt = attempt{busy: state.busy}
		}
		return
	}
	if state.busy || state.unsure || !p.alarm.reached(state.retryAt, now) {
		return
	}

	for _, a := range p.attachments {
		if a.barred != nil || a.role == leaving && a.claims.inPool == 0 {
			continue
		}
		read := FreshRead{Query: a.query(), Leaving: a.role == leaving, AllPods: len(round.suspects) > 0}
		read.Meant, read.Drains = a.mayTakeOver(round.claims), p.engine.drains.objects
		// The read runs on another goroutine, so it gets a copy.
		read.Owned = maps.All(maps.Collect(read.Owned))
		round.reads = append(round.reads, &attachmentRead{attachment: a, epoch: a.epoch, read: read})
	}
	state.busy = true
	cluster := p.engine.Cluster
	p.engine.start("read cluster", func(ctx context.Context) func(time.Time) {
		err := round.run(ctx, cluster)
		return func(now time.Time) {
			p.wake()
			outcome := kubeError("confirming a removal", err)
			if err == nil && !p.conclude(round, now) {
				outcome = errCacheBehind
				// The caches may be right, and only the last answer from them old.
				for _, a := range p.attachments {
					a.stale = true
				}
			}
			state.end(outcome, now)
		}
	})
}

// needsIntent reports whether it is time to ask what the binding's deletion means.
func (a *attachment) needsIntent(now time.Time) bool {
	if a.barred != nil || a.claims.inPool == 0 {
		return false
	}
	state := a.state()
	return state == plan.Deleted || state == plan.Returning && a.pool.alarm.reached(a.intentRead.Add(askAgain), now)
}

func (r *readRound) run(ctx context.Context, cluster Cluster) error {
	errs := make([]error, len(r.reads))
	var running sync.WaitGroup
	for i, each := range r.reads {
		running.Go(func() { each.facts, errs[i] = cluster.Read(ctx, each.read) })
	}
	running.Wait()
	return errors.Join(errs...)
}

// conclude takes in a round's facts, and reports whether they bore the caches out.
func (p *pool) conclude(round *readRound, now time.Time) bool {
	if round.outdated(p) {
		return false
	}
	for _, each := range round.reads {
		each.result, _ = p.lessDrained(each.attachment, each.facts.Result)
		if each.read.Leaving {
			each.attachment.intent, each.attachment.intentRead = &each.facts.Intent, now
		}
		each.attachment.takeOver(round.claims, each.facts.Meant)
	}
	agreed, sameEnds := true, round.sameEnds()
	for _, q := range round.claims {
		e := p.owned.entries[q.Target]
		if e == nil || e.claimOf(q.attachment) == nil || e.claimOf(q.attachment).unwanted != q.unwanted {
			continue // It has been wanted since, or has another cause now.
		}
		// If another binding has claimed it, ending this claim removes nothing.
		claimed := slices.ContainsFunc(e.claims, func(c claim) bool { return c.attachment.wants(q.Target) })
		// The floor was worked out from the caches, so they must be right about what has ended.
		floorHolds := sameEnds || q.unwanted.cause == plan.Ended || q.unwanted.cause == plan.Withdrawn
		q.unwanted.confirmed = (claimed || !round.wants(q.Target)) && floorHolds && round.bearsOut(q)
		agreed = agreed && q.unwanted.confirmed
	}
	// A pod that is ready and has no endpoint just now would be taken for a foreign target.
	incomplete := slices.ContainsFunc(round.reads, func(each *attachmentRead) bool {
		return each.facts.Result.Err != nil || each.facts.Result.Unlisted > 0
	})
	for _, t := range round.suspects {
		if incomplete || round.wants(t) {
			agreed = false
		} else {
			p.evictions.condemn(t)
		}
	}
	return agreed
}

// outdated reports whether the bindings are no longer those that the round asked about.
func (r *readRound) outdated(p *pool) bool {
	for _, each := range r.reads {
		a := each.attachment
		if each.facts.Stale || a.epoch != each.epoch || each.read.Leaving != (a.role == leaving) ||
			each.read.Info.Instances != p.info.Instances {
			return true
		}
	}
	// One that joined meanwhile may want what is in question.
	return slices.ContainsFunc(p.attachments, func(a *attachment) bool {
		return a.role == live && a.barred == nil && r.readOf(a) == nil
	})
}

func (r *readRound) readOf(a *attachment) *attachmentRead {
	if at := slices.IndexFunc(r.reads, func(each *attachmentRead) bool { return each.attachment == a }); at >= 0 {
		return r.reads[at]
	}
	return nil
}

func (r *readRound) wants(t cloud.Target) bool {
	return slices.ContainsFunc(r.reads, func(each *attachmentRead) bool {
		_, wanted := each.result.Wanted[t]
		return wanted && !each.read.Leaving && !each.attachment.withheld[t]
	})
}

// sameEnds reports whether the caches and the round agree on which of our targets have ended, or may have.
func (r *readRound) sameEnds() bool {
	for _, each := range r.reads {
		a := each.attachment
		for t := range a.query().Owned {
			cached, fresh := a.result.Evidence[t].Fact.Cause(), each.facts.Result.Evidence[t].Fact.Cause()
			if (cached == plan.Ended) != (fresh == plan.Ended) {
				return false
			}
			if each.facts.Result.Lagging[t] && a.wants(t) && !a.result.Lagging[t] {
				return false
			}
		}
	}
	return true
}

// bearsOut reports whether the round gives a claim the cause that the caches gave it.
func (r *readRound) bearsOut(q claimInQuestion) bool {
	a, fresh := q.attachment, r.readOf(q.attachment).result
	if _, wanted := fresh.Wanted[q.Target]; wanted && a.role != leaving {
		return false
	}
	cause := plan.Claim{Binding: a.facts(), Fact: fresh.Evidence[q.Target].Fact}.Reason().Cause()
	switch {
	case cause == plan.Ended:
		return true
	case cause != q.unwanted.cause:
		return false
	case cause != plan.Replaced:
		return true
	}
	// A replaced target leaves because its successors are healthy, so those must be the right ones.
	read := r.readOf(a.successor())
	if read == nil {
		return false
	}
	cached, fresh := a.successor().resolved, read.facts.Result
	same := func(_, _ resolve.Want) bool { return true }
	return fresh.Revision == cached.Revision && fresh.Coming <= cached.Coming &&
		len(fresh.Lagging) <= len(cached.Lagging) && maps.EqualFunc(fresh.Wanted, cached.Wanted, same)
}
