package firewall

import (
	"cmp"
	"maps"
	"slices"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/plural"
	"hawser.dev/hawser/internal/problem"
)

func (u *update) summarize(needs map[cloud.Rule]Need) {
	s := &u.next
	var failure, quota *problem.Error
	short := map[string]int{}
	for _, key := range sortedRules(needs) {
		state := u.state(key)
		err := state.err.error()
		if u.wanted[key] == Unneeded {
			s.Leftover = cmp.Or(s.Leftover, leftover(key, needs[key], err))
			continue
		}
		s.Counts.Wanted++
		u.unknown = u.unknown || !state.read && err == nil
		switch {
		case state.open:
			s.Counts.Present++
		case err != nil && err.Kind == problem.Full:
			short[key.Group]++
			quota = cmp.Or(quota, err)
		case err != nil:
			failure = cmp.Or(failure, problem.Errorf(err.Kind, err.Reason, "the rule %s: %s", key, err.Message))
		}
	}
	if quota != nil {
		group := slices.Min(slices.Collect(maps.Keys(short)))
		quota = problem.Errorf(problem.Full, quota.Reason, "security group %s is %s short: %s",
			group, plural.Count(short[group], "rule"), quota.Message)
	}
	s.Err = cmp.Or(s.Err, u.limitErr, quota, failure)
	s.Loading = u.status.Loading && s.Err == nil && (u.Loading || u.unknown)
	if s.Err == nil && (u.unknown || s.Counts.Present < s.Counts.Wanted) {
		s.Err = problem.Errorf(problem.Wait, ReasonOpening, "waiting for the targets' security group rules")
	}
}

func leftover(key cloud.Rule, need Need, err *problem.Error) *problem.Error {
	switch {
	case need == Kept:
		return problem.Errorf(problem.Wait, ReasonRevoking, "the rule %s stays until its targets have drained", key)
	case err != nil:
		return problem.Errorf(err.Kind, err.Reason, "the rule %s cannot be revoked: %s. "+
			"To leave it instead, set deletionPolicy: Retain", key, err.Message)
	}
	return problem.Errorf(problem.Wait, ReasonRevoking, "revoking the rule %s", key)
}
