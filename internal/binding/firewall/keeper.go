// Package firewall keeps the security group rules that bindings ask for.
//
// Like the engine, which drives it, it has no clock, goroutine or lock. Each binding in a pool has a Claim, which
// turns its targets into rules. The Keeper joins the claims of all pools, has Decide judge each rule, and returns
// the cloud calls that follow.
package firewall

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

const (
	driftEvery = 30 * time.Second
	// relocateEvery is how soon it shows that an interface was given other groups.
	relocateEvery = 5 * time.Minute
	maxBackoff    = 30 * time.Second
	maxBatch      = 50
)

// Config is what a Keeper works with.
type Config struct {
	Cloud cloud.Firewalls
	// OtherControllerRuns, if set, reports whether the AWS Load Balancer Controller does. It must not block.
	OtherControllerRuns func() bool
}

// Host is what a Keeper needs of the engine.
type Host struct {
	// Start runs I/O. What that returns is called on the Keeper's goroutine, followed by a Tick.
	Start func(name string, run func(context.Context) func(time.Time))
	// Unsure reports whether some ledger has not been read.
	Unsure func() bool
	Log    *slog.Logger
	// DryRun only words the log.
	DryRun bool
}

// Keeper keeps the rules of one cluster.
type Keeper struct {
	Config
	host    Host
	regions []*region
}

// NewKeeper returns a Keeper.
func NewKeeper(cfg Config, host Host) *Keeper { return &Keeper{Config: cfg, host: host} }

// region has one look-up, one read and one write for each group in flight at most. What comes up
// meanwhile joins the next call.
type region struct {
	*Keeper
	name      string
	claims    []*Claim
	rules     map[cloud.Rule]*rule
	locations map[cloud.NetworkEndpoint]*location
	// listed has the last read of each group.
	listed   map[string]*listing
	listedAt time.Time
	// readNow asks for a read, whether or not one is due.
	readNow bool
	writing map[string]bool

	locating, reading retry
	// dirty asks for a pass now, and due for one by then.
	dirty bool
	due   time.Time
}

// rule is one that some claim has.
type rule struct {
	History
	need     Need
	decision Decision
	writing  retry
	// alone keeps it out of batches, since one with it was refused.
	alone bool
	// onRecord means that some claim needs it, and has it in a stored ledger.
	onRecord bool
}

// retry is the state of something that is tried until it works.
type retry struct {
	busy     bool
	err      *problem.Error
	failures int
	at       time.Time
}

func (r *retry) end(err *problem.Error, now time.Time) {
	if err == nil {
		*r = retry{}
		return
	}
	wait := min(250*time.Millisecond<<min(r.failures, 8), maxBackoff)
	*r = retry{err: err, failures: r.failures + 1, at: now.Add(wait)}
}

// lasting returns the error unless it is a passing fault that has only just begun.
func (r *retry) lasting() *problem.Error {
	if r.err != nil && (r.err.Kind.NeedsPerson() || r.failures > 3) {
		return r.err
	}
	return nil
}

func (k *Keeper) region(name string) *region {
	if at := slices.IndexFunc(k.regions, func(r *region) bool { return r.name == name }); at >= 0 {
		return k.regions[at]
	}
	r := &region{
		Keeper: k, name: name, rules: map[cloud.Rule]*rule{}, locations: map[cloud.NetworkEndpoint]*location{},
		writing: map[string]bool{},
	}
	k.regions = append(k.regions, r)
	return r
}

// Tick starts the calls that are due. It returns when it is due again, or zero.
func (k *Keeper) Tick(now time.Time) (next time.Time) {
	for _, r := range k.regions {
		if r.dirty || !r.due.IsZero() && !r.due.After(now) {
			r.pass(now)
		}
		if !r.due.IsZero() && (next.IsZero() || r.due.Before(next)) {
			next = r.due
		}
	}
	return next
}

// reached reports whether now is at or past at. If not, there will be a pass by then.
func (r *region) reached(at, now time.Time) bool {
	if at.After(now) && (r.due.IsZero() || at.Before(r.due)) {
		r.due = at
	}
	return !at.After(now)
}

func (r *region) pass(now time.Time) {
	r.dirty, r.due = false, time.Time{}
	r.locate(now)
	sorted := r.decide(now)
	r.read(sorted, now)
	r.write(sorted, now)
	for _, c := range r.claims {
		c.wakeIfAffected()
	}
}

