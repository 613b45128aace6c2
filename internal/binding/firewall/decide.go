package firewall

import (
	"time"

	"hawser.dev/hawser/internal/cloud"
)

// Clusters share a rule through its tags, and EC2 has no conditional write. So one cluster could revoke a
// rule just as another tags it. These times close that gap. A cluster first tags the rule as Releasing, waits,
// and revokes only if a fresh read shows that no other needs it. One that finds such a tag on a rule waits until
// any revocation that missed its own tag would have shown.
const (
	// ReadLag is how long reads may take to show a write.
	ReadLag = 10 * time.Second
	// CallLimit is how long after it was decided a write may still take effect.
	CallLimit = 15 * time.Second
	// freshFor is how old a read may be for a revocation to rest on it.
	freshFor = 10 * time.Second

	// ReleaseAfter is how long a rule is tagged as Releasing before it goes.
	ReleaseAfter = 2 * ReadLag
	trustAfter   = ReadLag + freshFor + CallLimit + ReadLag
	pollEvery    = time.Second
)

// Need is what this cluster's bindings ask of a rule. The strongest wins.
type Need int

const (
	// Unneeded rules are recorded, and no target uses them any more.
	Unneeded Need = iota
	// Kept rules are left as they are: for targets that drain, or for a binding that may not write.
	Kept
	// Wanted rules are made if they are missing.
	Wanted
	// Essential rules are Wanted, and carry requests or health checks. They go first where there is no room for all.
	Essential
)

// Facts are all that is known of one rule.
type Facts struct {
	Now  time.Time
	Need Need
	// Recorded means that a stored ledger has the rule for a binding that wants it.
	Recorded bool
	// Unsure means that some ledger could not be read, or some target's group is not known yet. Either may need the rule.
	Unsure bool
	// OtherControllerRuns means that the AWS Load Balancer Controller may need the rules that were its own.
	OtherControllerRuns bool
	History
}

// History is what this leader has seen of a rule, and done to it.
type History struct {
	// Listed is nil if the last read lacked the rule. ReadBegan is zero until there was one.
	Listed    *cloud.ListedRule
	ReadBegan time.Time
	// Wrote is the last write that succeeded, and WroteAt when it did.
	Wrote   cloud.RuleAction
	WroteAt time.Time
	// StaleAt is when the last read was shown to be out of date.
	StaleAt time.Time
	// UnconfirmedUntil is until when a write with no reply, or an earlier leader's, may take effect and not show.
	UnconfirmedUntil time.Time
	// TaggedSince is from when reads have shown our tag as it is now.
	TaggedSince time.Time
	// Contested means that some cluster was releasing the rule when we tagged it.
	Contested bool
}

// Read takes in a read of the rule's group.
func (h *History) Read(listed *cloud.ListedRule, began, now time.Time) {
	before := h.Listed
	h.Listed, h.ReadBegan = listed, began
	if listed == nil {
		return
	}
	if before == nil || before.ID != listed.ID || before.Tag != listed.Tag {
		h.TaggedSince = now
		justMade := h.Wrote == cloud.Authorize && began.Before(h.WroteAt.Add(ReadLag))
		h.Contested = !justMade && (h.Contested || listed.Tag == cloud.Releasing || listed.ReleasingByOthers)
	}
	if listed.Tag == cloud.Needed && !began.Before(h.TaggedSince.Add(trustAfter)) {
		h.Contested = false
	}
}

// Sending notes that a write is on its way.
func (h *History) Sending(action cloud.RuleAction, now time.Time) {
	if action != cloud.Authorize && action != cloud.TagNeeded && action != cloud.TakeOver {
		// Reads may go on showing it as Needed, so that it would pass for safe if it were wanted again.
		h.Contested, h.Wrote = true, ""
		if h.Listed.Tag == cloud.Needed {
			h.TaggedSince = now
		}
	}
}

// Succeeded notes that a write has taken effect.
func (h *History) Succeeded(action cloud.RuleAction, now time.Time) {
	h.Wrote, h.WroteAt = action, now
	h.Contested = h.Contested && action != cloud.Authorize
}

