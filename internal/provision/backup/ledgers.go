package backup

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/ledger"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/provision/state"
)

func (s Stores) allLedgers(ctx context.Context) ([]ledger.Contents, error) {
	all, err := s.Ledgers.All(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the TargetLedgers, whose CRD comes with Hawser's chart: %w", err)
	}
	return all, nil
}

// ledgersOf picks those that a record's keeper has for its pools.
func ledgersOf(record *state.Record, all []ledger.Contents) []ledger.Contents {
	pools := slices.Collect(maps.Values(record.Outputs.Pools))
	return slices.DeleteFunc(slices.Clone(all), func(book ledger.Contents) bool {
		// An Octavia pool's ID is bound in lower case, however a template gives it.
		samePool := func(id string) bool { return strings.EqualFold(id, book.Pool.ID) }
		return string(book.Cluster) != record.KeptBy() || !slices.ContainsFunc(pools, samePool)
	})
}

// restoreLedger adds a ledger's targets to this cluster's own for the pool. The engine then removes those whose pods
// and nodes do not exist here, as it does any that have ended.
func (s Stores) restoreLedger(ctx context.Context, book ledger.Contents) error {
	foreign := book.Cluster != s.Ledgers.Cluster
	if foreign {
		book.Record = inherited(book.Record)
	}
	present, err := s.Ledgers.Load(ctx, book.Pool)
	if err != nil {
		return err
	}
	own := ledger.Contents{Pool: book.Pool, Info: book.Info}
	if at := slices.IndexFunc(present, s.Ledgers.Ours); at >= 0 {
		own = present[at]
	}
	if own.Err != nil {
		return own.Err
	}
	own.Record = own.Merged(book.Record, func(cloud.Target) bool { return false })
	if _, err := s.Ledgers.Save(ctx, own); err != nil || !foreign || book.Version == "" {
		return err
	}
	// A copy that came with the Secrets would keep this cluster from adopting a member at the same address.
	theirs := s.Ledgers
	theirs.Cluster = book.Cluster
	return theirs.Delete(ctx, book.Pool, book.Version)
}

// inherited returns what is left to clean up of a cluster that is gone.
func inherited(old plan.Record) (left plan.Record) {
	for entry := range old.Ours {
		// An address that was listed by hand, such as a VM's, outlives the cluster. A binding here adopts it.
		if origin := entry.Origin; origin.Slice == "" && (origin.Pod != "" || origin.Node != "") {
			left.Targets = append(left.Targets, *entry)
		}
	}
	for _, bound := range old.Bindings {
		// With the other cluster's CRD, with Retain or while suspended, the engine would forget the targets and leave
		// them in the pool. Security group rules have that cluster's tag, so they are not this one's to revoke.
		bound.Definition, bound.DeletionPolicy, bound.Suspended = "", v1beta1.DeletionDeregister, false
		bound.Rules = nil
		left.Bindings = append(left.Bindings, bound)
	}
	return left
}