// decide judges each rule that some claim has, and returns them in order.
func (r *region) decide(now time.Time) []cloud.Rule {
	facts, onRecord := map[cloud.Rule]Facts{}, map[cloud.Rule]bool{}
	for _, c := range r.claims {
		for key, need := range c.needs {
			f := facts[key]
			f.Need, f.Recorded = max(f.Need, need), f.Recorded || need >= Wanted && c.stored[key]
			facts[key], onRecord[key] = f, onRecord[key] || need != Unneeded && c.stored[key]
		}
	}
	for key, state := range r.rules {
		// What is known of a rule outlives its claims while it could matter to a new one.
		idle := !state.writing.busy && now.After(laterOf(state.UnconfirmedUntil, state.WroteAt.Add(trustAfter)))
		if _, claimed := facts[key]; !claimed && idle {
			delete(r.rules, key)
		} else if !claimed {
			state.decision, state.Listed, state.ReadBegan = Decision{}, nil, time.Time{}
		}
	}
	sorted := sortedRules(facts)
	for _, key := range sorted {
		if r.rules[key] == nil {
			// An earlier leader's write may be on its way.
			r.rules[key] = &rule{History: History{UnconfirmedUntil: now.Add(CallLimit + ReadLag)}}
		}
		state, f := r.rules[key], facts[key]
		f.Now, f.History = now, state.History
		if f.Need == Unneeded {
			f.Unsure = r.host.Unsure() || r.awaitsLocation()
			f.OtherControllerRuns = r.OtherControllerRuns != nil && r.OtherControllerRuns()
		}
		state.need, state.decision, state.onRecord = f.Need, Decide(f), onRecord[key]
		if state.writing.busy {
			state.decision.Action, state.decision.Done = "", false
		} else if state.decision.Action == "" && state.decision.ReadAt.IsZero() {
			state.writing, state.alone = retry{}, false
		}
	}
	return sorted
}

func (r *region) ended(call *retry, err error, now time.Time) {
	outcome := problem.Classify(err)
	if outcome != nil && outcome.Kind != problem.Again && (call.err == nil || call.err.Reason != outcome.Reason) {
		r.host.Log.Warn("a call for security groups failed", "reason", outcome.Reason, "error", outcome.Message)
	}
	call.end(outcome, now)
	r.dirty = true
}

// write starts one call for each group that has something to write.
func (r *region) write(sorted []cloud.Rule, now time.Time) {
	ready := slices.DeleteFunc(slices.Clone(sorted), func(key cloud.Rule) bool {
		state := r.rules[key]
		return state.decision.Action == "" || !r.reached(state.writing.at, now)
	})
	// What keeps failing goes last, so that it starves nothing.
	slices.SortStableFunc(ready, func(a, b cloud.Rule) int {
		return cmp.Or(
			r.rules[a].writing.at.Compare(r.rules[b].writing.at),
			cmp.Compare(r.rules[b].need, r.rules[a].need),
		)
	})
	for i, first := range ready {
		if r.writing[first.Group] {
			continue
		}
		lead := r.rules[first]
		batch := []cloud.Rule{first}
		for _, key := range ready[i+1:] {
			next := r.rules[key]
			fits := key.Group == first.Group && next.decision.Action == lead.decision.Action && len(batch) < maxBatch
			if fits && !lead.alone && !next.alone {
				batch = append(batch, key)
			}
		}
		r.send(lead.decision.Action, batch, now)
	}
}

func (r *region) send(action cloud.RuleAction, batch []cloud.Rule, now time.Time) {
	group := batch[0].Group
	r.writing[group] = true
	rules, names := make([]cloud.ListedRule, len(batch)), make([]string, len(batch))
	for i, key := range batch {
		state := r.rules[key]
		state.writing.busy = true
		state.Sending(action, now)
		rules[i], names[i] = *cmp.Or(state.Listed, &cloud.ListedRule{Rule: key}), key.Permission.String()
	}
	r.host.Start("change rules", func(ctx context.Context) func(time.Time) {
		err := r.Cloud.Change(ctx, r.name, action, rules)
		return func(now time.Time) {
			delete(r.writing, group)
			message := "changed security group rules"
			if r.host.DryRun {
				message = "would change security group rules"
			}
			if err == nil {
				r.host.Log.Info(message, "action", string(action), "group", group, "rules", names)
			}
			for _, key := range batch {
				r.wrote(key, action, len(batch) > 1, problem.Classify(err), now)
			}
		}
	})
}

// wrote takes in the outcome of a write to one rule.
func (r *region) wrote(key cloud.Rule, action cloud.RuleAction, inBatch bool, err *problem.Error, now time.Time) {
	state := r.rules[key]
	r.dirty = true
	switch {
	case err == nil:
		state.Succeeded(action, now)
		state.writing = retry{}
		return
	case inBatch && (err.Kind == problem.Refused || err.Kind == problem.Full):
		// The call is all or nothing, and there may be room for some.
		state.alone, state.writing = true, retry{}
		return
	case err.Kind == problem.Retry:
		state.UnconfirmedUntil = now.Add(CallLimit + ReadLag)
	}
	state.StaleAt = now
	r.ended(&state.writing, err, now)
	if err.Kind != problem.Full {
		return
	}
	// The others would not fit either. The quota is counted apart for each IP family.
	for otherKey, other := range r.rules {
		alike := otherKey.Group == key.Group && isIPv6(otherKey.Source) == isIPv6(key.Source)
		if alike && other != state && other.decision.Action == cloud.Authorize {
			other.writing = state.writing
		}
	}
}

func sortedRules[V any](m map[cloud.Rule]V) []cloud.Rule {
	return slices.SortedFunc(maps.Keys(m), cloud.CompareRules)
}

func isIPv6(source string) bool { return strings.Contains(source, ":") }
