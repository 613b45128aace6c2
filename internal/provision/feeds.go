package provision

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/internal/provision/model"
)

// bindingState is all that a pass decides by in a binding's status, so nothing else starts one.
type bindingState struct {
	generation int64
	// settled means that the engine has done what it can for the present spec, and stalled that this was not all.
	settled, stalled bool
	// filled means that it has members too, and serving that requests go to some.
	filled, serving bool
	// failing means that it has members, and that the load balancer finds fault with all of them.
	failing bool
	// ailing means that some member is not healthy, and the status says why.
	ailing bool
	// empty means that its Service has nothing to offer, and gone that it does not exist.
	empty, gone bool
	// broken is the reason why the pool or its load balancer does not work, or empty.
	broken string
}

func bindingStateOf(b *v1beta1.TargetBinding) bindingState {
	status, n := b.Status, b.Status.Targets
	ready := cmp.Or(meta.FindStatusCondition(status.Conditions, v1beta1.ConditionReady), &metav1.Condition{})
	s := bindingState{generation: b.Generation, serving: n.Healthy+n.Unchecked+n.Held > 0}
	s.settled = b.Name != "" && status.ObservedGeneration == b.Generation &&
		!meta.IsStatusConditionTrue(status.Conditions, v1beta1.ConditionReconciling)
	s.stalled = meta.IsStatusConditionTrue(status.Conditions, v1beta1.ConditionStalled)
	s.filled = s.settled && n.Registered > 0
	s.failing = !s.serving && n.Registered > 0 && len(status.Problems) > 0
	s.ailing = n.Healthy+n.Unchecked < n.Registered && len(status.Problems) > 0
	s.gone = ready.Reason == resolve.ReasonServiceNotFound
	s.empty = !s.serving && n.Wanted == 0 && (ready.Status == metav1.ConditionTrue || s.gone)
	if ready.Reason == problem.ReasonPoolNotFound || ready.Reason == problem.ReasonBalancerFailed {
		s.broken = ready.Reason
	}
	return s
}

// feedState is what is known of one Service's members in one pool.
type feedState struct {
	bindingState
	// unbound means that the pool has not been built, or that a template keeps its members itself.
	unbound bool
	// podless means that its members are nodes, with no ready pod to forward to.
	podless bool
	// weight is the one in the binding's spec. The cache may not show the last write to that yet.
	weight  int32
	counts  v1beta1.TargetCounts
	message string
}

func (c *converger) feedState(ctx context.Context, feed model.Feed) (s feedState, err error) {
	want := c.binder.bindingOf(feed)
	if want == nil {
		return feedState{unbound: true}, nil
	}
	binding := &v1beta1.TargetBinding{}
	if err := c.client.Get(ctx, client.ObjectKeyFromObject(want), binding); err != nil {
		return s, client.IgnoreNotFound(err)
	}
	s = feedState{bindingState: bindingStateOf(binding), counts: binding.Status.Targets}
	if octavia := binding.Spec.Octavia; octavia != nil {
		s.weight = ptr.Deref(octavia.Weight, 0)
	}
	if ready := meta.FindStatusCondition(binding.Status.Conditions, v1beta1.ConditionReady); ready != nil {
		s.message = ready.Message
	}
	if binding.Status.Mode == v1beta1.ModeNodePort && !feed.Fallback {
		hasPod, err := c.hasReadyPod(
			ctx,
			client.ObjectKey{Namespace: binding.Namespace, Name: feed.Service},
			feed.PortName,
		)
		s.podless = !hasPod
		return s, err
	}
	return s, nil
}

// whyDead is empty unless it is known that nothing can answer.
func (s feedState) whyDead() string {
	switch {
	case s.empty || s.podless:
		return "has no ready pod"
	case s.failing:
		return "fails its health checks"
	}
	return ""
}

// pending reports whether the feed has pods that could answer, and does not yet.
func (s feedState) pending() bool {
	return !s.unbound && !s.gone && (!s.settled || !s.serving && s.whyDead() == "")
}

// markDead finds the shares that have nothing healthy, in the splits that serve as one pool.
func (c *converger) markDead(ctx context.Context, lb *model.LoadBalancer) (_ *model.LoadBalancer, err error) {
	return lb.MapPools(func(pool *model.Pool) {
		_, inUse := c.serving().Pool(pool.Key)
		for i, share := range pool.Shares {
			pool.Shares[i].Dead = false
			if inUse && pool.Mixed && !share.Fallback {
				s, readErr := c.feedState(ctx, model.Feed{Share: share, Into: pool.Key, Weighted: true})
				pool.Shares[i].Dead, err = s.whyDead() != "", cmp.Or(err, readErr)
			}
		}
	}), err
}
