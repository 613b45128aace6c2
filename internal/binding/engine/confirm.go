package engine

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/api/v1beta1/drain"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/problem"
)

// A cache can be behind, or lack an object. So before a target is removed, the same step runs on uncached reads,
// and only what both runs remove is removed.

const (
	// freshFor is how long after their arrival uncached reads can confirm a call.
	freshFor = time.Second
	// confirmedFor is how long they go on confirming one that waits for its turn. An end is not likely to be undone.
	confirmedFor, endConfirmedFor = 10 * time.Second, MaxBackoff
	// askAgain is how often a source that still wants a deleted binding is asked whether it still does.
	askAgain = 2 * time.Second
)

// FreshRead asks the API server about one pool, past every cache.
type FreshRead struct {
	// Question has a query with no Binding for each that is leaving.
	resolve.Question
	// Cached has, for each query, the binding in the cache. That is nil if the cache has none.
	Cached []*v1beta1.TargetBinding
	// Drains are the cached ones, in the order of their names.
	Drains []*drain.Drain
}

// FreshFacts is the answer to a FreshRead.
type FreshFacts struct {
	// Stale means that the cached bindings or Drains are behind. The rest is then unset.
	Stale bool
	// Results and Intents have one entry for each query. An intent has a meaning only for a binding that is leaving.
	Results []resolve.Result
	Intents []source.DeletionIntent
}

var intents = map[source.DeletionIntent]plan.Intent{
	source.Unwanted: plan.Gone, source.StillWanted: plan.Returning, source.Abandoned: plan.Abandoned,
}

var errCacheBehind = problem.Errorf(problem.Wait, "CacheBehind",
	"Hawser's cache is behind the API server, so removals wait")

// freshState is the last answer to a FreshRead.
type freshState struct {
	attempt
	// results is nil if there is none that still applies.
	results      map[Key]resolve.Result
	began, ended time.Time
	// edition counts the changes of the question. An answer to an earlier one is dropped.
	edition int
	// untried means that no call has been held against it yet.
	untried bool
	// shutOut means that the API server no longer lets Hawser in.
	shutOut bool
	// awaitsPool means that the step that ran on it needs a read of the pool.
	awaitsPool bool
}

// drop is called when a binding, a Drain or the pool is no longer what was asked about.
func (f *freshState) drop() {
	f.results, f.retryAt = nil, time.Time{}
	f.edition++
}

// confirmation holds one pass's calls against the uncached reads.
type confirmation struct {
	pool    *pool
	cluster plan.Snapshot
	read    plan.PoolRead
	now     time.Time
	// second is the step on the uncached reads. It is nil until a call needs it.
	second *plan.Result
	// needed means that some call waits for a new read, and refuted that the last one went against some call.
	needed, refuted bool
	// inUse means that some call rests on the last read, or may.
	inUse bool
}

// confirms reports whether a call may go ahead. before is what it last said of that call.
func (c *confirmation) confirms(call *plan.Call, before bool) bool {
	p, f := c.pool, &c.pool.fresh
	c.inUse = true
	// An uninstall takes Hawser's permissions away, and the deletion was confirmed when it was stored.
	if p.engine.stopping && f.shutOut && call.Cause == resolve.Withdrawn {
		return p.attachment(call.Through).spec.Withdrawn
	}
	life := freshFor
	switch {
	case before && call.Cause == resolve.Ended:
		life = endConfirmedFor
	case before:
		life = confirmedFor
	}
	answers := f.results != nil && !f.began.Before(call.Since)
	if answers && c.now.Sub(f.ended) < life {
		if c.secondStep().Confirms(call) {
			p.alarm.reached(f.ended.Add(max(life, confirmedFor)), c.now)
			return true
		}
		c.refuted = c.refuted || !call.Waits
	}
	// A call that waits for the pool may never be made, so one read alongside the pool's is enough.
	c.needed = c.needed || !call.Waits || !answers
	return false
}

func (c *confirmation) secondStep() *plan.Result {
	if c.second != nil {
		return c.second
	}
	p, cluster := c.pool, c.cluster
	cluster.Bindings = slices.Clone(cluster.Bindings)
	for i, a := range p.attachments {
		result, read := p.fresh.results[a.binding.key]
		result.Loading = result.Loading || !read
		cluster.Bindings[i].Result = result
	}
	c.second = new(plan.Step(p.record, cluster, c.read, c.now))
	return c.second
}

// finish starts the read that the pass turned out to need.
func (c *confirmation) finish() {
	p, f := c.pool, &c.pool.fresh
	f.awaitsPool = c.refuted && c.second.ReadNow && p.view.members == nil
	if f.untried && c.refuted {
		f.end(errCacheBehind, c.now)
	} else if f.untried {
		f.end(nil, c.now)
	}
	f.untried = false
	needsIntent := slices.ContainsFunc(p.attachments, func(a *attachment) bool { return a.needsIntent(c.now) })
	if !c.inUse {
		f.results = nil
	}
	switch {
	case !c.inUse && !needsIntent:
		f.attempt = attempt{busy: f.busy}
	case needsIntent || c.needed && !p.unsure():
		if f.mayStart(&p.alarm, c.now) {
			p.readCluster(c.cluster, c.now)
		}
	}
}

// unsure reports whether some binding may want targets that are not known yet, so that a read would prove nothing.
func (p *pool) unsure() bool {
	loading := func(a *attachment) bool { return a.role == plan.Live && a.barred == nil && a.result.Loading }
	return slices.ContainsFunc(p.attachments, loading) || p.awaitsLookup()
}

// needsIntent reports whether it is time to ask what the binding's leaving means.
func (a *attachment) needsIntent(now time.Time) bool {
	if _, recorded := a.pool.record.Binding(a.binding.key); a.role != plan.Leaving || a.barred != nil || !recorded {
		return false
	}
	return a.intent == plan.Unasked ||
		a.intent == plan.Returning && a.pool.alarm.reached(a.intentRead.Add(askAgain), now)
}

func (p *pool) readCluster(cluster plan.Snapshot, began time.Time) {
	question, positions := p.question(cluster)
	read := FreshRead{Question: question, Drains: p.engine.drains.objects}
	read.CheckWanted = read.CheckWanted || p.weights.waiting
	var asked []*attachment
	for i, at := range positions {
		a := p.attachments[at]
		asked, read.Cached = append(asked, a), append(read.Cached, a.binding.obj)
		read.Queries[i].Recorded = p.recordOf(a).LedgerBinding // It has the mode that the step has just settled.
	}
	f, edition, proves := &p.fresh, p.fresh.edition, !p.unsure()
	f.busy = true
	p.start("read cluster", func(ctx context.Context) func(time.Time) {
		facts, err := p.engine.Cluster.Read(ctx, read)
		return func(now time.Time) {
			f.busy, f.shutOut = false, apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err)
			switch {
			case err != nil:
				f.end(kubeError("confirming a removal", err), now)
				return
			case edition != f.edition:
				return
			case facts.Stale:
				f.results = nil
				f.end(errCacheBehind, now)
				return
			}
			results := make(map[Key]resolve.Result, len(asked))
			for i, a := range asked {
				results[a.binding.key] = facts.Results[i]
				if a.role == plan.Leaving {
					a.intent, a.intentRead = intents[facts.Intents[i]], now
				}
			}
			f.untried = true
			if proves {
				f.results, f.began, f.ended = results, began, now
			}
		}
	})
}
