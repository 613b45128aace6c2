package octavia

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/loadbalancers"

	"hawser.dev/hawser/internal/problem"
)

// lockWait is how long one write waits for a load balancer's lock.
const lockWait = 10 * time.Minute

// Provisioning statuses.
const (
	Active  = "ACTIVE"
	Failed  = "ERROR"
	Deleted = "DELETED"
)

// locks holds one first-come mutex for each key in use.
type locks struct {
	mu   sync.Mutex
	keys map[string]*keyLock
}

type keyLock struct {
	held  chan struct{}
	users int
}

func (l *locks) lock(ctx context.Context, key string) (unlock func(), err error) {
	l.mu.Lock()
	if l.keys == nil {
		l.keys = map[string]*keyLock{}
	}
	if l.keys[key] == nil {
		l.keys[key] = &keyLock{held: make(chan struct{}, 1)}
	}
	t := l.keys[key]
	t.users++
	l.mu.Unlock()

	leave := func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		t.users--
		if t.users == 0 {
			delete(l.keys, key)
		}
	}
	select {
	case t.held <- struct{}{}:
		return func() {
			<-t.held
			leave()
		}, nil
	case <-ctx.Done():
		leave()
		return nil, ctx.Err()
	}
}

// Settle waits until a load balancer is no longer locked. Its status is then ACTIVE or ERROR.
func (s *Session) Settle(ctx context.Context, id string) (lb *loadbalancers.LoadBalancer, err error) {
	err = whilePending(ctx, "load balancer "+id, func() (status string, err error) {
		lb, err = loadbalancers.Get(ctx, s.Octavia, id).Extract()
		switch {
		case err != nil:
			return "", Explain(err, "read load balancer "+id)
		case lb == nil || lb.ID == "":
			return "", problem.Errorf(problem.Retry, problem.ReasonCloudError,
				"Octavia sent an empty reply for load balancer %s", id)
		case lb.ProvisioningStatus == Deleted:
			return "", problem.Errorf(problem.Gone, problem.ReasonPoolNotFound, "load balancer %s is deleted", id)
		}
		return lb.ProvisioningStatus, nil
	})
	if err != nil {
		return nil, err
	}
	return lb, nil
}

// whilePending reads the provisioning status of what is named until no change to it is under way.
func whilePending(ctx context.Context, name string, read func() (status string, err error)) error {
	deadline := time.Now().Add(lockWait)
	for pause := 200 * time.Millisecond; ; pause = min(pause*3/2, 2*time.Second) {
		status, err := read()
		if err != nil || !strings.HasPrefix(status, "PENDING_") {
			return err
		}
		select {
		case <-time.After(pause):
			if time.Now().Before(deadline) {
				continue
			}
		case <-ctx.Done():
		}
		return problem.Errorf(problem.Retry, "LoadBalancerBusy",
			"%s is still %s; if it stays so, only the cloud's operator can free it", name, status)
	}
}

// Write makes one change to a load balancer or a part of it: it queues, waits out the lock,
// calls write, and waits for the outcome. It calls write again if someone else took the lock first.
func (s *Session) Write(ctx context.Context, id, doing string, write func() error) error {
	unlock, err := s.queues.lock(ctx, id)
	if err != nil {
		return problem.Errorf(problem.Wait, "LoadBalancerBusy",
			"%s: other writes to load balancer %s are still under way", doing, id)
	}
	defer unlock()
	for attempt := 0; ; attempt++ {
		lb, err := s.Settle(ctx, id)
		if err != nil {
			return err
		}
		if lb.ProvisioningStatus == Failed {
			return problem.Errorf(problem.Wait, problem.ReasonBalancerFailed,
				"%s: load balancer %s is in ERROR and takes no changes; ask the cloud's operator to fail it over",
				doing, id)
		}
		err = write()
		if err == nil {
			_, err = s.Settle(ctx, id)
			return err
		}
		// Other conflicts, such as a duplicate, are permanent.
		sorted := Explain(err, doing)
		if sorted.Kind != problem.Wait || !strings.Contains(sorted.Message, "immutable") || attempt == 100 {
			return sorted
		}
		if err := s.awaitPart(ctx, doing, sorted.Message); err != nil {
			return err
		}
	}
}
