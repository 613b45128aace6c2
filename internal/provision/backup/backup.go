// Package backup copies the load balancers' states out of a cluster, and puts them back there or into another.
package backup

import (
	"context"
	"slices"
	"time"

	"hawser.dev/hawser/internal/binding/ledger"
	"hawser.dev/hawser/internal/provision/state"
)

// Backup is what one Hawser knew of its load balancers.
type Backup struct {
	Taken time.Time
	// Namespace is that Hawser's.
	Namespace string
	Records   []*state.Record
	// Ledgers are those of the load balancers' pools. Nothing else says which members were the cluster's.
	Ledgers []ledger.Contents
}

// Stores are those of one Hawser, in one cluster and namespace.
type Stores struct {
	States  state.Store
	Ledgers ledger.Store
}

// Take reads every state, other clusters' included. What it cannot use is left out, so that one damaged state does
// not cost the others their backup.
func (s Stores) Take(ctx context.Context) (b Backup, leftOut []error, _ error) {
	b = Backup{Taken: time.Now().UTC().Truncate(time.Second), Namespace: s.States.Namespace}
	keys, err := s.States.List(ctx)
	if err != nil || len(keys) == 0 {
		return b, nil, err
	}
	ledgers, err := s.allLedgers(ctx)
	if err != nil {
		return b, nil, err
	}
	for _, key := range keys {
		record, err := s.States.Peek(ctx, key.Name)
		if err != nil {
			leftOut = append(leftOut, err)
		}
		if record == nil {
			continue
		}
		b.Records = append(b.Records, record)
		for _, book := range ledgersOf(record, ledgers) {
			if book.Err != nil {
				leftOut = append(leftOut, book.Err)
			} else if !slices.ContainsFunc(b.Ledgers, func(l ledger.Contents) bool { return l.Name == book.Name }) {
				b.Ledgers = append(b.Ledgers, book)
			}
		}
	}
	return b, leftOut, nil
}
