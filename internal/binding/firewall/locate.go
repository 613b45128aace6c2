package firewall

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"hawser.dev/hawser/internal/cloud"
)

// location is what is known of an endpoint's security group.
type location struct {
	// where stays as it is when a later look-up finds no interface, so that a fault revokes nothing.
	where   *cloud.Location
	foundAt time.Time
	lookup  retry
}

// locate looks up, in one call, all endpoints that are new or due.
func (r *region) locate(now time.Time) {
	used := map[cloud.NetworkEndpoint]bool{}
	for _, c := range r.claims {
		maps.Copy(used, c.endpoints)
	}
	maps.DeleteFunc(r.locations, func(e cloud.NetworkEndpoint, _ *location) bool { return !used[e] })

	var batch []cloud.NetworkEndpoint
	due := false
	for endpoint := range used {
		if r.locations[endpoint] == nil {
			r.locations[endpoint] = &location{}
		}
		known := r.locations[endpoint]
		due = r.reached(laterOf(known.foundAt.Add(relocateEvery), known.lookup.at), now) || due
		// Those that are nearly due come along. Otherwise each would keep a rhythm, and a call, of its own.
		if now.Sub(known.foundAt) > relocateEvery/2 && known.lookup.at.Sub(now) < maxBackoff/2 {
			batch = append(batch, endpoint)
		}
	}
	if !due || r.locating.busy || !r.reached(r.locating.at, now) {
		return
	}
	slices.SortFunc(batch, func(a, b cloud.NetworkEndpoint) int {
		return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.PodUID, b.PodUID))
	})
	r.locating.busy = true
	r.host.Start("locate", func(ctx context.Context) func(time.Time) {
		found, err := r.Cloud.Locate(ctx, r.name, batch)
		return func(now time.Time) {
			r.ended(&r.locating, err, now)
			if err == nil {
				r.located(found, now)
			}
		}
	})
}

// awaitsLocation reports whether EC2 has not answered for some endpoint yet.
func (r *region) awaitsLocation() bool {
	for _, known := range r.locations {
		if known.where == nil && known.foundAt.IsZero() && known.lookup.err == nil {
			return true
		}
	}
	return false
}

func (r *region) located(found map[cloud.NetworkEndpoint]cloud.Location, now time.Time) {
	for endpoint, answer := range found {
		known := r.locations[endpoint]
		if known == nil {
			continue
		}
		known.lookup.end(answer.Err, now)
		if answer.Err == nil {
			known.foundAt = now
		}
		was := cmp.Or(known.where, &cloud.Location{})
		same := slices.Equal(was.Groups, answer.Groups) && slices.Equal(was.Candidates, answer.Candidates)
		if len(answer.Groups) > 0 && !same {
			known.where = &answer
		}
	}
}
