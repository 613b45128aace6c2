package engine

import "time"

const (
	// gatherFor is how long a registration may wait for the pods that started with its own. Pods that
	// are registered together pass their gates together, so one call less now saves one at each later step.
	gatherFor = 2 * time.Second
	// rolloutPause is the longest that a rollout goes with no pod behind a gate, and is still the same one.
	rolloutPause = 10 * time.Second
	// maxHeadStart keeps a pool that is always rolling from going first for ever.
	maxHeadStart = 2 * time.Minute
)

// rolloutState follows the time in which a pool's new pods are behind their gates.
type rolloutState struct {
	// starting is true while one of them is not ready to be registered yet.
	starting, rolling bool
	began, paused     time.Time
}

func (r *rolloutState) note(starting, atGate bool, now time.Time) {
	wasRolling := r.rolling
	r.starting, r.rolling = starting, starting || atGate
	switch {
	case wasRolling && !r.rolling:
		r.paused = now
	case !wasRolling && r.rolling && now.Sub(r.paused) > rolloutPause:
		r.began = now
	}
}

// placeInLine returns from when a registration counts as waiting. The rollout that began first goes
// first: if all took turns, each would end as late as the last.
func (r *rolloutState) placeInLine(since time.Time) time.Time {
	return laterOf(r.began, since.Add(-maxHeadStart))
}

func (p *pool) noteRollout(now time.Time) {
	starting, atGate := false, false
	for _, a := range p.attachments {
		starting = starting || a.result.Starting
		atGate = atGate || len(a.summary.gates) > 0
	}
	p.rollout.note(starting, atGate, now)
}
