package app

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"hawser.dev/hawser/internal/access"
)

const (
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
	// A standby tries every 1 to 2.2 retry periods, which bounds the gap after a clean stop.
	retryPeriod = 800 * time.Millisecond
)

var errDeposed = errors.New("this replica's lease has run out")

// lease is a lock that knows until when this process may write.
type lease struct {
	resourcelock.Interface
	renewed atomic.Pointer[time.Time]
}

func newLease(kube kubernetes.Interface, namespace string, guard *restoreGuard) *lease {
	host, _ := os.Hostname()
	return &lease{Interface: &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: namespace, Name: access.LeaseName},
		Client:     &guardedLeases{LeaseInterface: kube.CoordinationV1().Leases(namespace), guard: guard},
		LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + rand.Text()},
	}}
}

func (l *lease) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Create)
}

func (l *lease) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Update)
}

// write notes when a successful renewal was sent, since the lease runs from no earlier than that.
func (l *lease) write(
	ctx context.Context, record resourcelock.LeaderElectionRecord,
	write func(context.Context, resourcelock.LeaderElectionRecord) error,
) error {
	// One hanging request must not use up the whole deadline.
	ctx, cancel := context.WithTimeout(ctx, renewDeadline/2)
	defer cancel()
	began := time.Now()
	if record.HolderIdentity != l.Identity() {
		l.renewed.Store(nil)
		return write(ctx, record)
	}
	err := write(ctx, record)
	if err == nil {
		l.renewed.Store(&began)
	}
	return err
}

// fence fails well before another replica can take the lease.
func (l *lease) fence() error {
	if at := l.renewed.Load(); at == nil || time.Since(*at) > renewDeadline {
		return errDeposed
	}
	return nil
}
