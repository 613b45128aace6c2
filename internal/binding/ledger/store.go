package ledger

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/semaphore"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/gather"
	"hawser.dev/hawser/internal/problem"
)

// ErrConflict means that the stored ledger is not the version that was read.
var ErrConflict = errors.New("the ledger was changed by someone else")

// Client is the part of an uncached Kubernetes client that a Store uses.
type Client interface {
	client.Reader
	Create(context.Context, client.Object, ...client.CreateOption) error
	Update(context.Context, client.Object, ...client.UpdateOption) error
	Delete(context.Context, client.Object, ...client.DeleteOption) error
}

// Store keeps one cluster's ledgers in one namespace. Every write is a compare-and-swap.
type Store struct {
	Client    Client
	Namespace string
	Cluster   types.UID
	// DryRun reports success without writing.
	DryRun bool
	// Lists, if set, lets the many loads of a first start share their lists.
	Lists *gather.Lists[[]Contents]
}

// NameOf returns the name of this cluster's ledger for a pool.
func (s Store) NameOf(pool cloud.PoolID) string { return Name(s.Cluster, pool) }

// Ours reports whether b has the name under which this cluster keeps its pool's ledger.
func (s Store) Ours(b Contents) bool { return b.Name == s.NameOf(b.Pool) }

// All returns every ledger, other clusters' included.
func (s Store) All(ctx context.Context) ([]Contents, error) { return s.list(ctx) }

// Load returns the ledgers of one pool, other clusters' included.
func (s Store) Load(ctx context.Context, pool cloud.PoolID) ([]Contents, error) {
	list := func(ctx context.Context, selector labels.Selector) ([]Contents, error) {
		return s.list(ctx, client.MatchingLabelsSelector{Selector: selector})
	}
	listed, err := s.Lists.List(ctx, s.Namespace, labels.Set{poolLabel: hash(string(pool.Cloud), pool.ID)}, list)
	books := slices.DeleteFunc(
		slices.Clone(listed),
		func(b Contents) bool { return b.Pool != pool && b.Name != s.NameOf(pool) },
	)
	if err != nil || slices.ContainsFunc(books, s.Ours) {
		return books, err
	}
	if err := turns.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer turns.Release(1)
	// A ledger that lost its label is still a ledger.
	var l v1beta1.TargetLedger
	err = s.Client.Get(ctx, types.NamespacedName{Namespace: s.Namespace, Name: Name(s.Cluster, pool)}, &l)
	if err != nil {
		return books, client.IgnoreNotFound(err)
	}
	return append(books, s.decode(&l)), nil
}

func (s Store) list(ctx context.Context, opts ...client.ListOption) ([]Contents, error) {
	var books []Contents
	for next := ""; ; {
		var page v1beta1.TargetLedgerList
		err := s.Client.List(ctx, &page,
			append(opts, client.InNamespace(s.Namespace), client.Limit(250), client.Continue(next))...)
		if err != nil {
			return nil, err
		}
		for i := range page.Items {
			books = append(books, s.decode(&page.Items[i]))
		}
		next = page.Continue
		if next == "" {
			return books, nil
		}
	}
}

func (s Store) decode(l *v1beta1.TargetLedger) Contents {
	b := Decode(l)
	if b.Err == nil && b.Cluster != s.Cluster && s.Ours(b) {
		b.Err = problem.Errorf(problem.Invalid, ReasonForeign,
			"TargetLedger %s names cluster %s, and this is %s; "+
				"delete it, and Hawser adopts the wanted targets again", b.Name, b.Cluster, s.Cluster)
	}
	return b
}

// turns bounds the single ledgers that are read or written at once, and so the memory of a first start.
var turns = semaphore.NewWeighted(16)

// Save stores b if the stored version is b.Version, and returns the new version.
func (s Store) Save(ctx context.Context, b Contents) (string, error) {
	if err := turns.Acquire(ctx, 1); err != nil {
		return "", err
	}
	defer turns.Release(1)
	b.Cluster = s.Cluster
	l, err := Encode(b)
	if err != nil || s.DryRun {
		return b.Version, err
	}
	if err := cloud.Fenced(ctx); err != nil {
		return "", err
	}
	l.Namespace = s.Namespace
	if b.Version == "" {
		err = s.Client.Create(ctx, l)
	} else {
		err = s.update(ctx, l)
	}
	return l.ResourceVersion, conflict(err)
}

func (s Store) update(ctx context.Context, l *v1beta1.TargetLedger) error {
	// One empty entry tells the API server to stop tracking who wrote which field. A registration waits for this write.
	l.ManagedFields = make([]metav1.ManagedFieldsEntry, 1)
	err := s.Client.Update(ctx, l)
	if apierrors.IsNotFound(err) {
		return ErrConflict
	}
	return err
}

// Delete removes the ledger of a pool if the stored version is version.
func (s Store) Delete(ctx context.Context, pool cloud.PoolID, version string) error {
	if err := cloud.Fenced(ctx); err != nil || s.DryRun {
		return err
	}
	l := &v1beta1.TargetLedger{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: Name(s.Cluster, pool)}}
	return conflict(client.IgnoreNotFound(s.Client.Delete(ctx, l, client.Preconditions{ResourceVersion: &version})))
}

func conflict(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return ErrConflict
	}
	return err
}
