// Package cloud holds what applies to every cloud: metrics, and the dry run.
package cloud

import (
	"context"
	"time"

	"hawser.dev/hawser/internal/metrics"
	"hawser.dev/hawser/internal/target"
)

// Measured counts and times the calls of a cloud.
func Measured(name target.CloudName, c target.Cloud) target.Cloud { return measured{c, meter(name)} }

type meter target.CloudName

func (m meter) done(call string, began time.Time, err *error) {
	result := "success"
	if sorted := target.Sort(*err); sorted != nil {
		switch sorted.Kind {
		case target.Throttled:
			result = "throttled"
		case target.Denied:
			result = "denied"
		case target.Refused, target.Full, target.Again:
			result = "refused"
		default:
			result = "error"
		}
	}
	metrics.CloudCalls.WithLabelValues(string(m), call, result).Inc()
	metrics.CloudCallDuration.WithLabelValues(string(m), call).Observe(time.Since(began).Seconds())
}

type measured struct {
	target.Cloud
	meter
}

func (c measured) Find(ctx context.Context, ref target.Ref) (_ string, err error) {
	defer c.done("find", time.Now(), &err)
	return c.Cloud.Find(ctx, ref)
}

func (c measured) Pool(ref target.Ref) target.Pool { return measuredPool{c.Cloud.Pool(ref), c.meter} }

type measuredPool struct {
	pool target.Pool
	meter
}

func (p measuredPool) Describe(ctx context.Context) (_ target.Info, err error) {
	defer p.done("describe", time.Now(), &err)
	return p.pool.Describe(ctx)
}

func (p measuredPool) Inspect(ctx context.Context) (_ target.Info, err error) {
	defer p.done("describe", time.Now(), &err)
	return target.Inspect(ctx, p.pool)
}

func (p measuredPool) List(ctx context.Context) (_ []target.Member, err error) {
	defer p.done("list", time.Now(), &err)
	return p.pool.List(ctx)
}

func (p measuredPool) Register(ctx context.Context, info target.Info, targets []target.Registration) (_ map[target.Target]string, err error) {
	defer p.done("register", time.Now(), &err)
	return p.pool.Register(ctx, info, targets)
}

func (p measuredPool) Deregister(ctx context.Context, removal target.Removal) (err error) {
	defer p.done("deregister", time.Now(), &err)
	return p.pool.Deregister(ctx, removal)
}
