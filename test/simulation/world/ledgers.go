package world

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
)

// LedgerAPI is the API server, as far as ledgers go. It stores them, and never looks inside.
type LedgerAPI struct{ Cluster *Cluster }

// ErrAPI is how the API server fails.
var ErrAPI = errors.New("the API server did not answer")

var ledgers = schema.GroupResource{Resource: "targetledgers"}

// LedgerCount is how many ledgers the cluster has.
func (c *Cluster) LedgerCount() int { return len(c.ledgers) }

// DeleteLedgers is a mistake of an administrator's.
func (c *Cluster) DeleteLedgers() {
	c.World.Logf("%s: someone deletes the ledgers", c.Name)
	deleted := c.ledgers
	c.ledgers, c.LedgersDeletedAt = nil, c.World.Now
	for _, l := range deleted {
		c.events = append(c.events, func(leader Leader) { leader.LedgerDeleted(l.Name) })
	}
	c.deliver()
}

func (a LedgerAPI) stored(name string) *v1beta1.TargetLedger {
	return find(a.Cluster.ledgers, func(l *v1beta1.TargetLedger) bool { return l.Name == name })
}

// Get implements client.Reader.
func (a LedgerAPI) Get(_ context.Context, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
	if a.Cluster.suffers(FailingAPI) {
		return ErrAPI
	}
	stored := a.stored(key.Name)
	if stored == nil {
		return apierrors.NewNotFound(ledgers, key.Name)
	}
	stored.DeepCopyInto(obj.(*v1beta1.TargetLedger))
	return nil
}

// List implements client.Reader.
func (a LedgerAPI) List(_ context.Context, list client.ObjectList, opts ...client.ListOption) error {
	if a.Cluster.suffers(FailingAPI) {
		return ErrAPI
	}
	selector, out := (&client.ListOptions{}).ApplyOptions(opts).LabelSelector, list.(*v1beta1.TargetLedgerList)
	for _, l := range a.Cluster.ledgers {
		if selector == nil || selector.Matches(labels.Set(l.Labels)) {
			out.Items = append(out.Items, *l.DeepCopy())
		}
	}
	return nil
}

// Create stores a new ledger.
func (a LedgerAPI) Create(_ context.Context, obj client.Object, _ ...client.CreateOption) error {
	if a.stored(obj.GetName()) != nil {
		return apierrors.NewAlreadyExists(ledgers, obj.GetName())
	}
	return a.commit(obj.GetName(), obj.(*v1beta1.TargetLedger))
}

// Update replaces a ledger that has not changed since it was read.
func (a LedgerAPI) Update(_ context.Context, obj client.Object, _ ...client.UpdateOption) error {
	if err := a.compare(obj.GetName(), obj.GetResourceVersion()); err != nil {
		return err
	}
	return a.commit(obj.GetName(), obj.(*v1beta1.TargetLedger))
}

// Delete removes a ledger that has not changed since it was read.
func (a LedgerAPI) Delete(_ context.Context, obj client.Object, opts ...client.DeleteOption) error {
	err := a.compare(obj.GetName(), *(&client.DeleteOptions{}).ApplyOptions(opts).Preconditions.ResourceVersion)
	if err != nil {
		return err
	}
	return a.commit(obj.GetName(), nil)
}

func (a LedgerAPI) compare(name, version string) error {
	switch stored := a.stored(name); {
	case stored == nil:
		return apierrors.NewNotFound(ledgers, name)
	case stored.ResourceVersion != version:
		return apierrors.NewConflict(ledgers, name, errors.New("it has changed"))
	}
	return nil
}

// commit stores l, or deletes for nil. A failure may come before the write or after it.
func (a LedgerAPI) commit(name string, l *v1beta1.TargetLedger) error {
	c, w := a.Cluster, a.Cluster.World
	c.countWrite()
	fails := c.suffers(FailingAPI)
	if fails && w.chance(50) {
		return ErrAPI
	}
	if l != nil {
		c.ledgerVersion++
		l.ResourceVersion = strconv.Itoa(c.ledgerVersion)
	}
	c.ledgers = replaced(c.ledgers, a.stored(name), l.DeepCopy())
	if w.Trace != nil {
		text := []byte("deleted")
		if l != nil {
			text, _ = json.Marshal(l.Spec)
		}
		w.Logf("%s: ledger %s (reply lost: %t) %s", c.Name, name, fails, text)
	}
	if c.leader != nil && c.acting != c.leader {
		c.OverlappedAt = w.Now
		w.Observer.ClusterChanged(c)
	}
	if fails {
		return ErrAPI
	}
	return nil
}
