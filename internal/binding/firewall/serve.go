package firewall

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

// prospect is a wanted target whose rules have been chosen.
type prospect struct {
	cloud.Target
	Choice
	where cloud.Location
	// waits means that they are not known yet, and blind that they cannot be.
	waits, blind bool
}

func (u *update) serveWanted() {
	var prospects []prospect
	asked := map[cloud.Rule]Need{}
	for _, t := range cloud.SortedTargets(u.Wanted) {
		switch target := u.Wanted[t]; {
		case u.Networking == nil || target.Outside:
			u.admitted[t], u.supplied[t] = true, true
			delete(u.uses, t)
		case target.Refused != nil:
			u.noteProblem(t, target.Refused)
		default:
			p := u.choose(t, target)
			prospects = append(prospects, p)
			for _, rule := range p.Rules {
				asked[rule] = max(asked[rule], Wanted)
				if len(u.chooser.ownParts(rule, t.Port)) > 0 {
					asked[rule] = Essential
				}
			}
		}
	}
	over := u.overLimit(asked)
	for _, p := range prospects {
		u.serve(p, asked, over)
	}
}

func (u *update) choose(t cloud.Target, target Target) prospect {
	where, failure := u.locate(target.Endpoint)
	p := prospect{Target: t, where: where}
	if u.unlisted = false; len(where.Groups) > 0 {
		p.Choice = u.chooser.Choose(target, where)
	}
	if u.unlisted {
		failure = u.region.reading.lasting()
	}
	switch {
	case len(where.Groups) == 0 || u.unlisted:
		p.Choice = Choice{Err: failure, Partial: true}
		p.waits, p.blind = failure == nil, failure != nil
	case p.Err != nil && target.PodUnread:
		p.Choice, p.waits = Choice{Partial: true}, true
	}
	p.Partial = p.Partial || len(u.chooser.Spec) == 0 // Its networking cannot be read.
	u.noteProblem(t, p.Err)
	u.unknown, u.next.Narrowed = u.unknown || p.waits, u.next.Narrowed || p.Narrowed
	return p
}

func (u *update) noteProblem(t cloud.Target, err *problem.Error) {
	if err != nil {
		u.next.Problems = append(
			u.next.Problems,
			v1beta1.Problem{Target: t.String(), Reason: err.Reason, Message: err.Message},
		)
		u.next.Err = cmp.Or(u.next.Err, problem.Errorf(err.Kind, err.Reason, "%s: %s", t, err.Message))
	}
}

// carriesRequests reports whether networking asks for a rule that the target's requests can come through, and
// otherwise says so in the status.
func (u *update) carriesRequests(p prospect, overLimit []cloud.Rule) bool {
	protocol := strings.ToLower(string(cmp.Or(u.Pool.Protocol, corev1.ProtocolTCP)))
	carries := func(rule cloud.Rule) bool { return rule.LetsIn(protocol, p.Port) }
	if slices.ContainsFunc(p.Rules, carries) || slices.ContainsFunc(overLimit, carries) {
		return true
	}
	u.next.Problems = append(u.next.Problems, v1beta1.Problem{
		Target: p.String(),
		Reason: ReasonPortNotAsked,
		Message: fmt.Sprintf(
			"networking does not open %s port %d, which its requests come to, so any earlier rule for "+
				"that stays; add {port: %s, protocol: %s}",
			protocol,
			p.Port,
			v1beta1.TrafficPort,
			strings.ToUpper(protocol),
		),
	})
	return false
}

// serve gives a wanted target its rules. It gives up its earlier ones only once those are open.
func (u *update) serve(p prospect, asked map[cloud.Rule]Need, over map[cloud.Rule]bool) {
	var rules, overLimit []cloud.Rule
	for _, rule := range p.Rules {
		if over[rule] {
			overLimit = append(overLimit, rule)
		} else {
			rules, u.wanted[rule] = append(rules, rule), asked[rule]
		}
	}
	p.Rules, u.unlisted = rules, false
	u.admitted[p.Target] = p.blind || !p.waits && u.mayRegister(p.Port, p.where, p.Choice, overLimit)

	// A slip of the port must not revoke the rule that requests come through.
	supplied := !p.Partial && u.carriesRequests(p, overLimit) && (!p.Narrowed || u.chooser.knowsCheckPort())
	for _, rule := range rules {
		supplied = u.state(rule).open && supplied
	}
	for _, rule := range overLimit {
		supplied = supplied && len(u.chooser.ownParts(rule, p.Port)) == 0
	}
	if !supplied {
		earlier := slices.Concat(u.uses[p.Target], u.earlierRules(p.Port, p.where))
		rules = union(rules, slices.DeleteFunc(earlier, func(rule cloud.Rule) bool { return over[rule] }))
	}
	u.uses[p.Target], u.supplied[p.Target] = rules, supplied
}
