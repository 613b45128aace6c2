package provision

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/state"
)

// tell writes the owners' status and events. An owner gets the address once its routes answer, since whatever
// watches for it sends requests at once. wanted may be nil.
func (c *converger) tell(ctx context.Context, wanted *state.Blueprint, problems []model.Problem, failure error) error {
	progress, pending, err := c.progress(ctx)
	if err != nil || c.limiter.stopped() {
		return err
	}
	var answered []Owner
	if wanted != nil {
		c.trouble = c.reportWaiting(ctx, wanted.LoadBalancer)
		unsettled := failure != nil || c.history.build != nil
		answered = slices.DeleteFunc(slices.Clone(c.snapshot.Owners), func(o Owner) bool {
			return !c.answers(wanted.LoadBalancer, o.Object.GetName(), pending, unsettled)
		})
	}
	for _, owner := range answered {
		progress.Answered = append(progress.Answered, owner.Object.GetName())
	}
	progress.Answers = len(answered) == len(c.snapshot.Owners)
	progress.Trouble = cmp.Or(troubleOf(failure), progress.Trouble, c.trouble)
	if !c.snapshot.RoutesHaveStatus {
		for pool, why := range progress.Unhealthy {
			if !onlyForChallenges(c.serving(), pool) {
				c.report.warnAll(ctx, model.ReasonUnhealthy, why+", so its requests get an error")
			}
		}
	}
	return cmp.Or(c.writer.publish(ctx, answered, c.record, problems), c.writer.writeStatus(ctx, c.snapshot, progress))
}

// onlyForChallenges reports whether a pool is an ACME solver's. cert-manager ends that pod before the route to it, at
// each renewal, and nothing is wrong then.
func onlyForChallenges(lb *model.LoadBalancer, pool string) bool {
	routes := slices.DeleteFunc(slices.Clone(lb.Routes), func(r model.Route) bool { return r.Backend.Pool != pool })
	isOther := func(r model.Route) bool { return !strings.HasPrefix(r.Path, model.ACMEPath) }
	return len(routes) > 0 && !slices.ContainsFunc(routes, isOther) && lb.DefaultPool() != pool
}

// progress says how far the load balancer has come. pending has the pools that serve, and whose members are still on
// their way.
func (c *converger) progress(ctx context.Context) (progress Progress, pending map[string]bool, err error) {
	pending = map[string]bool{}
	progress = Progress{
		Record:     c.record,
		Waits:      c.survey.waits,
		Refused:    c.survey.refused,
		Unhealthy:  map[string]string{},
		Reweighing: map[string]bool{},
	}
	if c.record.Blueprint == nil {
		return progress, pending, nil
	}
	for _, pool := range c.serving().Pools {
		for _, feed := range pool.Feeds() {
			s, err := c.feedState(ctx, feed)
			if err != nil {
				return progress, pending, err
			}
			if s.broken != "" {
				progress.Trouble = state.Trouble{Reason: s.broken, Message: s.message}
			}
			// In a rollout that changes the readiness probe, the new pods fail the check that came from the old one.
			built, _ := c.record.Blueprint.LoadBalancer.Pool(pool.Key)
			if s.ailing && (built.Check.Lenient || feed.Check.Lenient) {
				c.next.within(max(c.history.pods.Doubt(), time.Second))
			}
			if feed.Weighted && !s.gone && (!s.settled || s.weight != feed.Weight) {
				progress.Reweighing[pool.Key] = true
			}
			if feed.Weight == 0 {
				continue
			}
			pending[pool.Key] = pending[pool.Key] || s.pending()
			if why := s.whyDead(); why != "" && !feed.Fallback {
				progress.Unhealthy[pool.Key] = describeFeed(feed) + " " + why
			}
		}
	}
	return progress, pending, nil
}

// answers reports whether each of an owner's routes that has a healthy backend is answered. unsettled means that
// something other than a backend's health keeps changes from being served.
func (c *converger) answers(wanted *model.LoadBalancer, owner string, pending map[string]bool, unsettled bool) bool {
	serving := c.record.Serving
	if serving == nil {
		return false
	}
	for _, coming := range c.survey.coming {
		unsettled = unsettled || coming
	}
	answered := func(pool string, served bool) bool { return served && !pending[pool] || !served && !unsettled }
	for _, route := range wanted.Routes {
		if (route.Source == "" || route.Source == owner) && !answered(route.Backend.Pool, serving.Serves(route)) {
			return false
		}
	}
	for _, port := range wanted.Ports {
		isOwner := func(o Owner) bool { return o.Object.GetName() == port.Owner }
		isAnothers := port.Owner != owner && slices.ContainsFunc(c.snapshot.Owners, isOwner)
		if !isAnothers && !answered(port.Backend.Pool, slices.Contains(serving.Ports, port)) {
			return false
		}
	}
	built := c.record.Outputs.Listeners
	unbuilt := func(l model.Listener) bool { return built != nil && !slices.Contains(built, l.Key()) }
	return answered(wanted.DefaultPool(), wanted.DefaultPool() == serving.DefaultPool()) &&
		!slices.ContainsFunc(wanted.HTTPListeners(), unbuilt)
}
