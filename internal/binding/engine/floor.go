package engine

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
)

// maxStagger bounds plan.Input.Stagger.
const maxStagger = 5 * time.Second

// floorState keeps what package plan needs to work out the pool's floor.
type floorState struct {
	history plan.History
	// departed were deregistered while they lived. Their end still has to lower the peak.
	departed map[cloud.Target]departure
	// holding means that the floor holds a target.
	holding bool
	// inQuestion means that some target may leave only as far as the floor allows.
	inQuestion bool
	// sparesSleeper means that an ended pod is kept until its successor is healthy.
	sparesSleeper bool
	stagger       time.Duration

	// recorded is the peak for the ledger. It has no targets while the peak is what serves now.
	recorded        plan.Peak
	recordedHolding bool
	changed         bool
}

// departure is a target that left while it lived.
type departure struct {
	// claims are those that it left by. The first one's attachment follows its pod or node.
	claims []claim
	origin resolve.Origin
	// withNode means that its node was marked to go.
	withNode bool
}

func (d departure) follower() *attachment { return d.claims[0].attachment }

// without returns d less the claims of some attachments.
func (d departure) without(drop func(*attachment) bool) departure {
	d.claims = slices.DeleteFunc(slices.Clone(d.claims), func(c claim) bool { return drop(c.attachment) })
	return d
}

func (f *floorState) observe(members map[cloud.Target]cloud.Member, now time.Time) {
	f.changed = f.history.Observe(members, now) || f.changed
}

// erase takes out a target that has ended, or that the user asked to go.
func (f *floorState) erase(t cloud.Target) {
	f.history.Erase(t)
	delete(f.departed, t)
	f.changed = true
}

// depart notes that a living target has left.
func (f *floorState) depart(t cloud.Target, d departure, now time.Time) {
	f.history.Stop(t, now)
	f.changed = true
	if !f.history.Remembers(t) {
		return
	}
	if f.departed == nil {
		f.departed = map[cloud.Target]departure{}
	}
	f.departed[t] = d
}

// returned notes that t is ours again. If another pod has its address, the one that departed has ended.
func (f *floorState) returned(t cloud.Target, origin resolve.Origin) {
	d, departed := f.departed[t]
	if departed && origin.Node == "" && d.origin.Pod != origin.Pod {
		f.erase(t)
	}
	delete(f.departed, t)
}

// dropDeparted stops following the targets that departed from an attachment. They were withdrawn only if it is
// leaving, and no other binding had them too.
func (f *floorState) dropDeparted(a *attachment) {
	for t, d := range f.departed {
		rest := d.without(func(other *attachment) bool { return other == a })
		switch {
		case len(rest.claims) == len(d.claims):
		case len(rest.claims) > 0:
			f.departed[t], rest.follower().stale = rest, true
		case a.role == leaving:
			f.erase(t)
		default:
			delete(f.departed, t)
		}
	}
}

// visit yields the targets that departed from an attachment. It returns false if yield did.
func (f *floorState) visit(a *attachment, yield func(cloud.Target, resolve.Origin) bool) bool {
	for t, d := range f.departed {
		origin := d.origin
		origin.Revision = d.claims[0].revision
		if d.follower() == a && !yield(t, origin) {
			return false
		}
	}
	return true
}

func (f *floorState) leftWithNode() plan.Set {
	left := plan.Set{}
	for t, d := range f.departed {
		left[t] = d.withNode
	}
	return left
}

// facts returns what Kubernetes says of each departed target.
func (f *floorState) facts() map[cloud.Target]plan.Fact {
	facts := make(map[cloud.Target]plan.Fact, len(f.departed))
	for t, d := range f.departed {
		facts[t] = d.follower().result.Evidence[t].Fact
	}
	return facts
}

// counts reports whether t is still part of the peaks in which it served.
func (f *floorState) counts(t cloud.Target) bool {
	d, departed := f.departed[t]
	return !departed || !d.follower().result.Evidence[t].Fact.Cause().LowersPeak()
}

func (f *floorState) setHolding(holding bool) {
	f.changed = f.changed || holding != f.holding
	f.holding = holding
}

// setInQuestion reports whether that is news.
func (f *floorState) setInQuestion(inQuestion bool) (changed bool) {
	changed, f.inQuestion = inQuestion != f.inQuestion, inQuestion
	return changed
}

func (f *floorState) expire(now time.Time) {
	f.history.Expire(f.holding, f.counts, now)
	for t, d := range f.departed {
		if !f.history.Remembers(t) {
			delete(f.departed, t)
			d.follower().stale = true // Its pod need not be watched any more.
		}
	}
}

// takeNews brings the recorded peak up to date, and reports whether the ledger has to be written for it.
func (f *floorState) takeNews(now time.Time) bool {
	if !f.changed {
		return false
	}
	f.changed = false
	var peak plan.Peak
	if f.holding {
		peak = f.history.Peak(f.counts, now)
	} else if !f.history.Steady() {
		peak = f.history.Peak(func(cloud.Target) bool { return true }, now)
	}
	if !f.holding && peak.At.Equal(now) {
		peak = plan.Peak{}
	}
	same := f.holding == f.recordedHolding && maps.Equal(peak.Targets, f.recorded.Targets) &&
		(f.holding || peak.At.Equal(f.recorded.At))
	if same {
		return false
	}
	// A stored peak that the pool has reached again does no harm, and expires by itself.
	news := len(peak.Targets) > 0 || f.recordedHolding
	f.recorded, f.recordedHolding = peak, f.holding
	return news
}

// restore takes in a ledger's peak. listed are those of its targets that the ledger names.
func (f *floorState) restore(stored v1beta1.LedgerPeak, listed plan.Set, now time.Time) {
	at := stored.At.Time
	if stored.Holding {
		at = now
	}
	for i := range stored.Unlisted {
		listed[cloud.Target{ID: "unlisted-" + strconv.Itoa(int(i))}] = true
	}
	for t := range listed {
		f.history.Recall(t, at)
	}
	f.recorded = plan.Peak{At: at, Targets: listed}
	f.holding, f.recordedHolding = stored.Holding, stored.Holding
}
