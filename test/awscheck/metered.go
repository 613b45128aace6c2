package main

import (
	"context"
	"net/http/httptrace"
	"strings"
	"sync/atomic"

	"golang.org/x/time/rate"

	"hawser.dev/hawser/internal/cloud"
)

// metered counts a backend's writes, and spaces them out. In Hawser the engine does the spacing.
type metered struct {
	cloud.Backend
	turns  *rate.Limiter
	writes atomic.Int64
}

// newMetered takes half of AWS's default allowance, and leaves the rest to the account's other users.
func newMetered(backend cloud.Backend) *metered {
	return &metered{Backend: backend, turns: rate.NewLimiter(2, 10)}
}

// Apply counts on the wire, since AWS has no log to ask. All that it sends to ELBv2 is a write.
func (m *metered) Apply(
	ctx context.Context, ref cloud.Ref, info cloud.Info, changes []cloud.Change,
) map[cloud.Target]cloud.Outcome {
	_ = m.turns.Wait(ctx) // What the backend does with a context that has ended is one of the checks.
	count := func(header string, values []string) {
		// A signature names its service.
		if strings.EqualFold(header, "Authorization") && strings.Contains(values[0], "/elasticloadbalancing/") {
			m.writes.Add(1)
		}
	}
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaderField: count})
	return m.Backend.Apply(traced, ref, info, changes)
}