// Decision is what follows for a rule.
type Decision struct {
	// Action is empty if there is nothing to write.
	Action cloud.RuleAction
	// Open means that targets can rely on the rule.
	Open bool
	// Done means that nothing of ours is left on the rule, so that the ledgers can forget it.
	Done bool
	// ReadAt, unless it is zero, asks for a read that begins no earlier.
	ReadAt time.Time
}

// Decide makes every decision about a rule.
func Decide(f Facts) Decision {
	if f.Need == Unneeded {
		return f.unlessEchoed(f.release())
	}
	d := f.keep()
	if f.Need == Kept || !f.Recorded {
		d.Action = ""
	}
	d.Done = f.Need == Kept && !f.oursInPart() && !f.ReadBegan.Before(f.shownAt())
	return f.unlessEchoed(d)
}

// unlessEchoed holds back a write that rests on a read from before the last one, or on one that lags behind it.
func (f Facts) unlessEchoed(d Decision) Decision {
	switch {
	case d.Action == "":
	case f.ReadBegan.Before(f.WroteAt) || f.ReadBegan.Before(f.StaleAt):
		d.Action, d.ReadAt = "", f.Now
	case d.Action == f.Wrote && f.ReadBegan.Before(f.WroteAt.Add(ReadLag)):
		d.Action, d.ReadAt = "", f.ReadBegan.Add(pollEvery)
	}
	return d
}

func (f Facts) keep() Decision {
	switch rule := f.Listed; {
	case f.ReadBegan.IsZero():
		return Decision{ReadAt: f.Now}
	case f.Wrote == cloud.Authorize && f.ReadBegan.Before(f.WroteAt.Add(ReadLag)):
		// It has had our tag from the start, so nobody can be revoking it.
		return Decision{Open: true}
	case rule == nil:
		return Decision{Action: cloud.Authorize}
	case rule.Keeper == cloud.KeptBySomeoneElse:
		return Decision{Open: true}
	case rule.Keeper == cloud.KeptByOtherController:
		return Decision{Action: cloud.TakeOver}
	case rule.Tag != cloud.Needed:
		return Decision{Action: cloud.TagNeeded}
	case f.Contested:
		return Decision{ReadAt: f.TaggedSince.Add(trustAfter)}
	}
	return Decision{Open: true}
}

// oursInPart reports whether the rule has our tag, or is Hawser's and needed by no other.
func (f Facts) oursInPart() bool {
	rule := f.Listed
	return rule != nil && (rule.Tag != cloud.Untagged || rule.Keeper == cloud.KeptByHawser && !rule.NeededByOthers)
}

// shownAt returns from when reads show every write of ours.
func (f Facts) shownAt() time.Time { return laterOf(f.UnconfirmedUntil, f.WroteAt.Add(ReadLag)) }

func (f Facts) release() Decision {
	rule := f.Listed
	gone := f.Wrote == cloud.Revoke || f.Wrote == cloud.Untag || f.Wrote == cloud.HandBack
	oursInPart, shown := f.oursInPart(), f.shownAt()
	switch {
	case gone && f.WroteAt.After(f.UnconfirmedUntil):
		return Decision{Done: true}
	case f.ReadBegan.Before(shown) && !oursInPart:
		return Decision{ReadAt: shown}
	case !oursInPart:
		return Decision{Done: true}
	case f.Unsure:
		return Decision{}
	case rule.Keeper == cloud.KeptByOtherController:
		// A takeover or a hand-back stopped halfway.
		return Decision{Action: cloud.Untag}
	case rule.Tag != cloud.Releasing:
		return Decision{Action: cloud.TagReleasing}
	}
	waited := laterOf(laterOf(f.TaggedSince, f.WroteAt).Add(ReleaseAfter), f.UnconfirmedUntil)
	switch {
	case f.ReadBegan.Before(waited):
		return Decision{ReadAt: waited}
	case f.Now.Sub(f.ReadBegan) > freshFor:
		return Decision{ReadAt: f.Now}
	case rule.NeededByOthers:
		return Decision{Action: cloud.Untag}
	case rule.TakenOver && f.OtherControllerRuns:
		return Decision{Action: cloud.HandBack}
	}
	return Decision{Action: cloud.Revoke}
}

func laterOf(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
