package provision

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/internal/provision/driver"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/render"
	"hawser.dev/hawser/internal/provision/state"
)

const (
	// ReasonWaiting is the reason of the event for routes that wait for their pools.
	ReasonWaiting = "WaitingForMembers"
	// recheckPool spaces out the looks at a pool that a route waits for, where no watch would tell of a change.
	recheckPool = 3 * time.Second
)

// unreadyPools says, by key, why each pool that is about to get its first requests could not answer them.
func (c *converger) unreadyPools(
	ctx context.Context, wanted *state.Blueprint, rendering *render.Rendering,
) (map[string]string, error) {
	// An apply that failed half way may have moved requests already, and going back would undo that.
	begun := model.Active(c.record.Blueprint.LoadBalancer)
	unready := map[string]string{}
	for _, pool := range wanted.LoadBalancer.Pools {
		_, inUse := c.record.Serving.Pool(pool.Key)
		_, moving := begun.Pool(pool.Key)
		if inUse || moving || pool.Fallback || !pool.HasService() {
			continue
		}
		for _, feed := range pool.Feeds() {
			if feed.Weight == 0 || feed.Fallback {
				continue
			}
			why, err := c.whyUnready(ctx, c.applier.job(wanted, rendering), pool, feed)
			if err != nil {
				return nil, err
			}
			if why != "" {
				service := path.Join(feed.Namespace, feed.Service)
				unready[pool.Key] = fmt.Sprintf("port %d of Service %s %s", feed.Port, service, why)
			}
		}
	}
	return unready, nil
}

func (c *converger) whyUnready(
	ctx context.Context, job *driver.Job, pool model.Pool, feed model.Feed,
) (string, error) {
	binding, err := c.binder.binding(ctx, feed)
	if s := bindingStateOf(binding); err != nil || !s.filled {
		c.moving = c.moving || !s.settled
		return "has no members yet", err
	}
	// A node is a member whether or not there is a pod to forward to.
	if binding.Status.Mode == v1beta1.ModeNodePort {
		ready, err := hasReadyEndpoint(ctx, c.uncached, binding.Namespace, feed.Pool)
		if err != nil || !ready {
			c.next.within(recheckPool)
			return "has no ready pod", err
		}
	}
	for _, d := range c.applier.drivers {
		if d.Traits().Name != job.Active {
			continue
		}
		health, err := d.Check(ctx, job, pool, binding.Status.Targets)
		if err != nil {
			sorted := problem.Classify(err)
			health = driver.Health{}
			c.report.warnAll(ctx, problem.ReasonCloudError, "cannot read the health of a new pool: "+sorted.Message)
		}
		if !c.settled(pool, health) {
			c.moving = c.moving || health.Healthy || len(binding.Status.Problems) == 0
			c.next.within(recheckPool)
			return "has not passed its health checks yet", nil
		}
	}
	return "", nil
}

// settled reports whether a pool has been healthy for as long as its cloud asks.
func (c *converger) settled(pool model.Pool, health driver.Health) bool {
	if !health.Healthy {
		return false
	}
	since, seen := c.history.healthySince.get(pool.Key)
	if !seen {
		since = time.Now()
	}
	c.history.healthySince.put(pool.Key, since)
	return time.Since(since) >= health.Settle
}

func hasReadyEndpoint(ctx context.Context, reader client.Reader, namespace string, pool model.Pool) (bool, error) {
	var list discoveryv1.EndpointSliceList
	ofService := client.MatchingLabels{discoveryv1.LabelServiceName: pool.Service}
	if err := reader.List(ctx, &list, client.InNamespace(namespace), ofService); err != nil {
		return false, err
	}
	isPort := func(p discoveryv1.EndpointPort) bool { return ptr.Deref(p.Name, "") == pool.PortName }
	isReady := func(e discoveryv1.Endpoint) bool { return ptr.Deref(e.Conditions.Ready, true) }
	return slices.ContainsFunc(list.Items, func(s discoveryv1.EndpointSlice) bool {
		return slices.ContainsFunc(s.Ports, isPort) && slices.ContainsFunc(s.Endpoints, isReady)
	}), nil
}

func (c *converger) reportWaiting(ctx context.Context, unready map[string]string) {
	message := "some routes stay as they are until their new pools are healthy: " +
		strings.Join(slices.Sorted(maps.Values(unready)), ", ") + "; `kubectl get targetbindings` shows more"
	c.waiting = state.Trouble{Reason: ReasonWaiting, Message: message}
	c.report.onceToAll(ctx, corev1.EventTypeNormal, ReasonWaiting, message)
}
