package judge

import (
	"math"

	"hawser.dev/hawser/internal/cloud"
)

func (d *docket) checkWeight(e *entry, weight int) {
	if !e.member.Registered() {
		return
	}
	before := d.believedWeight(e)
	switch {
	case e.verdict.causes&wanted != 0 || d.lately(e.trulyWantedAt):
	case d.mayWeighByItsCaches(e, before):
	case !e.known() && weight != e.member.Weight:
		d.violate("weighed a foreign target", e, "its weight goes from %d to %d", e.member.Weight, weight)
	case weight > before:
		d.violate("an unwanted target gained weight", e, "it goes from %d to %d", before, weight)
	}
}

func weightOf(t *tie) (weight int, weighted bool) {
	if t.binding == nil || t.binding.Spec.Octavia == nil || t.binding.Spec.Octavia.Weight == nil {
		return 0, false
	}
	return int(*t.binding.Spec.Octavia.Weight), true
}

// checkShares expects the bindings that have a weight to divide the requests in that ratio.
func (d *docket) checkShares() {
	if !d.p.Octavia {
		return
	}
	var room [4]portion
	portions, plain := d.portions(room[:0])
	var asked, given float64
	for _, p := range portions {
		asked, given = asked+p.asked, given+p.given
	}
	var wrong *portion
	for i, p := range portions {
		if plain && asked > 0 && (given == 0 || p.asked == 0 && p.given > 0 ||
			math.Abs(p.given/given-p.asked/asked) > 0.03) {
			wrong = &portions[i]
		}
	}
	if d.overdue(&d.weighDuty, wrong != nil, afterARead) {
		d.violate("the weights are out of ratio", wrong.some, "its binding asks for %v of %v, and has %v of %v",
			wrong.asked, asked, wrong.given, given)
	}
}

// portion is what a binding asks for, and what its members that pass their health checks have.
type portion struct {
	asked, given float64
	some         *entry
}

// portions also reports whether the case is plain: each target of ours is wanted, by one binding, and is healthy or
// known not to be.
func (d *docket) portions(portions []portion) (_ []portion, plain bool) {
	for _, t := range d.ties {
		weight, weighted := weightOf(t)
		if !weighted {
			continue
		}
		p := portion{asked: float64(weight)}
		for _, e := range d.entries {
			switch {
			case !e.claimedBy(t) || !e.member.Registered():
			case e.verdict.causes != wanted || !e.surelyOurs || len(e.claims) > 1 || len(e.claims[0]) > 1,
				e.member.Health == cloud.Initial, weight > 0 && e.member.State == cloud.Unused &&
					e.member.Health == cloud.Unhealthy:
				return nil, false
			case e.member.Health != cloud.Unhealthy:
				p.given, p.some = p.given+float64(e.member.Weight), e
			}
		}
		if p.some == nil || t.doubtful || !t.writes {
			return nil, false
		}
		portions = append(portions, p)
	}
	return portions, true
}
