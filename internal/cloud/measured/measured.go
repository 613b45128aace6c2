// Package measured counts and times the calls of any cloud.
package measured

import (
	"context"
	"time"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/metrics"
	"hawser.dev/hawser/internal/problem"
)

// Wrap returns c with metrics.
func Wrap(name cloud.Name, c cloud.Cloud) cloud.Cloud { return measured{c, meter(name)} }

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
	cloud.Cloud
	meter
}

func (c measured) Find(ctx context.Context, ref cloud.Ref) (_ string, err error) {
	defer c.done("find", time.Now(), &err)
	return c.Cloud.Find(ctx, ref)
}

func (c measured) DescribeAll(
	ctx context.Context, access cloud.Access, ids []string,
) (_ []cloud.Description, err error) {
	defer c.done("describe", time.Now(), &err)
	return cloud.DescribeAll(ctx, c.Cloud, access, ids)
}

func (c measured) Pool(ref cloud.Ref) cloud.Pool { return measuredPool{c.Cloud.Pool(ref), c.meter} }

type measuredPool struct {
	pool cloud.Pool
	meter
}

func (p measuredPool) Describe(ctx context.Context) (_ cloud.Info, err error) {
	defer p.done("describe", time.Now(), &err)
	return p.pool.Describe(ctx)
}

func (p measuredPool) Inspect(ctx context.Context) (_ cloud.Info, err error) {
	defer p.done("describe", time.Now(), &err)
	return cloud.Inspect(ctx, p.pool)
}

func (p measuredPool) List(ctx context.Context) (_ []cloud.Member, err error) {
	defer p.done("list", time.Now(), &err)
	return p.pool.List(ctx)
}

func (p measuredPool) Register(
	ctx context.Context, info cloud.Info, targets []cloud.Registration,
) (_ map[cloud.Target]string, err error) {
	defer p.done("register", time.Now(), &err)
	return p.pool.Register(ctx, info, targets)
}

func (p measuredPool) Deregister(ctx context.Context, removal cloud.Removal) (err error) {
	defer p.done("deregister", time.Now(), &err)
	return p.pool.Deregister(ctx, removal)
}

func (p measuredPool) SetWeights(ctx context.Context, weights map[cloud.Target]int) (err error) {
	defer p.done("weigh", time.Now(), &err)
	return cloud.SetWeights(ctx, p.pool, weights)
}
