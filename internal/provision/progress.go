package provision

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/state"
)

// bindingState is all that a pass reads of a binding's status, so nothing else starts one.
type bindingState struct {
	generation int64
	// settled means that the engine has done what it can for the present spec.
	settled bool
	// filled means that it has members too, and serving that requests go to some.
	filled, serving bool
	// broken is the reason why the pool or its load balancer does not work, or empty.
	broken string
}

func bindingStateOf(b *v1beta1.TargetBinding) bindingState {
	status := b.Status
	s := bindingState{generation: b.Generation, serving: status.Targets.Healthy+status.Targets.Unchecked > 0}
	s.settled = b.Name != "" && status.ObservedGeneration == b.Generation &&
		!meta.IsStatusConditionTrue(status.Conditions, v1beta1.ConditionReconciling)
	s.filled = s.settled && status.Targets.Registered > 0
	ready := meta.FindStatusCondition(status.Conditions, v1beta1.ConditionReady)
	if ready != nil && (ready.Reason == problem.ReasonPoolNotFound || ready.Reason == problem.ReasonBalancerFailed) {
		s.broken = ready.Reason
	}
	return s
}

// binding returns a feed's binding, or an empty one if it has none yet.
func (b *binder) binding(ctx context.Context, feed model.Feed) (*v1beta1.TargetBinding, error) {
	binding := &v1beta1.TargetBinding{}
	want := b.bindingOf(feed)
	if want == nil {
		return binding, nil
	}
	return binding, client.IgnoreNotFound(b.client.Get(ctx, client.ObjectKeyFromObject(want), binding))
}

// progress says what the bindings know of the pools that take requests.
func (b *binder) progress(ctx context.Context) (Progress, error) {
	progress := Progress{Record: b.record}
	if b.record.Serving == nil || b.record.Blueprint == nil {
		return progress, nil
	}
	settled, filled, serving := true, false, false
	for _, pool := range b.record.Serving.Pools {
		for _, feed := range pool.Feeds() {
			// A template that keeps the members itself has no bindings.
			if b.bindingOf(feed) == nil {
				continue
			}
			binding, err := b.binding(ctx, feed)
			if err != nil {
				return progress, err
			}
			s := bindingStateOf(binding)
			settled, filled, serving = settled && s.settled, filled || s.filled, serving || s.serving
			if s.broken != "" {
				ready := meta.FindStatusCondition(binding.Status.Conditions, v1beta1.ConditionReady)
				progress.Trouble = state.Trouble{Reason: s.broken, Message: ready.Message}
			}
		}
	}
	// One Service whose pods all fail says nothing about the load balancer, as long as another's answer.
	progress.Answers = settled && (serving || !filled)
	return progress, nil
}
