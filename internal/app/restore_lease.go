package app

import (
	"context"
	"sync/atomic"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
)

// guardedLeases is the client of one Lease, for an elector, which makes one call at a time.
//
// The Lease changes every second, so any backup has an older one. That shows a restore even after the cluster's
// versions have caught up, and every replica reads the Lease before it leads.
type guardedLeases struct {
	coordinationclient.LeaseInterface
	guard *restoreGuard
	seen  atomic.Uint64
}

// Leases implements coordinationclient.LeasesGetter.
func (l *guardedLeases) Leases(string) coordinationclient.LeaseInterface { return l }

func (l *guardedLeases) Get(ctx context.Context, name string, o metav1.GetOptions) (*coordinationv1.Lease, error) {
	return l.check(l.LeaseInterface.Get(ctx, name, o))
}

func (l *guardedLeases) Create(
	ctx context.Context, lease *coordinationv1.Lease, o metav1.CreateOptions,
) (*coordinationv1.Lease, error) {
	return l.check(l.LeaseInterface.Create(ctx, lease, o))
}

func (l *guardedLeases) Update(
	ctx context.Context, lease *coordinationv1.Lease, o metav1.UpdateOptions,
) (*coordinationv1.Lease, error) {
	return l.check(l.LeaseInterface.Update(ctx, lease, o))
}

func (l *guardedLeases) check(lease *coordinationv1.Lease, err error) (*coordinationv1.Lease, error) {
	if err != nil {
		return lease, err
	}
	current := parseVersion(lease.ResourceVersion)
	if current == 0 {
		return lease, nil
	}
	return lease, l.guard.compare("Hawser's Lease", l.seen.Swap(current), current)
}
