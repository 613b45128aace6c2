package plan

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"hawser.dev/hawser/internal/cloud"
)

// PeakWindow is how long a pool is measured against the most targets that served it.
const PeakWindow = 10 * time.Minute

// MinServing is a binding's floor as the user wrote it: "3" or "50%". Empty means the default.
type MinServing string

const defaultPercent = 50

// Of returns the floor of a pool in which peak targets served at once.
func (m MinServing) Of(peak int) int {
	digits, percent := strings.CutSuffix(string(m), "%")
	n, err := strconv.Atoi(digits)
	if err != nil {
		n, percent = defaultPercent, true
	}
	if percent {
		n = (peak*n + 99) / 100
	}
	return min(n, peak)
}

// Off reports whether the user has turned the floor off.
func (m MinServing) Off() bool { return m.Of(1) == 0 }

// History remembers when each target of a pool served. A single number would not do: when a
// target ends, the peak falls only if that target was part of it.
type History struct {
	// serving has, for each target that serves, since when.
	serving map[cloud.Target]time.Time
	past    []stint
}

// stint is a time during which a target served. It includes both ends.
type stint struct {
	cloud.Target
	from, until time.Time
}

// Peak is the moment at which the most targets served at once.
type Peak struct {
	// At is the last such moment.
	At      time.Time
	Targets Set
}

// Observe takes in what the pool holds at now, and reports whether that is news.
func (h *History) Observe(present map[cloud.Target]cloud.Member, now time.Time) (changed bool) {
	for t := range h.serving {
		if !present[t].State.Serving() {
			h.Stop(t, now)
			changed = true
		}
	}
	for t, member := range present {
		if _, known := h.serving[t]; known || !member.State.Serving() {
			continue
		}
		if h.serving == nil {
			h.serving = make(map[cloud.Target]time.Time, len(present))
		}
		h.serving[t], changed = now, true
	}
	return changed
}

// Stop notes that t has stopped serving.
func (h *History) Stop(t cloud.Target, now time.Time) {
	from, ok := h.serving[t]
	if !ok {
		return
	}
	delete(h.serving, t)
	// It did not serve together with one that starts now.
	until := now.Add(-time.Nanosecond)
	if until.Before(from) {
		until = from
	}
	h.past = append(h.past, stint{t, from, until})
}

// Recall notes that t served at an earlier moment.
func (h *History) Recall(t cloud.Target, at time.Time) { h.past = append(h.past, stint{t, at, at}) }

// Erase takes out a target that has ended or was withdrawn. That lowers every peak that it was part of.
func (h *History) Erase(t cloud.Target) {
	delete(h.serving, t)
	h.past = slices.DeleteFunc(h.past, func(s stint) bool { return s.Target == t })
}

// Remembers reports whether t is part of the past.
func (h *History) Remembers(t cloud.Target) bool {
	return slices.ContainsFunc(h.past, func(s stint) bool { return s.Target == t })
}

// Steady reports whether no target has stopped serving lately, so that the peak is what serves now.
func (h *History) Steady() bool { return len(h.past) == 0 }

// Expire forgets what is older than PeakWindow. While the floor holds a target, the peak of the
// targets that count is spared, or an outage that lasts would halve the pool every ten minutes.
func (h *History) Expire(holding bool, counts func(cloud.Target) bool, now time.Time) {
	old := func(s stint) bool { return now.Sub(s.until) > PeakWindow }
	if !slices.ContainsFunc(h.past, old) {
		return
	}
	peak := h.Peak(counts, now).At
	h.past = slices.DeleteFunc(h.past, func(s stint) bool { return old(s) && !(holding && s.covers(peak)) })
}

func (s stint) covers(at time.Time) bool { return !at.Before(s.from) && !at.After(s.until) }

// Peak returns the most targets that served at once, of those that count.
func (h *History) Peak(counts func(cloud.Target) bool, now time.Time) Peak {
	stints := slices.Clone(h.past)
	for t, from := range h.serving {
		stints = append(stints, stint{t, from, now})
	}
	stints = slices.DeleteFunc(stints, func(s stint) bool { return !counts(s.Target) })
	starts, ends := make([]time.Time, len(stints)), make([]time.Time, len(stints))
	for i, s := range stints {
		starts[i], ends[i] = s.from, s.until
	}
	slices.SortFunc(starts, time.Time.Compare)
	slices.SortFunc(ends, time.Time.Compare)

	// The count is at its highest just before some stint ends.
	peak, most, started := Peak{Targets: Set{}}, 0, 0
	for ended, at := range ends {
		for started < len(starts) && !starts[started].After(at) {
			started++
		}
		if started-ended >= most {
			most, peak.At = started-ended, at
		}
	}
	for _, s := range stints {
		if s.covers(peak.At) {
			peak.Targets[s.Target] = true
		}
	}
	return peak
}

// room counts how many serving targets a pool can spare.
type room struct{ peak, serving int }

// measure returns the room among the targets that count.
func (in Input) measure(counts func(cloud.Target) bool) *room {
	r := &room{peak: len(in.History.Peak(counts, in.Now).Targets)}
	for t := range in.Present {
		if counts(t) && in.serves(t) {
			r.serving++
		}
	}
	return r
}

// serves reports whether t gets requests, and is not known to be on its way out.
func (in Input) serves(t cloud.Target) bool {
	return in.Present[t].State.Serving() && !in.Deregistering[t]
}

// spares reports whether one more serving target can leave.
func (r *room) spares(floor MinServing) bool { return r.serving > floor.Of(r.peak) }
