package gateway

import (
	"errors"
	"fmt"
	"time"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// checkTimeouts refuses a rule that has to give up on a backend sooner than its listener does. Neither cloud has a
// timeout for one route.
func (d *describer) checkTimeouts(a *attachedRoute, rule gatewayv1.HTTPRouteRule) error {
	asked, err := shortestTimeout(ptr.Deref(rule.Timeouts, gatewayv1.HTTPRouteTimeouts{}))
	switch {
	case err != nil || asked == 0:
		return err
	case d.limits.Timeout == nil:
		return errors.New("a rule's timeouts are not supported with this template")
	}
	own, key := d.limits.Timeout(d.settings)
	if own == 0 || own > asked {
		return fmt.Errorf("this cloud has no timeouts for one rule, and the Gateway waits longer than %s; "+
			"set its annotation %s to that, which holds for all its routes", asked, key)
	}
	if own < asked {
		a.addNote(fmt.Sprintf("the Gateway gives up on a silent backend after %s, which its annotation %s can raise",
			own, key))
	}
	return nil
}

// shortestTimeout is 0 for none, as it is in a rule.
func shortestTimeout(timeouts gatewayv1.HTTPRouteTimeouts) (shortest time.Duration, _ error) {
	for _, written := range []*gatewayv1.Duration{timeouts.Request, timeouts.BackendRequest} {
		timeout, err := time.ParseDuration(string(ptr.Deref(written, "0s")))
		if err != nil || timeout < 0 {
			return 0, fmt.Errorf("the timeout %q is not a duration such as 30s", *written)
		}
		if timeout > 0 && (shortest == 0 || timeout < shortest) {
			shortest = timeout
		}
	}
	return shortest, nil
}
