package provision

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"regexp"
	"strings"
	"time"

	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/internal/provision/driver"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/state"
	"hawser.dev/hawser/internal/provision/tofu"
)

const firstRefusal, lastRefusal = 15 * time.Second, 5 * time.Minute

// refusal is why a cloud would not have one pool, check or route. That is left out until it is due another try.
type refusal struct {
	why   string
	pause time.Duration
	until time.Time
}

// refusals are by the key of a pool or of a route's match. That of a pool's check has checkPrefix before it.
type refusals map[string]refusal

const checkPrefix = "check of "

func (r refusals) add(key, why string) {
	pause := min(max(2*r[key].pause, firstRefusal), lastRefusal)
	r[key] = refusal{why: why, pause: pause, until: time.Now().Add(pause)}
}

// leavesOut is false while the next try is due or under way.
func (r refusals) leavesOut(key string) bool { return time.Now().Before(r[key].until) }

// noRoom matches the errors that another try would meet again.
var noRoom = regexp.MustCompile(`(?i)quota|TooMany|LimitExceeded|ValidationError|HTTP (400|501)`)

// learn finds the pools, checks and routes that a failed apply could not have. It goes by the keys in the addresses of
// their resources. What serves already is never left out.
func (r refusals) learn(err error, lb, serving *model.LoadBalancer) {
	failed, ok := errors.AsType[*tofu.FailedError](err)
	if !ok {
		return
	}
	// Once it serves, one that fails for any reason must not hold up the rest, such as a new limit on access.
	anyFailure := serving != nil
	serving = cmp.Or(serving, &model.LoadBalancer{})
	for address, why := range failed.Resources {
		if !anyFailure && !noRoom.MatchString(why) {
			continue
		}
		for _, pool := range lb.CloudPools() {
			switch {
			case !strings.HasSuffix(address, `["`+pool.Key+`"]`):
			case strings.Contains(address, "_monitor_"):
				r.add(checkPrefix+pool.Key, why)
			default:
				r.add(pool.Key, why)
			}
		}
		for _, route := range lb.Routes {
			if strings.HasSuffix(address, route.Key()+`"]`) && !serving.Serves(route) {
				r.add(route.Key(), why)
			}
		}
	}
}

// mark has the pools go without the checks that were refused.
func (r refusals) mark(lb *model.LoadBalancer) *model.LoadBalancer {
	return lb.MapPools(func(pool *model.Pool) { pool.Unchecked = pool.Check.Off || r.leavesOut(checkPrefix+pool.Key) })
}

// forgetBuilt drops the refusals of what a run has now built. A switching driver may still lack room for a standby.
func (r refusals) forgetBuilt(lb *model.LoadBalancer, module driver.Traits) {
	for _, pool := range lb.CloudPools() {
		if !pool.Unchecked {
			delete(r, checkPrefix+pool.Key)
		}
		if !r.leavesOut(pool.Key) {
			delete(r, pool.Key)
		}
	}
	if !module.SwitchesRoutes {
		r.forgetServed(lb)
	}
}

func (r refusals) forgetServed(lb *model.LoadBalancer) {
	for _, route := range lb.Routes {
		if !r.leavesOut(route.Key()) {
			delete(r, route.Key())
		}
	}
}

// endPass asks for the next try, and drops what has not been asked for since its last.
func (r refusals) endPass(next *wakeup) {
	maps.DeleteFunc(r, func(_ string, old refusal) bool { return time.Since(old.until) > time.Hour })
	for key, pending := range r {
		if r.leavesOut(key) {
			next.within(time.Until(pending.until))
		}
	}
}

// refuseCertificate records a certificate that the cloud cannot use, if that is what err says.
func refuseCertificate(ctx context.Context, record *state.Record, save func(context.Context) error, err error) error {
	refused, ok := errors.AsType[*driver.RefusedError](err)
	if !ok {
		return err
	}
	if record.Refused == nil {
		record.Refused = model.Refusals{}
	}
	record.Refused[refused.Fingerprint] = model.Refusal{Why: refused.Why, At: time.Now().UTC()}
	return cmp.Or[error](save(ctx), problem.Errorf(problem.Invalid, model.ReasonCertificate, "%v", err))
}
