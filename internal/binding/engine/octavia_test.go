package engine

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gophercloud/gophercloud/v2"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/cloud/octavia"
	"hawser.dev/hawser/internal/problem"
)

// troubledPool is a stagePool whose calls are not rationed, as Octavia's are not.
type troubledPool struct {
	stagePool
	*trouble
}

type trouble struct {
	throttling, denyingRemovals, membersFailed atomic.Bool
	throttled                                  atomic.Int32
}

func (s *stage) withTrouble() *trouble {
	synctest.Wait()
	t := &trouble{}
	s.engine.Clouds[cloud.Octavia] = troubledPool{stagePool{stage: s}, t}
	return t
}

func (troubledPool) Traits(ref cloud.Ref) cloud.Traits { return (&octavia.Connector{}).Traits(ref) }

func (p troubledPool) List(ctx context.Context, ref cloud.Ref) ([]cloud.Member, error) {
	if p.throttling.Load() {
		p.throttled.Add(1)
		return nil, octavia.Explain(gophercloud.ErrUnexpectedResponseCode{Actual: 429}, "list members")
	}
	members, err := p.stagePool.List(ctx, ref)
	for i := range members {
		members[i].Failed = p.membersFailed.Load() && members[i].Port == 2
	}
	return members, err
}

func (p troubledPool) Apply(
	ctx context.Context, ref cloud.Ref, info cloud.Info, changes []cloud.Change,
) map[cloud.Target]cloud.Outcome {
	if changes[0].Action == cloud.Deregister && p.denyingRemovals.Load() {
		return cloud.AllEnded(
			changes,
			problem.Errorf(problem.Denied, problem.ReasonAccessDenied, "the token has expired"),
		)
	}
	return p.stagePool.Apply(ctx, ref, info, changes)
}

func TestACloudWithoutABudgetIsLeftAloneWhileItThrottles(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		trouble := s.withTrouble()
		trouble.throttling.Store(true)
		s.bind("web", "pool", 1, 1, 0)
		got := s.after(time.Minute, "pool", "web")
		if calls := trouble.throttled.Load(); got != "0 Throttled" || calls > 12 {
			t.Errorf("%s after %d calls in a minute", got, calls)
		}
		trouble.throttling.Store(false)
		if got := s.after(time.Minute, "pool", "web"); got != "1 Ready" {
			t.Error(got)
		}
	})
}

func TestAnUnwantedMemberInErrorIsRememberedUntilItIsDeleted(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		trouble := s.withTrouble()
		s.bind("web", "pool", 1, 2, 0)
		time.Sleep(time.Minute)
		trouble.membersFailed.Store(true)
		trouble.denyingRemovals.Store(true)
		s.bind("web", "pool", 1, 1, 0)
		time.Sleep(5 * time.Minute)
		trouble.denyingRemovals.Store(false)
		if got := s.after(time.Minute, "pool", "web"); got != "1 Ready" {
			t.Error(got)
		}
	})
}
