package sandbox

import (
	"context"
	"fmt"
	"testing"
	"time"
)

// Patience is how long Eventually waits. It is sized for a loaded machine, and is no timing goal.
const Patience = 2 * time.Minute

const pollInterval = 50 * time.Millisecond

// Await polls until check returns nil. When the time is up it returns check's last error.
func Await(ctx context.Context, timeout time.Duration, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w (%w)", err, ctx.Err())
		case <-time.After(pollInterval):
		}
	}
}

// Eventually fails the test unless check returns nil within Patience.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	if err := Await(t.Context(), Patience, check); err != nil {
		t.Fatal(err)
	}
}

// Consistently fails the test if check returns an error at any poll during d.
func Consistently(t testing.TB, d time.Duration, check func() error) {
	t.Helper()
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(pollInterval) {
		if err := check(); err != nil {
			t.Fatal(err)
		}
	}
}
