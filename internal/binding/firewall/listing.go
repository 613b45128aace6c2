package firewall

import (
	"context"
	"maps"
	"slices"
	"time"

	"hawser.dev/hawser/internal/cloud"
)

// listing is the last read of one group. A read that shows the same leaves the pointer to it as it is.
type listing struct{ rules []cloud.ListedRule }

// listingState is as much of the Keeper's knowledge of a group as a claim depends on.
type listingState struct {
	*listing
	failing bool
}

func (r *region) listingOf(group string) listingState {
	return listingState{r.listed[group], r.reading.lasting() != nil}
}

// read lists all groups in one call, as soon as one rule is due for it, or a claim waits to see a group.
func (r *region) read(sorted []cloud.Rule, now time.Time) {
	due, groups := r.readNow, map[string]bool{}
	states := make([]*rule, len(sorted))
	for i, key := range sorted {
		states[i] = r.rules[key]
		at := states[i].ReadBegan.Add(driftEvery)
		if asked := states[i].decision.ReadAt; !asked.IsZero() && asked.Before(at) {
			at = asked
		}
		due = r.reached(laterOf(at, states[i].writing.at), now) || due
		groups[key.Group] = true
	}
	for _, c := range r.claims {
		for group := range c.seenListings {
			due = r.listed[group] == nil || r.reached(r.listedAt.Add(driftEvery), now) || due
			groups[group] = true
		}
	}
	if len(groups) == 0 {
		r.listed, r.readNow = nil, false
		return
	}
	if !due || r.reading.busy || !r.reached(r.reading.at, now) {
		return
	}

	r.reading.busy, r.readNow = true, false
	began, asked := now, slices.Sorted(maps.Keys(groups))
	r.host.Start("list rules", func(ctx context.Context) func(time.Time) {
		all, err := r.Cloud.Rules(ctx, r.name, asked)
		return func(now time.Time) {
			r.ended(&r.reading, err, now)
			if err != nil {
				return
			}
			r.noteListings(asked, all, began)
			byRule := make(map[cloud.Rule]*cloud.ListedRule, len(all))
			for _, listed := range all {
				byRule[listed.Rule] = &listed
			}
			for i, key := range sorted {
				states[i].Read(byRule[key], began, now)
			}
		}
	})
}

func (r *region) noteListings(groups []string, all []cloud.ListedRule, began time.Time) {
	slices.SortFunc(all, func(a, b cloud.ListedRule) int { return cloud.CompareRules(a.Rule, b.Rule) })
	byGroup := map[string][]cloud.ListedRule{}
	for _, listed := range all {
		byGroup[listed.Group] = append(byGroup[listed.Group], listed)
	}
	before := r.listed
	r.listed, r.listedAt = make(map[string]*listing, len(groups)), began
	for _, group := range groups {
		r.listed[group] = before[group]
		if before[group] == nil || !slices.Equal(before[group].rules, byGroup[group]) {
			r.listed[group] = &listing{byGroup[group]}
		}
	}
}
