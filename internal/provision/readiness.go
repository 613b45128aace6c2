package provision

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/internal/provision/driver"
	"hawser.dev/hawser/internal/provision/guard"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/state"
)

const (
	// ReasonWaiting is the reason of the event for routes that wait for their pools.
	ReasonWaiting = "WaitingForMembers"
	// recheckPool spaces out the looks at a pool that a route waits for, where no watch would tell of a change.
	recheckPool = 3 * time.Second
)

// survey is what keeps the changes of one pass waiting. Its maps are by the key of a pool.
type survey struct {
	model.Obstacles
	// waits says why a pool cannot take its first requests, and refused why the cloud will not have a pool or a route.
	waits, refused map[string]string
	// unbuilt pools do not exist, or are about to go. coming ones will be ready with no one's help.
	unbuilt, coming map[string]bool
}

func newSurvey() survey {
	return survey{
		Obstacles: model.Obstacles{
			Pools: map[string]model.Readiness{}, Routes: map[string]bool{}, Closed: map[string]bool{},
		},
		waits: map[string]string{}, refused: map[string]string{}, unbuilt: map[string]bool{}, coming: map[string]bool{},
	}
}

func (s survey) noteRefusals(known refusals, lb, serving *model.LoadBalancer) {
	for _, pool := range lb.Pools {
		if _, inUse := serving.Pool(pool.Key); inUse {
			continue
		}
		for _, part := range pool.Parts() {
			if refusal, found := known[part.Key]; found {
				s.refused[pool.Key] = fmt.Sprintf("the cloud refuses the pool %s: %s", part.Key, refusal.why)
			}
			if known.leavesOut(part.Key) {
				s.Pools[pool.Key] = model.Refused
			}
		}
	}
	for _, route := range lb.Routes {
		if refusal, found := known[route.Key()]; found && !serving.Serves(route) {
			s.refused[route.Key()] = fmt.Sprintf("the cloud refuses the rule for %s: %s", route.Match, refusal.why)
			s.Routes[route.Key()] = known.leavesOut(route.Key())
		}
	}
}

// takeSurvey finds what stands in the way of each pool and listener that is to get its first requests.
func (c *converger) takeSurvey(ctx context.Context, lb *model.LoadBalancer, switches, gates bool) error {
	c.survey.noteRefusals(c.history.refusals, lb, c.serving())
	if switches {
		if err := c.findUnbuilt(lb); err != nil {
			return err
		}
	}
	if gates && c.record.Serving != nil && c.servesFromItsPools() {
		if err := c.findUnhealthy(ctx, lb, switches); err != nil {
			return err
		}
		c.closeEmptyListeners(lb, switches)
	}
	// No request takes a new way under the old limits on access.
	if switches && c.record.Serving != nil && guard.Narrows(c.record.Serving.Settings, lb.Settings) {
		for _, pool := range lb.Pools {
			if pool.HasService() && !pool.Fallback && c.survey.Pools[pool.Key] < model.Unusable {
				c.survey.Pools[pool.Key] = model.Unusable
				c.survey.waits[pool.Key] = "the load balancer's new limits on access are not in place yet"
			}
		}
	}
	return nil
}

// servesFromItsPools is false right after a change of modules, when no request has an old pool to stay with.
func (c *converger) servesFromItsPools() bool {
	lost := func(pool model.Pool) bool { return c.record.Outputs.Pools[pool.Key] == "" }
	return len(c.record.Outputs.Pools) == 0 || !slices.ContainsFunc(c.record.Serving.CloudPools(), lost)
}

func (c *converger) findUnbuilt(lb *model.LoadBalancer) error {
	for _, key := range lb.ListenerKeys() {
		if built := c.record.Outputs.Listeners; built != nil && !slices.Contains(built, key) {
			c.survey.Closed[key] = true
		}
	}
	// The outputs are those of the last good apply, and a later one may have deleted more than it says.
	inState := func(string) bool { return true }
	if c.record.Fingerprint == "" {
		built, err := c.record.State()
		if err != nil {
			return err
		}
		ids := built.IDs()
		inState = func(id string) bool { return ids[id] }
	}
	for _, pool := range lb.Pools {
		_, inUse := c.serving().Pool(pool.Key)
		id := c.record.Outputs.Pools[pool.Key]
		if inUse || id != "" && inState(id) && c.history.build.spares(pool.Key, id) {
			continue
		}
		c.survey.unbuilt[pool.Key] = true
		if c.survey.Pools[pool.Key] != model.Refused {
			c.survey.Pools[pool.Key], c.survey.coming[pool.Key] = model.Unusable, c.survey.refused[pool.Key] == ""
			c.survey.waits[pool.Key] = "the pool " + pool.Key + " is being built"
		}
	}
	return nil
}

