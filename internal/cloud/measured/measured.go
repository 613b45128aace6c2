// Package measured counts and times the calls of any cloud.
package measured

import (
	"context"
	"slices"
	"time"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/metrics"
	"hawser.dev/hawser/internal/problem"
)

// Wrap returns b with metrics.
func Wrap(name cloud.Name, b cloud.Backend) cloud.Backend { return measured{b, meter(name)} }

type meter cloud.Name

func (m meter) done(call string, began time.Time, err *error) {
	result := "success"
	if sorted := problem.Classify(*err); sorted != nil {
		switch sorted.Kind {
		case problem.Throttled:
			result = "throttled"
		case problem.Denied:
			result = "denied"
		case problem.Refused, problem.Full, problem.Again:
			result = "refused"
		default:
			result = "error"
		}
	}
	metrics.CloudCalls.WithLabelValues(string(m), call, result).Inc()
	metrics.CloudCallDuration.WithLabelValues(string(m), call).Observe(time.Since(began).Seconds())
}

type measured struct {
	cloud.Backend
	meter
}

func (b measured) Describe(ctx context.Context, refs []cloud.Ref, depth cloud.Depth) []cloud.Description {
	call := "describe"
	if len(refs) == 1 && refs[0].ID == "" {
		call = "find"
	}
	var err error
	defer b.done(call, time.Now(), &err)
	found := b.Backend.Describe(ctx, refs, depth)
	// A call that described some pool has worked.
	if len(found) > 0 && !slices.ContainsFunc(found, func(d cloud.Description) bool { return d.Err == nil }) {
		err = found[0].Err
	}
	return found
}

func (b measured) List(ctx context.Context, ref cloud.Ref) (_ []cloud.Member, err error) {
	defer b.done("list", time.Now(), &err)
	return b.Backend.List(ctx, ref)
}

func (b measured) Apply(
	ctx context.Context, ref cloud.Ref, info cloud.Info, changes []cloud.Change,
) map[cloud.Target]cloud.Outcome {
	if len(changes) == 0 {
		return nil
	}
	var err error
	defer b.done(string(changes[0].Action), time.Now(), &err)
	outcomes := b.Backend.Apply(ctx, ref, info, changes)
	err = cloud.FirstError(changes, outcomes)
	return outcomes
}