func (c *converger) findUnhealthy(ctx context.Context, lb *model.LoadBalancer, switches bool) error {
	begun := c.record.Serving
	if !switches {
		// An apply that failed half way may have moved requests already, and going back would undo that.
		begun = model.Beside(begun, model.Active(c.record.Blueprint.LoadBalancer))
	}
	for _, pool := range lb.Pools {
		if _, inUse := begun.Pool(pool.Key); inUse || pool.Fallback || c.survey.Pools[pool.Key] != model.Ready {
			continue
		}
		coming := true
		for _, feed := range pool.Feeds() {
			if feed.Weight == 0 || feed.Fallback {
				continue
			}
			why, soon, err := c.whyUnready(ctx, lb, pool, feed)
			if err != nil {
				return err
			}
			if why == "" {
				continue
			}
			coming = coming && soon
			c.survey.Pools[pool.Key], c.survey.coming[pool.Key] = model.Unhealthy, coming
			c.survey.waits[pool.Key] = describeFeed(feed) + " " + why
			// One pool would give all requests to the Services that are in.
			if pool.Mixed {
				c.survey.Pools[pool.Key] = model.Unusable
			}
		}
	}
	return nil
}

func describeFeed(feed model.Feed) string {
	return fmt.Sprintf("port %d of Service %s", feed.Port, path.Join(feed.Namespace, feed.Service))
}

// closeEmptyListeners keeps a new listener closed until its routes can answer. One with no healthy pod does not count.
func (c *converger) closeEmptyListeners(lb *model.LoadBalancer, switches bool) {
	open := c.record.Serving.ListenerKeys()
	// An apply needs a listener for its standby pools, and a template may not know of more than one.
	mayClose := switches || c.built.Name != "" &&
		slices.ContainsFunc(lb.Listeners, func(l model.Listener) bool { return slices.Contains(open, l.Key()) })
	closeFor := func(listener, pool string) {
		if mayClose && listener != "" && !slices.Contains(open, listener) && c.survey.coming[pool] {
			c.survey.Closed[listener] = true
		}
	}
	for _, route := range lb.Routes {
		closeFor(route.Listener, route.Backend.Pool)
	}
	for _, port := range lb.Ports {
		closeFor(port.Key(), port.Backend.Pool)
	}
}

// whyUnready is empty for a feed that can answer. soon means that it will, with no one's help.
func (c *converger) whyUnready(
	ctx context.Context, lb *model.LoadBalancer, pool model.Pool, feed model.Feed,
) (why string, soon bool, err error) {
	s, err := c.feedState(ctx, feed)
	switch {
	case err != nil:
		return "", false, err
	case !s.filled && s.stalled:
		return "has no members: " + s.message, false, nil
	case !s.filled:
		return "has no members yet", !s.settled, nil
	case s.podless:
		return "has no ready pod", false, nil
	}
	i := slices.IndexFunc(c.Drivers, func(d driver.Driver) bool { return d.Traits().Name == c.built.Name })
	if i < 0 {
		return "", false, nil
	}
	health, err := c.Drivers[i].Check(ctx, c.job(lb), pool, s.counts)
	if err != nil {
		health = driver.Health{}
		message := "cannot read the health of a new pool: " + problem.Classify(err).Message
		c.report.warnAll(ctx, problem.ReasonCloudError, message)
	}
	if c.settled(pool.Key+" "+feed.Key, health) {
		return "", false, nil
	}
	c.next.within(recheckPool)
	return "has not passed its health checks yet", health.Healthy || !s.failing, nil
}

// settled reports whether a feed has been healthy for as long as its cloud asks.
func (c *converger) settled(key string, health driver.Health) bool {
	if !health.Healthy {
		return false
	}
	since, seen := c.history.healthySince.get(key)
	if !seen {
		since = time.Now()
	}
	c.history.healthySince.put(key, since)
	return time.Since(since) >= health.Settle
}

// reportWaiting tells the owners of the changes that do not serve yet, and returns that as trouble.
func (c *converger) reportWaiting(ctx context.Context, wanted *model.LoadBalancer) state.Trouble {
	var trouble state.Trouble
	tell := func(eventType, reason, start string, causes []string) {
		if causes = slices.Compact(slices.Sorted(slices.Values(causes))); len(causes) > 0 {
			message := start + strings.Join(causes, "; ")
			trouble = cmp.Or(trouble, state.Trouble{Reason: ReasonWaiting, Message: message})
			c.report.onceToAll(ctx, eventType, reason, message)
		}
	}
	tell(corev1.EventTypeWarning, model.ReasonLimit, "some routes are left out, and all else goes on: ",
		slices.Collect(maps.Values(c.survey.refused)))
	var unchecked, waits []string
	for _, pool := range wanted.Pools {
		if refusal, found := c.history.refusals[checkPrefix+pool.Key]; found {
			unchecked = append(unchecked, pool.Key+": "+refusal.why)
		}
		if why := c.survey.waits[pool.Key]; why != "" && !c.survey.unbuilt[pool.Key] {
			waits = append(waits, why)
		}
	}
	tell(
		corev1.EventTypeWarning,
		model.ReasonLimit,
		"these pools have no health check, which the cloud refuses: ",
		unchecked,
	)
	if model.Reroutes(c.serving(), wanted) {
		tell(
			corev1.EventTypeNormal,
			ReasonWaiting,
			"some routes stay as they are until their new pools are healthy: ",
			waits,
		)
	}
	return trouble
}
